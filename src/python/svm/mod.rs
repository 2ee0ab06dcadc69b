//! Bindings for support vector machines.
//!
//! `kernel` serves `SVC` and `SVR`, even with a linear kernel, and `linear` fits `LinearSVC`. That
//! predicts as any linear model does, through `python/linear/scores.rs`.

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
