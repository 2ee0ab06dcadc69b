//! The training rows of one tree, in consecutive shards that threads work on side by side.
//!
//! Each shard partitions its own rows, and a large node's histogram is the sum of partial ones,
//! one for each thread. Since sums are exact, it changes nothing but the speed how the rows are
//! cut, and which partial histogram a row goes to.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use super::accumulate::{self, NodeRows, accumulate};
use super::binned::BinnedData;
use super::binning::MAX_BYTE_BINS;
use super::fixed_point::{Scales, Sums};
use super::layout::BinRow;
use super::partial::{Partial, first_tile_rows};
use super::partition::Partition;
use super::storage::{ColumnView, MIN_UNCACHED_ROWS};
use crate::data::Weights;
use crate::ensemble::boosting::gradients::GradientPair;
use crate::parallel::{chunks, lock};
use crate::simd::vectorized;
use crate::{Context, Result, memory};

/// A shard has at least this many rows. It is a heuristic.
const MIN_SHARD_ROWS: usize = 4096;

/// A partial histogram sums at least this many rows. With fewer, clearing and merging its 256 bins
/// would cost about as much as the rows do.
const MIN_PARTIAL_ROWS: usize = 1024;

/// The same where the data does not fit in cache, so that a small node's rows cost more.
const MIN_UNCACHED_PARTIAL_ROWS: usize = MIN_PARTIAL_ROWS / 2;

/// Each round of a node's parts leaves one row in this many to the later rounds. On a million rows,
/// halving made more parts and balanced them no better.
const SHRINKING_FACTOR: usize = 4;

/// The search adds up this many partial histograms as it goes. It has only a thread for each
/// bundle, so more are merged in a loop of their own. Both values are heuristics.
const MAX_UNMERGED_PARTIALS: usize = 3;
const MERGED_BINS_PER_TASK: usize = 64;

/// With this many bundles for each thread, and data that stays in cache, threads take whole
/// bundles and need no partial histograms. It is a heuristic.
const MIN_BUNDLES_PER_THREAD: usize = 4;

/// The cost of partitioning a row, in the units of `Context::for_work`. It gives a spinning thread
/// some 1,500 rows, which take about a microsecond.
const WORK_PER_PARTITIONED_ROW: usize = 16;

/// Gradients are quantised and summed in runs of this many, which stay in the first-level cache.
const ROWS_PER_RUN: usize = 1024;

/// The labels of this many rows fill a quarter of a small second-level cache.
const ROWS_PER_STRETCH: usize = 32_768;

/// Which child each value in one lane of a bundle goes to.
pub(super) struct Routing<'a> {
    pub column: ColumnView<'a>,
    /// 0 for the first child and 1 for the second, for at least [`MAX_BYTE_BINS`] values.
    pub sides: &'a [u8],
}

#[derive(Default)]
pub(super) struct Shards {
    shards: Vec<Shard>,
    partials: Vec<Partial>,
    /// How many of the `partials` add up to the histogram of the node that was last prepared. If it
    /// is zero, that node is summed from its rows.
    n_partials: usize,
}

#[derive(Default)]
struct Shard {
    range: Range<usize>,
    /// The rows that the tree is grown on.
    in_bag: Partition,
    /// The other rows, which only follow its splits.
    out_of_bag: Partition,
}

impl Shards {
    /// Starts a tree: quantises the gradients, and puts every row in the root. Returns the sums of
    /// the rows of positive weight.
    pub fn reset(
        &mut self,
        pairs: &mut [GradientPair],
        weights: Weights,
        scales: Scales,
        ctx: Context,
    ) -> Result<Sums> {
        let n_shards = (pairs.len() / MIN_SHARD_ROWS).clamp(1, ctx.threads());
        let shard_len = pairs.len().div_ceil(n_shards);
        let ranges = chunks(pairs.len(), shard_len);
        self.shards.resize_with(ranges.len(), Shard::default);
        self.partials.resize_with(ranges.len(), Partial::default);

        let tasks = self.shards.iter_mut().zip(ranges).zip(pairs.chunks_mut(shard_len));
        let totals = ctx.map(tasks, |((shard, range), pairs)| {
            shard.range = range;
            shard.reset(pairs, weights, scales)
        })?;
        Ok(totals.into_iter().fold(Sums::default(), |total, sums| total + sums))
    }

    fn n_rows(&self, node: usize) -> usize {
        self.shards.iter().map(|shard| shard.in_bag.rows(node).len()).sum()
    }

    /// Divides the rows of `node` between two new nodes, which take the next two numbers.
    pub fn split(&mut self, node: usize, routing: &Routing, ctx: Context) -> Result<()> {
        let ctx = ctx.for_work(WORK_PER_PARTITIONED_ROW * self.n_rows(node));
        ctx.for_each(self.shards.iter_mut(), |shard| shard.split(node, routing))
    }

