//! Eigendecompositions and singular value decompositions of dense matrices, on all threads.
//!
//! Each costs O(m n min(m, n)), and is accurate to a few ε of the largest value. The matrix is
//! scaled by a power of two, which is exact and keeps squares within the range of `f64`. Then:
//!
//! 1. reflections reduce it to [`tridiagonal`] or [`bidiagonal`] form;
//! 2. [`divide`] and conquer finds the vectors of that;
//! 3. the reflections take those vectors back.
//!
//! faer's own routines for the first two steps can be neither interrupted nor run on our threads,
//! so it solves only small matrices, in [`direct`].

mod aligned;
mod bidiagonal;
mod direct;
mod divide;
mod merge;
mod reduction;
mod secular;
mod spectrum;
#[cfg(test)]
mod tests;
mod tridiagonal;

use bidiagonal::Bidiagonal;
use faer::Mat;
pub(crate) use spectrum::{Spectrum, ThinSvd};
use tridiagonal::Tridiagonal;

use super::backend::{as_faer, from_faer, prepare_thread};
use super::dense::copy;
use super::householder::HouseholderQr;
use crate::error::check_overflow;
use crate::float::power_of_two_scale;
use crate::rng::Rng;
use crate::simd::vector::max_abs;
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The power iterations of [`approximate_principal_axes`]. More would align the axes better, at two
/// passes over the rows each. A heuristic.
const SUBSPACE_ITERATIONS: usize = 3;

/// The values that one task scans, which stay in the second-level cache.
const TASK_VALUES: usize = 1 << 15;

/// The eigenvalues and eigenvectors of a symmetric matrix, given its upper triangle.
pub(crate) fn symmetric_eigen(upper: MatrixView<f64>, ctx: Context) -> Result<Spectrum> {
    partial_symmetric_eigen(upper, upper.n_rows(), ctx)
}

/// As [`symmetric_eigen`], with the vectors of only the `count` largest eigenvalues.
pub(crate) fn partial_symmetric_eigen(
    upper: MatrixView<f64>,
    count: usize,
    ctx: Context,
) -> Result<Spectrum> {
    let scale = power_of_two_scale(largest_magnitude(upper, ctx)?);
    let count = count.min(upper.n_rows());
    if upper.n_rows() <= direct::MAX_SIDE {
        let mut spectrum = direct::symmetric_eigen(upper)?;
        spectrum.vectors.truncate(count);
        return Ok(spectrum);
    }

    let reduced = Tridiagonal::new(upper, scale, ctx)?;
    let mut spectrum =
        divide::tridiagonal_eigen(&reduced.diagonal, &reduced.off_diagonal, count, ctx)?;
    reduced.apply_q(&mut spectrum.vectors, ctx)?;
    spectrum.values.iter_mut().for_each(|value| *value /= scale);
    Ok(spectrum)
}

/// The thin singular value decomposition of any matrix.
pub(crate) fn svd(matrix: MatrixView<f64>, ctx: Context) -> Result<ThinSvd> {
    partial_svd(matrix, usize::MAX, usize::MAX, ctx)
}

/// The singular values of any matrix, in descending order.
pub(crate) fn singular_values(matrix: MatrixView<f64>, ctx: Context) -> Result<Vec<f64>> {
    Ok(partial_svd(matrix, 0, 0, ctx)?.spectrum.values)
}

/// As [`svd`], with no more than the first `n_left` left vectors and `n_right` right ones.
pub(crate) fn partial_svd(
    matrix: MatrixView<f64>,
    n_left: usize,
    n_right: usize,
    ctx: Context,
) -> Result<ThinSvd> {
    let n_rows = matrix.n_rows();
    let n_cols = matrix.n_cols();
    if n_rows > n_cols {
        return svd_of_columns(matrix.par_transposed(ctx)?, n_left, n_right, ctx);
    }
    Ok(svd_of_columns(copy(matrix, ctx)?, n_right, n_left, ctx)?.transposed())
}

/// [`partial_svd`] of a tall or square matrix, given its `columns`, one in each row.
fn svd_of_columns(
    columns: Matrix<f64>,
    n_left: usize,
    n_right: usize,
    ctx: Context,
) -> Result<ThinSvd> {
    let magnitude = largest_magnitude(columns.view(), ctx)?;
    let n = columns.n_rows();

    // A QR factorisation first saves work once the sides are as 3 to 2 (Chan, 1982). It also keeps
    // faer from starting with its own, which drops small directions.
    if n > 0 && 2 * columns.n_cols() > 3 * n {
        let qr = HouseholderQr::new(columns, n, ctx)?;
        let of_r =
            svd_of_columns(qr.r_factor()?.view().par_transposed(ctx)?, n_left, n_right, ctx)?;
        return Ok(ThinSvd { left_vectors: qr.apply_q(of_r.left_vectors.view(), ctx)?, ..of_r });
    }
    if n <= direct::MAX_SIDE {
        let mut svd = direct::thin_svd(columns.view().transposed().view())?;
        svd.left_vectors.truncate(n_left.min(n));
        svd.spectrum.vectors.truncate(n_right.min(n));
        return Ok(svd);
    }

    let scale = power_of_two_scale(magnitude);
    let reduced = Bidiagonal::new(columns.view(), scale, ctx)?;
    drop(columns);
    let Bidiagonal { diagonal, off_diagonal, .. } = &reduced;
    let ThinSvd { left_vectors, mut spectrum } =
        divide::bidiagonal_svd(diagonal, off_diagonal, n_left.min(n), n_right.min(n), ctx)?;
    reduced.apply_p(&mut spectrum.vectors, ctx)?;

    // Deflation leaves a trace of a value even in a matrix of zeros.
    let unscaled = |value: f64| if magnitude > 0.0 { value / scale } else { 0.0 };
    spectrum.values.iter_mut().for_each(|value| *value = unscaled(*value));
    Ok(ThinSvd { left_vectors: reduced.apply_q(left_vectors.view(), ctx)?, spectrum })
}

/// Orthonormal rows that roughly span the `count` leading right singular vectors of `rows`, by
/// subspace iteration from a random start (Halko, Martinsson and Tropp, 2011).
pub(crate) fn approximate_principal_axes(
    rows: MatrixView<f64>,
    count: usize,
    rng: &mut Rng,
) -> Matrix<f64> {
    memory::or_unwind(prepare_thread(rows.values().len().saturating_mul(count)));
    let rows = as_faer(rows);
    let mut axes = Mat::from_fn(rows.ncols(), count, |_, _| rng.uniform() - 0.5);
    for _ in 0..SUBSPACE_ITERATIONS {
        axes = (rows.transpose() * (rows * &axes)).qr().compute_thin_Q();
    }
    from_faer(axes.transpose())
}

/// Fails if a value is not finite.
fn largest_magnitude(matrix: MatrixView<f64>, ctx: Context) -> Result<f64> {
    let tasks = matrix.values().chunks(TASK_VALUES);
    let largest = ctx.for_work(matrix.values().len()).map(tasks, |values| {
        check_overflow("A matrix to factorise", values)?;
        Ok(max_abs(values))
    })?;
    Ok(max_abs(&largest))
}
