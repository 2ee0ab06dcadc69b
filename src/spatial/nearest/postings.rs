//! The *postings* of sparse rows: for each column, the rows that store it and their values there.
//!
//! Hashed text has a million columns and uses few, so only those in use have a list. The commonest
//! words take most of the work, and are also kept in full, to be read by vectors.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::FixedState;

use crate::data::ColumnRanks;
use crate::{Context, Csr, CsrView, Float, Result, memory};

/// A column is kept in full if one row in this many stores it. It is a heuristic, which holds the
/// copy to 32 bytes for each stored value.
const DENSE_ONE_IN: usize = 4;

pub(super) struct Postings {
    columns: ColumnRanks,
    /// A row for each column in use.
    lists: Csr<f64>,
    /// The columns that are kept in full, by their ranks.
    dense: HashMap<usize, Vec<f64>, FixedState>,
}

impl Postings {
    /// The postings of the rows of `x`, each times its `factor`.
    pub fn new<T: Float>(
        x: CsrView<T>,
        factor: impl Fn(usize) -> f64 + Sync,
        ctx: Context,
    ) -> Result<Self> {
        let n_rows = x.n_rows();
        let columns = ColumnRanks::new(x, std::iter::empty())?;
        let n_used = columns.n_used();
        let ranks = columns.of_values(x)?;
        let narrow = CsrView::new(x.starts(), &ranks, x.values(), n_used)?;
        let lists = narrow.map_transposed(ctx, |row, value| value.f64() * factor(row))?;

        let mut dense = HashMap::default();
        for rank in 0..n_used {
            let (rows, values) = lists.view().row(rank);
            if DENSE_ONE_IN * rows.len() >= n_rows {
                let mut full = memory::zeros(n_rows)?;
                rows.iter().zip(values).for_each(|(&row, &value)| full[row as usize] = value);
                dense.insert(rank, full);
            }
        }
        Ok(Self { columns, lists, dense })
    }

    /// Adds the `term` of the value that each of `rows` has in `column` to its entry of `sums`. The
    /// term of a zero must be zero.
    #[inline(always)]
    pub fn add_column(
        &self,
        column: usize,
        rows: Range<usize>,
        sums: &mut [f64],
        term: impl Fn(f64) -> f64,
    ) {
        let (rank, true) = self.columns.rank(column) else { return };
        let n_rows = self.lists.view().n_cols();
        let (listed, values) = self.lists.view().row(rank);
        if DENSE_ONE_IN * listed.len() >= n_rows {
            for (sum, &value) in sums.iter_mut().zip(&self.dense[&rank][rows.start..]) {
                *sum += term(value);
            }
            return;
        }

        let entry_of = |row: usize| listed.partition_point(|&other| (other as usize) < row);
        let has_all_rows = rows.start == 0 && rows.end >= n_rows;
        let entries =
            if has_all_rows { 0..listed.len() } else { entry_of(rows.start)..entry_of(rows.end) };
        for (&row, &value) in listed[entries.clone()].iter().zip(&values[entries]) {
            sums[row as usize - rows.start] += term(value);
        }
    }
}
