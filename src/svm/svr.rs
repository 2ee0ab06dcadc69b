//! Support vector regression with the ε-insensitive loss (Drucker and others, 1997).
//!
//! With sample weights s, the objective is
//!
//! ```text
//! ½ |w|² + C Σ s max(0, |y - w·φ(x) - b| - ε)
//! ```
//!
//! where φ is the feature map of the kernel. The time grows at least as the rows times the support
//! vectors.
//!
//! ```
//! use mlrs::svm::{Kernel, Params, svr};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 1.0, 2.0, 3.0], 4, 1)?);
//! let params = Params { kernel: Kernel::Linear, c: 100.0, ..Params::default() };
//! let ctx = Context::default();
//! let regressor = svr::fit(x, &[1.0, 3.0, 5.0, 7.0], None, &params, 0.1, ctx)?;
//! assert!((regressor.predict(x, ctx)?[1] - 3.0).abs() < 0.11);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::dual::{Dual, Variable};
use super::kernel_matrix::KernelMatrix;
use super::model::Model;
use super::params::Params;
use super::solver::solve;
use crate::data::{Weights, median};
use crate::error::{check_finite, require, require_size};
use crate::{Context, Data, Matrix, Result, memory};

/// The range of the targets counts as at most this many median absolute deviations, so that one
/// outlier cannot pass for the range of the others. The value is a heuristic.
const MAX_RANGE_IN_DEVIATIONS: f64 = 32.0;

/// A fitted support vector regressor.
#[derive(Debug, Clone, PartialEq)]
pub struct Regressor {
    /// The support vectors and their coefficients.
    pub model: Model,
}

impl Regressor {
    /// The prediction for each row. Fails if `x` is not finite, or has the wrong number of
    /// features.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        require_size("the length of intercept_", self.model.intercepts.len(), 1)?;
        Ok(self.model.view().decision_values(x, ctx)?.into_values())
    }
}

/// Fits a regressor that ignores errors of up to `epsilon`. A row's weight multiplies its C.
///
/// `params.tol` is in the units of `y`. Where `y` spans less than the ±1 of class labels, the
/// tolerance shrinks in proportion, so that small units do not pass for a solved problem. It never
/// shrinks below the rounding error of `y`.
///
/// # Errors
///
/// Fails if a parameter is out of range, if `epsilon` is negative, if the lengths of the inputs
/// differ, or if an input is not finite. Not converging is no error: see [`Model::converged`].
pub fn fit(
    x: Data,
    y: &[f64],
    weights: Option<&[f64]>,
    params: &Params,
    epsilon: f64,
    ctx: Context,
) -> Result<Regressor> {
    params.check(x, y.len(), ctx)?;
    require(epsilon >= 0.0 && epsilon.is_finite(), "epsilon", "finite and at least 0", epsilon)?;
    check_finite("y", y)?;
    let weights = Weights::new(weights, x.n_rows())?;

    let rows = memory::collect((0..y.len() as u32).filter(|&i| weights.get(i as usize) > 0.0))?;
    let targets = memory::collect(rows.iter().map(|&i| y[i as usize]))?;
    // Subtracting the median keeps an offset in y from using up the precision of the residuals.
    let center = median(memory::copy(&targets)?);
    let params = Params { tol: scaled_tolerance(params.tol, &targets, center)?, ..params.clone() };

    let matrix = KernelMatrix::for_training(x, weights, &params);
    let dual = Dual::new(rows, epsilon, |row| {
        let sample_c = params.c * weights.get(row);
        Variable { target: y[row] - center, low: -sample_c, high: sample_c }
    })?;
    let mut solution = solve(&matrix, dual, &params, 1, ctx)?;
    solution.intercept += center;

    let support = std::mem::take(&mut solution.support);
    let n_support = vec![support.len()];
    let dual_coef = Matrix::new(std::mem::take(&mut solution.beta), 1, support.len())?;
    let model = Model::new(params.kernel, x, &[solution], support, n_support, dual_coef)?;
    Ok(Regressor { model })
}

/// The tolerance for `targets` whose median is `center`, as [`fit`] describes it.
fn scaled_tolerance(tol: f64, targets: &[f64], center: f64) -> Result<f64> {
    let max = targets.iter().fold(center, |max, &y| y.max(max));
    let min = targets.iter().fold(center, |min, &y| y.min(min));
    let deviations = targets.iter().map(|y| (y - center).abs());
    let deviations = memory::collect(deviations.filter(|&deviation| deviation > 0.0))?;
    let range = if deviations.is_empty() {
        0.0
    } else {
        (max - min).min(MAX_RANGE_IN_DEVIATIONS * median(deviations))
    };

    let rounding_error = (4.0 * f64::EPSILON * center.abs()).min(tol);
    Ok((tol * (range / 2.0).min(1.0)).max(rounding_error))
}
