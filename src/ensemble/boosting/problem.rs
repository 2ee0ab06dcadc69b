//! The data that a model is boosted on.

use super::loss::Loss;
use crate::data::Weights;
use crate::error::{check_finite, require, require_size};
use crate::tree::check_column_kinds;
use crate::{Data, MatrixView, Result};

/// Rows and their targets.
#[derive(Debug, Clone, Copy)]
pub struct Dataset<'a> {
    /// The rows, dense or sparse. NaN is a missing value.
    pub x: Data<'a>,
    /// Each row's target, or the number of its class.
    pub y: &'a [f64],
    /// The rows' weights, which are finite, not negative and not all zero.
    pub weights: Option<&'a [f64]>,
    /// Another model's scores to start from, a row for each row of `x`. The boosted model then has
    /// base scores of zero, and predicts what is to be added to that model's.
    pub initial_scores: Option<MatrixView<'a, f64>>,
}

/// The rows on which the loss is watched.
#[derive(Debug, Clone, Copy)]
pub enum Validation<'a> {
    /// Some of the training rows, given by a weight for every one. Those that have a weight here
    /// should have none in training.
    HeldOut(&'a [f64]),
    /// Other rows.
    Rows(Dataset<'a>),
}

/// Training data.
#[derive(Debug, Clone, Copy)]
pub struct Problem<'a> {
    /// The rows that the trees are grown on.
    pub train: Dataset<'a>,
    /// For each column, its number of categories, or `None` if it is numeric. Empty if all are.
    /// The rows have to be dense if any column is categorical.
    pub n_categories: &'a [Option<u32>],
    /// The rows on which the loss is watched, if any.
    pub validation: Option<Validation<'a>>,
}

impl<'a> Dataset<'a> {
    /// Rows of equal weight.
    pub fn new(x: Data<'a>, y: &'a [f64]) -> Self {
        Self { x, y, weights: None, initial_scores: None }
    }

    fn check(&self, loss: Loss) -> Result<()> {
        self.x.check_size()?;
        let n_rows = self.x.n_rows();
        require_size("the length of y", self.y.len(), n_rows)?;
        loss.check_targets(self.y, Weights::new(self.weights, n_rows)?)?;
        if let Some(scores) = self.initial_scores {
            require_size("the number of rows of initial scores", scores.n_rows(), n_rows)?;
            require_size("a row's number of initial scores", scores.n_cols(), loss.n_scores())?;
            check_finite("the initial scores", scores.values())?;
        }
        Ok(())
    }
}

impl<'a> Problem<'a> {
    /// Numeric features, and no validation rows.
    pub fn new(train: Dataset<'a>) -> Self {
        Self { train, n_categories: &[], validation: None }
    }

    pub(super) fn check(&self, loss: Loss) -> Result<()> {
        let Dataset { x, y, initial_scores, .. } = self.train;
        self.train.check(loss)?;
        check_column_kinds(x, self.n_categories)?;

        match self.validation {
            None => Ok(()),
            Some(Validation::HeldOut(weights)) => {
                loss.check_targets(y, Weights::new(Some(weights), x.n_rows())?)
            }
            Some(Validation::Rows(rows)) => {
                require_size("the number of features of X_val", rows.x.n_cols(), x.n_cols())?;
                let agrees = rows.initial_scores.is_some() == initial_scores.is_some();
                require(agrees, "initial scores", "given for both sets of rows", "one set's")?;
                rows.check(loss)
            }
        }
    }
}
