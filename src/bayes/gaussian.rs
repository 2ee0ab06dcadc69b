//! Gaussian naive Bayes: within a class, each feature is an independent normal variable.
//!
//! The means and variances are those of maximum likelihood, and each variance is then raised a
//! little so that none is zero. For n rows, d features and k classes, a fit costs O(n d), and the
//! prediction of a row O(k d).

use std::ops::Range;

use super::Prior;
use super::densities::LogDensities;
use super::labels::Labels;
use super::prediction::{impl_predictions, joint_from_likelihoods};
use super::smoothing::{require_non_negative, table_of_classes};
use crate::data::block::{Block, LoadMode};
use crate::data::{ColumnMoments, RowSelection, ShiftedSums, typed};
use crate::error::{check_finite, check_overflow, require_size};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::product::round_up_to_lanes;
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, Rows, memory};

/// Smoothing is a fraction of the largest variance of any feature, but of no more than this many
/// times the feature's own. Otherwise a feature in large units would drown all the others. The
/// value is a heuristic: with the default smoothing, it adds at most a thousandth to a variance.
const MAX_SMOOTHING_RATIO: f64 = 1e6;

/// Each task of a fit has statistics of its own for every class. These two heuristics bound the
/// time and the memory that those take.
const MIN_TASK_ROWS_PER_CLASS: usize = 128;
const MAX_TASKS: usize = 256;

/// The moments that one task merges, which fit the L1 cache.
const TASK_MOMENTS: usize = 512;

/// Roughly what it costs to merge two moments, in multiply-adds.
const MERGE_WORK: usize = 8;

/// The work that a moment counts as in [`normals`], which is bound by memory. A second thread
/// gained nothing there at 150,000 moments.
const NORMALS_WORK: usize = 2;

/// The rows that are scored against one class after another, and so should stay in the L1 cache.
const BLOCK_ROWS: usize = 8;

/// The parameters of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// Each variance is raised by this times the largest variance of any feature, or times 10⁶ of
    /// the feature's own if that is less. It is finite and non-negative. The default is 1e-9.
    pub var_smoothing: f64,
    /// The probabilities of the classes. The default is their fractions of the training weight.
    pub prior: Prior,
}

impl Default for Params {
    fn default() -> Self {
        Self { var_smoothing: 1e-9, prior: Prior::default() }
    }
}

/// A fitted Gaussian naive Bayes classifier.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    normals: Normals,
    log_priors: Vec<f64>,
}

/// Fits a mean and a variance for each class and feature.
///
/// Besides the [common errors](super), it fails if `x` is sparse, if a parameter is out of range,
/// or if the squares of the values overflow or underflow.
///
/// ```
/// use mlrs::bayes::gaussian::{self, Params};
/// use mlrs::{Context, MatrixView};
///
/// let ctx = Context::default();
/// let x = MatrixView::new(&[1.0, 2.0, 8.0, 9.0], 4, 1)?;
/// let model = gaussian::fit(x.into(), &[0, 0, 1, 1], None, &Params::default(), ctx)?;
///
/// let query = MatrixView::new(&[7.0], 1, 1)?;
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
    require_non_negative("var_smoothing", params.var_smoothing)?;
    let labels = Labels::new(x, labels, weights)?;
    let log_priors = params.prior.log_probabilities(&labels.class_totals)?;
    let moments = statistics(x, &labels, None, ctx)?;
    let normals = normals(moments.view(), params.var_smoothing, ctx)?;
    check_overflow("The variance of X", normals.variances.values())?;
    Ok(Model { normals, log_priors })
}

impl Model {
    /// The mean of each feature, in a row for each class. A class that has no value of a feature
    /// takes the mean and the variance of all classes together.
    pub fn means(&self) -> MatrixView<'_, f64> {
        self.normals.means.view()
    }

    /// The smoothed variance of each feature, in a row for each class. A feature that never varies
    /// has zeros, and is left out of predictions.
    pub fn variances(&self) -> MatrixView<'_, f64> {
        self.normals.variances.view()
    }

    /// ln P(class, row), with a column for each class.
    ///
    /// Fails if `x` has the wrong number of features or an infinite value.
    pub fn predict_joint_log_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        joint_log_proba(x, self.means(), self.variances(), &self.log_priors, ctx)
    }
}

impl_predictions!(Model);

/// Adds the statistics of `other` rows to `total`, element by element.
pub(crate) fn merge(
    total: &mut [ColumnMoments],
    other: &[ColumnMoments],
    ctx: Context,
) -> Result<()> {
    require_size("the number of classes times features", other.len(), total.len())?;
    let tasks = total.chunks_mut(TASK_MOMENTS).zip(other.chunks(TASK_MOMENTS));
    ctx.for_work(MERGE_WORK * other.len()).for_each(tasks, |(total, other)| {
        // Before the first rows of a class, there is nothing to merge with.
        if total.iter().all(|moments| moments.weight == 0.0) {
            total.copy_from_slice(other);
        } else {
            ColumnMoments::merge_all(total, other);
        }
        Ok(())
    })
}

