//! Principal component analysis: the orthogonal directions of largest variance, which are the
//! leading right singular vectors of the centred X.
//!
//! ```
//! use mlrs::decomposition::pca::{self, Components, Params};
//! use mlrs::{Context, Data, MatrixView};
//!
//! // Three points on a line, 5 apart.
//! let x = Data::from(MatrixView::new(&[0.0, 0.0, 3.0, 4.0, 6.0, 8.0], 3, 2)?);
//! let ctx = Context::default();
//!
//! let params = Params { n_components: Components::Count(1), ..Params::default() };
//! let model = pca::fit(x, &params, ctx)?;
//! let coordinates = model.transform::<f64>(x, ctx)?;
//! assert!((coordinates.row(2)[0] - 5.0).abs() < 1e-12);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! # Methods
//!
//! By default, [`fit`] takes the cheapest of these whose rounding error is small beside the
//! smallest variance kept. That variance then has nine correct digits, or four if X is `f32`.
//!
//! | method | for | multiply-adds |
//! | --- | --- | --- |
//! | eigenvectors of the d × d covariance | tall data | n d² / 2, in one pass |
//! | eigenvectors of the n × n Gram matrix of the rows | wide data | n² d |
//! | block Lanczos on X itself | a few components of large data | n d, some hundreds of times |
//! | the SVD of an R factor | all else | 2 n d², or n d² / 2 by way of the covariance |
//!
//! The result does not depend on a seed. The entry of largest magnitude in each component is
//! positive.

// `strategy` chooses among the `solvers`. Each gives `axes`, which `dimension` helps to cut down to
// a `model`. `projection` and `gaussian` apply the model. `uncentered` lets the same solvers
// serve the truncated SVD, `deflation` keeps the Lanczos solver accurate, and `sparse` keeps it
// cheap. `update` adds rows to a model that has no statistics.
mod axes;
mod basis;
mod deflation;
mod dimension;
mod few_rows;
mod gaussian;
mod model;
mod params;
mod passes;
mod projection;
mod range;
mod solvers;
mod sparse;
mod strategy;
mod uncentered;
mod update;

pub use model::Model;
pub use params::{Components, Params};
pub(crate) use projection::Projection;
pub(crate) use range::is_in_safe_range;
pub(super) use strategy::fit_about;
pub(crate) use strategy::fit_statistics_so_far;
pub use strategy::{fit, fit_statistics};
pub(crate) use update::Summary;
