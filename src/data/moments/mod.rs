//! Weighted means and variances of columns, which stay accurate whatever the offset of the data.
//!
//! The textbook formula, the mean square less the squared mean, cancels when the mean is large. So
//! each chunk of rows is summed as differences from a value of its own, in one pass, and chunks are
//! merged by the rule of Chan, Golub and LeVeque (1983). The cost is linear in the stored values.
//!
//! `sums` has the pass, which can skip missing values, and `column` has the merge.

mod column;
mod sums;

use std::ops::Range;

pub(crate) use column::{ColumnMoments, Pooling};
pub(crate) use sums::ShiftedSums;

use super::{Weights, typed};
use crate::error::check_overflow;
use crate::parallel::{chunks, rows_per_task};
use crate::{Context, Data, Float, MatrixView, Result, Rows, memory};

/// Roughly the most chunks of one pass. It bounds the memory that their moments take.
const MAX_CHUNKS: usize = 1024;

/// The fewest rows of a chunk, whose moments then take at most a sixteenth of its own memory.
const MIN_CHUNK_ROWS: usize = 128;

/// The chunks of rows that are summed separately, and then merged in order.
pub(crate) fn moment_chunks(
    n_rows: usize,
    n_cols: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    chunks(n_rows, rows_per_task(n_cols).max(MIN_CHUNK_ROWS).max(n_rows / MAX_CHUNKS))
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

    fn of_rows<T: Float>(x: Rows<T>, weights: Weights, ctx: Context) -> Result<Self> {
        let x = match x {
            Rows::Dense(x) => x,
            Rows::Sparse(x) => {
                let columns = ShiftedSums::<false>::sparse_moments(x, 1.0, weights)?;
                return Self::of_columns(weights.total(x.n_rows()), columns);
            }
        };
        let tasks = moment_chunks(x.n_rows(), x.n_cols());
        let ctx = ctx.for_work(x.values().len());
        let partials = ctx.map(tasks, |rows| dense_columns(x, rows, weights))?;
        let mut columns = memory::zeros(x.n_cols())?;
        for partial in &partials {
            ColumnMoments::merge_all(&mut columns, partial);
        }
        Self::of_columns(columns[0].weight, columns)
    }

    fn of_columns(weight: f64, columns: Vec<ColumnMoments>) -> Result<Self> {
        let mean = memory::collect(columns.iter().map(|column| column.mean))?;
        // This is collected in place, so that a wide matrix needs no third vector.
        let mut squares: Vec<_> =
            columns.into_iter().map(|column| column.squared_deviations).collect();
        squares.shrink_to_fit();
        Ok(Self { weight, mean, squared_deviations: squares })
    }
}

fn dense_columns<T: Float>(
    x: MatrixView<T>,
    rows: Range<usize>,
    weights: Weights,
) -> Result<Vec<ColumnMoments>> {
    ShiftedSums::<false>::moments(x.n_cols(), |sums| {
        sums.add_rows(x, rows.clone().map(|i| (i, weights.get(i))));
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard, assert_close, layouts, table};

    #[test]
    fn a_wild_first_row_of_little_weight_costs_no_digits() {
        let x = crate::Matrix::new(vec![2f64.powi(40), 1.0, 3.0], 3, 1).unwrap();
        let list = [2f64.powi(-80), 1.0, 1.0];
        for x in layouts(&x) {
            let found = Moments::of(x.view(), Weights::trusted(&list), Context::default()).unwrap();
            assert_close(&[found.mean[0], found.squared_deviations[0]], &[2.0, 3.0], 1e-11);
        }
    }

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
