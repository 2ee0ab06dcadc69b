//! Turns rows of [`Data`] into the operands of the kernels in [`tile`].
//!
//! A few rows at a time are gathered into a [`Block`] that stays in cache, and are shifted,
//! scaled and converted on the way. So no algorithm needs a centred copy of its input. A block is
//! the left operand as it is, and becomes a right operand as [`PackedRows`].

use super::inverted::InvertedRows;
use super::tile::{self, Panels, panel_width};
use super::{Row, RowSelection, typed};
use crate::simd::term::Product;
use crate::simd::{Aligned, Simd, prefetch, specialize_short_len, vector, vectorized};
use crate::{Csr, Data, Float, MatrixView, Rows, memory};

/// How far ahead a dense gather prefetches: about what arrives from memory in the time that one
/// request takes.
const PREFETCH_AHEAD_BYTES: usize = 3072;

/// Rows up to this length are not prefetched, since their cache misses overlap unaided.
const MAX_UNPREFETCHED_COLUMNS: usize = 4;

/// How far ahead a gather of nonzeros prefetches. The value is a heuristic.
const PREFETCH_AHEAD_ROWS: usize = 4;

/// How the values of rows are transformed as they are loaded into a [`Block`].
#[derive(Clone, Copy)]
pub(crate) enum LoadMode<'a> {
    /// A dense block of (value - origin) × scale. Without an origin, nothing is subtracted.
    Dense { origin: Option<&'a [f64]>, scale: f64 },
    /// A dense block of (factor × value - origin) × scale, with a factor for each row of the data.
    Weighted { factors: &'a [f64], origin: &'a [f64], scale: f64 },
    /// A sparse block of value × scale.
    Nonzeros { scale: f64 },
}

impl LoadMode<'_> {
    /// A dense block of the values as they are.
    pub const PLAIN: Self = Self::Dense { origin: None, scale: 1.0 };
}

/// A few gathered rows, in the precision `C` of the computation. Each load reuses its memory.
pub(crate) struct Block<C> {
    n_rows: usize,
    n_cols: usize,
    /// Whether the rows are in `sparse`, and not in `dense`.
    is_sparse: bool,
    dense: Aligned<C>,
    sparse: Csr<C>,
    squared_norms: Vec<C>,
    /// What is subtracted in a load that has no origin.
    zero_origin: Vec<f64>,
}

impl<C: Float> Default for Block<C> {
    fn default() -> Self {
        Self {
            n_rows: 0,
            n_cols: 0,
            is_sparse: false,
            dense: Aligned::default(),
            sparse: Csr::empty(0),
            squared_norms: Vec::new(),
            zero_origin: Vec::new(),
        }
    }
}

impl<C: Float> Block<C> {
    /// Replaces the contents with the selected rows of `x`.
    pub fn load(&mut self, x: Data, selection: &RowSelection, mode: LoadMode) {
        self.n_rows = selection.len();
        self.n_cols = x.n_cols();
        self.is_sparse = matches!(mode, LoadMode::Nonzeros { .. });
        match mode {
            LoadMode::Dense { origin, scale } => self.load_dense(x, selection, None, origin, scale),
            LoadMode::Weighted { factors, origin, scale } => {
                self.load_dense(x, selection, Some(factors), Some(origin), scale)
            }
            LoadMode::Nonzeros { scale } => self.load_nonzeros(x, selection, scale),
        }
    }

    fn load_dense(
        &mut self,
        x: Data,
        selection: &RowSelection,
        factors: Option<&[f64]>,
        origin: Option<&[f64]>,
        scale: f64,
    ) {
        if origin.is_none() {
            memory::or_unwind(memory::resize(&mut self.zero_origin, self.n_cols, 0.0));
        }
        let origin = &origin.unwrap_or(&self.zero_origin)[..self.n_cols];
        let affine = Affine { factors, origin, scale };
        let out = self.dense.prefix_mut(self.n_rows * self.n_cols);
        typed!(x, rows => gather(rows, selection, affine, out));
    }

    fn load_nonzeros(&mut self, x: Data, selection: &RowSelection, scale: f64) {
        let out = &mut self.sparse;
        out.clear(self.n_cols);
        typed!(x, x => vectorized!(simd => gather_nonzeros(simd, x, selection, scale, out)));
    }

    /// Replaces each row of a dense block with `f` of it, which may have another length.
    pub fn map_rows<const N: usize>(&mut self, f: impl Fn(&[C]) -> [C; N]) {
        let rows: Vec<[C; N]> = memory::or_unwind(memory::collect(self.dense().rows().map(f)));
        self.dense.prefix_mut(self.n_rows * N).copy_from_slice(rows.as_flattened());
        self.n_cols = N;
    }

    /// Computes the [`squared_norms`](Self::squared_norms) of the rows that are loaded.
    pub fn compute_squared_norms(&mut self) {
        let mut squared_norms = std::mem::take(&mut self.squared_norms);
        squared_norms.clear();
        memory::or_unwind(memory::reserve(&mut squared_norms, self.n_rows));
        vectorized!(simd => self.push_squared_norms(simd, &mut squared_norms));
        self.squared_norms = squared_norms;
    }

