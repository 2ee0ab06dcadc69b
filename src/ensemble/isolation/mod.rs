//! Isolation forests (Liu, Ting and Zhou, 2008, "Isolation forest").
//!
//! Random splits separate an outlier from the other rows sooner than they do an ordinary row. So
//! each tree splits a small subsample at random, and a row's anomaly score falls as its mean path
//! length in the trees rises. A tree of m rows costs O(m log m) to grow, whatever the size of the
//! data, and a row costs O(log m) in it to score.
//!
//! The trees are ordinary regression trees, whose leaves hold path lengths. Whatever reads a forest
//! can therefore read these.
//!
//! ```
//! use mlrs::ensemble::isolation::{self, Params, Problem};
//! use mlrs::{Context, MatrixView};
//!
//! let x = MatrixView::new(&[1.0, 1.1, 1.2, 1.3, 1.4, 9.0], 6, 1)?.into();
//! let problem = Problem { x, n_categories: &[], weights: None };
//! let ctx = Context::default();
//!
//! let scores = isolation::fit(problem, &Params::default(), ctx)?.score_samples(x, ctx)?;
//! assert!(scores[5] < -0.7 && scores[2] > -0.5);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! # Files
//!
//! | file | job |
//! | --- | --- |
//! | `model` | the settings, and [`fit`] with the [`IsolationForest`] that it returns |
//! | `subsample` | draws each tree's rows and features |
//! | `grow`, `split` | grows the trees, and draws the split of a node |
//! | `score` | path lengths, and the scores that follow from them |

mod grow;
mod model;
mod score;
mod split;
mod subsample;

pub use grow::Problem;
pub(crate) use grow::grow_trees;
pub use model::{IsolationForest, Params, fit};
pub(crate) use score::Scorer;
pub(crate) use subsample::{Subsampler, Subsampling};
