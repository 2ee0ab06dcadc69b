//! The sparse matrix that is handed to the caller, and its parts for threads to fill.

use bytemuck::Zeroable;

use crate::{Result, memory};

/// The arrays of a CSR matrix, with a row for each document. The columns of a row ascend.
#[derive(Debug, Clone, PartialEq)]
pub struct TermMatrix<T> {
    /// Row `i` has the entries in `starts[i]..starts[i + 1]`.
    pub starts: Vec<usize>,
    /// The column of each entry.
    pub columns: Vec<u32>,
    /// The value of each entry.
    pub values: Vec<T>,
    /// The number of terms.
    pub n_cols: usize,
}

/// The columns and values of some consecutive rows.
type Part<'a, T> = (&'a mut [u32], &'a mut [T]);

impl<T: Zeroable> TermMatrix<T> {
    /// A matrix whose entries are yet to be written.
    pub(super) fn zeros(starts: Vec<usize>, n_cols: usize) -> Result<Self> {
        let len = starts[starts.len() - 1];
        let what = "The matrix of terms";
        let advice = "Keep fewer terms, or transform fewer documents at a time.";
        let columns = memory::matrix_of_zeros(len, 1, what, advice)?;
        let values = memory::matrix_of_zeros(len, 1, what, advice)?;
        Ok(Self { starts, columns, values, n_cols })
    }

    /// The entries, cut before each of some ascending rows.
    pub(super) fn split_at_rows(
        &mut self,
        ends: impl Iterator<Item = usize>,
    ) -> Result<Vec<Part<'_, T>>> {
        let mut parts = Vec::new();
        let mut columns_left = &mut self.columns[..];
        let mut values_left = &mut self.values[..];
        let mut start = 0;
        for end in ends {
            let len = self.starts[end] - self.starts[start];
            let (columns, values);
            (columns, columns_left) = columns_left.split_at_mut(len);
            (values, values_left) = values_left.split_at_mut(len);
            memory::push(&mut parts, (columns, values))?;
            start = end;
        }
        Ok(parts)
    }
}
