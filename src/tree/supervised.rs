//! `predict` and `predict_proba`, for the models that are a mean of trees: a tree and a forest.

use super::model::Predictor;
use crate::error::require;
use crate::{Context, Data, Matrix, Result, memory};

/// For each row and output, the predicted value, or the number of the predicted class.
pub(crate) fn predict(predictor: &Predictor, x: Data, ctx: Context) -> Result<Matrix<f64>> {
    if !predictor.outputs().are_classes() {
        return predictor.predict(x, ctx);
    }
    let classes = predictor.predict_class(x, ctx)?;
    let numbers = memory::collect(classes.values().iter().map(|&class| f64::from(class)))?;
    Matrix::new(numbers, classes.n_rows(), classes.n_cols())
}

/// For each row, the probability of each class of each output in turn.
pub(crate) fn predict_proba(predictor: &Predictor, x: Data, ctx: Context) -> Result<Matrix<f64>> {
    require(predictor.outputs().are_classes(), "the model", "a classifier", "a regressor")?;
    predictor.predict(x, ctx)
}

/// Scales importances to sum to 1, unless they are all zero.
pub(crate) fn normalise_importances(importances: &mut [f64]) {
    let total: f64 = importances.iter().sum();
    if total > 0.0 {
        importances.iter_mut().for_each(|importance| *importance /= total);
    }
}
