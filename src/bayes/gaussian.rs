//! Gaussian naive Bayes: within a class, each feature is an independent normal variable.
//!
//! The means and variances are those of maximum likelihood, and each variance is then raised a
//! little so that none is zero. For n rows, d features and k classes, a fit costs O(n d), and the
//! prediction of a row O(k d).

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ops::Range;
use std::sync::OnceLock;

use super::Prior;
use super::labels::Labels;
use super::prediction::{impl_predictions, joint_from_likelihoods};
use super::smoothing::{TILE_VALUES, require_non_negative, table_of_classes};
use crate::data::block::{Block, LoadMode};
use crate::data::{ColumnMoments, RowSelection, ShiftedSums, typed};
use crate::error::{check_finite, check_overflow, require_size};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::math::ln_in_place;
use crate::simd::product::round_up_to_lanes;
use crate::simd::{Simd, SimdBase, SimdFloat, lanes, load, splat, vector, vectorized};
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, Rows, memory};

/// Smoothing is a fraction of the largest variance of any feature, but of no more than this many
/// times the feature's own. Otherwise a feature in large units would drown all the others. The
/// value is a heuristic: with the default smoothing, it adds at most a thousandth to a variance.
const MAX_SMOOTHING_RATIO: f64 = 1e6;

/// Each task of a fit has statistics of its own for every class. These two heuristics bound the
/// time and the memory that those take.
const MIN_TASK_ROWS_PER_CLASS: usize = 128;
const MAX_TASKS: usize = 256;

/// The rows that are scored against one class after another, and so should stay in the L1 cache.
const BLOCK_ROWS: usize = 8;

/// The rows that share each load of a class's means and scales.
const GROUP_ROWS: usize = 4;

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
    let moments = statistics(x, &labels, ctx)?;
    let normals = normals(moments.view(), params.var_smoothing)?;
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
pub(crate) fn merge(total: &mut [ColumnMoments], other: &[ColumnMoments]) -> Result<()> {
    require_size("the number of classes times features", other.len(), total.len())?;
    ColumnMoments::merge_all(total, other);
    Ok(())
}

/// The moments of each feature where it is not missing, in a row for each class.
pub(crate) fn statistics(x: Data, labels: &Labels, ctx: Context) -> Result<Matrix<ColumnMoments>> {
    let n_rows = x.n_rows();
    let n_features = x.n_cols();
    let n_classes = labels.n_classes();

    let task_rows =
        rows_per_task(n_features).max(MIN_TASK_ROWS_PER_CLASS * n_classes).max(n_rows / MAX_TASKS);
    let partials = ctx.for_work(n_rows * n_features).map(chunks(n_rows, task_rows), |rows| {
        let mut partial = table_of_classes(n_classes, n_features)?;
        let is_finite = typed!(x, x => summarize_rows(x, labels, rows.clone(), &mut partial))?;
        // Finite sums prove that the values are finite, unless rows of weight zero were skipped.
        if !is_finite || labels.weights.as_slice().is_some() {
            x.check_rows_allowing_nan(rows)?;
        }
        Ok(partial)
    })?;

    let mut partials = partials.into_iter();
    let mut total = partials.next().expect("X has a row");
    for partial in partials {
        merge(total.values_mut(), partial.values())?;
    }
    check_overflow("The variance of X", bytemuck::cast_slice(total.values()))?;
    x.check_underflow()?;
    Ok(total)
}

