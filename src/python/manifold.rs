//! Bindings for t-SNE.

use pyo3::prelude::*;

use super::convert::{NumpyData, NumpyMatrix, OwnedMetric, matrix};
use super::runner::Runner;
use crate::Matrix;
use crate::manifold::tsne::{self, Init, Method, Params, Placement};

/// The [`Params`] that Python sets.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TsneParams {
    n_components: usize,
    perplexity: f64,
    metric: Option<OwnedMetric>,
    /// `None` stands for the exact method.
    angle: Option<f64>,
    early_exaggeration: f64,
    learning_rate: Option<f64>,
    max_iter: usize,
    n_iter_without_progress: usize,
    min_grad_norm: f64,
    seed: u64,
}

/// An [`Init`], which is random if there are no positions.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TsneInit<'py> {
    positions: Option<NumpyMatrix<'py, f64>>,
    is_principal: bool,
}

/// A [`tsne::Model`] on its way to Python.
#[derive(IntoPyObject)]
struct TsneModel {
    embedding: Matrix<f32>,
    kl_divergence: f64,
    n_steps: usize,
    learning_rate: f64,
}

/// A [`Placement`] whose embedding is NumPy's, with the metric of the fit.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TsnePlacement<'py> {
    embedding: NumpyMatrix<'py, f32>,
    perplexity: f64,
    metric: Option<OwnedMetric>,
    angle: Option<f64>,
}

fn method(angle: Option<f64>) -> Method {
    angle.map_or(Method::Exact, |angle| Method::BarnesHut { angle })
}

/// Embeds the rows of `x`.
#[pyfunction]
fn fit_tsne(
    py: Python,
    x: NumpyData,
    init: TsneInit,
    params: TsneParams,
    runner: Runner,
) -> PyResult<TsneModel> {
    let x = x.data()?;
    let init = match &init.positions {
        None => Init::Random,
        Some(positions) if init.is_principal => Init::Principal(matrix(positions)?),
        Some(positions) => Init::Given(matrix(positions)?),
    };
    let params = Params {
        n_components: params.n_components,
        perplexity: params.perplexity,
        metric: params.metric.as_ref().map(OwnedMetric::view),
        method: method(params.angle),
        early_exaggeration: params.early_exaggeration,
        learning_rate: params.learning_rate,
        max_iter: params.max_iter,
        n_iter_without_progress: params.n_iter_without_progress,
        min_grad_norm: params.min_grad_norm,
        seed: params.seed,
    };
    let tsne::Model { embedding, kl_divergence, n_steps, learning_rate, .. } =
        runner.run(py, |ctx| tsne::fit(x, init, &params, ctx))?;
    Ok(TsneModel { embedding, kl_divergence, n_steps, learning_rate })
}

/// The position of each query in the embedding of the rows of `x`.
#[pyfunction]
fn place(
    py: Python,
    model: TsnePlacement,
    x: NumpyData,
    queries: NumpyData,
    runner: Runner,
) -> PyResult<Matrix<f32>> {
    let x = x.data()?;
    let queries = queries.data()?;
    let metric = model.metric.as_ref().map(OwnedMetric::view);
    let placement = Placement {
        embedding: matrix(&model.embedding)?,
        perplexity: model.perplexity,
        method: method(model.angle),
    };
    runner.run(py, |ctx| placement.transform(x, queries, metric, ctx))
}

#[pymodule(submodule, name = "manifold")]
pub(super) mod module {
    #[pymodule_export]
    use super::{fit_tsne, place};
}
