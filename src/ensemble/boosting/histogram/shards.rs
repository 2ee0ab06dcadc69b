//! The training rows of one tree, in consecutive shards that threads work on side by side.
//!
//! Each shard partitions its own rows and sums its own histogram. Since sums are exact, the number
//! of shards changes nothing but the speed.

use std::ops::Range;

use super::accumulate::{self, NodeRows, accumulate};
use super::binned::BinnedData;
use super::binning::MAX_BYTE_BINS;
use super::fixed_point::{Scales, Sums};
use super::layout::BinRow;
use super::partition::Partition;
use super::storage::{BinsView, ColumnView};
use crate::data::Weights;
use crate::ensemble::boosting::gradients::GradientPair;
use crate::parallel::chunks;
use crate::{Context, Result, memory};

/// A shard has at least this many rows.
const MIN_SHARD_ROWS: usize = 4096;

/// The shards sum a node's histogram separately if it has this many rows in each. With fewer,
/// clearing and merging their histograms would cost about as much as the rows do.
const MIN_SEPARATE_ROWS: usize = 1024;

/// Rows are summed into every bundle in tiles of this many, whose gradients stay in cache.
const ROWS_PER_TILE: usize = 4096;

/// The labels of this many rows fill a quarter of a small second-level cache.
const ROWS_PER_STRETCH: usize = 32_768;

/// A node with this many rows in each shard is split by all shards at once.
const MIN_PARALLEL_ROWS: usize = 2048;

/// Which child each value in one lane of a bundle goes to.
pub(super) struct Routing<'a> {
    pub column: ColumnView<'a>,
    /// 0 for the first child and 1 for the second, for at least [`MAX_BYTE_BINS`] values.
    pub sides: &'a [u8],
}

#[derive(Default)]
pub(super) struct Shards {
    shards: Vec<Shard>,
    /// The node whose histogram is the sum of the shards' own.
    summed_node: Option<usize>,
}

#[derive(Default)]
struct Shard {
    range: Range<usize>,
    /// The rows that the tree is grown on.
    in_bag: Partition,
    /// The other rows, which only follow its splits.
    out_of_bag: Partition,
    /// The joint histograms of this shard's rows of one node, with room to spare for [`accumulate`].
    histogram: Vec<BinRow>,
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
        self.summed_node = None;

