//! Builds a tree from nodes that are split in any order: depth first, best first or level by level.

use std::ops::Range;

use super::outputs::Outputs;
use super::split::{Split, StoredSplit};
use super::tree::{MAX_SIZE, Node, StoredNode, Tree};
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
    n_features: usize,
    outputs: Outputs,
    /// `outputs.width()`.
    width: usize,
    nodes: Vec<BuilderNode<A>>,
    categories: Vec<u32>,
    values: Vec<(u32, f64)>,
}

#[derive(Debug, Clone, Default)]
struct BuilderNode<A> {
    split: Option<StoredSplit>,
    /// A node's children are consecutive.
    first_child: u32,
    /// Zero until it is set.
    n_samples: u32,
    /// Zero until it is set.
    weight: f64,
    values: Range<u32>,
    annotation: A,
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

impl<A: Copy + Default> TreeBuilder<A> {
    pub(crate) fn annotated(n_features: usize, outputs: Outputs) -> Self {
        Self {
            n_features,
            width: outputs.width(),
            outputs,
            nodes: vec![BuilderNode::default()],
            categories: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Splits the leaf `node`, and returns the numbers of its children, which are new leaves.
    ///
    /// # Errors
    /// If `node` is not a leaf, or `split` is not as the fields of [`Split`] describe.
    pub fn split(&mut self, node: usize, split: Split) -> Result<Range<usize>> {
        require(self.node_mut(node)?.split.is_none(), "the node to split", "a leaf", node)?;
        split.check(self.n_features)?;

        let children = self.nodes.len()..self.nodes.len() + split.n_children();
        memory::reserve(&mut self.nodes, children.len())?;
        self.nodes[node].split = Some(StoredSplit::new(split, &mut self.categories)?);
        self.nodes[node].first_child = children.start as u32;
        self.nodes.resize_with(children.end, BuilderNode::default);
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
        self.node_mut(node)?;
        let start = self.values.len();
        memory::extend(&mut self.values, values)
            .and_then(|()| check_values(&self.values[start..], self.width))
            .inspect_err(|_| self.values.truncate(start))?;

        self.nodes[node].values = start as u32..self.values.len() as u32;
        Ok(())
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
        self.nodes[node].annotation = annotation;
    }

    /// Removes the values of `node`, and frees their memory if they were the last to be set.
    pub(crate) fn clear_values(&mut self, node: usize) {
        let values = std::mem::take(&mut self.nodes[node].values);
        if values.end as usize == self.values.len() {
            self.values.truncate(values.start as usize);
        }
    }

    /// Replaces the leaf `node` with the whole of `subtree`, which has the same features and
    /// outputs.
    pub(crate) fn graft(&mut self, node: usize, subtree: Self) -> Result<()> {
        assert_eq!(subtree.n_features, self.n_features);
        let node_offset = self.nodes.len();
        let value_offset = self.values.len() as u32;
        memory::extend(&mut self.values, subtree.values)?;

        memory::reserve(&mut self.nodes, subtree.nodes.len())?;
        for mut moved in subtree.nodes {
            moved.split = move_split(moved.split, &subtree.categories, &mut self.categories)?;
            moved.first_child += node_offset as u32;
            moved.values = moved.values.start + value_offset..moved.values.end + value_offset;
            self.nodes.push(moved);
        }

        // The replaced leaf stays in the list, but no node leads to it.
        self.nodes.swap(node, node_offset);
        Ok(())
    }

    /// Returns the tree and its nodes' annotations in preorder. The builder is left as a single
    /// leaf, and keeps its memory for the next tree.
    pub(crate) fn build_annotated(&mut self) -> Result<(Tree, Vec<A>)> {
        let size = self.nodes.len().max(self.values.len()).max(self.categories.len());
        require(size < MAX_SIZE, "the size of a tree", "below 2^31", size)?;
        let has_features = (1..MAX_SIZE).contains(&self.n_features);
        require(has_features, "the number of features", "from 1 to 2^31 - 1", self.n_features)?;

        let (mut tree, annotations) = self.copy_in_preorder()?;
        self.nodes.clear();
        self.nodes.push(BuilderNode::default());
        self.categories.clear();
        self.values.clear();

        for index in (0..tree.n_nodes()).rev() {
            complete_node(&mut tree, index)?;
        }
        Ok((tree, annotations))
    }

    /// The tree, still without what [`complete_node`] fills in.
    fn copy_in_preorder(&self) -> Result<(Tree, Vec<A>)> {
        let n_values = self.nodes.iter().map(|node| node.values.len()).sum();
        let mut annotations = memory::with_capacity(self.nodes.len())?;
        let mut tree = Tree {
            n_features: self.n_features,
            outputs: self.outputs.clone(),
            nodes: memory::with_capacity(self.nodes.len())?,
            categories: memory::with_capacity(self.categories.len())?,
            columns: memory::with_capacity(n_values)?,
            values: memory::with_capacity(n_values)?,
        };

        let mut pending = vec![TreeBuilder::ROOT];
        while let Some(index) = pending.pop() {
            let node = &self.nodes[index];
            if let Some(split) = node.split {
                let first_child = node.first_child as usize;
                let n_children = split.view(&self.categories).n_children();
                memory::extend(&mut pending, (first_child..first_child + n_children).rev())?;
            }

            let values = node.values.start as usize..node.values.end as usize;
            for &(column, value) in &self.values[values] {
                tree.columns.push(column);
                tree.values.push(value);
            }
            tree.nodes.push(StoredNode {
                split: move_split(node.split, &self.categories, &mut tree.categories)?,
                weight: node.weight,
                n_samples: node.n_samples,
                subtree_end: 0,
                values_end: tree.values.len() as u32,
            });
            annotations.push(node.annotation);
        }
        Ok((tree, annotations))
    }

    #[inline]
    fn node_mut(&mut self, node: usize) -> Result<&mut BuilderNode<A>> {
        require(node < self.nodes.len(), "a node", "one that the builder has made", node)?;
        Ok(&mut self.nodes[node])
    }
}

/// Copies the categories of `split` from one tree's list to another's.
#[inline]
fn move_split(
    split: Option<StoredSplit>,
    from: &[u32],
    to: &mut Vec<u32>,
) -> Result<Option<StoredSplit>> {
    split.map(|split| StoredSplit::new(split.view(from), to)).transpose()
}

/// Fills in where a node's subtree ends, and its number of rows and weight unless they were set.
/// Its children must be complete.
fn complete_node(tree: &mut Tree, index: usize) -> Result<()> {
    let node = tree.node(index).expect("the index is below the number of nodes");
    let subtree_len = 1 + node.children().map(|child| child.subtree().len()).sum::<usize>();

    let n_samples = match node.n_samples() {
        0 => node.children().map(Node::n_samples).fold(0, u32::saturating_add).max(1),
        given => given,
    };
    let weight = if node.weight() > 0.0 {
        node.weight()
    } else if !node.is_leaf() {
        node.children().map(Node::weight).sum()
    } else if tree.outputs.are_classes() {
        node.values().map(|(_, weight)| weight).sum::<f64>() / tree.outputs.n_outputs() as f64
    } else {
        n_samples.into()
    };
    check_weight(weight)?;

    let stored = &mut tree.nodes[index];
    stored.subtree_end = (index + subtree_len) as u32;
    stored.n_samples = n_samples;
    stored.weight = weight;
    Ok(())
}

#[inline]
fn check_weight(weight: f64) -> Result<()> {
    require(weight > 0.0 && weight.is_finite(), "a node's weight", "positive and finite", weight)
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
        grafted.graft(2, subtree)?;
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
