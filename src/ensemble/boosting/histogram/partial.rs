//! One thread's part of a node's histogram, summed a tile of rows at a time.
//!
//! If the data does not fit in cache, a tile's scattered rows are first gathered, and the memory of
//! the rows that come next is asked for while these are summed. On a million rows that takes about
//! 10 ns for a row of 28 features, against 14 ns without the gather and 45 ns with neither.

use super::accumulate::{NodeRows, ROWS_PER_RUN, accumulate, accumulate_gathered};
use super::binned::BinnedData;
use super::binning::MAX_BYTE_BINS;
use super::fixed_point::Sums;
use super::layout::BinRow;
use super::storage::{BinsView, MAX_INTERLEAVED, MIN_UNCACHED_ROWS, Word};
use crate::simd::prefetch_line;
use crate::{Context, Result, memory};

/// The rows in a tile. On a million rows, 1,024 and 2,048 were level, and 512 and 8,192 slower.
const ROWS_PER_TILE: usize = 1024;

/// Nothing has asked for the memory of a first tile, so a thread waits for all its rows. Where that
/// matters, the tile has only this many. On a million rows, that made a short part as cheap for
/// each row as a long one.
const SHORT_TILE_ROWS: usize = 128;

/// The rows in the first tile of a call of [`Partial::add`]. With many bundles, the wait is only
/// for the first few, and a short tile would not repay the fetching of their histograms.
pub(super) fn first_tile_rows(data: &BinnedData) -> usize {
    let waits = data.n_rows >= MIN_UNCACHED_ROWS && data.bundles.len() <= MAX_INTERLEAVED;
    if waits { SHORT_TILE_ROWS } else { ROWS_PER_TILE }
}

/// Cuts `lists` into tiles, whose length doubles from `len` up to [`ROWS_PER_TILE`].
fn growing_tiles<'a>(
    mut lists: impl Iterator<Item = &'a [u32]>,
    mut len: usize,
) -> impl Iterator<Item = &'a [u32]> {
    let mut rest: &[u32] = &[];
    std::iter::from_fn(move || {
        while rest.is_empty() {
            rest = lists.next()?;
        }
        let tile = rest.split_off(..len.min(rest.len()));
        len = ROWS_PER_TILE.min(2 * len);
        tile
    })
}

#[derive(Default)]
pub(super) struct Partial {
    /// The joint histogram of each bundle in turn, with room to spare for [`accumulate`].
    pub histogram: Vec<BinRow>,
    /// The sums of a tile's rows.
    sums: Vec<Sums>,
    /// For each of some interleaved bundles, the words of a tile's rows.
    words: Vec<Word>,
}

impl Partial {
    pub fn clear(&mut self, data: &BinnedData) -> Result<()> {
        let len = data.joint_len();
        memory::resize(&mut self.histogram, len + MAX_BYTE_BINS, BinRow::default())?;
        bytemuck::fill_zeroes(&mut self.histogram[..len]);
        Ok(())
    }

    /// Adds some of a node's rows, which come in several `lists`.
    pub fn add<'a>(
        &mut self,
        data: &BinnedData,
        sums: &[Sums],
        lists: impl Iterator<Item = &'a [u32]>,
        ctx: Context,
    ) -> Result<()> {
        let mut tiles = growing_tiles(lists, first_tile_rows(data)).peekable();
        while let Some(tile) = tiles.next() {
            ctx.check_interrupt()?;
            if data.n_rows >= MIN_UNCACHED_ROWS {
                self.add_uncached(data, sums, tile, tiles.peek().copied().unwrap_or_default())?;
                continue;
            }
            for (index, bundle) in data.bundles.iter().enumerate() {
                let out = &mut self.histogram[bundle.joint_rows.start..];
                accumulate(data.storage.bundle(index), sums, NodeRows::of(tile), out);
            }
        }
        Ok(())
    }

    fn add_uncached(
        &mut self,
        data: &BinnedData,
        sums: &[Sums],
        tile: &[u32],
        next_tile: &[u32],
    ) -> Result<()> {
        // The sums of consecutive rows, as the root has, need no gathering.
        let mut gathered = std::mem::take(&mut self.sums);
        let tile_sums = match NodeRows::of(tile) {
            NodeRows::Range(range) => &sums[range],
            NodeRows::List(_) => {
                gathered.clear();
                memory::extend(&mut gathered, tile.iter().map(|&row| sums[row as usize]))?;
                &gathered[..]
            }
        };
        memory::resize(&mut self.words, MAX_INTERLEAVED * ROWS_PER_TILE, Word::default())?;

        let mut first = 0;
        while first < data.bundles.len() {
            let BinsView::Bytes { words, stride, .. } = data.storage.bundle(first) else {
                let out = &mut self.histogram[data.bundles[first].joint_rows.start..];
                accumulate(data.storage.bundle(first), sums, NodeRows::List(tile), out);
                first += 1;
                continue;
            };
            self.gather(words, stride, tile);

            // Next come the following bundles of this tile, or else the first ones of the next
            // tile.
            let end = first + stride;
            let is_last = end == data.bundles.len();
            let upcoming_bins = data.storage.bundle(if is_last { 0 } else { end });
            let upcoming = if is_last { next_tile } else { tile };
            let n_runs = stride * tile.len().div_ceil(ROWS_PER_RUN);
            let mut upcoming = upcoming.chunks(upcoming.len().div_ceil(n_runs).max(1));

            for (bundle, words) in
                data.bundles[first..end].iter().zip(self.words.chunks(ROWS_PER_TILE))
            {
                let prefetch = || {
                    for &row in upcoming.next().unwrap_or_default() {
                        upcoming_bins.prefetch(row as usize);
                        prefetch_line(&sums[row as usize]);
                    }
                };
                let out = &mut self.histogram[bundle.joint_rows.start..];
                accumulate_gathered(words, bundle.n_lanes, tile_sums, out, prefetch);
            }
            first = end;
        }
        self.sums = gathered;
        Ok(())
    }

    /// Copies the words of the `rows` in `stride` interleaved bundles.
    fn gather(&mut self, words: &[Word], stride: usize, rows: &[u32]) {
        match stride {
            1 => self.gather_words::<1>(words, rows),
            2 => self.gather_words::<2>(words, rows),
            3 => self.gather_words::<3>(words, rows),
            _ => self.gather_words::<MAX_INTERLEAVED>(words, rows),
        }
    }

    fn gather_words<const N: usize>(&mut self, words: &[Word], rows: &[u32]) {
        let by_row = words.as_chunks::<N>().0;
        let out = &mut self.words.as_chunks_mut::<ROWS_PER_TILE>().0[..N];
        for (index, &row) in (0..ROWS_PER_TILE).zip(rows) {
            for (out, word) in out.iter_mut().zip(by_row[row as usize]) {
                out[index] = word;
            }
        }
    }
}