/// Writes the statistics of `rows` to `out`. Returns whether they are finite.
fn summarize_rows<T: Float>(
    x: Rows<T>,
    labels: &Labels,
    rows: Range<usize>,
    out: &mut Matrix<ColumnMoments>,
) -> Result<bool> {
    let Rows::Dense(x) = x else {
        return Err(Error::Input("Gaussian naive Bayes needs dense data.".into()));
    };
    let mut rows_by_class = vec![Vec::new(); labels.n_classes()];
    rows.for_each(|i| rows_by_class[labels.class(i)].push(i));

    let mut is_finite = true;
    for (rows, out) in rows_by_class.iter().zip(out.chunks_mut(1)) {
        if rows.is_empty() {
            continue;
        }
        let moments = ShiftedSums::<true>::moments(x.n_cols(), |sums| {
            sums.add_rows(x, rows.iter().map(|&i| (i, labels.weights.get(i))));
            Ok(())
        })?;
        is_finite &= moments.iter().all(|column| column.squared_deviations.is_finite());
        out.copy_from_slice(&moments);
    }
    Ok(is_finite)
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
pub(crate) fn normals(moments: MatrixView<ColumnMoments>, var_smoothing: f64) -> Result<Normals> {
    let n_classes = moments.n_rows();
    let n_features = moments.n_cols();

    let mut pooled = memory::zeros::<ColumnMoments>(n_features)?;
    for class_moments in moments.rows() {
        ColumnMoments::merge_all(&mut pooled, class_moments);
    }
    let max_variance = pooled.iter().map(|feature| feature.variance()).fold(0.0, f64::max);

    let mut means = table_of_classes(n_classes, n_features)?;
    let mut variances = table_of_classes(n_classes, n_features)?;
    let smoothing = Smoothing { fraction: var_smoothing, max_variance };
    for class in 0..n_classes {
        let [means, variances] = [means.row_mut(class), variances.row_mut(class)];
        vectorized!(_simd => write_normals(moments.row(class), &pooled, smoothing, means, variances));
    }
    Ok(Normals { means, variances, epsilon: var_smoothing * max_variance })
}

/// What is added to variances: a `fraction` of the largest variance of any feature, at most.
#[derive(Clone, Copy)]
struct Smoothing {
    fraction: f64,
    max_variance: f64,
}

/// Writes the distributions of one class, from its `own` moments and those of all classes.
#[inline(always)]
fn write_normals(
    own: &[ColumnMoments],
    pooled: &[ColumnMoments],
    Smoothing { fraction, max_variance }: Smoothing,
    means: &mut [f64],
    variances: &mut [f64],
) {
    let outs = means.iter_mut().zip(variances);
    for ((mean, variance), (&own, &pooled)) in outs.zip(own.iter().zip(pooled)) {
        let source = ColumnMoments::select(own.weight > 0.0, own, pooled);
        let pooled_variance = pooled.variance();
        let added = fraction * max_variance.min(MAX_SMOOTHING_RATIO * pooled_variance);
        let smoothed = (source.variance() + added).max(f64::MIN_POSITIVE);
        *mean = source.mean;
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
    check_finite("theta_", means.values())?;

    let densities = LogDensities::new(means, variances.values())?;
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

/// The log density of each class and feature, as log_peak - ((value - mean) × scale)².
struct LogDensities<'a> {
    means: MatrixView<'a, f64>,
    /// 1 / √(2 variance), or 0 for a feature that is left out.
    scales: Matrix<f64>,
    /// The log density at the mean, or 0 for a feature that is left out. Only rows with missing
    /// values need these to be stored.
    log_peaks: OnceLock<Matrix<f64>>,
    /// For each class, the sum of its `log_peaks`.
    total_log_peaks: Vec<f64>,
}

impl<'a> LogDensities<'a> {
    fn new(means: MatrixView<'a, f64>, variances: &[f64]) -> Result<Self> {
        let mut scales = table_of_classes(means.n_rows(), means.n_cols())?;
        vectorized!(_simd => write_scales(variances, scales.values_mut()));
        let mut scratch = [0.0; TILE_VALUES];
        let mut sum_log_peaks = |scales: &[f64]| {
            let log_peaks = &mut scratch[..scales.len()];
            log_peaks.copy_from_slice(scales);
            scales_to_log_peaks(log_peaks);
            vector::sum(log_peaks)
        };
        let total =
            |class| scales.row(class).chunks(TILE_VALUES).map(&mut sum_log_peaks).sum::<f64>();
        let total_log_peaks = memory::collect((0..means.n_rows()).map(total))?;
        Ok(Self { means, scales, log_peaks: OnceLock::new(), total_log_peaks })
    }

    fn log_peaks(&self) -> &Matrix<f64> {
        self.log_peaks.get_or_init(|| {
            let scale = |class: usize, j: usize| self.scales.row(class)[j];
            let mut log_peaks = Matrix::from_fn(self.scales.n_rows(), self.scales.n_cols(), scale);
            scales_to_log_peaks(log_peaks.values_mut());
            log_peaks
        })
    }

    /// Adds ln P(row | class) to `out`, which has a column for each class.
    #[inline(always)]
    fn add_to<S: Simd>(&self, simd: S, rows: MatrixView<f64>, out: &mut [f64]) {
        let n_classes = self.means.n_rows();
        for class in 0..n_classes {
            let means = self.means.row(class);
            let scales = self.scales.row(class);
            for group in chunks(rows.n_rows(), GROUP_ROWS) {
                // A short group repeats its last row.
                let members =
                    std::array::from_fn(|i| rows.row((group.start + i).min(group.end - 1)));
                let distances = scaled_squared_distances(simd, members, means, scales);
                for (i, distance) in group.zip(distances) {
                    let total = self.total_log_peaks[class] - distance;
                    out[i * n_classes + class] += if total.is_nan() {
                        self.sum_skipping_nan(rows.row(i), class)
                    } else {
                        total
                    };
                }
            }
        }
    }

    /// ln P(row | class) for a row that has missing values.
    #[inline(always)]
    fn sum_skipping_nan(&self, row: &[f64], class: usize) -> f64 {
        let means = self.means.row(class);
        let scales = self.scales.row(class);
        let log_peaks = self.log_peaks().row(class);
        let log_density = |j: usize| log_peaks[j] - ((row[j] - means[j]) * scales[j]).powi(2);
        (0..row.len()).map(log_density).filter(|term| !term.is_nan()).sum()
    }
}

#[inline(always)]
fn write_scales(variances: &[f64], scales: &mut [f64]) {
    for (scale, &variance) in scales.iter_mut().zip(variances) {
        *scale = if variance > 0.0 { FRAC_1_SQRT_2 / variance.sqrt() } else { 0.0 };
    }
}

/// Replaces each scale with ln(scale / √π), or leaves it if it is zero.
fn scales_to_log_peaks(values: &mut [f64]) {
    let to_peak = |scale: f64| if scale > 0.0 { scale * (0.5 * FRAC_2_SQRT_PI) } else { 1.0 };
    values.iter_mut().for_each(|value| *value = to_peak(*value));
    ln_in_place(values);
}

/// Σ ((value - mean) × scale)² for each of the `rows`.
#[inline(always)]
fn scaled_squared_distances<S: Simd>(
    simd: S,
    rows: [&[f64]; GROUP_ROWS],
    means: &[f64],
    scales: &[f64],
) -> [f64; GROUP_ROWS] {
    let n_lanes = lanes::<S, f64>();
    let n_whole = means.len() / n_lanes * n_lanes;
    let mut sums = [splat(simd, 0.0); GROUP_ROWS];
    for start in (0..n_whole).step_by(n_lanes) {
        let mean = load(simd, &means[start..]);
        let scale = load(simd, &scales[start..]);
        for (sum, row) in sums.iter_mut().zip(rows) {
            let scaled = (load(simd, &row[start..]) - mean) * scale;
            *sum = scaled.mul_add(scaled, *sum);
        }
    }

    let mut distances = [0.0; GROUP_ROWS];
    for (distance, (sum, row)) in distances.iter_mut().zip(sums.into_iter().zip(rows)) {
        let rest = (n_whole..means.len()).map(|j| ((row[j] - means[j]) * scales[j]).powi(2));
        *distance = sum.reduce_sum() + rest.sum::<f64>();
    }
    distances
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
