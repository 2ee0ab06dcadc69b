//! The search for the best split of one feature by a histogram.
//!
//! The samples are summed into a bin for each key, and the sweep goes over the bins that are not
//! empty. No two values share a bin, so the search is exact. For m samples and k keys it costs
//! O(m + k), with no sort. Missing values are tried on the right, where they may be alone, and then
//! on the left.

use fearless_simd::u8x64;

use super::best::BestSplit;
use super::node_view::NodeView;
use super::sweep::{BinSweep, with_bin_sweep};
use crate::simd::{
    Simd, SimdBase, SimdMask, for_each_where, load_then_store, set_bits, vectorized,
};
use crate::tree::Criterion;
use crate::tree::grow::candidate::{FeatureOutcome, KeySplit};
use crate::tree::grow::ranks::NodeKeys;
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::stats::{BIN_ALIGNMENT, N_ACCUMULATORS, NodeStats};
use crate::{Result, memory};

/// A histogram is faster than a sort up to this many keys for each sample. It is a heuristic, and
/// is high because an empty bin costs only a bit of a mask.
const MAX_KEYS_PER_SAMPLE: usize = 32;

/// The most slots in all the bins, so that they stay in the second-level cache.
const MAX_SLOTS: usize = 1 << 16;

/// With many classes and few samples, a bin costs more than its samples would one by one. So bins
/// that are longer than `SHORT_BIN` may have only so many slots for each sample. Both limits are
/// heuristics.
const SHORT_BIN: usize = 2 * BIN_ALIGNMENT;
const MAX_SLOTS_PER_SAMPLE: usize = 16;

/// With more samples than this for each key, it is faster to test each bin for emptiness than to
/// mark the key of each sample. It is a heuristic.
const CROWDED_SAMPLES_PER_KEY: usize = 4;

/// The keys whose marks make one vector. The buffers are rounded up to a multiple of this.
const KEYS_PER_BLOCK: usize = 64;

/// One thread's buffers. Between searches, `bins`, `counts` and `is_present` are all zero.
#[derive(Default)]
pub(crate) struct HistogramSearch {
    /// The bin of each key.
    bins: Vec<f64>,
    /// The number of samples of each key, if the constraints need it.
    counts: Vec<u32>,
    is_present: Vec<u8>,
    /// The keys that the node has, in increasing order.
    present: Vec<u32>,
    left: Vec<f64>,
}

impl HistogramSearch {
    /// Whether a histogram can search keys up to `missing`, and is faster than sorting them.
    pub fn is_faster(node: NodeView, missing: u32) -> bool {
        let n_samples = node.samples.len();
        let n_keys = missing as usize + 1;
        let bin_len = node.stats.bin_len();
        let n_slots = n_keys * bin_len;

        n_keys <= MAX_KEYS_PER_SAMPLE * n_samples
            && n_slots <= MAX_SLOTS.max(n_samples)
            && (bin_len <= SHORT_BIN || n_slots <= MAX_SLOTS_PER_SAMPLE * n_samples)
            && node.stats.criterion != Criterion::AbsoluteError
    }

    /// Whether [`search_bytes`](Self::search_bytes) can search keys up to `missing`, and is the
    /// fastest way to.
    pub fn suits_bytes(node: NodeView, missing: u32) -> bool {
        !node.constraints.need_counts()
            && node.samples.len() > CROWDED_SAMPLES_PER_KEY * missing as usize
            && Self::is_faster(node, missing)
    }

    /// The best valid split of `keys`.
    #[inline(always)]
    pub fn best_split(&mut self, node: NodeView, keys: &NodeKeys) -> Result<Option<KeySplit>> {
        self.fill(node, keys)?;
        Ok(self.sweep_and_clear(node, keys.missing))
    }

    /// Searches a `feature` in one pass over the samples, given the `ranks` of all the rows. Its
    /// keys are never gathered.
    pub fn search_bytes(
        &mut self,
        node: NodeView,
        feature: usize,
        ranks: &[u8],
        missing: u32,
    ) -> Result<FeatureOutcome> {
        let NodeView { stats, samples, .. } = node;
        let bin_len = stats.bin_len();
        self.reserve(missing, bin_len)?;
        let entry = |position: usize| {
            let sample = &samples[position];
            (ranks[sample.row as usize].into(), sample)
        };
        accumulate(stats, samples.len(), entry, missing, &mut self.bins);

        let Self { bins, present, .. } = self;
        vectorized!(_simd => list_nonzero_bins(bins, bin_len, missing, present));
        if self.present.len() < 2 {
            self.clear(node);
            return Ok(FeatureOutcome::Constant);
        }
        let best = self.sweep_and_clear(node, missing);
        Ok(FeatureOutcome::of(best.map(|split| split.on_feature(feature))))
    }

