//! Standardisation: each column less its mean, over its standard deviation.
//!
//! The moments of chunks of rows are found in one pass and merged (Chan, Golub and LeVeque, 1983).
//! Batches and partitions merge in the same way. The cost is linear in the stored values.

use bytemuck::Zeroable;

use super::apply;
use super::spread::{MAGNIFICATION, Spread, has_tiny};
use super::strips::{self, COLUMN_WORK, Strip};
use crate::data::{ColumnMoments, ShiftedSums, Weights, typed};
use crate::error::require_size;
use crate::preprocessing::block::{MAX_TILE_COLUMNS, NARROW, Numbers, Operation, Tile};
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, Rows, memory};

/// A column is constant if its standard deviation is at most this fraction of its mean. Values that
/// differ only by a few roundings, as 0.1 + 0.2 and 0.3 do, would otherwise be blown up to noise.
const MAX_CONSTANT_SPREAD: f64 = 4.0 * f64::EPSILON;

/// The columns whose statistics one task finishes or merges, in some ten microseconds.
const TASK_COLUMNS: usize = 4096;

/// The settings of a standardisation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params {
    /// Whether to subtract the mean. The default is true.
    pub with_mean: bool,
    /// Whether to divide by the standard deviation. The default is true.
    pub with_std: bool,
}

impl Default for Params {
    fn default() -> Self {
        Self { with_mean: true, with_std: true }
    }
}

/// The statistics of each column. Those of a column that has no value are NaN.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// The settings of the fit.
    pub params: Params,
    /// The weighted means.
    pub mean: Vec<f64>,
    /// The weighted variances, with the total weight as the divisor.
    pub variance: Vec<f64>,
    /// The standard deviations, with 1 for a constant column.
    pub scale: Vec<f64>,
}

impl Model {
    /// Fails if a statistic that `params` asks for has overflowed.
    pub(crate) fn of(spreads: &[Spread], params: &Params, ctx: Context) -> Result<Self> {
        let mut mean = per_column(spreads.len())?;
        let mut variance = per_column(spreads.len())?;
        let mut scale = per_column(spreads.len())?;
        let [means, variances, scales] =
            [&mut mean, &mut variance, &mut scale].map(|all| all.chunks_mut(TASK_COLUMNS));
        let tasks = spreads.chunks(TASK_COLUMNS).zip(means.zip(variances).zip(scales));
        let ctx = ctx.for_work(COLUMN_WORK * spreads.len());
        ctx.for_each(tasks, |(spreads, ((mean, variance), scale))| {
            for (j, spread) in spreads.iter().enumerate() {
                [mean[j], variance[j], scale[j]] = statistics(spread, params)?;
            }
            Ok(())
        })?;
        Ok(Self { params: *params, mean, variance, scale })
    }

    /// The standardised rows.
    ///
    /// Fails if `x` is sparse, or has an infinity or the wrong number of features.
    pub fn transform<T: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        require_size("the number of features of X", x.n_cols(), self.scale.len())?;
        let center = self.params.with_mean.then_some(Operation::Subtract(&self.mean));
        let divide = self.params.with_std.then_some(Operation::Divide(&self.scale));
        apply::dense(x, center.into_iter().chain(divide).collect(), ctx)
    }
}

/// The mean, the variance and the scale of a column.
#[inline(always)]
fn statistics(spread: &Spread, params: &Params) -> Result<[f64; 3]> {
    if spread.moments.weight == 0.0 {
        return Ok([f64::NAN; 3]);
    }
    let unit = spread.unit();
    let mean = spread.moments.mean * unit;
    // The empty and constant columns of a wide table are spared a division and a root.
    let (variance, deviation) = if spread.moments.squared_deviations == 0.0 {
        (0.0, 0.0)
    } else {
        let magnified = spread.moments.variance();
        (magnified * unit * unit, magnified.sqrt() * unit)
    };
    if params.with_std && !(mean.is_finite() && variance.is_finite()) {
        return Err(Error::Overflow { what: "The variance of X" });
    }
    if params.with_mean && !mean.is_finite() {
        return Err(Error::Overflow { what: "The mean of X" });
    }
    let is_constant = deviation <= MAX_CONSTANT_SPREAD * mean.abs();
    Ok([mean, variance, if is_constant { 1.0 } else { deviation }])
}

