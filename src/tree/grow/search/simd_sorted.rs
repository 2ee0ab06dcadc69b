//! The sorted search of eight features at once, one in each lane of a vector.
//!
//! A sample's rank and its position make one 32-bit word. A sorting network orders the words of all
//! the lanes together, and one sweep then scores every split of every feature. Neither step
//! branches on the data. For m samples the cost is O(m log² m), with a small constant.
//!
//! It serves squared error, and the Gini impurity of one output, on numeric features that are dense
//! and have no missing values.

use fearless_simd::{f64x8, i64x8, u32x8};

use super::bucketed::BucketedSearch;
use super::lane_sweep::{
    GiniSweep, LaneSweep, OutputsSweep, PairSweep, ScaledSample, Slots, write_excess,
};
use super::node_view::NodeView;
use crate::float::power_of_two_scale;
use crate::simd::sort::{BLOCK, KeyRow, LANES, sort_lanes};
use crate::simd::{
    Bytes, ExtractToken, Select, Simd, SimdBase, SimdCombine, SimdMask, SimdWiden, set_bits,
    vectorized,
};
use crate::tree::Criterion;
use crate::tree::grow::candidate::{FeatureOutcome, KeySplit};
use crate::tree::grow::ranks::Ranks;
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::stats::{BIN_ALIGNMENT, NodeStats};
use crate::{Result, memory};

/// With several outputs, the most slots in the bins of a node's samples, so that they stay in the
/// second-level cache. It is a heuristic.
const MAX_EXCESS_SLOTS: usize = 1 << 17;

/// The best split of the features in some lanes.
#[derive(Clone, Copy)]
pub(crate) struct LaneSplit {
    pub lane: usize,
    pub feature: usize,
    pub gain: f64,
    /// The number of samples on the left.
    pub n_left: usize,
    /// The largest rank on the left, and the smallest on the right.
    pub ranks: [u32; 2],
}

/// What the search of some lanes found.
pub(crate) struct LaneOutcome {
    pub best: Option<LaneSplit>,
    /// A bit for each lane whose feature is not constant.
    varying_lanes: u64,
}

impl LaneOutcome {
    /// The lanes of those of the searched `features` that are constant.
    #[inline(always)]
    pub fn constant_lanes(&self, features: &[u32]) -> impl Iterator<Item = usize> + use<> {
        set_bits(!self.varying_lanes & ((1 << features.len()) - 1))
    }
}

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct SimdSortedSearch {
    /// In each lane, the words of one feature: a rank above, and a position in the low bits.
    words: Vec<KeyRow>,
    samples: Vec<ScaledSample>,
    /// Whether `samples` are those of the current node. All its features share them.
    has_samples: bool,
    /// The weight of each class on the left, in each lane.
    left: Vec<[f64; LANES]>,
    /// The buffers of an [`OutputsSweep`]. The first is filled when `samples` are.
    excesses: Vec<Slots>,
    left_excesses: Vec<Slots>,
}

/// The number of low bits of a word that hold a position.
#[inline(always)]
fn position_bits(n_samples: usize) -> u32 {
    n_samples.next_power_of_two().ilog2()
}

impl SimdSortedSearch {
    /// Whether this search serves the criterion and the outputs, in a node of `n_samples`.
    pub fn supports(stats: &NodeStats, n_samples: usize) -> bool {
        match stats.criterion {
            Criterion::Gini => stats.n_outputs == 1,
            Criterion::SquaredError => {
                stats.n_outputs == 1 || n_samples * stats.n_outputs <= MAX_EXCESS_SLOTS
            }
            _ => false,
        }
    }

