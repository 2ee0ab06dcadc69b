//! The R factor of rows that come one at a time, by Givens rotations.
//!
//! Rᵀ R = Σ a aᵀ, but R keeps twice the digits of that sum: ordinary rows still count beside one
//! that is a billion times as long. A row costs 2 d² multiply-adds.

use crate::simd::vector::inner;
use crate::simd::vectorized;
use crate::{Matrix, MatrixView, Result};

pub(crate) struct RFactor(Matrix<f64>);

impl RFactor {
    /// That of no rows.
    pub fn new(width: usize) -> Result<Self> {
        Matrix::zeros(width, width, "The Hessian", "Use fewer features.").map(Self)
    }

    pub fn view(&self) -> MatrixView<'_, f64> {
        self.0.view()
    }

    /// Takes in a `row`, which it overwrites.
    pub fn add_row(&mut self, row: &mut [f64]) {
        vectorized!(_simd => for (j, upper) in self.0.chunks_mut(1).enumerate() {
            if row[j] == 0.0 {
                continue;
            }
            let length = upper[j].hypot(row[j]);
            let cosine = upper[j] / length;
            let sine = row[j] / length;
            for (upper, lower) in upper[j..].iter_mut().zip(&mut row[j..]) {
                (*upper, *lower) = (cosine * *upper + sine * *lower, cosine * *lower - sine * *upper);
            }
        });
    }

    /// Adds `value` to element `j` of the diagonal of Rᵀ R.
    pub fn add_to_diagonal(&mut self, j: usize, value: f64) {
        let mut row = vec![0.0; self.0.n_cols()];
        row[j] = value.sqrt();
        self.add_row(&mut row);
    }

    /// Replaces b with the x of Rᵀ R x = b. Where a pivot is zero, so is x.
    pub fn solve(&self, b: &mut [f64]) {
        let divide = |value: f64, pivot: f64| if pivot > 0.0 { value / pivot } else { 0.0 };
        for (j, row) in self.view().rows().enumerate() {
            let value = divide(b[j], row[j]);
            b[j] = value;
            b[j + 1..].iter_mut().zip(&row[j + 1..]).for_each(|(b, r)| *b -= value * r);
        }
        for (j, row) in self.view().rows().enumerate().rev() {
            b[j] = divide(b[j] - inner(&row[j + 1..], &b[j + 1..]), row[j]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_row_counts_beside_a_long_one() {
        let mut factor = RFactor::new(2).unwrap();
        factor.add_row(&mut [1.0, -1.0]);
        factor.add_row(&mut [1e10, 1e10]);
        let mut b = [2.0, -2.0];
        factor.solve(&mut b);
        assert!((b[0] - 1.0).abs() < 1e-12 && (b[1] + 1.0).abs() < 1e-12);
    }
}
