//! The extension module `mlrs._core`: it borrows arrays, releases the GIL and maps errors.
//! Defaults and messages for people belong to the Python layer, and the maths to the rest of the
//! crate.

mod convert;
mod error;
mod forest;
mod hierarchy;
mod kmeans;
mod linear;
mod neighbors;
mod runner;
mod svm;
mod tree;

use pyo3::prelude::*;

/// The instruction set in use.
#[pyfunction]
fn simd_level() -> &'static str {
    crate::simd::level_name()
}

/// The threads that this process may use.
#[pyfunction]
fn available_threads() -> usize {
    crate::available_threads()
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::forest::{forest_bags, forest_fit, forest_importances, forest_out_of_bag};
    #[pymodule_export]
    use super::hierarchy::{linkage_cut, linkage_fit, silhouettes};
    #[pymodule_export]
    use super::kmeans::{
        kmeans_fit, kmeans_predict, kmeans_score, kmeans_transform, minibatch_fit, minibatch_step,
    };
    #[pymodule_export]
    use super::linear::linear_scores;
    #[pymodule_export]
    use super::neighbors::{NeighborIndex, neighbor_means, neighbor_shares, neighbor_winners};
    #[pymodule_export]
    use super::svm::{
        linear_svc_fit, scaled_gamma, svc_fit, svm_evaluate, svm_predict, svm_weights, svr_fit,
    };
    #[pymodule_export]
    use super::tree::{Predictor, Tree, tree_fit};
    #[pymodule_export]
    use super::{available_threads, simd_level};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
