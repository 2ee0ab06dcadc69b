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
use std::sync::atomic::{AtomicBool, Ordering};

use super::Prior;
use super::counts::{self, Event};
use super::labels::Labels;
use super::prediction::impl_predictions;
use super::smoothing::{self, Alphas};
use crate::data::{Row, typed};
use crate::error::require_size;
use crate::simd::math::ln_in_place;
use crate::simd::{vector, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Result};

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
    let feature_log_prob =
        log_probabilities(sums.view(), &labels.class_totals, &[params.alpha], ctx)?;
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

/// For each feature, the weight of the rows in which it is present, in a row for each class. If any
/// value is missing, as many rows follow with the weight of the rows in which it is missing.
pub(crate) fn statistics(
    x: Data,
    labels: &Labels,
    event: Event,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let has_missing = AtomicBool::new(false);
    let add_present = |rows: Range<usize>, sums: &mut [f64]| {
        if event.check(x.into(), rows.clone())? {
            has_missing.store(true, Ordering::Relaxed);
        }
        add_rows(x, rows, labels, |value| event.occurrences(value), sums);
        Ok(())
    };
    let mut sums = counts::sum_batches(x.into(), labels.n_classes(), add_present, ctx)?;

    if has_missing.into_inner() {
        let add_missing = |rows: Range<usize>, sums: &mut [f64]| {
            add_rows(x, rows, labels, |value| u8::from(value.is_nan()).into(), sums);
            Ok(())
        };
        sums.extend(counts::sum_batches(x.into(), labels.n_classes(), add_missing, ctx)?.values());
    }
    Ok(sums)
}

/// Adds the weighted `count` of each value of some rows to the `sums` of its class. The count of a
/// zero must be zero.
fn add_rows(
    x: Data,
    rows: Range<usize>,
    labels: &Labels,
    count: impl Fn(f64) -> f64,
    sums: &mut [f64],
) {
    let n_features = x.n_cols();
    typed!(x, x => vectorized!(_simd => for i in rows {
        let class_sums = &mut sums[labels.class(i) * n_features..];
        add_row(x.row(i), labels.weights.get(i), &count, class_sums);
    }));
}

#[inline(always)]
fn add_row<T: Float>(row: Row<T>, weight: f64, count: &impl Fn(f64) -> f64, sums: &mut [f64]) {
    match row {
        Row::Dense(values) => {
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum += weight * count(value.f64());
            }
        }
        Row::Sparse(..) => row.for_each(|j, value| sums[j] += weight * count(value)),
    }
}

/// ln P(a feature is present | class), from the [`statistics`].
pub(crate) fn log_probabilities(
    sums: MatrixView<f64>,
    class_totals: &[f64],
    alphas: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n_classes = class_totals.len();
    let has_missing = sums.n_rows() > n_classes;
    if sums.n_rows() != n_classes {
        require_size("the number of rows of counts", sums.n_rows(), 2 * n_classes)?;
    }
    let alphas = Alphas::new(alphas, sums.n_cols())?;
    let write = |class: usize, features: Range<usize>, out: &mut [f64]| {
        let mut observed = [class_totals[class]; smoothing::TILE_VALUES];
        let observed = &mut observed[..out.len()];
        if has_missing {
            vector::add_scaled(observed, -1.0, &sums.row(n_classes + class)[features.clone()]);
        }
        out.copy_from_slice(&sums.row(class)[features.clone()]);
        vectorized!(_simd => {
            alphas.add_to(observed, features.start, 2.0);
            alphas.add_to(out, features.start, 1.0);
            divide_into_probabilities(out, observed);
        });
        ln_in_place(out);
    };
    let mut logs = smoothing::table_of_classes(n_classes, sums.n_cols())?;
    smoothing::for_each_tile(&mut logs, write, ctx)?;
    Ok(logs)
}

#[inline(always)]
fn divide_into_probabilities(present: &mut [f64], observed: &[f64]) {
    for (present, observed) in present.iter_mut().zip(observed) {
        let ratio = *present / observed;
        // With no observation and no smoothing, the ratio is 0 / 0.
        *present = if ratio.is_nan() { 0.5 } else { ratio.clamp(0.0, 1.0) };
    }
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
