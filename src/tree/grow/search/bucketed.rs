//! The sorted search of one feature, which sorts only the samples that can lie by the best split.
//!
//! The samples are summed into *buckets* of consecutive keys. That gives the gain of every split
//! between two buckets, the best of which is a *floor*, and an upper bound on the gain of any split
//! inside one. Only the few buckets whose bound reaches the floor are sorted and swept. So the
//! search is exact, and for m samples it costs little more than O(m).
//!
//! # The bound
//!
//! Let a split have weights a and b on its sides, and an *excess* e, which is the weighted sum of
//! the left targets' deviations from the node's mean. Its gain is e² (a + b) / (a b). Inside a
//! bucket, a b is least at one of the ends, since it is concave. And e strays from the midpoint of
//! its values at the ends by at most half the sum of the bucket's absolute deviations.
//!
//! It serves squared error of one output, and the Gini impurity of two classes, which is twice the
//! squared error of the indicator of one.

use fearless_simd::{f64x4, f64x8, u8x32, u64x4};

use super::node_view::NodeView;
use super::sorted::{SortEntry, radix_sort};
use crate::simd::{
    Bytes, Select, Simd, SimdBase, SimdMask, for_each_bit, load_then_store, vectorized,
};
use crate::tree::Criterion;
use crate::tree::grow::candidate::KeySplit;
use crate::tree::grow::gain::{SplitSums, right_weight};
use crate::tree::grow::ranks::RankedColumn;
use crate::tree::grow::stats::NodeStats;
use crate::{Result, memory};

/// A bucket is known by a byte, and its sums stay in the first-level cache.
const MAX_BUCKETS: usize = 256;

/// A node has this many times the square root of its samples in buckets. With more, fewer samples
/// are swept. Any from 2 to 5 was about as fast.
const BUCKETS_PER_ROOT: usize = 4;

/// Fewer samples are sorted faster, and a column of fewer values has a short histogram. Both limits
/// are heuristics.
const MIN_SAMPLES: usize = 128;
const MIN_VALUES: u32 = 2 * MAX_BUCKETS as u32;

/// The buckets whose bounds make one vector.
const LANES: usize = 8;

/// A bucket is swept if its bound is within this many tie margins of the floor. It is a heuristic,
/// which leaves room for rounding and for a run of ties.
const TIE_MARGINS_OF_SLACK: f64 = 100.0;

/// The sums of a bucket: its weight, its targets, their absolute deviations, and its samples.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Bucket([f64; 4]);

/// A value for the start of each bucket, and for the end of the last.
type Boundaries = [f64; MAX_BUCKETS + LANES];

/// The sums of the buckets, and of all that lies before each.
struct Sums {
    buckets: [Bucket; MAX_BUCKETS],
    left_weights: Boundaries,
    left_sums: Boundaries,
    left_counts: Boundaries,
    deviations: Boundaries,
    excesses: Boundaries,
    /// What the square of an excess is multiplied by to give a gain.
    factors: Boundaries,
}

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct BucketedSearch {
    /// The best gain of the features that this thread has searched in the node.
    floor: f64,
    /// The bucket of each sample, padded to whole words of a bit mask.
    bucket_of: Vec<u8>,
    sums: Option<Box<Sums>>,
    entries: Vec<SortEntry>,
    spare: Vec<SortEntry>,
}

/// How the targets of a node are measured. Classes count from the first, so that whole weights have
/// exact sums.
#[derive(Clone, Copy)]
struct Scale {
    origin: f64,
    /// The node's mean, as nearly as one number can hold it.
    center: f64,
    node_weight: f64,
    node_sum: f64,
    /// See [`SplitSums::squared_error_gain`].
    divisor: f64,
}

impl Scale {
    fn of(stats: &NodeStats) -> Self {
        let node_weight = stats.weight;
        let [first, second] = stats.classes[..] else {
            let center = stats.centers[0];
            let node_sum = stats.totals[1];
            return Self { origin: center, center, node_weight, node_sum, divisor: 1.0 };
        };
        let origin = f64::from(first);
        let step = f64::from(second) - origin;
        let node_sum = step * stats.totals[1];
        let center = origin + node_sum / node_weight;
        Self { origin, center, node_weight, node_sum, divisor: 0.5 * step * step }
    }
}

