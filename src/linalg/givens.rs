//! Givens rotations, and the R factor of rows that arrive one at a time.
//!
//! Rᵀ R is the Gram matrix Σ a aᵀ of the rows, but R keeps twice the digits of that sum: ordinary
//! rows still count beside one whose norm is a billion times theirs. A row costs 2 d²
//! multiply-adds.

use super::backend::MEMORY_ADVICE;
use crate::simd::vector::dot_product;
use crate::simd::vectorized;
use crate::{Matrix, MatrixView, Result};

/// A plane rotation, which takes (a, b) to (cos a + sin b, cos b - sin a).
#[derive(Clone, Copy)]
pub(crate) struct Rotation {
    pub cos: f64,
    pub sin: f64,
}

impl Rotation {
    /// The rotation that takes (a, b) to (√(a² + b²), 0). They are not both zero.
    #[inline(always)]
    pub fn zeroing(a: f64, b: f64) -> Self {
        let radius = a.hypot(b);
        Self { cos: a / radius, sin: b / radius }
    }

    #[inline(always)]
    pub fn of_pair(self, a: f64, b: f64) -> (f64, f64) {
        (self.cos * a + self.sin * b, self.cos * b - self.sin * a)
    }

    /// Rotates each entry of `a` with the entry of `b` at the same index.
    pub fn apply(self, a: &mut [f64], b: &mut [f64]) {
        vectorized!(_simd => self.apply_in_kernel(a, b));
    }

    #[inline(always)]
    fn apply_in_kernel(self, a: &mut [f64], b: &mut [f64]) {
        for (a, b) in a.iter_mut().zip(b) {
            (*a, *b) = self.of_pair(*a, *b);
        }
    }
}

/// The upper triangular R of a QR factorisation, to which rows can be added.
pub(crate) struct RFactor {
    r: Matrix<f64>,
}

impl RFactor {
    /// The factor of a matrix with `n_cols` columns and no rows yet.
    pub fn new(n_cols: usize) -> Result<Self> {
        Ok(Self { r: Matrix::zeros(n_cols, n_cols, "The Hessian", MEMORY_ADVICE)? })
    }

    pub fn view(&self) -> MatrixView<'_, f64> {
        self.r.view()
    }

    /// Adds a row to the factorised matrix. `row` is overwritten.
    pub fn add_row(&mut self, row: &mut [f64]) {
        vectorized!(_simd => eliminate_row(&mut self.r, row));
    }

    /// Adds `value`, which is not negative, to entry `j` of the diagonal of Rᵀ R.
    pub fn add_to_diagonal(&mut self, j: usize, value: f64) {
        let mut row = vec![0.0; self.r.n_cols()];
        row[j] = value.sqrt();
        self.add_row(&mut row);
    }

    /// Replaces b with the solution of Rᵀ R x = b. Where a pivot is zero, so is x.
    pub fn solve(&self, b: &mut [f64]) {
        let divide = |value: f64, pivot: f64| if pivot > 0.0 { value / pivot } else { 0.0 };

        // Forward substitution, for Rᵀ z = b.
        for (j, row) in self.view().rows().enumerate() {
            let solved = divide(b[j], row[j]);
            b[j] = solved;
            for (later, entry) in b[j + 1..].iter_mut().zip(&row[j + 1..]) {
                *later -= solved * entry;
            }
        }

        // Back substitution, for R x = z.
        for (j, row) in self.view().rows().enumerate().rev() {
            b[j] = divide(b[j] - dot_product(&row[j + 1..], &b[j + 1..]), row[j]);
        }
    }
}

/// Zeroes each entry of `row` in turn, by a rotation with the row of `r` whose pivot is above it.
#[inline(always)]
fn eliminate_row(r: &mut Matrix<f64>, row: &mut [f64]) {
    for (j, pivot_row) in r.chunks_mut(1).enumerate() {
        if row[j] != 0.0 {
            let rotation = Rotation::zeroing(pivot_row[j], row[j]);
            rotation.apply_in_kernel(&mut pivot_row[j..], &mut row[j..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, assert_close, table};

    fn gram(matrix: MatrixView<f64>) -> Matrix<f64> {
        let d = matrix.n_cols();
        Matrix::from_fn(d, d, |i, j| matrix.rows().map(|row| row[i] * row[j]).sum())
    }

    #[test]
    fn the_factor_has_the_gram_matrix_of_its_rows() {
        for hazard in Hazard::ALL {
            let rows = table(hazard, 23, 11, 0);
            let mut factor = RFactor::new(11).unwrap();
            for row in rows.view().rows() {
                factor.add_row(&mut row.to_vec());
            }
            assert_close(gram(factor.view()).values(), gram(rows.view()).values(), 1e-13);
        }
    }

    #[test]
    fn a_small_row_counts_beside_a_huge_one() {
        let mut factor = RFactor::new(2).unwrap();
        factor.add_row(&mut [1.0, -1.0]);
        factor.add_row(&mut [1e10, 1e10]);
        let mut b = [2.0, -2.0];
        factor.solve(&mut b);
        assert_close(&b, &[1.0, -1.0], 1e-12);
    }
}
