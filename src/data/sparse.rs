//! Compressed sparse rows, owned and borrowed.

use std::ops::Range;

use crate::error::same_size;
use crate::simd::{set_bits, vectorized};
use crate::{Error, Result, memory};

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
        Self::check_starts(starts, columns, values)?;
        // Some rows at a time, which stay in cache from one scan to the next.
        const ROWS: usize = 512;
        for first in (0..starts.len() - 1).step_by(ROWS) {
            let starts = &starts[first..starts.len().min(first + ROWS + 1)];
            if !is_ordered(starts, columns, n_cols) {
                let i = first
                    + starts.windows(2).take_while(|row| is_ordered(row, columns, n_cols)).count();
                return malformed(format!("the indices of row {i} must rise within 0..{n_cols}"));
            }
        }
        Ok(Self { starts, columns, values, n_cols })
    }

    /// As [`new`](Self::new), where a row's columns may be in any order, and repeated. Such a view
    /// suits only a function that says so.
    pub fn in_any_order(
        starts: &'a [usize],
        columns: &'a [u32],
        values: &'a [T],
        n_cols: usize,
    ) -> Result<Self> {
        Self::check_starts(starts, columns, values)?;
        match vectorized!(_simd => columns.iter().fold(0, |most, &column| most.max(column))) {
            most if most as usize >= n_cols => {
                malformed(format!("the indices must be within 0..{n_cols}"))
            }
            _ => Ok(Self { starts, columns, values, n_cols }),
        }
    }

    fn check_starts(starts: &[usize], columns: &[u32], values: &[T]) -> Result<()> {
        same_size("the number of column indices", columns.len(), values.len())?;
        if starts.first() != Some(&0) || starts.last() != Some(&values.len()) || !starts.is_sorted()
        {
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

    /// The places of the values of some rows.
    #[inline(always)]
    pub(crate) fn span(&self, rows: Range<usize>) -> Range<usize> {
        self.starts[rows.start]..self.starts[rows.end]
    }

    /// The columns and values stored for row `i`. Panics if there is no such row.
    #[inline(always)]
    pub fn row(&self, i: usize) -> (&'a [u32], &'a [T]) {
        let span = self.starts[i]..self.starts[i + 1];
        (&self.columns[span.clone()], &self.values[span])
    }
}

fn malformed<T>(why: String) -> Result<T> {
    Err(Error::Input(format!("Malformed CSR matrix: {why}.")))
}

/// Whether the columns of some rows are below `n_cols`, and fail to rise only where a row starts.
/// Counting those places has no branch for each row, which for short rows would be most of the time.
fn is_ordered(starts: &[usize], columns: &[u32], n_cols: usize) -> bool {
    let first = starts[0];
    let end = starts[starts.len() - 1];
    if first == end {
        return true;
    }
    vectorized!(_simd => {
        let pairs = columns[first..end].iter().zip(&columns[first + 1..end]);
        let (falls, greatest) = pairs.fold((0u32, columns[first]), |(falls, greatest), (&a, &b)| {
            (falls.wrapping_add(u32::from(a >= b)), greatest.max(b))
        });
        let inner = starts.windows(2).filter(|row| first < row[0] && row[0] < row[1]);
        let allowed = inner.filter(|row| columns[row[0] - 1] >= columns[row[0]]).count();
        falls as usize == allowed && (greatest as usize) < n_cols
    })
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

    /// Adds one of `values` in each of `columns`.
    #[inline(always)]
    pub(crate) fn push_all(&mut self, columns: &[u32], values: impl Iterator<Item = T>) {
        self.reserve(columns.len());
        self.columns.extend_from_slice(columns);
        self.values.extend(values);
    }

    /// Adds `value(bit)` in the column `first + bit`, for each set bit of `mask`.
    #[inline(always)]
    pub(crate) fn push_masked(&mut self, first: usize, mask: u64, value: impl Fn(usize) -> T) {
        self.reserve(64);
        self.columns.extend(set_bits(mask).map(|bit| (first + bit) as u32));
        self.values.extend(set_bits(mask).map(value));
    }

    /// Ends the row being built.
    #[inline(always)]
    pub(crate) fn end_row(&mut self) {
        memory::or_unwind(memory::push(&mut self.starts, self.values.len()));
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
        let mut starts = memory::or_unwind(memory::zeros::<usize>(self.n_cols + 1));
        for &column in self.columns {
            starts[column as usize] += 1;
        }
        for column in 1..starts.len() {
            starts[column] += starts[column - 1];
        }
        let mut columns = memory::or_unwind(memory::zeros(self.values.len()));
        let mut values = memory::or_unwind(memory::filled(T::default(), self.values.len()));
        // Filling from the back turns each column's end into its start.
        for i in (0..self.n_rows()).rev() {
            let (row_columns, row_values) = self.row(i);
            for (&column, &value) in row_columns.iter().zip(row_values) {
                let place = &mut starts[column as usize];
                *place -= 1;
                columns[*place] = i as u32;
                values[*place] = value;
            }
        }
        Csr { starts, columns, values, n_cols: self.n_rows() }
    }
}
