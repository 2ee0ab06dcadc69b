//! The columns that sparse rows use, and the *rank* of each: the number of used columns before it.
//!
//! Hashed text has a million columns and uses few, so algorithms number those again by their ranks.
//! A bit vector with a running count finds a rank in O(1) (Jacobson, 1989), and takes two bits for
//! each column.

use crate::simd::{set_bits, vectorized};
use crate::{CsrView, Result, memory};

const WORD_BITS: usize = u64::BITS as usize;

pub(crate) struct ColumnRanks {
    words: Vec<Word>,
    n_used: usize,
}

/// A run of columns.
#[derive(Clone, Copy, Default)]
struct Word {
    /// A bit for each that is used.
    bits: u64,
    /// The number of used columns before the run.
    n_before: usize,
}

impl ColumnRanks {
    /// The columns in which `x` stores a value, and some `others`.
    pub fn new<T>(x: CsrView<T>, others: impl Iterator<Item = usize>) -> Result<Self> {
        let mut words = memory::filled(Word::default(), x.n_cols().div_ceil(WORD_BITS))?;
        let stored = x.columns().iter().map(|&column| column as usize);
        stored.chain(others).for_each(|j| words[j / WORD_BITS].bits |= 1 << (j % WORD_BITS));

        let mut n_used = 0;
        for word in &mut words {
            word.n_before = n_used;
            n_used += word.bits.count_ones() as usize;
        }
        Ok(Self { words, n_used })
    }

    pub fn n_used(&self) -> usize {
        self.n_used
    }

    /// The rank of any `column`, and whether it is used itself.
    #[inline(always)]
    pub fn rank(&self, column: usize) -> (usize, bool) {
        let Word { bits, n_before } = self.words[column / WORD_BITS];
        let bit = 1 << (column % WORD_BITS);
        (n_before + (bits & (bit - 1)).count_ones() as usize, bits & bit != 0)
    }

    /// The used columns, in ascending order.
    pub fn indices(&self) -> Result<Vec<u32>> {
        let mut indices = memory::with_capacity(self.n_used)?;
        for (index, word) in self.words.iter().enumerate() {
            indices.extend(set_bits(word.bits).map(|bit| (index * WORD_BITS + bit) as u32));
        }
        Ok(indices)
    }

    /// For each value that `x` stores, the rank of its column.
    pub fn of_values<T>(&self, x: CsrView<T>) -> Result<Vec<u32>> {
        let mut ranks = memory::zeros(x.columns().len())?;
        vectorized!(_simd => self.write_ranks(x.columns(), &mut ranks));
        Ok(ranks)
    }

    /// It is compiled for the processor's own instruction to count bits.
    #[inline(always)]
    fn write_ranks(&self, columns: &[u32], ranks: &mut [u32]) {
        for (rank, &column) in ranks.iter_mut().zip(columns) {
            *rank = self.rank(column as usize).0 as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_counts_the_used_columns_before_it() {
        let x = CsrView::new(&[0, 3, 5], &[3, 64, 199, 3, 63], &[1.0; 5], 200).unwrap();
        let ranks = ColumnRanks::new(x, [130].into_iter()).unwrap();
        let used = [3, 63, 64, 130, 199];

        assert_eq!(ranks.indices().unwrap(), used);
        assert_eq!(ranks.of_values(x).unwrap(), [0, 2, 4, 0, 1]);
        for column in 0..200 {
            let n_before = used.iter().filter(|&&other| other < column).count();
            assert_eq!(ranks.rank(column as usize), (n_before, used.contains(&column)));
        }
    }
}
