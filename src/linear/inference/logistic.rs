//! The summary of logistic regression with no penalty: Wald's tests.
//!
//! The covariance of the coefficients is the inverse of the Hessian at the optimum, and their
//! statistics are asymptotically normal. Of several classes, the first is the baseline, whose
//! weights are fixed at zero. It costs a fit, and O(p³) for p coefficients.
//!
//! R² is McFadden's: 1 less the ratio of the log-likelihood to that of the class frequencies.

use statrs::distribution::Normal;

use super::intervals::{IntervalModel, read_centered, standard_errors};
use super::sandwich::robust_factor;
use super::summary::{
    Covariance, Estimate, FittedModel, Params, Summary, TwoSidedTest, collinear,
    degrees_of_freedom, invalid,
};
use crate::data::{Weights, origin};
use crate::linalg::{Cholesky, tabulate};
use crate::linear::logistic::{self, Intercept, LocalLoss, LogisticLoss, Outcome, Parametrization};
use crate::simd::vector::{dot_product, scale};
use crate::{Context, Data, Matrix, Result};

/// Columns are collinear if the Hessian, scaled to a unit diagonal, has an eigenvalue below this.
/// Its inverse would have under four digits.
const MIN_EIGENVALUE: f64 = 1e-12;

/// Summarises a `model` that unpenalised logistic regression fitted to `x` and `labels`. A row's
/// weight is the number of times that it was seen.
///
/// # Errors
///
/// Fails if the data is not valid or does not match the model, if there are no more rows than
/// coefficients, if the classes are separable or the columns collinear, or if the model is not the
/// optimum for this data. Of the robust covariances, it takes only HC0.
pub fn of_logistic(
    model: FittedModel,
    x: Data,
    labels: &[u32],
    sample_weights: Option<&[f64]>,
    params: Params,
    ctx: Context,
) -> Result<Summary> {
    let Params { confidence, covariance } = params;
    if !matches!(covariance, Covariance::Classical | Covariance::Hc0) {
        return Err(invalid("HC1, HC2 and HC3 are corrections for least squares; use HC0"));
    }

    // Find the optimum to full precision.
    let n_features = x.n_cols();
    let fit_intercept = model.intercepts.is_some();
    let intercept = if fit_intercept { Intercept::Free } else { Intercept::None };
    let params = logistic::Params { l2: 0.0, intercept, tol: 0.0, ..Default::default() };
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
    let hessian = loss.full_hessian(ctx)?;
    let whitening = whitening_matrix(&hessian, &estimated, width, n_features, x.epsilon(), ctx)?;

    // Each class's weights on (x - origin, 1), less those of the first class.
    let origin = &parametrization.origin;
    let centered = tabulate(outputs.len(), n_features + 1, |block, j| {
        let of_class = &weights[j * n_outputs..][..n_outputs];
        if n_outputs > 1 { of_class[block + 1] - of_class[0] } else { of_class[0] }
    })?;
    let rows = sample_weights.positive_rows(x.n_rows());
    let read_gradient = |i: usize, out: &mut [f64]| {
        read_centered(x, i, origin, out);
        expand_to_gradient(&centered, labels[i] as usize, out);
        sample_weights.get(i).sqrt()
    };
    let robust = (covariance == Covariance::Hc0)
        .then(|| robust_factor(whitening.view(), covariance, &rows, read_gradient, ctx))
        .transpose()?;

    let intercepts = fit_intercept.then_some(&refit.intercepts[..]);
    let optimum = FittedModel { coefficients: refit.coefficients.view(), intercepts, ..model };
    let test = TwoSidedTest::new(Normal::standard(), confidence);
    let mut coefficients = Vec::new();
    for (block, output) in outputs.enumerate() {
        ctx.check_interrupt()?;
        let first = block * (n_features + 1);
        let errors_by = |factor| standard_errors(factor, first, origin, fit_intercept);
        let classical_errors = errors_by(&whitening);
        let errors = robust.as_ref().map_or_else(|| classical_errors.clone(), errors_by);

        let fitted = against_baseline(model, output);
        for (j, optimal) in against_baseline(optimum, output).into_iter().enumerate() {
            coefficients.push(test.apply(Estimate {
                fitted: fitted[j],
                optimal,
                standard_error: errors[j],
                classical_error: classical_errors[j],
                rounding: model.rounding(optimal),
            })?);
        }
    }

    let null = null_log_likelihood(labels, sample_weights, n_outputs.max(2));
    Ok(Summary {
        log_likelihood,
        degrees_of_freedom: freedom,
        r_squared: vec![1.0 - log_likelihood / null],
        adjusted_r_squared: vec![1.0 - (log_likelihood - coefficients.len() as f64) / null],
        n_observations: sample_weights.total(x.n_rows()),
        coefficients,
        interval_model: (n_outputs == 1).then(|| IntervalModel {
            origin: origin.clone(),
            coefficients: centered,
            factors: vec![robust.unwrap_or(whitening)],
            scales: vec![1.0],
            noise: None,
            critical_value: test.critical_value,
        }),
    })
}

