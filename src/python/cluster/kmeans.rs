//! Bindings for K-means: in memory, in mini-batches, and on partitions.

use std::sync::OnceLock;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::cluster::kmeans::partitioned::{
    self, Answer, ClusterSums, Partition, PartitionedFit, Query, Ranking, RemoteRows, Summary,
    TopRows,
};
use crate::cluster::kmeans::{self, Init, minibatch, predict};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, into_int32, matrix, optional_values, owned_matrix,
    values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{Error, Matrix, Metric, memory};

/// [`kmeans::Params`]. `starts` is read only if `init` is "given", and `n_init` only if it is not.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Settings<'py> {
    n_clusters: usize,
    init: String,
    n_init: usize,
    starts: Vec<NumpyMatrix<'py, f64>>,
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
            other => Err(unknown_option("init", other))?,
        };
        Ok(kmeans::Params { n_clusters, init, metric, max_iter, tol, seed })
    }
}

/// [`minibatch::Params`].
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

/// `(centers, weights, n_steps, since_reassignment)`.
type StateIn<'py> = (NumpyMatrix<'py, f64>, NumpyVector<'py, f64>, usize, usize);
type StateOut = (Matrix<f64>, Array<f64>, usize, usize);

fn state_in(
    (centers, weights, n_steps, since_reassignment): StateIn,
) -> PyResult<minibatch::State> {
    let centers = owned_matrix(&centers)?;
    let weights = values(&weights)?.to_vec();
    Ok(minibatch::State { centers, weights, n_steps, since_reassignment })
}

fn state_out(state: minibatch::State) -> StateOut {
    (state.centers, Array(state.weights), state.n_steps, state.since_reassignment)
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
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    settings: Settings,
    runner: Runner,
) -> PyResult<Fitted> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let params = settings.params()?;
    let kmeans::Model { centers, labels, inertia, n_iter, converged, .. } =
        runner.run(py, |ctx| kmeans::fit(x, weights, &params, ctx))?;
    Ok(Fitted { centers, labels: into_int32(labels), inertia, n_iter, converged })
}

#[pyfunction]
pub(super) fn kmeans_predict(
    py: Python,
    x: NumpyData,
    centers: NumpyMatrix<f64>,
    metric: Metric,
    runner: Runner,
) -> PyResult<Array<i32>> {
    let x = x.data()?;
    let centers = matrix(&centers)?;
    runner.run(py, |ctx| predict::labels(x, centers, metric, ctx)).map(into_int32)
}

/// Returns `(labels, inertia)`.
#[pyfunction]
pub(super) fn kmeans_score(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    centers: NumpyMatrix<f64>,
    metric: Metric,
    runner: Runner,
) -> PyResult<(Array<i32>, f64)> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let centers = matrix(&centers)?;
    let (labels, inertia) =
        runner.run(py, |ctx| predict::labels_and_inertia(x, weights, centers, metric, ctx))?;
    Ok((into_int32(labels), inertia))
}

#[pyfunction]
pub(super) fn kmeans_transform(
    py: Python,
    x: NumpyData,
    centers: NumpyMatrix<f64>,
    metric: Metric,
    runner: Runner,
) -> PyResult<Py<PyAny>> {
    let x = x.data()?;
    let centers = matrix(&centers)?;
    if x.is_f32() {
        runner.run(py, |ctx| predict::distances::<f32>(x, centers, metric, ctx))?.into_py_any(py)
    } else {
        runner.run(py, |ctx| predict::distances::<f64>(x, centers, metric, ctx))?.into_py_any(py)
    }
}

/// Returns `(state, inertia, n_iter, converged)`.
#[pyfunction]
pub(super) fn minibatch_fit(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    settings: BatchSettings,
    runner: Runner,
) -> PyResult<(StateOut, f64, usize, bool)> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let params = settings.params()?;
    let model = runner.run(py, |ctx| minibatch::fit(x, weights, &params, ctx))?;
    Ok((state_out(model.state), model.inertia, model.n_iter, model.converged))
}

/// One step from `state`, or from new initial centres if there is none.
#[pyfunction]
pub(super) fn minibatch_step(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    settings: BatchSettings,
    state: Option<StateIn>,
    runner: Runner,
) -> PyResult<StateOut> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let params = settings.params()?;
    let state = state.map(state_in).transpose()?;
    runner.run(py, |ctx| {
        let mut state = match state {
            Some(state) => state,
            None => minibatch::State::new(x, weights, &params, ctx)?,
        };
        state.partial_fit(x, weights, &params, ctx)?;
        Ok(state_out(state))
    })
}

/// A [`Partition`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct PartitionDict<'py> {
    x: NumpyData<'py>,
    weights: Option<NumpyVector<'py, f64>>,
    first_row: usize,
}

/// The shape and precision of the rows of all partitions.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LayoutDict {
    n_rows: usize,
    n_cols: usize,
    is_f32: bool,
}

/// A [`Query`]. `kind` is "summary" or the name of a [`Ranking`]. `count` and `seed` are zero where
/// the query has none.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct QueryDict {
    kind: String,
    #[pyo3(from_py_with = copy_matrix)]
    centers: Matrix<f64>,
    count: usize,
    seed: u64,
}

impl From<Query> for QueryDict {
    fn from(query: Query) -> Self {
        match query {
            Query::Summary { centers } => {
                Self { kind: "summary".into(), centers, count: 0, seed: 0 }
            }
            Query::TopRows { centers, count, ranking } => {
                let (kind, seed) = match ranking {
                    Ranking::Farthest => ("farthest", 0),
                    Ranking::SampleByWeight { seed } => ("sample_by_weight", seed),
                    Ranking::SampleByCost { seed } => ("sample_by_cost", seed),
                };
                Self { kind: kind.into(), centers, count, seed }
            }
        }
    }
}

