//! How the bins of the rows lie in memory.
//!
//! While the data fits in cache, each bundle has a list of words of its own. Beyond that, a fit is
//! bound by the cache lines that it fetches for the scattered rows of a node. So the words of up to
//! four bundles are interleaved, and one line serves them all. A split reads one byte of each row,
//! so the first few columns that splits use are also copied out, a byte a row.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::layout::LANES;
use crate::simd::prefetch_line;
use crate::{Context, Result, memory};

/// From this many rows on, a bundle's words and the gradients outgrow a second-level cache.
pub(super) const MIN_UNCACHED_ROWS: usize = 50_000;

/// The most bundles whose words are interleaved. Four words are half a cache line.
pub(super) const MAX_INTERLEAVED: usize = 4;

/// The most columns that are copied out, which bounds their memory by the number of rows.
const MAX_COPIED_COLUMNS: usize = 32;

/// The rows in one item of a loop that copies them.
const ROWS_PER_TASK: usize = 16_384;

const WORDS_PER_LINE: usize = 8;

/// One row's bytes in one bundle.
pub(super) type Word = [u8; LANES];

/// Every row's bins in the features of a block or a bundle, before they are stored.
pub(super) enum RowBins {
    Bytes { rows: Vec<Word>, n_lanes: usize },
    Wide(Vec<u32>),
}

/// One bundle's bins, borrowed.
#[derive(Clone, Copy)]
pub(super) enum BinsView<'a> {
    /// The word of row `i` is `words[i * stride]`.
    Bytes {
        words: &'a [Word],
        stride: usize,
        n_lanes: usize,
    },
    Wide(&'a [u32]),
}

impl BinsView<'_> {
    /// Asks for the memory of a row's bins.
    #[inline(always)]
    pub fn prefetch(self, row: usize) {
        match self {
            Self::Bytes { words, stride, .. } => prefetch_line(&words[row * stride]),
            Self::Wide(bins) => prefetch_line(&bins[row]),
        }
    }
}

/// One lane of a bundle, borrowed.
#[derive(Clone, Copy)]
pub(super) enum ColumnView<'a> {
    /// The byte of row `i` is `bytes[i * stride]`.
    Bytes {
        bytes: &'a [u8],
        stride: usize,
    },
    Wide(&'a [u32]),
}

enum Location {
    /// The bundle's first word is at `start` in the table of that number.
    Table {
        table: usize,
        start: usize,
        stride: usize,
        n_lanes: usize,
    },
    Wide(Vec<u32>),
}

pub(super) struct Storage {
    tables: Vec<Vec<Word>>,
    /// For each bundle.
    locations: Vec<Location>,
    /// For each lane of each bundle, its copy, or `None` if there was no room for one.
    copies: Vec<OnceLock<Option<Vec<u8>>>>,
    n_copies: AtomicUsize,
}

impl Storage {
    /// Stores the bins of each bundle in turn. Wide ones must come last.
    pub fn new(bundles: Vec<RowBins>, n_rows: usize, ctx: Context) -> Result<Self> {
        let mut storage = Self {
            tables: Vec::new(),
            locations: memory::with_capacity(bundles.len())?,
            copies: memory::collect((0..bundles.len() * LANES).map(|_| OnceLock::new()))?,
            n_copies: AtomicUsize::new(0),
        };
        let group_len = if n_rows >= MIN_UNCACHED_ROWS { MAX_INTERLEAVED } else { 1 };

        let mut group = Vec::new();
        for bins in bundles {
            match bins {
                RowBins::Bytes { rows, n_lanes } => group.push((rows, n_lanes)),
                RowBins::Wide(rows) => {
                    storage.add_table(std::mem::take(&mut group), ctx)?;
                    storage.locations.push(Location::Wide(rows));
                }
            }
            if group.len() == group_len {
                storage.add_table(std::mem::take(&mut group), ctx)?;
            }
        }
        storage.add_table(group, ctx)?;
        Ok(storage)
    }

