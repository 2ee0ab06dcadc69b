//! The working matrix of a reduction, whose rows are whole cache lines.
//!
//! Rows and columns are both padded with zeros to a multiple of [`LINE`], so that a kernel has no
//! edges to handle and no load crosses two lines.

use faer::{MatMut, MatRef};

use crate::linalg::backend::MEMORY_ADVICE;
use crate::{MatrixView, Result, memory};

/// The `f64` in a cache line.
pub(super) const LINE: usize = 8;

pub(super) struct AlignedMatrix {
    buffer: Vec<f64>,
    /// The index of the first value, which is at the start of a line.
    start: usize,
    /// The shape, with the padding.
    pub n_rows: usize,
    pub n_cols: usize,
}

impl AlignedMatrix {
    pub fn zeros(n_rows: usize, n_cols: usize) -> Result<Self> {
        let n_rows = n_rows.next_multiple_of(LINE);
        let n_cols = n_cols.next_multiple_of(LINE);
        let buffer: Vec<f64> =
            memory::matrix_of_zeros(n_rows + 1, n_cols, "A factorisation", MEMORY_ADVICE)?;
        let start = (buffer.as_ptr().addr() / size_of::<f64>()).wrapping_neg() % LINE;
        Ok(Self { buffer, start, n_rows, n_cols })
    }

    pub fn view(&self) -> MatrixView<'_, f64> {
        MatrixView::from_prefix(&self.buffer[self.start..], self.n_rows, self.n_cols)
    }

    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.buffer[self.start..][..self.n_rows * self.n_cols]
    }

    pub fn row(&self, i: usize) -> &[f64] {
        self.view().row(i)
    }

    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        &mut self.buffer[self.start + i * self.n_cols..][..self.n_cols]
    }

    /// The transpose, whose columns are contiguous as faer prefers.
    pub fn columns(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(self.view().values(), self.n_cols, self.n_rows)
    }

    pub fn columns_mut(&mut self) -> MatMut<'_, f64> {
        let Self { n_rows, n_cols, .. } = *self;
        MatMut::from_column_major_slice_mut(self.values_mut(), n_cols, n_rows)
    }
}
