//! The best [parting](super::subsets) in the usual case: under 64 levels, and one output that has two
//! classes or is fitted by squared error.
//!
//! Most nodes are small, so what counts is the cost of a call. One pass sums the rows into a fixed table,
//! a set of levels is one word, and only the levels that the node has are sorted, swept and cleared.

use super::node::NodeSample;
use super::ranks::ordered_bits;
use super::scan::{Limits, Scratch, Search};
use super::stats::{BIN_STEP, COPIES};
use super::subsets::{EXHAUSTIVE, Subset, best_of_all};
use crate::simd::set_bits;
use crate::tree::Criterion;
use crate::{Result, memory};

const MOST_LEVELS: usize = u64::BITS as usize;

/// The [pair](super::stats::Stats::pair) of sums of some rows, and their number.
#[derive(Clone, Copy, Default)]
struct Bin {
    sums: [f64; 2],
    count: usize,
}

impl Bin {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.sums = [self.sums[0] + other.sums[0], self.sums[1] + other.sums[1]];
        self.count += other.count;
    }
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct LevelBins {
    /// For each level, copies of its pair of sums. Between searches, these and the counts are zero.
    table: Vec<[[f64; 2]; COPIES]>,
    counts: Vec<usize>,
    /// The levels that the node has, each between the bits of its mean and its bin.
    sorted: Vec<(u64, u32, Bin)>,
}

/// Whether a node can be searched in this way, in a column of `n_levels` besides the missing one.
pub(super) fn serves(search: Search, n_levels: u32) -> bool {
    let stats = search.stats;
    let has_means = !matches!(stats.criterion, Criterion::Poisson | Criterion::AbsoluteError);
    (n_levels as usize) < MOST_LEVELS && stats.is_pair() && has_means
}

impl LevelBins {
    /// Sums the node's `rows`, each of which comes with its level, and returns the number of levels that it has.
    #[inline(always)]
    pub fn fill<'s>(
        &mut self,
        search: Search,
        rows: impl Iterator<Item = (u32, &'s NodeSample)> + Clone,
    ) -> usize {
        let stats = search.stats;
        self.table.resize(MOST_LEVELS, Default::default());
        let table = &mut self.table[..MOST_LEVELS];
        let mut present = 0u64;
        let mut add = |turn: usize, level: u32, place: usize, amount: f64| {
            let level = level as usize % MOST_LEVELS;
            table[level][turn % COPIES][place % 2] += amount;
            present |= 1 << level;
        };
        if stats.criterion.classifies() {
            for (turn, (level, sample)) in rows.clone().enumerate() {
                add(turn, level, sample.place as usize, sample.weight);
            }
        } else {
            for (turn, (level, sample)) in rows.clone().enumerate() {
                add(turn, level, 0, sample.weight);
                add(turn, level, 1, stats.deviation(sample));
            }
        }
        // Every level that is present has a row, so without a higher limit the counts do not matter.
        if search.limits.count > 1 {
            self.counts.resize(MOST_LEVELS, 0);
            rows.for_each(|(level, _)| self.counts[level as usize] += 1);
        }
        let classifies = stats.criterion.classifies();
        self.sorted.clear();
        self.sorted.extend(set_bits(present).map(|level| {
            let count = self.counts.get_mut(level).map_or(0, std::mem::take).max(1);
            let mut bin = Bin { sums: [0.0; 2], count };
            for sums in std::mem::take(&mut table[level]) {
                bin.add(Bin { sums, count: 0 });
            }
            let weight = if classifies { bin.sums[0] + bin.sums[1] } else { bin.sums[0] };
            (ordered_bits(bin.sums[1] / weight), level as u32, bin)
        }));
        self.sorted.len()
    }

    /// The best parting of the two or more levels that were [filled](Self::fill) in.
    pub fn best_split(&mut self, search: Search, scratch: &mut Scratch) -> Result<Option<Subset>> {
        self.sorted.sort_by_key(|&(mean, ..)| mean);
        let mut best = self.best_cut(search, scratch)?;
        if search.limits.restrict_leaves() && (3..=EXHAUSTIVE).contains(&self.sorted.len()) {
            // If the limits rule out the best cut, the best parting may be no cut of the sorted order.
            let limits = Limits { count: 1, weight: 0.0, ..search.limits };
            if best != self.best_cut(Search { limits, ..search }, scratch)? {
                best = self.best_parting(search, scratch)?;
            }
        }
        let Some((gain, is_left)) = best else { return Ok(None) };
        let mut sides = [0u64; 2];
        for (index, &(_, level, _)) in self.sorted.iter().enumerate() {
            sides[usize::from(is_left >> index & 1 == 0)] |= 1 << level;
        }
        let mut levels = memory::with_capacity(self.sorted.len())?;
        sides.iter().for_each(|&side| levels.extend(set_bits(side).map(|level| level as u32)));
        Ok(Some(Subset { gain, levels, n_left: sides[0].count_ones() as usize }))
    }

    /// The gain of the best cut of the sorted levels, and a bit for each of them that goes left.
    #[inline(always)]
    fn best_cut(&self, search: Search, scratch: &mut Scratch) -> Result<Option<(f64, u64)>> {
        let mut left = Bin::default();
        let left_side = |n_left: u32, bin: &mut [f64]| {
            left.add(self.sorted[n_left as usize - 1].2);
            bin[..2].copy_from_slice(&left.sums);
            left.count
        };
        let cut = search.best_of(1..self.sorted.len() as u32, left_side, scratch)?;
        Ok(cut.map(|cut| (cut.gain, (1 << cut.below) - 1)))
    }

    /// As [`best_cut`](Self::best_cut), among all partings of a few levels.
    fn best_parting(&self, search: Search, scratch: &mut Scratch) -> Result<Option<(f64, u64)>> {
        let mut bins = [[0.0; BIN_STEP]; EXHAUSTIVE];
        let mut counts = [0; EXHAUSTIVE];
        for (index, (.., bin)) in self.sorted.iter().enumerate() {
            bins[index][..2].copy_from_slice(&bin.sums);
            counts[index] = bin.count;
        }
        best_of_all(search, bins.as_flattened(), &counts[..self.sorted.len()], scratch)
    }
}
