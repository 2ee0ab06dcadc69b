//! Iterative refinement by the corrected seminormal equations (Björck, 1987).
//!
//! Each pass measures the gradient on the rows in twice the working precision, and takes a Newton
//! step with the factorisation already made. That multiplies the error of the solution by about the
//! error of the factorisation, until the solution is the exact one, rounded.

use super::model::Solution;
use super::problem::Problem;
use super::residuals::{DoubleDouble, ResidualSums};
use crate::error::check_overflow;
use crate::float::two_sum;
use crate::linalg::statistics::NEGLIGIBLE_ERROR;
use crate::simd::vector::{dot_product, l2_norm};
use crate::{Context, Result, memory};

/// Each pass must at least halve the error, and most gain many digits.
const MAX_PASSES: usize = 8;

/// An X of up to this many values is always refined, since a pass costs less than the call to fit.
const ALWAYS_REFINED_VALUES: usize = 4096;

/// The objective is summed in working precision, so a relative increase below this means nothing.
const OBJECTIVE_ROUNDING: f64 = 1e-13;

/// A scaled coefficient below this fraction of the norm of them all is not refined to its own last
/// digit. Without a floor, a coefficient of zero would always need another pass. A heuristic.
const MIN_RELATIVE_COEFFICIENT: f64 = 1e-6;

/// An approximate inverse of Xᵀ W X + α I.
pub(super) trait ApproximateInverse {
    /// The relative error to expect of [`times`](Self::times).
    fn relative_error(&self) -> f64;

    fn times(&self, vector: Vec<f64>) -> Vec<f64>;
}

/// Refines a `solution`, if it may lack digits and the rows are at hand. No step is kept that
/// increases the objective. Returns false if refinement was tried and did not converge.
pub(super) fn refine(
    problem: &Problem,
    target: usize,
    inverse: &impl ApproximateInverse,
    solution: &mut Solution,
    ctx: Context,
) -> Result<bool> {
    let d = problem.n_features();
    let Some(data) = problem.data else { return Ok(true) };
    let is_worthwhile =
        inverse.relative_error() > NEGLIGIBLE_ERROR || data.x.n_rows() * d <= ALWAYS_REFINED_VALUES;
    if !is_worthwhile {
        return Ok(true);
    }

    // β has the intercept last, and `beta_low` holds the digits that it cannot. Rounding those away
    // after each pass would feed a new error to the next.
    let mut beta = [&solution.coefficients[..], &[solution.intercept]].concat();
    let mut beta_low = memory::zeros(d + 1)?;
    let mut accept = |beta: &[f64], n_passes: usize| {
        solution.coefficients.copy_from_slice(&beta[..d]);
        solution.intercept = beta[d];
        solution.n_refinements = n_passes;
    };

    let alpha = problem.params.alpha(target);
    let mut last_objective = f64::INFINITY;
    let mut last_step_norm = f64::INFINITY;
    for pass in 1..=MAX_PASSES {
        let residuals = ResidualSums::of(data, target, [&beta, &beta_low], ctx)?;
        let objective = residuals.sum_of_squares + (alpha.sqrt() * l2_norm(&beta[..d])).powi(2);
        if objective > last_objective * (1.0 + OBJECTIVE_ROUNDING) {
            break;
        }
        accept(&beta, pass);

        let step = newton_step(problem, alpha, inverse, &residuals, [&beta, &beta_low]);
        let step_norm = problem.scaled_norm(&step)?;
        if check_overflow("", &step).is_err() || step_norm > 0.5 * last_step_norm {
            break;
        }
        for ((high, low), step) in beta.iter_mut().zip(&mut beta_low).zip(step) {
            (*high, *low) = two_sum(*high, *low + step);
        }

        // Once the error left is below the last digit of every coefficient, the step needs no
        // further pass to confirm it.
        let remaining_error = step_norm * inverse.relative_error().min(1.0);
        if remaining_error <= f64::EPSILON * min_scaled_coefficient(problem, &beta)? {
            accept(&beta, pass);
            return Ok(true);
        }
        last_objective = objective;
        last_step_norm = step_norm;
    }
    Ok(last_step_norm <= NEGLIGIBLE_ERROR * problem.scaled_norm(&beta)?)
}

/// The smallest magnitude of a coefficient on features of unit norm, or else the floor that
/// [`MIN_RELATIVE_COEFFICIENT`] sets.
fn min_scaled_coefficient(problem: &Problem, beta: &[f64]) -> Result<f64> {
    let magnitudes = beta.iter().zip(&problem.norms).map(|(beta, scale)| (beta * scale).abs());
    let floor = MIN_RELATIVE_COEFFICIENT * problem.scaled_norm(beta)?;
    Ok(magnitudes.fold(f64::INFINITY, f64::min).max(floor))
}

/// The step to the optimum from the β that leaves these `residuals`, with that of the intercept
/// last.
fn newton_step(
    problem: &Problem,
    alpha: f64,
    inverse: &impl ApproximateInverse,
    residuals: &ResidualSums,
    [beta_high, beta_low]: [&[f64]; 2],
) -> Vec<f64> {
    let d = problem.n_features();
    let has_intercept = problem.params.fit_intercept;
    let residual_sum =
        if has_intercept { residuals.dot_with_column(d) } else { DoubleDouble::default() };

    // (X - mean)ᵀ W r - α β: the intercept is eliminated by centring the features.
    let negative_gradient = |j: usize| {
        let mut sum = residuals.dot_with_column(j);
        sum.add_product(residual_sum, -problem.means[j]);
        sum.add_product(DoubleDouble { high: beta_high[j], low: beta_low[j] }, -alpha);
        sum.rounded()
    };
    let mut step = inverse.times((0..d).map(negative_gradient).collect());

    let mean_residual = residual_sum.rounded() / problem.statistics.total_weight;
    let intercept_step = mean_residual - dot_product(&problem.means, &step);
    step.push(if has_intercept { intercept_step } else { 0.0 });
    step
}
