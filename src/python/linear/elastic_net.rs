//! Bindings for the lasso and the elastic net.

use pyo3::prelude::*;

use crate::Matrix;
use crate::linear::Fold;
use crate::linear::elastic_net::{self, Alphas, Model, Params};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values,
};
use crate::python::runner::Runner;

/// [`Params`], from a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct ElasticNetParams {
    l1_ratio: f64,
    fit_intercept: bool,
    positive: bool,
    tol: f64,
    max_iter: usize,
}

impl From<ElasticNetParams> for Params {
    fn from(params: ElasticNetParams) -> Self {
        let ElasticNetParams { l1_ratio, fit_intercept, positive, tol, max_iter } = params;
        Self { l1_ratio, fit_intercept, positive, tol, max_iter }
    }
}

/// [`Alphas`]: those that are `given`, or else a grid.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct PathAlphas {
    given: Option<Vec<f64>>,
    count: usize,
    eps: f64,
}

impl PathAlphas {
    fn view(&self) -> Alphas<'_> {
        let grid = Alphas::Grid { count: self.count, eps: self.eps };
        self.given.as_deref().map_or(grid, Alphas::Given)
    }
}

/// A [`Model`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct ElasticNetModel {
    coef: Matrix<f64>,
    intercept: Array<f64>,
    dual_gap: Array<f64>,
    n_iter: Vec<usize>,
    converged: bool,
}

impl From<Model> for ElasticNetModel {
    fn from(model: Model) -> Self {
        Self {
            coef: model.coefficients,
            intercept: Array(model.intercepts),
            dual_gap: Array(model.dual_gaps),
            n_iter: model.n_iter,
            converged: model.converged,
        }
    }
}

/// The penalties of a path, and a model for each.
#[derive(IntoPyObject)]
pub(super) struct ElasticNetPath {
    alphas: Array<f64>,
    model: ElasticNetModel,
}

/// An [`elastic_net::CrossValidation`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct ElasticNetSearch {
    alphas: Matrix<f64>,
    errors: Matrix<f64>,
    l1_ratio: f64,
    alpha: f64,
    model: ElasticNetModel,
}

/// Fits each column of `y`.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "they are the data, the start and the settings")]
pub(super) fn fit_elastic_net(
    py: Python,
    x: NumpyData,
    y: NumpyMatrix<f64>,
    weights: Option<NumpyVector<f64>>,
    alpha: f64,
    start: Option<NumpyMatrix<f64>>,
    params: ElasticNetParams,
    runner: Runner,
) -> PyResult<ElasticNetModel> {
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional_values(&weights)?;
    let start = start.as_ref().map(matrix).transpose()?;
    let params = params.into();
    runner
        .run(py, |ctx| elastic_net::fit(x, y, weights, alpha, start, &params, ctx))
        .map(Into::into)
}

/// Fits `y` at each penalty. Several columns are fitted under the multi-task penalty.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "they are the data, the start and the settings")]
pub(super) fn elastic_net_path(
    py: Python,
    x: NumpyData,
    y: NumpyMatrix<f64>,
    weights: Option<NumpyVector<f64>>,
    alphas: PathAlphas,
    start: Option<NumpyVector<f64>>,
    params: ElasticNetParams,
    runner: Runner,
) -> PyResult<ElasticNetPath> {
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional_values(&weights)?;
    let start = optional_values(&start)?;
    let params = params.into();
    let (alphas, model) = runner.run(py, |ctx| match y.n_cols() {
        1 => elastic_net::path(x, y.values(), weights, alphas.view(), start, &params, ctx),
        _ => elastic_net::multi_task_path(x, y, weights, alphas.view(), start, &params, ctx),
    })?;
    Ok(ElasticNetPath { alphas: Array(alphas), model: model.into() })
}

/// Chooses the penalty over `folds` of training and test rows, and fits it to all the rows.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "they are the data, the search and the settings")]
pub(super) fn cross_validate_elastic_net(
    py: Python,
    x: NumpyData,
    y: NumpyVector<f64>,
    weights: Option<NumpyVector<f64>>,
    folds: Vec<(NumpyVector<usize>, NumpyVector<usize>)>,
    l1_ratios: Vec<f64>,
    alphas: PathAlphas,
    params: ElasticNetParams,
    runner: Runner,
) -> PyResult<ElasticNetSearch> {
    let x = x.data()?;
    let y = values(&y)?;
    let weights = optional_values(&weights)?;
    let folds =
        folds.iter().map(|(train, test)| Ok(Fold { train: values(train)?, test: values(test)? }));
    let folds: Vec<Fold> = folds.collect::<PyResult<_>>()?;
    let params = params.into();
    let found = runner.run(py, |ctx| {
        elastic_net::cross_validate(x, y, weights, &folds, &l1_ratios, alphas.view(), &params, ctx)
    })?;
    Ok(ElasticNetSearch {
        alphas: found.alphas,
        errors: found.errors,
        l1_ratio: found.l1_ratio,
        alpha: found.alpha,
        model: found.model.into(),
    })
}
