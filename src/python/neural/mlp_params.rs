//! The training data and the parameters of a perceptron, as Python passes them.

use pyo3::prelude::*;

use super::layers::InputScale;
use crate::neural::Activation;
use crate::neural::mlp::{
    self, Dataset, Optimiser, Schedule, Solver, Stochastic, Targets, Validation,
};
use crate::python::convert::{
    NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values,
};
use crate::python::error::unknown_option;

/// A borrowed [`Dataset`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct DatasetArrays<'py> {
    x: NumpyData<'py>,
    y: TargetArray<'py>,
    weights: Option<NumpyVector<'py, f64>>,
    /// Whether numeric targets are counts, which have the Poisson loss.
    is_poisson: bool,
}

/// The kind of target follows from the array's dtype and number of dimensions.
#[derive(FromPyObject)]
enum TargetArray<'py> {
    Classes(NumpyVector<'py, u32>),
    Multilabel(NumpyMatrix<'py, u32>),
    Numbers(NumpyMatrix<'py, f64>),
}

impl DatasetArrays<'_> {
    pub fn dataset(&self) -> PyResult<Dataset<'_>> {
        let Self { x, y, weights, is_poisson } = self;
        let targets = match y {
            TargetArray::Classes(labels) => Targets::Classes(values(labels)?),
            TargetArray::Multilabel(labels) => Targets::Multilabel(matrix(labels)?),
            TargetArray::Numbers(y) if *is_poisson => Targets::Counts(matrix(y)?),
            TargetArray::Numbers(y) => Targets::Values(matrix(y)?),
        };
        Ok(Dataset { x: x.data()?, targets, weights: optional_values(weights)? })
    }
}

/// The parameters of training, under the names that the estimators use.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct MlpParams<'py> {
    activation: Activation,
    alpha: f64,
    pub input_scale: InputScale,
    solver: String,
    tol: f64,
    max_iter: usize,
    max_fun: usize,
    learning_rate: String,
    learning_rate_init: f64,
    power_t: f64,
    momentum: f64,
    nesterovs_momentum: bool,
    beta_1: f64,
    beta_2: f64,
    epsilon: f64,
    batch_size: usize,
    shuffle: bool,
    dropout: f64,
    n_iter_no_change: usize,
    early_stopping: bool,
    validation_fraction: f64,
    /// The weights by which held-out rows are scored, which leave out the class weights.
    score_weights: Option<NumpyVector<'py, f64>>,
    validation: Option<DatasetArrays<'py>>,
}

impl MlpParams<'_> {
    pub fn to_core(&self) -> PyResult<mlp::Params<'_>> {
        let Self { activation, alpha, tol, max_iter, momentum, beta_1, beta_2, epsilon, .. } =
            *self;
        let schedule = match self.learning_rate.as_str() {
            "invscaling" => Schedule::InverseScaling(self.power_t),
            "adaptive" => Schedule::Adaptive,
            _ => Schedule::Constant,
        };
        let held_out = Validation::HeldOut {
            fraction: self.validation_fraction,
            weights: optional_values(&self.score_weights)?,
        };
        let given = self.validation.as_ref().map(DatasetArrays::dataset).transpose()?;
        let stochastic = |optimiser| {
            Solver::Stochastic(Stochastic {
                optimiser,
                learning_rate: self.learning_rate_init,
                batch_size: self.batch_size,
                shuffle: self.shuffle,
                dropout: self.dropout,
                n_iter_no_change: self.n_iter_no_change,
                validation: given
                    .map(Validation::Given)
                    .or(self.early_stopping.then_some(held_out)),
                early_stopping: self.early_stopping,
            })
        };
        let solver = match self.solver.as_str() {
            "adam" => stochastic(Optimiser::Adam { beta_1, beta_2, epsilon }),
            "sgd" => stochastic(Optimiser::Momentum {
                momentum,
                nesterov: self.nesterovs_momentum,
                schedule,
            }),
            "lbfgs" => Solver::Lbfgs { max_evaluations: self.max_fun },
            other => Err(unknown_option("solver", other))?,
        };
        // The training state fixes the sizes of the layers and the seed.
        Ok(mlp::Params { activation, alpha, solver, tol, max_iter, ..Default::default() })
    }
}