    /// Whether the ranks of some `features` fit in a word beside a position, and are searched
    /// faster together than one by one.
    pub fn is_faster(ranks: &Ranks, node: NodeView, features: &[u32]) -> bool {
        let n_samples = node.samples.len();
        let bits = position_bits(n_samples);

        // These costs are rough, heuristic counts of cycles. A scalar search pays for the call, for
        // each sample, and unless it has buckets, for each distinct value. This one pays for the
        // sweep and the network.
        let cost_per_value = 20 + 3 * node.stats.bin_len();
        let cost_of_outputs = node.stats.n_outputs - 1;
        let simd_cost = n_samples * (20 + bits.pow(2) as usize / 2 + 4 * cost_of_outputs);
        let mut scalar_cost = 0;
        let mut rank_bits = 0;
        for &feature in features {
            let column = &ranks.columns[feature as usize];
            let n_values = n_samples.min(column.n_values as usize);
            scalar_cost += if BucketedSearch::is_faster(node, column) {
                600 + 6 * n_samples
            } else {
                200 + (4 + cost_of_outputs) * n_samples + cost_per_value * n_values
            };
            rank_bits |= column.max_rank;
        }
        rank_bits.leading_zeros() >= bits && scalar_cost > simd_cost
    }

    /// Has to be called before the first search of each node.
    #[inline]
    pub fn start_node(&mut self) {
        self.has_samples = false;
    }

    /// Searches up to eight `features`. Calls `report` for each one that is constant, and for the
    /// best of the others.
    pub fn search(
        &mut self,
        ranks: &Ranks,
        node: NodeView,
        features: &[u32],
        mut report: impl FnMut(u32, FeatureOutcome),
    ) -> Result<()> {
        let outcome @ LaneOutcome { best, varying_lanes } =
            self.search_lanes(ranks, node, features)?;
        for lane in outcome.constant_lanes(features) {
            report(features[lane], FeatureOutcome::Constant);
        }
        if let Some(LaneSplit { lane, feature, gain, ranks: [last_left, first_right], .. }) = best {
            let split = KeySplit::between(last_left, first_right, gain);
            report(features[lane], FeatureOutcome::Split(split.on_feature(feature)));
        } else if varying_lanes != 0 {
            report(features[varying_lanes.trailing_zeros() as usize], FeatureOutcome::NoValidSplit);
        }
        Ok(())
    }

    /// Searches up to eight `features`. Of splits that tie, that of the first wins.
    #[inline(always)]
    pub fn search_lanes(
        &mut self,
        ranks: &Ranks,
        node: NodeView,
        features: &[u32],
    ) -> Result<LaneOutcome> {
        self.reserve(node.samples.len(), node.stats.classes.len())?;
        if node.stats.n_outputs > 1 {
            self.prepare_excesses(node)?;
        }
        Ok(self.dispatch(ranks, node, features))
    }

    /// Copies the `samples` that were last searched to `sorted`, in their order in a `lane`.
    #[inline(always)]
    pub fn copy_in_order(&self, lane: usize, samples: &[NodeSample], sorted: &mut [NodeSample]) {
        let mask = (1 << position_bits(samples.len())) - 1;
        for (sample, words) in sorted.iter_mut().zip(&self.words) {
            *sample = samples[words.0[lane % LANES] as usize & mask];
        }
    }

    /// The samples and the classes are padded to powers of two, so that an index that has been
    /// masked needs no bounds check.
    #[inline(always)]
    fn reserve(&mut self, n_samples: usize, n_classes: usize) -> Result<()> {
        if self.words.len() < n_samples + BLOCK {
            let n_padded = n_samples.next_power_of_two();
            memory::resize(&mut self.words, n_samples + BLOCK, KeyRow::PADDING)?;
            memory::resize(&mut self.samples, n_padded, ScaledSample::default())?;
        }
        self.left.clear();
        memory::reserve(&mut self.left, n_classes.next_power_of_two())
    }

