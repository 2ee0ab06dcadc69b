//! Seeded nodes, and the naive twin of the split searches: each gain from its definition.

use super::candidate::{FeatureOutcome, KeySplit, SplitKind, SubsetSplit};
use super::ranks::{NodeKeys, Ranks};
use super::sample::{NodeSample, samples_of};
use super::search::{Constraints, NodeView};
use super::stats::NodeStats;
use crate::rng::Rng;
use crate::testing::weights;
use crate::tree::{Criterion, Targets};
use crate::{Context, Matrix, Result};

/// Samples of weight 1 in these `rows`, for tests that read no target.
pub(super) fn unit_samples(rows: impl Iterator<Item = usize>) -> Vec<NodeSample> {
    let sample = |row| NodeSample { row: row as u32, class_index: 0, target: 0.0, weight: 1.0 };
    rows.map(sample).collect()
}

/// Calls `test` with nodes that have most of `n_rows` rows: of every criterion, with one output and
/// two, with whole and fractional weights, and with and without limits on the leaves.
pub(super) fn for_each_node(n_rows: usize, mut test: impl FnMut(NodeView)) {
    let mut rng = Rng::new(n_rows as u64);
    for n_classes in [&[2][..], &[5], &[3, 2]] {
        let labels = Matrix::from_fn(n_rows, n_classes.len(), |row, output| {
            // The first rows keep the node from being pure.
            (if row < 2 { row } else { rng.below(n_classes[output]) }) as u32
        });
        let targets = Targets::Classes { labels: labels.view(), n_classes };
        for criterion in [Criterion::Gini, Criterion::Entropy] {
            for_each_weighting(n_rows, criterion, targets, &mut test);
        }
    }

    for n_outputs in [1, 2] {
        // About half are zero. A tiny one makes a Poisson search count the positive ones.
        let values = Matrix::from_fn(n_rows, n_outputs, |row, output| match (row, output) {
            (0, _) => 1.5,
            (1, 1) => 1e-20,
            _ => (3.0 * rng.normal()).round().max(0.0),
        });
        for criterion in [Criterion::SquaredError, Criterion::Poisson, Criterion::AbsoluteError] {
            for_each_weighting(n_rows, criterion, Targets::Values(values.view()), &mut test);
        }
    }
}

fn for_each_weighting(
    n_rows: usize,
    criterion: Criterion,
    targets: Targets,
    test: &mut dyn FnMut(NodeView),
) {
    let ctx = Context::default();
    for are_whole in [true, false] {
        let weights = weights(n_rows, 1).into_iter();
        let weights = weights.map(|weight| if are_whole { weight.ceil() } else { weight });
        let mut samples = samples_of(targets, weights).unwrap();
        let mut stats = NodeStats::new(criterion, targets, are_whole).unwrap();
        stats.compute(&mut samples, None).unwrap();

        let bounds = (f64::NEG_INFINITY, f64::INFINITY);
        let free = Constraints { min_samples: 1, min_weight: 0.0, monotonic: 0, bounds };
        let limited = if are_whole {
            Constraints { min_samples: samples.len() / 3, ..free }
        } else {
            Constraints { min_weight: 0.3 * stats.weight, ..free }
        };
        for constraints in [free, limited] {
            test(NodeView { stats: &stats, samples: &samples, constraints, ctx: &ctx });
        }
    }
}

/// As [`for_each_node`], and with a monotonic constraint too where the prediction is a mean.
pub(super) fn for_each_monotonic_node(n_rows: usize, mut test: impl FnMut(NodeView)) {
    for_each_node(n_rows, |node| {
        test(node);
        let stats = node.stats;
        if stats.bins_are_pairs() && stats.criterion != Criterion::AbsoluteError {
            let mean = mean(stats, node.samples, 0);
            let bounds = (0.41 * mean, 1.63 * mean);
            let monotonic = if node.constraints.limit_leaf_size() { -1 } else { 1 };
            let constraints = Constraints { monotonic, bounds, ..node.constraints };
            test(NodeView { constraints, ..node });
        }
    });
}

