//! Bindings for clustering.

mod density;
mod hierarchy;
mod kmeans;
mod minibatch;
mod partitioned;

#[pyo3::pymodule(submodule, name = "cluster")]
pub(super) mod module {
    #[pymodule_export]
    use super::density::{dbscan_fit, hdbscan_cut, hdbscan_fit, hdbscan_predict};
    #[pymodule_export]
    use super::hierarchy::{linkage_cut, linkage_cut_at_height, linkage_fit, silhouettes};
    #[pymodule_export]
    use super::kmeans::{kmeans_fit, kmeans_predict, kmeans_score, kmeans_transform};
    #[pymodule_export]
    use super::minibatch::{minibatch_fit, minibatch_step};
    #[pymodule_export]
    use super::partitioned::{kmeans_answer, kmeans_fit_partitions, kmeans_merge_answers};
}
