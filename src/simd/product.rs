//! Products of matrices that are small enough to stay in cache, and so need no packing.
//!
//! The left operand is read a value at a time, so it may be transposed at no cost. The rows of the
//! right one are whole vectors. A *tile* of the result, a few rows by a few vectors, stays in
//! registers while it is summed. The caller's `epilogue` then receives each vector, so that it can
//! add a bias or apply an activation before anything is stored.

use super::{Simd, SimdBase, SimdFloat, Vector, lanes, native_lanes, splat};
use crate::Float;

/// The rows of a tile of [`multiply`]. A caller that divides its rows does best with whole tiles.
pub(crate) const TILE_HEIGHT: usize = 6;

/// `len` rounded up to whole vectors of `T`, as the rows of a right operand must be.
pub(crate) fn round_up_to_lanes<T: Float>(len: usize) -> usize {
    len.next_multiple_of(native_lanes::<T>())
}

/// A borrowed matrix whose value (i, j) is at `i * row_stride + j * col_stride`.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a, T> {
    pub values: &'a [T],
    pub n_rows: usize,
    pub n_cols: usize,
    pub row_stride: usize,
    pub col_stride: usize,
}

impl<'a, T> Strided<'a, T> {
    /// A range of the rows, which must not be empty.
    #[inline(always)]
    pub fn rows(self, rows: std::ops::Range<usize>) -> Self {
        Self { values: &self.values[rows.start * self.row_stride..], n_rows: rows.len(), ..self }
    }

    /// A range of the columns.
    #[inline(always)]
    pub fn columns(self, columns: std::ops::Range<usize>) -> Self {
        self.transposed().rows(columns).transposed()
    }

    /// The transpose, which shares the values.
    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self {
            values: self.values,
            n_rows: self.n_cols,
            n_cols: self.n_rows,
            row_stride: self.col_stride,
            col_stride: self.row_stride,
        }
    }
}

/// The sums of a tile: `HEIGHT` rows of `WIDTH` vectors.
pub(crate) type Sums<S, T, const HEIGHT: usize, const WIDTH: usize> =
    [[Vector<S, T>; WIDTH]; HEIGHT];

/// Adds one tile of the product of `left` and `right` to `sums`.
///
/// The tile takes `HEIGHT` rows of `left` from `first_row` on, repeating the last row if they run
/// out, and the first `WIDTH` vectors of the rows of `right`, which are `right_stride` apart. Only
/// the `left_columns` are summed over, so a caller can leave out columns of zeros.
#[inline(always)]
pub(crate) fn accumulate_tile<S: Simd, T: Float, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    mut sums: Sums<S, T, HEIGHT, WIDTH>,
    left: Strided<T>,
    first_row: usize,
    right: &[T],
    right_stride: usize,
    left_columns: impl Iterator<Item = usize>,
) -> Sums<S, T, HEIGHT, WIDTH> {
    let n_lanes = lanes::<S, T>();
    let depth = left.n_cols;
    if depth == 0 {
        return sums;
    }

    let mut starts = [0; HEIGHT];
    for (i, start) in starts.iter_mut().enumerate() {
        *start = (first_row + i).min(left.n_rows - 1) * left.row_stride;
    }
    assert!(starts[HEIGHT - 1] + (depth - 1) * left.col_stride < left.values.len());
    assert!((depth - 1) * right_stride + WIDTH * n_lanes <= right.len());

    for column in left_columns {
        // The clamp keeps the reads below in bounds, whatever the iterator yields.
        let column = column.min(depth - 1);
        let mut vectors = [splat(simd, T::zero()); WIDTH];
        for (v, vector) in vectors.iter_mut().enumerate() {
            let offset = column * right_stride + v * n_lanes;
            #[allow(unsafe_code)]
            // SAFETY: the second assertion bounds the last vector of the last row.
            let values = unsafe { right.get_unchecked(offset..offset + n_lanes) };
            *vector = SimdBase::from_slice(simd, values);
        }
        for (sums, start) in sums.iter_mut().zip(starts) {
            #[allow(unsafe_code)]
            // SAFETY: the starts never decrease, and the first assertion bounds the last column
            // of the last of them.
            let value = unsafe { *left.values.get_unchecked(start + column * left.col_stride) };
            for (sum, vector) in sums.iter_mut().zip(vectors) {
                *sum = splat(simd, value).mul_add(vector, *sum);
            }
        }
    }
    sums
}