impl BucketedSearch {
    /// Whether this search serves a node, and a dense `column`, faster than the others.
    #[inline]
    pub fn is_faster(node: NodeView, column: &RankedColumn) -> bool {
        let stats = node.stats;
        node.samples.len() >= MIN_SAMPLES
            && column.n_values >= MIN_VALUES
            && column.max_rank < column.n_values
            && stats.bins_are_pairs()
            && matches!(stats.criterion, Criterion::Gini | Criterion::SquaredError)
            && node.constraints.monotonic == 0
    }

    /// Has to be called before the first search of each node.
    #[inline]
    pub fn start_node(&mut self) {
        self.floor = 0.0;
    }

    /// The best valid split of `keys`, none of which is missing. If an earlier feature of the node
    /// has a better one, the result may be any worse split, or none.
    pub fn best_split(&mut self, node: NodeView, keys: &[u32]) -> Result<Option<KeySplit>> {
        let scale = Scale::of(node.stats);
        let n_buckets = (BUCKETS_PER_ROOT * keys.len().isqrt()).next_multiple_of(LANES);
        let n_buckets = n_buckets.min(MAX_BUCKETS);
        memory::resize(&mut self.bucket_of, keys.len().next_multiple_of(64), 0)?;
        self.entries.clear();
        memory::reserve(&mut self.entries, keys.len())?;

        let Self { floor, bucket_of, sums, entries, spare } = self;
        let sums = sums.get_or_insert_with(Sums::new);
        let max_key = vectorized!(simd => {
            let max_key = assign_buckets(keys, n_buckets, bucket_of);
            sums.accumulate(simd, node, scale, n_buckets, bucket_of);
            *floor = floor.max(sums.best_boundary_gain(simd, node, scale, n_buckets));
            let min_gain = *floor - TIE_MARGINS_OF_SLACK * node.stats.tie_margin();
            let contenders = sums.contenders(simd, n_buckets, min_gain);
            list_samples(simd, contenders, bucket_of, keys, entries);
            max_key
        });

        radix_sort(entries, max_key, spare)?;
        let best = sums.sweep(node, scale, bucket_of, entries);
        *floor = best.map_or(*floor, |best| floor.max(best.gain));
        Ok(best)
    }
}

/// Cuts the range of `keys` evenly into buckets, and writes that of each. Returns the largest key.
#[inline(always)]
fn assign_buckets(keys: &[u32], n_buckets: usize, bucket_of: &mut [u8]) -> u32 {
    // A key keeps 16 bits, and a bucket has 8 beside a fraction of 23, so no product overflows.
    const FRACTION_BITS: u32 = 23;

    let mut min = u32::MAX;
    let mut max = 0;
    for &key in keys {
        min = min.min(key);
        max = max.max(key);
    }
    let dropped_bits = 16u32.saturating_sub((max - min).leading_zeros());
    let slope = ((n_buckets as u32) << FRACTION_BITS) / (((max - min) >> dropped_bits) + 1);
    for (bucket, &key) in bucket_of.iter_mut().zip(keys) {
        *bucket = ((((key - min) >> dropped_bits) * slope) >> FRACTION_BITS) as u8;
    }
    max
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &Boundaries, first: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &values[first..first + LANES])
}

impl Sums {
    fn new() -> Box<Self> {
        let zeros = [0.0; MAX_BUCKETS + LANES];
        Box::new(Self {
            buckets: [Bucket::default(); MAX_BUCKETS],
            left_weights: zeros,
            left_sums: zeros,
            left_counts: zeros,
            deviations: zeros,
            excesses: zeros,
            factors: zeros,
        })
    }

