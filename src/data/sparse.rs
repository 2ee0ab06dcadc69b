//! Sparse matrices in compressed sparse row (CSR) form, owned and borrowed.

use std::ops::Range;

use crate::error::require_size;
use crate::simd::{set_bits, vectorized};
use crate::{Context, Error, Float, Result, memory};

/// The rows that are validated together. The value is a heuristic: their indices should stay in
/// cache from one scan to the next.
const VALIDATED_ROWS: usize = 512;

/// A borrowed CSR matrix.
///
/// Row `i` has the entries in `starts[i]..starts[i + 1]` of `columns` and `values`. SciPy calls
/// these three arrays `indptr`, `indices` and `data`. The columns of each row strictly ascend.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CsrView<'a, T> {
    starts: &'a [usize],
    columns: &'a [u32],
    values: &'a [T],
    n_cols: usize,
}

impl<'a, T> CsrView<'a, T> {
    /// Fails unless `starts` ascends from zero to the number of values, and the columns of each row
    /// strictly ascend and stay below `n_cols`.
    pub fn new(
        starts: &'a [usize],
        columns: &'a [u32],
        values: &'a [T],
        n_cols: usize,
    ) -> Result<Self> {
        Self::check_starts(starts, columns, values)?;
        let is_valid = |starts: &[usize]| has_valid_columns(starts, columns, n_cols);
        for first in (0..starts.len() - 1).step_by(VALIDATED_ROWS) {
            let starts = &starts[first..starts.len().min(first + VALIDATED_ROWS + 1)];
            if !is_valid(starts) {
                let row = first + starts.windows(2).take_while(|row| is_valid(row)).count();
                return malformed(format!("the indices of row {row} must rise within 0..{n_cols}"));
            }
        }
        Ok(Self { starts, columns, values, n_cols })
    }

    /// As [`new`](Self::new), where a row's columns may be in any order, and repeated.
    ///
    /// That breaks the invariant of this type, so the view must stay inside an `UnsortedData`.
    pub(super) fn unsorted(
        starts: &'a [usize],
        columns: &'a [u32],
        values: &'a [T],
        n_cols: usize,
    ) -> Result<Self> {
        Self::check_starts(starts, columns, values)?;
        let max_column = vectorized!(_simd => columns.iter().copied().fold(0, u32::max));
        if max_column as usize >= n_cols {
            return malformed(format!("the indices must be within 0..{n_cols}"));
        }
        Ok(Self { starts, columns, values, n_cols })
    }

    fn check_starts(starts: &[usize], columns: &[u32], values: &[T]) -> Result<()> {
        require_size("the number of column indices", columns.len(), values.len())?;
        let covers_values = starts.first() == Some(&0) && starts.last() == Some(&values.len());
        if !covers_values || !starts.is_sorted() {
            return malformed("indptr must rise from 0 to the number of stored values".into());
        }
        Ok(())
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

    /// The column of each stored value.
    pub(crate) fn columns(&self) -> &'a [u32] {
        self.columns
    }

    /// Where each row starts among the stored values, and where the last ends.
    pub(crate) fn starts(&self) -> &'a [usize] {
        self.starts
    }

    /// The indices in [`values`](Self::values) of the entries of a range of rows.
    #[inline(always)]
    pub(crate) fn entry_range(&self, rows: Range<usize>) -> Range<usize> {
        self.starts[rows.start]..self.starts[rows.end]
    }

    /// The columns and values stored for row `i`. Panics if there is no such row.
    #[inline(always)]
    pub fn row(&self, i: usize) -> (&'a [u32], &'a [T]) {
        let entries = self.entry_range(i..i + 1);
        (&self.columns[entries.clone()], &self.values[entries])
    }
}

fn malformed<T>(why: String) -> Result<T> {
    Err(Error::Input(format!("Malformed CSR matrix: {why}.")))
}

/// Whether the columns of the rows that `starts` delimits strictly ascend and are below `n_cols`.
fn has_valid_columns(starts: &[usize], columns: &[u32], n_cols: usize) -> bool {
    vectorized!(_simd => has_valid_columns_kernel(starts, columns, n_cols))
}

