//! A tree together with the criterion that it was grown by, and what follows from the two.
//!
//! A plain classifier stores only the class weights of its leaves, and a squared-error regressor
//! only their means, weights and impurities. Those of the inner nodes follow, and are computed when
//! they are asked for. That is not so under other criteria, under monotonic constraints, for
//! targets that are very far from zero, or in boosting, which changes the leaves. Such a tree
//! stores values and an impurity for every node.

use std::sync::OnceLock;

use super::ancestry::Ancestry;
use super::criterion::{Criterion, class_impurity};
use super::means::for_each_mean;
use super::model::{Ensemble, Node, Predictor, Tree, TreeBuilder};
use super::supervised;
use crate::error::{require, require_size};
use crate::{Context, Data, Matrix, Result, memory};

/// Cancellation is checked after this many nodes, and after any node of more classes than
/// `MANY_CLASSES`. Both are heuristics.
const NODES_PER_CHECK: usize = 4096;
const MANY_CLASSES: usize = 256;

/// A rough cost of one node's impurity, from which the number of threads is chosen.
const WORK_PER_NODE: usize = 64;

/// A builder whose nodes are annotated with their impurities.
pub(crate) type DecisionTreeBuilder = TreeBuilder<f64>;

/// A fitted classification or regression tree.
///
/// The methods that predict take dense or sparse rows, in which NaN is a missing value. They fail
/// if `x` has no rows, has the wrong number of features, or holds an infinity.
#[derive(Debug, Clone)]
pub struct DecisionTree {
    tree: Tree,
    criterion: Criterion,
    /// Whether every node stores its values, weight and impurity, rather than just the leaves.
    stores_inner_nodes: bool,
    /// The impurity of each node or each leaf, in preorder. It is empty if all are zero, or follow
    /// from class weights.
    impurities: Vec<f64>,
    /// See [`DecisionTree::node_ids`].
    node_ids: Vec<u32>,
    /// Packed at the first prediction, which the trees of a forest never make by themselves.
    predictor: OnceLock<Box<Predictor>>,
    /// Listed when a path is first traced.
    ancestries: OnceLock<Vec<Ancestry>>,
}

fn is_identity(ids: &[u32]) -> bool {
    ids.iter().enumerate().all(|(index, &id)| id as usize == index)
}

impl PartialEq for DecisionTree {
    fn eq(&self, other: &Self) -> bool {
        self.tree == other.tree
            && self.criterion == other.criterion
            && self.stores_inner_nodes == other.stores_inner_nodes
            && self.impurities == other.impurities
            && self.node_ids == other.node_ids
    }
}

impl DecisionTree {
    /// Takes the tree out of `builder`. If it `stores_inner_nodes`, every node has been given its
    /// values, weight and impurity; otherwise only the leaves have, or for classes just their
    /// values.
    pub(crate) fn build(
        builder: &mut DecisionTreeBuilder,
        criterion: Criterion,
        stores_inner_nodes: bool,
    ) -> Result<Self> {
        let (tree, mut impurities) = builder.build_annotated()?;
        if !stores_inner_nodes {
            let of_leaves = impurities.into_iter().zip(tree.nodes()).filter(|(_, n)| n.is_leaf());
            impurities = memory::collect(of_leaves.map(|(impurity, _)| impurity))?;
            impurities.shrink_to_fit();
        }
        Ok(Self {
            tree,
            criterion,
            stores_inner_nodes,
            impurities,
            node_ids: Vec::new(),
            predictor: OnceLock::new(),
            ancestries: OnceLock::new(),
        })
    }

    /// The same tree, with these [`DecisionTree::node_ids`].
    pub(super) fn with_node_ids(self, node_ids: Vec<u32>) -> Result<Self> {
        if node_ids.is_empty() {
            return Ok(self);
        }
        require_size("the number of node ids", node_ids.len(), self.tree.n_nodes())?;
        let mut sorted = memory::copy(&node_ids)?;
        sorted.sort_unstable();
        let is_valid = node_ids[0] == 0 && is_identity(&sorted);
        require(is_valid, "the node ids", "a permutation that keeps the root", "another list")?;
        Ok(if is_identity(&node_ids) { self } else { Self { node_ids, ..self } })
    }

    /// For each node, its index in the library that grew the tree. It is empty if those are the
    /// indices in preorder, which all other methods use.
    pub fn node_ids(&self) -> &[u32] {
        &self.node_ids
    }

    /// The nodes, splits and values.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The impurity that the tree was grown by.
    pub fn criterion(&self) -> Criterion {
        self.criterion
    }

