//! Prediction with a boosted model.

use pyo3::prelude::*;

use crate::ensemble::boosting::{self, Link, Model};
use crate::python::convert::{Array, NumpyData, NumpyMatrix, owned_matrix};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::python::tree::{Tree, run_on_queries};
use crate::python::unconverted::Queries;
use crate::tree::model::Predictor;
use crate::{Context, Matrix, Result, memory};

/// A prediction of at most this many rows times trees is too brief to release the GIL for. The
/// value is a heuristic, larger than a forest's because boosted trees are shallow.
const MAX_BRIEF_TRAVERSALS: usize = 4000;

/// The parts of a [`Model`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct BoostedModel<'py> {
    link: Link,
    base_scores: Array<f64>,
    learning_rates: Array<f64>,
    trees: Vec<Bound<'py, Tree>>,
}

impl BoostedModel<'_> {
    pub fn into_model(self) -> Result<Model> {
        let trees = memory::collect(self.trees.iter().map(|tree| tree.get().0.clone()))?;
        Model::new(self.link, self.base_scores.0, trees, self.learning_rates.0)
    }
}

impl FromPyObject<'_, '_> for Link {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(match object.extract()? {
            "identity" => Self::Identity,
            "log" => Self::Log,
            "logit" => Self::Logit,
            "half_logit" => Self::HalfLogit,
            other => Err(unknown_option("link", other))?,
        })
    }
}

/// What is wanted from the scores.
#[derive(Clone, Copy)]
pub(super) enum Response {
    Scores,
    Values,
    Classes,
    Probabilities { logarithms: bool },
}

impl FromPyObject<'_, '_> for Response {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(match object.extract()? {
            "scores" => Self::Scores,
            "values" => Self::Values,
            "classes" => Self::Classes,
            "probabilities" => Self::Probabilities { logarithms: false },
            "log_probabilities" => Self::Probabilities { logarithms: true },
            other => Err(unknown_option("response", other))?,
        })
    }
}

/// The array that a [`Response`] asks for.
#[derive(IntoPyObject)]
pub(super) enum Prediction {
    Table(Matrix<f64>),
    Values(Array<f64>),
    Classes(Array<i64>),
}

impl Response {
    fn of(self, link: Link, scores: Matrix<f64>, ctx: Context) -> Result<Prediction> {
        Ok(match self {
            Self::Scores => Prediction::Table(scores),
            Self::Values => Prediction::Values(Array(link.values(scores)?)),
            Self::Classes => {
                let classes = link.classes(&scores)?.into_iter().map(i64::from);
                Prediction::Classes(Array(memory::collect(classes)?))
            }
            Self::Probabilities { logarithms } => {
                Prediction::Table(link.probabilities(scores, logarithms, ctx)?)
            }
        })
    }
}

/// A boosted model, packed for prediction.
#[pyclass(frozen, module = "mlrs._core.ensemble")]
pub(super) struct BoostedPredictor {
    link: Link,
    predictor: Predictor,
}

#[pymethods]
impl BoostedPredictor {
    #[new]
    fn new(
        py: Python,
        model: BoostedModel,
        allow_infinities: bool,
        runner: Runner,
    ) -> PyResult<Self> {
        let trees = model.trees.iter().map(|tree| &tree.get().0);
        let ensemble = boosting::ensemble_of(&model.base_scores.0, trees, &model.learning_rates.0)?;
        let predictor = runner.run(py, |ctx| Predictor::new(&ensemble, ctx))?;
        Ok(Self { link: model.link, predictor: predictor.allow_infinities(allow_infinities) })
    }

    /// The `response` for each row. `make_runner` returns a [`Runner`], and is not called for a
    /// brief prediction, to which it would add much.
    fn predict(
        &self,
        x: NumpyData,
        response: Response,
        make_runner: &Bound<PyAny>,
    ) -> PyResult<Prediction> {
        let x = x.data()?;
        let job = |ctx: Context| response.of(self.link, self.predictor.predict(x, ctx)?, ctx);
        if x.n_rows() * self.predictor.n_trees() <= MAX_BRIEF_TRAVERSALS {
            return Ok(memory::catch(|| job(Context::with_threads(1)))?);
        }
        make_runner.call0()?.extract::<Runner>()?.run(make_runner.py(), job)
    }

    /// The index of the leaf that each row reaches in each tree.
    fn apply(&self, x: Queries, make_runner: &Bound<PyAny>) -> PyResult<Matrix<i64>> {
        run_on_queries(&self.predictor, x, make_runner, Predictor::apply)
    }
}

/// The `response` for each row of `scores`.
#[pyfunction]
pub(super) fn transform_scores(
    py: Python,
    scores: NumpyMatrix<f64>,
    link: Link,
    response: Response,
    runner: Runner,
) -> PyResult<Prediction> {
    let scores = owned_matrix(&scores)?;
    runner.run(py, |ctx| response.of(link, scores, ctx))
}

/// Each feature's fraction of the gain of all the splits of `trees`.
#[pyfunction]
pub(super) fn gain_importances(
    py: Python,
    trees: Vec<Bound<Tree>>,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let trees = Vec::from_iter(trees.iter().map(|tree| &tree.get().0));
    runner.run(py, |ctx| boosting::feature_importances(trees.into_iter(), ctx)).map(Array)
}
