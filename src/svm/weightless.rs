//! A linear classifier of many small classes, which is best left in its dual form.
//!
//! With k classes, weights on the features take k² d / 2 values, to store and to read for each
//! query, and the support vectors take n d at most. Weights are otherwise kept because Σ β x may
//! lose its digits. So the dual form is tried first, and kept if it is sure to have lost none that
//! matter.

use super::dual::ROUNDING;
use super::kernel::Kernel;
use super::model::Model;
use super::params::Params;
use crate::data::typed;
use crate::simd::vector::max_abs;
use crate::{Data, Float};

/// With fewer weights than this, a query reads them all in some ten microseconds.
const MIN_WEIGHTS: usize = 1 << 15;

/// A pair gets this many SMO steps for each of its rows, beyond which the primal method is the
/// better one. The value is a heuristic.
const MAX_STEPS_PER_ROW: usize = 200;

/// The most that rounding may change a decision value by, as a fraction of the tolerance.
const MAX_ERROR_FRACTION: f64 = 1e-3;

/// The parameters with which to try the dual form on `n_classes`, if it is worth trying.
pub(super) fn params_to_try(x: Data, n_classes: usize, params: &Params) -> Option<Params> {
    let n_pairs = n_classes * (n_classes - 1) / 2;
    let rows_per_pair = 2 * x.n_rows().div_ceil(n_classes);
    // With fewer features than that, the weights are no larger than the dual coefficients.
    let is_wide = x.row_cost() >= rows_per_pair;
    let has_many_weights =
        n_pairs > x.n_rows() / 4 && n_pairs.saturating_mul(x.row_cost()) >= MIN_WEIGHTS;

    let max_steps = params.max_steps(rows_per_pair).min((MAX_STEPS_PER_ROW * rows_per_pair) as u64);
    let params_to_try =
        Params { kernel: Kernel::DOT_PRODUCT, max_iter: Some(max_steps), ..params.clone() };
    (params.kernel == Kernel::Linear && is_wide && has_many_weights).then_some(params_to_try)
}

/// Whether a `model` with those parameters is solved, and accurate to far within `tol` on rows like
/// those of `x`.
pub(super) fn is_accurate(model: &Model, x: Data, tol: f64) -> bool {
    let squared_norm = |i: usize| typed!(x, x => sum_of_squares(x.row(i).values()));
    let max_value = (0..x.n_rows()).map(squared_norm).fold(0.0, f64::max);
    let max_terms = 2 * model.n_support.iter().max().unwrap_or(&0);
    let max_total = max_terms as f64 * max_abs(model.dual_coef.values());
    model.converged && ROUNDING * max_total * max_value <= MAX_ERROR_FRACTION * tol
}

fn sum_of_squares<T: Float>(values: &[T]) -> f64 {
    values.iter().map(|value| value.f64().powi(2)).sum()
}
