//! The line search: each leaf's value is set to what minimises the loss over the leaf's rows.

use super::gradients::TreeTask;
use super::quantile::{Definition, Weighted, mean_of, quantile};
use crate::parallel::chunks;
use crate::tree::DecisionTree;
use crate::{Context, Result, memory};

/// A leaf whose mean Hessian is below this takes no Newton step, as in scikit-learn.
const MIN_MEAN_HESSIAN: f64 = 1e-150;

/// How a leaf's value follows from the residuals y - s of its rows.
#[derive(Clone, Copy)]
pub(super) enum ResidualRule {
    Quantile(f64, Definition),
    /// One step of Huber's estimate of location from the median, with this δ (Friedman, 2001).
    Huber(f64),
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

/// Sets each leaf of `tree` to `factor` times its Newton step, -G / H.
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
            *gradient += task.pairs[row].gradient;
            *hessian += task.pairs[row].hessian;
        }
    }

    let weights = memory::collect(tree.tree().nodes().map(|node| node.weight()))?;
    tree.set_leaf_values(|leaf| {
        let gradient: f64 = sums[leaf].iter().map(|[gradient, _]| gradient).sum();
        let hessian: f64 = sums[leaf].iter().map(|[_, hessian]| hessian).sum();
        if hessian >= MIN_MEAN_HESSIAN * weights[leaf] { -factor * gradient / hessian } else { 0.0 }
    })
}
