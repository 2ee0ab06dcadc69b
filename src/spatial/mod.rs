//! Distances between rows, and the structures that search them.

pub(crate) mod distances;
pub(crate) mod kd_tree;
pub(crate) mod metric;
pub(crate) mod pairwise;
