//! Bindings for forests.

use pyo3::prelude::*;

use super::convert::{Array, NumpyData, NumpyVector, into_int32, optional_values};
use super::runner::Runner;
use super::tree::{Predictor, ProblemParts, TargetParts, Tree};
use crate::Matrix;
use crate::ensemble::{self, Bags, Bootstrap};
use crate::tree::Params;

/// `(n_rows, weights, n_draws, seeds)`.
#[derive(FromPyObject)]
pub(super) struct BagParts<'py>(usize, Option<NumpyVector<'py, f64>>, usize, Vec<u64>);

impl BagParts<'_> {
    fn bags(&self) -> PyResult<Bags<'_>> {
        let &Self(n_rows, ref weights, n_draws, ref seeds) = self;
        Ok(Bags { n_rows, weights: optional_values(weights)?, n_draws, seeds })
    }
}

/// `bootstrap` is `(n_draws, balances_classes)`.
#[pyfunction]
pub(super) fn forest_fit(
    py: Python,
    problem: ProblemParts,
    params: Params,
    bootstrap: Option<(usize, bool)>,
    seeds: Vec<u64>,
    runner: Runner,
) -> PyResult<Vec<Tree>> {
    let problem = problem.problem()?;
    let bootstrap = bootstrap.map(|(n_draws, balances_classes)| Bootstrap {
        max_samples: Some(n_draws),
        balances_classes,
    });
    let trees =
        runner.run(py, |ctx| ensemble::grow_trees(problem, &params, bootstrap, &seeds, ctx))?;
    Ok(trees.into_iter().map(Tree).collect())
}

#[pyfunction]
pub(super) fn forest_bags(bags: BagParts) -> PyResult<Vec<Array<i32>>> {
    Ok(bags.bags()?.rows()?.into_iter().map(into_int32).collect())
}

#[pyfunction]
pub(super) fn forest_grew_on(
    py: Python,
    trees: Vec<PyRef<Tree>>,
    bags: BagParts,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Vec<bool>> {
    let trees: Vec<_> = trees.iter().map(|tree| tree.0.tree()).collect();
    let bags = bags.bags()?;
    let x = x.data()?;
    runner.run(py, |ctx| ensemble::grew_on_bags(&trees, bags, x, ctx))
}

#[pyfunction]
pub(super) fn forest_out_of_bag(
    py: Python,
    forest: &Predictor,
    bags: Vec<BagParts>,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let groups = bags.iter().map(BagParts::bags).collect::<PyResult<Vec<_>>>()?;
    let x = x.data()?;
    runner.run(py, |ctx| ensemble::oob_predictions(&forest.0, &groups, x, ctx))
}

#[pyfunction]
pub(super) fn forest_importances(
    py: Python,
    forest: &Predictor,
    bags: BagParts,
    x: NumpyData,
    targets: TargetParts,
    seed: u64,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let bags = bags.bags()?;
    let x = x.data()?;
    let targets = targets.targets()?;
    runner.run(py, |ctx| {
        ensemble::oob_permutation_importances(&forest.0, bags, x, targets, seed, ctx)
    })
}

#[pymodule(submodule, name = "ensemble")]
pub(super) mod module {
    #[pymodule_export]
    use super::{forest_bags, forest_fit, forest_grew_on, forest_importances, forest_out_of_bag};
}
