//! A QR factorisation whose columns come and go (Daniel, Gragg, Kaufman and Stewart, 1976). Either
//! change costs a few passes over Q.

use crate::simd::vector::{add_scaled, inner};
use crate::{Result, memory};

/// Rᵀ R = Bᵀ B plus a ridge on the diagonal. Each ridge has a row of its own below those of B, and a
/// column of Q leaves out the zeros at its end.
#[derive(Default)]
pub(crate) struct Qr {
    q: Vec<Vec<f64>>,
    /// The columns of R, down to the diagonal.
    r: Vec<Vec<f64>>,
    /// The number of rows that ridges have taken.
    n_ridges: usize,
}

impl Qr {
    /// Appends a `column` to B. Its `ridge` is above zero.
    pub fn push(&mut self, mut column: Vec<f64>, ridge: f64) -> Result<()> {
        let height = column.len() + self.n_ridges + 1;
        memory::resize(&mut column, height, 0.0)?;
        column[height - 1] = ridge.sqrt();
        self.n_ridges += 1;
        let mut overlaps: Vec<f64> = memory::zeros(self.q.len() + 1)?;
        // The second round takes out what rounding left of the first.
        for _ in 0..2 {
            for (q, total) in self.q.iter().zip(&mut overlaps) {
                let overlap = inner(q, &column[..q.len()]);
                add_scaled(&mut column[..q.len()], -overlap, q);
                *total += overlap;
            }
        }
        let length = inner(&column, &column).sqrt();
        column.iter_mut().for_each(|value| *value /= length);
        overlaps[self.q.len()] = length;
        self.q.push(column);
        self.r.push(overlaps);
        Ok(())
    }

    /// Takes a column out of B, and makes R triangular again by Givens rotations.
    pub fn remove(&mut self, index: usize) -> Result<()> {
        self.r.remove(index);
        for i in index..self.r.len() {
            let length = self.r[i][i].hypot(self.r[i][i + 1]);
            let cosine = self.r[i][i] / length;
            let sine = self.r[i][i + 1] / length;
            let rotate = |a: f64, b: f64| (cosine * a + sine * b, cosine * b - sine * a);
            for column in &mut self.r[i..] {
                (column[i], column[i + 1]) = rotate(column[i], column[i + 1]);
            }
            self.r[i].pop();
            let (before, after) = self.q.split_at_mut(i + 1);
            memory::resize(&mut before[i], after[0].len(), 0.0)?;
            for (a, b) in before[i].iter_mut().zip(&mut after[0]) {
                (*a, *b) = rotate(*a, *b);
            }
        }
        self.q.pop();
        Ok(())
    }

    /// Replaces b with the x of Rᵀ R x = b.
    pub fn solve(&self, b: &mut [f64]) {
        for (j, column) in self.r.iter().enumerate() {
            b[j] = (b[j] - inner(&column[..j], &b[..j])) / column[j];
        }
        for (j, column) in self.r.iter().enumerate().rev() {
            let value = b[j] / column[j];
            b[j] = value;
            add_scaled(&mut b[..j], -value, &column[..j]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_that_has_gone_leaves_no_trace() {
        let mut qr = Qr::default();
        for column in [[3.0, 1.0], [1.0, 0.0], [1.0, 2.0]] {
            qr.push(column.to_vec(), 1.0).unwrap();
        }
        qr.remove(0).unwrap();
        qr.push(vec![0.0, 1.0], 1.0).unwrap();
        // This is [[2, 1, 0], [1, 6, 2], [0, 2, 2]] times ones.
        let mut b = [3.0, 9.0, 4.0];
        qr.solve(&mut b);
        assert!(b.iter().all(|x| (x - 1.0).abs() < 1e-12));
    }
}
