//! The hinge and the ε-insensitive loss, by the method of multipliers with Newton's method inside
//! (Yan and Li, 2020).
//!
//! Dual methods move one or two rows at a time, and crawl on raw columns, under a large C, or beside
//! a far row. This one rounds off the corners of the loss over a narrow band, and minimises that in
//! the primal. It then shifts each row's loss by its dual variable, narrows the band, and repeats.
//! Some tens of Newton steps in all reach the optimum of the loss as it was, whatever the scales.

use super::Solution;
use super::newton::{Newton, RowLoss};
use crate::linalg::design::Design;
use crate::optim::penalty::{Penalty, shrink};
use crate::rng::Rng;
use crate::{Context, Result, memory};

/// Each band is this fraction of the last. A sharper fall moves more rows on or off the margin at
/// once than Newton's method is quick to follow.
pub(super) const NARROWING: f64 = 0.2;

/// Minimise ½ |w|² + Σ max over low <= β <= high of (β (target - w·a) - ε |β|).
pub(in crate::svm) struct Problem<'a> {
    pub design: Design<'a>,
    /// Whether the weight of the constant column is left out of the penalty.
    pub has_free_intercept: bool,
    pub targets: &'a [f64],
    pub low: &'a [f64],
    pub high: &'a [f64],
    pub epsilon: f64,
    /// The size of an ordinary target.
    pub unit: f64,
}

/// The loss with its corners rounded off: its Moreau envelope.
struct Smoothed<'a> {
    problem: &'a Problem<'a>,
    curvatures: &'a [f64],
}

impl RowLoss for Smoothed<'_> {
    fn value(&self, row: usize, residual: f64) -> f64 {
        let beta = self.dual(row, residual);
        if beta == 0.0 {
            return 0.0;
        }
        beta * (shrink(residual, self.problem.epsilon) - 0.5 * beta / self.curvatures[row])
    }

    fn dual(&self, row: usize, residual: f64) -> f64 {
        let Problem { low, high, epsilon, .. } = *self.problem;
        (self.curvatures[row] * shrink(residual, epsilon)).max(low[row]).min(high[row])
    }

    fn is_active(&self, row: usize, residual: f64) -> bool {
        let Problem { low, high, epsilon, .. } = *self.problem;
        let beta = self.dual(row, residual);
        low[row] < beta && beta < high[row] && residual.abs() >= epsilon
    }

    fn curvatures(&self) -> &[f64] {
        self.curvatures
    }
}

impl Problem<'_> {
    /// Runs until no optimality condition is violated by more than `tol`, or for `max_iter` Newton
    /// steps. Returns each row's β too.
    pub fn solve(&self, tol: f64, max_iter: usize, ctx: Context) -> Result<(Solution, Vec<f64>)> {
        let width = self.design.width();
        let len = width - usize::from(self.has_free_intercept);
        let penalty = Penalty { l1: 0.0, l2: 1.0, len };
        let mut newton =
            Newton::new(self.design, penalty, self.targets, memory::zeros(width)?, ctx)?;
        let costs = self.low.iter().zip(self.high).map(|(low, high)| high.max(-low));
        // One far target may be most of the objective, and must not loosen the tolerance.
        let ceiling = self.unit * costs.clone().sum::<f64>();
        let mut curvatures = memory::collect(costs.map(|cost| cost / (2.0 * self.unit)))?;
        let mut betas: Vec<f64> = memory::zeros(self.targets.len())?;
        let mut rng = Rng::new(0);
        let converged = loop {
            let loss = Smoothed { problem: self, curvatures: &curvatures };
            let is_solved = newton.minimise(&loss, (1e-12, ceiling), max_iter, &mut rng, ctx)?;
            let mut violation = 0f64;
            for (row, (residual, beta)) in newton.residuals.iter_mut().zip(&mut betas).enumerate() {
                let curvature = curvatures[row];
                if curvature > 0.0 {
                    let old = std::mem::replace(beta, loss.dual(row, *residual));
                    violation = violation.max((*beta - old).abs() / curvature);
                    *residual += (NARROWING * *beta - old) / curvature;
                }
            }
            if violation <= tol {
                let shift = |row: usize| NARROWING * betas[row] / curvatures[row];
                for row in (0..betas.len()).filter(|&row| curvatures[row] > 0.0) {
                    let drift = self.drift(row, &newton.weights, newton.residuals[row], shift(row));
                    newton.residuals[row] += drift;
                    violation = violation.max(drift.abs());
                }
            }
            if violation <= tol || newton.n_iter >= max_iter {
                break is_solved && violation <= tol;
            }
            curvatures.iter_mut().for_each(|curvature| *curvature /= NARROWING);
        };
        Ok((Solution { weights: newton.weights, n_iter: newton.n_iter, converged }, betas))
    }

    /// What a `residual` that has been updated from step to step, and includes a `shift`, lacks of
    /// the one that the `weights` give. What rounding can explain does not count.
    fn drift(&self, row: usize, weights: &[f64], residual: f64, shift: f64) -> f64 {
        let (score, error) = self.design.score_with_error(row, |j| weights[j]);
        let target = self.targets[row];
        shrink(target - score + shift - residual, error + 4.0 * f64::EPSILON * target.abs())
    }
}