    /// For each row and output, the predicted value, or the number of the predicted class.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        supervised::predict(self.predictor(ctx)?, x, ctx)
    }

    /// For each row and output, the likeliest class, and of equals the first. Fails for a
    /// regressor.
    pub fn predict_class(&self, x: Data, ctx: Context) -> Result<Matrix<u32>> {
        self.predictor(ctx)?.predict_class(x, ctx)
    }

    /// For each row, the probability of each class of each output in turn. Fails for a regressor.
    pub fn predict_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        supervised::predict_proba(self.predictor(ctx)?, x, ctx)
    }

    /// For each row, the index of the leaf that it reaches.
    pub fn apply(&self, x: Data, ctx: Context) -> Result<Vec<i64>> {
        Ok(self.predictor(ctx)?.apply(x, ctx)?.into_values())
    }

    /// The impurity of each node.
    pub fn impurities(&self, ctx: Context) -> Result<Vec<f64>> {
        if self.stores_inner_nodes {
            return memory::collect(self.stored_impurities().take(self.tree.n_nodes()));
        }
        let n_outputs = self.tree.outputs().n_outputs();
        let mut impurities = memory::zeros(self.tree.n_nodes())?;
        if self.derives_means() {
            for_each_mean(&self.tree, &self.impurities, ctx, |node, _, subtree| {
                impurities[node.index()] = subtree.impurity;
            })?;
            return Ok(impurities);
        }
        self.for_each_node_values(ctx, |node, values| {
            let class_weights = values.iter().map(|&(_, weight)| weight);
            impurities[node.index()] =
                class_impurity(self.criterion, class_weights, node.weight(), n_outputs);
        })?;
        Ok(impurities)
    }

    /// A row for each node, inner ones too: the weight of each class of each output in turn, or the
    /// prediction for each output.
    pub fn node_values(&self, ctx: Context) -> Result<Matrix<f64>> {
        let what = "The table of every node's values";
        let advice = "Grow a smaller tree.";
        let mut table =
            Matrix::zeros(self.tree.n_nodes(), self.tree.outputs().width(), what, advice)?;
        self.for_each_node_values(ctx, |node, values| {
            let row = table.row_mut(node.index());
            for &(column, value) in values {
                row[column as usize] += value;
            }
        })?;
        Ok(table)
    }

    /// Each feature's fraction of the total decrease in weighted impurity; zeros if there is none.
    pub fn feature_importances(&self, ctx: Context) -> Result<Vec<f64>> {
        let mut importances = self.impurity_decreases(ctx)?;
        supervised::normalise_importances(&mut importances);
        Ok(importances)
    }

    /// For each feature, the decrease in weighted impurity at its splits.
    pub(crate) fn impurity_decreases(&self, ctx: Context) -> Result<Vec<f64>> {
        let mut importances: Vec<f64> = memory::zeros(self.tree.n_features())?;
        if self.derives_means() {
            for_each_mean(&self.tree, &[], ctx, |node, _, subtree| {
                if let Some(split) = node.split() {
                    importances[split.feature()] += subtree.decrease;
                }
            })?;
            return Ok(importances);
        }

        let impurities = self.impurities(ctx)?;
        let weighted_impurity = |node: Node| node.weight() * impurities[node.index()];
        for node in self.tree.nodes() {
            if let Some(split) = node.split() {
                let after: f64 = node.children().map(weighted_impurity).sum();
                importances[split.feature()] += (weighted_impurity(node) - after).max(0.0);
            }
        }
        Ok(importances)
    }

    /// Gives each leaf of a regression tree of one output the `value` of its index.
    pub(crate) fn set_leaf_values(&mut self, value: impl Fn(usize) -> f64) -> Result<()> {
        assert!(self.stores_inner_nodes, "inner nodes would change with the leaves");
        self.predictor = OnceLock::new();
        self.tree.set_leaf_values(value)
    }

    /// Whether every node stores its values and impurity, rather than just the leaves.
    pub(super) fn stores_inner_nodes(&self) -> bool {
        self.stores_inner_nodes
    }

    /// Whether this is a regressor whose inner nodes follow from its leaves.
    pub(super) fn derives_means(&self) -> bool {
        !self.stores_inner_nodes && !self.criterion.classifies()
    }

    /// The impurity of each node if the tree [stores them all](Self::stores_inner_nodes), or of
    /// each leaf if it [derives means](Self::derives_means). Zeros follow without end.
    pub(super) fn stored_impurities(&self) -> impl Iterator<Item = f64> {
        self.impurities.iter().copied().chain(std::iter::repeat(0.0))
    }

    /// Calls `visit` with every node, children before parents, and its `(column, value)` pairs,
    /// whether those are stored or follow from its leaves'.
    pub(super) fn for_each_node_values(
        &self,
        ctx: Context,
        mut visit: impl FnMut(Node, &[(u32, f64)]),
    ) -> Result<()> {
        if self.derives_means() {
            let columns = 0..self.tree.outputs().n_outputs() as u32;
            let mut values = memory::collect(columns.map(|column| (column, 0.0)))?;
            return for_each_mean(&self.tree, &[], ctx, |node, means, _| {
                values.iter_mut().zip(means).for_each(|((_, value), mean)| *value = mean.value());
                visit(node, &values);
            });
        }

        // The values of the subtrees whose parents are yet to come, and where each subtree's start.
        let mut stack = Vec::new();
        let mut starts: Vec<usize> = Vec::new();

        for node in self.tree.nodes().rev() {
            if self.stores_inner_nodes {
                stack.clear();
                memory::extend(&mut stack, node.values())?;
                visit(node, &stack);
                continue;
            }

            // The node's children are on top of the stack, and are replaced by their sum.
            let n_other_subtrees = starts.len() - node.children().len();
            let start = starts.get(n_other_subtrees).copied().unwrap_or(stack.len());
            starts.truncate(n_other_subtrees);
            memory::push(&mut starts, start)?;
            memory::extend(&mut stack, node.values())?;
            sum_by_column(&mut stack, start);

            if stack.len() - start > MANY_CLASSES || node.index().is_multiple_of(NODES_PER_CHECK) {
                ctx.check_interrupt()?;
            }
            visit(node, &stack[start..]);
        }
        Ok(())
    }

    pub(super) fn ancestries(&self) -> Result<&[Ancestry]> {
        if let Some(ancestries) = self.ancestries.get() {
            return Ok(ancestries);
        }
        let ancestries = Ancestry::of_nodes(&self.tree)?;
        Ok(self.ancestries.get_or_init(|| ancestries))
    }

    fn predictor(&self, ctx: Context) -> Result<&Predictor> {
        if let Some(predictor) = self.predictor.get() {
            return Ok(predictor);
        }
        let predictor = Predictor::new(&Ensemble::mean_of([&self.tree])?, ctx)?;
        Ok(self.predictor.get_or_init(|| Box::new(predictor)))
    }
}