        let tasks = self.shards.iter_mut().zip(ranges).zip(pairs.chunks_mut(shard_len));
        let totals = ctx.map(tasks, |((shard, range), pairs)| {
            shard.range = range;
            shard.reset(pairs, weights, scales)
        })?;
        Ok(totals.into_iter().fold(Sums::default(), |total, sums| total + sums))
    }

    /// Divides the `n_rows` rows of `node` between two new nodes. If it is given one of those and
    /// its number of rows, it also [prepares](Self::prepare) that child.
    pub fn split(
        &mut self,
        data: &BinnedData,
        sums: &[Sums],
        (node, n_rows): (usize, usize),
        routing: &Routing,
        child: Option<(usize, usize)>,
        ctx: Context,
    ) -> Result<()> {
        let is_large = n_rows >= MIN_PARALLEL_ROWS * self.shards.len();
        let ctx = if is_large { ctx } else { ctx.serial() };
        let summed_node = child.filter(|&(_, n_rows)| self.sums_separately(data, n_rows));
        let summed_node = summed_node.map(|(child, _)| child);

        self.summed_node = summed_node;
        ctx.for_each(self.shards.iter_mut(), |shard| {
            shard.split(node, routing)?;
            summed_node.map_or(Ok(()), |child| shard.sum_histogram(data, sums, child, ctx))
        })
    }

    /// Does, on all shards at once, most of the work of the histogram of a `node` of many rows.
    pub fn prepare(
        &mut self,
        data: &BinnedData,
        sums: &[Sums],
        (node, n_rows): (usize, usize),
        ctx: Context,
    ) -> Result<()> {
        if self.sums_separately(data, n_rows) {
            self.summed_node = Some(node);
            ctx.for_each(self.shards.iter_mut(), |own| own.sum_histogram(data, sums, node, ctx))?;
        }
        Ok(())
    }

    /// Whether the histogram of `node` needs only merging.
    pub fn is_prepared(&self, node: usize) -> bool {
        self.summed_node == Some(node)
    }

    fn sums_separately(&self, data: &BinnedData, n_rows: usize) -> bool {
        // With many bundles, threads do better to take one each, unless the rows outgrow the cache.
        let has_few_bundles = data.bundles.len() < 8 * self.shards.len();
        let min_rows = if has_few_bundles { MIN_SEPARATE_ROWS } else { 8 * ROWS_PER_TILE };
        n_rows >= min_rows * self.shards.len()
    }

    /// Writes the joint histogram of `node` in one bundle to the front of `out`, which has at least
    /// [`MAX_BYTE_BINS`] entries. `joint_rows` is its range among those of all the bundles.
    #[inline(always)]
    pub fn histogram(
        &self,
        bins: BinsView,
        sums: &[Sums],
        node: usize,
        joint_rows: Range<usize>,
        out: &mut [BinRow],
    ) {
        bytemuck::fill_zeroes(&mut out[..joint_rows.len()]);
        for shard in &self.shards {
            if self.is_prepared(node) {
                accumulate::add(out, &shard.histogram[joint_rows.clone()]);
            } else {
                let rows = shard.rows(node, 0..shard.in_bag.rows(node).len());
                accumulate(bins, sums, rows, out);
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

impl Shard {
    fn reset(
        &mut self,
        pairs: &mut [GradientPair],
        weights: Weights,
        scales: Scales,
    ) -> Result<Sums> {
        let rows = self.range.start as u32..self.range.end as u32;
        match weights.as_slice() {
            None => {
                self.in_bag.reset(rows)?;
                self.out_of_bag.reset(0..0)?;
            }
            Some(weights) => {
                let is_in_bag = |&row: &u32| weights[row as usize] > 0.0;
                self.in_bag.reset(rows.clone().filter(is_in_bag))?;
                self.out_of_bag.reset(rows.filter(|row| !is_in_bag(row)))?;
            }
        }

        let mut total = Sums::default();
        for pairs in pairs.chunks_mut(ROWS_PER_TILE / 4) {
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

        for stretch in chunks(out.len(), ROWS_PER_STRETCH) {
            let end = (self.range.start + stretch.end) as u32;
            for (rows, label) in &mut lists {
                let (own, rest) = rows.split_at(rows.partition_point(|&row| row < end));
                own.iter().for_each(|&row| out[row as usize - self.range.start] = *label);
                *rows = rest;
            }
        }
        Ok(())
    }

    /// The rows at `positions` among those that this shard has in `node`.
    fn rows(&self, node: usize, positions: Range<usize>) -> NodeRows<'_> {
        let rows = self.in_bag.rows(node);
        if rows.len() == self.range.len() {
            NodeRows::Range(self.range.start + positions.start..self.range.start + positions.end)
        } else {
            NodeRows::List(&rows[positions])
        }
    }

    fn sum_histogram(
        &mut self,
        data: &BinnedData,
        sums: &[Sums],
        node: usize,
        ctx: Context,
    ) -> Result<()> {
        let len = data.joint_len();
        let mut histogram = std::mem::take(&mut self.histogram);
        memory::resize(&mut histogram, len + MAX_BYTE_BINS, BinRow::default())?;
        bytemuck::fill_zeroes(&mut histogram[..len]);

        for tile in chunks(self.in_bag.rows(node).len(), ROWS_PER_TILE) {
            ctx.check_interrupt()?;
            let mut start = 0;
            for (index, bundle) in data.bundles.iter().enumerate() {
                let rows = self.rows(node, tile.clone());
                accumulate(data.storage.bundle(index), sums, rows, &mut histogram[start..]);
                start += bundle.joint_len;
            }
        }
        self.histogram = histogram;
        Ok(())
    }
}
