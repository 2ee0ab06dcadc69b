//! Bindings for neural networks. Each function works in the precision of the weights that it is given.

use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::convert::{
    Array, Samples, Table, Vector, fields, matrix, optional, owned_matrix, values,
};
use super::error::unknown;
use super::runner::Runner;
use crate::neural::mlp::{
    self, Examples, Optimiser, Progress, Schedule, Solver, Stochastic, Targets, Validation,
};
use crate::neural::rbm::{self, Rbm};
use crate::neural::{self, Activation, Layer, LayerView, Span, belief};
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
            other => Err(unknown("activation", other))?,
        })
    }
}

/// `(low, width)`.
impl FromPyObject<'_, '_> for Span {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        object.extract().map(|(low, width)| Self { low, width })
    }
}

/// `(weights, biases)`.
type LayerParts<'py, T> = (Table<'py, T>, Vector<'py, T>);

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

/// `(up, visible_biases, chains)`.
impl<'py, T: Number> FromPyObject<'_, 'py> for Rbm<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (up, visible, chains): (Layer<T>, Vector<T>, Table<T>) = object.extract()?;
        Ok(Self {
            up,
            visible_biases: memory::copy(values(&visible)?)?,
            chains: owned_matrix(&chains)?,
        })
    }
}

impl<'py, T: Number> IntoPyObject<'py> for Rbm<T> {
    type Target = PyAny;
    type Output = Object<'py>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        (self.up, Array(self.visible_biases), self.chains).into_bound_py_any(py)
    }
}

/// `(recognition, generative, top, span, is_binary)`.
fn belief_model<T: Number>(parts: &Object) -> PyResult<belief::Model<T>> {
    let (recognition, generative, top, span, is_binary) = parts.extract()?;
    let model = belief::Model { recognition, generative, top, span, is_binary };
    Ok(model.check().map(|()| model)?)
}

fn belief_parts<T: Number>(py: Python<'_>, model: belief::Model<T>) -> PyResult<Object<'_>> {
    let belief::Model { recognition, generative, top, span, is_binary } = model;
    (recognition, generative, top, (span.low, span.width), is_binary).into_bound_py_any(py)
}

/// `activations` are those of the hidden layers and of the last.
#[pyfunction]
pub(super) fn network_forward<'py>(
    single: bool,
    layers: Object<'py>,
    x: Samples,
    span: Span,
    activations: [Activation; 2],
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        layers: Object<'py>,
        x: Samples,
        span: Span,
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
pub(super) struct ExampleParts<'py>(
    Samples<'py>,
    String,
    TargetParts<'py>,
    Option<Vector<'py, f64>>,
);

#[derive(FromPyObject)]
enum TargetParts<'py> {
    Classes(Vector<'py, u32>),
    Labels(Table<'py, u32>),
    Numbers(Table<'py, f64>),
}

impl ExampleParts<'_> {
    fn examples(&self) -> PyResult<Examples<'_>> {
        let targets = match &self.2 {
            TargetParts::Classes(labels) => Targets::Classes(values(labels)?),
            TargetParts::Labels(labels) => Targets::Labels(matrix(labels)?),
            TargetParts::Numbers(y) if self.1 == "poisson" => Targets::Counts(matrix(y)?),
            TargetParts::Numbers(y) => Targets::Values(matrix(y)?),
        };
        Ok(Examples { x: self.0.data()?, targets, weights: optional(&self.3)? })
    }
}

/// Named as the estimator's parameters are.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Settings<'py> {
    activation: Activation,
    alpha: f64,
    span: Span,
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
    score_weights: Option<Vector<'py, f64>>,
    validation: Option<ExampleParts<'py>>,
}

