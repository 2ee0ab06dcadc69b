//! Applies a scaler's shifts and factors to a dense or a sparse matrix.

use crate::error::require_size;
use crate::parallel::chunks;
use crate::preprocessing::block::{Block, Numbers, Operation};
use crate::preprocessing::grid::Grid;
use crate::preprocessing::writer;
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Matrix, Result, memory};

/// The stored values that a task scales, whose scales then stay in the L1 cache.
const TASK_VALUES: usize = 4096;

/// A rough cost of a stored value, in multiply-adds.
const ENTRY_WORK: usize = 4;

/// A dense table as scalers read it: NaN is a missing value, and an infinity is an error.
pub(super) fn numbers<'a>(x: Data<'a>, operations: Vec<Operation<'a>>) -> Result<Numbers<'a>> {
    x.check_size()?;
    Ok(Numbers { grid: Grid::new(x, false)?, operations, allows_nan: true, allows_infinity: false })
}

/// A dense table after some `operations`.
pub(super) fn dense<'a, T: Float>(
    x: Data<'a>,
    operations: Vec<Operation<'a>>,
    ctx: Context,
) -> Result<Matrix<T>> {
    writer::dense(&[Block::Numbers(numbers(x, operations)?)], x.n_rows(), ctx)
}

/// The stored `values` of a sparse matrix, each divided by the scale of its column, or multiplied
/// if `is_inverse`. They may be in any order.
///
/// Fails if a value is infinite, or a column has no scale.
pub(crate) fn sparse<T: Float>(
    values: &[T],
    columns: &[u32],
    scales: &[f64],
    is_inverse: bool,
    ctx: Context,
) -> Result<Vec<T>> {
    require_size("the number of indices", columns.len(), values.len())?;
    let advice = "Pass the rows in batches.";
    let mut scaled = memory::matrix_of_zeros(values.len(), 1, "The scaled table", advice)?;
    let tasks = chunks(values.len(), TASK_VALUES).zip(scaled.chunks_mut(TASK_VALUES));
    ctx.for_work(ENTRY_WORK * values.len()).for_each_with(
        tasks,
        Vec::new,
        |own, (part, out)| {
            memory::resize(own, part.len(), 0.0)?;
            for (own, &column) in own.iter_mut().zip(&columns[part.clone()]) {
                let scale = scales.get(column as usize);
                *own =
                    *scale.ok_or_else(|| Error::Input(format!("Column {column} has no scale.")))?;
            }
            if vectorized!(_simd => scale_values(&values[part], own, is_inverse, out)) {
                return Err(Error::Input("Input X contains infinity.".into()));
            }
            Ok(())
        },
    )?;
    Ok(scaled)
}

/// Returns whether any of the `values` is infinite.
#[inline(always)]
fn scale_values<T: Float>(values: &[T], scales: &[f64], is_inverse: bool, out: &mut [T]) -> bool {
    for ((out, value), scale) in out.iter_mut().zip(values).zip(scales) {
        *out = T::of(if is_inverse { value.f64() * scale } else { value.f64() / scale });
    }
    values.iter().fold(false, |any, value| any | value.f64().is_infinite())
}
