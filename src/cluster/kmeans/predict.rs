//! What any set of centres says of new rows. Each function checks all its input.

use super::params::{check_centers, check_metric};
use super::problem::Problem;
use super::{cost, search};
use crate::data::{RowSelection, Weights};
use crate::parallel::{chunks, rows_per_task};
use crate::spatial::pairwise::{self, ReferenceSet};
use crate::{Context, Data, Float, Matrix, MatrixView, Metric, Result};

/// The index of each row's nearest centre.
pub(crate) fn labels(
    x: Data,
    centers: MatrixView<f64>,
    metric: Metric,
    ctx: Context,
) -> Result<Vec<u32>> {
    check_queries(x, centers, metric, ctx)?;
    search::labels(x, centers, metric, ctx)
}

/// The index of each row's nearest centre, and the weighted sum of the rows' costs.
pub(crate) fn labels_and_inertia(
    x: Data,
    weights: Option<&[f64]>,
    centers: MatrixView<f64>,
    metric: Metric,
    ctx: Context,
) -> Result<(Vec<u32>, f64)> {
    let problem = Problem { x, weights: Weights::new(weights, x.n_rows())?, metric };
    let labels = labels(x, centers, metric, ctx)?;
    let inertia = cost::inertia(problem, centers, &labels, ctx)?;
    Ok((labels, inertia))
}

/// The distance from each row to each centre.
pub(crate) fn distances<T: Float>(
    x: Data,
    centers: MatrixView<f64>,
    metric: Metric,
    ctx: Context,
) -> Result<Matrix<T>> {
    check_queries(x, centers, metric, ctx)?;
    let n = x.n_rows();
    let k = centers.n_rows();
    let d = x.n_cols();

    let mut distances = Matrix::for_results(n, k)?;
    let prepared = ReferenceSet::new(metric, centers.into(), &RowSelection::Range(0..k), x);
    let task_rows = rows_per_task(k * x.row_cost());
    let tasks = chunks(n, task_rows).zip(distances.chunks_mut(task_rows));
    let ctx = ctx.for_work(n * k * x.row_cost());
    ctx.for_each_with(tasks, pairwise::PairwiseScratch::default, |scratch, (rows, out)| {
        prepared.for_each_query(x, &RowSelection::Range(rows), scratch, |i, reduced| {
            for (out, &reduced) in out[i * k..].iter_mut().zip(&*reduced) {
                *out = T::of(metric.distance_from_reduced(reduced, d));
            }
        });
        Ok(())
    })?;
    Ok(distances)
}

/// Fails unless the distances from the rows of `x` to the `centers` are defined.
pub(super) fn check_queries(
    x: Data,
    centers: MatrixView<f64>,
    metric: Metric,
    ctx: Context,
) -> Result<()> {
    check_metric(metric)?;
    check_centers(centers, metric, ctx)?;
    x.check_queries(centers.n_cols(), ctx)?;
    if metric == Metric::Cosine {
        x.check_no_zero_rows("X")?;
    }
    Ok(())
}
