//! The hinge and the ε-insensitive loss, by the method of multipliers (an augmented Lagrangian)
//! with Newton's method inside (Yan and Li, 2020).
//!
//! Dual methods move one or two rows at a time, and are very slow on raw columns, under a large C,
//! or beside an outlier. This method rounds off the corners of the loss over a narrow *band* of
//! residuals, and minimises that in the primal. It then shifts each row's loss by its dual
//! variable, narrows the band, and repeats. Some tens of Newton steps in all reach the optimum of
//! the original loss, whatever the scales.
//!
//! The smoothed loss is the Moreau envelope of the original. A row's curvature is its C over the
//! width of the band, and its residual includes the shift β / curvature, by which its multiplier
//! acts.

use super::loss::Loss;
use super::model::Solution;
use super::newton::{PrimalSolver, StoppingRule};
use crate::data::block::{Block, LoadMode};
use crate::data::{RowSelection, Weights, median};
use crate::linalg::design::{Design, MAX_HESSIAN_WIDTH};
use crate::optim::penalty::{Penalty, soft_threshold};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Data, Result, memory};

/// Each band is this fraction of the last. A sharper fall moves more rows on or off the margin at
/// once than Newton's method is quick to follow.
pub(super) const NARROWING: f64 = 0.2;

/// Each smoothed problem is solved until a step would gain under this fraction of the objective.
/// That is close to rounding, since an error in a residual is magnified in its dual variable.
pub(super) const INNER_TOLERANCE: f64 = 1e-12;

/// The first band is wide enough that a typical row's curvature times its squared norm is at most
/// this. On separable data under a huge C, a narrower one gives a problem as hard as the last, with
/// no start to go from.
const MAX_FIRST_STIFFNESS: f64 = 1e3;

/// The number of rows that are sampled to find a typical one.
const SAMPLE_ROWS: usize = 31;

/// About as many rows as features end on the margin, so the Hessian is badly conditioned, and a
/// Newton step by conjugate gradients takes hundreds of passes. A factorisation is preferred while
/// the cube of the width is at most the cost of this many, which is a heuristic.
const MAX_PASSES_PER_FACTORIZATION: usize = 2000;

/// Dense data with a smaller fraction of nonzeros than this is copied to a sparse matrix, which
/// takes under a third of the memory, and of the time of each of the many passes.
const MAX_SPARSE_DENSITY: f64 = 0.15;

/// Whether the method keeps the Hessian of this `design` as a matrix.
pub(in crate::svm) fn keeps_hessian(design: Design) -> bool {
    let width = design.width();
    let pass_cost = design.x.n_rows() * design.x.row_cost();
    design.suits_dense_hessian()
        || (width <= MAX_HESSIAN_WIDTH && width.pow(3) <= MAX_PASSES_PER_FACTORIZATION * pass_cost)
}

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
}

