//! The result of leave-one-out cross-validation.

use crate::linalg::statistics::WeightedRows;
use crate::linear::least_squares::model::Model;
use crate::{Matrix, Result, memory};

/// The result of [`leave_one_out`](super::leave_one_out).
#[derive(Debug, Clone, PartialEq)]
pub struct LeaveOneOut {
    /// The mean of weight × residual² over the rows of positive weight: a row for each target, and
    /// a column for each α.
    pub mean_squares: Matrix<f64>,
    /// For each row, its target less the prediction of a fit without it. The columns are in the
    /// order of the values of `mean_squares`.
    pub residuals: Option<Matrix<f64>>,
    /// For each α, the fit to all the rows, where it came at little further cost. Only its
    /// coefficients and intercepts are filled in.
    pub models: Vec<Option<Model>>,
}

impl LeaveOneOut {
    pub(super) fn zeros(
        data: WeightedRows,
        n_alphas: usize,
        keeps_residuals: bool,
    ) -> Result<Self> {
        let advice = "Use fewer alphas or targets.";
        let table = |n_rows, n_cols| Matrix::zeros(n_rows, n_cols, "A table of errors", advice);
        let n_targets = data.y.n_cols();
        let residuals = keeps_residuals.then(|| table(data.x.n_rows(), n_targets * n_alphas));
        Ok(Self {
            mean_squares: table(n_targets, n_alphas)?,
            residuals: residuals.transpose()?,
            models: memory::filled(None, n_alphas)?,
        })
    }

    /// Records one residual of a `row` of this `weight`. `alpha` is an index.
    pub(super) fn add(&mut self, row: usize, weight: f64, target: usize, alpha: usize, value: f64) {
        if weight > 0.0 {
            self.mean_squares.row_mut(target)[alpha] += weight * value * value;
        }
        if let Some(residuals) = &mut self.residuals {
            residuals.row_mut(row)[target * self.mean_squares.n_cols() + alpha] = value;
        }
    }
}