impl TryFrom<QueryDict> for Query {
    type Error = Error;

    fn try_from(QueryDict { kind, centers, count, seed }: QueryDict) -> Result<Self, Error> {
        let ranking = match kind.as_str() {
            "summary" => return Ok(Self::Summary { centers }),
            "farthest" => Ranking::Farthest,
            "sample_by_weight" => Ranking::SampleByWeight { seed },
            "sample_by_cost" => Ranking::SampleByCost { seed },
            other => return Err(unknown_option("query", other)),
        };
        Ok(Self::TopRows { centers, count, ranking })
    }
}

/// A [`Summary`].
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SummaryDict {
    #[pyo3(from_py_with = copy_matrix)]
    sums: Matrix<f64>,
    #[pyo3(from_py_with = copy_matrix)]
    errors: Matrix<f64>,
    sizes: Array<usize>,
    inertia: f64,
    fingerprint: u64,
}

/// [`TopRows`].
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct TopRowsDict {
    count: usize,
    keys: Array<f64>,
    indices: Array<usize>,
    labels: Array<u32>,
    weights: Array<f64>,
    #[pyo3(from_py_with = copy_matrix)]
    values: Matrix<f64>,
}

/// An [`Answer`]. The two kinds have no key in common.
#[derive(FromPyObject, IntoPyObject)]
pub(super) enum AnswerDict {
    Summary(SummaryDict),
    TopRows(TopRowsDict),
}

impl From<Answer> for AnswerDict {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Summary(summary) => Self::Summary(SummaryDict {
                sums: summary.sums.sums,
                errors: summary.sums.errors,
                sizes: Array(summary.sizes),
                inertia: summary.inertia,
                fingerprint: summary.fingerprint,
            }),
            Answer::TopRows(top) => Self::TopRows(TopRowsDict {
                count: top.count,
                keys: Array(top.keys),
                indices: Array(top.indices),
                labels: Array(top.labels),
                weights: Array(top.weights),
                values: top.values,
            }),
        }
    }
}

impl From<AnswerDict> for Answer {
    fn from(answer: AnswerDict) -> Self {
        match answer {
            AnswerDict::Summary(summary) => Self::Summary(Summary {
                sums: ClusterSums { sums: summary.sums, errors: summary.errors },
                sizes: summary.sizes.0,
                inertia: summary.inertia,
                fingerprint: summary.fingerprint,
            }),
            AnswerDict::TopRows(top) => Self::TopRows(TopRows {
                count: top.count,
                keys: top.keys.0,
                indices: top.indices.0,
                labels: top.labels.0,
                weights: top.weights.0,
                values: top.values,
            }),
        }
    }
}

fn copy_matrix(array: &Bound<PyAny>) -> PyResult<Matrix<f64>> {
    owned_matrix(&array.extract::<NumpyMatrix<f64>>()?)
}

/// A [`PartitionedFit`].
#[derive(IntoPyObject)]
pub(super) struct PartitionedFitDict {
    centers: Matrix<f64>,
    inertia: f64,
    n_iter: usize,
    converged: bool,
    n_nonempty_clusters: usize,
}

/// One partition's answer to a query of [`kmeans_fit_partitions`].
#[pyfunction]
pub(super) fn kmeans_answer(
    py: Python,
    partition: PartitionDict,
    query: QueryDict,
    runner: Runner,
) -> PyResult<AnswerDict> {
    let query = Query::try_from(query)?;
    let partition = Partition {
        x: partition.x.data()?,
        weights: optional_values(&partition.weights)?,
        first_row: partition.first_row,
    };
    runner.run(py, |ctx| partitioned::answer(partition, &query, ctx)).map(AnswerDict::from)
}

/// The answer for two consecutive runs of partitions together.
#[pyfunction]
pub(super) fn kmeans_merge_answers(earlier: AnswerDict, later: AnswerDict) -> PyResult<AnswerDict> {
    Ok(memory::catch(|| Answer::from(earlier).merge(later.into()))?.into())
}

/// Fits rows in partitions. `ask(query)` returns the merged [`kmeans_answer`]s of all of them.
#[pyfunction]
pub(super) fn kmeans_fit_partitions(
    py: Python,
    layout: LayoutDict,
    settings: Settings,
    ask: Py<PyAny>,
    runner: Runner,
) -> PyResult<PartitionedFitDict> {
    let LayoutDict { n_rows, n_cols, is_f32 } = layout;
    let params = settings.params()?;

    // An exception from `ask` stops the fit as an interruption, and is raised again below.
    let raised = OnceLock::new();
    let ask = |query: Query| {
        let answer = Python::attach(|py| {
            ask.bind(py).call1((QueryDict::from(query),))?.extract::<AnswerDict>()
        });
        answer.map(Answer::from).map_err(|error| {
            let _ = raised.set(error);
            Error::Interrupted
        })
    };
    let fitted = runner.run(py, |ctx| {
        partitioned::fit(RemoteRows { n_rows, n_cols, is_f32, ask: &ask }, &params, ctx)
    });
    if let Some(error) = raised.into_inner() {
        return Err(error);
    }

    let PartitionedFit { run, n_nonempty_clusters } = fitted?;
    Ok(PartitionedFitDict {
        centers: run.centers,
        inertia: run.inertia,
        n_iter: run.n_iter,
        converged: run.converged,
        n_nonempty_clusters,
    })
}
