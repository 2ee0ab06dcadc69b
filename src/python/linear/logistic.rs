//! Bindings for logistic regression.

use std::sync::OnceLock;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::linear::logistic::remote::{self, Partition, Query, Setup};
use crate::linear::logistic::{self, Intercept, Model, Outcome, Solver, WarmStart};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, fields, optional_values, owned_matrix, values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{Context, Error, memory};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LogisticSettings<'py> {
    l1: f64,
    l2: f64,
    fit_intercept: bool,
    /// Given where the intercept is penalised.
    intercept_scaling: Option<f64>,
    /// Whether to use gradient descent.
    descends: bool,
    learning_rate: Option<f64>,
    tol: f64,
    max_iter: usize,
    /// `(coef, intercept)` for a warm start.
    start: Option<(NumpyMatrix<'py, f64>, Vec<f64>)>,
}

impl LogisticSettings<'_> {
    pub fn params(self) -> PyResult<logistic::Params> {
        let Self { l1, l2, learning_rate, tol, max_iter, .. } = self;
        let intercept = if self.fit_intercept {
            self.intercept_scaling.map_or(Intercept::Free, Intercept::Penalized)
        } else {
            Intercept::None
        };
        let solver =
            if self.descends { Solver::GradientDescent { learning_rate } } else { Solver::Newton };
        let warm_start = match self.start {
            Some((coef, intercepts)) => {
                Some(WarmStart { weights: owned_matrix(&coef)?, intercepts })
            }
            None => None,
        };
        Ok(logistic::Params { l1, l2, intercept, solver, tol, max_iter, warm_start })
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
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    settings: LogisticSettings,
    runner: Runner,
) -> PyResult<logistic::Model> {
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    let params = settings.params()?;
    runner.run(py, |ctx| logistic::fit(x, labels, weights, &params, ctx))
}

/// `(x, labels, weights)`.
#[derive(FromPyObject)]
pub(super) struct PartitionArrays<'py>(
    NumpyData<'py>,
    NumpyVector<'py, u32>,
    Option<NumpyVector<'py, f64>>,
);

impl PartitionArrays<'_> {
    fn partition(&self) -> PyResult<Partition<'_>> {
        let Self(x, labels, weights) = self;
        Ok(Partition {
            x: x.data()?,
            labels: values(labels)?,
            sample_weights: optional_values(weights)?,
        })
    }
}

/// In Python, a [`Query`] is a pair of its name and its argument.
fn query_from_python(question: &Bound<PyAny>) -> PyResult<Query> {
    let (name, argument): (String, Bound<PyAny>) = question.extract()?;
    let vector = || PyResult::Ok(memory::copy(values(&argument.extract::<NumpyVector<f64>>()?)?)?);
    Ok(match name.as_str() {
        "gradient" => Query::Gradient,
        "product" => Query::HessianProduct(vector()?),
        "block" => argument.extract().map(|(a, b)| Query::HessianBlock(a, b))?,
        "moments" => Query::Moments,
        "absolute_moments" => Query::AbsoluteMoments(argument.extract()?),
        "large_changes" => Query::LargeChanges(vector()?),
        "without_negligible" => Query::WithoutNegligible(query_from_python(&argument)?.into()),
        _ => Err(unknown_option("query", &name))?,
    })
}

/// The inverse of [`query_from_python`].
fn query_to_python(py: Python, query: Query) -> PyResult<Py<PyAny>> {
    match query {
        Query::Gradient => ("gradient", ()).into_py_any(py),
        Query::HessianProduct(vector) => ("product", Array(vector)).into_py_any(py),
        Query::HessianBlock(a, b) => ("block", (a, b)).into_py_any(py),
        Query::Moments => ("moments", ()).into_py_any(py),
        Query::AbsoluteMoments(class) => ("absolute_moments", class).into_py_any(py),
        Query::LargeChanges(vector) => ("large_changes", Array(vector)).into_py_any(py),
        Query::WithoutNegligible(query) => {
            ("without_negligible", query_to_python(py, *query)?).into_py_any(py)
        }
    }
}

/// Returns `(totals, origin)`.
#[pyfunction]
pub(super) fn logistic_survey(
    py: Python,
    rows: PartitionArrays,
    n_classes: usize,
    runner: Runner,
) -> PyResult<(Array<f64>, Array<f64>)> {
    let partition = rows.partition()?;
    let survey = runner.run(py, |ctx| remote::survey(partition, n_classes, ctx))?;
    Ok((Array(survey.class_totals), Array(survey.origin)))
}

/// `setup` is `(n_classes, origin, settings)`.
#[pyfunction]
pub(super) fn logistic_answer(
    py: Python,
    rows: PartitionArrays,
    setup: (usize, NumpyVector<f64>, LogisticSettings),
    point: NumpyVector<f64>,
    question: Bound<PyAny>,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let query = query_from_python(&question)?;
    let partition = rows.partition()?;
    let point = values(&point)?;
    let (n_classes, origin, settings) = setup;
    let setup = Setup { n_classes, origin: values(&origin)?, params: &settings.params()? };
    runner.run(py, |ctx| remote::answer(partition, setup, point, &query, ctx)).map(Array)
}

/// `ask(point, question)` returns the sum over the partitions of `logistic_answer`.
#[pyfunction]
pub(super) fn logistic_fit_parts(
    py: Python,
    totals: Vec<f64>,
    origin: Vec<f64>,
    settings: LogisticSettings,
    ask: Py<PyAny>,
) -> PyResult<Model> {
    let params = settings.params()?;

    // An exception in `ask` stops the fit, and is then raised in place of the fit's own error.
    let raised = OnceLock::new();
    let call = |py: Python, point: &[f64], query: Query| {
        let sums = ask.bind(py).call1((Array(point.to_vec()), query_to_python(py, query)?))?;
        PyResult::Ok(values(&sums.extract::<NumpyVector<f64>>()?)?.to_vec())
    };
    let ask_all = |point: &[f64], query| {
        Python::attach(|py| call(py, point, query)).map_err(|error| {
            let _ = raised.set(error);
            Error::Interrupted
        })
    };

    let fitted =
        py.detach(|| remote::fit(&totals, &origin, &params, &ask_all, Context::with_threads(1)));
    raised.into_inner().map_or_else(|| Ok(fitted?), Err)
}
