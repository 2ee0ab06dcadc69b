//! Dense `f64` matrices: building them, and multiplying them on all threads.
//!
//! A product is cut into bands of rows, and faer multiplies each band on one thread. The bands
//! depend on the shape alone, so the result does not depend on the number of threads.

use std::ops::Range;

use faer::linalg::matmul::matmul as faer_matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::backend::{MEMORY_ADVICE, column_bands, for_products, prepare_thread, strided_as_faer};
use crate::parallel::chunks;
use crate::simd::product::Strided;
use crate::simd::vector::add_scaled;
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The bounds on the rows in a band of a product. Taller bands pack the right operand less often,
/// and shorter ones balance the threads better. Heuristics.
const MIN_BAND_ROWS: usize = 24;
const MAX_BAND_ROWS: usize = 192;

/// The rows in a band of a symmetric product. A band computes its whole diagonal block, so a taller
/// one wastes more. A heuristic.
const SYMMETRIC_BAND_ROWS: usize = 72;

/// Up to this many rows make too few bands to share out, so long ones are cut into blocks of
/// columns instead. Heuristics.
const MAX_DEEP_ROWS: usize = 512;
const BLOCK_COLUMNS: usize = 1024;

/// The columns in a band of the update that follows a panel of a factorisation. It is a whole number
/// of cache lines, and otherwise a heuristic.
const UPDATE_BAND_COLUMNS: usize = 48;

/// The values that one task copies, which fill a huge page.
const COPIED_VALUES: usize = 1 << 18;

/// The part of a matrix that an update must reach.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Whole,
    /// faer's lower triangle, and the whole of each band's block on the diagonal.
    Triangle,
}

/// The matrix whose entry (i, j) is `value(i, j)`. Fails if there is no memory for it.
pub(crate) fn tabulate(
    n_rows: usize,
    n_cols: usize,
    mut value: impl FnMut(usize, usize) -> f64,
) -> Result<Matrix<f64>> {
    let mut values = memory::with_capacity(n_rows.saturating_mul(n_cols))?;
    for i in 0..n_rows {
        values.extend((0..n_cols).map(|j| value(i, j)));
    }
    Matrix::new(values, n_rows, n_cols)
}

/// A copy of a `matrix`. Most of the cost is in touching fresh memory, which threads share.
pub(crate) fn copy(matrix: MatrixView<f64>, ctx: Context) -> Result<Matrix<f64>> {
    let mut out =
        Matrix::zeros(matrix.n_rows(), matrix.n_cols(), "A factorisation", MEMORY_ADVICE)?;
    let tasks =
        out.values_mut().chunks_mut(COPIED_VALUES).zip(matrix.values().chunks(COPIED_VALUES));
    ctx.for_work(matrix.values().len()).for_each(tasks, |(out, values)| {
        out.copy_from_slice(values);
        Ok(())
    })?;
    Ok(out)
}

/// The product `left` × `right`. Either may be [transposed](Strided::transposed).
pub(crate) fn matmul(left: Strided<f64>, right: Strided<f64>, ctx: Context) -> Result<Matrix<f64>> {
    let n_rows = left.n_rows;
    let n_cols = right.n_cols;
    let depth = left.n_cols;
    let mut product = Matrix::zeros(n_rows, n_cols, "A product of matrices", MEMORY_ADVICE)?;
    if depth == 0 || product.values().is_empty() {
        return Ok(product);
    }

    let left = strided_as_faer(left);
    let right = strided_as_faer(right);
    let band_rows = n_rows.div_ceil(2).clamp(MIN_BAND_ROWS, MAX_BAND_ROWS);
    let bands = chunks(n_rows, band_rows).zip(product.chunks_mut(band_rows));
    let ctx = for_products(ctx, n_rows * n_cols * depth);
    ctx.for_each(bands, |(band, out)| {
        prepare_thread(out.len().saturating_mul(depth))?;
        let out = MatMut::from_row_major_slice_mut(out, band.len(), n_cols);
        let left_band = left.subrows(band.start, band.len());
        faer_matmul(out, Accum::Replace, left_band, right, 1.0, Par::Seq);
        Ok(())
    })?;
    Ok(product)
}

