//! Standard errors, tests and intervals for the coefficients of an unpenalised fit.
//!
//! Least squares has the covariance s² (Xᵀ W X)⁻¹ and Student's t; logistic regression has the inverse
//! Hessian and the normal distribution (Wald's test). Both hold only at a unique optimum, so that is
//! checked first.

use statrs::distribution::{Continuous, ContinuousCDF, Normal, StudentsT};

use super::least_squares::{self, Method, Problem, Residuals, Svd};
use super::logistic::{self, Frame, Intercept, Local, Loss, Outcome, full_hessian};
use crate::data::{Weights, origin};
use crate::error::{require, same_size};
use crate::linalg::Cholesky;
use crate::linalg::statistics::Sample;
use crate::simd::vector::{inner, length};
use crate::{Context, Data, Error, Matrix, MatrixView, Result};

/// How many standard errors a coefficient may be from the optimum, and still count as fitted.
const SLACK: f64 = 0.05;

/// A fitted model.
#[derive(Debug, Clone, Copy)]
pub struct Fit<'a> {
    /// A row for each target or score.
    pub weights: MatrixView<'a, f64>,
    /// One for each row of weights, if they were fitted.
    pub intercepts: Option<&'a [f64]>,
    /// The machine epsilon of the type in which they are kept.
    pub epsilon: f64,
}

/// One coefficient.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Term {
    /// Its value at the optimum.
    pub estimate: f64,
    /// The standard deviation of that estimate.
    pub standard_error: f64,
    /// The estimate in standard errors: t or z.
    pub statistic: f64,
    /// The chance of a statistic as far from zero, either way, if the coefficient were zero.
    pub p_value: f64,
    /// The ends of its confidence interval.
    pub interval: [f64; 2],
}

/// What can be said of a fit.
#[derive(Debug, Clone, PartialEq)]
pub struct Summary {
    /// For each target, or each class against the first: any intercept, and then the features.
    pub terms: Vec<Term>,
    /// Summed over the targets.
    pub log_likelihood: f64,
    /// The rows of some weight, less the coefficients estimated from them.
    pub degrees_of_freedom: usize,
}

fn invalid<T>(why: impl std::fmt::Display) -> Result<T> {
    Err(Error::Input(format!("Standard errors would be invalid: {why}.")))
}

const COLLINEAR: &str = "the columns are collinear, so the coefficients are not unique; \
    drop a redundant column, such as one level of each category";

fn degrees_of_freedom(n_rows: usize, n_terms: usize) -> Result<usize> {
    match n_rows.checked_sub(n_terms) {
        Some(left @ 1..) => Ok(left),
        _ => invalid(format!("{n_rows} rows are too few for {n_terms} coefficients")),
    }
}

impl Fit<'_> {
    /// The coefficients of one row of weights: any intercept first.
    fn terms(&self, row: usize) -> Vec<f64> {
        let intercept = self.intercepts.map(|intercepts| intercepts[row]);
        intercept.into_iter().chain(self.weights.row(row).iter().copied()).collect()
    }

    fn check(&self, n_rows: usize, n_features: usize, confidence: f64) -> Result<()> {
        require(0.0 < confidence && confidence < 1.0, "confidence", "between 0 and 1", confidence)?;
        same_size("the number of rows of coef_", self.weights.n_rows(), n_rows)?;
        same_size("the number of features of X", n_features, self.weights.n_cols())?;
        same_size("the length of intercept_", self.intercepts.map_or(n_rows, <[f64]>::len), n_rows)
    }
}

