//! The multiclass machine of Crammer and Singer (2001): minimise
//!
//! ```text
//! ½ |W|² + Σ C max(0, max over wrong classes of (1 + w_wrong·a - w_own·a))
//! ```
//!
//! Coordinate descent on the [`dual`] goes first. It is very slow on raw columns and beside
//! outliers. The method of [`multipliers`] then takes over, if the weights are few enough for a
//! Hessian.

mod dual;
mod hessian;
mod multipliers;
mod newton;
mod problem;
mod shrinking;
mod simplex;

pub(super) use problem::MulticlassProblem;

use super::model::Solution;
use super::params::Params;
use crate::linalg::design::MAX_HESSIAN_WIDTH;
use crate::{Context, Result};

/// The passes of coordinate descent before the method of multipliers takes over. That leaves half
/// of the default `max_iter` to each.
const DUAL_PASSES: usize = 500;

/// Returns the weights of each class.
pub(super) fn solve(
    problem: MulticlassProblem,
    params: &Params,
    ctx: Context,
) -> Result<Vec<Solution>> {
    let can_afford_hessian = problem.n_weights() <= MAX_HESSIAN_WIDTH;
    let max_passes =
        if can_afford_hessian { DUAL_PASSES.min(params.max_iter) } else { params.max_iter };
    let start = dual::solve(problem, params, max_passes, ctx)?;
    let Solution { n_iter, converged, .. } = start[0];
    if converged || n_iter >= params.max_iter {
        return Ok(start);
    }

    let mut end = multipliers::solve(problem, params.tol, params.max_iter - n_iter, ctx)?;
    end.iter_mut().for_each(|solution| solution.n_iter += n_iter);
    Ok(end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::design::Design;
    use crate::testing::{self, Hazard, assert_close};

    #[test]
    fn the_dual_and_the_primal_methods_agree() {
        let ctx = Context::default();
        let labels: Vec<u32> = (0..30).map(|i| i * i / 7 % 4).collect();
        let costs: Vec<f64> = testing::weights(30, 3).iter().map(|weight| 0.05 * weight).collect();
        let params = Params { tol: 1e-7, ..Params::default() };
        let flatten = |solutions: Result<Vec<Solution>>| -> Vec<f64> {
            let solutions = solutions.unwrap();
            assert!(solutions[0].converged);
            solutions.into_iter().flat_map(|solution| solution.weights).collect()
        };

        for data in testing::layouts(&testing::table(Hazard::Ties, 30, 5, 2)) {
            let design = Design::uncentered(data.view(), 1.0);
            let problem =
                MulticlassProblem { design, labels: &labels, n_classes: 4, costs: &costs };
            let by_dual = flatten(dual::solve(problem, &params, 10_000, ctx));
            let by_primal = flatten(multipliers::solve(problem, params.tol, 500, ctx));
            assert_close(&by_dual, &by_primal, 1e-4);
        }
    }
}
