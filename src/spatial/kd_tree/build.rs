//! Building a KD-tree: its top a level at a time, and then each subtree that fits in cache as one
//! task, from a copy of its own points.

use super::layout::{Child, Intervals, KdTree, MAX_TREE_DIMS, Node, WIDTH};
use super::split::{SplitScratch, split_node};
use crate::data::RowSelection;
use crate::data::block::{Block, LoadMode};
use crate::spatial::points::load_points;
use crate::{Context, Data, Float, Matrix, MatrixView, Metric, Result, Rows, memory};

/// A larger child is split further. Leaves of 24 to 64 searched equally fast in 2 to 9 dimensions.
pub(crate) const MAX_LEAF_SIZE: usize = 48;

/// The size of leaf that a node aims for, if it has too few rows to need all its children.
const TARGET_LEAF_SIZE: usize = 24;

/// A subtree has at most this many values, which fit in a second-level cache. It has at most this
/// fraction of the rows, so that there are tasks for many threads, unless that would be tiny.
const MAX_SUBTREE_VALUES: usize = 1 << 16;
const MIN_SUBTREES: usize = 32;
const TINY_SUBTREE_ROWS: usize = 1024;

/// The rows of a node that is still to be split.
struct Unsplit<'a> {
    first_position: usize,
    rows: &'a mut [u32],
}

/// A child that [`build_levels`] has left as a leaf, to be built later.
struct Subtree<'a> {
    child: Child,
    unsplit: Unsplit<'a>,
}

impl KdTree {
    /// Whether `x` can have a tree. Sparse rows cannot, nor rows of over [`MAX_TREE_DIMS`] features,
    /// nor any under a metric that boxes do not bound.
    pub fn supports(x: Data, metric: Metric) -> bool {
        !x.is_sparse() && x.n_cols() <= MAX_TREE_DIMS && metric.is_bounded_by_boxes()
    }

    /// The tree of the [points](crate::spatial::points) of `x` under `metric`, if it can have one.
    pub fn for_metric(x: Data, metric: Metric, ctx: Context) -> Result<Option<Self>> {
        if !Self::supports(x, metric) {
            return Ok(None);
        }

        let tree = match x {
            Data::F32(Rows::Dense(x)) if metric != Metric::Haversine => Self::new(x, ctx)?,
            Data::F64(Rows::Dense(x)) if metric != Metric::Haversine => Self::new(x, ctx)?,
            _ => {
                let mut points = Block::default();
                load_points(&mut points, x, &RowSelection::Range(0..x.n_rows()), metric, false);
                Self::new(points.dense(), ctx)?
            }
        };
        Ok(Some(tree))
    }

    /// The tree of the rows of `x`, which must be finite.
    pub fn new<T: Float>(x: MatrixView<T>, ctx: Context) -> Result<Self> {
        let work_per_row = 100 + 4 * x.n_cols();
        let ctx = ctx.for_work(x.n_rows() * work_per_row);

        let mut rows = memory::collect(0..x.n_rows() as u32)?;
        let mut coordinates =
            Matrix::zeros(x.n_cols(), rows.len() + WIDTH, "The tree", "Use algorithm='brute'.")?;
        let nodes = build_nodes(x, &mut rows, coordinates.chunks_mut(1).collect(), ctx)?;
        let boxes = memory::filled(Intervals::EMPTY, nodes.len() * x.n_cols())?;

        let mut tree = Self { rows, coordinates, nodes, boxes };
        tree.fit_all_boxes(ctx)?;
        Ok(tree)
    }

    /// The rows of `x` in the order that their tree would have, in which near rows are mostly near.
    pub fn leaf_order<T: Float>(x: MatrixView<T>, ctx: Context) -> Result<Vec<u32>> {
        let mut rows = memory::collect(0..x.n_rows() as u32)?;
        build_nodes(x, &mut rows, Vec::new(), ctx)?;
        Ok(rows)
    }
}

/// The nodes, each before its children. `rows` is left in the order of the leaves, and the points
/// are written in that order to `coordinates`, which has a slice for each dimension that is wanted.
fn build_nodes<T: Float>(
    x: MatrixView<T>,
    rows: &mut [u32],
    mut coordinates: Vec<&mut [f64]>,
    ctx: Context,
) -> Result<Vec<Node>> {
    let max_rows = (MAX_SUBTREE_VALUES / x.n_cols()).min(rows.len() / MIN_SUBTREES);
    let root = Unsplit { first_position: 0, rows };
    let scratch = &mut SplitScratch::default();
    let (mut nodes, mut subtrees) =
        build_levels(x, root, max_rows.max(TINY_SUBTREE_ROWS), scratch, ctx)?;

    subtrees.sort_unstable_by_key(|subtree| subtree.unsplit.first_position);
    let tasks = subtrees.into_iter().map(|subtree| {
        let n_rows = subtree.unsplit.rows.len();
        let segments = coordinates.iter_mut().filter_map(|rest| rest.split_off_mut(..n_rows));
        (subtree, segments.collect())
    });
    let built = ctx.map_with(tasks, SplitScratch::default, |scratch, (subtree, segments)| {
        Ok((subtree.child, build_subtree(x, subtree.unsplit, segments, scratch, ctx.serial())?))
    })?;

    memory::reserve(&mut nodes, built.iter().map(|(_, below)| below.len()).sum())?;
    for (child, below) in built.into_iter().filter(|(_, below)| !below.is_empty()) {
        let offset = nodes.len() as u32;
        nodes[child.node].children[child.lane] = offset;
        nodes.extend(below.into_iter().map(|node| node.shifted(offset)));
    }
    Ok(nodes)
}

