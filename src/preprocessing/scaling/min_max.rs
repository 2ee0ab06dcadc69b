//! Maps each column linearly, so that its smallest and largest values become the ends of a range.
//!
//! The minimum is subtracted before the factor is applied. Multiplying first and then adding one
//! constant would round each value at the size of its offset. The cost is linear in the values.

use super::apply;
use crate::data::moment_chunks;
use crate::error::{check_overflow, require};
use crate::preprocessing::block::{Numbers, Operation};
use crate::simd::vectorized;
use crate::{Context, Data, Float, Matrix, Result, memory};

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
        let partials = ctx.map_with(tasks, Vec::new, |tile, rows| {
            let mut found = Self::empty(n_cols)?;
            x.for_each_tile(rows, tile, |_, values| vectorized!(_simd => found.add_rows(values)))?;
            Ok(found)
        })?;
        let mut total = Self::empty(n_cols)?;
        for partial in &partials {
            total.add_rows(&partial.min);
            total.add_rows(&partial.max);
        }
        Ok(total)
    }

    fn empty(n_cols: usize) -> Result<Self> {
        Ok(Self { min: memory::filled(f64::NAN, n_cols)?, max: memory::filled(f64::NAN, n_cols)? })
    }

    /// Widens the ends to take in some whole rows.
    #[inline(always)]
    fn add_rows(&mut self, values: &[f64]) {
        for row in values.chunks_exact(self.min.len().max(1)) {
            for ((min, max), &value) in self.min.iter_mut().zip(&mut self.max).zip(row) {
                // Of a number and NaN, these choose the number.
                *min = min.min(value);
                *max = max.max(value);
            }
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
    /// Fails unless the range has a positive, finite width, and every factor is finite.
    pub(crate) fn of(extrema: Extrema, params: &Params) -> Result<Self> {
        let width = params.high - params.low;
        let allowed = "positive and finite";
        require(width > 0.0 && width.is_finite(), "the width of the range", allowed, width)?;
        let ends = extrema.min.iter().zip(&extrema.max);
        let scale = memory::try_collect(ends.map(|(&min, &max)| factor(min, max, width)))?;
        Ok(Self { params: *params, extrema, scale })
    }

    /// The scaled rows.
    ///
    /// Fails if `x` is sparse, or has an infinity or the wrong number of features.
    pub fn transform<T: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        let low = memory::filled(self.params.low, self.scale.len())?;
        let high = memory::filled(self.params.high, self.scale.len())?;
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

/// The factor that stretches a column to `width`. It is NaN for a column that has no value.
fn factor(min: f64, max: f64, width: f64) -> Result<f64> {
    let range = max - min;
    let magnitude = min.abs().max(max.abs());
    let is_constant = range <= MAX_CONSTANT_RANGE * magnitude.min(1.0);
    let factor = if is_constant { width } else { width / range };
    if !range.is_nan() {
        check_overflow("The range of a column of X, or its inverse,", &[range, factor])?;
    }
    Ok(factor)
}

/// Finds the ends of each column of `x`, ignoring NaN.
///
/// Fails if `x` is sparse or has an infinity, or if `low` is not below `high`.
pub fn fit(x: Data, params: &Params, ctx: Context) -> Result<Model> {
    Model::of(Extrema::of(&apply::numbers(x, Vec::new())?, ctx)?, params)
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
