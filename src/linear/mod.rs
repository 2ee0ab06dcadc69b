//! Linear models, whose scores are X Wᵀ + b.
//!
//! - [`least_squares`]: ordinary least squares, ridge and non-negative least squares.
//! - [`elastic_net`]: the lasso and the elastic net, their paths and cross-validation.
//! - [`logistic`]: logistic regression, binary and multinomial.
//! - [`inference`]: standard errors, tests and confidence intervals for either.
//! - [`SufficientStatistics`]: a summary of rows, for fitting least squares or PCA in batches.

pub mod elastic_net;
mod equal_rows;
mod fold;
pub mod inference;
pub mod least_squares;
pub mod logistic;

pub(crate) use crate::linalg::scores::{predict_classes, scores};
pub use crate::linalg::statistics::SufficientStatistics;
pub use fold::Fold;
