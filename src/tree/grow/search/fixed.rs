//! Scores eight features that have one split each, and so need no search, in the lanes of a vector.
//!
//! One pass over the samples sums the left sides of all eight splits. It serves any criterion but
//! absolute error.

use std::hint::select_unpredictable;

use fearless_simd::{f64x8, i64x8};

use super::enumerated::EnumeratedSearch;
use super::node_view::NodeView;
use crate::Result;
use crate::simd::sort::LANES;
use crate::simd::{Bytes, ExtractToken, Simd, SimdBase, set_bits};
use crate::tree::Criterion;
use crate::tree::grow::candidate::{FeatureOutcome, SplitCandidate, SplitKind};
use crate::tree::grow::gain::{SplitSums, right_weight};
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::stats::NodeStats;

/// One thread's buffers.
#[derive(Default)]
pub(super) struct FixedSplits {
    /// For each slot of a bin, its sum over the left side of each lane's split.
    pub left_sums: Vec<[f64; LANES]>,
    enumerated: EnumeratedSearch,
}

impl FixedSplits {
    /// Calls `report` for each of `features` whose split has an empty side, and for the best of the
    /// others. The left sides have the `left_sums`, and `n_left` samples. `kind` describes the
    /// split of a lane, given its gain.
    pub fn report_best(
        &mut self,
        node: NodeView,
        features: &[u32],
        n_left: [i64; LANES],
        kind: impl Fn(usize, f64) -> SplitKind,
        mut report: impl FnMut(u32, FeatureOutcome),
    ) -> Result<()> {
        let mut varying_lanes = 0u64;
        for (lane, (&feature, &n_left)) in features.iter().zip(&n_left).enumerate() {
            if n_left == 0 || n_left as usize == node.samples.len() {
                report(feature, FeatureOutcome::Constant);
            } else {
                varying_lanes |= 1 << lane;
            }
        }
        if varying_lanes == 0 {
            return Ok(());
        }

        let is_quadratic =
            matches!(node.stats.criterion, Criterion::Gini | Criterion::SquaredError);
        let best = if is_quadratic && node.stats.bins_are_pairs() {
            self.best_of_pairs(node, varying_lanes, n_left)
        } else {
            let fill_left = |lane: usize, bin: &mut [f64]| {
                let lane = lane % LANES;
                bin.iter_mut().zip(&self.left_sums).for_each(|(sum, lanes)| *sum = lanes[lane]);
                n_left[lane] as usize
            };
            let best = self.enumerated.best_split(node, set_bits(varying_lanes), fill_left)?;
            best.map(|split| (split.index, split.gain))
        };
        let Some((lane, gain)) = best else {
            let first_varying = features[varying_lanes.trailing_zeros() as usize];
            report(first_varying, FeatureOutcome::NoValidSplit);
            return Ok(());
        };

        let feature = features[lane];
        let candidate = SplitCandidate { feature: feature as usize, gain, kind: kind(lane, gain) };
        report(feature, FeatureOutcome::Split(candidate));
        Ok(())
    }

    /// The best valid split of the `varying_lanes`, and its gain, for squared error or the Gini
    /// impurity of two classes. Of splits that tie, the first wins.
    #[inline]
    fn best_of_pairs(
        &self,
        node: NodeView,
        varying_lanes: u64,
        n_left: [i64; LANES],
    ) -> Option<(usize, f64)> {
        let NodeView { stats, samples, constraints, .. } = node;
        let classifies = stats.criterion.classifies();
        let tie_margin = stats.tie_margin();
        let [firsts, seconds] = [self.left_sums[0], self.left_sums[1]];

        let mut best = (0, f64::MIN);
        for lane in 0..LANES {
            let left_weight = if classifies { firsts[lane] + seconds[lane] } else { firsts[lane] };
            let sums = SplitSums {
                node_weight: stats.weight,
                node_sum: stats.totals[1],
                left_weight,
                left_sum: seconds[lane],
                right_weight: right_weight(stats.weight, left_weight),
            };
            let gain = sums.squared_error_gain(if classifies { 0.5 } else { 1.0 });

            let n_left = n_left[lane] as usize;
            let is_valid = (varying_lanes >> lane & 1 == 1)
                & (n_left.min(samples.len() - n_left) >= constraints.min_samples)
                & (left_weight >= constraints.min_weight)
                & (sums.right_weight >= constraints.min_weight);
            best =
                select_unpredictable(is_valid & (gain > best.1 + tie_margin), (lane, gain), best);
        }
        (best.1 >= 0.0).then_some(best)
    }
}

/// Sums samples into the left side of the split in each lane.
pub(super) struct LeftSides<'a, S: Simd> {
    stats: &'a NodeStats<'a>,
    n_left: i64x8<S>,
    /// If bins are pairs, they are summed in `pair`, which stays in registers.
    is_pair: bool,
    pair: [f64x8<S>; 2],
    sums: &'a mut [[f64; LANES]],
}

impl<'a, S: Simd> LeftSides<'a, S> {
    /// Empty sides. `sums` has an entry for each slot of a bin.
    #[inline(always)]
    pub fn new(simd: S, stats: &'a NodeStats, sums: &'a mut [[f64; LANES]]) -> Self {
        sums.fill([0.0; LANES]);
        Self {
            stats,
            n_left: i64x8::splat(simd, 0),
            is_pair: stats.bins_are_pairs(),
            pair: [f64x8::splat(simd, 0.0); 2],
            sums,
        }
    }

    /// Adds a sample in the lanes where `is_left` is all ones, which is -1. The others are zero.
    #[inline(always)]
    pub fn add(&mut self, sample: &NodeSample, is_left: i64x8<S>) {
        let simd = is_left.token();
        let masked = |amount: f64| -> f64x8<S> { (is_left & amount.to_bits() as i64).bitcast() };
        self.n_left -= is_left;

        if !self.is_pair {
            return self.stats.for_each_contribution(
                sample,
                #[inline(always)]
                |slot, amount| {
                    let sums = &mut self.sums[slot];
                    (f64x8::load_array_ref(simd, sums) + masked(amount)).store_array(sums);
                },
            );
        }
        let [first, second] = self.stats.pair(sample);
        self.pair = [self.pair[0] + masked(first), self.pair[1] + masked(second)];
    }

    /// Completes the sums, and returns the number of samples on each left side.
    #[inline(always)]
    pub fn finish(self) -> [i64; LANES] {
        if self.is_pair {
            self.sums[..2].copy_from_slice(&[self.pair[0].to_array(), self.pair[1].to_array()]);
        }
        self.n_left.to_array()
    }
}
