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
use crate::Result;
use crate::error::require;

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
    pub fn paths(&self, ends: &[i64]) -> Result<(Vec<i64>, Vec<i64>)> {
        let (mut nodes, mut starts) = (Vec::new(), vec![0]);
        for &end in ends {
            require(
                (0..self.nodes.len() as i64).contains(&end),
                "the end of a path",
                "a node",
                end,
            )?;
            let towards =
                |&node: &usize| self.children(node).take_while(|&child| child as i64 <= end).last();
            nodes.extend(std::iter::successors(Some(0), towards).map(|node| node as i64));
            starts.push(nodes.len() as i64);
        }
        Ok((nodes, starts))
    }

    fn value_range(&self, node: usize) -> Range<usize> {
        node.checked_sub(1).map_or(0, |before| self.nodes[before].values_end as usize)
            ..self.nodes[node].values_end as usize
    }

    /// The slots and values that `node` keeps.
    fn own_values(&self, node: usize) -> impl Iterator<Item = (u32, f64)> + Clone {
        self.value_range(node).map(|place| (self.slots[place], self.values[place]))
    }

    /// The training weight of each node.
    fn weights(&self) -> Vec<f64> {
        let mut weights = vec![0.0; self.nodes.len()];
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
        weights
    }

    /// The tree without whatever lies below the nodes that `is_cut`.
    pub(super) fn cut_back(&self, is_cut: &[bool]) -> Result<Self> {
        let (table, mut draft, mut pending) = (self.table()?, Draft::new(), vec![(0, 0)]);
        while let Some((old, new)) = pending.pop() {
            let node = &self.nodes[old];
            let summary = Summary {
                n_samples: node.n_samples,
                weight: table.weights[old],
                impurity: table.impurities[old],
            };
            draft.record(
                new,
                summary,
                (0..).zip(table.sums.row(old).iter().copied()).filter(|&(_, value)| value != 0.0),
            );
            if !is_cut[old] && node.test != Test::Leaf {
                let first = draft.branch(new, node.feature as usize, node.test.clone());
                pending.extend(self.children(old).zip(first..));
            }
        }
        draft.finish(
            self.n_features,
            self.widths.clone(),
            self.criterion,
            !self.measures.is_empty(),
        )
    }

    /// Sets where each node's subtree ends. Fails unless the nodes are one tree in preorder.
    fn link(&mut self) -> Result<()> {
        let mut ends: Vec<u32> = Vec::new();
        for (index, node) in self.nodes.iter_mut().enumerate().rev() {
            let arity = node.test.arity();
            require(arity <= ends.len(), "a node", "followed by its children", index)?;
            node.end = if arity == 0 { index as u32 + 1 } else { ends[ends.len() - arity] };
            ends.truncate(ends.len() - arity);
            ends.push(node.end);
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
        values: impl Iterator<Item = (u32, f64)>,
    ) {
        let start = self.values.len();
        self.values.extend(values);
        (self.nodes[node].summary, self.nodes[node].values) =
            (summary, start as u32..self.values.len() as u32);
    }

    /// Gives `node` a test and blank children, and returns the place of the first.
    pub fn branch(&mut self, node: usize, feature: usize, test: Test) -> usize {
        let first = self.nodes.len();
        self.nodes.resize_with(first + test.arity(), DraftNode::blank);
        let parent = &mut self.nodes[node];
        (parent.test, parent.feature, parent.first_child) = (test, feature as u32, first as u32);
        first
    }

    /// Puts the whole of `subtree` in the place of `node`.
    pub fn graft(&mut self, node: usize, subtree: Self) {
        let (nodes_before, values_before) = (self.nodes.len(), self.values.len() as u32);
        self.values.extend(subtree.values);
        self.nodes.extend(subtree.nodes.into_iter().map(|node| DraftNode {
            first_child: node.first_child + nodes_before as u32,
            values: node.values.start + values_before..node.values.end + values_before,
            ..node
        }));
        self.nodes.swap(node, nodes_before);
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
        let (n, n_values) = (self.nodes.len(), kept.map(|node| node.values.len()).sum());
        let (nodes, measures) =
            (Vec::with_capacity(n), Vec::with_capacity(if keeps_all { n } else { 0 }));
        let (slots, values) = (Vec::with_capacity(n_values), Vec::with_capacity(n_values));
        let mut tree = Tree { n_features, widths, criterion, nodes, slots, values, measures };
        let mut pending = vec![0];
        while let Some(place) = pending.pop() {
            let DraftNode { test, feature, first_child, summary, values } =
                std::mem::replace(&mut self.nodes[place], DraftNode::blank());
            pending.extend((first_child as usize..first_child as usize + test.arity()).rev());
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
