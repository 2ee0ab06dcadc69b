//! What the summaries of all models share: their types, their checks, and the step from an estimate
//! and its standard error to a test and an interval.

use statrs::distribution::{Continuous, ContinuousCDF};

use super::intervals::IntervalModel;
use crate::error::{require, require_size};
use crate::{Error, MatrixView, Result};

/// How many standard errors a coefficient may be from the optimum, and still count as fitted. So
/// small a difference changes no conclusion.
const MAX_DISTANCE: f64 = 0.05;

/// Newton's method for a quantile takes this many steps. On the heaviest tail each one doubles the
/// estimate, so that is enough for any confidence that `f64` can tell from 1.
const QUANTILE_STEPS: usize = 100;

/// How the covariance of the coefficients is estimated. All but the first are sandwich estimates,
/// which hold even if the variance of the noise differs from row to row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Covariance {
    /// From the model's own assumption about the noise.
    Classical,
    /// From the squared residuals.
    Hc0,
    /// HC0 times n / (n - p), for n rows and p coefficients.
    Hc1,
    /// From each squared residual over 1 - h, where h is the row's leverage.
    Hc2,
    /// From each squared residual over (1 - h)².
    Hc3,
}

/// The settings of a summary.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params {
    /// The level of the intervals, between 0 and 1. The default is 0.95.
    pub confidence: f64,
    /// The default is [`Covariance::Classical`].
    pub covariance: Covariance,
}

impl Default for Params {
    fn default() -> Self {
        Self { confidence: 0.95, covariance: Covariance::Classical }
    }
}

/// The coefficients of a fitted linear model.
#[derive(Debug, Clone, Copy)]
pub struct FittedModel<'a> {
    /// A row for each target or class, as the model has them.
    pub coefficients: MatrixView<'a, f64>,
    /// One for each row of weights, if they were fitted.
    pub intercepts: Option<&'a [f64]>,
    /// The machine epsilon of the type in which the model keeps them.
    pub epsilon: f64,
}

/// One row of a [`Summary`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Coefficient {
    /// Its value at the optimum.
    pub estimate: f64,
    /// The standard deviation of that estimate.
    pub standard_error: f64,
    /// The estimate over its standard error: t or z.
    pub statistic: f64,
    /// The two-sided p-value of the hypothesis that the coefficient is zero.
    pub p_value: f64,
    /// The ends of its confidence interval.
    pub interval: [f64; 2],
}

/// The table of a fit's coefficients.
#[derive(Debug, Clone, PartialEq)]
pub struct Summary {
    /// For each target, or each class against the first: any intercept, and then the features.
    pub coefficients: Vec<Coefficient>,
    /// Summed over the targets.
    pub log_likelihood: f64,
    /// The number of rows that have weight, less that of the coefficients estimated from them.
    pub degrees_of_freedom: usize,
    /// The R² of each target, or McFadden's for the whole of a logistic regression.
    pub r_squared: Vec<f64>,
    /// The same, adjusted for the number of coefficients.
    pub adjusted_r_squared: Vec<f64>,
    /// The number of rows that have weight, or their total weight where weights are counts.
    pub n_observations: f64,
    /// What gives intervals for new rows. There is none for more than two classes.
    pub interval_model: Option<IntervalModel>,
}

impl Summary {
    /// Akaike's information criterion. The variance of the noise is not counted as a parameter.
    pub fn aic(&self) -> f64 {
        2.0 * (self.coefficients.len() as f64 - self.log_likelihood)
    }

    /// The Bayesian information criterion, with the same count of parameters.
    pub fn bic(&self) -> f64 {
        self.n_observations.ln() * self.coefficients.len() as f64 - 2.0 * self.log_likelihood
    }
}

impl FittedModel<'_> {
    /// Checks the shape of the model, and the `confidence`.
    pub(super) fn check(&self, n_outputs: usize, n_features: usize, confidence: f64) -> Result<()> {
        require(0.0 < confidence && confidence < 1.0, "confidence", "between 0 and 1", confidence)?;
        require_size("the number of rows of coef_", self.coefficients.n_rows(), n_outputs)?;
        require_size("the number of features of X", n_features, self.coefficients.n_cols())?;
        let n_intercepts = self.intercepts.map_or(n_outputs, <[f64]>::len);
        require_size("the length of intercept_", n_intercepts, n_outputs)
    }

    /// The coefficients of one output, with any intercept first.
    pub(super) fn coefficients(&self, output: usize) -> Vec<f64> {
        let intercept = self.intercepts.map(|intercepts| intercepts[output]);
        intercept.into_iter().chain(self.coefficients.row(output).iter().copied()).collect()
    }

    /// How far a few roundings to the model's type can move a coefficient of this `value`.
    pub(super) fn rounding(&self, value: f64) -> f64 {
        8.0 * self.epsilon * value.abs()
    }
}

pub(super) fn invalid(why: impl std::fmt::Display) -> Error {
    Error::Input(format!("Standard errors would be invalid: {why}."))
}

pub(super) fn collinear() -> Error {
    invalid(
        "the columns are collinear, so the coefficients are not unique; \
        drop a redundant column, such as one level of each category",
    )
}

pub(super) fn degrees_of_freedom(n_rows: usize, n_coefficients: usize) -> Result<usize> {
    if n_rows <= n_coefficients {
        return Err(invalid(format!(
            "{n_rows} rows are too few for {n_coefficients} coefficients"
        )));
    }
    Ok(n_rows - n_coefficients)
}

/// What a model's own method finds of one coefficient.
pub(super) struct Estimate {
    /// The value in the model that is being summarised.
    pub fitted: f64,
    /// The value at the optimum.
    pub optimal: f64,
    pub standard_error: f64,
    /// The classical standard error, which is the unit of the distance from the optimum.
    pub classical_error: f64,
    /// How far apart rounding alone could put those two values.
    pub rounding: f64,
}

/// A two-sided test, whose statistic has this distribution if a coefficient is zero.
pub(super) struct TwoSidedTest<D> {
    distribution: D,
    /// Half the width of a confidence interval, in standard errors.
    pub critical_value: f64,
}

impl<D: ContinuousCDF<f64, f64> + Continuous<f64, f64>> TwoSidedTest<D> {
    pub fn new(distribution: D, confidence: f64) -> Self {
        // Newton's method from below finds the quantile, since statrs's own loses digits when there
        // are many degrees of freedom.
        let tail = 0.5 * (1.0 - confidence);
        let mut quantile = 0.0;
        for _ in 0..QUANTILE_STEPS {
            quantile += (distribution.sf(quantile) - tail) / distribution.pdf(quantile);
        }
        Self { distribution, critical_value: quantile }
    }

    /// Fails unless the fitted value is at the optimum.
    pub fn apply(&self, estimate: Estimate) -> Result<Coefficient> {
        let Estimate { fitted, optimal, standard_error, classical_error, rounding } = estimate;
        if !standard_error.is_finite() {
            return Err(Error::Overflow { what: "A standard error" });
        }
        if (fitted - optimal).abs() > MAX_DISTANCE * classical_error + rounding {
            return Err(invalid(
                "the model is not the optimum for this X, y and sample_weight; \
                pass those that it was fitted to, and let the fit converge",
            ));
        }

        let statistic = if optimal == 0.0 { 0.0 } else { optimal / standard_error };
        let p_value =
            if statistic.is_finite() { 2.0 * self.distribution.sf(statistic.abs()) } else { 0.0 };
        let half_width = self.critical_value * standard_error;
        let interval = [optimal - half_width, optimal + half_width];
        Ok(Coefficient { estimate: optimal, standard_error, statistic, p_value, interval })
    }
}
