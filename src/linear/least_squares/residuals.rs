//! The residuals r = y - X β - b, and their products Xᵀ W r with the columns, in one pass.
//!
//! Near the optimum both are differences of nearly equal numbers. So they are summed in twice the
//! working precision (Ogita, Rump and Oishi, 2005), from the data exactly as it was given. A pass
//! costs some eight times as much as a plain one.

use std::ops::Range;

use crate::data::{Row, typed};
use crate::float::two_sum;
use crate::linalg::statistics::WeightedRows;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Float, Result, Rows, memory};

/// The work of a compensated product, in plain multiply-adds.
const COMPENSATED_WORK: usize = 8;

/// Each task returns sums of its own, so this bounds the memory of a pass.
const MAX_TASKS: usize = 1024;

/// The independent sums along a dense row, which the compiler keeps in vectors. The number is
/// fixed, so that the result is the same on every instruction set.
const LANES: usize = 8;

/// A number in twice the working precision, as the unevaluated sum `high` + `low`.
#[derive(Clone, Copy, Default)]
pub(crate) struct DoubleDouble {
    pub high: f64,
    pub low: f64,
}

impl DoubleDouble {
    /// Adds `multiplier` × `value`.
    #[inline(always)]
    pub fn add_product(&mut self, multiplier: Self, value: f64) {
        add_product(&mut self.high, &mut self.low, multiplier, value);
    }

    pub fn rounded(self) -> f64 {
        self.high + self.low
    }

    /// The same number, with `high` as near to it as can be.
    #[inline(always)]
    fn normalized(self) -> Self {
        let (high, low) = two_sum(self.high, self.low);
        Self { high, low }
    }
}

/// Adds `multiplier` × `value` to the sum `high` + `low`. Loops keep the two parts in separate
/// arrays, so that they vectorise.
#[inline(always)]
fn add_product(high: &mut f64, low: &mut f64, multiplier: DoubleDouble, value: f64) {
    let product = multiplier.high * value;
    let product_error = multiplier.low.mul_add(value, multiplier.high.mul_add(value, -product));
    let (sum, sum_error) = two_sum(*high, product);
    *low += sum_error + product_error;
    *high = sum;
}

/// Sums over the rows, of the residuals r of one target.
pub(crate) struct ResidualSums {
    /// The two parts of Σ weight r a, for each feature a and last for the column of ones.
    high: Vec<f64>,
    low: Vec<f64>,
    /// Σ weight r².
    pub sum_of_squares: f64,
}

impl ResidualSums {
    /// `beta` holds the high and the low parts of the coefficients, each with the intercept last.
    pub fn of(data: WeightedRows, target: usize, beta: [&[f64]; 2], ctx: Context) -> Result<Self> {
        let x = data.x;
        let n_rows = x.n_rows();
        let row_work = COMPENSATED_WORK * x.row_cost();

        // A task of sparse rows must also be large enough to be worth its own dense sums.
        let min_rows = (n_rows / MAX_TASKS).max(4 * x.n_cols() / x.row_cost());
        let tasks = chunks(n_rows, rows_per_task(row_work).max(min_rows));
        let parts = ctx.for_work(n_rows * row_work).map(tasks, |rows| {
            let mut sums = Self::zeros(x.n_cols())?;
            typed!(x, x => vectorized!(_simd => sums.add_rows(data, x, rows, target, beta)));
            Ok(sums)
        })?;

        let mut total = Self::zeros(x.n_cols())?;
        for part in parts {
            for (j, (high, low)) in total.high.iter_mut().zip(&mut total.low).enumerate() {
                add_product(high, low, part.dot_with_column(j), 1.0);
            }
            total.sum_of_squares += part.sum_of_squares;
        }
        Ok(total)
    }

    /// Σ weight r a for column `j`. The column after the features is all ones.
    pub(super) fn dot_with_column(&self, j: usize) -> DoubleDouble {
        DoubleDouble { high: self.high[j], low: self.low[j] }
    }

    fn zeros(n_features: usize) -> Result<Self> {
        let zeros = || memory::zeros(n_features + 1);
        Ok(Self { high: zeros()?, low: zeros()?, sum_of_squares: 0.0 })
    }

