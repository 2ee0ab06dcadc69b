//! A fitted tree, and the view through which its nodes are read.
//!
//! Nodes are numbered in preorder, so a node's first child comes right after it, and its subtree is
//! a range of numbers. A node's values are a sparse list over the columns of the [`Outputs`], so a
//! tree of many classes costs only the classes that each leaf has.

use std::ops::Range;

use super::outputs::Outputs;
use super::split::{Split, StoredSplit};
use crate::error::{check_overflow, require};
use crate::{Context, Result, memory};

/// Nodes, values, categories and features each number fewer than this, to be indexed in 32 bits.
pub(crate) const MAX_SIZE: usize = 1 << 31;

/// The paths traced between two checks for cancellation. The value is a heuristic.
const PATHS_PER_CHECK: usize = 256;

/// A tree of splits with values at its leaves. A `TreeBuilder` makes one.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    pub(super) n_features: usize,
    pub(super) outputs: Outputs,
    pub(super) nodes: Vec<StoredNode>,
    /// The categories of all the categorical splits.
    pub(super) categories: Vec<u32>,
    /// The column of each of the `values`.
    pub(super) columns: Vec<u32>,
    /// The values of each node in turn.
    pub(super) values: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct StoredNode {
    pub split: Option<StoredSplit>,
    pub weight: f64,
    pub n_samples: u32,
    /// The first node after this one's subtree.
    pub subtree_end: u32,
    /// Where this node's values end. They start where those of the node before it end.
    pub values_end: u32,
}

// Nodes are most of the memory of a forest.
const _: () = assert!(size_of::<StoredNode>() <= 40);

/// The paths of some rows, as the index arrays of a CSR matrix of rows by nodes.
pub(crate) struct DecisionPaths {
    pub indices: Vec<i64>,
    pub indptr: Vec<i64>,
}

impl Tree {
    /// The number of features that a row has.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// What the tree predicts.
    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }

    /// The number of nodes, leaves included.
    pub fn n_nodes(&self) -> usize {
        self.nodes.len()
    }

    /// Whether any split is on a categorical feature.
    pub fn has_categorical_splits(&self) -> bool {
        !self.categories.is_empty()
    }

    /// The root, which is node 0.
    pub fn root(&self) -> Node<'_> {
        Node { tree: self, index: 0 }
    }

    /// The node numbered `index`, if there is one.
    pub fn node(&self, index: usize) -> Option<Node<'_>> {
        (index < self.n_nodes()).then_some(Node { tree: self, index })
    }

    /// The nodes in preorder. Reversed, every node comes after its children.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node<'_>> + DoubleEndedIterator + Clone {
        (0..self.n_nodes()).map(|index| Node { tree: self, index })
    }

    /// The index of each node's parent. The root is its own.
    pub fn parents(&self) -> Result<Vec<u32>> {
        let mut parents = memory::zeros(self.n_nodes())?;
        for node in self.nodes() {
            for child in node.children() {
                parents[child.index] = node.index as u32;
            }
        }
        Ok(parents)
    }

    /// The number of splits above each node.
    pub fn depths(&self) -> Result<Vec<u32>> {
        let mut depths: Vec<u32> = memory::zeros(self.n_nodes())?;
        for node in self.nodes() {
            for child in node.children() {
                depths[child.index] = depths[node.index] + 1;
            }
        }
        Ok(depths)
    }

    /// Gives each leaf the `value` of its index. Every leaf must have one value already.
    pub(crate) fn set_leaf_values(&mut self, value: impl Fn(usize) -> f64) -> Result<()> {
        let mut start = 0;
        for (index, node) in self.nodes.iter().enumerate() {
            let end = node.values_end as usize;
            if node.split.is_none() {
                self.values[start..end].copy_from_slice(&[value(index)]);
            }
            start = end;
        }
        check_overflow("A leaf's value", &self.values)
    }

    /// The nodes from the root down to each of `ends`.
    pub(crate) fn decision_paths(&self, ends: &[i64], ctx: Context) -> Result<DecisionPaths> {
        let mut indices = Vec::new();
        let mut indptr = memory::with_capacity(ends.len() + 1)?;
        indptr.push(0);

        for (row, &end) in ends.iter().enumerate() {
            if row.is_multiple_of(PATHS_PER_CHECK) {
                ctx.check_interrupt()?;
            }
            require((0..self.n_nodes() as i64).contains(&end), "the end of a path", "a node", end)?;

            // In preorder, `end` lies under the last child whose number does not exceed it.
            let path = std::iter::successors(Some(self.root()), |node| {
                node.children().take_while(|child| child.index as i64 <= end).last()
            });
            memory::extend(&mut indices, path.map(|node| node.index as i64))?;
            indptr.push(indices.len() as i64);
        }
        Ok(DecisionPaths { indices, indptr })
    }
}

