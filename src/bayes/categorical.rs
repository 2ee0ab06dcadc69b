//! Categorical naive Bayes: within a class, each feature has a distribution over its categories.
//!
//! A feature's categories are the distinct numbers that it has in the training rows of positive
//! weight. At prediction, any other number counts as missing. With Nₜ for the weight of the rows of
//! a class in which a feature is t,
//!
//! ```text
//! P(t | class) = (Nₜ + alpha) / Σₛ (Nₛ + alpha)
//! ```
//!
//! For n rows, d features and k classes, a fit costs O(n d), and the prediction of a row O(k d).

use std::ops::Range;

use super::Prior;
use super::categories::{Categories, require_dense};
use super::labels::Labels;
use super::prediction::{impl_predictions, joint_from_likelihoods};
use super::smoothing::{self, Alphas, Distribution, LOG_WORK};
use crate::error::require_size;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Data, Matrix, MatrixView, Result, memory};

/// Roughly what it costs to find the index of a category, in multiply-adds.
const LOOKUP_WORK: usize = 4;

/// The parameters of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The pseudo-count that is added to every count: finite and non-negative. The default is 1.
    pub alpha: f64,
    /// The probabilities of the classes. The default is their fractions of the training weight.
    pub prior: Prior,
}

impl Default for Params {
    fn default() -> Self {
        Self { alpha: 1.0, prior: Prior::default() }
    }
}

/// A fitted categorical naive Bayes classifier.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    categories: Categories,
    /// For each feature, ln P(category | class), in a row for each class.
    log_probs: Vec<Matrix<f64>>,
    log_priors: Vec<f64>,
}

/// Fits a distribution for each class and feature.
///
/// Besides the [common errors](super), it fails if `x` is sparse or a parameter is out of range.
///
/// ```
/// use mlrs::bayes::categorical::{self, Params};
/// use mlrs::{Context, MatrixView};
///
/// let ctx = Context::default();
/// let x = MatrixView::new(&[7.0, 7.0, 2.0, 2.0], 4, 1)?;
/// let model = categorical::fit(x.into(), &[0, 0, 1, 1], None, &Params::default(), ctx)?;
///
/// let query = MatrixView::new(&[2.0], 1, 1)?;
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
    let labels = Labels::new(x, labels, weights)?;
    let log_priors = params.prior.log_probabilities(&labels.class_totals)?;
    let categories = Categories::find(x, labels.weights, ctx)?;
    let counts = statistics(x, &labels, &categories, ctx)?;
    let log_probs = log_probabilities(counts.view(), &categories, params.alpha, ctx)?;
    Ok(Model { categories, log_probs, log_priors })
}

impl Model {
    /// The categories of each feature, in ascending order.
    pub fn categories(&self) -> impl Iterator<Item = &[f64]> {
        (0..self.categories.n_features()).map(|feature| self.categories.of_feature(feature))
    }

    /// ln P(class, row), with a column for each class.
    ///
    /// Fails if `x` is sparse, or has the wrong number of features or an infinite value.
    pub fn predict_joint_log_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        let log_probs = memory::collect(self.log_probs.iter().map(Matrix::view))?;
        joint_log_proba(x, &self.categories, &log_probs, &self.log_priors, ctx)
    }
}

impl_predictions!(Model);

/// The weight of each category, in a row for each class.
pub(crate) fn statistics(
    x: Data,
    labels: &Labels,
    categories: &Categories,
    ctx: Context,
) -> Result<Matrix<f64>> {
    require_size("the number of features of X", x.n_cols(), categories.n_features())?;
    let n_classes = labels.n_classes();
    let n_categories = categories.len();
    let add = |(): &mut (), rows: Range<usize>, sums: &mut [f64]| {
        for i in rows {
            let class_sums = &mut sums[labels.class(i) * n_categories..];
            let weight = labels.weights.get(i);
            categories.for_each_in_row(x, i, |category| class_sums[category] += weight);
        }
        Ok(())
    };

    let row_work = LOOKUP_WORK * x.n_cols();
    let batch_rows = rows_per_task(row_work);
    let batches = chunks(x.n_rows(), batch_rows);
    let sums = ctx.sum(batches, batch_rows * row_work, n_classes * n_categories, add)?;
    Matrix::new(sums, n_classes, n_categories)
}

/// Turns the [`statistics`] into ln P(category | class), in a matrix for each feature.
pub(crate) fn log_probabilities(
    counts: MatrixView<f64>,
    categories: &Categories,
    alpha: f64,
    ctx: Context,
) -> Result<Vec<Matrix<f64>>> {
    require_size("the number of categories", counts.n_cols(), categories.len())?;
    let alphas = [alpha];
    let alphas = Alphas::new(&alphas, counts.n_cols())?;
    ctx.for_work(LOG_WORK * counts.values().len()).map(0..categories.n_features(), |feature| {
        let indices = categories.indices(feature);
        let mut logs = smoothing::table_of_classes(counts.n_rows(), indices.len())?;
        for class in 0..counts.n_rows() {
            let own = &counts.row(class)[indices.clone()];
            Distribution::of(own, alphas)?.write_logs(own, logs.row_mut(class));
        }
        Ok(logs)
    })
}

