//! Keeps the best valid split of those that a sweep passes.
//!
//! A split replaces the best so far only if its gain is larger by more than the tie margin. So of
//! splits that are equally good but for rounding, the first wins.

use std::hint::select_unpredictable;

use super::node_view::{Constraints, NodeView};
use super::sweep::Sweep;
use crate::tree::grow::candidate::KeySplit;

/// The index that stands for no split.
const NONE: usize = usize::MAX;

/// A split that has won, known by the index under which it was offered.
#[derive(Clone, Copy)]
pub(crate) struct IndexedSplit {
    pub index: usize,
    pub gain: f64,
    mid_prediction: f64,
}

impl IndexedSplit {
    /// The split, given the keys on either side of it.
    #[inline(always)]
    pub(super) fn between(
        self,
        last_left: u32,
        first_right: u32,
        missing_left: Option<bool>,
    ) -> KeySplit {
        let Self { gain, mid_prediction, .. } = self;
        KeySplit { gain, last_left, first_right, missing_left, mid_prediction }
    }
}

/// The best split so far. Whether the next is better is unpredictable, so unless there are
/// constraints, nothing branches on it.
pub(super) struct BestSplit {
    constraints: Constraints,
    is_constrained: bool,
    n_samples: usize,
    node_weight: f64,
    tie_margin: f64,
    /// The bits of the best gain plus the margin. That is not negative, so the bits order as it
    /// does, and an integer can be selected without a branch.
    gain_to_beat: i64,
    index: usize,
    mid_prediction: f64,
}

impl BestSplit {
    #[inline(always)]
    pub fn new(node: NodeView) -> Self {
        let NodeView { stats, samples, constraints, .. } = node;
        Self {
            constraints,
            is_constrained: constraints.limit_leaf_size() || constraints.monotonic != 0,
            n_samples: samples.len(),
            node_weight: stats.weight,
            tie_margin: stats.tie_margin(),
            gain_to_beat: -1,
            index: NONE,
            mid_prediction: 0.0,
        }
    }

    /// Considers the current split of `sweep`, which has `n_left` samples on its left, under an
    /// `index` of the caller's choice. It is ignored unless it `separates_keys`.
    #[inline(always)]
    pub fn offer(&mut self, sweep: &impl Sweep, n_left: usize, index: usize, separates_keys: bool) {
        let gain = sweep.gain();
        let is_possible = separates_keys & (gain > f64::NEG_INFINITY);
        // Only rounding makes a finite gain negative.
        let gain = if gain > 0.0 { gain } else { 0.0 };

        let is_better = is_possible & (gain.to_bits() as i64 > self.gain_to_beat);
        if self.is_constrained && !(is_better && self.accept(sweep, n_left)) {
            return;
        }

        let raised = (gain + self.tie_margin).to_bits() as i64;
        self.gain_to_beat = select_unpredictable(is_better, raised, self.gain_to_beat);
        self.index = select_unpredictable(is_better, index, self.index);
    }

    /// Whether a split satisfies the constraints. If so, its `mid_prediction` is recorded.
    #[inline(always)]
    fn accept(&mut self, sweep: &impl Sweep, n_left: usize) -> bool {
        let Constraints { min_samples, min_weight, monotonic, bounds } = self.constraints;
        let smaller_count = n_left.min(self.n_samples - n_left);
        let smaller_weight = sweep.left_weight().min(self.node_weight - sweep.left_weight());
        if smaller_count < min_samples || (min_weight > 0.0 && smaller_weight < min_weight) {
            return false;
        }

        if monotonic != 0 {
            let (left, right) = sweep.predictions();
            let (low, high) = bounds;
            let goes_wrong_way = (right - left) * f64::from(monotonic) < 0.0;
            if goes_wrong_way || left.min(right) < low || left.max(right) > high {
                return false;
            }
            self.mid_prediction = left.midpoint(right);
        }
        true
    }

    /// The best split that was offered since the last call, if it beats all the earlier ones.
    #[inline(always)]
    pub fn take(&mut self) -> Option<IndexedSplit> {
        let index = std::mem::replace(&mut self.index, NONE);
        let gain = f64::from_bits(self.gain_to_beat as u64) - self.tie_margin;
        (index != NONE).then_some(IndexedSplit { index, gain, mid_prediction: self.mid_prediction })
    }
}
