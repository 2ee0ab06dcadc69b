//! Lays the trees of an ensemble out as packed nodes, and chooses how each is to be walked.
//!
//! The choice is made tree by tree, so a categorical split in one tree does not slow another. It
//! affects only speed: every way of walking a tree reaches the same leaves.

use std::sync::Arc;

use super::encoding::{EncodedFeature, Encoder};
use super::listed::ListedValues;
use super::node::{Leaf, LeafValues, PackedNode};
use crate::error::require;
use crate::tree::model::ensemble::Member;
use crate::tree::model::split::{Missing, Split, StoredNode};
use crate::tree::model::tree::{MAX_SIZE, Node, Tree};
use crate::{Context, Result, memory};

/// Routing a row through one general split is taken to cost as much as encoding this many values.
/// It is a heuristic, from a binary search and a mispredicted branch against a few instructions.
const ENCODED_VALUES_PER_GENERAL_SPLIT: f64 = 8.0;

/// A tree is not interleaved if more than this fraction of a typical path is general splits, since
/// most interleaved steps would stand still. It is a heuristic.
const MAX_GENERAL_FRACTION: f64 = 0.5;

/// The cap on the steps that walks take before the first look at which have ended. It is a
/// heuristic that limits the waste in very deep and uneven trees.
const MAX_TYPICAL_DEPTH: usize = 64;

/// A rough cost of packing a node, from which the number of threads is chosen.
const WORK_PER_NODE: usize = 32;

/// The trees of an ensemble, packed.
#[derive(Debug, Clone)]
pub(super) struct PackedTrees {
    pub n_features: usize,
    pub trees: Vec<PackedTree>,
    /// The nodes of all the trees. Siblings are adjacent, in the preorder of their parents.
    ///
    /// The interleaved walk relies on these for memory safety. A node that is not terminal has two
    /// children in its own tree. A node's input is below `n_features`, or in an encoded tree, below
    /// the number of the encoder's columns.
    pub nodes: Vec<PackedNode>,
    /// For each of the `nodes` that is a threshold split in a tree that is not encoded, where NaN
    /// goes: 0 or 1 for that child, or [`SHARED`]. It is 0 in any other node, on which the
    /// interleaved walk relies for memory safety.
    pub missing_routes: Vec<u8>,
    pub encoder: Encoder,
}

/// The missing route of a split that shares NaN among its children. It has a general split too.
pub(super) const SHARED: u8 = Missing::Shared as u8;

/// What belongs to one packed tree alone.
#[derive(Debug, Clone, Default)]
pub(super) struct PackedTree {
    /// The position of the root among the packed nodes.
    pub root: u32,
    /// Whether its nodes read encoded rows rather than the features themselves.
    pub is_encoded: bool,
    /// Whether interleaving its walks is expected to be faster than taking them one at a time.
    pub is_interleaved: bool,
    /// Whether any of its terminal nodes is a general split.
    pub has_general_nodes: bool,
    /// Whether any of its splits may share a row among its children.
    pub can_share_rows: bool,
    /// The mean length of the paths of its training rows.
    pub typical_depth: usize,
    /// Roughly the most steps that a row takes.
    pub max_steps: usize,
    pub general_splits: Vec<GeneralSplit>,
    /// The categories of the `general_splits`.
    categories: Vec<u32>,
    /// The tree's own payloads, which hold the inline values of its leaves.
    payloads: Arc<Vec<u64>>,
    /// The column that an inline value is added to, and what it is multiplied by.
    column: usize,
    scale: f64,
    listed: Arc<ListedValues>,
}

/// A split that needs more than the branch-free step.
#[derive(Debug, Clone)]
pub(super) struct GeneralSplit {
    split: StoredNode,
    pub first_child: u32,
    /// Each child's fraction of the node's weight, by which a row is shared among them.
    pub fractions: Box<[f64]>,
}

