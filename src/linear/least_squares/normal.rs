//! The normal equation, by the Cholesky factor of the Gram matrix: d³ / 6 multiply-adds.
//!
//! Its check is the factor's bound on its own error. Where that leaves under eleven digits, the
//! residuals are measured on the rows, and the answer stands only if refinement converges.

use super::direct::{Method, Problem};
use super::refine::{Inverse, refine};
use super::shortest::NullSpace;
use super::{Params, Solution, Solver};
use crate::linalg::statistics::{Collinear, NormalFactor, TRUSTED_ERROR};
use crate::simd::vector::length;
use crate::{Context, Result};

/// Past this error, the Gram matrix that a fit keeps would leave later batches under seven digits.
const REFINABLE_ERROR: f64 = 1e-7;

/// The error past which [`Solver::Normal`] gives way, and says so.
const FORCED_ERROR: f64 = 1e-6;

/// Whether a `factor` is accurate enough to solve by, when the rows are at hand and when they are not.
pub(super) fn is_good(factor: &NormalFactor, params: &Params, has_rows: bool) -> bool {
    let allowed = match params.solver {
        Solver::Normal => FORCED_ERROR,
        _ if has_rows && !params.positive => REFINABLE_ERROR,
        _ => TRUSTED_ERROR,
    };
    // The greatest singular value of d scaled columns is at most √d.
    let cutoff = params.rank_tol * (factor.columns.len() as f64).sqrt();
    factor.has_full_rank && factor.error <= allowed && factor.least_singular_value > 2.0 * cutoff
}

impl Inverse for NormalFactor {
    fn error(&self) -> f64 {
        self.error
    }

    fn times(&self, mut vector: Vec<f64>) -> Vec<f64> {
        self.solve(&mut vector);
        vector
    }
}

impl Method for NormalFactor {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let products = problem.products(target);
        let fitted_length = length(&self.projection(|j| products[j]));
        let mut solution = problem.solution(target, self.times(products), fitted_length);
        let is_forced = problem.params.solver == Solver::Normal;
        let is_sound = is_forced || refine(problem, target, self, &mut solution, ctx)?;
        Ok(is_sound.then_some(solution))
    }

    fn rank(&self) -> Option<usize> {
        Some(self.columns.len())
    }
}

/// The normal equation of a basis of the centred features, and then the shortest of the equal fits.
pub(super) struct OnBasis<'a> {
    factor: &'a NormalFactor,
    null_space: NullSpace,
}

impl<'a> OnBasis<'a> {
    /// `None` if the basis is in units too small beside the other features to shorten by.
    pub fn new(found: &'a Collinear, ctx: Context) -> Result<Option<Self>> {
        let Collinear { factor, dependent, combinations } = found;
        let null_space =
            NullSpace::new(factor.columns.clone(), dependent.clone(), combinations.clone(), ctx)?;
        Ok(null_space.map(|null_space| Self { factor, null_space }))
    }
}

impl Method for OnBasis<'_> {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let Some(basic) = Method::solve(self.factor, problem, target, ctx)? else {
            return Ok(None);
        };
        let mut shortest = basic.coefficients.clone();
        self.null_space.shorten(&mut shortest);
        let keeps_fit = problem.keeps_fit(&basic, &shortest)?;
        Ok(keeps_fit.then(|| problem.revised(target, &basic, shortest)))
    }

    fn rank(&self) -> Option<usize> {
        self.factor.rank()
    }
}
