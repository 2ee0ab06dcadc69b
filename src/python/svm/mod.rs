//! Bindings for support vector machines.

mod kernel;
mod linear;

#[pyo3::pymodule(submodule, name = "svm")]
pub(super) mod module {
    #[pymodule_export]
    use super::kernel::{
        class_scores, decision_values, fit_svc, fit_svr, predict_classes, probabilities,
        scaled_gamma,
    };
    #[pymodule_export]
    use super::linear::fit_linear_svc;
}