    /// Makes room for keys up to `missing`, and returns their number, rounded up to whole blocks.
    #[inline]
    fn reserve(&mut self, missing: u32, bin_len: usize) -> Result<usize> {
        let n_keys = (missing as usize + 1).next_multiple_of(KEYS_PER_BLOCK);
        memory::resize(&mut self.left, bin_len, 0.0)?;
        if self.bins.len() < n_keys * bin_len {
            memory::resize(&mut self.bins, n_keys * bin_len, 0.0)?;
        }
        if self.counts.len() < n_keys {
            memory::resize(&mut self.counts, n_keys, 0)?;
            memory::resize(&mut self.is_present, n_keys, 0)?;
            memory::reserve(&mut self.present, n_keys)?;
        }
        Ok(n_keys)
    }

    /// Sums the samples into the bins of their keys, and lists the keys that are present.
    fn fill(&mut self, node: NodeView, keys: &NodeKeys) -> Result<()> {
        let NodeView { stats, samples, constraints, .. } = node;
        let bin_len = stats.bin_len();
        let n_keys = self.reserve(keys.missing, bin_len)?;
        let bins = &mut self.bins[..];
        let counts = &mut self.counts[..n_keys];
        let is_present = &mut self.is_present[..n_keys];
        let present = &mut self.present;
        let listed = &keys.listed[..];

        listed.iter().for_each(|&key| is_present[key as usize] = 1);
        if constraints.need_counts() {
            listed.iter().for_each(|&key| counts[key as usize] += 1);
        }
        if keys.implicit.is_none() {
            let entry = |index: usize| (listed[index], &samples[index]);
            accumulate(stats, listed.len(), entry, keys.missing, bins);
        } else {
            let entry = |index: usize| (listed[index], &samples[keys.positions[index] as usize]);
            accumulate(stats, listed.len(), entry, keys.missing, bins);
        }

        let implicit = keys.implicit_in_use(samples.len()).map(|key| key as usize);
        if let Some(implicit) = implicit {
            is_present[implicit] = 1;
            if constraints.need_counts() {
                counts[implicit] = (samples.len() - listed.len()) as u32;
            }
        }
        vectorized!(simd => take_marked_keys(simd, is_present, present));

        // The bin of the implicit key is what the others leave of the node's.
        if let Some(implicit) = implicit {
            for (slot, total) in stats.totals.iter().enumerate() {
                let sums = present.iter().map(|&key| bins[key as usize * bin_len + slot]);
                bins[implicit * bin_len + slot] = total - sums.sum::<f64>();
            }
        }
        Ok(())
    }

    fn sweep_and_clear(&mut self, node: NodeView, missing: u32) -> Option<KeySplit> {
        let Self { bins, counts, present, left, .. } = self;
        let best = with_bin_sweep!(node.stats, left, simd, sweep => {
            sweep_bins(simd, node, sweep, bins, counts, present, missing)
        });
        self.clear(node);
        best
    }

    /// Zeroes the bins and the counts of the keys that are present.
    fn clear(&mut self, node: NodeView) {
        let chunks_per_bin = node.stats.bin_len() / BIN_ALIGNMENT;
        let (chunks, _) = self.bins.as_chunks_mut::<BIN_ALIGNMENT>();
        for chunk in 0..chunks_per_bin {
            for &key in &self.present {
                chunks[key as usize * chunks_per_bin + chunk] = [0.0; BIN_ALIGNMENT];
            }
        }
        if node.constraints.need_counts() {
            self.present.iter().for_each(|&key| self.counts[key as usize] = 0);
        }
    }
}

/// Adds `n_entries` samples to `bins`. `entry` gives each one's key, which is at most `missing`.
#[inline(always)]
fn accumulate<'s>(
    stats: &NodeStats,
    n_entries: usize,
    entry: impl Fn(usize) -> (u32, &'s NodeSample),
    missing: u32,
    bins: &mut [f64],
) {
    let bin_len = stats.bin_len();
    let n_slots = (missing as usize + 1) * bin_len;

    // A few keys get several accumulators each, if there are enough samples to repay adding those
    // up. The first block of bins has room for them.
    let has_room = (missing as usize) < KEYS_PER_BLOCK / N_ACCUMULATORS;
    let accumulator_stride = if has_room && n_entries > 2 * n_slots { n_slots } else { 0 };
    let locate = |index: usize| {
        let (key, sample) = entry(index);
        (index % N_ACCUMULATORS * accumulator_stride + key as usize * bin_len, sample)
    };

    match (stats.n_outputs, stats.criterion.classifies()) {
        (1, true) => {
            let load = |index: usize| {
                let (start, sample) = locate(index);
                (start + sample.class_index as usize, sample.weight)
            };
            load_then_store(n_entries, load, |(slot, weight)| bins[slot] += weight);
        }
        (1, false) if stats.bins_are_pairs() => {
            load_then_store(n_entries, locate, |(start, sample)| {
                let bin = &mut bins[start..start + 2];
                let weight = bin[0] + sample.weight;
                let sum = bin[1] + stats.weighted_residual(sample);
                bin[0] = weight;
                bin[1] = sum;
            })
        }
        _ => load_then_store(n_entries, locate, |(start, sample)| {
            stats.for_each_contribution(sample, |slot, amount| bins[start + slot] += amount);
        }),
    }

    if accumulator_stride > 0 {
        let (first, others) = bins[..N_ACCUMULATORS * n_slots].split_at_mut(n_slots);
        for other in others.chunks_exact_mut(n_slots) {
            first.iter_mut().zip(other).for_each(|(sum, part)| *sum += std::mem::take(part));
        }
    }
}

