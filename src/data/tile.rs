//! The register-tiled kernel behind all pairwise dot products and distances.
//!
//! One operand, the *right*, is packed into [`Panels`]: groups of two vectors' worth of rows,
//! transposed so that one load gives one feature of many rows. A few rows of the *left* operand, a
//! *tile*, are then swept along a panel with all their sums in registers (Goto and van de Geijn,
//! 2008). A [`Term`] says what is summed. The caller's `epilogue` receives the sums, and may store
//! them or reduce them at once. The cost is O(m n d) for m by n rows of d features.
//!
//! Each sum runs over the features in order, in a lane of its own. So its bits depend on the two
//! rows alone: not on their positions in a tile, on which was the left, or on zeros being skipped.

pub(crate) use super::transpose::{MAX_LANES, transpose_square};
use crate::simd::term::Term;
use crate::simd::{
    Aligned, Bytes, Simd, SimdFloat, SimdIntWiden, Vector, lanes, load, native_lanes, splat, store,
    vectorized,
};
use crate::{CsrView, Float, MatrixView};

/// The panels that a sparse row meets at once. Four give eight independent sums, which hide the
/// latency of a multiply-add.
const SPARSE_PANELS: usize = 4;

/// The number of rows in one panel.
pub(crate) fn panel_width<T: Float>() -> usize {
    2 * native_lanes::<T>()
}

/// Rows packed as the right operand. The last panel is padded with rows of zeros.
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
        vectorized!(simd => pack_panels(simd, rows, out));
    }

    /// Replaces the contents with sparse `rows`, whose zeros are written out.
    pub fn pack_sparse(&mut self, rows: CsrView<T>) {
        let width = panel_width::<T>();
        let n_cols = rows.n_cols();
        let out = self.resize(rows.n_rows(), n_cols);
        out.fill(T::zero());
        for i in 0..rows.n_rows() {
            let (columns, values) = rows.row(i);
            let panel = &mut out[i / width * width * n_cols..];
            for (&column, &value) in columns.iter().zip(values) {
                panel[column as usize * width + i % width] = value;
            }
        }
    }

    /// Sets the shape, and returns the values, which the caller must overwrite.
    fn resize(&mut self, n_rows: usize, n_cols: usize) -> &mut [T] {
        self.padded_len = n_rows.next_multiple_of(panel_width::<T>());
        self.n_cols = n_cols;
        self.values.prefix_mut(self.padded_len * n_cols)
    }

    /// The number of rows, including the padding.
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

/// Writes `rows` to `out` as panels, half a panel at a time.
#[inline(always)]
fn pack_panels<S: Simd, T: Float>(simd: S, rows: MatrixView<T>, out: &mut [T]) {
    let n_lanes = lanes::<S, T>();
    let width = 2 * n_lanes;
    let n_rows = rows.n_rows();
    let n_cols = rows.n_cols();
    for half in 0..2 * n_rows.div_ceil(width) {
        let panel = &mut out[half / 2 * width * n_cols..][..width * n_cols];
        let first_row = half * n_lanes;
        let offset = half % 2 * n_lanes;

        // Whole squares of values are transposed in registers.
        let has_all_rows = first_row + n_lanes <= n_rows;
        let square_columns = if has_all_rows { n_cols / n_lanes * n_lanes } else { 0 };
        for column in (0..square_columns).step_by(n_lanes) {
            let mut square = [splat(simd, T::zero()); MAX_LANES];
            for (i, vector) in square[..n_lanes].iter_mut().enumerate() {
                *vector = load(simd, &rows.values()[(first_row + i) * n_cols + column..]);
            }
            transpose_square::<S, T>(&mut square);
            for (i, &vector) in square[..n_lanes].iter().enumerate() {
                store(vector, &mut panel[(column + i) * width + offset..]);
            }
        }

        // The edges are copied value by value, with zeros for the rows past the end.
        for column in square_columns..n_cols {
            for (i, out) in panel[column * width + offset..][..n_lanes].iter_mut().enumerate() {
                let value = rows.values().get((first_row + i) * n_cols + column);
                *out = value.copied().unwrap_or_default();
            }
        }
    }
}

/// Calls `epilogue(i, sums)` for each row `i` of `left` in order, where `sums` has a lane for each
/// row of the `panel`.
#[inline(always)]
pub(crate) fn sweep_panel<S: Simd, T: Float, K: Term>(
    simd: S,
    left: MatrixView<T>,
    panel: &[T],
    epilogue: impl FnMut(usize, [Vector<S, T>; 2]),
) {
    if K::SUBTRACTS {
        sweep_tiles::<S, T, 4>(
            simd,
            left,
            panel,
            #[inline(always)]
            |sum, a, b| K::add(sum, a, b),
            epilogue,
        );
    } else {
        sweep_tiles::<S, T, 6>(
            simd,
            left,
            panel,
            #[inline(always)]
            |sum, a, b| K::add(sum, a, b),
            epilogue,
        );
    }
}

