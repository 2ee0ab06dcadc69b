//! Clustering.

mod distances;
pub mod hierarchy;
pub mod kmeans;
mod silhouette;

pub use distances::Distances;
pub use silhouette::silhouettes;
