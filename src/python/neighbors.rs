//! Bindings for nearest neighbours.

use pyo3::prelude::*;

use super::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, OwnedMetric, matrix, values};
use super::error::unknown_option;
use super::runner::Runner;
use crate::neighbors::outlier_factor::Neighborhoods;
use crate::neighbors::vote::Votes;
use crate::neighbors::{Algorithm, Targets, Weighting, radius, radius_vote};
use crate::spatial::nearest::Searcher;
use crate::spatial::row_map;
use crate::{Data, Matrix, RowMap};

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
    indices: Indices,
    indptr: Array<i64>,
}

/// Indices of the width that NumPy uses, or of the width to which SciPy would copy them.
#[derive(IntoPyObject)]
enum Indices {
    Wide(Array<i64>),
    Narrow(Array<i32>),
}

impl RadiusGraph {
    fn new<I>(graph: radius::RadiusGraph<I>, indices: fn(Array<I>) -> Indices) -> Self {
        Self {
            distances: Array(graph.distances),
            indices: indices(Array(graph.indices)),
            indptr: Array(graph.indptr),
        }
    }
}

/// [`Targets`] whose arrays are NumPy's: labels and their number of classes, or values.
#[derive(FromPyObject)]
enum NumpyTargets<'py> {
    Classes {
        #[pyo3(item)]
        labels: NumpyVector<'py, u32>,
        #[pyo3(item)]
        n_classes: usize,
    },
    Values(NumpyMatrix<'py, f64>),
}

impl NumpyTargets<'_> {
    fn view(&self) -> PyResult<Targets<'_>> {
        Ok(match self {
            Self::Classes { labels, n_classes } => {
                Targets::Classes { labels: values(labels)?, n_classes: *n_classes }
            }
            Self::Values(targets) => Targets::Values(matrix(targets)?),
        })
    }
}

/// Which neighbours vote, and how much each counts.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RadiusRule {
    radius: f64,
    by_distance: bool,
}

fn weighting(by_distance: bool) -> Weighting {
    if by_distance { Weighting::InverseDistance } else { Weighting::Uniform }
}

/// A [`radius_vote::RadiusPrediction`].
#[derive(IntoPyObject)]
struct RadiusPrediction {
    means: Matrix<f64>,
    isolated: Array<i64>,
}

