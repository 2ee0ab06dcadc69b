//! Distances between rows, and the structures that search them.
//!
//! | module | job |
//! | --- | --- |
//! | [`metric`] | the metrics, and the *reduced* distances that searches compare |
//! | [`boolean`], [`termwise`] | the metrics that are no function of the differences alone |
//! | [`row_map`] | maps that turn the Mahalanobis and correlation distances into others |
//! | [`points`] | rows as the points that a metric compares |
//! | [`pairwise`] | tables of distances between two sets of rows |
//! | [`distances`] | the distances within one set of rows, computed or precomputed |
//! | [`kd_tree`] | the KD-tree, and its branch-and-bound traversal |
//! | [`nearest`] | exact k-nearest and radius searches, by the tree or by brute force |
//! | [`cells`] | the rows in small groups, for searches among the rows themselves |
//! | [`core_distances`] | the distance from each row to its k-th nearest |
//! | [`spanning_tree`] | minimum spanning trees |
//! | [`union_find`] | disjoint sets |

pub(crate) mod boolean;
pub(crate) mod cells;
pub(crate) mod core_distances;
pub(crate) mod distances;
pub(crate) mod kd_tree;
pub(crate) mod metric;
#[cfg(test)]
pub(crate) mod naive;
pub(crate) mod nearest;
pub(crate) mod pairwise;
pub(crate) mod points;
pub(crate) mod row_map;
pub(crate) mod spanning_tree;
mod termwise;
pub(crate) mod union_find;
