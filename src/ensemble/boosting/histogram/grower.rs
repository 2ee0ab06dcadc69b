//! Best-first growth of one tree: the leaf whose split gains most is split next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Mutex;

use super::binned::BinnedData;
use super::binning::Bins;
use super::constraints::{allowed_columns, child_bounds};
use super::evidence::Evidence;
use super::fixed_point::{Scales, Sums};
use super::gain::{Bounds, Objective, Scorer};
use super::layout::BinRow;
use super::node::Node;
use super::output;
use super::params::HistogramParams;
use super::rows::{LocalRows, RowSplit, TreeRows};
use super::search::{Query, Search, SearchScratch, Subtracted, Summed};
use super::shards::Shards;
use crate::data::Weights;
use crate::ensemble::boosting::gradients::{GradientTotals, TreeTask};
use crate::rng::Rng;
use crate::tree::DecisionTree;
use crate::{Context, Data, Result, memory};

/// A leaf's Hessians must add up to this much, as in LightGBM and scikit-learn, so that a Newton
/// step is not taken where the loss is flat.
const MIN_LEAF_HESSIAN: f64 = 1e-3;

/// The most memory that one tree keeps in histograms, unless a single one is larger. The children
/// of a node that has none are both summed from their rows.
const MAX_POOL_BYTES: usize = 32 << 20;

/// Binned training data, from which any number of trees can be grown.
pub(crate) struct HistogramGrower<'a> {
    params: &'a HistogramParams,
    pub(super) data: BinnedData,
    /// The least sum of Hessians in a leaf.
    min_hessian: f64,
    has_many_categories: bool,
}

/// The buffers of one tree, which the next can use again.
#[derive(Default)]
pub(crate) struct Workspace {
    shards: Shards,
    scratch: Mutex<Vec<SearchScratch>>,
    pool: HistogramPool,
    sides: Vec<u8>,
}

impl<'a> HistogramGrower<'a> {
    /// Checks the settings, and bins the data. `hessian_unit`, at most 1, says how far weights or
    /// targets in small units scale the Hessians down.
    pub fn new(
        x: Data,
        n_categories: &[Option<u32>],
        weights: Weights,
        params: &'a HistogramParams,
        hessian_unit: f64,
        ctx: Context,
    ) -> Result<Self> {
        params.check(x.n_cols(), n_categories)?;
        let data = BinnedData::new(x, n_categories, weights, params, ctx)?;
        Ok(Self::with_data(data, params, hessian_unit))
    }

    pub(super) fn with_data(
        data: BinnedData,
        params: &'a HistogramParams,
        hessian_unit: f64,
    ) -> Self {
        let has_many = |bins: &Bins| matches!(bins, Bins::Categorical { has_many: true, .. });
        let has_many_categories = data.layout.features().any(|feature| has_many(&feature.bins));
        Self { params, data, min_hessian: MIN_LEAF_HESSIAN * hessian_unit, has_many_categories }
    }

    /// The cost of a pass over the rows, in the units of `Context::for_work`.
    pub fn work(&self) -> usize {
        16 * self.data.n_rows * self.data.bundles.len().max(1)
    }

    /// The objective of one tree. `squares` gives Σ g² in the units of `scales`, and is called only
    /// if a feature has many categories.
    pub(super) fn objective(
        &self,
        scales: Scales,
        totals: GradientTotals,
        squares: impl FnOnce() -> f64,
    ) -> Result<Objective> {
        let evidence = self.has_many_categories.then(|| {
            let dispersion = squares() / (totals.hessian * scales.hessian);
            Evidence::new(dispersion, self.data.layout.n_columns)
        });
        Ok(Objective {
            scales,
            l2: (self.params.l2_regularization * scales.hessian).min(1e100),
            min_hessian: (self.min_hessian * scales.hessian).max(1.0),
            min_samples_leaf: self.params.min_samples_leaf,
            is_monotonic: self.params.is_monotonic(),
            evidence: evidence.transpose()?,
        })
    }

