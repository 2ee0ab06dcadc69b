//! Ranks eight short columns at once, for tables that are much wider than they are long.
//!
//! A value is rounded, and makes one 32-bit word with its row. A sorting network orders the words
//! of all the columns together. Rounding keeps the order, so only values that have become equal are
//! then sorted exactly.

use super::ranking::{Ranking, ordered_bits, write_ranks};
use crate::simd::sort::{BLOCK, KeyRow, LANES, sort_lanes};
use crate::{Float, Result, memory};

/// The longest column that is ranked here. Longer ones leave fewer bits for the value, and are
/// hashed if they have many ties.
pub(super) const MAX_SHORT_ROWS: usize = 1024;

/// The words of up to eight columns, in order.
pub(super) struct SortedColumns {
    words: Vec<KeyRow>,
    row_bits: u32,
    /// Scratch for one column's exact values and their rows.
    entries: Vec<(u64, u32)>,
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
        Ok(Self { words, row_bits, entries: Vec::new() })
    }

    /// The ranking of the column in a `lane`, which has these `values`. The distinct ones are not
    /// kept, since a node of so few samples soon finds a row that has one.
    pub fn ranking<T: Float>(&mut self, lane: usize, values: &[T]) -> Result<Ranking> {
        let Self { words, row_bits, entries } = self;
        let word = |words: &KeyRow| words.0[lane % LANES];
        let entry = |words: &KeyRow| {
            let row = word(words) & ((1 << *row_bits) - 1);
            (ordered_bits(values[row as usize].f64()), row)
        };
        entries.clear();
        memory::extend(entries, words.iter().map(entry))?;

        // Each entry that is out of order lies in a run of equal keys, which is then sorted.
        let key = |words: &KeyRow| word(words) >> *row_bits;
        let mut next = 1;
        while next < entries.len() {
            if entries[next].0 < entries[next - 1].0 {
                let own = key(&words[next]);
                let start = words.partition_point(|words| key(words) < own);
                next = words.partition_point(|words| key(words) <= own);
                entries[start..next].sort_unstable_by_key(|&(bits, _)| bits);
            }
            next += 1;
        }

        let mut ranks = memory::filled(0, values.len())?;
        let n_distinct = write_ranks(entries, &mut ranks);
        Ok(Ranking { ranks, n_distinct, distinct: Vec::new() })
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

            let mut sorted = SortedColumns::new(&columns, n_rows)?;
            for (lane, values) in columns.iter().enumerate() {
                let found = sorted.ranking(lane, values)?;
                let expected = Ranking::new(values, usize::MAX, Context::default())?;
                assert_eq!(found.ranks, expected.ranks, "{hazard:?}");
                assert_eq!(found.n_distinct, expected.n_distinct);
            }
        }
        Ok(())
    }
}
