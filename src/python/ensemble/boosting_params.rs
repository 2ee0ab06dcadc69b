//! The training data and the parameters of boosting, as Python passes them.

use pyo3::prelude::*;

use crate::Result;
use crate::ensemble::boosting::{
    CustomLoss, Dataset, EarlyStopping, Grower, HistogramParams, Interactions, Link, Loss, Params,
    Problem, Validation,
};
use crate::python::convert::{
    NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values,
};
use crate::python::error::unknown_option;
use crate::python::tree::TreeParams;

/// The arrays of a [`Dataset`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct BoostingDataset<'py> {
    x: NumpyData<'py>,
    y: NumpyVector<'py, f64>,
    weights: Option<NumpyVector<'py, f64>>,
    initial_scores: Option<NumpyMatrix<'py, f64>>,
}

impl BoostingDataset<'_> {
    fn view(&self) -> PyResult<Dataset<'_>> {
        Ok(Dataset {
            x: self.x.data()?,
            y: values(&self.y)?,
            weights: optional_values(&self.weights)?,
            initial_scores: self.initial_scores.as_ref().map(matrix).transpose()?,
        })
    }
}

/// The arrays of a [`Validation`].
#[derive(FromPyObject)]
enum NumpyValidation<'py> {
    HeldOut(NumpyVector<'py, f64>),
    Rows(BoostingDataset<'py>),
}

/// The arrays of a [`Problem`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct BoostingProblem<'py> {
    train: BoostingDataset<'py>,
    n_categories: Vec<Option<u32>>,
    validation: Option<NumpyValidation<'py>>,
}

impl BoostingProblem<'_> {
    pub fn view(&self) -> PyResult<Problem<'_>> {
        let validation = match &self.validation {
            None => None,
            Some(NumpyValidation::HeldOut(weights)) => Some(Validation::HeldOut(values(weights)?)),
            Some(NumpyValidation::Rows(rows)) => Some(Validation::Rows(rows.view()?)),
        };
        Ok(Problem { train: self.train.view()?, n_categories: &self.n_categories, validation })
    }
}

/// A [`Loss`] by name. That of a custom loss is "custom".
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LossSpec {
    name: String,
    pub link: Link,
    pub n_scores: usize,
    /// The level of the pinball loss or of Huber's. The others ignore it.
    quantile: f64,
    /// A custom loss's function of the targets and of a matrix with a row for each score.
    pub function: Option<Py<PyAny>>,
}

impl LossSpec {
    /// The loss, which is `custom` if it has that name.
    pub fn to_loss<'a>(&self, custom: CustomLoss<'a>) -> Result<Loss<'a>> {
        Ok(match self.name.as_str() {
            "squared_error" => Loss::SquaredError,
            "absolute_error" => Loss::AbsoluteError,
            "quantile" => Loss::Quantile(self.quantile),
            "huber" => Loss::Huber(self.quantile),
            "poisson" => Loss::Poisson,
            "gamma" => Loss::Gamma,
            "log_loss" => Loss::LogLoss { n_classes: self.n_scores.max(2) },
            "exponential" => Loss::Exponential,
            "custom" => Loss::Custom(custom),
            other => return Err(unknown_option("loss", other)),
        })
    }
}

/// [`Interactions`]: the most features on a path, or groups of features.
#[derive(FromPyObject)]
enum InteractionSpec {
    AtMost(usize),
    Groups(Vec<Vec<usize>>),
}

/// [`HistogramParams`], with `None` for no limit.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct HistogramSpec {
    max_leaf_nodes: Option<usize>,
    max_depth: Option<usize>,
    min_samples_leaf: usize,
    l2_regularization: f64,
    max_features: f64,
    max_bins: usize,
    monotonic: Vec<i8>,
    interactions: Option<InteractionSpec>,
}

impl From<HistogramSpec> for HistogramParams {
    fn from(spec: HistogramSpec) -> Self {
        Self {
            max_leaf_nodes: spec.max_leaf_nodes.unwrap_or(usize::MAX),
            max_depth: spec.max_depth.unwrap_or(usize::MAX),
            min_samples_leaf: spec.min_samples_leaf,
            l2_regularization: spec.l2_regularization,
            max_features: spec.max_features,
            max_bins: spec.max_bins,
            monotonic: spec.monotonic,
            interactions: spec.interactions.map(|interactions| match interactions {
                InteractionSpec::AtMost(count) => Interactions::AtMost(count),
                InteractionSpec::Groups(groups) => Interactions::Groups(groups),
            }),
        }
    }
}

/// The settings of a [`Grower`].
#[derive(FromPyObject)]
enum GrowerSpec {
    Histogram(HistogramSpec),
    Exact(TreeParams),
}

/// [`Params`] but for the loss. With no `n_iter_no_change`, every stage is run.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct BoostingParams {
    grower: GrowerSpec,
    learning_rate: f64,
    max_iter: usize,
    subsample: f64,
    n_iter_no_change: Option<usize>,
    tol: f64,
    records_losses: bool,
    seed: u64,
}

impl BoostingParams {
    pub fn into_params(self, loss: Loss) -> Result<Params> {
        let grower = match self.grower {
            GrowerSpec::Histogram(spec) => Grower::Histogram(spec.into()),
            GrowerSpec::Exact(params) => Grower::Exact(params.into_params()?),
        };
        let stopping = |n_iter_no_change| EarlyStopping { n_iter_no_change, tol: self.tol };
        Ok(Params {
            loss,
            grower,
            learning_rate: self.learning_rate,
            max_iter: self.max_iter,
            subsample: self.subsample,
            early_stopping: self.n_iter_no_change.map(stopping),
            records_losses: self.records_losses,
            seed: self.seed,
        })
    }
}
