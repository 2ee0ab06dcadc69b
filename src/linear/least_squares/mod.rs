//! Least squares and ridge regression. For each target, [`fit`] minimises
//!
//! ```text
//! Σ weight (y - x·β - b)² + α ‖β‖²
//! ```
//!
//! and if there are several minimisers, returns the β of minimum norm. [`Params`] lists the
//! settings with their defaults and ranges.
//!
//! ```
//! use mlrs::linear::least_squares::{self, Params};
//! use mlrs::{Context, MatrixView};
//!
//! let x = MatrixView::new(&[0.0, 1.0, 2.0], 3, 1)?;
//! let y = MatrixView::new(&[1.0, 3.0, 5.0], 3, 1)?;
//! let ctx = Context::default();
//!
//! let model = least_squares::fit(x.into(), y, None, &Params::default(), ctx)?;
//! let predictions = model.predict(MatrixView::new(&[10.0], 1, 1)?.into(), ctx)?;
//! assert!((predictions.row(0)[0] - 21.0).abs() < 1e-12);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! # Methods
//!
//! One rule holds for every direct method: **the residual is never worse than that of a plain SVD
//! on scaled columns.** The faster methods go first. Each checks its own answer, and the SVD is the
//! fallback when a check fails.
//!
//! | method | for | multiply-adds |
//! | --- | --- | --- |
//! | the normal equation, with iterative refinement | tall data | n d² / 2 |
//! | the same in mixed precision | tall `f32` data | the same, in `f32` |
//! | the dual normal equation | wide data | n² d / 2 |
//! | the SVD of an R factor | ill conditioned data | 2 n d² |
//! | block principal pivoting | β ≥ 0 | a few Cholesky factorisations |
//! | Lawson and Hanson's active set method | β ≥ 0, if that fails | an R factor, and O(d²) a step |
//! | conjugate gradients | sparse data too large for the above | twice the nonzeros, each step |
//!
//! To choose α, use [`leave_one_out`] or [`fit_folds`].

// `strategy` chooses among the methods. The direct ones (`normal_equation`, `mixed_precision`,
// `dual`, `svd`, `pivoting` and `nonnegative`) each solve a `problem`, with help from `refine`,
// `repeats`, `min_norm` and `doubtful`. The others are `interpolate` and those under `iterative`.
mod doubtful;
mod dual;
mod interpolate;
mod iterative;
mod min_norm;
mod mixed_precision;
mod model;
mod nonnegative;
mod normal_equation;
mod params;
mod pivoting;
mod problem;
mod refine;
mod repeats;
mod residuals;
mod ridge_cv;
mod strategy;
mod svd;

pub use model::Model;
pub use params::{Params, Solver};
pub use problem::singular_values;
pub(super) use problem::{DirectSolver, Problem};
pub(super) use residuals::{DoubleDouble, ResidualSums};
pub use ridge_cv::{LeaveOneOut, fit_folds, leave_one_out};
pub use strategy::{fit, fit_statistics};
pub(super) use svd::ScaledSvd;
