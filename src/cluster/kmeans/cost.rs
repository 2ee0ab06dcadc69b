//! Distances from rows to their own centres, and what follows from them: the inertia and the
//! farthest rows. Also the distance that a centre moves.

use std::ops::Range;

use super::problem::{Problem, round_centers};
use super::ranking::{RankedRow, keep_top};
use super::search::{direct, short};
use super::sparse::search::SparseSearch;
use crate::data::block::Block;
use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::{Simd, vector, vectorized};
use crate::spatial::metric::minkowski_divisor;
use crate::spatial::pairwise::{self, ReferenceSet};
use crate::spatial::points::load_points;
use crate::{Context, Data, Float, MatrixView, Metric, Result, Rows, memory};

/// Some centres, in either of the forms that a fit keeps them in.
#[derive(Clone, Copy)]
pub(super) enum Centers<'a> {
    Dense(Data<'a>),
    /// Prepared for the rows of the problem.
    Prepared(&'a SparseSearch<'a>),
}

/// The number of rows whose costs are summed together. Some metrics copy them and read the copy, so
/// they should stay in cache. A sparse value counts as four, since it takes longer. The limits are
/// heuristics.
pub(super) fn rows_per_chunk(x: Data) -> usize {
    let row_work = if x.is_sparse() { 4 * x.row_cost() } else { x.row_cost() };
    ((1 << 15) / row_work).clamp(8, 4096).next_power_of_two()
}

/// Calls `summarize` for each chunk of rows, and returns its results in order. It is given the
/// index of the chunk's first row, and the reduced distance from each row to its labelled centre.
pub(super) fn map_own_distances<R: Send>(
    problem: Problem,
    centers: Centers,
    labels: &[u32],
    ctx: Context,
    summarize: impl Fn(usize, &[f64]) -> R + Sync,
) -> Result<Vec<R>> {
    let Problem { x, metric, .. } = problem;
    let n = x.n_rows();
    let tasks = chunks(n, rows_per_chunk(x));
    let centers = match centers {
        Centers::Dense(centers) if SparseSearch::supports(x, metric) => {
            let search = SparseSearch::unpacked(x, centers, metric, ctx)?;
            return map_own_distances(problem, Centers::Prepared(&search), labels, ctx, summarize);
        }
        Centers::Dense(centers) => centers,
        Centers::Prepared(search) => {
            return ctx.for_work(16 * n * x.row_cost()).map(tasks, |rows| {
                let distance = |row: usize| search.reduced_distance(row, labels[row] as usize);
                Ok(summarize(rows.start, &memory::collect(rows.clone().map(distance))?))
            });
        }
    };

    let ctx = ctx.for_work(n * x.row_cost());
    if short::supports(x, centers.n_rows(), metric) {
        return ctx.map(tasks, |rows| {
            let mut distances = vec![0.0; rows.len()];
            short::own_distances(x, rows.clone(), centers, &labels[rows.clone()], &mut distances);
            Ok(summarize(rows.start, &distances))
        });
    }
    if metric == Metric::Euclidean {
        return ctx.map(tasks, |rows| {
            let distances = typed!(x, x => typed!(centers, centers => {
                vectorized!(simd => own_squared_distances(simd, x, rows.clone(), centers, labels))
            }));
            Ok(summarize(rows.start, &distances))
        });
    }

    let all_centers = RowSelection::Range(0..centers.n_rows());
    if x.is_sparse() {
        // All k distances from the stored values are cheaper than one from every column.
        let prepared = ReferenceSet::new(metric, centers, &all_centers, x);
        return ctx.map_with(tasks, pairwise::PairwiseScratch::default, |scratch, rows| {
            let first_row = rows.start;
            let mut distances = Vec::new();
            prepared.for_each_query(x, &RowSelection::Range(rows), scratch, |i, reduced| {
                distances.push(reduced[labels[first_row + i] as usize]);
            });
            Ok(summarize(first_row, &distances))
        });
    }

    let mut center_block = Block::default();
    load_points(&mut center_block, centers, &all_centers, metric, false);
    let centers = center_block.dense();
    ctx.map_with(tasks, Block::default, |block, rows| {
        load_points(block, x, &RowSelection::Range(rows.clone()), metric, false);
        let labels = &labels[rows.clone()];
        let distances =
            vectorized!(simd => own_distances(simd, metric, block.dense(), centers, labels));
        Ok(summarize(rows.start, &distances))
    })
}

#[inline(always)]
fn own_squared_distances<S: Simd, T: Float, C: Float>(
    simd: S,
    x: Rows<T>,
    rows: Range<usize>,
    centers: Rows<C>,
    labels: &[u32],
) -> Vec<f64> {
    let mut distances = Vec::with_capacity(rows.len());
    for row in rows {
        let center = centers.row(labels[row] as usize).values();
        distances.push(direct::squared_distance(simd, x.row(row).values(), center));
    }
    distances
}

#[inline(always)]
fn own_distances<S: Simd>(
    simd: S,
    metric: Metric,
    rows: MatrixView<f64>,
    centers: MatrixView<f64>,
    labels: &[u32],
) -> Vec<f64> {
    let mut distances = Vec::with_capacity(labels.len());
    for (row, &label) in rows.rows().zip(labels) {
        distances.push(metric.reduced_distance(simd, row, centers.row(label as usize)));
    }
    distances
}

/// The weighted sum of the rows' costs at their labelled centres.
pub(super) fn inertia(
    problem: Problem,
    centers: Centers,
    labels: &[u32],
    ctx: Context,
) -> Result<f64> {
    let sum = |first_row, reduced: &[f64]| chunk_inertia(problem, first_row, reduced);
    Ok(map_own_distances(problem, centers, labels, ctx, sum)?.iter().sum())
}