/// A loop for each row would spend most of its time on branches if the rows are short. So this
/// counts the descents in the whole run of columns, and checks that all are at the start of a row.
#[inline(always)]
fn has_valid_columns_kernel(starts: &[usize], columns: &[u32], n_cols: usize) -> bool {
    let first = starts[0];
    let end = starts[starts.len() - 1];
    if first == end {
        return true;
    }

    let mut n_descents = 0u32;
    let mut max_column = columns[first];
    for (&previous, &column) in columns[first..end].iter().zip(&columns[first + 1..end]) {
        n_descents = n_descents.wrapping_add(u32::from(previous >= column));
        max_column = max_column.max(column);
    }

    let later_rows = starts.windows(2).filter(|row| first < row[0] && row[0] < row[1]);
    let n_allowed = later_rows.filter(|row| columns[row[0] - 1] >= columns[row[0]]).count();
    n_descents as usize == n_allowed && (max_column as usize) < n_cols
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
    /// The inverse of [`into_parts`](Self::into_parts). The parts are trusted to be well formed.
    pub(crate) fn from_parts(
        starts: Vec<usize>,
        columns: Vec<u32>,
        values: Vec<T>,
        n_cols: usize,
    ) -> Self {
        Self { starts, columns, values, n_cols }
    }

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

    /// Makes room for `additional` entries.
    #[inline(always)]
    fn reserve(&mut self, additional: usize) {
        memory::or_unwind(memory::reserve(&mut self.columns, additional));
        memory::or_unwind(memory::reserve(&mut self.values, additional));
    }

    /// Adds an entry to the row being built, to the right of its others.
    #[inline(always)]
    pub(crate) fn push(&mut self, column: usize, value: T) {
        self.reserve(1);
        self.columns.push(column as u32);
        self.values.push(value);
    }

    /// Adds entries to the row being built. There must be one of `values` for each of `columns`.
    #[inline(always)]
    pub(crate) fn push_all(&mut self, columns: &[u32], values: impl Iterator<Item = T>) {
        self.reserve(columns.len());
        self.columns.extend_from_slice(columns);
        self.values.extend(values);
    }

    /// Adds `value(bit)` in the column `first + bit`, for each set bit of `mask`.
    #[inline(always)]
    pub(crate) fn push_masked(&mut self, first: usize, mask: u64, value: impl Fn(usize) -> T) {
        self.reserve(u64::BITS as usize);
        self.columns.extend(set_bits(mask).map(|bit| (first + bit) as u32));
        self.values.extend(set_bits(mask).map(value));
    }

    /// Ends the row being built.
    #[inline(always)]
    pub(crate) fn end_row(&mut self) {
        memory::or_unwind(memory::push(&mut self.starts, self.values.len()));
    }

    /// The stored values of row `i`.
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

impl<T: Float> CsrView<'_, T> {
    /// The transpose, on the calling thread.
    pub(crate) fn transposed(&self) -> Csr<T> {
        memory::or_unwind(self.transposed_in_parallel(Context::with_exactly(1)))
    }

    /// The transpose.
    pub(crate) fn transposed_in_parallel(&self, ctx: Context) -> Result<Csr<T>> {
        self.map_transposed(ctx, |_, value| value)
    }

    /// The transpose of the matrix whose entries are `map(row, value)`, by a counting sort.
    pub(crate) fn map_transposed<U: Float>(
        &self,
        ctx: Context,
        map: impl Fn(usize, T) -> U + Sync,
    ) -> Result<Csr<U>> {
        let Self { starts, values, .. } = *self;
        let map = &map;
        let entries_from = |first: usize| {
            let mut row = starts.partition_point(|&start| start <= first) - 1;
            (first..).zip(&values[first..]).map(move |(entry, &value)| {
                while starts[row + 1] <= entry {
                    row += 1;
                }
                (row as u32, map(row, value))
            })
        };

        let mut columns = memory::zeros(values.len())?;
        let mut values = memory::zeros(values.len())?;
        let outputs = (&mut columns[..], &mut values[..]);
        let starts = ctx.counting_sort(self.columns, self.n_cols, entries_from, outputs)?;
        Ok(Csr { starts, columns, values, n_cols: self.n_rows() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::testing::{Hazard, csr, table};

    #[test]
    fn validation_agrees_with_a_check_of_each_row() {
        let mut rng = Rng::new(0);
        let matrix = csr::<f64>(&table(Hazard::Ties, VALIDATED_ROWS + 30, 3, 0));
        let (starts, columns, values) = matrix.into_parts();
        for _ in 0..100 {
            let mut columns = columns.clone();
            columns[rng.below(values.len())] = rng.below(4) as u32;
            let first_invalid = starts.windows(2).position(|row| {
                let row = &columns[row[0]..row[1]];
                !row.is_sorted_by(|a, b| a < b) || row.contains(&3)
            });
            match (CsrView::new(&starts, &columns, &values, 3), first_invalid) {
                (Err(error), Some(i)) => assert!(error.to_string().contains(&format!("row {i} "))),
                (found, expected) => assert!(found.is_ok() && expected.is_none()),
            }
        }
    }

    #[test]
    fn the_transpose_is_that_of_the_dense_matrix() {
        let dense = table(Hazard::Ties, 19, 7, 0);
        assert_eq!(csr::<f32>(&dense).view().transposed(), csr(&dense.view().transposed()));

        let dense = table(Hazard::Ties, 50_001, 3, 0);
        let found = csr::<f32>(&dense).view().transposed_in_parallel(Context::with_exactly(3));
        assert_eq!(found.unwrap(), csr(&dense.view().transposed()));
    }
}
