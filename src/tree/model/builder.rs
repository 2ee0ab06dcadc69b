//! Builds a tree from nodes that are split in any order: depth first, best first or level by level.

use std::ops::Range;

use bytemuck::Zeroable;

use super::layout::{Parent, UnorderedNode, UnorderedTree, check_weight};
use super::outputs::Outputs;
use super::split::{Split, StoredNode};
use super::tree::{MAX_SIZE, Node, Tree};
use crate::error::require;
use crate::{Result, memory};

/// How far above 1 a leaf's class probability may be. It allows for a node weight and class weights
/// that were summed in different orders.
const PROBABILITY_TOLERANCE: f64 = 1e-9;

/// A [`Tree`] under construction. It starts as a single leaf, [`TreeBuilder::ROOT`].
///
/// The builder numbers nodes as they are made; the finished tree numbers them in preorder. Every
/// method checks its arguments, and changes nothing if it fails.
///
/// Within this crate a node can carry an annotation of type `A`, such as an impurity or a gain,
/// which the grower gets back beside the tree.
#[derive(Debug, Clone)]
pub struct TreeBuilder<A = ()> {
    tree: UnorderedTree<A>,
    /// The number of columns of the outputs.
    width: usize,
}

impl TreeBuilder {
    /// The builder's number for the root.
    pub const ROOT: usize = 0;

    /// Starts a tree for rows of `n_features` features.
    pub fn new(n_features: usize, outputs: Outputs) -> Self {
        Self::annotated(n_features, outputs)
    }

    /// Finishes the tree.
    ///
    /// # Errors
    /// If the tree has no features or is too large to index in 31 bits, if a node's weight is not
    /// positive and finite, or if a class weight is negative or exceeds its node's weight.
    pub fn build(mut self) -> Result<Tree> {
        let (tree, _) = self.build_annotated()?;
        if tree.outputs.are_classes() {
            for (_, probability) in tree.nodes().flat_map(Node::prediction) {
                let is_valid = (0.0..=1.0 + PROBABILITY_TOLERANCE).contains(&probability);
                require(is_valid, "a class's fraction of a node", "from 0 to 1", probability)?;
            }
        }
        Ok(tree)
    }
}

impl<A: Copy + Zeroable + PartialEq> TreeBuilder<A> {
    pub(crate) fn annotated(n_features: usize, outputs: Outputs) -> Self {
        let width = outputs.width();
        let nodes = vec![UnorderedNode::zeroed()];
        let tree = UnorderedTree {
            n_features,
            outputs,
            nodes,
            parents: Vec::new(),
            categories: Vec::new(),
            values: Vec::new(),
        };
        Self { tree, width }
    }

    /// Splits the leaf `node`, and returns the numbers of its children, which are new leaves.
    ///
    /// # Errors
    /// If `node` is not a leaf, or `split` is not as the fields of [`Split`] describe.
    #[inline(always)]
    pub fn split(&mut self, node: usize, split: Split) -> Result<Range<usize>> {
        let leaf = self.node_mut(node)?.stored;
        require(leaf.kind.is_leaf(), "the node to split", "a leaf", node)?;
        split.check(self.tree.n_features)?;

        let UnorderedTree { nodes, parents, categories, values, .. } = &mut self.tree;
        let children = nodes.len()..nodes.len() + split.n_children();
        memory::reserve(nodes, children.len())?;
        memory::reserve(parents, 1)?;
        let stored = StoredNode::of_split(split, categories)?;
        if let Some(value) = leaf.inline_value() {
            memory::push(values, value)?;
            nodes[node].first_value = values.len() as u32 - 1;
            nodes[node].n_values = 1;
        }
        nodes[node].stored = stored;
        parents.push(Parent { node: node as u32, n_children: children.len() as u32 });
        nodes.extend(children.clone().map(|_| UnorderedNode::zeroed()));
        Ok(children)
    }

    /// Sets the values of `node`, as `(column, value)` pairs. A column that is not listed is zero,
    /// and none should be listed twice. Where the outputs are classes, the values are class
    /// weights. Only the values of leaves take part in prediction.
    ///
    /// # Errors
    /// If there is no such node, a column is out of range or a value is not finite.
    pub fn set_values(
        &mut self,
        node: usize,
        values: impl IntoIterator<Item = (u32, f64)>,
    ) -> Result<()> {
        let is_leaf = self.node_mut(node)?.stored.kind.is_leaf();
        let listed = &mut self.tree.values;
        let start = listed.len();
        memory::extend(listed, values)
            .and_then(|()| check_values(&listed[start..], self.width))
            .inspect_err(|_| listed.truncate(start))?;

        let node = &mut self.tree.nodes[node];
        if is_leaf {
            let only = if listed.len() == start + 1 { listed.pop() } else { None };
            node.stored = only.map_or_else(StoredNode::zeroed, |(column, value)| {
                StoredNode::of_value(column, value)
            });
        }
        node.first_value = start as u32;
        node.n_values = (listed.len() - start) as u32;
        Ok(())
    }

