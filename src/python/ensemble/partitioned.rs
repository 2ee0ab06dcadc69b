//! Bindings for histogram boosting on rows that are in partitions, such as those of a Dask cluster.

use pyo3::prelude::*;

use super::boosting::{NewStages, ObserverSpec, observe_with};
use super::boosting_params::{BoostingParams, BoostingProblem, LossSpec};
use crate::ensemble::boosting::partitioned::{
    self, Answer, ColumnBins, Partition, Question, Step, Survey,
};
use crate::ensemble::boosting::{CustomLoss, Evaluation, HistogramParams, Loss, Validation};
use crate::python::callbacks::Callbacks;
use crate::python::convert::{Array, NumpyData, NumpyVector, optional_values};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{Error, MatrixView, Result, memory};

/// A [`Step`] or a [`Question`]: its name, and its integers, floats and bytes. Python only passes
/// it on.
type Message = (String, Vec<usize>, Vec<f64>, Vec<u8>);

/// The integers and the floats of an [`Answer`].
type Sums = (Array<i64>, Array<f64>);

fn step_message(step: Step) -> Message {
    let (name, integers, floats, bytes) = match step {
        Step::Start { unit, mut base_scores } => {
            base_scores.insert(0, unit);
            ("start", vec![], base_scores, vec![])
        }
        Step::Derivatives => ("derivatives", vec![], vec![], vec![]),
        Step::Root { score, n_rows, abs_gradient, hessian } => {
            ("root", vec![score, n_rows], vec![abs_gradient, hessian], vec![])
        }
        Step::Split { node, block, lane, sides } => {
            ("split", vec![node, block, lane], vec![], sides)
        }
        Step::Leaves { nodes, values } => ("leaves", nodes, values, vec![]),
    };
    (name.into(), integers, floats, bytes)
}

fn read_step((name, integers, floats, sides): Message) -> Result<Step> {
    Ok(match (name.as_str(), &integers[..], &floats[..]) {
        ("start", [], [unit, base @ ..]) => Step::Start { unit: *unit, base_scores: base.to_vec() },
        ("derivatives", [], []) => Step::Derivatives,
        ("root", &[score, n_rows], &[abs_gradient, hessian]) => {
            Step::Root { score, n_rows, abs_gradient, hessian }
        }
        ("split", &[node, block, lane], []) => Step::Split { node, block, lane, sides },
        ("leaves", ..) => Step::Leaves { nodes: integers, values: floats },
        (other, ..) => return Err(unknown_option("step", other)),
    })
}

fn question_message(question: Question) -> Message {
    let (name, nodes) = match question {
        Question::Missing => ("missing", vec![]),
        Question::Totals => ("totals", vec![]),
        Question::TotalsAndLosses => ("totals_and_losses", vec![]),
        Question::Histograms { nodes } => ("histograms", nodes),
        Question::LeafWeights { nodes } => ("leaf_weights", nodes),
    };
    (name.into(), nodes, vec![], vec![])
}

fn read_question((name, nodes, ..): Message) -> Result<Question> {
    Ok(match name.as_str() {
        "missing" => Question::Missing,
        "totals" => Question::Totals,
        "totals_and_losses" => Question::TotalsAndLosses,
        "histograms" => Question::Histograms { nodes },
        "leaf_weights" => Question::LeafWeights { nodes },
        other => return Err(unknown_option("question", other)),
    })
}

/// [`ColumnBins`]. An unused column has neither field.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct ColumnBinsSpec {
    thresholds: Option<Array<f64>>,
    counts: Option<Array<u32>>,
}

fn read_columns(columns: Vec<ColumnBinsSpec>) -> Result<Vec<ColumnBins>> {
    memory::collect(columns.into_iter().map(|own| match (own.thresholds, own.counts) {
        (_, Some(counts)) => ColumnBins::Counts(counts.0),
        (Some(thresholds), None) => ColumnBins::Thresholds(thresholds.0),
        (None, None) => ColumnBins::Unused,
    }))
}

/// A [`Survey`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct BoostingSurvey {
    n_rows: usize,
    n_weighted: usize,
    targets: Array<f64>,
    weights: Array<f64>,
    largest_target: f64,
    common_weight: Option<f64>,
}