/// Calls `epilogue(row, column, vector)` for each vector of `left` times `right`. Each row of
/// `right` must be contiguous, and a whole number of vectors.
#[inline(always)]
pub(crate) fn multiply<S: Simd, T: Float>(
    simd: S,
    left: Strided<T>,
    right: Strided<T>,
    epilogue: impl FnMut(usize, usize, Vector<S, T>),
) {
    sum_of_products(simd, (left.n_rows, right.n_cols), [(left, right)].into_iter(), epilogue);
}

/// As [`multiply`], for the sum of the products of several `pairs`, all of the shape given.
#[inline(always)]
pub(crate) fn sum_of_products<'a, S: Simd, T: Float>(
    simd: S,
    (n_rows, n_cols): (usize, usize),
    pairs: impl Iterator<Item = (Strided<'a, T>, Strided<'a, T>)> + Clone,
    mut epilogue: impl FnMut(usize, usize, Vector<S, T>),
) {
    let n_lanes = lanes::<S, T>();
    // A tile is four vectors wide under AVX-512, and otherwise two. Four rows by three vectors would
    // need all sixteen registers of AVX2, and spills.
    let mut first = 0;
    if lanes::<S, f64>() == 8 {
        while n_cols - first >= 4 * n_lanes {
            multiply_strip::<S, T, TILE_HEIGHT, 4>(simd, n_rows, &pairs, first, &mut epilogue);
            first += 4 * n_lanes;
        }
    }
    while n_cols - first >= 2 * n_lanes {
        multiply_strip::<S, T, TILE_HEIGHT, 2>(simd, n_rows, &pairs, first, &mut epilogue);
        first += 2 * n_lanes;
    }
    if n_cols / n_lanes % 2 == 1 {
        multiply_strip::<S, T, 8, 1>(simd, n_rows, &pairs, n_cols - n_lanes, &mut epilogue);
    }
}

/// Computes `WIDTH` vectors of every row of the result, from `column` on, a tile at a time.
#[inline(always)]
fn multiply_strip<'a, S: Simd, T: Float, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    n_rows: usize,
    pairs: &(impl Iterator<Item = (Strided<'a, T>, Strided<'a, T>)> + Clone),
    column: usize,
    epilogue: &mut impl FnMut(usize, usize, Vector<S, T>),
) {
    for first in (0..n_rows).step_by(HEIGHT) {
        let mut sums = [[splat(simd, T::zero()); WIDTH]; HEIGHT];
        for (left, right) in pairs.clone() {
            debug_assert!(right.col_stride == 1 && left.n_cols == right.n_rows);
            let strip = &right.values[column..];
            sums =
                accumulate_tile(simd, sums, left, first, strip, right.row_stride, 0..left.n_cols);
        }
        // Iterating by value would copy the tile through misaligned memory.
        for (i, sums) in sums.iter().enumerate().take(n_rows - first) {
            for (v, &sum) in sums.iter().enumerate() {
                epilogue(first + i, column + v * lanes::<S, T>(), sum);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatrixView;
    use crate::rng::Rng;
    use crate::simd::{store, vectorized};

    #[inline(always)]
    fn multiply_into<S: Simd, T: Float>(
        simd: S,
        left: Strided<T>,
        right: Strided<T>,
        out: &mut [T],
    ) {
        multiply(simd, left, right, |i, j, sums| store(sums, &mut out[i * right.n_cols + j..]));
    }

    /// Small whole numbers, so that every sum is exact in any order.
    fn agrees_with_a_plain_loop<T: Float>() {
        let mut rng = Rng::new(1);
        for round in 0..200 {
            let m = 1 + rng.below(20);
            let n = round_up_to_lanes::<T>(1 + rng.below(70));
            let d = 1 + rng.below(20);
            let mut draw = |len| (0..len).map(|_| T::of(rng.below(5) as f64 - 2.0)).collect();
            let a: Vec<T> = draw(m * d);
            let b: Vec<T> = draw(d * n);
            let left = match round % 2 {
                0 => MatrixView::from_prefix(&a, m, d).strided(),
                _ => MatrixView::from_prefix(&a, d, m).strided().transposed(),
            };
            let right = MatrixView::from_prefix(&b, d, n).strided();
            let mut out = vec![T::nan(); m * n];
            vectorized!(simd => multiply_into(simd, left, right, &mut out));
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let terms =
                    (0..d).map(|l| a[i * left.row_stride + l * left.col_stride] * b[l * n + j]);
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
