//! Training data for a perceptron: rows, their targets and their weights.

use crate::data::Weights;
use crate::error::{require, require_size};
use crate::{Context, Data, Error, MatrixView, Result, memory};

/// The targets. Their kind decides the loss, and the meaning of the network's outputs.
#[derive(Debug, Clone, Copy)]
pub enum Targets<'a> {
    /// A class for each row, numbered from zero. The loss is the cross-entropy of a softmax. With
    /// two classes there is one output, which is the log-odds of the second.
    Classes(&'a [u32]),
    /// 0 or 1 for each row and label. The loss is the sum of the labels' cross-entropies.
    Multilabel(MatrixView<'a, u32>),
    /// A real value for each row and output. The loss is half the squared error.
    Values(MatrixView<'a, f64>),
    /// A value of at least 0 for each row and output. The loss is half the Poisson deviance, and an
    /// output is the logarithm of the mean.
    Counts(MatrixView<'a, f64>),
}

impl Targets<'_> {
    /// The number of outputs that a new network needs for these targets.
    pub(super) fn n_outputs(self) -> usize {
        match self {
            Self::Classes(labels) => {
                let n_classes = labels.iter().max().map_or(0, |&last| last as usize + 1);
                if n_classes > 2 { n_classes } else { 1 }
            }
            Self::Multilabel(labels) => labels.n_cols(),
            Self::Values(y) | Self::Counts(y) => y.n_cols(),
        }
    }

    /// What the loss is divided by when it is reported. A squared error is optimised as a sum over
    /// the outputs, but reported as their mean.
    pub(super) fn reported_loss_divisor(self) -> f64 {
        if let Self::Values(y) = self { y.n_cols() as f64 } else { 1.0 }
    }

    /// Fails unless these are valid targets for `n_rows` rows and a network with `n_outputs`.
    fn check(self, n_rows: usize, n_outputs: usize, ctx: Context) -> Result<()> {
        let (found_rows, found_outputs) = match self {
            Self::Classes(labels) => {
                check_labels(labels, n_outputs.max(2))?;
                (labels.len(), n_outputs)
            }
            Self::Multilabel(labels) => {
                check_labels(labels.values(), 2)?;
                (labels.n_rows(), labels.n_cols())
            }
            Self::Counts(y) if y.values().iter().any(|&y| y < 0.0) => {
                let message =
                    "Some value(s) of y are negative, which the Poisson loss does not allow.";
                return Err(Error::Input(message.into()));
            }
            Self::Values(y) | Self::Counts(y) => {
                Data::from(y).check_finite("y", ctx)?;
                (y.n_rows(), y.n_cols())
            }
        };
        require_size("the length of y", found_rows, n_rows)?;
        require_size("the number of outputs of y", found_outputs, n_outputs)
    }
}

fn check_labels(labels: &[u32], n_classes: usize) -> Result<()> {
    let max = labels.iter().copied().max().unwrap_or(0);
    require((max as usize) < n_classes, "a label", "one that the network has an output for", max)
}

/// Rows with their targets.
#[derive(Debug, Clone, Copy)]
pub struct Dataset<'a> {
    /// The rows.
    pub x: Data<'a>,
    /// Their targets.
    pub targets: Targets<'a>,
    /// Their sample weights, which are all 1 if this is `None`.
    pub weights: Option<&'a [f64]>,
}

impl Dataset<'_> {
    /// Fails unless this is valid data for a network with `n_outputs`.
    pub(super) fn check(&self, n_outputs: usize, ctx: Context) -> Result<()> {
        self.x.check_finite("X", ctx)?;
        Weights::new(self.weights, self.x.n_rows())?;
        self.targets.check(self.x.n_rows(), n_outputs, ctx)
    }

    #[inline(always)]
    pub(super) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub(super) fn total_weight(&self, rows: &[u32]) -> f64 {
        rows.iter().map(|&row| self.weight(row as usize)).sum()
    }

    /// The rows whose weight is not zero.
    pub(super) fn weighted_rows(&self) -> Result<Vec<u32>> {
        memory::collect((0..self.x.n_rows() as u32).filter(|&i| self.weight(i as usize) > 0.0))
    }
}
