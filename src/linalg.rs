//! Factorisations and large products: the only file that names faer.
//!
//! faer is built without its threads, so everything here runs on the calling one.
//! Matrices are row-major, as in the rest of the crate,
//! so our upper triangle is faer's lower one.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::rng::Rng;
use crate::{Matrix, MatrixView, Result};

/// Adds rowsᵀ rows to the upper triangle of the square matrix `gram`.
pub(crate) fn add_gram(gram: &mut [f64], rows: MatrixView<f64>) {
    let rows = MatRef::from_row_major_slice(rows.values(), rows.n_rows(), rows.n_cols());
    triangular::matmul(
        MatMut::from_column_major_slice_mut(gram, rows.ncols(), rows.ncols()),
        BlockStructure::TriangularLower,
        Accum::Add,
        rows.transpose(),
        BlockStructure::Rectangular,
        rows,
        BlockStructure::Rectangular,
        1.0,
        Par::Seq,
    );
}

/// Solves A x = `b` by Cholesky's method, given the upper triangle of A. `None` if A is not
/// positive definite to working precision.
pub(crate) fn solve_positive_definite(mut upper: Matrix<f64>, b: &[f64]) -> Option<Vec<f64>> {
    let (side, mut x) = (b.len(), b.to_vec());
    let mut factor = MatMut::from_column_major_slice_mut(upper.values_mut(), side, side);
    let need = llt::factor::cholesky_in_place_scratch::<f64>(side, Par::Seq, Default::default());
    let mut buffer = MemBuffer::new(need);
    let stack = MemStack::new(&mut buffer);
    let (plain, params) = (Default::default(), Default::default());
    llt::factor::cholesky_in_place(factor.as_mut(), plain, Par::Seq, stack, params).ok()?;
    let rhs = MatMut::from_column_major_slice_mut(&mut x, side, 1);
    llt::solve::solve_in_place(factor.as_ref(), rhs, Par::Seq, stack);
    Some(x)
}

/// Roughly the `count` leading right singular vectors of `rows`, as exactly orthonormal rows, by
/// subspace iteration from a random start (Halko, Martinsson and Tropp, 2011).
pub(crate) fn leading_axes(
    rows: MatrixView<f64>,
    count: usize,
    rng: &mut Rng,
) -> Result<Matrix<f64>> {
    let rows = MatRef::from_row_major_slice(rows.values(), rows.n_rows(), rows.n_cols());
    let mut axes = Mat::from_fn(rows.ncols(), count, |_, _| rng.uniform() - 0.5);
    for _ in 0..3 {
        axes = (rows.transpose() * (rows * &axes)).qr().compute_thin_Q();
    }
    let values = axes.col_iter().flat_map(|axis| axis.iter().copied()).collect();
    Matrix::new(values, count, rows.ncols())
}
