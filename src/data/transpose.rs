//! Transposition by squares that are turned in registers, with a change of type on the way.

use std::ops::Range;

use crate::Float;
use crate::simd::{Simd, SimdBase, Vector, lanes, prefetch_line, splat, store};

/// The most lanes that a vector has: `f32` under AVX-512.
pub(crate) const MAX_LANES: usize = 16;

/// Transposes as many of the first vectors of `square` as each has lanes, by perfect shuffles.
#[inline(always)]
pub(crate) fn transpose_square<S: Simd, T: Float>(square: &mut [Vector<S, T>; MAX_LANES]) {
    let n_lanes = lanes::<S, T>();
    for _ in 0..n_lanes.ilog2() {
        let before = *square;
        for i in 0..n_lanes / 2 {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + n_lanes / 2]);
        }
    }
}

/// Some columns of a row-major matrix.
pub(crate) struct Strip<'a, I> {
    /// The whole matrix, which is not empty.
    pub values: &'a [I],
    pub n_rows: usize,
    pub columns: Range<usize>,
}

/// What to bring into cache while a [`Strip`] is read. It lies in more rows than the processor
/// follows by itself.
#[derive(Clone, Copy)]
pub(crate) enum Prefetch {
    /// For a wide strip.
    NextRows,
    /// For a narrow strip, when this thread goes on to the one beside it.
    NextStrip,
}

impl<I: Copy> Strip<'_, I> {
    /// Writes each column as a row of `out`, passing its values through `convert`.
    #[inline(always)]
    pub fn transpose<S: Simd, O: Float>(
        &self,
        simd: S,
        convert: impl Fn(I) -> O + Copy,
        prefetch: Prefetch,
        out: &mut [O],
    ) {
        let n_lanes = lanes::<S, O>();
        let n_rows = self.n_rows;
        let width = self.columns.len();
        let stride = self.values.len() / n_rows;
        let values = &self.values[self.columns.start..];
        let ahead = match prefetch {
            Prefetch::NextRows => n_lanes * stride + n_lanes - 1,
            Prefetch::NextStrip => width + n_lanes - 1,
        };

        // With fewer rows than lanes, a vector spills into the rows of `out` that are written next.
        // So the last columns, which have no such rows after them, are copied value by value.
        let n_spilled = n_lanes.div_ceil(n_rows) - 1;
        let n_in_squares = if width >= n_lanes + n_spilled { width - n_spilled } else { 0 };

        // The last square in each direction overlaps the one before it.
        for top in (0..n_rows).step_by(n_lanes) {
            let top = top.min(n_rows.saturating_sub(n_lanes));
            for left in (0..n_in_squares).step_by(n_lanes) {
                let left = left.min(n_in_squares - n_lanes);
                let mut square = [splat(simd, O::zero()); MAX_LANES];
                for (i, vector) in square[..n_lanes].iter_mut().enumerate() {
                    let start = (top + i).min(n_rows - 1) * stride + left;
                    let row = &values[start..][..n_lanes];
                    *vector = SimdBase::from_fn(
                        simd,
                        #[inline(always)]
                        |lane| convert(row[lane]),
                    );
                    if let Some(next) = values.get(start + ahead) {
                        prefetch_line(next);
                    }
                }
                transpose_square::<S, O>(&mut square);
                for (j, &vector) in square[..n_lanes].iter().enumerate() {
                    store(vector, &mut out[(left + j) * n_rows + top..]);
                }
            }
        }

        if n_in_squares < width {
            for (i, row) in values.chunks(stride).enumerate() {
                for j in n_in_squares..width {
                    out[j * n_rows + i] = convert(row[j]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::vectorized;

    fn check<O: Float>() {
        let sides = [1, 2, 3, 7, 8, 9, 16, 17, 23, 40];
        for (n_rows, width) in sides.into_iter().flat_map(|a| sides.map(|b| (a, b))) {
            let stride = width + 3;
            let values: Vec<i32> = (0..(n_rows * stride) as i32).collect();
            let strip = Strip { values: &values, n_rows, columns: 2..2 + width };
            let convert = |value: i32| O::of(value.into());
            let mut out = vec![O::nan(); n_rows * width];
            vectorized!(simd => strip.transpose(simd, convert, Prefetch::NextRows, &mut out));
            for (position, found) in out.iter().enumerate() {
                let expected = position % n_rows * stride + 2 + position / n_rows;
                assert_eq!(found.f64(), expected as f64, "{n_rows} by {width}");
            }
        }
    }

    #[test]
    fn strips_of_every_shape_are_transposed() {
        check::<f32>();
        check::<f64>();
    }
}