impl PackedTrees {
    /// Packs the members of an ensemble that has been checked.
    pub fn new(members: &[Member], ctx: Context) -> Result<Self> {
        let n_nodes: usize = members.iter().map(|member| member.tree.n_nodes()).sum();
        require(n_nodes < MAX_SIZE, "the size of a forest", "below 2^31", n_nodes)?;
        let ctx = ctx.for_work(WORK_PER_NODE * n_nodes);
        let encoder = choose_encoder(members, ctx)?;

        let what = "The layout of the trees";
        let advice = "Grow fewer or smaller trees.";
        let mut nodes = memory::matrix_of_zeros(n_nodes, 1, what, advice)?;
        let mut missing_routes = memory::matrix_of_zeros(n_nodes, 1, what, advice)?;

        let mut free_nodes = &mut nodes[..];
        let mut free_routes = &mut missing_routes[..];
        let tasks = members.iter().map(|&member| {
            let root = (n_nodes - free_nodes.len()) as u32;
            let own = ..member.tree.n_nodes();
            let room = free_nodes.split_off_mut(own).zip(free_routes.split_off_mut(own));
            let (nodes, missing_routes) = room.expect("there is room for every node");
            PackingTask { member, root, nodes, missing_routes }
        });
        let trees = ctx.map(tasks, |task| task.run(&encoder))?;

        let n_features = members[0].tree.n_features();
        Ok(Self { n_features, trees, nodes, missing_routes, encoder })
    }

    /// A copy that reads the feature that `renumber` gives in place of each. Its rows end at
    /// the largest of those.
    pub fn with_features_renumbered(
        &self,
        mut renumber: impl FnMut(u32) -> Result<u32>,
    ) -> Result<Self> {
        let mut n_features = 1;
        let mut renumber = |feature: u32| -> Result<u32> {
            let renumbered = renumber(feature)?;
            n_features = n_features.max(renumbered as usize + 1);
            Ok(renumbered)
        };

        let mut nodes = memory::copy(&self.nodes)?;
        let mut trees = memory::with_capacity(self.trees.len())?;
        for tree in &self.trees {
            if !tree.is_encoded {
                for node in &mut nodes[tree.root as usize..][..tree.n_nodes()] {
                    node.input = renumber(node.input)?;
                }
            }
            let mut general_splits = memory::collect(tree.general_splits.iter().cloned())?;
            for general in &mut general_splits {
                general.split.feature = renumber(general.split.feature)?;
            }
            trees.push(PackedTree {
                general_splits,
                categories: memory::copy(&tree.categories)?,
                payloads: tree.payloads.clone(),
                listed: tree.listed.clone(),
                ..*tree
            });
        }
        let encoder = self.encoder.with_features_renumbered(renumber)?;
        let missing_routes = memory::copy(&self.missing_routes)?;
        Ok(Self { n_features, trees, nodes, missing_routes, encoder })
    }

    /// The leaf at `position`.
    #[inline(always)]
    pub fn leaf(&self, position: u32) -> Leaf {
        Leaf { payload: self.nodes[position as usize].payload }
    }

    /// Adds `fraction` of the prediction of a leaf of `tree` to `sums`.
    #[inline(always)]
    pub fn add_leaf(&self, tree: usize, leaf: Leaf, fraction: f64, sums: &mut [f64]) {
        match leaf.values() {
            LeafValues::Pure { column, .. } => sums[column] += fraction,
            LeafValues::Inline { index } => {
                let PackedTree { payloads, column, scale, .. } = &self.trees[tree];
                sums[*column] += fraction * (scale * f64::from_bits(payloads[index]));
            }
            LeafValues::Listed(range) => self.trees[tree].listed.add_to(range, fraction, sums),
        }
    }

    /// The index that a leaf has in its own `tree`.
    #[inline(always)]
    pub fn leaf_index(&self, tree: usize, leaf: Leaf) -> usize {
        match leaf.values() {
            LeafValues::Pure { index, .. } | LeafValues::Inline { index } => index,
            LeafValues::Listed(range) => self.trees[tree].listed.leaf_index(range),
        }
    }
}

