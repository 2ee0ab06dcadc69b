//! Bernoulli naive Bayes (McCallum and Nigam, 1998), for features that are present or absent.
//!
//! Unlike the multinomial model, it takes the absence of a feature as evidence too:
//!
//! ```text
//! ln P(row | class) = Σⱼ xⱼ ln pⱼ + (1 - xⱼ) ln(1 - pⱼ)        pⱼ = (Nⱼ + alpha) / (N + 2 alpha)
//! ```
//!
//! where Nⱼ is the weight of the class's rows that have feature j, and N that of its rows in which
//! the feature is not missing. A fit is one pass over the stored values.

use std::ops::Range;

use super::counts::{self, Event};
use super::labels::Labels;
use super::prediction::impl_predictions;
use super::{Prior, smoothing};
use crate::data::{Row, typed};
use crate::error::require_size;
use crate::simd::vectorized;
use crate::{Context, Data, Float, Matrix, MatrixView, Result, Rows};

/// The parameters of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The pseudo-count that is added to every count: finite and non-negative. The default is 1.
    pub alpha: f64,
    /// A feature is present if its value is above this threshold, which is finite and non-negative.
    /// With `None`, each value must be 0, 1 or a probability. The default is `Some(0.0)`.
    pub binarize: Option<f64>,
    /// The probabilities of the classes. The default is their fractions of the training weight.
    pub prior: Prior,
}

impl Default for Params {
    fn default() -> Self {
        Self { alpha: 1.0, binarize: Some(0.0), prior: Prior::default() }
    }
}

/// A fitted Bernoulli naive Bayes classifier.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    event: Event,
    feature_log_prob: Matrix<f64>,
    log_priors: Vec<f64>,
}

/// Fits the probability that each feature is present in each class.
///
/// Besides the [common errors](super), it fails if a parameter is out of range, or if `binarize` is
/// `None` and a value is not between 0 and 1.
///
/// ```
/// use mlrs::bayes::bernoulli::{self, Params};
/// use mlrs::{Context, MatrixView};
///
/// let ctx = Context::default();
/// let x = MatrixView::new(&[1.0, 0.0, 1.0, 0.0, 0.0, 1.0], 3, 2)?;
/// let model = bernoulli::fit(x.into(), &[0, 0, 1], None, &Params::default(), ctx)?;
///
/// let query = MatrixView::new(&[0.0, 1.0], 1, 2)?;
/// assert_eq!(model.predict(query.into(), ctx)?, [1]);
/// # Ok::<(), mlrs::Error>(())
/// ```
pub fn fit(
    x: Data,
    labels: &[u32],
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    smoothing::require_non_negative("alpha", params.alpha)?;
    smoothing::require_non_negative("binarize", params.binarize.unwrap_or(0.0))?;
    let event = params.binarize.map_or(Event::Binary, Event::Above);
    let labels = Labels::new(x, labels, weights)?;
    let log_priors = params.prior.log_probabilities(&labels.class_totals)?;

    let sums = statistics(x, &labels, event, ctx)?;
    let feature_log_prob = log_probabilities(sums.view(), &labels.class_totals, &[params.alpha])?;
    Ok(Model { event, feature_log_prob, log_priors })
}

impl Model {
    /// ln p, with a row for each class and a column for each feature.
    pub fn feature_log_prob(&self) -> MatrixView<'_, f64> {
        self.feature_log_prob.view()
    }

    /// ln P(class, row), with a column for each class.
    ///
    /// Fails if `x` has the wrong number of features, or a value that [`fit`] would refuse.
    pub fn predict_joint_log_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        counts::joint_log_proba(x, self.event, self.feature_log_prob(), &self.log_priors, ctx)
    }
}

impl_predictions!(Model);

