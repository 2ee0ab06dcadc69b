//! The dual of a linear kernel, solved through its primal.
//!
//! SMO needs steps in proportion to C times the squared length of a row, over the size of the
//! targets. The method of [`multipliers`] is indifferent to all three, but it factorises a matrix
//! with a side for each feature. So SMO goes first, for about as long as that method would take.
//!
//! The weights are Σ β x, but they cannot be had back from β. In a column of size s, the terms of
//! that sum are s² times the weight, so β has no digits left for it once s is 10⁸.

use super::dual::Dual;
use super::linear::multipliers;
use crate::data::{Weights, median, origin};
use crate::linalg::design::Design;
use crate::simd::vector::inner;
use crate::{Context, Data, Result, memory};

/// Far more Newton steps than the method of multipliers needs unless rounding defeats it.
const MOST_NEWTON_STEPS: usize = 1000;

/// A linear machine, f(x) = weights·x + intercept.
pub(super) struct Plane {
    pub weights: Vec<f64>,
    pub intercept: f64,
    pub converged: bool,
}

/// The SMO steps to take before [`solve`]; `None` if that does not apply.
pub(super) fn smo_budget(x: Data, dual: &Dual) -> Option<u64> {
    let is_bounded = dual.low.iter().chain(&dual.high).all(|bound| bound.is_finite());
    let n = dual.len() as u64;
    let d = x.n_cols() as u64;
    // A step of SMO costs a few thousand multiply-adds, and there are some hundred Newton steps.
    // Without a Hessian, each of those takes up to hundreds of passes of conjugate gradients.
    let price = match Design::plain(x, 1.0).holds_hessian() {
        true => d * d * (n + d) / 1000,
        false => 500 * n,
    };
    is_bounded.then_some(2000 + 20 * n + price)
}

/// Solves a `dual` on rows of `x`, whose residuals at zero are `targets`. Those that it leaves in
/// `dual` are not for the kernel as a `Gram` computes it.
pub(super) fn solve(
    x: Data,
    dual: &mut Dual,
    targets: &[f64],
    tol: f64,
    ctx: Context,
) -> Result<Plane> {
    let rows = x.copy_rows(&dual.rows)?;
    let origin = origin::of(rows.view(), Weights::UNIT);
    let design = Design::about(rows.view(), &origin);
    let sizes = memory::collect(targets.iter().map(|y| y.abs()).filter(|&size| size > 0.0))?;
    let problem = multipliers::Problem {
        design,
        has_free_intercept: true,
        targets,
        low: &dual.low,
        high: &dual.high,
        epsilon: dual.epsilon,
        unit: if sizes.is_empty() { 1.0 } else { median(sizes) },
    };
    // The gap is between two violations, and rounding needs some room too.
    let (solution, beta) = problem.solve(tol / 4.0, MOST_NEWTON_STEPS, ctx)?;
    dual.beta = beta;
    let mut weights = solution.weights;
    let mut intercept = weights[x.n_cols()];
    if solution.converged && !(0..dual.len()).any(|i| dual.is_free(i)) {
        // A range of intercepts is optimal, and the dual takes the middle of it.
        design.apply(&weights, &mut dual.residual, ctx)?;
        dual.residual.iter_mut().zip(targets).for_each(|(score, y)| *score = y - *score);
        intercept += dual.intercept();
    }
    weights.truncate(x.n_cols());
    intercept -= inner(&weights, &origin);
    Ok(Plane { weights, intercept, converged: solution.converged })
}
