//! Products of matrices that are small enough to stay in cache, and need no packing.
//!
//! The left operand is read a value at a time, so it may be transposed at no cost. The rows of the
//! right one are whole vectors. As in [`tile`](super::tile), a few rows of sums stay in registers,
//! and what becomes of them is the caller's last step.

use super::{Simd, SimdBase, SimdFloat, Vector, lanes, splat, vectorized};
use crate::Float;

/// `len` values rounded up to whole vectors: the length of a row of a right operand.
pub(crate) fn padded<T: Float>(len: usize) -> usize {
    #[inline(always)]
    fn of<S: Simd, T: Float>(_: S) -> usize {
        lanes::<S, T>()
    }
    len.next_multiple_of(vectorized!(simd => of::<_, T>(simd)))
}

/// A matrix whose value (i, j) is at `i * row_step + j * col_step`.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a, T> {
    pub values: &'a [T],
    pub n_rows: usize,
    pub n_cols: usize,
    pub row_step: usize,
    pub col_step: usize,
}

impl<'a, T> Strided<'a, T> {
    /// Some of the rows, of which there is at least one.
    #[inline(always)]
    pub fn rows(self, rows: std::ops::Range<usize>) -> Self {
        Self { values: &self.values[rows.start * self.row_step..], n_rows: rows.len(), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        let Self { values, n_rows, n_cols, row_step, col_step } = self;
        Self { values, n_rows: n_cols, n_cols: n_rows, row_step: col_step, col_step: row_step }
    }
}

/// The sums of a tile.
pub(crate) type Sums<S, T, const HEIGHT: usize, const WIDTH: usize> =
    [[Vector<S, T>; WIDTH]; HEIGHT];

/// `sums` plus `HEIGHT` rows of `left` from the `first`, times the first `WIDTH` vectors of each row of `right`,
/// whose rows are `right_step` apart. Past the end of `left`, its last row is repeated. Only the
/// columns of `left` in `steps` count, so those of zeros may be left out.
#[inline(always)]
pub(crate) fn tile<S: Simd, T: Float, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    mut sums: Sums<S, T, HEIGHT, WIDTH>,
    left: Strided<T>,
    first: usize,
    right: &[T],
    right_step: usize,
    steps: impl Iterator<Item = usize>,
) -> Sums<S, T, HEIGHT, WIDTH> {
    let side = lanes::<S, T>();
    let depth = left.n_cols;

    if depth == 0 {
        return sums;
    }
    let mut starts = [0; HEIGHT];
    for (i, start) in starts.iter_mut().enumerate() {
        *start = (first + i).min(left.n_rows - 1) * left.row_step;
    }
    assert!(starts[HEIGHT - 1] + (depth - 1) * left.col_step < left.values.len());
    assert!((depth - 1) * right_step + WIDTH * side <= right.len());
    for step in steps {
        let step = step.min(depth - 1);
        let mut vectors = [splat(simd, T::zero()); WIDTH];
        for (v, vector) in vectors.iter_mut().enumerate() {
            let at = step * right_step + v * side;
            #[allow(unsafe_code)]
            // SAFETY: the second assertion bounds the last vector of the last step.
            let values = unsafe { right.get_unchecked(at..at + side) };
            *vector = SimdBase::from_slice(simd, values);
        }
        for (sums, start) in sums.iter_mut().zip(starts) {
            #[allow(unsafe_code)]
            // SAFETY: the starts do not fall, and the first assertion bounds the last one's last step.
            let value = unsafe { *left.values.get_unchecked(start + step * left.col_step) };
            for (sum, vector) in sums.iter_mut().zip(vectors) {
                *sum = splat(simd, value).mul_add(vector, *sum);
            }
        }
    }
    sums
}

/// Calls `last_step` with each vector of `left` times `right`, and the row and column at which it
/// starts. The columns of `right` are adjacent, and make whole vectors.
#[inline(always)]
pub(crate) fn multiply<S: Simd, T: Float>(
    simd: S,
    left: Strided<T>,
    right: Strided<T>,
    last_step: impl FnMut(usize, usize, Vector<S, T>),
) {
    multiply_all(simd, (left.n_rows, right.n_cols), [(left, right)].into_iter(), last_step);
}

/// As [`multiply`], for the sum of the products of some `pairs`, which has the `shape` given.
#[inline(always)]
pub(crate) fn multiply_all<'a, S: Simd, T: Float>(
    simd: S,
    (n_rows, n_cols): (usize, usize),
    pairs: impl Iterator<Item = (Strided<'a, T>, Strided<'a, T>)> + Clone,
    mut last_step: impl FnMut(usize, usize, Vector<S, T>),
) {
    let side = lanes::<S, T>();
    // Four rows by three vectors would need all sixteen registers of AVX2, and spills.
    for column in (0..n_cols / (2 * side)).map(|pair| 2 * side * pair) {
        strip::<S, T, 6, 2>(simd, n_rows, &pairs, column, &mut last_step);
    }
    if n_cols / side % 2 == 1 {
        strip::<S, T, 8, 1>(simd, n_rows, &pairs, n_cols - side, &mut last_step);
    }
}

#[inline(always)]
fn strip<'a, S: Simd, T: Float, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    n_rows: usize,
    pairs: &(impl Iterator<Item = (Strided<'a, T>, Strided<'a, T>)> + Clone),
    column: usize,
    last_step: &mut impl FnMut(usize, usize, Vector<S, T>),
) {
    for first in (0..n_rows).step_by(HEIGHT) {
        let mut sums = [[splat(simd, T::zero()); WIDTH]; HEIGHT];
        for (left, right) in pairs.clone() {
            debug_assert!(right.col_step == 1 && left.n_cols == right.n_rows);
            sums = tile(
                simd,
                sums,
                left,
                first,
                &right.values[column..],
                right.row_step,
                0..left.n_cols,
            );
        }
        // By reference: an array's own iterator copies the tile through misaligned memory.
        for (i, sums) in sums.iter().enumerate().take(n_rows - first) {
            for (v, &sum) in sums.iter().enumerate() {
                last_step(first + i, column + v * lanes::<S, T>(), sum);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatrixView;
    use crate::rng::Rng;
    use crate::simd::store;

    /// Small whole numbers, so that every sum is exact in any order.
    fn agrees_with_a_plain_loop<T: Float>() {
        let mut rng = Rng::new(1);
        for round in 0..200 {
            let m = 1 + rng.below(20);
            let n = padded::<T>(1 + rng.below(70));
            let d = 1 + rng.below(20);
            let mut draw = |len| (0..len).map(|_| T::of(rng.below(5) as f64 - 2.0)).collect();
            let (a, b): (Vec<T>, Vec<T>) = (draw(m * d), draw(d * n));
            let left = match round % 2 {
                0 => MatrixView::leading(&a, m, d).strided(),
                _ => MatrixView::leading(&a, d, m).strided().transposed(),
            };
            let right = MatrixView::leading(&b, d, n).strided();
            let mut out = vec![T::nan(); m * n];
            vectorized!(simd => multiply(simd, left, right, |i, j, sums| store(sums, &mut out[i * n + j..])));
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let terms = (0..d).map(|l| a[i * left.row_step + l * left.col_step] * b[l * n + j]);
                assert_eq!(out[i * n + j], terms.sum());
            }
        }
    }

    #[test]
    fn products_agree_with_a_plain_loop() {
        agrees_with_a_plain_loop::<f32>();
        agrees_with_a_plain_loop::<f64>();
    }
}