/// The terms for the `optimum`, which the `given` coefficients must match to within `slack`.
fn tabulate(
    given: &[f64],
    optimum: &[f64],
    errors: &[f64],
    slack: impl Fn(usize) -> f64,
    law: &(impl ContinuousCDF<f64, f64> + Continuous<f64, f64>),
    confidence: f64,
) -> Result<Vec<Term>> {
    // The quantile, by Newton's method from below: statrs's own loses digits with many rows.
    let closer = |x: f64| x + (law.sf(x) - 0.5 * (1.0 - confidence)) / law.pdf(x);
    let reach = (0..100).fold(0.0, |x, _| closer(x));
    let term = |j: usize| {
        let estimate = optimum[j];
        let standard_error = errors[j];
        if !standard_error.is_finite() {
            return Err(Error::Overflow { what: "A standard error" });
        }
        if (given[j] - estimate).abs() > SLACK * standard_error + slack(j) {
            return invalid(
                "the model is not the optimum for this X, y and sample_weight; \
                pass those that it was fitted to, and let the fit converge",
            );
        }
        let statistic = if estimate == 0.0 { 0.0 } else { estimate / standard_error };
        let p_value = if statistic.is_finite() { 2.0 * law.sf(statistic.abs()) } else { 0.0 };
        let interval = [-reach, reach].map(|reach| estimate + reach * standard_error);
        Ok(Term { estimate, standard_error, statistic, p_value, interval })
    };
    (0..optimum.len()).map(term).collect()
}

/// For ordinary least squares. A row's weight is the inverse of its variance, up to a common factor.
pub fn of_least_squares(
    fit: Fit,
    x: Data,
    y: MatrixView<f64>,
    weights: Option<&[f64]>,
    confidence: f64,
    ctx: Context,
) -> Result<Summary> {
    let sample = Sample::new(x, Some(y), weights, ctx)?;
    let d = x.n_cols();
    let fit_intercept = fit.intercepts.is_some();
    fit.check(y.n_cols(), d, confidence)?;
    let rows = sample.weights.positive(x.n_rows());
    let freedom = degrees_of_freedom(rows.len(), d + usize::from(fit_intercept))?;
    let factor = sample.r_factor(ctx)?;
    let params = least_squares::Params { fit_intercept, ..Default::default() };
    let problem = Problem::new(&factor, Some(sample), &params)?;
    let svd = Svd::new(&problem, ctx)?;
    if svd.rank() != d {
        return invalid(COLLINEAR);
    }
    let method = svd.with_ridge(0.0, ctx)?;
    // The intercept is the mean of y less the mean of X times β, and those two are independent.
    let of_intercept = || svd.standard_error(&problem.means).hypot(factor.weight.sqrt().recip());
    let factors: Vec<f64> =
        fit_intercept.then(of_intercept).into_iter().chain(svd.standard_errors()).collect();

    let law = StudentsT::new(0.0, 1.0, freedom as f64).expect("there is a degree of freedom");
    let log_weights: f64 = rows.iter().map(|&i| sample.weights.get(i as usize).ln()).sum();
    let mut summary =
        Summary { terms: Vec::new(), log_likelihood: 0.0, degrees_of_freedom: freedom };
    for target in 0..y.n_cols() {
        let best = method.solve(&problem, target, ctx)?.expect("the SVD never gives way");
        let beta = [&best.coefficients[..], &[best.intercept]].concat();
        let squares = Residuals::of(sample, target, [&beta, &vec![0.0; d + 1]], ctx)?.squares;
        let n = rows.len() as f64;
        let errors: Vec<f64> =
            factors.iter().map(|f| f * (squares / freedom as f64).sqrt()).collect();
        // An exact fit has no error to hide its rounding in: allow that of y, and of the type.
        let size = length(&y.column(target)) * sample.weights.greatest().sqrt();
        let intercept = fit_intercept.then_some(best.intercept);
        let terms: Vec<f64> = intercept.into_iter().chain(best.coefficients).collect();
        let slack = |j: usize| 1e-9 * size * factors[j] + 8.0 * fit.epsilon * terms[j].abs();
        summary.terms.extend(tabulate(
            &fit.terms(target),
            &terms,
            &errors,
            slack,
            &law,
            confidence,
        )?);
        summary.log_likelihood +=
            0.5 * (log_weights - n * (1.0 + (std::f64::consts::TAU * squares / n).ln()));
    }
    Ok(summary)
}

