//! K-means: `k` centres that minimise the weighted sum of each row's cost at its nearest centre.
//!
//! The method is Lloyd's (1982): assign each row to its nearest centre, move each centre to the
//! middle of its rows, and repeat. An iteration costs O(n k d) at worst. Distance bounds skip most
//! of that and filters in low precision speed up the rest, but neither changes an assignment: a
//! row goes to the centre that is nearest in `f64`, and on a tie to the one of lowest index.
//!
//! | metric | cost of a row | centre |
//! | --- | --- | --- |
//! | Euclidean | Σ (x - c)² | mean |
//! | Manhattan | Σ \|x - c\| | median |
//! | Minkowski, finite p > 0 | Σ \|x - c\|^p | minimiser; for p < 1, no worse than the last |
//! | cosine | 1 - cos | mean of the unit rows, scaled to unit norm |
//! | Chebyshev, and Minkowski with p < 0 | the distance | mean, so the cost need not fall |
//!
//! [`minibatch`] trades a somewhat higher cost for steps that do not grow with the data.
//!
//! ```
//! use mlrs::cluster::kmeans::{self, Params};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let ctx = Context::default();
//! let x = Data::from(MatrixView::new(&[0.0, 2.0, 100.0, 102.0], 4, 1)?);
//! let model = kmeans::fit(x, None, &Params::new(2), ctx)?;
//! assert_eq!(model.inertia, 4.0);
//!
//! let queries = Data::from(MatrixView::new(&[5.0, 90.0], 2, 1)?);
//! assert_eq!(model.predict(queries, ctx)?, [model.labels[0], model.labels[3]]);
//! # Ok::<(), mlrs::Error>(())
//! ```

// To read the code, start at `fit`, which runs `seeding` and then `lloyd` for each restart.
// `lloyd` is written over a trait, which `local` implements for rows in this process's memory,
// `wide` for sparse ones with many columns, and `partitioned` for rows that are held elsewhere.
// `assign` decides which rows need a search, `search` finds their nearest centres, and `means` and
// `minimizers` move the centres. `sparse` has the search and the means that skip zeros, and
// `narrowed` drops empty columns before a fit. `predict` serves new rows, through `one_pass` where
// the centres are few or the rows sparse.

mod assign;
mod batch_step;
mod cost;
mod fit;
mod lloyd;
mod local;
mod means;
mod membership;
pub mod minibatch;
mod minimizers;
mod model;
mod narrowed;
mod one_pass;
mod params;
pub(crate) mod partitioned;
mod plus_plus;
mod points;
pub(crate) mod predict;
mod problem;
mod ranking;
mod running_means;
mod search;
mod seeding;
mod sparse;
#[cfg(test)]
mod testing;
mod wide;

pub use fit::fit;
pub use model::Model;
pub use params::{Init, Params};
