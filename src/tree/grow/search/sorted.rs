//! The textbook's search for the best split of one feature (Breiman and others, 1984): sort the
//! samples by key, and try every position between two different keys.
//!
//! Missing values are tried on the right, where they may be alone, and then on the left. For m
//! samples the cost is O(m log m), or O(m) in a node that is large enough for a radix sort.

use super::absolute_error::AbsoluteErrorSweep;
use super::best::BestSplit;
use super::node_view::NodeView;
use super::sweep::{Sweep, with_bin_sweep};
use crate::simd::prefetch_line;
use crate::tree::Criterion;
use crate::tree::grow::candidate::KeySplit;
use crate::tree::grow::ranks::NodeKeys;
use crate::{Result, memory};

/// From this many entries, a radix sort is faster than a comparison sort. It is a heuristic.
const MIN_RADIX_ENTRIES: usize = 1024;

/// The counters of a digit of this many bits take 8 KiB, and so fit the first-level cache.
const MAX_DIGIT_BITS: u32 = 11;
const MAX_DIGITS: usize = 1 << MAX_DIGIT_BITS;

/// How many samples ahead of the sweep one is prefetched. It is a heuristic.
const PREFETCH_DISTANCE: usize = 24;

/// A sample's key and its position, in one word that orders by key and then by position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SortEntry(u64);

impl SortEntry {
    #[inline(always)]
    pub fn new(key: u32, position: usize) -> Self {
        Self(u64::from(key) << 32 | position as u64)
    }

    #[inline(always)]
    pub fn key(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn position(self) -> usize {
        self.0 as u32 as usize
    }
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct SortedSearch {
    entries: Vec<SortEntry>,
    spare: Vec<SortEntry>,
    left: Vec<f64>,
}

impl SortedSearch {
    /// The best valid split of `keys`, which are left all listed.
    #[inline(always)]
    pub fn best_split(&mut self, node: NodeView, keys: &mut NodeKeys) -> Result<Option<KeySplit>> {
        let Self { entries, spare, left } = self;
        keys.list_all(node.samples.len())?;
        let missing = keys.missing;

        entries.clear();
        memory::reserve(entries, node.samples.len())?;
        let listed = keys.listed.iter().enumerate();
        entries.extend(listed.map(|(position, &key)| SortEntry::new(key, position)));
        radix_sort(entries, missing, spare)?;

        if node.stats.criterion == Criterion::AbsoluteError {
            let mut sweep = AbsoluteErrorSweep::new(node)?;
            let best = sweep_samples(node, &mut sweep, entries, missing);
            return sweep.status.map(|()| best);
        }
        memory::resize(left, node.stats.bin_len(), 0.0)?;
        Ok(with_bin_sweep!(node.stats, left, _simd, sweep => {
            sweep_samples(node, sweep, entries, missing)
        }))
    }
}

/// The best split of the sorted `entries`.
#[inline(always)]
fn sweep_samples(
    node: NodeView,
    sweep: &mut impl Sweep,
    entries: &mut [SortEntry],
    missing: u32,
) -> Option<KeySplit> {
    let n_missing = entries.iter().rev().take_while(|entry| entry.key() == missing).count();
    let has_missing = n_missing > 0;
    let mut best = BestSplit::new(node);
    let mut best_split = None;

    for pass in 0..1 + usize::from(has_missing) {
        let missing_left = pass == 1;
        if missing_left {
            entries.rotate_right(n_missing);
        }
        sweep.reset();
        sweep.look_ahead(entries.iter().map(|entry| entry.position()));

        for (index, pair) in entries.windows(2).enumerate() {
            if let Some(ahead) = entries.get(index + PREFETCH_DISTANCE) {
                prefetch_line(&node.samples[ahead.position()].target);
            }
            sweep.move_sample(&node.samples[pair[0].position()]);
            // The keys fall after the missing values, and the first pass has tried that split.
            best.offer(sweep, index + 1, index, pair[0].key() < pair[1].key());
        }

        if let Some(split) = best.take() {
            let last_left = entries[split.index].key();
            let first_right = entries[split.index + 1].key();
            let missing_left = has_missing.then_some(missing_left);
            best_split = Some(split.between(last_left, first_right, missing_left));
        }
    }
    best_split
}

/// Sorts `entries` that are in order of position, and whose keys are at most `max_key`. A long list
/// is sorted by a stable radix sort of the keys, from the least significant digit.
pub(crate) fn radix_sort(
    entries: &mut Vec<SortEntry>,
    max_key: u32,
    spare: &mut Vec<SortEntry>,
) -> Result<()> {
    if entries.len() < MIN_RADIX_ENTRIES {
        entries.sort_unstable();
        return Ok(());
    }
    let key_bits = u32::BITS - max_key.leading_zeros();
    let n_passes = key_bits.div_ceil(MAX_DIGIT_BITS).max(1);
    let digit_bits = key_bits.div_ceil(n_passes).max(1);
    memory::resize(spare, entries.len(), SortEntry(0))?;

    for shift in (32..32 + key_bits).step_by(digit_bits as usize) {
        // The remainder changes nothing, but lets the compiler drop the bounds checks.
        let mask = (1 << digit_bits) - 1;
        let digit = |SortEntry(bits)| ((bits >> shift) as usize & mask) % MAX_DIGITS;

        let mut starts = [0u32; MAX_DIGITS];
        entries.iter().for_each(|&entry| starts[digit(entry)] += 1);
        let mut total = 0;
        for start in &mut starts[..=mask] {
            total += std::mem::replace(start, total);
        }

        for &entry in &*entries {
            spare[starts[digit(entry)] as usize] = entry;
            starts[digit(entry)] += 1;
        }
        std::mem::swap(entries, spare);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::grow::testing::{assert_is_best, for_each_monotonic_node, random_keys};

    #[test]
    fn finds_the_best_of_all_thresholds() {
        let mut rng = Rng::new(0);
        let mut search = SortedSearch::default();
        for_each_monotonic_node(29, |node| {
            for n_keys in [4, 1000] {
                let mut keys = random_keys(node, n_keys, &mut rng);
                let found = search.best_split(node, &mut keys).unwrap();
                assert_is_best(node, &keys, &[found]);
            }
        });
    }

    #[test]
    fn radix_sort_equals_a_comparison_sort() -> Result<()> {
        let mut rng = Rng::new(0);
        for max_key in [0, 1, 2047, 2048, 5_000_000, u32::MAX] {
            let entry = |position| SortEntry::new(rng.below(max_key as usize + 1) as u32, position);
            let mut entries: Vec<_> = (0..MIN_RADIX_ENTRIES + 3).map(entry).collect();
            let mut expected = entries.clone();
            expected.sort_unstable();

            radix_sort(&mut entries, max_key, &mut Vec::new())?;
            assert!(entries == expected, "keys up to {max_key}");
        }
        Ok(())
    }
}