/// Merges the moments of `other` rows into the `total`.
#[cfg(feature = "python")]
pub(crate) fn merge(total: &mut [Spread], other: &[Spread], ctx: Context) -> Result<()> {
    require_size("the number of features", other.len(), total.len())?;
    let tasks = total.chunks_mut(TASK_COLUMNS).zip(other.chunks(TASK_COLUMNS));
    ctx.for_work(COLUMN_WORK * other.len()).for_each(tasks, |(total, other)| {
        total.iter_mut().zip(other).for_each(|(total, other)| *total = other.merged(*total));
        Ok(())
    })
}

/// Finds the mean and the standard deviation of each column of `x`, ignoring NaN.
///
/// Fails if `x` has an infinity, a variance overflows, or a weight is negative or all are zero.
pub fn fit(x: Data, sample_weight: Option<&[f64]>, params: &Params, ctx: Context) -> Result<Model> {
    let weights = Weights::new(sample_weight, x.n_rows())?;
    Model::of(&moments(x, weights, ctx)?, params, ctx)
}

/// The moments of the values of each column that are not NaN.
pub(crate) fn moments(x: Data, weights: Weights, ctx: Context) -> Result<Vec<Spread>> {
    typed!(x, rows => match rows {
        Rows::Dense(_) => dense_moments(&apply::numbers(x, Vec::new())?, weights, ctx),
        Rows::Sparse(matrix) => {
            x.check_allowing_nan(ctx)?;
            let times = |factor| ShiftedSums::<true>::sparse_moments(matrix, factor, weights);
            let has_tiny_value = vectorized!(_simd => has_tiny(matrix.values()));
            let mut spreads = per_column(x.n_cols())?;
            write_spreads(&times(1.0)?, has_tiny_value, || times(MAGNIFICATION), &mut spreads)?;
            Ok(spreads)
        }
    })
}

/// As [`moments`], for a table that is computed a tile at a time.
pub(crate) fn dense_moments(x: &Numbers, weights: Weights, ctx: Context) -> Result<Vec<Spread>> {
    x.check()?;
    let operations = [&x.operations[..], &[Operation::Multiply(&[MAGNIFICATION])]].concat();
    let magnified = Numbers { operations, ..*x };
    let mut spreads = per_column(x.grid.n_cols)?;
    strips::for_each(x, spreads.chunks_mut(MAX_TILE_COLUMNS), ctx, |strip, out, ctx| {
        let (plain, has_tiny_value) = strip_moments(x, &strip, weights, ctx)?;
        let again = || Ok(strip_moments(&magnified, &strip, weights, ctx)?.0);
        write_spreads(&plain, has_tiny_value, again, out)
    })?;
    Ok(spreads)
}

/// Zeros, one for each column.
fn per_column<T: Zeroable>(n_cols: usize) -> Result<Vec<T>> {
    memory::matrix_of_zeros(1, n_cols, "The statistics of the columns", "Use fewer features.")
}

/// Writes the `plain` moments of each column, but takes those of the tiny columns again.
fn write_spreads(
    plain: &[ColumnMoments],
    has_tiny_value: bool,
    magnified: impl FnOnce() -> Result<Vec<ColumnMoments>>,
    spreads: &mut [Spread],
) -> Result<()> {
    spreads.iter_mut().zip(plain).for_each(|(spread, &moments)| *spread = Spread::plain(moments));
    // A column of zeros is tiny too, but is common and needs no second pass.
    if has_tiny_value && spreads.iter().any(|spread| spread.is_tiny()) {
        for (spread, moments) in spreads.iter_mut().zip(magnified()?) {
            if spread.is_tiny() {
                *spread = Spread { moments, factor: MAGNIFICATION };
            }
        }
    }
    Ok(())
}