impl BoxProblem<'_> {
    /// Runs until no optimality condition is violated by more than `tol`, or for `max_iter` Newton
    /// steps. Returns each row's β too.
    pub fn solve(&self, tol: f64, max_iter: usize, ctx: Context) -> Result<(Solution, Vec<f64>)> {
        let width = self.design.width();
        let penalty =
            Penalty { l1: 0.0, l2: 1.0, n_penalized: width - usize::from(self.has_free_intercept) };
        let start = memory::zeros(width)?;
        let mut nonzeros = Block::default();
        let design = skipping_zeros(self.design, &mut nonzeros);
        let mut solver = PrimalSolver::new(design, penalty, self.targets, start, ctx)?;
        solver.keeps_hessian = keeps_hessian(self.design);

        // One huge target may be most of the objective, and must not loosen the tolerance.
        let costs = self.lower.iter().zip(self.upper).map(|(lower, upper)| upper.max(-lower));
        let max_scale = self.target_scale * costs.clone().sum::<f64>();
        let rule = StoppingRule { fraction: INNER_TOLERANCE, max_scale, max_iter };

        let costs = memory::collect(costs)?;
        let band = self.first_band(&costs)?;
        let mut loss = Loss {
            lower: memory::copy(self.lower)?,
            upper: memory::copy(self.upper)?,
            epsilon: self.epsilon,
            curvatures: costs,
        };
        loss.curvatures.iter_mut().for_each(|cost| *cost /= band);
        let mut betas = memory::zeros(self.targets.len())?;
        let mut rng = Rng::new(0);
        let converged = loop {
            let is_solved = solver.minimize(&loss, rule, &mut rng, ctx)?;
            let mut violation = update_multipliers(&loss, &mut betas, &mut solver.residuals);
            if violation <= tol {
                violation = violation.max(self.correct_drift(&loss, &betas, &mut solver));
            }
            if violation <= tol || solver.n_iter >= max_iter {
                break is_solved && violation <= tol;
            }
            loss.curvatures.iter_mut().for_each(|curvature| *curvature /= NARROWING);
        };
        Ok((Solution { weights: solver.weights, n_iter: solver.n_iter, converged }, betas))
    }

    /// The width of the first band: twice an ordinary target, or more if the `costs` are high.
    fn first_band(&self, costs: &[f64]) -> Result<f64> {
        let Design { x, origin, .. } = self.design;
        let sample = Weights::UNIT.representative_rows(x.n_rows(), SAMPLE_ROWS);
        let mut row = memory::zeros(x.n_cols())?;
        let stiffness = |&i: &u32| {
            x.read_row(i as usize, &mut row);
            add_scaled(
                &mut row[..origin.map_or(0, <[f64]>::len)],
                -1.0,
                origin.unwrap_or_default(),
            );
            costs[i as usize] * dot_product(&row, &row)
        };
        let typical = median(sample.iter().map(stiffness).collect());
        Ok((2.0 * self.target_scale).max(typical / MAX_FIRST_STIFFNESS))
    }

    /// The residuals are updated from step to step, and so drift from those that the weights give.
    /// This brings them back to within rounding, and returns the largest correction.
    fn correct_drift(&self, loss: &Loss, betas: &[f64], solver: &mut PrimalSolver) -> f64 {
        let Self { design, targets, .. } = *self;
        let mut max_drift = 0f64;
        for row in (0..betas.len()).filter(|&row| loss.curvatures[row] > 0.0) {
            let (score, score_error) = design.score_with_error(row, |j| solver.weights[j]);
            let shift = NARROWING * betas[row] / loss.curvatures[row];
            let fresh = targets[row] - score + shift;
            let rounding = score_error + 4.0 * f64::EPSILON * targets[row].abs();

            let drift = soft_threshold(fresh - solver.residuals[row], rounding);
            solver.residuals[row] += drift;
            max_drift = max_drift.max(drift.abs());
        }
        max_drift
    }
}

/// Replaces the `betas` with the derivatives at the `residuals`, and gives those the shifts for
/// the next band. Returns the largest violation of an optimality condition.
fn update_multipliers(loss: &Loss, betas: &mut [f64], residuals: &mut [f64]) -> f64 {
    let mut violation = 0f64;
    for (row, (residual, beta)) in residuals.iter_mut().zip(betas).enumerate() {
        let curvature = loss.curvatures[row];
        if curvature > 0.0 {
            let old_beta = std::mem::replace(beta, loss.of_row(row).derivative(*residual));
            violation = violation.max((*beta - old_beta).abs() / curvature);
            *residual += (NARROWING * *beta - old_beta) / curvature;
        }
    }
    violation
}

/// The same matrix as `design`. If it is dense but mostly zeros, it is read from `nonzeros`.
fn skipping_zeros<'a>(design: Design<'a>, nonzeros: &'a mut Block<f64>) -> Design<'a> {
    let x = design.x;
    if x.is_sparse() || design.origin.is_some() || x.density() >= MAX_SPARSE_DENSITY {
        return design;
    }
    nonzeros.load(x, &RowSelection::Range(0..x.n_rows()), LoadMode::Nonzeros { scale: 1.0 });
    Design { x: Data::F64(nonzeros.rows()), ..design }
}

#[cfg(test)]
mod tests {
    use super::*;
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