/// The loss that `spec` names. A custom one fails when it is evaluated.
fn named_loss(spec: &LossSpec) -> Result<Loss<'static>> {
    fn refuse(_: &[f64], _: MatrixView<f64>) -> Result<Evaluation> {
        Err(Error::Input("A custom loss needs all the rows on one machine.".into()))
    }
    spec.to_loss(CustomLoss { n_scores: spec.n_scores, link: spec.link, function: &refuse })
}

/// One partition's binned rows and scores. After an exception it must not be used again.
#[pyclass(module = "mlrs._core.ensemble")]
pub(super) struct BoostingPartition(Partition);

#[pymethods]
impl BoostingPartition {
    #[new]
    fn new(
        py: Python,
        problem: BoostingProblem,
        loss: LossSpec,
        columns: Vec<ColumnBinsSpec>,
        runner: Runner,
    ) -> PyResult<Self> {
        let problem = problem.view()?;
        let held_out = match problem.validation {
            Some(Validation::HeldOut(weights)) => Some(weights),
            _ => None,
        };
        let loss = named_loss(&loss)?;
        let columns = read_columns(columns)?;
        runner.run(py, |ctx| Partition::new(problem.train, held_out, loss, &columns, ctx)).map(Self)
    }

    /// Takes the `steps`, and then answers the `question`.
    fn answer(
        &mut self,
        py: Python,
        steps: Vec<Message>,
        question: Message,
        runner: Runner,
    ) -> PyResult<Sums> {
        let answer = runner.run(py, |ctx| {
            steps.into_iter().try_for_each(|step| self.0.take(read_step(step)?, ctx))?;
            self.0.answer(&read_question(question)?, ctx)
        })?;
        Ok((Array(answer.integers), Array(answer.floats)))
    }
}

/// Of `n_rows` rows of positive weight, the ranks of those that bins are chosen from.
#[pyfunction]
pub(super) fn quantile_ranks(n_rows: usize) -> Array<u32> {
    Array(partitioned::quantile_ranks(n_rows))
}

/// The thresholds of each column of `sample`, or `None` for one that it gives no way to split.
#[pyfunction]
pub(super) fn bin_thresholds(
    py: Python,
    sample: NumpyData,
    weights: Option<NumpyVector<f64>>,
    max_bins: usize,
    min_samples_leaf: usize,
    runner: Runner,
) -> PyResult<Vec<Option<Array<f64>>>> {
    let sample = sample.data()?;
    let weights = optional_values(&weights)?;
    let params = HistogramParams { max_bins, min_samples_leaf, ..HistogramParams::default() };
    let columns = runner.run(py, |ctx| partitioned::thresholds(sample, weights, &params, ctx))?;
    Ok(memory::collect(columns.into_iter().map(|own| own.map(Array)))?)
}

/// Boosts on partitions. `ask(steps, question)` returns the sum of the answers of all of them.
#[pyfunction]
pub(super) fn boost_partitions(
    survey: BoostingSurvey,
    columns: Vec<ColumnBinsSpec>,
    loss: LossSpec,
    params: BoostingParams,
    ask: Bound<PyAny>,
    observer: Option<ObserverSpec>,
    runner: Runner,
) -> PyResult<NewStages> {
    let py = ask.py();
    let function = ask.unbind();
    let params = params.into_params(named_loss(&loss)?)?;
    let columns = read_columns(columns)?;
    let survey = Survey {
        n_rows: survey.n_rows,
        n_weighted: survey.n_weighted,
        targets: survey.targets.0,
        weights: survey.weights.0,
        largest_target: survey.largest_target,
        common_weight: survey.common_weight,
    };

    let callbacks = Callbacks::default();
    let ask = |steps: Vec<Step>, question: Question| {
        let arguments =
            (memory::collect(steps.into_iter().map(step_message))?, question_message(question));
        let (integers, floats) =
            callbacks.attach(|py| function.bind(py).call1(arguments)?.extract::<Sums>())?;
        Ok(Answer { integers: integers.0, floats: floats.0 })
    };
    let mut observe = observe_with(observer.as_ref(), 0, &callbacks);
    let result =
        runner.run(py, |ctx| partitioned::fit(&survey, &columns, &params, &ask, &mut observe, ctx));
    Ok(NewStages::after(callbacks.finish(py, result)?, 0)?)
}
