//! Bindings for neural networks. Each function works in the precision of the weights it is given.

use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, fields, matrix, optional_values, owned_matrix,
    values,
};
use super::error::unknown_option;
use super::runner::Runner;
use crate::neural::mlp::{
    self, Dataset, Optimiser, Progress, Schedule, Solver, Stochastic, Targets, TrainingState,
    Validation,
};
use crate::neural::rbm::{self, TrainingRun};
use crate::neural::{self, Activation, InputRange, Layer, LayerView, belief};
use crate::{Float, memory};

trait Number: Float + Element {}
impl<T: Float + Element> Number for T {}

/// Calls a generic function with `f32` if `single`, and else with `f64`.
macro_rules! in_precision {
    ($single:expr, $function:ident($($argument:expr),*)) => {
        if $single { $function::<f32>($($argument),*) } else { $function::<f64>($($argument),*) }
    };
}

type Object<'py> = Bound<'py, PyAny>;

impl FromPyObject<'_, '_> for Activation {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(match object.extract::<String>()?.as_str() {
            "identity" => Self::Identity,
            "logistic" => Self::Logistic,
            "tanh" => Self::Tanh,
            "relu" => Self::Relu,
            "exp" => Self::Exp,
            other => Err(unknown_option("activation", other))?,
        })
    }
}

/// `(low, width)`.
impl FromPyObject<'_, '_> for InputRange {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        object.extract().map(|(low, width)| Self { low, width })
    }
}

/// `(weights, biases)`.
type LayerParts<'py, T> = (NumpyMatrix<'py, T>, NumpyVector<'py, T>);

fn view<'a, T: Number>((weights, biases): &'a LayerParts<T>) -> PyResult<LayerView<'a, T>> {
    Ok(LayerView { weights: matrix(weights)?, biases: values(biases)? })
}

impl<'py, T: Number> FromPyObject<'_, 'py> for Layer<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (weights, biases): LayerParts<T> = object.extract()?;
        Ok(Self { weights: owned_matrix(&weights)?, biases: memory::copy(values(&biases)?)? })
    }
}

impl<'py, T: Number> IntoPyObject<'py> for Layer<T> {
    type Target = PyAny;
    type Output = Object<'py>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        (self.weights, Array(self.biases)).into_bound_py_any(py)
    }
}

/// `(hidden_layer, visible_biases, chains)`.
impl<'py, T: Number> FromPyObject<'_, 'py> for rbm::Model<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (hidden_layer, visible, chains): (Layer<T>, NumpyVector<T>, NumpyMatrix<T>) =
            object.extract()?;
        Ok(Self {
            hidden_layer,
            visible_biases: memory::copy(values(&visible)?)?,
            chains: owned_matrix(&chains)?,
        })
    }
}

impl<'py, T: Number> IntoPyObject<'py> for rbm::Model<T> {
    type Target = PyAny;
    type Output = Object<'py>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        (self.hidden_layer, Array(self.visible_biases), self.chains).into_bound_py_any(py)
    }
}

/// `(recognition, generative, top, input_range, is_binary)`.
fn belief_model<T: Number>(parts: &Object) -> PyResult<belief::Model<T>> {
    let (recognition, generative, top, input_range, is_binary) = parts.extract()?;
    let reconstruction_errors = Vec::new();
    let model = belief::Model {
        recognition,
        generative,
        top,
        input_range,
        is_binary,
        reconstruction_errors,
    };
    model.check()?;
    Ok(model)
}

fn belief_parts<T: Number>(py: Python<'_>, model: belief::Model<T>) -> PyResult<Object<'_>> {
    let range = (model.input_range.low, model.input_range.width);
    (model.recognition, model.generative, model.top, range, model.is_binary).into_bound_py_any(py)
}

/// `activations` are those of the hidden layers and of the last.
#[pyfunction]
pub(super) fn network_forward<'py>(
    single: bool,
    layers: Object<'py>,
    x: NumpyData,
    span: InputRange,
    activations: [Activation; 2],
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        layers: Object<'py>,
        x: NumpyData,
        span: InputRange,
        [hidden, last]: [Activation; 2],
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = layers.py();
        let x = x.data()?;
        let parts = layers.extract::<Vec<LayerParts<T>>>()?;
        let layers = parts.iter().map(view).collect::<PyResult<Vec<_>>>()?;
        runner
            .run(py, |ctx| neural::forward(x, span, &layers, hidden, last, ctx))?
            .into_bound_py_any(py)
    }
    in_precision!(single, run(layers, x, span, activations, runner))
}

/// `(x, loss, y, weights)`.
#[derive(FromPyObject)]
pub(super) struct DatasetParts<'py>(
    NumpyData<'py>,
    String,
    TargetParts<'py>,
    Option<NumpyVector<'py, f64>>,
);

