//! Hunt's algorithm, from a list of pending nodes and with no recursion.
//!
//! A node is examined: its sums are recorded, and unless a stopping rule makes it a leaf, its best
//! split is searched for. Its samples are then partitioned among its children, which become
//! pending.
//!
//! A node's random draws come from a seed that its parent hands it, and nodes are numbered only at
//! the end. So they may be grown in any order, and the tree does not depend on the number of
//! threads. A lone tree searches the features of its large nodes in parallel, and then grows the
//! subtrees below them in parallel.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::candidate::{SplitCandidate, SplitKind};
use super::grower::Grower;
use super::leaves::LeafRows;
use super::node::{PendingNode, child_seed};
use super::partition::Partition;
use super::sample::samples_of;
use super::small::{ConstantFeatures, SmallSplitter, SmallSubtree, max_small_samples};
use super::stats::NodeStats;
use super::weighting::Weighting;
use super::workspace::Workspace;
use super::{cart, quinlan};
use crate::error::check_overflow;
use crate::tree::decision_tree::{DecisionTree, DecisionTreeBuilder};
use crate::tree::model::TreeBuilder;
use crate::tree::prune::{prune_by_cost_complexity, prune_by_pessimistic_error};
use crate::tree::{Method, Targets};
use crate::{Context, Error, Result, memory};

/// A rough cost of one value over all the levels of a tree, from which the threads are chosen.
const WORK_PER_VALUE: usize = 64;

/// A subtree is one thread's task once it has at most this fraction of a thread's even part of the
/// samples. It is a heuristic: smaller subtrees balance better, and leave more to the serial phase.
const SUBTREES_PER_THREAD: usize = 8;

/// With at least this many threads, the nodes of at most this fraction of the samples are split in
/// parallel with one another. It is a heuristic.
const MIDDLE_BRANCHES: usize = 4;

/// Progress and cancellation are seen to at one node in `NODES_PER_CHECK`, and at every node that
/// takes long: one of many samples, or of many features times outputs. All three are heuristics.
const NODES_PER_CHECK: usize = 64;
const MANY_SAMPLES: usize = 256;
const MANY_COLUMNS: usize = 4096;

/// The relative slack in the minimum weight of a leaf. It lets a leaf of exactly that weight pass,
/// however its sum was rounded.
const MIN_WEIGHT_SLACK: f64 = 1e-12;

/// The slack in the minimum gain, in multiples of the margin within which gains count as equal. It
/// is a heuristic that lets a split of exactly that gain pass, however it was rounded.
const MIN_GAIN_SLACK: f64 = 1e3;

impl Grower<'_> {
    /// Grows and prunes a tree on the rows whose `weights` are not zero, of which there is at least
    /// one. `builder` is empty before and after; passing the same one again reuses its memory.
    pub fn grow(
        &self,
        builder: &mut DecisionTreeBuilder,
        weights: impl ExactSizeIterator<Item = f64>,
        seed: u64,
        ctx: Context,
    ) -> Result<DecisionTree> {
        self.grow_with_leaf_rows(builder, weights, seed, ctx).map(|(tree, _)| tree)
    }

    /// As [`grow`](Self::grow), with the rows of each unpruned leaf, if the grower lists them.
    pub(super) fn grow_with_leaf_rows(
        &self,
        builder: &mut DecisionTreeBuilder,
        weights: impl ExactSizeIterator<Item = f64>,
        seed: u64,
        ctx: Context,
    ) -> Result<(DecisionTree, LeafRows)> {
        let params = self.params;
        let x = self.ranks.x;
        let mut samples = samples_of(self.targets, weights)?;
        let weighting = Weighting::normalise(&mut samples, params.method);
        let n_values = samples.len() * params.max_features.min(x.row_cost());
        let ctx = ctx.for_work(WORK_PER_VALUE * n_values);

        let root = PendingNode {
            id: TreeBuilder::ROOT,
            samples,
            depth: 0,
            seed,
            bounds: (f64::NEG_INFINITY, f64::INFINITY),
            constant_features: memory::zeros(x.n_cols().div_ceil(64))?,
            class_counts: None,
            histogram: None,
            tally: None,
        };
        let mut growth = Growth::new(self, weighting, ctx)?;
        std::mem::swap(builder, &mut growth.builder);
        match params.max_leaf_nodes {
            Some(max_leaf_nodes) => growth.grow_best_first(root, max_leaf_nodes)?,
            None => growth.grow_in_parallel(root)?,
        }
        let tree =
            DecisionTree::build(&mut growth.builder, params.criterion, self.stores_inner_nodes())?;
        *builder = growth.builder;

        let pruned = match params.method {
            Method::C45 { confidence: Some(confidence) } => {
                prune_by_pessimistic_error(tree, confidence, weighting.unit, ctx)
            }
            _ => prune_by_cost_complexity(tree, params.ccp_alpha, ctx),
        };
        Ok((pruned?, growth.leaf_rows))
    }
}

