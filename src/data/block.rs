//! From rows of [`Data`] to the operands of a tile.
//!
//! A few rows at a time are gathered into a [`Block`] that stays in cache, and are shifted,
//! scaled and converted on the way. So no algorithm needs a centred copy of its input.

use super::tile::{self, Panels, panel_width};
use super::{Row, RowSelection, typed};
use crate::simd::term::Product;
use crate::simd::{Aligned, Simd, prefetch, unrolled, vector, vectorized};
use crate::{Csr, Data, Float, MatrixView, Rows, memory};

/// How far ahead a gather asks for memory: about what arrives in the time that one request takes.
const LOOK_AHEAD_BYTES: usize = 3072;

/// How rows are read into a block, each value multiplied by a scale.
#[derive(Clone, Copy)]
pub(crate) enum Reading<'a> {
    /// Every value, less the origin if there is one.
    Dense { origin: Option<&'a [f64]>, scale: f64 },
    /// Every value times its row's factor, less the origin.
    Weighted { factors: &'a [f64], origin: &'a [f64], scale: f64 },
    /// Only the values that are not zero.
    Nonzeros { scale: f64 },
}

impl Reading<'_> {
    /// Every value as it is.
    pub const PLAIN: Self = Self::Dense { origin: None, scale: 1.0 };
}

/// Gathered rows, in the precision `C` of the computation: the left operand of a tile.
pub(crate) struct Block<C> {
    n_rows: usize,
    n_cols: usize,
    is_sparse: bool,
    dense: Aligned<C>,
    sparse: Csr<C>,
    norms: Vec<C>,
    /// The origin of a reading that has none.
    zeros: Vec<f64>,
}

impl<C: Float> Default for Block<C> {
    fn default() -> Self {
        let dense = Aligned::default();
        let sparse = Csr::empty(0);
        Self {
            n_rows: 0,
            n_cols: 0,
            is_sparse: false,
            dense,
            sparse,
            norms: Vec::new(),
            zeros: Vec::new(),
        }
    }
}

impl<C: Float> Block<C> {
    /// Replaces the contents with the rows `selection` of `x`.
    pub fn load(&mut self, x: Data, selection: &RowSelection, reading: Reading) {
        self.n_rows = selection.len();
        self.n_cols = x.n_cols();
        self.is_sparse = matches!(reading, Reading::Nonzeros { .. });
        match reading {
            Reading::Dense { origin, scale } => self.load_dense(x, selection, None, origin, scale),
            Reading::Weighted { factors, origin, scale } => {
                self.load_dense(x, selection, Some(factors), Some(origin), scale)
            }
            Reading::Nonzeros { scale } => {
                self.sparse.clear(self.n_cols);
                let out = &mut self.sparse;
                typed!(x, rows => vectorized!(simd => gather_nonzeros(simd, rows, selection, scale, out)));
            }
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
            memory::or_unwind(memory::resize(&mut self.zeros, self.n_cols, 0.0));
        }
        let shift = Shift { factors, origin: &origin.unwrap_or(&self.zeros)[..self.n_cols], scale };
        let out = self.dense.reserve(self.n_rows * self.n_cols);
        typed!(x, rows => gather(rows, selection, shift, out));
    }

    /// Replaces each dense row with `f` of it.
    pub fn widen<const N: usize>(&mut self, f: impl Fn(&[C]) -> [C; N]) {
        let rows: Vec<[C; N]> = memory::or_unwind(memory::collect(self.dense().rows().map(f)));
        self.dense.reserve(self.n_rows * N).copy_from_slice(rows.as_flattened());
        self.n_cols = N;
    }

    /// Computes the [`norms`](Self::norms) of the rows now loaded.
    pub fn measure(&mut self) {
        let mut norms = std::mem::take(&mut self.norms);
        norms.clear();
        memory::or_unwind(memory::reserve(&mut norms, self.n_rows));
        vectorized!(simd => for i in 0..self.n_rows {
            let values = self.row(i).values();
            norms.push(vector::dot(simd, values, values));
        });
        self.norms = norms;
    }

    /// Scales each row to unit length; a row of zeros stays one.
    pub fn normalise(&mut self) {
        for i in 0..self.n_rows {
            let row = if self.is_sparse {
                self.sparse.row_values_mut(i)
            } else {
                &mut self.dense.reserve(self.n_rows * self.n_cols)[i * self.n_cols..][..self.n_cols]
            };
            let inverse = C::of(vector::inverse_length(row));
            row.iter_mut().for_each(|value| *value *= inverse);
        }
    }

    /// The squared length of each row.
    #[inline(always)]
    pub fn norms(&self) -> &[C] {
        &self.norms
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

    /// The rows of a block that was read as [`Reading::Dense`].
    #[inline(always)]
    pub fn dense(&self) -> MatrixView<'_, C> {
        debug_assert!(!self.is_sparse);
        MatrixView::leading(self.dense.values(), self.n_rows, self.n_cols)
    }
}

/// A value is read as (factor × value - origin) × scale.
#[derive(Clone, Copy)]
struct Shift<'a> {
    factors: Option<&'a [f64]>,
    origin: &'a [f64],
    scale: f64,
}

