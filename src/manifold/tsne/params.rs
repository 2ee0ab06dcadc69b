//! The settings of t-SNE.

use crate::error::require;
use crate::{Error, Metric, Result, WeightedMetric};

/// How the gradient is computed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    /// From nearest neighbours and a tree (van der Maaten, 2014), in at most three dimensions.
    BarnesHut {
        /// A cell counts as one body only if its side is at most this fraction of its distance.
        /// From 0 to 1.
        angle: f64,
    },
    /// From all pairs, in any number of dimensions.
    Exact,
}

/// The settings of [`fit`](super::fit).
#[derive(Debug, Clone, Copy)]
pub struct Params<'a> {
    /// The dimension of the embedding. Default 2.
    pub n_components: usize,
    /// The effective number of neighbours of a row, below the number of rows. Default 30.
    pub perplexity: f64,
    /// The distance between rows, or `None` if X is a square table of distances. Default Euclidean.
    pub metric: Option<WeightedMetric<'a>>,
    /// Default Barnes-Hut, with an angle of 0.5.
    pub method: Method,
    /// The factor on the attraction during the first 250 steps, at least 1. Default 12.
    pub early_exaggeration: f64,
    /// The default, `None`, is n / (4 × `early_exaggeration`) and at least 50 (Belkina and others,
    /// 2019).
    pub learning_rate: Option<f64>,
    /// The most steps, at least 1. Default 1000.
    pub max_iter: usize,
    /// Descent stops after more steps than this without a lower divergence. Default 300.
    pub n_iter_without_progress: usize,
    /// Descent stops when the norm of the gradient is at most this. Default 1e-7.
    pub min_grad_norm: f64,
    /// The seed of a random start. Default 0.
    pub seed: u64,
}

impl Default for Params<'_> {
    fn default() -> Self {
        Self {
            n_components: 2,
            perplexity: 30.0,
            metric: Some(WeightedMetric { metric: Metric::Euclidean, weights: None }),
            method: Method::BarnesHut { angle: 0.5 },
            early_exaggeration: 12.0,
            learning_rate: None,
            max_iter: 1000,
            n_iter_without_progress: 300,
            min_grad_norm: 1e-7,
            seed: 0,
        }
    }
}

impl Method {
    pub(super) fn check(self, n_components: usize) -> Result<()> {
        require(n_components >= 1, "n_components", "at least 1", n_components)?;
        let Self::BarnesHut { angle } = self else { return Ok(()) };
        if n_components > 3 {
            return Err(Error::Input(format!(
                "'n_components' should be inferior to 4 for Barnes-Hut, and is {n_components}. \
                 The exact method takes any number."
            )));
        }
        require((0.0..=1.0).contains(&angle), "angle", "between 0 and 1", angle)
    }
}

impl Params<'_> {
    pub(super) fn check(&self, n_samples: usize) -> Result<()> {
        let Self { perplexity, early_exaggeration, max_iter, .. } = *self;
        if n_samples < 2 {
            let why = format!("t-SNE needs at least 2 rows, and X has {n_samples} sample.");
            return Err(Error::Input(why));
        }
        require(perplexity > 0.0, "perplexity", "above 0", perplexity)?;
        if perplexity >= n_samples as f64 {
            return Err(Error::Input(format!(
                "perplexity ({perplexity}) must be less than n_samples ({n_samples})."
            )));
        }
        require(early_exaggeration >= 1.0, "early_exaggeration", "at least 1", early_exaggeration)?;
        let learning_rate = self.learning_rate_for(n_samples);
        require(learning_rate > 0.0, "learning_rate", "above 0", learning_rate)?;
        require(max_iter >= 1, "max_iter", "at least 1", max_iter)?;
        self.method.check(self.n_components)
    }

    pub(super) fn learning_rate_for(&self, n_samples: usize) -> f64 {
        let automatic = (n_samples as f64 / self.early_exaggeration / 4.0).max(50.0);
        self.learning_rate.unwrap_or(automatic)
    }
}
