//! The summary of ordinary least squares.
//!
//! The coefficients have the covariance s² (Xᵀ W X)⁻¹, where s² is the weighted sum of squared
//! residuals over the degrees of freedom, and their statistics follow Student's t. The inverse
//! comes from the SVD of the R factor of X, at O(n d² + d³), so Xᵀ W X is never formed.

use std::f64::consts::TAU;

use statrs::distribution::StudentsT;

use super::summary::{Estimate, FittedModel, Summary, TwoSidedTest, collinear, degrees_of_freedom};
use crate::linalg::statistics::WeightedRows;
use crate::linear::least_squares::{DirectSolver, Params, Problem, ResidualSums, ScaledSvd};
use crate::simd::vector::l2_norm;
use crate::{Context, Data, MatrixView, Result};

/// An exact fit has no standard error to hide its rounding in. Its coefficients may be off by what
/// an error of this fraction of the norm of y would cause.
const TARGET_ROUNDING: f64 = 1e-9;

/// Summarises a `model` that ordinary least squares fitted to `x` and `y`. A row's weight is the
/// inverse of its variance, up to a common factor. The `confidence` is between 0 and 1.
///
/// # Errors
///
/// Fails if the data is not valid or does not match the model, if there are no more rows than
/// coefficients, if the columns are collinear, or if the model is not the optimum for this data.
pub fn of_least_squares(
    model: FittedModel,
    x: Data,
    y: MatrixView<f64>,
    sample_weights: Option<&[f64]>,
    confidence: f64,
    ctx: Context,
) -> Result<Summary> {
    let data = WeightedRows::new(x, Some(y), sample_weights, ctx)?;
    let n_features = x.n_cols();
    let fit_intercept = model.intercepts.is_some();
    model.check(y.n_cols(), n_features, confidence)?;
    let rows = data.weights.positive_rows(x.n_rows());
    let freedom = degrees_of_freedom(rows.len(), n_features + usize::from(fit_intercept))?;

    // Factorise X once, for all targets.
    let factor = data.r_factor_statistics(ctx)?;
    let params = Params { fit_intercept, ..Default::default() };
    let problem = Problem::new(&factor, Some(data), &params)?;
    let svd = ScaledSvd::new(&problem, ctx)?;
    if svd.rank() != n_features {
        return Err(collinear());
    }
    let solver = svd.with_ridge(0.0, ctx)?;

    // The standard errors if s were 1. The intercept is the mean of y less the mean of X times β,
    // and those two are independent.
    let of_intercept =
        || svd.standard_error(&problem.means).hypot(factor.total_weight.sqrt().recip());
    let unit_errors: Vec<f64> =
        fit_intercept.then(of_intercept).into_iter().chain(svd.standard_errors()).collect();

    let student = StudentsT::new(0.0, 1.0, freedom as f64).expect("there is a degree of freedom");
    let test = TwoSidedTest::new(student, confidence);
    let log_weights: f64 = rows.iter().map(|&i| data.weights.get(i as usize).ln()).sum();
    let mut coefficients = Vec::new();
    let mut log_likelihood = 0.0;
    for target in 0..y.n_cols() {
        let optimum = solver.solve(&problem, target, ctx)?.expect("the SVD solves every problem");
        let beta = [&optimum.coefficients[..], &[optimum.intercept]].concat();
        let no_correction = vec![0.0; beta.len()];
        let sum_of_squares =
            ResidualSums::of(data, target, [&beta, &no_correction], ctx)?.sum_of_squares;
        let residual_deviation = (sum_of_squares / freedom as f64).sqrt();
        let target_norm = l2_norm(&y.column(target)) * data.weights.max().sqrt();

        let fitted = model.coefficients(target);
        let intercept = fit_intercept.then_some(optimum.intercept);
        for (j, optimal) in intercept.into_iter().chain(optimum.coefficients).enumerate() {
            coefficients.push(test.apply(Estimate {
                fitted: fitted[j],
                optimal,
                standard_error: unit_errors[j] * residual_deviation,
                rounding: TARGET_ROUNDING * target_norm * unit_errors[j] + model.rounding(optimal),
            })?);
        }

        let n = rows.len() as f64;
        log_likelihood += 0.5 * (log_weights - n * (1.0 + (TAU * sum_of_squares / n).ln()));
    }
    Ok(Summary { coefficients, log_likelihood, degrees_of_freedom: freedom })
}
