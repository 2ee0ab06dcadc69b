//! Euclidean, cosine and Manhattan neighbours among sparse rows, from an inverted index.
//!
//! The index lists, for each column, the rows that store it. A query adds up its dot products a
//! column at a time (Turtle and Flood, 1995), and so meets only the values in its own columns. Two
//! vector passes over the sums follow. The first bounds the k-th distance, and the second offers the
//! few rows within that bound. A distance is that of a [pairwise table](crate::spatial::pairwise).
//!
//! Each metric is the sum of two *offsets*, one for each row, less a term for each shared column:
//!
//! | metric | offsets | term |
//! | --- | --- | --- |
//! | squared Euclidean | the squared norms | 2 a b |
//! | cosine | 1 for the query, and 0 | a b, of unit rows |
//! | Manhattan | the L1 norms | abs(a) + abs(b) - abs(a - b) |

use std::cmp::Ordering::Greater;
use std::ops::Range;

use super::batch::Batch;
use super::collector::Collector;
use super::postings::Postings;
use crate::data::block::Block;
use crate::data::{Row, RowSelection, typed};
use crate::simd::{
    Aligned, Simd, SimdBase, SimdMask, for_each_bit, lanes, load, vector, vectorized,
};
use crate::spatial::pairwise::{CANCELLATION, is_very_sparse, keeps_digits, l1_norm};
use crate::spatial::points::{
    inverse_norms, load_points, map_rows, sparse_squared_distance, sum_over_differences,
};
use crate::{Context, Data, Metric, Result, Rows, memory};

/// The rows that one branch can skip. The sums are padded to a multiple of it.
pub(super) const ROWS_PER_TEST: usize = u64::BITS as usize;

/// The k-th distance is bounded by the k-th least of the minima of this many groups of rows for
/// each neighbour. With 4, about 1.15 k rows in a random order are within the bound.
const GROUPS_PER_NEIGHBOR: usize = 4;

/// Up to this density, an index also serves the Manhattan metric, whose scan would fill in the zeros,
/// and this many rows or fewer, of which a scan would measure too many exactly. Both are heuristics.
const MAX_DENSITY: f64 = 0.25;
const FEW_ROWS: usize = 4096;

/// The training rows, by column.
pub(crate) struct InvertedIndex {
    metric: Metric,
    postings: Postings,
    /// Under the cosine, the factor that brings each training row to unit norm.
    inverse_norms: Option<Vec<f64>>,
    /// The offset of each row. The padding is infinite.
    offsets: Vec<f64>,
    /// The rounding error of such a distance, relative to the two offsets.
    relative_error: f64,
}

/// A query's point, and its offset.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    point: Row<'a, f64>,
    offset: f64,
}

/// One thread's buffers for [`InvertedIndex::search`].
#[derive(Default)]
pub(super) struct InvertedScratch {
    queries: Block<f64>,
    /// A sum for each row. They are all zero between queries.
    sums: Aligned<f64>,
    minima: Vec<f64>,
    /// The rows within the bound, and their sums.
    candidates: Vec<(u32, f64)>,
}

impl InvertedIndex {
    /// Whether the rows of `x` are to be searched by an index under `metric`.
    pub fn supports(x: Data, metric: Metric) -> bool {
        let has_offsets = metric.is_sum_of_squares() || metric == Metric::Manhattan;
        let has_slow_scan = metric == Metric::Manhattan || x.n_rows() <= FEW_ROWS;
        let is_faster =
            is_very_sparse(x) || (has_slow_scan && x.is_sparse() && x.density() < MAX_DENSITY);
        has_offsets && metric != Metric::Haversine && is_faster
    }