    /// Gets ready for calls of [`histogram`](Self::histogram) on `node`. If it has many rows, they
    /// are summed here, on several threads. Returns the number of rows that are left to sum.
    pub fn prepare(
        &mut self,
        data: &BinnedData,
        sums: &[Sums],
        node: usize,
        ctx: Context,
    ) -> Result<usize> {
        let n_rows = self.n_rows(node);
        let is_uncached = data.n_rows >= MIN_UNCACHED_ROWS;
        let min_rows = if is_uncached { MIN_UNCACHED_PARTIAL_ROWS } else { MIN_PARTIAL_ROWS };
        let n_partials = (n_rows / min_rows).min(self.shards.len());
        let is_wide = data.bundles.len() >= MIN_BUNDLES_PER_THREAD * ctx.threads();
        let sums_now = if is_uncached {
            n_rows >= MIN_PARTIAL_ROWS * if is_wide { self.shards.len() } else { 1 }
        } else {
            n_partials >= 2 && !is_wide
        };
        self.n_partials = 0;
        if !sums_now {
            return Ok(n_rows);
        }

        self.sum_partials(data, sums, node, n_partials, ctx)?;
        if self.n_partials > MAX_UNMERGED_PARTIALS {
            self.merge_partials(data.joint_len(), ctx)?;
        }
        Ok(0)
    }

    /// Sums the rows of `node` into `n_partials` histograms. It cuts the node's rows afresh, since
    /// the shards may hold very different numbers of them, as they do in sorted data.
    fn sum_partials(
        &mut self,
        data: &BinnedData,
        sums: &[Sums],
        node: usize,
        n_partials: usize,
        ctx: Context,
    ) -> Result<()> {
        // There are more parts than histograms only if each thread can have a histogram.
        let n_rows = self.n_rows(node);
        let is_balanced = n_partials > 1 && n_partials == ctx.threads();
        let min_part_rows = if is_balanced { 2 * first_tile_rows(data) } else { n_rows };
        let parts = shrinking_parts(n_rows, n_partials, min_part_rows);

        // A part takes the histogram that has been free for longest, so each gets cleared.
        self.n_partials = n_partials;
        let stale = self.partials[..n_partials].iter_mut().map(|partial| (partial, true));
        let free = Mutex::new(VecDeque::from_iter(stale));
        ctx.for_each(parts.into_iter(), |part| {
            let (partial, is_stale) = lock(&free).pop_front().expect("a histogram is free");
            if is_stale {
                partial.clear(data)?;
            }
            partial.add(data, sums, rows_in_part(&self.shards, node, part), ctx)?;
            lock(&free).push_back((partial, false));
            Ok(())
        })
    }

    /// Adds all the partial histograms, of `len` entries, to the first. Each thread takes some bins.
    fn merge_partials(&mut self, len: usize, ctx: Context) -> Result<()> {
        let (first, others) = self.partials[..self.n_partials].split_at_mut(1);
        let totals = first[0].histogram[..len].chunks_mut(MERGED_BINS_PER_TASK);
        ctx.for_each(chunks(len, MERGED_BINS_PER_TASK).zip(totals), |(bins, total)| {
            for other in others.iter() {
                vectorized!(_simd => accumulate::add(total, &other.histogram[bins.clone()]));
            }
            Ok(())
        })?;
        self.n_partials = 1;
        Ok(())
    }

    /// In place of [`prepare`](Self::prepare), takes a node's histogram that was summed elsewhere.
    /// `data` has no rows, so each of its bundles is one block.
    pub fn receive(&mut self, data: &BinnedData, words: &[i64]) -> Result<()> {
        self.n_partials = 1;
        self.partials.resize_with(1, Partial::default);
        self.partials[0].clear(data)?;
        let histogram = &mut self.partials[0].histogram[..data.joint_len()];
        bytemuck::cast_slice_mut(histogram).copy_from_slice(words);
        Ok(())
    }

    /// Writes one bundle's joint histogram of `node`, which has been [prepared](Self::prepare), to
    /// the front of `out`. That has at least [`MAX_BYTE_BINS`] entries.
    #[inline(always)]
    pub fn histogram(
        &self,
        data: &BinnedData,
        sums: &[Sums],
        node: usize,
        bundle: usize,
        out: &mut [BinRow],
    ) {
        let joint_rows = &data.bundles[bundle].joint_rows;
        bytemuck::fill_zeroes(&mut out[..joint_rows.len()]);
        for partial in &self.partials[..self.n_partials] {
            accumulate::add(out, &partial.histogram[joint_rows.clone()]);
        }
        if self.n_partials == 0 {
            for shard in &self.shards {
                let rows = NodeRows::of(shard.in_bag.rows(node));
                accumulate(data.storage.bundle(bundle), sums, rows, out);
            }
        }
    }