/// Keys below `n_keys`, of which some are missing in about every other call.
pub(super) fn random_keys(node: NodeView, n_keys: u32, rng: &mut Rng) -> NodeKeys {
    let has_missing = rng.below(2) == 1;
    let key = |_| {
        if has_missing && rng.below(5) == 0 { n_keys } else { rng.below(n_keys as usize) as u32 }
    };
    NodeKeys::new(node.samples.iter().map(key).collect(), n_keys)
}

fn target(stats: &NodeStats, sample: &NodeSample, output: usize) -> f64 {
    match stats.targets {
        Targets::Classes { labels, .. } => labels.row(sample.row as usize)[output].into(),
        Targets::Values(values) => values.row(sample.row as usize)[output],
    }
}

pub(super) fn weight(samples: &[NodeSample]) -> f64 {
    samples.iter().map(|sample| sample.weight).sum()
}

/// The sum over `samples` of weight times a function of the target.
fn weighted_sum(
    stats: &NodeStats,
    samples: &[NodeSample],
    output: usize,
    function: impl Fn(f64) -> f64,
) -> f64 {
    samples.iter().map(|sample| sample.weight * function(target(stats, sample, output))).sum()
}

fn mean(stats: &NodeStats, samples: &[NodeSample], output: usize) -> f64 {
    weighted_sum(stats, samples, output, |y| y) / weight(samples)
}

/// Weight times impurity, summed over the outputs. It is infinite for a Poisson mean of zero.
pub(super) fn naive_loss(stats: &NodeStats, samples: &[NodeSample]) -> f64 {
    (0..stats.n_outputs).map(|output| output_loss(stats, samples, output)).sum()
}

fn output_loss(stats: &NodeStats, samples: &[NodeSample], output: usize) -> f64 {
    let sum = |loss: &dyn Fn(f64) -> f64| weighted_sum(stats, samples, output, loss);
    let mean = mean(stats, samples, output);
    match stats.criterion {
        Criterion::Gini | Criterion::Entropy => {
            let mut class_weights = vec![0.0; stats.targets.widths()[output]];
            for sample in samples {
                class_weights[target(stats, sample, output) as usize] += sample.weight;
            }
            let total = weight(samples);
            let probability = |class: f64| class_weights[class as usize] / total;
            match stats.criterion {
                Criterion::Gini => sum(&|class| 1.0 - probability(class)),
                _ => sum(&|class| -probability(class).log2()),
            }
        }
        Criterion::SquaredError => sum(&|y| (y - mean) * (y - mean)),
        Criterion::Poisson if mean == 0.0 => f64::INFINITY,
        Criterion::Poisson => sum(&|y| mean - y + if y > 0.0 { y * (y / mean).ln() } else { 0.0 }),
        Criterion::AbsoluteError => {
            // The absolute error is smallest at one of the targets.
            let mut centers: Vec<_> = samples.iter().map(|s| target(stats, s, output)).collect();
            centers.sort_by(f64::total_cmp);
            centers.dedup();
            centers.iter().map(|center| sum(&|y| (y - center).abs())).fold(f64::MAX, f64::min)
        }
    }
}

/// The gain of the split in which the samples at some positions go left, if it is valid.
pub(super) fn naive_gain(node: NodeView, goes_left: impl Fn(usize) -> bool) -> Option<f64> {
    let NodeView { stats, samples, constraints, .. } = node;
    let mut left = Vec::new();
    let mut right = Vec::new();
    for (position, &sample) in samples.iter().enumerate() {
        if goes_left(position) { &mut left } else { &mut right }.push(sample);
    }

    if left.len().min(right.len()) < constraints.min_samples
        || weight(&left).min(weight(&right)) < constraints.min_weight
    {
        return None;
    }
    if constraints.monotonic != 0 {
        let means = [mean(stats, &left, 0), mean(stats, &right, 0)];
        let (low, high) = constraints.bounds;
        if (means[1] - means[0]) * f64::from(constraints.monotonic) < 0.0
            || means.iter().any(|mean| !(low..=high).contains(mean))
        {
            return None;
        }
    }

    let before = stats.impurity * stats.weight * stats.n_outputs as f64;
    Some(before - naive_loss(stats, &left) - naive_loss(stats, &right)).filter(|g| g.is_finite())
}

pub(super) fn max_gain(gains: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    gains.into_iter().flatten().reduce(f64::max)
}

