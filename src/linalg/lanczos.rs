//! The leading eigenpairs of a symmetric positive semi-definite operator, by block Lanczos with
//! full reorthogonalisation and thick restarts (Golub and Underwood, 1977; Wu and Simon, 2000).
//!
//! Each vector costs one application of the operator, and O(m d) to orthogonalise against a basis
//! of m vectors in d dimensions.
//!
//! A block of b vectors finds up to b copies of a repeated eigenvalue. If it finds that many there
//! may be more, and the search starts again with a wider block.

use super::dense::{matmul, tabulate};
use super::spectral::{Spectrum, symmetric_eigen};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, dot_product, l2_norm, scale};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The vectors in a block: enough for the operator to use tiled products. A wider block would need
/// more matrix-vector products in all.
const BLOCK_SIZE: usize = 8;

/// A pair has converged when the norm of its residual is this fraction of its eigenvalue, plus
/// [`ROUNDING`] of the largest. It matches the nine digits that PCA promises of a variance.
const TOLERANCE: f64 = 1e-9;

/// The relative rounding error allowed for a long sum: some fifty times ε.
const ROUNDING: f64 = 1e-14;

/// Eigenvalues within this relative distance count as copies: a hundred times the [`TOLERANCE`].
const MULTIPLICITY_TOLERANCE: f64 = 1e-7;

/// The outcome of [`leading_eigenpairs`].
pub(crate) struct Eigenpairs {
    pub spectrum: Spectrum,
    pub converged: bool,
}

/// The `k` leading eigenpairs of an operator on vectors of `dimension` entries, which must be well
/// above `k`.
///
/// `operator` maps each row of its argument. The search gives up at the first restart after
/// `max_matvecs` such rows.
pub(crate) fn leading_eigenpairs(
    dimension: usize,
    k: usize,
    max_matvecs: usize,
    operator: impl Fn(MatrixView<f64>) -> Result<Matrix<f64>>,
    ctx: Context,
) -> Result<Eigenpairs> {
    let mut block_size = BLOCK_SIZE.min(k.max(1));
    loop {
        let pairs = block_lanczos(dimension, k, block_size, max_matvecs, &operator, ctx)?;
        let values = &pairs.spectrum.values;
        if !pairs.converged || block_size >= k || !may_hide_copies(values, block_size) {
            return Ok(pairs);
        }
        block_size = (4 * block_size).min(k);
    }
}

/// Whether some eigenvalue was found as many times as a block can find it. The last one does not
/// count, since further copies of it would be left out anyway.
fn may_hide_copies(values: &[f64], block_size: usize) -> bool {
    let are_equal = |larger: f64, smaller: f64| larger - smaller <= MULTIPLICITY_TOLERANCE * larger;
    let last = values[values.len() - 1];
    let fills_a_block = |run: &[f64]| are_equal(run[0], run[block_size - 1]);
    values.windows(block_size).any(|run| fills_a_block(run) && !are_equal(run[0], last))
}

/// [`leading_eigenpairs`] with one block size.
fn block_lanczos(
    dimension: usize,
    k: usize,
    block_size: usize,
    max_matvecs: usize,
    operator: &impl Fn(MatrixView<f64>) -> Result<Matrix<f64>>,
    ctx: Context,
) -> Result<Eigenpairs> {
    // A restart keeps some Ritz vectors beyond the k wanted, which speeds up the last of those. A
    // larger basis needs fewer restarts, but more memory and orthogonalisation. Both are
    // heuristics.
    let n_kept = k + (k / 4).max(block_size);
    let max_basis = (n_kept + k.max(6 * block_size).max(24)).min(dimension - block_size);
    ensure_room_for_vectors(5 * max_basis, dimension)?;

    let mut rng = Rng::new(0);
    let mut n_matvecs = 0;
    let mut basis = Matrix::from_fn(0, dimension, |_, _| 0.0);
    // The operator times each vector of the basis.
    let mut matvecs = basis.clone();
    let mut next_block = random_orthonormal(block_size, &basis, &mut rng, ctx)?;
    loop {
        // Extend the Krylov basis until it is full.
        while basis.n_rows() + block_size <= max_basis {
            let block_matvecs = operator(next_block.view())?;
            basis.extend(next_block.values());
            matvecs.extend(block_matvecs.values());
            next_block = orthonormalize(block_matvecs, &basis, &mut rng, ctx)?;
            n_matvecs += block_size;
        }

        // Rayleigh-Ritz: the best eigenpairs within the basis, with which it restarts.
        let projected = matmul(basis.view().strided(), matvecs.view().strided().transposed(), ctx)?;
        let Spectrum { values, vectors: mut coordinates } = symmetric_eigen(projected.view())?;
        coordinates.truncate(n_kept.min(max_basis - block_size));
        basis = matmul(coordinates.view().strided(), basis.view().strided(), ctx)?;
        matvecs = matmul(coordinates.view().strided(), matvecs.view().strided(), ctx)?;

        let converged = (0..k).all(|i| {
            let mut residual = matvecs.row(i).to_vec();
            add_scaled(&mut residual, -values[i], basis.row(i));
            l2_norm(&residual) <= TOLERANCE * values[i] + ROUNDING * values[0]
        });
        if converged || n_matvecs >= max_matvecs {
            let mut spectrum = Spectrum { values, vectors: basis };
            spectrum.truncate(k);
            return Ok(Eigenpairs { spectrum, converged });
        }
    }
}

/// Truncates or extends an orthonormal `basis` to `count` rows, which is at most its dimension.
pub(crate) fn resize_basis(basis: &mut Matrix<f64>, count: usize, ctx: Context) -> Result<()> {
    basis.truncate(count);
    if basis.n_rows() < count {
        ensure_room_for_vectors(4 * count, basis.n_cols())?;
        let added = random_orthonormal(count - basis.n_rows(), basis, &mut Rng::new(0), ctx)?;
        basis.extend(added.values());
    }
    Ok(())
}

fn ensure_room_for_vectors(count: usize, dimension: usize) -> Result<()> {
    let bytes = 8.0 * count as f64 * dimension as f64;
    memory::ensure_room(bytes, "A basis for PCA", "Ask for fewer components.")
}

/// `count` random orthonormal rows that are orthogonal to `basis`.
fn random_orthonormal(
    count: usize,
    basis: &Matrix<f64>,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let zeros = tabulate(count, basis.n_cols(), |_, _| 0.0)?;
    orthonormalize(zeros, basis, rng, ctx)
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
    fn an_eigenvalue_repeated_more_often_than_the_block_size_is_found_each_time() {
        let dimension = 40;
        let k = BLOCK_SIZE + 3;
        let eigenvalue = |j: usize| if j <= BLOCK_SIZE { 5.0 } else { 0.5f64.powi(j as i32 / 10) };
        let diagonal = |rows: MatrixView<f64>| {
            tabulate(rows.n_rows(), dimension, |i, j| eigenvalue(j) * rows.row(i)[j])
        };

        let pairs = leading_eigenpairs(dimension, k, 2000, diagonal, Context::default()).unwrap();
        assert!(pairs.converged);
        assert_close(&pairs.spectrum.values, &(0..k).map(eigenvalue).collect::<Vec<_>>(), 1e-9);
    }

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
