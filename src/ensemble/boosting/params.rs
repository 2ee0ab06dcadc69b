//! The settings of boosting, and their checks.

use super::histogram::HistogramParams;
use super::loss::Loss;
use crate::error::require;
use crate::tree::{self, Criterion, Method};
use crate::{Error, Result};

/// How each tree is grown.
#[derive(Debug, Clone, PartialEq)]
pub enum Grower {
    /// Newton trees on binned features, as in `HistGradientBoostingClassifier`.
    Histogram(HistogramParams),
    /// CART's trees, as in `GradientBoostingClassifier`. The criterion must be the squared error.
    Exact(tree::Params),
}

/// When to stop before the last stage. The loss on the validation rows is watched, or the training
/// loss if there are none.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EarlyStopping {
    /// The number of stages without improvement after which to stop, at least 1.
    pub n_iter_no_change: usize,
    /// The fall in the loss that counts as an improvement. It shrinks with targets in small units.
    pub tol: f64,
}

/// The settings of [`fit`](super::fit). The names and defaults are scikit-learn's.
#[derive(Debug, Clone)]
pub struct Params<'a> {
    /// What is minimised. Default: [`Loss::SquaredError`].
    pub loss: Loss<'a>,
    /// How the trees are grown. Default: from histograms, with the default settings.
    pub grower: Grower,
    /// What each tree is multiplied by, at least 0. Default: 0.1.
    pub learning_rate: f64,
    /// The most stages, at least 1. Default: 100.
    pub max_iter: usize,
    /// The fraction of the rows that each stage draws, above 0 and at most 1. Default: 1.
    pub subsample: f64,
    /// Default: `None`, to run every stage.
    pub early_stopping: Option<EarlyStopping>,
    /// Whether to keep a [`History`](super::History) even without early stopping. Default: no.
    pub records_losses: bool,
    /// The seed of the draws of rows and features. Default: 0.
    pub seed: u64,
}

impl Default for Params<'_> {
    fn default() -> Self {
        Self {
            loss: Loss::SquaredError,
            grower: Grower::Histogram(HistogramParams::default()),
            learning_rate: 0.1,
            max_iter: 100,
            subsample: 1.0,
            early_stopping: None,
            records_losses: false,
            seed: 0,
        }
    }
}

impl Params<'_> {
    /// Checks all but the settings of the trees, which their grower checks.
    pub(super) fn check(&self) -> Result<()> {
        self.loss.check()?;
        let rate = self.learning_rate;
        require(rate >= 0.0 && rate.is_finite(), "learning_rate", "finite and at least 0", rate)?;
        require(self.max_iter >= 1, "max_iter", "at least 1", 0)?;
        let fraction = self.subsample;
        require(fraction > 0.0 && fraction <= 1.0, "subsample", "above 0 and at most 1", fraction)?;
        if let Some(EarlyStopping { n_iter_no_change, tol }) = self.early_stopping {
            require(n_iter_no_change >= 1, "n_iter_no_change", "at least 1", 0)?;
            require(tol >= 0.0, "tol", "at least 0", tol)?;
        }

        let refusal = match &self.grower {
            Grower::Histogram(own) if own.is_monotonic() && self.loss.n_scores() > 1 => {
                "monotonic constraints are not supported for multiclass classification."
            }
            Grower::Exact(_) if matches!(self.loss, Loss::Custom(_)) => {
                "Only histogram trees take a custom loss."
            }
            Grower::Exact(own) if !own.monotonic.is_empty() => {
                "Only histogram trees take monotonic constraints in boosting."
            }
            Grower::Exact(own)
                if own.criterion != Criterion::SquaredError
                    || !matches!(own.method, Method::Best | Method::Random) =>
            {
                "The exact trees of boosting are CART's, by squared error."
            }
            _ => return Ok(()),
        };
        Err(Error::Input(refusal.into()))
    }
}
