//! Ranks eight short columns at once, for tables that are much wider than they are long.
//!
//! A value is rounded, and makes one 32-bit word with its row. A sorting network orders the words
//! of all the columns together. Rounding keeps the order, so only values that have become equal are
//! then sorted exactly.

use super::ranking::{Ranking, max_fitting_values, ordered_bits};
use crate::simd::sort::{BLOCK, KeyRow, LANES, sort_lanes};
use crate::{Float, Result, memory};

/// The longest column that is ranked here. Longer ones leave fewer bits for the value, and are
/// hashed if they have many ties.
pub(super) const MAX_SHORT_ROWS: usize = 1024;

/// The words of up to eight columns, in order.
pub(super) struct SortedColumns {
    words: Vec<KeyRow>,
    row_bits: u32,
}

impl SortedColumns {
    /// Sorts `columns` of `n_rows` each.
    pub fn new<T: Float>(columns: &[Vec<T>], n_rows: usize) -> Result<Self> {
        let row_bits = n_rows.next_power_of_two().ilog2();
        let mut words = memory::filled(KeyRow::PADDING, n_rows.next_multiple_of(BLOCK))?;
        for (lane, values) in (0..LANES).zip(columns) {
            // Values are measured from one of them, so that a common offset takes no bits.
            let origin = values.iter().map(|value| value.f64()).find(|value| !value.is_nan());
            let origin = origin.unwrap_or(0.0);
            for ((words, value), row) in words.iter_mut().zip(values).zip(0..) {
                let key = rounded_key((value.f64() - origin) as f32);
                words.0[lane] = key >> row_bits << row_bits | row;
            }
        }
        sort_lanes(&mut words);
        words.truncate(n_rows);
        Ok(Self { words, row_bits })
    }

    /// The ranking of the column in a `lane`, which has these `values`. The distinct ones are kept
    /// if they and the ranks fit in `max_bytes`.
    pub fn ranking<T: Float>(
        &self,
        lane: usize,
        values: &[T],
        max_bytes: usize,
    ) -> Result<Ranking> {
        let word = |words: &KeyRow| words.0[lane % LANES];
        let row = |words: &KeyRow| word(words) as usize & ((1 << self.row_bits) - 1);
        let mut ranks = memory::zeros(values.len())?;
        let mut n_ranks = 0;
        let mut run_entries = Vec::new();

        for run in self.words.chunk_by(|a, b| (word(a) ^ word(b)) >> self.row_bits == 0) {
            if let [only] = run {
                ranks[row(only)] = n_ranks;
                n_ranks += 1;
                continue;
            }
            run_entries.clear();
            let entries = run.iter().map(row).map(|row| (ordered_bits(values[row].f64()), row));
            memory::extend(&mut run_entries, entries)?;
            run_entries.sort_unstable_by_key(|&(bits, _)| bits);
            for ties in run_entries.chunk_by(|(a, _), (b, _)| a == b) {
                ties.iter().for_each(|&(_, row)| ranks[row] = n_ranks);
                n_ranks += 1;
            }
        }

        let has_nan = self.words.last().is_some_and(|last| values[row(last)].f64().is_nan());
        let n_distinct = n_ranks - u32::from(has_nan);
        let mut distinct = Vec::new();
        if n_distinct as usize <= max_fitting_values(values.len(), max_bytes) {
            distinct = memory::zeros(n_ranks as usize)?;
            ranks
                .iter()
                .zip(values)
                .for_each(|(&rank, value)| distinct[rank as usize] = value.f64());
            distinct.truncate(n_distinct as usize);
        }
        Ok(Ranking { ranks, n_distinct, distinct })
    }
}

/// Bits that order as the values do, with both zeros equal, and NaN far above infinity.
#[inline(always)]
fn rounded_key(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits();
    let key = bits ^ ((bits as i32 >> 31) as u32 | 1 << 31);
    if value.is_nan() { u32::MAX } else { key }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;
    use crate::testing::{Hazard, table};

    #[test]
    fn equals_the_ranking_of_each_column_alone() -> Result<()> {
        for (hazard, n_rows) in Hazard::ALL.into_iter().flat_map(|h| [(h, 11), (h, 1024)]) {
            let x = table(hazard, n_rows, 5, 0);
            let column = |column| x.view().rows().map(|row| row[column]).collect();
            let mut columns: Vec<Vec<f64>> = (0..5).map(column).collect();
            columns[0][..6].copy_from_slice(&[f64::NAN, 0.0, -0.0, 1e-300, f64::MAX, -f64::NAN]);
            columns[1][..2].copy_from_slice(&[f64::MIN, f64::MAX]);
            columns[2].fill(f64::NAN);

            let sorted = SortedColumns::new(&columns, n_rows)?;
            for (lane, values) in columns.iter().enumerate() {
                let found = sorted.ranking(lane, values, usize::MAX)?;
                let expected = Ranking::new(values, usize::MAX, Context::default())?;
                assert_eq!(found.ranks, expected.ranks, "{hazard:?}");
                assert_eq!(found.n_distinct, expected.n_distinct);
                assert_eq!(found.distinct, expected.distinct);
            }
        }
        Ok(())
    }
}
