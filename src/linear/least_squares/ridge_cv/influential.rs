//! Leave-one-out residuals of rows whose leverage is nearly 1, with no subtraction from 1.
//!
//! The fit to the other rows is a Gaussian prior for these m rows. Their residuals r under it have
//! the covariance K = I + Z F Zᵀ, and the leave-one-out residual of row i is (K⁻¹ r)ᵢ / (K⁻¹)ᵢᵢ
//! (Rasmussen and Williams, 2006, section 5.4.2). K is factorised by a QR factorisation of its
//! square root, in which each row is a column, so that its magnitude does not matter.
//!
//! The leverages add up to at most d + 1, which bounds m. The cost is O(m² d) for each α.

use super::spectrum::invert_triangle;
use crate::linalg::{matmul, r_factor, tabulate};
use crate::simd::vector::{l2_norm, scale};
use crate::{Context, Matrix, Result};

/// What some rows do to the fit of the others, at one α.
pub(super) struct InfluentialRows {
    /// A row for each of them, and a column for each target.
    pub left_out_residuals: Matrix<f64>,
    /// The change in the coefficients of z, in a row for each target.
    pub coordinate_changes: Matrix<f64>,
    /// The C for which F becomes F - C Cᵀ.
    pub downdate: Matrix<f64>,
}

impl InfluentialRows {
    /// `z` and `residuals` have a row for each row, times the root of its weight. `filter` is the
    /// diagonal of F.
    pub fn new(
        z: &Matrix<f64>,
        filter: &[f64],
        residuals: &Matrix<f64>,
        ctx: Context,
    ) -> Result<Self> {
        let m = z.n_rows();
        let side = filter.len();
        let root = tabulate(side + m, m, |k, i| match k.checked_sub(side) {
            None => filter[k].sqrt() * z.row(i)[k],
            Some(diagonal) => f64::from(diagonal == i),
        })?;

        // With K = Tᵀ T, the diagonal of K⁻¹ holds the squared norms of the rows of T⁻¹.
        let inverse = invert_triangle(&r_factor(root.view(), m, ctx)?, ctx)?;
        let inverse_factor = inverse.view().strided();
        let whitened = matmul(inverse_factor.transposed(), residuals.view().strided(), ctx)?;
        let whitened = whitened.view().strided();
        let mut left_out_residuals = matmul(inverse_factor, whitened, ctx)?;
        for (row, of_inverse) in left_out_residuals.chunks_mut(1).zip(inverse.view().rows()) {
            scale(l2_norm(of_inverse).powi(-2), row);
        }

        let filtered = tabulate(side, m, |k, i| filter[k] * z.row(i)[k])?;
        let downdate = matmul(filtered.view().strided(), inverse_factor, ctx)?;
        let coordinate_changes =
            matmul(whitened.transposed(), downdate.view().strided().transposed(), ctx)?;
        Ok(Self { left_out_residuals, coordinate_changes, downdate })
    }
}
