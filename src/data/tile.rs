//! The register-tiled kernel behind every table of dot products or distances.
//!
//! One operand, the *right*, is packed into [`Panels`]: groups of two vectors' worth of rows,
//! transposed so that one load gives one feature of many rows. A few rows of the *left* operand
//! are then swept along a panel with all their sums in registers (Goto and van de Geijn, 2008).
//! What is summed is a [`Term`], and what becomes of the sums is the caller's last step.
//!
//! Each sum runs over the features in order, in a lane of its own. So its bits depend on the two
//! rows alone: not on their places in a tile, on which was the left, or on zeros being skipped.

use crate::simd::term::Term;
use crate::simd::{
    Aligned, Simd, SimdBase, SimdFloat, Vector, lanes, load, splat, store, vectorized,
};
use crate::{CsrView, Float, MatrixView};

/// The rows in one panel.
pub(crate) fn panel_width<T: Float>() -> usize {
    #[inline(always)]
    fn of<S: Simd, T: Float>(_: S) -> usize {
        2 * lanes::<S, T>()
    }
    vectorized!(simd => of::<_, T>(simd))
}

/// Rows packed as the right operand. The last panel is filled up with rows of zeros.
#[derive(Default)]
pub(crate) struct Panels<T> {
    values: Aligned<T>,
    padded_len: usize,
    n_cols: usize,
}

impl<T: Float> Panels<T> {
    /// Replaces the contents with `rows`.
    pub fn pack(&mut self, rows: MatrixView<T>) {
        let out = self.resize(rows.n_rows(), rows.n_cols());
        vectorized!(simd => transpose(simd, rows, out));
    }

    /// Replaces the contents with `rows`, zeros written out.
    pub fn pack_sparse(&mut self, rows: CsrView<T>) {
        let width = panel_width::<T>();
        let n_cols = rows.n_cols();
        let out = self.resize(rows.n_rows(), n_cols);
        out.fill(T::zero());
        for i in 0..rows.n_rows() {
            let (columns, values) = rows.row(i);
            for (&column, &value) in columns.iter().zip(values) {
                out[(i / width * n_cols + column as usize) * width + i % width] = value;
            }
        }
    }

    fn resize(&mut self, n_rows: usize, n_cols: usize) -> &mut [T] {
        self.padded_len = n_rows.next_multiple_of(panel_width::<T>());
        self.n_cols = n_cols;
        self.values.reserve(self.padded_len * n_cols)
    }

    /// The number of rows, those of zeros included.
    #[inline(always)]
    pub fn padded_len(&self) -> usize {
        self.padded_len
    }

    /// The panels, in order.
    #[inline(always)]
    pub fn iter<S: Simd>(&self, _: S) -> std::slice::ChunksExact<'_, T> {
        let values = &self.values.values()[..self.padded_len * self.n_cols];
        values.chunks_exact(2 * lanes::<S, T>() * self.n_cols)
    }
}

/// Writes `rows` as panels: square blocks by shuffles in registers, the edges value by value.
#[inline(always)]
fn transpose<S: Simd, T: Float>(simd: S, rows: MatrixView<T>, out: &mut [T]) {
    const MOST_LANES: usize = 16;
    let side = lanes::<S, T>();
    let n = rows.n_rows();
    let d = rows.n_cols();
    let width = 2 * side;
    for half in 0..2 * n.div_ceil(width) {
        let out = &mut out[half / 2 * width * d..][..width * d];
        let first = half * side;
        let offset = half % 2 * side;
        let squared = if first + side <= n { d / side * side } else { 0 };
        for column in (0..squared).step_by(side) {
            let mut square = [splat(simd, T::zero()); MOST_LANES];
            for (i, vector) in square[..side].iter_mut().enumerate() {
                *vector = load(simd, &rows.values()[(first + i) * d + column..]);
            }
            for _ in 0..side.ilog2() {
                let before = square;
                for i in 0..side / 2 {
                    (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + side / 2]);
                }
            }
            for (i, &vector) in square[..side].iter().enumerate() {
                store(vector, &mut out[(column + i) * width + offset..]);
            }
        }
        for column in squared..d {
            for (i, cell) in out[column * width + offset..][..side].iter_mut().enumerate() {
                *cell = rows.values().get((first + i) * d + column).copied().unwrap_or_default();
            }
        }
    }
}

/// Calls `last_step`, for each row of `left` in order, with its sums against a panel's rows.
#[inline(always)]
pub(crate) fn sweep<S: Simd, T: Float, K: Term>(
    simd: S,
    left: MatrixView<T>,
    panel: &[T],
    last_step: impl FnMut(usize, [Vector<S, T>; 2]),
) {
    if K::SUBTRACTS {
        sweep_tiles::<S, T, K, 4>(simd, left, panel, last_step);
    } else {
        sweep_tiles::<S, T, K, 6>(simd, left, panel, last_step);
    }
}

#[inline(always)]
fn sweep_tiles<S: Simd, T: Float, K: Term, const HEIGHT: usize>(
    simd: S,
    left: MatrixView<T>,
    panel: &[T],
    mut last_step: impl FnMut(usize, [Vector<S, T>; 2]),
) {
    let side = lanes::<S, T>();
    let n = left.n_rows();
    let d = left.n_cols();
    let values = left.values();
    assert!(values.len() == n * d && panel.len() == 2 * side * d);
    for first in (0..n).step_by(HEIGHT) {
        // A short last tile repeats its last row, which costs no more than a lone row's latency.
        let mut starts = [first * d; HEIGHT];
        for i in 1..HEIGHT {
            starts[i] = (starts[i - 1] + d).min(values.len() - d);
        }
        let mut sums = [[splat(simd, T::zero()); 2]; HEIGHT];
        for (column, right) in panel.chunks_exact(2 * side).enumerate() {
            let right = [load(simd, right), load(simd, &right[side..])];
            for (sums, start) in sums.iter_mut().zip(starts) {
                #[allow(unsafe_code)]
                // SAFETY: by the assertion, `start <= values.len() - d` and `column < d`.
                let value = splat(simd, unsafe { *values.get_unchecked(start + column) });
                *sums = [K::add(sums[0], value, right[0]), K::add(sums[1], value, right[1])];
            }
        }
        // Without a branch between them, the last steps of a whole tile share their registers.
        if first + HEIGHT <= n {
            for (i, sums) in sums.into_iter().enumerate() {
                last_step(first + i, sums);
            }
        } else {
            for (i, sums) in sums.into_iter().enumerate().take(n - first) {
                last_step(first + i, sums);
            }
        }
    }
}