/// The moments of each feature where it is not missing, in a row for each class. They include the
/// rows that the `earlier` statistics summarise.
pub(crate) fn statistics(
    x: Data,
    labels: &Labels,
    earlier: Option<MatrixView<ColumnMoments>>,
    ctx: Context,
) -> Result<Matrix<ColumnMoments>> {
    let n_rows = x.n_rows();
    let n_features = x.n_cols();
    let n_classes = labels.n_classes();

    let task_rows =
        rows_per_task(n_features).max(MIN_TASK_ROWS_PER_CLASS * n_classes).max(n_rows / MAX_TASKS);
    let partials = ctx.for_work(n_rows * n_features).map(chunks(n_rows, task_rows), |rows| {
        // Finite sums prove that the values are finite, unless rows of weight zero are skipped.
        if labels.weights.as_slice().is_some() {
            x.check_rows_allowing_nan(rows.clone())?;
        }
        typed!(x, x => summarize_rows(x, labels, rows))
    })?;

    let mut total = match earlier {
        Some(earlier) => Matrix::new(memory::copy(earlier.values())?, n_classes, n_features)?,
        None => table_of_classes(n_classes, n_features)?,
    };
    for (class, moments) in partials.into_iter().flatten() {
        merge(total.row_mut(class), &moments, ctx)?;
    }
    for class in (0..n_classes).filter(|&class| labels.class_totals[class] > 0.0) {
        let values = bytemuck::cast_slice(total.row(class));
        if let Err(overflow) = check_overflow("The variance of X", values) {
            x.check_rows_allowing_nan(0..n_rows)?;
            return Err(overflow);
        }
    }
    x.check_underflow()?;
    Ok(total)
}

/// Each class that has any of the `rows`, with their moments.
fn summarize_rows<T: Float>(
    x: Rows<T>,
    labels: &Labels,
    rows: Range<usize>,
) -> Result<Vec<(usize, Vec<ColumnMoments>)>> {
    let Rows::Dense(x) = x else {
        return Err(Error::Input("Gaussian naive Bayes needs dense data.".into()));
    };
    let mut rows_by_class = vec![Vec::new(); labels.n_classes()];
    rows.for_each(|i| rows_by_class[labels.class(i)].push(i));

    let moments_of = |rows: &[usize]| match *rows {
        [i] => moments_of_row(x.row(i), labels.weights.get(i)),
        _ => ShiftedSums::<true>::moments(x.n_cols(), |sums| {
            sums.add_rows(x, rows.iter().map(|&i| (i, labels.weights.get(i))));
            Ok(())
        }),
    };
    let present = rows_by_class.iter().enumerate().filter(|(_, rows)| !rows.is_empty());
    memory::try_collect(present.map(|(class, rows)| Ok((class, moments_of(rows)?))))
}

/// The moments of a single row, which need no sums.
fn moments_of_row<T: Float>(row: &[T], weight: f64) -> Result<Vec<ColumnMoments>> {
    memory::collect(row.iter().map(|value| {
        let own = ColumnMoments { weight, mean: value.f64(), ..Default::default() };
        ColumnMoments::select(weight > 0.0 && !own.mean.is_nan(), own, ColumnMoments::default())
    }))
}

/// A normal distribution for each class and feature, as [`Model`] describes them.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Normals {
    pub means: Matrix<f64>,
    pub variances: Matrix<f64>,
    /// The most that smoothing added to any variance.
    pub epsilon: f64,
}

/// The distributions that follow from the [`statistics`].
pub(crate) fn normals(
    moments: MatrixView<ColumnMoments>,
    var_smoothing: f64,
    ctx: Context,
) -> Result<Normals> {
    let n_classes = moments.n_rows();
    let n_features = moments.n_cols();
    let ctx = ctx.for_work(NORMALS_WORK * moments.values().len());

    let mut pooled = memory::zeros::<[f64; 2]>(n_features)?;
    let tasks = chunks(n_features, TASK_MOMENTS).zip(pooled.chunks_mut(TASK_MOMENTS));
    let maxima = ctx.map_with(tasks, Vec::new, |total, (features, pooled)| {
        let mut classes = moments.rows().map(|row| &row[features.clone()]);
        total.clear();
        total.extend_from_slice(classes.next().unwrap_or_default());
        classes.for_each(|own| ColumnMoments::merge_all(total, own));
        Ok(vectorized!(_simd => write_pooled(total, pooled)))
    })?;
    let max_variance = maxima.into_iter().fold(0.0, f64::max);

    let mut means = table_of_classes(n_classes, n_features)?;
    let mut variances = table_of_classes(n_classes, n_features)?;
    let smoothing = Smoothing { fraction: var_smoothing, max_variance };
    if n_features > 0 {
        let classes = moments.rows().zip(means.chunks_mut(1).zip(variances.chunks_mut(1)));
        ctx.for_each(classes, |(own, (means, variances))| {
            vectorized!(_simd => write_normals(own, &pooled, smoothing, means, variances));
            Ok(())
        })?;
    }
    Ok(Normals { means, variances, epsilon: var_smoothing * max_variance })
}

