//! Finds the best splits of one node or of two siblings, a bundle at a time.
//!
//! A bundle's histogram is summed, subtracted and searched while it is in the first-level cache.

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
use super::storage::MIN_UNCACHED_ROWS;
use crate::parallel::lock;
use crate::simd::{Simd, vectorized};
use crate::{Context, Result, memory};

/// The cost of summing a row into a block, and of searching one bin of a block, in the units of
/// `Context::for_work`. Each takes a few nanoseconds.
const WORK_PER_ROW: usize = 16;
const WORK_PER_BIN_ROW: usize = 16;

/// The cost of a bin where the rows drive the histograms out of cache. It takes about 10 ns.
const WORK_PER_UNCACHED_BIN_ROW: usize = 56;

/// What a node's search needs besides its histogram.
pub(super) struct Query<'a> {
    pub scorer: Scorer<'a>,
    /// For each column, whether the node may split on it; `None` for all.
    pub allowed: Option<Vec<bool>>,
}

/// A node whose histogram is summed from its rows.
pub(super) struct Summed<'a> {
    pub node: usize,
    /// The number of its rows that preparing it has left to sum.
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
    joint: Vec<BinRow>,
    margins: Vec<BinRow>,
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

/// One bundle's part of a search.
struct Task<'a> {
    bundle: usize,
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

        let tasks = self.data.bundles.iter().enumerate().map(|(index, bundle)| {
            let blocks = &layout.blocks[bundle.blocks.clone()];
            let own = ..blocks.iter().map(|block| block.bin_rows.len()).sum();
            let parent = parent.as_mut().and_then(|rest| rest.split_off_mut(own));
            Task {
                bundle: index,
                node,
                summed: query.as_ref(),
                kept: kept.as_mut().and_then(|rest| rest.split_off_mut(own)),
                subtracted: sibling_query.as_ref().zip(parent),
            }
        });

        let is_uncached = self.data.n_rows >= MIN_UNCACHED_ROWS;
        let bin_work = if is_uncached { WORK_PER_UNCACHED_BIN_ROW } else { WORK_PER_BIN_ROW };
        let work =
            WORK_PER_ROW * n_rows * self.data.bundles.len() + 2 * bin_work * layout.n_bin_rows();
        let found = ctx.for_work(work).map_with(
            tasks,
            || Lease::new(self.scratch),
            |lease, task| self.search_bundle(task, &mut lease.scratch),
        )?;

        let mut best = [None, None];
        for pair in found {
            for (best, found) in best.iter_mut().zip(pair) {
                keep_better(best, found);
            }
        }
        Ok(best)
    }

    fn search_bundle(
        &self,
        task: Task,
        scratch: &mut SearchScratch,
    ) -> Result<[Option<SplitCandidate>; 2]> {
        let bundle = &self.data.bundles[task.bundle];
        let len = bundle.joint_rows.len().max(MAX_BYTE_BINS);
        if scratch.joint.len() < len {
            scratch.joint = memory::zeros(len)?;
        }
        let n_blocks = bundle.blocks.len();
        if n_blocks > 1 && scratch.margins.len() < len + 2 * n_blocks {
            // The radices add up to at most their product, but for those of 1.
            scratch.margins = memory::zeros(len + 2 * n_blocks)?;
        }
        Ok(vectorized!(simd => self.search_bundle_with(simd, task, scratch)))
    }

    #[inline(always)]
    fn search_bundle_with<S: Simd>(
        &self,
        simd: S,
        Task { bundle, node, summed, kept, subtracted }: Task,
        SearchScratch { joint, margins, categories }: &mut SearchScratch,
    ) -> [Option<SplitCandidate>; 2] {
        self.shards.histogram(self.data, self.sums, node, bundle, joint);
        let bundle = &self.data.bundles[bundle];
        let histogram = bundle.margins(joint, margins);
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

        let mut best = [None, None];
        for (best, search) in best.iter_mut().zip([summed.zip(Some(histogram)), subtracted]) {
            let Some((query, mut rest)) = search else { continue };
            for block in bundle.blocks.clone() {
                let (own, others) = rest.split_at(self.data.layout.blocks[block].bin_rows.len());
                keep_better(best, self.best_split(simd, query, block, own, categories));
                rest = others;
            }
        }
        best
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

        if block.kind != BlockKind::Numeric {
            categorical::best_split(simd, scorer, (index, block), histogram, lanes, scratch)
        } else if lanes.contains(&true) {
            numeric::best_split(simd, scorer, (index, block), histogram, lanes, self.monotonic)
        } else {
            None
        }
    }
}

#[inline(always)]
fn keep_better(best: &mut Option<SplitCandidate>, found: Option<SplitCandidate>) {
    if found.as_ref().is_some_and(|own| beats(own.gain, own.column, best)) {
        *best = found;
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
