//! Subsets of the rows of a matrix.

use std::ops::Range;

use crate::memory;

/// The indices of some rows of a matrix, in the order in which they are to be read.
#[derive(Clone)]
pub(crate) enum RowSelection<'a> {
    Range(Range<usize>),
    List(&'a [u32]),
}

impl RowSelection<'_> {
    /// The number of rows selected.
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::List(list) => list.len(),
        }
    }

    /// The index of the row at `position` in the selection.
    #[inline(always)]
    pub fn get(&self, position: usize) -> usize {
        match self {
            Self::Range(range) => range.start + position,
            Self::List(list) => list[position] as usize,
        }
    }

    /// The indices of the rows.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(
            #[inline(always)]
            |position| self.get(position),
        )
    }

    /// The rows at a range of `positions` in the selection.
    pub fn slice(&self, positions: Range<usize>) -> Self {
        match self {
            Self::Range(range) => {
                Self::Range(range.start + positions.start..range.start + positions.end)
            }
            Self::List(list) => Self::List(&list[positions]),
        }
    }
}

/// A copy of the values at `indices`.
pub(crate) fn values_at<T: Copy>(values: &[T], indices: &[u32]) -> Vec<T> {
    memory::or_unwind(memory::collect(indices.iter().map(|&index| values[index as usize])))
}