    /// Grows a tree, and writes each row's leaf. The task's gradients are overwritten.
    pub(in crate::ensemble::boosting) fn grow(
        &self,
        task: &mut TreeTask,
        workspace: &mut Workspace,
        ctx: Context,
    ) -> Result<DecisionTree> {
        let scales = Scales::new(task.totals, self.data.n_rows);
        let objective =
            self.objective(scales, task.totals, || scales.squared_gradients(task.pairs))?;
        let total = workspace.shards.reset(task.pairs, task.bag.weights, scales, ctx)?;

        let mut rows = LocalRows { data: &self.data, sums: bytemuck::cast_slice(task.pairs) };
        let nodes = self.grow_nodes(&mut rows, &objective, total, task.seed, workspace, ctx)?;

        let order = output::preorder(&nodes)?;
        let leaves = order.iter().zip(0..).filter(|&(&node, _)| nodes[node].first_child.is_none());
        let leaves = memory::collect(leaves.map(|(&node, position)| (node, position)))?;
        workspace.shards.label_rows(&leaves, task.leaves, ctx)?;
        let weights = output::leaf_weights(&objective, &nodes, &order, task)?;
        output::build_tree(&self.data.layout, &objective, &nodes, weights)
    }

    /// The nodes of a tree on `rows`, whose sums are `total`.
    pub(super) fn grow_nodes(
        &self,
        rows: &mut impl TreeRows,
        objective: &Objective,
        total: Sums,
        seed: u64,
        workspace: &mut Workspace,
        ctx: Context,
    ) -> Result<Vec<Node>> {
        let mut growth = Growth {
            grower: self,
            objective,
            rows,
            seed,
            workspace,
            nodes: vec![Node::new(total, 0, Bounds::NONE, Vec::new())],
            frontier: BinaryHeap::new(),
        };
        growth.run(ctx)?;
        let Growth { mut nodes, workspace, .. } = growth;
        nodes.iter_mut().for_each(|node| workspace.pool.give_back(node.histogram.take()));
        Ok(nodes)
    }
}

/// A tree that is being grown.
struct Growth<'a, R> {
    grower: &'a HistogramGrower<'a>,
    objective: &'a Objective,
    rows: &'a mut R,
    seed: u64,
    workspace: &'a mut Workspace,
    nodes: Vec<Node>,
    /// The leaves that have a split, by its gain, and of equals the oldest first. The bits of
    /// positive floats are in the same order as the floats.
    frontier: BinaryHeap<(u64, Reverse<usize>)>,
}

