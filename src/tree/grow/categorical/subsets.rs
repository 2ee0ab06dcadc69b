//! The best split of a feature's categories into two subsets. A missing value is one more category.
//!
//! For two classes, and for squared error or Poisson deviance of one output, the best subset is a
//! prefix of the categories sorted by their mean (Breiman and others, 1984), but for the case of
//! [`NodeCategories::zeros_with_one_more`]. That costs O(m + k log k) for m samples and k
//! categories.
//!
//! Otherwise all the subsets of a few categories are tried. Many are sorted along the first
//! principal component of their class probabilities or means (Coppersmith, Hong and Hosking, 1999),
//! or by their medians, and neither of those is exact.

use super::projection::project;
use crate::data::weighted_median;
use crate::rng::Rng;
use crate::tree::grow::candidate::SubsetSplit;
use crate::tree::grow::ranks::NodeKeys;
use crate::tree::grow::search::{EnumeratedSearch, NodeView, ScalarSearch};
use crate::tree::{Criterion, Targets};
use crate::{MatrixView, Result, memory};

/// All subsets are tried up to this many categories; fewer for absolute error, where each one costs
/// a pass over the samples. Both limits are heuristics, since each category doubles the cost.
pub(super) const MAX_EXHAUSTIVE: usize = 12;
const MAX_EXHAUSTIVE_ABSOLUTE: usize = 8;

/// Categories are found by sorting the samples, and not by a table, if the feature has more
/// than this many for each sample. It is a heuristic.
const MAX_CATEGORIES_PER_SAMPLE: usize = 8;

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct SubsetScratch {
    scalar: ScalarSearch,
    enumerated: EnumeratedSearch,
}

/// The categories that a node has.
struct NodeCategories<'a> {
    node: NodeView<'a>,
    /// Their codes, ascending.
    codes: Vec<u32>,
    /// For each sample, the index of its own category among those.
    category_indices: &'a [u32],
}

/// The best valid subset of the categories that are `keys`, or with `rng` a random one. The keys
/// are overwritten.
pub(crate) fn best_subset(
    node: NodeView,
    keys: &mut NodeKeys,
    rng: Option<Rng>,
    scratch: &mut SubsetScratch,
) -> Result<Option<SubsetSplit>> {
    let NodeView { stats, samples, .. } = node;
    let codes = present_categories(keys, samples.len())?;
    let n_categories = codes.len();
    let categories = NodeCategories { node, codes, category_indices: &keys.listed };

    if let Some(mut rng) = rng {
        let mut sides = memory::collect((0..n_categories).map(|_| rng.below(2) as u32))?;
        if sides.iter().all(|&side| side == sides[0]) {
            sides[rng.below(n_categories)] ^= 1;
        }
        return categories.split_by_keys(&sides, scratch);
    }
    if let (Criterion::AbsoluteError, Targets::Values(values)) = (stats.criterion, stats.targets) {
        return categories.by_absolute_error(values, scratch);
    }

    let sorts_exactly = stats.n_outputs == 1 && stats.classes.len() <= 2;
    // A limit on the leaves can rule out every split of the sorted order.
    if n_categories <= MAX_EXHAUSTIVE && (node.constraints.limit_leaf_size() || !sorts_exactly) {
        categories.by_all_subsets(scratch)
    } else if sorts_exactly {
        categories.by_mean(scratch)
    } else {
        let coordinates = project(node, categories.category_indices, n_categories)?;
        categories.split_by_values(&coordinates, scratch)
    }
}

/// The best of all subsets of a few categories, given the bin of each and its number of samples.
/// Returns its gain, and a bit for each category that goes left. The last one stays on the right.
pub(super) fn best_of_all_subsets(
    node: NodeView,
    bins: &[f64],
    counts: &[usize],
    enumerated: &mut EnumeratedSearch,
) -> Result<Option<(f64, u64)>> {
    // In the order of a Gray code, one category changes sides at each step.
    let gray = |step: usize| step ^ step >> 1;
    let mut n_left = 0;
    let fill_left = |step: usize, bin: &mut [f64]| {
        let moved = step.trailing_zeros() as usize;
        let joins = gray(step) >> moved & 1 == 1;
        let sign = if joins { 1.0 } else { -1.0 };
        let moved_bin = &bins[moved * bin.len()..];
        bin.iter_mut().zip(moved_bin).for_each(|(sum, part)| *sum += sign * part);
        n_left = if joins { n_left + counts[moved] } else { n_left - counts[moved] };
        n_left
    };
    let split = enumerated.best_split(node, 1..1 << (counts.len() - 1), fill_left)?;
    Ok(split.map(|split| (split.gain, gray(split.index) as u64)))
}