impl Settings<'_> {
    fn params(&self) -> PyResult<mlp::Params<'_>> {
        let Self {
            activation, alpha, span, tol, max_iter, momentum, beta_1, beta_2, epsilon, ..
        } = *self;
        let schedule = match self.learning_rate.as_str() {
            "invscaling" => Schedule::Inverse(self.power_t),
            "adaptive" => Schedule::Adaptive,
            _ => Schedule::Constant,
        };
        let held_out =
            Validation::HeldOut(self.validation_fraction, optional(&self.score_weights)?);
        let given = self.validation.as_ref().map(ExampleParts::examples).transpose()?;
        let stochastic = |optimiser| {
            Solver::Stochastic(Stochastic {
                optimiser,
                learning_rate: self.learning_rate_init,
                batch_size: self.batch_size,
                shuffle: self.shuffle,
                dropout: self.dropout,
                patience: self.n_iter_no_change,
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
            other => Err(unknown("solver", other))?,
        };
        Ok(mlp::Params { activation, alpha, span, solver, tol, max_iter })
    }
}

/// A dict of `layers`, `moments`, and the fields of [`Progress`].
fn mlp_model<T: Number>(state: &Object) -> PyResult<mlp::Model<T>> {
    macro_rules! get {
        ($name:literal) => {
            state.get_item($name)?.extract()?
        };
    }
    let progress = Progress {
        seed: get!("seed"),
        epochs: get!("epochs"),
        steps: get!("steps"),
        rows: get!("rows"),
        stalled: get!("stalled"),
        rate_factor: get!("rate_factor"),
        best_loss: get!("best_loss"),
        best_score: get!("best_score"),
        start: get!("start"),
    };
    Ok(mlp::Model { layers: get!("layers"), moments: get!("moments"), progress })
}

fn mlp_state<T: Number>(py: Python<'_>, model: mlp::Model<T>) -> PyResult<Object<'_>> {
    let Progress { seed, epochs, steps, rows, stalled, rate_factor, best_loss, best_score, start } =
        model.progress;
    let state = fields!(py,
        layers: model.layers, moments: model.moments, seed: seed, epochs: epochs, steps: steps, rows: rows,
        stalled: stalled, rate_factor: rate_factor, best_loss: best_loss, best_score: best_score, start: start,
    );
    state.map(Bound::into_any)
}

#[pyfunction]
pub(super) fn mlp_new<'py>(
    single: bool,
    sizes: Vec<usize>,
    activation: Activation,
    given: Object<'py>,
    span: Span,
    seed: u64,
) -> PyResult<Object<'py>> {
    memory::catch(|| {
        fn run<'py, T: Number>(
            sizes: &[usize],
            activation: Activation,
            given: Object<'py>,
            span: Span,
            seed: u64,
        ) -> PyResult<Object<'py>> {
            mlp_state(
                given.py(),
                mlp::Model::<T>::new(sizes, activation, given.extract()?, span, seed)?,
            )
        }
        in_precision!(single, run(&sizes, activation, given, span, seed))
    })
}

/// Returns `(state, losses, scores, n_iter, converged)`.
#[pyfunction]
pub(super) fn mlp_fit<'py>(
    single: bool,
    state: Object<'py>,
    examples: ExampleParts,
    settings: Settings,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        state: Object<'py>,
        examples: Examples,
        params: mlp::Params,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = state.py();
        let model = mlp_model::<T>(&state)?;
        let (model, report) = runner.run(py, |ctx| mlp::fit(model, examples, &params, ctx))?;
        (mlp_state(py, model)?, report.losses, report.scores, report.n_iter, report.converged)
            .into_bound_py_any(py)
    }
    in_precision!(single, run(state, examples.examples()?, settings.params()?, runner))
}

/// Whether all values are from 0 to 1.
#[pyfunction]
pub(super) fn is_in_unit_range(py: Python, x: Samples, runner: Runner) -> PyResult<bool> {
    let x = x.data()?;
    runner.run(py, |ctx| Ok(Span::of(x, ctx)?.0 == Span::UNIT))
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
            Rbm::<T>::new(visible, hidden, chains, seed)?.into_bound_py_any(py)
        }
        in_precision!(single, run(py, sizes, seed))
    })
}

/// `(learning_rate, epochs, seed)`.
impl FromPyObject<'_, '_> for rbm::Params {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        object.extract().map(|(learning_rate, epochs, seed)| Self { learning_rate, epochs, seed })
    }
}

