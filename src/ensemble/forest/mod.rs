//! Random forests (Breiman, 2001) and extremely randomised trees (Geurts, Ernst and Wehenkel,
//! 2006).
//!
//! A forest is the mean of many trees, each grown on its own bootstrap sample of the rows and with
//! its own draws of features. The data is ranked once for all the trees, and each level of each
//! tree then costs the rows times `max_features`. A bootstrap sample is a weight on each row, so no
//! row is copied, and it follows from the tree's seed alone, so it is never stored.
//!
//! ```
//! use mlrs::ensemble::forest::{self, Params};
//! use mlrs::tree::{Problem, Targets};
//! use mlrs::{Context, MatrixView};
//!
//! let x = MatrixView::new(&[1.0, 2.0, 3.0, 7.0, 8.0, 9.0], 6, 1)?.into();
//! let labels = MatrixView::new(&[0, 0, 0, 1, 1, 1], 6, 1)?;
//! let targets = Targets::Classes { labels, n_classes: &[2] };
//! let problem = Problem { x, n_categories: &[], targets, weights: None };
//! let ctx = Context::default();
//!
//! let forest = forest::fit(problem, &Params::default(), ctx)?;
//! assert_eq!(forest.predict_class(x, ctx)?.values(), [0, 0, 0, 1, 1, 1]);
//! assert!(forest.predict_proba(x, ctx)?.row(0)[0] > 0.8);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! # Files
//!
//! | file | job |
//! | --- | --- |
//! | `params`, `model` | the settings, and [`fit`] with the [`Forest`] that it returns |
//! | `bagging` | grows the trees in parallel, with the grower in `tree::grow` |
//! | `bootstrap` | draws each tree's bootstrap sample, or *bag* |
//! | `out_of_bag`, `permutation` | out-of-bag predictions, and permutation importance |
//! | `quantile` | conditional quantiles, from the training rows in each leaf |
//!
//! The Python forests do not use `model`. They keep their trees in a list that users may edit, so
//! their bindings call `bagging`, `out_of_bag` and `permutation` directly.

mod bagging;
mod bootstrap;
mod model;
mod out_of_bag;
mod params;
mod permutation;
mod quantile;

pub(crate) use bagging::grow_trees;
pub(crate) use bootstrap::Bags;
pub use model::{Forest, fit};
pub(crate) use out_of_bag::{grew_on_bags, oob_predictions};
pub use params::{Bootstrap, Params};
pub(crate) use permutation::oob_permutation_importances;
pub use quantile::QuantileForest;
pub(crate) use quantile::{LeafRows, LeafTargets};
