//! The normal equation (Xᵀ W X + α I) β = Xᵀ W y, by the Cholesky factor of the Gram matrix, at
//! d³ / 6 multiply-adds.
//!
//! Its check is the factor's bound on its own error. Where that leaves under eleven digits, the
//! residuals are measured on the rows, and the answer is accepted only if refinement converges.

use super::min_norm::NullSpace;
use super::model::Solution;
use super::params::{Params, Solver};
use super::problem::{DirectSolver, Problem};
use super::refine::{ApproximateInverse, refine};
use crate::linalg::statistics::{Collinearity, GramFactor, NEGLIGIBLE_ERROR};
use crate::simd::vector::l2_norm;
use crate::{Context, Result};

/// Refinement could mend a larger error, but the Gram matrix that the model keeps would then leave
/// later batches under seven digits.
const MAX_REFINABLE_ERROR: f64 = 1e-7;

/// Past this error, even [`Solver::NormalEquation`] falls back on an R factor, and reports it.
const MAX_FORCED_ERROR: f64 = 1e-6;

/// Whether a `factor` is accurate enough to solve with. More error is allowed if the answer
/// `can_be_refined` on the rows.
pub(super) fn is_accurate(factor: &GramFactor, params: &Params, can_be_refined: bool) -> bool {
    let max_error = match params.solver {
        Solver::NormalEquation => MAX_FORCED_ERROR,
        _ if can_be_refined => MAX_REFINABLE_ERROR,
        _ => NEGLIGIBLE_ERROR,
    };
    // The largest singular value of d scaled columns is at most √d. The smallest is an estimate, so
    // it has to clear the cutoff with a margin.
    let cutoff = params.rank_tol * (factor.features.len() as f64).sqrt();
    factor.has_full_rank && factor.error <= max_error && factor.min_singular_value > 2.0 * cutoff
}

impl ApproximateInverse for GramFactor {
    fn relative_error(&self) -> f64 {
        self.error
    }

    fn times(&self, mut vector: Vec<f64>) -> Vec<f64> {
        self.solve_in_place(&mut vector);
        vector
    }
}

impl DirectSolver for GramFactor {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let right_hand_side = problem.right_hand_side(target);
        let fitted_norm = l2_norm(&self.project(|j| right_hand_side[j]));
        let mut solution = problem.solution(target, self.times(right_hand_side), fitted_norm);

        let is_forced = problem.params.solver == Solver::NormalEquation;
        let is_accepted = is_forced || refine(problem, target, self, &mut solution, ctx)?;
        Ok(is_accepted.then_some(solution))
    }

    fn rank(&self) -> Option<usize> {
        Some(self.features.len())
    }
}

/// For collinear features: solves the normal equation of a basis of them, and then moves to the
/// solution of minimum norm that has the same fit.
pub(super) struct CollinearEquation<'a> {
    basis: &'a GramFactor,
    null_space: NullSpace,
}

impl<'a> CollinearEquation<'a> {
    /// `None` if the basis is on too small a scale, beside the other features, for the minimum norm
    /// to be found accurately.
    pub fn new(collinearity: &'a Collinearity, ctx: Context) -> Result<Option<Self>> {
        let Collinearity { basis, dependent, combinations } = collinearity;
        let null_space =
            NullSpace::new(basis.features.clone(), dependent.clone(), combinations.clone(), ctx)?;
        Ok(null_space.map(|null_space| Self { basis, null_space }))
    }
}

impl DirectSolver for CollinearEquation<'_> {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let Some(basic) = self.basis.solve(problem, target, ctx)? else { return Ok(None) };
        let mut coefficients = basic.coefficients.clone();
        self.null_space.minimize_norm(&mut coefficients);
        let preserves_fit = problem.preserves_fit(&basic, &coefficients)?;
        Ok(preserves_fit.then(|| problem.revised(target, &basic, coefficients)))
    }

    fn rank(&self) -> Option<usize> {
        self.basis.rank()
    }
}