#[pyfunction]
pub(super) fn rbm_fit<'py>(
    single: bool,
    machine: Object<'py>,
    x: Samples,
    params: rbm::Params,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        machine: Object<'py>,
        x: Samples,
        params: rbm::Params,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = machine.py();
        let x = x.data()?;
        let machine = machine.extract::<Rbm<T>>()?;
        runner.run(py, |ctx| rbm::fit(&machine, x, &params, ctx))?.into_bound_py_any(py)
    }

    in_precision!(single, run(machine, x, params, runner))
}

#[pyfunction]
pub(super) fn rbm_gibbs<'py>(
    single: bool,
    machine: Object<'py>,
    x: Samples,
    seed: u64,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        machine: Object<'py>,
        x: Samples,
        seed: u64,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = machine.py();
        let x = x.data()?;
        let machine = machine.extract::<Rbm<T>>()?;
        runner.run(py, |ctx| rbm::gibbs(&machine, x, seed, ctx))?.into_bound_py_any(py)
    }
    in_precision!(single, run(machine, x, seed, runner))
}

#[pyfunction]
pub(super) fn rbm_score(
    single: bool,
    machine: Object,
    x: Samples,
    flips: Vector<u32>,
    runner: Runner,
) -> PyResult<Array<f64>> {
    fn run<T: Number>(
        machine: Object,
        x: Samples,
        flips: &[u32],
        runner: Runner,
    ) -> PyResult<Vec<f64>> {
        let py = machine.py();
        let x = x.data()?;
        let machine = machine.extract::<Rbm<T>>()?;
        runner.run(py, |ctx| rbm::pseudo_likelihoods(&machine, x, flips, ctx))
    }
    in_precision!(single, run(machine, x, values(&flips)?, runner)).map(Array)
}

/// `shape` is the sizes of the layers, and that of a batch.
#[pyfunction]
pub(super) fn belief_pretrain<'py>(
    py: Python<'py>,
    x: Samples,
    shape: (Vec<usize>, usize),
    params: rbm::Params,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        py: Python<'py>,
        x: crate::Data,
        shape: (Vec<usize>, usize),
        params: rbm::Params,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        belief_parts(
            py,
            runner.run(py, |ctx| belief::pretrain::<T>(x, &shape.0, shape.1, &params, ctx))?,
        )
    }
    let x = x.data()?;
    in_precision!(x.is_f32(), run(py, x, shape, params, runner))
}

/// Returns `(model, curve)`.
#[pyfunction]
pub(super) fn belief_wake_sleep<'py>(
    single: bool,
    model: Object<'py>,
    x: Samples,
    params: rbm::Params,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        model: Object<'py>,
        x: Samples,
        params: rbm::Params,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = model.py();
        let x = x.data()?;
        let model = belief_model::<T>(&model)?;
        let (model, curve) = runner.run(py, |ctx| belief::wake_sleep(&model, x, &params, ctx))?;
        (belief_parts(py, model)?, curve).into_bound_py_any(py)
    }
    in_precision!(single, run(model, x, params, runner))
}

/// What to pass down: top units, or `(n, gibbs_steps, seed)` to draw them.
#[derive(FromPyObject)]
pub(super) enum Source<'py> {
    Draws(usize, usize, u64),
    Codes(Samples<'py>),
}

#[pyfunction]
pub(super) fn belief_generate<'py>(
    single: bool,
    model: Object<'py>,
    source: Source,
    runner: Runner,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        model: Object<'py>,
        source: Source,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = model.py();
        let model = belief_model::<T>(&model)?;
        match source {
            Source::Draws(n, steps, seed) => {
                runner.run(py, |ctx| model.sample(n, steps, seed, ctx))
            }
            Source::Codes(codes) => {
                codes.data().and_then(|codes| runner.run(py, |ctx| model.decode(codes, ctx)))
            }
        }?
        .into_bound_py_any(py)
    }
    in_precision!(single, run(model, source, runner))
}
