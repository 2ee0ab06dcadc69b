//! Bindings for hierarchical clustering and silhouettes.

use pyo3::prelude::*;

use super::convert::{Array, MeasureParts, Samples, Table, Vector, matrix, values};
use super::error::unknown;
use super::runner::Runner;
use crate::Matrix;
use crate::cluster::hierarchy::{self, Linkage};
use crate::cluster::{self};
use crate::spatial::distances::Distances;

/// A condensed matrix; or `(table, measure)`, where a table with no measure is a square one.
#[derive(FromPyObject)]
pub(super) enum Source<'py> {
    Condensed(Vector<'py, f64>),
    Table(Samples<'py>, Option<MeasureParts>),
}

impl Source<'_> {
    fn distances(&self) -> PyResult<Distances<'_>> {
        Ok(match self {
            Self::Condensed(condensed) => Distances::Condensed(values(condensed)?),
            Self::Table(x, Some(parts)) => Distances::Between(x.data()?, parts.measure()),
            Self::Table(x, None) => Distances::Square(x.data()?),
        })
    }
}

/// Returns the linkage matrix and the number of connected components of `edges`.
#[pyfunction]
pub(super) fn linkage_fit(
    py: Python,
    source: Source,
    linkage: &str,
    edges: Option<Table<u32>>,
    runner: Runner,
) -> PyResult<(Matrix<f64>, usize)> {
    let linkage = match linkage {
        "single" => Linkage::Single,
        "complete" => Linkage::Complete,
        "average" => Linkage::Average,
        "weighted" => Linkage::Weighted,
        "ward" => Linkage::Ward,
        "centroid" => Linkage::Centroid,
        "median" => Linkage::Median,
        _ => Err(unknown("linkage", linkage))?,
    };
    let distances = source.distances()?;
    let edges = edges.as_ref().map(values).transpose()?;
    runner.run(py, |ctx| match edges {
        Some(ends) => hierarchy::fit_constrained(distances, linkage, ends.as_chunks().0, ctx),
        None => Ok((hierarchy::fit(distances, linkage, ctx)?, 1)),
    })
}

#[pyfunction]
pub(super) fn linkage_cut(tree: Table<f64>, n_clusters: usize) -> PyResult<Array<i64>> {
    Ok(Array(hierarchy::cut(matrix(&tree)?, n_clusters)?))
}

#[pyfunction]
pub(super) fn linkage_cut_at_height(tree: Table<f64>, height: f64) -> PyResult<Array<i64>> {
    Ok(Array(hierarchy::cut_at_height(matrix(&tree)?, height)?))
}

#[pyfunction]
pub(super) fn silhouettes(
    py: Python,
    source: Source,
    labels: Vector<u32>,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let distances = source.distances()?;
    let labels = values(&labels)?;
    runner.run(py, |ctx| cluster::silhouettes(distances, labels, ctx)).map(Array)
}