/// The encoder for the trees that have subset splits, or an empty one if encoding a row would cost
/// more than routing it through those splits one by one.
fn choose_encoder(members: &[Member], ctx: Context) -> Result<Encoder> {
    let trees = members.iter().map(|member| member.tree);
    let trees = memory::collect(trees.filter(|tree| has_encodable_subset(tree)))?;
    if trees.is_empty() {
        return Ok(Encoder::default());
    }

    let surveys = ctx.map(trees.into_iter(), |tree| {
        let splits = tree.nodes().filter_map(Node::split);
        let encoder = Encoder::new(memory::collect(splits.filter_map(EncodedFeature::of))?)?;
        Ok((encoder, mean_visits(tree, is_encodable_subset)))
    })?;
    let columns = surveys.iter().flat_map(|(encoder, _)| encoder.columns()).copied();
    let encoder = Encoder::new(memory::collect(columns)?)?;

    let subsets_per_row: f64 = surveys.iter().map(|(_, visits)| visits).sum();
    let saving = ENCODED_VALUES_PER_GENERAL_SPLIT * subsets_per_row;
    Ok(if saving >= encoder.columns().len() as f64 { encoder } else { Encoder::default() })
}

fn is_encodable_subset(split: Split) -> bool {
    matches!(split, Split::Subset { .. }) && EncodedFeature::of(split).is_some()
}

fn has_encodable_subset(tree: &Tree) -> bool {
    tree.has_categorical_splits() && tree.nodes().filter_map(Node::split).any(is_encodable_subset)
}

/// The mean number of splits that satisfy `predicate` on the path of a training row.
fn mean_visits(tree: &Tree, predicate: impl Fn(Split) -> bool) -> f64 {
    let nodes = tree.nodes().filter(|node| node.split().is_some_and(&predicate));
    let visits: u64 = nodes.map(|node| u64::from(node.n_samples())).sum();
    visits as f64 / f64::from(tree.root().n_samples())
}

/// A tree, and its part of the arrays of [`PackedTrees`], which starts at `root`.
struct PackingTask<'a> {
    member: Member<'a>,
    root: u32,
    nodes: &'a mut [PackedNode],
    missing_routes: &'a mut [u8],
}

impl PackingTask<'_> {
    fn run(self, encoder: &Encoder) -> Result<PackedTree> {
        let Self { member: member @ Member { tree, .. }, root, nodes, missing_routes } = self;
        let is_encoded = !encoder.columns().is_empty() && has_encodable_subset(tree);
        let mut packed = PackedTree {
            root,
            is_encoded,
            payloads: tree.payloads.clone(),
            column: member.column.unwrap_or(0),
            scale: member.scale,
            ..PackedTree::default()
        };

        let mut listed = ListedValues::for_outputs(tree.outputs());

        // Positions are given out to a node's children when the node is packed. Until its own turn,
        // a node's position waits here, where the next node's is on top.
        let mut pending = vec![root];
        let mut next_position = root + 1;
        let mut n_steps = 0;
        let mut n_general_steps = 0;
        for node in tree.nodes() {
            let position = pending.pop().expect("a node follows its parent");
            let first_child = next_position;
            if position != root {
                n_steps += u64::from(node.n_samples());
            }

            let mut missing_route = 0;
            let packed_node = match node.split() {
                None => PackedNode::leaf(position, leaf_values(node, member, &mut listed)?),
                Some(split @ Split::Threshold { feature, threshold, missing }) if !is_encoded => {
                    missing_route = missing as u8;
                    if missing == Missing::Shared {
                        packed.add_general_split(node, split, first_child)?;
                    }
                    PackedNode { payload: threshold.to_bits(), input: feature as u32, first_child }
                }
                Some(split) => match encoder.pack(split).filter(|_| is_encoded) {
                    Some((input, payload)) => PackedNode { payload, input, first_child },
                    None => {
                        n_general_steps += u64::from(node.n_samples());
                        packed.has_general_nodes = true;
                        let index = packed.add_general_split(node, split, first_child)?;
                        PackedNode::general_split(position, index)
                    }
                },
            };

            next_position += node.children().len() as u32;
            memory::extend(&mut pending, (first_child..next_position).rev())?;

            let offset = (position - root) as usize;
            nodes[offset] = packed_node;
            missing_routes[offset] = missing_route;
        }

        packed.listed = Arc::new(listed);
        let mean_depth = (n_steps / u64::from(tree.root().n_samples())) as usize;
        packed.typical_depth = mean_depth.min(MAX_TYPICAL_DEPTH);
        packed.is_interleaved = n_general_steps as f64 <= MAX_GENERAL_FRACTION * n_steps as f64;
        packed.can_share_rows = packed.has_sharing_split();
        // A row that is shared among children may reach every node.
        packed.max_steps = if packed.can_share_rows { tree.n_nodes() } else { mean_depth + 1 };
        Ok(packed)
    }
}