/// The mean of the importances of some `trees`, scaled to sum to 1 unless all are zero.
pub(crate) fn mean_importances(trees: &[&DecisionTree], ctx: Context) -> Result<Vec<f64>> {
    let n_features = trees.iter().map(|tree| tree.tree.n_features()).fold(0, usize::max);
    let n_nodes: usize = trees.iter().map(|tree| tree.tree.n_nodes()).sum();
    let ctx = ctx.for_work(WORK_PER_NODE * n_nodes);

    let mut importances: Vec<f64> = memory::zeros(n_features)?;
    for own in ctx.map(trees.iter(), |tree| tree.feature_importances(ctx))? {
        importances.iter_mut().zip(own).for_each(|(sum, importance)| *sum += importance);
    }
    supervised::normalise_importances(&mut importances);
    Ok(importances)
}

/// Sorts the `(column, value)` pairs from `start` on, and adds up those of each column.
pub(super) fn sum_by_column(pairs: &mut Vec<(u32, f64)>, start: usize) {
    pairs[start..].sort_unstable_by_key(|&(column, _)| column);
    let mut end = start;
    for index in start..pairs.len() {
        let (column, value) = pairs[index];
        match pairs[start..end].last_mut() {
            Some((last_column, sum)) if *last_column == column => *sum += value,
            _ => {
                pairs[end] = (column, value);
                end += 1;
            }
        }
    }
    pairs.truncate(end);
}

#[cfg(test)]
mod tests {
    use crate::tree::{self, Criterion, Params, Problem, Targets};
    use crate::{Context, MatrixView, Result};

    #[test]
    fn inner_nodes_of_a_classifier_follow_from_its_leaves() -> Result<()> {
        let ctx = Context::with_threads(1);
        let x = MatrixView::new(&[0., 0., 0., 0., 1., 0., 1., 1.], 4, 2)?.into();
        let labels = MatrixView::new(&[0, 0, 1, 2], 4, 1)?;
        let targets = Targets::Classes { labels, n_classes: &[3] };
        let problem = Problem { x, n_categories: &[], targets, weights: None };
        let params = Params { criterion: Criterion::Entropy, ..Params::default() };
        let model = tree::fit(problem, &params, 0, ctx)?;

        assert_eq!(model.impurities(ctx)?, [1.5, 0.0, 1.0, 0.0, 0.0]);
        assert_eq!(model.node_values(ctx)?.row(2), [0.0, 1.0, 1.0]);
        assert_eq!(model.feature_importances(ctx)?, [2.0 / 3.0, 1.0 / 3.0]);
        assert_eq!(model.predict(x, ctx)?.values(), [0.0, 0.0, 1.0, 2.0]);
        assert_eq!(model.apply(x, ctx)?, [1, 1, 3, 4]);
        Ok(())
    }
}