/// The inertia of consecutive rows, which are at these `reduced` distances from their centres.
pub(super) fn chunk_inertia(problem: Problem, first_row: usize, reduced: &[f64]) -> f64 {
    if problem.weights.as_slice().is_none() && problem.metric.is_sum_of_squares() {
        return vector::sum(reduced);
    }
    let d = problem.x.n_cols();
    let cost = |reduced: f64| match problem.metric {
        Metric::Minkowski(p) if p > 0.0 && p.is_finite() => {
            minkowski_divisor(p, d) * reduced.powf(p)
        }
        Metric::Minkowski(_) => problem.metric.distance_from_reduced(reduced, d),
        _ => reduced,
    };
    let weights = (first_row..).map(|row| problem.weights.get(row));
    let members = weights.zip(reduced).filter(|(weight, _)| *weight > 0.0);
    members.map(|(weight, &reduced)| weight * cost(reduced)).sum()
}

/// The `count` rows of positive weight that are farthest from their labelled centres, farthest
/// first, keyed by their reduced distances. A row that lies on its centre is left out.
pub(super) fn farthest_rows(
    problem: Problem,
    centers: Centers,
    labels: &[u32],
    count: usize,
    ctx: Context,
) -> Result<Vec<RankedRow>> {
    // Under the cosine metric, copies of a row can differ from their centre by rounding alone: that
    // of the centre to f32, or the few roundings of scaling both to unit norm.
    let rounding = if problem.x.is_f32() { f32::EPSILON.into() } else { 16.0 * f64::EPSILON };
    let on_center = if problem.metric == Metric::Cosine { rounding * rounding } else { 0.0 };

    let by_chunk = map_own_distances(problem, centers, labels, ctx, |first_row, reduced| {
        let rows = reduced.iter().zip(first_row..).map(|(&key, row)| RankedRow { key, row });
        let mut rows: Vec<_> = rows
            .filter(|ranked| ranked.key > on_center && problem.has_weight(ranked.row))
            .collect();
        keep_top(&mut rows, count);
        // A copy frees the room of the rows that were dropped.
        rows.to_vec()
    })?;
    let mut farthest = memory::concat(&by_chunk)?;
    keep_top(&mut farthest, count);
    Ok(farthest)
}

/// How far one centre has moved.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    /// The squared Euclidean distance.
    pub squared_shift: f64,
    /// An upper bound on the distance, as the root of [`Metric::squared_norm`].
    pub drift: f64,
}

impl Step {
    /// Rounds `next` to the precision of the data, and moves `center` there.
    pub fn take(problem: Problem, center: &mut [f64], next: &mut [f64]) -> Self {
        vectorized!(_simd => round_centers(next, problem.x.is_f32()));
        let squared_shift = vectorized!(simd => vector::squared_distance(simd, center, next));
        let drift = match problem.metric {
            Metric::Euclidean => squared_shift.sqrt() * (1.0 + relative_rounding(center.len())),
            metric => drift(metric, center, next),
        };
        center.copy_from_slice(next);
        Self { squared_shift, drift }
    }
}

/// A bound on the relative error of a distance over `d` features: one rounding for each term of
/// the sum, and eight to cover the steps around it.
pub(super) fn relative_rounding(d: usize) -> f64 {
    (d + 8) as f64 * f64::EPSILON
}

fn drift(metric: Metric, from: &[f64], to: &[f64]) -> f64 {
    let relative_error = relative_rounding(from.len());
    let distance = |a: &[f64], b: &[f64]| {
        let reduced = vectorized!(simd => metric.reduced_distance(simd, a, b));
        metric.squared_norm(reduced).sqrt()
    };
    if metric != Metric::Cosine {
        return distance(from, to) * (1.0 + relative_error);
    }

    // Scaling to unit norm moves each of the two centres by an absolute amount.
    let normalized = |center: &[f64]| {
        let inverse_norm = vector::inverse_l2_norm(center);
        memory::or_unwind(memory::collect(center.iter().map(|value| value * inverse_norm)))
    };
    distance(&normalized(from), &normalized(to)) + 2.0 * relative_error
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing::{first_rows, squared_distance};
    use crate::data::Weights;
    use crate::testing::{Hazard, assert_close, layouts, table, weights};

    #[test]
    fn inertia_and_farthest_rows_match_a_naive_loop() {
        let n = 53;
        let weights = weights(n, 1);
        let labels: Vec<u32> = (0..n as u32).map(|i| i % 3).collect();
        for hazard in [Hazard::None, Hazard::Ties, Hazard::WildRow] {
            let x = table(hazard, n, 13, 2);
            let centers = first_rows(&x, 3);
            let cost = |i: usize| squared_distance(x.row(i), centers.row(i % 3));
            let expected_inertia: f64 = (0..n).map(|i| weights[i] * cost(i)).sum();
            let mut expected_rows: Vec<usize> = (0..n).filter(|&i| weights[i] > 0.0).collect();
            expected_rows.sort_by(|&a, &b| cost(b).total_cmp(&cost(a)));

            for data in layouts(&x) {
                let ctx = Context::default();
                let weights = Weights::new(Some(&weights), n).unwrap();
                let problem = Problem::euclidean(data.view(), weights);
                let found =
                    inertia(problem, Centers::Dense(centers.view().into()), &labels, ctx).unwrap();
                assert_close(&[found], &[expected_inertia], 1e-12);

                let farthest =
                    farthest_rows(problem, Centers::Dense(centers.view().into()), &labels, 7, ctx)
                        .unwrap();
                let rows: Vec<usize> = farthest.iter().map(|ranked| ranked.row).collect();
                assert_eq!(rows, expected_rows[..7]);
            }
        }
    }
}
