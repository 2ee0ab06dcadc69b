//! Bindings for K-means on rows that are in partitions, such as those of a Dask cluster.

use std::sync::OnceLock;

use pyo3::prelude::*;

use super::kmeans::{KMeansParams, copy_matrix};
use crate::cluster::kmeans::partitioned::{
    self, Answer, ClusterSums, Partition, PartitionedFit, Query, Ranking, RemoteRows, Summary,
    TopRows,
};
use crate::python::convert::{Array, NumpyData, NumpyVector, optional_values};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{Error, Matrix, memory};

/// A [`Partition`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct KMeansPartition<'py> {
    x: NumpyData<'py>,
    weights: Option<NumpyVector<'py, f64>>,
    first_row: usize,
}

/// The shape and precision of the rows of all partitions.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct KMeansLayout {
    n_rows: usize,
    n_cols: usize,
    is_f32: bool,
}

/// A [`Query`]. `kind` is "summary" or the name of a [`Ranking`]. `count` and `seed` are zero where
/// the query has none.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct KMeansQuery {
    kind: String,
    #[pyo3(from_py_with = copy_matrix)]
    centers: Matrix<f64>,
    count: usize,
    seed: u64,
}

impl From<Query> for KMeansQuery {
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

impl TryFrom<KMeansQuery> for Query {
    type Error = Error;

    fn try_from(KMeansQuery { kind, centers, count, seed }: KMeansQuery) -> Result<Self, Error> {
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
pub(super) struct KMeansSummary {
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
pub(super) struct KMeansTopRows {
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
pub(super) enum KMeansAnswer {
    Summary(KMeansSummary),
    TopRows(KMeansTopRows),
}

impl From<Answer> for KMeansAnswer {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Summary(summary) => Self::Summary(KMeansSummary {
                sums: summary.sums.sums,
                errors: summary.sums.errors,
                sizes: Array(summary.sizes),
                inertia: summary.inertia,
                fingerprint: summary.fingerprint,
            }),
            Answer::TopRows(top) => Self::TopRows(KMeansTopRows {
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

impl From<KMeansAnswer> for Answer {
    fn from(answer: KMeansAnswer) -> Self {
        match answer {
            KMeansAnswer::Summary(summary) => Self::Summary(Summary {
                sums: ClusterSums { sums: summary.sums, errors: summary.errors },
                sizes: summary.sizes.0,
                inertia: summary.inertia,
                fingerprint: summary.fingerprint,
            }),
            KMeansAnswer::TopRows(top) => Self::TopRows(TopRows {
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

/// A [`PartitionedFit`].
#[derive(IntoPyObject)]
pub(super) struct FittedPartitions {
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
    partition: KMeansPartition,
    query: KMeansQuery,
    runner: Runner,
) -> PyResult<KMeansAnswer> {
    let query = Query::try_from(query)?;
    let partition = Partition {
        x: partition.x.data()?,
        weights: optional_values(&partition.weights)?,
        first_row: partition.first_row,
    };
    runner.run(py, |ctx| partitioned::answer(partition, &query, ctx)).map(KMeansAnswer::from)
}

/// The answer for two consecutive runs of partitions together.
#[pyfunction]
pub(super) fn kmeans_merge_answers(
    earlier: KMeansAnswer,
    later: KMeansAnswer,
) -> PyResult<KMeansAnswer> {
    Ok(memory::catch(|| Answer::from(earlier).merge(later.into()))?.into())
}

/// Fits rows in partitions. `ask(query)` returns the merged [`kmeans_answer`]s of all of them.
#[pyfunction]
pub(super) fn kmeans_fit_partitions(
    py: Python,
    layout: KMeansLayout,
    params: KMeansParams,
    ask: Py<PyAny>,
    runner: Runner,
) -> PyResult<FittedPartitions> {
    let KMeansLayout { n_rows, n_cols, is_f32 } = layout;
    let params = params.into_params()?;

    // An exception from `ask` stops the fit as an interruption, and is raised again below.
    let raised = OnceLock::new();
    let ask = |query: Query| {
        let answer = Python::attach(|py| {
            ask.bind(py).call1((KMeansQuery::from(query),))?.extract::<KMeansAnswer>()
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
    Ok(FittedPartitions {
        centers: run.centers,
        inertia: run.inertia,
        n_iter: run.n_iter,
        converged: run.converged,
        n_nonempty_clusters,
    })
}
