//! The dot products of some long rows with each row of a matrix, with both read in place.
//!
//! The tiled product of a design matrix first copies its right operand into another layout. When
//! the rows are long and few, that takes longer than the product. Here a *tile* of dot products is
//! summed in vectors along the rows, which costs one horizontal sum for each product and band.

use std::ops::Range;

use crate::parallel::chunks;
use crate::simd::{Simd, SimdBase, SimdFloat, lanes, load, load_f64, splat};
use crate::{Float, MatrixView};

/// The columns of a *band*. The rows of a tile stay in the first-level cache while they meet every
/// row of coefficients, and those stay in the second. A heuristic.
const BAND_COLUMNS: usize = 768;

/// The rows of X in a tile.
pub(crate) const TILE_HEIGHT: usize = 4;

/// Adds (`x` - `origin`) times the transpose of `coefficients` to `sums`, in `f64`. No sum depends
/// on the other rows of `x`.
#[inline(always)]
pub(crate) fn add_dots<S: Simd, T: Float>(
    simd: S,
    x: MatrixView<T>,
    origin: Option<&[f64]>,
    coefficients: MatrixView<f64>,
    sums: &mut [f64],
) {
    for band in chunks(x.n_cols(), BAND_COLUMNS) {
        let origin = origin.map_or(&[0.0; BAND_COLUMNS][..band.len()], |all| &all[band.clone()]);
        // Only AVX-512 is sure to have the registers for a square tile.
        if lanes::<S, f64>() == 8 {
            add_band::<S, T, 4>(simd, x, origin, coefficients, band, sums);
        } else {
            add_band::<S, T, 2>(simd, x, origin, coefficients, band, sums);
        }
    }
}

#[inline(always)]
fn add_band<S: Simd, T: Float, const WIDTH: usize>(
    simd: S,
    x: MatrixView<T>,
    origin: &[f64],
    coefficients: MatrixView<f64>,
    band: Range<usize>,
    sums: &mut [f64],
) {
    let n_outputs = coefficients.n_rows();
    for rows in chunks(x.n_rows(), TILE_HEIGHT) {
        let left = rows_of_tile::<T, TILE_HEIGHT>(x, &rows, &band);
        for outputs in chunks(n_outputs, WIDTH) {
            let right = rows_of_tile::<f64, WIDTH>(coefficients, &outputs, &band);
            let tile = tile_of_dots(simd, left, origin, right);
            for (i, dots) in rows.clone().zip(&tile) {
                let sums = &mut sums[i * n_outputs..][outputs.clone()];
                sums.iter_mut().zip(dots).for_each(|(sum, dot)| *sum += dot);
            }
        }
    }
}

/// The `band` of each of `rows`. If they are fewer than `N`, the last is repeated.
#[inline(always)]
fn rows_of_tile<'a, T, const N: usize>(
    matrix: MatrixView<'a, T>,
    rows: &Range<usize>,
    band: &Range<usize>,
) -> [&'a [T]; N] {
    std::array::from_fn(
        #[inline(always)]
        |i| &matrix.row((rows.start + i).min(rows.end - 1))[band.clone()],
    )
}

#[inline(always)]
fn tile_of_dots<S: Simd, T: Float, const WIDTH: usize>(
    simd: S,
    left: [&[T]; TILE_HEIGHT],
    origin: &[f64],
    right: [&[f64]; WIDTH],
) -> [[f64; WIDTH]; TILE_HEIGHT] {
    let n_lanes = lanes::<S, f64>();
    let len = origin.len();
    assert!(left.iter().all(|row| row.len() == len) && right.iter().all(|row| row.len() == len));

    let mut sums = [[splat(simd, 0.0); WIDTH]; TILE_HEIGHT];
    for first in (0..len / n_lanes).map(|vector| vector * n_lanes) {
        let origin = load(simd, &origin[first..]);
        let mut weights = [origin; WIDTH];
        for (weights, row) in weights.iter_mut().zip(&right) {
            *weights = load(simd, &row[first..]);
        }
        for (sums, row) in sums.iter_mut().zip(&left) {
            let values = load_f64(simd, &row[first..]) - origin;
            for (sum, &weights) in sums.iter_mut().zip(&weights) {
                *sum = values.mul_add(weights, *sum);
            }
        }
    }

    let mut dots = [[0.0; WIDTH]; TILE_HEIGHT];
    for ((dots, sums), row) in dots.iter_mut().zip(&sums).zip(&left) {
        for ((dot, sum), weights) in dots.iter_mut().zip(sums).zip(&right) {
            *dot = sum.reduce_sum();
            for j in len / n_lanes * n_lanes..len {
                *dot += (row[j].f64() - origin[j]) * weights[j];
            }
        }
    }
    dots
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::simd::vectorized;
    use crate::testing::{Hazard, assert_close, table};

    #[test]
    fn dots_match_the_definition_across_tiles_and_bands() {
        for (hazard, n_cols) in Hazard::ALL.into_iter().zip([3, BAND_COLUMNS + 11].repeat(9)) {
            let x = table(hazard, 7, n_cols, 0);
            let coefficients = table(Hazard::None, 5, n_cols, 1);
            let origin = table(Hazard::None, 1, n_cols, 2).into_values();

            for origin in [None, Some(&origin[..])] {
                let shifted = |i: usize, j: usize| x.row(i)[j] - origin.map_or(0.0, |o| o[j]);
                let term = |i, output: usize, j| shifted(i, j) * coefficients.row(output)[j];
                let dot = |i, output| (0..n_cols).map(|j| term(i, output, j)).sum::<f64>();
                let expected = Matrix::from_fn(7, 5, |i, output| 1.0 + dot(i, output));

                let mut found = [1.0; 35];
                vectorized!(simd => add_dots(simd, x.view(), origin, coefficients.view(), &mut found));
                assert_close(&found, expected.values(), 1e-12);
            }
        }
    }
}
