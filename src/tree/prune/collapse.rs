//! Copies a tree, with some of its subtrees collapsed into leaves.

use crate::tree::decision_tree::{DecisionTree, DecisionTreeBuilder, sum_by_column};
use crate::tree::model::TreeBuilder;
use crate::{Context, Result, memory};

/// The tree without whatever lies below the nodes for which `is_collapsed` is true.
pub(super) fn collapse(
    model: &DecisionTree,
    is_collapsed: &[bool],
    ctx: Context,
) -> Result<DecisionTree> {
    let tree = model.tree();
    let mut builder = DecisionTreeBuilder::annotated(tree.n_features(), tree.outputs().clone());
    let mut class_weights = Vec::new();
    let sums_classes = !model.stores_inner_nodes() && !model.derives_means();
    let impurities = if sums_classes { Vec::new() } else { model.impurities(ctx)? };
    let means = model.derives_means().then(|| model.node_values(ctx)).transpose()?;

    // Each node that is yet to be copied, with the builder's number for its copy.
    let mut pending = vec![(tree.root(), TreeBuilder::ROOT)];
    while let Some((node, copy)) = pending.pop() {
        let split = node.split().filter(|_| !is_collapsed[node.index()]);
        builder.set_n_samples(copy, node.n_samples())?;

        let stores_node = split.is_none() || model.stores_inner_nodes();
        if stores_node && !sums_classes {
            match &means {
                Some(means) => {
                    builder.set_values(copy, (0..).zip(means.row(node.index()).to_vec()))
                }
                None => builder.set_values(copy, node.values()),
            }?;
            builder.set_weight(copy, node.weight())?;
            builder.annotate(copy, impurities[node.index()]);
        } else if stores_node {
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