/// Lists the keys that are marked in `is_present`, and clears their marks.
#[inline(always)]
fn take_marked_keys<S: Simd>(simd: S, is_present: &mut [u8], present: &mut Vec<u32>) {
    present.clear();
    let (blocks, _) = is_present.as_chunks_mut::<KEYS_PER_BLOCK>();
    for (block, marks) in blocks.iter_mut().enumerate() {
        let mask = u8x64::load_array_ref(simd, marks).simd_ne(0).to_bitmask();
        present.extend(set_bits(mask).map(|bit| (KEYS_PER_BLOCK * block + bit) as u32));
        *marks = [0; KEYS_PER_BLOCK];
    }
}

/// Lists the keys up to `missing` whose bins are not all zero.
#[inline(always)]
fn list_nonzero_bins(bins: &[f64], bin_len: usize, missing: u32, present: &mut Vec<u32>) {
    let is_nonzero = |key: usize| {
        bins[key * bin_len..][..bin_len].iter().fold(0, |bits, sum| bits | sum.to_bits()) != 0
    };
    present.clear();
    for_each_where(missing as usize + 1, is_nonzero, |key| present.push(key as u32));
}

/// The best split between the bins of the keys that are `present`.
#[inline(always)]
fn sweep_bins<S: Simd>(
    simd: S,
    node: NodeView,
    sweep: &mut impl BinSweep,
    bins: &[f64],
    counts: &[u32],
    present: &[u32],
    missing: u32,
) -> Option<KeySplit> {
    let bin_len = node.stats.bin_len();
    let need_counts = node.constraints.need_counts();
    let count_of = |key: u32| if need_counts { counts[key as usize] as usize } else { 1 };
    let has_missing = present.last() == Some(&missing);
    let mut best = BestSplit::new(node);
    let mut best_split = None;

    for pass in 0..1 + usize::from(has_missing) {
        let missing_left = pass == 1;
        let mut n_left = 0;
        sweep.reset();
        if missing_left {
            sweep.move_bin(simd, &bins[missing as usize * bin_len..][..bin_len]);
            n_left = count_of(missing);
        }

        // One bin has to stay on the right.
        let n_splits = present.len() - 1 - pass;
        for (index, &key) in present[..n_splits].iter().enumerate() {
            sweep.move_bin(simd, &bins[key as usize * bin_len..][..bin_len]);
            n_left += count_of(key);
            best.offer(sweep, n_left, index, true);
        }

        if let Some(split) = best.take() {
            let last_left = present[split.index];
            let first_right = present[split.index + 1];
            let missing_left = has_missing.then_some(missing_left);
            best_split = Some(split.between(last_left, first_right, missing_left));
        }
    }
    best_split
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::grow::candidate::SplitKind;
    use crate::tree::grow::testing::{assert_is_best, for_each_monotonic_node, random_keys};

    const N_ROWS: usize = 55;

    /// The same keys, of which those that are 1 are implicit.
    fn with_implicit_key(keys: &NodeKeys) -> NodeKeys {
        let entries = keys.listed.iter().copied().zip(0..).filter(|&(key, _)| key != 1);
        let (listed, positions) = entries.unzip();
        NodeKeys { listed, positions, implicit: Some(1), ..NodeKeys::new(Vec::new(), keys.missing) }
    }

    #[test]
    fn finds_the_best_of_all_thresholds() {
        let mut rng = Rng::new(0);
        let mut search = HistogramSearch::default();
        for_each_monotonic_node(N_ROWS, |node| {
            if node.stats.criterion == Criterion::AbsoluteError {
                return;
            }
            // Three keys use several accumulators, and seventy take more than one block.
            for n_keys in [3, 70] {
                let keys = random_keys(node, n_keys, &mut rng);
                let mut found = vec![
                    search.best_split(node, &keys).unwrap(),
                    search.best_split(node, &with_implicit_key(&keys)).unwrap(),
                ];
                if !node.constraints.need_counts() {
                    found.push(search_as_bytes(&mut search, node, &keys));
                }
                assert_is_best(node, &keys, &found);
            }
        });
    }

    fn search_as_bytes(
        search: &mut HistogramSearch,
        node: NodeView,
        keys: &NodeKeys,
    ) -> Option<KeySplit> {
        let mut ranks = [0; N_ROWS];
        let outcome = search.search_bytes(node, 0, &ranks, keys.missing).unwrap();
        assert!(matches!(outcome, FeatureOutcome::Constant));

        for (sample, &key) in node.samples.iter().zip(&keys.listed) {
            ranks[sample.row as usize] = key as u8;
        }
        match search.search_bytes(node, 0, &ranks, keys.missing).unwrap() {
            FeatureOutcome::Split(candidate) => match candidate.kind {
                SplitKind::Ranks { split, .. } => Some(split),
                _ => panic!("a histogram splits between ranks"),
            },
            _ => None,
        }
    }
}
