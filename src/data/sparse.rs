//! Compressed sparse rows, owned and borrowed.

use crate::error::same_size;
use crate::simd::set_bits;
use crate::{Error, Result};

/// A borrowed sparse matrix: row `i` has `values[starts[i]..starts[i + 1]]`, in the `columns` at
/// the same places.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CsrView<'a, T> {
    starts: &'a [usize],
    columns: &'a [u32],
    values: &'a [T],
    n_cols: usize,
}

impl<'a, T> CsrView<'a, T> {
    /// Fails unless `starts` rises from zero to the number of values, and the columns of each row
    /// rise strictly and stay below `n_cols`.
    pub fn new(
        starts: &'a [usize],
        columns: &'a [u32],
        values: &'a [T],
        n_cols: usize,
    ) -> Result<Self> {
        same_size("the number of column indices", columns.len(), values.len())?;
        let malformed = |why: String| Err(Error::Input(format!("Malformed CSR matrix: {why}.")));
        if starts.first() != Some(&0) || starts.last() != Some(&values.len()) || !starts.is_sorted()
        {
            return malformed("indptr must rise from 0 to the number of stored values".into());
        }
        for (i, span) in starts.windows(2).enumerate() {
            let row = &columns[span[0]..span[1]];
            let rising = row.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]));
            if !rising || row.last().is_some_and(|&last| last as usize >= n_cols) {
                return malformed(format!("the indices of row {i} must rise within 0..{n_cols}"));
            }
        }
        Ok(Self { starts, columns, values, n_cols })
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of columns.
    pub fn n_cols(&self) -> usize {
        self.n_cols
    }

    /// The stored values, row after row.
    pub fn values(&self) -> &'a [T] {
        self.values
    }

    /// The columns and values stored for row `i`. Panics if there is no such row.
    #[inline(always)]
    pub fn row(&self, i: usize) -> (&'a [u32], &'a [T]) {
        let span = self.starts[i]..self.starts[i + 1];
        (&self.columns[span.clone()], &self.values[span])
    }
}

/// An owned sparse matrix, laid out as [`CsrView`] describes.
#[derive(Debug, Clone, PartialEq)]
pub struct Csr<T> {
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<T>,
    n_cols: usize,
}

impl<T: Copy + Default> Csr<T> {
    /// A matrix with no rows yet.
    pub(crate) fn empty(n_cols: usize) -> Self {
        Self { starts: vec![0], columns: Vec::new(), values: Vec::new(), n_cols }
    }

    /// Removes every row, keeping the memory.
    pub(crate) fn clear(&mut self, n_cols: usize) {
        self.starts.truncate(1);
        self.columns.clear();
        self.values.clear();
        self.n_cols = n_cols;
    }

    /// Adds an entry to the row being built, to the right of its others.
    #[inline(always)]
    pub(crate) fn push(&mut self, column: usize, value: T) {
        self.columns.push(column as u32);
        self.values.push(value);
    }

    /// Adds `value(bit)` in the column `first + bit`, for each set bit of `mask`.
    #[inline(always)]
    pub(crate) fn push_masked(&mut self, first: usize, mask: u64, value: impl Fn(usize) -> T) {
        self.columns.extend(set_bits(mask).map(|bit| (first + bit) as u32));
        self.values.extend(set_bits(mask).map(value));
    }

    /// Ends the row being built.
    #[inline(always)]
    pub(crate) fn end_row(&mut self) {
        self.starts.push(self.values.len());
    }

    pub(crate) fn row_values_mut(&mut self, i: usize) -> &mut [T] {
        &mut self.values[self.starts[i]..self.starts[i + 1]]
    }

    /// The matrix, borrowed.
    #[inline(always)]
    pub fn view(&self) -> CsrView<'_, T> {
        let Self { starts, columns, values, n_cols } = self;
        CsrView { starts, columns, values, n_cols: *n_cols }
    }

    /// The row starts, columns and values.
    pub fn into_parts(self) -> (Vec<usize>, Vec<u32>, Vec<T>) {
        (self.starts, self.columns, self.values)
    }
}

impl<T: Copy + Default> CsrView<'_, T> {
    /// The transpose, by a counting sort.
    pub(crate) fn transposed(&self) -> Csr<T> {
        let mut starts = vec![0; self.n_cols + 1];
        for &column in self.columns {
            starts[column as usize] += 1;
        }
        for column in 1..starts.len() {
            starts[column] += starts[column - 1];
        }
        let mut columns = vec![0; self.values.len()];
        let mut values = vec![T::default(); self.values.len()];
        // Filling from the back turns each column's end into its start.
        for i in (0..self.n_rows()).rev() {
            let (row_columns, row_values) = self.row(i);
            for (&column, &value) in row_columns.iter().zip(row_values) {
                let place = &mut starts[column as usize];
                *place -= 1;
                (columns[*place], values[*place]) = (i as u32, value);
            }
        }
        Csr { starts, columns, values, n_cols: self.n_rows() }
    }
}
