//! Decision trees: CART (Breiman and others, 1984), ID3 and C4.5 (Quinlan, 1986 and 1993).
//!
//! All are grown by Hunt's algorithm: a pure node is a leaf; any other chooses a test, and its rows
//! go on to its children. They differ in how the test is chosen. Splits are exact: each column is
//! ranked once, and no two different values ever share a rank. A level costs O(n d).
//!
//! NaN is a missing value. A categorical column holds codes from zero, and to a fitted tree any code
//! that it never saw is missing. A column of many levels is split only on evidence that they matter.
//!
//! ```
//! use mlrs::tree::{self, Params, Problem, Targets, Walker};
//! use mlrs::{Context, MatrixView};
//!
//! let x = MatrixView::new(&[1.0, 2.0, 8.0, 9.0], 4, 1)?.into();
//! let labels = MatrixView::new(&[0, 0, 1, 1], 4, 1)?;
//! let targets = Targets::Classes { labels, n_classes: &[2] };
//! let problem = Problem { x, n_levels: &[], targets, weights: None };
//! let tree = tree::fit(problem, &Params::default(), 0, Context::default())?;
//! let walker = Walker::new(&[&tree], Context::default())?;
//! assert_eq!(walker.winners(x, Context::default())?.values(), [0, 0, 1, 1]);
//! # Ok::<(), mlrs::Error>(())
//! ```

pub(crate) mod grow;
mod model;
mod prune;

pub use model::{Flat, Missing, Node, NodeTable, Test, Tree, Walker};
pub use prune::pruning_path;

use crate::data::Weights;
use crate::error::{finite_vector, require, same_size};
use crate::{Context, Data, Error, MatrixView, Result};
use grow::{Draft, Grower};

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
    /// Quantities.
    Values(MatrixView<'a, f64>),
}

/// Training data.
#[derive(Debug, Clone, Copy)]
pub struct Problem<'a> {
    /// The rows.
    pub x: Data<'a>,
    /// For each column, its number of categories, or `None` if it is numeric. Empty if all are.
    pub n_levels: &'a [Option<u32>],
    /// Their targets.
    pub targets: Targets<'a>,
    /// Their weights.
    pub weights: Option<&'a [f64]>,
}

/// The impurity of a node, averaged over the outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Criterion {
    /// 1 - Σ p².
    Gini,
    /// -Σ p log₂ p.
    Entropy,
    /// The mean squared difference from the mean.
    SquaredError,
    /// The mean absolute difference from the median.
    AbsoluteError,
    /// Half the mean Poisson deviance from the mean.
    Poisson,
}

/// How a node's test is chosen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    /// CART: the two-way split that lowers the impurity most.
    Best,
    /// The best of one random two-way split for each feature (Geurts, Ernst and Wehenkel, 2006).
    Random,
    /// The greatest information gain, with a branch for each category, and one for missing values.
    Id3,
    /// The greatest gain ratio. A row that lacks the value goes down every branch in part. Weights are
    /// numbers of cases, scaled up if need be until the mean row is one case.
    C45 {
        /// The level of the pessimistic error bound, which prunes more when lower. `None` does not prune.
        confidence: Option<f64>,
    },
}

/// The settings of [`fit`]. The names and defaults are scikit-learn's.
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// How tests are chosen.
    pub method: Method,
    /// It has to suit the targets. ID3 and C4.5 need [`Criterion::Entropy`].
    pub criterion: Criterion,
    /// The most tests on a path.
    pub max_depth: usize,
    /// A node with fewer rows is a leaf.
    pub min_samples_split: usize,
    /// The fewest rows in a leaf; for ID3 and C4.5, the least weight in two branches of a test.
    pub min_samples_leaf: usize,
    /// The least share of the weight in a leaf.
    pub min_weight_fraction_leaf: f64,
    /// The features drawn at a node. More are drawn while all those drawn are constant there.
    pub max_features: usize,
    /// If given, nodes are split best first, up to this many leaves.
    pub max_leaf_nodes: Option<usize>,
    /// The least fall in impurity, times the node's share of the weight, for which it is split.
    pub min_impurity_decrease: f64,
    /// The price of a leaf in cost-complexity pruning.
    pub ccp_alpha: f64,
    /// For each feature, 1 if the prediction (for two classes, the second's probability) may only
    /// rise with it, -1 if only fall, and else 0. Empty for no constraint.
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

