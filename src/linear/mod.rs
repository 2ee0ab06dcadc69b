//! Linear models.

pub mod inference;
pub mod least_squares;
pub mod logistic;

pub use crate::linalg::scores::{scores, winners};
pub use crate::linalg::statistics::SufficientStatistics;