    /// Sums the samples into their buckets, and those into the left side of each boundary. The
    /// buckets are zero before and after.
    #[inline(always)]
    fn accumulate<S: Simd>(
        &mut self,
        simd: S,
        node: NodeView,
        scale: Scale,
        n_buckets: usize,
        bucket_of: &[u8],
    ) {
        const ONE: u64 = 1f64.to_bits();
        const ALL: u64 = u64::MAX;

        // A sample adds [w, w, w, 1] times [1, y - origin, |y - center|, 1].
        let origins = f64x4::load_array(simd, [0.0, scale.origin, scale.center, 0.0]);
        let target_bits = u64x4::load_array(simd, [0, ALL, ALL >> 1, 0]);
        let target_ones = u64x4::load_array(simd, [ONE, 0, 0, ONE]);
        let weight_bits = u64x4::load_array(simd, [ALL, ALL, ALL, 0]);
        let weight_ones = u64x4::load_array(simd, [0, 0, 0, ONE]);
        let bucket_of = &bucket_of[..node.samples.len()];
        load_then_store(
            bucket_of.len(),
            #[inline(always)]
            |position| {
                let sample = &node.samples[position];
                let targets = (f64x4::splat(simd, sample.target) - origins).bitcast::<u64x4<S>>();
                let targets: f64x4<S> = (targets & target_bits | target_ones).bitcast();
                let weights = u64x4::splat(simd, sample.weight.to_bits());
                let weights: f64x4<S> = (weights & weight_bits | weight_ones).bitcast();
                (bucket_of[position], weights * targets)
            },
            #[inline(always)]
            |(bucket, amounts)| {
                let Bucket(sums) = &mut self.buckets[usize::from(bucket)];
                (f64x4::load_array_ref(simd, sums) + amounts).store_array(sums);
            },
        );

        let center_error = (scale.origin - scale.center + scale.node_sum / scale.node_weight).abs();
        let [mut left_weight, mut left_sum, mut left_count] = [0.0; 3];
        for (index, bucket) in self.buckets[..n_buckets].iter_mut().enumerate() {
            let Bucket([weight, sum, deviation, count]) = std::mem::take(bucket);
            left_weight += weight;
            left_sum += sum;
            left_count += count;
            self.deviations[index] = deviation + weight * center_error;
            self.left_weights[index + 1] = left_weight;
            self.left_sums[index + 1] = left_sum;
            self.left_counts[index + 1] = left_count;
        }
    }

    /// The best gain of a valid split between two buckets, or 0. Sets `excesses` and `factors`.
    #[inline(always)]
    fn best_boundary_gain<S: Simd>(
        &mut self,
        simd: S,
        node: NodeView,
        scale: Scale,
        n_buckets: usize,
    ) -> f64 {
        let constraints = node.constraints;
        let mean = scale.node_sum / scale.node_weight;
        let min_weight = f64::EPSILON * scale.node_weight;
        let numerator = f64x8::splat(simd, scale.node_weight / scale.divisor);
        let mut best = f64x8::splat(simd, 0.0);

        // The first boundary has nothing on its left, so the vectors start from the second.
        self.factors[0] = f64::MAX;
        for first in (1..n_buckets).step_by(LANES) {
            let left_weight = load(simd, &self.left_weights, first);
            let right_weight = (-left_weight + scale.node_weight).max(min_weight);
            let excess = load(simd, &self.left_sums, first) - left_weight * mean;
            let factor = numerator / (left_weight.max(min_weight) * right_weight);
            excess.store_slice(&mut self.excesses[first..first + LANES]);
            factor.store_slice(&mut self.factors[first..first + LANES]);

            let left_count = load(simd, &self.left_counts, first);
            let smaller_count = left_count.min(-left_count + node.samples.len() as f64);
            let is_valid = smaller_count.simd_ge(constraints.min_samples as f64)
                & left_weight.min(right_weight).simd_ge(constraints.min_weight);
            best = is_valid.select(best.max(excess * excess * factor), best);
        }
        best.reduce_max()
    }

    /// A bit for each bucket in or beside which a split may gain `min_gain`.
    #[inline(always)]
    fn contenders<S: Simd>(&self, simd: S, n_buckets: usize, min_gain: f64) -> [u8; 32] {
        let mut bits = [0; MAX_BUCKETS / LANES];
        for (first, bits) in (0..n_buckets).step_by(LANES).zip(&mut bits) {
            let before = load(simd, &self.excesses, first);
            let after = load(simd, &self.excesses, first + 1);
            let inside = ((before + after).abs() + load(simd, &self.deviations, first)) * 0.5;
            // Only rounding can put an end above that, but the floor's own buckets must be swept.
            let excess = inside.max(before.abs()).max(after.abs());
            let factor = load(simd, &self.factors, first).max(load(simd, &self.factors, first + 1));
            *bits = (excess * excess * factor).simd_ge(min_gain).to_bitmask() as u8;
        }
        bits
    }

