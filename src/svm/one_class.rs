//! The one-class machine (Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, 2001).
//!
//! It separates the rows from the origin of the feature space. With sample weights s, the dual is
//!
//! ```text
//! minimise ½ βᵀ K β    subject to  Σ β = ν Σ s  and  0 <= β <= s
//! ```
//!
//! and a row is an outlier where Σ β K + b is negative. The time grows at least as ν n².
//!
//! ```
//! use mlrs::svm::{Params, one_class};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 0.1, 0.2, 0.3, 0.4], 5, 1)?);
//! let ctx = Context::default();
//! let detector = one_class::fit(x, None, &Params::default(), 0.5, ctx)?;
//!
//! let values = detector.decision_function(MatrixView::new(&[0.2, 9.0], 2, 1)?.into(), ctx)?;
//! assert!(values[0] > 0.0 && values[1] < 0.0);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::dual::{Dual, Variable};
use super::kernel_matrix::KernelMatrix;
use super::kernel_table::Accuracy;
use super::model::Model;
use super::nu::{self, KernelScale, NuProblem};
use super::params::Params;
use crate::data::Weights;
use crate::error::require_size;
use crate::{Context, Data, Result};

/// A fitted one-class machine.
#[derive(Debug, Clone, PartialEq)]
pub struct Detector {
    /// The support vectors and their coefficients.
    pub model: Model,
}

impl Detector {
    /// A value for each row, which is negative for an outlier. Fails if `x` is not finite, or has
    /// the wrong number of features.
    pub fn decision_function(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        require_size("the length of intercept_", self.model.intercepts.len(), 1)?;
        Ok(self.model.view().decision_values(x, ctx)?.into_values())
    }
}

/// Fits a boundary that leaves at most a fraction `nu` of the weight outside. `params.c` is unused.
///
/// `params.tol` is in the units of the decision values. It shrinks in proportion where the kernel,
/// times a row's weight, varies by less than 1.
///
/// # Errors
///
/// Fails if a parameter is out of range, if `nu` is not in (0, 1], if the weights are not valid, or
/// if `x` is not finite. Not converging is no error: see [`Model::converged`].
pub fn fit(
    x: Data,
    weights: Option<&[f64]>,
    params: &Params,
    nu: f64,
    ctx: Context,
) -> Result<Detector> {
    params.check(x, x.n_rows(), ctx)?;
    nu::check(nu)?;
    let weights = Weights::new(weights, x.n_rows())?;

    let total = nu * weights.total(x.n_rows());
    let matrix = KernelMatrix::for_training(x, weights, params, Accuracy::Full, 1, ctx)?;
    let scale = KernelScale::of(&matrix, weights);
    let params = &Params { tol: scale.tolerance(params.tol, total), ..params.clone() };
    let variable = |row| Variable { target: 0.0, low: 0.0, high: weights.get(row) };
    let dual = Dual::new(weights.positive_rows(x.n_rows()), 0.0, variable)?;

    let solution =
        NuProblem { matrix: &matrix, dual, total, params, n_concurrent: 1 }.solve(ctx)?;
    Ok(Detector { model: Model::single(params.kernel, x, solution, ctx)? })
}
