//! Decompositions of small matrices, each by one call to faer's QR algorithm.

use faer::linalg::solvers::Svd;
use faer::{Mat, Side};

use super::spectrum::{Spectrum, ThinSvd};
use crate::float::power_of_two_scale;
use crate::linalg::backend::{from_faer, prepare_thread};
use crate::simd::vector::max_abs;
use crate::{Error, MatrixView, Result};

/// Past this side, divide and conquer takes over from the QR algorithm. A heuristic.
pub(super) const MAX_SIDE: usize = 24;

/// Entries below this fraction of the largest are far below its rounding error, and are set to
/// zero. Products of such entries underflow in a QR sweep, which then never converges.
const NEGLIGIBLE: f64 = f64::EPSILON * f64::EPSILON;

/// All eigenpairs of a symmetric matrix, given its upper triangle.
pub(super) fn symmetric_eigen(upper: MatrixView<f64>) -> Result<Spectrum> {
    let (scaled, scale) = scaled_copy(upper)?;
    let eigen = scaled.transpose().self_adjoint_eigen(Side::Lower).map_err(no_convergence)?;
    Ok(Spectrum {
        values: eigen.S().column_vector().iter().rev().map(|value| value / scale).collect(),
        vectors: from_faer(eigen.U().reverse_cols().transpose()),
    })
}

/// The SVD of a nearly square matrix, with as many vectors on each side as there are values.
pub(super) fn thin_svd(matrix: MatrixView<f64>) -> Result<ThinSvd> {
    let (scaled, scale) = scaled_copy(matrix)?;
    Ok(unscaled(&scaled.thin_svd().map_err(no_convergence)?, scale))
}

/// As [`thin_svd`], with a whole basis on each side.
pub(super) fn full_svd(matrix: MatrixView<f64>) -> Result<ThinSvd> {
    let (scaled, scale) = scaled_copy(matrix)?;
    Ok(unscaled(&scaled.svd().map_err(no_convergence)?, scale))
}

fn unscaled(svd: &Svd<f64>, scale: f64) -> ThinSvd {
    let values = svd.S().column_vector().iter().map(|value| value / scale).collect();
    ThinSvd {
        left_vectors: from_faer(svd.U().transpose()),
        spectrum: Spectrum { values, vectors: from_faer(svd.V().transpose()) },
    }
}

/// A copy whose largest magnitude is near 1, and the factor by which it was multiplied.
fn scaled_copy(matrix: MatrixView<f64>) -> Result<(Mat<f64>, f64)> {
    let values = matrix.values();
    prepare_thread(values.len() * matrix.n_cols().max(matrix.n_rows()))?;
    let scale = power_of_two_scale(max_abs(values));
    let entry = |i: usize, j: usize| {
        let value = scale * matrix.row(i)[j];
        if value.abs() < NEGLIGIBLE { 0.0 } else { value }
    };
    Ok((Mat::from_fn(matrix.n_rows(), matrix.n_cols(), entry), scale))
}

fn no_convergence<E>(_: E) -> Error {
    Error::Input("A matrix factorisation did not converge.".into())
}
