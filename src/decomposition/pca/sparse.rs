//! The leading eigenpairs of the scatter of a sparse X, at a cost that follows its stored values.
//!
//! The cost of the Lanczos method is mostly in the length of its vectors. So the empty columns of X
//! are left out, and if it is still wide, it is solved through X Xᵀ. Rows and columns are also
//! sorted by their numbers of values, which lets the processor predict the loops of a product.

use std::cmp::Reverse;

use super::deflation::{self, BoundedSpectrum};
use crate::linalg::lanczos::min_dimension;
use crate::linalg::panel::{self, Panel};
use crate::linalg::statistics::Centering;
use crate::{Context, Csr, CsrView, Float, Matrix, MatrixView, Result, memory};

/// The `k` leading eigenpairs of the scatter of `x`. The `origin` is subtracted from its stored
/// values, so it must be zero but in full columns, and wholly zero unless `x` is to be centred.
pub(super) fn leading_eigenpairs<T: Float>(
    x: CsrView<T>,
    origin: &[f64],
    centering: Centering,
    k: usize,
    tolerance: f64,
    ctx: Context,
) -> Result<BoundedSpectrum> {
    let (by_rows, _) = longest_first(x, x.n_rows(), |_| 0.0)?;
    let transposed = by_rows.view().transposed_in_parallel(ctx)?;
    drop(by_rows);
    let (by_columns, columns) = longest_first(transposed.view(), min_dimension(k), |j| origin[j])?;
    drop(transposed);
    let by_rows = by_columns.view().transposed_in_parallel(ctx)?;

    // Centring the columns of X is projecting the constant vector out of its products.
    let constant = memory::filled((x.n_rows() as f64).sqrt().recip(), x.n_rows())?;
    let n_constants = usize::from(centering == Centering::AboutMean);
    let constant =
        panel::from_rows(MatrixView::from_prefix(&constant, n_constants, x.n_rows()), ctx)?;
    let x_times = |panel: &Panel| {
        let mut product = panel.premultiplied(by_rows.view(), ctx)?;
        product.project_out(&constant, ctx)?;
        Ok(product)
    };
    let transpose_times = |panel: &Panel| {
        if constant.is_empty() {
            return panel.premultiplied(by_columns.view(), ctx);
        }
        let mut centered = Panel::from_columns(panel.columns())?;
        centered.project_out(&constant, ctx)?;
        centered.premultiplied(by_columns.view(), ctx)
    };

    let mut pairs = if columns.len() > x.n_rows() && x.n_rows() >= min_dimension(k) {
        let operator = |panel: &Panel| x_times(&transpose_times(panel)?);
        let pairs = deflation::leading_eigenpairs(x.n_rows(), k, tolerance, &operator, ctx)?;
        pairs.into_right_vectors(&transpose_times, ctx)?
    } else {
        let operator = |panel: &Panel| transpose_times(&x_times(panel)?);
        deflation::leading_eigenpairs(columns.len(), k, tolerance, &operator, ctx)?
    };
    pairs.spectrum.vectors = scatter_columns(&pairs.spectrum.vectors, &columns, x.n_cols(), ctx)?;
    Ok(pairs)
}

/// The rows of a `matrix` from the longest, each less its `shift`, and their indices. Empty rows are
/// kept only to make up `min_rows`.
fn longest_first<T: Float>(
    matrix: CsrView<T>,
    min_rows: usize,
    shift: impl Fn(usize) -> f64,
) -> Result<(Csr<f64>, Vec<usize>)> {
    let length = |i: usize| matrix.row(i).0.len();
    let mut order = memory::collect((0..matrix.n_rows()).filter(|&i| length(i) > 0))?;
    memory::ensure_room_to_sort(&order)?;
    order.sort_by_key(|&i| Reverse(length(i)));
    let n_empty = min_rows.saturating_sub(order.len());
    memory::extend(&mut order, (0..matrix.n_rows()).filter(|&i| length(i) == 0).take(n_empty))?;

    let mut starts = memory::with_capacity(order.len() + 1)?;
    let mut columns = memory::with_capacity(matrix.values().len())?;
    let mut values = memory::with_capacity(matrix.values().len())?;
    starts.push(0);
    for &i in &order {
        let (row_columns, row_values) = matrix.row(i);
        let shift = shift(i);
        columns.extend_from_slice(row_columns);
        values.extend(row_values.iter().map(|value| value.f64() - shift));
        starts.push(values.len());
    }
    Ok((Csr::from_parts(starts, columns, values, matrix.n_cols()), order))
}

/// The matrix of `n_cols` columns that has those of `vectors` at these indices, and zeros elsewhere.
fn scatter_columns(
    vectors: &Matrix<f64>,
    indices: &[usize],
    n_cols: usize,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let mut scattered = Matrix::for_results(vectors.n_rows(), n_cols)?;
    let tasks = scattered.chunks_mut(1).zip(vectors.view().rows());
    ctx.for_work(vectors.n_rows() * n_cols).for_each(tasks, |(out, vector)| {
        indices.iter().zip(vector).for_each(|(&j, &value)| out[j] = value);
        Ok(())
    })?;
    Ok(scattered)
}