/// Writes the mean and the variance of each of the `moments`, and returns the largest variance.
#[inline(always)]
fn write_pooled(moments: &[ColumnMoments], pooled: &mut [[f64; 2]]) -> f64 {
    let mut max_variance = 0f64;
    for (out, feature) in pooled.iter_mut().zip(moments) {
        *out = [feature.mean, feature.variance()];
        max_variance = max_variance.max(feature.variance());
    }
    max_variance
}

/// What is added to variances: a `fraction` of the largest variance of any feature, at most.
#[derive(Clone, Copy)]
struct Smoothing {
    fraction: f64,
    max_variance: f64,
}

/// Writes the distributions of one class, from its `own` moments and the `pooled` mean and variance
/// of all classes.
#[inline(always)]
fn write_normals(
    own: &[ColumnMoments],
    pooled: &[[f64; 2]],
    Smoothing { fraction, max_variance }: Smoothing,
    means: &mut [f64],
    variances: &mut [f64],
) {
    let outs = means.iter_mut().zip(variances);
    for ((mean, variance), (&own, &pooled)) in outs.zip(own.iter().zip(pooled)) {
        let [pooled_mean, pooled_variance] = pooled;
        let has_values = own.weight > 0.0;
        let unsmoothed = if has_values { own.variance() } else { pooled_variance };
        let added = fraction * max_variance.min(MAX_SMOOTHING_RATIO * pooled_variance);
        let smoothed = (unsmoothed + added).max(f64::MIN_POSITIVE);
        *mean = if has_values { own.mean } else { pooled_mean };
        *variance = if pooled_variance == 0.0 { 0.0 } else { smoothed };
    }
}

/// ln P(class, row). A feature whose variance is zero is left out.
pub(crate) fn joint_log_proba(
    x: Data,
    means: MatrixView<f64>,
    variances: MatrixView<f64>,
    log_priors: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n_classes = log_priors.len();
    let n_features = means.n_cols();
    require_size("the number of rows of theta_", means.n_rows(), n_classes)?;
    require_size("the size of var_", variances.values().len(), n_classes * n_features)?;
    require_size("the number of features of X", x.n_cols(), n_features)?;
    x.check_size()?;
    check_finite("theta_", means.values())?;

    let densities = LogDensities::new(means, variances.values(), ctx)?;
    let add = |block: &mut Block<f64>, rows: Range<usize>, out: &mut [f64]| {
        let rows = RowSelection::Range(rows);
        let outs = out.chunks_mut(BLOCK_ROWS * n_classes);
        for (positions, out) in chunks(rows.len(), BLOCK_ROWS).zip(outs) {
            block.load(x, &rows.slice(positions), LoadMode::PLAIN);
            vectorized!(simd => densities.add_to(simd, block.dense(), out));
        }
    };
    let row_work = n_classes * round_up_to_lanes::<f64>(n_features) / 2;
    joint_from_likelihoods(x, n_features, log_priors, row_work, add, ctx)
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::bayes::tests::{Case, N_CLASSES};
    use crate::testing::Hazard;

    #[test]
    fn the_joint_agrees_with_the_textbook_formula() {
        for hazard in [Hazard::None, Hazard::Duplicates, Hazard::MixedUnits] {
            for case in Case::with_and_without_missing(hazard, 19, |value| value) {
                let log_likelihood = |i: usize, class: usize| {
                    let log_density = |(j, value): (usize, f64)| {
                        let weight = case.class_sum(class, j, |_| 1.0);
                        let mean = case.class_sum(class, j, |v| v) / weight;
                        let variance = case.class_sum(class, j, |v| (v - mean).powi(2)) / weight;
                        -0.5 * ((TAU * variance).ln() + (value - mean).powi(2) / variance)
                    };
                    case.present(i).map(log_density).sum()
                };
                let params = Params { var_smoothing: 0.0, prior: Prior::Empirical };
                case.check_dense(log_likelihood, |x, ctx| {
                    let model = fit(x, &case.labels, Some(&case.weights), &params, ctx)?;
                    assert_eq!(model.n_classes(), N_CLASSES);
                    model.predict_joint_log_proba(x, ctx)
                });
            }
        }
    }
}
