//! Decision trees: CART (Breiman and others, 1984), ID3 and C4.5 (Quinlan, 1986 and 1993).
//!
//! All are grown by Hunt's algorithm: a pure node is a leaf; any other chooses a split, and its
//! rows go on to its children. They differ in how the split is chosen. Splits are exact: each
//! column is ranked once, and no two different values ever share a rank. A level of the tree costs
//! O(n d).
//!
//! NaN is a missing value. A categorical column holds codes from zero, and to a fitted tree any
//! code that it never saw is missing. A column of many categories is split only on evidence that
//! they matter.
//!
//! [`fit`] returns a [`DecisionTree`], which is a [`model::Tree`] and the [`Criterion`] that it was
//! grown by. The [`model`] module is the part that knows no criterion: it has the nodes, a builder,
//! and prediction with any ensemble of trees.
//!
//! ```
//! use mlrs::tree::{self, Params, Problem, Targets};
//! use mlrs::{Context, MatrixView};
//!
//! let x = MatrixView::new(&[1.0, 2.0, 8.0, 9.0], 4, 1)?.into();
//! let labels = MatrixView::new(&[0, 0, 1, 1], 4, 1)?;
//! let targets = Targets::Classes { labels, n_classes: &[2] };
//! let problem = Problem { x, n_categories: &[], targets, weights: None };
//! let ctx = Context::default();
//!
//! let model = tree::fit(problem, &Params::default(), 0, ctx)?;
//! assert_eq!(model.predict_class(x, ctx)?.values(), [0, 0, 1, 1]);
//! assert_eq!(model.predict_proba(x, ctx)?.row(0), [1.0, 0.0]);
//! assert_eq!(model.tree().n_nodes(), 3);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! # Files
//!
//! | file | job |
//! | --- | --- |
//! | `problem`, `params`, `criterion` | the training data, the settings and the impurity measures |
//! | `grow/` | growing a tree, and the split searches |
//! | `prune/` | cost-complexity and pessimistic pruning |
//! | `model/` | the nodes, their builder, ensembles and the predictor |
//! | `decision_tree` | a fitted tree with its criterion, from which impurities follow |
//! | `means` | the inner nodes of a regression tree, from its leaves |
//! | `paths`, `ancestry` | the nodes that rows pass through |
//! | `supervised` | the `predict` and `predict_proba` that a tree and a forest have in common |
//! | `flat` | a tree as flat arrays, for model files |
//! | `linked` | a tree that another library has grown |

mod ancestry;
mod criterion;
mod decision_tree;
mod flat;
pub(crate) mod grow;
mod linked;
mod means;
pub mod model;
mod params;
mod paths;
mod problem;
mod prune;
pub(crate) mod supervised;

pub use criterion::Criterion;
pub use decision_tree::DecisionTree;
pub(crate) use decision_tree::{DecisionTreeBuilder, mean_importances};
pub use flat::Flat;
pub use linked::Linked;
pub use params::{Method, Params};
pub(crate) use paths::decision_paths;
pub(crate) use problem::check_column_kinds;
pub use problem::{Problem, Targets};
pub use prune::{PruningPath, pruning_path};

use crate::data::Weights;
use crate::{Context, Result};
use grow::Grower;

/// The rough fraction of a fit that goes into ranking the columns. It only paces the progress
/// shown.
const RANKING_FRACTION: f64 = 0.1;

/// Grows a tree, choosing at each node the split that most lowers the weighted impurity of its
/// rows.
///
/// `seed` orders the features at each node, and of equally good splits the first in that order
/// wins, at its lowest threshold. ID3 and C4.5 take the features in their own order.
///
/// # Errors
/// If a parameter is out of range or does not suit the targets, if the sizes in `problem` disagree,
/// if `x` holds an infinity, or if a target or a weight is not valid.
pub fn fit(problem: Problem, params: &Params, seed: u64, ctx: Context) -> Result<DecisionTree> {
    let grower = Grower::new(problem, params, 1, ctx.subtask(RANKING_FRACTION))?;
    let n_rows = problem.x.n_rows();
    let weights = Weights::new(problem.weights, n_rows)?;
    let weights = (0..n_rows).map(|row| weights.get(row));
    grower.grow(&mut grower.builder(), weights, seed, ctx.subtask(1.0 - RANKING_FRACTION))
}