/// The log-likelihood of predicting the class frequencies for every row.
fn null_log_likelihood(labels: &[u32], weights: Weights, n_classes: usize) -> f64 {
    let mut counts = vec![0.0; n_classes];
    for (i, &label) in labels.iter().enumerate() {
        counts[label as usize] += weights.get(i);
    }
    let total: f64 = counts.iter().sum();
    counts.iter().filter(|&&count| count > 0.0).map(|count| count * (count / total).ln()).sum()
}

/// Replaces the row at the start of `out` with the gradient of its log-likelihood, which has a
/// block for each class after the first. `weights` has a row for each of those.
fn expand_to_gradient(weights: &Matrix<f64>, label: usize, out: &mut [f64]) {
    let width = weights.n_cols();
    let scores = Vec::from_iter(weights.view().rows().map(|row| dot_product(row, &out[..width])));
    let largest = scores.iter().copied().fold(0.0, f64::max);
    let odds = |score: f64| (score - largest).exp();
    let total = odds(0.0) + scores.iter().copied().map(odds).sum::<f64>();

    // The first block holds the row, so it is scaled last.
    for (block, &score) in scores.iter().enumerate().rev() {
        out.copy_within(..width, block * width);
        let residual = f64::from(label == block + 1) - odds(score) / total;
        scale(residual, &mut out[block * width..][..width]);
    }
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

/// The W whose Wᵀ W is the inverse of the `estimated` rows and columns of a Hessian, from its
/// `upper` triangle. Fails if they are collinear, to within the rounding of data of this `epsilon`.
///
/// Each class has `width` estimated weights. In W it has a column for each feature, and one for
/// the constant, which is zero if there is no intercept.
fn whitening_matrix(
    upper: &Matrix<f64>,
    estimated: &[usize],
    width: usize,
    n_features: usize,
    epsilon: f64,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let side = estimated.len();
    let entry = |a: usize, b: usize| {
        upper.row(estimated[a].min(estimated[b]))[estimated[a].max(estimated[b])]
    };
    let scales: Vec<f64> = (0..side).map(|a| entry(a, a).sqrt().recip()).collect();
    let scaled = tabulate(side, side, |a, b| entry(a, b) * scales[a] * scales[b])?;
    let floor = MIN_EIGENVALUE.max(64.0 * epsilon.powi(2));
    let cholesky = Cholesky::new(scaled, ctx)?.filter(|factor| factor.min_eigenvalue() > floor);
    let cholesky = cholesky.ok_or_else(collinear)?;

    let mut whitening = tabulate(side, side / width * (n_features + 1), |_, _| 0.0)?;
    for (index, &scale) in scales.iter().enumerate() {
        ctx.check_interrupt()?;
        let mut solved = vec![0.0; side];
        solved[index] = scale;
        cholesky.solve_transposed_factor(&mut solved);
        let column = index / width * (n_features + 1) + index % width;
        whitening.chunks_mut(1).zip(solved).for_each(|(row, value)| row[column] = value);
    }
    Ok(whitening)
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
            of_logistic(
                model,
                x,
                &[0, 1, 0, 1],
                Some(&counts),
                Params::default(),
                Context::default(),
            )
        };

        let summary = summarize(-16f64.ln()).unwrap();
        let variances: Vec<f64> =
            summary.coefficients.iter().map(|row| row.standard_error.powi(2)).collect();
        assert_close(&variances, &[0.15, 0.375], 1e-9);
        assert!(summarize(-2.0).is_err());
    }
}
