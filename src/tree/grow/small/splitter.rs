//! Chooses the split of a small node, and divides its samples by it.

use std::hint::select_unpredictable;

use crate::data::typed;
use crate::simd::sort::LANES;
use crate::tree::Method;
use crate::tree::grow::candidate::{FeatureOutcome, SplitKind};
use crate::tree::grow::feature_sampler::FeatureSampler;
use crate::tree::grow::grower::Grower;
use crate::tree::grow::node::feature_rng;
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::search::{Constraints, LaneSplit, NodeView, random_threshold};
use crate::tree::grow::stats::NodeStats;
use crate::tree::grow::threshold::snap_to_f32_boundary;
use crate::tree::grow::workspace::SearchScratch;
use crate::{Context, Float, Result, Rows, memory};

/// A node that has drawn more features than this checks for cancellation. It is a heuristic.
const MAX_UNCHECKED_DRAWS: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct SmallSplit {
    pub feature: usize,
    /// The number of samples on the left.
    pub n_left: usize,
    pub threshold: Threshold,
}

#[derive(Clone, Copy)]
pub(super) enum Threshold {
    /// Midway between the values of these ranks, which the samples on either side of it have.
    Between([u32; 2]),
    At(f64),
}

/// The features that are known to be constant in a node. A depth-first growth can take back what it
/// has learned in a subtree, so no node needs a set of its own.
pub(crate) struct ConstantFeatures<'a> {
    /// A bit for each feature. It is empty if each node finds all its constant features itself.
    bits: &'a mut [u64],
    /// The features whose bits have been set here, in order.
    marked: Vec<u32>,
}

impl<'a> ConstantFeatures<'a> {
    pub fn new(bits: &'a mut [u64]) -> Self {
        Self { bits, marked: Vec::new() }
    }

    #[inline(always)]
    fn contains(&self, feature: u32) -> bool {
        self.bits.get(feature as usize / 64).is_some_and(|word| word >> (feature % 64) & 1 == 1)
    }

    #[inline]
    fn mark(&mut self, feature: u32) -> Result<()> {
        self.bits[feature as usize / 64] |= 1 << (feature % 64);
        memory::push(&mut self.marked, feature)
    }

    #[inline(always)]
    pub(super) fn n_marked(&self) -> usize {
        self.marked.len()
    }

    /// Takes back all but the first `n_marked` marks.
    #[inline(always)]
    pub(super) fn rewind(&mut self, n_marked: usize) {
        for &feature in &self.marked[n_marked..] {
            self.bits[feature as usize / 64] &= !(1 << (feature % 64));
        }
        self.marked.truncate(n_marked);
    }
}

/// What the search of a small node needs.
pub(crate) struct SmallSplitter<'a, 'g> {
    pub grower: &'a Grower<'g>,
    pub stats: &'a mut NodeStats<'g>,
    pub search: &'a mut SearchScratch,
    pub sampler: &'a mut FeatureSampler,
    pub constant_features: ConstantFeatures<'a>,
    pub ctx: Context<'a>,
}

impl SmallSplitter<'_, '_> {
    /// The best split of the node of these `samples`, which it copies to `divided` with the left
    /// ones first. Afterwards the statistics are the node's, unless it is a pair that was split.
    #[inline(always)]
    pub(super) fn split(
        &mut self,
        samples: &mut [NodeSample],
        class_counts: Option<[f64; 2]>,
        depth: usize,
        seed: u64,
        divided: &mut [NodeSample],
    ) -> Result<Option<SmallSplit>> {
        let params = self.grower.params;
        let min_for_two_leaves = params.min_samples_leaf.saturating_mul(2);
        let can_split = depth < params.max_depth
            && samples.len() >= params.min_samples_split.max(min_for_two_leaves);
        let pair = <&[_; 2]>::try_from(&*samples).ok().filter(|[a, b]| a.target != b.target);
        if let Some(&pair) = pair.filter(|_| can_split) {
            let split = self.split_pair(pair, seed, divided);
            if split.is_none() {
                self.stats.compute(samples, class_counts)?;
            }
            return Ok(split);
        }

        self.stats.compute(samples, class_counts)?;
        if !can_split || self.stats.is_pure {
            return Ok(None);
        }
        let best = self.search_features(samples, seed, divided)?;
        Ok(match best {
            Some(SmallSplit { feature, threshold: Threshold::At(drawn), .. }) => Some(
                typed!(self.grower.ranks.x, x => divide_at(x, feature, drawn, samples, divided)),
            ),
            _ => best,
        })
    }

