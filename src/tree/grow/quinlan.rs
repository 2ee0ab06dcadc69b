//! ID3's and C4.5's choice of a split (Quinlan, 1986, 1993 and 1996).
//!
//! A categorical feature has a child for each category, and a numeric one the threshold of the
//! largest information gain. ID3 takes the feature of the largest gain, and counts a missing
//! category as one more.
//!
//! C4.5 takes the largest *gain ratio*, the gain over the entropy of the children's weights, among
//! the splits of at least average gain. It measures the gain on the samples that have the value,
//! times their fraction of the node; counts the others as one more child in the ratio; and charges
//! a threshold for the choice among its candidates.
//!
//! In both, a guarded feature has one child for its missing values and singleton categories. Each
//! feature costs a sort of the node's samples.

use super::candidate::{KeySplit, SplitCandidate, SplitKind};
use super::categorical::Permission;
use super::gain::{information, x_log_x};
use super::grower::Grower;
use super::ranks::NodeKeys;
use super::sample::NodeSample;
use super::search::{SortEntry, radix_sort};
use super::stats::NodeStats;
use super::workspace::{SearchScratch, Workspace};
use crate::tree::Method;
use crate::{Context, Result, memory};

/// A rough cost of searching one value, from which the threads are chosen.
const WORK_PER_VALUE: usize = 32;

/// Cancellation is checked at every feature of a node with more samples than this, and otherwise
/// once in this many features. It is a heuristic.
const CHECK_INTERVAL: usize = 256;

/// The relative slack that lets a child of exactly the minimum weight pass, however it was rounded.
const MIN_WEIGHT_SLACK: f64 = 1e-9;

/// A feature's split. Its gain and its split information are both in bits times weight.
struct ScoredSplit {
    candidate: SplitCandidate,
    split_information: f64,
}

/// The split of the node whose statistics are in `workspace`.
pub(super) fn best_split(
    grower: &Grower,
    samples: &[NodeSample],
    workspace: &mut Workspace,
    ctx: Context,
) -> Result<Option<SplitCandidate>> {
    let Grower { params, ranks, guard, .. } = grower;
    let Workspace { stats, search: scratch, position_of, .. } = workspace;
    let n_features = ranks.columns.len();

    let search_feature = |scratch: &mut SearchScratch, feature: usize| {
        let discount = if ranks.columns[feature].is_categorical {
            let buffers = (&mut scratch.keys, &mut scratch.guard);
            match guard.permission(ranks, feature, samples, stats, buffers, ctx)? {
                Permission::Constant | Permission::Refused => return Ok(None),
                Permission::Tolerated => 0.0,
                Permission::Granted { discount } => discount,
            }
        } else {
            ranks.gather(feature, samples, position_of, &mut scratch.keys)?;
            if scratch.keys.is_constant(samples.len()) {
                return Ok(None);
            }
            1.0
        };
        let mut found = split_of_feature(grower, feature, samples, stats, &mut scratch.keys)?;
        if let Some(split) = &mut found {
            split.candidate.gain *= discount;
        }
        Ok(found)
    };

    let ctx = ctx.for_work(WORK_PER_VALUE * samples.len() * n_features);
    let splits = if ctx.threads() > 1 {
        ctx.map_with(0..n_features, SearchScratch::default, search_feature)?
    } else {
        // New buffers would cost a small node a counter for every category of a feature.
        memory::try_collect((0..n_features).map(|feature| {
            if samples.len() > CHECK_INTERVAL || (feature + 1).is_multiple_of(CHECK_INTERVAL) {
                ctx.check_interrupt()?;
            }
            search_feature(scratch, feature)
        }))?
    };
    choose(splits.into_iter().flatten(), params.method == Method::Id3, stats)
}

/// The split of the largest gain for ID3, or gain ratio for C4.5. Of those that tie, the first.
fn choose(
    splits: impl Iterator<Item = ScoredSplit>,
    is_id3: bool,
    stats: &NodeStats,
) -> Result<Option<SplitCandidate>> {
    let margin = stats.tie_margin();
    let gain = |split: &ScoredSplit| split.candidate.gain;
    let score = |split: &ScoredSplit| {
        gain(split) * if is_id3 { 1.0 } else { stats.weight / split.split_information }
    };

    // ID3 goes on through splits of no gain, as parity needs.
    let splits = memory::collect(splits.filter(|split| is_id3 || gain(split) > margin))?;
    let mean_gain = splits.iter().map(gain).sum::<f64>() / splits.len() as f64;
    let eligible = splits.into_iter().filter(|split| is_id3 || gain(split) >= mean_gain - margin);
    let better = |best, next| if score(&next) > score(&best) + margin { next } else { best };
    Ok(eligible.reduce(better).map(|split| split.candidate))
}

