//! The eigenvectors of a tridiagonal matrix (Cuppen, 1981) and the singular vectors of a bidiagonal
//! one (Gu and Eisenstat, 1995), by divide and conquer.
//!
//! The halves are solved in parallel and then [merged](Merge), down to parts that faer solves. One
//! set of n vectors takes 2 n³ / 3 multiply-adds, of which three quarters are in the last merge.
//! The matrix must be scaled to a norm of about 1.

use super::direct;
use super::merge::{Merge, Side};
use super::spectrum::{Spectrum, ThinSvd};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The cost of a part, for each entry of its vectors, in the units of [`Context::for_work`]. It is
/// that of the secular equations, which outweigh the products in small parts. A heuristic.
const ENTRY_WORK: usize = 32;

/// All eigenvalues of a symmetric tridiagonal matrix, with the vectors of the first `count`.
pub(super) fn tridiagonal_eigen(
    diagonal: &[f64],
    off_diagonal: &[f64],
    count: usize,
    ctx: Context,
) -> Result<Spectrum> {
    let n = diagonal.len();
    if n <= direct::MAX_SIDE {
        return direct::symmetric_eigen(two_diagonals(diagonal, off_diagonal).view());
    }

    // The matrix is two halves, plus |β| u uᵀ for a u of ±1 on each side of the cut.
    let half = n / 2;
    let beta = off_diagonal[half - 1];
    let mut torn = memory::copy(diagonal)?;
    torn[half - 1] -= beta.abs();
    torn[half] -= beta.abs();
    let halves = ctx.for_work(ENTRY_WORK * n * n).map([0..half, half..n].into_iter(), |rows| {
        let off_diagonal = &off_diagonal[rows.start..rows.end - 1];
        tridiagonal_eigen(&torn[rows.clone()], off_diagonal, rows.len(), ctx)
    })?;

    let blocks = [halves[0].vectors.view(), halves[1].vectors.view()];
    let root = beta.abs().sqrt();
    let z = coupling(blocks, root, root.copysign(beta))?;
    let values = memory::collect(halves.iter().flat_map(|half| &half.values).copied())?;
    let merge = Merge::symmetric(&values, z, ctx)?;
    let vectors = merge.vectors(Side::Right, count, &blocks, ctx)?;
    Ok(Spectrum { values: merge.values(n)?, vectors })
}

/// All singular values of an upper bidiagonal matrix, with the first `n_left` left vectors and
/// `n_right` right ones. If the two diagonals are equally long, it has a column more than rows.
pub(super) fn bidiagonal_svd(
    diagonal: &[f64],
    off_diagonal: &[f64],
    n_left: usize,
    n_right: usize,
    ctx: Context,
) -> Result<ThinSvd> {
    let n = diagonal.len();
    if n <= direct::MAX_SIDE {
        return direct::full_svd(two_diagonals(diagonal, off_diagonal).view());
    }

    // Without its middle row, the matrix is two halves that share no column.
    let middle = n / 2;
    let halves = [
        (&diagonal[..middle], &off_diagonal[..middle]),
        (&diagonal[middle + 1..], &off_diagonal[middle + 1..]),
    ];
    let halves = ctx.for_work(ENTRY_WORK * n * n).map(halves.into_iter(), |(diagonal, off)| {
        bidiagonal_svd(diagonal, off, diagonal.len(), off.len() + 1, ctx)
    })?;
    let upper = &halves[0];
    let lower = &halves[1];

    let right_blocks = [upper.spectrum.vectors.view(), lower.spectrum.vectors.view()];
    let z = coupling(right_blocks, diagonal[middle], off_diagonal[middle])?;
    let values = upper.spectrum.values.iter().chain(&[0.0]).chain(&lower.spectrum.values);
    let merge = Merge::bidiagonal(&memory::collect(values.copied())?, z, middle, ctx)?;

    let one = MatrixView::from_prefix(&[1.0], 1, 1);
    let left_blocks = [upper.left_vectors.view(), one, lower.left_vectors.view()];
    let left_vectors = merge.vectors(Side::Left, n_left, &left_blocks, ctx)?;
    let vectors = merge.vectors(Side::Right, n_right, &right_blocks, ctx)?;
    Ok(ThinSvd { left_vectors, spectrum: Spectrum { values: merge.values(n)?, vectors } })
}

/// The vector that is `before` and `after` on the two sides of the cut, in the halves' vectors.
fn coupling(halves: [MatrixView<f64>; 2], before: f64, after: f64) -> Result<Vec<f64>> {
    let in_first = halves[0].rows().map(|vector| before * vector[vector.len() - 1]);
    let in_second = halves[1].rows().map(|vector| after * vector[0]);
    memory::collect(in_first.chain(in_second))
}

/// The dense matrix with this diagonal, and this one above it.
fn two_diagonals(diagonal: &[f64], off_diagonal: &[f64]) -> Matrix<f64> {
    Matrix::from_fn(diagonal.len(), off_diagonal.len() + 1, |i, j| match j.checked_sub(i) {
        Some(0) => diagonal[i],
        Some(1) => off_diagonal[i],
        _ => 0.0,
    })
}