#[derive(FromPyObject)]
enum TargetParts<'py> {
    Classes(NumpyVector<'py, u32>),
    Multilabel(NumpyMatrix<'py, u32>),
    Numbers(NumpyMatrix<'py, f64>),
}

impl DatasetParts<'_> {
    fn dataset(&self) -> PyResult<Dataset<'_>> {
        let Self(x, loss, y, weights) = self;
        let targets = match y {
            TargetParts::Classes(labels) => Targets::Classes(values(labels)?),
            TargetParts::Multilabel(labels) => Targets::Multilabel(matrix(labels)?),
            TargetParts::Numbers(y) if loss == "poisson" => Targets::Counts(matrix(y)?),
            TargetParts::Numbers(y) => Targets::Values(matrix(y)?),
        };
        Ok(Dataset { x: x.data()?, targets, weights: optional_values(weights)? })
    }
}

/// Named as the estimator's parameters are.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Settings<'py> {
    activation: Activation,
    alpha: f64,
    span: InputRange,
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
    /// For the rows that are held out.
    score_weights: Option<NumpyVector<'py, f64>>,
    validation: Option<DatasetParts<'py>>,
}

impl Settings<'_> {
    fn params(&self) -> PyResult<mlp::Params<'_>> {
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
        let given = self.validation.as_ref().map(DatasetParts::dataset).transpose()?;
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

/// Reads a dict of `layers`, `moments`, and the fields of [`Progress`].
fn state_from_dict<T: Number>(state: &Object) -> PyResult<TrainingState<T>> {
    macro_rules! get {
        ($name:literal) => {
            state.get_item($name)?.extract()?
        };
    }
    let (initial_loss, initial_squared_norm) = get!("start");
    let progress = Progress {
        seed: get!("seed"),
        n_epochs: get!("epochs"),
        n_steps: get!("steps"),
        n_rows_seen: get!("rows"),
        n_stalled_epochs: get!("stalled"),
        rate_factor: get!("rate_factor"),
        best_loss: get!("best_loss"),
        best_score: get!("best_score"),
        initial_loss,
        initial_squared_norm,
    };
    Ok(TrainingState { layers: get!("layers"), moments: get!("moments"), progress })
}

fn state_to_dict<T: Number>(py: Python<'_>, state: TrainingState<T>) -> PyResult<Object<'_>> {
    let progress = state.progress;
    let dict = fields!(py,
        layers: state.layers,
        moments: state.moments,
        seed: progress.seed,
        epochs: progress.n_epochs,
        steps: progress.n_steps,
        rows: progress.n_rows_seen,
        stalled: progress.n_stalled_epochs,
        rate_factor: progress.rate_factor,
        best_loss: progress.best_loss,
        best_score: progress.best_score,
        start: (progress.initial_loss, progress.initial_squared_norm),
    );
    dict.map(Bound::into_any)
}

#[pyfunction]
pub(super) fn mlp_new<'py>(
    single: bool,
    sizes: Vec<usize>,
    activation: Activation,
    given: Object<'py>,
    span: InputRange,
    seed: u64,
) -> PyResult<Object<'py>> {
    memory::catch(|| {
        fn run<'py, T: Number>(
            sizes: &[usize],
            activation: Activation,
            given: Object<'py>,
            span: InputRange,
            seed: u64,
        ) -> PyResult<Object<'py>> {
            let state = TrainingState::<T>::new(sizes, activation, given.extract()?, span, seed)?;
            state_to_dict(given.py(), state)
        }
        in_precision!(single, run(&sizes, activation, given, span, seed))
    })
}

/// Returns `(state, losses, scores, n_iter, converged)`.
#[pyfunction]
pub(super) fn mlp_fit<'py>(
    single: bool,
    state: Object<'py>,
    examples: DatasetParts,
    settings: Settings,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        state: Object<'py>,
        data: Dataset,
        input_range: InputRange,
        params: mlp::Params,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = state.py();
        let state = state_from_dict::<T>(&state)?;
        let (state, report) =
            runner.run(py, |ctx| mlp::train(state, data, input_range, &params, ctx))?;
        let mlp::Report { losses, validation_scores, n_iter, converged } = report;
        (state_to_dict(py, state)?, losses, validation_scores, n_iter, converged)
            .into_bound_py_any(py)
    }
    in_precision!(
        single,
        run(state, examples.dataset()?, settings.span, settings.params()?, runner)
    )
}

/// Whether all values are from 0 to 1.
#[pyfunction]
pub(super) fn is_in_unit_range(py: Python, x: NumpyData, runner: Runner) -> PyResult<bool> {
    let x = x.data()?;
    runner.run(py, |ctx| Ok(InputRange::of(x, ctx)?.0 == InputRange::UNIT))
}

/// `sizes` are the numbers of visible units, hidden units and chains.
#[pyfunction]
pub(super) fn rbm_new(
    py: Python<'_>,
    single: bool,
    sizes: [usize; 3],
    seed: u64,
) -> PyResult<Object<'_>> {
    memory::catch(|| {
        fn run<T: Number>(
            py: Python<'_>,
            [visible, hidden, chains]: [usize; 3],
            seed: u64,
        ) -> PyResult<Object<'_>> {
            rbm::Model::<T>::random(visible, hidden, chains, seed)?.into_bound_py_any(py)
        }
        in_precision!(single, run(py, sizes, seed))
    })
}

