//! The dual of a linear kernel, solved through its primal.
//!
//! SMO needs steps in proportion to C times the squared norm of a row, over the magnitude of the
//! targets. The method of [multipliers](super::linear::multipliers) is indifferent to all three,
//! but it factorises a matrix with a side for each feature. So SMO goes first, for about as long as
//! that method would take.
//!
//! The weights are Σ β x, but they cannot be recovered from β. In a column of magnitude s, the
//! terms of that sum are s² times the weight, so β has no digits left for it once s is 10⁸.

use super::dual::Dual;
use super::linear::multipliers::{BoxProblem, keeps_hessian};
use crate::data::{Weights, median, origin};
use crate::linalg::design::Design;
use crate::simd::vector::dot_product;
use crate::{Context, Data, Result, memory};

/// Far more Newton steps than the method of multipliers needs, unless rounding defeats it.
const MAX_NEWTON_STEPS: usize = 1000;

/// A linear machine, f(x) = weights·x + intercept.
pub(super) struct Hyperplane {
    pub weights: Vec<f64>,
    pub intercept: f64,
    pub converged: bool,
}

/// The number of SMO steps to take before [`solve`]. It is `None` for a hard margin, to which the
/// method of multipliers does not apply.
pub(super) fn smo_budget(x: Data, dual: &Dual) -> Option<u64> {
    let is_bounded = dual.low.iter().chain(&dual.high).all(|bound| bound.is_finite());
    let n = dual.len() as u64;
    let d = x.n_cols() as u64;

    // These are heuristics. An easy problem gets some steps for each row in any case.
    let easy_steps = 2000 + 20 * n;
    let cost_of_primal = if keeps_hessian(Design::uncentered(x, 1.0)) {
        // An SMO step costs a few thousand multiply-adds, and there are some hundred Newton steps.
        d * d * (n + d) / 1000
    } else {
        // Each Newton step takes up to hundreds of passes of conjugate gradients.
        500 * n
    };
    is_bounded.then_some(easy_steps + cost_of_primal)
}

/// Solves a `dual` on rows of `x`, whose residuals at β = 0 are the `targets`. It leaves β in the
/// `dual`, but not residuals that SMO could go on from.
pub(super) fn solve(
    x: Data,
    dual: &mut Dual,
    targets: &[f64],
    tol: f64,
    ctx: Context,
) -> Result<Hyperplane> {
    let rows = x.copy_rows(&dual.rows)?;
    let origin = origin::of(rows.view(), Weights::UNIT);
    let design = Design::centered_on(rows.view(), &origin);
    let magnitudes = memory::collect(targets.iter().map(|y| y.abs()).filter(|&y| y > 0.0))?;
    let problem = BoxProblem {
        design,
        has_free_intercept: true,
        targets,
        lower: &dual.low,
        upper: &dual.high,
        epsilon: dual.epsilon,
        target_scale: if magnitudes.is_empty() { 1.0 } else { median(magnitudes) },
    };

    // SMO's `tol` bounds the sum of two violations, and rounding needs some room too.
    let (solution, betas) = problem.solve(tol / 4.0, MAX_NEWTON_STEPS, ctx)?;
    dual.beta = betas;

    let mut weights = solution.weights;
    let mut intercept = weights[x.n_cols()];
    if solution.converged && !(0..dual.len()).any(|i| dual.is_free(i)) {
        // With no free variable, a range of intercepts is optimal. Take its middle, as SMO does.
        design.matvec(&weights, &mut dual.residual, ctx)?;
        dual.residual.iter_mut().zip(targets).for_each(|(score, y)| *score = y - *score);
        intercept += dual.intercept();
    }

    weights.truncate(x.n_cols());
    intercept -= dot_product(&weights, &origin);
    Ok(Hyperplane { weights, intercept, converged: solution.converged })
}
