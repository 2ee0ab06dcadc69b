//! The training data of a tree or a forest.

use super::model::Outputs;
use crate::data::Weights;
use crate::error::{check_finite, require, require_size};
use crate::{Data, MatrixView, Result};

/// What a tree is to predict: a column for each output.
#[derive(Debug, Clone, Copy)]
pub enum Targets<'a> {
    /// Classes numbered from zero.
    Classes {
        /// Each row's classes.
        labels: MatrixView<'a, u32>,
        /// How many classes each output has.
        n_classes: &'a [usize],
    },
    /// Finite numbers.
    Values(MatrixView<'a, f64>),
}

/// Training data.
#[derive(Debug, Clone, Copy)]
pub struct Problem<'a> {
    /// The rows. They have to be dense if any column is categorical.
    pub x: Data<'a>,
    /// For each column, its number of categories, or `None` if it is numeric. Empty if all are.
    pub n_categories: &'a [Option<u32>],
    /// The rows' targets.
    pub targets: Targets<'a>,
    /// The rows' weights, which are finite, not negative and not all zero.
    pub weights: Option<&'a [f64]>,
}

impl Targets<'_> {
    /// The number of outputs.
    pub fn n_outputs(&self) -> usize {
        match self {
            Self::Classes { labels, .. } => labels.n_cols(),
            Self::Values(values) => values.n_cols(),
        }
    }

    /// For each output, how many numbers a prediction has: its classes, or 1.
    pub(crate) fn widths(&self) -> Vec<usize> {
        match self {
            Self::Classes { n_classes, .. } => n_classes.to_vec(),
            Self::Values(values) => vec![1; values.n_cols()],
        }
    }

    /// What a tree that is fitted to these targets predicts.
    pub(crate) fn outputs(&self) -> Result<Outputs> {
        match self {
            Self::Classes { n_classes, .. } => Outputs::classes(n_classes),
            Self::Values(values) => Outputs::values(values.n_cols()),
        }
    }

    /// Fails unless these are valid targets for `n_rows` rows.
    pub(crate) fn check(&self, n_rows: usize) -> Result<()> {
        self.outputs()?;
        match self {
            Self::Values(values) => {
                require_size("the length of y", values.n_rows(), n_rows)?;
                check_finite("y", values.values())
            }
            Self::Classes { labels, n_classes } => {
                require_size("the length of y", labels.n_rows(), n_rows)?;
                require_size("the number of class counts", n_classes.len(), labels.n_cols())?;

                let is_in_range = |(&label, &count): (&u32, &usize)| (label as usize) < count;
                let are_valid =
                    labels.rows().all(|row| row.iter().zip(*n_classes).all(is_in_range));
                require(are_valid, "each label", "below the number of classes", "one that is not")
            }
        }
    }
}

impl Problem<'_> {
    /// Fails unless the sizes agree, and the targets and weights are valid. The values of `x` are
    /// checked as they are ranked.
    pub(super) fn check(&self) -> Result<()> {
        let x = self.x;
        x.check_size()?;
        self.targets.check(x.n_rows())?;
        Weights::new(self.weights, x.n_rows())?;
        check_column_kinds(x, self.n_categories)
    }
}

/// Fails unless `n_categories` is empty, or has an entry for each column of a dense `x`.
pub(crate) fn check_column_kinds(x: Data, n_categories: &[Option<u32>]) -> Result<()> {
    if n_categories.is_empty() {
        return Ok(());
    }
    require_size("the number of column kinds", n_categories.len(), x.n_cols())?;
    require(!x.is_sparse(), "X", "dense if it has categorical features", "a sparse matrix")
}
