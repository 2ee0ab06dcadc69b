//! Builds the tree a level at a time, the nodes of a level side by side.
//!
//! A node's seven splits are chosen on a sample: each halves its part along the dimension in which
//! that is widest. One pass then deals the node's rows out to its children. Ties are split by row
//! number, so no number of duplicates can unbalance the tree.

use std::hint::select_unpredictable;

use super::{Child, KdTree, Node, Sides, WIDTH, extent};
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::for_each_equal;
use crate::{Context, Float, Matrix, MatrixView, Result, memory};

/// A larger child is split further. Leaves of 24 to 64 searched equally fast in 2 to 9 dimensions.
const LEAF_SIZE: usize = 48;

/// The points in a leaf that a small node aims for.
const LEAF_AIM: usize = 24;

/// Rows at or past `(value, row)` in dimension `dim` go to the second side.
#[derive(Clone, Copy)]
struct Split {
    dim: usize,
    value: f64,
    /// The float before `value`, so that either comparison is one for "greater".
    before: f64,
    row: u32,
}

/// A split that sends every row to the first side.
const NO_SPLIT: Split = Split { dim: 0, value: f64::INFINITY, before: f64::INFINITY, row: 0 };

#[derive(Default)]
struct Scratch {
    sample: Vec<(f64, u32)>,
    sides: Vec<u8>,
    rows: Vec<u32>,
}

impl KdTree {
    /// The tree of the rows of `x`, which are finite.
    pub fn new<T: Float>(x: MatrixView<T>, ctx: Context) -> Result<Self> {
        let n = x.n_rows();
        let d = x.n_cols();
        let ctx = ctx.for_work(n * (100 + 4 * d));
        let mut rows = memory::collect(0..n as u32)?;
        let mut nodes: Vec<Node> = Vec::new();
        let mut level = vec![(0, &mut rows[..])];
        while !level.is_empty() {
            let group = level.len().div_ceil(16 * ctx.threads());
            // The first levels have too few nodes to go round, and share out their rows.
            let (outer, inner) =
                if level.len() < ctx.threads() { (ctx.serial(), ctx) } else { (ctx, ctx.serial()) };
            let split =
                outer.map_with(level.chunks_mut(group), Scratch::default, |scratch, group| {
                    let nodes = group
                        .iter_mut()
                        .map(|(start, rows)| split(x, *start, rows, scratch, inner));
                    memory::try_collect(nodes)
                })?;
            let first_child = nodes.len() + level.len();
            let mut next = Vec::new();
            for ((_, mut rest), mut node) in level.into_iter().zip(split.into_iter().flatten()) {
                for lane in 0..node.n_children {
                    let positions = node.positions(lane);
                    let own;
                    (own, rest) = rest.split_at_mut(positions.len());
                    // Dealing keeps rows in order, so the first is the lowest.
                    node.first_rows[lane] = own[0];
                    if own.len() > LEAF_SIZE {
                        node.children[lane] = (first_child + next.len()) as u32;
                        memory::push(&mut next, (positions.start, own))?;
                    }
                }
                memory::push(&mut nodes, node)?;
            }
            level = next;
        }
        let empty = Sides { low: [f64::INFINITY; WIDTH], high: [f64::NEG_INFINITY; WIDTH] };
        let mut tree = Self {
            columns: gather(x, &rows, ctx)?,
            boxes: memory::filled(empty, nodes.len() * d)?,
            rows,
            nodes,
        };
        tree.fit_boxes(ctx)?;
        Ok(tree)
    }

    fn fit_boxes(&mut self, ctx: Context) -> Result<()> {
        let d = self.n_dims();
        let columns = self.columns.view();
        ctx.for_each(
            self.nodes.chunks(64).zip(self.boxes.chunks_mut(64 * d)),
            |(nodes, boxes)| {
                for (node, boxes) in nodes.iter().zip(boxes.chunks_exact_mut(d)) {
                    for (sides, column) in boxes.iter_mut().zip(columns.rows()) {
                        for lane in (0..node.n_children).filter(|&lane| node.children[lane] == 0) {
                            (sides.low[lane], sides.high[lane]) =
                                extent(&column[node.positions(lane)]);
                        }
                    }
                }
                Ok(())
            },
        )?;
        for node in (0..self.nodes.len()).rev() {
            for lane in 0..self.nodes[node].n_children {
                if !self.is_leaf(Child { node, lane }) {
                    self.fit(Child { node, lane });
                }
            }
        }
        Ok(())
    }
}

