//! The hinge and the ε-insensitive loss, by the method of multipliers (an augmented Lagrangian)
//! with Newton's method inside (Yan and Li, 2020).
//!
//! Dual methods move one or two rows at a time, and are very slow on raw columns, under a large C,
//! or beside an outlier. This method rounds off the corners of the loss over a narrow *band* of
//! residuals, and minimises that in the primal. It then shifts each row's loss by its dual
//! variable, narrows the band, and repeats. Some tens of Newton steps in all reach the optimum of
//! the original loss, whatever the scales.

use super::model::Solution;
use super::newton::{PrimalSolver, RowLoss, StoppingRule};
use crate::linalg::design::Design;
use crate::optim::penalty::{Penalty, soft_threshold};
use crate::rng::Rng;
use crate::{Context, Result, memory};

/// Each band is this fraction of the last. A sharper fall moves more rows on or off the margin at
/// once than Newton's method is quick to follow.
pub(super) const NARROWING: f64 = 0.2;

/// Each smoothed problem is solved until a step would gain under this fraction of the objective.
/// That is close to rounding, since an error in a residual is magnified in its dual variable.
pub(super) const INNER_TOLERANCE: f64 = 1e-12;

/// A problem whose dual variables β lie in a box: minimise
///
/// ```text
/// ½ |w|² + Σ max over lower <= β <= upper of (β (target - w·a) - ε |β|)
/// ```
pub(in crate::svm) struct BoxProblem<'a> {
    pub design: Design<'a>,
    /// Whether the weight of the constant column is left out of the penalty.
    pub has_free_intercept: bool,
    pub targets: &'a [f64],
    pub lower: &'a [f64],
    pub upper: &'a [f64],
    pub epsilon: f64,
    /// The magnitude of an ordinary target.
    pub target_scale: f64,
    /// Whether to keep the Hessian as a matrix, even where the design suggests otherwise.
    pub insists_on_hessian: bool,
}

impl BoxProblem<'_> {
    /// Runs until no optimality condition is violated by more than `tol`, or for `max_iter` Newton
    /// steps. Returns each row's β too.
    pub fn solve(&self, tol: f64, max_iter: usize, ctx: Context) -> Result<(Solution, Vec<f64>)> {
        let width = self.design.width();
        let penalty =
            Penalty { l1: 0.0, l2: 1.0, n_penalized: width - usize::from(self.has_free_intercept) };
        let start = memory::zeros(width)?;
        let mut solver = PrimalSolver::new(self.design, penalty, self.targets, start, ctx)?;
        solver.keeps_hessian |= self.insists_on_hessian;

        // One huge target may be most of the objective, and must not loosen the tolerance.
        let costs = self.lower.iter().zip(self.upper).map(|(lower, upper)| upper.max(-lower));
        let max_scale = self.target_scale * costs.clone().sum::<f64>();
        let rule = StoppingRule { fraction: INNER_TOLERANCE, max_scale, max_iter };

        // The first band is twice as wide as an ordinary target.
        let curvatures = memory::collect(costs.map(|cost| cost / (2.0 * self.target_scale)))?;
        let mut loss = SmoothedLoss { problem: self, curvatures };
        let mut betas = memory::zeros(self.targets.len())?;
        let mut rng = Rng::new(0);
        let converged = loop {
            let is_solved = solver.minimize(&loss, rule, &mut rng, ctx)?;
            let mut violation = loss.update_multipliers(&mut betas, &mut solver.residuals);
            if violation <= tol {
                violation = violation.max(loss.correct_drift(&betas, &mut solver));
            }
            if violation <= tol || solver.n_iter >= max_iter {
                break is_solved && violation <= tol;
            }
            loss.curvatures.iter_mut().for_each(|curvature| *curvature /= NARROWING);
        };
        Ok((Solution { weights: solver.weights, n_iter: solver.n_iter, converged }, betas))
    }
}

/// The loss with its corners rounded off: its Moreau envelope. A row's residual includes the shift
/// β / curvature, by which its multiplier acts.
struct SmoothedLoss<'a> {
    problem: &'a BoxProblem<'a>,
    /// Each row's C over the width of the band.
    curvatures: Vec<f64>,
}

