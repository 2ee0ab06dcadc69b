//! The dual of a linear kernel, solved through its primal.
//!
//! SMO needs steps in proportion to C times the squared length of a row, over the size of the
//! targets. The method of [`multipliers`] is indifferent to all three, but it factorises a matrix
//! with a side for each feature. So SMO goes first, for about as long as that method would take.

use super::dual::Dual;
use super::linear::multipliers;
use crate::data::{Weights, median, origin};
use crate::linear::design::Design;
use crate::{Context, Data, Result, memory};

/// Far more Newton steps than the method of multipliers needs unless rounding defeats it.
const MOST_NEWTON_STEPS: usize = 1000;

/// The SMO steps to take before [`solve`], and at most after it; `u64::MAX` if that does not apply.
pub(super) fn smo_budget(x: Data, dual: &Dual) -> u64 {
    let is_bounded = dual.low.iter().chain(&dual.high).all(|bound| bound.is_finite());
    if !(is_bounded && Design::plain(x, 1.0).holds_hessian()) {
        return u64::MAX;
    }
    // A step of SMO costs a few thousand multiply-adds, and there are some hundred Newton steps.
    let (n, d) = (dual.len() as u64, x.n_cols() as u64);
    2000 + 20 * n + d * d * (n + d) / 1000
}

/// Each β of a `dual` on rows of `x`, whose residuals at zero are `targets`.
pub(super) fn solve(
    x: Data,
    dual: &Dual,
    targets: &[f64],
    tol: f64,
    ctx: Context,
) -> Result<Vec<f64>> {
    let rows = x.copy_rows(&dual.rows)?;
    let origin = origin::of(rows.view(), Weights::UNIT);
    let sizes = memory::collect(targets.iter().map(|y| y.abs()).filter(|&size| size > 0.0))?;
    let problem = multipliers::Problem {
        design: Design::about(rows.view(), &origin),
        has_free_intercept: true,
        targets,
        low: &dual.low,
        high: &dual.high,
        epsilon: dual.epsilon,
        unit: if sizes.is_empty() { 1.0 } else { median(sizes) },
    };
    // The gap is between two violations, and rounding needs some room too.
    Ok(problem.solve(tol / 4.0, MOST_NEWTON_STEPS, ctx)?.1)
}
