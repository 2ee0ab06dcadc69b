//! Clustering: [`kmeans`], agglomerative clustering in [`hierarchy`], and [`silhouettes`] for
//! judging the result of either.

pub mod hierarchy;
pub mod kmeans;
mod silhouette;

pub use silhouette::silhouettes;

pub use crate::spatial::distances::Distances;
