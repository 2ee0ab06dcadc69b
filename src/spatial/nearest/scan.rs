//! Neighbours by plain brute force: every distance is computed, or read from a table, and offered.
//! A query costs O(n d).

use std::ops::Range;

use super::batch::Batch;
use super::collector::Collector;
use crate::data::tile::{MAX_LANES, transpose_square};
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::term::{AbsoluteDifference, Term};
use crate::simd::{Simd, SimdBase, Vector, lanes, load_f64, splat, vectorized};
use crate::spatial::pairwise::{PairwiseScratch, ReferenceSet};
use crate::{Context, Data, Float, Metric, Result, Rows, WeightedMetric, memory};

/// The most rows between two checks for cancellation: one full strip of a pairwise table.
const MAX_ROWS_PER_CHECK: usize = 240;

/// Rows are scattered in about this many blocks at least, whose heights are a multiple of the step,
/// which is that of two or three tiles. The number is a heuristic.
const MIN_BLOCKS: usize = 64;
const BLOCK_HEIGHT_STEP: usize = 12;

/// Fewer queries would leave most lanes of a panel empty. Under the Manhattan metric, each of them
/// then reads dense rows in place. The number is a heuristic.
const MIN_QUERIES_TO_PACK: usize = 4;

/// Offers every row of `batch` to the collectors of its queries.
pub(super) fn search(
    batch: &Batch,
    weighted: WeightedMetric,
    collectors: &mut [Collector],
    scratch: &mut PairwiseScratch,
    ctx: Context,
) -> Result<()> {
    let x = batch.x;
    let is_dense_manhattan = weighted.metric == Metric::Manhattan && !x.is_sparse();
    if is_dense_manhattan && collectors.len() < MIN_QUERIES_TO_PACK {
        return search_one_by_one(batch, collectors, ctx);
    }

    // The queries are the smaller side, so they are packed and the rows of `x` stream past them.
    let packed = ReferenceSet::new(weighted, batch.queries, &batch.selection, x);
    let needs_distances = collectors[0].needs_distances();
    let height = batch.rows.len().div_ceil(MIN_BLOCKS).next_multiple_of(BLOCK_HEIGHT_STEP);
    let height = height.min(packed.rows_between_checks(x, MAX_ROWS_PER_CHECK));
    for rows in batch.blocks(height, &collectors[0]) {
        ctx.check_interrupt()?;
        let first_row = rows.start;
        let limits = collectors.iter().map(Collector::limit).collect();
        let offer = |index: usize, query: usize, reduced: f64| {
            collectors[query].offer(reduced, (first_row + index) as u32);
            collectors[query].limit()
        };
        packed.for_each_pair_within(
            x,
            &RowSelection::Range(rows),
            limits,
            needs_distances,
            scratch,
            offer,
        );
    }
    Ok(())
}

/// As [`search`] among dense rows under the Manhattan metric, for one query at a time.
fn search_one_by_one(batch: &Batch, collectors: &mut [Collector], ctx: Context) -> Result<()> {
    let mut point = memory::zeros(batch.x.n_cols())?;
    for (query, collector) in batch.selection.iter().zip(collectors) {
        batch.queries.read_row(query, &mut point);
        for rows in batch.blocks(MAX_ROWS_PER_CHECK, collector) {
            ctx.check_interrupt()?;
            typed!(batch.x, x => vectorized!(simd => offer_manhattan(simd, x, rows, &point, collector)));
        }
    }
    Ok(())
}

#[inline(always)]
fn offer_manhattan<S: Simd, T: Float>(
    simd: S,
    x: Rows<T>,
    rows: Range<usize>,
    point: &[f64],
    collector: &mut Collector,
) {
    for group in chunks(rows.len(), lanes::<S, f64>()) {
        let group = rows.start + group.start..rows.start + group.end;
        let distances = manhattan_distances(simd, x.values(group.clone()), point);
        for (lane, row) in group.enumerate() {
            if distances[lane] <= collector.limit() {
                collector.offer(distances[lane], row as u32);
            }
        }
    }
}

/// The distances from `point` to at most one of the `rows` for each lane. The rows are transposed in
/// registers, so that each sum runs over the features in order, and has the bits of a table's.
#[inline(always)]
fn manhattan_distances<S: Simd, T: Float>(simd: S, rows: &[T], point: &[f64]) -> Vector<S, f64> {
    let n_lanes = lanes::<S, f64>();
    let n_cols = point.len();
    // The spare lanes repeat the last row.
    let mut by_lane = [rows; MAX_LANES];
    for (lane, row) in by_lane[..n_lanes].iter_mut().enumerate() {
        *row = &rows[(lane * n_cols).min(rows.len() - n_cols)..][..n_cols];
    }

    let mut sums = splat(simd, 0f64);
    for (index, coordinates) in point.chunks_exact(n_lanes).enumerate() {
        let mut square = [sums; MAX_LANES];
        for (vector, row) in square[..n_lanes].iter_mut().zip(&by_lane) {
            *vector = load_f64(simd, &row[index * n_lanes..]);
        }
        transpose_square::<S, f64>(&mut square);
        for (&values, &coordinate) in square.iter().zip(coordinates) {
            sums = AbsoluteDifference::add(sums, values, splat(simd, coordinate));
        }
    }
    for (column, &coordinate) in point.iter().enumerate().skip(n_cols / n_lanes * n_lanes) {
        let values = SimdBase::from_fn(
            simd,
            #[inline(always)]
            |lane| by_lane[lane][column].f64(),
        );
        sums = AbsoluteDifference::add(sums, values, splat(simd, coordinate));
    }
    sums
}

/// Offers each collector the stored entries of its row of a table of distances.
pub(super) fn search_precomputed(
    distances: Data,
    selection: &RowSelection,
    collectors: &mut [Collector],
) {
    for (query, collector) in selection.iter().zip(collectors) {
        typed!(distances, rows => offer_stored(rows.row(query), collector));
    }
}

#[inline(always)]
fn offer_stored<T: Float>(distances: Row<T>, collector: &mut Collector) {
    distances.for_each(|column, distance| {
        if distance <= collector.limit() {
            collector.offer(distance, column as u32);
        }
    });
}
