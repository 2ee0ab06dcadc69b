//! Finds the best splits of one node or of two siblings, a block at a time.
//!
//! A block's histogram is summed, subtracted and searched while it is in the first-level cache.

use std::sync::Mutex;

use super::accumulate;
use super::binned::BinnedData;
use super::binning::MAX_BYTE_BINS;
use super::categorical::{self, CategoryScratch};
use super::fixed_point::Sums;
use super::gain::Scorer;
use super::layout::{BinRow, BlockKind, LANES};
use super::node::{SplitCandidate, beats};
use super::numeric;
use super::shards::Shards;
use crate::parallel::lock;
use crate::simd::{Simd, vectorized};
use crate::{Context, Result, memory};

/// The cost of summing a row into a block, and of searching one bin of a block, in the units of
/// `Context::for_work`. Each takes a few nanoseconds.
const WORK_PER_ROW: usize = 16;
const WORK_PER_BIN_ROW: usize = 16;

/// What a node's search needs besides its histogram.
pub(super) struct Query<'a> {
    pub scorer: Scorer<'a>,
    /// For each column, whether the node may split on it; `None` for all.
    pub allowed: Option<Vec<bool>>,
}

/// A node whose histogram is summed from its rows.
pub(super) struct Summed<'a> {
    pub node: usize,
    pub n_rows: usize,
    /// `None` if the node is a leaf, and is summed only for the sake of its sibling.
    pub query: Option<Query<'a>>,
    /// Where its histogram goes, if it is to be kept.
    pub histogram: Option<&'a mut [BinRow]>,
}

/// The sibling of a [`Summed`] node, whose histogram is their parent's less that node's.
pub(super) struct Subtracted<'a> {
    pub query: Query<'a>,
    /// The parent's histogram, which becomes this node's.
    pub histogram: &'a mut [BinRow],
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct SearchScratch {
    histogram: Vec<BinRow>,
    categories: CategoryScratch,
}

pub(super) struct Search<'a> {
    pub data: &'a BinnedData,
    pub shards: &'a Shards,
    pub sums: &'a [Sums],
    pub monotonic: &'a [i8],
    /// Buffers that outlast a loop, since a loop may take only microseconds.
    pub scratch: &'a Mutex<Vec<SearchScratch>>,
}

/// One block's part of a search.
struct Task<'a> {
    block: usize,
    node: usize,
    summed: Option<&'a Query<'a>>,
    kept: Option<&'a mut [BinRow]>,
    subtracted: Option<(&'a Query<'a>, &'a mut [BinRow])>,
}

impl Search<'_> {
    /// The best split of `summed`, and that of its `sibling`.
    pub fn run(
        &self,
        summed: Summed,
        sibling: Option<Subtracted>,
        ctx: Context,
    ) -> Result<[Option<SplitCandidate>; 2]> {
        let layout = &self.data.layout;
        let Summed { node, n_rows, query, histogram: mut kept } = summed;
        let (sibling_query, mut parent) = sibling.map(|own| (own.query, own.histogram)).unzip();

        let tasks = layout.blocks.iter().enumerate().map(|(index, block)| {
            let own = ..block.bin_rows.len();
            let parent = parent.as_mut().and_then(|rest| rest.split_off_mut(own));
            Task {
                block: index,
                node,
                summed: query.as_ref(),
                kept: kept.as_mut().and_then(|rest| rest.split_off_mut(own)),
                subtracted: sibling_query.as_ref().zip(parent),
            }
        });

        let n_rows = if self.shards.is_prepared(node) { 0 } else { n_rows };
        let work = WORK_PER_ROW * n_rows * layout.blocks.len()
            + 2 * WORK_PER_BIN_ROW * layout.n_bin_rows();
        let found = ctx.for_work(work).map_with(
            tasks,
            || Lease::new(self.scratch),
            |lease, task| self.search_block(task, &mut lease.scratch),
        )?;

        let mut best = [None, None];
        for pair in found {
            for (best, found) in best.iter_mut().zip(pair) {
                if found.as_ref().is_some_and(|own| beats(own.gain, own.column, best)) {
                    *best = found;
                }
            }
        }
        Ok(best)
    }

    fn search_block(
        &self,
        task: Task,
        scratch: &mut SearchScratch,
    ) -> Result<[Option<SplitCandidate>; 2]> {
        let len = self.data.layout.blocks[task.block].bin_rows.len().max(MAX_BYTE_BINS);
        if scratch.histogram.len() < len {
            scratch.histogram = memory::zeros(len)?;
        }
        Ok(vectorized!(simd => self.search_block_with(simd, task, scratch)))
    }

    #[inline(always)]
    fn search_block_with<S: Simd>(
        &self,
        simd: S,
        Task { block, node, summed, kept, subtracted }: Task,
        SearchScratch { histogram, categories }: &mut SearchScratch,
    ) -> [Option<SplitCandidate>; 2] {
        self.shards.histogram(self.data, self.sums, node, block, histogram);
        let histogram = &histogram[..self.data.layout.blocks[block].bin_rows.len()];
        if let Some(kept) = kept {
            kept.copy_from_slice(histogram);
        }
        let subtracted = match subtracted {
            Some((query, parent)) => {
                accumulate::subtract(parent, histogram);
                Some((query, &*parent))
            }
            None => None,
        };

        let mut found = [None, None];
        for (found, search) in found.iter_mut().zip([summed.zip(Some(histogram)), subtracted]) {
            if let Some((query, histogram)) = search {
                *found = self.best_split(simd, query, block, histogram, categories);
            }
        }
        found
    }

    #[inline(always)]
    fn best_split<S: Simd>(
        &self,
        simd: S,
        Query { scorer, allowed }: &Query,
        index: usize,
        histogram: &[BinRow],
        scratch: &mut CategoryScratch,
    ) -> Option<SplitCandidate> {
        let block = &self.data.layout.blocks[index];
        let mut lanes = [false; LANES];
        for (lane, feature) in lanes.iter_mut().zip(&block.features) {
            *lane = allowed.as_ref().is_none_or(|allowed| allowed[feature.column]);
        }

        if !lanes.contains(&true) {
            None
        } else if block.kind == BlockKind::Numeric {
            numeric::best_split(simd, scorer, (index, block), histogram, lanes, self.monotonic)
        } else {
            categorical::best_split(simd, scorer, (index, block), histogram, lanes, scratch)
        }
    }
}

/// Buffers on loan from a pool, which get back to it when a thread is done.
struct Lease<'a> {
    pool: &'a Mutex<Vec<SearchScratch>>,
    scratch: SearchScratch,
}

impl<'a> Lease<'a> {
    fn new(pool: &'a Mutex<Vec<SearchScratch>>) -> Self {
        Self { pool, scratch: lock(pool).pop().unwrap_or_default() }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        lock(self.pool).push(std::mem::take(&mut self.scratch));
    }
}
