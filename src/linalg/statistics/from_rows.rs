//! From rows to their [`SufficientStatistics`], in one pass and with no copy of tall data.
//!
//! A Gram matrix is summed about a robust origin, and then moved to the mean. An R factor is built
//! by TSQR: each batch of rows is centred on its own mean, and
//! [merged](SufficientStatistics::merge) into the factor so far.

use super::gram_factor::{GramFactor, NEGLIGIBLE_ERROR};
use super::sufficient::{Centering, MAX_KEPT_VALUES, SufficientStatistics};
use crate::data::{Row, RowSelection, Weights, origin, typed};
use crate::error::{check_overflow, require_size};
use crate::linalg::backend::MEMORY_ADVICE;
use crate::linalg::dense::tabulate;
use crate::linalg::design::Design;
use crate::linalg::gram::ExtraColumns;
use crate::linalg::householder;
use crate::parallel::chunks;
use crate::simd::vector::{add_scaled, max_abs};
use crate::simd::vectorized;
use crate::{Context, Data, Float, Matrix, MatrixView, Result, memory};

/// A product below this may have lost digits to underflow.
const MIN_ACCURATE_PRODUCT: f64 = f64::MIN_POSITIVE / f64::EPSILON;

/// With this many rows for each feature, the factor so far is the smaller part of the work of
/// merging a batch. With fewer rows in all, a Gram matrix is not worth trying.
const ROWS_PER_FEATURE: usize = 4;

/// The fewest rows in a batch of TSQR, which hides the fixed cost of a merge. A heuristic.
const MIN_BATCH_ROWS: usize = 512;

/// Each task of TSQR holds a factor until all are merged. These limit the number of tasks, and the
/// values in all their factors. More tasks would use more threads, and need more merges.
const MAX_TASKS: usize = 32;
const MAX_HELD_VALUES: usize = 16 * MAX_KEPT_VALUES;

/// Rows are centred in strips of this many columns, which are the tasks of wide data. A strip of a
/// hundred rows stays in the second-level cache.
const STRIP_COLUMNS: usize = 512;

/// The type in which a Gram matrix is multiplied.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Precision {
    F32,
    F64,
}

/// Rows of features and targets, with their weights. The shapes agree, and the targets are finite.
#[derive(Clone, Copy)]
pub(crate) struct WeightedRows<'a> {
    pub x: Data<'a>,
    /// It has no columns if there are no targets.
    pub y: MatrixView<'a, f64>,
    pub weights: Weights<'a>,
}

impl SufficientStatistics {
    /// The statistics of the rows of `x`, and of any targets `y`, with optional sample `weights`.
    ///
    /// Tall, well conditioned data takes n d² / 2 multiply-adds, and other data a few times that.
    ///
    /// # Errors
    ///
    /// Fails if `x` is empty, the shapes disagree, a value is not finite, or the weights are
    /// negative or all zero.
    pub fn from_data(
        x: Data,
        y: Option<MatrixView<f64>>,
        weights: Option<&[f64]>,
        ctx: Context,
    ) -> Result<Self> {
        let data = WeightedRows::new(x, y, weights, ctx)?;
        if x.n_rows() > ROWS_PER_FEATURE * x.n_cols()
            && let Some(gram) = data.gram_statistics(Precision::F64, ctx)?
            && let Some(factor) = GramFactor::new(&gram, Centering::AboutMean, 0.0, ctx)?
            && factor.error <= NEGLIGIBLE_ERROR
        {
            return Ok(gram);
        }
        data.r_factor_statistics(ctx)
    }
}

impl<'a> WeightedRows<'a> {
    pub fn new(
        x: Data<'a>,
        y: Option<MatrixView<'a, f64>>,
        weights: Option<&'a [f64]>,
        ctx: Context,
    ) -> Result<Self> {
        x.check_size()?;
        if let Some(y) = y {
            require_size("the length of y", y.n_rows(), x.n_rows())?;
            Data::from(y).check_finite("y", ctx)?;
        }
        // A value of X that is not finite shows in the sums, unless its row is skipped for having
        // no weight. So X needs a pass of its own only if there are weights.
        if weights.is_some() {
            x.check_finite("X", ctx)?;
        }
        let y = y.unwrap_or(MatrixView::from_prefix(&[], x.n_rows(), 0));
        Ok(Self { x, y, weights: Weights::new(weights, x.n_rows())? })
    }

