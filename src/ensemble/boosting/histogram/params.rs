//! The settings of a histogram tree, and their checks.

use crate::error::{require, require_size};
use crate::{Error, Result};

/// Which features may appear together on a path from the root to a leaf.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Interactions {
    /// Any features, up to this many different ones, which is at least 1.
    AtMost(usize),
    /// The features of one of these groups. Those that are in no group form one more.
    Groups(Vec<Vec<usize>>),
}

/// How a histogram tree is grown. The names and defaults are scikit-learn's.
#[derive(Debug, Clone, PartialEq)]
pub struct HistogramParams {
    /// The most leaves, at least 2. Default: 31.
    pub max_leaf_nodes: usize,
    /// The most splits on a path, at least 1. Default: no limit.
    pub max_depth: usize,
    /// The fewest rows in a leaf, at least 1. Default: 20.
    pub min_samples_leaf: usize,
    /// λ in a leaf's value, -G / (H + λ), at least 0. Default: 0.
    pub l2_regularization: f64,
    /// The fraction of the features that each node draws, above 0 and at most 1. Default: 1.
    pub max_features: f64,
    /// The most bins of a numeric feature, from 2 to 255. Missing values have one more.
    /// Default: 255.
    pub max_bins: usize,
    /// For each feature, 1 if the score may only rise with it, -1 if it may only fall, and
    /// otherwise 0. Default: empty, for no constraint.
    pub monotonic: Vec<i8>,
    /// Which features may interact. Default: `None`, for all.
    pub interactions: Option<Interactions>,
}

impl Default for HistogramParams {
    fn default() -> Self {
        Self {
            max_leaf_nodes: 31,
            max_depth: usize::MAX,
            min_samples_leaf: 20,
            l2_regularization: 0.0,
            max_features: 1.0,
            max_bins: 255,
            monotonic: Vec::new(),
            interactions: None,
        }
    }
}

impl HistogramParams {
    /// Fails unless the settings are in range, and suit the features. `n_categories` is as in a
    /// `Problem`.
    pub(super) fn check(&self, n_features: usize, n_categories: &[Option<u32>]) -> Result<()> {
        require(self.max_leaf_nodes >= 2, "max_leaf_nodes", "at least 2", self.max_leaf_nodes)?;
        require(self.max_depth >= 1, "max_depth", "at least 1", 0)?;
        require(self.min_samples_leaf >= 1, "min_samples_leaf", "at least 1", 0)?;
        require((2..=255).contains(&self.max_bins), "max_bins", "from 2 to 255", self.max_bins)?;

        let l2 = self.l2_regularization;
        require(l2 >= 0.0 && l2.is_finite(), "l2_regularization", "finite and at least 0", l2)?;
        let fraction = self.max_features;
        let is_in_range = fraction > 0.0 && fraction <= 1.0;
        require(is_in_range, "max_features", "above 0 and at most 1", fraction)?;

        self.check_monotonic(n_features, n_categories)?;
        match &self.interactions {
            None => Ok(()),
            Some(Interactions::AtMost(count)) => {
                require(*count >= 1, "the number of features that interact", "at least 1", 0)
            }
            Some(Interactions::Groups(groups)) => groups.iter().flatten().try_for_each(|&index| {
                let name = "each index in interaction_cst";
                require(index < n_features, name, "below the number of features", index)
            }),
        }
    }

    fn check_monotonic(&self, n_features: usize, n_categories: &[Option<u32>]) -> Result<()> {
        if self.monotonic.is_empty() {
            return Ok(());
        }
        require_size("the length of monotonic_cst", self.monotonic.len(), n_features)?;
        let mut features = self.monotonic.iter().zip(n_categories);
        if features.any(|(&direction, n_categories)| direction != 0 && n_categories.is_some()) {
            let reason = "Categorical features cannot have monotonic constraints.";
            return Err(Error::Input(reason.into()));
        }
        Ok(())
    }

    /// Whether any feature has a monotonic constraint.
    pub(crate) fn is_monotonic(&self) -> bool {
        self.monotonic.iter().any(|&direction| direction != 0)
    }
}