impl<R: TreeRows> Growth<'_, R> {
    fn run(&mut self, ctx: Context) -> Result<()> {
        if self.can_split(&self.nodes[0]) {
            self.search(0, None, ctx)?;
        }
        while !self.is_full()
            && let Some((_, Reverse(node))) = self.frontier.pop()
        {
            self.split(node, ctx)?;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.nodes.len().div_ceil(2) >= self.grower.params.max_leaf_nodes
    }

    fn n_rows(&self, node: usize) -> usize {
        self.objective.scales.count(self.nodes[node].sums)
    }

    fn can_split(&self, node: &Node) -> bool {
        node.depth < self.grower.params.max_depth
            && !self.is_full()
            && self.objective.can_split(node.sums)
    }

    /// Makes the split that was found for `node`, and searches its children.
    fn split(&mut self, node: usize, ctx: Context) -> Result<()> {
        let data = &self.grower.data;
        let first = self.add_children(node)?;
        let mut smaller = first;
        let mut larger = first + 1;
        if self.n_rows(smaller) > self.n_rows(larger) {
            std::mem::swap(&mut smaller, &mut larger);
        }

        let searches_smaller = self.can_split(&self.nodes[smaller]);
        let searches_larger = self.can_split(&self.nodes[larger]);
        let mut parent_histogram = self.nodes[node].histogram.take();
        if !searches_larger {
            self.workspace.pool.give_back(parent_histogram.take());
        }
        let split = self.nodes[node].split.as_mut().expect("a node of the frontier has a split");
        output::settle_missing(split, data, smaller != first);
        output::route_bins(split, &data.layout, &mut self.workspace.sides)?;
        let Workspace { shards, sides, .. } = &mut *self.workspace;
        let split = RowSplit { node, block: split.block, lane: split.lane, sides };
        self.rows.split(split, shards, ctx)?;

        if let Some(histogram) = parent_histogram {
            return self.search(smaller, Some((larger, histogram)), ctx);
        }
        if searches_smaller && searches_larger {
            self.rows.expect_both([smaller, larger])?;
        }
        if searches_smaller {
            self.search(smaller, None, ctx)?;
        }
        if searches_larger {
            self.search(larger, None, ctx)?;
        }
        Ok(())
    }

    /// Adds the two children of `node`, and returns the number of the first.
    fn add_children(&mut self, node: usize) -> Result<usize> {
        let params = self.grower.params;
        let first_child = self.nodes.len();
        let parent = &mut self.nodes[node];
        let split = parent.split.as_ref().expect("a node of the frontier has a split");
        parent.first_child = Some(first_child);

        let sums = [split.first, parent.sums - split.first];
        let values = sums.map(|sums| self.objective.value(sums, parent.bounds));
        let direction = params.monotonic.get(split.column).copied().unwrap_or(0);
        let bounds = child_bounds(parent.bounds, direction, values);

        let mut path = parent.path.clone();
        if params.interactions.is_some() && !path.contains(&split.column) {
            path.push(split.column);
        }
        let depth = parent.depth + 1;
        let child = |side: usize| Node::new(sums[side], depth, bounds[side], path.clone());
        memory::extend(&mut self.nodes, [child(0), child(1)])?;
        Ok(first_child)
    }

    /// Sums the histogram of `node` and finds its best split. Given its sibling and their parent's
    /// histogram, it finds the sibling's too.
    fn search(
        &mut self,
        node: usize,
        mut sibling: Option<(usize, Vec<BinRow>)>,
        ctx: Context,
    ) -> Result<()> {
        let HistogramGrower { data, params, .. } = self.grower;
        let query = self.can_split(&self.nodes[node]).then(|| self.query(node)).transpose()?;
        let mut histogram = None;
        if query.is_some() && self.is_worth_keeping(node) {
            histogram = self.workspace.pool.take(data.layout.n_bin_rows())?;
        }

        let n_rows = self.rows.prepare(node, &mut self.workspace.shards, ctx)?;
        let summed = Summed { node, n_rows, query, histogram: histogram.as_deref_mut() };
        let subtracted = match &mut sibling {
            Some((other, histogram)) => Some(Subtracted { query: self.query(*other)?, histogram }),
            None => None,
        };
        let Workspace { shards, scratch, .. } = &*self.workspace;
        let search =
            Search { data, shards, sums: self.rows.sums(), monotonic: &params.monotonic, scratch };
        let [split, sibling_split] = search.run(summed, subtracted, ctx)?;

        self.nodes[node].split = split;
        self.enqueue(node, histogram);
        if let Some((other, histogram)) = sibling {
            self.nodes[other].split = sibling_split;
            self.enqueue(other, Some(histogram));
        }
        Ok(())
    }

    fn is_worth_keeping(&self, node: usize) -> bool {
        self.rows.is_worth_keeping(self.n_rows(node))
    }

    /// Puts a node that has been searched on the frontier, if it has a split.
    fn enqueue(&mut self, node: usize, mut histogram: Option<Vec<BinRow>>) {
        if let Some(split) = &self.nodes[node].split {
            self.frontier.push((split.gain.to_bits(), Reverse(node)));
            if self.is_worth_keeping(node) {
                self.nodes[node].histogram = histogram.take();
            }
        }
        self.workspace.pool.give_back(histogram);
    }
}

impl<'a, R> Growth<'a, R> {
    fn query(&self, index: usize) -> Result<Query<'a>> {
        let HistogramGrower { data, params, .. } = self.grower;
        let node = &self.nodes[index];
        let rng = || Rng::stream(self.seed, index);
        Ok(Query {
            scorer: Scorer::new(self.objective, node.sums, node.bounds),
            allowed: allowed_columns(&data.layout, params, &node.path, rng)?,
        })
    }
}

/// A bounded supply of histograms.
#[derive(Default)]
struct HistogramPool {
    free: Vec<Vec<BinRow>>,
    n_made: usize,
}

impl HistogramPool {
    /// A histogram of `len` entries that holds leftovers, or `None` if the pool is used up.
    fn take(&mut self, len: usize) -> Result<Option<Vec<BinRow>>> {
        let is_used_up = self.n_made >= (MAX_POOL_BYTES / size_of::<BinRow>() / len.max(1)).max(1);
        if self.free.is_empty() && !is_used_up {
            self.free.push(memory::zeros(len)?);
            self.n_made += 1;
        }
        Ok(self.free.pop())
    }

    fn give_back(&mut self, histogram: Option<Vec<BinRow>>) {
        self.free.extend(histogram);
    }
}
