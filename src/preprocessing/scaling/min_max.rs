//! Maps each column linearly, so that its smallest and largest values become the ends of a range.
//!
//! The minimum is subtracted before the factor is applied. Multiplying first and then adding one
//! constant would round each value at the size of its offset. The cost is linear in the values.

use super::apply;
use crate::data::moment_chunks;
use crate::error::{require, require_size};
use crate::preprocessing::block::{MAX_TILE_COLUMNS, NARROW, Numbers, Operation};
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Matrix, Result, memory};

/// A column is constant if its range is below this, and below this fraction of its magnitude. The
/// first bound is scikit-learn's. The second keeps a column in tiny units from counting as one.
const MAX_CONSTANT_RANGE: f64 = 10.0 * f64::EPSILON;

/// The settings of a scaling to a range.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params {
    /// What a column's minimum becomes. The default is 0.
    pub low: f64,
    /// What a column's maximum becomes. It must be above `low`, and the default is 1.
    pub high: f64,
    /// Whether results outside the range are moved to its ends. The default is false.
    pub clip: bool,
}

impl Default for Params {
    fn default() -> Self {
        Self { low: 0.0, high: 1.0, clip: false }
    }
}

/// The ends of each column. They are NaN for a column that has no value.
#[derive(Debug, Clone, PartialEq)]
pub struct Extrema {
    /// The smallest values.
    pub min: Vec<f64>,
    /// The largest values.
    pub max: Vec<f64>,
}

impl Extrema {
    /// The extrema of a table that is computed a tile at a time.
    pub(crate) fn of(x: &Numbers, ctx: Context) -> Result<Self> {
        x.check()?;
        let n_cols = x.grid.n_cols;
        let tasks = moment_chunks(x.grid.n_rows, n_cols);
        let ctx = ctx.for_work(x.grid.n_rows * n_cols);
        // The ends of a narrow table are found for several rows side by side.
        let run_rows = if n_cols < NARROW { NARROW } else { 1 };
        let partials = ctx.map_with(tasks, Vec::new, |scratch, rows| {
            let mut found = Self::empty(run_rows * n_cols)?;
            x.for_each_tile(rows, MAX_TILE_COLUMNS, scratch, |tile| {
                found.widen(tile.columns.start, run_rows * tile.columns.len(), tile.values);
            })?;
            Ok(found)
        })?;

        let mut partials = partials.into_iter();
        let first = if run_rows == 1 { partials.next() } else { None };
        let mut total = first.map_or_else(|| Self::empty(n_cols), Ok)?;
        for partial in partials {
            total.widen(0, n_cols, &partial.min);
            total.widen(0, n_cols, &partial.max);
        }
        Ok(total)
    }

    fn empty(n_cols: usize) -> Result<Self> {
        Ok(Self { min: memory::filled(f64::NAN, n_cols)?, max: memory::filled(f64::NAN, n_cols)? })
    }

    /// Widens the `width` ends from `first` on, to take in rows of `values`. The last may be short.
    fn widen(&mut self, first: usize, width: usize, values: &[f64]) {
        #[inline(always)]
        fn widen_by_row(min: &mut [f64], max: &mut [f64], row: &[f64]) {
            for ((min, max), &value) in min.iter_mut().zip(max).zip(row) {
                // Of a number and NaN, these choose the number.
                *min = min.min(value);
                *max = max.max(value);
            }
        }
        vectorized!(_simd => for row in values.chunks(width.max(1)) {
            widen_by_row(&mut self.min[first..], &mut self.max[first..], row);
        });
    }
}

/// The map of each column: x becomes `(x - min) * scale + low`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// The settings of the fit.
    pub params: Params,
    /// The ends of the training data.
    pub extrema: Extrema,
    /// The width of the range over that of the column, which counts as 1 if it is constant.
    pub scale: Vec<f64>,
}

impl Model {
    /// The scaled rows.
    ///
    /// Fails if `x` is sparse, or has an infinity or the wrong number of features.
    pub fn transform<T: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        require_size("the number of features of X", x.n_cols(), self.scale.len())?;
        let low = [self.params.low];
        let high = [self.params.high];
        let mut operations = vec![
            Operation::Subtract(&self.extrema.min),
            Operation::Multiply(&self.scale),
            Operation::Add(&low),
        ];
        if self.params.clip {
            operations.extend([Operation::AtLeast(&low), Operation::AtMost(&high)]);
        }
        apply::dense(x, operations, ctx)
    }
}

/// The factors that stretch columns with these ends to `width`, with NaN for one that has no value.
///
/// Fails unless the width is positive and finite, and every factor is finite.
pub(crate) fn factors(min: &[f64], max: &[f64], width: f64) -> Result<Vec<f64>> {
    require(
        width > 0.0 && width.is_finite(),
        "the width of the range",
        "positive and finite",
        width,
    )?;
    require_size("the number of maxima", max.len(), min.len())?;
    let mut factors = memory::zeros(min.len())?;
    if vectorized!(_simd => write_factors(min, max, width, &mut factors)) {
        Ok(factors)
    } else {
        Err(Error::Overflow { what: "The range of a column of X, or its inverse," })
    }
}

/// Returns whether no range and no factor is infinite.
#[inline(always)]
fn write_factors(min: &[f64], max: &[f64], width: f64, factors: &mut [f64]) -> bool {
    let mut has_overflowed = false;
    for ((factor, min), max) in factors.iter_mut().zip(min).zip(max) {
        let range = max - min;
        let magnitude = min.abs().max(max.abs());
        let is_constant = range <= MAX_CONSTANT_RANGE * magnitude.min(1.0);
        *factor = width / if is_constant { 1.0 } else { range };
        has_overflowed |= range.is_infinite() | factor.is_infinite();
    }
    !has_overflowed
}

/// Whether each of the `intercepts` is `low - min * scale`, so that its map takes `min` to `low`.
#[cfg(feature = "python")]
pub(crate) fn maps_min_to_low(min: &[f64], scale: &[f64], intercepts: &[f64], low: f64) -> bool {
    let columns = min.iter().zip(scale).zip(intercepts);
    let agree = |all: bool, ((min, scale), intercept): ((&f64, &f64), &f64)| {
        all & ((low - min * scale == *intercept) | min.is_nan())
    };
    [scale.len(), intercepts.len()] == [min.len(); 2]
        && vectorized!(_simd => columns.fold(true, agree))
}

/// Finds the ends of each column of `x`, ignoring NaN.
///
/// Fails if `x` is sparse or has an infinity, or if `low` is not below `high`.
pub fn fit(x: Data, params: &Params, ctx: Context) -> Result<Model> {
    let extrema = Extrema::of(&apply::numbers(x, Vec::new())?, ctx)?;
    let scale = factors(&extrema.min, &extrema.max, params.high - params.low)?;
    Ok(Model { params: *params, extrema, scale })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, assert_close, table};

    #[test]
    fn the_ends_of_each_column_become_those_of_the_range() {
        let params = Params { low: -1.0, high: 3.0, clip: true };
        let ctx = Context::default();
        for hazard in Hazard::ALL {
            let mut x = table(hazard, 8300, 3, 0);
            x.row_mut(0)[1] = f64::NAN;
            let x = Data::from(x.view());
            let scaled = fit(x, &params, ctx).unwrap().transform::<f64>(x, ctx).unwrap();
            assert!(scaled.row(0)[1].is_nan());
            for column in (0..3).map(|j| scaled.view().column(j)) {
                let ends = [f64::min, f64::max].map(|end| column.iter().copied().fold(1.0, end));
                assert_close(&ends, &[-1.0, 3.0], 1e-15);
            }
        }
    }
}
