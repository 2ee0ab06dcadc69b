//! The training data and the parameters of trees, as Python passes them.

use pyo3::prelude::*;

use crate::python::convert::{NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values};
use crate::python::error::unknown_option;
use crate::tree::{Criterion, Method, Params, Problem, Targets};

/// The labels of a classifier, with a column and a number of classes for each output.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(in crate::python) struct ClassTargets<'py> {
    labels: NumpyMatrix<'py, u32>,
    n_classes: Vec<usize>,
}

/// The [`Targets`] of a regressor or of a classifier.
#[derive(FromPyObject)]
pub(in crate::python) enum NumpyTargets<'py> {
    Values(NumpyMatrix<'py, f64>),
    Classes(ClassTargets<'py>),
}

impl NumpyTargets<'_> {
    pub fn view(&self) -> PyResult<Targets<'_>> {
        Ok(match self {
            Self::Values(values) => Targets::Values(matrix(values)?),
            Self::Classes(ClassTargets { labels, n_classes }) => {
                Targets::Classes { labels: matrix(labels)?, n_classes }
            }
        })
    }
}

/// The arrays of a [`Problem`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(in crate::python) struct TreeProblem<'py> {
    x: NumpyData<'py>,
    n_categories: Vec<Option<u32>>,
    targets: NumpyTargets<'py>,
    weights: Option<NumpyVector<'py, f64>>,
}

impl TreeProblem<'_> {
    pub fn view(&self) -> PyResult<Problem<'_>> {
        Ok(Problem {
            x: self.x.data()?,
            n_categories: &self.n_categories,
            targets: self.targets.view()?,
            weights: optional_values(&self.weights)?,
        })
    }
}

/// [`Params`], with the method and the criterion by name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(in crate::python) struct TreeParams {
    method: String,
    /// The confidence level of C4.5's pruning. The other methods ignore it.
    confidence: Option<f64>,
    criterion: String,
    max_depth: Option<usize>,
    min_samples_split: usize,
    min_samples_leaf: usize,
    min_weight_fraction_leaf: f64,
    max_features: usize,
    max_leaf_nodes: Option<usize>,
    min_impurity_decrease: f64,
    ccp_alpha: f64,
    monotonic: Vec<i8>,
}

impl TreeParams {
    pub fn into_params(self) -> crate::Result<Params> {
        let method = match self.method.as_str() {
            "best" => Method::Best,
            "random" => Method::Random,
            "id3" => Method::Id3,
            "c4.5" => Method::C45 { confidence: self.confidence },
            other => return Err(unknown_option("method", other)),
        };
        Ok(Params {
            method,
            criterion: named_criterion(&self.criterion)?,
            max_depth: self.max_depth.unwrap_or(usize::MAX),
            min_samples_split: self.min_samples_split,
            min_samples_leaf: self.min_samples_leaf,
            min_weight_fraction_leaf: self.min_weight_fraction_leaf,
            max_features: self.max_features,
            max_leaf_nodes: self.max_leaf_nodes,
            min_impurity_decrease: self.min_impurity_decrease,
            ccp_alpha: self.ccp_alpha,
            monotonic: self.monotonic,
        })
    }
}

/// The criterion that has this name in Python and in model files.
pub(super) fn named_criterion(name: &str) -> crate::Result<Criterion> {
    match name {
        "gini" => Ok(Criterion::Gini),
        "entropy" => Ok(Criterion::Entropy),
        "squared_error" => Ok(Criterion::SquaredError),
        "absolute_error" => Ok(Criterion::AbsoluteError),
        "poisson" => Ok(Criterion::Poisson),
        _ => Err(unknown_option("criterion", name)),
    }
}

/// The inverse of [`named_criterion`].
pub(super) fn criterion_name(criterion: Criterion) -> &'static str {
    match criterion {
        Criterion::Gini => "gini",
        Criterion::Entropy => "entropy",
        Criterion::SquaredError => "squared_error",
        Criterion::AbsoluteError => "absolute_error",
        Criterion::Poisson => "poisson",
    }
}
