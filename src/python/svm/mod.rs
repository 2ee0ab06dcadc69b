//! Bindings for support vector machines.
//!
//! `kernel` serves the kernel machines, even with a linear kernel. `linear` fits `LinearSVC` and
//! `LinearSVR`, which predict as any linear model does, through `python/linear/scores.rs`.

mod kernel;
mod linear;

#[pyo3::pymodule(submodule, name = "svm")]
pub(super) mod module {
    #[pymodule_export]
    use super::kernel::{
        class_scores, decision_values, fit_nu_svc, fit_nu_svr, fit_one_class, fit_svc, fit_svr,
        predict_classes, probabilities, scaled_gamma,
    };
    #[pymodule_export]
    use super::linear::{fit_linear_svc, fit_linear_svr};
}
