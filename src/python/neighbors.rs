//! Bindings for nearest neighbours.

use pyo3::prelude::*;

use super::convert::{Array, MeasureParts, Samples, Table, Vector, matrix, values};
use super::error::unknown;
use super::runner::Runner;
use crate::neighbors::{Algorithm, Index, Neighbors, Weighting};
use crate::{Data, Matrix};

/// Holds no data of its own to be trusted: it is made anew from the rows when a model is loaded.
#[pyclass(frozen, module = "mlrs._core")]
pub(super) struct NeighborIndex(Index);

fn optional_data<'a>(samples: &'a Option<Samples>) -> PyResult<Option<Data<'a>>> {
    samples.as_ref().map(Samples::data).transpose()
}

#[pymethods]
impl NeighborIndex {
    /// With no `measure`, `x` and the queries are distances.
    #[new]
    fn new(
        py: Python,
        x: Samples,
        measure: Option<MeasureParts>,
        algorithm: &str,
        runner: Runner,
    ) -> PyResult<Self> {
        let x = x.data()?;
        let measure = measure.as_ref().map(MeasureParts::measure);
        let algorithm = match algorithm {
            "auto" => Algorithm::Auto,
            "kd_tree" | "ball_tree" => Algorithm::KdTree,
            "brute" => Algorithm::Brute,
            _ => Err(unknown("algorithm", algorithm))?,
        };
        runner
            .run(py, |ctx| match measure {
                Some(measure) => Index::new(x, measure, algorithm, ctx),
                None => x.check_distances(0.0, ctx).map(|()| Index::precomputed(x.n_cols())),
            })
            .map(Self)
    }

    fn uses_tree(&self) -> bool {
        self.0.uses_tree()
    }

    fn nearest(
        &self,
        py: Python,
        x: Samples,
        queries: Option<Samples>,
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
        x: Samples,
        queries: Option<Samples>,
        radii: Vector<f64>,
        runner: Runner,
    ) -> PyResult<(Array<f64>, Array<i64>, Array<i64>)> {
        let x = x.data()?;
        let queries = optional_data(&queries)?;
        let radii = values(&radii)?;
        let graph = runner.run(py, |ctx| self.0.within(x, queries, radii, ctx))?;
        Ok((Array(graph.distances), Array(graph.indices), Array(graph.starts)))
    }

    fn count_within(
        &self,
        py: Python,
        x: Samples,
        queries: Option<Samples>,
        radii: Vector<f64>,
        runner: Runner,
    ) -> PyResult<Array<i64>> {
        let x = x.data()?;
        let queries = optional_data(&queries)?;
        let radii = values(&radii)?;
        runner.run(py, |ctx| self.0.count_within(x, queries, radii, ctx)).map(Array)
    }
}

/// `(distances, indices, by_distance, weights)`.
#[derive(FromPyObject)]
pub(super) struct Ballots<'py>(Table<'py, f64>, Table<'py, i64>, bool, Option<Table<'py, f64>>);

impl Ballots<'_> {
    fn borrow(&self) -> PyResult<(Neighbors<'_>, Weighting<'_>)> {
        let weighting = match &self.3 {
            Some(weights) => Weighting::Given(matrix(weights)?),
            None if self.2 => Weighting::InverseDistance,
            None => Weighting::Uniform,
        };
        Ok((Neighbors { distances: matrix(&self.0)?, indices: matrix(&self.1)? }, weighting))
    }
}

#[pyfunction]
pub(super) fn neighbor_shares(
    py: Python,
    ballots: Ballots,
    labels: Vector<u32>,
    n_classes: usize,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let (neighbors, weighting) = ballots.borrow()?;
    let labels = values(&labels)?;
    runner.run(py, |ctx| neighbors.class_shares(labels, n_classes, weighting, ctx))
}

#[pyfunction]
pub(super) fn neighbor_winners(
    py: Python,
    ballots: Ballots,
    labels: Vector<u32>,
    n_classes: usize,
    runner: Runner,
) -> PyResult<Array<u32>> {
    let (neighbors, weighting) = ballots.borrow()?;
    let labels = values(&labels)?;
    runner.run(py, |ctx| neighbors.winning_classes(labels, n_classes, weighting, ctx)).map(Array)
}

#[pyfunction]
pub(super) fn neighbor_means(
    py: Python,
    ballots: Ballots,
    targets: Table<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let (neighbors, weighting) = ballots.borrow()?;
    let targets = matrix(&targets)?;
    runner.run(py, |ctx| neighbors.means(targets, weighting, ctx))
}