impl SmoothedLoss<'_> {
    /// Replaces the `betas` with the derivatives at the `residuals`, and gives those the shifts for
    /// the next band. Returns the largest violation of an optimality condition.
    fn update_multipliers(&self, betas: &mut [f64], residuals: &mut [f64]) -> f64 {
        let mut violation = 0f64;
        for (row, (residual, beta)) in residuals.iter_mut().zip(betas).enumerate() {
            let curvature = self.curvatures[row];
            if curvature > 0.0 {
                let old_beta = std::mem::replace(beta, self.derivative(row, *residual));
                violation = violation.max((*beta - old_beta).abs() / curvature);
                *residual += (NARROWING * *beta - old_beta) / curvature;
            }
        }
        violation
    }

    /// The residuals are updated from step to step, and so drift from those that the weights give.
    /// This brings them back to within rounding, and returns the largest correction.
    fn correct_drift(&self, betas: &[f64], solver: &mut PrimalSolver) -> f64 {
        let BoxProblem { design, targets, .. } = *self.problem;
        let mut max_drift = 0f64;
        for row in (0..betas.len()).filter(|&row| self.curvatures[row] > 0.0) {
            let (score, score_error) = design.score_with_error(row, |j| solver.weights[j]);
            let shift = NARROWING * betas[row] / self.curvatures[row];
            let fresh = targets[row] - score + shift;
            let rounding = score_error + 4.0 * f64::EPSILON * targets[row].abs();

            let drift = soft_threshold(fresh - solver.residuals[row], rounding);
            solver.residuals[row] += drift;
            max_drift = max_drift.max(drift.abs());
        }
        max_drift
    }
}

impl RowLoss for SmoothedLoss<'_> {
    fn value(&self, row: usize, residual: f64) -> f64 {
        let beta = self.derivative(row, residual);
        if beta == 0.0 {
            return 0.0;
        }
        beta * (soft_threshold(residual, self.problem.epsilon) - 0.5 * beta / self.curvatures[row])
    }

    fn derivative(&self, row: usize, residual: f64) -> f64 {
        let BoxProblem { lower, upper, epsilon, .. } = *self.problem;
        (self.curvatures[row] * soft_threshold(residual, epsilon)).max(lower[row]).min(upper[row])
    }

    fn is_active(&self, row: usize, residual: f64) -> bool {
        let BoxProblem { lower, upper, epsilon, .. } = *self.problem;
        let beta = self.derivative(row, residual);
        lower[row] < beta && beta < upper[row] && residual.abs() >= epsilon
    }

    fn curvatures(&self) -> &[f64] {
        &self.curvatures
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::vector::dot_product;
    use crate::testing::{self, Hazard};

    #[test]
    fn regression_meets_the_optimality_conditions() {
        let targets = testing::table(Hazard::None, 45, 1, 1).into_values();
        for hazard in [Hazard::Ties, Hazard::Duplicates, Hazard::MixedUnits] {
            let table = testing::table(hazard, 45, 4, 2);
            let problem = BoxProblem {
                design: Design::uncentered(table.view().into(), 1.0),
                has_free_intercept: true,
                targets: &targets,
                lower: &[-2.0; 45],
                upper: &[2.0; 45],
                epsilon: 0.1,
                target_scale: 1.0,
                insists_on_hessian: false,
            };
            let (solution, betas) = problem.solve(1e-6, 1000, Context::default()).unwrap();
            assert!(solution.converged);
            assert!(betas.iter().sum::<f64>().abs() < 1e-5);

            for (i, &beta) in betas.iter().enumerate() {
                let score = dot_product(table.row(i), &solution.weights[..4]) + solution.weights[4];
                let residual = targets[i] - score;
                assert!(beta == 0.0 || beta.signum() * residual >= 0.1 - 1e-5);
                assert!(beta.abs() == 2.0 || residual.abs() <= 0.1 + 1e-5);
            }
        }
    }
}