/// The moments of each column of a strip, and whether any value is tiny.
fn strip_moments(
    x: &Numbers,
    strip: &Strip,
    weights: Weights,
    ctx: Context,
) -> Result<(Vec<ColumnMoments>, bool)> {
    let width = strip.columns.len();
    // Only rows of one weight can be taken as one.
    let run_len = if weights.as_slice().is_some() { width } else { strip.run_len() };
    let partials = ctx.map_with(strip.chunks(), Vec::new, |scratch, chunk| {
        let mut has_tiny_value = false;
        let moments = ShiftedSums::<true>::moments(run_len, |sums| {
            x.for_each_tile(chunk.clone(), strip.columns.clone(), scratch, |tile| {
                has_tiny_value |= vectorized!(_simd => has_tiny(tile.values));
                add_tile(sums, tile, run_len, weights);
            })
        })?;
        Ok((moments, has_tiny_value))
    })?;

    let mut parts = partials.iter().flat_map(|(moments, _)| moments.chunks(width));
    let mut total = parts.next().map_or_else(|| memory::zeros(width), memory::copy)?;
    parts.for_each(|part| ColumnMoments::merge_all(&mut total, part));
    Ok((total, partials.iter().any(|&(_, has_tiny_value)| has_tiny_value)))
}

/// Adds the values of a `tile` as rows of `run_len`. Missing values fill up the last.
fn add_tile(sums: &mut ShiftedSums<true>, tile: &Tile, run_len: usize, weights: Weights) {
    let n_runs = tile.values.len() / run_len;
    let runs = MatrixView::from_prefix(tile.values, n_runs, run_len);
    sums.add_rows(runs, (0..n_runs).map(|i| (i, weights.get(tile.rows.start + i))));
    let rest = &tile.values[n_runs * run_len..];
    if !rest.is_empty() {
        let mut last = [f64::NAN; NARROW * NARROW];
        last[..rest.len()].copy_from_slice(rest);
        sums.add_rows(MatrixView::from_prefix(&last, 1, run_len), [(0, 1.0)].into_iter());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard, assert_close, layouts, table};

    #[test]
    fn the_statistics_agree_with_two_plain_passes_over_the_observed_values() {
        // The second shape has more than one chunk, and the third more than one strip.
        for (n_rows, n_cols, is_weighted) in
            [(23, 11, true), (8300, 2, true), (8300, 2, false), (23, 515, false)]
        {
            let weights = if is_weighted { testing::weights(n_rows, 0) } else { vec![1.0; n_rows] };
            let given = is_weighted.then_some(&weights[..]);
            for hazard in Hazard::ALL {
                let mut x = table(hazard, n_rows, n_cols, 0);
                x.values_mut().iter_mut().step_by(7).for_each(|value| *value = f64::NAN);
                let fit = |x: Data| fit(x, given, &Params::default(), Context::default());
                let models = layouts(&x).map(|x| fit(x.view()).unwrap());
                for j in 0..n_cols {
                    let pairs = x.view().column(j).into_iter().zip(&weights);
                    let observed = pairs.filter(|(value, _)| !value.is_nan());
                    let total: f64 = observed.clone().map(|(_, w)| w).sum();
                    let mean = observed.clone().map(|(value, w)| w * value).sum::<f64>() / total;
                    let squares: f64 = observed.map(|(value, w)| w * (value - mean).powi(2)).sum();
                    for model in &models {
                        assert_close(&[model.mean[j]], &[mean], 1e-9);
                        assert_close(&[model.variance[j]], &[squares / total], 1e-9);
                    }
                }
            }
        }
    }
}
