//! The depth-first growth of a small node's subtree.

use super::splitter::{SmallSplit, SmallSplitter, Threshold};
use crate::tree::Method;
use crate::tree::decision_tree::DecisionTreeBuilder;
use crate::tree::grow::grower::Grower;
use crate::tree::grow::node::{PendingNode, child_seed};
use crate::tree::grow::ranks::Ranks;
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::search::SimdSortedSearch;
use crate::tree::grow::stats::NodeStats;
use crate::tree::grow::threshold::{midpoint, snap_to_f32_boundary};
use crate::tree::model::{Missing, Split};
use crate::{Result, memory};

/// The most samples of a small node. On continuous columns, 256 and 512 were equally fast, and 64
/// was a tenth slower.
const MAX_SAMPLES: usize = 256;

/// The same if most columns have few values, since a larger node searches those without sorting. On
/// one-hot columns, 64 and 128 were equally fast, and 16 was a twentieth slower.
const MAX_DISCRETE_SAMPLES: usize = 64;

/// A node that searches more features than this spends its time on them, and may want threads. It
/// is a heuristic.
const MAX_FEATURES: usize = 128;

/// The most samples of a node whose subtree is grown here, which is 0 if none is.
pub(crate) fn max_small_samples(grower: &Grower, stats: &NodeStats) -> usize {
    let Grower { params, ranks, .. } = grower;
    let is_served = params.method.is_cart()
        && params.max_features.min(ranks.x.n_cols()) <= MAX_FEATURES
        && params.min_weight_fraction_leaf == 0.0
        && params.min_impurity_decrease == 0.0
        && !grower.stores_inner_nodes()
        && ranks.is_dense_and_complete
        && !ranks.has_categories
        && (ranks.is_ranked() || params.method == Method::Random)
        && stats.n_outputs == 1
        && SimdSortedSearch::supports(stats, MAX_SAMPLES);
    if !is_served {
        return 0;
    }
    let fastest = if ranks.is_mostly_discrete { MAX_DISCRETE_SAMPLES } else { MAX_SAMPLES };
    // A rank and a position have to fit in one word.
    fastest.min(1 << (ranks.x.n_rows() as u32).leading_zeros())
}

/// A node that has yet to be split or made a leaf.
#[derive(Clone, Copy)]
struct SmallNode {
    /// Its number in the tree's builder.
    id: usize,
    /// Its samples are this range of one of the two buffers, which take turns by depth.
    start: usize,
    len: usize,
    depth: usize,
    seed: u64,
    /// The number of features that its ancestors in the subtree have marked as constant.
    n_marked: usize,
    /// As in a [`PendingNode`].
    class_counts: Option<[f64; 2]>,
}

/// A split whose threshold is yet to be set, between the values of two rows.
struct Gap {
    node: usize,
    feature: usize,
    ranks: [u32; 2],
    rows: [u32; 2],
    values: [f64; 2],
}

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct SmallSubtree {
    samples: [Vec<NodeSample>; 2],
    pending: Vec<SmallNode>,
    gaps: Vec<Gap>,
}

