//! The exact re-ranking of the candidates that pass the screen.
//!
//! Each distance is computed in `f64` from differences, at O(d), and offered to its query's
//! collector.

use super::collector::Collector;
use crate::data::block::Block;
use crate::data::typed;
use crate::simd::term::{SquaredDifference, Term};
use crate::simd::{Simd, SimdBase, lanes, load, load_f64, prefetch, splat, vector, vectorized};
use crate::spatial::kd_tree::MAX_TREE_DIMS;
use crate::spatial::points::cosine_distance;
use crate::{Data, Float, Rows};

/// The row of the candidate this far ahead in the list is prefetched.
const PREFETCH_DISTANCE: usize = 2;

/// The distances that are computed before any is offered. They then overlap in the processor, which
/// the unpredictable branches of a collector would prevent. The number is a heuristic.
const GROUP_SIZE: usize = 16;

/// The independent sums in a long distance, which hide the latency of a multiply-add.
const N_ACCUMULATORS: usize = 4;

/// A training row that may be a neighbour of a query.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub row: u32,
    /// The index of the query in its batch.
    pub query: u32,
}

/// The exact distances from one batch of queries to the training rows.
pub(super) struct Reranker<'a> {
    pub x: Data<'a>,
    /// Under the cosine, the factor that brings each training row to unit norm.
    pub inverse_norms: Option<&'a [f64]>,
    /// The queries, as [points](crate::spatial::points).
    pub queries: &'a Block<f64>,
    /// The queries again, if they and the rows are `f32` and long. A distance in `f32` then rejects
    /// most candidates more cheaply.
    pub f32_queries: Option<&'a Block<f32>>,
}

impl Reranker<'_> {
    /// Offers each candidate that is within its query's limit to that query's collector.
    pub fn offer(&self, candidates: &[Candidate], collectors: &mut [Collector]) {
        typed!(self.x, x => vectorized!(simd => self.offer_rows(simd, x, candidates, collectors)));
    }

    /// The reduced distance from a query to one training row.
    #[inline]
    pub fn reduced(&self, row: usize, query: usize) -> f64 {
        typed!(self.x, x => {
            vectorized!(simd => self.reduced_distance(simd, x.row(row).values(), row, query))
        })
    }

    #[inline(always)]
    fn offer_rows<S: Simd, T: Float>(
        &self,
        simd: S,
        rows: Rows<T>,
        candidates: &[Candidate],
        collectors: &mut [Collector],
    ) {
        for (group_index, group) in candidates.chunks(GROUP_SIZE).enumerate() {
            // A NaN is within no limit.
            let mut distances = [f64::NAN; GROUP_SIZE];
            for (index, (candidate, out)) in group.iter().zip(&mut distances).enumerate() {
                let ahead = group_index * GROUP_SIZE + index + PREFETCH_DISTANCE;
                if let Some(ahead) = candidates.get(ahead) {
                    prefetch(rows.row(ahead.row as usize).values());
                }
                let row = candidate.row as usize;
                let query = candidate.query as usize;
                if !self.is_beyond_in_f32(simd, row, query, collectors[query].limit()) {
                    *out = self.reduced_distance(simd, rows.row(row).values(), row, query);
                }
            }
            for (candidate, reduced) in group.iter().zip(distances) {
                let collector = &mut collectors[candidate.query as usize];
                if reduced <= collector.limit() {
                    collector.offer(reduced, candidate.row);
                }
            }
        }
    }

    /// Whether a distance in `f32` can be had, and shows that a pair is beyond `limit`.
    #[inline(always)]
    fn is_beyond_in_f32<S: Simd>(&self, simd: S, row: usize, query: usize, limit: f64) -> bool {
        let (Data::F32(Rows::Dense(x)), Some(queries)) = (self.x, self.f32_queries) else {
            return false;
        };
        if limit == f64::INFINITY {
            return false;
        }
        // An `f32` sum of squares is split among vector lanes, so its relative error grows with
        // only a fraction of the number of terms. Each term may also underflow.
        let shrinkage = 1.0 - (x.n_cols() / 8 + 32) as f64 * f32::EPSILON.f64();
        let underflow = x.n_cols() as f64 * f32::MIN_POSITIVE.f64();
        let estimate = vector::squared_distance(simd, x.row(row), queries.dense().row(query)).f64();
        estimate.is_finite() && estimate * shrinkage - underflow > limit
    }

    /// The reduced distance from a query to the training row `row`, which has these `values`.
    #[inline(always)]
    fn reduced_distance<S: Simd, T: Float>(
        &self,
        simd: S,
        values: &[T],
        row: usize,
        query: usize,
    ) -> f64 {
        let point = self.queries.dense().row(query);
        let Some(inverse_norms) = self.inverse_norms else {
            return squared_distance(simd, values, 1.0, point);
        };

        let factor = inverse_norms[row];
        if factor * self.queries.squared_norms()[query] == 0.0 {
            return 1.0;
        }
        let dot_product = || values.iter().zip(point).map(|(a, b)| a.f64() * factor * b).sum();
        cosine_distance(squared_distance(simd, values, factor, point), dot_product)
    }
}

/// |factor × row - query|². For rows short enough to have a KD-tree, the terms are added one by one
/// as the tree adds them, so that both give the same bits.
#[inline(always)]
fn squared_distance<S: Simd, T: Float>(simd: S, row: &[T], factor: f64, query: &[f64]) -> f64 {
    let n_lanes = lanes::<S, f64>();
    let mut total = splat(simd, 0f64);
    let mut n_done = 0;

    if row.len() > MAX_TREE_DIMS {
        let step = N_ACCUMULATORS * n_lanes;
        let mut sums = [total; N_ACCUMULATORS];
        for (row, query) in row.chunks_exact(step).zip(query.chunks_exact(step)) {
            for (i, sum) in sums.iter_mut().enumerate() {
                let scaled = load_f64(simd, &row[i * n_lanes..]) * factor;
                *sum = SquaredDifference::add(*sum, scaled, load(simd, &query[i * n_lanes..]));
            }
            n_done += step;
        }
        for (row, query) in row[n_done..].chunks_exact(n_lanes).zip(query[n_done..].chunks(n_lanes))
        {
            sums[0] =
                SquaredDifference::add(sums[0], load_f64(simd, row) * factor, load(simd, query));
            n_done += n_lanes;
        }
        total = splat(simd, ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum());
    }

    // These terms go through vectors too, so that they are fused exactly when the tree's are.
    for (value, &query) in row[n_done..].iter().zip(&query[n_done..]) {
        let scaled = splat(simd, value.f64() * factor);
        total = SquaredDifference::add(total, scaled, splat(simd, query));
    }
    total[0]
}
