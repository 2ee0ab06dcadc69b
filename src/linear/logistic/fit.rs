//! Fitting to rows that are in memory: the checks, the precision and the choice of a solver.

use super::distinct::DistinctRows;
use super::local::LocalLoss;
use super::loss::LogisticLoss;
use super::model::{Model, Outcome, Solution};
use super::newton;
use super::parametrization::{Parametrization, check_classes};
use super::params::{Intercept, Params, Solver};
use super::row_span;
use crate::data::{Weights, origin};
use crate::linalg::design::{Design, UsedColumns};
use crate::optim::gradient_descent::GradientDescent;
use crate::optim::penalty::Penalty;
use crate::optim::stationarity::Tolerance;
use crate::{Context, Data, Result};

/// The rounding of `f32` products would swamp a tighter tolerance, which is a hundred times their
/// epsilon.
const MIN_F32_TOL: f64 = 1e-5;

/// Fits a classifier of the classes that `labels` numbers from zero.
///
/// # Errors
///
/// Fails if a parameter is out of range, the lengths disagree, `x` has a value that is not finite,
/// a sample weight is negative, or fewer than two classes have any weight; and if gradient descent
/// diverges. Not converging is no error: see [`Model::outcome`].
pub fn fit(
    x: Data,
    labels: &[u32],
    sample_weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    x.check_finite("X", ctx)?;
    x.check_underflow()?;

    if let Some(distinct) = DistinctRows::of(x, labels)? {
        let weights = distinct.weights(Weights::new(sample_weights, x.n_rows())?)?;
        return fit_finite(distinct.x.view(), &distinct.labels, Some(&weights), params, ctx);
    }

    // The weight of an empty column never moves, so from a cold start it stays at zero.
    let used = if params.warm_start.is_none() { UsedColumns::of(x)? } else { None };
    let Some(used) = used else { return fit_finite(x, labels, sample_weights, params, ctx) };
    let narrow = fit_finite(used.select(x)?, labels, sample_weights, params, ctx)?;
    narrow.widened(&used, x.n_cols())
}

/// [`fit`], once `x` has been checked.
fn fit_finite(
    x: Data,
    labels: &[u32],
    sample_weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    let sample_weights = Weights::new(sample_weights, x.n_rows())?;
    let class_totals = sample_weights.class_totals(labels, x.n_rows(), None)?;
    check_classes(&class_totals)?;

    let find_origin = || origin::of(x, sample_weights);
    let parametrization =
        Parametrization::new(x.n_cols(), class_totals.len(), find_origin, params)?;
    let Parametrization { penalty, n_outputs, .. } = parametrization;

    let design = Design { use_f32: can_use_f32(x, params), ..parametrization.design(x) };

    let solution = ctx.for_short_loops(design.pass_work(n_outputs), |ctx| {
        let mut loss = LocalLoss::new(design, labels, sample_weights, n_outputs, ctx)?;
        let start = parametrization.initial_weights(&mut loss, &class_totals, params)?;
        let Solver::GradientDescent { learning_rate } = params.solver else {
            let mut head_start = None;
            if row_span::is_suitable(design, n_outputs, params) {
                let intercepts = &start[start.len() - n_outputs..];
                head_start = row_span::solve(
                    design,
                    labels,
                    sample_weights,
                    intercepts,
                    penalty,
                    params,
                    ctx,
                )?;
            }
            return resume(&mut loss, start, head_start, penalty, params, ctx);
        };
        let descent = GradientDescent {
            design,
            sample_weights,
            penalty,
            positive: false,
            // p (1 - p) is at most 1/4, and no eigenvalue of a softmax's Hessian is above 1/2.
            max_curvature: if n_outputs == 1 { 0.25 } else { 0.5 },
            learning_rate,
            accelerated: false,
            tol: params.tol,
            max_iter: params.max_iter,
        };
        descend(&descent, &mut loss, start, params, ctx)
    })?;
    parametrization.model(solution, &class_totals)
}

/// Whether products may be in `f32`. Its rounding makes the weights wander unless the columns are
/// centred and penalised.
pub(super) fn can_use_f32(x: Data, params: &Params) -> bool {
    let is_well_posed = params.l2 > 0.0 && params.intercept == Intercept::Free;
    x.is_f32() && is_well_posed && params.tol >= MIN_F32_TOL
}

