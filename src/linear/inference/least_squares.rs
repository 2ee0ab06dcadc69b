//! The summary of ordinary least squares.
//!
//! The coefficients have the covariance s² (Xᵀ W X)⁻¹, where s² is the weighted sum of squared
//! residuals over the degrees of freedom, and their statistics follow Student's t. The inverse
//! comes from the SVD of the R factor of X, at O(n d² + d³), so Xᵀ W X is never formed.
//!
//! R² is measured about the weighted mean of y if there is an intercept, and otherwise about zero.

use std::f64::consts::TAU;

use statrs::distribution::StudentsT;

use super::intervals::{IntervalModel, read_centered, standard_errors};
use super::sandwich::robust_factor;
use super::summary::{
    Covariance, Estimate, FittedModel, Params, Summary, TwoSidedTest, collinear, degrees_of_freedom,
};
use crate::linalg::statistics::WeightedRows;
use crate::linalg::tabulate;
use crate::linear::least_squares::{
    self, DirectSolver, DoubleDouble, Problem, ResidualSums, ScaledSvd,
};
use crate::simd::vector::{dot_product, l2_norm, scale};
use crate::{Context, Data, Matrix, MatrixView, Result, memory};

/// An exact fit has no standard error to hide its rounding in. Its coefficients may be off by what
/// an error of this fraction of the norm of y would cause.
const TARGET_ROUNDING: f64 = 1e-9;

/// Summarises a `model` that ordinary least squares fitted to `x` and `y`. A row's weight is the
/// inverse of its variance, up to a common factor.
///
/// # Errors
///
/// Fails if the data is not valid or does not match the model, if there are no more rows than
/// coefficients, if the columns are collinear, or if the model is not the optimum for this data.
/// HC2 and HC3 also fail if a row has a leverage of 1.
pub fn of_least_squares(
    model: FittedModel,
    x: Data,
    y: MatrixView<f64>,
    sample_weights: Option<&[f64]>,
    params: Params,
    ctx: Context,
) -> Result<Summary> {
    let data = WeightedRows::new(x, Some(y), sample_weights, ctx)?;
    let n_features = x.n_cols();
    let fit_intercept = model.intercepts.is_some();
    model.check(y.n_cols(), n_features, params.confidence)?;
    let rows = data.weights.positive_rows(x.n_rows());
    let freedom = degrees_of_freedom(rows.len(), n_features + usize::from(fit_intercept))?;

    // Factorise X once, for all targets.
    let factor = data.r_factor_statistics(ctx)?;
    let fit_params = least_squares::Params { fit_intercept, ..Default::default() };
    let problem = Problem::new(&factor, Some(data), &fit_params)?;
    let svd = ScaledSvd::new(&problem, ctx)?;
    if svd.rank() != n_features {
        return Err(collinear());
    }
    let solver = svd.with_ridge(0.0, ctx)?;

    // The standard errors if s were 1.
    let center = Center::of(&problem)?;
    let origin = &center.origin[..n_features];
    let whitening = whitening_matrix(&problem, &svd, &center)?;
    let unit_errors = standard_errors(&whitening, 0, origin, fit_intercept);

    let student = StudentsT::new(0.0, 1.0, freedom as f64).expect("there is a degree of freedom");
    let test = TwoSidedTest::new(student, params.confidence);
    let n = rows.len() as f64;
    let log_weights: f64 = rows.iter().map(|&i| data.weights.get(i as usize).ln()).sum();
    let is_robust = params.covariance != Covariance::Classical;
    let mut coefficients = Vec::new();
    let mut centered_coefficients = Vec::new();
    let mut robust_factors = Vec::new();
    let mut noise = Vec::new();
    let mut unexplained = Vec::new();
    let mut log_likelihood = 0.0;
    for target in 0..y.n_cols() {
        let optimum = solver.solve(&problem, target, ctx)?.expect("the SVD solves every problem");
        let fit = center.fit(target, &optimum.coefficients);
        let sum_of_squares = fit.sum_of_squares(data, ctx)?;
        let residual_deviation = (sum_of_squares / freedom as f64).sqrt();

        let classical_errors = Vec::from_iter(unit_errors.iter().map(|e| e * residual_deviation));
        let errors = if is_robust {
            let read = |i: usize, out: &mut [f64]| fit.read_weighted_row(data, i, out);
            let robust = robust_factor(whitening.view(), params.covariance, &rows, read, ctx)?;
            let errors = standard_errors(&robust, 0, origin, fit_intercept);
            robust_factors.push(robust);
            errors
        } else {
            classical_errors.clone()
        };

        let target_norm = l2_norm(&y.column(target)) * data.weights.max().sqrt();
        let fitted = model.coefficients(target);
        let intercept = fit_intercept.then_some(optimum.intercept);
        for (j, &optimal) in intercept.iter().chain(&optimum.coefficients).enumerate() {
            coefficients.push(test.apply(Estimate {
                fitted: fitted[j],
                optimal,
                standard_error: errors[j],
                classical_error: classical_errors[j],
                rounding: TARGET_ROUNDING * target_norm * unit_errors[j] + model.rounding(optimal),
            })?);
        }

        let total = center.fit(target, &vec![0.0; n_features]).sum_of_squares(data, ctx)?;
        unexplained.push(if total > 0.0 { sum_of_squares / total } else { f64::NAN });
        log_likelihood += 0.5 * (log_weights - n * (1.0 + (TAU * sum_of_squares / n).ln()));
        noise.push(residual_deviation);
        let at_origin = fit.target_origin + fit.offset;
        memory::extend(&mut centered_coefficients, fit.slopes.iter().copied().chain([at_origin]))?;
    }

    let adjustment = (n - f64::from(fit_intercept)) / freedom as f64;
    Ok(Summary {
        coefficients,
        log_likelihood,
        degrees_of_freedom: freedom,
        r_squared: unexplained.iter().map(|fraction| 1.0 - fraction).collect(),
        adjusted_r_squared: unexplained.iter().map(|part| 1.0 - adjustment * part).collect(),
        n_observations: n,
        interval_model: Some(IntervalModel {
            origin: origin.to_vec(),
            coefficients: Matrix::new(centered_coefficients, y.n_cols(), n_features + 1)?,
            factors: if is_robust { robust_factors } else { vec![whitening] },
            scales: if is_robust { vec![1.0; noise.len()] } else { noise.clone() },
            noise: Some(noise),
            critical_value: test.critical_value,
        }),
    })
}

