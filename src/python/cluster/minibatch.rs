//! Bindings for K-means in mini-batches.

use pyo3::prelude::*;

use super::kmeans::{KMeansParams, copy_matrix};
use crate::Matrix;
use crate::cluster::kmeans::minibatch;
use crate::python::convert::{Array, NumpyData, NumpyVector, optional_values};
use crate::python::runner::Runner;

/// [`minibatch::Params`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct MiniBatchParams<'py> {
    kmeans: KMeansParams<'py>,
    batch_size: usize,
    init_size: usize,
    max_no_improvement: Option<usize>,
    reassignment_ratio: f64,
}

impl MiniBatchParams<'_> {
    fn into_params(self) -> PyResult<minibatch::Params> {
        let Self { kmeans, batch_size, init_size, max_no_improvement, reassignment_ratio } = self;
        Ok(minibatch::Params {
            kmeans: kmeans.into_params()?,
            batch_size,
            init_size,
            max_no_improvement,
            reassignment_ratio,
        })
    }
}

/// A [`minibatch::State`], which Python keeps between steps.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct MiniBatchState {
    #[pyo3(from_py_with = copy_matrix)]
    centers: Matrix<f64>,
    weights: Array<f64>,
    n_steps: usize,
    since_reassignment: usize,
}

impl From<minibatch::State> for MiniBatchState {
    fn from(state: minibatch::State) -> Self {
        let minibatch::State { centers, weights, n_steps, since_reassignment } = state;
        Self { centers, weights: Array(weights), n_steps, since_reassignment }
    }
}

impl From<MiniBatchState> for minibatch::State {
    fn from(state: MiniBatchState) -> Self {
        let MiniBatchState { centers, weights, n_steps, since_reassignment } = state;
        Self { centers, weights: weights.0, n_steps, since_reassignment }
    }
}

#[derive(IntoPyObject)]
pub(super) struct FittedMiniBatch {
    state: MiniBatchState,
    inertia: f64,
    n_iter: usize,
    converged: bool,
}

#[pyfunction]
pub(super) fn minibatch_fit(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    params: MiniBatchParams,
    runner: Runner,
) -> PyResult<FittedMiniBatch> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    let model = runner.run(py, |ctx| minibatch::fit(x, weights, &params, ctx))?;
    Ok(FittedMiniBatch {
        state: model.state.into(),
        inertia: model.inertia,
        n_iter: model.n_iter,
        converged: model.converged,
    })
}

/// One step from `state`, or from new initial centres if there is none.
#[pyfunction]
pub(super) fn minibatch_step(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    params: MiniBatchParams,
    state: Option<MiniBatchState>,
    runner: Runner,
) -> PyResult<MiniBatchState> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    runner.run(py, |ctx| {
        let mut state = match state {
            Some(state) => state.into(),
            None => minibatch::State::new(x, weights, &params, ctx)?,
        };
        state.partial_fit(x, weights, &params, ctx)?;
        Ok(state.into())
    })
}
