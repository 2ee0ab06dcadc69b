//! Confidence and prediction intervals for new rows.
//!
//! A row x is written as u = (x - origin, 1), about an origin inside the training data, so that an
//! offset cancels before anything is multiplied. Its score is β·u. If the covariance of β is Fᵀ F,
//! the score has the standard error ‖F u‖, which costs O(d²) a row.

use crate::data::Weights;
use crate::error::{check_overflow, require_size};
use crate::linalg::{matmul, tabulate};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{dot_product, l2_norm};
use crate::{Context, Data, Matrix, Result, memory};

/// The coefficients of a fit and their covariance, from which it gives intervals for new rows.
#[derive(Debug, Clone, PartialEq)]
pub struct IntervalModel {
    /// What is subtracted from each row.
    pub origin: Vec<f64>,
    /// A row for each target: the coefficients of the features, and then the score at the origin.
    pub coefficients: Matrix<f64>,
    /// The factor F of each target's covariance, or a single one that they all share.
    pub factors: Vec<Matrix<f64>>,
    /// For each target, what its factor is multiplied by.
    pub scales: Vec<f64>,
    /// For each target of least squares, the standard deviation of the noise in a row of weight 1.
    /// With `None`, the scores are log-odds.
    pub noise: Option<Vec<f64>>,
    /// Half the width of an interval, in standard errors.
    pub critical_value: f64,
}

/// What is known of one target at one new row.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Prediction {
    /// The estimated mean of the target, or the probability of the second class.
    pub mean: f64,
    /// The standard error of that estimate.
    pub standard_error: f64,
    /// The interval for the true mean or probability.
    pub confidence_interval: [f64; 2],
    /// The interval for one new observation. For a class it is from 0 to 1.
    pub prediction_interval: [f64; 2],
}

impl IntervalModel {
    /// The prediction of each target for each row in turn. A row's weight is the inverse of its
    /// variance, on the scale of the weights of the fit.
    ///
    /// # Errors
    ///
    /// Fails if `x` or the weights are not valid, or the shapes of the fields disagree.
    pub fn predict(
        &self,
        x: Data,
        sample_weights: Option<&[f64]>,
        ctx: Context,
    ) -> Result<Vec<Prediction>> {
        self.check()?;
        x.check_queries(self.origin.len(), ctx)?;
        let weights = Weights::allowing_all_zero(sample_weights, x.n_rows())?;
        let n_targets = self.scales.len();
        let width = self.origin.len() + 1;

        let len = x.n_rows().saturating_mul(n_targets);
        let mut predictions = memory::filled(Prediction::default(), len)?;
        let row_work = width * (width * self.factors.len() + n_targets);
        let task_rows = rows_per_task(row_work);
        let tasks =
            chunks(x.n_rows(), task_rows).zip(predictions.chunks_mut(task_rows * n_targets));
        ctx.for_work(x.n_rows() * row_work).for_each(tasks, |(rows, out)| {
            let mut design = tabulate(rows.len(), width, |_, _| 0.0)?;
            for (i, row) in rows.clone().zip(design.chunks_mut(1)) {
                read_centered(x, i, &self.origin, row);
            }
            let errors = self.factors.iter().map(|factor| norms(factor, &design, ctx.serial()));
            let errors = memory::try_collect(errors)?;

            for (position, out) in out.chunks_mut(n_targets).enumerate() {
                let weight = weights.get(rows.start + position);
                for (target, out) in out.iter_mut().enumerate() {
                    let score = dot_product(design.row(position), self.coefficients.row(target));
                    let error = self.scales[target] * errors[target % errors.len()][position];
                    check_overflow("A prediction", &[score, error])?;
                    *out = self.prediction(target, score, error, weight);
                }
            }
            Ok(())
        })?;
        Ok(predictions)
    }

    /// From a `score` and its standard `error`.
    fn prediction(&self, target: usize, score: f64, error: f64, weight: f64) -> Prediction {
        let around =
            |error: f64| [-1.0, 1.0].map(|side| score + side * self.critical_value * error);
        let expit = |log_odds: f64| (1.0 + (-log_odds).exp()).recip();
        match &self.noise {
            Some(noise) => Prediction {
                mean: score,
                standard_error: error,
                confidence_interval: around(error),
                prediction_interval: around(error.hypot(noise[target] / weight.sqrt())),
            },
            None => Prediction {
                mean: expit(score),
                standard_error: expit(score) * expit(-score) * error,
                confidence_interval: around(error).map(expit),
                prediction_interval: [0.0, 1.0],
            },
        }
    }

    fn check(&self) -> Result<()> {
        let n_targets = self.coefficients.n_rows().max(1);
        let n_factors = if self.factors.len() == 1 { 1 } else { n_targets };
        require_size("the number of targets", self.coefficients.n_rows(), n_targets)?;
        require_size("the number of factors", self.factors.len(), n_factors)?;
        for list in self.noise.iter().chain([&self.scales]) {
            require_size("the number of scales", list.len(), n_targets)?;
        }
        for matrix in self.factors.iter().chain([&self.coefficients]) {
            require_size("the number of coefficients", matrix.n_cols(), self.origin.len() + 1)?;
        }
        Ok(())
    }
}

/// ‖F u‖ for each row u of the `design`.
fn norms(factor: &Matrix<f64>, design: &Matrix<f64>, ctx: Context) -> Result<Vec<f64>> {
    let products = matmul(design.view().strided(), factor.view().strided().transposed(), ctx)?;
    memory::collect((0..products.n_rows()).map(|i| l2_norm(products.row(i))))
}

/// Writes row `i` of `x` less the `origin` to `out`, and then a 1.
pub(super) fn read_centered(x: Data, i: usize, origin: &[f64], out: &mut [f64]) {
    x.read_row(i, &mut out[..origin.len()]);
    out.iter_mut().zip(origin).for_each(|(value, origin)| *value -= origin);
    out[origin.len()] = 1.0;
}

/// The standard errors of any intercept and then of the features. Their columns of the covariance
/// `factor` start at `first`.
pub(super) fn standard_errors(
    factor: &Matrix<f64>,
    first: usize,
    origin: &[f64],
    fit_intercept: bool,
) -> Vec<f64> {
    // The intercept is the score of a row of zeros.
    let constant = first + origin.len();
    let at_zero = |row: &[f64]| row[constant] - dot_product(&row[first..constant], origin);
    let of_intercept = || l2_norm(&Vec::from_iter(factor.view().rows().map(at_zero)));
    let of_features = (first..constant).map(|j| l2_norm(&factor.view().column(j)));
    fit_intercept.then(of_intercept).into_iter().chain(of_features).collect()
}