/// Runs Newton's method from the `start`, or from the end of a `head_start` if that is better.
fn resume(
    loss: &mut LocalLoss,
    start: Vec<f64>,
    head_start: Option<Solution>,
    penalty: Penalty,
    params: &Params,
    ctx: Context,
) -> Result<Solution> {
    if let Some(found) = head_start {
        let at_start = loss.move_to(&start)? + penalty.value(&start);
        let objective = loss.move_to(&found.weights)? + penalty.value(&found.weights);
        if objective < at_start {
            if row_span::is_optimal(loss, &found, objective, penalty, params.tol)? {
                return Ok(found);
            }
            let Solution { weights, loss_curve, .. } = found;
            let max_iter = params.max_iter - loss_curve.len();
            let params = Params { max_iter, warm_start: None, ..*params };
            let mut solution = newton::solve(loss, weights, penalty, &params, ctx)?;
            solution.loss_curve.splice(..0, loss_curve);
            return Ok(solution);
        }
    }
    newton::solve(loss, start, penalty, params, ctx)
}

/// Runs gradient descent, and finishes with Newton's method if that stops short of the optimum.
fn descend(
    descent: &GradientDescent,
    loss: &mut LocalLoss,
    start: Vec<f64>,
    params: &Params,
    ctx: Context,
) -> Result<Solution> {
    let penalty = descent.penalty;
    let result =
        descent.minimize(start, |weights| Ok((loss.move_to(weights)?, loss.gradient()?)), ctx)?;

    // An outlier sets the scale of its columns, and so makes the steps tiny far from the optimum.
    if result.converged
        && let Some(&objective) = result.loss_curve.last()
    {
        let mut gradient = loss.gradient()?;
        penalty.add_l2_gradient(&result.weights, &mut gradient);
        let tolerance = Tolerance { fraction: params.tol * params.tol, scale: objective };
        let diagonal = loss.robust_diagonal(None, objective)?;
        if !diagonal.is_stationary(&gradient, &result.weights, None, penalty, tolerance) {
            let mut solution = newton::solve(loss, result.weights, penalty, params, ctx)?;
            solution.loss_curve.splice(..0, result.loss_curve);
            return Ok(solution);
        }
    }

    let outcome = if penalty.is_zero() && loss.classifies_every_row() {
        Outcome::Separable
    } else if result.converged {
        Outcome::Converged
    } else {
        Outcome::NotConverged
    };
    Ok(Solution { weights: result.weights, loss_curve: result.loss_curve, outcome })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatrixView;
    use crate::optim::penalty::soft_threshold;
    use crate::testing::{self, Hazard};

    /// At an optimum, each partial derivative is small beside the terms that cancel in it.
    #[test]
    fn every_penalty_meets_its_optimality_conditions() {
        let ctx = Context::default();
        for hazard in [Hazard::Ties, Hazard::Duplicates, Hazard::MixedUnits] {
            for (n_classes, l1, l2) in [(2, 0.0, 1.0), (3, 0.0, 0.1), (2, 1.0, 0.0), (3, 0.5, 0.5)]
            {
                let table = testing::table(hazard, 61, 4, 8);
                let x = Data::from(table.view());
                let labels: Vec<u32> = (0..61).map(|i| i * i / 7 % n_classes).collect();
                let sample_weights = testing::weights(61, 9);
                let params = Params { l1, l2, tol: 1e-6, ..Params::default() };
                let model = fit(x, &labels, Some(&sample_weights), &params, ctx).unwrap();
                assert_eq!(model.outcome, Outcome::Converged);

                let probabilities = model.predict_proba(x, ctx).unwrap();
                for (output, weights) in model.coefficients.view().rows().enumerate() {
                    let class = if n_classes == 2 { 1 } else { output };
                    for (j, &weight) in weights.iter().enumerate() {
                        let terms = (0..61).map(|i| {
                            let target = f64::from(labels[i] as usize == class);
                            let residual = probabilities.row(i)[class] - target;
                            sample_weights[i] * residual * table.row(i)[j]
                        });
                        let smooth = terms.clone().sum::<f64>() + l2 * weight;
                        let violation = if weight.abs() < 1e-12 {
                            soft_threshold(smooth, l1)
                        } else {
                            smooth + l1.copysign(weight)
                        };
                        assert!(violation.abs() <= 1e-5 * terms.map(f64::abs).sum::<f64>());
                    }
                }
            }
        }
    }

    #[test]
    fn separable_classes_are_told_from_an_outlier() {
        let params = Params { l2: 0.0, ..Params::default() };
        let outcome = |values: [f64; 5]| {
            let x = Data::from(MatrixView::new(&values, 5, 1).unwrap());
            fit(x, &[0, 0, 1, 1, 1], None, &params, Context::default()).unwrap().outcome
        };
        assert_eq!(outcome([0.0, 1.0, 2.0, 3.0, 4.0]), Outcome::Separable);
        assert_eq!(outcome([0.0, 2.0, 1.0, 3.0, 999_999_999.0]), Outcome::Converged);
    }
}
