//! Reads one-hot rows back: for each feature, which of its columns is the hot one.
//!
//! The hot column is the first that holds the greatest value, so scores and probabilities decode
//! too. One pass over the stored values finds them all, and a sparse row costs by its nonzeros.

use crate::data::{Row, typed};
use crate::error::{require, require_size};
use crate::parallel::{chunks, rows_per_task};
use crate::{Context, Data, Float, Matrix, Result};

/// The result for a feature whose columns add up to zero.
pub const NONE_HOT: i64 = -1;

/// For each row and feature, the index of the hot column among the feature's, or [`NONE_HOT`].
///
/// The features have `widths` columns each, side by side.
/// Fails unless `x` is finite and as wide as all the features together.
pub fn hot_columns(x: Data, widths: &[usize], ctx: Context) -> Result<Matrix<i64>> {
    require(!widths.is_empty(), "the number of features", "at least 1", 0)?;
    let total = widths.iter().fold(0, |total: usize, &width| total.saturating_add(width));
    require_size("the number of columns", x.n_cols(), total)?;
    x.check_finite("X", ctx)?;

    let mut hot = Matrix::for_results(x.n_rows(), widths.len())?;
    let row_cost = x.row_cost() + widths.len();
    let task_rows = rows_per_task(row_cost);
    let tasks = chunks(x.n_rows(), task_rows).zip(hot.chunks_mut(task_rows));
    ctx.for_work(x.n_rows() * row_cost).for_each(tasks, |(indices, out)| {
        for (index, out) in indices.zip(out.chunks_mut(widths.len())) {
            typed!(x, rows => decode_row(rows.row(index), widths, out));
        }
        Ok(())
    })?;
    Ok(hot)
}

fn decode_row<T: Float>(row: Row<T>, widths: &[usize], out: &mut [i64]) {
    let mut start = 0;
    let mut n_read = 0;
    for (&width, out) in widths.iter().zip(out) {
        let end = start + width;
        *out = match row {
            Row::Dense(values) => hot_column(values[start..end].iter().enumerate(), width),
            Row::Sparse(columns, values) => {
                let first = n_read;
                n_read += columns[first..].iter().take_while(|&&c| (c as usize) < end).count();
                let indices = columns[first..n_read].iter().map(|&c| c as usize - start);
                hot_column(indices.zip(&values[first..n_read]), width)
            }
        };
        start = end;
    }
}

/// The hot one of `width` columns, given those that are `stored` in ascending order.
fn hot_column<'a, T: Float>(stored: impl Iterator<Item = (usize, &'a T)>, width: usize) -> i64 {
    let mut sum = 0.0;
    let mut best_index = 0;
    let mut best_value = f64::NEG_INFINITY;
    let mut first_gap = 0;
    for (index, value) in stored {
        let value = value.f64();
        sum += value;
        first_gap += usize::from(index == first_gap);
        if value > best_value {
            best_index = index;
            best_value = value;
        }
    }
    // A column that is not stored holds zero.
    let gap_wins = best_value < 0.0 || (best_value == 0.0 && first_gap < best_index);
    if first_gap < width && gap_wins {
        best_index = first_gap;
    }
    if sum == 0.0 { NONE_HOT } else { best_index as i64 }
}
