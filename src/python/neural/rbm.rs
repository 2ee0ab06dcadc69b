//! Bindings for restricted Boltzmann machines.

use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::layers::{LayerArrays, Number, Object, OwnedLayerArrays, copy_matrix};
use crate::neural::rbm::{self, TrainingRun};
use crate::python::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, matrix, values};
use crate::python::runner::Runner;
use crate::{Matrix, memory};

/// The arrays of an [`rbm::Model`].
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct RbmArrays<T: Element + Copy> {
    hidden_layer: OwnedLayerArrays<T>,
    visible_biases: Array<T>,
    #[pyo3(from_py_with = copy_matrix)]
    chains: Matrix<T>,
}

impl<T: Number> From<RbmArrays<T>> for rbm::Model<T> {
    fn from(arrays: RbmArrays<T>) -> Self {
        Self {
            hidden_layer: arrays.hidden_layer.into(),
            visible_biases: arrays.visible_biases.0,
            chains: arrays.chains,
        }
    }
}

impl<T: Number> From<rbm::Model<T>> for RbmArrays<T> {
    fn from(model: rbm::Model<T>) -> Self {
        Self {
            hidden_layer: model.hidden_layer.into(),
            visible_biases: Array(model.visible_biases),
            chains: model.chains,
        }
    }
}

/// The arrays of an [`rbm::ModelView`], borrowed.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RbmWeights<'py, T: Element> {
    hidden_layer: LayerArrays<'py, T>,
    visible_biases: NumpyVector<'py, T>,
}

impl<T: Number> RbmWeights<'_, T> {
    fn view(&self) -> PyResult<rbm::ModelView<'_, T>> {
        let hidden_layer = self.hidden_layer.view()?;
        Ok(rbm::ModelView { hidden_layer, visible_biases: values(&self.visible_biases)? })
    }
}

/// The numbers of units and of persistent Gibbs chains.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct RbmShape {
    n_visible: usize,
    n_hidden: usize,
    n_chains: usize,
}

/// The parameters of a [`TrainingRun`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct RunParams {
    learning_rate: f64,
    n_epochs: usize,
    seed: u64,
}

impl From<RunParams> for TrainingRun {
    fn from(RunParams { learning_rate, n_epochs, seed }: RunParams) -> Self {
        Self { learning_rate, n_epochs, seed }
    }
}

/// The [`RbmArrays`] of an untrained machine.
#[pyfunction]
#[pyo3(signature = (shape, seed, *, is_f32))]
pub(super) fn rbm_initialize(
    py: Python<'_>,
    shape: RbmShape,
    seed: u64,
    is_f32: bool,
) -> PyResult<Object<'_>> {
    fn run<T: Number>(py: Python<'_>, shape: RbmShape, seed: u64) -> PyResult<Object<'_>> {
        let model = rbm::Model::<T>::random(shape.n_visible, shape.n_hidden, shape.n_chains, seed)?;
        RbmArrays::from(model).into_bound_py_any(py)
    }
    memory::catch(|| in_precision!(is_f32, run(py, shape, seed)))
}

/// The [`RbmArrays`] of `model` after further training.
#[pyfunction]
#[pyo3(signature = (model, x, params, runner, *, is_f32))]
pub(super) fn rbm_train<'py>(
    model: Object<'py>,
    x: NumpyData,
    params: RunParams,
    runner: Runner,
    is_f32: bool,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        model: Object<'py>,
        x: NumpyData,
        params: TrainingRun,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = model.py();
        let x = x.data()?;
        let arrays: RbmWeights<T> = model.extract()?;
        let chains: NumpyMatrix<T> = model.get_item("chains")?.extract()?;
        let model = arrays.view()?;
        let chains = matrix(&chains)?;
        let trained = runner.run(py, |ctx| rbm::train(model, chains, x, &params, ctx))?;
        RbmArrays::from(trained).into_bound_py_any(py)
    }
    in_precision!(is_f32, run(model, x, params.into(), runner))
}

/// The visible units after one step of Gibbs sampling from each row.
#[pyfunction]
#[pyo3(signature = (model, x, seed, runner, *, is_f32))]
pub(super) fn rbm_gibbs<'py>(
    model: Object<'py>,
    x: NumpyData,
    seed: u64,
    runner: Runner,
    is_f32: bool,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        model: Object<'py>,
        x: NumpyData,
        seed: u64,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = model.py();
        let x = x.data()?;
        let arrays: RbmWeights<T> = model.extract()?;
        let model = arrays.view()?;
        runner.run(py, |ctx| model.gibbs(x, seed, ctx))?.into_bound_py_any(py)
    }
    in_precision!(is_f32, run(model, x, seed, runner))
}

/// The pseudo-likelihood of each row, estimated by flipping the feature that `flips` gives for it.
#[pyfunction]
#[pyo3(signature = (model, x, flips, runner, *, is_f32))]
pub(super) fn rbm_pseudo_likelihoods(
    model: Object,
    x: NumpyData,
    flips: NumpyVector<u32>,
    runner: Runner,
    is_f32: bool,
) -> PyResult<Array<f64>> {
    fn run<T: Number>(
        model: Object,
        x: NumpyData,
        flips: &[u32],
        runner: Runner,
    ) -> PyResult<Vec<f64>> {
        let py = model.py();
        let x = x.data()?;
        let arrays: RbmWeights<T> = model.extract()?;
        let model = arrays.view()?;
        runner.run(py, |ctx| model.pseudo_likelihoods(x, flips, ctx))
    }
    in_precision!(is_f32, run(model, x, values(&flips)?, runner)).map(Array)
}