impl SmallSubtree {
    /// Grows all that lies below `root`. A sample of weight 1 was given a weight of `unit`.
    pub(in crate::tree::grow) fn grow(
        &mut self,
        root: &PendingNode,
        unit: f64,
        mut splitter: SmallSplitter,
        builder: &mut DecisionTreeBuilder,
    ) -> Result<()> {
        let Self { samples: buffers, pending, gaps } = self;
        let grower = splitter.grower;
        let len = root.samples.len();
        for buffer in &mut *buffers {
            buffer.clear();
            memory::extend(buffer, root.samples.iter().copied())?;
        }
        gaps.clear();
        memory::reserve(gaps, len)?;
        memory::reserve(pending, len)?;

        // Half the nodes of a fully grown regression tree are leaves of one sample.
        let classifies = grower.params.criterion.classifies();
        let record_single = |builder: &mut DecisionTreeBuilder, leaf, sample: &NodeSample| {
            let weight = sample.weight * unit;
            let value =
                if classifies { (sample.target as u32, weight) } else { (0, sample.target) };
            builder.set_single_row(leaf, weight, value);
        };

        let &PendingNode { id, depth, seed, class_counts, .. } = root;
        pending.push(SmallNode { id, start: 0, len, depth, seed, n_marked: 0, class_counts });
        while let Some(node) = pending.pop() {
            let SmallNode { id, start, len, depth, seed, n_marked, class_counts } = node;
            let [even, odd] = buffers.each_mut().map(|buffer| &mut buffer[start..start + len]);
            let (samples, divided) = if depth % 2 == 0 { (even, odd) } else { (odd, even) };
            if let [sample] = samples {
                record_single(builder, id, sample);
                continue;
            }
            splitter.constant_features.rewind(n_marked);
            let Some(split) = splitter.split(samples, class_counts, depth, seed, divided)? else {
                grower.record_leaf(builder, id, len, splitter.stats, unit)?;
                continue;
            };

            let SmallSplit { feature, n_left, threshold } = split;
            let threshold = match threshold {
                Threshold::At(threshold) => threshold,
                Threshold::Between(ranks) => {
                    let rows = [divided[n_left - 1].row, divided[n_left].row];
                    gaps.push(Gap { node: id, feature, ranks, rows, values: [0.0; 2] });
                    0.0
                }
            };
            let n_right = len - n_left;
            let missing = if n_left > n_right { Missing::First } else { Missing::Second };
            let first = builder.split(id, Split::Threshold { feature, threshold, missing })?.start;

            if let [left, right] = divided {
                record_single(builder, first, left);
                record_single(builder, first + 1, right);
                continue;
            }
            let n_marked = splitter.constant_features.n_marked();
            let stats = &*splitter.stats;
            let sides = divided.split_at(n_left).into();
            let counts = stats.class_counts().map(|parent| stats.child_counts(parent, sides));
            let depth = depth + 1;
            for (child, start, len) in [(1, start + n_left, n_right), (0, start, n_left)] {
                let seed = child_seed(seed, child);
                let id = first + child;
                let class_counts = counts.map(|counts| counts[child]);
                pending.push(SmallNode { id, start, len, depth, seed, n_marked, class_counts });
            }
        }
        place_thresholds(&grower.ranks, gaps, builder);
        Ok(())
    }
}

/// The values beside a split are out of cache. They are all read first, so that the waits for them
/// overlap.
fn place_thresholds(table: &Ranks, gaps: &mut [Gap], builder: &mut DecisionTreeBuilder) {
    for Gap { feature, ranks, rows, values, .. } in &mut *gaps {
        values[0] = table.value(*feature, ranks[0], rows[0]);
        values[1] = table.value(*feature, ranks[1], rows[1]);
    }
    for &Gap { node, values: [low, high], .. } in &*gaps {
        builder.set_threshold(node, snap_to_f32_boundary(midpoint(low, high), low, high));
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{Hazard, table, weights};
    use crate::tree::{self, Criterion, Method, Params, Problem, Targets};
    use crate::{Context, Matrix, Result};

    #[test]
    fn the_tree_is_the_one_that_the_general_growth_makes() -> Result<()> {
        let ctx = Context::with_threads(1);
        let whole = Vec::from_iter(weights(400, 0).into_iter().map(f64::ceil));
        for (hazard, n_features) in
            [(Hazard::None, 3), (Hazard::Ties, 4), (Hazard::Ties, 20), (Hazard::Duplicates, 9)]
        {
            let x = table(hazard, 400, n_features, 0);
            let values =
                Matrix::from_fn(400, 1, |row, _| (x.row(row)[0] + (row % 7) as f64).round());
            let labels = Matrix::from_fn(400, 1, |row, _| values.row(row)[0].abs() as u32 % 4);
            for (criterion, targets) in [
                (Criterion::Gini, Targets::Classes { labels: labels.view(), n_classes: &[4] }),
                (Criterion::SquaredError, Targets::Values(values.view())),
            ] {
                let x = x.view().into();
                let problem = Problem { x, n_categories: &[], targets, weights: Some(&whole) };
                for (method, max_features, min_samples_leaf) in [
                    (Method::Best, usize::MAX, 1),
                    (Method::Best, 2, 1),
                    (Method::Best, 12, 3),
                    (Method::Random, 2, 1),
                    (Method::Random, 12, 2),
                ] {
                    let params = Params {
                        method,
                        criterion,
                        max_features,
                        min_samples_leaf,
                        ..Params::default()
                    };
                    let small = tree::fit(problem, &params, 0, ctx)?;
                    // This limit rules out no split, but only the general growth can check it.
                    let params = Params { min_weight_fraction_leaf: 1e-9, ..params };
                    let general = tree::fit(problem, &params, 0, ctx)?;

                    let splits = small.tree().nodes().map(|node| (node.split(), node.weight()));
                    assert!(splits.eq(general.tree().nodes().map(|n| (n.split(), n.weight()))));
                    let expected = general.predict(x, ctx)?;
                    let found = small.predict(x, ctx)?;
                    let mut pairs = found.values().iter().zip(expected.values());
                    assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-12));
                }
            }
        }
        Ok(())
    }
}
