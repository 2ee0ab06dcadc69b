//! Fitted coefficients, for each target of a fit or each penalty of a path.

use crate::error::check_overflow;
use crate::linalg::scores::scores;
use crate::{Context, Data, Matrix, Result, memory};

/// The fit to one target at one penalty.
pub(super) struct Solution {
    pub coefficients: Vec<f64>,
    /// The intercept for X and y with their origins subtracted.
    pub shifted_intercept: f64,
    pub dual_gap: f64,
    pub n_iter: usize,
    pub converged: bool,
}

/// One linear model for each target of a [`fit`](super::fit()), or for each penalty of a
/// [`path`](super::path).
#[derive(Debug)]
pub struct Model {
    /// A row for each model, and a column for each feature.
    pub coefficients: Matrix<f64>,
    /// The intercept of each model.
    pub intercepts: Vec<f64>,
    /// The duality gap of each, which bounds the excess of its objective over the minimum.
    pub dual_gaps: Vec<f64>,
    /// The working sets that each took, and at least 1.
    pub n_iter: Vec<usize>,
    /// Whether every one met the tolerance.
    pub converged: bool,
}

impl Model {
    /// The predictions: a row for each row of `x`, and a column for each model.
    ///
    /// # Errors
    ///
    /// Fails if `x` is empty, has the wrong number of features, or holds a value that is not
    /// finite.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        scores(x, self.coefficients.view(), &self.intercepts, ctx)
    }

    /// A model of zeros, for each solution to be [recorded](Self::record) in.
    pub(super) fn zeros(count: usize, n_features: usize) -> Result<Self> {
        let advice = "Use fewer targets, alphas or features.";
        Ok(Self {
            coefficients: Matrix::zeros(count, n_features, "The coefficients", advice)?,
            intercepts: memory::zeros(count)?,
            dual_gaps: memory::zeros(count)?,
            n_iter: memory::zeros(count)?,
            converged: true,
        })
    }

    pub(super) fn record(
        &mut self,
        index: usize,
        solution: &Solution,
        intercept: f64,
    ) -> Result<()> {
        check_overflow("A coefficient", &solution.coefficients)?;
        check_overflow("An intercept", &[intercept])?;
        self.coefficients.row_mut(index).copy_from_slice(&solution.coefficients);
        self.intercepts[index] = intercept;
        self.dual_gaps[index] = solution.dual_gap;
        self.n_iter[index] = solution.n_iter.max(1);
        self.converged &= solution.converged;
        Ok(())
    }
}
