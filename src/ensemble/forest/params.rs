//! The settings of a forest.

use crate::tree;

/// The settings of [`fit`](super::fit). The defaults are those of scikit-learn's
/// `RandomForestClassifier`.
///
/// For regression, set `tree.criterion`. For extremely randomised trees, set `tree.method` to
/// [`tree::Method::Random`] and `bootstrap` to `None`.
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The number of trees, at least 1. Default: 100.
    pub n_estimators: usize,
    /// The number of features drawn at a node, at least 1; `tree.max_features` caps it. Default:
    /// `None`, which is the square root of their number for classes, and all of them for values.
    pub max_features: Option<usize>,
    /// How each tree's rows are drawn. With `None`, every tree has all the rows at their weights.
    /// Default: a plain bootstrap sample.
    pub bootstrap: Option<Bootstrap>,
    /// The settings of each tree.
    pub tree: tree::Params,
    /// The seed of all random draws. Default: 0.
    pub seed: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            n_estimators: 100,
            max_features: None,
            bootstrap: Some(Bootstrap::default()),
            tree: tree::Params::default(),
            seed: 0,
        }
    }
}

/// How each tree's rows are drawn: with replacement, in proportion to their weights.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bootstrap {
    /// The number of draws, from 1 to 2^31 - 1. Default: `None`, for as many as there are rows of
    /// positive weight.
    pub max_samples: Option<usize>,
    /// Whether to reweight each tree's rows so that its classes weigh the same. Default: `false`.
    pub balances_classes: bool,
}

impl Bootstrap {
    /// The number of draws for a tree of `problem`.
    pub(super) fn n_draws(self, problem: tree::Problem) -> usize {
        let count_positive = |weights: &[f64]| weights.iter().filter(|&&w| w > 0.0).count();
        self.max_samples
            .unwrap_or_else(|| problem.weights.map_or(problem.x.n_rows(), count_positive))
    }
}