    #[inline(always)]
    fn push_squared_norms<S: Simd>(&self, simd: S, out: &mut Vec<C>) {
        for i in 0..self.n_rows {
            let values = self.row(i).values();
            out.push(vector::dot(simd, values, values));
        }
    }

    /// Scales each row to a Euclidean norm of 1. A row of zeros is left as it is.
    pub fn normalize_rows(&mut self) {
        for i in 0..self.n_rows {
            let row = self.row_values_mut(i);
            let inverse_norm = C::of(vector::inverse_l2_norm(row));
            row.iter_mut().for_each(|value| *value *= inverse_norm);
        }
    }

    /// Replaces each value but zero with 1.
    pub fn binarize(&mut self) {
        for i in 0..self.n_rows {
            for value in self.row_values_mut(i) {
                *value = C::of(f64::from(*value != C::zero()));
            }
        }
    }

    fn row_values_mut(&mut self, i: usize) -> &mut [C] {
        if self.is_sparse {
            return self.sparse.row_values_mut(i);
        }
        let values = self.dense.prefix_mut(self.n_rows * self.n_cols);
        &mut values[i * self.n_cols..][..self.n_cols]
    }

    /// The squared Euclidean norm of each row, as last computed. A load does not update them.
    #[inline(always)]
    pub fn squared_norms(&self) -> &[C] {
        &self.squared_norms
    }

    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> Row<'_, C> {
        self.rows().row(i)
    }

    #[inline(always)]
    pub fn rows(&self) -> Rows<'_, C> {
        if self.is_sparse { Rows::Sparse(self.sparse.view()) } else { Rows::Dense(self.dense()) }
    }

    /// The rows of a dense block.
    #[inline(always)]
    pub fn dense(&self) -> MatrixView<'_, C> {
        debug_assert!(!self.is_sparse);
        MatrixView::from_prefix(self.dense.values(), self.n_rows, self.n_cols)
    }
}

/// The map from a value to (factor × value - origin) × scale.
#[derive(Clone, Copy)]
struct Affine<'a> {
    /// One for each row of the data. Without them, every factor is 1.
    factors: Option<&'a [f64]>,
    /// One for each column.
    origin: &'a [f64],
    scale: f64,
}

/// Writes the selected rows to `out` in full, mapped by `affine`.
fn gather<T: Float, C: Float>(x: Rows<T>, selection: &RowSelection, affine: Affine, out: &mut [C]) {
    match x {
        Rows::Dense(x) => vectorized!(_simd => gather_dense(x.values(), selection, affine, out)),
        Rows::Sparse(_) => gather_sparse(x, selection, affine, out),
    }
}

#[inline(always)]
fn gather_dense<T: Float, C: Float>(
    values: &[T],
    selection: &RowSelection,
    affine: Affine,
    out: &mut [C],
) {
    specialize_short_len(
        affine.origin.len(),
        #[inline(always)]
        |n_cols| gather_dense_of_width(values, n_cols, selection, affine, out),
    );
}

#[inline(always)]
fn gather_dense_of_width<T: Float, C: Float>(
    values: &[T],
    n_cols: usize,
    selection: &RowSelection,
    affine: Affine,
    out: &mut [C],
) {
    let row = |position: usize| &values[selection.get(position) * n_cols..][..n_cols];

    // The hardware prefetches a range of rows by itself.
    let prefetches =
        n_cols > MAX_UNPREFETCHED_COLUMNS && matches!(selection, RowSelection::List(_));
    let ahead = if prefetches { PREFETCH_AHEAD_BYTES.div_ceil(n_cols * size_of::<T>()) } else { 0 };
    for position in 0..ahead.min(selection.len()) {
        prefetch(row(position));
    }

    for (position, out) in out.chunks_exact_mut(n_cols).enumerate() {
        if prefetches && position + ahead < selection.len() {
            prefetch(row(position + ahead));
        }
        let factor = affine.factors.map_or(1.0, |factors| factors[selection.get(position)]);
        let origin = &affine.origin[..n_cols];
        for ((out, value), origin) in out.iter_mut().zip(row(position)).zip(origin) {
            *out = C::of((factor * value.f64() - origin) * affine.scale);
        }
    }
}

/// Fills each row of `out` with what a zero maps to, and then overwrites the stored entries.
fn gather_sparse<T: Float, C: Float>(
    x: Rows<T>,
    selection: &RowSelection,
    affine: Affine,
    out: &mut [C],
) {
    let Affine { factors, origin, scale } = affine;
    for (position, out) in out.chunks_exact_mut(origin.len()).enumerate() {
        let i = selection.get(position);
        let factor = factors.map_or(1.0, |factors| factors[i]);
        for (out, origin) in out.iter_mut().zip(origin) {
            *out = C::of((0.0 - origin) * scale);
        }
        x.row(i).for_each(|j, value| out[j] = C::of((factor * value - origin[j]) * scale));
    }
}

