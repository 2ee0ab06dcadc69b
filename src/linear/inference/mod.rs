//! Standard errors, tests and confidence intervals for the coefficients of an unpenalised fit.
//!
//! [`of_least_squares`] gives t tests, and [`of_logistic`] Wald tests. Both hold only at a unique
//! optimum. So each finds the optimum afresh, and refuses a model that is not at it. The
//! [`Summary`] also has measures of fit, and an [`IntervalModel`] for new rows.
//!
//! ```
//! use mlrs::linear::inference::{self, FittedModel, Params};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 1.0, 2.0, 3.0], 4, 1)?);
//! let y = MatrixView::new(&[0.0, 2.0, 1.0, 3.0], 4, 1)?;
//! let coefficients = MatrixView::new(&[0.8], 1, 1)?;
//! let model = FittedModel { coefficients, intercepts: Some(&[0.3]), epsilon: f64::EPSILON };
//!
//! let params = Params::default();
//! let summary = inference::of_least_squares(model, x, y, None, params, Context::default())?;
//! assert!((summary.coefficients[1].p_value - 0.2).abs() < 1e-9);
//! # Ok::<(), mlrs::Error>(())
//! ```

mod intervals;
mod least_squares;
mod logistic;
mod sandwich;
mod summary;

pub use intervals::{IntervalModel, Prediction};
pub use least_squares::of_least_squares;
pub use logistic::of_logistic;
pub use summary::{Coefficient, Covariance, FittedModel, Params, Summary};
