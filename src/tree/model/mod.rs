//! A fitted tree.
//!
//! Nodes are in preorder, so a node's first child comes right after it, and its subtree is a range.
//! A node's *values* are a sparse list over the *slots*: every class of every output, or every
//! output. A classifier keeps only its leaves' class weights, from which all else follows.

mod flat;
mod layout;
mod predict;
mod table;
mod walk;

use std::ops::Range;

pub use flat::Flat;
pub use layout::Walker;
pub use table::NodeTable;

use super::Criterion;
use crate::error::require;
use crate::{Context, Result, memory};

/// The most classes or outputs, in all. A leaf's count of them has to fit in the spare bits of a NaN.
pub(super) const MOST_SLOTS: usize = 500_000;

/// Where a row goes that lacks the value, or has a category that the node never saw.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// To the first child.
    First,
    /// To the second.
    Second,
    /// To every child, in proportion to its training weight.
    Shared,
}

/// What a node asks of a feature.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "each field is explained by its variant")]
pub enum Test {
    /// Nothing: it is a leaf.
    Leaf,
    /// Values up to the threshold go to the first child, and greater ones to the second.
    Threshold { threshold: f64, missing: Missing },
    /// The categories `levels`, which rise, go to the child that missing values do not.
    Subset { levels: Box<[u32]>, missing: Missing },
    /// A child for each of the categories `levels`, which rise. Any other is [`Missing::Shared`].
    Branches { levels: Box<[u32]> },
}

impl Test {
    /// Among the `levels` of [`Test::Branches`], a branch for missing values and unseen categories.
    pub const MISSING: u32 = u32::MAX;

    /// The number of children.
    pub fn arity(&self) -> usize {
        match self {
            Self::Leaf => 0,
            Self::Branches { levels } => levels.len(),
            _ => 2,
        }
    }

    fn try_clone(&self) -> Result<Self> {
        Ok(match self {
            Self::Subset { levels, missing } => {
                Self::Subset { levels: memory::copy(levels)?.into(), missing: *missing }
            }
            Self::Branches { levels } => Self::Branches { levels: memory::copy(levels)?.into() },
            other => other.clone(),
        })
    }

    /// The child for `value`; `None` if the row is shared among them.
    #[inline]
    pub fn route(&self, value: f64) -> Option<usize> {
        let place_in = |levels: &[u32]| {
            levels.binary_search(&(value as u32)).ok().filter(|_| f64::from(value as u32) == value)
        };
        let side = |missing: &Missing| {
            (*missing != Missing::Shared).then_some(usize::from(*missing == Missing::Second))
        };
        match self {
            Self::Leaf => None,
            Self::Threshold { missing, .. } if value.is_nan() => side(missing),
            Self::Threshold { threshold, .. } => Some(usize::from(value > *threshold)),
            Self::Subset { levels, missing } => {
                side(missing).map(|side| side ^ usize::from(place_in(levels).is_some()))
            }
            Self::Branches { levels } => place_in(levels)
                .or((levels.last() == Some(&Self::MISSING)).then(|| levels.len() - 1)),
        }
    }
}

/// A node of a [`Tree`].
#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    /// What it asks.
    pub test: Test,
    /// The feature that it asks about.
    pub feature: u32,
    /// The training rows that reached it, in whole or in part.
    pub n_samples: u32,
    /// The first node after its subtree.
    end: u32,
    /// Where its values end among the tree's.
    values_end: u32,
}

/// A decision tree.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    n_features: usize,
    /// The slots of each output.
    widths: Vec<usize>,
    criterion: Criterion,
    nodes: Vec<Node>,
    /// Class weights, or predicted quantities.
    slots: Vec<u32>,
    values: Vec<f64>,
    /// Each node's weight and impurity, if those do not follow from the leaves. Every node then has
    /// its values.
    measures: Vec<[f64; 2]>,
}

impl Tree {
    /// The number of features that a row has.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// For each output, its number of classes; 1 for a quantity.
    pub fn widths(&self) -> &[usize] {
        &self.widths
    }

    /// The nodes, in preorder.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The children of `node`, in order.
    pub fn children(&self, node: usize) -> impl Iterator<Item = usize> + Clone {
        let next = |&child: &usize| self.nodes.get(child).map(|child| child.end as usize);
        std::iter::successors(Some(node + 1), next).take(self.nodes[node].test.arity())
    }