/// [`sweep_panel`] of dot products, where each value holds the bits of two `i16`, and each sum those
/// of an `i32`. A tile has `HEIGHT` rows.
#[inline(always)]
pub(crate) fn sweep_integer_panel<S: Simd, const HEIGHT: usize>(
    simd: S,
    left: MatrixView<f32>,
    panel: &[f32],
    epilogue: impl FnMut(usize, [Vector<S, f32>; 2]),
) {
    sweep_tiles::<S, f32, HEIGHT>(
        simd,
        left,
        panel,
        #[inline(always)]
        |sum, a, b| {
            let products = a.bitcast::<S::i16s>().pairwise_dot_product(b.bitcast::<S::i16s>());
            (sum.bitcast::<S::i32s>() + products).bitcast()
        },
        epilogue,
    );
}

/// [`sweep_panel`], with tiles of `HEIGHT` rows, and `add(sum, left, right)` for the term.
#[inline(always)]
pub(crate) fn sweep_tiles<S: Simd, T: Float, const HEIGHT: usize>(
    simd: S,
    left: MatrixView<T>,
    panel: &[T],
    add: impl Fn(Vector<S, T>, Vector<S, T>, Vector<S, T>) -> Vector<S, T>,
    mut epilogue: impl FnMut(usize, [Vector<S, T>; 2]),
) {
    let n_lanes = lanes::<S, T>();
    let n_rows = left.n_rows();
    let n_cols = left.n_cols();
    let values = left.values();
    assert!(values.len() == n_rows * n_cols && panel.len() == 2 * n_lanes * n_cols);

    for first in (0..n_rows).step_by(HEIGHT) {
        // A short last tile repeats its last row, which costs no more than a lone row's latency.
        let mut starts = [first * n_cols; HEIGHT];
        for i in 1..HEIGHT {
            starts[i] = (starts[i - 1] + n_cols).min(values.len() - n_cols);
        }

        let mut sums = [[splat(simd, T::zero()); 2]; HEIGHT];
        for (column, right) in panel.chunks_exact(2 * n_lanes).enumerate() {
            let right = [load(simd, right), load(simd, &right[n_lanes..])];
            for (sums, start) in sums.iter_mut().zip(starts) {
                #[allow(unsafe_code)]
                // SAFETY: by the assertion, `start <= values.len() - n_cols` and `column < n_cols`.
                let value = splat(simd, unsafe { *values.get_unchecked(start + column) });
                *sums = [add(sums[0], value, right[0]), add(sums[1], value, right[1])];
            }
        }

        // A whole tile has no branch between its epilogues, so they can share their registers.
        if first + HEIGHT <= n_rows {
            for (i, sums) in sums.into_iter().enumerate() {
                epilogue(first + i, sums);
            }
        } else {
            for (i, sums) in sums.into_iter().enumerate().take(n_rows - first) {
                epilogue(first + i, sums);
            }
        }
    }
}

/// Writes the sum of the terms `K` for each pair of a row of `left` and a row of `right`. For each
/// row of `left`, `out` has a row of `right.padded_len()` values.
pub(crate) fn pairwise_sums<T: Float, K: Term>(
    left: MatrixView<T>,
    right: &Panels<T>,
    out: &mut [T],
) {
    vectorized!(simd => pairwise_sums_kernel::<_, T, K>(simd, left, right, out));
}

#[inline(always)]
fn pairwise_sums_kernel<S: Simd, T: Float, K: Term>(
    simd: S,
    left: MatrixView<T>,
    right: &Panels<T>,
    out: &mut [T],
) {
    let n_lanes = lanes::<S, T>();
    let width = 2 * n_lanes;
    let stride = right.padded_len();
    for (p, panel) in right.iter(simd).enumerate() {
        sweep_panel::<S, T, K>(
            simd,
            left,
            panel,
            #[inline(always)]
            |i, sums| {
                let out = &mut out[i * stride + width * p..][..width];
                store(sums[0], out);
                store(sums[1], &mut out[n_lanes..]);
            },
        );
    }
}

/// As [`pairwise_sums`] of dot products, for a sparse left operand.
pub(super) fn sparse_dots<T: Float>(left: CsrView<T>, right: &Panels<T>, out: &mut [T]) {
    vectorized!(simd => sparse_dots_kernel(simd, left, right, out));
}

