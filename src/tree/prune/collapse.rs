//! Copies a tree, with some of its subtrees collapsed into leaves.

use crate::tree::decision_tree::{DecisionTree, DecisionTreeBuilder, sum_by_column};
use crate::tree::model::TreeBuilder;
use crate::{Result, memory};

/// The tree without whatever lies below the nodes for which `is_collapsed` is true.
pub(super) fn collapse(model: &DecisionTree, is_collapsed: &[bool]) -> Result<DecisionTree> {
    let tree = model.tree();
    let mut builder = DecisionTreeBuilder::annotated(tree.n_features(), tree.outputs().clone());
    let mut class_weights = Vec::new();

    // Each node that is yet to be copied, with the builder's number for its copy.
    let mut pending = vec![(tree.root(), TreeBuilder::ROOT)];
    while let Some((node, copy)) = pending.pop() {
        let split = node.split().filter(|_| !is_collapsed[node.index()]);
        builder.set_n_samples(copy, node.n_samples())?;

        if model.stores_inner_nodes() {
            builder.set_values(copy, node.values())?;
            builder.set_weight(copy, node.weight())?;
            builder.annotate(copy, model.stored_impurities()[node.index()]);
        } else if split.is_none() {
            class_weights.clear();
            for descendant in node.subtree() {
                memory::extend(&mut class_weights, descendant.values())?;
            }
            sum_by_column(&mut class_weights, 0);
            builder.set_values(copy, class_weights.iter().copied())?;
        }

        if let Some(split) = split {
            memory::extend(&mut pending, node.children().zip(builder.split(copy, split)?))?;
        }
    }
    DecisionTree::build(&mut builder, model.criterion(), model.stores_inner_nodes())
}
