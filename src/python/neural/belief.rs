//! Bindings for deep belief networks.

use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::layers::{InputScale, Number, Object, OwnedLayerArrays, convert_layers};
use super::rbm::{RbmArrays, RunParams};
use crate::Data;
use crate::neural::belief;
use crate::neural::rbm::TrainingRun;
use crate::python::convert::NumpyData;
use crate::python::runner::Runner;

/// The arrays of a [`belief::Model`].
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct BeliefArrays<T: Element + Copy> {
    recognition: Vec<OwnedLayerArrays<T>>,
    generative: Vec<OwnedLayerArrays<T>>,
    top: RbmArrays<T>,
    input_scale: InputScale,
    is_binary: bool,
}

impl<T: Number> From<belief::Model<T>> for BeliefArrays<T> {
    fn from(model: belief::Model<T>) -> Self {
        Self {
            recognition: convert_layers(model.recognition),
            generative: convert_layers(model.generative),
            top: model.top.into(),
            input_scale: InputScale { low: model.input_range.low, width: model.input_range.width },
            is_binary: model.is_binary,
        }
    }
}

/// Copies a model out of [`BeliefArrays`], and checks that its layers fit together.
fn extract_model<T: Number>(arrays: &Object) -> PyResult<belief::Model<T>> {
    let arrays: BeliefArrays<T> = arrays.extract()?;
    let model = belief::Model {
        recognition: convert_layers(arrays.recognition),
        generative: convert_layers(arrays.generative),
        top: arrays.top.into(),
        input_range: arrays.input_scale.into(),
        is_binary: arrays.is_binary,
        reconstruction_errors: Vec::new(),
    };
    model.check()?;
    Ok(model)
}

/// Trains each layer as an RBM, in the precision of `x`, and returns [`BeliefArrays`].
#[pyfunction]
pub(super) fn belief_pretrain<'py>(
    py: Python<'py>,
    x: NumpyData,
    hidden_sizes: Vec<usize>,
    batch_size: usize,
    params: RunParams,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        py: Python<'py>,
        x: Data,
        hidden_sizes: &[usize],
        batch_size: usize,
        params: TrainingRun,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let model = runner
            .run(py, |ctx| belief::pretrain::<T>(x, hidden_sizes, batch_size, &params, ctx))?;
        BeliefArrays::from(model).into_bound_py_any(py)
    }
    let x = x.data()?;
    in_precision!(x.is_f32(), run(py, x, &hidden_sizes, batch_size, params.into(), runner))
}

/// A network after wake-sleep training, and its reconstruction error in each epoch.
#[derive(IntoPyObject)]
struct FineTuned<T: Element + Copy> {
    model: BeliefArrays<T>,
    reconstruction_errors: Vec<f64>,
}

/// Runs the wake-sleep algorithm, and returns [`FineTuned`].
#[pyfunction]
#[pyo3(signature = (model, x, params, runner, *, is_f32))]
pub(super) fn belief_fine_tune<'py>(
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
        let model = extract_model::<T>(&model)?;
        let mut tuned = runner.run(py, |ctx| belief::fine_tune(&model, x, &params, ctx))?;
        let reconstruction_errors = std::mem::take(&mut tuned.reconstruction_errors);
        FineTuned { model: tuned.into(), reconstruction_errors }.into_bound_py_any(py)
    }
    in_precision!(is_f32, run(model, x, params.into(), runner))
}

/// How many rows to generate, and for how long to run the top RBM's chains first.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SampleParams {
    n_samples: usize,
    n_gibbs_steps: usize,
    seed: u64,
}

/// Draws rows from the network's distribution.
#[pyfunction]
#[pyo3(signature = (model, params, runner, *, is_f32))]
pub(super) fn belief_sample<'py>(
    model: Object<'py>,
    params: SampleParams,
    runner: Runner,
    is_f32: bool,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        model: Object<'py>,
        SampleParams { n_samples, n_gibbs_steps, seed }: SampleParams,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = model.py();
        let model = extract_model::<T>(&model)?;
        let rows = runner.run(py, |ctx| model.sample(n_samples, n_gibbs_steps, seed, ctx))?;
        rows.into_bound_py_any(py)
    }
    in_precision!(is_f32, run(model, params, runner))
}

/// Passes values of the top units down through the generative weights.
#[pyfunction]
#[pyo3(signature = (model, top_units, runner, *, is_f32))]
pub(super) fn belief_inverse_transform<'py>(
    model: Object<'py>,
    top_units: NumpyData,
    runner: Runner,
    is_f32: bool,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        model: Object<'py>,
        top_units: NumpyData,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = model.py();
        let model = extract_model::<T>(&model)?;
        let top_units = top_units.data()?;
        runner.run(py, |ctx| model.inverse_transform(top_units, ctx))?.into_bound_py_any(py)
    }
    in_precision!(is_f32, run(model, top_units, runner))
}
