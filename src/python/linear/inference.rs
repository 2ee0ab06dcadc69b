//! Bindings for the standard errors and tests of linear models.

use pyo3::prelude::*;

use crate::Matrix;
use crate::linalg::tabulate;
use crate::linear::inference::{self, Coefficient, Covariance, FittedModel, Params, Prediction};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, owned_matrix, values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;

impl FromPyObject<'_, '_> for Covariance {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(match object.extract()? {
            "nonrobust" => Self::Classical,
            "HC0" => Self::Hc0,
            "HC1" => Self::Hc1,
            "HC2" => Self::Hc2,
            "HC3" => Self::Hc3,
            other => Err(unknown_option("cov_type", other))?,
        })
    }
}

/// The [`Params`] of a summary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SummaryParams {
    confidence: f64,
    cov_type: Covariance,
}

impl From<SummaryParams> for Params {
    fn from(params: SummaryParams) -> Self {
        Self { confidence: params.confidence, covariance: params.cov_type }
    }
}

/// An [`inference::IntervalModel`], as it goes to Python and as it comes back.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct IntervalModel<M> {
    origin: Array<f64>,
    coefficients: M,
    factors: Vec<M>,
    scales: Array<f64>,
    noise: Option<Array<f64>>,
    critical_value: f64,
}

/// A [`FittedModel`] whose arrays are NumPy's.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct FittedCoefficients<'py> {
    coef: NumpyMatrix<'py, f64>,
    intercept: Option<NumpyVector<'py, f64>>,
    /// The machine epsilon of the type in which the model stores its coefficients.
    epsilon: f64,
}

impl FittedCoefficients<'_> {
    fn view(&self) -> PyResult<FittedModel<'_>> {
        Ok(FittedModel {
            coefficients: matrix(&self.coef)?,
            intercepts: optional_values(&self.intercept)?,
            epsilon: self.epsilon,
        })
    }
}

/// An [`inference::Summary`] by columns. Each array has an entry for each coefficient.
#[derive(IntoPyObject)]
pub(super) struct SummaryColumns {
    estimates: Array<f64>,
    standard_errors: Array<f64>,
    statistics: Array<f64>,
    p_values: Array<f64>,
    intervals: Matrix<f64>,
    log_likelihood: f64,
    degrees_of_freedom: usize,
    r_squared: Array<f64>,
    adjusted_r_squared: Array<f64>,
    aic: f64,
    bic: f64,
    interval_model: Option<IntervalModel<Matrix<f64>>>,
}

impl From<inference::Summary> for SummaryColumns {
    fn from(summary: inference::Summary) -> Self {
        let rows = &summary.coefficients;
        let column = |field: fn(&Coefficient) -> f64| Array(rows.iter().map(field).collect());
        Self {
            estimates: column(|row| row.estimate),
            standard_errors: column(|row| row.standard_error),
            statistics: column(|row| row.statistic),
            p_values: column(|row| row.p_value),
            intervals: Matrix::from_fn(rows.len(), 2, |i, end| rows[i].interval[end]),
            log_likelihood: summary.log_likelihood,
            degrees_of_freedom: summary.degrees_of_freedom,
            aic: summary.aic(),
            bic: summary.bic(),
            r_squared: Array(summary.r_squared),
            adjusted_r_squared: Array(summary.adjusted_r_squared),
            interval_model: summary.interval_model.map(|model| IntervalModel {
                origin: Array(model.origin),
                coefficients: model.coefficients,
                factors: model.factors,
                scales: Array(model.scales),
                noise: model.noise.map(Array),
                critical_value: model.critical_value,
            }),
        }
    }
}

/// The standard errors and t tests of a least-squares fit to `x` and `y`.
#[pyfunction]
pub(super) fn least_squares_summary(
    py: Python,
    model: FittedCoefficients,
    x: NumpyData,
    y: NumpyMatrix<f64>,
    weights: Option<NumpyVector<f64>>,
    params: SummaryParams,
    runner: Runner,
) -> PyResult<SummaryColumns> {
    let model = model.view()?;
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional_values(&weights)?;
    let params = params.into();
    runner.run(py, |ctx| {
        inference::of_least_squares(model, x, y, weights, params, ctx).map(SummaryColumns::from)
    })
}

/// The standard errors and Wald tests of a logistic regression of `labels` on `x`.
#[pyfunction]
pub(super) fn logistic_summary(
    py: Python,
    model: FittedCoefficients,
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    params: SummaryParams,
    runner: Runner,
) -> PyResult<SummaryColumns> {
    let model = model.view()?;
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    let params = params.into();
    runner.run(py, |ctx| {
        inference::of_logistic(model, x, labels, weights, params, ctx).map(SummaryColumns::from)
    })
}

/// A row for each target of each row of `x`: the mean, its standard error, the ends of its
/// confidence interval, and those of the prediction interval.
#[pyfunction]
pub(super) fn predict_intervals(
    py: Python,
    model: IntervalModel<NumpyMatrix<f64>>,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let model = inference::IntervalModel {
        origin: model.origin.0,
        coefficients: owned_matrix(&model.coefficients)?,
        factors: model.factors.iter().map(owned_matrix).collect::<Result<_, _>>()?,
        scales: model.scales.0,
        noise: model.noise.map(|noise| noise.0),
        critical_value: model.critical_value,
    };
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let fields = |prediction: Prediction| {
        let [low, high] = prediction.confidence_interval;
        let [lowest, highest] = prediction.prediction_interval;
        [prediction.mean, prediction.standard_error, low, high, lowest, highest]
    };
    runner.run(py, |ctx| {
        let predictions = model.predict(x, weights, ctx)?;
        tabulate(predictions.len(), 6, |i, j| fields(predictions[i])[j])
    })
}
