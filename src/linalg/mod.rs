//! Factorisations and large products: the only code that names faer.
//!
//! faer is built without its threads, so a factorisation runs on the calling one.
//! Matrices are row-major, as in the rest of the crate,
//! so our upper triangle is faer's lower one.

mod batch;
mod cholesky;
pub(crate) mod design;
pub(crate) mod givens;
mod graded;
mod gram;
pub(crate) mod gram_schmidt;
mod householder;
pub(crate) mod lanczos;
pub(crate) mod scores;
pub(crate) mod statistics;

use std::cell::Cell;
use std::hint::black_box;
use std::num::NonZero;
use std::thread;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};

pub(crate) use cholesky::{Cholesky, independent_columns};
pub(crate) use graded::{GradedQr, rotate};
pub(crate) use householder::r_factor;

use householder::Qr;

use crate::error::no_overflow;
use crate::float::unit_scale;
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::product::Strided;
use crate::simd::vector;
use crate::{Context, Error, Matrix, MatrixView, Result, memory};

const ADVICE: &str = "Use fewer features.";

/// The matrix whose value in row i and column j is `value(i, j)`, if there is memory for it.
pub(crate) fn tabulate(
    n_rows: usize,
    n_cols: usize,
    mut value: impl FnMut(usize, usize) -> f64,
) -> Result<Matrix<f64>> {
    let mut values = memory::with_capacity(n_rows.saturating_mul(n_cols))?;
    (0..n_rows).for_each(|i| values.extend((0..n_cols).map(|j| value(i, j))));
    Matrix::new(values, n_rows, n_cols)
}

/// Lets faer take this thread's packing buffer while a refusal can still be an error. It does so at its
/// first product past 16³ multiply-adds, so it goes before any step of that much `work`.
fn prepare_thread(work: usize) -> Result<()> {
    thread_local!(static IS_PREPARED: Cell<bool> = const { Cell::new(false) });
    if work > 16 * 16 * 16 && !IS_PREPARED.get() {
        // The buffer is twice the machine's last-level cache, which is seldom over 4 MiB a core.
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let bytes = ((8 * cores).clamp(72, 1024) << 20) as f64;
        memory::ensure_room(bytes, "A product of matrices", "Raise the memory limit.")?;
        let square = Mat::<f64>::zeros(32, 32);
        black_box(&square * &square);
        IS_PREPARED.set(true);
    }
    Ok(())
}

fn borrowed<'a>(matrix: MatrixView<'a, f64>) -> MatRef<'a, f64> {
    MatRef::from_row_major_slice(matrix.values(), matrix.n_rows(), matrix.n_cols())
}

fn owned(matrix: MatRef<f64>) -> Matrix<f64> {
    Matrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)])
}

/// A copy whose greatest value is near 1, which keeps squares in range, and the factor applied.
fn normalised(matrix: MatrixView<f64>) -> Result<(Mat<f64>, f64)> {
    no_overflow("A matrix to factorise", matrix.values())?;
    prepare_thread(matrix.values().len().saturating_mul(matrix.n_cols().max(matrix.n_rows())))?;
    // The copy, the vectors, faer's work space, and our copies of the vectors.
    memory::ensure_room(12.0 * size_of_val(matrix.values()) as f64, "A factorisation", ADVICE)?;
    let scale = unit_scale(vector::greatest_size(matrix.values()));
    Ok((Mat::from_fn(matrix.n_rows(), matrix.n_cols(), |i, j| scale * matrix.row(i)[j]), scale))
}

fn no_convergence<E>(_: E) -> Error {
    Error::Input("A matrix factorisation did not converge.".into())
}

/// Values from the greatest down, and a row of `vectors` for each.
pub(crate) struct Spectrum {
    pub values: Vec<f64>,
    pub vectors: Matrix<f64>,
}

/// The eigenvalues and eigenvectors of a symmetric matrix, given its upper triangle.
pub(crate) fn eigen(upper: MatrixView<f64>) -> Result<Spectrum> {
    let (matrix, scale) = normalised(upper)?;
    let found = matrix.transpose().self_adjoint_eigen(Side::Lower).map_err(no_convergence)?;
    Ok(Spectrum {
        values: found.S().column_vector().iter().rev().map(|value| value / scale).collect(),
        vectors: owned(found.U().reverse_cols().transpose()),
    })
}

/// The left singular vectors as rows, and the singular values with the right vectors.
pub(crate) fn svd(matrix: MatrixView<f64>, ctx: Context) -> Result<(Matrix<f64>, Spectrum)> {
    let Some(qr) = qr_if_oblong(matrix, ctx)? else { return svd_of_square(matrix) };
    let (along_q, Spectrum { values, vectors: across }) = svd_of_square(qr.r_factor()?.view())?;
    let along = qr.times(along_q.view())?;
    Ok(match matrix.n_rows() > matrix.n_cols() {
        true => (along, Spectrum { values, vectors: across }),
        false => (across, Spectrum { values, vectors: along }),
    })
}

