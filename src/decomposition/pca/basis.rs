//! Completing a set of components, where the data has too few directions of its own.
//!
//! Random vectors are orthogonalised against the rest, at O(m d) each for m vectors in d
//! dimensions.

use crate::linalg::{matmul, tabulate};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, dot_product, l2_norm, scale};
use crate::{Context, Matrix, Result, memory};

/// A vector that keeps less than this fraction of its norm is only rounding: some fifty times ε.
const ROUNDING: f64 = 1e-14;

/// Truncates or extends an orthonormal `basis` to `count` rows, which is at most its dimension.
pub(super) fn resize_basis(basis: &mut Matrix<f64>, count: usize, ctx: Context) -> Result<()> {
    basis.truncate(count);
    if basis.n_rows() < count {
        let bytes = 8.0 * (4 * count) as f64 * basis.n_cols() as f64;
        memory::ensure_room(bytes, "A basis for PCA", "Ask for fewer components.")?;
        let zeros = tabulate(count - basis.n_rows(), basis.n_cols(), |_, _| 0.0)?;
        extend_basis(basis, zeros, ctx)?;
    }
    Ok(())
}

/// Appends to an orthonormal `basis` what is new in each of the `rows`, normalised.
pub(super) fn extend_basis(basis: &mut Matrix<f64>, rows: Matrix<f64>, ctx: Context) -> Result<()> {
    if rows.n_rows() > 0 {
        let added = orthonormalize(rows, basis, &mut Rng::new(0), ctx)?;
        basis.extend(added.values());
    }
    Ok(())
}

/// Makes `rows` orthonormal, and orthogonal to `basis`, by repeated Gram-Schmidt. A row that lies
/// in the span of the others is replaced by a random one.
fn orthonormalize(
    mut rows: Matrix<f64>,
    basis: &Matrix<f64>,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let basis = basis.view().strided();
    let dimension = rows.n_cols();
    loop {
        let norms_before: Vec<f64> = rows.view().rows().map(l2_norm).collect();
        let coordinates = matmul(rows.view().strided(), basis.transposed(), ctx)?;
        let projections = matmul(coordinates.view().strided(), basis, ctx)?;
        add_scaled(rows.values_mut(), -1.0, projections.values());

        let mut is_orthogonal = true;
        for (i, norm_before) in norms_before.into_iter().enumerate() {
            let (earlier, rest) = rows.values_mut().split_at_mut(i * dimension);
            let row = &mut rest[..dimension];
            for other in earlier.chunks_exact(dimension) {
                add_scaled(row, -dot_product(row, other), other);
            }

            let norm_after = l2_norm(row);
            let is_independent = norm_after.is_normal() && norm_after > ROUNDING * norm_before;
            if !is_independent {
                row.fill_with(|| rng.uniform() - 0.5);
            }
            // Cancellation magnifies rounding, so a row that lost half its norm needs another
            // round.
            is_orthogonal &= norm_after > 0.5 * norm_before;
            scale(l2_norm(row).recip(), row);
        }
        if is_orthogonal {
            return Ok(rows);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn an_extended_basis_is_orthonormal_and_keeps_its_rows() {
        let first = [0.6, 0.0, 0.8, 0.0];
        let mut basis = Matrix::new(first.to_vec(), 1, 4).unwrap();
        resize_basis(&mut basis, 4, Context::default()).unwrap();

        let gram = Matrix::from_fn(4, 4, |i, j| dot_product(basis.row(i), basis.row(j)));
        let identity = Matrix::from_fn(4, 4, |i, j| f64::from(i == j));
        assert_close(gram.values(), identity.values(), 1e-14);
        assert_eq!(basis.row(0), first);
    }
}