/// The point that every fit passes through: the mean of the features and targets if there is an
/// intercept, and otherwise zero. It is `origin` + `offset`, in two parts to keep its digits.
struct Center {
    origin: Vec<f64>,
    offset: Vec<f64>,
}

impl Center {
    fn of(problem: &Problem) -> Result<Self> {
        let part = |values: &[f64]| match problem.params.fit_intercept {
            true => memory::copy(values),
            false => memory::zeros(values.len()),
        };
        let statistics = problem.statistics;
        Ok(Self { origin: part(&statistics.origin)?, offset: part(&statistics.mean_offset)? })
    }

    /// The fit of a `target` that has these `slopes`.
    fn fit<'a>(&'a self, target: usize, slopes: &'a [f64]) -> CenteredFit<'a> {
        let n_features = slopes.len();
        let column = n_features + target;
        CenteredFit {
            target,
            slopes,
            origin: &self.origin[..n_features],
            target_origin: self.origin[column],
            offset: self.offset[column] - dot_product(&self.offset[..n_features], slopes),
        }
    }
}

/// The fit y - `target_origin` = `slopes` · (x - `origin`) + `offset`.
struct CenteredFit<'a> {
    target: usize,
    slopes: &'a [f64],
    origin: &'a [f64],
    target_origin: f64,
    offset: f64,
}

impl CenteredFit<'_> {
    /// The weighted sum of the squared residuals.
    fn sum_of_squares(&self, data: WeightedRows, ctx: Context) -> Result<f64> {
        // Far from zero, rounding the intercept would move every residual.
        let mut intercept = DoubleDouble { high: self.target_origin, low: self.offset };
        for (&slope, origin) in self.slopes.iter().zip(self.origin) {
            intercept.add_product(DoubleDouble { high: slope, low: 0.0 }, -origin);
        }
        let high = [self.slopes, &[intercept.high]].concat();
        let low = [&vec![0.0; self.slopes.len()][..], &[intercept.low]].concat();
        Ok(ResidualSums::of(data, self.target, [&high, &low], ctx)?.sum_of_squares)
    }

    /// Writes a centred row and returns its residual, each times the square root of its weight.
    fn read_weighted_row(&self, data: WeightedRows, i: usize, out: &mut [f64]) -> f64 {
        read_centered(data.x, i, self.origin, out);
        let fitted = dot_product(&out[..self.slopes.len()], self.slopes) + self.offset;
        let residual = (data.y.row(i)[self.target] - self.target_origin) - fitted;
        let sqrt_weight = data.weights.get(i).sqrt();
        scale(sqrt_weight, out);
        sqrt_weight * residual
    }
}

/// The factor of the covariance for s = 1, which makes the weighted design orthonormal. It has a
/// row for each coefficient, and acts on (x - origin, 1).
fn whitening_matrix(problem: &Problem, svd: &ScaledSvd, center: &Center) -> Result<Matrix<f64>> {
    let d = problem.n_features();
    let n_coefficients = d + usize::from(problem.params.fit_intercept);
    let mut whitening = tabulate(n_coefficients, d + 1, |_, _| 0.0)?;
    for (i, row) in whitening.chunks_mut(1).enumerate() {
        if i < d {
            row.iter_mut().zip(svd.whitening_row(i)).for_each(|(out, entry)| *out = entry);
            row[d] = -dot_product(&row[..d], &center.offset[..d]);
        } else {
            // The mean of y is independent of the slopes.
            row[d] = problem.statistics.total_weight.sqrt().recip();
        }
    }
    Ok(whitening)
}
