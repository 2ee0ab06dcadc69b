//! Applies a scaler's shifts and factors to a dense or a sparse matrix.

use crate::error::require_size;
use crate::parallel::{chunks, rows_per_task};
use crate::preprocessing::block::{Block, Numbers, Operation};
use crate::preprocessing::grid::Grid;
use crate::preprocessing::writer;
use crate::{Context, CsrView, Data, Float, Matrix, Result, memory};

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

/// The stored values of `x`, each divided by its column's scale, or multiplied if `is_inverse`.
pub(crate) fn sparse<T: Float>(
    x: CsrView<T>,
    scales: &[f64],
    is_inverse: bool,
    ctx: Context,
) -> Result<Vec<T>> {
    require_size("the number of features of X", x.n_cols(), scales.len())?;
    let mut scaled = memory::zeros(x.values().len())?;
    let mut rest = &mut scaled[..];
    let task_rows = rows_per_task(x.values().len() / x.n_rows().max(1));
    let tasks = chunks(x.n_rows(), task_rows).map(|rows| {
        let out = rest.split_off_mut(..x.entry_range(rows.clone()).len());
        (rows, out.expect("each stored value has a place"))
    });
    ctx.for_work(x.values().len()).for_each(tasks, |(rows, mut out)| {
        for (columns, values) in rows.map(|i| x.row(i)) {
            let row = out.split_off_mut(..values.len()).expect("each stored value has a place");
            for ((out, &column), value) in row.iter_mut().zip(columns).zip(values) {
                let scale = scales[column as usize];
                *out = T::of(if is_inverse { value.f64() * scale } else { value.f64() / scale });
            }
        }
        Ok(())
    })?;
    Ok(scaled)
}
