//! Bindings for DBSCAN and HDBSCAN.

use pyo3::prelude::*;

use super::hierarchy::DistanceSource;
use crate::Matrix;
use crate::cluster::hdbscan::{self, Predictor, Selection};
use crate::cluster::hierarchy::Dendrogram;
use crate::cluster::{Algorithm, Samples, dbscan};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;

fn samples<'a>(source: &'a DistanceSource) -> PyResult<Samples<'a>> {
    Ok(match &source.metric {
        Some(metric) => Samples::Rows(source.x.data()?, metric.view()),
        None => Samples::Precomputed(source.x.data()?),
    })
}

fn algorithm_named(name: &str) -> PyResult<Algorithm> {
    Ok(match name {
        "auto" => Algorithm::Auto,
        "kd_tree" | "ball_tree" => Algorithm::KdTree,
        "brute" => Algorithm::Brute,
        _ => Err(unknown_option("algorithm", name))?,
    })
}

#[derive(IntoPyObject)]
pub(super) struct FittedDbscan {
    labels: Array<i64>,
    core_rows: Array<i64>,
}

/// Clusters the rows by DBSCAN.
#[pyfunction]
pub(super) fn dbscan_fit(
    py: Python,
    source: DistanceSource,
    weights: Option<NumpyVector<f64>>,
    eps: f64,
    min_samples: usize,
    algorithm: &str,
    runner: Runner,
) -> PyResult<FittedDbscan> {
    let samples = samples(&source)?;
    let weights = optional_values(&weights)?;
    let params = dbscan::Params { eps, min_samples, algorithm: algorithm_named(algorithm)? };
    let model = runner.run(py, |ctx| dbscan::fit(samples, weights, &params, ctx))?;
    Ok(FittedDbscan { labels: Array(model.labels), core_rows: Array(model.core_rows) })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct HdbscanParams {
    min_cluster_size: usize,
    min_samples: usize,
    alpha: f64,
    selects_leaves: bool,
    selection_epsilon: f64,
    max_cluster_size: Option<usize>,
    allow_single_cluster: bool,
    max_distance: Option<f64>,
    algorithm: String,
    stores_centroids: bool,
    stores_medoids: bool,
}

#[derive(IntoPyObject)]
pub(super) struct FittedHdbscan {
    labels: Array<i64>,
    probabilities: Array<f64>,
    core_distances: Array<f64>,
    linkage_matrix: Matrix<f64>,
    condensed_tree: Matrix<f64>,
    cluster_nodes: Array<i64>,
    reaches: Array<f64>,
    deaths: Array<f64>,
    centroids: Option<Matrix<f64>>,
    medoids: Option<Matrix<f64>>,
}

/// Clusters the rows by HDBSCAN. Centres are taken from `rows`, and medoids by `source`'s distances.
#[pyfunction]
pub(super) fn hdbscan_fit(
    py: Python,
    source: DistanceSource,
    rows: NumpyData,
    params: HdbscanParams,
    runner: Runner,
) -> PyResult<FittedHdbscan> {
    let samples = samples(&source)?;
    let x = rows.data()?;
    let HdbscanParams { stores_centroids, stores_medoids, .. } = params;
    let params = hdbscan::Params {
        min_cluster_size: params.min_cluster_size,
        min_samples: Some(params.min_samples),
        alpha: params.alpha,
        selection: if params.selects_leaves { Selection::Leaves } else { Selection::ExcessOfMass },
        selection_epsilon: params.selection_epsilon,
        max_cluster_size: params.max_cluster_size,
        allow_single_cluster: params.allow_single_cluster,
        max_distance: params.max_distance,
        algorithm: algorithm_named(&params.algorithm)?,
    };

    runner.run(py, |ctx| {
        let model = hdbscan::fit(samples, &params, ctx)?;
        let centroids = stores_centroids.then(|| hdbscan::centroids(&model, x)).transpose()?;
        let medoids = stores_medoids.then(|| hdbscan::medoids(&model, x, samples, ctx));
        Ok(FittedHdbscan {
            labels: Array(model.labels),
            probabilities: Array(model.probabilities),
            core_distances: Array(model.core_distances),
            linkage_matrix: model.dendrogram.into_linkage_matrix(),
            condensed_tree: model.condensed_tree,
            cluster_nodes: Array(model.cluster_nodes),
            reaches: Array(model.reaches),
            deaths: Array(model.deaths),
            centroids,
            medoids: medoids.transpose()?,
        })
    })
}

/// The labels of the large components that the linkage matrix `tree` has below `distance`.
#[pyfunction]
pub(super) fn hdbscan_cut(
    tree: NumpyMatrix<f64>,
    distance: f64,
    min_cluster_size: usize,
) -> PyResult<Array<i64>> {
    let dendrogram = Dendrogram::from_linkage_matrix(matrix(&tree)?)?;
    Ok(Array(hdbscan::cut(&dendrogram, distance, min_cluster_size)?))
}

/// A [`Predictor`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct HdbscanPredictor<'py> {
    labels: NumpyVector<'py, i64>,
    probabilities: NumpyVector<'py, f64>,
    core_distances: NumpyVector<'py, f64>,
    reaches: NumpyVector<'py, f64>,
    deaths: NumpyVector<'py, f64>,
    alpha: f64,
}

#[derive(IntoPyObject)]
pub(super) struct Memberships {
    labels: Array<i64>,
    probabilities: Array<f64>,
}

/// Labels new rows, from the `distances` and `indices` of their nearest training rows.
#[pyfunction]
pub(super) fn hdbscan_predict(
    py: Python,
    model: HdbscanPredictor,
    distances: NumpyMatrix<f64>,
    indices: NumpyMatrix<i64>,
    runner: Runner,
) -> PyResult<Memberships> {
    let predictor = Predictor {
        labels: values(&model.labels)?,
        probabilities: values(&model.probabilities)?,
        core_distances: values(&model.core_distances)?,
        reaches: values(&model.reaches)?,
        deaths: values(&model.deaths)?,
        alpha: model.alpha,
    };
    let distances = matrix(&distances)?;
    let indices = matrix(&indices)?;
    let (labels, probabilities) = runner.run(py, |_| predictor.predict(distances, indices))?;
    Ok(Memberships { labels: Array(labels), probabilities: Array(probabilities) })
}
