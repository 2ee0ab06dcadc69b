//! A QR factorisation that is updated as columns enter and leave, for active set methods.
//!
//! A column enters by Gram-Schmidt with reorthogonalisation, and leaves by Givens rotations
//! (Daniel, Gragg, Kaufman and Stewart, 1976). Either change costs a few passes over Q.

use super::givens::Rotation;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Result, memory};

/// The factorisation of a matrix B with a ridge for each column, so that Rᵀ R = Bᵀ B +
/// diag(ridges).
///
/// The square root of each ridge stands in a row of its own, below the rows of B.
#[derive(Default)]
pub(crate) struct UpdatableQr {
    /// The columns of Q. Each omits its trailing zeros, in the rows of later ridges.
    q: Vec<Vec<f64>>,
    /// The columns of R, down to the diagonal.
    r: Vec<Vec<f64>>,
    /// The number of rows taken by ridges, including those of columns that have left.
    n_ridge_rows: usize,
}

impl UpdatableQr {
    /// Appends a `column` to B. Its `ridge` must be positive.
    pub fn push(&mut self, mut column: Vec<f64>, ridge: f64) -> Result<()> {
        let n_rows = column.len() + self.n_ridge_rows + 1;
        memory::resize(&mut column, n_rows, 0.0)?;
        column[n_rows - 1] = ridge.sqrt();
        self.n_ridge_rows += 1;

        // The second round of orthogonalisation removes the rounding error of the first.
        let mut r_column: Vec<f64> = memory::zeros(self.q.len() + 1)?;
        for _ in 0..2 {
            for (q_column, r_entry) in self.q.iter().zip(&mut r_column) {
                let shared_rows = &mut column[..q_column.len()];
                let projection = dot_product(q_column, shared_rows);
                add_scaled(shared_rows, -projection, q_column);
                *r_entry += projection;
            }
        }

        let pivot = dot_product(&column, &column).sqrt();
        column.iter_mut().for_each(|value| *value /= pivot);
        r_column[self.q.len()] = pivot;
        self.q.push(column);
        self.r.push(r_column);
        Ok(())
    }

    /// Removes the column of B at `index`.
    pub fn remove(&mut self, index: usize) -> Result<()> {
        self.r.remove(index);

        // Each later column of R is left with one entry below the diagonal, which a rotation
        // zeroes.
        for i in index..self.r.len() {
            let rotation = Rotation::zeroing(self.r[i][i], self.r[i][i + 1]);
            for column in &mut self.r[i..] {
                (column[i], column[i + 1]) = rotation.of_pair(column[i], column[i + 1]);
            }
            self.r[i].pop();

            let (earlier, later) = self.q.split_at_mut(i + 1);
            memory::resize(&mut earlier[i], later[0].len(), 0.0)?;
            rotation.apply(&mut earlier[i], &mut later[0]);
        }
        self.q.pop();
        Ok(())
    }

    /// Replaces b with the solution of Rᵀ R x = b.
    pub fn solve(&self, b: &mut [f64]) {
        // Forward substitution, for Rᵀ z = b.
        for (j, column) in self.r.iter().enumerate() {
            b[j] = (b[j] - dot_product(&column[..j], &b[..j])) / column[j];
        }

        // Back substitution, for R x = z.
        for (j, column) in self.r.iter().enumerate().rev() {
            let solved = b[j] / column[j];
            b[j] = solved;
            add_scaled(&mut b[..j], -solved, &column[..j]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn a_removed_column_leaves_no_trace() {
        let mut qr = UpdatableQr::default();
        for column in [[3.0, 1.0], [1.0, 0.0], [1.0, 2.0]] {
            qr.push(column.to_vec(), 1.0).unwrap();
        }
        qr.remove(0).unwrap();
        qr.push(vec![0.0, 1.0], 1.0).unwrap();

        // This is [[2, 1, 0], [1, 6, 2], [0, 2, 2]] times a vector of ones.
        let mut b = [3.0, 9.0, 4.0];
        qr.solve(&mut b);
        assert_close(&b, &[1.0; 3], 1e-12);
    }
}
