//! Matrices laid out for the tiles of [`product`](crate::simd::product), and their products.

use std::ops::Range;

use super::input_range::InputRange;
use crate::data::transpose::{MAX_LANES, transpose_square};
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::product::{Strided, round_up_to_lanes, sum_of_products};
use crate::simd::{Aligned, Simd, lanes, load, masked, prefetch, splat, store, vectorized};
use crate::{Data, Float, Matrix, Result, Rows, memory};

/// A product is split into passes over at most this many columns of its left operand, so that a
/// strip of the right operand stays in the L1 cache.
const MAX_DEPTH: usize = 400;

const CACHE_LINE_BYTES: usize = 64;

/// A row-major matrix whose rows are padded to whole SIMD vectors. The padding starts as zeros.
///
/// The rows are an odd number of cache lines apart, so that a column does not crowd into a few sets
/// of the cache.
#[derive(Default)]
pub(super) struct PaddedMatrix<T> {
    values: Aligned<T>,
    pub n_rows: usize,
    pub n_cols: usize,
    /// The distance from the start of one row to the start of the next, in values.
    pub stride: usize,
}

impl<T: Float> PaddedMatrix<T> {
    pub fn zeros(n_rows: usize, n_cols: usize) -> Result<Self> {
        Self::ensure_room(n_rows, n_cols)?;
        let mut matrix = Self::default();
        matrix.reshape(n_rows, n_cols);
        Ok(matrix)
    }

    /// Fails unless memory has room for a matrix of this shape, and for the few of the same shape
    /// that training keeps beside it.
    pub fn ensure_room(n_rows: usize, n_cols: usize) -> Result<()> {
        const N_COPIES: f64 = 4.0;
        const MAX_PADDING: f64 = 32.0;
        let n_values = N_COPIES * n_rows as f64 * (n_cols as f64 + MAX_PADDING);
        let bytes = n_values * size_of::<T>() as f64;
        memory::ensure_room(bytes, "The network", "Use smaller layers or batches.")
    }

    /// The matrix whose entries are `entry(row, column)`, called in row-major order.
    pub fn from_fn(
        n_rows: usize,
        n_cols: usize,
        mut entry: impl FnMut(usize, usize) -> T,
    ) -> Result<Self> {
        let mut matrix = Self::zeros(n_rows, n_cols)?;
        for (i, row) in matrix.rows_mut().enumerate() {
            for (j, value) in row.iter_mut().enumerate() {
                *value = entry(i, j);
            }
        }
        Ok(matrix)
    }

    /// The stride of a matrix with `n_cols` columns.
    pub fn stride_for(n_cols: usize) -> usize {
        let values_per_line = CACHE_LINE_BYTES / size_of::<T>();
        (n_cols.div_ceil(values_per_line) | 1) * values_per_line
    }

    /// Changes the shape, and leaves the values unspecified. It allocates only if the matrix has
    /// never been this large.
    pub fn reshape(&mut self, n_rows: usize, n_cols: usize) {
        self.n_rows = n_rows;
        self.n_cols = n_cols;
        self.stride = Self::stride_for(n_cols);
        self.values.prefix_mut(n_rows * self.stride);
    }

