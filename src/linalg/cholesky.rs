//! The Cholesky factorisation of a symmetric matrix, at d³ / 6 multiply-adds: plain to solve a
//! positive definite system, and with pivoting to find the rank of a semi-definite one.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::{llt, llt_pivoting};
use faer::{MatMut, Par};

use super::backend::prepare_thread;
use crate::rng::Rng;
use crate::simd::{Simd, vector, vectorized};
use crate::{Context, Matrix, MatrixView, Result};

/// The steps of inverse iteration for the smallest eigenvalue. Callers need only its order of
/// magnitude, and each step costs a solve. A heuristic.
const INVERSE_ITERATIONS: usize = 5;

/// A = Rᵀ R, with R upper triangular.
pub(crate) struct Cholesky {
    r: Matrix<f64>,
}

impl Cholesky {
    /// Factorises A, given its upper triangle. `None` if A is not positive definite to working
    /// precision.
    pub fn new(mut upper: Matrix<f64>, ctx: Context) -> Result<Option<Self>> {
        use llt::factor::{cholesky_in_place, cholesky_in_place_scratch};

        let n = upper.n_rows();
        ctx.check_interrupt()?;
        prepare_thread(n.pow(3))?;
        let layout = cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default());
        let mut workspace = MemBuffer::new(layout);
        let stack = MemStack::new(&mut workspace);

        let lower = MatMut::from_column_major_slice_mut(upper.values_mut(), n, n);
        if cholesky_in_place(lower, Default::default(), Par::Seq, stack, Default::default())
            .is_err()
        {
            return Ok(None);
        }
        for i in 0..n {
            upper.row_mut(i)[..i].fill(0.0);
        }
        Ok(Some(Self { r: upper }))
    }

    /// The upper triangular factor R.
    pub fn factor(&self) -> MatrixView<'_, f64> {
        self.r.view()
    }

    /// Replaces b with the solution of A x = b. For one vector, this is several times as fast as
    /// faer's solver.
    pub fn solve(&self, b: &mut [f64]) {
        self.solve_transposed_factor(b);
        vectorized!(simd => back_substitute(simd, self.factor(), b));
    }

    /// Replaces b with the solution of Rᵀ z = b.
    pub fn solve_transposed_factor(&self, b: &mut [f64]) {
        vectorized!(_simd => forward_substitute(self.factor(), b));
    }

    /// The smallest eigenvalue of A to within a small factor, by inverse iteration.
    pub fn min_eigenvalue(&self) -> f64 {
        let mut rng = Rng::new(0);
        let mut iterate: Vec<f64> = (0..self.r.n_rows()).map(|_| rng.uniform() - 0.5).collect();
        for _ in 0..INVERSE_ITERATIONS {
            vector::scale(vector::inverse_l2_norm(&iterate), &mut iterate);
            self.solve(&mut iterate);
        }
        vector::inverse_l2_norm(&iterate)
    }
}

/// Replaces b with the solution of Rᵀ z = b.
#[inline(always)]
fn forward_substitute(r: MatrixView<f64>, b: &mut [f64]) {
    for (i, row) in r.rows().enumerate() {
        let solved = b[i] / row[i];
        b[i] = solved;
        for (later, entry) in b[i + 1..].iter_mut().zip(&row[i + 1..]) {
            *later -= solved * entry;
        }
    }
}

/// Replaces b with the solution of R x = b.
#[inline(always)]
fn back_substitute<S: Simd>(simd: S, r: MatrixView<f64>, b: &mut [f64]) {
    for (i, row) in r.rows().enumerate().rev() {
        b[i] = (b[i] - vector::dot(simd, &row[i + 1..], &b[i + 1..])) / row[i];
    }
}

/// Marks a linearly independent set of columns of a positive semi-definite matrix: those that
/// pivoted Cholesky takes, largest pivot first, until a pivot falls below `min_pivot`.
pub(crate) fn independent_columns(
    mut matrix: Matrix<f64>,
    min_pivot: f64,
    ctx: Context,
) -> Result<Vec<bool>> {
    use llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};

    let n = matrix.n_rows();
    ctx.check_interrupt()?;
    prepare_thread(n.pow(3))?;
    let mut permutation = vec![0usize; n];
    let mut inverse_permutation = vec![0; n];
    let layout = cholesky_in_place_scratch::<usize, f64>(n, Par::Seq, Default::default());
    let rank = cholesky_in_place(
        MatMut::from_column_major_slice_mut(matrix.values_mut(), n, n),
        &mut permutation,
        &mut inverse_permutation,
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(layout)),
        Default::default(),
    )
    .map_or(0, |(info, _)| info.rank);

    let mut is_independent = vec![false; n];
    for step in (0..rank).take_while(|&step| matrix.row(step)[step].powi(2) >= min_pivot) {
        is_independent[permutation[step]] = true;
    }
    Ok(is_independent)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::vector::dot_product;
    use crate::testing::{Hazard, assert_close, table};

    fn gram_of_rows(rows: &Matrix<f64>) -> Matrix<f64> {
        Matrix::from_fn(rows.n_rows(), rows.n_rows(), |i, j| dot_product(rows.row(i), rows.row(j)))
    }

    #[test]
    fn solving_undoes_a_product() {
        for n in [1, 5, 37] {
            let matrix = gram_of_rows(&table(Hazard::None, n, 2 * n, 0));
            let x = table(Hazard::None, 1, n, 1).into_values();
            let mut b: Vec<f64> = matrix.view().rows().map(|row| dot_product(row, &x)).collect();
            Cholesky::new(matrix, Context::default()).unwrap().unwrap().solve(&mut b);
            assert_close(&b, &x, 1e-12);
        }
    }

    #[test]
    fn the_smallest_eigenvalue_is_found_unless_it_is_negative() {
        let factorise = |b: f64| {
            Cholesky::new(Matrix::new(vec![1.0, b, b, 1.0], 2, 2).unwrap(), Context::default())
                .unwrap()
        };
        assert_close(&[factorise(0.999).unwrap().min_eigenvalue()], &[0.001], 1e-6);
        assert!(factorise(1.001).is_none());
    }

    #[test]
    fn one_of_each_set_of_copies_is_independent() {
        // Rows i, i + 3 and i + 6 are equal.
        let matrix = gram_of_rows(&table(Hazard::Duplicates, 9, 20, 0));
        let is_independent = independent_columns(matrix, 1e-10, Context::default()).unwrap();
        for first in 0..3 {
            assert_eq!((first..9).step_by(3).filter(|&j| is_independent[j]).count(), 1);
        }
    }
}