    /// The best valid split between two of the sorted `entries` that no other sample lies between.
    fn sweep(
        &self,
        node: NodeView,
        scale: Scale,
        bucket_of: &[u8],
        entries: &[SortEntry],
    ) -> Option<KeySplit> {
        let Scale { node_weight, node_sum, .. } = scale;
        let constraints = node.constraints;
        let valid_counts = constraints.min_samples..=node.samples.len() - constraints.min_samples;
        let mut best = None;
        let mut gain_to_beat = f64::MIN;
        let mut last_left = 0;
        let mut n_left = 0;

        let bucket = |entry: &SortEntry| usize::from(bucket_of[entry.position()]);
        for entries in entries.chunk_by(|a, b| bucket(a) == bucket(b)) {
            let bucket = bucket(&entries[0]);
            let mut left_weight = self.left_weights[bucket];
            let mut left_sum = self.left_sums[bucket];
            if n_left != self.left_counts[bucket] as usize {
                n_left = self.left_counts[bucket] as usize;
                last_left = u32::MAX;
            }

            for entry in entries {
                let right_weight = right_weight(node_weight, left_weight);
                let sums = SplitSums { node_weight, node_sum, left_weight, left_sum, right_weight };
                let gain = sums.squared_error_gain(scale.divisor);
                if (gain > gain_to_beat) & (last_left < entry.key())
                    && valid_counts.contains(&n_left)
                    && left_weight.min(right_weight) >= constraints.min_weight
                {
                    best = Some(KeySplit::between(last_left, entry.key(), gain));
                    gain_to_beat = gain + node.stats.tie_margin();
                }

                let sample = &node.samples[entry.position()];
                left_weight += sample.weight;
                left_sum += sample.weight * (sample.target - scale.origin);
                n_left += 1;
                last_left = entry.key();
            }
        }
        best
    }
}

/// Adds to `entries`, which have room, the samples whose buckets have a bit in `contenders`.
#[inline(always)]
fn list_samples<S: Simd>(
    simd: S,
    contenders: [u8; 32],
    bucket_of: &[u8],
    keys: &[u32],
    entries: &mut Vec<SortEntry>,
) {
    let contenders = u8x32::load_array(simd, contenders);
    let bits = u8x32::load_array(simd, bytemuck::cast([[1u8, 2, 4, 8, 16, 32, 64, 128]; 4]));
    let (halves, _) = bucket_of.as_chunks::<32>();
    for (first, halves) in (0..keys.len()).step_by(64).zip(halves.chunks_exact(2)) {
        let mut mask = 0;
        for (shift, half) in [0, 32].into_iter().zip(halves) {
            let buckets = u8x32::load_array_ref(simd, half);
            let found = contenders.swizzle_dyn(buckets >> 3) & bits.swizzle_dyn(buckets & 7);
            mask |= found.simd_ne(0).to_bitmask() << shift;
        }
        mask &= u64::MAX >> 64usize.saturating_sub(keys.len() - first);
        for_each_bit(
            mask,
            #[inline(always)]
            |bit| entries.push(SortEntry::new(keys[first + bit], first + bit)),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::grow::ranks::NodeKeys;
    use crate::tree::grow::testing::{assert_is_best, for_each_node};

    #[test]
    fn finds_the_best_threshold_and_sweeps_few_samples() {
        let mut rng = Rng::new(0);
        let mut search = BucketedSearch::default();
        for (n_rows, n_keys) in [(200, 1 << 30), (230, 70), (150, 5), (9, 1000)] {
            for_each_node(n_rows, |node| {
                let is_served =
                    [Criterion::Gini, Criterion::SquaredError].contains(&node.stats.criterion);
                if !(is_served && node.stats.bins_are_pairs()) {
                    return;
                }
                let keys = node.samples.iter().map(|_| rng.below(n_keys) as u32).collect();
                let keys = NodeKeys::new(keys, n_keys as u32);
                search.start_node();
                let first = search.best_split(node, &keys.listed).unwrap();
                // The second search has the best gain itself for its floor.
                let second = search.best_split(node, &keys.listed).unwrap();
                assert_is_best(node, &keys, &[first, second]);
                assert!(n_rows != 200 || search.entries.len() < node.samples.len());
            });
        }
    }
}