/// ln P(class, row), from each feature's ln P(category | class) in a row for each class.
pub(crate) fn joint_log_proba(
    x: Data,
    categories: &Categories,
    log_probs: &[MatrixView<f64>],
    log_priors: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n_classes = log_priors.len();
    let n_features = categories.n_features();
    require_dense(x)?;
    require_size("the length of feature_log_prob_", log_probs.len(), n_features)?;
    for (feature, table) in log_probs.iter().enumerate() {
        let n_categories = categories.indices(feature).len();
        require_size("the number of rows of feature_log_prob_", table.n_rows(), n_classes)?;
        require_size("the number of columns of feature_log_prob_", table.n_cols(), n_categories)?;
    }

    // With more values than categories, it pays to put the classes of each category side by side.
    let has_many_values = x.n_rows() * n_features >= categories.len();
    let transposed = has_many_values.then(|| by_category(log_probs, n_classes)).transpose()?;
    let add = |(): &mut (), rows: Range<usize>, out: &mut [f64]| match &transposed {
        Some(table) => vectorized!(_simd => add_rows_of_table(x, rows, categories, table, out)),
        None => add_columns_of_tables(x, rows, categories, log_probs, out),
    };
    let row_work = x.n_cols() * (LOOKUP_WORK + n_classes);
    joint_from_likelihoods(x, n_features, log_priors, row_work, add, ctx)
}

/// The `log_probs` of all features, in a row for each category.
fn by_category(log_probs: &[MatrixView<f64>], n_classes: usize) -> Result<Matrix<f64>> {
    let mut table = Matrix::for_results(0, n_classes)?;
    log_probs.iter().for_each(|own| table.extend(own.transposed().values()));
    Ok(table)
}

/// Adds ln P(row | class) to `out`, from ln P(category | class) in a row for each category.
#[inline(always)]
fn add_rows_of_table(
    x: Data,
    rows: Range<usize>,
    categories: &Categories,
    table: &Matrix<f64>,
    out: &mut [f64],
) {
    for (i, out) in rows.zip(out.chunks_exact_mut(table.n_cols())) {
        categories.for_each_in_row(
            x,
            i,
            #[inline(always)]
            |category| out.iter_mut().zip(table.row(category)).for_each(|(sum, log)| *sum += log),
        );
    }
}

/// The same, from each feature's own table, which has a column for each category.
fn add_columns_of_tables(
    x: Data,
    rows: Range<usize>,
    categories: &Categories,
    log_probs: &[MatrixView<f64>],
    out: &mut [f64],
) {
    let n_classes = out.len() / rows.len();
    for (i, out) in rows.zip(out.chunks_exact_mut(n_classes)) {
        categories.for_each_in_row(x, i, |category| {
            let (feature, position) = categories.locate(category);
            let classes = out.iter_mut().zip(log_probs[feature].rows());
            classes.for_each(|(sum, logs)| *sum += logs[position]);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bayes::tests::Case;
    use crate::testing::{Hazard, csr};

    #[test]
    fn the_joint_agrees_with_the_textbook_formula() {
        // The negative values are categories that are not small codes.
        for case in Case::with_and_without_missing(Hazard::Ties, 5, |value| value) {
            let log_likelihood = |i: usize, class: usize| {
                let known = case.known(i).into_iter();
                known.map(|(j, value)| case.probability(class, j, value, |_| true).ln()).sum()
            };
            case.check_dense(log_likelihood, |x, ctx| {
                let model = fit(x, &case.labels, Some(&case.weights), &Params::default(), ctx)?;
                model.predict_joint_log_proba(x, ctx)
            });
        }
    }

    #[test]
    fn one_row_gets_the_bits_that_it_gets_among_many() -> Result<()> {
        let ctx = Context::default();
        let x = Matrix::from_fn(40, 3, |i, j| if j == 1 { f64::NAN } else { (i % (j + 4)) as f64 });
        let labels: Vec<u32> = (0..40).map(|i| i % 3).collect();
        let model = fit(x.view().into(), &labels, None, &Params::default(), ctx)?;

        let all = model.predict_joint_log_proba(x.view().into(), ctx)?;
        let one = model.predict_joint_log_proba(MatrixView::new(x.row(7), 1, 3)?.into(), ctx)?;
        assert_eq!(one.values(), all.row(7));
        Ok(())
    }

    #[test]
    fn sparse_queries_are_refused() -> Result<()> {
        let ctx = Context::default();
        let x = Matrix::new(vec![0.0, 1.0], 2, 1)?;
        let model = fit(x.view().into(), &[0, 1], None, &Params::default(), ctx)?;
        assert!(model.predict(csr::<f64>(&x).view().into(), ctx).is_err());
        Ok(())
    }
}
