//! Least squares by batch gradient descent. A step costs two passes over the data.
//!
//! The plain method runs when the user asks for it, and records its loss curve. The accelerated,
//! projected method is the automatic choice for large sparse data with β ≥ 0.

use super::objective::{Minimum, Objective, fit_each_target};
use crate::linalg::statistics::WeightedRows;
use crate::linear::least_squares::model::Model;
use crate::linear::least_squares::params::{Params, Solver};
use crate::optim::gradient_descent::GradientDescent;
use crate::{Context, Result};

/// Fits each target, starting from zero. Without a `learning_rate`, a safe one is found.
pub(in crate::linear::least_squares) fn gradient_descent(
    data: WeightedRows,
    params: &Params,
    learning_rate: Option<f64>,
    ctx: Context,
) -> Result<Model> {
    let total_weight = data.weights.total(data.x.n_rows());
    let accelerated = params.solver == Solver::Auto;
    let mut loss_curve = Vec::new();

    let minimize = |objective: &Objective, ctx: Context| {
        let descent = GradientDescent {
            design: objective.design,
            sample_weights: data.weights,
            penalty: objective.penalty,
            positive: params.positive,
            max_curvature: 1.0,
            learning_rate,
            accelerated,
            tol: params.tol,
            max_iter: params.max_iter,
        };
        let start = vec![0.0; objective.design.width()];
        let path =
            descent.minimize(start, |weights| objective.loss_and_gradient(weights, ctx), ctx)?;
        if !accelerated {
            add_curve(&mut loss_curve, &path.loss_curve, total_weight);
        }
        Ok(Minimum {
            n_iter: path.loss_curve.len(),
            converged: path.converged,
            weights: path.weights,
        })
    };
    let model = fit_each_target(data, params, minimize, ctx)?;
    Ok(Model { loss_curve, ..model })
}

/// Adds one target's `losses`, divided by the total weight, to the `sums` over all targets. A
/// target that stopped early stays at its last loss.
fn add_curve(sums: &mut Vec<f64>, losses: &[f64], total_weight: f64) {
    let last_sum = sums.last().copied().unwrap_or(0.0);
    let last_loss = losses.last().copied().unwrap_or(0.0);
    sums.resize(sums.len().max(losses.len()), last_sum);
    for (step, sum) in sums.iter_mut().enumerate() {
        *sum += losses.get(step).unwrap_or(&last_loss) / total_weight;
    }
}
