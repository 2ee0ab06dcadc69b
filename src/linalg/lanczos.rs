//! The leading eigenpairs of a symmetric positive semi-definite operator, by block Lanczos with full
//! reorthogonalisation and thick restarts (Golub and Underwood, 1977; Wu and Simon, 2000).
//!
//! A block of b vectors finds up to b copies of a repeated eigenvalue. If it finds that many there
//! may be more, and the search starts again with a wider one.

use crate::linalg::{self, Spectrum};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, inner, length, scale};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// Enough vectors for tiles to pay. More would need more products in all.
const BLOCK: usize = 8;

/// A pair has converged when its residual is this share of its value, or is rounding of the greatest.
const TOLERANCE: f64 = 1e-9;
const ROUNDING: f64 = 1e-14;

/// The `k` leading eigenpairs of an operator on `side` dimensions, which `apply` applies to each of
/// some rows, and whether they converged within `budget` such rows.
pub(crate) fn leading(
    side: usize,
    k: usize,
    budget: usize,
    apply: impl Fn(MatrixView<f64>) -> Result<Matrix<f64>>,
    ctx: Context,
) -> Result<(Spectrum, bool)> {
    let mut block = BLOCK.min(k.max(1));
    loop {
        let (spectrum, converged) = search(side, k, block, budget, &apply, ctx)?;
        // Copies of the last value that go unseen would be left out anyway.
        let is_same = |a: f64, b: f64| a - b <= 1e-7 * a;
        let values = &spectrum.values;
        let is_full =
            |run: &[f64]| is_same(run[0], run[block - 1]) && !is_same(run[0], values[k - 1]);
        if !converged || block >= k || !values.windows(block).any(is_full) {
            return Ok((spectrum, converged));
        }
        block = (4 * block).min(k);
    }
}

fn search(
    side: usize,
    k: usize,
    block: usize,
    budget: usize,
    apply: &impl Fn(MatrixView<f64>) -> Result<Matrix<f64>>,
    ctx: Context,
) -> Result<(Spectrum, bool)> {
    let kept = k + (k / 4).max(block);
    let capacity = (kept + k.max(6 * block).max(24)).min(side - block);
    memory::ensure_room(
        40.0 * capacity as f64 * side as f64,
        "A basis for PCA",
        "Ask for fewer components.",
    )?;
    let times = |a: &Matrix<f64>, b: &Matrix<f64>| {
        linalg::product(a.view().strided(), b.view().strided(), ctx)
    };
    let mut rng = Rng::new(0);
    let mut used = 0;
    // Orthonormal rows, and the operator's image of each.
    let mut basis = Matrix::from_fn(0, side, |_, _| 0.0);
    let mut images = basis.clone();
    let mut next = orthogonalised(Matrix::from_fn(block, side, |_, _| 0.0), &basis, &mut rng, ctx)?;
    loop {
        while basis.n_rows() + block <= capacity {
            let image = apply(next.view())?;
            basis.extend(next.values());
            images.extend(image.values());
            next = orthogonalised(image, &basis, &mut rng, ctx)?;
            used += block;
        }
        // Rayleigh and Ritz: the best pairs within the basis, which become the new basis.
        let projected =
            linalg::product(basis.view().strided(), images.view().strided().transposed(), ctx)?;
        let Spectrum { mut values, mut vectors } = linalg::eigen(projected.view())?;
        vectors.truncate(kept.min(capacity - block));
        basis = times(&vectors, &basis)?;
        images = times(&vectors, &images)?;
        let has_converged = |i: usize| {
            let mut residual = images.row(i).to_vec();
            add_scaled(&mut residual, -values[i], basis.row(i));
            length(&residual) <= TOLERANCE * values[i] + ROUNDING * values[0]
        };
        let converged = (0..k).all(has_converged);
        if converged || used >= budget {
            values.truncate(k);
            basis.truncate(k);
            return Ok((Spectrum { values, vectors: basis }, converged));
        }
    }
}

/// Brings an orthonormal `basis` to `count` rows, which are no more than its columns.
pub(crate) fn complete(basis: &mut Matrix<f64>, count: usize, ctx: Context) -> Result<()> {
    basis.truncate(count);
    if basis.n_rows() < count {
        let bytes = 32.0 * count as f64 * basis.n_cols() as f64;
        memory::ensure_room(bytes, "A basis for PCA", "Ask for fewer components.")?;
        let blank = linalg::tabulate(count - basis.n_rows(), basis.n_cols(), |_, _| 0.0)?;
        let added = orthogonalised(blank, basis, &mut Rng::new(0), ctx)?;
        basis.extend(added.values());
    }
    Ok(())
}

/// `rows` made orthonormal, and orthogonal to `basis`. One with nothing left is replaced at random.
fn orthogonalised(
    mut rows: Matrix<f64>,
    basis: &Matrix<f64>,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let basis = basis.view().strided();
    let side = rows.n_cols();
    loop {
        let before: Vec<f64> = rows.view().rows().map(length).collect();
        let overlaps = linalg::product(rows.view().strided(), basis.transposed(), ctx)?;
        let parts = linalg::product(overlaps.view().strided(), basis, ctx)?;
        add_scaled(rows.values_mut(), -1.0, parts.values());
        // A row that has lost most of its length is mostly rounding, and has to go round again.
        let mut is_clean = true;
        for (i, before) in before.into_iter().enumerate() {
            let (done, rest) = rows.values_mut().split_at_mut(i * side);
            let row = &mut rest[..side];
            done.chunks_exact(side).for_each(|other| add_scaled(row, -inner(row, other), other));
            let after = length(row);
            if !(after.is_normal() && after > ROUNDING * before) {
                row.fill_with(|| rng.uniform() - 0.5);
            }
            is_clean &= after > 0.5 * before;
            scale(length(row).recip(), row);
        }
        if is_clean {
            return Ok(rows);
        }
    }
}
