//! Bindings for logistic regression.

use std::sync::OnceLock;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{Array, Samples, Table, Vector, fields, optional, owned_matrix, values};
use super::error::unknown;
use super::runner::Runner;
use crate::linear::logistic::remote::{self, Part, Query};
use crate::linear::logistic::{self, Intercept, Model, Outcome};
use crate::{Context, Error, memory};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LogisticSettings<'py> {
    l1: f64,
    l2: f64,
    fit_intercept: bool,
    /// Given where the intercept is penalised.
    intercept_scaling: Option<f64>,
    descends: bool,
    learning_rate: Option<f64>,
    tol: f64,
    max_iter: usize,
    start: Option<(Table<'py, f64>, Vec<f64>)>,
}

impl LogisticSettings<'_> {
    pub fn params(self) -> PyResult<logistic::Params> {
        use logistic::Solver;
        let Self { l1, l2, learning_rate, tol, max_iter, .. } = self;
        let intercept = match self.fit_intercept {
            true => self.intercept_scaling.map_or(Intercept::Free, Intercept::Penalised),
            false => Intercept::None,
        };
        let solver = if self.descends { Solver::Descent { learning_rate } } else { Solver::Newton };
        let start = self
            .start
            .map(|(coef, intercept)| PyResult::Ok((owned_matrix(&coef)?, intercept)))
            .transpose()?;
        Ok(logistic::Params { l1, l2, intercept, solver, tol, max_iter, start })
    }
}

impl<'py> IntoPyObject<'py> for logistic::Model {
    type Target = PyDict;
    type Output = Bound<'py, PyDict>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        fields!(py,
            coef: self.weights,
            intercept: Array(self.intercepts),
            n_iter: self.n_iter,
            converged: self.outcome == Outcome::Converged,
            separable: self.outcome == Outcome::Separable,
            loss_curve: self.loss_curve,
        )
    }
}

#[pyfunction]
pub(super) fn logistic_fit(
    py: Python,
    x: Samples,
    labels: Vector<u32>,
    weights: Option<Vector<f64>>,
    settings: LogisticSettings,
    runner: Runner,
) -> PyResult<logistic::Model> {
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional(&weights)?;
    let params = settings.params()?;
    runner.run(py, |ctx| logistic::fit(x, labels, weights, &params, ctx))
}

/// `(x, labels, weights)`.
#[derive(FromPyObject)]
pub(super) struct Rows<'py>(Samples<'py>, Vector<'py, u32>, Option<Vector<'py, f64>>);

impl Rows<'_> {
    fn part(&self) -> PyResult<Part<'_>> {
        Ok(Part { x: self.0.data()?, labels: values(&self.1)?, weights: optional(&self.2)? })
    }
}

/// A [`Query`] is its name and its argument, if it has one.
fn query(question: &Bound<PyAny>) -> PyResult<Query> {
    let (name, argument): (String, Bound<PyAny>) = question.extract()?;
    let vector = || PyResult::Ok(memory::copy(values(&argument.extract::<Vector<f64>>()?)?)?);
    Ok(match name.as_str() {
        "gradient" => Query::Gradient,
        "product" => Query::Product(vector()?),
        "block" => argument.extract().map(|(a, b)| Query::Block(a, b))?,
        "moments" => Query::Moments,
        "absolute_moments" => Query::AbsoluteMoments(argument.extract()?),
        "large_changes" => Query::LargeChanges(vector()?),
        "without_negligible" => Query::WithoutNegligible(query(&argument)?.into()),
        _ => Err(unknown("query", &name))?,
    })
}

/// The inverse of [`query`].
fn question(py: Python, query: Query) -> PyResult<Py<PyAny>> {
    match query {
        Query::Gradient => ("gradient", ()).into_py_any(py),
        Query::Product(vector) => ("product", Array(vector)).into_py_any(py),
        Query::Block(a, b) => ("block", (a, b)).into_py_any(py),
        Query::Moments => ("moments", ()).into_py_any(py),
        Query::AbsoluteMoments(class) => ("absolute_moments", class).into_py_any(py),
        Query::LargeChanges(vector) => ("large_changes", Array(vector)).into_py_any(py),
        Query::WithoutNegligible(query) => {
            ("without_negligible", question(py, *query)?).into_py_any(py)
        }
    }
}

/// Returns `(totals, origin)`.
#[pyfunction]
pub(super) fn logistic_survey(
    py: Python,
    rows: Rows,
    n_classes: usize,
    runner: Runner,
) -> PyResult<(Array<f64>, Array<f64>)> {
    let part = rows.part()?;
    let (totals, origin) = runner.run(py, |ctx| remote::survey(part, n_classes, ctx))?;
    Ok((Array(totals), Array(origin)))
}

/// `setup` is `(n_classes, origin, settings)`.
#[pyfunction]
pub(super) fn logistic_answer(
    py: Python,
    rows: Rows,
    setup: (usize, Vector<f64>, LogisticSettings),
    point: Vector<f64>,
    question: Bound<PyAny>,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let query = query(&question)?;
    let part = rows.part()?;
    let point = values(&point)?;
    let origin = values(&setup.1)?;
    let params = setup.2.params()?;
    runner
        .run(py, |ctx| remote::answer(part, (setup.0, origin, &params), point, &query, ctx))
        .map(Array)
}

/// `ask(point, question)` returns the sum over the parts of `logistic_answer`.
#[pyfunction]
pub(super) fn logistic_fit_parts(
    py: Python,
    totals: Vec<f64>,
    origin: Vec<f64>,
    settings: LogisticSettings,
    ask: Py<PyAny>,
) -> PyResult<Model> {
    let params = settings.params()?;
    let raised = OnceLock::new();
    let call = |py: Python, point: &[f64], query: Query| {
        let sums = ask.bind(py).call1((Array(point.to_vec()), question(py, query)?))?;
        PyResult::Ok(values(&sums.extract::<Vector<f64>>()?)?.to_vec())
    };
    let ask = |point: &[f64], query| {
        Python::attach(|py| call(py, point, query)).map_err(|error| {
            let _ = raised.set(error);
            Error::Interrupted
        })
    };
    let fitted =
        py.detach(|| remote::fit(&totals, &origin, &params, &ask, Context::with_threads(1)));
    raised.into_inner().map_or_else(|| Ok(fitted?), Err)
}