    /// Writes to `out`, for every row, the label of its leaf. `leaves` are `(node, label)` pairs.
    pub fn label_rows(&self, leaves: &[(usize, u32)], out: &mut [u32], ctx: Context) -> Result<()> {
        let shard_len = self.shards[0].range.len();
        let tasks = self.shards.iter().zip(out.chunks_mut(shard_len));
        ctx.for_each(tasks, |(shard, out)| shard.label_rows(leaves, out))
    }
}

/// Cuts `0..len` into rounds of `n_threads` equal parts. Each round takes most of what is left, or
/// all of it if later parts would be shorter than `min_len`.
///
/// Threads that take the parts in order end together, even if some run slower. This is factoring
/// (Hummel, Schonberg and Flynn, 1992).
fn shrinking_parts(len: usize, n_threads: usize, min_len: usize) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = 0;
    while start < len {
        let deferred = (len - start) / SHRINKING_FACTOR;
        let end = if deferred < n_threads * min_len { len } else { len - deferred };
        let boundary = |index: usize| start + (end - start) * index / n_threads;
        parts.extend((0..n_threads).map(|index| boundary(index)..boundary(index + 1)));
        start = end;
    }
    parts
}

/// The rows of `node` at the positions `part`, counted through all the shards, as a list for each.
fn rows_in_part(shards: &[Shard], node: usize, part: Range<usize>) -> impl Iterator<Item = &[u32]> {
    let mut n_passed = 0;
    shards.iter().map(move |shard| {
        let rows = shard.in_bag.rows(node);
        let start = part.start.saturating_sub(n_passed).min(rows.len());
        let end = part.end.saturating_sub(n_passed).min(rows.len());
        n_passed += rows.len();
        &rows[start..end]
    })
}

impl Shard {
    fn reset(
        &mut self,
        pairs: &mut [GradientPair],
        weights: Weights,
        scales: Scales,
    ) -> Result<Sums> {
        self.in_bag.reset(self.range.start as u32..self.range.end as u32)?;
        match weights.as_slice() {
            None => self.out_of_bag.reset(0..0)?,
            Some(weights) => {
                self.in_bag.move_out(&mut self.out_of_bag, |row| u8::from(weights[row] == 0.0))?;
            }
        }

        let mut total = Sums::default();
        for pairs in pairs.chunks_mut(ROWS_PER_RUN) {
            scales.quantize(pairs);
            total = bytemuck::cast_slice(pairs).iter().fold(total, |total, &sums| total + sums);
        }
        let sums: &[Sums] = bytemuck::cast_slice(pairs);
        let left_out = self.out_of_bag.rows(0).iter();
        Ok(left_out.fold(total, |total, &row| total - sums[row as usize - self.range.start]))
    }

    fn split(&mut self, node: usize, routing: &Routing) -> Result<()> {
        for partition in [&mut self.in_bag, &mut self.out_of_bag] {
            match routing.column {
                ColumnView::Bytes { bytes, stride } => {
                    let sides: &[u8; MAX_BYTE_BINS] =
                        routing.sides.first_chunk().expect("there is a side for any byte");
                    partition.split(node, |row| sides[usize::from(bytes[row * stride])])?;
                }
                ColumnView::Wide(bins) => {
                    partition.split(node, |row| routing.sides[bins[row] as usize])?;
                }
            }
        }
        Ok(())
    }

    /// Writes the label of each row's leaf to `out`, which has this shard's rows. All the leaves
    /// fill one stretch of it before any goes on, so that the stretch stays in cache.
    fn label_rows(&self, leaves: &[(usize, u32)], out: &mut [u32]) -> Result<()> {
        let lists = leaves.iter().flat_map(|&(node, label)| {
            [&self.in_bag, &self.out_of_bag].map(|partition| (partition.rows(node), label))
        });
        let mut lists = memory::collect(lists.filter(|(rows, _)| !rows.is_empty()))?;

        let first_row = self.range.start;
        for stretch in chunks(out.len(), ROWS_PER_STRETCH) {
            let end = (first_row + stretch.end) as u32;
            for &mut (ref mut rows, label) in &mut lists {
                let (own, rest) = rows.split_at(rows.partition_point(|&row| row < end));
                own.iter().for_each(|&row| out[row as usize - first_row] = label);
                *rows = rest;
            }
        }
        Ok(())
    }
}
