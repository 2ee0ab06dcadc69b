//! Bindings for nearest neighbours.

use pyo3::prelude::*;

use super::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, OwnedMetric, matrix, values};
use super::error::unknown_option;
use super::runner::Runner;
use crate::neighbors::vote::Votes;
use crate::neighbors::{Algorithm, Weighting, radius};
use crate::spatial::nearest::Searcher;
use crate::{Data, Matrix};

/// The nearest rows to some queries. Both matrices have a row for each query.
#[derive(IntoPyObject)]
struct Neighbors {
    distances: Matrix<f64>,
    indices: Matrix<i64>,
}

/// A [`radius::RadiusGraph`].
#[derive(IntoPyObject)]
struct RadiusGraph {
    distances: Array<f64>,
    indices: Array<i64>,
    indptr: Array<i64>,
}

/// An index of the training rows. Python owns those, and passes them to each search as `x`.
///
/// It is never saved, but built again when a model is loaded, so no file can corrupt it.
#[pyclass(frozen, module = "mlrs._core.neighbors")]
struct NeighborIndex(Searcher);

fn optional_data<'a>(samples: &'a Option<NumpyData>) -> PyResult<Option<Data<'a>>> {
    samples.as_ref().map(NumpyData::data).transpose()
}

#[pymethods]
impl NeighborIndex {
    /// If `metric` is `None`, then `x` and the queries are precomputed distances.
    #[new]
    fn new(
        py: Python,
        x: NumpyData,
        metric: Option<OwnedMetric>,
        algorithm: &str,
        runner: Runner,
    ) -> PyResult<Self> {
        let x = x.data()?;
        let metric = metric.as_ref().map(OwnedMetric::view);
        let algorithm = match algorithm {
            "auto" => Algorithm::Auto,
            "kd_tree" | "ball_tree" => Algorithm::KdTree,
            "brute" => Algorithm::Brute,
            _ => Err(unknown_option("algorithm", algorithm))?,
        };

        let searcher = runner.run(py, |ctx| match metric {
            Some(metric) => Searcher::new(x, metric, algorithm, ctx),
            None => x.check_distances(0.0, ctx).map(|()| Searcher::precomputed(x.n_cols())),
        })?;
        Ok(Self(searcher))
    }

    fn uses_tree(&self) -> bool {
        self.0.uses_tree()
    }

    fn nearest(
        &self,
        py: Python,
        x: NumpyData,
        queries: Option<NumpyData>,
        k: usize,
        runner: Runner,
    ) -> PyResult<Neighbors> {
        let x = x.data()?;
        let queries = optional_data(&queries)?;
        let (distances, indices) = runner.run(py, |ctx| self.0.k_nearest(x, queries, k, ctx))?;
        Ok(Neighbors { distances, indices })
    }

    fn within(
        &self,
        py: Python,
        x: NumpyData,
        queries: Option<NumpyData>,
        radii: NumpyVector<f64>,
        runner: Runner,
    ) -> PyResult<RadiusGraph> {
        let x = x.data()?;
        let queries = optional_data(&queries)?;
        let radii = values(&radii)?;
        let graph = runner.run(py, |ctx| radius::graph(&self.0, x, queries, radii, ctx))?;
        Ok(RadiusGraph {
            distances: Array(graph.distances),
            indices: Array(graph.indices),
            indptr: Array(graph.indptr),
        })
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
        runner.run(py, |ctx| radius::counts(&self.0, x, queries, radii, ctx)).map(Array)
    }
}

/// The neighbours of some queries, and how much each counts.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct NeighborVotes<'py> {
    distances: NumpyMatrix<'py, f64>,
    indices: NumpyMatrix<'py, i64>,
    by_distance: bool,
    /// The weights that a user's function gave, which replace any others.
    weights: Option<NumpyMatrix<'py, f64>>,
}

impl NeighborVotes<'_> {
    fn view(&self) -> PyResult<Votes<'_>> {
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
fn class_probabilities(
    py: Python,
    votes: NeighborVotes,
    labels: NumpyVector<u32>,
    n_classes: usize,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let votes = votes.view()?;
    let labels = values(&labels)?;
    runner.run(py, |ctx| votes.class_probabilities(labels, n_classes, ctx))
}

/// The predicted class of each query.
#[pyfunction]
fn predict_classes(
    py: Python,
    votes: NeighborVotes,
    labels: NumpyVector<u32>,
    n_classes: usize,
    runner: Runner,
) -> PyResult<Array<u32>> {
    let votes = votes.view()?;
    let labels = values(&labels)?;
    runner.run(py, |ctx| votes.predicted_classes(labels, n_classes, ctx)).map(Array)
}

/// The weighted mean of each query's neighbours' targets.
#[pyfunction]
fn predict_means(
    py: Python,
    votes: NeighborVotes,
    targets: NumpyMatrix<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let votes = votes.view()?;
    let targets = matrix(&targets)?;
    runner.run(py, |ctx| votes.means(targets, ctx))
}

#[pymodule(submodule, name = "neighbors")]
pub(super) mod module {
    #[pymodule_export]
    use super::{NeighborIndex, class_probabilities, predict_classes, predict_means};
}
