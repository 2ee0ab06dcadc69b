//! Weighted means and variances of columns, which stay accurate whatever the offset of the data.
//!
//! The textbook formula, the mean square less the squared mean, cancels when the mean is large. So
//! each chunk of dense rows is summed as differences from its own first row, in one pass, and
//! chunks are merged by the rule of Chan, Golub and LeVeque (1983). Sparse data takes two passes.
//! The cost is linear in the stored values.

use super::{Weights, typed};
use crate::error::check_overflow;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, CsrView, Data, Float, MatrixView, Result, Rows, memory};

/// Roughly the most chunks of one pass. It bounds the memory that their moments take.
const MAX_CHUNKS: usize = 1024;

/// The coefficients that merge the moments of a second set of rows into those of a first.
///
/// With δ for the second mean less the first, the mean grows by `fraction` × δ. The squared
/// deviations are those of both sets, plus `cross_weight` × δ².
pub(crate) struct Pooling {
    /// w₂ / (w₁ + w₂), for sets of weights w₁ and w₂.
    pub fraction: f64,
    /// w₁ w₂ / (w₁ + w₂).
    pub cross_weight: f64,
}

impl Pooling {
    pub fn new(first_weight: f64, second_weight: f64) -> Self {
        let fraction =
            if second_weight > 0.0 { second_weight / (first_weight + second_weight) } else { 0.0 };
        Self { fraction, cross_weight: first_weight * fraction }
    }
}

/// The first two moments of each column of some weighted rows.
#[derive(Clone)]
pub(crate) struct Moments {
    /// The total weight of the rows.
    pub weight: f64,
    pub mean: Vec<f64>,
    /// The weighted sum of squared differences from the mean: `weight` times the variance.
    pub squared_deviations: Vec<f64>,
}

impl Moments {
    /// The moments of `x`. Fails as [`Data::check_finite`] and [`Data::check_underflow`] do, or if
    /// a variance overflows.
    pub fn of(x: Data, weights: Weights, ctx: Context) -> Result<Self> {
        x.check_size()?;
        let moments = typed!(x, rows => Self::of_rows(rows, weights, ctx))?;

        // Finite sums prove that the values are finite, which saves a pass. That does not hold with
        // weights, because rows of weight zero are skipped.
        let overflow = check_overflow("The variance of X", &moments.squared_deviations);
        if overflow.is_err() || weights.as_slice().is_some() {
            x.check_finite("X", ctx)?;
        }
        overflow?;
        x.check_underflow()?;
        Ok(moments)
    }

    /// The mean over the columns of their variances.
    pub fn mean_variance(&self) -> f64 {
        self.squared_deviations.iter().sum::<f64>() / (self.weight * self.mean.len() as f64)
    }

    /// The variance of all values taken together, whatever their column.
    pub fn pooled_variance(&self) -> f64 {
        let n_cols = self.mean.len() as f64;
        let offsets = self.mean.iter().map(|mean| mean - self.mean[0]);
        let mean_offset = offsets.clone().sum::<f64>() / n_cols;
        let between_columns: f64 = offsets.map(|offset| (offset - mean_offset).powi(2)).sum();
        self.mean_variance() + between_columns / n_cols
    }

    /// The moments of no rows.
    fn empty(n_cols: usize) -> Self {
        let zeros = || memory::or_unwind(memory::zeros(n_cols));
        Self { weight: 0.0, mean: zeros(), squared_deviations: zeros() }
    }

    fn of_rows<T: Float>(x: Rows<T>, weights: Weights, ctx: Context) -> Result<Self> {
        let x = match x {
            Rows::Dense(x) => x,
            Rows::Sparse(x) => return Ok(Self::of_sparse(x, weights)),
        };
        let chunk_rows = rows_per_task(x.n_cols()).max(x.n_rows() / MAX_CHUNKS);
        let tasks = chunks(x.n_rows(), chunk_rows);
        let ctx = ctx.for_work(x.values().len());
        let partials = ctx.map(tasks, |rows| Ok(Self::of_dense(x, rows, weights)))?;
        Ok(partials.iter().fold(Self::empty(x.n_cols()), Self::merged))
    }

    /// The moments of some `rows` of `x`, computed on the calling thread and without any check.
    pub fn of_dense<T: Float>(
        x: MatrixView<T>,
        rows: impl Iterator<Item = usize>,
        weights: Weights,
    ) -> Self {
        let mut rows = rows.filter(|&i| weights.get(i) > 0.0).peekable();
        let Some(&first) = rows.peek() else { return Self::empty(x.n_cols()) };
        let mut sums = ShiftedSums::new(x.row(first));
        vectorized!(_simd => sums.add_rows(x, rows, weights));
        sums.into_moments()
    }