/// The categories that a node has, ascending. Replaces `keys` with indices among them.
fn present_categories(keys: &mut NodeKeys, n_samples: usize) -> Result<Vec<u32>> {
    keys.list_all(n_samples)?;
    if keys.missing as usize > MAX_CATEGORIES_PER_SAMPLE * n_samples {
        let mut categories = memory::copy(&keys.listed)?;
        categories.sort_unstable();
        categories.dedup();
        for key in &mut keys.listed {
            *key = categories.partition_point(|category| category < key) as u32;
        }
        return Ok(categories);
    }

    let mut index_of = memory::filled(u32::MAX, keys.missing as usize + 1)?;
    keys.listed.iter().for_each(|&key| index_of[key as usize] = 0);
    let is_present = |&category: &u32| index_of[category as usize] == 0;
    let categories = memory::collect((0..=keys.missing).filter(is_present))?;

    for (&category, index) in categories.iter().zip(0..) {
        index_of[category as usize] = index;
    }
    keys.listed.iter_mut().for_each(|key| *key = index_of[*key as usize]);
    Ok(categories)
}

impl NodeCategories<'_> {
    /// The split in which the categories of some indices go left.
    fn subset(&self, gain: f64, goes_left: impl Fn(usize) -> bool) -> Result<SubsetSplit> {
        let side = |is_left: bool| {
            let goes_left = &goes_left;
            let indices = (0..self.codes.len()).filter(move |&index| goes_left(index) == is_left);
            indices.map(|index| self.codes[index])
        };
        let mut categories = memory::with_capacity(self.codes.len())?;
        categories.extend(side(true));
        let n_left = categories.len();
        categories.extend(side(false));
        Ok(SubsetSplit { gain, categories, n_left })
    }

    /// The split of the larger gain, or the first if they tie.
    fn better(
        &self,
        first: Option<SubsetSplit>,
        second: Option<SubsetSplit>,
    ) -> Option<SubsetSplit> {
        let gain_to_beat =
            first.as_ref().map_or(f64::MIN, |first| first.gain + self.node.stats.tie_margin());
        second.filter(|second| second.gain > gain_to_beat).or(first)
    }

    /// The best split of the samples by `order`, which gives each category a key.
    fn split_by_keys(
        &self,
        order: &[u32],
        scratch: &mut SubsetScratch,
    ) -> Result<Option<SubsetSplit>> {
        let keys =
            memory::collect(self.category_indices.iter().map(|&index| order[index as usize]))?;
        let mut keys = NodeKeys::new(keys, order.len() as u32);
        let Some(split) = scratch.scalar.best_split(self.node, &mut keys)? else { return Ok(None) };
        self.subset(split.gain, |index| order[index] <= split.last_left).map(Some)
    }

    /// The best split of the categories sorted by their `values`.
    fn split_by_values(
        &self,
        values: &[f64],
        scratch: &mut SubsetScratch,
    ) -> Result<Option<SubsetSplit>> {
        let mut sorted = memory::collect(0..values.len())?;
        sorted.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]).then(a.cmp(&b)));
        let mut order = memory::zeros(values.len())?;
        sorted.into_iter().zip(0..).for_each(|(index, key)| order[index] = key);
        self.split_by_keys(&order, scratch)
    }

    /// The bin of each category, and its number of samples. Either the categories or the classes
    /// are few.
    fn bins(&self) -> Result<(Vec<f64>, Vec<usize>)> {
        let NodeView { stats, samples, .. } = self.node;
        let bin_len = stats.bin_len();
        let mut bins: Vec<f64> = memory::zeros(self.codes.len() * bin_len)?;
        let mut counts: Vec<usize> = memory::zeros(self.codes.len())?;
        for (sample, &index) in samples.iter().zip(self.category_indices) {
            stats.for_each_contribution(sample, |slot, amount| {
                bins[index as usize * bin_len + slot] += amount
            });
            counts[index as usize] += 1;
        }
        Ok((bins, counts))
    }

    /// Every split, as a bit for each category that goes left. The last one stays on the right.
    fn all_subsets(&self) -> std::ops::Range<u32> {
        1..1 << (self.codes.len() - 1)
    }

    fn by_all_subsets(&self, scratch: &mut SubsetScratch) -> Result<Option<SubsetSplit>> {
        let (bins, counts) = self.bins()?;
        let best = best_of_all_subsets(self.node, &bins, &counts, &mut scratch.enumerated)?;
        best.map(|(gain, is_left)| self.subset(gain, |index| is_left >> index & 1 == 1)).transpose()
    }

    /// For one output of a regression, or of two classes.
    fn by_mean(&self, scratch: &mut SubsetScratch) -> Result<Option<SubsetSplit>> {
        let stats = self.node.stats;
        let (bins, counts) = self.bins()?;
        let mean = |bin: &[f64]| bin[1] / stats.weight_of(bin);
        let means = memory::collect(bins.chunks_exact(stats.bin_len()).map(mean))?;
        let best = self.split_by_values(&means, scratch)?;
        if stats.criterion != Criterion::Poisson {
            return Ok(best);
        }
        Ok(self.better(best, self.zeros_with_one_more(&bins, &counts, scratch)?))
    }

    /// Under Poisson deviance, the categories whose targets are all zero may not be a side alone.
    /// The gain is convex in a side's weight and sum, so where that rules out the best split of the
    /// sorted order, the best subset is another such split, or those categories with any one more.
    fn zeros_with_one_more(
        &self,
        bins: &[f64],
        counts: &[usize],
        scratch: &mut SubsetScratch,
    ) -> Result<Option<SubsetSplit>> {
        let NodeView { stats, samples, .. } = self.node;
        let mut is_zero = memory::filled(true, self.codes.len())?;
        for (sample, &index) in samples.iter().zip(self.category_indices) {
            is_zero[index as usize] &= sample.target == 0.0;
        }

        let bin_len = stats.bin_len();
        let mut zeros_bin = vec![0.0; bin_len];
        let mut zeros_count = 0;
        for index in (0..is_zero.len()).filter(|&index| is_zero[index]) {
            zeros_bin.iter_mut().zip(&bins[index * bin_len..]).for_each(|(sum, part)| *sum += part);
            zeros_count += counts[index];
        }
        if zeros_count == 0 {
            return Ok(None);
        }

        let fill_left = |index: usize, bin: &mut [f64]| {
            for (slot, sum) in bin.iter_mut().enumerate() {
                *sum = zeros_bin[slot] + bins[index * bin_len + slot];
            }
            zeros_count + counts[index]
        };
        let others = (0..is_zero.len()).filter(|&index| !is_zero[index]);
        let Some(split) = scratch.enumerated.best_split(self.node, others, fill_left)? else {
            return Ok(None);
        };
        self.subset(split.gain, |index| is_zero[index] || index == split.index).map(Some)
    }

    /// Tries all the subsets of a few categories, and sorts many by their medians.
    fn by_absolute_error(
        &self,
        values: MatrixView<f64>,
        scratch: &mut SubsetScratch,
    ) -> Result<Option<SubsetSplit>> {
        let n_categories = self.codes.len();
        if n_categories <= MAX_EXHAUSTIVE_ABSOLUTE {
            return self.all_subsets().try_fold(None, |best, left_bits| {
                let sides: Vec<u32> =
                    (0..n_categories).map(|index| !left_bits >> index & 1).collect();
                Ok(self.better(best, self.split_by_keys(&sides, scratch)?))
            });
        }

        let mut groups = memory::filled(Vec::new(), n_categories)?;
        for (sample, &index) in self.node.samples.iter().zip(self.category_indices) {
            let total = values.row(sample.row as usize).iter().sum();
            memory::push(&mut groups[index as usize], (total, sample.weight))?;
        }
        let medians = memory::collect(groups.iter_mut().map(|group| weighted_median(group)))?;
        self.split_by_values(&medians, scratch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::grow::testing::{assert_is_best_subset, for_each_node, random_keys};

    #[test]
    fn finds_the_best_of_all_subsets() {
        let mut rng = Rng::new(0);
        let mut scratch = SubsetScratch::default();
        for_each_node(33, |node| {
            let mut keys = random_keys(node, 5, &mut rng);
            let categories = keys.listed.clone();
            let found = best_subset(node, &mut keys, None, &mut scratch).unwrap();
            assert_is_best_subset(node, &categories, found);
        });
    }
}
