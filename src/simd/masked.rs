//! A matrix product that skips the zeros of its left operand, for when about half of it is zeros.
//!
//! One row of sums, eight vectors wide, stays in registers while a bit mask names the rows of the
//! right operand to add to it. That takes a load for each multiply-add, which only the L1 cache can
//! supply fast enough, so the right operand is taken a block of rows at a time.

use super::product::Strided;
use super::vector::nonzero_mask;
use super::{Simd, SimdFloat, for_each_bit, lanes, load, splat, store};
use crate::Float;

/// The rows of the right operand in a block: one for each bit of a mask.
const BLOCK_DEPTH: usize = 64;

/// The rows of the left operand in a block, whose masks are kept on the stack.
const BLOCK_HEIGHT: usize = 128;

/// The vectors of sums that stay in registers.
pub(crate) const STRIP_VECTORS: usize = 8;

/// Adds `left` times `right` to `out`, whose rows are `out_stride` apart.
///
/// Either the rows or the columns of `left` must be contiguous, and each row of `right` must be a
/// whole number of vectors. The terms of each sum are added in order.
#[inline(always)]
pub(crate) fn add_product<S: Simd, T: Float>(
    simd: S,
    left: Strided<T>,
    right: Strided<T>,
    out: &mut [T],
    out_stride: usize,
) {
    let n_lanes = lanes::<S, T>();
    let n_vectors = right.n_cols / n_lanes;
    for top in (0..left.n_rows).step_by(BLOCK_HEIGHT) {
        let left = left.rows(top..left.n_rows.min(top + BLOCK_HEIGHT));
        let out = &mut out[top * out_stride..];
        for first in (0..left.n_cols).step_by(BLOCK_DEPTH) {
            let shared = first..left.n_cols.min(first + BLOCK_DEPTH);
            let left = left.columns(shared.clone());
            let right = right.rows(shared);
            let masks = row_masks(simd, left);

            let mut done = 0;
            while done < n_vectors {
                let right = Strided { values: &right.values[done * n_lanes..], ..right };
                let out = &mut out[done * n_lanes..];
                done += match n_vectors - done {
                    STRIP_VECTORS.. => {
                        add_strip::<S, T, STRIP_VECTORS>(simd, left, &masks, right, out, out_stride)
                    }
                    4.. => add_strip::<S, T, 4>(simd, left, &masks, right, out, out_stride),
                    _ => add_strip::<S, T, 1>(simd, left, &masks, right, out, out_stride),
                };
            }
        }
    }
}

/// For each row of a block of the left operand, the mask of its nonzeros.
#[inline(always)]
fn row_masks<S: Simd, T: Float>(simd: S, left: Strided<T>) -> [u64; BLOCK_HEIGHT] {
    let mut masks = [0; BLOCK_HEIGHT];
    if left.col_stride == 1 {
        for (i, mask) in masks.iter_mut().enumerate().take(left.n_rows) {
            *mask = nonzero_mask(simd, &left.values[i * left.row_stride..][..left.n_cols]);
        }
    } else {
        for j in 0..left.n_cols {
            let column = &left.values[j * left.col_stride..][..left.n_rows];
            for (mask, value) in masks.iter_mut().zip(column) {
                *mask |= u64::from(!value.is_zero()) << j;
            }
        }
    }
    masks
}

/// Adds the product of a block to the first `N` vectors of each row of `out`, and returns `N`.
#[inline(always)]
fn add_strip<S: Simd, T: Float, const N: usize>(
    simd: S,
    left: Strided<T>,
    masks: &[u64],
    right: Strided<T>,
    out: &mut [T],
    out_stride: usize,
) -> usize {
    let n_lanes = lanes::<S, T>();
    for (i, &mask) in masks.iter().enumerate().take(left.n_rows) {
        let left_row = &left.values[i * left.row_stride..];
        let out = &mut out[i * out_stride..][..N * n_lanes];

        let mut sums = [splat(simd, T::zero()); N];
        for (v, sum) in sums.iter_mut().enumerate() {
            *sum = load(simd, &out[v * n_lanes..]);
        }
        for_each_bit(
            mask,
            #[inline(always)]
            |j| {
                let value = splat(simd, left_row[j * left.col_stride]);
                let right_row = &right.values[j * right.row_stride..][..N * n_lanes];
                for (v, sum) in sums.iter_mut().enumerate() {
                    *sum = value.mul_add(load(simd, &right_row[v * n_lanes..]), *sum);
                }
            },
        );
        for (v, &sum) in sums.iter().enumerate() {
            store(sum, &mut out[v * n_lanes..]);
        }
    }
    N
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::simd::{native_lanes, vectorized};
    use crate::testing::{Hazard, table};

    /// Small whole numbers, so that every sum is exact in any order.
    fn whole_numbers<T: Float>(n_rows: usize, n_cols: usize, seed: u64) -> Matrix<T> {
        let values = table(Hazard::Ties, n_rows, n_cols, seed);
        Matrix::from_fn(n_rows, n_cols, |i, j| T::of(values.row(i)[j]))
    }

    fn check_product<T: Float>(n_rows: usize, depth: usize, n_vectors: usize) {
        let n_cols = n_vectors * native_lanes::<T>();
        let left = whole_numbers::<T>(n_rows, depth, 0);
        let right = whole_numbers::<T>(depth, n_cols, 1);
        let expected = Matrix::from_fn(n_rows, n_cols, |i, j| {
            (0..depth).fold(T::one(), |sum, l| sum + left.row(i)[l] * right.row(l)[j])
        });

        let by_columns = left.view().transposed();
        let right = right.view().strided();
        for left in [left.view().strided(), by_columns.view().strided().transposed()] {
            let mut out = vec![T::one(); n_rows * n_cols];
            vectorized!(simd => add_product(simd, left, right, &mut out, n_cols));
            assert_eq!(out, expected.values());
        }
    }

    #[test]
    fn the_product_agrees_with_a_plain_loop() {
        for (n_rows, depth, n_vectors) in [(1, 1, 1), (3, 70, 13), (131, 5, 2)] {
            check_product::<f32>(n_rows, depth, n_vectors);
            check_product::<f64>(n_rows, depth, n_vectors);
        }
    }
}
