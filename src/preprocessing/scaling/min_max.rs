//! Maps each column linearly, so that its smallest and largest values become the ends of a range.
//!
//! The minimum is subtracted before the factor is applied. Multiplying first and then adding one
//! constant would round each value at the size of its offset. The cost is linear in the values.

use super::{apply, strips};
use crate::error::{require, require_size};
use crate::preprocessing::block::{MAX_TILE_COLUMNS, Numbers, Operation};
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
        let mut min = memory::zeros(x.grid.n_cols)?;
        let mut max = memory::zeros(x.grid.n_cols)?;
        let outs = min.chunks_mut(MAX_TILE_COLUMNS).zip(max.chunks_mut(MAX_TILE_COLUMNS));
        strips::for_each(x, outs, ctx, |strip, (min, max), ctx| {
            min.fill(f64::INFINITY);
            max.fill(f64::NEG_INFINITY);
            let partials = ctx.map_with(strip.chunks(), Vec::new, |scratch, rows| {
                let mut lows = memory::filled(f64::INFINITY, strip.run_len())?;
                let mut highs = memory::filled(f64::NEG_INFINITY, strip.run_len())?;
                x.for_each_tile(rows, strip.columns.clone(), scratch, |tile| {
                    vectorized!(_simd => widen(&mut lows, &mut highs, tile.values, tile.values));
                })?;
                Ok((lows, highs))
            })?;
            for (lows, highs) in partials {
                vectorized!(_simd => widen(min, max, &lows, &highs));
            }
            vectorized!(_simd => mark_empty(min, max));
            Ok(())
        })?;
        Ok(Self { min, max })
    }
}

/// Makes NaN of the ends that no value has widened.
#[inline(always)]
fn mark_empty(min: &mut [f64], max: &mut [f64]) {
    for (min, max) in min.iter_mut().zip(max) {
        let is_empty = *min > *max;
        *min = if is_empty { f64::NAN } else { *min };
        *max = if is_empty { f64::NAN } else { *max };
    }
}

/// Lowers each `min` to the rows of `lows`, and raises each `max` to those of `highs`, but never to
/// NaN. The last row may be short.
#[inline(always)]
fn widen(min: &mut [f64], max: &mut [f64], lows: &[f64], highs: &[f64]) {
    for (lows, highs) in lows.chunks(min.len()).zip(highs.chunks(min.len())) {
        for ((min, max), (&low, &high)) in min.iter_mut().zip(&mut *max).zip(lows.iter().zip(highs))
        {
            *min = if low < *min { low } else { *min };
            *max = if high > *max { high } else { *max };
        }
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