/// For logistic regression with no penalty. A row's weight is the number of times that it was seen.
pub fn of_logistic(
    fit: Fit,
    x: Data,
    labels: &[u32],
    weights: Option<&[f64]>,
    confidence: f64,
    ctx: Context,
) -> Result<Summary> {
    let d = x.n_cols();
    let fit_intercept = fit.intercepts.is_some();
    let intercept = if fit_intercept { Intercept::Free } else { Intercept::None };
    let params = logistic::Params { l2: 0.0, intercept, tol: 0.0, ..Default::default() };
    let best = logistic::fit(x, labels, weights, &params, ctx)?;
    let k = best.intercepts.len();
    fit.check(k, d, confidence)?;
    match best.outcome {
        Outcome::Separable => {
            return invalid("the classes are separable, so no finite optimum exists");
        }
        Outcome::Stopped => return invalid("the optimum could not be reached"),
        Outcome::Converged => {}
    }
    let weights = Weights::new(weights, x.n_rows())?;
    let frame = Frame::new(d, k.max(2), || origin::of(x, weights), &params)?;
    let mut loss = Local::new(frame.design(x), labels, weights, k, ctx)?;
    let log_likelihood = -loss.move_to(&frame.weights(best.weights.view(), &best.intercepts)?)?;

    // Of several classes, the first is the baseline, and its weights are held at zero.
    let classes = usize::from(k > 1)..k;
    let width = d + usize::from(fit_intercept);
    let places: Vec<usize> =
        classes.clone().flat_map(|class| (0..width).map(move |j| j * k + class)).collect();
    let freedom =
        degrees_of_freedom(weights.positive(x.n_rows()).len() * classes.len(), places.len())?;
    let hessian = full_hessian(&loss, ctx)?;
    let entry =
        |a: usize, b: usize| hessian.row(places[a].min(places[b]))[places[a].max(places[b])];
    let scales: Vec<f64> = (0..places.len()).map(|a| entry(a, a).sqrt().recip()).collect();
    let unit =
        Matrix::from_fn(places.len(), places.len(), |a, b| entry(a, b) * scales[a] * scales[b]);
    let floor = 1e-12f64.max(64.0 * x.epsilon().powi(2));
    let Some(cholesky) = Cholesky::new(unit).filter(|cholesky| cholesky.least_eigenvalue() > floor)
    else {
        return invalid(COLLINEAR);
    };
    // The standard error of a combination of one class's weights.
    let error = |block: usize, combination: &dyn Fn(usize) -> f64| {
        let value =
            |a: usize| if a / width == block { combination(a % width) * scales[a] } else { 0.0 };
        let (vector, mut solved): (Vec<f64>, Vec<f64>) =
            (0..places.len()).map(|a| (value(a), value(a))).unzip();
        cholesky.solve(&mut solved);
        inner(&vector, &solved).sqrt()
    };
    let optimum = Fit {
        weights: best.weights.view(),
        intercepts: fit.intercepts.and(Some(&best.intercepts)),
        ..fit
    };
    let mut terms = Vec::new();
    for (block, class) in classes.enumerate() {
        ctx.check()?;
        let contrast = |fit: &Fit| -> Vec<f64> {
            let baseline = fit.terms(0).into_iter().map(|value| if k > 1 { value } else { 0.0 });
            fit.terms(class)
                .iter()
                .zip(baseline)
                .map(|(value, baseline)| value - baseline)
                .collect()
        };
        let intercept =
            fit_intercept.then(|| error(block, &|j| frame.origin.get(j).map_or(1.0, |o| -o)));
        let slopes = (0..d).map(|j| error(block, &|other| f64::from(u8::from(other == j))));
        let (errors, best): (Vec<f64>, _) =
            (intercept.into_iter().chain(slopes).collect(), contrast(&optimum));
        let slack = |j: usize| 8.0 * fit.epsilon * best[j].abs();
        terms.extend(tabulate(
            &contrast(&fit),
            &best,
            &errors,
            slack,
            &Normal::standard(),
            confidence,
        )?);
    }
    Ok(Summary { terms, log_likelihood, degrees_of_freedom: freedom })
}