/// For each feature, the weight of the rows in which it is present, in a row for each class. Below
/// those are as many rows again, with the weight of the rows in which it is missing.
pub(crate) fn statistics(
    x: Data,
    labels: &Labels,
    event: Event,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let add = |rows: Range<usize>, sums: &mut [f64]| {
        let has_missing = event.check(x.into(), rows.clone())?;
        let counter = Counter { labels, event, n_features: x.n_cols(), has_missing };
        typed!(x, x => vectorized!(_simd => counter.add_rows(x, rows, sums)));
        Ok(())
    };
    counts::sum_batches(x.into(), 2 * labels.n_classes(), add, ctx)
}

/// Adds one batch of rows to the [`statistics`].
struct Counter<'a> {
    labels: &'a Labels<'a>,
    event: Event,
    n_features: usize,
    has_missing: bool,
}

impl Counter<'_> {
    #[inline(always)]
    fn add_rows<T: Float>(&self, x: Rows<T>, rows: Range<usize>, sums: &mut [f64]) {
        let Self { labels, event, n_features, has_missing } = *self;
        let (present, missing) = sums.split_at_mut(labels.n_classes() * n_features);
        for i in rows {
            let weight = labels.weights.get(i);
            let start = labels.class(i) * n_features;
            match (event, x.row(i)) {
                (Event::Binary, row) if !has_missing => row.add_to(&mut present[start..], weight),
                (Event::Above(threshold), Row::Dense(values)) if !has_missing => {
                    for (sum, value) in present[start..].iter_mut().zip(values) {
                        *sum += if value.f64() > threshold { weight } else { 0.0 };
                    }
                }
                (_, row) => row.for_each(|j, value| {
                    if value.is_nan() {
                        missing[start + j] += weight;
                    } else {
                        present[start + j] += weight * event.occurrences(value);
                    }
                }),
            }
        }
    }
}

/// ln P(a feature is present | class), from the [`statistics`].
pub(crate) fn log_probabilities(
    sums: MatrixView<f64>,
    class_totals: &[f64],
    alphas: &[f64],
) -> Result<Matrix<f64>> {
    let n_classes = class_totals.len();
    require_size("the number of rows of counts", sums.n_rows(), 2 * n_classes)?;
    let alpha = smoothing::alpha_by_column(alphas, sums.n_cols())?;
    let mut out = Matrix::from_fn(n_classes, sums.n_cols(), |class, j| {
        let alpha = alpha(j);
        let present = sums.row(class)[j];
        let observed = class_totals[class] - sums.row(n_classes + class)[j];
        let ratio = (present + alpha) / (observed + 2.0 * alpha);
        // With no observation and no smoothing, the ratio is 0 / 0.
        if ratio.is_nan() { 0.5 } else { ratio.clamp(0.0, 1.0) }
    });
    smoothing::map_runs(out.values_mut(), f64::ln);
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bayes::tests::Case;
    use crate::testing::Hazard;

    #[test]
    fn the_joint_agrees_with_the_textbook_formula() {
        for binarize in [Some(0.25), None] {
            let presence = |v: f64| binarize.map_or(v, |threshold| f64::from(v > threshold));
            let in_unit_interval = |value: f64| (value.abs() / 4.0).min(1.0);
            for case in Case::with_and_without_missing(Hazard::Ties, 11, in_unit_interval) {
                let log_likelihood = |i: usize, class: usize| {
                    let term = |(j, value): (usize, f64)| {
                        let observed = case.class_sum(class, j, |_| 1.0);
                        let p = (case.class_sum(class, j, presence) + 1.0) / (observed + 2.0);
                        presence(value) * p.ln() + (1.0 - presence(value)) * (1.0 - p).ln()
                    };
                    case.present(i).map(term).sum()
                };
                let params = Params { binarize, ..Params::default() };
                case.check_all_layouts(log_likelihood, |x, ctx| {
                    let model = fit(x, &case.labels, Some(&case.weights), &params, ctx)?;
                    model.predict_joint_log_proba(x, ctx)
                });
            }
        }
    }
}
