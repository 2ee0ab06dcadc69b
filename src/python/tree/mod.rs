//! Bindings for single trees, and for prediction with any number of them.
//!
//! `problem` converts the training data and the parameters. `fitted` has the class `Tree`, which
//! wraps a [`tree::DecisionTree`], and `predictor` the class `Predictor`. `linked` reads the trees
//! of other libraries, and `explainer` has the class `Explainer`, for SHAP values.

mod compact;
mod dependence;
mod explainer;
mod fitted;
mod linked;
mod predictor;
mod problem;

use pyo3::prelude::*;

pub(super) use self::fitted::Tree;
pub(super) use self::predictor::{Predictor, is_brief, run_on_queries};
pub(super) use self::problem::{NumpyTargets, TreeParams, TreeProblem};
use super::runner::Runner;
use crate::tree;

/// Grows one tree, and prunes it if `params` ask for that.
#[pyfunction]
fn fit(
    py: Python,
    problem: TreeProblem,
    params: TreeParams,
    seed: u64,
    runner: Runner,
) -> PyResult<Tree> {
    let params = params.into_params()?;
    let problem = problem.view()?;
    runner.run(py, |ctx| tree::fit(problem, &params, seed, ctx)).map(Tree)
}

#[pymodule(submodule, name = "tree")]
pub(super) mod module {
    #[pymodule_export]
    use super::dependence::partial_dependence;
    #[pymodule_export]
    use super::explainer::Explainer;
    #[pymodule_export]
    use super::fitted::{decision_paths, mean_importances};
    #[pymodule_export]
    use super::linked::from_linked;
    #[pymodule_export]
    use super::{Predictor, Tree, fit};
}
