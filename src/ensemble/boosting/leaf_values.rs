//! The line search: each leaf's value is set to what minimises the loss over the leaf's rows.

use super::gradients::TreeTask;
use super::loss::{Link, Loss};
use super::quantile::{Definition, Weighted, mean_of, quantile};
use crate::parallel::chunks;
use crate::tree::DecisionTree;
use crate::tree::model::{Node, Tree};
use crate::{Context, Result, memory};

/// A leaf whose mean Hessian is below this takes no Newton step, as in scikit-learn.
const MIN_MEAN_HESSIAN: f64 = 1e-150;

/// The most that one tree may move a score that is a logarithm, after shrinkage.
///
/// A leaf in which a class of probability p has the fraction f takes a Newton step of about f / p,
/// where ln(f / p) is best. For a rare class that overshoots without limit, and boosting diverges.
/// At a learning rate of 0.1, a step of at most s overshoots f by a factor of at most 0.1 eˢ / s,
/// which for this limit is 3. Ordinary steps are far below it.
const MAX_LOG_STEP: f64 = 5.0;

/// How a leaf's value follows from the residuals y - s of its rows.
#[derive(Clone, Copy)]
pub(super) enum ResidualRule {
    Quantile(f64, Definition),
    /// One step of Huber's estimate of location from the median, with this δ (Friedman, 2001).
    Huber(f64),
}

/// The one value of a node of a boosted tree.
pub(super) fn value_of(node: Node) -> f64 {
    node.values().map(|(_, value)| value).sum()
}

/// Where scores are logarithms, clips each leaf's value so that its step is at most
/// [`MAX_LOG_STEP`]. The order of the leaves is kept, and with it any monotonic constraint.
pub(super) fn limit_steps(tree: &mut DecisionTree, loss: Loss, learning_rate: f64) -> Result<()> {
    if loss.link() == Link::Identity {
        return Ok(());
    }
    let limit = MAX_LOG_STEP / learning_rate;
    let values = memory::collect(tree.tree().nodes().map(value_of))?;
    tree.set_leaf_values(|leaf| values[leaf].clamp(-limit, limit))
}

/// Sets each leaf of `tree` from the residuals of its rows in the bag.
pub(super) fn from_residuals(
    tree: &mut DecisionTree,
    task: &TreeTask,
    residual: impl Fn(usize) -> f64,
    rule: ResidualRule,
    ctx: Context,
) -> Result<()> {
    let mut by_leaf: Vec<Vec<Weighted>> = memory::try_collect(tree.tree().nodes().map(|node| {
        memory::with_capacity(if node.is_leaf() { node.n_samples() as usize } else { 0 })
    }))?;
    for (row, &leaf) in task.leaves.iter().enumerate() {
        let weight = task.bag.weights.get(row);
        if weight > 0.0 {
            memory::push(&mut by_leaf[leaf as usize], (residual(row), weight))?;
        }
    }

    let values = ctx.map(by_leaf.iter_mut(), |residuals| {
        Ok((!residuals.is_empty()).then(|| match rule {
            ResidualRule::Quantile(level, definition) => quantile(residuals, level, definition),
            ResidualRule::Huber(delta) => {
                let median = quantile(residuals, 0.5, Definition::Lower);
                median + mean_of(residuals, |value| (value - median).clamp(-delta, delta))
            }
        }))
    })?;
    tree.set_leaf_values(|leaf| values[leaf].unwrap_or(0.0))
}

/// The lowest, the mean and the highest value of the leaves under a node.
#[derive(Clone, Copy, Default)]
struct LeafRange {
    min: f64,
    mean: f64,
    max: f64,
}

/// Clamps the leaves of `tree` so that it is monotonic in each feature that has a direction.
///
/// A tree is grown within its constraints, but a line search ignores them. Each split on such a
/// feature now gets a bound between its two sides, as near to the node's mean as can be while it
/// moves no leaf needlessly. A tree whose sides do not overlap is left as it is.
pub(super) fn restore_monotonicity(tree: &mut DecisionTree, directions: &[i8]) -> Result<()> {
    if directions.iter().all(|&direction| direction == 0) {
        return Ok(());
    }
    let ranges = leaf_ranges(tree.tree())?;
    let unbounded = [f64::NEG_INFINITY, f64::INFINITY];
    let mut bounds = memory::collect(std::iter::repeat_n(unbounded, ranges.len()))?;

    for node in tree.tree().nodes() {
        let (Some(split), Some([first, second])) = (node.split(), children_of(node)) else {
            continue;
        };
        let [lower, upper] = bounds[node.index()];
        bounds[first] = [lower, upper];
        bounds[second] = [lower, upper];
        let [low_side, high_side] = match directions[split.feature()] {
            0 => continue,
            1.. => [first, second],
            _ => [second, first],
        };
        let ends = [ranges[low_side].max, ranges[high_side].min];
        let between = ranges[node.index()].mean.clamp(ends[0].min(ends[1]), ends[0].max(ends[1]));
        bounds[low_side][1] = between.clamp(lower, upper);
        bounds[high_side][0] = between.clamp(lower, upper);
    }
    tree.set_leaf_values(|leaf| ranges[leaf].mean.clamp(bounds[leaf][0], bounds[leaf][1]))
}

/// The range of each node of a tree of binary splits.
fn leaf_ranges(tree: &Tree) -> Result<Vec<LeafRange>> {
    let mut ranges = memory::collect(tree.nodes().map(|_| LeafRange::default()))?;
    for node in tree.nodes().rev() {
        ranges[node.index()] = match children_of(node) {
            None => {
                let value = value_of(node);
                LeafRange { min: value, mean: value, max: value }
            }
            Some([first, second]) => {
                let part =
                    |child: Node| child.weight() / node.weight() * ranges[child.index()].mean;
                LeafRange {
                    min: ranges[first].min.min(ranges[second].min),
                    mean: node.children().map(part).sum(),
                    max: ranges[first].max.max(ranges[second].max),
                }
            }
        };
    }
    Ok(ranges)
}

/// The indices of the two children of a node, unless it is a leaf.
fn children_of(node: Node) -> Option<[usize; 2]> {
    let mut children = node.children().map(Node::index);
    Some([children.next()?, children.next()?])
}

/// Sets each leaf of an exact `tree` to `factor` times its Newton step, -G / H.
pub(super) fn from_newton_step(
    tree: &mut DecisionTree,
    task: &TreeTask,
    factor: f64,
) -> Result<()> {
    // Neighbouring rows add to different copies, so that they do not wait for one another.
    const N_COPIES: usize = 4;
    let mut sums: Vec<[[f64; 2]; N_COPIES]> = memory::zeros(tree.tree().n_nodes())?;
    for rows in chunks(task.leaves.len(), N_COPIES) {
        for (copy, row) in rows.enumerate() {
            let [gradient, hessian] = &mut sums[task.leaves[row] as usize][copy];
            let weight = task.bag.weights.get(row);
            *gradient += weight * task.pairs[row].gradient;
            *hessian += weight * task.pairs[row].hessian;
        }
    }

    let weights = memory::collect(tree.tree().nodes().map(|node| node.weight()))?;
    tree.set_leaf_values(|leaf| {
        let gradient: f64 = sums[leaf].iter().map(|[gradient, _]| gradient).sum();
        let hessian: f64 = sums[leaf].iter().map(|[_, hessian]| hessian).sum();
        if hessian >= MIN_MEAN_HESSIAN * weights[leaf] { -factor * gradient / hessian } else { 0.0 }
    })
}