/// The state of growing one tree, or one thread's subtrees of it.
struct Growth<'a> {
    grower: &'a Grower<'a>,
    weighting: Weighting,
    workspace: Workspace<'a>,
    small_subtree: SmallSubtree,
    builder: DecisionTreeBuilder,
    leaf_rows: LeafRows,
    /// The fraction of the weight that has reached leaves since progress was last reported.
    unreported_progress: f64,
    ctx: Context<'a>,
}

impl<'a> Growth<'a> {
    fn new(grower: &'a Grower<'a>, weighting: Weighting, ctx: Context<'a>) -> Result<Self> {
        let stats = NodeStats::new(grower.params.criterion, grower.targets, weighting.is_whole)?;
        Ok(Self {
            grower,
            weighting,
            workspace: Workspace::new(
                grower.ranks.x,
                grower.params.max_features,
                grower.bins.is_some(),
                stats,
            )?,
            small_subtree: SmallSubtree::default(),
            builder: grower.builder(),
            leaf_rows: LeafRows::default(),
            unreported_progress: 0.0,
            ctx,
        })
    }

    /// Grows the top of the tree here, and the subtrees below it on all the threads.
    fn grow_in_parallel(&mut self, root: PendingNode<'a>) -> Result<()> {
        let ctx = self.ctx;
        let n_samples = root.samples.len();
        let max_subtree_samples = match ctx.threads() {
            1 => 0,
            n_threads => n_samples / (SUBTREES_PER_THREAD * n_threads),
        };

        // Summing and partitioning a node are serial, so many threads also share the middle levels.
        let subtree_roots = if ctx.threads() >= MIDDLE_BRANCHES && self.grower.bins.is_none() {
            let branches = self.grow_depth_first(root, n_samples / MIDDLE_BRANCHES)?;
            self.grow_each(branches, max_subtree_samples, ctx)?
        } else {
            self.grow_depth_first(root, max_subtree_samples)?
        };
        self.grow_each(subtree_roots, 0, ctx.serial()).map(drop)
    }

    /// As [`grow_depth_first`](Self::grow_depth_first), from each of `roots` in parallel. The
    /// growth from one of them has `inner_ctx`.
    fn grow_each(
        &mut self,
        mut roots: Vec<PendingNode<'a>>,
        max_deferred_samples: usize,
        inner_ctx: Context<'a>,
    ) -> Result<Vec<PendingNode<'a>>> {
        let Self { grower, weighting, ctx, .. } = *self;
        // The largest go first, so that the threads finish together.
        roots.sort_unstable_by_key(|node| Reverse(node.samples.len()));
        let subtrees = ctx.map_with(
            roots.into_iter(),
            || Growth::new(grower, weighting, inner_ctx),
            |growth, node| {
                let growth = growth.as_mut().map_err(|error| error.clone())?;
                let id = node.id;
                let root = PendingNode { id: TreeBuilder::ROOT, ..node };
                let deferred = growth.grow_depth_first(root, max_deferred_samples)?;
                let subtree = std::mem::replace(&mut growth.builder, grower.builder());
                Ok((id, subtree, std::mem::take(&mut growth.leaf_rows), deferred))
            },
        )?;

