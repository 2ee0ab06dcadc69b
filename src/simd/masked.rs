//! A product that skips the zeros of its left operand, for matrices of which about half is zeros.
//!
//! One row of sums, eight vectors wide, stays in registers while a bit mask names the rows of the
//! right operand to add to it. That is a load for each multiply-add, which the first cache can
//! supply, so those rows are taken a block at a time.

use super::product::Strided;
use super::vector::nonzeros;
use super::{Simd, SimdFloat, for_each_bit, lanes, load, splat, store};
use crate::Float;

/// The rows of the right operand in a block: one for each bit of a mask.
const DEPTH: usize = 64;

/// The rows of the left operand whose masks are held.
const HEIGHT: usize = 128;

/// The vectors of sums in registers.
pub(crate) const WIDTH: usize = 8;

/// For each row of `left`, which of its values are not zero.
#[inline(always)]
fn masks<S: Simd, T: Float>(simd: S, left: Strided<T>) -> [u64; HEIGHT] {
    let mut masks = [0; HEIGHT];
    if left.col_step == 1 {
        for (i, mask) in masks.iter_mut().enumerate().take(left.n_rows) {
            *mask = nonzeros(simd, &left.values[i * left.row_step..][..left.n_cols]);
        }
    } else {
        for j in 0..left.n_cols {
            let column = &left.values[j * left.col_step..][..left.n_rows];
            masks
                .iter_mut()
                .zip(column)
                .for_each(|(mask, value)| *mask |= u64::from(!value.is_zero()) << j);
        }
    }
    masks
}

/// Adds `left` times `right` to `out`, whose rows are `pitch` apart. The rows or the columns of `left`
/// are adjacent values, and the columns of `right` make whole vectors. Each sum is made in order.
#[inline(always)]
pub(crate) fn add_product<S: Simd, T: Float>(
    simd: S,
    left: Strided<T>,
    right: Strided<T>,
    out: &mut [T],
    pitch: usize,
) {
    let side = lanes::<S, T>();
    let n_vectors = right.n_cols / lanes::<S, T>();
    for top in (0..left.n_rows).step_by(HEIGHT) {
        let left = left.rows(top..left.n_rows.min(top + HEIGHT));
        let out = &mut out[top * pitch..];
        for first in (0..left.n_cols).step_by(DEPTH) {
            let inner = first..left.n_cols.min(first + DEPTH);
            let left = left.transposed().rows(inner.clone()).transposed();
            let right = right.rows(inner);
            let masks = masks(simd, left);
            let mut done = 0;
            while done < n_vectors {
                let right = Strided { values: &right.values[done * side..], ..right };
                let out = &mut out[done * side..];
                done += match n_vectors - done {
                    WIDTH.. => strip::<S, T, WIDTH>(simd, left, &masks, right, out, pitch),
                    4.. => strip::<S, T, 4>(simd, left, &masks, right, out, pitch),
                    _ => strip::<S, T, 1>(simd, left, &masks, right, out, pitch),
                };
            }
        }
    }
}

/// Does the first `N` vectors of each row, and returns `N`.
#[inline(always)]
fn strip<S: Simd, T: Float, const N: usize>(
    simd: S,
    left: Strided<T>,
    masks: &[u64],
    right: Strided<T>,
    out: &mut [T],
    pitch: usize,
) -> usize {
    let side = lanes::<S, T>();
    for (i, &mask) in masks.iter().enumerate().take(left.n_rows) {
        let row = &left.values[i * left.row_step..];
        let out = &mut out[i * pitch..][..N * side];
        let mut sums = [splat(simd, T::zero()); N];
        for (v, sum) in sums.iter_mut().enumerate() {
            *sum = load(simd, &out[v * side..]);
        }
        for_each_bit(
            mask,
            #[inline(always)]
            |j| {
                let value = splat(simd, row[j * left.col_step]);
                let terms = &right.values[j * right.row_step..][..N * side];
                for (v, sum) in sums.iter_mut().enumerate() {
                    *sum = value.mul_add(load(simd, &terms[v * side..]), *sum);
                }
            },
        );
        for (v, &sum) in sums.iter().enumerate() {
            store(sum, &mut out[v * side..]);
        }
    }
    N
}
