//! A Cholesky factorisation that follows its matrix as rows and columns enter and leave, at O(k²)
//! for each change where a new factorisation costs O(k³) (Golub and Van Loan, 2013, section 6.5).

use super::Cholesky;
use super::givens::Rotation;
use crate::simd::{Simd, vector, vectorized};
use crate::{Result, memory};

/// A = Rᵀ R, with R upper triangular.
#[derive(Default)]
pub(crate) struct UpdatableCholesky {
    /// Each row of R, from its diagonal on.
    rows: Vec<Vec<f64>>,
}

impl UpdatableCholesky {
    pub fn new(factor: &Cholesky) -> Result<Self> {
        let r = factor.factor();
        let rows = (0..r.n_rows()).map(|i| memory::copy(&r.row(i)[i..]));
        Ok(Self { rows: memory::try_collect(rows)? })
    }

    /// Borders A with a `column` and its `diagonal` element. Returns false, and changes nothing, if
    /// the result would not be positive definite to working precision.
    pub fn push(&mut self, mut column: Vec<f64>, diagonal: f64) -> Result<bool> {
        vectorized!(_simd => forward_substitute(&self.rows, &mut column));
        let pivot = diagonal - vector::dot_product(&column, &column);
        if pivot.is_nan() || pivot <= 0.0 {
            return Ok(false);
        }
        for (row, value) in self.rows.iter_mut().zip(column) {
            memory::push(row, value)?;
        }
        memory::push(&mut self.rows, vec![pivot.sqrt()])?;
        Ok(true)
    }

    /// Deletes a row and column of A. Its row of R is rotated into the rows below.
    pub fn remove(&mut self, position: usize) {
        let mut spare = self.rows.remove(position);
        let (above, below) = self.rows.split_at_mut(position);
        for (i, row) in above.iter_mut().enumerate() {
            row.remove(position - i);
        }
        for (i, row) in below.iter_mut().enumerate() {
            let spare = &mut spare[i + 1..];
            Rotation::zeroing(row[0], spare[0]).apply(row, spare);
        }
    }

    /// Replaces b with the solution of A x = b.
    pub fn solve(&self, b: &mut [f64]) {
        vectorized!(_simd => forward_substitute(&self.rows, b));
        vectorized!(simd => back_substitute(simd, &self.rows, b));
    }
}

/// Replaces b with the solution of Rᵀ z = b.
#[inline(always)]
fn forward_substitute(rows: &[Vec<f64>], b: &mut [f64]) {
    for (i, row) in rows.iter().enumerate() {
        let solved = b[i] / row[0];
        b[i] = solved;
        for (later, entry) in b[i + 1..].iter_mut().zip(&row[1..]) {
            *later -= solved * entry;
        }
    }
}

/// Replaces b with the solution of R x = b.
#[inline(always)]
fn back_substitute<S: Simd>(simd: S, rows: &[Vec<f64>], b: &mut [f64]) {
    for (i, row) in rows.iter().enumerate().rev() {
        b[i] = (b[i] - vector::dot(simd, &row[1..], &b[i + 1..])) / row[0];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    #[test]
    fn it_solves_the_system_that_is_left_after_changes() {
        let columns = testing::table(Hazard::None, 7, 30, 2);
        let entry = |i: usize, j: usize| vector::dot_product(columns.row(i), columns.row(j));
        let mut factor = UpdatableCholesky::default();
        for j in 0..7 {
            assert!(factor.push((0..j).map(|i| entry(i, j)).collect(), entry(j, j)).unwrap());
        }
        [6, 2, 0].into_iter().for_each(|position| factor.remove(position));
        assert!(!factor.push(vec![1.0; 4], 0.0).unwrap());

        let kept = [1, 3, 4, 5];
        let mut b = kept.map(|i| kept.iter().map(|&j| entry(i, j) * j as f64).sum());
        factor.solve(&mut b);
        testing::assert_close(&b, &kept.map(|j| j as f64), 1e-10);
    }
}
