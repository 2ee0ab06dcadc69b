//! The extension module `mlrs._core`: it borrows arrays, releases the GIL and maps errors.
//! Defaults and messages for people belong to the Python layer, and the maths to the rest of the
//! crate.

mod bayes;
mod cells;
mod convert;
mod decomposition;
mod ensemble;
mod error;
mod hierarchy;
mod inference;
mod kmeans;
mod least_squares;
mod linear;
mod linear_svc;
mod logistic;
mod neighbors;
mod neural;
mod runner;
mod statistics;
mod svm;
mod tree;

use std::collections::HashMap;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::data::Weights;
use crate::{Context, Data, Error, Rows};
use convert::{NumpyData, NumpyVector, optional_values};
use runner::Runner;

/// The instruction set in use.
#[pyfunction]
fn simd_level() -> &'static str {
    crate::simd::level_name()
}

/// The cores that this process may use, lowered by the variables of an `environment`.
#[pyfunction]
fn threads_under(environment: HashMap<String, String>) -> usize {
    crate::parallel::threads_for_environment(|name| environment.get(name).cloned())
}

/// threadpoolctl recognises a loaded library by a symbol that it exports.
#[allow(unsafe_code)]
// SAFETY: no other library has a symbol of this name.
#[unsafe(no_mangle)]
extern "C" fn mlrs_threadpoolctl_marker() {}

/// A copy of the transpose. That of an array in Fortran order has the array's rows in C order.
#[pyfunction]
fn transposed<'py>(py: Python<'py>, x: NumpyData, runner: Runner) -> PyResult<Bound<'py, PyAny>> {
    match x.data()? {
        Data::F32(Rows::Dense(x)) => {
            runner.run(py, |ctx| x.par_transposed(ctx))?.into_bound_py_any(py)
        }
        Data::F64(Rows::Dense(x)) => {
            runner.run(py, |ctx| x.par_transposed(ctx))?.into_bound_py_any(py)
        }
        _ => Err(PyTypeError::new_err("expected a dense array")),
    }
}

/// Whether no value is NaN or infinite.
#[pyfunction]
fn all_finite(py: Python, x: NumpyData, runner: Runner) -> PyResult<bool> {
    let x = x.data()?;
    let is_brief = x.n_rows() * x.row_cost() < 10_000;
    runner.run_unless_brief(py, is_brief, |ctx| match x.check_finite("X", ctx) {
        Err(Error::NotFinite { .. }) => Ok(false),
        checked => checked.map(|()| true),
    })
}

/// Fails at an infinite value, or a weight that is not valid.
#[pyfunction]
fn check_rows(x: NumpyData, weights: Option<NumpyVector<f64>>) -> PyResult<()> {
    let x = x.data()?;
    x.check_allowing_nan(Context::with_threads(1))?;
    Ok(Weights::allowing_all_zero(optional_values(&weights)?, x.n_rows()).map(drop)?)
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::bayes::{
        aode_fit, aode_joint, bayes_log_shares, bayes_posteriors, bayes_winners,
        bernoulli_log_probabilities, category_joint, category_levels, category_statistics,
        complement_weights, count_joint, count_statistics, gaussian_fit, gaussian_joint,
        gaussian_merge, gaussian_statistics,
    };
    #[pymodule_export]
    use super::cells::{cells_as_numbers, cells_factorize, cells_parse};
    #[pymodule_export]
    use super::decomposition::{
        pca_covariance, pca_fit, pca_log_densities, pca_solve, pca_transform,
    };
    #[pymodule_export]
    use super::ensemble::{
        forest_bags, forest_fit, forest_grew_on, forest_importances, forest_out_of_bag,
    };
    #[pymodule_export]
    use super::hierarchy::{linkage_cut, linkage_cut_at_height, linkage_fit, silhouettes};
    #[pymodule_export]
    use super::inference::{least_squares_summary, logistic_summary};
    #[pymodule_export]
    use super::kmeans::{
        kmeans_answer, kmeans_fit, kmeans_fit_partitions, kmeans_merge_answers, kmeans_predict,
        kmeans_score, kmeans_transform, minibatch_fit, minibatch_step,
    };
    #[pymodule_export]
    use super::least_squares::{least_squares_fit, least_squares_singular, least_squares_solve};
    #[pymodule_export]
    use super::linear::{linear_probabilities, linear_scores, linear_winners};
    #[pymodule_export]
    use super::linear_svc::linear_svc_fit;
    #[pymodule_export]
    use super::logistic::{logistic_answer, logistic_fit, logistic_fit_parts, logistic_survey};
    #[pymodule_export]
    use super::neighbors::{NeighborIndex, neighbor_means, neighbor_shares, neighbor_winners};
    #[pymodule_export]
    use super::neural::{
        belief_generate, belief_pretrain, belief_wake_sleep, is_in_unit_range, mlp_fit, mlp_new,
        network_forward, rbm_fit, rbm_gibbs, rbm_new, rbm_score,
    };
    #[pymodule_export]
    use super::statistics::{scatter_merge, scatter_of, scatter_of_collinear};
    #[pymodule_export]
    use super::svm::{scaled_gamma, svc_fit, svm_evaluate, svm_predict, svr_fit};
    #[pymodule_export]
    use super::tree::{Predictor, Tree, tree_fit};
    #[pymodule_export]
    use super::{all_finite, check_rows, simd_level, threads_under, transposed};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    /// Sets the headroom aside while there is address space to spare.
    #[pymodule_init]
    fn init(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        Ok(crate::memory::check_headroom()?)
    }
}