    /// Calls `f` with the rows whose weight is not zero.
    pub fn with_active_rows<R>(&self, f: impl FnOnce(RowSelection) -> Result<R>) -> Result<R> {
        let n_rows = self.x.n_rows();
        let Some(weights) = self.weights.as_slice() else {
            return f(RowSelection::Range(0..n_rows));
        };
        let active = memory::collect((0..n_rows as u32).filter(|&i| weights[i as usize] > 0.0))?;
        f(RowSelection::List(&active))
    }

    /// The statistics, with the scatter matrix as a Gram matrix. `None` if its entries overflow, or
    /// those of a target underflow.
    pub fn gram_statistics(
        &self,
        precision: Precision,
        ctx: Context,
    ) -> Result<Option<SufficientStatistics>> {
        let n_features = self.x.n_cols();
        let empty = self.empty_statistics(origin::of(self.x, self.weights))?;
        let n_columns = empty.n_columns();

        let (x_origin, y_origin) = empty.origin.split_at(n_features);
        let design = Design {
            use_f32: precision == Precision::F32,
            ..Design::centered_on(self.x, x_origin)
        };
        let targets = Some(ExtraColumns { values: self.y, origin: y_origin });
        let (n_samples, gram) = self.with_active_rows(|rows| {
            Ok((rows.len(), design.gram_matrix(&rows, targets, &|i| self.weights.get(i), ctx)?))
        })?;
        if check_overflow("", gram.values()).is_err() {
            self.x.check_finite("X", ctx)?;
            return Ok(None);
        }

        // The column of ones stands between the features and the targets. Its product with a column
        // is that column's sum, and with itself the total weight.
        let ones = n_features;
        let product = |i: usize, j: usize| gram.row(i)[j + usize::from(j >= ones)];
        let sum = |j: usize| if j < ones { gram.row(j)[ones] } else { product(ones, j) };
        let weight = gram.row(ones)[ones];

        let underflows = |j: usize| {
            let is_tiny = (0..n_features).all(|i| product(i, j).abs() < MIN_ACCURATE_PRODUCT);
            is_tiny && max_abs(&self.y.column(j - n_features)) > 0.0
        };
        if (n_features..n_columns).any(underflows) {
            return Ok(None);
        }

        // Move the products from the origin to the mean.
        let mean_offset = memory::collect((0..n_columns).map(|j| sum(j) / weight))?;
        let centered = |i, j| if j >= i { product(i, j) - sum(i) * mean_offset[j] } else { 0.0 };
        let scatter = tabulate(n_features, n_columns, centered)?;

        let diagonal_error = |j| precision.error_of_squares(product(j, j), n_samples);
        let gram_errors = Some((0..n_features).map(diagonal_error).collect());
        Ok(Some(SufficientStatistics {
            n_samples,
            total_weight: weight,
            mean_offset,
            scatter,
            gram_errors,
            ..empty
        }))
    }

    /// The statistics, with the scatter matrix as an R factor.
    pub fn r_factor_statistics(&self, ctx: Context) -> Result<SufficientStatistics> {
        self.x.check_finite("X", ctx)?;
        let n_features = self.x.n_cols();
        let empty = self.empty_statistics(origin::for_dense_rows(self.x, self.weights))?;
        let n_columns = empty.n_columns();

        // A batch is held three times: as it is centred, stacked, and transposed for the QR.
        let batch_rows = (ROWS_PER_FEATURE * n_features).max(MIN_BATCH_ROWS);
        let bytes = 8.0 * (3 * batch_rows.min(self.x.n_rows())) as f64 * n_columns as f64;
        memory::ensure_room(bytes, "A dense factor of X", MEMORY_ADVICE)?;

        let parts = self.with_active_rows(|rows| {
            let max_tasks = (MAX_HELD_VALUES / (n_features * n_columns)).clamp(2, MAX_TASKS);
            let n_tasks = (rows.len() / batch_rows).clamp(1, max_tasks);
            let tasks = chunks(rows.len(), rows.len().div_ceil(n_tasks));
            let work = (rows.len() * n_features).saturating_mul(n_columns) / 4;
            ctx.for_work(work).map(tasks, |task| {
                let rows = rows.slice(task);
                let batches = chunks(rows.len(), batch_rows);
                merge_all(
                    batches.map(|batch| self.batch_statistics(&empty, &rows.slice(batch), ctx)),
                    ctx,
                )
            })
        })?;
        merge_all(parts.into_iter().map(Ok), ctx)
    }