    pub fn new(x: Data, metric: Metric, ctx: Context) -> Result<Self> {
        let inverse_norms = inverse_norms(x, metric, ctx)?;
        let factor = |row: usize| inverse_norms.as_ref().map_or(1.0, |factors| factors[row]);
        let postings = typed!(x, rows => match rows {
            Rows::Sparse(rows) => Postings::new(rows, factor, ctx)?,
            Rows::Dense(_) => unreachable!("only sparse rows are indexed"),
        });

        let mut offsets = match metric {
            Metric::Cosine => memory::zeros(x.n_rows())?,
            Metric::Manhattan => map_rows(x, ctx, l1_norm)?,
            _ => map_rows(x, ctx, |values| vector::dot_product(values, values))?,
        };
        memory::resize(&mut offsets, x.n_rows().next_multiple_of(ROWS_PER_TEST), f64::INFINITY)?;
        let relative_error = 2.0 * (x.n_cols() + 8) as f64 * f64::EPSILON;
        Ok(Self { metric, postings, inverse_norms, offsets, relative_error })
    }

    /// Fills the collectors of the queries of `batch`, which must have all the rows.
    pub(super) fn search(
        &self,
        batch: &Batch,
        collectors: &mut [Collector],
        scratch: &mut InvertedScratch,
        ctx: Context,
    ) -> Result<()> {
        let InvertedScratch { queries: points, sums, minima, candidates } = scratch;
        let x = batch.x;
        self.load_queries(batch.queries, &batch.selection, points);
        let sums = sums.prefix_mut(self.offsets.len());
        memory::reserve(candidates, self.offsets.len().saturating_sub(candidates.len()))?;

        for (index, collector) in collectors.iter_mut().enumerate() {
            ctx.check_interrupt()?;
            let query = self.query(points, index);
            self.accumulate(query, 0..sums.len(), sums);

            let k = collector.n_rows_needed();
            vectorized!(simd => {
                let limit = collector.limit().min(self.bound_kth(simd, query.offset, sums, k, minima));
                self.take_candidates(simd, query, limit, sums, candidates);
            });
            for &(row, sum) in candidates.iter().filter(|(row, _)| (*row as usize) < x.n_rows()) {
                let offsets = query.offset + self.offsets[row as usize];
                let error = self.relative_error * offsets;
                if collector.accepts_estimate(offsets - sum + error) {
                    collector.offer(offsets - sum, row);
                } else if !matches!(
                    (offsets - sum - error).partial_cmp(&collector.limit()),
                    Some(Greater)
                ) {
                    collector.offer(self.reduced(x, query, row as usize, sum), row);
                }
            }
        }
        Ok(())
    }

    /// Loads the rows `selection` of `queries` as `points`.
    pub(super) fn load_queries(
        &self,
        queries: Data,
        selection: &RowSelection,
        points: &mut Block<f64>,
    ) {
        load_points(points, queries, selection, self.metric, true);
        points.compute_squared_norms();
    }