    /// All rows, with their padding.
    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.values.values()[..self.n_rows * self.stride]
    }

    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [T] {
        self.values.prefix_mut(self.n_rows * self.stride)
    }

    /// Row `i`, without its padding.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[T] {
        &self.values()[i * self.stride..][..self.n_cols]
    }

    /// The rows, without their padding.
    #[inline(always)]
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        let stride = self.stride;
        let n_cols = self.n_cols;
        self.values_mut().chunks_exact_mut(stride).map(move |row| &mut row[..n_cols])
    }

    /// Consecutive blocks of `n_rows` rows, with their padding.
    pub fn blocks_mut(&mut self, n_rows: usize) -> std::slice::ChunksMut<'_, T> {
        let len = n_rows * self.stride;
        self.values_mut().chunks_mut(len)
    }

    /// The first `n_rows` rows, as an operand of a product.
    #[inline(always)]
    pub fn top_rows(&self, n_rows: usize) -> Strided<'_, T> {
        let values = self.values();
        Strided { values, n_rows, n_cols: self.n_cols, row_stride: self.stride, col_stride: 1 }
    }

    /// The whole matrix, as an operand of a product.
    #[inline(always)]
    pub fn view(&self) -> Strided<'_, T> {
        self.top_rows(self.n_rows)
    }

    /// The transpose of some `columns`, as the left operand of a product.
    #[inline(always)]
    pub fn transposed_columns(&self, columns: Range<usize>) -> Strided<'_, T> {
        self.view().transposed().rows(columns)
    }

    /// A copy of the first `n_rows` rows.
    pub fn to_matrix(&self, n_rows: usize) -> Matrix<T> {
        let mut values = memory::or_unwind(memory::with_capacity(n_rows * self.n_cols));
        (0..n_rows).for_each(|i| values.extend_from_slice(self.row(i)));
        Matrix::new(values, n_rows, self.n_cols).expect("the values fill the rows")
    }

    /// The first `n_rows` rows, closed up in the same memory.
    pub fn into_matrix(self, n_rows: usize) -> Matrix<T> {
        let (mut values, start) = self.values.into_parts();
        for i in 0..n_rows {
            let first = start + i * self.stride;
            values.copy_within(first..first + self.n_cols, i * self.n_cols);
        }
        values.truncate(n_rows * self.n_cols);
        // Giving back a little would only make the allocator map the next such matrix afresh.
        if values.capacity() > values.len() + values.len() / 8 {
            values.shrink_to_fit();
        }
        Matrix::new(values, n_rows, self.n_cols).expect("the values fill the rows")
    }

    /// Sets the matrix to the `rows` of `x`, with `range` mapped to [0, 1].
    pub fn load(&mut self, x: Data, rows: &RowSelection, range: InputRange) {
        self.reshape(rows.len(), x.n_cols());
        typed!(x, x => vectorized!(_simd => load_rows(x, rows, range, self)));
    }

    /// Sets the matrix to `n_rows` copies of `row`, with zeros for padding.
    pub fn repeat_row(&mut self, n_rows: usize, row: &[T]) {
        self.reshape(n_rows, row.len());
        let stride = self.stride;
        for out in self.values_mut().chunks_exact_mut(stride) {
            let (out, padding) = out.split_at_mut(row.len());
            out.copy_from_slice(row);
            padding.fill(T::zero());
        }
    }

    /// Fills the matrix, in its present shape, with the transpose of the rows in `source`, which
    /// are padded, and `stride` apart.
    pub fn fill_transposed(&mut self, source: &[T], stride: usize) {
        vectorized!(simd => transpose(simd, source, stride, self));
    }

    /// Adds the sum of each column to `sums`. If `sums` is empty, it does nothing.
    pub fn add_column_sums(&self, sums: &mut [T]) {
        if !sums.is_empty() {
            vectorized!(_simd => sum_rows(self, sums));
        }
    }

    /// Adds `left` times `right`. The rows of `right` must be padded.
    pub fn add_product(&mut self, left: Strided<T>, right: Strided<T>) {
        let stride = self.stride;
        let n_passes = left.n_cols.div_ceil(MAX_DEPTH).max(1);
        let depth = left.n_cols.div_ceil(n_passes).max(1);
        for inner in chunks(left.n_cols, depth) {
            let left = left.columns(inner.clone());
            add_products(self.values_mut(), stride, [(left, right.rows(inner))].into_iter());
        }
    }

    /// Adds the `rows` of `x` times `right`, one stored value at a time. This is for sparse rows.
    pub fn add_sparse_product(&mut self, x: Data, rows: &RowSelection, right: Strided<T>) {
        typed!(x, x => vectorized!(_simd => sparse_product(x, rows, right, self)));
    }
}

#[inline(always)]
fn load_rows<X: Float, T: Float>(
    x: Rows<X>,
    rows: &RowSelection,
    range: InputRange,
    out: &mut PaddedMatrix<T>,
) {
    // The rows of a shuffled batch are scattered in memory, so each is requested in advance.
    const PREFETCH_DISTANCE: usize = 2;
    let low = range.low;
    let scale = range.width.recip();
    for (index, out) in out.rows_mut().enumerate() {
        let upcoming = (index + PREFETCH_DISTANCE).min(rows.len() - 1);
        prefetch(x.row(rows.get(upcoming)).values());
        match x.row(rows.get(index)) {
            Row::Dense(values) => {
                for (out, value) in out.iter_mut().zip(values) {
                    *out = T::of((value.f64() - low) * scale);
                }
            }
            sparse => {
                out.fill(T::of(-low * scale));
                sparse.for_each(|j, value| out[j] = T::of((value - low) * scale));
            }
        }
    }
}

/// Transposes square by square. Padding makes room for whole vectors on both sides.
#[inline(always)]
fn transpose<S: Simd, T: Float>(simd: S, source: &[T], stride: usize, out: &mut PaddedMatrix<T>) {
    let n_lanes = lanes::<S, T>();
    let PaddedMatrix { n_rows, n_cols, stride: out_stride, .. } = *out;
    let out = out.values_mut();
    for rows in chunks(n_rows, n_lanes) {
        for columns in chunks(n_cols, n_lanes) {
            let mut square = [splat(simd, T::zero()); MAX_LANES];
            for (j, vector) in square[..n_lanes].iter_mut().enumerate() {
                if j < columns.len() {
                    *vector = load(simd, &source[(columns.start + j) * stride + rows.start..]);
                }
            }
            transpose_square::<S, T>(&mut square);
            for (i, &vector) in square[..n_lanes].iter().enumerate() {
                if i < rows.len() {
                    store(vector, &mut out[(rows.start + i) * out_stride + columns.start..]);
                }
            }
        }
    }
}

