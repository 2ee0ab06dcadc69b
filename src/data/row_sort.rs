//! Puts the entries of sparse rows in the order of their columns, and adds up repeated ones.
//!
//! Most rows of text are short, and comparison sorts spend their time on mispredicted branches. So
//! each entry of a short row is ranked by counting the smaller columns, in vectors and with no
//! branch. That costs the square of the row's length, over the lanes of a vector.

use std::ops::Range;

use super::sparse::{Csr, CsrView};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Float, Result, memory};

/// Rows up to these lengths are ranked in a fixed number of vectors. Heuristics.
const SHORT_ROW: usize = 32;
const MEDIUM_ROW: usize = 128;

/// Sorting an entry takes about as long as this many multiply-adds.
const ENTRY_WORK: usize = 16;

/// A copy of `x`, whose rows may be in any order, with columns that strictly ascend. Repeats are
/// added in the order in which they are stored.
pub(super) fn sorted<T: Float>(x: CsrView<T>, ctx: Context) -> Result<Csr<T>> {
    let n_rows = x.n_rows();
    let n_entries = x.values().len();
    let mut columns: Vec<u32> = memory::zeros(n_entries)?;
    let mut values: Vec<T> = memory::zeros(n_entries)?;

    let mut rest = (columns.as_mut_slice(), values.as_mut_slice());
    let task_rows = rows_per_task(ENTRY_WORK * n_entries / n_rows.max(1));
    let tasks = chunks(n_rows, task_rows).map(|rows| {
        let len = x.entry_range(rows.clone()).len();
        let parts = rest.0.split_off_mut(..len).zip(rest.1.split_off_mut(..len));
        (rows, parts.expect("the rows cover the entries"))
    });
    let has_repeats = ctx
        .for_work(ENTRY_WORK * n_entries)
        .map(tasks, |(rows, out)| vectorized!(_simd => sort_rows(x, rows, out.0, out.1)))?;

    let mut starts = memory::collect((0..=n_rows).map(|i| x.entry_range(0..i).end))?;
    if has_repeats.contains(&true) {
        add_up_repeats(&mut starts, &mut columns, &mut values);
    }
    Ok(Csr::from_parts(starts, columns, values, x.n_cols()))
}

/// Writes some `rows` in sorted order, and returns whether any of them repeats a column.
#[inline(always)]
fn sort_rows<T: Float>(
    x: CsrView<T>,
    rows: Range<usize>,
    columns: &mut [u32],
    values: &mut [T],
) -> Result<bool> {
    let mut order = Vec::new();
    let mut has_repeats = false;
    let mut start = 0;
    for i in rows {
        let row = x.row(i);
        let len = row.0.len();
        let columns = &mut columns[start..][..len];
        let values = &mut values[start..][..len];
        start += len;

        let is_done = match len {
            _ if len <= SHORT_ROW => place_by_rank::<T, SHORT_ROW>(row, columns, values),
            _ if len <= MEDIUM_ROW => place_by_rank::<T, MEDIUM_ROW>(row, columns, values),
            _ => false,
        };
        if !is_done {
            order.clear();
            memory::extend(&mut order, row.0.iter().copied().zip(0usize..))?;
            order.sort_unstable();
            for (rank, &(column, position)) in order.iter().enumerate() {
                columns[rank] = column;
                values[rank] = row.1[position];
            }
            has_repeats |= columns.windows(2).any(|pair| pair[0] == pair[1]);
        }
    }
    Ok(has_repeats)
}

/// Writes a `row` of at most `N` entries in sorted order. Returns false if it repeats a column, and
/// what was written is then of no use.
#[inline(always)]
fn place_by_rank<T: Float, const N: usize>(
    row: (&[u32], &[T]),
    columns: &mut [u32],
    values: &mut [T],
) -> bool {
    let len = row.0.len();
    let mut keys = [0; N];
    keys[..len].copy_from_slice(row.0);
    let mut ranks = [0u32; N];
    for &column in row.0 {
        for (rank, &key) in ranks.iter_mut().zip(&keys) {
            *rank += u32::from(column < key);
        }
    }

    // Equal columns share the lower rank, and so lower the total.
    let mut total = 0;
    for ((&rank, &column), &value) in ranks.iter().zip(row.0).zip(row.1) {
        columns[rank as usize] = column;
        values[rank as usize] = value;
        total += rank as usize;
    }
    2 * total + len == len * len
}

/// Merges the neighbouring entries of a row that have the same column.
fn add_up_repeats<T: Float>(starts: &mut [usize], columns: &mut Vec<u32>, values: &mut Vec<T>) {
    let mut len = 0;
    let mut start = 0;
    for end in &mut starts[1..] {
        for entry in start..*end {
            if entry > start && columns[entry] == columns[len - 1] {
                values[len - 1] = values[len - 1] + values[entry];
            } else {
                columns[len] = columns[entry];
                values[len] = values[entry];
                len += 1;
            }
        }
        start = std::mem::replace(end, len);
    }
    columns.truncate(len);
    values.truncate(len);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::{Matrix, testing};

    #[test]
    fn rows_of_every_length_match_their_dense_sums() {
        let rng = &mut Rng::new(0);
        for n_cols in [40, 3000] {
            let mut dense = Matrix::from_fn(200, n_cols, |_, _| 0.0);
            let mut x = Csr::empty(n_cols);
            for i in 0..200 {
                for _ in 0..i {
                    let column = rng.below(n_cols);
                    let value = 1.0 + rng.uniform();
                    dense.row_mut(i)[column] += value;
                    x.push(column, value);
                }
                x.end_row();
            }
            assert_eq!(sorted(x.view(), Context::with_exactly(2)).unwrap(), testing::csr(&dense));
        }
    }
}
