//! Turns the nodes of a builder, which are in any order, into the arrays of a [`Tree`].
//!
//! One pass up the splits sums what was left unset, and finds how wide each array has to be. One
//! pass down numbers the nodes in preorder, and a last one copies them. Whether the next node is a
//! leaf cannot be predicted, so no pass branches on that.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;

use super::narrow::Narrow;
use super::outputs::Outputs;
use super::split::StoredNode;
use super::tree::{NodeWeights, Tree};
use crate::error::require;
use crate::{Result, memory};

#[derive(Debug, Clone)]
pub(super) struct UnorderedTree<A> {
    pub n_features: usize,
    pub outputs: Outputs,
    /// The root, and then the children of each of `parents` in turn.
    pub nodes: Vec<UnorderedNode<A>>,
    /// The inner nodes, in the order in which they were split.
    pub parents: Vec<Parent>,
    pub categories: Vec<u32>,
    /// The values that are not inline.
    pub values: Vec<(u32, f64)>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Parent {
    pub node: u32,
    pub n_children: u32,
}

/// A node. As zeros, it is a leaf of which nothing is set.
#[derive(Debug, Clone, Copy, Zeroable)]
pub(super) struct UnorderedNode<A> {
    pub stored: StoredNode,
    pub weight: f64,
    pub n_samples: u32,
    /// Its range of the tree's `values`.
    pub first_value: u32,
    pub n_values: u32,
    pub annotation: A,
}

impl<A> UnorderedNode<A> {
    #[inline(always)]
    pub fn value_range(&self) -> Range<usize> {
        self.first_value as usize..self.first_value as usize + self.n_values as usize
    }
}

/// What decides the sizes and the types of a tree's arrays.
#[derive(Default)]
struct Extent {
    n_values: usize,
    max_feature: u32,
    max_samples: u32,
    max_weight: u32,
    has_own_weights: bool,
    has_fractional_weights: bool,
    has_annotations: bool,
}

impl<A: Copy + Zeroable + PartialEq> UnorderedTree<A> {
    /// The tree, and its nodes' annotations in preorder, or none if they are all zero.
    pub fn lay_out(&mut self) -> Result<(Tree, Vec<A>)> {
        let n_nodes = self.nodes.len();
        let mut sizes = memory::filled(1, n_nodes)?;
        let extent = self.complete(&mut sizes)?;
        let indices = self.preorder_indices(&sizes)?;

        let mut tree = self.blank_tree(&extent)?;
        let mut payloads = memory::zeros(n_nodes)?;
        let mut annotations = memory::zeros(if extent.has_annotations { n_nodes } else { 0 })?;
        for ((node, &index), &size) in self.nodes.iter().zip(&indices).zip(&sizes) {
            let index = index as usize;
            tree.kinds[index] = node.stored.kind;
            tree.features.set(index, node.stored.feature);
            payloads[index] = node.stored.payload;
            tree.subtree_sizes.set(index, size);
            tree.n_samples.set(index, node.n_samples);
            match &mut tree.weights {
                NodeWeights::Counts => {}
                NodeWeights::Whole(weights) => weights.set(index, node.weight as u32),
                NodeWeights::Fractional(weights) => weights[index] = node.weight,
            }
            if let Some(annotation) = annotations.get_mut(index) {
                *annotation = node.annotation;
            }
        }

        if !self.categories.is_empty() {
            for (&kind, payload) in tree.kinds.iter().zip(&mut payloads) {
                let stored = StoredNode { kind, feature: 0, payload: *payload };
                *payload = stored.moved(&self.categories, &mut tree.categories)?.payload;
            }
        }
        if extent.n_values > 0 {
            self.copy_values(&indices, &mut tree)?;
        }
        tree.payloads = Arc::new(payloads);
        Ok((tree, annotations))
    }

    /// Fills in each node's number of rows and weight unless they were set, and the `sizes` of the
    /// subtrees, which start as 1.
    fn complete(&mut self, sizes: &mut [u32]) -> Result<Extent> {
        let mut extent = Extent::default();
        let mut end = self.nodes.len();
        for parent in (0..self.parents.len()).rev() {
            let Parent { node, n_children } = self.parents[parent];
            let children = end - n_children as usize..end;
            end = children.start;

            let mut size = 1;
            let mut n_samples = 0u32;
            let mut weight = 0.0;
            for child in children {
                self.complete_node(child, &mut extent)?;
                size += sizes[child];
                n_samples = n_samples.saturating_add(self.nodes[child].n_samples);
                weight += self.nodes[child].weight;
            }

            sizes[node as usize] = size;
            let node = &mut self.nodes[node as usize];
            node.n_samples = select_unpredictable(node.n_samples > 0, node.n_samples, n_samples);
            if node.weight == 0.0 {
                node.weight = weight;
            }
        }
        self.complete_node(0, &mut extent)?;
        Ok(extent)
    }

