//! Bindings for linear models.
//!
//! `least_squares` and `logistic` fit rows in memory, and `partitions` fits logistic regression for
//! Dask. `statistics` summarises batches of rows, and `inference` gives standard errors. `scores`
//! predicts for every linear model, `LinearSVC` included. `cross_validation` compares the
//! penalties of ridge and logistic regression.

mod cross_validation;
mod elastic_net;
mod inference;
mod least_squares;
mod logistic;
mod partitions;
mod scores;
mod statistics;

#[pyo3::pymodule(submodule, name = "linear")]
pub(super) mod module {
    #[pymodule_export]
    use super::cross_validation::{cross_validate_logistic, fit_ridge_folds, ridge_leave_one_out};
    #[pymodule_export]
    use super::elastic_net::{cross_validate_elastic_net, elastic_net_path, fit_elastic_net};
    #[pymodule_export]
    use super::inference::{least_squares_summary, logistic_summary, predict_intervals};
    #[pymodule_export]
    use super::least_squares::{
        fit_least_squares, fit_least_squares_to_statistics, singular_values,
    };
    #[pymodule_export]
    use super::logistic::fit_logistic;
    #[pymodule_export]
    use super::partitions::{answer_query, fit_logistic_to_partitions, survey_partition};
    #[pymodule_export]
    use super::scores::{compute_scores, log_probabilities, predict_classes, probabilities};
    #[pymodule_export]
    use super::statistics::{assume_collinear, compute_statistics, merge_statistics};
}
