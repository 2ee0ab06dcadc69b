//! Minimal cost-complexity pruning (Breiman and others, 1984).
//!
//! The *risk* of a node is its impurity times its fraction of the weight, and that of a tree is the
//! sum over its leaves. The problem is to find the subtree that minimises risk + α × leaves.
//!
//! The method collapses the *weakest link* again and again. That is the node of the smallest
//! *effective α*, which is how much its subtree lowers the risk for each leaf that it adds. The
//! links wait in a heap, and a collapse updates only the node's ancestors, so for m nodes the whole
//! sequence costs about m (log m + depth).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::collapse::collapse;
use crate::tree::decision_tree::DecisionTree;
use crate::tree::model::{Node, Tree};
use crate::{Context, Result, memory};

/// Cancellation is checked at about one link in this many, and at every link deeper than
/// `DEEP_LINK`, whose ancestors take long to update. Both are heuristics.
const LINKS_PER_CHECK: usize = 64;
const DEEP_LINK: u32 = 256;

/// The sequence of subtrees that cost-complexity pruning goes through, from the whole tree.
#[derive(Debug, Clone, PartialEq)]
pub struct PruningPath {
    /// The value of `ccp_alpha` from which each subtree is the best, starting with 0.
    pub ccp_alphas: Vec<f64>,
    /// The risk of each subtree: the mean impurity of its leaves, by weight.
    pub impurities: Vec<f64>,
}

/// The values of `ccp_alpha` at which `model` loses a subtree, and its risk at each.
pub fn pruning_path(model: &DecisionTree, ctx: Context) -> Result<PruningPath> {
    let mut links = WeakestLinks::new(model, ctx)?;
    let mut path = PruningPath { ccp_alphas: vec![0.0], impurities: vec![links.tree_risk()] };
    while let Some(link) = links.collapse_next(ctx)? {
        memory::push(&mut path.ccp_alphas, link.alpha)?;
        memory::push(&mut path.impurities, links.tree_risk())?;
    }
    Ok(path)
}

/// The smallest subtree that minimises the risk plus `ccp_alpha` for each leaf.
pub(in crate::tree) fn prune_by_cost_complexity(
    model: DecisionTree,
    ccp_alpha: f64,
    ctx: Context,
) -> Result<DecisionTree> {
    if ccp_alpha == 0.0 {
        return Ok(model);
    }
    let mut is_collapsed = memory::zeros(model.tree().n_nodes())?;
    let mut links = WeakestLinks::new(&model, ctx)?;
    while let Some(link) = links.collapse_next(ctx)?.filter(|link| link.alpha <= ccp_alpha) {
        is_collapsed[link.node] = true;
    }
    drop(links);
    collapse(&model, &is_collapsed, ctx)
}

/// A node that has been collapsed, and its effective α at the time.
struct Link {
    node: usize,
    alpha: f64,
}

/// The leaves that remain below a node.
#[derive(Clone, Copy, Default)]
struct Branch {
    risk: f64,
    /// Zero once an ancestor has been collapsed.
    n_leaves: usize,
}

