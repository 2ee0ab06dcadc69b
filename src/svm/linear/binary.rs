//! One class against the rest: the problem, and the choice of a method for it.

use super::newton::{Newton, RowLoss};
use super::{Objective, Params, Solution, coordinate, multipliers};
use crate::linalg::design::Design;
use crate::optim::penalty::Penalty;
use crate::rng::Rng;
use crate::{Context, Result, memory};

/// Passes of dual coordinate descent on a squared hinge before Newton's method takes over. It is
/// the faster on well-scaled sparse data, which it solves in half as many, and crawls on the rest.
const SQUARED_HINGE_PASSES: usize = 80;

/// The same for the hinge, whose Newton steps are several times as many.
const HINGE_PASSES: usize = 300;

pub(super) struct Binary<'a> {
    pub design: Design<'a>,
    /// ±1 for each row.
    pub signs: &'a [f64],
    /// Each row's C.
    pub costs: &'a [f64],
}

struct SquaredHinge<'a> {
    signs: &'a [f64],
    curvatures: Vec<f64>,
}

impl RowLoss for SquaredHinge<'_> {
    #[inline(always)]
    fn value(&self, row: usize, residual: f64) -> f64 {
        0.5 * self.dual(row, residual) * residual
    }

    #[inline(always)]
    fn dual(&self, row: usize, residual: f64) -> f64 {
        let sign = self.signs[row];
        self.curvatures[row] * sign * (sign * residual).max(0.0)
    }

    #[inline(always)]
    fn is_active(&self, row: usize, residual: f64) -> bool {
        self.dual(row, residual) != 0.0
    }

    fn curvatures(&self) -> &[f64] {
        &self.curvatures
    }
}

impl Binary<'_> {
    pub fn solve(&self, params: &Params, rng: &mut Rng, ctx: Context) -> Result<Solution> {
        let Self { design, signs, costs } = *self;
        let passes = match params.objective {
            Objective::Hinge => HINGE_PASSES,
            Objective::SquaredHinge if !design.holds_hessian() => SQUARED_HINGE_PASSES,
            _ => 0,
        };
        let start = if passes > 0 {
            let squared = params.objective == Objective::SquaredHinge;
            let limits = (params.tol, passes.min(params.max_iter));
            coordinate::solve(design, signs, costs, squared, limits, rng, ctx)?
        } else {
            Solution { weights: memory::zeros(design.width())?, n_iter: 0, converged: false }
        };
        if start.converged || start.n_iter >= params.max_iter {
            return Ok(start);
        }
        let steps_left = params.max_iter - start.n_iter;
        let end = match params.objective {
            Objective::Hinge => self.hinge(params.tol, steps_left, ctx)?,
            _ => self.squared_hinge(start.weights, params, steps_left, rng, ctx)?,
        };
        Ok(Solution { n_iter: start.n_iter + end.n_iter, ..end })
    }

    fn hinge(&self, tol: f64, max_iter: usize, ctx: Context) -> Result<Solution> {
        let bounds = self.signs.iter().zip(self.costs).map(|(sign, cost)| sign * cost);
        let problem = multipliers::Problem {
            design: self.design,
            has_free_intercept: false,
            targets: self.signs,
            low: &memory::collect(bounds.clone().map(|bound| bound.min(0.0)))?,
            high: &memory::collect(bounds.map(|bound| bound.max(0.0)))?,
            epsilon: 0.0,
            unit: 1.0,
        };
        Ok(problem.solve(tol, max_iter, ctx)?.0)
    }

    fn squared_hinge(
        &self,
        start: Vec<f64>,
        params: &Params,
        max_iter: usize,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<Solution> {
        let l1 = f64::from(params.objective == Objective::SparseSquaredHinge);
        let penalty = Penalty { l1, l2: 1.0 - l1, len: self.design.width() };
        let curvatures = memory::collect(self.costs.iter().map(|cost| 2.0 * cost))?;
        let loss = SquaredHinge { signs: self.signs, curvatures };
        let mut newton = Newton::new(self.design, penalty, self.signs, start, ctx)?;
        let goal = (params.tol.powi(2), f64::INFINITY);
        let converged = newton.minimise(&loss, goal, max_iter, rng, ctx)?;
        Ok(Solution { weights: newton.weights, n_iter: newton.n_iter, converged })
    }
}
