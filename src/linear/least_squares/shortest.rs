//! Of all β that give the same fitted values, the shortest.
//!
//! Some features are a basis, and each of the others is a combination of it. With C the matrix of
//! those combinations, every β that has the same c = β_basis + Cᵀ β_dependent fits alike. The shortest
//! has β_dependent = (I + C Cᵀ)⁻¹ C c. The basis then takes up the rest of c, so an error in that
//! solve costs length and never fit.

use crate::linalg::{self, Cholesky};
use crate::simd::vector::{add_scaled, greatest_size, inner};
use crate::{Context, Matrix, Result};

/// The solve loses the square of the greatest factor in C. A basis of the longest features has
/// factors near 1.
const MOST_FACTOR: f64 = 1e4;

pub(super) struct NullSpace {
    basis: Vec<usize>,
    dependent: Vec<usize>,
    /// C: a row for each dependent feature.
    combinations: Matrix<f64>,
    /// Of I + C Cᵀ or I + Cᵀ C, whichever is smaller.
    cholesky: Cholesky,
}

impl NullSpace {
    /// `None` if the `combinations` are too large to solve with.
    pub fn new(
        basis: Vec<usize>,
        dependent: Vec<usize>,
        combinations: Matrix<f64>,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let is_bounded = greatest_size(combinations.values()) <= MOST_FACTOR;
        if !is_bounded {
            return Ok(None);
        }
        let rows = combinations.view().strided();
        let rows = if dependent.len() <= basis.len() { rows } else { rows.transposed() };
        let mut system = linalg::row_products(rows, ctx)?;
        (0..system.n_rows()).for_each(|i| system.row_mut(i)[i] += 1.0);
        Ok(Cholesky::new(system).map(|cholesky| Self { basis, dependent, combinations, cholesky }))
    }

    /// Replaces some `coefficients` with the shortest that fit alike.
    pub fn shorten(&self, coefficients: &mut [f64]) {
        let mut on_basis: Vec<f64> = self.basis.iter().map(|&j| coefficients[j]).collect();
        for (&j, combination) in self.dependent.iter().zip(self.combinations.view().rows()) {
            add_scaled(&mut on_basis, coefficients[j], combination);
        }
        let on_dependent = self.best_on_dependent(&on_basis);
        for (a, (&j, value)) in self.dependent.iter().zip(on_dependent).enumerate() {
            add_scaled(&mut on_basis, -value, self.combinations.row(a));
            coefficients[j] = value;
        }
        self.basis.iter().zip(on_basis).for_each(|(&j, value)| coefficients[j] = value);
    }

    /// (I + C Cᵀ)⁻¹ C c, which is also C (I + Cᵀ C)⁻¹ c.
    fn best_on_dependent(&self, c: &[f64]) -> Vec<f64> {
        let times_c = |vector: &[f64]| -> Vec<f64> {
            (0..self.dependent.len()).map(|a| inner(self.combinations.row(a), vector)).collect()
        };
        let solved = |mut vector: Vec<f64>| {
            self.cholesky.solve(&mut vector);
            vector
        };
        match self.dependent.len() <= self.basis.len() {
            true => solved(times_c(c)),
            false => times_c(&solved(c.to_vec())),
        }
    }
}
