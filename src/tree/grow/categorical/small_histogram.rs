//! The best [subset](super::subsets) in the usual case: fewer than 64 categories, and one output
//! that has two classes or is fitted by squared error.
//!
//! Most nodes are small, so what counts is the cost of a call. One pass sums the samples into a
//! fixed table, a set of categories is one word, and only the categories that the node has are
//! sorted, swept and cleared.

use super::subsets::{MAX_EXHAUSTIVE, best_of_all_subsets};
use crate::simd::set_bits;
use crate::tree::Criterion;
use crate::tree::grow::candidate::SubsetSplit;
use crate::tree::grow::ranks::ordered_bits;
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::search::{Constraints, EnumeratedSearch, NodeView};
use crate::tree::grow::stats::{BIN_ALIGNMENT, N_ACCUMULATORS};
use crate::{Result, memory};

/// The categories, the missing one included, that fit the bits of one word.
const MAX_CATEGORIES: usize = u64::BITS as usize;

/// The [pair](crate::tree::grow::stats::NodeStats::pair) of sums of some samples, and their number.
#[derive(Clone, Copy, Default)]
struct CountedPair {
    sums: [f64; 2],
    count: usize,
}

impl CountedPair {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.sums = [self.sums[0] + other.sums[0], self.sums[1] + other.sums[1]];
        self.count += other.count;
    }
}

/// A category that the node has.
struct PresentCategory {
    /// The [`ordered_bits`] of its mean.
    mean_bits: u64,
    code: u32,
    bin: CountedPair,
}

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct SmallHistogram {
    /// For each category, accumulators of its pair of sums. Between searches, these and the counts
    /// are zero.
    table: Vec<[[f64; 2]; N_ACCUMULATORS]>,
    counts: Vec<usize>,
    /// The categories that the node has.
    present: Vec<PresentCategory>,
    enumerated: EnumeratedSearch,
}

impl SmallHistogram {
    /// Whether this search serves a node, in a column of `n_categories` besides the missing one.
    pub fn supports(node: NodeView, n_categories: u32) -> bool {
        let stats = node.stats;
        let sorts_by_mean =
            !matches!(stats.criterion, Criterion::Poisson | Criterion::AbsoluteError);
        (n_categories as usize) < MAX_CATEGORIES && stats.bins_are_pairs() && sorts_by_mean
    }

    /// Sums the node's `samples`, each of which comes with its category, and returns the number of
    /// categories that it has.
    #[inline(always)]
    pub fn fill<'s>(
        &mut self,
        node: NodeView,
        samples: impl Iterator<Item = (u32, &'s NodeSample)> + Clone,
    ) -> usize {
        let stats = node.stats;
        self.table.resize(MAX_CATEGORIES, Default::default());
        let table = &mut self.table[..MAX_CATEGORIES];
        let mut present = 0u64;
        let mut add = |position: usize, category: u32, slot: usize, amount: f64| {
            let category = category as usize % MAX_CATEGORIES;
            table[category][position % N_ACCUMULATORS][slot % 2] += amount;
            present |= 1 << category;
        };

        if stats.criterion.classifies() {
            for (position, (category, sample)) in samples.clone().enumerate() {
                add(position, category, sample.class_index as usize, sample.weight);
            }
        } else {
            for (position, (category, sample)) in samples.clone().enumerate() {
                add(position, category, 0, sample.weight);
                add(position, category, 1, stats.weighted_residual(sample));
            }
        }

        if node.constraints.need_counts() {
            self.counts.resize(MAX_CATEGORIES, 0);
            samples.for_each(|(category, _)| self.counts[category as usize] += 1);
        }

        let classifies = stats.criterion.classifies();
        self.present.clear();
        self.present.extend(set_bits(present).map(|category| {
            let count = self.counts.get_mut(category).map_or(0, std::mem::take).max(1);
            let mut bin = CountedPair { sums: [0.0; 2], count };
            for sums in std::mem::take(&mut table[category]) {
                bin.add(CountedPair { sums, count: 0 });
            }
            let weight = if classifies { bin.sums[0] + bin.sums[1] } else { bin.sums[0] };
            let mean_bits = ordered_bits(bin.sums[1] / weight);
            PresentCategory { mean_bits, code: category as u32, bin }
        }));
        self.present.len()
    }

    /// The best subset of the two or more categories that were [filled](Self::fill) in.
    pub fn best_split(&mut self, node: NodeView) -> Result<Option<SubsetSplit>> {
        self.present.sort_by_key(|category| category.mean_bits);

        let mut best = self.best_prefix(node)?;
        let can_try_all = (3..=MAX_EXHAUSTIVE).contains(&self.present.len());
        if node.constraints.limit_leaf_size() && can_try_all {
            // If the constraints rule out the best prefix, the best subset may be no prefix at all.
            let constraints = Constraints { min_samples: 1, min_weight: 0.0, ..node.constraints };
            if best != self.best_prefix(NodeView { constraints, ..node })? {
                best = self.best_exhaustive(node)?;
            }
        }

        let Some((gain, left_bits)) = best else { return Ok(None) };
        let mut sides = [0u64; 2];
        for (index, category) in self.present.iter().enumerate() {
            sides[usize::from(left_bits >> index & 1 == 0)] |= 1 << category.code;
        }
        let mut categories = memory::with_capacity(self.present.len())?;
        for side in sides {
            categories.extend(set_bits(side).map(|category| category as u32));
        }
        Ok(Some(SubsetSplit { gain, categories, n_left: sides[0].count_ones() as usize }))
    }

    /// The gain of the best prefix of the sorted categories, and a bit for each of them that goes
    /// left.
    #[inline(always)]
    fn best_prefix(&mut self, node: NodeView) -> Result<Option<(f64, u64)>> {
        let mut left = CountedPair::default();
        let fill_left = |n_left: usize, bin: &mut [f64]| {
            left.add(self.present[n_left - 1].bin);
            bin[..2].copy_from_slice(&left.sums);
            left.count
        };
        let best = self.enumerated.best_split(node, 1..self.present.len(), fill_left)?;
        Ok(best.map(|best| (best.gain, (1 << best.index) - 1)))
    }

    /// As [`best_prefix`](Self::best_prefix), among all subsets of a few categories.
    fn best_exhaustive(&mut self, node: NodeView) -> Result<Option<(f64, u64)>> {
        let mut bins = [[0.0; BIN_ALIGNMENT]; MAX_EXHAUSTIVE];
        let mut counts = [0; MAX_EXHAUSTIVE];
        for (index, PresentCategory { bin, .. }) in self.present.iter().enumerate() {
            bins[index][..2].copy_from_slice(&bin.sums);
            counts[index] = bin.count;
        }
        let counts = &counts[..self.present.len()];
        best_of_all_subsets(node, bins.as_flattened(), counts, &mut self.enumerated)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::grow::testing::{assert_is_best_subset, for_each_node, random_keys};

    #[test]
    fn finds_the_best_of_all_subsets() {
        let mut rng = Rng::new(0);
        let mut histogram = SmallHistogram::default();
        for_each_node(41, |node| {
            for n_categories in (2..7).filter(|&n| SmallHistogram::supports(node, n)) {
                let keys = random_keys(node, n_categories, &mut rng);
                histogram.fill(node, keys.listed.iter().copied().zip(node.samples));
                assert_is_best_subset(node, &keys.listed, histogram.best_split(node).unwrap());
            }
        });
    }
}
