//! A fitted tree, and the view through which its nodes are read.
//!
//! Nodes are numbered in preorder, so a node's first child comes right after it, and its subtree is
//! a range of numbers. A node's values are a sparse list over the columns of the [`Outputs`], so a
//! tree of many classes costs only the classes that each leaf has.
//!
//! Nodes are most of the memory of a forest. So each of their fields is an array of the narrowest
//! type that holds it, and an array that would tell nothing is left out. A node of a fully grown
//! tree takes from 14 to 22 bytes.

use std::sync::Arc;

use super::narrow::Narrow;
use super::outputs::Outputs;
use super::split::{Kind, Split, StoredNode};
use crate::error::check_overflow;
use crate::{Result, memory};

/// Nodes, values, categories and features each number fewer than this, to be indexed in 32 bits.
pub(crate) const MAX_SIZE: usize = 1 << 31;

/// A tree of splits with values at its leaves. A `TreeBuilder` makes one.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    pub(super) n_features: usize,
    pub(super) outputs: Outputs,
    /// These three are the fields of each node's [`StoredNode`].
    pub(super) kinds: Vec<Kind>,
    pub(super) features: Narrow,
    /// A predictor shares them, for the values of the leaves.
    pub(super) payloads: Arc<Vec<u64>>,
    /// The number of nodes in each node's subtree.
    pub(super) subtree_sizes: Narrow,
    pub(super) n_samples: Narrow,
    pub(super) weights: NodeWeights,
    /// The categories of all the categorical splits.
    pub(super) categories: Vec<u32>,
    /// Where each node's `values` start, and then their number, unless there are none.
    pub(super) value_starts: Option<Narrow>,
    /// The column of each of the `values`.
    pub(super) columns: Vec<u32>,
    /// The values of each node in turn, except those that are inline.
    pub(super) values: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum NodeWeights {
    /// Each node's weight is its number of rows.
    Counts,
    Whole(Narrow),
    Fractional(Vec<f64>),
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
    #[inline]
    pub fn n_nodes(&self) -> usize {
        self.kinds.len()
    }

    /// Whether any split is on a categorical feature.
    pub fn has_categorical_splits(&self) -> bool {
        !self.categories.is_empty()
    }

    /// The root, which is node 0.
    #[inline]
    pub fn root(&self) -> Node<'_> {
        Node { tree: self, index: 0 }
    }

    /// The node numbered `index`, if there is one.
    #[inline]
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
        let nodes = self.kinds.iter().zip(Arc::make_mut(&mut self.payloads)).enumerate();
        for (index, (kind, payload)) in nodes.filter(|(_, (kind, _))| kind.is_leaf()) {
            assert!(kind.has_inline_value());
            let value = value(index);
            check_overflow("A leaf's value", &[value])?;
            *payload = value.to_bits();
        }
        Ok(())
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
    #[inline(always)]
    pub fn index(self) -> usize {
        self.index
    }

    /// The node's split, or `None` for a leaf.
    #[inline(always)]
    pub fn split(self) -> Option<Split<'a>> {
        self.stored().split(&self.tree.categories)
    }

    /// Whether the node has no split.
    #[inline(always)]
    pub fn is_leaf(self) -> bool {
        self.tree.kinds[self.index].is_leaf()
    }

    /// The children, in the order in which [`Split::route`] numbers them.
    #[inline(always)]
    pub fn children(self) -> impl ExactSizeIterator<Item = Node<'a>> + Clone {
        let mut next = self.index + 1;
        (0..self.stored().n_children()).map(move |_| {
            let child = Node { index: next, ..self };
            next = child.subtree_end();
            child
        })
    }

    /// The node and all its descendants, in preorder.
    pub fn subtree(self) -> impl ExactSizeIterator<Item = Node<'a>> + Clone {
        (self.index..self.subtree_end()).map(move |index| Node { index, ..self })
    }

    /// The number of training rows that reached the node, in whole or in part.
    #[inline(always)]
    pub fn n_samples(self) -> u32 {
        self.tree.n_samples.get(self.index)
    }

    /// The training weight that reached the node, also called its cover. It is positive and finite.
    #[inline(always)]
    pub fn weight(self) -> f64 {
        match &self.tree.weights {
            NodeWeights::Counts => self.n_samples().into(),
            NodeWeights::Whole(weights) => weights.get(self.index).into(),
            NodeWeights::Fractional(weights) => weights[self.index],
        }
    }

    /// The node's values as `(column, value)` pairs; a column that is not listed is zero. Where the
    /// outputs are classes, these are class weights. An inner node need not have any values.
    #[inline(always)]
    pub fn values(self) -> impl ExactSizeIterator<Item = (u32, f64)> + Clone {
        let Self { tree, index } = self;
        let inline = self.stored().inline_value();
        let entries = match (inline, &tree.value_starts) {
            (Some(_), _) => 0..1,
            (None, Some(starts)) => starts.get(index) as usize..starts.get(index + 1) as usize,
            (None, None) => 0..0,
        };
        entries
            .map(move |entry| inline.unwrap_or_else(|| (tree.columns[entry], tree.values[entry])))
    }

    /// What a row that ends here is predicted to be, as `(column, value)` pairs. This is
    /// [`Node::values`], with class weights turned into probabilities.
    #[inline(always)]
    pub fn prediction(self) -> impl ExactSizeIterator<Item = (u32, f64)> + Clone {
        let divisor = if self.tree.outputs.are_classes() { self.weight() } else { 1.0 };
        self.values().map(move |(column, value)| (column, value / divisor))
    }

    #[inline(always)]
    pub(super) fn stored(self) -> StoredNode {
        let Self { tree, index } = self;
        StoredNode {
            kind: tree.kinds[index],
            feature: tree.features.get(index),
            payload: tree.payloads[index],
        }
    }

    /// The first node after this one's subtree.
    #[inline(always)]
    pub(super) fn subtree_end(self) -> usize {
        self.index + self.tree.subtree_sizes.get(self.index) as usize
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
