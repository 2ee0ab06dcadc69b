//! What any set of centres says of new rows. Each function checks all its input.
//!
//! The centres must be dense, and may have either precision.

use super::cost::{self, Centers};
use super::one_pass;
use super::params::check_metric;
use super::problem::Problem;
use super::search::{self, direct};
use super::sparse::search::SparseSearch;
use crate::data::{RowSelection, Weights};
use crate::error::require_size;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::spatial::pairwise::{PairwiseScratch, ReferenceSet};
use crate::{Context, Data, Error, Float, Matrix, Metric, Result};

/// From this many features on, the direct kernel is as fast as the tiled one even for many rows.
/// Rows of one width always take the same kernel, so no bit depends on the size of a batch.
const MIN_DIRECT_FEATURES: usize = 256;

/// The index of each row's nearest centre.
pub(crate) fn labels(x: Data, centers: Data, metric: Metric, ctx: Context) -> Result<Vec<u32>> {
    check_queries(x, centers, metric)?;
    match one_pass::assign(Problem { x, weights: Weights::UNIT, metric }, centers, ctx) {
        Some(assignment) => assignment.map(|(labels, _)| labels),
        None => search::labels(x, centers, metric, ctx),
    }
}

/// The index of each row's nearest centre, and the weighted sum of the rows' costs.
pub(crate) fn labels_and_inertia(
    x: Data,
    weights: Option<&[f64]>,
    centers: Data,
    metric: Metric,
    ctx: Context,
) -> Result<(Vec<u32>, f64)> {
    let problem = Problem { x, weights: Weights::new(weights, x.n_rows())?, metric };
    check_queries(x, centers, metric)?;
    assign(problem, centers, ctx)
}

/// [`labels_and_inertia`], for shapes that have been checked.
pub(super) fn assign(problem: Problem, centers: Data, ctx: Context) -> Result<(Vec<u32>, f64)> {
    one_pass::assign(problem, centers, ctx).unwrap_or_else(|| {
        let labels = search::labels(problem.x, centers, problem.metric, ctx)?;
        let inertia = cost::inertia(problem, Centers::Dense(centers), &labels, ctx)?;
        Ok((labels, inertia))
    })
}

/// The distance from each row to each centre.
pub(crate) fn distances<T: Float>(
    x: Data,
    centers: Data,
    metric: Metric,
    ctx: Context,
) -> Result<Matrix<T>> {
    check_queries(x, centers, metric)?;
    x.check_finite("X", ctx)?;
    let k = centers.n_rows();
    let d = x.n_cols();
    if SparseSearch::supports(x, metric) {
        let search = SparseSearch::new(x, centers, metric, ctx)?;
        return fill_distances(x, k, metric, ctx, |rows, _, each| {
            search.for_each_query(rows, each)
        });
    }

    centers.check_finite("centers", ctx)?;
    if direct::supports(x, metric) && d >= MIN_DIRECT_FEATURES {
        return fill_distances(x, k, metric, ctx, |rows, _, each| {
            direct::for_each_row(x, rows, centers, each);
        });
    }
    let prepared = ReferenceSet::new(metric, centers, &RowSelection::Range(0..k), x);
    fill_distances(x, k, metric, ctx, |rows, scratch, each| {
        prepared.for_each_query(x, rows, scratch, |i, reduced| each(i, reduced));
    })
}

/// The table of distances to `k` centres. `measure` calls its last argument with the position and
/// the reduced distances of each of some rows.
fn fill_distances<T: Float>(
    x: Data,
    k: usize,
    metric: Metric,
    ctx: Context,
    measure: impl Fn(&RowSelection, &mut PairwiseScratch, &mut dyn FnMut(usize, &[f64])) + Sync,
) -> Result<Matrix<T>> {
    let n = x.n_rows();
    let d = x.n_cols();
    let mut distances = Matrix::for_results(n, k)?;
    let task_rows = rows_per_task(k * x.row_cost());
    let tasks = chunks(n, task_rows).zip(distances.chunks_mut(task_rows));
    let ctx = ctx.for_work(n * k * x.row_cost());
    ctx.for_each_with(tasks, PairwiseScratch::default, |scratch, (rows, out)| {
        measure(&RowSelection::Range(rows), scratch, &mut |i, reduced| {
            let out = &mut out[i * k..][..k];
            if metric == Metric::Euclidean {
                return vectorized!(_simd => write_roots(reduced, out));
            }
            for (out, &reduced) in out.iter_mut().zip(reduced) {
                *out = T::of(metric.distance_from_reduced(reduced, d));
            }
        });
        Ok(())
    })?;
    Ok(distances)
}

#[inline(always)]
fn write_roots<T: Float>(squares: &[f64], out: &mut [T]) {
    for (out, squared) in out.iter_mut().zip(squares) {
        *out = T::of(squared.sqrt());
    }
}

/// Fails unless the distances from the rows of `x` to the `centers` are defined, if both are finite.
pub(super) fn check_queries(x: Data, centers: Data, metric: Metric) -> Result<()> {
    check_metric(metric)?;
    centers.check_size()?;
    if centers.is_sparse() {
        return Err(Error::Input("The centers must be dense.".into()));
    }
    require_size("the number of features of X", x.n_cols(), centers.n_cols())?;
    x.check_size()?;
    if metric == Metric::Cosine {
        centers.check_no_zero_rows("the centers")?;
        x.check_no_zero_rows("X")?;
    }
    Ok(())
}
