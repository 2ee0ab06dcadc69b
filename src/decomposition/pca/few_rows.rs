//! The products of a few rows with the components, which are read once, in their own precision.
//!
//! That reading is all the cost, so the components are what the threads share.

use crate::data::typed;
use crate::linalg::dots::{self, add_dots};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Data, Float, Matrix, MatrixView, Result};

/// The components in a task hold about this many values. A heuristic.
const TASK_VALUES: usize = 1 << 16;

/// Each component's dot product with each dense row of `x` less the `mean`, or with each sparse row
/// as it is. The result has a row for each component.
pub(super) fn products<C: Float>(
    x: Data,
    mean: &[f64],
    components: MatrixView<C>,
    ctx: Context,
) -> Result<Matrix<f64>> {
    if x.is_sparse() {
        return Ok(Matrix::from_fn(components.n_rows(), x.n_rows(), |c, i| {
            let component = components.row(c);
            let mut dot = 0.0;
            typed!(x, x => x.row(i).for_each(|j, value| dot += value * component[j].f64()));
            dot
        }));
    }

    let mut centered = Matrix::for_results(x.n_rows(), x.n_cols())?;
    for (i, row) in centered.chunks_mut(1).enumerate() {
        x.read_row(i, row);
        row.iter_mut().zip(mean).for_each(|(value, mean)| *value -= mean);
    }
    dots_with(components, centered.view(), ctx)
}

/// `components` times the transpose of `rows`.
pub(super) fn dots_with<C: Float>(
    components: MatrixView<C>,
    rows: MatrixView<f64>,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n_features = rows.n_cols();
    let mut out = Matrix::for_results(components.n_rows(), rows.n_rows())?;
    let task_len = TASK_VALUES.div_ceil(n_features).next_multiple_of(dots::TILE_HEIGHT);
    let tasks = chunks(components.n_rows(), task_len).zip(out.chunks_mut(task_len));
    ctx.for_work(components.values().len()).for_each(tasks, |(some, out)| {
        let values = &components.values()[some.start * n_features..];
        let some = MatrixView::from_prefix(values, some.len(), n_features);
        vectorized!(simd => add_dots(simd, some, None, rows, out));
        Ok(())
    })?;
    Ok(out)
}
