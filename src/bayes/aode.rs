//! Averaged one-dependence estimators (Webb, Boughton and Wang, 2005), for categorical features.
//!
//! Each feature in turn is a *parent*, on which all the others may depend:
//!
//! ```text
//! P(class, x) = the mean over parents i of  P(class) P(xᵢ | class) Πⱼ P(xⱼ | class, xᵢ)
//! ```
//!
//! A feature is a parent only if the row's category of it is common enough, and a row with no
//! parent gets naive Bayes. Categories are as in [`categorical`](super::categorical).
//!
//! With k classes, and L categories in all d features, the model holds k L² values. A row costs
//! O(d²) to fit, and O(k d²) to predict.

use std::ops::Range;

use super::categories::{Categories, require_dense};
use super::labels::Labels;
use super::prediction::{impl_predictions, joint_from_likelihoods};
use super::{Prior, smoothing};
use crate::error::require_size;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Data, Matrix, MatrixView, Result};

/// Roughly what a logarithm or an exponential costs, in multiply-adds.
const LOG_WORK: usize = 16;

/// The parameters of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The pseudo-count that is added to every count: finite and non-negative. The default is 1.
    pub alpha: f64,
    /// The training weight that a category needs to be a parent: finite and non-negative. The
    /// default is 1.
    pub min_parent_count: f64,
    /// The probabilities of the classes. The default is their fractions of the training weight.
    pub prior: Prior,
}

impl Default for Params {
    fn default() -> Self {
        Self { alpha: 1.0, min_parent_count: 1.0, prior: Prior::default() }
    }
}

/// A fitted AODE classifier.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    categories: Categories,
    conditionals: Conditionals,
    log_priors: Vec<f64>,
}

/// Fits a distribution for each class and feature, given each category of every other feature.
///
/// Besides the [common errors](super), it fails if `x` is sparse, if a parameter is out of range,
/// or if the table of pairs of categories does not fit in memory.
///
/// It can learn an exclusive or, which naive Bayes cannot:
///
/// ```
/// use mlrs::bayes::aode::{self, Params};
/// use mlrs::{Context, MatrixView};
///
/// let ctx = Context::default();
/// let x = MatrixView::new(&[0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], 4, 2)?;
/// let model = aode::fit(x.into(), &[0, 1, 1, 0], None, &Params::default(), ctx)?;
///
/// let query = MatrixView::new(&[1.0, 0.0], 1, 2)?;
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
    let Params { alpha, min_parent_count, .. } = *params;
    smoothing::require_non_negative("alpha", alpha)?;
    smoothing::require_non_negative("min_parent_count", min_parent_count)?;
    let labels = Labels::new(x, labels, weights)?;
    let log_priors = params.prior.log_probabilities(&labels.class_totals)?;

    let categories = Categories::find(x, labels.weights, ctx)?;
    let pairs = statistics(x, &labels, &categories, ctx)?;
    let conditionals =
        conditionals(pairs.view(), &categories, labels.n_classes(), alpha, min_parent_count, ctx)?;
    Ok(Model { categories, conditionals, log_priors })
}

impl Model {
    /// ln P(class, row), with a column for each class.
    ///
    /// Fails if `x` is sparse, or has the wrong number of features or an infinite value.
    pub fn predict_joint_log_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        let Conditionals { log_probs, is_parent } = &self.conditionals;
        joint_log_proba(x, &self.categories, log_probs.view(), is_parent, &self.log_priors, ctx)
    }
}

impl_predictions!(Model);

/// A borrowed table of pairs. It has a row for each category a, and in that row a value for each
/// category b and class, with the classes adjacent.
#[derive(Clone, Copy)]
struct PairTable<'a> {
    values: MatrixView<'a, f64>,
    n_classes: usize,
}

impl<'a> PairTable<'a> {
    fn new(values: MatrixView<'a, f64>, n_categories: usize, n_classes: usize) -> Result<Self> {
        require_size("the height of the table of pairs", values.n_rows(), n_categories)?;
        require_size("the width of the table of pairs", values.n_cols(), n_categories * n_classes)?;
        Ok(Self { values, n_classes })
    }