    /// The nodes from the root down to each of `ends`, as one list and where each path starts in it.
    pub fn paths(&self, ends: &[i64], ctx: Context) -> Result<(Vec<i64>, Vec<i64>)> {
        let mut nodes = Vec::new();
        let mut starts = memory::with_capacity(ends.len() + 1)?;
        starts.push(0);
        for (row, &end) in ends.iter().enumerate() {
            if row.is_multiple_of(256) {
                ctx.check()?;
            }
            require(
                (0..self.nodes.len() as i64).contains(&end),
                "the end of a path",
                "a node",
                end,
            )?;
            let towards =
                |&node: &usize| self.children(node).take_while(|&child| child as i64 <= end).last();
            let path = std::iter::successors(Some(0), towards);
            memory::extend(&mut nodes, path.map(|node| node as i64))?;
            starts.push(nodes.len() as i64);
        }
        Ok((nodes, starts))
    }

    fn value_range(&self, node: usize) -> Range<usize> {
        node.checked_sub(1).map_or(0, |before| self.nodes[before].values_end as usize)
            ..self.nodes[node].values_end as usize
    }

    /// The slots and values that `node` keeps.
    fn own_values(&self, node: usize) -> impl ExactSizeIterator<Item = (u32, f64)> + Clone {
        self.value_range(node).map(|place| (self.slots[place], self.values[place]))
    }

    /// The training weight of each node.
    fn weights(&self) -> Result<Vec<f64>> {
        let mut weights: Vec<f64> = memory::zeros(self.nodes.len())?;
        for node in (0..self.nodes.len()).rev() {
            weights[node] = match self.measures.get(node) {
                Some(&[weight, _]) => weight,
                None if self.nodes[node].test == Test::Leaf => {
                    self.values[self.value_range(node)].iter().sum::<f64>()
                        / self.widths.len() as f64
                }
                None => self.children(node).map(|child| weights[child]).sum(),
            };
        }
        Ok(weights)
    }

    /// The tree without whatever lies below the nodes that `is_cut`.
    pub(super) fn cut_back(&self, is_cut: &[bool]) -> Result<Self> {
        let keeps_all = !self.measures.is_empty();
        let mut draft = Draft::new();
        let mut pending = vec![(0, 0)];
        let mut values = Vec::new();
        while let Some((old, new)) = pending.pop() {
            let node = &self.nodes[old];
            let is_leaf = is_cut[old] || node.test == Test::Leaf;
            values.clear();
            if keeps_all {
                memory::extend(&mut values, self.own_values(old))?;
            } else if is_leaf {
                for below in old..node.end as usize {
                    memory::extend(&mut values, self.own_values(below))?;
                }
                table::merge(&mut values, 0);
            }
            let [weight, impurity] = self.measures.get(old).copied().unwrap_or_default();
            let summary = Summary { n_samples: node.n_samples, weight, impurity };
            draft.record(new, summary, values.iter().copied())?;
            if !is_leaf {
                let first = draft.branch(new, node.feature as usize, node.test.try_clone()?)?;
                memory::extend(&mut pending, self.children(old).zip(first..))?;
            }
        }
        draft.finish(self.n_features, self.widths.clone(), self.criterion, keeps_all)
    }

    /// Sets where each node's subtree ends. Fails unless the nodes are one tree in preorder.
    fn link(&mut self) -> Result<()> {
        let mut ends: Vec<u32> = Vec::new();
        for (index, node) in self.nodes.iter_mut().enumerate().rev() {
            let arity = node.test.arity();
            require(arity <= ends.len(), "a node", "followed by its children", index)?;
            node.end = if arity == 0 { index as u32 + 1 } else { ends[ends.len() - arity] };
            ends.truncate(ends.len() - arity);
            memory::push(&mut ends, node.end)?;
        }
        require(ends.len() == 1, "the number of roots", "1", ends.len())
    }
}

/// What a node's rows come to.
#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    pub n_samples: u32,
    pub weight: f64,
    pub impurity: f64,
}

/// A tree that is being grown, with its nodes in any order.
pub(crate) struct Draft {
    nodes: Vec<DraftNode>,
    values: Vec<(u32, f64)>,
}

