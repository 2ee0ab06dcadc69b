//! The settings of an isolation forest, its fit, and the fitted model.

use super::grow::{Problem, grow_trees};
use super::score::Scorer;
use super::subsample::Subsampling;
use crate::data::Weights;
use crate::rng::Rng;
use crate::tree::DecisionTree;
use crate::{Context, Data, Result, memory};

/// The settings of [`fit`]. The defaults are those of the paper and of scikit-learn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Params {
    /// The number of trees, at least 1. Default: 100.
    pub n_estimators: usize,
    /// The rows drawn for a tree, at least 1. The number of rows of positive weight caps it.
    /// Default: 256.
    pub max_samples: usize,
    /// The features drawn for a tree, from 1 to their number. Default: `None`, for all of them.
    pub max_features: Option<usize>,
    /// Whether rows are drawn with replacement. Default: `false`.
    pub bootstrap: bool,
    /// The seed of all random draws. Default: 0.
    pub seed: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self { n_estimators: 100, max_samples: 256, max_features: None, bootstrap: false, seed: 0 }
    }
}

/// A fitted isolation forest.
#[derive(Debug, Clone)]
pub struct IsolationForest {
    trees: Vec<DecisionTree>,
    scorer: Scorer,
}

/// Grows an isolation forest.
///
/// # Errors
/// If a parameter is out of range, the sizes in `problem` disagree, `x` holds an infinity, or a
/// weight or a category is not valid.
pub fn fit(problem: Problem, params: &Params, ctx: Context) -> Result<IsolationForest> {
    let n_rows = problem.x.n_rows();
    let weights = Weights::new(problem.weights, n_rows)?;
    let n_positive = (0..n_rows).filter(|&row| weights.get(row) > 0.0).count();
    let subsampling = Subsampling {
        n_draws: params.max_samples.min(n_positive),
        n_drawn_features: params.max_features.unwrap_or(problem.x.n_cols()),
        bootstrap: params.bootstrap,
    };

    let seeds = (0..params.n_estimators).map(|tree| Rng::derive_seed(params.seed, tree));
    let trees = grow_trees(problem, subsampling, &memory::collect(seeds)?, ctx)?;
    let scorer = Scorer::new(trees.iter().map(DecisionTree::tree), ctx)?;
    Ok(IsolationForest { trees, scorer })
}

impl IsolationForest {
    /// The trees. Each predicts a row's path length.
    pub fn trees(&self) -> &[DecisionTree] {
        &self.trees
    }

    /// For each row, the negative of the paper's anomaly score. It is from -1 to 0, and that of an
    /// outlier is well below -0.5.
    ///
    /// # Errors
    /// If `x` has no rows, has the wrong number of features, or holds an infinity.
    pub fn score_samples(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        self.scorer.score_samples(x, ctx)
    }
}
