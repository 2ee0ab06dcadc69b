//! Bindings for logistic regression on partitions of the rows, which [`remote`] describes.

use std::sync::OnceLock;

use pyo3::prelude::*;

use super::logistic::{LogisticModel, LogisticParams};
use crate::linear::logistic::remote;
use crate::python::convert::{Array, NumpyData, NumpyVector, optional_values, values};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{Context, Error};

/// A [`remote::Partition`] whose arrays are NumPy's.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Partition<'py> {
    x: NumpyData<'py>,
    labels: NumpyVector<'py, u32>,
    weights: Option<NumpyVector<'py, f64>>,
}

impl Partition<'_> {
    fn view(&self) -> PyResult<remote::Partition<'_>> {
        Ok(remote::Partition {
            x: self.x.data()?,
            labels: values(&self.labels)?,
            sample_weights: optional_values(&self.weights)?,
        })
    }
}

/// A [`remote::Survey`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct Survey {
    class_totals: Array<f64>,
    origin: Array<f64>,
}

/// A [`remote::Setup`] as Python passes it.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Setup<'py> {
    n_classes: usize,
    origin: NumpyVector<'py, f64>,
    params: LogisticParams<'py>,
}

/// A [`remote::Query`], which Python carries from the solver to the partitions.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Query {
    name: String,
    /// The vector of a query that has one.
    vector: Option<Array<f64>>,
    /// The indices of the outputs that the query is about, if it names any.
    outputs: Vec<usize>,
    without_negligible: bool,
}

impl From<remote::Query> for Query {
    fn from(query: remote::Query) -> Self {
        use remote::Query::*;

        let (name, vector, outputs) = match query {
            Gradient => ("gradient", None, vec![]),
            HessianProduct(vector) => ("hessian_product", Some(vector), vec![]),
            HessianBlock(a, b) => ("hessian_block", None, vec![a, b]),
            Moments => ("moments", None, vec![]),
            AbsoluteMoments(output) => ("absolute_moments", None, Vec::from_iter(output)),
            LargeChanges(step) => ("large_changes", Some(step), vec![]),
            WithoutNegligible(inner) => {
                return Self { without_negligible: true, ..(*inner).into() };
            }
        };
        Self { name: name.into(), vector: vector.map(Array), outputs, without_negligible: false }
    }
}

impl TryFrom<Query> for remote::Query {
    type Error = PyErr;

    fn try_from(query: Query) -> PyResult<Self> {
        let inner = match (query.name.as_str(), query.vector, query.outputs.as_slice()) {
            ("gradient", None, []) => Self::Gradient,
            ("hessian_product", Some(Array(vector)), []) => Self::HessianProduct(vector),
            ("hessian_block", None, &[a, b]) => Self::HessianBlock(a, b),
            ("moments", None, []) => Self::Moments,
            ("absolute_moments", None, []) => Self::AbsoluteMoments(None),
            ("absolute_moments", None, &[output]) => Self::AbsoluteMoments(Some(output)),
            ("large_changes", Some(Array(step)), []) => Self::LargeChanges(step),
            (name, ..) => Err(unknown_option("query", name))?,
        };
        Ok(if query.without_negligible { Self::WithoutNegligible(Box::new(inner)) } else { inner })
    }
}

/// Checks a partition, and finds what [`fit_logistic_to_partitions`] has to know of it.
#[pyfunction]
pub(super) fn survey_partition(
    py: Python,
    partition: Partition,
    n_classes: usize,
    runner: Runner,
) -> PyResult<Survey> {
    let partition = partition.view()?;
    let survey = runner.run(py, |ctx| remote::survey(partition, n_classes, ctx))?;
    Ok(Survey { class_totals: Array(survey.class_totals), origin: Array(survey.origin) })
}

/// One partition's answer to a `query`, at the `point` that the solver has reached.
#[pyfunction]
pub(super) fn answer_query(
    py: Python,
    partition: Partition,
    setup: Setup,
    point: NumpyVector<f64>,
    query: Query,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let query = remote::Query::try_from(query)?;
    let partition = partition.view()?;
    let point = values(&point)?;
    let Setup { n_classes, origin, params } = setup;
    let params = params.into_params()?;
    let setup = remote::Setup { n_classes, origin: values(&origin)?, params: &params };
    runner.run(py, |ctx| remote::answer(partition, setup, point, &query, ctx)).map(Array)
}

/// Runs the solver. `ask(point, query)` must return the sum of [`answer_query`] over the
/// partitions.
#[pyfunction]
pub(super) fn fit_logistic_to_partitions(
    py: Python,
    class_totals: Vec<f64>,
    origin: Vec<f64>,
    params: LogisticParams,
    ask: Py<PyAny>,
) -> PyResult<LogisticModel> {
    let params = params.into_params()?;

    // An exception in `ask` stops the fit, and is then raised in place of the fit's own error.
    let raised = OnceLock::new();
    let call = |py: Python, point: &[f64], query: remote::Query| {
        let sums = ask.bind(py).call1((Array(point.to_vec()), Query::from(query)))?;
        PyResult::Ok(values(&sums.extract::<NumpyVector<f64>>()?)?.to_vec())
    };
    let ask_all = |point: &[f64], query| {
        Python::attach(|py| call(py, point, query)).map_err(|error| {
            let _ = raised.set(error);
            Error::Interrupted
        })
    };

    let serial = Context::with_threads(1);
    let fitted = py.detach(|| remote::fit(&class_totals, &origin, &params, &ask_all, serial));
    match raised.into_inner() {
        Some(error) => Err(error),
        None => Ok(fitted?.into()),
    }
}