    /// The statistics of no rows, given the `origin` of the features.
    fn empty_statistics(&self, mut origin: Vec<f64>) -> Result<SufficientStatistics> {
        if self.y.n_cols() > 0 {
            memory::extend(&mut origin, origin::of(self.y.into(), self.weights))?;
        }
        Ok(SufficientStatistics {
            n_samples: 0,
            total_weight: 0.0,
            n_features: self.x.n_cols(),
            input_epsilon: self.x.epsilon(),
            mean_offset: memory::zeros(origin.len())?,
            scatter: Matrix::new(Vec::new(), 0, origin.len())?,
            origin,
            gram_errors: None,
        })
    }

    /// The statistics of some `rows`, about the origin of `empty`. Their R factor is not
    /// triangular, and has one row fewer than they do.
    fn batch_statistics(
        &self,
        empty: &SufficientStatistics,
        rows: &RowSelection,
        ctx: Context,
    ) -> Result<SufficientStatistics> {
        let n_samples = rows.len();
        let d = self.x.n_cols();
        let n_columns = empty.n_columns();

        let weights = memory::collect(rows.iter().map(|i| self.weights.get(i)))?;
        let total_weight: f64 = weights.iter().sum();
        let mut scatter =
            Matrix::zeros(n_samples, n_columns, "A dense factor of X", MEMORY_ADVICE)?;
        let mut mean_offset = memory::zeros(n_columns)?;

        let n_strips = n_columns.div_ceil(STRIP_COLUMNS);
        let mut strips =
            memory::try_collect((0..n_strips).map(|_| memory::with_capacity(n_samples)))?;
        for row in scatter.chunks_mut(1) {
            strips
                .iter_mut()
                .zip(row.chunks_mut(STRIP_COLUMNS))
                .for_each(|(strip, part)| strip.push(part));
        }
        let tasks =
            chunks(n_columns, STRIP_COLUMNS).zip(strips).zip(mean_offset.chunks_mut(STRIP_COLUMNS));
        ctx.for_work(n_samples * n_columns).for_each(tasks, |((columns, mut strip), means)| {
            for ((out, i), weight) in strip.iter_mut().zip(rows.iter()).zip(&weights) {
                let targets = self.y.row(i);
                typed!(self.x, x => copy_columns(x.row(i), d, targets, columns.start, out));
                add_scaled(out, -1.0, &empty.origin[columns.clone()]);
                add_scaled(means, weight / total_weight, out);
            }
            vectorized!(_simd => center(&mut strip, means, &weights, total_weight));
            strip.iter().try_for_each(|values| check_overflow("The scatter of X", values))
        })?;

        scatter.truncate(n_samples - 1);
        Ok(SufficientStatistics { n_samples, total_weight, mean_offset, scatter, ..empty.clone() })
    }
}

/// The statistics of all the rows of some `parts`, of which there is at least one.
fn merge_all(
    mut parts: impl Iterator<Item = Result<SufficientStatistics>>,
    ctx: Context,
) -> Result<SufficientStatistics> {
    let mut first = parts.next().expect("some row has weight")?;
    if first.scatter.n_rows() > first.n_features {
        first.scatter = householder::r_factor(first.scatter.view(), first.n_features, ctx)?;
        first.check()?;
    }
    parts.try_fold(first, |total, part| total.merge(part?, ctx))
}

/// Fills `out`, which holds zeros, with a row of `n_features` and then its `targets`, from the
/// column `first` on.
fn copy_columns<T: Float>(
    row: Row<T>,
    n_features: usize,
    targets: &[f64],
    first: usize,
    out: &mut [f64],
) {
    let (features, rest) = out.split_at_mut(n_features.saturating_sub(first).min(out.len()));
    rest.copy_from_slice(&targets[first.saturating_sub(n_features)..][..rest.len()]);
    match row {
        Row::Dense(values) => {
            for (out, value) in features.iter_mut().zip(&values[first.min(n_features)..]) {
                *out = value.f64();
            }
        }
        Row::Sparse(columns, values) => {
            let start = columns.partition_point(|&column| (column as usize) < first);
            for (&column, value) in columns[start..].iter().zip(&values[start..]) {
                let Some(out) = features.get_mut(column as usize - first) else { break };
                *out = value.f64();
            }
        }
    }
}