/// The Gram matrix A Aᵀ of the `rows` of A. The upper triangle is computed, and then mirrored.
pub(crate) fn row_gram_matrix(rows: Strided<f64>, ctx: Context) -> Result<Matrix<f64>> {
    let n = rows.n_rows;
    if (1..=MAX_DEEP_ROWS).contains(&n) && rows.n_cols > 2 * BLOCK_COLUMNS {
        return sum_of_block_grams(rows, ctx);
    }
    let mut gram = Matrix::zeros(n, n, "A product of matrices", "Use fewer rows.")?;

    let bands = chunks(n, SYMMETRIC_BAND_ROWS).zip(gram.chunks_mut(SYMMETRIC_BAND_ROWS));
    let ctx = for_products(ctx, n.pow(2) * rows.n_cols / 2);
    ctx.for_each(bands, |(band, out)| {
        prepare_thread(n.saturating_mul(n * rows.n_cols))?;
        let n_remaining = n - band.start;
        let remaining = strided_as_faer(rows).subrows(band.start, n_remaining);
        let left = remaining.subrows(0, band.len());
        let out = MatMut::from_row_major_slice_mut(out, band.len(), n);
        let out = out.subcols_mut(band.start, n_remaining);
        faer_matmul(out, Accum::Replace, left, remaining.transpose(), 1.0, Par::Seq);
        Ok(())
    })?;

    let values = gram.values_mut();
    for i in 0..n {
        for j in 0..i {
            values[i * n + j] = values[j * n + i];
        }
    }
    Ok(gram)
}

/// [`row_gram_matrix`] of a few long rows, as a sum over blocks of their columns.
fn sum_of_block_grams(rows: Strided<f64>, ctx: Context) -> Result<Matrix<f64>> {
    let n = rows.n_rows;
    let add_block = |(): &mut (), columns: Range<usize>, sums: &mut [f64]| {
        let block = rows.transposed().rows(columns).transposed();
        add_scaled(sums, 1.0, row_gram_matrix(block, ctx.serial())?.values());
        Ok(())
    };
    let block_work = n * n * BLOCK_COLUMNS / 2;
    Matrix::new(ctx.sum(chunks(rows.n_cols, BLOCK_COLUMNS), block_work, n * n, add_block)?, n, n)
}

/// Subtracts `left` times the transpose of `right` from a `part` of `target`.
pub(super) fn subtract_product(
    target: MatMut<f64>,
    left: MatRef<f64>,
    right: MatRef<f64>,
    part: Part,
    ctx: Context,
) -> Result<()> {
    let work = target.nrows() * target.ncols() * left.ncols();
    let bands = column_bands(target, UPDATE_BAND_COLUMNS);
    for_products(ctx, work).for_each(bands, |(columns, band)| {
        prepare_thread(work)?;
        let first = if part == Part::Triangle { columns.start } else { 0 };
        let right = right.get(columns, ..).transpose();
        let left = left.get(first.., ..);
        faer_matmul(band.get_mut(first.., ..), Accum::Add, left, right, -1.0, Par::Seq);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, assert_close, table};

    #[test]
    fn products_of_several_bands_match_the_definition() {
        let ctx = Context::default();
        check_products(&table(Hazard::None, SYMMETRIC_BAND_ROWS + 5, 7, 0), ctx);
        check_products(&table(Hazard::None, 3, 2 * BLOCK_COLUMNS + 1, 0), ctx);
    }

    fn check_products(a: &Matrix<f64>, ctx: Context) {
        let entry = |i: usize, j: usize| a.row(i).iter().zip(a.row(j)).map(|(u, v)| u * v).sum();
        let expected: Matrix<f64> = Matrix::from_fn(a.n_rows(), a.n_rows(), entry);

        let rows = a.view().strided();
        let general = matmul(rows, rows.transposed(), ctx).unwrap();
        assert_close(general.values(), expected.values(), 1e-14);
        let symmetric = row_gram_matrix(rows, ctx).unwrap();
        assert_close(symmetric.values(), expected.values(), 1e-14);
    }
}
