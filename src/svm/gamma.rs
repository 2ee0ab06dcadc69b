//! The default scale of a kernel, from the variance of all the values of X taken together.
//!
//! It takes two passes over the stored values, one for their mean and one for their deviations,
//! with the correction of Chan, Golub and LeVeque (1983). The width of sparse data costs nothing.

use std::ops::Range;

use crate::data::{Weights, typed};
use crate::error::check_overflow;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Data, Float, Result, Rows};

/// The independent sums over a row: two vectors of AVX-512.
const BLOCK: usize = 16;

/// scikit-learn's `gamma="scale"`: 1 / (the number of features × the variance of all values), or 1
/// for constant data. A row counts as often as its weight says.
///
/// # Errors
///
/// Fails if `weights` are not valid sample weights for `x`, if `x` is not finite, or if its
/// variance is beyond the range of `f64`.
pub fn scaled_gamma(x: Data, weights: Option<&[f64]>, ctx: Context) -> Result<f64> {
    let weights = Weights::new(weights, x.n_rows())?;
    x.check_size()?;
    let n_values = weights.total(x.n_rows()) * x.n_cols() as f64;

    // The first pass is about one of the values, so that constant data has no variance at all.
    let first_row = (0..x.n_rows()).find(|&i| weights.get(i) > 0.0).unwrap_or(0);
    let first = typed!(x, x => x.row(first_row).get(0));
    let mean = first + Deviations::of(x, weights, first, ctx)?.sum / n_values;
    let Deviations { sum, squares } = Deviations::of(x, weights, mean, ctx)?;
    let total_variance = x.n_cols() as f64 * (squares / n_values - (sum / n_values).powi(2));

    let overflow = check_overflow("The variance of X", &[total_variance]);
    if overflow.is_err() {
        x.check_finite("X", ctx)?;
    }
    overflow?;
    x.check_underflow()?;
    Ok(if total_variance > 0.0 { total_variance.recip() } else { 1.0 })
}

/// The weighted sums of the differences of some values from a centre, and of their squares.
#[derive(Clone, Copy, Default)]
struct Deviations {
    sum: f64,
    squares: f64,
}

impl Deviations {
    fn of(x: Data, weights: Weights, centre: f64, ctx: Context) -> Result<Self> {
        let n_cols = x.n_cols();
        let tasks = chunks(x.n_rows(), rows_per_task(x.row_cost()));
        let parts = ctx.for_work(x.n_rows() * x.row_cost()).map(tasks, |rows| {
            Ok(typed!(x, x => vectorized!(_simd => Self::of_rows(x, n_cols, rows, weights, centre))))
        })?;
        Ok(parts.into_iter().fold(Self::default(), |total, part| total.plus(1.0, part)))
    }

    #[inline(always)]
    fn of_rows<T: Float>(
        x: Rows<T>,
        n_cols: usize,
        rows: Range<usize>,
        weights: Weights,
        centre: f64,
    ) -> Self {
        let mut total = Self::default();
        for i in rows.filter(|&i| weights.get(i) > 0.0) {
            let values = x.row(i).values();
            let mut row = Self::of_values(values, centre);
            if values.len() < n_cols {
                row = row.plus((n_cols - values.len()) as f64, Self::of_one(-centre));
            }
            total = total.plus(weights.get(i), row);
        }
        total
    }

    #[inline(always)]
    fn of_values<T: Float>(values: &[T], centre: f64) -> Self {
        let (blocks, rest) = values.as_chunks::<BLOCK>();
        let mut total = Self::default();
        if !blocks.is_empty() {
            let mut sums = [0.0; BLOCK];
            let mut squares = [0.0; BLOCK];
            for block in blocks {
                for lane in 0..BLOCK {
                    let deviation = block[lane].f64() - centre;
                    sums[lane] += deviation;
                    squares[lane] += deviation * deviation;
                }
            }
            total = Self { sum: sums.iter().sum(), squares: squares.iter().sum() };
        }
        for value in rest {
            total = total.plus(1.0, Self::of_one(value.f64() - centre));
        }
        total
    }

    #[inline(always)]
    fn of_one(deviation: f64) -> Self {
        Self { sum: deviation, squares: deviation * deviation }
    }

    #[inline(always)]
    fn plus(self, weight: f64, other: Self) -> Self {
        Self { sum: self.sum + weight * other.sum, squares: self.squares + weight * other.squares }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    #[test]
    fn gamma_follows_the_weighted_variance_in_every_layout() {
        const N_COLS: usize = BLOCK + 5;
        let weights = testing::weights(40, 0);
        for hazard in Hazard::ALL {
            let table = testing::table(hazard, 40, N_COLS, 1);
            let average = |f: &dyn Fn(f64) -> f64| {
                let terms = table.values().iter().enumerate();
                let sum: f64 = terms.map(|(i, &value)| weights[i / N_COLS] * f(value)).sum();
                sum / weights.iter().sum::<f64>() / N_COLS as f64
            };
            let mean = average(&|value| value);
            let variance = average(&|value| (value - mean).powi(2));
            for x in testing::layouts(&table) {
                let gamma = scaled_gamma(x.view(), Some(&weights), Context::default()).unwrap();
                testing::assert_close(&[gamma * variance * N_COLS as f64], &[1.0], 1e-12);
            }
        }
    }
}
