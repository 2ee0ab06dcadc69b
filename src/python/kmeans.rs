//! Bindings for K-means.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::convert::{
    Array, Samples, Table, Vector, int32, matrix, optional, owned_matrix, values,
};
use super::error::unknown;
use super::runner::Runner;
use crate::cluster::kmeans::part::{self, Assignment};
use crate::cluster::kmeans::{self, Init, minibatch};
use crate::{Matrix, Metric};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Settings<'py> {
    n_clusters: usize,
    init: String,
    n_init: usize,
    starts: Vec<Table<'py, f64>>,
    metric: Metric,
    max_iter: usize,
    tol: f64,
    seed: u64,
}

impl Settings<'_> {
    fn params(self) -> PyResult<kmeans::Params> {
        let Self { n_clusters, metric, max_iter, tol, seed, .. } = self;
        let init = match self.init.as_str() {
            "k-means++" => Init::KMeansPlusPlus(self.n_init),
            "random" => Init::Random(self.n_init),
            "given" => Init::Given(self.starts.iter().map(owned_matrix).collect::<PyResult<_>>()?),
            other => Err(unknown("init", other))?,
        };
        Ok(kmeans::Params { n_clusters, init, metric, max_iter, tol, seed })
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct BatchSettings<'py> {
    kmeans: Settings<'py>,
    batch_size: usize,
    init_size: usize,
    max_no_improvement: Option<usize>,
    reassignment_ratio: f64,
}

impl BatchSettings<'_> {
    fn params(self) -> PyResult<minibatch::Params> {
        let Self { kmeans, batch_size, init_size, max_no_improvement, reassignment_ratio } = self;
        Ok(minibatch::Params {
            kmeans: kmeans.params()?,
            batch_size,
            init_size,
            max_no_improvement,
            reassignment_ratio,
        })
    }
}

/// `(centres, weights, n_steps, since_reassignment)`.
type StateIn<'py> = (Table<'py, f64>, Vector<'py, f64>, usize, usize);
type StateOut = (Matrix<f64>, Array<f64>, usize, usize);

fn state_out(state: minibatch::State) -> StateOut {
    (state.centres, Array(state.weights), state.n_steps, state.since_reassignment)
}

#[derive(IntoPyObject)]
pub(super) struct Fitted {
    centers: Matrix<f64>,
    labels: Array<i32>,
    inertia: f64,
    n_iter: usize,
    converged: bool,
}

#[pyfunction]
pub(super) fn kmeans_fit(
    py: Python,
    x: Samples,
    weights: Option<Vector<f64>>,
    settings: Settings,
    runner: Runner,
) -> PyResult<Fitted> {
    let x = x.data()?;
    let weights = optional(&weights)?;
    let params = settings.params()?;
    let kmeans::Model { centres, labels, inertia, n_iter, converged } =
        runner.run(py, |ctx| kmeans::fit(x, weights, &params, ctx))?;
    Ok(Fitted { centers: centres, labels: int32(labels), inertia, n_iter, converged })
}

#[pyfunction]
pub(super) fn kmeans_predict(
    py: Python,
    x: Samples,
    centers: Table<f64>,
    metric: Metric,
    runner: Runner,
) -> PyResult<Array<i32>> {
    let x = x.data()?;
    let centres = matrix(&centers)?;
    runner.run(py, |ctx| kmeans::predict(x, centres, metric, ctx)).map(int32)
}

#[pyfunction]
pub(super) fn kmeans_score(
    py: Python,
    x: Samples,
    weights: Option<Vector<f64>>,
    centers: Table<f64>,
    metric: Metric,
    runner: Runner,
) -> PyResult<(Array<i32>, f64)> {
    let x = x.data()?;
    let weights = optional(&weights)?;
    let centres = matrix(&centers)?;
    let (labels, inertia) =
        runner.run(py, |ctx| kmeans::score(x, weights, centres, metric, ctx))?;
    Ok((int32(labels), inertia))
}

#[pyfunction]
pub(super) fn kmeans_transform(
    py: Python,
    x: Samples,
    centers: Table<f64>,
    metric: Metric,
    runner: Runner,
) -> PyResult<Py<PyAny>> {
    let x = x.data()?;
    let centres = matrix(&centers)?;
    if x.is_f32() {
        runner.run(py, |ctx| kmeans::transform::<f32>(x, centres, metric, ctx))?.into_py_any(py)
    } else {
        runner.run(py, |ctx| kmeans::transform::<f64>(x, centres, metric, ctx))?.into_py_any(py)
    }
}

/// Returns `(state, inertia, n_iter, converged)`.
#[pyfunction]
pub(super) fn minibatch_fit(
    py: Python,
    x: Samples,
    weights: Option<Vector<f64>>,
    settings: BatchSettings,
    runner: Runner,
) -> PyResult<(StateOut, f64, usize, bool)> {
    let x = x.data()?;
    let weights = optional(&weights)?;
    let params = settings.params()?;
    let model = runner.run(py, |ctx| minibatch::fit(x, weights, &params, ctx))?;
    Ok((state_out(model.state), model.inertia, model.n_iter, model.converged))
}

/// One step from `state`, or from a new start if there is none.
#[pyfunction]
pub(super) fn minibatch_step(
    py: Python,
    x: Samples,
    weights: Option<Vector<f64>>,
    settings: BatchSettings,
    state: Option<StateIn>,
    runner: Runner,
) -> PyResult<StateOut> {
    let x = x.data()?;
    let weights = optional(&weights)?;
    let params = settings.params()?;
    let state = state.map(|(centres, weights, n_steps, since_reassignment)| -> PyResult<_> {
        let centres = owned_matrix(&centres)?;
        let weights = values(&weights)?.to_vec();
        Ok(minibatch::State { centres, weights, n_steps, since_reassignment })
    });
    let state = state.transpose()?;
    runner.run(py, |ctx| {
        let mut state =
            state.map_or_else(|| minibatch::State::start(x, weights, &params, ctx), Ok)?;
        state.partial_fit(x, weights, &params, ctx)?;
        Ok(state_out(state))
    })
}

/// Returns `(labels, costs, pulls)`.
#[pyfunction]
pub(super) fn kmeans_assign(
    py: Python,
    x: Samples,
    weights: Option<Vector<f64>>,
    centers: Table<f64>,
    runner: Runner,
) -> PyResult<(Array<i32>, Array<f64>, Matrix<f64>)> {
    let x = x.data()?;
    let weights = optional(&weights)?;
    let centres = matrix(&centers)?;
    let Assignment { labels, costs, pulls } =
        runner.run(py, |ctx| part::assign(x, weights, centres, ctx))?;
    Ok((int32(labels), Array(costs), pulls))
}