    /// Interleaves the words of some bundles, each given with its number of lanes.
    fn add_table(&mut self, mut group: Vec<(Vec<Word>, usize)>, ctx: Context) -> Result<()> {
        let table = self.tables.len();
        let stride = group.len();
        let lane_counts = Vec::from_iter(group.iter().map(|&(_, n_lanes)| n_lanes));
        let (words, first) = match stride {
            0 => return Ok(()),
            1 => (group.remove(0).0, 0),
            _ => interleave(&group, ctx)?,
        };
        for (start, n_lanes) in (first..).zip(lane_counts) {
            self.locations.push(Location::Table { table, start, stride, n_lanes });
        }
        memory::push(&mut self.tables, words)
    }

    pub fn bundle(&self, bundle: usize) -> BinsView<'_> {
        match &self.locations[bundle] {
            &Location::Table { table, start, stride, n_lanes } => {
                BinsView::Bytes { words: &self.tables[table][start..], stride, n_lanes }
            }
            Location::Wide(rows) => BinsView::Wide(rows),
        }
    }

    /// One lane of a bundle of `n_rows` rows. Whether it is a copy changes only the speed.
    pub fn column(
        &self,
        bundle: usize,
        lane: usize,
        n_rows: usize,
        ctx: Context,
    ) -> ColumnView<'_> {
        let (bytes, stride) = match self.bundle(bundle) {
            BinsView::Bytes { words, stride, .. } => {
                (&words.as_flattened()[lane..], stride * LANES)
            }
            BinsView::Wide(rows) => return ColumnView::Wide(rows),
        };
        let copy = self.copies[bundle * LANES + lane].get_or_init(|| {
            let is_wanted = n_rows >= MIN_UNCACHED_ROWS
                && self.n_copies.fetch_add(1, Relaxed) < MAX_COPIED_COLUMNS;
            // If the copy fails, the caller's next loop meets the same shortage or interruption.
            is_wanted.then(|| copy_column(bytes, stride, n_rows, ctx).ok()).flatten()
        });
        match copy {
            Some(bytes) => ColumnView::Bytes { bytes, stride: 1 },
            None => ColumnView::Bytes { bytes, stride },
        }
    }
}

/// The words of the bundles, row by row, and the index of the first, which starts a cache line.
fn interleave(group: &[(Vec<Word>, usize)], ctx: Context) -> Result<(Vec<Word>, usize)> {
    let len = group.len() * group[0].0.len();
    // A table has huge pages, without which each scattered row also misses the page table's cache.
    let advice = "Use fewer rows or features.";
    let mut words: Vec<Word> =
        memory::matrix_of_zeros(len + WORDS_PER_LINE, 1, "The binned rows", advice)?;
    let first = (words.as_ptr().addr() / LANES).wrapping_neg() % WORDS_PER_LINE;
    let tasks = words[first..][..len].chunks_mut(ROWS_PER_TASK * group.len()).enumerate();
    ctx.for_each(tasks, |(task, out)| {
        for (row, out) in (task * ROWS_PER_TASK..).zip(out.chunks_exact_mut(group.len())) {
            for (out, (rows, _)) in out.iter_mut().zip(group) {
                *out = rows[row];
            }
        }
        Ok(())
    })?;
    Ok((words, first))
}

/// Every `stride`-th of the `bytes`.
fn copy_column(bytes: &[u8], stride: usize, n_rows: usize, ctx: Context) -> Result<Vec<u8>> {
    let mut column = memory::zeros(n_rows)?;
    ctx.for_each(column.chunks_mut(ROWS_PER_TASK).enumerate(), |(task, out)| {
        for (row, out) in (task * ROWS_PER_TASK..).zip(out) {
            *out = bytes[row * stride];
        }
        Ok(())
    })?;
    Ok(column)
}
