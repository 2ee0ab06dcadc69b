//! Validation of input, with errors that name the row and column at fault.

use std::ops::Range;

use super::typed;
use crate::error::{require, require_size};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Result, Rows};

/// The most rows or columns. Their indices have 32 bits, which halves the memory traffic of every
/// list of them, and fit the `int32` that scikit-learn returns.
const MAX_DIMENSION: usize = i32::MAX as usize;

/// The largest magnitude in the data must be at least this. Its square, 1e-280, leaves room above
/// the underflow of `f64` for the squares of differences much smaller than the values.
const MIN_MAGNITUDE: f64 = 1e-140;

/// The values that are read at a time in the search for one that large, which is usually the first.
const UNDERFLOW_BLOCK_VALUES: usize = 1024;

#[inline(always)]
fn max_magnitude<T: Float>(values: &[T]) -> f64 {
    // Magnitudes are ordered as their bits are, and the compiler vectorises an integer maximum.
    let mut max = 0;
    for value in values {
        let magnitude = value.f64().abs();
        max = max.max(if magnitude.is_nan() { 0 } else { magnitude.to_bits() as i64 });
    }
    f64::from_bits(max as u64)
}

#[inline(always)]
fn are_finite<T: Float>(values: &[T]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}

impl<T: Float> Rows<'_, T> {
    fn all_finite(&self, rows: Range<usize>) -> bool {
        vectorized!(_simd => are_finite(self.values(rows)))
    }

    /// Fails at the first value of `rows` that is infinite, or is NaN unless `allow_nan`.
    fn check_values(&self, name: &'static str, rows: Range<usize>, allow_nan: bool) -> Result<()> {
        if self.all_finite(rows.clone()) {
            return Ok(());
        }
        let mut first_error = None;
        for row in rows {
            self.row(row).for_each(|column, value| {
                if value.is_infinite() | (value.is_nan() & !allow_nan) {
                    first_error.get_or_insert(Error::NotFinite { name, value, row, column });
                }
            });
        }
        first_error.map_or(Ok(()), Err)
    }

    fn is_zero_row(&self, i: usize) -> bool {
        self.row(i).values().iter().all(|value| value.is_zero())
    }

    fn row_has_value_below(&self, i: usize, bound: f64) -> bool {
        self.row(i).values().iter().fold(false, |any, value| any | (value.f64() < bound))
    }
}

impl Data<'_> {
    /// Whether every value of `rows` is finite.
    pub(crate) fn all_finite(&self, rows: Range<usize>) -> bool {
        typed!(self, x => x.all_finite(rows))
    }

    /// Fails unless there is a row and a column, and their indices fit in 31 bits.
    pub(crate) fn check_size(&self) -> Result<()> {
        let check = |name, count| {
            require((1..=MAX_DIMENSION).contains(&count), name, "between 1 and 2147483647", count)
        };
        check("the number of rows", self.n_rows())?;
        check("the number of columns", self.n_cols())
    }

    /// Fails unless the size is in range and every value is finite. Errors call the data `name`.
    pub(crate) fn check_finite(&self, name: &'static str, ctx: Context) -> Result<()> {
        self.check_size_and_values(name, false, ctx)
    }

    /// As [`Data::check_finite`], where NaN is a missing value.
    pub(crate) fn check_allowing_nan(&self, ctx: Context) -> Result<()> {
        self.check_size_and_values("X", true, ctx)
    }

    /// Fails if a value of `rows` is infinite.
    pub(crate) fn check_rows_allowing_nan(&self, rows: Range<usize>) -> Result<()> {
        typed!(self, x => x.check_values("X", rows, true))
    }

    fn check_size_and_values(
        &self,
        name: &'static str,
        allow_nan: bool,
        ctx: Context,
    ) -> Result<()> {
        self.check_size()?;
        let row_cost = self.row_cost();
        let tasks = chunks(self.n_rows(), rows_per_task(row_cost));
        let check = |rows| typed!(self, x => x.check_values(name, rows, allow_nan));
        ctx.for_work(self.n_rows() * row_cost).for_each(tasks, check)
    }

    /// Fails unless these rows are finite, and have the `n_cols` features of a fitted model.
    pub(crate) fn check_queries(&self, n_cols: usize, ctx: Context) -> Result<()> {
        require_size("the number of features of X", self.n_cols(), n_cols)?;
        self.check_finite("X", ctx)
    }

    /// Fails if the values are so small that their squares underflow and all rows seem equal.
    pub(crate) fn check_underflow(&self) -> Result<()> {
        let mut max = 0f64;
        for rows in chunks(self.n_rows(), UNDERFLOW_BLOCK_VALUES.div_ceil(self.row_cost())) {
            max = max.max(typed!(self, x => vectorized!(_simd => max_magnitude(x.values(rows)))));
            if max >= MIN_MAGNITUDE {
                return Ok(());
            }
        }
        let allowed = "0 or at least 1e-140, or their squares vanish; rescale the data";
        require(max == 0.0, "the largest value of X", allowed, format_args!("{max:e}"))
    }

    /// Fails if a row is all zeros, which has no direction and so no cosine distance.
    pub(crate) fn check_no_zero_rows(&self, name: &str) -> Result<()> {
        let is_zero = |&i: &usize| typed!(self, x => x.is_zero_row(i));
        let Some(row) = (0..self.n_rows()).find(is_zero) else { return Ok(()) };
        let why = "Cosine distance is undefined for zero vectors";
        Err(Error::Input(format!("{why}, and row {row} of {name} is all zeros.")))
    }

    /// Fails unless every value could be a distance: finite, and at most `tolerance` below zero.
    pub(crate) fn check_distances(&self, tolerance: f64, ctx: Context) -> Result<()> {
        self.check_finite("X", ctx)?;
        let has_negative = |&i: &usize| typed!(self, x => x.row_has_value_below(i, -tolerance));
        let Some(row) = (0..self.n_rows()).find(has_negative) else { return Ok(()) };
        Err(Error::Input(format!("Negative values in data passed as distances, in row {row}.")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, layouts, table};

    #[test]
    fn an_error_names_the_first_value_that_is_not_allowed() {
        let mut x = table(Hazard::Ties, 9, 7, 0);
        x.row_mut(3)[5] = f64::NAN;
        x.row_mut(8)[6] = f64::INFINITY;
        for layout in layouts(&x) {
            let strict = layout.view().check_finite("X", Context::default());
            assert!(matches!(strict, Err(Error::NotFinite { row: 3, column: 5, .. })));
            let lenient = layout.view().check_allowing_nan(Context::default());
            assert!(matches!(lenient, Err(Error::NotFinite { row: 8, column: 6, .. })));
        }
    }
}
