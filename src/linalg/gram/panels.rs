//! A batch of rows, packed for the tiles of a Gram matrix.
//!
//! The columns are cut into panels, and each panel is stored row by row. A tile then reads its
//! operands at a short, fixed stride, however wide the data is.

use crate::Float;
use crate::simd::for_each_where;

/// The rows in a batch. That many rows of a tile's two operands fit in a 32 KiB cache.
pub(super) const BATCH_ROWS: usize = 128;

/// A tile is this many entries high, and a panel this many vectors wide.
pub(super) const TILE_HEIGHT: usize = 6;

/// Where the values of a batch are stored.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// The columns of a panel. It is a multiple of both sides of a tile, so that neither operand of
    /// a tile straddles two panels.
    pub panel_width: usize,
    /// The rows that each panel has room for.
    capacity: usize,
}

/// Some positions within a batch.
#[derive(Clone)]
pub(super) struct RowList {
    positions: [u8; BATCH_ROWS],
    len: usize,
}

impl RowList {
    pub const EMPTY: Self = Self { positions: [0; BATCH_ROWS], len: 0 };

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.positions[..self.len].iter().map(|&position| position.into())
    }
}

impl Layout {
    /// For batches of up to `capacity` rows, and vectors of `n_lanes`.
    #[inline(always)]
    pub fn new(capacity: usize, n_lanes: usize) -> Self {
        Self { panel_width: TILE_HEIGHT * n_lanes, capacity }
    }

    /// The number of values that rows of `n_cols` take.
    pub fn len(self, n_cols: usize) -> usize {
        self.capacity * n_cols.next_multiple_of(self.panel_width)
    }

    /// The index of a `column` of the row at a `position`. Later rows are `panel_width` apart.
    #[inline(always)]
    pub fn index(self, position: usize, column: usize) -> usize {
        let panel = column / self.panel_width;
        (panel * self.capacity + position) * self.panel_width + column % self.panel_width
    }

    /// Writes (`values` - `origin`) × `scale` to the row at a `position`, from the column `first`
    /// on.
    #[inline(always)]
    pub fn write<T: Float, C: Float>(
        self,
        panels: &mut [C],
        (position, first): (usize, usize),
        values: &[T],
        origin: &[f64],
        scale: f64,
    ) {
        let mut done = 0;
        while done < values.len() {
            let room = self.panel_width - (first + done) % self.panel_width;
            let len = room.min(values.len() - done);
            let out = &mut panels[self.index(position, first + done)..];
            // A whole panel has a constant length, so its loop is unrolled.
            if len == self.panel_width {
                shift_and_scale(
                    &values[done..],
                    &origin[done..],
                    scale,
                    &mut out[..self.panel_width],
                );
            } else {
                shift_and_scale(&values[done..], &origin[done..], scale, &mut out[..len]);
            }
            done += len;
        }
    }

    /// Zeroes the first `n_cols` of the row at a `position`, and the rest of their last panel.
    #[inline(always)]
    pub fn clear<C: Float>(self, panels: &mut [C], position: usize, n_cols: usize) {
        for column in (0..n_cols).step_by(self.panel_width) {
            panels[self.index(position, column)..][..self.panel_width].fill(C::zero());
        }
    }

    /// For each group of [`TILE_HEIGHT`] columns, lists those of the first `n_rows` in which any of
    /// them is not zero.
    #[inline(always)]
    pub fn list_nonzero_rows<C: Float>(self, panels: &[C], n_rows: usize, lists: &mut [RowList]) {
        for (group, list) in lists.iter_mut().enumerate() {
            let values = &panels[self.index(0, group * TILE_HEIGHT)..];
            let has_nonzero = |position: usize| {
                let row = &values[position * self.panel_width..][..TILE_HEIGHT];
                row.iter().fold(false, |any, value| any | !value.is_zero())
            };
            list.len = 0;
            for_each_where(n_rows, has_nonzero, |position| {
                list.positions[list.len] = position as u8;
                list.len += 1;
            });
        }
    }
}

#[inline(always)]
fn shift_and_scale<T: Float, C: Float>(values: &[T], origin: &[f64], scale: f64, out: &mut [C]) {
    let len = out.len();
    for ((out, value), origin) in out.iter_mut().zip(&values[..len]).zip(&origin[..len]) {
        *out = C::of((value.f64() - origin) * scale);
    }
}
