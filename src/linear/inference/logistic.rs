//! The summary of logistic regression with no penalty: Wald's tests.
//!
//! The covariance of the coefficients is the inverse of the Hessian at the optimum, and their
//! statistics are asymptotically normal. Of several classes, the first is the baseline, whose
//! weights are fixed at zero. It costs a fit, and O(p³) for p coefficients.

use statrs::distribution::Normal;

use super::summary::{
    Estimate, FittedModel, Summary, TwoSidedTest, collinear, degrees_of_freedom, invalid,
};
use crate::data::{Weights, origin};
use crate::linalg::Cholesky;
use crate::linear::logistic::{
    self, Intercept, LocalLoss, LogisticLoss, Outcome, Parametrization, Params,
};
use crate::simd::vector::dot_product;
use crate::{Context, Data, Matrix, Result};

/// Columns are collinear if the Hessian, scaled to a unit diagonal, has an eigenvalue below this.
/// Its inverse would have under four digits.
const MIN_EIGENVALUE: f64 = 1e-12;

/// Summarises a `model` that unpenalised logistic regression fitted to `x` and `labels`. A row's
/// weight is the number of times that it was seen. The `confidence` is between 0 and 1.
///
/// # Errors
///
/// Fails if the data is not valid or does not match the model, if there are no more rows than
/// coefficients, if the classes are separable or the columns collinear, or if the model is not the
/// optimum for this data.
pub fn of_logistic(
    model: FittedModel,
    x: Data,
    labels: &[u32],
    sample_weights: Option<&[f64]>,
    confidence: f64,
    ctx: Context,
) -> Result<Summary> {
    // Find the optimum to full precision.
    let n_features = x.n_cols();
    let fit_intercept = model.intercepts.is_some();
    let intercept = if fit_intercept { Intercept::Free } else { Intercept::None };
    let params = Params { l2: 0.0, intercept, tol: 0.0, ..Default::default() };
    let refit = logistic::fit(x, labels, sample_weights, &params, ctx)?;
    let n_outputs = refit.intercepts.len();
    model.check(n_outputs, n_features, confidence)?;
    check_outcome(refit.outcome)?;

    // Take the loss and its Hessian there.
    let sample_weights = Weights::new(sample_weights, x.n_rows())?;
    let find_origin = || origin::of(x, sample_weights);
    let parametrization = Parametrization::new(n_features, n_outputs.max(2), find_origin, &params)?;
    let mut loss =
        LocalLoss::new(parametrization.design(x), labels, sample_weights, n_outputs, ctx)?;
    let weights = parametrization.design_weights(refit.coefficients.view(), &refit.intercepts)?;
    let log_likelihood = -loss.move_to(&weights)?;

    // The weights that are estimated, class by class.
    let outputs = usize::from(n_outputs > 1)..n_outputs;
    let width = n_features + usize::from(fit_intercept);
    let weights_of = |output: usize| (0..width).map(move |j| j * n_outputs + output);
    let estimated: Vec<usize> = outputs.clone().flat_map(weights_of).collect();
    let n_observations = sample_weights.positive_rows(x.n_rows()).len() * outputs.len();
    let freedom = degrees_of_freedom(n_observations, estimated.len())?;
    let covariance = Covariance::new(&loss.full_hessian(ctx)?, &estimated, x.epsilon())?;

    let intercepts = fit_intercept.then_some(&refit.intercepts[..]);
    let optimum = FittedModel { coefficients: refit.coefficients.view(), intercepts, ..model };
    let test = TwoSidedTest::new(Normal::standard(), confidence);
    let mut coefficients = Vec::new();
    for (block, output) in outputs.enumerate() {
        ctx.check_interrupt()?;
        let first = block * width;
        // The intercept is the weight of the constant column, less the origin times the others.
        let of_intercept = || {
            let negated_origin = parametrization.origin.iter().map(|value| -value);
            covariance.standard_error(first, negated_origin.chain([1.0]))
        };
        let of_features = (0..n_features).map(|j| covariance.standard_error(first + j, [1.0]));
        let errors = fit_intercept.then(of_intercept).into_iter().chain(of_features);

        let values =
            against_baseline(model, output).into_iter().zip(against_baseline(optimum, output));
        for ((fitted, optimal), standard_error) in values.zip(errors) {
            let rounding = model.rounding(optimal);
            coefficients.push(test.apply(Estimate {
                fitted,
                optimal,
                standard_error,
                rounding,
            })?);
        }
    }
    Ok(Summary { coefficients, log_likelihood, degrees_of_freedom: freedom })
}