/// Weight times entropy, of a set whose parts have these `weights`.
fn information_of(weights: impl Iterator<Item = f64> + Clone) -> f64 {
    information(x_log_x(weights.clone().sum()), weights.map(x_log_x).sum())
}

/// The split of a `feature` whose ranks are `keys`, if it has a valid one.
fn split_of_feature(
    grower: &Grower,
    feature: usize,
    samples: &[NodeSample],
    stats: &NodeStats,
    keys: &mut NodeKeys,
) -> Result<Option<ScoredSplit>> {
    let is_id3 = grower.params.method == Method::Id3;
    let is_categorical = grower.ranks.columns[feature].is_categorical;
    let missing_is_category = !grower.guard.is_free(feature) || (is_id3 && is_categorical);

    keys.list_all(samples.len())?;
    let all = keys.listed.iter().enumerate().map(|(position, &key)| SortEntry::new(key, position));
    let mut known = memory::with_capacity(samples.len())?;
    known.extend(all.filter(|entry| missing_is_category || entry.key() != keys.missing));
    radix_sort(&mut known, keys.missing, &mut Vec::new())?;
    let groups = memory::collect(known.chunk_by(|a, b| a.key() == b.key()))?;

    let mut counter = ClassCounter::new(samples, stats.classes.len())?;
    let mut classes = memory::filled(SweptClass::default(), stats.classes.len())?;
    let known_weight = counter.count(&known, |class, total| {
        classes[class] = SweptClass { total, left: 0.0, terms: x_log_x(total) };
    });
    let known = KnownSamples {
        feature,
        groups,
        counter,
        weight: known_weight,
        information: information_of(classes.iter().map(|class| class.total)),
        missing_weight: (stats.weight - known_weight).max(0.0),
        min_child_weight: grower.params.min_samples_leaf as f64 * (1.0 - MIN_WEIGHT_SLACK),
    };
    if is_categorical {
        known.multiway_split()
    } else {
        Ok(known.threshold_split(&mut classes, !is_id3, stats.tie_margin()))
    }
}

/// The samples of a node that have a value of some feature.
struct KnownSamples<'a> {
    feature: usize,
    /// The samples of each key, in increasing order of key.
    groups: Vec<&'a [SortEntry]>,
    counter: ClassCounter<'a>,
    weight: f64,
    information: f64,
    /// The weight of the node's other samples.
    missing_weight: f64,
    min_child_weight: f64,
}

impl KnownSamples<'_> {
    /// The split with a child for each key, if two of the children are heavy enough.
    fn multiway_split(mut self) -> Result<Option<ScoredSplit>> {
        let mut child_weights = memory::with_capacity(self.groups.len() + 1)?;
        let mut child_information = 0.0;
        for group in &self.groups {
            let mut class_terms = 0.0;
            let weight = self.counter.count(group, |_, weight| class_terms += x_log_x(weight));
            child_information += information(x_log_x(weight), class_terms);
            child_weights.push(weight);
        }
        if child_weights.iter().filter(|&&weight| weight >= self.min_child_weight).count() < 2 {
            return Ok(None);
        }

        child_weights.push(self.missing_weight);
        let categories = memory::collect(self.groups.iter().map(|group| group[0].key()))?;
        let kind = SplitKind::Multiway(categories);
        let gain = self.information - child_information;
        Ok(Some(ScoredSplit {
            candidate: SplitCandidate { feature: self.feature, gain, kind },
            split_information: information_of(child_weights.iter().copied()),
        }))
    }

    /// The valid threshold of the largest gain. With `charges_choice`, its gain is lowered by log₂
    /// of the number of valid thresholds (Quinlan, 1996).
    fn threshold_split(
        mut self,
        classes: &mut [SweptClass],
        charges_choice: bool,
        tie_margin: f64,
    ) -> Option<ScoredSplit> {
        let mut best: Option<(KeySplit, f64)> = None;
        let mut n_valid = 0.0;
        let mut left_weight = 0.0;
        let mut class_terms: f64 = classes.iter().map(|class| class.terms).sum();

        for pair in self.groups.windows(2) {
            left_weight += self.counter.count(pair[0], |class, weight| {
                let class = &mut classes[class];
                class.left += weight;
                let terms = x_log_x(class.left) + x_log_x(class.total - class.left);
                class_terms += terms - class.terms;
                class.terms = terms;
            });

            let right_weight = self.weight - left_weight;
            if left_weight.min(right_weight) >= self.min_child_weight {
                n_valid += 1.0;
                let side_terms = x_log_x(left_weight) + x_log_x(right_weight);
                let gain = self.information - information(side_terms, class_terms);
                if best.is_none_or(|(best, _)| gain > best.gain + tie_margin) {
                    let split = KeySplit::between(pair[0][0].key(), pair[1][0].key(), gain);
                    best = Some((split, left_weight));
                }
            }
        }

        let (mut split, left_weight) = best?;
        if charges_choice {
            split.gain -= f64::log2(n_valid);
        }
        let child_weights = [left_weight, self.weight - left_weight, self.missing_weight];
        Some(ScoredSplit {
            candidate: split.on_feature(self.feature),
            split_information: information_of(child_weights.into_iter()),
        })
    }
}

