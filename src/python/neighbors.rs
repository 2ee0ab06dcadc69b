//! Bindings for nearest neighbours.

use pyo3::prelude::*;

use super::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, OwnedMetric, matrix, values};
use super::error::unknown_option;
use super::runner::Runner;
use crate::neighbors::vote::Votes;
use crate::neighbors::{Algorithm, Index, Weighting};
use crate::{Data, Matrix};

/// An index of the training rows. It is never saved, but built again when a model is loaded, so no
/// file can corrupt it.
#[pyclass(frozen, module = "mlrs._core.neighbors")]
pub(super) struct NeighborIndex(Index);

fn optional_data<'a>(samples: &'a Option<NumpyData>) -> PyResult<Option<Data<'a>>> {
    samples.as_ref().map(NumpyData::data).transpose()
}

#[pymethods]
impl NeighborIndex {
    /// If `measure` is `None`, then `x` and the queries are precomputed distances.
    #[new]
    fn new(
        py: Python,
        x: NumpyData,
        measure: Option<OwnedMetric>,
        algorithm: &str,
        runner: Runner,
    ) -> PyResult<Self> {
        let x = x.data()?;
        let measure = measure.as_ref().map(OwnedMetric::view);
        let algorithm = match algorithm {
            "auto" => Algorithm::Auto,
            "kd_tree" | "ball_tree" => Algorithm::KdTree,
            "brute" => Algorithm::Brute,
            _ => Err(unknown_option("algorithm", algorithm))?,
        };

        let index = runner.run(py, |ctx| match measure {
            Some(measure) => Index::new(x, measure, algorithm, ctx),
            None => x.check_distances(0.0, ctx).map(|()| Index::precomputed(x.n_cols())),
        })?;
        Ok(Self(index))
    }

    fn uses_tree(&self) -> bool {
        self.0.uses_tree()
    }

    /// Returns `(distances, indices)`.
    fn nearest(
        &self,
        py: Python,
        x: NumpyData,
        queries: Option<NumpyData>,
        k: usize,
        runner: Runner,
    ) -> PyResult<(Matrix<f64>, Matrix<i64>)> {
        let x = x.data()?;
        let queries = optional_data(&queries)?;
        runner.run(py, |ctx| self.0.nearest(x, queries, k, ctx))
    }

    /// Returns `(distances, indices, indptr)`.
    fn within(
        &self,
        py: Python,
        x: NumpyData,
        queries: Option<NumpyData>,
        radii: NumpyVector<f64>,
        runner: Runner,
    ) -> PyResult<(Array<f64>, Array<i64>, Array<i64>)> {
        let x = x.data()?;
        let queries = optional_data(&queries)?;
        let radii = values(&radii)?;
        let graph = runner.run(py, |ctx| self.0.within(x, queries, radii, ctx))?;
        Ok((Array(graph.distances), Array(graph.indices), Array(graph.indptr)))
    }

    fn count_within(
        &self,
        py: Python,
        x: NumpyData,
        queries: Option<NumpyData>,
        radii: NumpyVector<f64>,
        runner: Runner,
    ) -> PyResult<Array<i64>> {
        let x = x.data()?;
        let queries = optional_data(&queries)?;
        let radii = values(&radii)?;
        runner.run(py, |ctx| self.0.count_within(x, queries, radii, ctx)).map(Array)
    }
}

/// The neighbours of some queries, from the tuple `(distances, indices, by_distance, weights)`.
pub(super) struct VotesArgument<'py> {
    distances: NumpyMatrix<'py, f64>,
    indices: NumpyMatrix<'py, i64>,
    by_distance: bool,
    /// The weights that a user's function gave, which take the place of any others.
    weights: Option<NumpyMatrix<'py, f64>>,
}

impl<'py> FromPyObject<'_, 'py> for VotesArgument<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (distances, indices, by_distance, weights) = object.extract()?;
        Ok(Self { distances, indices, by_distance, weights })
    }
}

impl VotesArgument<'_> {
    fn votes(&self) -> PyResult<Votes<'_>> {
        let indices = matrix(&self.indices)?;
        if let Some(weights) = &self.weights {
            return Ok(Votes::from_weights(indices, matrix(weights)?));
        }
        let weighting =
            if self.by_distance { Weighting::InverseDistance } else { Weighting::Uniform };
        Ok(Votes::from_distances(indices, matrix(&self.distances)?, weighting))
    }
}

/// The probability of each class for each query.
#[pyfunction]
pub(super) fn neighbor_shares(
    py: Python,
    ballots: VotesArgument,
    labels: NumpyVector<u32>,
    n_classes: usize,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let votes = ballots.votes()?;
    let labels = values(&labels)?;
    runner.run(py, |ctx| votes.class_probabilities(labels, n_classes, ctx))
}

/// The predicted class of each query.
#[pyfunction]
pub(super) fn neighbor_winners(
    py: Python,
    ballots: VotesArgument,
    labels: NumpyVector<u32>,
    n_classes: usize,
    runner: Runner,
) -> PyResult<Array<u32>> {
    let votes = ballots.votes()?;
    let labels = values(&labels)?;
    runner.run(py, |ctx| votes.predicted_classes(labels, n_classes, ctx)).map(Array)
}

/// The weighted mean of each query's neighbours' targets.
#[pyfunction]
pub(super) fn neighbor_means(
    py: Python,
    ballots: VotesArgument,
    targets: NumpyMatrix<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let votes = ballots.votes()?;
    let targets = matrix(&targets)?;
    runner.run(py, |ctx| votes.means(targets, ctx))
}

#[pymodule(submodule, name = "neighbors")]
pub(super) mod module {
    #[pymodule_export]
    use super::{NeighborIndex, neighbor_means, neighbor_shares, neighbor_winners};
}