/// Appends the nonzeros of the selected rows, times `scale`, to `out`.
#[inline(always)]
fn gather_nonzeros<S: Simd, T: Float, C: Float>(
    simd: S,
    x: Rows<T>,
    selection: &RowSelection,
    scale: f64,
    out: &mut Csr<C>,
) {
    const MASK_BITS: usize = u64::BITS as usize;

    for position in 0..selection.len() {
        if position + PREFETCH_AHEAD_ROWS < selection.len() {
            prefetch(x.row(selection.get(position + PREFETCH_AHEAD_ROWS)).values());
        }
        match x.row(selection.get(position)) {
            Row::Dense(values) => {
                // This has one unpredictable branch for each mask, and not one for each value.
                for (chunk, values) in values.chunks(MASK_BITS).enumerate() {
                    let mask = vector::nonzero_mask(simd, values);
                    out.push_masked(MASK_BITS * chunk, mask, |j| C::of(values[j].f64() * scale));
                }
            }
            Row::Sparse(columns, values) => {
                out.push_all(columns, values.iter().map(|value| C::of(value.f64() * scale)));
            }
        }
        out.end_row();
    }
}

/// Rows that are laid out for their dot products with many blocks.
pub(crate) enum PackedRows<C> {
    Panels(Panels<C>),
    /// An inverted index, which lists for each feature the rows that have it. It suits data so
    /// sparse that panels would be nearly all zeros.
    Inverted(InvertedRows<C>),
}

impl<C: Float> PackedRows<C> {
    /// Below this density an inverted index is faster than panels, which do about 32 multiply-adds
    /// in the time that the index takes for one.
    pub const MAX_INVERTED_DENSITY: f64 = 1.0 / 32.0;

    /// Packs `block`: as an inverted index if it is sparse and `invert` is set, or else as panels.
    pub fn new(block: &Block<C>, invert: bool) -> Self {
        let mut panels = Panels::default();
        match block.rows() {
            Rows::Sparse(rows) if invert => return Self::Inverted(InvertedRows::new(rows)),
            Rows::Sparse(rows) => panels.pack_sparse(rows),
            Rows::Dense(rows) => panels.pack(rows),
        }
        Self::Panels(panels)
    }

    /// The length of a row of results: the number of rows packed, rounded up to whole panels.
    pub fn stride(&self) -> usize {
        match self {
            Self::Panels(panels) => panels.padded_len(),
            Self::Inverted(index) => index.n_rows().next_multiple_of(panel_width::<C>()),
        }
    }

    /// Fills a row of `out`, for each row of `left`, with its dot products with the packed rows.
    pub fn dot_products(&self, left: &Block<C>, out: &mut [C]) {
        match (left.rows(), self) {
            (Rows::Dense(left), Self::Panels(right)) => {
                tile::pairwise_sums::<C, Product>(left, right, out)
            }
            (Rows::Sparse(left), Self::Panels(right)) => tile::sparse_dots(left, right, out),
            (left, Self::Inverted(index)) => index.dot_products(left, self.stride(), out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::testing::{Hazard, layouts, table, weights};

    #[test]
    fn a_load_agrees_with_its_formula_in_every_layout() {
        let listed = [8, 0, 3, 3, 10, 1];
        let factors = weights(11, 0);
        let mut block = Block::<f64>::default();
        for (hazard, n_cols) in Hazard::ALL.into_iter().zip([1, 70, 4, 9, 3]) {
            let x = table(hazard, 11, n_cols, 0);
            let origin = x.row(2);
            let expected = Matrix::from_fn(listed.len(), n_cols, |position, j| {
                let i = listed[position] as usize;
                (factors[i] * x.row(i)[j] - origin[j]) * 0.5
            });
            for layout in layouts(&x) {
                let mode = LoadMode::Weighted { factors: &factors, origin, scale: 0.5 };
                block.load(layout.view(), &RowSelection::List(&listed), mode);
                assert_eq!(block.dense(), expected.view());
            }
        }
    }

    #[test]
    fn every_packing_gives_the_dot_products_of_a_plain_loop() {
        const N_ROWS: usize = 21;
        let x = table(Hazard::Ties, N_ROWS, 70, 0);
        let dot = |i, j| x.row(i).iter().zip(x.row(j)).map(|(a, b)| a * b).sum::<f64>() as f32;
        let expected = Matrix::from_fn(N_ROWS, N_ROWS, dot);

        let nonzeros = LoadMode::Nonzeros { scale: 1.0 };
        let mut block = Block::<f32>::default();
        for layout in layouts(&x) {
            for (mode, invert) in [(LoadMode::PLAIN, false), (nonzeros, false), (nonzeros, true)] {
                block.load(layout.view(), &RowSelection::Range(0..N_ROWS), mode);
                block.compute_squared_norms();
                let packed = PackedRows::new(&block, invert);
                let mut out = vec![f32::NAN; N_ROWS * packed.stride()];
                packed.dot_products(&block, &mut out);
                for (i, found) in out.chunks(packed.stride()).enumerate() {
                    assert_eq!(&found[..N_ROWS], expected.row(i));
                    assert_eq!(block.squared_norms()[i], found[i]);
                }
            }
        }
    }
}
