//! A start for wide dense data under an L2 penalty, from a problem with as many columns as rows.
//!
//! The optimal coefficients lie in the span of the rows (Kimeldorf and Wahba, 1971). If X Xᵀ = Rᵀ
//! R, the columns of R are the rows of X in an orthonormal basis of that span, so a fit to them has
//! the same scores and the same penalty. It costs n² d / 2 multiply-adds, and one pass to map it
//! back.
//!
//! X Xᵀ loses the small columns among very mixed units. So the result is checked against
//! the gradient on X itself, and if it fails it is only a start for Newton's method.

use super::local::LocalLoss;
use super::loss::LogisticLoss;
use super::model::{Outcome, Solution};
use super::newton;
use super::params::Params;
use super::preconditioner::factorize;
use crate::data::{RowSelection, Weights};
use crate::linalg::design::Design;
use crate::optim::penalty::Penalty;
use crate::simd::vector::{l2_norm, max_abs};
use crate::{Context, Matrix, Result, memory};

/// With fewer columns than this for each row, the smaller problem saves too little. A heuristic.
const MIN_COLUMNS_PER_ROW: usize = 4;

/// For each output, the most rows whose Gram matrix costs less than the passes of a fit. A product
/// of matrices does some ten multiply-adds in the time that a pass does one.
const MAX_ROWS_PER_OUTPUT: usize = 500;

/// The most rows in any case, since the factorisation grows with their cube.
const MAX_ROWS: usize = 2048;

/// The smaller problem is cheap, so it is solved to this fraction of the tolerance.
const TOL_FRACTION: f64 = 0.01;

/// The fraction of the tolerance on the objective that an accepted result may leave. The last step
/// of Newton's method leaves about as much.
const MAX_GAP_FRACTION: f64 = 1e-3;

/// Whether a fit should start from [`solve`].
pub(super) fn is_suitable(design: Design, n_outputs: usize, params: &Params) -> bool {
    let n_rows = design.x.n_rows();
    !design.x.is_sparse()
        && !design.suits_dense_hessian()
        && n_rows <= MAX_ROWS.min(MAX_ROWS_PER_OUTPUT * n_outputs)
        && design.width() > MIN_COLUMNS_PER_ROW * n_rows
        && params.l1 == 0.0
        && params.l2 > 0.0
        && params.warm_start.is_none()
        && params.max_iter > 1
}

/// The optimum over the span of the rows, in at most half the steps that the `params` allow. The
/// weights of the constant column start as `intercepts`. It is `None` if X Xᵀ overflows.
pub(super) fn solve(
    design: Design,
    labels: &[u32],
    sample_weights: Weights,
    intercepts: &[f64],
    penalty: Penalty,
    params: &Params,
    ctx: Context,
) -> Result<Option<Solution>> {
    let n_rows = labels.len();
    let k = intercepts.len();
    let gram = design.row_gram_matrix(ctx)?;
    if !max_abs(gram.values()).is_finite() {
        return Ok(None);
    }
    let factor = factorize(&gram, |_| 0.0, f64::EPSILON, ctx)?;
    let coordinates = factor.factor().transposed();

    // Solve the smaller problem.
    let small = Design::uncentered(coordinates.view().into(), design.constant);
    let mut loss = LocalLoss::new(small, labels, sample_weights, k, ctx)?;
    let mut start = memory::zeros(n_rows * k)?;
    memory::extend(&mut start, intercepts.iter().copied())?;
    let n_penalized = penalty.n_penalized - (design.width() - small.width()) * k;
    let tol = TOL_FRACTION * params.tol;
    let params = Params { tol, max_iter: params.max_iter / 2, warm_start: None, ..*params };
    let found = newton::solve(&mut loss, start, Penalty { n_penalized, ..penalty }, &params, ctx)?;

    // The coefficients are Xᵀ F, where X Xᵀ F gives the same scores.
    let mut scores = Matrix::new(memory::zeros(n_rows * k)?, n_rows, k)?;
    Design { constant: 0.0, ..small }.matvec(&found.weights, scores.values_mut(), ctx)?;
    let mut multipliers = scores.view().transposed();
    multipliers.chunks_mut(1).for_each(|of_output| factor.solve(of_output));
    let to_f = |rows: &RowSelection, out: &mut [f64]| {
        for (out, i) in out.chunks_exact_mut(k).zip(rows.iter()) {
            out.iter_mut().zip(multipliers.view().rows()).for_each(|(out, row)| *out = row[i]);
        }
    };
    let exact = Design { use_f32: false, ..design };
    let mut weights =
        exact.transpose_matvec(&RowSelection::Range(0..n_rows), k, None, &to_f, ctx)?;
    weights[design.x.n_cols() * k..].copy_from_slice(&found.weights[n_rows * k..]);
    Ok(Some(Solution { weights, ..found }))
}

/// Whether a `solution` from [`solve`] is the optimum on X itself. It must be the current point of
/// the `loss`, and have this `objective`.
///
/// The penalty makes the objective strongly convex, so a gradient g leaves a gain of at most
/// ‖g‖² / (2 l2). The intercepts need no second test, since the smaller problem has the same ones.
pub(super) fn is_optimal(
    loss: &LocalLoss,
    solution: &Solution,
    objective: f64,
    penalty: Penalty,
    tol: f64,
) -> Result<bool> {
    if solution.outcome != Outcome::Converged {
        return Ok(false);
    }
    let mut gradient = loss.gradient()?;
    penalty.add_l2_gradient(&solution.weights, &mut gradient);
    let max_gain = l2_norm(&gradient[..penalty.n_penalized]).powi(2) / (2.0 * penalty.l2);
    Ok(max_gain <= MAX_GAP_FRACTION * tol * tol * objective)
}