    /// Gives a `leaf`, of which nothing is set yet, one training row of this `weight`, and one
    /// `value`. Nothing is checked.
    #[inline(always)]
    pub(crate) fn set_single_row(&mut self, leaf: usize, weight: f64, (column, value): (u32, f64)) {
        let leaf = &mut self.tree.nodes[leaf];
        leaf.stored = StoredNode::of_value(column, value);
        leaf.n_samples = 1;
        leaf.weight = weight;
    }

    /// Moves the threshold of a `node` that has a threshold split. Nothing is checked.
    #[inline(always)]
    pub(crate) fn set_threshold(&mut self, node: usize, threshold: f64) {
        self.tree.nodes[node].stored.payload = threshold.to_bits();
    }

    /// Sets the number of training rows that reached `node`. If it is not set, or is zero, it is 1
    /// for a leaf, and the sum over its children for an inner node.
    ///
    /// # Errors
    /// If there is no such node.
    pub fn set_n_samples(&mut self, node: usize, n_samples: u32) -> Result<()> {
        self.node_mut(node)?.n_samples = n_samples;
        Ok(())
    }

    /// Sets the training weight (cover) of `node`. If it is not set, an inner node has the sum over
    /// its children, and a leaf has its total class weight, or else its number of rows.
    ///
    /// # Errors
    /// If there is no such node, or `weight` is not positive and finite.
    pub fn set_weight(&mut self, node: usize, weight: f64) -> Result<()> {
        check_weight(weight)?;
        self.node_mut(node)?.weight = weight;
        Ok(())
    }

    pub(crate) fn annotate(&mut self, node: usize, annotation: A) {
        self.tree.nodes[node].annotation = annotation;
    }

    /// Unsets all that was set of a `leaf`, and frees its values if they were the last to be set.
    pub(crate) fn clear_leaf(&mut self, leaf: usize) {
        let values =
            std::mem::replace(&mut self.tree.nodes[leaf], UnorderedNode::zeroed()).value_range();
        if values.end == self.tree.values.len() {
            self.tree.values.truncate(values.start);
        }
    }

    /// Replaces the leaf `node` with the whole of `subtree`, which has the same features and
    /// outputs. Returns the new number of each of its nodes.
    pub(crate) fn graft(
        &mut self,
        node: usize,
        subtree: Self,
    ) -> Result<impl Fn(usize) -> usize + use<A>> {
        let subtree = subtree.tree;
        let UnorderedTree { n_features, nodes, parents, categories, values, .. } = &mut self.tree;
        assert_eq!(subtree.n_features, *n_features);
        // The subtree's root takes the place of the leaf, and the other nodes are appended.
        let node_offset = nodes.len() - 1;
        let new_number = move |index| if index == 0 { node } else { index + node_offset };
        let value_offset = values.len() as u32;
        memory::extend(values, subtree.values)?;
        let moved = |old: Parent| Parent { node: new_number(old.node as usize) as u32, ..old };
        memory::extend(parents, subtree.parents.into_iter().map(moved))?;

        memory::reserve(nodes, subtree.nodes.len())?;
        for (index, mut moved) in subtree.nodes.into_iter().enumerate() {
            moved.stored = moved.stored.moved(&subtree.categories, categories)?;
            moved.first_value += value_offset;
            if index == 0 { nodes[node] = moved } else { nodes.push(moved) }
        }
        Ok(new_number)
    }

    /// Returns the tree and its nodes' annotations in preorder, or none if they are all zero. The
    /// builder is left as a single leaf, and keeps its memory for the next tree.
    pub(crate) fn build_annotated(&mut self) -> Result<(Tree, Vec<A>)> {
        let tree = &mut self.tree;
        let size = tree.nodes.len().max(tree.values.len()).max(tree.categories.len());
        require(size < MAX_SIZE, "the size of a tree", "below 2^31", size)?;
        let has_features = (1..MAX_SIZE).contains(&tree.n_features);
        require(has_features, "the number of features", "from 1 to 2^31 - 1", tree.n_features)?;

        let built = tree.lay_out();
        tree.nodes.clear();
        tree.nodes.push(UnorderedNode::zeroed());
        tree.parents.clear();
        tree.categories.clear();
        tree.values.clear();
        built
    }

