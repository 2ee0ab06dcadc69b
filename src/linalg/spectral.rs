//! Eigendecompositions and singular value decompositions of dense matrices, by faer.
//!
//! Each costs O(m n min(m, n)). The matrix is first scaled by a power of two, which is exact and
//! keeps squares within the range of `f64`.

use faer::{Mat, Side};

use super::backend::{MEMORY_ADVICE, as_faer, from_faer, prepare_thread};
use super::householder::HouseholderQr;
use crate::error::check_overflow;
use crate::float::power_of_two_scale;
use crate::rng::Rng;
use crate::simd::vector::max_abs;
use crate::{Context, Error, Matrix, MatrixView, Result, memory};

/// The memory of a decomposition, in copies of the matrix: the scaled copy, faer's vectors and
/// workspace, and our copies of the vectors.
const MEMORY_IN_COPIES: f64 = 12.0;

/// The power iterations of [`approximate_principal_axes`]. More would align the axes better, at two
/// passes over the rows each. A heuristic.
const SUBSPACE_ITERATIONS: usize = 3;

/// Eigenvalues or singular values in descending order, and a row of `vectors` for each.
#[derive(Clone)]
pub(crate) struct Spectrum {
    pub values: Vec<f64>,
    pub vectors: Matrix<f64>,
}

impl Spectrum {
    /// The largest value, or zero if there is none.
    pub fn max_value(&self) -> f64 {
        self.values.first().copied().unwrap_or(0.0)
    }

    /// Keeps the first `count` values and vectors.
    pub fn truncate(&mut self, count: usize) {
        self.values.truncate(count);
        self.vectors.truncate(count);
    }
}

/// A thin singular value decomposition U Σ Vᵀ.
pub(crate) struct ThinSvd {
    /// Uᵀ: a left singular vector in each row.
    pub left_vectors: Matrix<f64>,
    /// The singular values, with the right singular vectors.
    pub spectrum: Spectrum,
}

/// The eigenvalues and eigenvectors of a symmetric matrix, given its upper triangle.
pub(crate) fn symmetric_eigen(upper: MatrixView<f64>, ctx: Context) -> Result<Spectrum> {
    ctx.check_interrupt()?;
    let (scaled, scale) = scaled_copy(upper)?;
    let eigen = scaled.transpose().self_adjoint_eigen(Side::Lower).map_err(no_convergence)?;
    Ok(Spectrum {
        values: eigen.S().column_vector().iter().rev().map(|value| value / scale).collect(),
        vectors: from_faer(eigen.U().reverse_cols().transpose()),
    })
}

/// The thin singular value decomposition of any matrix.
pub(crate) fn svd(matrix: MatrixView<f64>, ctx: Context) -> Result<ThinSvd> {
    let Some(qr) = qr_if_oblong(matrix, ctx)? else { return svd_of_nearly_square(matrix) };

    // With R = U Σ Vᵀ, the tall matrix Q R is (Q U) Σ Vᵀ.
    let of_r = svd_of_nearly_square(qr.r_factor()?.view())?;
    let long_vectors = qr.apply_q(of_r.left_vectors.view())?;
    let Spectrum { values, vectors: short_vectors } = of_r.spectrum;

    let is_tall = matrix.n_rows() > matrix.n_cols();
    let (left_vectors, vectors) =
        if is_tall { (long_vectors, short_vectors) } else { (short_vectors, long_vectors) };
    Ok(ThinSvd { left_vectors, spectrum: Spectrum { values, vectors } })
}

