//! Building a KD-tree, a level at a time and the nodes of a level in parallel.
//!
//! A node's seven binary splits are chosen on a sample of its rows: each divides its part at a
//! quantile of the dimension in which that part is most spread out. One pass then partitions all
//! the node's rows among its children. Ties are split by row number, so no number of duplicates can
//! unbalance the tree.

use std::hint::select_unpredictable;

use super::layout::{Intervals, KdTree, Node, WIDTH};
use crate::data::RowSelection;
use crate::data::block::Block;
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::for_each_equal;
use crate::spatial::points::load_points;
use crate::{Context, Data, Float, Matrix, MatrixView, Metric, Result, Rows, memory};

/// Beyond this many features no tree is built, because a search would look at nearly every row.
pub(crate) const MAX_TREE_DIMS: usize = 32;

/// A larger child is split further. Leaves of 24 to 64 searched equally fast in 2 to 9 dimensions.
const MAX_LEAF_SIZE: usize = 48;

/// The size of leaf that a node aims for, if it has too few rows to need all its children.
const TARGET_LEAF_SIZE: usize = 24;

/// Splits are chosen on one row in `SAMPLING_INTERVAL`, within these limits. All are heuristics,
/// which trade the balance of the tree against the time to build it.
const SAMPLING_INTERVAL: usize = 8;
const MIN_SAMPLE_PER_CHILD: usize = 8;
const MAX_SAMPLE_SIZE: usize = 1024;

/// The most rows on which the spread of a dimension is estimated, a heuristic of the same kind.
const MAX_SPREAD_SAMPLE: usize = 32;

/// The rows in one parallel task, when routing rows to children and when copying points.
const ROWS_PER_ROUTING_TASK: usize = 8192;
const ROWS_PER_COPYING_TASK: usize = 2048;

/// The rows that go down a node's splits together, so that their cache misses overlap.
const ROUTING_BATCH: usize = 256;

/// A level is cut into this many tasks for each thread, to balance the load.
const TASKS_PER_THREAD: usize = 16;

/// A binary split. A row goes right if its value in `dim` and its number, in that order, are at or
/// past `threshold` and `row`.
#[derive(Clone, Copy)]
struct Split {
    dim: usize,
    threshold: f64,
    /// The float just below `threshold`, which turns "at least" into "greater than".
    below_threshold: f64,
    row: u32,
}

impl Split {
    /// Sends every row left.
    const NONE: Self =
        Self { dim: 0, threshold: f64::INFINITY, below_threshold: f64::INFINITY, row: 0 };
}

/// The splits of a node, as an implicit binary tree: slot `i` has the children `2 i` and `2 i + 1`.
/// The slots `WIDTH..2 * WIDTH`, just past the array, stand for the children of the node.
type Splits = [Split; WIDTH];
const FIRST_SLOT: u8 = 1;

/// A row of the sample, with its value in the dimension being split.
#[derive(Clone, Copy)]
struct SampledRow {
    value: f64,
    row: u32,
}

/// The rows of a node that is still to be split.
struct Unsplit<'a> {
    first_position: usize,
    rows: &'a mut [u32],
}

/// One thread's buffers for [`split_node`].
#[derive(Default)]
struct SplitScratch {
    sample: Vec<SampledRow>,
    /// The slot that each row has reached.
    slots: Vec<u8>,
    partitioned: Vec<u32>,
}

