//! Splitting one node of a KD-tree.
//!
//! A node's seven binary splits are chosen on a sample of its rows: each divides its part at a
//! quantile of the dimension in which that part is most spread out. One pass then partitions all
//! the node's rows among its children. A split moves a little to keep equal values together,
//! which leaves a gap between the boxes. Longer runs of ties are split by row number, so no number of
//! duplicates can unbalance the tree.

use std::hint::select_unpredictable;

use super::layout::{MAX_TREE_DIMS, Node, WIDTH};
use crate::rng::Rng;
use crate::simd::{for_each_equal, vector};
use crate::{Context, Float, MatrixView, Result, memory};

/// Splits are chosen on one row in `SAMPLING_INTERVAL`, within these limits. All are heuristics,
/// which trade the balance of the tree against the time to build it.
const SAMPLING_INTERVAL: usize = 8;
const MIN_SAMPLE_PER_CHILD: usize = 8;
const MAX_SAMPLE_SIZE: usize = 1024;

/// The most rows on which the spread of a dimension is estimated, a heuristic of the same kind.
const MAX_SPREAD_SAMPLE: usize = 32;

/// To keep equal values together, a split may move by half of its smaller side. On a table of small
/// integers that took 30% off a build and search, and four fifths took little more.
const MAX_SHIFT_ONE_IN: usize = 2;

/// The rows that one parallel task routes to the children.
const ROWS_PER_TASK: usize = 8192;

/// The rows that go down a node's splits together, so that their cache misses overlap.
const ROUTING_BATCH: usize = 256;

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

/// One thread's buffers for [`split_node`].
#[derive(Default)]
pub(super) struct SplitScratch {
    sample: Vec<SampledRow>,
    /// The slot that each row has reached.
    slots: Vec<u8>,
    partitioned: Vec<u32>,
}

/// Partitions the `rows` of a node among at most `n_parts` children, and keeps their order in each.
pub(super) fn split_node<T: Float>(
    x: MatrixView<T>,
    first_position: usize,
    rows: &mut [u32],
    n_parts: usize,
    scratch: &mut SplitScratch,
    ctx: Context,
) -> Result<Node> {
    let SplitScratch { sample, slots, partitioned } = scratch;
    draw_sample(rows, n_parts, &mut Rng::new(first_position as u64), sample);
    let mut splits = [Split::NONE; WIDTH];
    choose_splits(x, sample, n_parts, FIRST_SLOT.into(), &mut splits);

    if partitioned.len() < rows.len() {
        *partitioned = memory::zeros(rows.len())?;
    }
    let partitioned = &mut partitioned[..rows.len()];
    let ends = if rows.len() > ROWS_PER_TASK {
        partition_in_parallel(x, &splits, rows, partitioned, ctx)?
    } else {
        let ends = partition(x, &splits, rows, slots, partitioned);
        rows.copy_from_slice(partitioned);
        ends
    };

    // Each part that some rows have reached becomes a child.
    let mut node = Node::default();
    node.starts[0] = first_position as u32;
    for part in ends.windows(2).filter(|part| part[0] < part[1]) {
        node.n_children += 1;
        node.starts[node.n_children] = (first_position + part[1]) as u32;
    }
    Ok(node)
}

/// Writes `rows` to `out`, part by part. Returns a zero, and then where each part ends.
fn partition<T: Float>(
    x: MatrixView<T>,
    splits: &Splits,
    rows: &[u32],
    slots: &mut Vec<u8>,
    out: &mut [u32],
) -> [usize; WIDTH + 1] {
    slots.clear();
    slots.resize(rows.len(), FIRST_SLOT);
    route_rows(x, splits, rows, slots);

    let mut ends = [0; WIDTH + 1];
    let mut len = 0;
    for (slot, end) in (WIDTH as u8..).zip(&mut ends[1..]) {
        for_each_equal(slots, slot, |index| {
            out[len] = rows[index];
            len += 1;
        });
        *end = len;
    }
    ends
}

/// As [`partition`], in place: runs of the rows are partitioned into `buffer`, and each part then
/// gathers its pieces.
fn partition_in_parallel<T: Float>(
    x: MatrixView<T>,
    splits: &Splits,
    mut rows: &mut [u32],
    buffer: &mut [u32],
    ctx: Context,
) -> Result<[usize; WIDTH + 1]> {
    let runs = rows.chunks(ROWS_PER_TASK).zip(buffer.chunks_mut(ROWS_PER_TASK));
    let run_ends = ctx
        .map_with(runs, Vec::new, |slots, (run, out)| Ok(partition(x, splits, run, slots, out)))?;
    let ends = std::array::from_fn(|part| run_ends.iter().map(|ends| ends[part]).sum::<usize>());

    let outputs = ends.windows(2).filter_map(|part| rows.split_off_mut(..part[1] - part[0]));
    ctx.for_each(outputs.enumerate(), |(part, out)| {
        let mut len = 0;
        for (run, ends) in buffer.chunks(ROWS_PER_TASK).zip(&run_ends) {
            let piece = &run[ends[part]..ends[part + 1]];
            out[len..][..piece.len()].copy_from_slice(piece);
            len += piece.len();
        }
        Ok(())
    })?;
    Ok(ends)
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
    let mut n_left = sample.len() * n_left_parts / n_parts;
    let order =
        |a: &SampledRow, b: &SampledRow| a.value.total_cmp(&b.value).then(a.row.cmp(&b.row));
    let (_, &mut SampledRow { value, mut row }, _) = sample.select_nth_unstable_by(n_left, order);

    // A row of 0 sends all the ties right, and the greatest sends them all left.
    let n_tied_left = sample[..n_left].iter().filter(|sampled| sampled.value == value).count();
    let n_tied_right = sample[n_left..].iter().filter(|sampled| sampled.value == value).count();
    let max_shift = n_left / MAX_SHIFT_ONE_IN;
    if n_tied_left <= n_tied_right.min(max_shift) {
        n_left -= n_tied_left;
        row = 0;
    } else if n_tied_right <= max_shift {
        n_left += n_tied_right;
        row = u32::MAX;
    }
    if n_tied_left > 0 {
        sample.select_nth_unstable_by(n_left, order);
    }
    splits[slot] = Split { dim, threshold: value, below_threshold: value.next_down(), row };

    let (left, right) = sample.split_at_mut(n_left);
    choose_splits(x, left, n_left_parts, 2 * slot, splits);
    choose_splits(x, right, n_parts - n_left_parts, 2 * slot + 1, splits);
}

/// The dimension with the largest absolute differences between successive rows of `sample`. An
/// outlier sways their sum less than it would the range.
fn most_spread_dimension<T: Float>(x: MatrixView<T>, sample: &[SampledRow]) -> usize {
    let step = sample.len().div_ceil(MAX_SPREAD_SAMPLE);
    let mut spreads = [0.0; MAX_TREE_DIMS];
    let spreads = &mut spreads[..x.n_cols()];
    let rows = sample.iter().step_by(step).map(|sampled| x.row(sampled.row as usize));
    for (a, b) in rows.clone().zip(rows.skip(1)) {
        for ((spread, a), b) in spreads.iter_mut().zip(a).zip(b) {
            *spread += (a.f64() - b.f64()).abs();
        }
    }
    vector::argmax(spreads)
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