#[track_caller]
pub(super) fn assert_same_gain(node: NodeView, found: Option<f64>, expected: Option<f64>) {
    let stats = node.stats;
    let are_same = match (found, expected) {
        (Some(a), Some(b)) => (a - b).abs() <= 1e-9 * stats.impurity * stats.weight,
        _ => found == expected,
    };
    assert!(are_same, "{:?}: the gain is {found:?}, and should be {expected:?}", stats.criterion);
}

fn threshold_gain(node: NodeView, keys: &NodeKeys, last: u32, missing_left: bool) -> Option<f64> {
    naive_gain(node, |position| match keys.listed[position] {
        key if key == keys.missing => missing_left,
        key => key <= last,
    })
}

/// The largest gain of all the thresholds of `keys`, with missing values on either side.
fn best_threshold_gain(node: NodeView, keys: &NodeKeys) -> Option<f64> {
    let mut distinct = keys.listed.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let has_missing = distinct.pop_if(|key| *key == keys.missing).is_some();

    let sides = if has_missing { &[false, true][..] } else { &[false] };
    let splits = distinct.iter().flat_map(|&last| sides.iter().map(move |&side| (last, side)));
    max_gain(splits.map(|(last, missing_left)| threshold_gain(node, keys, last, missing_left)))
}

/// Asserts that each split that was `found` has the gain that it claims, which is the best of all
/// the thresholds of `keys`.
#[track_caller]
pub(super) fn assert_is_best(node: NodeView, keys: &NodeKeys, found: &[Option<KeySplit>]) {
    let expected = best_threshold_gain(node, keys);
    for found in found {
        assert_same_gain(node, found.map(|split| split.gain), expected);
        if let Some(split) = found {
            let gain =
                threshold_gain(node, keys, split.last_left, split.missing_left == Some(true));
            assert_same_gain(node, gain, expected);

            let next_key = keys.listed.iter().filter(|&&key| key > split.last_left).min();
            assert_eq!(next_key, Some(&split.first_right));
            assert_eq!(split.missing_left.is_some(), keys.listed.contains(&keys.missing));
        }
    }
}

/// Asserts that a `search` of several `features` reports the constant ones, and the best split.
#[track_caller]
pub(super) fn assert_best_of_features(
    ranks: &Ranks,
    node: NodeView,
    features: &[u32],
    search: impl FnOnce(&mut dyn FnMut(u32, FeatureOutcome)) -> Result<()>,
) {
    let mut constant = Vec::new();
    let mut best = None;
    let mut report = |feature, outcome| match outcome {
        FeatureOutcome::Constant => constant.push(feature),
        FeatureOutcome::Split(candidate) => best = Some(candidate),
        _ => {}
    };
    search(&mut report).unwrap();

    let keys_of = |feature: usize| {
        let mut keys = NodeKeys::default();
        ranks.gather_all(feature, node.samples, &[], &mut keys).unwrap();
        keys
    };
    let mut gains = Vec::new();
    for feature in features {
        let keys = keys_of(*feature as usize);
        let is_constant = keys.listed.iter().all(|&key| key == keys.listed[0]);
        assert_eq!(constant.contains(feature), is_constant);
        gains.push(best_threshold_gain(node, &keys));
    }

    assert_same_gain(node, best.as_ref().map(|best| best.gain), max_gain(gains));
    if let Some(best) = best {
        let SplitKind::Ranks { split, .. } = best.kind else { panic!("the features are ranked") };
        assert_is_best(node, &keys_of(best.feature), &[Some(split)]);
    }
}

/// Asserts that the split that was `found` has the gain that it claims, which is the best of all
/// the subsets of the samples' `categories`.
#[track_caller]
pub(super) fn assert_is_best_subset(
    node: NodeView,
    categories: &[u32],
    found: Option<SubsetSplit>,
) {
    let gain_of = |left_bits: u32| naive_gain(node, |i| left_bits >> categories[i] & 1 == 1);
    let expected = max_gain((1..1 << categories.iter().max().unwrap()).map(gain_of));
    assert_same_gain(node, found.as_ref().map(|split| split.gain), expected);
    if let Some(split) = found {
        let left_bits = split.categories[..split.n_left].iter().map(|category| 1 << category).sum();
        assert_same_gain(node, gain_of(left_bits), expected);
    }
}
