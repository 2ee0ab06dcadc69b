//! A path for several targets that share their features, under the multi-task penalty.

use super::columns::ColumnLoss;
use super::gram::{GramLoss, Products};
use super::model::{Model, Solution};
use super::params::{Alphas, Params};
use super::sample::{Dataset, Sample};
use crate::error::{check_finite, require, require_size};
use crate::linalg::tabulate;
use crate::optim::multi_task::MultiTaskSolver;
use crate::optim::working_set::{SquaredLoss, Stopping};
use crate::{Context, Data, Error, MatrixView, Result, memory};

/// Fits the columns of `y` together at each of the `alphas`. In the L1 penalty, the norm of a
/// feature's coefficients over the targets replaces the magnitude of one.
///
/// Returns the penalties, largest first, and a model for each penalty and each target within it.
/// The targets of a penalty share one duality gap. A `start` holds the coefficients of each target
/// in turn.
///
/// # Errors
///
/// As for [`path`](super::path). It also fails if `params` asks for an intercept, or for positive
/// coefficients.
pub fn multi_task_path(
    x: Data,
    y: MatrixView<f64>,
    sample_weights: Option<&[f64]>,
    alphas: Alphas,
    start: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<(Vec<f64>, Model)> {
    params.check()?;
    require(!params.fit_intercept, "fit_intercept", "false on a multi-task path", true)?;
    if params.positive {
        return Err(Error::Input("positive=True is not allowed for multi-output y.".into()));
    }
    let data = Dataset::new(x, y, sample_weights, false, ctx)?;
    if let Some(start) = start {
        require_size("The size of the warm start", start.len(), y.n_cols() * x.n_cols())?;
        check_finite("coef_init", start)?;
    }

    let sample = data.all_rows()?;
    let targets = || 0..y.n_cols();
    if data.suits_gram(true) {
        let products = Products::of(&sample, ctx)?;
        let losses = memory::try_collect(targets().map(|t| GramLoss::new(&products, t, false)))?;
        follow(losses, &sample, alphas, start, params, ctx)
    } else {
        let losses = memory::try_collect(targets().map(|t| ColumnLoss::new(&sample, t, ctx)))?;
        follow(losses, &sample, alphas, start, params, ctx)
    }
}

/// Solves each penalty in turn, given the loss of each target.
fn follow(
    losses: Vec<impl SquaredLoss>,
    sample: &Sample,
    alphas: Alphas,
    start: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<(Vec<f64>, Model)> {
    let n_targets = losses.len();
    let d = sample.data.n_features();
    let mut solver = MultiTaskSolver::new(losses, ctx)?;
    let max_l1 = (0..d).map(|j| solver.pull(j)).fold(0.0, f64::max) / sample.total_weight;
    let alphas = alphas.descending(max_l1, params.l1_ratio)?;
    if let Some(start) = start {
        solver.move_to(tabulate(n_targets, d, |target, j| start[target * d + j])?, ctx)?;
    }

    let stopping = Stopping { tol: params.tol, max_rounds: params.max_iter };
    let has_outlier = sample.data.design().has_outlier_row()?;
    let mut model = Model::zeros(alphas.len() * n_targets, d)?;
    for (index, &alpha) in alphas.iter().enumerate() {
        let penalty = params.penalty(alpha, sample.total_weight, d);
        let (certificate, n_iter) = solver.solve(penalty, stopping, ctx)?;
        let is_doubtful = has_outlier && certificate.is_blurred();
        for target in 0..n_targets {
            let solution = Solution {
                coefficients: memory::copy(solver.weights(target))?,
                shifted_intercept: 0.0,
                dual_gap: certificate.gap / sample.total_weight,
                n_iter,
                converged: certificate.is_within(params.tol) && !is_doubtful,
            };
            model.record(index * n_targets + target, &solution, 0.0)?;
        }
        ctx.report_progress(1.0 / alphas.len() as f64);
    }
    Ok((alphas, model))
}
