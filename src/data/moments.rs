//! Weighted means and variances of columns, in one pass that no offset can spoil.
//!
//! Each chunk of rows is summed as differences from its own first row, and chunks are merged by
//! the rule of Chan, Golub and LeVeque (1983).

use super::{Weights, typed};
use crate::error::no_overflow;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, CsrView, Data, Float, MatrixView, Result, Rows, memory};

/// How two sets of rows pool, given the gap from the first's mean to the second's: the mean moves by
/// `share` × gap, and the scatter is the sum of the two and `leverage` × gap².
pub(crate) struct Pooling {
    pub share: f64,
    pub leverage: f64,
}

impl Pooling {
    pub fn new(weight: f64, other: f64) -> Self {
        let share = if other > 0.0 { other / (weight + other) } else { 0.0 };
        Self { share, leverage: weight * share }
    }
}

#[derive(Clone)]
pub(crate) struct Moments {
    pub weight: f64,
    pub mean: Vec<f64>,
    /// For each column, the weighted sum of squared differences from the mean.
    pub scatter: Vec<f64>,
}

impl Moments {
    /// The moments of `x`, which this pass also checks as [`Data::check`] does.
    pub fn of(x: Data, weights: Weights, ctx: Context) -> Result<Self> {
        x.check_size()?;
        let n = x.n_rows();
        let d = x.n_cols();
        let moments = typed!(x, rows => match rows {
            Rows::Sparse(matrix) => Self::of_sparse(matrix, weights),
            Rows::Dense(matrix) => {
                let parts = chunks(n, rows_per_task(d).max(n / 1024));
                let parts =
                    ctx.for_work(n * d).map(parts, |part| Ok(Self::of_dense(matrix, part, weights)))?;
                parts.iter().fold(Self::zero(d), Self::merged)
            }
        });
        let overflow = no_overflow("The variance of X", &moments.scatter);
        // The sums pass over rows of no weight, so they vouch for unweighted data alone.
        if overflow.is_err() || weights.list().is_some() {
            x.check("X", ctx)?;
        }
        overflow.and_then(|()| x.check_scale()).map(|()| moments)
    }

    /// The mean over the columns of their variances.
    pub fn mean_variance(&self) -> f64 {
        self.scatter.iter().sum::<f64>() / (self.weight * self.mean.len() as f64)
    }

    /// The variance of all values taken together.
    pub fn pooled_variance(&self) -> f64 {
        let d = self.mean.len() as f64;
        let offsets = self.mean.iter().map(|mean| mean - self.mean[0]);
        let centre = offsets.clone().sum::<f64>() / d;
        self.mean_variance() + offsets.map(|offset| (offset - centre).powi(2)).sum::<f64>() / d
    }

    fn zero(d: usize) -> Self {
        let zeros = || memory::or_unwind(memory::zeros(d));
        Self { weight: 0.0, mean: zeros(), scatter: zeros() }
    }

    pub fn of_dense<T: Float>(
        x: MatrixView<T>,
        rows: impl Iterator<Item = usize>,
        weights: Weights,
    ) -> Self {
        let mut sums = Self::zero(x.n_cols());
        let mut rows = rows.filter(|&i| weights.get(i) > 0.0).peekable();
        let Some(anchor) = rows.peek().map(|&first| x.row(first)) else { return sums };
        vectorized!(_simd => for i in rows {
            let weight = weights.get(i);
            sums.weight += weight;
            let totals = sums.mean.iter_mut().zip(&mut sums.scatter);
            for ((sum, squares), (value, anchor)) in totals.zip(x.row(i).iter().zip(anchor)) {
                let offset = value.f64() - anchor.f64();
                *sum += weight * offset;
                *squares += weight * offset * offset;
            }
        });
        for ((sum, squares), anchor) in sums.mean.iter_mut().zip(&mut sums.scatter).zip(anchor) {
            let offset = *sum / sums.weight;
            *squares = (*squares - *sum * offset).abs();
            *sum = anchor.f64() + offset;
        }
        sums
    }

    /// Two passes over the stored values; the zeros of a column are added in one step.
    fn of_sparse<T: Float>(x: CsrView<T>, weights: Weights) -> Self {
        let mut sums = Self::zero(x.n_cols());
        let rows = Rows::Sparse(x);
        sums.weight = weights.total(x.n_rows());
        for i in 0..x.n_rows() {
            rows.row(i).add_to(&mut sums.mean, weights.get(i) / sums.weight);
        }
        let mut stored: Vec<f64> = memory::or_unwind(memory::zeros(x.n_cols()));
        for i in (0..x.n_rows()).filter(|&i| weights.get(i) > 0.0) {
            rows.row(i).for_each(|column, value| {
                sums.scatter[column] += weights.get(i) * (value - sums.mean[column]).powi(2);
                stored[column] += weights.get(i);
            });
        }
        for ((scatter, mean), stored) in sums.scatter.iter_mut().zip(&sums.mean).zip(stored) {
            *scatter += (sums.weight - stored).max(0.0) * mean * mean;
        }
        sums
    }

    fn merged(mut self, other: &Self) -> Self {
        if other.weight > 0.0 {
            let Pooling { share, leverage } = Pooling::new(self.weight, other.weight);
            for column in 0..self.mean.len() {
                let gap = other.mean[column] - self.mean[column];
                self.mean[column] += share * gap;
                self.scatter[column] += other.scatter[column] + leverage * gap * gap;
            }
            self.weight += other.weight;
        }
        self
    }
}