    #[inline(always)]
    fn get(self, a: usize, b: usize, class: usize) -> f64 {
        self.values.row(a)[b * self.n_classes + class]
    }
}

/// The [`PairTable`] of the weight of each class's rows that have both a and b. Only the entries
/// with a ≤ b are filled.
pub(crate) fn statistics(
    x: Data,
    labels: &Labels,
    categories: &Categories,
    ctx: Context,
) -> Result<Matrix<f64>> {
    require_size("the number of features of X", x.n_cols(), categories.n_features())?;
    let n_classes = labels.n_classes();
    let n_categories = categories.len();
    let width = n_categories.saturating_mul(n_classes);
    let add = |present: &mut Vec<usize>, rows: Range<usize>, sums: &mut [f64]| {
        for i in rows {
            present.clear();
            categories.for_each_in_row(x, i, |category| present.push(category));
            let weight = labels.weights.get(i);
            for (position, &a) in present.iter().enumerate() {
                let sums = &mut sums[a * width + labels.class(i)..];
                present[position..].iter().for_each(|&b| sums[b * n_classes] += weight);
            }
        }
        Ok(())
    };

    let row_work = x.n_cols().pow(2);
    let batch_rows = rows_per_task(row_work);
    let batches = chunks(x.n_rows(), batch_rows);
    let sums = ctx.sum(batches, batch_rows * row_work, n_categories.saturating_mul(width), add)?;
    Matrix::new(sums, n_categories, width)
}

/// The parameters of the one-dependence estimators.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Conditionals {
    /// The [`PairTable`] of ln P(b | class, a). Where b is a, it has ln P(a | class).
    pub log_probs: Matrix<f64>,
    /// Whether each category has the weight that a parent needs.
    pub is_parent: Vec<bool>,
}

/// The smoothed probabilities that follow from the [`statistics`].
pub(crate) fn conditionals(
    pairs: MatrixView<f64>,
    categories: &Categories,
    n_classes: usize,
    alpha: f64,
    min_parent_count: f64,
    ctx: Context,
) -> Result<Conditionals> {
    let n_categories = categories.len();
    let pairs = PairTable::new(pairs, n_categories, n_classes)?;
    let count = |a: usize, b: usize, class: usize| pairs.get(a.min(b), a.max(b), class);

    let width = n_categories * n_classes;
    let what = "The table of pairs of categories";
    let mut log_probs = Matrix::zeros(n_categories, width, what, "Use CategoricalNB.")?;
    let ctx = ctx.for_work(LOG_WORK * n_categories * width);
    ctx.for_each(log_probs.chunks_mut(1).enumerate(), |(parent, out)| {
        for feature in 0..categories.n_features() {
            let children = categories.indices(feature);
            // The parent's own feature depends on the class alone.
            let is_own_feature = children.contains(&parent);
            let counts = Matrix::from_fn(n_classes, children.len(), |class, offset| {
                let child = children.start + offset;
                count(if is_own_feature { child } else { parent }, child, class)
            });
            let by_class = smoothing::log_probabilities(counts.view(), &[alpha], ctx.serial())?;
            let out = &mut out[children.start * n_classes..children.end * n_classes];
            out.copy_from_slice(by_class.view().transposed().values());
        }
        Ok(())
    })?;

    let total_weight = |a: usize| (0..n_classes).map(|class| count(a, a, class)).sum::<f64>();
    let is_parent = (0..n_categories).map(|a| total_weight(a) >= min_parent_count).collect();
    Ok(Conditionals { log_probs, is_parent })
}

/// ln P(class, row), from the fields of [`Conditionals`].
pub(crate) fn joint_log_proba(
    x: Data,
    categories: &Categories,
    log_probs: MatrixView<f64>,
    is_parent: &[bool],
    log_priors: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n_classes = log_priors.len();
    require_dense(x)?;
    let log_probs = PairTable::new(log_probs, categories.len(), n_classes)?;
    require_size("the length of the list of parents", is_parent.len(), categories.len())?;

    let likelihood = Likelihood { categories, log_probs, is_parent };
    let add = |scratch: &mut RowScratch, rows: Range<usize>, out: &mut [f64]| {
        vectorized!(_simd => likelihood.add_to(x, rows, scratch, out));
    };
    let row_work = n_classes * x.n_cols() * (x.n_cols() + LOG_WORK);
    joint_from_likelihoods(x, categories.n_features(), log_priors, row_work, add, ctx)
}

