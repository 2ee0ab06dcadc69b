//! Shapley values of the predictions of one tree or many.

use pyo3::prelude::*;

use super::fitted::Tree;
use crate::python::convert::{Array, NumpyData};
use crate::python::runner::Runner;
use crate::tree::model::{self, Ensemble, Players, Survey};
use crate::{Matrix, Result, memory};

/// The trees of a model, and how their predictions are combined.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TreeEnsemble {
    trees: Vec<Py<Tree>>,
    /// `None` for the mean of the trees.
    stages: Option<Stages>,
    allows_infinities: bool,
}

/// What a booster adds to its trees, which feed the scores in turn.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Stages {
    base_scores: Array<f64>,
    learning_rates: Array<f64>,
}

impl TreeEnsemble {
    fn view(&self) -> Result<Ensemble<'_>> {
        let trees = self.trees.iter().map(|tree| tree.get().0.tree());
        match &self.stages {
            Some(stages) => {
                Ensemble::of_stages(&stages.base_scores.0, trees, &stages.learning_rates.0)
            }
            None => Ensemble::mean_of(trees),
        }
    }
}

/// Explains a model. It shares the trees with the model, and keeps no copy of the background.
#[pyclass(frozen, module = "mlrs._core.tree")]
pub(super) struct Explainer {
    model: TreeEnsemble,
    survey: Survey,
}

#[pymethods]
impl Explainer {
    /// `players` has the player of each feature, and their number. Without it, each feature is one.
    #[new]
    fn new(
        py: Python,
        model: TreeEnsemble,
        background: Option<NumpyData>,
        players: Option<(Vec<usize>, usize)>,
        runner: Runner,
    ) -> PyResult<Self> {
        let background = background.as_ref().map(NumpyData::data).transpose()?;
        let ensemble = model.view()?;
        let allows_infinities = model.allows_infinities;
        let players =
            players.as_ref().map(|(of_feature, count)| Players { of_feature, count: *count });
        let survey = runner
            .run(py, |ctx| Survey::new(&ensemble, background, players, allows_infinities, ctx))?;
        Ok(Self { model, survey })
    }

    fn expected_values(&self) -> PyResult<Array<f64>> {
        Ok(Array(memory::copy(self.survey.expected_values())?))
    }

    /// For each row, its values or its interactions, flattened. `background` is the constructor's.
    fn explain(
        &self,
        py: Python,
        x: NumpyData,
        background: Option<NumpyData>,
        interactions: bool,
        runner: Runner,
    ) -> PyResult<Matrix<f64>> {
        let x = x.data()?;
        let background = background.as_ref().map(NumpyData::data).transpose()?;
        let ensemble = self.model.view()?;
        let explainer = model::Explainer::from_survey(&ensemble, background, &self.survey);
        runner.run(py, |ctx| {
            if interactions {
                explainer.interaction_values(x, ctx)
            } else {
                explainer.shap_values(x, ctx)
            }
        })
    }
}
