//! How a fit divides a dense table: into strips of columns, and each of those into chunks of rows.
//!
//! The statistics of a strip stay in the cache however wide the table is, and a table of few rows
//! still has work for every thread.

use std::ops::Range;

use crate::data::moment_chunks;
use crate::parallel::chunks;
use crate::preprocessing::block::{MAX_TILE_COLUMNS, NARROW, Numbers};
use crate::{Context, Result};

/// Roughly what the statistics of a column cost to finish or to merge, in multiply-adds.
pub(super) const COLUMN_WORK: usize = 16;

/// Fewer rows take tens of microseconds one by one, and are spared the rounding of merges.
const MIN_ROWS_TO_JOIN: usize = 4096;

/// Some columns of a table, which one tile spans.
pub(super) struct Strip {
    pub columns: Range<usize>,
    n_rows: usize,
}

impl Strip {
    /// The rows that are summarised separately, and then merged in order.
    pub fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
        moment_chunks(self.n_rows, self.columns.len())
    }

    /// The values that are taken as one row, which for a long, narrow strip are those of several.
    pub fn run_len(&self) -> usize {
        let width = self.columns.len();
        if width < NARROW && self.n_rows >= MIN_ROWS_TO_JOIN { NARROW * width } else { width }
    }
}

/// Calls `summarize` on each strip of `x` with the next of the `outs`, which are the places for
/// the statistics of [`MAX_TILE_COLUMNS`] columns each.
pub(super) fn for_each<O: Send>(
    x: &Numbers,
    outs: impl ExactSizeIterator<Item = O> + Send,
    ctx: Context,
    summarize: impl Fn(Strip, O, Context) -> Result<()> + Sync,
) -> Result<()> {
    let n_rows = x.grid.n_rows;
    let ctx = ctx.for_work((n_rows + COLUMN_WORK) * x.grid.n_cols);
    let inner = ctx.shared_by(outs.len());
    ctx.for_each(chunks(x.grid.n_cols, MAX_TILE_COLUMNS).zip(outs), |(columns, out)| {
        summarize(Strip { columns, n_rows }, out, inner)
    })
}
