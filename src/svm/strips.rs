//! The rows of the kernel matrix, in the strips that its tiled product takes.
//!
//! Loading a strip gathers its rows, centres and scales them, and finds their norms. With the few
//! columns of one round of the solver, that costs as much as the product. So a problem's strips
//! are loaded once and kept, if there is room. The values are the same either way.

use crate::data::RowSelection;
use crate::data::block::Block;
use crate::data::tile::{MAX_LANES, transpose_square};
use crate::parallel::chunks;
use crate::simd::{Simd, SimdBase, lanes, load, splat, vectorized};
use crate::{Float, MatrixView};

/// The number of rows in a strip, which is a multiple of both tile heights.
pub(super) const STRIP_HEIGHT: usize = 24;

/// Loaded rows. Only the block of the matrix's precision is used.
#[derive(Default)]
pub(super) struct LoadedRows {
    pub in_f32: Block<f32>,
    pub in_f64: Block<f64>,
}

/// Some rows of the data.
pub(super) struct Strips<'a> {
    pub selection: RowSelection<'a>,
    /// Each strip of them, or none if they are to be loaded as they are needed.
    pub loaded: &'a [LoadedRows],
}

impl<'a> Strips<'a> {
    pub fn unloaded(selection: RowSelection<'a>) -> Self {
        Self { selection, loaded: &[] }
    }

    /// The listed `rows`, not loaded.
    pub fn of(rows: &'a [u32]) -> Self {
        Self::unloaded(RowSelection::List(rows))
    }

    /// The rows in consecutive parts of `size`, which is a multiple of the height of a strip.
    pub fn chunks(&self, size: usize) -> impl ExactSizeIterator<Item = Self> + Send {
        debug_assert!(size.is_multiple_of(STRIP_HEIGHT));
        chunks(self.selection.len(), size).map(|range| Self {
            loaded: self.loaded.get(range.start / STRIP_HEIGHT..).unwrap_or_default(),
            selection: self.selection.slice(range),
        })
    }
}

/// Copies each column of a `strip` of kernel values to one of `outs`, from the position `first` on.
/// The strip must be padded to whole vectors.
pub(super) fn copy_columns<C: Float>(strip: MatrixView<f64>, outs: &mut [&mut [C]], first: usize) {
    vectorized!(simd => transpose(simd, strip, outs, first));
}

#[inline(always)]
fn transpose<S: Simd, C: Float>(
    simd: S,
    strip: MatrixView<f64>,
    outs: &mut [&mut [C]],
    first: usize,
) {
    let n_lanes = lanes::<S, f64>();
    let square_rows = strip.n_rows() / n_lanes * n_lanes;
    for (group, outs) in outs.chunks_mut(n_lanes).enumerate() {
        let left = group * n_lanes;
        for top in (0..square_rows).step_by(n_lanes) {
            let mut square = [splat(simd, 0f64); MAX_LANES];
            for (i, vector) in square[..n_lanes].iter_mut().enumerate() {
                *vector = load(simd, &strip.row(top + i)[left..]);
            }
            transpose_square::<S, f64>(&mut square);
            for (out, column) in outs.iter_mut().zip(&square[..n_lanes]) {
                for (out, &value) in out[first + top..][..n_lanes].iter_mut().zip(column.as_slice())
                {
                    *out = C::of(value);
                }
            }
        }

        for i in square_rows..strip.n_rows() {
            for (out, &value) in outs.iter_mut().zip(&strip.row(i)[left..]) {
                out[first + i] = C::of(value);
            }
        }
    }
}
