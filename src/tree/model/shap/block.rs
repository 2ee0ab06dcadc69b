//! A block of rows and the totals that it gathers. In both, a feature's rows are consecutive.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::slots::{Slots, UNUSED};
use crate::data::{Rows, typed};
use crate::{Data, Float, Result, memory};

/// The number of rows in a vector. It is the same for every instruction set.
pub const LANES: usize = 8;

/// A value for each row of a vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

/// The values that some rows have in each input, padded with rows of zeros to fill the last vector.
pub struct Block {
    values: Vec<Lanes>,
    n_rows: usize,
}

impl Block {
    pub fn read(x: Data, rows: Range<usize>, slots: &Slots) -> Result<Self> {
        let n_rows = rows.len();
        let mut values: Vec<Lanes> = memory::zeros(slots.n_inputs * n_rows.div_ceil(LANES))?;
        typed!(x, x => transpose(x, rows, slots, bytemuck::cast_slice_mut(&mut values)));
        Ok(Self { values, n_rows })
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    #[inline(always)]
    pub fn n_vectors(&self) -> usize {
        self.n_rows.div_ceil(LANES)
    }

    #[inline(always)]
    pub fn vectors(&self, input: usize) -> &[Lanes] {
        &self.values[input * self.n_vectors()..][..self.n_vectors()]
    }

    pub fn values(&self, input: usize) -> &[f64] {
        bytemuck::cast_slice(self.vectors(input))
    }
}

fn transpose<T: Float>(x: Rows<T>, rows: Range<usize>, slots: &Slots, out: &mut [f64]) {
    let stride = rows.len().next_multiple_of(LANES);
    for (offset, row) in rows.enumerate() {
        x.row(row).for_each(|feature, value| {
            let input = slots.inputs[feature];
            if input != UNUSED {
                out[input as usize * stride + offset] = value;
            }
        });
    }
}

/// Where the totals of a block are, in one list.
///
/// Each column of the prediction has a total for each slot, which is its Shapley value. With
/// interactions, those are the diagonal of a matrix of slots by slots, and the interaction of two
/// slots is the sum of their two entries.
#[derive(Clone, Copy)]
pub struct Layout {
    pub n_columns: usize,
    pub n_slots: usize,
    pub has_interactions: bool,
    /// The number of rows. They are not padded, so the last vector of one range overlaps the next
    /// range, and must add zeros there.
    pub stride: usize,
}

impl Layout {
    /// The length of the list, which has room for a whole vector at the last row.
    pub fn len(self) -> usize {
        let n_others = if self.has_interactions { self.n_slots } else { 1 };
        [self.n_columns, self.n_slots, n_others]
            .into_iter()
            .fold(self.stride, usize::saturating_mul)
            .saturating_add(LANES - 1)
    }

    /// The range that has an entry for each row. Without interactions, `other` must be `slot`.
    #[inline(always)]
    pub fn range(self, column: usize, slot: usize, other: usize) -> Range<usize> {
        let index = column * self.n_slots + slot;
        let index = if self.has_interactions { index * self.n_slots + other } else { index };
        index * self.stride..(index + 1) * self.stride
    }
}

/// The sums over some trees, for each row of a block.
pub struct Totals<'a> {
    pub layout: Layout,
    pub values: &'a mut [f64],
}

impl Totals<'_> {
    /// The entries at [`Layout::range`].
    #[inline(always)]
    pub fn of(&mut self, column: usize, slot: usize, other: usize) -> &mut [f64] {
        &mut self.values[self.layout.range(column, slot, other)]
    }
}