/// The columns of `x` in the order of `rows`.
fn gather<T: Float>(x: MatrixView<T>, rows: &[u32], ctx: Context) -> Result<Matrix<f64>> {
    const PIECE: usize = 2048;
    let mut columns =
        Matrix::zeros(x.n_cols(), rows.len() + WIDTH, "The tree", "Use algorithm='brute'.")?;
    let mut pieces: Vec<Vec<&mut [f64]>> = chunks(rows.len(), PIECE).map(|_| Vec::new()).collect();
    for column in columns.chunks_mut(1) {
        pieces
            .iter_mut()
            .zip(column.chunks_mut(PIECE))
            .for_each(|(pieces, piece)| pieces.push(piece));
    }
    ctx.for_each(rows.chunks(PIECE).zip(pieces), |(rows, pieces)| {
        for (dim, piece) in pieces.into_iter().enumerate() {
            piece
                .iter_mut()
                .zip(rows)
                .for_each(|(out, &row)| *out = x.values()[row as usize * x.n_cols() + dim].f64());
        }
        Ok(())
    })?;
    Ok(columns)
}

/// Reorders `rows`, whose positions begin at `start`, into the children of a node.
fn split<T: Float>(
    x: MatrixView<T>,
    start: usize,
    rows: &mut [u32],
    scratch: &mut Scratch,
    ctx: Context,
) -> Result<Node> {
    let Scratch { sample, sides, rows: dealt } = scratch;
    let parts = if rows.len() <= LEAF_SIZE { 1 } else { rows.len().div_ceil(LEAF_AIM).min(WIDTH) };
    // One row from each stretch, at random so that no period in the data can fool the sample.
    let stretch = rows.len() / (rows.len() / 8).clamp(8 * parts, 1024).min(rows.len());
    let mut rng = Rng::new(start as u64);
    sample.clear();
    sample.extend(rows.chunks_exact(stretch).map(|rows| (0.0, rows[rng.below(stretch)])));
    let mut splits = [NO_SPLIT; WIDTH];
    choose_splits(x, sample, parts, 1, &mut splits);

    sides.clear();
    memory::resize(sides, rows.len(), 1)?;
    if rows.len() > 8192 {
        ctx.for_each(rows.chunks(8192).zip(sides.chunks_mut(8192)), |(rows, sides)| {
            descend(x, &splits, rows, sides);
            Ok(())
        })?;
    } else {
        descend(x, &splits, rows, sides);
    }
    dealt.clear();
    memory::reserve(dealt, rows.len())?;
    let mut node = Node::default();
    node.starts[0] = start as u32;
    for side in WIDTH as u8..2 * WIDTH as u8 {
        let before = dealt.len();
        for_each_equal(sides, side, |place| dealt.push(rows[place]));
        if dealt.len() > before {
            node.n_children += 1;
            node.starts[node.n_children] = (start + dealt.len()) as u32;
        }
    }
    rows.copy_from_slice(dealt);
    Ok(node)
}

/// Takes each row from the place 1 in `sides` down the binary tree of `splits`.
fn descend<T: Float>(x: MatrixView<T>, splits: &[Split; WIDTH], rows: &[u32], sides: &mut [u8]) {
    // A level at a time, so that the rows' cache misses overlap.
    for (rows, sides) in rows.chunks(256).zip(sides.chunks_mut(256)) {
        for _ in 0..WIDTH.ilog2() {
            for (&row, at) in rows.iter().zip(&mut *sides) {
                let split = &splits[*at as usize % WIDTH];
                let value = x.values()[row as usize * x.n_cols() + split.dim].f64();
                let bar = select_unpredictable(row < split.row, split.value, split.before);
                *at = 2 * *at + u8::from(value > bar);
            }
        }
    }
}

/// Fills in `splits`, a binary tree from place 1, so that it cuts `sample` into equal `parts`.
fn choose_splits<T: Float>(
    x: MatrixView<T>,
    sample: &mut [(f64, u32)],
    parts: usize,
    at: usize,
    splits: &mut [Split; WIDTH],
) {
    if parts < 2 {
        return;
    }
    let value = |row: u32, dim: usize| x.row(row as usize)[dim].f64();
    let width = |dim: usize| {
        let values =
            sample.iter().step_by(sample.len().div_ceil(32)).map(|&(_, row)| value(row, dim));
        // The mean gap between neighbours in the sample, which an outlier sways less than the range.
        values.clone().zip(values.skip(1)).map(|(a, b)| (a - b).abs()).sum::<f64>()
    };
    let (_, dim) = (0..x.n_cols())
        .map(|dim| (width(dim), dim))
        .fold((-1.0, 0), |best, next| if next.0 > best.0 { next } else { best });
    sample.iter_mut().for_each(|(key, row)| *key = value(*row, dim) + 0.0);
    let first = parts / 2;
    let middle = sample.len() * (parts / 2) / parts;
    let (_, &mut (value, row), _) =
        sample.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    splits[at] = Split { dim, value, before: value.next_down(), row };
    let (low, high) = sample.split_at_mut(middle);
    choose_splits(x, low, first, 2 * at, splits);
    choose_splits(x, high, parts - first, 2 * at + 1, splits);
}