impl From<radius_vote::RadiusPrediction> for RadiusPrediction {
    fn from(prediction: radius_vote::RadiusPrediction) -> Self {
        Self { means: prediction.means, isolated: Array(prediction.isolated) }
    }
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
        is_narrow: bool,
        runner: Runner,
    ) -> PyResult<RadiusGraph> {
        let x = x.data()?;
        let queries = optional_data(&queries)?;
        let radii = values(&radii)?;
        runner.run(py, |ctx| {
            Ok(if is_narrow {
                RadiusGraph::new(radius::graph(&self.0, x, queries, radii, ctx)?, Indices::Narrow)
            } else {
                RadiusGraph::new(radius::graph(&self.0, x, queries, radii, ctx)?, Indices::Wide)
            })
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

    fn predict_within(
        &self,
        py: Python,
        x: NumpyData,
        queries: Option<NumpyData>,
        rule: RadiusRule,
        targets: NumpyTargets,
        runner: Runner,
    ) -> PyResult<RadiusPrediction> {
        let x = x.data()?;
        let queries = optional_data(&queries)?;
        let weighting = weighting(rule.by_distance);
        let targets = targets.view()?;
        let prediction = runner.run(py, |ctx| {
            radius_vote::search(&self.0, x, queries, rule.radius, weighting, targets, ctx)
        })?;
        Ok(prediction.into())
    }
}

/// A [`RowMap`]. Like an index, it is never saved.
#[pyclass(frozen, name = "RowMap", module = "mlrs._core.neighbors")]
struct PyRowMap(RowMap);

#[pymethods]
impl PyRowMap {
    #[staticmethod]
    fn centering() -> Self {
        Self(RowMap::CENTERING)
    }

    /// The `precision` matrix comes before the `covariance`, and with neither, `x` gives them.
    #[staticmethod]
    fn whitening(
        py: Python,
        x: NumpyData,
        precision: Option<NumpyMatrix<f64>>,
        covariance: Option<NumpyMatrix<f64>>,
        runner: Runner,
    ) -> PyResult<Self> {
        let x = x.data()?;
        let precision = precision.as_ref().map(matrix).transpose()?;
        let covariance = covariance.as_ref().map(matrix).transpose()?;
        let map = runner.run(py, |ctx| match (precision, covariance) {
            (Some(precision), _) => RowMap::from_precision(x, precision, ctx),
            (None, Some(covariance)) => RowMap::from_covariance(x, covariance, ctx),
            (None, None) => RowMap::from_sample(x, ctx),
        })?;
        Ok(Self(map))
    }

    fn apply(&self, py: Python, x: NumpyData, runner: Runner) -> PyResult<Matrix<f64>> {
        let x = x.data()?;
        runner.run(py, |ctx| self.0.apply(x, ctx))
    }
}

/// The sample variance of each column.
#[pyfunction]
fn variances(py: Python, x: NumpyData, runner: Runner) -> PyResult<Array<f64>> {
    let x = x.data()?;
    runner.run(py, |ctx| row_map::variances(x, ctx)).map(Array)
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
        Ok(Votes::from_distances(indices, matrix(&self.distances)?, weighting(self.by_distance)))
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

/// Predicts from a radius graph whose entries have the `weights` that a user's function gave.
#[pyfunction]
fn predict_from_graph(
    py: Python,
    indptr: NumpyVector<i64>,
    indices: NumpyVector<i64>,
    weights: NumpyVector<f64>,
    targets: NumpyTargets,
    runner: Runner,
) -> PyResult<RadiusPrediction> {
    let indptr = values(&indptr)?;
    let indices = values(&indices)?;
    let weights = values(&weights)?;
    let targets = targets.view()?;
    runner
        .run(py, |ctx| radius_vote::from_graph(indptr, indices, weights, targets, ctx))
        .map(Into::into)
}

/// A [`Detector`](crate::neighbors::outlier_factor::Detector) on its way to Python.
#[derive(IntoPyObject)]
struct LocalDensities {
    k_distances: Array<f64>,
    reachabilities: Array<f64>,
    factors: Array<f64>,
}

/// The densities and outlier factors of the training rows, from their nearest neighbours.
#[pyfunction]
fn fit_outlier_factors(
    py: Python,
    distances: NumpyMatrix<f64>,
    indices: NumpyMatrix<i64>,
    runner: Runner,
) -> PyResult<LocalDensities> {
    let distances = matrix(&distances)?;
    let indices = matrix(&indices)?;
    let detector =
        runner.run(py, |ctx| Neighborhoods::new(distances, indices, indices.n_rows())?.fit(ctx))?;
    Ok(LocalDensities {
        k_distances: Array(detector.k_distances),
        reachabilities: Array(detector.reachabilities),
        factors: Array(detector.factors),
    })
}

/// The outlier factors of new rows, from their nearest training rows.
#[pyfunction]
fn outlier_factors(
    py: Python,
    distances: NumpyMatrix<f64>,
    indices: NumpyMatrix<i64>,
    k_distances: NumpyVector<f64>,
    reachabilities: NumpyVector<f64>,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let distances = matrix(&distances)?;
    let indices = matrix(&indices)?;
    let k_distances = values(&k_distances)?;
    let reachabilities = values(&reachabilities)?;
    let factors = runner.run(py, |ctx| {
        let neighborhoods = Neighborhoods::new(distances, indices, k_distances.len())?;
        neighborhoods.factors(k_distances, reachabilities, ctx)
    })?;
    Ok(Array(factors))
}

#[pymodule(submodule, name = "neighbors")]
pub(super) mod module {
    #[pymodule_export]
    use super::{
        NeighborIndex, PyRowMap, class_probabilities, fit_outlier_factors, outlier_factors,
        predict_classes, predict_from_graph, predict_means, variances,
    };
}
