//! The lasso and the elastic net: at one penalty, along a path, or cross-validated.
//!
//! With sample weights s, the objective is
//! Σ s (y - x·w - b)² / (2 Σ s) + alpha l1_ratio |w|₁ + ½ alpha (1 - l1_ratio) |w|².
//!
//! ```
//! use mlrs::linear::elastic_net::{self, Params};
//! use mlrs::{Context, MatrixView};
//!
//! let x = MatrixView::new(&[-1.0, 1.0], 2, 1)?;
//! let y = MatrixView::new(&[-2.0, 2.0], 2, 1)?;
//! let params = Params::default();
//! let model = elastic_net::fit(x.into(), y, None, 0.5, None, &params, Context::default())?;
//! assert!((model.coefficients.row(0)[0] - 1.5).abs() < 1e-9);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! | file | job |
//! | --- | --- |
//! | `params`, `model` | what goes in, and what comes out |
//! | `sample` | the data, and a weighted subset of its rows |
//! | `gram`, `columns` | the loss for coordinate descent, on tall data and on wide data |
//! | `factored` | the solver for data whose Gram matrix has lost its digits |
//! | `solver` | the choice among those three, for each penalty of a path |
//! | `fit`, `cross_validation`, `multi_task` | the entry points |

mod columns;
mod cross_validation;
mod factored;
mod fit;
mod gram;
mod model;
mod multi_task;
mod params;
mod sample;
mod solver;

pub use cross_validation::{CrossValidation, cross_validate};
pub use fit::{fit, path};
pub use model::Model;
pub use multi_task::multi_task_path;
pub use params::{Alphas, Params};