/// From the greatest down.
pub(crate) fn singular_values(matrix: MatrixView<f64>, ctx: Context) -> Result<Vec<f64>> {
    let square = qr_if_oblong(matrix, ctx)?.map(|qr| qr.r_factor()).transpose()?;
    let (matrix, scale) = normalised(square.as_ref().map_or(matrix, Matrix::view))?;
    Ok(matrix.singular_values().map_err(no_convergence)?.iter().map(|v| v / scale).collect())
}

/// The QR factorisation of a tall matrix, or of the transpose of a wide one. Past a ratio of 11 to 6
/// between the sides, faer's SVD would start with its own QR, which drops small directions.
fn qr_if_oblong(matrix: MatrixView<f64>, ctx: Context) -> Result<Option<Qr>> {
    no_overflow("A matrix to factorise", matrix.values())?;
    let height = matrix.n_rows();
    let width = matrix.n_cols();
    let lesser = height.min(width);
    if lesser == 0 || 2 * height.max(width) <= 3 * lesser {
        return Ok(None);
    }
    let columns = match height > width {
        true => matrix.transposed_on(ctx)?,
        false => Matrix::new(memory::copy(matrix.values())?, height, width)?,
    };
    Qr::new(columns, lesser, ctx).map(Some)
}

/// As [`svd`], for a matrix that is square or nearly so.
fn svd_of_square(matrix: MatrixView<f64>) -> Result<(Matrix<f64>, Spectrum)> {
    let (matrix, scale) = normalised(matrix)?;
    let found = matrix.thin_svd().map_err(no_convergence)?;
    let values = found.S().column_vector().iter().map(|value| value / scale).collect();
    Ok((owned(found.U().transpose()), Spectrum { values, vectors: owned(found.V().transpose()) }))
}

fn operand<'a>(m: Strided<'a, f64>) -> MatRef<'a, f64> {
    if m.col_step == 1 && m.row_step >= m.n_cols {
        MatRef::from_row_major_slice_with_stride(m.values, m.n_rows, m.n_cols, m.row_step)
    } else {
        MatRef::from_column_major_slice_with_stride(m.values, m.n_rows, m.n_cols, m.col_step)
    }
}

/// The dot products of every two `rows`, of which only half are computed.
pub(crate) fn row_products(rows: Strided<f64>, ctx: Context) -> Result<Matrix<f64>> {
    const HEIGHT: usize = 72;
    let n = rows.n_rows;
    let ctx = ctx.for_work(rows.n_rows.pow(2) * rows.n_cols / 16);
    let mut out = Matrix::zeros(n, n, "A product of matrices", "Use fewer rows.")?;
    ctx.for_each(chunks(n, HEIGHT).zip(out.chunks_mut(HEIGHT)), |(part, out)| {
        prepare_thread(n.saturating_mul(n * rows.n_cols))?;
        let first = part.start;
        let len = n - part.start;
        let out = MatMut::from_row_major_slice_mut(out, part.len(), n).subcols_mut(first, len);
        let rest = operand(rows).subrows(first, len);
        matmul(out, Accum::Replace, rest.subrows(0, part.len()), rest.transpose(), 1.0, Par::Seq);
        Ok(())
    })?;
    let values = out.values_mut();
    (0..n).for_each(|i| (0..i).for_each(|j| values[i * n + j] = values[j * n + i]));
    Ok(out)
}

/// `left` times `right`. Either may be [transposed](Strided::transposed).
pub(crate) fn product(
    left: Strided<f64>,
    right: Strided<f64>,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n = left.n_rows;
    let width = right.n_cols;
    let mut out = Matrix::zeros(n, width, "A product of matrices", ADVICE)?;
    if left.n_cols == 0 || out.values().is_empty() {
        return Ok(out);
    }
    let ctx = ctx.for_work(n * width * left.n_cols / 8);
    let size = n.div_ceil(2).clamp(24, 192);
    let left = operand(left);
    let right = operand(right);
    ctx.for_each(chunks(n, size).zip(out.chunks_mut(size)), |(rows, out)| {
        prepare_thread(out.len().saturating_mul(left.ncols()))?;
        let out = MatMut::from_row_major_slice_mut(out, rows.len(), width);
        matmul(out, Accum::Replace, left.subrows(rows.start, rows.len()), right, 1.0, Par::Seq);
        Ok(())
    })?;
    Ok(out)
}

/// Roughly the `count` leading right singular vectors of `rows`, as exactly orthonormal rows, by
/// subspace iteration from a random start (Halko, Martinsson and Tropp, 2011).
pub(crate) fn leading_axes(rows: MatrixView<f64>, count: usize, rng: &mut Rng) -> Matrix<f64> {
    memory::or_unwind(prepare_thread(rows.values().len().saturating_mul(count)));
    let rows = borrowed(rows);
    let mut axes = Mat::from_fn(rows.ncols(), count, |_, _| rng.uniform() - 0.5);
    for _ in 0..3 {
        axes = (rows.transpose() * (rows * &axes)).qr().compute_thin_Q();
    }
    owned(axes.transpose())
}