    /// One pass over the stored values finds the means, and another the deviations.
    fn of_sparse<T: Float>(x: CsrView<T>, weights: Weights) -> Self {
        let rows = Rows::Sparse(x);
        let mut moments = Self::empty(x.n_cols());
        moments.weight = weights.total(x.n_rows());
        for i in 0..x.n_rows() {
            rows.row(i).add_to(&mut moments.mean, weights.get(i) / moments.weight);
        }

        let mut stored_weights: Vec<f64> = memory::or_unwind(memory::zeros(x.n_cols()));
        for i in (0..x.n_rows()).filter(|&i| weights.get(i) > 0.0) {
            rows.row(i).for_each(|column, value| {
                moments.squared_deviations[column] +=
                    weights.get(i) * (value - moments.mean[column]).powi(2);
                stored_weights[column] += weights.get(i);
            });
        }

        // The zeros of a column all deviate by its mean, and are added in one step.
        let columns = moments.squared_deviations.iter_mut().zip(&moments.mean);
        for ((squares, mean), stored_weight) in columns.zip(stored_weights) {
            *squares += (moments.weight - stored_weight).max(0.0) * mean * mean;
        }
        moments
    }

    /// The moments of the rows of both.
    fn merged(mut self, other: &Self) -> Self {
        if other.weight > 0.0 {
            let pooling = Pooling::new(self.weight, other.weight);
            for column in 0..self.mean.len() {
                let delta = other.mean[column] - self.mean[column];
                self.mean[column] += pooling.fraction * delta;
                self.squared_deviations[column] +=
                    other.squared_deviations[column] + pooling.cross_weight * delta * delta;
            }
            self.weight += other.weight;
        }
        self
    }
}

/// Weighted sums of the differences of rows from one row, the `shift`, and of their squares.
struct ShiftedSums<'a, T> {
    shift: &'a [T],
    weight: f64,
    sums: Vec<f64>,
    squares: Vec<f64>,
}

impl<'a, T: Float> ShiftedSums<'a, T> {
    fn new(shift: &'a [T]) -> Self {
        let zeros = || memory::or_unwind(memory::zeros(shift.len()));
        Self { shift, weight: 0.0, sums: zeros(), squares: zeros() }
    }

    #[inline(always)]
    fn add_rows(&mut self, x: MatrixView<T>, rows: impl Iterator<Item = usize>, weights: Weights) {
        for i in rows {
            let weight = weights.get(i);
            self.weight += weight;
            let totals = self.sums.iter_mut().zip(&mut self.squares);
            for ((sum, squares), (value, shift)) in totals.zip(x.row(i).iter().zip(self.shift)) {
                let difference = value.f64() - shift.f64();
                *sum += weight * difference;
                *squares += weight * difference * difference;
            }
        }
    }

    fn into_moments(self) -> Moments {
        let Self { shift, weight, mut sums, mut squares } = self;
        for ((sum, squares), shift) in sums.iter_mut().zip(&mut squares).zip(shift) {
            let mean_difference = *sum / weight;
            // Rounding can leave this just below zero. Unlike `max`, `abs` keeps a NaN.
            *squares = (*squares - *sum * mean_difference).abs();
            *sum = shift.f64() + mean_difference;
        }
        Moments { weight, mean: sums, squared_deviations: squares }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard, assert_close, layouts, table};

    #[test]
    fn moments_agree_with_two_plain_passes() {
        // The second shape has more than one chunk.
        for (n_rows, n_cols) in [(23, 11), (8300, 1)] {
            let list = testing::weights(n_rows, 0);
            let weights = Weights::new(Some(&list), n_rows).unwrap();
            for hazard in Hazard::ALL {
                let x = table(hazard, n_rows, n_cols, 0);
                let found = layouts(&x).map(|x| Moments::of(x.view(), weights, Context::default()));
                for j in 0..n_cols {
                    let column = x.view().column(j);
                    let terms = column.iter().zip(&list);
                    let sum: f64 = terms.clone().map(|(value, w)| w * value).sum();
                    let mean = sum / weights.total(n_rows);
                    let squares: f64 = terms.map(|(value, w)| w * (value - mean).powi(2)).sum();
                    for found in &found {
                        let found = found.as_ref().unwrap();
                        assert_close(&[found.mean[j]], &[mean], 1e-9);
                        assert_close(&[found.squared_deviations[j]], &[squares], 1e-9);
                    }
                }
            }
        }
    }
}