        let mut all_deferred = Vec::new();
        for (id, subtree, leaf_rows, deferred) in subtrees {
            let new_id = self.builder.graft(id, subtree)?;
            self.leaf_rows.append(leaf_rows)?;
            let moved =
                deferred.into_iter().map(|node| PendingNode { id: new_id(node.id), ..node });
            memory::extend(&mut all_deferred, moved)?;
        }
        Ok(all_deferred)
    }

    /// Grows from `root`, but leaves the nodes of at most `max_deferred_samples` that are above the
    /// last level, and returns those.
    fn grow_depth_first(
        &mut self,
        root: PendingNode<'a>,
        max_deferred_samples: usize,
    ) -> Result<Vec<PendingNode<'a>>> {
        let max_depth = self.grower.params.max_depth;
        let max_small_samples = max_small_samples(self.grower, &self.workspace.stats);
        let mut pending = vec![root];
        let mut deferred = Vec::new();
        while let Some(mut node) = pending.pop() {
            if node.samples.len() <= max_deferred_samples && node.depth < max_depth {
                memory::push(&mut deferred, node)?;
            } else if node.samples.len() <= max_small_samples && node.depth > 0 {
                self.grow_small_subtree(node)?;
            } else if let Some(candidate) = self.examine(&mut node)? {
                self.split(node, candidate, &mut pending)?;
            }
        }
        Ok(deferred)
    }

    /// Grows all that lies below a small `node`. Its parent has been examined, so no sum overflows.
    fn grow_small_subtree(&mut self, mut node: PendingNode) -> Result<()> {
        self.report_progress(&node)?;
        let weight: f64 = node.samples.iter().map(|sample| sample.weight).sum();
        self.unreported_progress += weight / self.weighting.total;

        let Workspace { stats, search, feature_sampler: sampler, .. } = &mut self.workspace;
        let mut constant_bits = std::mem::take(&mut node.constant_features);
        let constant_features = ConstantFeatures::new(&mut constant_bits);
        let Self { grower, ctx, .. } = *self;
        let splitter = SmallSplitter { grower, stats, search, sampler, constant_features, ctx };
        self.small_subtree.grow(&node, self.weighting.unit, splitter, &mut self.builder)
    }

    /// Splits the leaf of the largest gain, and of equals the oldest, until there are enough
    /// leaves.
    fn grow_best_first(&mut self, root: PendingNode<'a>, max_leaf_nodes: usize) -> Result<()> {
        let mut unexamined = vec![root];
        // Each leaf that can be split, with its best split, until it is taken.
        let mut splittable = Vec::new();
        // Indices into `splittable`, by the bits of their gains, which order as the gains do.
        let mut queue = BinaryHeap::new();
        let mut n_leaves = 1;

        loop {
            for mut node in unexamined.drain(..).rev() {
                if let Some(candidate) = self.examine(&mut node)? {
                    let priority = candidate.gain.max(0.0).abs().to_bits();
                    queue.try_reserve(1).map_err(|_| queue_too_large(splittable.len()))?;
                    queue.push((priority, Reverse(splittable.len())));
                    memory::push(&mut splittable, Some((node, candidate)))?;
                }
            }
            if n_leaves >= max_leaf_nodes {
                return splittable.iter().flatten().try_for_each(|(node, _)| self.list_leaf(node));
            }

            let best = queue.pop().and_then(|(_, Reverse(index))| splittable[index].take());
            let Some((node, candidate)) = best else { return Ok(()) };
            self.workspace.index_samples(&node.samples);
            self.split(node, candidate, &mut unexamined)?;
            n_leaves += unexamined.len() - 1;
        }
    }

    /// Records `node` as a leaf, and returns the split that it should have instead, if any.
    fn examine(&mut self, node: &mut PendingNode<'a>) -> Result<Option<SplitCandidate>> {
        self.report_progress(node)?;
        self.workspace.stats.compute(&mut node.samples, node.class_counts)?;
        node.class_counts = self.workspace.stats.class_counts();
        self.record(node)?;

        let weight = self.workspace.stats.weight;
        let candidate = self.find_split(node)?;
        if candidate.is_none() {
            self.unreported_progress += weight / self.weighting.total;
            self.list_leaf(node)?;
        }
        Ok(candidate)
    }

    fn list_leaf(&mut self, node: &PendingNode) -> Result<()> {
        if self.grower.lists_leaf_rows { self.leaf_rows.push(&node.samples) } else { Ok(()) }
    }

    fn report_progress(&mut self, node: &PendingNode) -> Result<()> {
        let n_columns = self.grower.ranks.x.n_cols() * self.workspace.stats.n_outputs;
        let takes_long = node.samples.len() > MANY_SAMPLES || n_columns > MANY_COLUMNS;
        if takes_long || node.id.is_multiple_of(NODES_PER_CHECK) {
            self.ctx.report_progress(std::mem::take(&mut self.unreported_progress));
            self.ctx.check_interrupt()?;
        }
        Ok(())
    }

    /// The best split of the current node, unless a stopping rule applies.
    fn find_split(&mut self, node: &mut PendingNode<'a>) -> Result<Option<SplitCandidate>> {
        let params = self.grower.params;
        let stats = &self.workspace.stats;
        let total_weight = self.weighting.total;
        let is_cart = params.method.is_cart();

        let min_leaf_weight =
            params.min_weight_fraction_leaf * total_weight * (1.0 - MIN_WEIGHT_SLACK);
        let min_for_two_leaves =
            if is_cart { params.min_samples_leaf.saturating_mul(2) } else { 2 };
        let can_split = !stats.is_pure
            && node.depth < params.max_depth
            && node.samples.len() >= params.min_samples_split.max(min_for_two_leaves)
            && stats.weight >= 2.0 * min_leaf_weight;
        if !can_split {
            return Ok(None);
        }
        let min_gain = params.min_impurity_decrease * total_weight * stats.n_outputs as f64
            - MIN_GAIN_SLACK * stats.tie_margin();

        self.workspace.index_samples(&node.samples);
        let best = if is_cart {
            cart::best_split(self.grower, node, min_leaf_weight, &mut self.workspace, self.ctx)?
        } else {
            quinlan::best_split(self.grower, &node.samples, &mut self.workspace, self.ctx)?
        };
        Ok(best.filter(|candidate| candidate.gain >= min_gain))
    }

    /// Gives the builder the current node's size and values, in the units of the given weights.
    fn record(&mut self, node: &PendingNode) -> Result<()> {
        let stats = &self.workspace.stats;
        let builder = &mut self.builder;
        // Gains are built from products of up to three weights and an impurity.
        check_overflow("The impurity of a node", &[stats.impurity * stats.weight.powi(3)])?;

        let unit = self.weighting.unit;
        if !self.grower.stores_inner_nodes() {
            return self.grower.record_leaf(builder, node.id, node.samples.len(), stats, unit);
        }
        let weight = stats.weight * unit;
        builder.set_n_samples(node.id, node.samples.len() as u32)?;
        builder.set_weight(node.id, weight)?;
        builder.annotate(node.id, stats.impurity);

        let (low, high) = node.bounds;
        match self.grower.targets {
            Targets::Values(_) => {
                let predictions = stats.centers.iter().map(|center| center.clamp(low, high));
                builder.set_values(node.id, (0..stats.n_outputs as u32).zip(predictions))
            }
            Targets::Classes { n_classes: [2], .. } if !self.grower.params.monotonic.is_empty() => {
                let probability = stats.prediction(|slot| stats.totals[slot], stats.weight);
                let probability = probability.clamp(low, high);
                let class_weights = [(0, (1.0 - probability) * weight), (1, probability * weight)];
                builder.set_values(node.id, class_weights)
            }
            Targets::Classes { .. } => {
                let class_weights = stats.totals.iter().map(|total| total * unit);
                builder.set_values(node.id, stats.classes.iter().copied().zip(class_weights))
            }
        }
    }

    /// Gives `node` its split, and adds its children to `pending`.
    fn split(
        &mut self,
        mut node: PendingNode<'a>,
        candidate: SplitCandidate,
        pending: &mut Vec<PendingNode<'a>>,
    ) -> Result<()> {
        let Grower { params, ranks, guard, bins, .. } = self.grower;
        let Workspace { stats, search, position_of, children, categories, .. } =
            &mut self.workspace;
        let bounds = child_bounds(node.bounds, &candidate, &params.monotonic);

        let feature = candidate.feature;
        if !matches!(candidate.kind, SplitKind::Threshold { .. }) {
            ranks.gather_all(feature, &node.samples, position_of, &mut search.keys)?;
        }
        guard.pool_singletons(feature, &mut search.keys, &mut search.guard)?;
        let partition = Partition {
            ranks,
            keys: &mut search.keys,
            children,
            shares_missing: !params.method.is_cart(),
            ctx: self.ctx,
        };
        let n_samples = node.samples.len() as u32;
        let split = partition.apply(candidate, node.samples, categories)?;

        if !self.grower.stores_inner_nodes() {
            self.builder.clear_leaf(node.id);
            self.builder.set_n_samples(node.id, n_samples)?;
        }
        let ids = self.builder.split(node.id, split)?;
        let counts = node.class_counts.map_or([None; 2], |parent| {
            stats.child_counts(parent, [&children[0], &children[1]]).map(Some)
        });
        let mut histograms = match (bins, node.histogram) {
            (Some(bins), Some(parent)) if node.depth + 1 < params.max_depth => {
                bins.child_histograms(*parent, children, self.ctx)?
            }
            _ => [None, None],
        };

        let mut tallies = match node.tally {
            Some(parent) if node.depth + 1 < params.max_depth => parent.divide(children)?,
            _ => [None, None],
        };

        // The first child is pushed last, so the nodes are grown nearly in their final order.
        memory::reserve(pending, children.len())?;
        for (child, samples) in children.drain(..).enumerate().rev() {
            let constant_features = if child == 0 {
                std::mem::take(&mut node.constant_features)
            } else if samples.len() == 1 || ranks.finds_constant_features(samples.len()) {
                Vec::new()
            } else {
                memory::copy(&node.constant_features)?
            };
            // Only binary splits have bounds, counts, histograms or tallies.
            let side = child.min(1);
            pending.push(PendingNode {
                id: ids.start + child,
                samples,
                depth: node.depth + 1,
                seed: child_seed(node.seed, child),
                bounds: bounds[side],
                constant_features,
                class_counts: counts[side],
                histogram: histograms[side].take(),
                tally: tallies[side].take(),
            });
        }
        Ok(())
    }
}

/// The bounds on the predictions of two children. A split on a constrained feature keeps one child
/// below the midpoint of their predictions, and the other above it.
fn child_bounds(
    bounds: (f64, f64),
    candidate: &SplitCandidate,
    monotonic: &[i8],
) -> [(f64, f64); 2] {
    let direction = monotonic.get(candidate.feature).copied().unwrap_or(0);
    let SplitKind::Ranks { split, .. } = &candidate.kind else { return [bounds; 2] };

    let (low, high) = bounds;
    let lower = (low, split.mid_prediction);
    let upper = (split.mid_prediction, high);
    match direction {
        0 => [bounds; 2],
        1.. => [lower, upper],
        ..0 => [upper, lower],
    }
}

fn queue_too_large(n_leaves: usize) -> Error {
    let bytes = (n_leaves * size_of::<PendingNode>()) as f64;
    Error::Memory { what: "The queue of leaves", bytes, advice: "Lower max_leaf_nodes." }
}