impl KdTree {
    /// The tree of the [points](crate::spatial::points) of `x` under `metric`. There is none for
    /// sparse rows, for over [`MAX_TREE_DIMS`] features, or for a metric that boxes do not bound.
    pub fn for_metric(x: Data, metric: Metric, ctx: Context) -> Result<Option<Self>> {
        if x.is_sparse() || x.n_cols() > MAX_TREE_DIMS || !metric.is_bounded_by_boxes() {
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
        let nodes = build_nodes(x, &mut rows, ctx)?;
        let coordinates = copy_coordinates(x, &rows, ctx)?;
        let boxes = memory::filled(Intervals::EMPTY, nodes.len() * x.n_cols())?;

        let mut tree = Self { rows, coordinates, nodes, boxes };
        tree.fit_all_boxes(ctx)?;
        Ok(tree)
    }

    /// The rows of `x` in the order that their tree would have, in which near rows are mostly near.
    pub fn leaf_order<T: Float>(x: MatrixView<T>, ctx: Context) -> Result<Vec<u32>> {
        let mut rows = memory::collect(0..x.n_rows() as u32)?;
        build_nodes(x, &mut rows, ctx)?;
        Ok(rows)
    }
}

/// The nodes, breadth first. `rows` is left in the order of the leaves.
fn build_nodes<T: Float>(x: MatrixView<T>, rows: &mut [u32], ctx: Context) -> Result<Vec<Node>> {
    let mut nodes = Vec::new();
    let mut level = vec![Unsplit { first_position: 0, rows }];
    while !level.is_empty() {
        let new_nodes = split_level(x, &mut level, ctx)?;

        let next_level_start = nodes.len() + level.len();
        let mut next_level = Vec::new();
        for (unsplit, mut node) in level.into_iter().zip(new_nodes.into_iter().flatten()) {
            let mut remaining = unsplit.rows;
            for lane in 0..node.n_children {
                let positions = node.positions(lane);
                let (rows, rest) = remaining.split_at_mut(positions.len());
                remaining = rest;

                // Partitioning is stable, so the first row is the lowest.
                node.first_rows[lane] = rows[0];
                if rows.len() > MAX_LEAF_SIZE {
                    node.children[lane] = (next_level_start + next_level.len()) as u32;
                    let child = Unsplit { first_position: positions.start, rows };
                    memory::push(&mut next_level, child)?;
                }
            }
            memory::push(&mut nodes, node)?;
        }
        level = next_level;
    }
    Ok(nodes)
}

/// Splits every node of a level. Returns the nodes in order, grouped by task.
fn split_level<T: Float>(
    x: MatrixView<T>,
    level: &mut [Unsplit],
    ctx: Context,
) -> Result<Vec<Vec<Node>>> {
    // The first levels have fewer nodes than threads, so there the threads share each node's rows.
    let has_few_nodes = level.len() < ctx.threads();
    let across_nodes = if has_few_nodes { ctx.serial() } else { ctx };
    let within_node = if has_few_nodes { ctx } else { ctx.serial() };

    let nodes_per_task = level.len().div_ceil(TASKS_PER_THREAD * ctx.threads());
    let tasks = level.chunks_mut(nodes_per_task);
    across_nodes.map_with(tasks, SplitScratch::default, |scratch, task| {
        memory::try_collect(task.iter_mut().map(|node| split_node(x, node, scratch, within_node)))
    })
}

/// Partitions the rows of a node among its children.
fn split_node<T: Float>(
    x: MatrixView<T>,
    unsplit: &mut Unsplit,
    scratch: &mut SplitScratch,
    ctx: Context,
) -> Result<Node> {
    let SplitScratch { sample, slots, partitioned } = scratch;
    let first_position = unsplit.first_position;
    let rows = &mut *unsplit.rows;
    let n_parts = match rows.len() {
        ..=MAX_LEAF_SIZE => 1,
        n_rows => n_rows.div_ceil(TARGET_LEAF_SIZE).min(WIDTH),
    };

    draw_sample(rows, n_parts, &mut Rng::new(first_position as u64), sample);
    let mut splits = [Split::NONE; WIDTH];
    choose_splits(x, sample, n_parts, FIRST_SLOT.into(), &mut splits);

    slots.clear();
    memory::resize(slots, rows.len(), FIRST_SLOT)?;
    if rows.len() > ROWS_PER_ROUTING_TASK {
        let tasks = rows.chunks(ROWS_PER_ROUTING_TASK).zip(slots.chunks_mut(ROWS_PER_ROUTING_TASK));
        ctx.for_each(tasks, |(rows, slots)| {
            route_rows(x, &splits, rows, slots);
            Ok(())
        })?;
    } else {
        route_rows(x, &splits, rows, slots);
    }

    // Each slot that some rows have reached becomes a child.
    partitioned.clear();
    memory::reserve(partitioned, rows.len())?;
    let mut node = Node::default();
    node.starts[0] = first_position as u32;
    for slot in WIDTH as u8..2 * WIDTH as u8 {
        let len_before = partitioned.len();
        for_each_equal(slots, slot, |index| partitioned.push(rows[index]));
        if partitioned.len() > len_before {
            node.n_children += 1;
            node.starts[node.n_children] = (first_position + partitioned.len()) as u32;
        }
    }
    rows.copy_from_slice(partitioned);
    Ok(node)
}

/// A stratified sample: one of each run of `rows`, at random so that no period in the data can bias
/// it.
fn draw_sample(rows: &[u32], n_parts: usize, rng: &mut Rng, sample: &mut Vec<SampledRow>) {
    let min_size = MIN_SAMPLE_PER_CHILD * n_parts;
    let size = (rows.len() / SAMPLING_INTERVAL).clamp(min_size, MAX_SAMPLE_SIZE).min(rows.len());
    let run_len = rows.len() / size;

    let draw = |run: &[u32]| SampledRow { value: 0.0, row: run[rng.below(run_len)] };
    sample.clear();
    sample.extend(rows.chunks_exact(run_len).map(draw));
}

/// Fills in `splits`, from `slot` downwards, so that they cut `sample` into `n_parts` equal parts.
fn choose_splits<T: Float>(
    x: MatrixView<T>,
    sample: &mut [SampledRow],
    n_parts: usize,
    slot: usize,
    splits: &mut Splits,
) {
    if n_parts < 2 {
        return;
    }

    let dim = most_spread_dimension(x, sample);
    for sampled in sample.iter_mut() {
        // Adding zero turns -0 into 0, which `total_cmp` would tell apart.
        sampled.value = x.row(sampled.row as usize)[dim].f64() + 0.0;
    }

    let n_left_parts = n_parts / 2;
    let n_left = sample.len() * n_left_parts / n_parts;
    let order =
        |a: &SampledRow, b: &SampledRow| a.value.total_cmp(&b.value).then(a.row.cmp(&b.row));
    let (_, &mut SampledRow { value, row }, _) = sample.select_nth_unstable_by(n_left, order);
    splits[slot] = Split { dim, threshold: value, below_threshold: value.next_down(), row };

    let (left, right) = sample.split_at_mut(n_left);
    choose_splits(x, left, n_left_parts, 2 * slot, splits);
    choose_splits(x, right, n_parts - n_left_parts, 2 * slot + 1, splits);
}

/// The dimension with the largest absolute differences between successive rows of `sample`. An
/// outlier sways their sum less than it would the range.
fn most_spread_dimension<T: Float>(x: MatrixView<T>, sample: &[SampledRow]) -> usize {
    let step = sample.len().div_ceil(MAX_SPREAD_SAMPLE);
    let mut best_dim = 0;
    let mut max_spread = -1.0;
    for dim in 0..x.n_cols() {
        let rows = sample.iter().step_by(step);
        let values = rows.map(|sampled| x.row(sampled.row as usize)[dim].f64());
        let spread: f64 = values.clone().zip(values.skip(1)).map(|(a, b)| (a - b).abs()).sum();
        if spread > max_spread {
            best_dim = dim;
            max_spread = spread;
        }
    }
    best_dim
}

/// Takes each row down `splits`, from the first slot to that of its child.
fn route_rows<T: Float>(x: MatrixView<T>, splits: &Splits, rows: &[u32], slots: &mut [u8]) {
    for (rows, slots) in rows.chunks(ROUTING_BATCH).zip(slots.chunks_mut(ROUTING_BATCH)) {
        for _level in 0..WIDTH.ilog2() {
            for (&row, slot) in rows.iter().zip(&mut *slots) {
                // The remainder only spares a bounds check.
                let split = &splits[*slot as usize % WIDTH];
                let value = x.values()[row as usize * x.n_cols() + split.dim].f64();
                let threshold =
                    select_unpredictable(row < split.row, split.threshold, split.below_threshold);
                *slot = 2 * *slot + u8::from(value > threshold);
            }
        }
    }
}

/// The transpose of the `rows` of `x`, in that order, with padding for a last vector.
fn copy_coordinates<T: Float>(x: MatrixView<T>, rows: &[u32], ctx: Context) -> Result<Matrix<f64>> {
    let mut coordinates =
        Matrix::zeros(x.n_cols(), rows.len() + WIDTH, "The tree", "Use algorithm='brute'.")?;

    // Each task writes one segment of every dimension.
    let mut outputs: Vec<Vec<&mut [f64]>> =
        chunks(rows.len(), ROWS_PER_COPYING_TASK).map(|_| Vec::new()).collect();
    for values in coordinates.chunks_mut(1) {
        for (output, segment) in outputs.iter_mut().zip(values.chunks_mut(ROWS_PER_COPYING_TASK)) {
            output.push(segment);
        }
    }

    ctx.for_each(rows.chunks(ROWS_PER_COPYING_TASK).zip(outputs), |(rows, segments)| {
        for (dim, segment) in segments.into_iter().enumerate() {
            for (out, &row) in segment.iter_mut().zip(rows) {
                *out = x.values()[row as usize * x.n_cols() + dim].f64();
            }
        }
        Ok(())
    })?;
    Ok(coordinates)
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
    fn identical_rows_leave_the_tree_balanced() {
        let n = ROWS_PER_ROUTING_TASK + 101;
        let x = Matrix::from_fn(n, 1, |_, _| 1.0_f32);
        let tree = KdTree::new(x.view(), Context::with_exactly(2)).unwrap();
        let mut path = Vec::new();
        for position in (0..n).step_by(97) {
            tree.write_path(position, &mut path);
            assert!(path.len() <= 4);
        }
    }
}