fn check_outcome(outcome: Outcome) -> Result<()> {
    match outcome {
        Outcome::Converged => Ok(()),
        Outcome::NotConverged => Err(invalid("the optimum could not be reached")),
        Outcome::Separable => {
            Err(invalid("the classes are separable, so no finite optimum exists"))
        }
    }
}

/// The coefficients of one output, less those of the first class.
fn against_baseline(model: FittedModel, output: usize) -> Vec<f64> {
    let mut coefficients = model.coefficients(output);
    if model.coefficients.n_rows() > 1 {
        for (value, baseline) in coefficients.iter_mut().zip(model.coefficients(0)) {
            *value -= baseline;
        }
    }
    coefficients
}

/// The inverse of a Hessian.
struct Covariance {
    /// The factors that give the Hessian a unit diagonal.
    scales: Vec<f64>,
    /// The factor of the Hessian so scaled.
    cholesky: Cholesky,
}

impl Covariance {
    /// From the `estimated` rows and columns of the `upper` triangle of the Hessian. Fails if they
    /// are collinear, to within the rounding of data of this `epsilon`.
    fn new(upper: &Matrix<f64>, estimated: &[usize], epsilon: f64) -> Result<Self> {
        let side = estimated.len();
        let entry = |a: usize, b: usize| {
            upper.row(estimated[a].min(estimated[b]))[estimated[a].max(estimated[b])]
        };
        let scales: Vec<f64> = (0..side).map(|a| entry(a, a).sqrt().recip()).collect();
        let scaled = Matrix::from_fn(side, side, |a, b| entry(a, b) * scales[a] * scales[b]);

        let floor = MIN_EIGENVALUE.max(64.0 * epsilon.powi(2));
        let cholesky = Cholesky::new(scaled).filter(|factor| factor.min_eigenvalue() > floor);
        Ok(Self { scales, cholesky: cholesky.ok_or_else(collinear)? })
    }

    /// The standard error of a linear `combination` of consecutive weights, from the `first` on.
    fn standard_error(&self, first: usize, combination: impl IntoIterator<Item = f64>) -> f64 {
        let mut vector = vec![0.0; self.scales.len()];
        for (index, factor) in (first..).zip(combination) {
            vector[index] = factor * self.scales[index];
        }
        let mut solved = vector.clone();
        self.cholesky.solve(&mut solved);
        dot_product(&vector, &solved).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatrixView;
    use crate::testing::assert_close;

    /// The variance of a log odds ratio is the sum of the reciprocals of the four counts.
    #[test]
    fn a_two_by_two_table_has_the_textbook_errors() {
        let x = Data::from(MatrixView::new(&[0.0, 0.0, 1.0, 1.0], 4, 1).unwrap());
        let counts = [10.0, 20.0, 40.0, 5.0];
        let summarize = |log_odds_ratio: f64| {
            let weights = [log_odds_ratio];
            let weights = MatrixView::new(&weights, 1, 1).unwrap();
            let intercepts = [2f64.ln()];
            let model =
                FittedModel { coefficients: weights, intercepts: Some(&intercepts), epsilon: 0.0 };
            of_logistic(model, x, &[0, 1, 0, 1], Some(&counts), 0.95, Context::default())
        };

        let summary = summarize(-16f64.ln()).unwrap();
        let variances: Vec<f64> =
            summary.coefficients.iter().map(|row| row.standard_error.powi(2)).collect();
        assert_close(&variances, &[0.15, 0.375], 1e-9);
        assert!(summarize(-2.0).is_err());
    }
}
