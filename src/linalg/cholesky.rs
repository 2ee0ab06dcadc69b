//! Cholesky factorisations, plain and with pivots.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::{llt, llt_pivoting};
use faer::{MatMut, Par};

use super::prepare_thread;
use crate::rng::Rng;
use crate::simd::{Simd, vector, vectorized};
use crate::{Matrix, MatrixView, memory};

/// A = Rᵀ R, with R upper triangular.
pub(crate) struct Cholesky(Matrix<f64>);

impl Cholesky {
    /// From the upper triangle of A. `None` if A is not positive definite to working precision.
    pub fn new(mut upper: Matrix<f64>) -> Option<Self> {
        let side = upper.n_rows();
        memory::or_unwind(prepare_thread(side.pow(3)));
        let factor = MatMut::from_column_major_slice_mut(upper.values_mut(), side, side);
        let need =
            llt::factor::cholesky_in_place_scratch::<f64>(side, Par::Seq, Default::default());
        let mut buffer = MemBuffer::new(need);
        let stack = MemStack::new(&mut buffer);
        llt::factor::cholesky_in_place(
            factor,
            Default::default(),
            Par::Seq,
            stack,
            Default::default(),
        )
        .ok()?;
        (0..side).for_each(|i| upper.row_mut(i)[..i].fill(0.0));
        Some(Self(upper))
    }

    /// R.
    pub fn factor(&self) -> MatrixView<'_, f64> {
        self.0.view()
    }

    /// Replaces b with the x of A x = b. For one vector, this is several times as fast as faer's.
    pub fn solve(&self, b: &mut [f64]) {
        self.solve_transposed_factor(b);
        vectorized!(simd => back_substitute(simd, self.factor(), b));
    }

    /// Replaces b with the z of Rᵀ z = b.
    pub fn solve_transposed_factor(&self, b: &mut [f64]) {
        vectorized!(_simd => forward_substitute(self.factor(), b));
    }

    /// The least eigenvalue of A to within a small factor, by inverse iteration.
    pub fn least_eigenvalue(&self) -> f64 {
        let mut rng = Rng::new(0);
        let mut probe: Vec<f64> = (0..self.0.n_rows()).map(|_| rng.uniform() - 0.5).collect();
        for _ in 0..5 {
            vector::scale(vector::inverse_length(&probe), &mut probe);
            self.solve(&mut probe);
        }
        vector::inverse_length(&probe)
    }
}

#[inline(always)]
fn forward_substitute(factor: MatrixView<f64>, b: &mut [f64]) {
    for (i, row) in factor.rows().enumerate() {
        let value = b[i] / row[i];
        b[i] = value;
        b[i + 1..].iter_mut().zip(&row[i + 1..]).for_each(|(b, r)| *b -= value * r);
    }
}

#[inline(always)]
fn back_substitute<S: Simd>(simd: S, factor: MatrixView<f64>, b: &mut [f64]) {
    for (i, row) in factor.rows().enumerate().rev() {
        b[i] = (b[i] - vector::dot(simd, &row[i + 1..], &b[i + 1..])) / row[i];
    }
}

/// Which columns of a positive semi-definite matrix Cholesky's method takes, greatest pivot first,
/// until a pivot is below `least`.
pub(crate) fn independent_columns(mut matrix: Matrix<f64>, least: f64) -> Vec<bool> {
    use llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
    let side = matrix.n_rows();
    memory::or_unwind(prepare_thread(side.pow(3)));
    let mut order = vec![0usize; side];
    let mut inverse_order = vec![0; side];
    let need = cholesky_in_place_scratch::<usize, f64>(side, Par::Seq, Default::default());
    let rank = cholesky_in_place(
        MatMut::from_column_major_slice_mut(matrix.values_mut(), side, side),
        &mut order,
        &mut inverse_order,
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(need)),
        Default::default(),
    )
    .map_or(0, |(found, _)| found.rank);
    let mut is_taken = vec![false; side];
    for step in (0..rank).take_while(|&step| matrix.row(step)[step].powi(2) >= least) {
        is_taken[order[step]] = true;
    }
    is_taken
}
