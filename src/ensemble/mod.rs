//! Ensembles of trees.

pub mod boosting;
pub mod forest;
pub mod isolation;
