//! Bindings for linear models.

mod inference;
mod least_squares;
mod logistic;
mod scores;
mod statistics;

#[pyo3::pymodule(submodule, name = "linear")]
pub(super) mod module {
    #[pymodule_export]
    use super::inference::{least_squares_summary, logistic_summary};
    #[pymodule_export]
    use super::least_squares::{least_squares_fit, least_squares_singular, least_squares_solve};
    #[pymodule_export]
    use super::logistic::{logistic_answer, logistic_fit, logistic_fit_parts, logistic_survey};
    #[pymodule_export]
    use super::scores::{linear_probabilities, linear_scores, linear_winners};
    #[pymodule_export]
    use super::statistics::{scatter_merge, scatter_of, scatter_of_collinear};
}