    /// Empties the left sides, and for a new node writes the excesses of its samples.
    fn prepare_excesses(&mut self, node: NodeView) -> Result<()> {
        let NodeView { stats, samples, .. } = node;
        let len = stats.bin_len() / BIN_ALIGNMENT;
        self.left_excesses.clear();
        memory::resize(&mut self.left_excesses, LANES * len, Slots::default())?;
        if !self.has_samples {
            self.excesses.clear();
            memory::resize(&mut self.excesses, samples.len() * len, Slots::default())?;
            let scale = power_of_two_scale(stats.weight);
            for (sample, bin) in samples.iter().zip(self.excesses.chunks_exact_mut(len)) {
                write_excess(stats, sample, scale, bin.as_flattened_mut());
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn scale_samples(&mut self, node: NodeView, scale: f64) {
        let stats = node.stats;
        for (scaled, sample) in self.samples.iter_mut().zip(node.samples) {
            let class_index = sample.class_index as usize;
            let has_many_classes = stats.classes.len() > 2;
            let second =
                if has_many_classes { stats.totals[class_index] } else { stats.pair(sample)[1] };
            let amounts = [scale * sample.weight, scale * second];
            *scaled = ScaledSample { amounts, class_index };
        }
    }

    fn dispatch(&mut self, ranks: &Ranks, node: NodeView, features: &[u32]) -> LaneOutcome {
        vectorized!(simd => self.sort_and_sweep(simd, ranks, node, features))
    }

    #[inline(always)]
    fn sort_and_sweep<S: Simd>(
        &mut self,
        simd: S,
        ranks: &Ranks,
        node: NodeView,
        features: &[u32],
    ) -> LaneOutcome {
        let stats = node.stats;
        let n_samples = node.samples.len();
        let scale = power_of_two_scale(stats.weight);
        if !self.has_samples {
            self.scale_samples(node, scale);
            self.has_samples = true;
        }

        self.words[n_samples..n_samples + BLOCK].fill(KeyRow::PADDING);
        let words = &mut self.words[..n_samples];
        write_words(simd, ranks, node, features, words);
        sort_lanes(&mut self.words[..n_samples.next_multiple_of(BLOCK)]);

        let sorted = SortedNode {
            node,
            features,
            words: &self.words[..n_samples],
            samples: &self.samples[..1 << position_bits(n_samples)],
            scale,
        };
        if stats.n_outputs > 1 {
            let Self { excesses, left_excesses, .. } = self;
            let sweep = OutputsSweep::new(simd, scale * stats.weight, excesses, left_excesses);
            return sorted.sweep(simd, sweep);
        }
        if stats.classes.len() <= 2 {
            return sorted.sweep(simd, PairSweep::new(simd, stats, scale));
        }
        self.left.resize(stats.classes.len().next_power_of_two(), [0.0; LANES]);
        let left = &mut self.left[..];
        sorted.sweep(simd, GiniSweep::new(simd, stats, scale, left))
    }
}

#[inline(always)]
fn write_words<S: Simd>(
    simd: S,
    ranks: &Ranks,
    node: NodeView,
    features: &[u32],
    words: &mut [KeyRow],
) {
    let bits = position_bits(node.samples.len());
    ranks.for_each_rank_vector(
        simd,
        features,
        node.samples,
        #[inline(always)]
        |position, ranks| (ranks << bits | position as u32).store_array(&mut words[position].0),
    );
}

/// A node whose words have been sorted.
#[derive(Clone, Copy)]
struct SortedNode<'a> {
    node: NodeView<'a>,
    features: &'a [u32],
    words: &'a [KeyRow],
    /// Their number is a power of two.
    samples: &'a [ScaledSample],
    /// The factor of the scaled weights.
    scale: f64,
}

impl SortedNode<'_> {
    /// Scores every split of every lane. Of splits that tie in a lane, the lowest wins.
    #[inline(always)]
    fn sweep<S: Simd>(self, simd: S, mut sweep: impl LaneSweep<S>) -> LaneOutcome {
        let Self { node, words, samples, scale, .. } = self;
        let constraints = node.constraints;
        let bits = samples.len().ilog2();
        let tie_margin = scale * node.stats.tie_margin();
        let mut gain_to_beat = f64x8::splat(simd, f64::MIN);
        let mut best_n_left = i64x8::splat(simd, 0);

        let max_n_left = words.len() - constraints.min_samples;
        for (n_left, pair) in (1..).zip(words[..=max_n_left].windows(2)) {
            let last_left = &pair[0].0;
            let first_right = &pair[1].0;
            let mut positions = [0; LANES];
            for (position, &word) in positions.iter_mut().zip(last_left) {
                *position = word as usize & (samples.len() - 1);
            }
            let (smaller_weight, gain) = sweep.move_samples(samples, positions);

            // Between equal ranks, the gain is set to all ones. That is a NaN, which beats nothing.
            let changed_bits =
                u32x8::load_array_ref(simd, last_left) ^ u32x8::load_array_ref(simd, first_right);
            let (low, high) = (changed_bits >> bits).simd_eq(0).to_vector().widen();
            let gain: f64x8<S> = (gain.bitcast::<i64x8<S>>() | low.combine(high)).bitcast();

            let mut is_better = gain.simd_gt(gain_to_beat);
            if constraints.min_weight > 0.0 {
                is_better &= smaller_weight.simd_ge(scale * constraints.min_weight);
            }
            if n_left >= constraints.min_samples {
                gain_to_beat = is_better.select(gain + tie_margin, gain_to_beat);
                best_n_left = is_better.select(i64x8::splat(simd, n_left as i64), best_n_left);
            }
        }

        self.best_of_lanes(gain_to_beat - tie_margin, best_n_left)
    }

    /// The outcome, given each lane's best scaled gain, and its number of samples on the left,
    /// which is 0 if the lane has no valid split.
    #[inline(always)]
    fn best_of_lanes<S: Simd>(self, gains: f64x8<S>, n_left: i64x8<S>) -> LaneOutcome {
        let Self { node, features, words, samples, scale } = self;
        let simd = gains.token();
        let bits = samples.len().ilog2();
        let used_lanes = (1 << features.len()) - 1;
        let lowest = u32x8::load_array_ref(simd, &words[0].0);
        let highest = u32x8::load_array_ref(simd, &words[words.len() - 1].0);
        let varying_lanes = ((lowest ^ highest) >> bits).simd_ne(0).to_bitmask() & used_lanes;

        // A spare lane is constant, or repeats an earlier one.
        let gains = gains.max(0.0);
        let is_best = gains.simd_ge(gains.reduce_max() - scale * node.stats.tie_margin());
        let best_lanes = is_best.to_bitmask() & n_left.simd_ne(0).to_bitmask();
        if best_lanes == 0 {
            return LaneOutcome { best: None, varying_lanes };
        }

        let lane = best_lanes.trailing_zeros() as usize % LANES;
        let n_left = n_left[lane] as usize;
        let best = LaneSplit {
            lane,
            feature: features[lane] as usize,
            gain: gains[lane] / scale,
            n_left,
            ranks: [words[n_left - 1].0[lane] >> bits, words[n_left].0[lane] >> bits],
        };
        LaneOutcome { best: Some(best), varying_lanes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, table};
    use crate::tree::grow::testing::{assert_best_of_features, for_each_node};
    use crate::{Context, Matrix};

    #[test]
    fn finds_the_best_threshold_of_all_the_lanes() -> Result<()> {
        let mut search = SimdSortedSearch::default();
        for (n_rows, hazard) in [(9, Hazard::None), (43, Hazard::Ties), (27, Hazard::Duplicates)] {
            let x = table(hazard, n_rows, 11, 0);
            let x = Matrix::from_fn(n_rows, 11, |i, j| if j == 2 { 1.0 } else { x.row(i)[j] });
            let ranks = Ranks::new(x.view().into(), &[], true, Context::default())?;

            for_each_node(n_rows, |node| {
                if !SimdSortedSearch::supports(node.stats, node.samples.len()) {
                    return;
                }
                search.start_node();
                for features in [&[7, 6, 5, 4, 3, 2, 1, 0][..], &[10, 8, 9]] {
                    assert_best_of_features(&ranks, node, features, |report| {
                        search.search(&ranks, node, features, report)
                    });
                }
            });
        }
        Ok(())
    }
}
