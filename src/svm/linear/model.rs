//! A fitted linear support vector classifier, and its predictions.

use crate::linalg::scores::{predict_classes, scores};
use crate::{Context, Data, Matrix, Result, memory};

/// The result of [`fit`](super::fit()).
///
/// Its methods fail if `x` has the wrong number of features, or a value that is not finite.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// A row for each class. Two classes have one row, which scores the second.
    pub coefficients: Matrix<f64>,
    /// One for each row of weights.
    pub intercepts: Vec<f64>,
    /// The most iterations that any machine took.
    pub n_iter: usize,
    /// Whether every machine reached the tolerance.
    pub converged: bool,
}

impl Model {
    /// The scores x Wᵀ + b, with a column for each row of weights.
    pub fn decision_function(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        scores(x, self.coefficients.view(), &self.intercepts, ctx)
    }

    /// The class with the highest score for each row. A tie goes to the first.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        predict_classes(x, self.coefficients.view(), &self.intercepts, ctx)
    }
}

/// What a solver returns for one machine, or one class.
pub(in crate::svm) struct Solution {
    /// One for each column of the design matrix, the constant one last.
    pub weights: Vec<f64>,
    pub n_iter: usize,
    pub converged: bool,
}

impl Solution {
    /// The start of a solver, with `width` weights.
    pub fn zeros(width: usize) -> Result<Self> {
        Ok(Self { weights: memory::zeros(width)?, n_iter: 0, converged: false })
    }
}
