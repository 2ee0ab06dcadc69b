//! Cross-validation of the ridge penalty α.
//!
//! [`leave_one_out`] finds the residual that each row would have in a fit without it, for every α,
//! with no refitting (Rifkin and Lippert, 2007). [`fit_folds`] fits each fold of any other scheme.
//!
//! | file | job |
//! | --- | --- |
//! | `spectrum` | one factorisation that inverts Aᵀ A + α for many α |
//! | `primal` | leave-one-out residuals of tall data, from the leverages |
//! | `influential` | the same for rows whose leverage is nearly 1 |
//! | `row_gram` | residuals and fits of wide data that is well conditioned |
//! | `centered_rows` | the copy of the rows on which that works |
//! | `dual` | leave-one-out residuals of any other wide data |
//! | `folds` | the fits of each fold, from shared sufficient statistics |

mod centered_rows;
mod dual;
mod folds;
mod influential;
mod primal;
mod residuals;
mod row_gram;
mod spectrum;

pub use folds::fit_folds;
pub use residuals::LeaveOneOut;

use self::row_gram::RowGramFits;
use super::params::Params;
use crate::error::{check_overflow, require};
use crate::linalg::statistics::WeightedRows;
use crate::{Context, Data, Error, MatrixView, Result, memory};

/// The leave-one-out errors of ridge regression, for each of the `alphas` and each column of `y`.
/// Each row's residuals are kept only if `keeps_residuals`.
///
/// # Errors
///
/// Fails if an α is not positive and finite, fewer than two rows have weight, or the data would be
/// refused by [`fit`](super::fit).
pub fn leave_one_out(
    x: Data,
    y: MatrixView<f64>,
    weights: Option<&[f64]>,
    alphas: &[f64],
    fit_intercept: bool,
    keeps_residuals: bool,
    ctx: Context,
) -> Result<LeaveOneOut> {
    let data = WeightedRows::new(x, Some(y), weights, ctx)?;
    let params = Params { fit_intercept, ..Params::default() };
    params.check(y.n_cols())?;
    for &alpha in alphas {
        require(alpha > 0.0 && alpha.is_finite(), "alpha", "finite and above 0", alpha)?;
    }
    let n_active = data.with_active_rows(|rows| Ok(rows.len()))?;
    if n_active < 2 {
        let why = "Leave-one-out needs two samples of positive weight, but there is 1 sample.";
        return Err(Error::Input(why.into()));
    }

    let mut found = LeaveOneOut::zeros(data, alphas.len(), keeps_residuals)?;
    let is_tall = n_active > x.n_cols() + 1;
    let mut remaining = memory::copy(alphas)?;
    if !is_tall && let Some(fits) = RowGramFits::new(data, alphas, fit_intercept, ctx)? {
        fits.record(data, &mut found, ctx)?;
        dual::record_unweighted_rows(data, &params, &fits.band, &mut found, ctx)?;
        // The models are worth having while they are far smaller than X.
        if 4 * alphas.len() * y.n_cols() <= n_active {
            fits.fill_models(&mut found.models, ctx)?;
        }
        // Zeros are in no band.
        fits.band.indices.iter().for_each(|&index| remaining[index] = 0.0);
    }
    for band in spectrum::bands(&remaining) {
        if !(is_tall && primal::record(data, params.centering(), &band, &mut found, ctx)?) {
            dual::record(data, &params, &band, &mut found, ctx)?;
        }
    }
    found.mean_squares.values_mut().iter_mut().for_each(|sum| *sum /= n_active as f64);
    check_overflow("A leave-one-out error", found.mean_squares.values())?;
    Ok(found)
}