/// A tree part of the way through pruning.
struct WeakestLinks<'a> {
    tree: &'a Tree,
    impurities: Vec<f64>,
    parents: Vec<u32>,
    depths: Vec<u32>,
    branches: Vec<Branch>,
    /// The inner nodes, by the bits of their effective α, which order as it does, and then by
    /// index.
    heap: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<'a> WeakestLinks<'a> {
    fn new(model: &'a DecisionTree, ctx: Context) -> Result<Self> {
        let tree = model.tree();
        let mut links = Self {
            tree,
            impurities: model.impurities(ctx)?,
            parents: tree.parents()?,
            depths: tree.depths()?,
            branches: memory::filled(Branch::default(), tree.n_nodes())?,
            heap: BinaryHeap::new(),
        };
        for node in tree.nodes().rev() {
            links.branches[node.index()] =
                if node.is_leaf() { links.as_leaf(node) } else { links.sum_children(node) };
        }

        let prunable = tree.nodes().filter(|node| links.branches[node.index()].n_leaves > 1);
        let entries = prunable.map(|node| Reverse((links.alpha(node).to_bits(), node.index())));
        links.heap = memory::collect(entries)?.into();
        Ok(links)
    }

    /// The risk of what remains of the tree.
    fn tree_risk(&self) -> f64 {
        self.branches[0].risk
    }

    /// Collapses the weakest link, unless only the root remains.
    fn collapse_next(&mut self, ctx: Context) -> Result<Option<Link>> {
        while let Some(Reverse((queued_bits, index))) = self.heap.pop() {
            if index.is_multiple_of(LINKS_PER_CHECK) || self.depths[index] > DEEP_LINK {
                ctx.check_interrupt()?;
            }
            if self.branches[index].n_leaves <= 1 {
                continue;
            }

            // Collapsing a weaker link below a node only raises its α. So an entry that is out of
            // date comes up too early, never too late, and can simply be queued again.
            let node = self.node(index);
            let bits = self.alpha(node).to_bits();
            if bits > queued_bits {
                self.heap.push(Reverse((bits, index)));
                continue;
            }

            self.make_leaf(node)?;
            return Ok(Some(Link { node: index, alpha: f64::from_bits(queued_bits) }));
        }
        Ok(None)
    }

    fn make_leaf(&mut self, node: Node) -> Result<()> {
        let mut descendants = memory::collect(node.children())?;
        while let Some(descendant) = descendants.pop() {
            if std::mem::take(&mut self.branches[descendant.index()].n_leaves) > 1 {
                memory::extend(&mut descendants, descendant.children())?;
            }
        }
        self.branches[node.index()] = self.as_leaf(node);

        let mut ancestor = node.index();
        while ancestor > 0 {
            ancestor = self.parents[ancestor] as usize;
            self.branches[ancestor] = self.sum_children(self.node(ancestor));
        }
        Ok(())
    }

    /// The effective α of a node that has more than one leaf. It is never negative, nor -0.
    fn alpha(&self, node: Node) -> f64 {
        let branch = self.branches[node.index()];
        let saving = self.as_leaf(node).risk - branch.risk;
        (saving / (branch.n_leaves - 1) as f64).max(0.0).abs()
    }

    fn as_leaf(&self, node: Node) -> Branch {
        let risk = self.impurities[node.index()] * node.weight() / self.tree.root().weight();
        Branch { risk, n_leaves: 1 }
    }

    fn sum_children(&self, node: Node) -> Branch {
        let mut sum = Branch::default();
        for child in node.children() {
            sum.risk += self.branches[child.index()].risk;
            sum.n_leaves += self.branches[child.index()].n_leaves;
        }
        sum
    }

    fn node(&self, index: usize) -> Node<'a> {
        self.tree.node(index).expect("only the tree's own nodes are queued")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard, assert_close};
    use crate::tree::{self, Criterion, Params, Problem, Targets};

    /// The smallest cost of any pruning of the subtree at `node`, by the obvious recursion.
    fn best_cost(node: Node, risks: &[f64], alpha: f64) -> f64 {
        let as_leaf = risks[node.index()] + alpha;
        let as_subtree = node.children().map(|child| best_cost(child, risks, alpha)).sum();
        if node.is_leaf() { as_leaf } else { as_leaf.min(as_subtree) }
    }

    fn risks(model: &DecisionTree, ctx: Context) -> Result<Vec<f64>> {
        let total = model.tree().root().weight();
        let nodes = model.tree().nodes().zip(model.impurities(ctx)?);
        Ok(nodes.map(|(node, impurity)| impurity * node.weight() / total).collect())
    }

    #[test]
    fn pruning_reaches_the_smallest_cost() -> Result<()> {
        let ctx = Context::with_threads(1);
        let x = testing::table(Hazard::Ties, 90, 4, 0);
        let values = testing::table(Hazard::None, 90, 1, 1);
        let labels = crate::Matrix::from_fn(90, 1, |row, _| u32::from(values.row(row)[0] > 0.0));
        let weights = testing::weights(90, 2);

        for (criterion, targets) in [
            (Criterion::Gini, Targets::Classes { labels: labels.view(), n_classes: &[2] }),
            (Criterion::SquaredError, Targets::Values(values.view())),
        ] {
            let weights = Some(&weights[..]);
            let problem = Problem { x: x.view().into(), n_categories: &[], targets, weights };
            let full = tree::fit(problem, &Params { criterion, ..Params::default() }, 0, ctx)?;
            let full_risks = risks(&full, ctx)?;

            for alpha in [0.001, 0.005, 0.01, 0.02, 1.0] {
                let pruned = prune_by_cost_complexity(full.clone(), alpha, ctx)?;
                let nodes = pruned.tree().nodes().zip(risks(&pruned, ctx)?);
                let cost = nodes.filter(|(node, _)| node.is_leaf()).map(|(_, r)| r + alpha).sum();
                assert_close(&[cost], &[best_cost(full.tree().root(), &full_risks, alpha)], 1e-12);
            }
        }
        Ok(())
    }
}