impl PackedTree {
    pub fn n_nodes(&self) -> usize {
        self.payloads.len()
    }

    /// The position of the child that a row goes to at `general`, one of this tree's general
    /// splits, or `None` if the row is shared. `value_of` gives the row's value of a feature.
    #[inline(always)]
    pub fn route(
        &self,
        general: &GeneralSplit,
        value_of: impl FnOnce(usize) -> f64,
    ) -> Option<u32> {
        let split = general.split.split(&self.categories).expect("a leaf is not general");
        split.route(value_of(split.feature())).map(|child| general.first_child + child as u32)
    }

    /// The index of the general split whose first child is at this position.
    pub fn general_split_above(&self, first_child: u32) -> usize {
        self.general_splits.partition_point(|general| general.first_child < first_child)
    }

    fn has_sharing_split(&self) -> bool {
        self.general_splits.iter().any(|general| self.route(general, |_| f64::NAN).is_none())
    }

    /// Stores the split of `node` as a general split, and returns its index.
    fn add_general_split(&mut self, node: Node, split: Split, first_child: u32) -> Result<u32> {
        let fractions = node.children().map(|child| child.weight() / node.weight());
        let general = GeneralSplit {
            split: StoredNode::of_split(split, &mut self.categories)?,
            first_child,
            fractions: memory::collect(fractions)?.into(),
        };
        memory::push(&mut self.general_splits, general)?;
        Ok(self.general_splits.len() as u32 - 1)
    }
}

/// The prediction of a `leaf` of `member`. It is added to `listed` only if it is neither pure nor
/// inline.
#[inline(always)]
fn leaf_values(leaf: Node, member: Member, listed: &mut ListedValues) -> Result<LeafValues> {
    let index = leaf.index();
    let column = member.column.unwrap_or(0);
    Ok(match (leaf.stored().inline_value(), member.tree.outputs().are_classes()) {
        (Some((0, _)), false) => LeafValues::Inline { index },
        (Some((class, weight)), true) if weight == leaf.weight() && member.scale == 1.0 => {
            LeafValues::Pure { index, column: column + class as usize }
        }
        _ => LeafValues::Listed(listed.push(leaf, column, member.scale)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::model::builder::TreeBuilder;
    use crate::tree::model::outputs::Outputs;

    /// A tree with the given root, and `n_thresholds` threshold splits below it on other features.
    fn chain(root: Split, n_thresholds: usize) -> Result<Tree> {
        let mut builder = TreeBuilder::new(100, Outputs::values(1)?);
        let mut leaf = builder.split(TreeBuilder::ROOT, root)?.start;
        for feature in 1..=n_thresholds {
            let split = Split::Threshold { feature, threshold: 0.0, missing: Missing::First };
            leaf = builder.split(leaf, split)?.start;
        }
        builder.build()
    }

    #[test]
    fn each_tree_gets_its_own_kind_of_walk() -> Result<()> {
        let missing = Missing::First;
        let threshold = Split::Threshold { feature: 0, threshold: 0.0, missing };
        let narrow = Split::Subset { feature: 0, categories: &[62], missing };
        let wide = Split::Subset { feature: 0, categories: &[63], missing };
        let multiway = Split::Multiway { feature: 0, categories: &[0, 1] };
        let kinds = |trees: &[Tree]| -> Result<Vec<[bool; 3]>> {
            let members =
                Vec::from_iter(trees.iter().map(|tree| Member { tree, column: None, scale: 1.0 }));
            let packed = PackedTrees::new(&members, Context::with_threads(1))?;
            let kind = |t: &PackedTree| [t.is_interleaved, t.is_encoded, t.has_general_nodes];
            Ok(packed.trees.iter().map(kind).collect())
        };

        let trees = [chain(threshold, 4)?, chain(narrow, 4)?, chain(wide, 4)?, chain(multiway, 0)?];
        let expected =
            [[true, false, false], [true, true, false], [true, false, true], [false, false, true]];
        assert_eq!(kinds(&trees)?, expected);

        // One subset split does not repay the encoding of a hundred features.
        assert_eq!(kinds(&[chain(narrow, 99)?])?, [[true, false, true]]);
        Ok(())
    }
}