struct DraftNode {
    test: Test,
    feature: u32,
    first_child: u32,
    summary: Summary,
    values: Range<u32>,
}

impl DraftNode {
    fn blank() -> Self {
        Self {
            test: Test::Leaf,
            feature: 0,
            first_child: 0,
            summary: Summary::default(),
            values: 0..0,
        }
    }
}

impl Draft {
    /// With a root, at place 0.
    pub fn new() -> Self {
        Self { nodes: vec![DraftNode::blank()], values: Vec::new() }
    }

    pub(super) fn record(
        &mut self,
        node: usize,
        summary: Summary,
        values: impl ExactSizeIterator<Item = (u32, f64)>,
    ) -> Result<()> {
        let start = self.values.len();
        memory::reserve(&mut self.values, values.len())?;
        self.values.extend(values);
        self.nodes[node].summary = summary;
        self.nodes[node].values = start as u32..self.values.len() as u32;
        Ok(())
    }

    /// Frees the values of `node`, if they were the last recorded. Those of all the inner nodes of a
    /// deep tree would be a table of nodes by classes.
    pub fn forget_values(&mut self, node: usize) {
        let values = std::mem::take(&mut self.nodes[node].values);
        if values.end as usize == self.values.len() {
            self.values.truncate(values.start as usize);
        }
    }

    /// Gives `node` a test and blank children, and returns the place of the first.
    pub fn branch(&mut self, node: usize, feature: usize, test: Test) -> Result<usize> {
        let first = self.nodes.len();
        memory::reserve(&mut self.nodes, test.arity())?;
        self.nodes.resize_with(first + test.arity(), DraftNode::blank);
        let parent = &mut self.nodes[node];
        (parent.test, parent.feature, parent.first_child) = (test, feature as u32, first as u32);
        Ok(first)
    }

    /// Puts the whole of `subtree` in the place of `node`.
    pub fn graft(&mut self, node: usize, subtree: Self) -> Result<()> {
        let nodes_before = self.nodes.len();
        let values_before = self.values.len() as u32;
        memory::extend(&mut self.values, subtree.values)?;
        memory::reserve(&mut self.nodes, subtree.nodes.len())?;
        self.nodes.extend(subtree.nodes.into_iter().map(|node| DraftNode {
            first_child: node.first_child + nodes_before as u32,
            values: node.values.start + values_before..node.values.end + values_before,
            ..node
        }));
        self.nodes.swap(node, nodes_before);
        Ok(())
    }

    /// Takes out the tree, and leaves a new draft. Unless it `keeps_all`, only its leaves keep their values.
    pub fn finish(
        &mut self,
        n_features: usize,
        widths: Vec<usize>,
        criterion: Criterion,
        keeps_all: bool,
    ) -> Result<Tree> {
        let size = self.nodes.len().max(self.values.len());
        require(size < 1 << 31, "the size of a tree", "below 2^31", size)?;
        let kept = self.nodes.iter().filter(|node| keeps_all || matches!(node.test, Test::Leaf));
        let n = self.nodes.len();
        let n_values = kept.map(|node| node.values.len()).sum();
        let mut tree = Tree {
            n_features,
            widths,
            criterion,
            nodes: memory::with_capacity(n)?,
            slots: memory::with_capacity(n_values)?,
            values: memory::with_capacity(n_values)?,
            measures: memory::with_capacity(if keeps_all { n } else { 0 })?,
        };
        let mut pending = vec![0];
        while let Some(place) = pending.pop() {
            let DraftNode { test, feature, first_child, summary, values } =
                std::mem::replace(&mut self.nodes[place], DraftNode::blank());
            let children = first_child as usize..first_child as usize + test.arity();
            memory::extend(&mut pending, children.rev())?;
            if keeps_all || matches!(test, Test::Leaf) {
                for &(slot, value) in &self.values[values.start as usize..values.end as usize] {
                    tree.slots.push(slot);
                    tree.values.push(value);
                }
            }
            if keeps_all {
                tree.measures.push([summary.weight, summary.impurity]);
            }
            tree.nodes.push(Node {
                test,
                feature,
                n_samples: summary.n_samples,
                end: 0,
                values_end: tree.values.len() as u32,
            });
        }
        self.nodes.truncate(1);
        self.values.clear();
        tree.link()?;
        Ok(tree)
    }
}
