//! Bindings for hierarchical clustering and silhouettes.

use pyo3::prelude::*;

use crate::cluster::hierarchy::{self, Dendrogram, Linkage};
use crate::cluster::{self, Distances};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, OwnedMetric, matrix, values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{Matrix, memory};

/// Rows and the metric between them. With no metric, `x` is a square matrix of distances.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct DistanceSource<'py> {
    pub x: NumpyData<'py>,
    pub metric: Option<OwnedMetric>,
}

/// [`Distances`] as Python passes them.
#[derive(FromPyObject)]
pub(super) enum NumpyDistances<'py> {
    Condensed(NumpyVector<'py, f64>),
    Table(DistanceSource<'py>),
}

impl NumpyDistances<'_> {
    fn view(&self) -> PyResult<Distances<'_>> {
        Ok(match self {
            Self::Condensed(condensed) => Distances::Condensed(values(condensed)?),
            Self::Table(DistanceSource { x, metric: Some(metric) }) => {
                Distances::Between(x.data()?, metric.view())
            }
            Self::Table(DistanceSource { x, metric: None }) => Distances::Square(x.data()?),
        })
    }
}

#[derive(IntoPyObject)]
pub(super) struct FittedHierarchy {
    linkage_matrix: Matrix<f64>,
    /// The number of connected components of the edges, or 1 if there were none.
    n_components: usize,
}

/// Merges all the rows into one cluster. Given `edges`, only clusters that one joins may merge.
#[pyfunction]
pub(super) fn linkage_fit(
    py: Python,
    source: NumpyDistances,
    linkage: &str,
    edges: Option<NumpyMatrix<u32>>,
    runner: Runner,
) -> PyResult<FittedHierarchy> {
    let linkage = match linkage {
        "single" => Linkage::Single,
        "complete" => Linkage::Complete,
        "average" => Linkage::Average,
        "weighted" => Linkage::Weighted,
        "ward" => Linkage::Ward,
        "centroid" => Linkage::Centroid,
        "median" => Linkage::Median,
        _ => Err(unknown_option("linkage", linkage))?,
    };
    let distances = source.view()?;
    let edges = edges.as_ref().map(values).transpose()?;

    let (dendrogram, n_components) = runner.run(py, |ctx| match edges {
        Some(ends) => hierarchy::fit_constrained(distances, linkage, ends.as_chunks().0, ctx),
        None => Ok((hierarchy::fit(distances, linkage, ctx)?, 1)),
    })?;
    Ok(FittedHierarchy { linkage_matrix: dendrogram.into_linkage_matrix(), n_components })
}

/// The labels of `n_clusters` flat clusters of the linkage matrix `tree`.
#[pyfunction]
pub(super) fn linkage_cut(tree: NumpyMatrix<f64>, n_clusters: usize) -> PyResult<Array<i64>> {
    let dendrogram = Dendrogram::from_linkage_matrix(matrix(&tree)?)?;
    label_array(dendrogram.cut(n_clusters)?)
}

/// The labels of the flat clusters that the linkage matrix `tree` has below `height`.
#[pyfunction]
pub(super) fn linkage_cut_at_height(tree: NumpyMatrix<f64>, height: f64) -> PyResult<Array<i64>> {
    let dendrogram = Dendrogram::from_linkage_matrix(matrix(&tree)?)?;
    label_array(dendrogram.cut_at_height(height)?)
}

/// Labels in scikit-learn's type for them.
fn label_array(labels: Vec<u32>) -> PyResult<Array<i64>> {
    Ok(Array(memory::collect(labels.into_iter().map(i64::from))?))
}

/// The silhouette of each row.
#[pyfunction]
pub(super) fn silhouettes(
    py: Python,
    source: NumpyDistances,
    labels: NumpyVector<u32>,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let distances = source.view()?;
    let labels = values(&labels)?;
    runner.run(py, |ctx| cluster::silhouettes(distances, labels, ctx)).map(Array)
}
