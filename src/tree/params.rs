//! The settings of a tree, and their checks.

use super::criterion::Criterion;
use super::problem::{Problem, Targets};
use crate::error::{require, require_size};
use crate::{Error, MatrixView, Result};

/// How a node's split is chosen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    /// CART: the binary split that lowers the impurity most.
    Best,
    /// The best of one random binary split for each feature (Geurts, Ernst and Wehenkel, 2006).
    Random,
    /// The largest information gain, with a child for each category, and one for missing values.
    Id3,
    /// The largest gain ratio. A row that lacks the value goes to every child in part. Weights are
    /// numbers of cases, scaled up if need be until the mean row is one case.
    C45 {
        /// The level of the pessimistic error bound, above 0 and at most 0.5. A lower one prunes
        /// more, and `None` does not prune.
        confidence: Option<f64>,
    },
}

impl Method {
    /// Whether every split is binary, and no row is shared among children.
    pub(super) fn is_cart(self) -> bool {
        matches!(self, Self::Best | Self::Random)
    }
}

/// The settings of [`fit`](super::fit). The names and defaults are scikit-learn's.
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// How splits are chosen. Default: [`Method::Best`].
    pub method: Method,
    /// The impurity, which has to suit the targets. ID3 and C4.5 need [`Criterion::Entropy`].
    /// Default: [`Criterion::Gini`].
    pub criterion: Criterion,
    /// The most splits on a path. Default: no limit.
    pub max_depth: usize,
    /// A node with fewer rows than this is a leaf. Default: 2.
    pub min_samples_split: usize,
    /// The fewest rows in a leaf, at least 1. For ID3 and C4.5 it is the weight that two children
    /// of a split must have, and may be 0. Default: 1.
    pub min_samples_leaf: usize,
    /// The smallest fraction of the total weight in a leaf, from 0 to 0.5. Default: 0.
    pub min_weight_fraction_leaf: f64,
    /// The number of features drawn at a node, at least 1. More are drawn while all those drawn are
    /// constant there. Default: all.
    pub max_features: usize,
    /// If given, nodes are split best first, up to this many leaves. Default: `None`.
    pub max_leaf_nodes: Option<usize>,
    /// A node is split only if its decrease in impurity, times its fraction of the total weight, is
    /// at least this, which is at least 0. Default: 0.
    pub min_impurity_decrease: f64,
    /// The price of a leaf in cost-complexity pruning, at least 0. Default: 0, which does not
    /// prune.
    pub ccp_alpha: f64,
    /// For each feature, 1 if the prediction (for two classes, the second's probability) may only
    /// rise with it, -1 if it may only fall, and otherwise 0. Default: empty, for no constraint.
    pub monotonic: Vec<i8>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            method: Method::Best,
            criterion: Criterion::Gini,
            max_depth: usize::MAX,
            min_samples_split: 2,
            min_samples_leaf: 1,
            min_weight_fraction_leaf: 0.0,
            max_features: usize::MAX,
            max_leaf_nodes: None,
            min_impurity_decrease: 0.0,
            ccp_alpha: 0.0,
            monotonic: Vec::new(),
        }
    }
}

impl Params {
    /// Fails unless `problem` is valid, and the settings are in range and suit it.
    pub(super) fn check(&self, problem: Problem) -> Result<()> {
        problem.check()?;
        self.check_ranges()?;
        self.check_criterion(problem)?;
        self.check_monotonic(problem)
    }

    fn check_ranges(&self) -> Result<()> {
        require(self.max_features > 0, "max_features", "at least 1", 0)?;
        require(self.ccp_alpha >= 0.0, "ccp_alpha", "at least 0", self.ccp_alpha)?;

        let fraction = self.min_weight_fraction_leaf;
        let is_in_range = (0.0..=0.5).contains(&fraction);
        require(is_in_range, "min_weight_fraction_leaf", "from 0 to 0.5", fraction)?;

        let decrease = self.min_impurity_decrease;
        require(decrease >= 0.0, "min_impurity_decrease", "at least 0", decrease)?;

        match self.method {
            Method::Best | Method::Random => {
                require(self.min_samples_leaf > 0, "min_samples_leaf", "at least 1", 0)
            }
            Method::C45 { confidence: Some(level) } => {
                require(level > 0.0 && level <= 0.5, "confidence", "above 0 and at most 0.5", level)
            }
            Method::Id3 | Method::C45 { confidence: None } => Ok(()),
        }
    }

    fn check_criterion(&self, Problem { targets, weights, .. }: Problem) -> Result<()> {
        let name = format!("{:?}", self.criterion);
        let suits_targets =
            self.criterion.classifies() == matches!(targets, Targets::Classes { .. });
        require(suits_targets, "criterion", "one for this kind of target", &name)?;

        if !self.method.is_cart() {
            let is_entropy = self.criterion == Criterion::Entropy;
            require(is_entropy, "criterion", "Entropy for ID3 and C4.5", &name)?;
            require_size("the number of outputs", targets.n_outputs(), 1)?;
        }
        match targets {
            Targets::Values(y) if self.criterion == Criterion::Poisson => check_counts(y, weights),
            _ => Ok(()),
        }
    }

    fn check_monotonic(&self, Problem { x, n_categories, targets, .. }: Problem) -> Result<()> {
        if self.monotonic.is_empty() {
            return Ok(());
        }
        require_size("the length of monotonic_cst", self.monotonic.len(), x.n_cols())?;

        let mut features = self.monotonic.iter().zip(n_categories);
        if targets.n_outputs() > 1 {
            refuse("Monotonicity constraints are not supported with multiple outputs.")
        } else if targets.widths()[0] > 2 {
            refuse("Monotonicity constraints are not supported with multiclass classification.")
        } else if features
            .any(|(&direction, n_categories)| direction != 0 && n_categories.is_some())
        {
            refuse("Categorical features cannot have monotonic constraints.")
        } else if !self.method.is_cart() {
            refuse("Monotonicity constraints are not supported with ID3 and C4.5.")
        } else {
            Ok(())
        }
    }
}

/// Fails unless the rows of positive weight are valid targets for Poisson regression.
fn check_counts(y: MatrixView<f64>, weights: Option<&[f64]>) -> Result<()> {
    let has_weight = |row: usize| weights.is_none_or(|weights| weights[row] > 0.0);
    let mut counts = (0..y.n_rows()).filter(|&row| has_weight(row)).flat_map(|row| y.row(row));

    if counts.clone().any(|&count| count < 0.0) {
        refuse("Some value(s) of y are negative which is not allowed for Poisson regression.")
    } else if counts.all(|&count| count == 0.0) {
        refuse("Sum of y is not positive which is necessary for Poisson regression.")
    } else {
        Ok(())
    }
}

fn refuse(reason: &str) -> Result<()> {
    Err(Error::Input(reason.into()))
}
