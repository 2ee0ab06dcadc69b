//! Gradient boosting (Friedman, 2001 and 2002).
//!
//! A model's *score* for a row is a base score plus a sum of small trees. Each stage computes the
//! gradient of the loss at the present scores, grows a tree (one for each class, if there are
//! several) that steps against it, and adds that tree shrunk by the learning rate.
//!
//! There are two [`Grower`]s, which share all else. Histogram trees take a Newton step on binned
//! features, and are the faster. Exact trees are CART's, fitted to the negative gradient.
//!
//! ```
//! use mlrs::ensemble::boosting::{self, Dataset, Loss, Params, Problem};
//! use mlrs::{Context, MatrixView};
//!
//! let values = Vec::from_iter((0..100).map(f64::from));
//! let y = Vec::from_iter(values.iter().map(|&value| f64::from(value >= 40.0)));
//! let x = MatrixView::new(&values, 100, 1)?.into();
//! let ctx = Context::default();
//!
//! let params = Params { loss: Loss::LogLoss { n_classes: 2 }, ..Params::default() };
//! let model = boosting::fit(Problem::new(Dataset::new(x, &y)), &params, ctx)?;
//! assert_eq!(model.predict_class(x, ctx)?[39..41], [0, 1]);
//! assert!(model.predict_proba(x, ctx)?.row(0)[0] > 0.99);
//! # Ok::<(), mlrs::Error>(())
//! ```

mod bag;
mod baseline;
mod booster;
mod exact;
mod fit;
mod gradients;
mod histogram;
mod kernels;
mod leaf_values;
mod loss;
mod model;
mod params;
pub(crate) mod partitioned;
mod problem;
mod quantile;
mod query;
mod scores;
mod stopping;

pub use fit::fit;
pub(crate) use fit::{Progress, Start, Verdict, fit_observed};
pub use histogram::{HistogramParams, Interactions};
pub use loss::{CustomLoss, Evaluation, Link, Loss, LossFunction};
pub use model::{History, Model};
pub(crate) use model::{ensemble_of, feature_importances};
pub use params::{EarlyStopping, Grower, Params};
pub use problem::{Dataset, Problem, Validation};
