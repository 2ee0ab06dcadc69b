//! Of all β that give the same fitted values, the one of minimum norm.
//!
//! Some features form a basis, and each dependent feature is a linear combination of them. With
//! those combinations as the rows of C, every β that has the same c = β_basis + Cᵀ β_dependent fits
//! alike. The one of minimum norm has β_dependent = (I + C Cᵀ)⁻¹ C c. The basis then takes up the
//! rest of c, so an error in that solve increases the norm, and never harms the fit.
//!
//! The cost is one Cholesky factorisation, whose side is the smaller side of C.

use crate::linalg::{self, Cholesky};
use crate::simd::vector::{add_scaled, dot_product, max_abs};
use crate::{Context, Matrix, Result};

/// The largest entry allowed in C. The solve loses its square, so this leaves eight digits. A basis
/// of the features with the largest norms gives entries near 1.
const MAX_COMBINATION_ENTRY: f64 = 1e4;

/// The directions in which β can move without changing the fit.
pub(super) struct NullSpace {
    basis: Vec<usize>,
    dependent: Vec<usize>,
    /// C: a row for each dependent feature, and a column for each feature of the basis.
    combinations: Matrix<f64>,
    /// The factor of I + C Cᵀ or of I + Cᵀ C, whichever is smaller.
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
        let is_bounded = max_abs(combinations.values()) <= MAX_COMBINATION_ENTRY;
        if !is_bounded {
            return Ok(None);
        }

        let c = combinations.view().strided();
        let fewer_rows = if dependent.len() <= basis.len() { c } else { c.transposed() };
        let mut system = linalg::row_gram_matrix(fewer_rows, ctx)?;
        for i in 0..system.n_rows() {
            system.row_mut(i)[i] += 1.0;
        }
        Ok(Cholesky::new(system, ctx)?.map(|cholesky| Self {
            basis,
            dependent,
            combinations,
            cholesky,
        }))
    }

    /// Replaces `beta` with the coefficients of minimum norm that fit alike.
    pub fn minimize_norm(&self, beta: &mut [f64]) {
        // Move all of the fit onto the basis, which gives c.
        let mut on_basis: Vec<f64> = self.basis.iter().map(|&j| beta[j]).collect();
        for (&j, combination) in self.dependent.iter().zip(self.combinations.view().rows()) {
            add_scaled(&mut on_basis, beta[j], combination);
        }

        // Give the dependent features their part of it back.
        let on_dependent = self.dependent_coefficients(&on_basis);
        for (row, (&j, value)) in self.dependent.iter().zip(on_dependent).enumerate() {
            add_scaled(&mut on_basis, -value, self.combinations.row(row));
            beta[j] = value;
        }
        for (&j, value) in self.basis.iter().zip(on_basis) {
            beta[j] = value;
        }
    }

    /// (I + C Cᵀ)⁻¹ C c, which is also C (I + Cᵀ C)⁻¹ c.
    fn dependent_coefficients(&self, c: &[f64]) -> Vec<f64> {
        let multiply = |vector: &[f64]| -> Vec<f64> {
            (0..self.dependent.len())
                .map(|row| dot_product(self.combinations.row(row), vector))
                .collect()
        };
        let solve = |mut vector: Vec<f64>| {
            self.cholesky.solve(&mut vector);
            vector
        };
        if self.dependent.len() <= self.basis.len() {
            solve(multiply(c))
        } else {
            multiply(&solve(c.to_vec()))
        }
    }
}