/// Fills `out`, a row of `right.padded_len()` for each row of `left`, with the sums of `K`.
pub(crate) fn table<T: Float, K: Term>(left: MatrixView<T>, right: &Panels<T>, out: &mut [T]) {
    #[inline(always)]
    fn run<S: Simd, T: Float, K: Term>(
        simd: S,
        left: MatrixView<T>,
        right: &Panels<T>,
        out: &mut [T],
    ) {
        let side = lanes::<S, T>();
        let stride = right.padded_len();
        for (p, panel) in right.iter(simd).enumerate() {
            sweep::<S, T, K>(
                simd,
                left,
                panel,
                #[inline(always)]
                |i, sums| {
                    let out = &mut out[i * stride + 2 * side * p..][..2 * side];
                    store(sums[0], out);
                    store(sums[1], &mut out[side..]);
                },
            );
        }
    }
    vectorized!(simd => run::<_, T, K>(simd, left, right, out));
}

/// As [`table`] of [`Product`], for a left operand whose zeros are skipped.
pub(crate) fn sparse_table<T: Float>(left: CsrView<T>, right: &Panels<T>, out: &mut [T]) {
    /// One row at a time against `N` panels from the `first`; four give eight independent sums.
    #[inline(always)]
    fn against<S: Simd, T: Float, const N: usize>(
        simd: S,
        left: CsrView<T>,
        right: &Panels<T>,
        first: usize,
        out: &mut [T],
    ) {
        let side = lanes::<S, T>();
        let stride = right.padded_len();
        let size = 2 * lanes::<S, T>() * right.n_cols;
        let mut panels = [right.values.values(); N];
        for (p, panel) in panels.iter_mut().enumerate() {
            *panel = &panel[(first + p) * size..][..size];
        }
        for i in 0..left.n_rows() {
            let mut sums = [[splat(simd, T::zero()); 2]; N];
            let (columns, values) = left.row(i);
            for (&column, &value) in columns.iter().zip(values) {
                let value = splat(simd, value);
                let at = 2 * side * column as usize;
                for (sums, panel) in sums.iter_mut().zip(panels) {
                    let right = &panel[at..at + 2 * side];
                    sums[0] = value.mul_add(load(simd, right), sums[0]);
                    sums[1] = value.mul_add(load(simd, &right[side..]), sums[1]);
                }
            }
            let out = &mut out[i * stride + 2 * side * first..][..2 * side * N];
            for (p, sums) in sums.into_iter().enumerate() {
                store(sums[0], &mut out[2 * side * p..]);
                store(sums[1], &mut out[2 * side * p + side..]);
            }
        }
    }
    let n_panels = right.padded_len() / panel_width::<T>();
    vectorized!(simd => {
        for first in (0..n_panels / 4).map(|group| 4 * group) {
            against::<_, T, 4>(simd, left, right, first, out);
        }
        for first in n_panels / 4 * 4..n_panels {
            against::<_, T, 1>(simd, left, right, first, out);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Csr;
    use crate::rng::Rng;
    use crate::simd::term::{Product, SquaredDifference};

    /// Small whole numbers, so that every sum is exact in any order.
    fn agrees_with_a_plain_loop<T: Float>() {
        let mut rng = Rng::new(1);
        for _ in 0..200 {
            let m = 1 + rng.below(14);
            let n = 1 + rng.below(150);
            let d = 1 + rng.below(40);
            let mut draw = |len| (0..len).map(|_| T::of(rng.below(5) as f64 - 2.0)).collect();
            let (a, b): (Vec<T>, Vec<T>) = (draw(m * d), draw(n * d));
            let left = MatrixView::leading(&a, m, d);
            let right = MatrixView::leading(&b, n, d);
            let mut nonzeros = Csr::empty(d);
            for row in left.rows() {
                let stored = row.iter().enumerate().filter(|(_, v)| !v.is_zero());
                stored.for_each(|(column, &v)| nonzeros.push(column, v));
                nonzeros.end_row();
            }
            let mut panels = Panels::default();
            panels.pack(right);
            let stride = panels.padded_len();
            let [mut dots, mut skipped, mut squares] = [(); 3].map(|()| vec![T::nan(); m * stride]);
            table::<T, Product>(left, &panels, &mut dots);
            table::<T, SquaredDifference>(left, &panels, &mut squares);
            sparse_table(nonzeros.view(), &panels, &mut skipped);
            assert_eq!(dots, skipped);
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let pairs = left.row(i).iter().zip(right.row(j));
                assert_eq!(dots[i * stride + j], pairs.clone().map(|(&x, &y)| x * y).sum());
                assert_eq!(squares[i * stride + j], pairs.map(|(&x, &y)| (x - y) * (x - y)).sum());
            }
        }
    }

    #[test]
    fn tables_agree_with_a_plain_loop() {
        agrees_with_a_plain_loop::<f32>();
        agrees_with_a_plain_loop::<f64>();
    }
}
