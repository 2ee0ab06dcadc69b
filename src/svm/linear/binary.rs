//! One class against the rest: the problem, and the choice of a solver for it.
//!
//! | objective              | first                                   | then                  |
//! | ---------------------- | --------------------------------------- | --------------------- |
//! | hinge                  | dual descent, unless the rows are short | method of multipliers |
//! | squared hinge          | dual descent, if the Hessian is too big | Newton's method       |
//! | squared hinge under L1 |                                         | proximal Newton       |
//!
//! Dual coordinate descent is the fastest on well-scaled sparse data, and very slow on the rest. So
//! it gets a limited number of passes before a second-order method takes over.

use super::dual::{DualProblem, HingeKind};
use super::loss::Loss;
use super::model::Solution;
use super::multipliers::{BoxProblem, keeps_hessian};
use super::newton::{PrimalSolver, StoppingRule};
use super::params::{Objective, Params};
use super::row_gram::RowGram;
use crate::linalg::design::Design;
use crate::optim::penalty::Penalty;
use crate::rng::Rng;
use crate::{Context, Result, memory};

pub(super) struct BinaryProblem<'a> {
    pub design: Design<'a>,
    /// ±1 for each row.
    pub signs: &'a [f64],
    /// Each row's C.
    pub costs: &'a [f64],
}

impl BinaryProblem<'_> {
    pub fn solve(&self, params: &Params, rng: &mut Rng, ctx: Context) -> Result<Solution> {
        let start = self.try_dual(params, rng, ctx)?;
        if start.converged || start.n_iter >= params.max_iter {
            return Ok(start);
        }

        let max_iter = params.max_iter - start.n_iter;
        let end = match params.objective {
            Objective::Hinge => self.hinge(params.tol, max_iter, ctx)?,
            _ => self.squared_hinge(start.weights, params, max_iter, rng, ctx)?,
        };
        Ok(Solution { n_iter: start.n_iter + end.n_iter, ..end })
    }

    /// What dual coordinate descent reaches in its passes, or zeros if it is not worth trying.
    fn try_dual(&self, params: &Params, rng: &mut Rng, ctx: Context) -> Result<Solution> {
        let Self { design, signs, costs } = *self;
        let kind = match params.objective {
            Objective::Hinge => HingeKind::Linear,
            Objective::SquaredHinge => HingeKind::Squared,
            _ => return Solution::zeros(design.width()),
        };
        let dual = DualProblem { design, targets: signs, tube: None, costs, kind };
        dual.solve(params.tol, dual.budget(params.max_iter), rng, ctx)
    }

    fn hinge(&self, tol: f64, max_iter: usize, ctx: Context) -> Result<Solution> {
        let bounds = self.signs.iter().zip(self.costs).map(|(sign, cost)| sign * cost);
        let problem = BoxProblem {
            design: self.design,
            has_free_intercept: false,
            targets: self.signs,
            lower: &memory::collect(bounds.clone().map(|bound| bound.min(0.0)))?,
            upper: &memory::collect(bounds.map(|bound| bound.max(0.0)))?,
            epsilon: 0.0,
            target_scale: 1.0,
        };
        let (solution, _) = problem.solve(tol, max_iter, ctx)?;
        Ok(solution)
    }

    fn squared_hinge(
        &self,
        start: Vec<f64>,
        params: &Params,
        max_iter: usize,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<Solution> {
        let l1 = f64::from(params.objective == Objective::L1SquaredHinge);
        let penalty = Penalty { l1, l2: 1.0 - l1, n_penalized: self.design.width() };
        let loss = Loss::squared(self.signs, None, self.costs)?;

        let mut solver = PrimalSolver::new(self.design, penalty, self.signs, start, ctx)?;
        // Where dual descent has failed on dense rows, conjugate gradients would be slow too.
        let is_dense_l2 = l1 == 0.0 && !self.design.x.is_sparse();
        solver.keeps_hessian |=
            is_dense_l2 && !RowGram::suits(self.design) && keeps_hessian(self.design);
        let rule =
            StoppingRule { fraction: params.tol.powi(2), max_scale: f64::INFINITY, max_iter };
        let converged = solver.minimize(&loss, rule, rng, ctx)?;
        Ok(Solution { weights: solver.weights, n_iter: solver.n_iter, converged })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::svm::linear::dual::Budget;
    use crate::testing::{self, Hazard, assert_close};

    /// The two share no code, and the optimum is unique.
    #[test]
    fn dual_coordinate_descent_and_the_primal_methods_agree() {
        let ctx = Context::default();
        let signs: Vec<f64> =
            (0..41).map(|i| if i * i / 7 % 2 == 0 { 1.0 } else { -1.0 }).collect();
        let costs: Vec<f64> = testing::weights(41, 3).iter().map(|weight| 0.05 * weight).collect();
        for hazard in [Hazard::Ties, Hazard::Duplicates] {
            for data in testing::layouts(&testing::table(hazard, 41, 9, 2)) {
                let design = Design::uncentered(data.view(), 1.0);
                let problem = BinaryProblem { design, signs: &signs, costs: &costs };
                let rng = &mut Rng::new(0);
                let params = Params { tol: 1e-7, ..Params::default() };
                let squared = problem.squared_hinge(vec![0.0; 10], &params, 100, rng, ctx).unwrap();
                let budget = Budget { rounds: 1000, passes: 10_000, passes_near_optimum: 10_000 };
                let linear = problem.hinge(1e-7, 500, ctx).unwrap();

                for (kind, primal) in [(HingeKind::Squared, squared), (HingeKind::Linear, linear)] {
                    let dual =
                        DualProblem { design, targets: &signs, tube: None, costs: &costs, kind };
                    let dual = dual.solve(1e-7, budget, rng, ctx).unwrap();
                    assert!(primal.converged && dual.converged);
                    assert_close(&dual.weights, &primal.weights, 1e-4);
                }
            }
        }
    }
}