    /// Adds some `rows` of the `data`, whose features are `x`.
    #[inline(always)]
    fn add_rows<T: Float>(
        &mut self,
        data: WeightedRows,
        x: Rows<T>,
        rows: Range<usize>,
        target: usize,
        beta: [&[f64]; 2],
    ) {
        for i in rows.filter(|&i| data.weights.get(i) > 0.0) {
            let residual = residual(x.row(i), data.y.row(i)[target], beta);
            let mut weighted = DoubleDouble::default();
            weighted.add_product(residual, data.weights.get(i));
            self.sum_of_squares += weighted.high * residual.high;
            self.add_scaled_row(x.row(i), weighted);
        }
    }

    #[inline(always)]
    fn add_scaled_row<T: Float>(&mut self, row: Row<T>, multiplier: DoubleDouble) {
        let Self { high, low, .. } = self;
        if let Row::Dense(values) = row {
            for ((high, low), value) in high.iter_mut().zip(low.iter_mut()).zip(values) {
                add_product(high, low, multiplier, value.f64());
            }
        } else {
            row.for_each(
                #[inline(always)]
                |j, value| add_product(&mut high[j], &mut low[j], multiplier, value),
            );
        }
        let ones = high.len() - 1;
        add_product(&mut high[ones], &mut low[ones], multiplier, 1.0);
    }
}

/// y - x·β - b for one row. The intercept b is the last entry of β.
#[inline(always)]
fn residual<T: Float>(row: Row<T>, y: f64, [beta_high, beta_low]: [&[f64]; 2]) -> DoubleDouble {
    let mut residual = DoubleDouble { high: y, low: 0.0 };
    let mut subtract_term = |j: usize, value: f64| {
        residual.add_product(DoubleDouble { high: beta_high[j], low: beta_low[j] }, -value);
    };
    subtract_term(beta_high.len() - 1, 1.0);
    let Row::Dense(values) = row else {
        row.for_each(subtract_term);
        return residual.normalized();
    };

    // The columns after the last whole block are taken one by one.
    let (blocks, _) = values.as_chunks::<LANES>();
    let n_blocked = LANES * blocks.len();
    for (j, value) in values.iter().enumerate().skip(n_blocked) {
        subtract_term(j, value.f64());
    }

    let mut highs = [0.0; LANES];
    let mut lows = [0.0; LANES];
    let (high_blocks, _) = beta_high.as_chunks::<LANES>();
    let (low_blocks, _) = beta_low.as_chunks::<LANES>();
    for (values, (high, low)) in blocks.iter().zip(high_blocks.iter().zip(low_blocks)) {
        for lane in 0..LANES {
            let coefficient = DoubleDouble { high: high[lane], low: low[lane] };
            add_product(&mut highs[lane], &mut lows[lane], coefficient, values[lane].f64());
        }
    }
    for (high, low) in highs.into_iter().zip(lows).take(n_blocked) {
        residual.add_product(DoubleDouble { high, low }, -1.0);
    }
    residual.normalized()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::testing::{Hazard, layouts, table};

    /// Every input is a whole number, so integer arithmetic is exact. β has more digits than `f64`.
    #[test]
    fn the_sums_are_exact_where_working_precision_is_not() {
        let ctx = Context::default();
        for n_features in [3, 2 * LANES + 3] {
            let values = table(Hazard::Ties, 9, n_features, 0);
            let y = Matrix::from_fn(9, 1, |i, _| i as f64);
            let weights: Vec<f64> = (0..9).map(|i| f64::from(i % 3)).collect();
            let high: Vec<f64> = (0..=n_features).map(|j| (j + 1) as f64 * 2f64.powi(60)).collect();
            let low: Vec<f64> = (0..=n_features).map(|j| (j % 4) as f64).collect();

            let entry = |i: usize, j: usize| values.row(i).get(j).map_or(1, |&value| value as i128);
            let score = |i| -> i128 {
                (0..=n_features).map(|j| entry(i, j) * (high[j] as i128 + low[j] as i128)).sum()
            };
            for x in layouts(&values) {
                let data =
                    WeightedRows::new(x.view(), Some(y.view()), Some(&weights), ctx).unwrap();
                let sums = ResidualSums::of(data, 0, [&high, &low], ctx).unwrap();
                for j in 0..=n_features {
                    let term = |i: usize| weights[i] as i128 * (i as i128 - score(i)) * entry(i, j);
                    let found = sums.dot_with_column(j);
                    assert_eq!(
                        found.high as i128 + found.low as i128,
                        (0..9).map(term).sum::<i128>()
                    );
                }
            }
        }
    }
}