#[inline(always)]
fn sparse_dots_kernel<S: Simd, T: Float>(
    simd: S,
    left: CsrView<T>,
    right: &Panels<T>,
    out: &mut [T],
) {
    let n_panels = right.padded_len() / (2 * lanes::<S, T>());
    let n_groups = n_panels / SPARSE_PANELS;
    for group in 0..n_groups {
        sweep_sparse::<S, T, SPARSE_PANELS>(simd, left, right, SPARSE_PANELS * group, out);
    }
    for panel in SPARSE_PANELS * n_groups..n_panels {
        sweep_sparse::<S, T, 1>(simd, left, right, panel, out);
    }
}

/// Writes the dot products of each row of `left` with `N` panels, from `first_panel` on.
#[inline(always)]
fn sweep_sparse<S: Simd, T: Float, const N: usize>(
    simd: S,
    left: CsrView<T>,
    right: &Panels<T>,
    first_panel: usize,
    out: &mut [T],
) {
    let n_lanes = lanes::<S, T>();
    let width = 2 * n_lanes;
    let stride = right.padded_len();
    let panel_len = width * right.n_cols;
    let mut panels = [right.values.values(); N];
    for (p, panel) in panels.iter_mut().enumerate() {
        *panel = &panel[(first_panel + p) * panel_len..][..panel_len];
    }

    for i in 0..left.n_rows() {
        let mut sums = [[splat(simd, T::zero()); 2]; N];
        let (columns, values) = left.row(i);
        for (&column, &value) in columns.iter().zip(values) {
            let value = splat(simd, value);
            let offset = width * column as usize;
            for (sums, panel) in sums.iter_mut().zip(panels) {
                let right = &panel[offset..offset + width];
                sums[0] = value.mul_add(load(simd, right), sums[0]);
                sums[1] = value.mul_add(load(simd, &right[n_lanes..]), sums[1]);
            }
        }

        let out = &mut out[i * stride + width * first_panel..][..width * N];
        for (p, sums) in sums.into_iter().enumerate() {
            store(sums[0], &mut out[width * p..]);
            store(sums[1], &mut out[width * p + n_lanes..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::simd::term::{
        AbsoluteDifference, Inequality, MaxDifference, Product, SquaredDifference,
    };
    use crate::testing::{self, Hazard};

    /// The numbers of left rows, right rows and features. Most leave a partial tile and panel.
    const SHAPES: [[usize; 3]; 6] =
        [[1, 1, 1], [6, 32, 16], [7, 33, 17], [13, 150, 3], [4, 70, 40], [12, 9, 8]];

    /// Compares the kernels for `K` with a `fold` over the features. The values are small whole
    /// numbers, so every sum is exact.
    fn check_term<T: Float, K: Term>(fold: fn(f64, f64, f64) -> f64) {
        let convert =
            |x: &Matrix<f64>| Matrix::from_fn(x.n_rows(), x.n_cols(), |i, j| T::of(x.row(i)[j]));
        let mut panels = Panels::default();
        for [n_left, n_right, n_cols] in SHAPES {
            let left = testing::table(Hazard::Ties, n_left, n_cols, 0);
            let right = testing::table(Hazard::Ties, n_right, n_cols, 1);
            panels.pack(convert(&right).view());
            let stride = panels.padded_len();

            let mut out = vec![T::nan(); n_left * stride];
            pairwise_sums::<T, K>(convert(&left).view(), &panels, &mut out);
            for (left, out) in left.view().rows().zip(out.chunks(stride)) {
                for (right, found) in right.view().rows().zip(out) {
                    let pairs = left.iter().zip(right);
                    assert_eq!(found.f64(), pairs.fold(0.0, |sum, (&a, &b)| fold(sum, a, b)));
                }
            }

            // Only the dot product, the one term that does not subtract, has a sparse kernel.
            if !K::SUBTRACTS {
                let mut sparse_out = vec![T::nan(); n_left * stride];
                panels.pack_sparse(testing::csr(&right).view());
                sparse_dots(testing::csr(&left).view(), &panels, &mut sparse_out);
                assert_eq!(sparse_out, out);
            }
        }
    }

    fn check_all_terms<T: Float>() {
        check_term::<T, Product>(|sum, a, b| sum + a * b);
        check_term::<T, SquaredDifference>(|sum, a, b| sum + (a - b) * (a - b));
        check_term::<T, AbsoluteDifference>(|sum, a, b| sum + (a - b).abs());
        check_term::<T, MaxDifference>(|max, a, b| max.max((a - b).abs()));
        check_term::<T, Inequality>(|count, a, b| count + f64::from(a != b));
    }

    #[test]
    fn pairwise_sums_agree_with_a_plain_loop() {
        check_all_terms::<f32>();
        check_all_terms::<f64>();
    }
}
