//! Bindings for fits of rows that are held in many parts.

use std::sync::OnceLock;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::convert::{Array, Samples, Table, Vector, int32, matrix, optional, values};
use super::error::unknown;
use super::linear::LogisticSettings;
use super::runner::Runner;
use crate::cluster::kmeans::part::{self, Assignment};
use crate::data::Weights;
use crate::linear::logistic::Model;
use crate::linear::logistic::remote::{self, Part, Query};
use crate::{Context, Error, Matrix, memory};

/// Returns `(labels, costs, pulls)`.
#[pyfunction]
pub(super) fn kmeans_assign(
    py: Python,
    x: Samples,
    weights: Option<Vector<f64>>,
    centers: Table<f64>,
    runner: Runner,
) -> PyResult<(Array<i32>, Array<f64>, Matrix<f64>)> {
    let x = x.data()?;
    let weights = optional(&weights)?;
    let centres = matrix(&centers)?;
    let Assignment { labels, costs, pulls } =
        runner.run(py, |ctx| part::assign(x, weights, centres, ctx))?;
    Ok((int32(labels), Array(costs), pulls))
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

/// Fails at an infinite value, or a weight that is not valid.
#[pyfunction]
pub(super) fn check_rows(x: Samples, weights: Option<Vector<f64>>) -> PyResult<()> {
    let x = x.data()?;
    x.check_allowing_nan(Context::with_threads(1))?;
    Ok(Weights::of_batch(optional(&weights)?, x.n_rows()).map(drop)?)
}