fn gather<T: Float, C: Float>(
    rows: Rows<T>,
    selection: &RowSelection,
    shift: Shift,
    out: &mut [C],
) {
    let Shift { factors, origin, scale } = shift;
    match rows {
        Rows::Dense(matrix) => {
            vectorized!(_simd => unrolled(origin.len(), #[inline(always)] |n_cols| {
                gather_dense(matrix.values(), n_cols, selection, shift, out)
            }))
        }
        Rows::Sparse(_) => {
            for (place, out) in out.chunks_exact_mut(origin.len()).enumerate() {
                let factor = factors.map_or(1.0, |factors| factors[selection.get(place)]);
                out.iter_mut()
                    .zip(origin)
                    .for_each(|(out, origin)| *out = C::of((0.0 - origin) * scale));
                rows.row(selection.get(place))
                    .for_each(|j, value| out[j] = C::of((factor * value - origin[j]) * scale));
            }
        }
    }
}

#[inline(always)]
fn gather_dense<T: Float, C: Float>(
    values: &[T],
    n_cols: usize,
    selection: &RowSelection,
    shift: Shift,
    out: &mut [C],
) {
    let row = |place: usize| &values[selection.get(place) * n_cols..][..n_cols];
    // The hardware follows a range by itself, and the misses of very short rows overlap unaided.
    let asks_ahead = n_cols > 4 && matches!(selection, RowSelection::List(_));
    let ahead = if asks_ahead { LOOK_AHEAD_BYTES.div_ceil(n_cols * size_of::<T>()) } else { 0 };
    for place in 0..ahead.min(selection.len()) {
        prefetch(row(place));
    }
    for (place, out) in out.chunks_exact_mut(n_cols).enumerate() {
        if asks_ahead && place + ahead < selection.len() {
            prefetch(row(place + ahead));
        }
        let factor = shift.factors.map_or(1.0, |factors| factors[selection.get(place)]);
        for ((out, value), origin) in out.iter_mut().zip(row(place)).zip(&shift.origin[..n_cols]) {
            *out = C::of((factor * value.f64() - origin) * shift.scale);
        }
    }
}

#[inline(always)]
fn gather_nonzeros<S: Simd, T: Float, C: Float>(
    simd: S,
    rows: Rows<T>,
    selection: &RowSelection,
    scale: f64,
    out: &mut Csr<C>,
) {
    for i in 0..selection.len() {
        if i + 4 < selection.len() {
            prefetch(rows.row(selection.get(i + 4)).values());
        }
        match rows.row(selection.get(i)) {
            Row::Dense(values) => {
                // A mask of 64 columns at a time leaves one hard branch for each, not for each value.
                for (word, values) in values.chunks(64).enumerate() {
                    let mask = vector::nonzeros(simd, values);
                    out.push_masked(64 * word, mask, |j| C::of(values[j].f64() * scale));
                }
            }
            Row::Sparse(columns, values) => {
                out.push_all(columns, values.iter().map(|value| C::of(value.f64() * scale)));
            }
        }
        out.end_row();
    }
}

/// The right operand of a table of dot products.
pub(crate) enum Packed<C> {
    Panels(Panels<C>),
    /// For each feature, the rows that have it: for data so sparse that panels would be all zeros.
    Inverted(Csr<C>),
}

impl<C: Float> Packed<C> {
    /// Below this share of nonzeros an inverted index beats panels, whose vector multiply-add does
    /// about as many values in the time of the index's one.
    pub const INVERT_BELOW: f64 = 1.0 / 32.0;

    /// Packs `block`, as an inverted index if `invert` and it is sparse.
    pub fn new(block: &Block<C>, invert: bool) -> Self {
        let mut panels = Panels::default();
        match block.rows() {
            Rows::Sparse(rows) if invert => return Self::Inverted(rows.transposed()),
            Rows::Sparse(rows) => panels.pack_sparse(rows),
            Rows::Dense(rows) => panels.pack(rows),
        }
        Self::Panels(panels)
    }

    /// The length of a row of a table: the number of rows packed, rounded up to whole panels.
    pub fn stride(&self) -> usize {
        match self {
            Self::Panels(panels) => panels.padded_len(),
            Self::Inverted(index) => index.view().n_cols().next_multiple_of(panel_width::<C>()),
        }
    }

    /// Fills `out` with the dot products of each row of `left` with the packed rows.
    pub fn products(&self, left: &Block<C>, out: &mut [C]) {
        match (left.rows(), self) {
            (Rows::Dense(left), Self::Panels(right)) => tile::table::<C, Product>(left, right, out),
            (Rows::Sparse(left), Self::Panels(right)) => tile::sparse_table(left, right, out),
            (left, Self::Inverted(index)) => {
                out.fill(C::zero());
                for (i, out) in out.chunks_exact_mut(self.stride()).enumerate() {
                    left.row(i).for_each(|column, value| {
                        let (rows, values) = index.view().row(column);
                        for (&j, &other) in rows.iter().zip(values) {
                            out[j as usize] += C::of(value) * other;
                        }
                    });
                }
            }
        }
    }
}
