//! Bindings for support vector machines.

mod kernel;
mod linear;

#[pyo3::pymodule(submodule, name = "svm")]
pub(super) mod module {
    #[pymodule_export]
    use super::kernel::{scaled_gamma, svc_fit, svm_evaluate, svm_predict, svr_fit};
    #[pymodule_export]
    use super::linear::linear_svc_fit;
}
