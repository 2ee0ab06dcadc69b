//! The sufficient statistics that least squares and PCA keep between batches.

use pyo3::prelude::*;

use super::convert::{Array, owned_matrix};
use crate::Matrix;
use crate::linalg::statistics;

/// The fields of [`statistics::SufficientStatistics`], as Python holds and saves them.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SufficientStatistics {
    n_samples: usize,
    total_weight: f64,
    n_features: usize,
    input_epsilon: f64,
    origin: Array<f64>,
    mean_offset: Array<f64>,
    #[pyo3(from_py_with = copy_matrix)]
    scatter: Matrix<f64>,
    gram_errors: Option<Array<f64>>,
}

fn copy_matrix(array: &Bound<PyAny>) -> PyResult<Matrix<f64>> {
    owned_matrix(&array.extract()?)
}

impl SufficientStatistics {
    /// Fails unless the fields agree with each other, since they may come from a model file.
    pub fn checked(self) -> PyResult<statistics::SufficientStatistics> {
        let statistics = statistics::SufficientStatistics {
            n_samples: self.n_samples,
            total_weight: self.total_weight,
            n_features: self.n_features,
            input_epsilon: self.input_epsilon,
            origin: self.origin.0,
            mean_offset: self.mean_offset.0,
            scatter: self.scatter,
            gram_errors: self.gram_errors.map(|errors| errors.0),
        };
        statistics.check()?;
        Ok(statistics)
    }
}

impl From<statistics::SufficientStatistics> for SufficientStatistics {
    fn from(statistics: statistics::SufficientStatistics) -> Self {
        Self {
            n_samples: statistics.n_samples,
            total_weight: statistics.total_weight,
            n_features: statistics.n_features,
            input_epsilon: statistics.input_epsilon,
            origin: Array(statistics.origin),
            mean_offset: Array(statistics.mean_offset),
            scatter: statistics.scatter,
            gram_errors: statistics.gram_errors.map(Array),
        }
    }
}