/// The nodes of a subtree, numbered from zero, or none if it is a leaf. It also writes the points to
/// `segments`.
fn build_subtree<T: Float>(
    x: MatrixView<T>,
    Unsplit { first_position, rows }: Unsplit,
    segments: Vec<&mut [f64]>,
    scratch: &mut SplitScratch,
    ctx: Context,
) -> Result<Vec<Node>> {
    let mut points = Block::<T>::default();
    points.load(x.into(), &RowSelection::List(rows), LoadMode::PLAIN);
    let points = points.dense();

    // The rows ascend, so their indices here break ties as the rows themselves would.
    let mut order = memory::collect(0..rows.len() as u32)?;
    let mut nodes = Vec::new();
    if rows.len() > MAX_LEAF_SIZE {
        let root = Unsplit { first_position, rows: &mut order };
        nodes = build_levels(points, root, MAX_LEAF_SIZE, scratch, ctx)?.0;
    }

    for (dim, segment) in segments.into_iter().enumerate() {
        for (out, &index) in segment.iter_mut().zip(&order) {
            *out = points.values()[index as usize * x.n_cols() + dim].f64();
        }
    }
    let first_rows = nodes.iter_mut().flat_map(|node| &mut node.first_rows);
    first_rows.chain(&mut order).for_each(|index| *index = rows[*index as usize]);
    rows.copy_from_slice(&order);
    Ok(nodes)
}

/// Splits `root`, and then every child of more than `max_rows`. Returns the nodes breadth first, and
/// the children that were not split.
fn build_levels<'a, T: Float>(
    x: MatrixView<T>,
    root: Unsplit<'a>,
    max_rows: usize,
    scratch: &mut SplitScratch,
    ctx: Context,
) -> Result<(Vec<Node>, Vec<Subtree<'a>>)> {
    let mut nodes = Vec::new();
    let mut subtrees = Vec::new();
    let mut level = vec![root];
    while !level.is_empty() {
        let split = |scratch: &mut SplitScratch, node: &mut Unsplit| {
            let n_parts = match node.rows.len() {
                ..=MAX_LEAF_SIZE => 1,
                n_rows => n_rows.div_ceil(TARGET_LEAF_SIZE).min(WIDTH),
            };
            split_node(x, node.first_position, node.rows, n_parts, scratch, ctx)
        };
        let new_nodes = match ctx.threads() {
            1 => memory::try_collect(level.iter_mut().map(|node| split(scratch, node)))?,
            _ => ctx.map_with(level.iter_mut(), SplitScratch::default, split)?,
        };

        let next_level_start = nodes.len() + level.len();
        let mut next_level = Vec::new();
        for (unsplit, mut node) in level.into_iter().zip(new_nodes) {
            let mut remaining = unsplit.rows;
            for lane in 0..node.n_children {
                let positions = node.positions(lane);
                let (rows, rest) = remaining.split_at_mut(positions.len());
                remaining = rest;

                // Partitioning is stable, so the first row is the lowest.
                node.first_rows[lane] = rows[0];
                let unsplit = Unsplit { first_position: positions.start, rows };
                if positions.len() > max_rows {
                    node.children[lane] = (next_level_start + next_level.len()) as u32;
                    memory::push(&mut next_level, unsplit)?;
                } else {
                    let child = Child { node: nodes.len(), lane };
                    memory::push(&mut subtrees, Subtree { child, unsplit })?;
                }
            }
            memory::push(&mut nodes, node)?;
        }
        level = next_level;
    }
    Ok((nodes, subtrees))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    #[test]
    fn every_row_is_in_one_small_leaf() {
        for (hazard, n) in Hazard::ALL.into_iter().zip([1, 2101, 601, 49, 48]) {
            let x = testing::table(hazard, n, 3, 0);
            let tree = KdTree::new(x.view(), Context::default()).unwrap();

            let mut seen: Vec<u32> = Vec::new();
            for leaf in tree.leaves().unwrap() {
                let rows = &tree.rows()[tree.positions(leaf)];
                assert!(rows.len() <= MAX_LEAF_SIZE);
                assert_eq!(rows.iter().min(), Some(&tree.first_row(leaf)));
                seen.extend(rows);
            }

            let mut point = [0.0; 3];
            for (position, &row) in seen.iter().enumerate() {
                tree.read_point(position, &mut point);
                assert_eq!(point, x.row(row as usize));
            }
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..n as u32));
        }
    }

    #[test]
    fn a_few_equal_values_stay_in_one_leaf() {
        let x = Matrix::from_fn(1500, 1, |i, _| (i % 500) as f64);
        let tree = KdTree::new(x.view(), Context::default()).unwrap();
        for leaf in tree.leaves().unwrap() {
            let rows = &tree.rows()[tree.positions(leaf)];
            assert!(rows.iter().all(|row| rows.contains(&(row % 500))));
        }
    }

    #[test]
    fn identical_rows_leave_the_tree_balanced() {
        let n = 8293;
        let x = Matrix::from_fn(n, 1, |_, _| 1.0_f32);
        let tree = KdTree::new(x.view(), Context::with_exactly(2)).unwrap();
        let mut path = Vec::new();
        for position in (0..n).step_by(97) {
            tree.write_path(position, &mut path);
            assert!(path.len() <= 4);
        }
    }
}