/// What is needed to compute P(row | class).
struct Likelihood<'a> {
    categories: &'a Categories,
    log_probs: PairTable<'a>,
    is_parent: &'a [bool],
}

#[derive(Default)]
struct RowScratch {
    /// The indices of the row's categories.
    present: Vec<usize>,
    /// ln P(row | class) by each parent's estimator, with the classes adjacent.
    estimates: Vec<f64>,
}

impl Likelihood<'_> {
    /// Adds ln P(row | class) for `rows` to `out`.
    #[inline(always)]
    fn add_to(&self, x: Data, rows: Range<usize>, scratch: &mut RowScratch, out: &mut [f64]) {
        let Self { categories, log_probs, is_parent } = *self;
        let RowScratch { present, estimates } = scratch;
        let n_classes = log_probs.n_classes;
        for (i, out) in rows.zip(out.chunks_exact_mut(n_classes)) {
            present.clear();
            categories.for_each_in_row(x, i, |category| present.push(category));

            estimates.clear();
            for &parent in present.iter().filter(|&&category| is_parent[category]) {
                let one_dependence = |class| -> f64 {
                    present.iter().map(|&child| log_probs.get(parent, child, class)).sum()
                };
                estimates.extend((0..n_classes).map(one_dependence));
            }
            if estimates.is_empty() {
                let naive_bayes =
                    |class| -> f64 { present.iter().map(|&a| log_probs.get(a, a, class)).sum() };
                estimates.extend((0..n_classes).map(naive_bayes));
            }

            for (class, out) in out.iter_mut().enumerate() {
                *out += log_mean_exp(estimates[class..].iter().step_by(n_classes).copied());
            }
        }
    }
}

/// The logarithm of the mean of the exponentials of `logs`, computed without underflow.
#[inline(always)]
fn log_mean_exp(logs: impl ExactSizeIterator<Item = f64> + Clone) -> f64 {
    let count = logs.len() as f64;
    let max = logs.clone().fold(f64::NEG_INFINITY, f64::max);
    if !max.is_finite() {
        return max;
    }
    let mean = logs.map(|log| (log - max).exp()).sum::<f64>() / count;
    max + mean.ln()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bayes::tests::Case;
    use crate::testing::Hazard;

    /// P(row `i` | class), with a `parent` feature and its value, or else by naive Bayes.
    fn estimate(case: &Case, i: usize, class: usize, parent: Option<(usize, f64)>) -> f64 {
        let factor = |(j, value): (usize, f64)| {
            let condition = parent.filter(|&(feature, _)| feature != j);
            let holds =
                |row: &[f64]| condition.is_none_or(|(feature, given)| row[feature] == given);
            case.probability(class, j, value, holds)
        };
        case.known(i).into_iter().map(factor).product()
    }

    #[test]
    fn the_joint_agrees_with_the_textbook_formula() {
        // With the second minimum, no row has a parent.
        for min_parent_count in [8.0, 1e9] {
            for case in Case::with_and_without_missing(Hazard::Ties, 3, |value| value) {
                let log_likelihood = |i: usize, class: usize| {
                    let mut parents = case.known(i);
                    parents.retain(|&(j, value)| {
                        case.weight_where(|_, row| row[j] == value) >= min_parent_count
                    });
                    if parents.is_empty() {
                        return estimate(&case, i, class, None).ln();
                    }
                    let estimates = parents.iter().map(|&p| estimate(&case, i, class, Some(p)));
                    (estimates.sum::<f64>() / parents.len() as f64).ln()
                };
                let params = Params { min_parent_count, ..Params::default() };
                case.check_dense(log_likelihood, |x, ctx| {
                    let model = fit(x, &case.labels, Some(&case.weights), &params, ctx)?;
                    model.predict_joint_log_proba(x, ctx)
                });
            }
        }
    }
}
