//! Bindings for forests.

use pyo3::prelude::*;

use crate::Matrix;
use crate::ensemble::forest::{self, Bags, Bootstrap};
use crate::python::convert::{Array, NumpyData, NumpyVector, into_int32, optional_values};
use crate::python::runner::Runner;
use crate::python::tree::{NumpyTargets, Predictor, Tree, TreeParams, TreeProblem};

/// How each tree's rows are to be drawn. See [`Bootstrap`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct BootstrapSpec {
    n_draws: usize,
    balances_classes: bool,
}

/// How the rows of some trees were drawn. See [`Bags`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct BagsSpec<'py> {
    n_rows: usize,
    weights: Option<NumpyVector<'py, f64>>,
    n_draws: usize,
    seeds: Vec<u64>,
}

impl BagsSpec<'_> {
    fn view(&self) -> PyResult<Bags<'_>> {
        Ok(Bags {
            n_rows: self.n_rows,
            weights: optional_values(&self.weights)?,
            n_draws: self.n_draws,
            seeds: &self.seeds,
        })
    }
}

/// Grows a tree for each seed. With no `bootstrap`, each tree has every row.
#[pyfunction]
pub(super) fn grow_trees(
    py: Python,
    problem: TreeProblem,
    params: TreeParams,
    bootstrap: Option<BootstrapSpec>,
    seeds: Vec<u64>,
    runner: Runner,
) -> PyResult<Vec<Tree>> {
    let params = params.into_params()?;
    let problem = problem.view()?;
    let bootstrap = bootstrap.map(|BootstrapSpec { n_draws, balances_classes }| Bootstrap {
        max_samples: Some(n_draws),
        balances_classes,
    });
    let trees =
        runner.run(py, |ctx| forest::grow_trees(problem, &params, bootstrap, &seeds, ctx))?;
    Ok(trees.into_iter().map(Tree).collect())
}

/// The rows that were drawn for each tree, with repeats.
#[pyfunction]
pub(super) fn bag_rows(bags: BagsSpec) -> PyResult<Vec<Array<i32>>> {
    Ok(bags.view()?.rows()?.into_iter().map(into_int32).collect())
}

/// For each tree, whether it grew on its bag of the rows of `x`.
#[pyfunction]
pub(super) fn grew_on_bags(
    py: Python,
    trees: Vec<PyRef<Tree>>,
    bags: BagsSpec,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Vec<bool>> {
    let trees: Vec<_> = trees.iter().map(|tree| tree.0.tree()).collect();
    let bags = bags.view()?;
    let x = x.data()?;
    runner.run(py, |ctx| forest::grew_on_bags(&trees, bags, x, ctx))
}

/// For each row, the mean prediction of the trees whose bags lack it.
#[pyfunction]
pub(super) fn oob_predictions(
    py: Python,
    forest: &Predictor,
    bags: Vec<BagsSpec>,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let groups = bags.iter().map(BagsSpec::view).collect::<PyResult<Vec<_>>>()?;
    let x = x.data()?;
    runner.run(py, |ctx| forest::oob_predictions(&forest.0, &groups, x, ctx))
}

/// For each tree and feature, the rise in out-of-bag error when that feature is permuted.
#[pyfunction]
pub(super) fn oob_permutation_importances(
    py: Python,
    forest: &Predictor,
    bags: BagsSpec,
    x: NumpyData,
    targets: NumpyTargets,
    seed: u64,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let bags = bags.view()?;
    let x = x.data()?;
    let targets = targets.view()?;
    runner
        .run(py, |ctx| forest::oob_permutation_importances(&forest.0, bags, x, targets, seed, ctx))
}