    #[inline(always)]
    fn node_mut(&mut self, node: usize) -> Result<&mut UnorderedNode<A>> {
        require(node < self.tree.nodes.len(), "a node", "one that the builder has made", node)?;
        Ok(&mut self.tree.nodes[node])
    }
}

#[inline]
fn check_values(values: &[(u32, f64)], width: usize) -> Result<()> {
    let count = values.len();
    require(count <= width, "a node's number of values", "at most the number of columns", count)?;
    for &(column, value) in values {
        let is_in_range = (column as usize) < width;
        require(is_in_range, "a value's column", "below the number of columns", column)?;
        require(value.is_finite(), "a node's value", "finite", value)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::model::split::Missing;

    const ROOT: usize = TreeBuilder::ROOT;

    fn threshold(feature: usize, threshold: f64) -> Split<'static> {
        Split::Threshold { feature, threshold, missing: Missing::First }
    }

    fn subset(categories: &[u32], missing: Missing) -> Split<'_> {
        Split::Subset { feature: 0, categories, missing }
    }

    #[test]
    fn nodes_are_renumbered_in_preorder_and_weights_add_up() -> Result<()> {
        let multiway = Split::Multiway { feature: 1, categories: &[2, 5, 7] };
        let mut builder = TreeBuilder::new(2, Outputs::classes(&[2])?);
        assert_eq!(builder.split(ROOT, threshold(0, 0.5))?, 1..3);
        assert_eq!(builder.split(1, multiway)?, 3..6);
        for leaf in 2..6 {
            builder.set_values(leaf, [(0, 1.0), (1, leaf as f64)])?;
        }
        let tree = builder.build()?;

        assert_eq!(Vec::from_iter(tree.root().children().map(Node::index)), [1, 5]);
        assert_eq!(Vec::from_iter(tree.nodes().map(Node::n_samples)), [4, 3, 1, 1, 1, 1]);
        assert_eq!(Vec::from_iter(tree.nodes().map(Node::weight)), [18., 15., 4., 5., 6., 3.]);
        assert_eq!(tree.node(1).and_then(Node::split), Some(multiway));
        assert_eq!(Vec::from_iter(tree.node(2).unwrap().prediction()), [(0, 0.25), (1, 0.75)]);
        assert!(tree.node(6).is_none());
        Ok(())
    }

    #[test]
    fn a_grafted_subtree_equals_one_built_in_place() -> Result<()> {
        let grow = |builder: &mut TreeBuilder, node, category| {
            let children = builder.split(node, subset(&[category], Missing::First))?;
            builder.set_values(children.start, [(0, f64::from(category))])
        };
        let mut subtree = TreeBuilder::new(1, Outputs::values(1)?);
        let mut whole = subtree.clone();
        grow(&mut whole, ROOT, 3)?;
        let mut grafted = whole.clone();

        grow(&mut whole, 2, 4)?;
        grow(&mut subtree, ROOT, 4)?;
        assert_eq!(grafted.graft(2, subtree)?(1), 3);
        assert_eq!(grafted.build()?, whole.build()?);
        Ok(())
    }

    #[test]
    fn invalid_input_is_refused_and_changes_nothing() -> Result<()> {
        let mut builder = TreeBuilder::new(2, Outputs::values(2)?);
        builder.split(ROOT, threshold(0, 0.5))?;
        let untouched = builder.clone();

        assert!(builder.split(ROOT, threshold(0, 0.5)).is_err());
        assert!(builder.split(3, threshold(0, 0.5)).is_err());
        assert!(builder.split(1, threshold(2, 0.5)).is_err());
        assert!(builder.split(1, threshold(0, f64::NAN)).is_err());
        assert!(builder.split(1, subset(&[], Missing::First)).is_err());
        assert!(builder.split(1, subset(&[1, 1], Missing::First)).is_err());
        assert!(builder.split(1, subset(&[1], Missing::Shared)).is_err());
        assert!(builder.set_values(1, [(2, 1.0)]).is_err());
        assert!(builder.set_values(1, [(0, f64::INFINITY)]).is_err());
        assert!(builder.set_values(1, [(0, 1.0); 3]).is_err());
        assert!(builder.set_weight(1, 0.0).is_err());
        assert_eq!(builder.build()?, untouched.build()?);
        Ok(())
    }

    #[test]
    fn class_weights_must_make_probabilities() -> Result<()> {
        let mut builder = TreeBuilder::new(1, Outputs::classes(&[2])?);
        assert!(builder.clone().build().is_err());
        builder.set_values(ROOT, [(0, 2.0), (1, -1.0)])?;
        assert!(builder.build().is_err());
        Ok(())
    }
}
