//! Conjugate gradients on the normal equation, with a diagonal preconditioner. A step costs one
//! pass over the data.
//!
//! The residual that the method updates drifts from the true gradient. So the true gradient is
//! measured at the end, and the method restarts from it if it is too large.

use super::objective::{Minimum, Objective, fit_each_target};
use crate::linalg::statistics::WeightedRows;
use crate::linear::least_squares::model::Model;
use crate::linear::least_squares::params::Params;
use crate::optim::conjugate_gradient::{self, JacobiPreconditioner};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Result};

/// Below this fraction of its initial norm, a gradient cannot be told from its rounding error.
const MIN_TOLERANCE: f64 = 1e-14;

/// The tolerance is relative to the initial gradient, but to no more than this many times the
/// robust norm of y. Otherwise one outlier in y would loosen it for all the other rows.
const MAX_OUTLIER_INFLATION: f64 = 100.0;

/// The true gradient may be this many times the tolerance before the method restarts.
const MAX_DRIFT: f64 = 10.0;

/// The preconditioner counts the data's diagonal at this fraction beside the penalty. That keeps
/// the many small eigenvalues clustered at the penalty.
const DIAGONAL_DAMPING: f64 = 0.01;

/// The test for a unique minimiser solves to at least this tolerance, and then allows this error in
/// weights whose scaled magnitudes are from 1 to 2. Both are heuristics.
const UNIQUENESS_TOLERANCE: f64 = 1e-10;
const MAX_RECOVERY_ERROR: f64 = 1e-3;

/// How the features are preconditioned where there is no penalty.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::linear::least_squares) enum Preconditioning {
    /// All alike, so that β stays in the span of the rows and has the minimum norm. Very uneven
    /// scales may stall this, so it gets only a quarter of the steps.
    MinimumNorm,
    /// Each by its norm. That reaches the best fit, but the minimum norm only if β is unique.
    Standardized,
}

/// Fits each target with no constraint.
pub(in crate::linear::least_squares) fn conjugate_gradients(
    data: WeightedRows,
    params: &Params,
    preconditioning: Preconditioning,
    ctx: Context,
) -> Result<Model> {
    let minimize = |objective: &Objective, ctx: Context| {
        let equation = NormalEquation::new(objective, params, preconditioning, ctx)?;
        let right_hand_side = objective.right_hand_side(ctx)?;

        let initial_norm = equation.scaled_norm(&right_hand_side);
        let reference = initial_norm.min(MAX_OUTLIER_INFLATION * objective.robust_target_norm()?);
        let tolerance = (params.tol * reference).max(MIN_TOLERANCE * initial_norm);
        let minimum = equation.solve(&right_hand_side, tolerance, ctx)?;

        let has_min_norm = preconditioning == Preconditioning::MinimumNorm
            || objective.penalty.l2 > 0.0
            || equation.has_unique_solution(params.tol, ctx)?;
        Ok(Minimum { converged: minimum.converged && has_min_norm, ..minimum })
    };
    fit_each_target(data, params, minimize, ctx)
}

/// The linear system whose matrix is the Hessian of an objective.
struct NormalEquation<'a> {
    objective: &'a Objective<'a>,
    /// The diagonal of the Hessian, by which gradients are scaled when they are measured.
    diagonal: JacobiPreconditioner,
    preconditioner: JacobiPreconditioner,
    max_steps: usize,
}

impl<'a> NormalEquation<'a> {
    fn new(
        objective: &'a Objective,
        params: &Params,
        preconditioning: Preconditioning,
        ctx: Context,
    ) -> Result<Self> {
        let alpha = objective.penalty.l2;
        let n_features = objective.design.x.n_cols();
        let weight = |i, _| objective.sample_weights.get(i);
        let moments = objective.design.column_moments(&objective.all_rows(), 1, &weight, ctx)?;
        let mut diagonal = JacobiPreconditioner::new(moments, 1, params.fit_intercept);

        let mut preconditioner = diagonal.clone();
        preconditioner.curvatures.iter_mut().for_each(|value| *value *= DIAGONAL_DAMPING);
        let is_uniform = alpha == 0.0 && preconditioning == Preconditioning::MinimumNorm;
        if is_uniform {
            let of_features = &mut preconditioner.curvatures[..n_features];
            let largest = of_features.iter().copied().fold(0.0, f64::max);
            of_features.fill(largest);
        }
        for curvatures in [&mut diagonal.curvatures, &mut preconditioner.curvatures] {
            curvatures[..n_features].iter_mut().for_each(|value| *value += alpha);
        }

        let max_steps = if is_uniform { params.max_iter.div_ceil(4) } else { params.max_iter };
        Ok(Self { objective, diagonal, preconditioner, max_steps })
    }

    /// The norm that a gradient would have on standardised columns.
    fn scaled_norm(&self, gradient: &[f64]) -> f64 {
        dot_product(gradient, &self.diagonal.solve(gradient)).sqrt()
    }

    /// Solves until the scaled norm of the residual is within `tolerance`, the steps run out, or a
    /// restart fails to halve the residual.
    fn solve(&self, right_hand_side: &[f64], tolerance: f64, ctx: Context) -> Result<Minimum> {
        let hessian_times = |vector: &[f64]| self.objective.hessian_times(vector, ctx);
        let precondition = |residual: &[f64]| Ok(self.preconditioner.solve(residual));

        let mut weights = vec![0.0; right_hand_side.len()];
        let mut residual = right_hand_side.to_vec();
        let mut n_iter = 0;
        loop {
            let steps_before = n_iter;
            let norm_before = self.scaled_norm(&residual);
            let is_done = |progress: &conjugate_gradient::Progress| {
                n_iter = steps_before + progress.n_steps;
                self.scaled_norm(progress.residual) <= tolerance || n_iter >= self.max_steps
            };
            let step = conjugate_gradient::solve(residual, hessian_times, precondition, is_done)?;
            add_scaled(&mut weights, 1.0, &step);

            // Measure the true residual.
            residual = right_hand_side.to_vec();
            add_scaled(&mut residual, -1.0, &hessian_times(&weights)?);
            let norm_after = self.scaled_norm(&residual);
            let converged = norm_after <= MAX_DRIFT * tolerance;
            if converged || n_iter >= self.max_steps || norm_after > 0.5 * norm_before {
                return Ok(Minimum { weights, n_iter, converged });
            }
        }
    }

    /// Whether the Hessian is positive definite: whether random weights are recovered from their
    /// product with it.
    fn has_unique_solution(&self, tol: f64, ctx: Context) -> Result<bool> {
        let mut rng = Rng::new(0);
        let norms: Vec<f64> = self.diagonal.curvatures.iter().map(|value| value.sqrt()).collect();
        let draw = |&norm: &f64| if norm > 0.0 { (1.0 + rng.uniform()) / norm } else { 0.0 };
        let weights: Vec<f64> = norms.iter().map(draw).collect();

        let product = self.objective.hessian_times(&weights, ctx)?;
        let tolerance = tol.clamp(MIN_TOLERANCE, UNIQUENESS_TOLERANCE) * self.scaled_norm(&product);
        let recovered = self.solve(&product, tolerance, ctx)?.weights;

        let error = |j: usize| (recovered[j] - weights[j]).abs() * norms[j];
        Ok((0..self.objective.design.x.n_cols()).all(|j| error(j) <= MAX_RECOVERY_ERROR))
    }
}