#[inline(always)]
fn sum_rows<T: Float>(matrix: &PaddedMatrix<T>, sums: &mut [T]) {
    for i in 0..matrix.n_rows {
        add_scaled(sums, T::one(), matrix.row(i));
    }
}

#[inline(always)]
fn sparse_product<X: Float, T: Float>(
    x: Rows<X>,
    rows: &RowSelection,
    right: Strided<T>,
    out: &mut PaddedMatrix<T>,
) {
    for (out, i) in out.rows_mut().zip(rows.iter()) {
        x.row(i).for_each(
            #[inline(always)]
            |j, value| add_scaled(out, T::of(value), &right.values[j * right.row_stride..]),
        );
    }
}

/// `out += factor * values`, over the length of the shorter.
#[inline(always)]
pub(super) fn add_scaled<T: Float>(out: &mut [T], factor: T, values: &[T]) {
    out.iter_mut().zip(values).for_each(|(out, &value)| *out += factor * value);
}

/// Adds the products of some `(left, right)` pairs to `out`, whose rows are `stride` apart. The
/// rows of each right operand must be padded.
///
/// The result has the bits of one long product, wherever the pairs divide it.
pub(super) fn add_products<'a, T: Float>(
    out: &mut [T],
    stride: usize,
    pairs: impl Iterator<Item = (Strided<'a, T>, Strided<'a, T>)> + Clone,
) {
    let Some((left, right)) = pairs.clone().next() else { return };
    let shape = (left.n_rows, round_up_to_lanes::<T>(right.n_cols));
    vectorized!(simd => tiled_products(simd, shape, pairs, out, stride));
}

#[inline(always)]
fn tiled_products<'a, S: Simd, T: Float>(
    simd: S,
    shape: (usize, usize),
    pairs: impl Iterator<Item = (Strided<'a, T>, Strided<'a, T>)> + Clone,
    out: &mut [T],
    stride: usize,
) {
    sum_of_products(
        simd,
        shape,
        pairs,
        #[inline(always)]
        |i, j, sums| {
            let out = &mut out[i * stride + j..];
            store(load(simd, out) + sums, out);
        },
    );
}

/// As [`add_products`] for one pair, but it skips the zeros of `left`.
pub(super) fn add_product_skipping_zeros<T: Float>(
    out: &mut [T],
    stride: usize,
    left: Strided<T>,
    right: Strided<T>,
) {
    let right = Strided { n_cols: round_up_to_lanes::<T>(right.n_cols), ..right };
    vectorized!(simd => masked::add_product(simd, left, right, out, stride));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    fn check_products<T: Float>(tolerance: f64) {
        const DEPTH: usize = MAX_DEPTH + 3;
        let table = testing::table(Hazard::Ties, 7, DEPTH, 1);
        let factors = testing::table(Hazard::None, DEPTH, 19, 2);
        let dot = |i, j| (0..DEPTH).map(|k| table.row(i)[k] * factors.row(k)[j]).sum::<f64>();
        let expected = Matrix::from_fn(7, 19, |i, j| 1.0 + dot(i, j));

        let x = testing::csr::<f64>(&table);
        let x = Data::from(x.view());
        let rows = RowSelection::Range(0..7);
        let mut left = PaddedMatrix::<T>::default();
        left.load(x, &rows, InputRange::UNIT);
        let right = PaddedMatrix::from_fn(DEPTH, 19, |k, j| T::of(factors.row(k)[j])).unwrap();

        let check = |add: &dyn Fn(&mut PaddedMatrix<T>)| {
            let mut out = PaddedMatrix::default();
            out.repeat_row(7, &[T::one(); 19]);
            add(&mut out);
            let found: Vec<f64> = out.to_matrix(7).values().iter().map(|v| v.f64()).collect();
            testing::assert_close(&found, expected.values(), tolerance);
        };
        check(&|out| out.add_product(left.view(), right.view()));
        check(&|out| out.add_sparse_product(x, &rows, right.view()));
        check(&|out| {
            add_product_skipping_zeros(out.values_mut(), right.stride, left.view(), right.view());
        });
    }

    #[test]
    fn a_transpose_swaps_every_index_and_leaves_zeros_for_padding() {
        for (n_rows, n_cols) in [(1, 1), (3, 37), (16, 32), (21, 5)] {
            let entry = |i, j| (1 + 100 * i + j) as f32;
            let source = PaddedMatrix::from_fn(n_rows, n_cols, entry).unwrap();
            let expected = PaddedMatrix::from_fn(n_cols, n_rows, |j, i| entry(i, j)).unwrap();
            let mut found = PaddedMatrix::zeros(n_cols, n_rows).unwrap();
            found.fill_transposed(source.values(), source.stride);
            assert_eq!(found.values(), expected.values());
        }
    }

    #[test]
    fn each_product_matches_the_triple_loop() {
        check_products::<f32>(1e-5);
        check_products::<f64>(1e-13);
    }
}