    /// The best split of the drawn features. One between ranks is `divided` already, and one at a
    /// random threshold is not, nor counted.
    #[inline(always)]
    fn search_features(
        &mut self,
        samples: &[NodeSample],
        seed: u64,
        divided: &mut [NodeSample],
    ) -> Result<Option<SmallSplit>> {
        let Self { grower, stats, search, sampler, constant_features, ctx } = self;
        let Grower { params, ranks, .. } = grower;
        let constraints = Constraints::of_size(params.min_samples_leaf);
        let node = NodeView { stats, samples, constraints, ctx };
        let n_features = ranks.x.n_cols();
        let max_draws = params.max_features.min(n_features);
        let all_constant_features = ranks.constant_features(samples);
        sampler.reset(seed);
        search.simd_sorted.start_node();

        let mut best = None;
        let mut gain_to_beat = f64::MIN;
        let mut any_feature_varies = false;
        // Past `max_features`, the draws go on one by one, until some feature varies.
        while sampler.n_drawn() < if any_feature_varies { max_draws } else { n_features } {
            if sampler.n_drawn() > MAX_UNCHECKED_DRAWS {
                ctx.check_interrupt()?;
            }
            let has_draws_left = sampler.n_drawn() < max_draws;
            let (size, limit) = if has_draws_left { (LANES, max_draws) } else { (1, n_features) };
            match &all_constant_features {
                Some(constant) => sampler.draw_batch(size, limit, |f| constant.contains(f)),
                None => sampler.draw_batch(size, limit, |f| constant_features.contains(f)),
            }
            let features = sampler.batch();
            if features.is_empty() {
                continue;
            }

            let n_marked = constant_features.n_marked();
            let mut found = None;
            if params.method == Method::Random {
                let mut marking = Ok(());
                let report = |feature, outcome| match outcome {
                    FeatureOutcome::Constant if marking.is_ok() => {
                        marking = constant_features.mark(feature);
                    }
                    FeatureOutcome::Split(split) if split.gain > gain_to_beat => {
                        let SplitKind::Threshold { threshold, .. } = split.kind else { return };
                        let threshold = Threshold::At(threshold);
                        let drawn = SmallSplit { feature: split.feature, n_left: 0, threshold };
                        found = Some((drawn, split.gain));
                    }
                    _ => {}
                };
                let rng = |feature: u32| feature_rng(seed, feature as usize);
                search.random.search(ranks.x, node, features, rng, report)?;
                marking?;
            } else {
                let outcome = search.simd_sorted.search_lanes(ranks, node, features)?;
                for lane in outcome.constant_lanes(features) {
                    constant_features.mark(features[lane])?;
                }
                if let Some(split) = outcome.best.filter(|split| split.gain > gain_to_beat) {
                    search.simd_sorted.copy_in_order(split.lane, samples, divided);
                    let LaneSplit { feature, n_left, ranks, gain, .. } = split;
                    let threshold = Threshold::Between(ranks);
                    found = Some((SmallSplit { feature, n_left, threshold }, gain));
                }
            }

            any_feature_varies |= constant_features.n_marked() - n_marked < features.len();
            if let Some((split, gain)) = found {
                best = Some(split);
                gain_to_beat = gain + stats.tie_margin();
                if sampler.n_drawn() >= max_draws || gain >= stats.perfect_gain() {
                    break;
                }
            }
        }
        Ok(best)
    }

    /// Any feature that tells two samples apart splits them perfectly, so the first drawn wins.
    #[inline(always)]
    fn split_pair(
        &mut self,
        pair: [NodeSample; 2],
        seed: u64,
        divided: &mut [NodeSample],
    ) -> Option<SmallSplit> {
        let ranks = &*self.grower.ranks;
        let is_random = self.grower.params.method == Method::Random;
        // Extra trees have no ranks.
        let key = |feature: u32, row: u32| match is_random {
            true => typed!(ranks.x, x => x.row(row as usize).get(feature as usize)),
            false => ranks.rank_of(feature as usize, row).into(),
        };
        let is_constant = |feature| key(feature, pair[0].row) == key(feature, pair[1].row);
        self.sampler.reset(seed);
        self.sampler.draw_batch(1, ranks.x.n_cols(), is_constant);

        let &feature = self.sampler.batch().first()?;
        let keys = [key(feature, pair[0].row), key(feature, pair[1].row)];
        let left = usize::from(keys[1] < keys[0]);
        divided[0] = pair[left];
        divided[1] = pair[1 - left];

        let feature = feature as usize;
        let low = keys[left];
        let high = keys[1 - left];
        let threshold = if is_random {
            let drawn = random_threshold(low, high, feature_rng(seed, feature));
            Threshold::At(snap_to_f32_boundary(drawn, low, high))
        } else {
            Threshold::Between([low as u32, high as u32])
        };
        Some(SmallSplit { feature, n_left: 1, threshold })
    }
}

/// The split at a threshold that has been `drawn` for a `feature`. Copies the left `samples` to the
/// front of `divided`, and the right ones to its back.
fn divide_at<T: Float>(
    x: Rows<T>,
    feature: usize,
    drawn: f64,
    samples: &[NodeSample],
    divided: &mut [NodeSample],
) -> SmallSplit {
    let mut n_left = 0;
    let mut low = f64::MIN;
    let mut high = f64::MAX;
    for (position, &sample) in samples.iter().enumerate() {
        let value = x.row(sample.row as usize).get(feature);
        let is_left = value <= drawn;
        let back = samples.len() - 1 - (position - n_left);
        divided[select_unpredictable(is_left, n_left, back)] = sample;
        n_left += usize::from(is_left);
        low = select_unpredictable(is_left & (value > low), value, low);
        high = select_unpredictable(!is_left & (value < high), value, high);
    }
    SmallSplit { feature, n_left, threshold: Threshold::At(snap_to_f32_boundary(drawn, low, high)) }
}
