//! The losses that boosting minimises, as functions of a row's target y and score s.

use std::fmt;

use crate::data::Weights;
use crate::error::{check_finite, require, require_size};
use crate::{Error, MatrixView, Result};

/// What turns scores into predictions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// The score is the prediction.
    Identity,
    /// The score is the logarithm of the prediction.
    Log,
    /// One score is the log-odds of the second class. Several are the logarithms of the classes'
    /// probabilities, up to a constant.
    Logit,
    /// The score is half the log-odds of the second class.
    HalfLogit,
}

/// A loss. A classifier's targets are the numbers of its classes, from zero.
#[derive(Debug, Clone, Copy)]
pub enum Loss<'a> {
    /// (y - s)² / 2.
    SquaredError,
    /// |y - s|.
    AbsoluteError,
    /// The pinball loss of this quantile, which is between 0 and 1.
    Quantile(f64),
    /// Huber's loss. At each stage it turns from squared to absolute at this quantile of |y - s|.
    Huber(f64),
    /// eˢ - y s, for y of at least 0.
    Poisson,
    /// s + y e⁻ˢ, for positive y.
    Gamma,
    /// The negative log-likelihood. Two classes have one score, and more have one each.
    LogLoss {
        /// The number of classes, at least 2.
        n_classes: usize,
    },
    /// AdaBoost's loss for two classes: e⁻ˢ for the second, and eˢ for the first.
    Exponential,
    /// A loss of the caller's own. Only histogram trees take one.
    Custom(CustomLoss<'a>),
}

/// A loss that is given by its derivatives.
#[derive(Clone, Copy)]
pub struct CustomLoss<'a> {
    /// The number of scores that a row has.
    pub n_scores: usize,
    /// What the scores mean.
    pub link: Link,
    /// Evaluates the loss, without weights, on targets and a matrix with a row for each score and
    /// a column for each target. It is called on the thread that fits.
    pub function: &'a LossFunction<'a>,
}

/// The function of a [`CustomLoss`].
pub type LossFunction<'a> = dyn Fn(&[f64], MatrixView<f64>) -> Result<Evaluation> + Sync + 'a;

/// What a [`CustomLoss`] returns.
#[derive(Debug, Clone, PartialEq)]
pub struct Evaluation {
    /// The first derivative in each score, laid out as the scores are.
    pub gradients: Vec<f64>,
    /// The second derivatives likewise, none of which is negative.
    pub hessians: Vec<f64>,
    /// Each row's loss. It is needed only to record the losses and to stop early.
    pub losses: Option<Vec<f64>>,
}

impl fmt::Debug for CustomLoss<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("CustomLoss");
        fields.field("n_scores", &self.n_scores).field("link", &self.link).finish_non_exhaustive()
    }
}

impl CustomLoss<'_> {
    /// Calls the function, and checks the sizes of what it returns.
    pub(super) fn evaluate(&self, y: &[f64], scores: MatrixView<f64>) -> Result<Evaluation> {
        let found = (self.function)(y, scores)?;
        let len = scores.values().len();
        require_size("the number of gradients that the loss returned", found.gradients.len(), len)?;
        require_size("the number of Hessians that the loss returned", found.hessians.len(), len)?;
        if let Some(losses) = &found.losses {
            require_size("the number of losses that the loss returned", losses.len(), y.len())?;
        }
        Ok(found)
    }
}

impl Loss<'_> {
    /// The number of scores that a row has, which is the number of trees in a stage.
    pub fn n_scores(&self) -> usize {
        match *self {
            Self::LogLoss { n_classes: n_classes @ 3.. } => n_classes,
            Self::Custom(custom) => custom.n_scores,
            _ => 1,
        }
    }

    /// What the scores mean.
    pub fn link(&self) -> Link {
        match self {
            Self::Poisson | Self::Gamma => Link::Log,
            Self::LogLoss { .. } => Link::Logit,
            Self::Exponential => Link::HalfLogit,
            Self::Custom(custom) => custom.link,
            _ => Link::Identity,
        }
    }

    /// For a loss of y - s alone, the power of a factor on those by which it grows.
    pub(super) fn degree(&self) -> Option<i32> {
        match self {
            Self::SquaredError | Self::Huber(_) => Some(2),
            Self::AbsoluteError | Self::Quantile(_) => Some(1),
            _ => None,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        match *self {
            Self::Quantile(level) | Self::Huber(level) => {
                require(level > 0.0 && level < 1.0, "quantile", "between 0 and 1", level)
            }
            Self::LogLoss { n_classes } => {
                require(n_classes >= 2, "the number of classes", "at least 2", n_classes)
            }
            Self::Custom(CustomLoss { n_scores, link, .. }) => {
                let is_valid = n_scores == 1 || n_scores > 1 && link == Link::Logit;
                require(is_valid, "n_scores", "1, or more with the logit link", n_scores)
            }
            _ => Ok(()),
        }
    }

    /// Fails unless the targets are finite, and those of positive weight are in the loss's domain.
    pub(super) fn check_targets(&self, y: &[f64], weights: Weights) -> Result<()> {
        check_finite("y", y)?;
        let mut used = (0..y.len()).filter(|&row| weights.get(row) > 0.0).map(|row| y[row]);
        let are_classes = |n_classes: usize| {
            let is_class =
                |&label: &f64| label < n_classes as f64 && f64::from(label as u32) == label;
            y.iter().all(is_class)
        };
        let (is_valid, reason) = match *self {
            Self::Poisson => (used.all(|y| y >= 0.0), POISSON_DOMAIN),
            Self::Gamma => (used.all(|y| y > 0.0), "loss='gamma' requires strictly positive y."),
            Self::LogLoss { n_classes } => (are_classes(n_classes), CLASS_DOMAIN),
            Self::Exponential => (are_classes(2), CLASS_DOMAIN),
            _ => return Ok(()),
        };
        if is_valid { Ok(()) } else { Err(Error::Input(reason.into())) }
    }
}

pub(super) const POISSON_DOMAIN: &str = "loss='poisson' requires non-negative y and sum(y) > 0.";
const CLASS_DOMAIN: &str = "Each label must be a whole number from 0, below the number of classes.";
