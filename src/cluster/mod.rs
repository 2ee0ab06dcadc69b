//! Clustering: [`kmeans`], agglomerative clustering in [`hierarchy`], clustering by density in
//! [`dbscan`] and [`hdbscan`], and [`silhouettes`] for judging the result of any.

pub mod dbscan;
mod density;
pub mod hdbscan;
pub mod hierarchy;
pub mod kmeans;
mod silhouette;

pub use density::{NOISE, Samples};
pub use silhouette::silhouettes;

pub use crate::spatial::distances::Distances;
pub use crate::spatial::nearest::Algorithm;