/// Grows a tree. `seed` orders the features at each node, and of equally good splits the first in
/// that order wins, at its lowest threshold. ID3 and C4.5 take the features in their own order.
pub fn fit(problem: Problem, params: &Params, seed: u64, ctx: Context) -> Result<Tree> {
    let grower = Grower::new(problem, params, ctx.part(0.1))?;
    let weights = Weights::new(problem.weights, problem.x.n_rows())?;
    let weights = (0..problem.x.n_rows()).map(|row| weights.get(row));
    grower.grow(&mut Draft::new(), weights, seed, ctx.part(0.9))
}

impl Method {
    fn is_cart(self) -> bool {
        matches!(self, Self::Best | Self::Random)
    }
}

impl Criterion {
    fn classifies(self) -> bool {
        matches!(self, Self::Gini | Self::Entropy)
    }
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

    pub(crate) fn check(&self, n_rows: usize) -> Result<()> {
        let width = self.widths().iter().fold(0, |sum: usize, &width| sum.saturating_add(width));
        require(
            (1..=model::MOST_SLOTS).contains(&width),
            "the number of classes or outputs",
            "from 1 to 500,000",
            width,
        )?;
        match self {
            Self::Values(values) => {
                same_size("the length of y", values.n_rows(), n_rows)?;
                finite_vector("y", values.values())
            }
            Self::Classes { labels, n_classes } => {
                same_size("the length of y", labels.n_rows(), n_rows)?;
                same_size("the number of class counts", n_classes.len(), labels.n_cols())?;
                let fits = |row: &[u32]| {
                    row.iter().zip(*n_classes).all(|(&label, &k)| (label as usize) < k)
                };
                require(
                    labels.rows().all(fits),
                    "each label",
                    "below the number of classes",
                    "one that is not",
                )
            }
        }
    }
}

impl Params {
    pub(crate) fn check(&self, problem: Problem) -> Result<()> {
        let Problem { x, n_levels, targets, .. } = problem;
        let criterion = format!("{:?}", self.criterion);
        x.check_size()?;
        targets.check(x.n_rows())?;
        let weights = Weights::new(problem.weights, x.n_rows())?;
        if !n_levels.is_empty() {
            same_size("the number of column kinds", n_levels.len(), x.n_cols())?;
            require(
                !x.is_sparse(),
                "X",
                "dense if it has categorical features",
                "a sparse matrix",
            )?;
        }
        let classifies = matches!(targets, Targets::Classes { .. });
        require(
            classifies == self.criterion.classifies(),
            "criterion",
            "one for this kind of target",
            &criterion,
        )?;
        require(self.max_features > 0, "max_features", "at least 1", 0)?;
        require(self.ccp_alpha >= 0.0, "ccp_alpha", "at least 0", self.ccp_alpha)?;
        if matches!(self.method, Method::Id3 | Method::C45 { .. }) {
            require(
                self.criterion == Criterion::Entropy,
                "criterion",
                "Entropy for ID3 and C4.5",
                &criterion,
            )?;
            same_size("the number of outputs", targets.n_outputs(), 1)?;
        }
        if let Method::C45 { confidence: Some(level) } = self.method {
            require(level > 0.0 && level <= 0.5, "confidence", "above 0 and at most 0.5", level)?;
        }
        if let (Criterion::Poisson, Targets::Values(y)) = (self.criterion, targets) {
            let rows = y.rows().enumerate().filter(|&(row, _)| weights.get(row) > 0.0);
            let (least, greatest) = rows
                .flat_map(|(_, targets)| targets)
                .fold((0.0, 0.0), |(least, greatest), &y| (y.min(least), y.max(greatest)));
            if least < 0.0 {
                return refuse(
                    "Some value(s) of y are negative which is not allowed for Poisson regression.",
                );
            } else if greatest == 0.0 {
                return refuse(
                    "Sum of y is not positive which is necessary for Poisson regression.",
                );
            }
        }
        if self.monotonic.is_empty() {
            return Ok(());
        }
        same_size("the length of monotonic_cst", self.monotonic.len(), x.n_cols())?;
        match targets.widths()[..] {
            [_, _, ..] => {
                refuse("Monotonicity constraints are not supported with multiple outputs.")
            }
            [classes] if classes > 2 => {
                refuse("Monotonicity constraints are not supported with multiclass classification.")
            }
            _ if self
                .monotonic
                .iter()
                .zip(n_levels)
                .any(|(&sign, levels)| sign != 0 && levels.is_some()) =>
            {
                refuse("Categorical features cannot have monotonic constraints.")
            }
            _ => Ok(()),
        }
    }
}

fn refuse(why: &str) -> Result<()> {
    Err(Error::Input(why.into()))
}