/// Turns all but the last of some `rows` into an R factor of their scatter about their `means`.
///
/// Centring lowers the rank by one, so a Householder reflection can zero the last row. Its effect
/// on the other rows is to centre them on a point between the last row and the mean. That point
/// overwrites the last row.
#[inline(always)]
fn center(rows: &mut [&mut [f64]], means: &[f64], weights: &[f64], total_weight: f64) {
    let Some((center, others)) = rows.split_last_mut() else { return };
    let sqrt_fraction = (weights[others.len()] / total_weight).sqrt();
    let toward_last = sqrt_fraction / (1.0 + sqrt_fraction);
    for (value, mean) in center.iter_mut().zip(means) {
        *value = mean + toward_last * (*value - mean);
    }
    for (row, weight) in others.iter_mut().zip(weights) {
        let sqrt_weight = weight.sqrt();
        for (value, center) in row.iter_mut().zip(&**center) {
            *value = (*value - center) * sqrt_weight;
        }
    }
}

impl Precision {
    /// The error to allow for in a `sum` of squares: a few roundings relative to the sum, and the
    /// underflow of each of its terms.
    fn error_of_squares(self, sum: f64, n_terms: usize) -> f64 {
        let (epsilon, underflow) = match self {
            Self::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            Self::F64 => (f64::EPSILON, f64::MIN_POSITIVE),
        };
        4.0 * (epsilon * sum + underflow * n_terms as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, assert_close, layouts, table, weights};

    /// Compares the statistics with the two-pass mean and scatter of `x` beside `y`.
    fn check(statistics: SufficientStatistics, x: &Matrix<f64>, y: &Matrix<f64>, weights: &[f64]) {
        let d = x.n_cols();
        let value = |i: usize, j: usize| if j < d { x.row(i)[j] } else { y.row(i)[j - d] };
        let sum = |f: &dyn Fn(usize) -> f64| -> f64 {
            weights.iter().enumerate().map(|(i, weight)| weight * f(i)).sum()
        };
        let means: Vec<f64> = (0..=d).map(|j| sum(&|i| value(i, j)) / sum(&|_| 1.0)).collect();
        let entry = |a, b| sum(&|i| (value(i, a) - means[a]) * (value(i, b) - means[b]));

        assert_eq!(statistics.n_samples, weights.iter().filter(|&&weight| weight > 0.0).count());
        assert_close(&(0..=d).map(|j| statistics.mean(j)).collect::<Vec<_>>(), &means, 1e-12);
        let r = statistics.into_r_factor(Context::default()).unwrap().scatter;
        for a in 0..d {
            for b in a..=d {
                let found: f64 = r.view().rows().map(|row| row[a] * row[b]).sum();
                let allowed = 1e-9 * (entry(a, a) * entry(b, b)).sqrt();
                assert!((found - entry(a, b)).abs() <= allowed, "entry {a}, {b}");
            }
        }
    }

    #[test]
    fn both_forms_match_the_two_pass_formula() {
        let ctx = Context::default();
        let y = table(Hazard::None, 27, 1, 1);
        let weights = weights(27, 2);
        for hazard in Hazard::ALL {
            let values = table(hazard, 27, 3, 0);
            for x in layouts(&values) {
                let data =
                    WeightedRows::new(x.view(), Some(y.view()), Some(&weights), ctx).unwrap();
                let gram = data.gram_statistics(Precision::F64, ctx).unwrap().unwrap();
                check(gram, &values, &y, &weights);
                check(data.r_factor_statistics(ctx).unwrap(), &values, &y, &weights);
            }
        }
    }

    #[test]
    fn merged_parts_match_the_whole() {
        let ctx = Context::default();
        let y = table(Hazard::None, 30, 1, 1);
        let weights = weights(30, 2);
        for hazard in Hazard::ALL {
            let x = table(hazard, 30, 3, 0);
            // One row, a part that is short enough for an R factor, and a tall part.
            let parts = [0..1, 1..6, 6..30].map(|rows| {
                let x = MatrixView::from_prefix(&x.values()[3 * rows.start..], rows.len(), 3);
                let y = MatrixView::from_prefix(&y.values()[rows.start..], rows.len(), 1);
                SufficientStatistics::from_data(x.into(), Some(y), Some(&weights[rows]), ctx)
                    .unwrap()
            });
            let total = parts.into_iter().reduce(|total, part| total.merge(part, ctx).unwrap());
            check(total.unwrap(), &x, &y, &weights);
        }
    }
}
