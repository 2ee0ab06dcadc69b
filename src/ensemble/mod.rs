//! Ensembles of trees.

pub mod forest;