/// The singular values of any matrix, in descending order.
pub(crate) fn singular_values(matrix: MatrixView<f64>, ctx: Context) -> Result<Vec<f64>> {
    let r_factor = qr_if_oblong(matrix, ctx)?.map(|qr| qr.r_factor()).transpose()?;
    let (scaled, scale) = scaled_copy(r_factor.as_ref().map_or(matrix, Matrix::view))?;
    let values = scaled.singular_values().map_err(no_convergence)?;
    Ok(values.iter().map(|value| value / scale).collect())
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

/// The QR factorisation of a tall matrix, or of the transpose of a wide one. `None` if the ratio
/// of the sides is at most 3 to 2.
///
/// Past a ratio of 11 to 6, faer's SVD would start with its own QR, which drops small directions.
fn qr_if_oblong(matrix: MatrixView<f64>, ctx: Context) -> Result<Option<HouseholderQr>> {
    check_overflow("A matrix to factorise", matrix.values())?;
    let n_rows = matrix.n_rows();
    let n_cols = matrix.n_cols();
    let short_side = n_rows.min(n_cols);
    let long_side = n_rows.max(n_cols);
    if short_side == 0 || 2 * long_side <= 3 * short_side {
        return Ok(None);
    }

    let columns = if n_rows > n_cols {
        matrix.par_transposed(ctx)?
    } else {
        Matrix::new(memory::copy(matrix.values())?, n_rows, n_cols)?
    };
    HouseholderQr::new(columns, short_side, ctx).map(Some)
}

fn svd_of_nearly_square(matrix: MatrixView<f64>) -> Result<ThinSvd> {
    let (scaled, scale) = scaled_copy(matrix)?;
    let svd = scaled.thin_svd().map_err(no_convergence)?;
    let values = svd.S().column_vector().iter().map(|value| value / scale).collect();
    Ok(ThinSvd {
        left_vectors: from_faer(svd.U().transpose()),
        spectrum: Spectrum { values, vectors: from_faer(svd.V().transpose()) },
    })
}

/// A copy whose largest magnitude is near 1, and the factor by which it was multiplied. Also checks
/// that there is memory to decompose it.
fn scaled_copy(matrix: MatrixView<f64>) -> Result<(Mat<f64>, f64)> {
    let values = matrix.values();
    check_overflow("A matrix to factorise", values)?;
    prepare_thread(values.len().saturating_mul(matrix.n_cols().max(matrix.n_rows())))?;
    let bytes = MEMORY_IN_COPIES * size_of_val(values) as f64;
    memory::ensure_room(bytes, "A factorisation", MEMORY_ADVICE)?;

    let scale = power_of_two_scale(max_abs(values));
    let scaled = Mat::from_fn(matrix.n_rows(), matrix.n_cols(), |i, j| scale * matrix.row(i)[j]);
    Ok((scaled, scale))
}

fn no_convergence<E>(_: E) -> Error {
    Error::Input("A matrix factorisation did not converge.".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, assert_close, table};

    #[test]
    fn the_svd_reproduces_tall_square_and_wide_matrices() {
        let ctx = Context::default();
        for (n_rows, n_cols) in [(13, 4), (6, 6), (5, 7), (3, 11)] {
            let matrix = table(Hazard::Duplicates, n_rows, n_cols, 0);
            let ThinSvd { left_vectors, spectrum } = svd(matrix.view(), ctx).unwrap();
            let Spectrum { values, vectors } = spectrum;

            let term =
                |k: usize, i: usize, j| left_vectors.row(k)[i] * values[k] * vectors.row(k)[j];
            let entry = |i, j: usize| (0..values.len()).map(|k| term(k, i, j)).sum();
            let product: Matrix<f64> = Matrix::from_fn(n_rows, n_cols, entry);
            assert_close(product.values(), matrix.values(), 1e-13);
            assert_close(&singular_values(matrix.view(), ctx).unwrap(), &values, 1e-13);
        }
    }

    #[test]
    fn eigenvalues_descend_and_come_from_the_upper_triangle_alone() {
        let upper = MatrixView::new(&[2e200, 1e200, 0.0, 2e200], 2, 2).unwrap();
        assert_close(
            &symmetric_eigen(upper, Context::default()).unwrap().values,
            &[3e200, 1e200],
            1e-15,
        );
    }
}
