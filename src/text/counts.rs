//! The counts of known terms in documents, and the matrix that is made of them.

use bytemuck::Zeroable;

use super::analyzer::{Analyzer, Scratch};
use super::block::{Block, Entry, RowCounter};
use super::matrix::TermMatrix;
use super::texts::Texts;
use super::vocabulary::{Keys, Vocabulary};
use super::weighting::Weighting;
use crate::error::require_size;
use crate::{Context, Float, Result, memory};

/// The work on one entry, in the units of `Context::for_work`. It is a rough estimate.
pub(super) const WORK_PER_ENTRY: usize = 16;

/// From this many entries, the blocks' pages are given back as the matrix is written. It is a
/// heuristic: fewer take under 32 MiB, which is not worth a system call for each block.
const MIN_ENTRIES_TO_RELEASE: usize = 1 << 22;

/// How often each term occurs in each document.
pub struct Counts {
    /// In the order of the documents, and arranged by column.
    pub(super) blocks: Vec<Block>,
    pub(super) n_cols: usize,
    /// The number of documents that hold each term, if that has been counted.
    pub(super) document_frequencies: Option<Vec<u64>>,
}

impl Counts {
    /// The counts of `n_cols` terms in no documents yet.
    pub fn new(n_cols: usize) -> Self {
        Self { blocks: Vec::new(), n_cols, document_frequencies: None }
    }

    /// The counts in blocks whose terms are numbered by their columns.
    pub(crate) fn from_blocks(mut blocks: Vec<Block>, n_cols: usize, ctx: Context) -> Result<Self> {
        let ctx = ctx.for_work(n_entries(&blocks) * WORK_PER_ENTRY);
        ctx.for_each(blocks.iter_mut(), |block| {
            block.arrange(|term| term);
            Ok(())
        })?;
        Ok(Self { blocks, ..Self::new(n_cols) })
    }

    /// Adds a row for each document. Terms that are not in the `vocabulary` are ignored.
    pub fn add(
        &mut self,
        analyzer: &Analyzer,
        vocabulary: &Vocabulary,
        documents: &Texts,
        ctx: Context,
    ) -> Result<()> {
        require_size("the size of the vocabulary", vocabulary.len(), self.n_cols)?;
        let n_before = self.n_rows();
        // For a little text, sorting out repeated terms costs less than an array as long as the
        // vocabulary does.
        let n_tracked = if documents.work() > vocabulary.len() { vocabulary.len() } else { 0 };
        let blocks = ctx.for_work(documents.work()).map_with(
            documents.tasks().into_iter(),
            <(Scratch, Keys, RowCounter)>::default,
            |(scratch, keys, counter), rows| {
                counter.track(n_tracked)?;
                for row in rows.clone() {
                    analyzer.for_each_group(documents.get(row), scratch, ctx, |text, spans| {
                        vocabulary.find_all(text, spans, keys, |term| counter.count(term))
                    })?;
                    counter.end_row()?;
                }
                let mut block = counter.take_block(n_before + rows.start)?;
                block.arrange(|term| term);
                Ok(block)
            },
        )?;
        self.document_frequencies = None;
        memory::extend(&mut self.blocks, blocks)
    }

    /// The number of documents.
    pub fn n_rows(&self) -> usize {
        self.blocks.iter().map(|block| block.row_ends.len()).sum()
    }

    /// The number of pairs of a document and a term that it holds.
    pub fn n_entries(&self) -> usize {
        n_entries(&self.blocks)
    }

    /// For each term, the number of documents that hold it.
    pub fn document_frequencies(&self, ctx: Context) -> Result<Vec<u64>> {
        if let Some(known) = &self.document_frequencies {
            return memory::copy(known);
        }
        let mut frequencies: Vec<u64> = memory::zeros(self.n_cols)?;
        for block in &self.blocks {
            ctx.check_interrupt()?;
            block.entries.iter().for_each(|entry| frequencies[entry.term() as usize] += 1);
        }
        Ok(frequencies)
    }

    /// The matrix of counts, or of ones if `binary`.
    pub fn into_matrix(self, binary: bool, ctx: Context) -> Result<TermMatrix<i64>> {
        self.write(ctx, |_, entries, _, values| {
            for (value, entry) in values.iter_mut().zip(entries) {
                *value = if binary { 1 } else { i64::from(entry.count()) };
            }
            Ok(())
        })
    }

    /// The matrix of TF-IDF weights of the counts, or of ones if `binary`.
    pub fn into_weights<T: Float>(
        self,
        binary: bool,
        weighting: &Weighting<T>,
        ctx: Context,
    ) -> Result<TermMatrix<T>> {
        weighting.check(self.n_cols)?;
        self.write(ctx, |row, entries, columns, values| {
            row.clear();
            let count = |entry: &Entry| if binary { 1.0 } else { f64::from(entry.count()) };
            memory::extend(row, entries.iter().map(count))?;
            weighting.apply(columns, row, values)
        })
    }

    /// Makes the matrix, and frees each block once it is copied. `fill` takes a thread's scratch,
    /// and a row's entries and columns, and writes the row's values.
    fn write<T: Zeroable + Send>(
        self,
        ctx: Context,
        fill: impl Fn(&mut Vec<f64>, &[Entry], &[u32], &mut [T]) -> Result<()> + Sync,
    ) -> Result<TermMatrix<T>> {
        let len = self.n_entries();
        let mut starts = memory::with_capacity(self.n_rows() + 1)?;
        starts.push(0);
        for block in &self.blocks {
            let offset = starts[starts.len() - 1];
            starts.extend(block.row_ends.iter().map(|end| offset + end));
        }
        let mut matrix = TermMatrix::zeros(starts, self.n_cols)?;
        let ends = self.blocks.iter().map(|block| block.first_row + block.row_ends.len());
        let parts = matrix.split_at_rows(ends)?;
        // An allocator gives memory back from the top of its heap, so the newest blocks go first.
        let tasks = self.blocks.into_iter().zip(parts).rev();

        let ctx = ctx.for_work(len * WORK_PER_ENTRY);
        ctx.for_each_with(tasks, Vec::new, |scratch, (block, (columns, values))| {
            for (column, entry) in columns.iter_mut().zip(&block.entries) {
                *column = entry.term();
            }
            let mut start = 0;
            for &end in &block.row_ends {
                let entries = &block.entries[start..end];
                fill(scratch, entries, &columns[start..end], &mut values[start..end])?;
                start = end;
            }
            if len >= MIN_ENTRIES_TO_RELEASE {
                memory::release(block.entries);
            }
            Ok(())
        })?;
        Ok(matrix)
    }
}

pub(super) fn n_entries(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.entries.len()).sum()
}