    /// Adds a node to `extent`. By now only a leaf can have anything unset.
    #[inline(always)]
    fn complete_node(&mut self, index: usize, extent: &mut Extent) -> Result<()> {
        let node = &mut self.nodes[index];
        node.n_samples = node.n_samples.max(1);
        if node.weight == 0.0 && self.outputs.are_classes() {
            let listed = self.values[node.value_range()].iter().copied();
            let class_weights = node.stored.inline_value().into_iter().chain(listed);
            let total: f64 = class_weights.map(|(_, weight)| weight).sum();
            node.weight = total / self.outputs.n_outputs() as f64;
        } else if node.weight == 0.0 {
            node.weight = node.n_samples.into();
        }

        let weight = node.weight;
        extent.n_values += node.n_values as usize;
        extent.max_feature = extent.max_feature.max(node.stored.feature);
        extent.max_samples = extent.max_samples.max(node.n_samples);
        extent.max_weight = extent.max_weight.max(weight as u32);
        extent.has_own_weights |= weight != f64::from(node.n_samples);
        extent.has_fractional_weights |= weight != f64::from(weight as u32);
        extent.has_annotations |= node.annotation != A::zeroed();
        check_weight(weight)
    }

    /// Each node's index in preorder.
    fn preorder_indices(&self, sizes: &[u32]) -> Result<Vec<u32>> {
        let mut indices: Vec<u32> = memory::zeros(self.nodes.len())?;
        let mut child = 1;
        for &Parent { node, n_children } in &self.parents {
            let mut next = indices[node as usize] + 1;
            for _ in 0..n_children {
                indices[child] = next;
                next += sizes[child];
                child += 1;
            }
        }
        Ok(indices)
    }

    /// A tree whose arrays have the right sizes, but for the categories and the payloads.
    fn blank_tree(&self, extent: &Extent) -> Result<Tree> {
        let n_nodes = self.nodes.len();
        let weights = if extent.has_fractional_weights {
            NodeWeights::Fractional(memory::zeros(n_nodes)?)
        } else if extent.has_own_weights {
            NodeWeights::Whole(Narrow::zeros(n_nodes, extent.max_weight)?)
        } else {
            NodeWeights::Counts
        };

        Ok(Tree {
            n_features: self.n_features,
            outputs: self.outputs.clone(),
            kinds: memory::zeros(n_nodes)?,
            features: Narrow::zeros(n_nodes, extent.max_feature)?,
            payloads: Arc::default(),
            subtree_sizes: Narrow::zeros(n_nodes, n_nodes as u32)?,
            n_samples: Narrow::zeros(n_nodes, extent.max_samples)?,
            weights,
            categories: memory::with_capacity(self.categories.len())?,
            value_starts: None,
            columns: memory::zeros(extent.n_values)?,
            values: memory::zeros(extent.n_values)?,
        })
    }

    /// Gives `tree` the values that are not inline. The nodes have these `indices` there.
    fn copy_values(&self, indices: &[u32], tree: &mut Tree) -> Result<()> {
        let mut starts = Narrow::zeros(self.nodes.len() + 1, tree.values.len() as u32)?;
        let listing = self.nodes.iter().zip(indices).filter(|(node, _)| node.n_values > 0);
        for (node, &index) in listing.clone() {
            starts.set(index as usize + 1, node.n_values);
        }
        let mut end = 0;
        for index in 1..=self.nodes.len() {
            end += starts.get(index);
            starts.set(index, end);
        }

        for (node, &index) in listing {
            let entries = starts.get(index as usize) as usize..;
            for (entry, &(column, value)) in entries.zip(&self.values[node.value_range()]) {
                tree.columns[entry] = column;
                tree.values[entry] = value;
            }
        }
        tree.value_starts = Some(starts);
        Ok(())
    }
}

#[inline]
pub(super) fn check_weight(weight: f64) -> Result<()> {
    require(weight > 0.0 && weight.is_finite(), "a node's weight", "positive and finite", weight)
}
