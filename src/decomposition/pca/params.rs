//! The settings of PCA.

use crate::error::require;
use crate::{Error, Result};

/// How many components to keep.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Components {
    /// As many as there are rows or features, whichever is fewer.
    #[default]
    All,
    /// This many, which is no more than [`All`](Self::All) would keep.
    Count(usize),
    /// The fewest that explain at least this fraction of the variance, strictly between 0 and 1.
    VarianceFraction(f64),
    /// The most probable number under probabilistic PCA (Minka, 2000). It needs at least as many
    /// rows as features.
    Mle,
}

/// The settings of [`fit`](super::fit).
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Params {
    /// How many components to keep. Default [`Components::All`].
    pub n_components: Components,
    /// Whether the model scales each coordinate to unit variance. Default false.
    pub whiten: bool,
    /// Whether always to take a true SVD, and never form a Gram matrix. Default false.
    pub full_svd: bool,
}

impl Components {
    pub(super) fn check(self, n_samples: usize, n_features: usize) -> Result<()> {
        let max = n_samples.min(n_features);
        match self {
            Self::Count(k) if k > max => Err(Error::Input(format!(
                "n_components={k} must be between 0 and min(n_samples, n_features)={max}."
            ))),
            Self::Mle if n_samples < n_features => {
                let why = "n_components='mle' is only supported if n_samples >= n_features.";
                Err(Error::Input(why.into()))
            }
            Self::VarianceFraction(fraction) => {
                let is_valid = 0.0 < fraction && fraction < 1.0;
                require(is_valid, "n_components", "between 0 and 1", fraction)
            }
            _ => Ok(()),
        }
    }

    /// The number, if it was given outright.
    pub(super) fn fixed_count(self) -> Option<usize> {
        if let Self::Count(k) = self { Some(k) } else { None }
    }
}
