//! Bindings for multi-layer perceptrons. Python holds the training state between calls.

use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::layers::{InputScale, LayerArrays, Number, Object, OwnedLayerArrays, convert_layers};
use super::mlp_params::{DatasetArrays, MlpParams};
use crate::memory;
use crate::neural::Activation;
use crate::neural::mlp::{self, Progress, StateView, TrainingState};
use crate::python::runner::Runner;

/// The loss and the squared norm of the weights at the first step of training.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct FirstStep {
    loss: f64,
    squared_norm: f64,
}

/// All that training needs to continue, apart from the layers. Model files use the same names.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct OptimizerState<L> {
    seed: u64,
    n_epochs: usize,
    n_steps: usize,
    n_samples_seen: usize,
    n_epochs_no_change: usize,
    learning_rate_factor: f64,
    best_loss: f64,
    best_score: f64,
    /// Each moment has a value for every weight and bias of every layer.
    moments: Vec<Vec<L>>,
    first_step: FirstStep,
}

/// A [`TrainingState`] as Python holds it. Its layers `L` are borrowed on the way in.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct MlpState<L> {
    layers: Vec<L>,
    optimizer: OptimizerState<L>,
}

impl<T: Number> MlpState<LayerArrays<'_, T>> {
    fn view(&self) -> PyResult<StateView<'_, T>> {
        let optimizer = &self.optimizer;
        let progress = Progress {
            seed: optimizer.seed,
            n_epochs: optimizer.n_epochs,
            n_steps: optimizer.n_steps,
            n_rows_seen: optimizer.n_samples_seen,
            n_stalled_epochs: optimizer.n_epochs_no_change,
            rate_factor: optimizer.learning_rate_factor,
            best_loss: optimizer.best_loss,
            best_score: optimizer.best_score,
            initial_loss: optimizer.first_step.loss,
            initial_squared_norm: optimizer.first_step.squared_norm,
        };
        let layers = self.layers.iter().map(LayerArrays::view).collect::<PyResult<_>>()?;
        let moments = optimizer.moments.iter().map(|m| m.iter().map(LayerArrays::view).collect());
        Ok(StateView { layers, moments: moments.collect::<PyResult<_>>()?, progress })
    }
}

impl<T: Number> From<TrainingState<T>> for MlpState<OwnedLayerArrays<T>> {
    fn from(TrainingState { layers, moments, progress }: TrainingState<T>) -> Self {
        let optimizer = OptimizerState {
            seed: progress.seed,
            n_epochs: progress.n_epochs,
            n_steps: progress.n_steps,
            n_samples_seen: progress.n_rows_seen,
            n_epochs_no_change: progress.n_stalled_epochs,
            learning_rate_factor: progress.rate_factor,
            best_loss: progress.best_loss,
            best_score: progress.best_score,
            moments: moments.into_iter().map(convert_layers).collect(),
            first_step: FirstStep {
                loss: progress.initial_loss,
                squared_norm: progress.initial_squared_norm,
            },
        };
        Self { layers: convert_layers(layers), optimizer }
    }
}

/// How to build an untrained perceptron.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct MlpInit<T: Element + Copy> {
    /// The number of units in each layer, from the input to the output.
    layer_sizes: Vec<usize>,
    activation: Activation,
    /// The first layers, if the user gave any. The others are drawn at random.
    given_layers: Vec<OwnedLayerArrays<T>>,
    input_scale: InputScale,
    seed: u64,
}

/// The [`MlpState`] that an [`MlpInit`] describes.
#[pyfunction]
#[pyo3(signature = (init, *, is_f32))]
pub(super) fn mlp_initialize(init: Object<'_>, is_f32: bool) -> PyResult<Object<'_>> {
    fn run<T: Number>(init: Object<'_>) -> PyResult<Object<'_>> {
        let MlpInit::<T> { layer_sizes, activation, given_layers, input_scale, seed } =
            init.extract()?;
        let given = convert_layers(given_layers);
        let state =
            TrainingState::<T>::new(&layer_sizes, activation, given, input_scale.into(), seed)?;
        MlpState::from(state).into_bound_py_any(init.py())
    }
    memory::catch(|| in_precision!(is_f32, run(init)))
}

/// The state after one call of training, and the [`mlp::Report`] of that call.
#[derive(IntoPyObject)]
struct MlpFit<T: Element + Copy> {
    state: MlpState<OwnedLayerArrays<T>>,
    losses: Vec<f64>,
    validation_scores: Vec<f64>,
    n_iter: usize,
    converged: bool,
}

/// Continues training from an [`MlpState`], and returns an [`MlpFit`].
#[pyfunction]
#[pyo3(signature = (state, data, params, runner, *, is_f32))]
pub(super) fn mlp_train<'py>(
    state: Object<'py>,
    data: DatasetArrays,
    params: MlpParams,
    runner: Runner,
    is_f32: bool,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        state: Object<'py>,
        data: DatasetArrays,
        params: MlpParams,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = state.py();
        let data = data.dataset()?;
        let input_range = params.input_scale.into();
        let params = params.to_core()?;
        let state: MlpState<LayerArrays<T>> = state.extract()?;
        let state = state.view()?;
        let (state, report) =
            runner.run(py, |ctx| mlp::train(state, data, input_range, &params, ctx))?;
        let mlp::Report { losses, validation_scores, n_iter, converged } = report;
        MlpFit { state: state.into(), losses, validation_scores, n_iter, converged }
            .into_bound_py_any(py)
    }
    in_precision!(is_f32, run(state, data, params, runner))
}