    /// One of the `points` that were loaded.
    #[inline(always)]
    pub(super) fn query<'a>(&self, points: &'a Block<f64>, index: usize) -> Query<'a> {
        let point = points.row(index);
        let offset = match self.metric {
            Metric::Cosine => 1.0,
            Metric::Manhattan => l1_norm(point.values()),
            _ => points.squared_norms()[index],
        };
        Query { point, offset }
    }

    /// Adds to `sums` the terms of the columns that each of `rows` shares with `query`.
    pub(super) fn accumulate(&self, query: Query, rows: Range<usize>, sums: &mut [f64]) {
        vectorized!(_simd => self.add_terms(query, rows, sums));
    }

    #[inline(always)]
    fn add_terms(&self, query: Query, rows: Range<usize>, sums: &mut [f64]) {
        let factor = if self.metric == Metric::Cosine { 1.0 } else { 2.0 };
        query.point.for_each(
            #[inline(always)]
            |column, a| {
                if self.metric == Metric::Manhattan {
                    let term = |b: f64| a.abs() + b.abs() - (a - b).abs();
                    self.postings.add_column(column, rows.clone(), sums, term);
                } else {
                    self.postings.add_column(column, rows.clone(), sums, |b| factor * a * b);
                }
            },
        );
    }

    /// An upper bound on the `k`-th reduced distance. Each group has every so-manyth row.
    #[inline(always)]
    fn bound_kth<S: Simd>(
        &self,
        _: S,
        offset: f64,
        sums: &[f64],
        k: usize,
        minima: &mut Vec<f64>,
    ) -> f64 {
        if k > sums.len() / (2 * GROUPS_PER_NEIGHBOR) {
            return f64::INFINITY;
        }
        let n_groups = (GROUPS_PER_NEIGHBOR * k).next_multiple_of(ROWS_PER_TEST);
        minima.clear();
        memory::or_unwind(memory::resize(minima, n_groups, f64::INFINITY));

        let widening = 1.0 + self.relative_error;
        for (sums, offsets) in sums.chunks(n_groups).zip(self.offsets.chunks(n_groups)) {
            for ((min, sum), row_offset) in minima.iter_mut().zip(sums).zip(offsets) {
                let upper = (offset + row_offset) * widening - sum;
                *min = if upper < *min { upper } else { *min };
            }
        }
        *minima.select_nth_unstable_by(k - 1, f64::total_cmp).1
    }

    /// Lists the rows that may be within `limit`, and clears `sums`.
    #[inline(always)]
    fn take_candidates<S: Simd>(
        &self,
        simd: S,
        query: Query,
        limit: f64,
        sums: &mut [f64],
        candidates: &mut Vec<(u32, f64)>,
    ) {
        candidates.clear();
        for (run, sums) in sums.as_chunks_mut::<ROWS_PER_TEST>().0.iter_mut().enumerate() {
            let first_row = run * ROWS_PER_TEST;
            for_each_bit(
                self.mask_candidates(simd, query, limit, first_row, sums),
                #[inline(always)]
                |lane| candidates.push(((first_row + lane) as u32, sums[lane])),
            );
            *sums = [0.0; ROWS_PER_TEST];
        }
    }

    /// A bit for each of the rows from `first_row` that may be within `limit`, given their `sums`. A
    /// NaN passes, and so may the padding.
    #[inline(always)]
    pub(super) fn mask_candidates<S: Simd>(
        &self,
        simd: S,
        query: Query,
        limit: f64,
        first_row: usize,
        sums: &[f64],
    ) -> u64 {
        let narrowing = 1.0 - self.relative_error;
        let offsets = &self.offsets[first_row..][..ROWS_PER_TEST];
        let sums = &sums[..ROWS_PER_TEST];
        let mut rejected = 0;
        for first in (0..ROWS_PER_TEST).step_by(lanes::<S, f64>()) {
            let offsets = load(simd, &offsets[first..]) + query.offset;
            let lower = offsets * narrowing - load(simd, &sums[first..]);
            rejected |= lower.simd_gt(limit).to_bitmask() << first;
        }
        !rejected
    }

    /// Whether `row`, whose entry of the sums is `sum`, is within the reduced distance `limit` of
    /// `query`. Only a pair within rounding of the limit costs an exact distance.
    #[inline(always)]
    pub(super) fn is_within(
        &self,
        x: Data,
        query: Query,
        row: usize,
        sum: f64,
        limit: f64,
    ) -> bool {
        let upper = (query.offset + self.offsets[row]) * (1.0 + self.relative_error) - sum;
        upper < limit || self.reduced(x, query, row, sum) <= limit
    }

    /// The reduced distance from `query` to `row`, whose entry of the sums is `sum`.
    #[inline(always)]
    pub(super) fn reduced(&self, x: Data, query: Query, row: usize, sum: f64) -> f64 {
        if self.metric == Metric::Manhattan {
            return typed!(x, x => sum_over_differences(query.point, x.row(row), 1.0, f64::abs));
        }
        let offsets = query.offset + self.offsets[row];
        let estimate = offsets - sum;
        let from_differences =
            |factor: f64| typed!(x, x => sparse_squared_distance(query.point, x.row(row), factor));
        let n_stored = || query.point.values().len() + typed!(x, x => x.row(row).values().len());
        match &self.inverse_norms {
            Some(_) if estimate >= CANCELLATION => estimate,
            Some(factors) => 0.5 * from_differences(factors[row]),
            None if keeps_digits(estimate, offsets, n_stored()) => estimate,
            None => from_differences(1.0),
        }
    }
}
