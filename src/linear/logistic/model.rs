//! A fitted logistic regression, and its predictions.

use crate::linalg::design::UsedColumns;
use crate::linalg::scores::{predict_classes, scores};
use crate::optim::softmax;
use crate::{Context, Data, Matrix, Result};

/// How a fit ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// At the optimum, to within the tolerance.
    Converged,
    /// Short of the optimum: at `max_iter`, or where rounding allowed no more progress.
    NotConverged,
    /// There is no optimum. A hyperplane separates some rows perfectly, and no penalty bounds the
    /// weights.
    Separable,
}

/// The result of [`fit`](super::fit()).
///
/// Its methods fail if `x` has the wrong number of features, or a value that is not finite.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// A row for each class. Two classes have one row, which scores the second.
    pub coefficients: Matrix<f64>,
    /// One for each row of weights.
    pub intercepts: Vec<f64>,
    /// The number of steps taken.
    pub n_iter: usize,
    /// How the fit ended.
    pub outcome: Outcome,
    /// The objective divided by the total sample weight, after each step.
    pub loss_curve: Vec<f64>,
}

impl Model {
    /// The model of all `n_features`, from this one of the `used` columns alone.
    pub(super) fn widened(self, used: &UsedColumns, n_features: usize) -> Result<Self> {
        let advice = "Use fewer classes or features.";
        let mut coefficients = Matrix::zeros(self.intercepts.len(), n_features, "coef_", advice)?;
        for (narrow, wide) in self.coefficients.view().rows().zip(coefficients.chunks_mut(1)) {
            used.scatter(narrow, wide);
        }
        Ok(Self { coefficients, ..self })
    }

    /// The scores x Wᵀ + b, with a column for each row of weights.
    pub fn decision_function(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        scores(x, self.coefficients.view(), &self.intercepts, ctx)
    }

    /// The most probable class of each row. A tie goes to the first.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        predict_classes(x, self.coefficients.view(), &self.intercepts, ctx)
    }

    /// The probabilities, with a column for each class.
    pub fn predict_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        softmax::probabilities(self.decision_function(x, ctx)?.view(), false, ctx)
    }
}

/// What a solver returns.
pub(super) struct Solution {
    /// The weights of the design matrix.
    pub weights: Vec<f64>,
    /// The objective after each step.
    pub loss_curve: Vec<f64>,
    pub outcome: Outcome,
}
