//! Clustering.

pub mod hierarchy;
pub mod kmeans;
mod silhouette;

pub use crate::spatial::distances::Distances;
pub use silhouette::silhouettes;