/// A view of one node of a [`Tree`]. No method has to search or to visit other nodes.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    tree: &'a Tree,
    index: usize,
}

impl<'a> Node<'a> {
    /// The node's number in preorder.
    #[inline]
    pub fn index(self) -> usize {
        self.index
    }

    /// The node's split, or `None` for a leaf.
    #[inline]
    pub fn split(self) -> Option<Split<'a>> {
        self.stored().split.map(|split| split.view(&self.tree.categories))
    }

    /// Whether the node has no split.
    #[inline]
    pub fn is_leaf(self) -> bool {
        self.stored().split.is_none()
    }

    /// The children, in the order in which [`Split::route`] numbers them.
    #[inline]
    pub fn children(self) -> impl ExactSizeIterator<Item = Node<'a>> + Clone {
        let mut next = self.index + 1;
        (0..self.split().map_or(0, Split::n_children)).map(move |_| {
            let child = Node { index: next, ..self };
            next = child.stored().subtree_end as usize;
            child
        })
    }

    /// The node and all its descendants, in preorder.
    pub fn subtree(self) -> impl ExactSizeIterator<Item = Node<'a>> + Clone {
        (self.index..self.stored().subtree_end as usize).map(move |index| Node { index, ..self })
    }

    /// The number of training rows that reached the node, in whole or in part.
    #[inline]
    pub fn n_samples(self) -> u32 {
        self.stored().n_samples
    }

    /// The training weight that reached the node, also called its cover. It is positive and finite.
    #[inline]
    pub fn weight(self) -> f64 {
        self.stored().weight
    }

    /// The node's values as `(column, value)` pairs; a column that is not listed is zero. Where the
    /// outputs are classes, these are class weights. An inner node need not have any values.
    #[inline]
    pub fn values(self) -> impl ExactSizeIterator<Item = (u32, f64)> + Clone {
        let columns = &self.tree.columns[self.value_range()];
        let values = &self.tree.values[self.value_range()];
        columns.iter().copied().zip(values.iter().copied())
    }

    /// What a row that ends here is predicted to be, as `(column, value)` pairs. This is
    /// [`Node::values`], with class weights turned into probabilities.
    #[inline]
    pub fn prediction(self) -> impl ExactSizeIterator<Item = (u32, f64)> + Clone {
        let divisor = if self.tree.outputs.are_classes() { self.weight() } else { 1.0 };
        self.values().map(move |(column, value)| (column, value / divisor))
    }

    #[inline]
    fn stored(self) -> &'a StoredNode {
        &self.tree.nodes[self.index]
    }

    #[inline]
    fn value_range(self) -> Range<usize> {
        let previous = self.index.checked_sub(1);
        let start = previous.map_or(0, |previous| self.tree.nodes[previous].values_end);
        start as usize..self.stored().values_end as usize
    }
}

impl std::fmt::Debug for Node<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Node")
            .field("index", &self.index)
            .field("split", &self.split())
            .field("n_samples", &self.n_samples())
            .field("weight", &self.weight())
            .field("values", &Vec::from_iter(self.values()))
            .finish()
    }
}
