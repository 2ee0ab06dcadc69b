//! Bindings for the cross-validation of ridge and logistic regression.

use pyo3::prelude::*;

use super::least_squares::LeastSquaresModel;
use super::logistic::{LogisticModel, LogisticParams};
use crate::Matrix;
use crate::linear::Fold;
use crate::linear::least_squares::{fit_folds, leave_one_out};
use crate::linear::logistic::{self, LabeledRows};
use crate::python::convert::{
    NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values,
};
use crate::python::runner::Runner;

/// The training rows and the test rows.
type NumpyFold<'py> = (NumpyVector<'py, usize>, NumpyVector<'py, usize>);

fn borrowed<'a>(folds: &'a [NumpyFold]) -> PyResult<Vec<Fold<'a>>> {
    folds
        .iter()
        .map(|(train, test)| Ok(Fold { train: values(train)?, test: values(test)? }))
        .collect()
}

/// The penalties to compare.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct RidgeGrid {
    alphas: Vec<f64>,
    fit_intercept: bool,
}

/// The fields of [`LeaveOneOut`](crate::linear::least_squares::LeaveOneOut).
type LeaveOneOutFields = (Matrix<f64>, Option<Matrix<f64>>, Vec<Option<LeastSquaresModel>>);

/// The mean squared leave-one-out errors, each row's residuals if `keeps_residuals`, and any fits
/// to all the rows that came with them.
#[pyfunction]
pub(super) fn ridge_leave_one_out(
    py: Python,
    x: NumpyData,
    y: NumpyMatrix<f64>,
    weights: Option<NumpyVector<f64>>,
    grid: RidgeGrid,
    keeps_residuals: bool,
    runner: Runner,
) -> PyResult<LeaveOneOutFields> {
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional_values(&weights)?;
    let found = runner.run(py, |ctx| {
        leave_one_out(x, y, weights, &grid.alphas, grid.fit_intercept, keeps_residuals, ctx)
    })?;
    let models = found.models.into_iter().map(|model| model.map(Into::into)).collect();
    Ok((found.mean_squares, found.residuals, models))
}

/// For each fold, a model for each penalty.
#[pyfunction]
pub(super) fn fit_ridge_folds(
    py: Python,
    x: NumpyData,
    y: NumpyMatrix<f64>,
    weights: Option<NumpyVector<f64>>,
    folds: Vec<NumpyFold>,
    grid: RidgeGrid,
    runner: Runner,
) -> PyResult<Vec<Vec<LeastSquaresModel>>> {
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional_values(&weights)?;
    let folds = borrowed(&folds)?;
    let folds = runner
        .run(py, |ctx| fit_folds(x, y, weights, &folds, &grid.alphas, grid.fit_intercept, ctx))?;
    Ok(folds.into_iter().map(|models| models.into_iter().map(Into::into).collect()).collect())
}

/// [`LabeledRows`] in NumPy's arrays.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct NumpyLabeledRows<'py> {
    x: NumpyData<'py>,
    labels: NumpyVector<'py, u32>,
    training_weights: Option<NumpyVector<'py, f64>>,
    test_weights: Option<NumpyVector<'py, f64>>,
}

/// A [`logistic::FoldPath`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct FoldPath {
    models: Vec<LogisticModel>,
    accuracies: Vec<f64>,
    log_losses: Vec<f64>,
}

/// For each fold, a model and its scores for each multiple of the penalties in `strengths`.
#[pyfunction]
pub(super) fn cross_validate_logistic(
    py: Python,
    rows: NumpyLabeledRows,
    folds: Vec<NumpyFold>,
    strengths: Vec<f64>,
    params: LogisticParams,
    runner: Runner,
) -> PyResult<Vec<FoldPath>> {
    let rows = LabeledRows {
        x: rows.x.data()?,
        labels: values(&rows.labels)?,
        training_weights: optional_values(&rows.training_weights)?,
        test_weights: optional_values(&rows.test_weights)?,
    };
    let folds = borrowed(&folds)?;
    let params = params.into_params()?;
    let paths =
        runner.run(py, |ctx| logistic::cross_validate(rows, &folds, &strengths, &params, ctx))?;
    let convert = |path: logistic::FoldPath| FoldPath {
        models: path.models.into_iter().map(Into::into).collect(),
        accuracies: path.accuracies,
        log_losses: path.log_losses,
    };
    Ok(paths.into_iter().map(convert).collect())
}