/// The weights of a class during the sweep over thresholds.
#[derive(Clone, Copy, Default)]
struct SweptClass {
    total: f64,
    left: f64,
    /// The sum of x log x over its weight on the left and that on the right.
    terms: f64,
}

/// Sums the weight of each class among some samples. It costs by the classes that they have.
struct ClassCounter<'a> {
    samples: &'a [NodeSample],
    /// These are zero between calls.
    weights: Vec<f64>,
    present: Vec<usize>,
}

impl<'a> ClassCounter<'a> {
    fn new(samples: &'a [NodeSample], n_classes: usize) -> Result<Self> {
        let weights = memory::zeros(n_classes)?;
        Ok(Self { samples, weights, present: memory::with_capacity(n_classes)? })
    }

    /// Calls `each` with every class among `entries`, and its weight. Returns their total weight.
    fn count(&mut self, entries: &[SortEntry], mut each: impl FnMut(usize, f64)) -> f64 {
        for entry in entries {
            let sample = &self.samples[entry.position()];
            let class = sample.class_index as usize;
            if self.weights[class] == 0.0 {
                self.present.push(class);
            }
            self.weights[class] += sample.weight;
        }

        let mut total = 0.0;
        for class in self.present.drain(..) {
            let weight = std::mem::take(&mut self.weights[class]);
            each(class, weight);
            total += weight;
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::testing::assert_close;
    use crate::tree::grow::testing::{for_each_node, naive_loss, weight};
    use crate::tree::{Criterion, Params, Problem};
    use crate::{Matrix, MatrixView};

    /// The gain and the split information of a `column`, from their definitions.
    fn naive(
        stats: &NodeStats,
        samples: &[NodeSample],
        column: MatrixView<f64>,
        is_categorical: bool,
        is_id3: bool,
    ) -> [f64; 2] {
        let select = |test: &dyn Fn(f64) -> bool| -> Vec<NodeSample> {
            samples.iter().copied().filter(|s| test(column.row(s.row as usize)[0])).collect()
        };
        let missing = select(&f64::is_nan);
        let score = |children: &[Vec<NodeSample>], left_out: &[NodeSample]| {
            let after: f64 = children.iter().map(|child| naive_loss(stats, child)).sum();
            let weights = children.iter().map(|child| weight(child)).chain([weight(left_out)]);
            let bits = weights.filter(|&w| w > 0.0).map(|w| w * (stats.weight / w).log2());
            [naive_loss(stats, &children.concat()) - after, bits.sum()]
        };

        let children = [0.0, 1.0, 2.0, 3.0].map(|code| select(&|value| value == code));
        match (is_categorical, is_id3) {
            (true, true) => score(&[&children[..], &[missing]].concat(), &[]),
            (true, false) => score(&children, &missing),
            (false, _) => {
                let sides = |n: usize| [children[..n].concat(), children[n..].concat()];
                let scores = (1..4).map(|n_left| score(&sides(n_left), &missing));
                let [gain, bits] = scores.max_by(|a, b| a[0].total_cmp(&b[0])).unwrap();
                [if is_id3 { gain } else { gain - 3f64.log2() }, bits]
            }
        }
    }

    #[test]
    fn gain_and_split_information_equal_their_definitions() {
        let mut rng = Rng::new(0);
        let x = Matrix::from_fn(80, 1, |_, _| [0.0, 1.0, 2.0, 3.0, f64::NAN][rng.below(5)]);
        for_each_node(80, |node| {
            let stats = node.stats;
            if stats.criterion != Criterion::Entropy || stats.n_outputs > 1 {
                return;
            }
            for method in [Method::Id3, Method::C45 { confidence: None }] {
                for n_categories in [&[None], &[Some(4)]] {
                    let params = Params { method, criterion: stats.criterion, ..Params::default() };
                    let targets = stats.targets;
                    let problem =
                        Problem { x: x.view().into(), n_categories, targets, weights: None };
                    let grower = Grower::new(problem, &params, 1, *node.ctx).unwrap();
                    let mut keys = NodeKeys::default();
                    grower.ranks.gather(0, node.samples, &[], &mut keys).unwrap();

                    let found = split_of_feature(&grower, 0, node.samples, stats, &mut keys);
                    let found = found.unwrap().unwrap();
                    let is_id3 = method == Method::Id3;
                    let expected =
                        naive(stats, node.samples, x.view(), n_categories[0].is_some(), is_id3);
                    assert_close(&[found.candidate.gain, found.split_information], &expected, 1e-9);
                }
            }
        });
    }
}