/// `(learning_rate, epochs, seed)`.
impl FromPyObject<'_, '_> for TrainingRun {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        object.extract().map(|(learning_rate, n_epochs, seed)| Self {
            learning_rate,
            n_epochs,
            seed,
        })
    }
}

#[pyfunction]
pub(super) fn rbm_fit<'py>(
    single: bool,
    machine: Object<'py>,
    x: NumpyData,
    params: TrainingRun,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        machine: Object<'py>,
        x: NumpyData,
        params: TrainingRun,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = machine.py();
        let x = x.data()?;
        let machine = machine.extract::<rbm::Model<T>>()?;
        runner.run(py, |ctx| rbm::train(&machine, x, &params, ctx))?.into_bound_py_any(py)
    }

    in_precision!(single, run(machine, x, params, runner))
}

#[pyfunction]
pub(super) fn rbm_gibbs<'py>(
    single: bool,
    machine: Object<'py>,
    x: NumpyData,
    seed: u64,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        machine: Object<'py>,
        x: NumpyData,
        seed: u64,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = machine.py();
        let x = x.data()?;
        let machine = machine.extract::<rbm::Model<T>>()?;
        runner.run(py, |ctx| machine.gibbs(x, seed, ctx))?.into_bound_py_any(py)
    }
    in_precision!(single, run(machine, x, seed, runner))
}

#[pyfunction]
pub(super) fn rbm_score(
    single: bool,
    machine: Object,
    x: NumpyData,
    flips: NumpyVector<u32>,
    runner: Runner,
) -> PyResult<Array<f64>> {
    fn run<T: Number>(
        machine: Object,
        x: NumpyData,
        flips: &[u32],
        runner: Runner,
    ) -> PyResult<Vec<f64>> {
        let py = machine.py();
        let x = x.data()?;
        let machine = machine.extract::<rbm::Model<T>>()?;
        runner.run(py, |ctx| machine.pseudo_likelihoods(x, flips, ctx))
    }
    in_precision!(single, run(machine, x, values(&flips)?, runner)).map(Array)
}

/// `shape` is the sizes of the layers, and that of a batch.
#[pyfunction]
pub(super) fn belief_pretrain<'py>(
    py: Python<'py>,
    x: NumpyData,
    shape: (Vec<usize>, usize),
    params: TrainingRun,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        py: Python<'py>,
        x: crate::Data,
        (sizes, batch_size): (Vec<usize>, usize),
        params: TrainingRun,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        belief_parts(
            py,
            runner.run(py, |ctx| belief::pretrain::<T>(x, &sizes, batch_size, &params, ctx))?,
        )
    }
    let x = x.data()?;
    in_precision!(x.is_f32(), run(py, x, shape, params, runner))
}

/// Returns `(model, reconstruction_errors)`.
#[pyfunction]
pub(super) fn belief_wake_sleep<'py>(
    single: bool,
    model: Object<'py>,
    x: NumpyData,
    params: TrainingRun,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        model: Object<'py>,
        x: NumpyData,
        params: TrainingRun,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = model.py();
        let x = x.data()?;
        let model = belief_model::<T>(&model)?;
        let mut model = runner.run(py, |ctx| belief::fine_tune(&model, x, &params, ctx))?;
        let errors = std::mem::take(&mut model.reconstruction_errors);
        (belief_parts(py, model)?, errors).into_bound_py_any(py)
    }
    in_precision!(single, run(model, x, params, runner))
}

/// What to pass down: top units, or `(n, gibbs_steps, seed)` to draw them.
#[derive(FromPyObject)]
pub(super) enum TopUnits<'py> {
    Draws(usize, usize, u64),
    Codes(NumpyData<'py>),
}

#[pyfunction]
pub(super) fn belief_generate<'py>(
    single: bool,
    model: Object<'py>,
    source: TopUnits,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        model: Object<'py>,
        source: TopUnits,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = model.py();
        let model = belief_model::<T>(&model)?;
        match source {
            TopUnits::Draws(n, steps, seed) => {
                runner.run(py, |ctx| model.sample(n, steps, seed, ctx))
            }
            TopUnits::Codes(codes) => codes
                .data()
                .and_then(|codes| runner.run(py, |ctx| model.inverse_transform(codes, ctx))),
        }?
        .into_bound_py_any(py)
    }
    in_precision!(single, run(model, source, runner))
}

#[pymodule(submodule, name = "neural")]
pub(super) mod module {
    #[pymodule_export]
    use super::{
        belief_generate, belief_pretrain, belief_wake_sleep, is_in_unit_range, mlp_fit, mlp_new,
        network_forward, rbm_fit, rbm_gibbs, rbm_new, rbm_score,
    };
}
