//! The Cholesky factor of a Hessian that rounding may have made indefinite.
//!
//! Collinear columns make a Hessian singular, and rounding then gives it negative eigenvalues. Its
//! diagonal is inflated until it can be factorised. The direction that results is not quite
//! Newton's, but it is still a descent direction.

use crate::linalg::Cholesky;
use crate::{Context, Matrix, Result, memory};

/// A squared pivot below this fraction of its diagonal element has under four digits.
const MIN_ACCURATE_PIVOT: f64 = 1e-12;

/// The first of the `inflations` at which a symmetric matrix is positive definite, and its factor.
/// `upper` is its upper triangle, and `diagonal(j, inflation)` replaces its diagonal.
pub(crate) fn cholesky_with_inflation(
    upper: &Matrix<f64>,
    inflations: &[f64],
    diagonal: impl Fn(usize, f64) -> f64,
    ctx: Context,
) -> Result<Option<(f64, Cholesky)>> {
    let side = upper.n_rows();
    for &inflation in inflations {
        let mut system = Matrix::new(memory::copy(upper.values())?, side, side)?;
        for j in 0..side {
            system.row_mut(j)[j] = diagonal(j, inflation);
        }
        if let Some(factor) = Cholesky::new(system, ctx)? {
            return Ok(Some((inflation, factor)));
        }
    }
    Ok(None)
}

/// A Cholesky factor that is to solve the Newton equation directly.
pub(crate) struct Factorization {
    /// `None` if no inflation made the matrix positive definite.
    pub cholesky: Option<Cholesky>,
    /// Whether it needed no inflation, and every pivot kept some digits.
    pub is_accurate: bool,
}

impl Factorization {
    /// Factorises a Hessian plus the `ridge` on each weight. The rounding error in each row of the
    /// Hessian is proportional to that row's entry in `magnitudes`.
    pub fn new(
        upper: &Matrix<f64>,
        ridge: impl Fn(usize) -> f64,
        magnitudes: &[f64],
        ctx: Context,
    ) -> Result<Self> {
        /// From nothing, through a few roundings, to as much again as the diagonal.
        const INFLATIONS: [f64; 6] = [0.0, 1e-15, 1e-13, 1e-10, 1e-5, 1.0];

        let diagonal =
            |j: usize, inflation: f64| upper.row(j)[j] + (ridge(j) + inflation * magnitudes[j]);
        let found = cholesky_with_inflation(upper, &INFLATIONS, diagonal, ctx)?;
        let Some((inflation, cholesky)) = found else {
            return Ok(Self { cholesky: None, is_accurate: false });
        };

        let has_digits =
            |j: usize| cholesky.factor().row(j)[j].powi(2) > MIN_ACCURATE_PIVOT * magnitudes[j];
        let is_accurate = inflation == 0.0 && (0..upper.n_rows()).all(has_digits);
        Ok(Self { cholesky: Some(cholesky), is_accurate })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nearly_singular_matrix_is_factorized_but_not_trusted() {
        for (correlation, is_accurate) in [(0.5, true), (1.0 - 1e-14, false), (1.0 + 1e-11, false)]
        {
            let upper = Matrix::new(vec![1.0, correlation, 0.0, 1.0], 2, 2).unwrap();
            let found = Factorization::new(&upper, |_| 0.0, &[1.0; 2], Context::default()).unwrap();
            assert!(found.cholesky.is_some());
            assert_eq!(found.is_accurate, is_accurate);
        }
    }
}
