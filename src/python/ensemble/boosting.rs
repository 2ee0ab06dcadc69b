//! The fit of a boosted model, with its calls to a custom loss and to an observer.

use pyo3::prelude::*;

use super::boosted_model::BoostedModel;
use super::boosting_params::{BoostingParams, BoostingProblem, LossSpec};
use crate::ensemble::boosting::{self, CustomLoss, Evaluation, Model, Progress, Start, Verdict};
use crate::error::require;
use crate::python::callbacks::Callbacks;
use crate::python::convert::{Array, NumpyVector, optional_values, values};
use crate::python::runner::Runner;
use crate::python::tree::Tree;
use crate::{Matrix, MatrixView, Result, memory};

/// A [`Start`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct WarmStart<'py> {
    model: BoostedModel<'py>,
    watched: Array<f64>,
}

/// A function that takes a [`StageReport`] before the first stage and after each, and returns a
/// [`VerdictSpec`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct ObserverSpec {
    function: Py<PyAny>,
    /// The training rows whose scores it wants.
    rows: Array<usize>,
    wants_validation_scores: bool,
}

/// Some stages of a model, and the [`History`](boosting::History) of its whole fit so far.
#[derive(IntoPyObject)]
pub(super) struct NewStages {
    base_scores: Array<f64>,
    learning_rates: Array<f64>,
    trees: Vec<Tree>,
    train_losses: Array<f64>,
    out_of_bag_losses: Array<f64>,
    validation_losses: Array<f64>,
}

impl NewStages {
    /// The stages of a finished `model` after the first `n_earlier`.
    pub(super) fn after(model: Model, n_earlier: usize) -> Result<Self> {
        let stages = Self::new(&model, n_earlier, Vec::new())?;
        let n_known_trees = n_earlier * model.base_scores().len();
        let trees = model.into_trees().into_iter().skip(n_known_trees);
        Ok(Self { trees: memory::collect(trees.map(Tree))?, ..stages })
    }

    /// The stages of `model` after the first `n_known`, whose trees are `trees`.
    fn new(model: &Model, n_known: usize, trees: Vec<Tree>) -> Result<Self> {
        let copy = |values: &[f64]| memory::copy(values).map(Array);
        Ok(Self {
            base_scores: copy(model.base_scores())?,
            learning_rates: copy(&model.learning_rates()[n_known..])?,
            trees,
            train_losses: copy(&model.history().train)?,
            out_of_bag_losses: copy(&model.history().out_of_bag)?,
            validation_losses: copy(&model.history().validation)?,
        })
    }
}

/// A [`Progress`]: the stage that has just ended, if any, and the scores that were asked for.
#[derive(IntoPyObject)]
struct StageReport {
    stages: NewStages,
    train_scores: Matrix<f64>,
    validation_scores: Option<Matrix<f64>>,
}

/// A [`Verdict`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct VerdictSpec {
    stop: bool,
    watch: Option<f64>,
}

/// An [`Evaluation`], with each table flattened.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct LossEvaluation<'py> {
    gradients: NumpyVector<'py, f64>,
    hessians: NumpyVector<'py, f64>,
    losses: Option<NumpyVector<'py, f64>>,
}

/// Boosts, and returns the stages that `start` lacks. Python is called during the fit only for a
/// custom loss or an `observer`, and an exception from either comes out as it is.
#[pyfunction]
pub(super) fn boost(
    py: Python,
    problem: BoostingProblem,
    loss: LossSpec,
    params: BoostingParams,
    start: Option<WarmStart>,
    observer: Option<ObserverSpec>,
    runner: Runner,
) -> PyResult<NewStages> {
    let callbacks = Callbacks::default();
    let function = |y: &[f64], scores: MatrixView<f64>| {
        callbacks.attach(|py| evaluate(loss.function.as_ref().into_pyobject(py)?, y, scores))
    };
    let custom = CustomLoss { n_scores: loss.n_scores, link: loss.link, function: &function };
    let params = params.into_params(loss.to_loss(custom)?)?;
    let problem = problem.view()?;
    let start = match start {
        Some(own) => Some(Start { model: own.model.into_model()?, watched: own.watched.0 }),
        None => None,
    };

    let n_earlier = start.as_ref().map_or(0, |start| start.model.learning_rates().len());
    let mut observe = observe_with(observer.as_ref(), n_earlier, &callbacks);
    let result =
        runner.run(py, |ctx| boosting::fit_observed(problem, &params, start, &mut observe, ctx));

    Ok(NewStages::after(callbacks.finish(py, result)?, n_earlier)?)
}

/// The core's observer for a fit that starts with `n_earlier` stages.
pub(super) fn observe_with(
    observer: Option<&ObserverSpec>,
    n_earlier: usize,
    callbacks: &Callbacks,
) -> impl FnMut(Progress) -> Result<Verdict> {
    let mut n_reported = n_earlier;
    move |progress: Progress| {
        let Some(observer) = observer else { return Ok(Verdict::Continue) };
        let report = observer.report(&progress, n_reported)?;
        n_reported = progress.model.learning_rates().len();
        callbacks.attach(|py| observer.call(py, report))
    }
}

/// Calls a custom loss. It gets copies, which it may keep or change.
fn evaluate(function: Bound<PyAny>, y: &[f64], scores: MatrixView<f64>) -> PyResult<Evaluation> {
    let scores = Matrix::new(memory::copy(scores.values())?, scores.n_rows(), scores.n_cols())?;
    let found: LossEvaluation = function.call1((Array(memory::copy(y)?), scores))?.extract()?;
    Ok(Evaluation {
        gradients: memory::copy(values(&found.gradients)?)?,
        hessians: memory::copy(values(&found.hessians)?)?,
        losses: optional_values(&found.losses)?.map(memory::copy).transpose()?,
    })
}

impl ObserverSpec {
    /// What has happened since the first `n_known` stages.
    fn report(&self, progress: &Progress, n_known: usize) -> Result<StageReport> {
        let &Progress { model, train_scores, validation_scores, unit } = progress;
        let trees = model.trees()[n_known * model.base_scores().len()..].iter().cloned().map(Tree);
        let validation_scores = validation_scores.filter(|_| self.wants_validation_scores);
        Ok(StageReport {
            stages: NewStages::new(model, n_known, memory::collect(trees)?)?,
            train_scores: scores_by_row(train_scores, self.rows.0.iter().copied(), unit)?,
            validation_scores: validation_scores
                .map(|scores| scores_by_row(scores, 0..scores.n_cols(), unit))
                .transpose()?,
        })
    }

    fn call(&self, py: Python, report: StageReport) -> PyResult<Verdict> {
        Ok(match self.function.bind(py).call1((report,))?.extract()? {
            VerdictSpec { stop: true, .. } => Verdict::Stop,
            VerdictSpec { watch: Some(value), .. } => Verdict::Watch(value),
            VerdictSpec { watch: None, .. } => Verdict::Continue,
        })
    }
}

/// A row for each of `rows`, in the user's units, from `scores`, which has a column for each row.
fn scores_by_row(
    scores: MatrixView<f64>,
    rows: impl ExactSizeIterator<Item = usize>,
    unit: f64,
) -> Result<Matrix<f64>> {
    let mut table = Matrix::for_results(rows.len(), scores.n_rows())?;
    for (index, row) in rows.enumerate() {
        require(row < scores.n_cols(), "an observed row", "below the number of rows", row)?;
        for (out, own) in table.row_mut(index).iter_mut().zip(scores.rows()) {
            *out = own[row] / unit;
        }
    }
    Ok(table)
}
