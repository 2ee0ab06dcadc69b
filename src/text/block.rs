//! The counts of the terms in some consecutive documents.

use crate::{Result, memory};

/// Stands for the column of a term that has none.
pub(super) const DROPPED: u32 = u32::MAX;

/// A term's number above its count, so that entries sort by term as plain integers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry(u64);

impl Entry {
    #[inline(always)]
    fn new(term: u32, count: u32) -> Self {
        Self(u64::from(term) << 32 | u64::from(count))
    }

    #[inline(always)]
    pub fn term(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn count(self) -> u32 {
        self.0 as u32
    }
}

/// Sparse rows of counts.
#[derive(Default)]
pub(crate) struct Block {
    /// The index of the first row among all the documents.
    pub(super) first_row: usize,
    pub(super) entries: Vec<Entry>,
    /// The index in `entries` at which each row ends.
    pub(super) row_ends: Vec<usize>,
}

impl Block {
    /// Gives each term its column by `column_of`, drops those with none, and sorts each row.
    /// Entries of one row that have the same column become one.
    pub(super) fn arrange(&mut self, column_of: impl Fn(u32) -> u32) {
        let entries = &mut self.entries;
        for entry in entries.iter_mut() {
            *entry = Entry::new(column_of(entry.term()), entry.count());
        }
        let mut start = 0;
        let mut len = 0;
        for end in &mut self.row_ends {
            entries[start..*end].sort_unstable();
            let mut previous = DROPPED;
            for i in start..*end {
                let entry = entries[i];
                if entry.term() == DROPPED {
                    break;
                } else if entry.term() == previous {
                    entries[len - 1].0 += u64::from(entry.count());
                } else {
                    entries[len] = entry;
                    len += 1;
                }
                previous = entry.term();
            }
            start = std::mem::replace(end, len);
        }
        entries.truncate(len);
    }
}

/// Counts the terms of one document after another.
///
/// A term's entry in the current row is found as in the sparse set of Briggs and Torczon (1993),
/// which needs no clearing between rows.
#[derive(Default)]
pub(crate) struct RowCounter {
    entries: Vec<Entry>,
    row_ends: Vec<usize>,
    row_start: usize,
    /// For each term, where in the row its entry is, if it has one. A term beyond the end of this
    /// gets an entry each time that it occurs.
    positions: Vec<u32>,
}

impl RowCounter {
    /// From now on, a row has one entry for each of the first `n_terms` terms that it holds.
    #[inline]
    pub fn track(&mut self, n_terms: usize) -> Result<()> {
        if n_terms > self.positions.len() {
            memory::resize(&mut self.positions, n_terms, 0)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn count(&mut self, term: u32) -> Result<()> {
        if let Some(position) = self.positions.get_mut(term as usize) {
            let row = &mut self.entries[self.row_start..];
            // Clamping the index spares a branch that could not be predicted.
            let index = (*position as usize).min(row.len().wrapping_sub(1));
            if let Some(entry) = row.get_mut(index).filter(|entry| entry.term() == term) {
                entry.0 += 1;
                return Ok(());
            }
            *position = row.len() as u32;
        }
        memory::push(&mut self.entries, Entry::new(term, 1))
    }

    pub fn end_row(&mut self) -> Result<()> {
        self.row_start = self.entries.len();
        memory::push(&mut self.row_ends, self.row_start)
    }

    /// The number of entries and rows since the last block.
    pub fn size(&self) -> usize {
        self.entries.len() + self.row_ends.len()
    }

    /// Takes the rows since the last block, in no more memory than they need.
    pub fn take_block(&mut self, first_row: usize) -> Result<Block> {
        let entries = memory::copy(&self.entries)?;
        let row_ends = memory::copy(&self.row_ends)?;
        self.entries.clear();
        self.row_ends.clear();
        self.row_start = 0;
        Ok(Block { first_row, entries, row_ends })
    }
}
