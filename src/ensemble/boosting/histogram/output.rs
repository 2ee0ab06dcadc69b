//! From splits on bins to the sides that rows take, and to the finished tree.

use super::binned::BinnedData;
use super::binning::{Bins, MAX_BYTE_BINS, MISSING_BIN};
use super::gain::Objective;
use super::layout::Layout;
use super::node::{FirstBins, Node, SplitCandidate};
use crate::ensemble::boosting::gradients::TreeTask;
use crate::error::check_overflow;
use crate::tree::model::{Missing, Outputs, Split, TreeBuilder};
use crate::tree::{Criterion, DecisionTree};
use crate::{Result, memory};

/// If the feature had no missing value in training, sends those to the child with more rows.
pub(super) fn settle_missing(split: &mut SplitCandidate, data: &BinnedData, first_is_larger: bool) {
    if data.has_missing[split.column] {
        return;
    }
    match &mut split.first_bins {
        FirstBins::UpTo { missing, .. } => *missing = first_is_larger,
        FirstBins::Listed(bins) if first_is_larger => bins.push(MISSING_BIN as u32),
        FirstBins::Listed(_) => {}
    }
}

fn bins_of<'a>(split: &SplitCandidate, layout: &'a Layout) -> &'a Bins {
    &layout.blocks[split.block].features[split.lane].bins
}

/// Sets `sides` to 0 for each bin that goes to the first child, and to 1 for the others.
pub(super) fn route_bins(
    split: &SplitCandidate,
    layout: &Layout,
    sides: &mut Vec<u8>,
) -> Result<()> {
    sides.clear();
    memory::resize(sides, bins_of(split, layout).len().max(MAX_BYTE_BINS), 1)?;
    match &split.first_bins {
        &FirstBins::UpTo { last, missing } => sides[usize::from(!missing)..=last].fill(0),
        FirstBins::Listed(bins) => bins.iter().for_each(|&bin| sides[bin as usize] = 0),
    }
    Ok(())
}

/// The nodes in the order that the finished tree has them.
pub(super) fn preorder(nodes: &[Node]) -> Result<Vec<usize>> {
    let mut order = memory::with_capacity(nodes.len())?;
    let mut pending = vec![0];
    while let Some(node) = pending.pop() {
        order.push(node);
        if let Some(first) = nodes[node].first_child {
            memory::extend(&mut pending, [first + 1, first])?;
        }
    }
    Ok(order)
}

/// The finished tree, given the [`leaf_weights`]. Its nodes are in [`preorder`].
///
/// A Newton tree is a least-squares fit of -g / h with weights h. Histograms do not give its whole
/// squared error, so a node's impurity is the part that the splits under it remove. Decreases in
/// weighted impurity are then the gains.
pub(super) fn build_tree(
    layout: &Layout,
    objective: &Objective,
    nodes: &[Node],
    mut weights: Vec<f64>,
) -> Result<DecisionTree> {
    let scales = objective.scales;
    let value_unit = scales.hessian / scales.gradient;
    let mut gains: Vec<f64> = memory::zeros(nodes.len())?;
    for (index, node) in nodes.iter().enumerate().rev() {
        if let Some((first, split)) = node.first_child.zip(node.split.as_ref()) {
            weights[index] = weights[first] + weights[first + 1];
            gains[index] = split.gain + gains[first] + gains[first + 1];
        }
    }

    // The builder numbers children in the order of their parents' splits, as the grower did.
    let mut builder = TreeBuilder::annotated(layout.n_columns, Outputs::values(1)?);
    let mut splits = memory::collect(
        nodes
            .iter()
            .enumerate()
            .filter_map(|(index, node)| Some((node.first_child?, index, node.split.as_ref()?))),
    )?;
    splits.sort_unstable_by_key(|&(first_child, ..)| first_child);
    let mut sides = Vec::new();
    let mut listed = Vec::new();
    for (_, index, split) in splits {
        route_bins(split, layout, &mut sides)?;
        builder.split(index, model_split(split, layout, &sides, &mut listed)?)?;
    }

    for (index, node) in nodes.iter().enumerate() {
        let value = objective.value(node.sums, node.bounds) * value_unit;
        check_overflow("A leaf's value", &[value])?;
        builder.set_values(index, [(0, value)])?;
        builder.set_n_samples(index, scales.count(node.sums) as u32)?;
        builder.set_weight(index, weights[index])?;
        let impurity = gains[index] / scales.gradient / weights[index] * value_unit;
        builder.annotate(index, impurity.min(f64::MAX));
    }
    DecisionTree::build(&mut builder, Criterion::SquaredError, true)
}

/// For each node that is a leaf, the sample weight of its rows.
pub(super) fn leaf_weights(
    objective: &Objective,
    nodes: &[Node],
    order: &[usize],
    task: &TreeTask,
) -> Result<Vec<f64>> {
    if let Some(weight) = task.bag.common_weight {
        return weights_from_counts(objective, nodes, weight);
    }
    let mut weights = memory::zeros(nodes.len())?;
    for (row, &leaf) in task.leaves.iter().enumerate() {
        weights[order[leaf as usize]] += task.bag.weights.get(row);
    }
    Ok(weights)
}

/// The sample weight of each node, if every row has this `weight`.
pub(super) fn weights_from_counts(
    objective: &Objective,
    nodes: &[Node],
    weight: f64,
) -> Result<Vec<f64>> {
    let count = |node: &Node| objective.scales.count(node.sums) as f64;
    memory::collect(nodes.iter().map(|node| weight * count(node)))
}

/// The split on values that sends each bin to its entry in `sides`. `listed` is scratch.
fn model_split<'a>(
    split: &SplitCandidate,
    layout: &Layout,
    sides: &[u8],
    listed: &'a mut Vec<u32>,
) -> Result<Split<'a>> {
    let feature = split.column;
    let missing_side = sides[MISSING_BIN];
    let missing = if missing_side == 0 { Missing::First } else { Missing::Second };
    let value_sides = &sides[MISSING_BIN + 1..];

    Ok(match bins_of(split, layout) {
        Bins::Numeric { thresholds } => {
            // Past the last threshold, the split parts missing values from all others.
            let n_first = value_sides.partition_point(|&side| side == 0);
            let threshold = thresholds.get(n_first - 1).copied().unwrap_or(f64::INFINITY);
            Split::Threshold { feature, threshold, missing }
        }
        Bins::Categorical { categories, .. } => {
            let opposite =
                categories.iter().zip(value_sides).filter(|(_, side)| **side != missing_side);
            listed.clear();
            memory::extend(listed, opposite.map(|(&category, _)| category))?;
            Split::Subset { feature, categories: listed, missing }
        }
    })
}
