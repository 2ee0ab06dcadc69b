//! Bindings for isolation forests.

use pyo3::prelude::*;

use crate::ensemble::isolation::{self, Problem, Scorer, Subsampler, Subsampling};
use crate::memory;
use crate::python::convert::{Array, NumpyData, NumpyVector, into_int32, optional_values};
use crate::python::runner::Runner;
use crate::python::tree::{Tree, is_brief};

/// How the rows and features of some trees are drawn. See [`Subsampler`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SubsamplesSpec<'py> {
    n_rows: usize,
    n_features: usize,
    weights: Option<NumpyVector<'py, f64>>,
    n_draws: usize,
    n_drawn_features: usize,
    bootstrap: bool,
    seeds: Vec<u64>,
}

impl SubsamplesSpec<'_> {
    fn subsampling(&self) -> Subsampling {
        let &Self { n_draws, n_drawn_features, bootstrap, .. } = self;
        Subsampling { n_draws, n_drawn_features, bootstrap }
    }

    /// What `draw` gives for each seed.
    fn draw_each(
        &self,
        py: Python,
        runner: Runner,
        draw: impl Fn(&Subsampler, u64) -> crate::Result<Vec<u32>> + Sync + Send,
    ) -> PyResult<Vec<Array<i32>>> {
        let &Self { n_rows, n_features, ref seeds, .. } = self;
        let weights = optional_values(&self.weights)?;
        let subsampling = self.subsampling();
        let drawn = runner.run(py, |ctx| {
            let subsampler = Subsampler::new(n_rows, n_features, weights, subsampling)?;
            ctx.serial().map(seeds.iter(), |&seed| draw(&subsampler, seed))
        })?;
        Ok(drawn.into_iter().map(into_int32).collect())
    }
}

/// Grows an isolation tree for each seed.
#[pyfunction]
pub(super) fn grow_isolation_trees(
    py: Python,
    x: NumpyData,
    n_categories: Vec<Option<u32>>,
    subsamples: SubsamplesSpec,
    runner: Runner,
) -> PyResult<Vec<Tree>> {
    let weights = optional_values(&subsamples.weights)?;
    let problem = Problem { x: x.data()?, n_categories: &n_categories, weights };
    let subsampling = subsamples.subsampling();
    let seeds = &subsamples.seeds;
    let trees = runner.run(py, |ctx| isolation::grow_trees(problem, subsampling, seeds, ctx))?;
    Ok(trees.into_iter().map(Tree).collect())
}

/// The rows that were drawn for each tree.
#[pyfunction]
pub(super) fn subsample_rows(
    py: Python,
    subsamples: SubsamplesSpec,
    runner: Runner,
) -> PyResult<Vec<Array<i32>>> {
    subsamples.draw_each(py, runner, Subsampler::rows)
}

/// The features that were drawn for each tree.
#[pyfunction]
pub(super) fn subsample_features(
    py: Python,
    subsamples: SubsamplesSpec,
    runner: Runner,
) -> PyResult<Vec<Array<i32>>> {
    let n_features = subsamples.n_features as u32;
    subsamples.draw_each(py, runner, |subsampler, seed| {
        subsampler.features(seed)?.map_or_else(|| memory::collect(0..n_features), Ok)
    })
}

/// Isolation trees, packed for scoring.
#[pyclass(frozen, module = "mlrs._core.ensemble")]
pub(super) struct IsolationScorer(Scorer);

#[pymethods]
impl IsolationScorer {
    #[new]
    fn new(py: Python, trees: Vec<PyRef<Tree>>, runner: Runner) -> PyResult<Self> {
        let trees: Vec<_> = trees.iter().map(|tree| tree.0.tree()).collect();
        runner.run(py, |ctx| Scorer::new(trees.iter().copied(), ctx)).map(Self)
    }

    /// For each row, the negative of its anomaly score.
    fn score_samples(&self, py: Python, x: NumpyData, runner: Runner) -> PyResult<Array<f64>> {
        let x = x.data()?;
        let is_brief = is_brief(x, self.0.n_trees());
        runner.run_unless_brief(py, is_brief, |ctx| self.0.score_samples(x, ctx)).map(Array)
    }
}
