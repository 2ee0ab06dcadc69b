//! The mean and the squared error of every node of a regression tree, from those of its leaves.
//!
//! A node's variance is the mean of its children's, plus the variance of their means (Chan, Golub
//! and LeVeque, 1983, "Algorithms for computing the sample variance"). The cost is O(nodes) for
//! each output.

use std::hint::select_unpredictable;

use super::model::{Node, Tree};
use crate::{Context, Result, memory};

/// The means between two checks for cancellation. It is a heuristic.
const MEANS_PER_CHECK: usize = 1 << 16;

/// A mean, as the value of one of the leaves and the distance from that. So the offset of the
/// targets costs no digits.
#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    origin: f64,
    offset: f64,
}

impl Mean {
    #[inline(always)]
    pub fn value(self) -> f64 {
        self.origin + self.offset
    }
}

/// A subtree whose parent is yet to come, or several siblings together.
#[derive(Clone, Copy, Default)]
pub(super) struct Subtree {
    weight: f64,
    pub impurity: f64,
    /// The decrease in weighted impurity at its top split. It is summed from the distances between
    /// the children's means, so it loses no digits to a large impurity.
    pub decrease: f64,
}

/// Calls `visit` with every node, children before parents, its mean of each output, and its
/// subtree. `leaf_impurities` are in preorder, and empty if they are all zero.
pub(super) fn for_each_mean(
    tree: &Tree,
    leaf_impurities: &[f64],
    ctx: Context,
    visit: impl FnMut(Node, &[Mean], Subtree),
) -> Result<()> {
    // The first arm is compiled without the loops over the outputs.
    match tree.outputs().n_outputs() {
        1 => merge_upward(tree, 1, leaf_impurities, ctx, visit),
        n_outputs => merge_upward(tree, n_outputs, leaf_impurities, ctx, visit),
    }
}

#[inline(always)]
fn merge_upward(
    tree: &Tree,
    n_outputs: usize,
    leaf_impurities: &[f64],
    ctx: Context,
    mut visit: impl FnMut(Node, &[Mean], Subtree),
) -> Result<()> {
    let nodes_per_check = MEANS_PER_CHECK.div_ceil(n_outputs);
    let mut leaf_impurities = leaf_impurities.iter().rev();
    // A node's children are on top of these two stacks, and are replaced by the node.
    let mut subtrees: Vec<Subtree> = Vec::new();
    let mut means: Vec<Mean> = Vec::new();
    let mut height = 0;

    for (n_visited, node) in tree.nodes().rev().enumerate() {
        if n_visited.is_multiple_of(nodes_per_check) {
            ctx.check_interrupt()?;
        }
        if node.is_leaf() {
            if height == subtrees.len() {
                memory::push(&mut subtrees, Subtree::default())?;
                memory::resize(&mut means, subtrees.len() * n_outputs, Mean::default())?;
            }
            let own = &mut means[height * n_outputs..][..n_outputs];
            own.fill(Mean::default());
            for (column, value) in node.values() {
                own[column as usize].origin += value;
            }
            let impurity = leaf_impurities.next().copied().unwrap_or(0.0);
            subtrees[height] = Subtree { weight: node.weight(), impurity, decrease: 0.0 };
            height += 1;
        } else {
            subtrees[height - 1].decrease = 0.0;
            for _ in 1..node.children().len() {
                height -= 1;
                let (others, last) = means[(height - 1) * n_outputs..].split_at_mut(n_outputs);
                let last = &last[..n_outputs];
                subtrees[height - 1] = merge(subtrees[height - 1], subtrees[height], others, last);
            }
        }
        visit(node, &means[(height - 1) * n_outputs..][..n_outputs], subtrees[height - 1]);
    }
    Ok(())
}

/// The rows of `a` and `b` together. Their means replace those of `a`, and the decrease goes on
/// from that of `b`, which has the siblings so far.
#[inline(always)]
fn merge(a: Subtree, b: Subtree, means_of_a: &mut [Mean], means_of_b: &[Mean]) -> Subtree {
    let weight = a.weight + b.weight;
    let fraction_of_a = a.weight / weight;
    let fraction_of_b = b.weight / weight;

    let mut between = 0.0;
    for (of_a, of_b) in means_of_a.iter_mut().zip(means_of_b) {
        let distance = (of_b.origin - of_a.origin) + (of_b.offset - of_a.offset);
        between += (fraction_of_a * distance) * (fraction_of_b * distance);
        // The heavier side gives the origin, since the lighter may lie far from the mean.
        let from_a = Mean { offset: of_a.offset + fraction_of_b * distance, ..*of_a };
        let from_b = Mean { offset: of_b.offset - fraction_of_a * distance, ..*of_b };
        *of_a = select_unpredictable(a.weight >= b.weight, from_a, from_b);
    }
    let within = fraction_of_a * a.impurity + fraction_of_b * b.impurity;
    let between = between / means_of_b.len() as f64;
    Subtree { weight, impurity: within + between, decrease: b.decrease + weight * between }
}

#[cfg(test)]
mod tests {
    use crate::testing::{Hazard, assert_close, table, weights};
    use crate::tree::{self, Criterion, Params, Problem, Targets};
    use crate::{Context, Matrix, Result};

    #[test]
    fn every_node_has_the_mean_and_the_variance_of_its_rows() -> Result<()> {
        let ctx = Context::with_threads(1);
        let x = table(Hazard::None, 90, 3, 0);
        let small = Matrix::from_fn(90, 2, |row, output| (9.0 * x.row(row)[output]).round());
        let weights = weights(90, 0);

        for (shift, max_depth) in [(0.0, 3), (1e6, usize::MAX), (1e15, 3)] {
            let y = Matrix::from_fn(90, 2, |row, output| shift + small.row(row)[output]);
            let targets = Targets::Values(y.view());
            let x = x.view().into();
            let problem = Problem { x, n_categories: &[], targets, weights: Some(&weights) };
            let criterion = Criterion::SquaredError;
            let model =
                tree::fit(problem, &Params { criterion, max_depth, ..Params::default() }, 0, ctx)?;
            let leaves = model.apply(x, ctx)?;
            let means = model.node_values(ctx)?;
            let impurities = model.impurities(ctx)?;
            let mut decreases = [0.0; 3];

            for node in model.tree().nodes() {
                let reaches =
                    |&row: &usize| node.subtree().any(|n| n.index() as i64 == leaves[row]);
                let mean_of = |term: &dyn Fn(usize) -> f64| {
                    let terms = (0..90).filter(reaches).map(|row| weights[row] * term(row));
                    terms.sum::<f64>() / node.weight()
                };
                let mut impurity = 0.0;
                for output in 0..2 {
                    let mean = mean_of(&|row| small.row(row)[output]);
                    impurity += 0.5 * mean_of(&|row| (small.row(row)[output] - mean).powi(2));
                    let error = means.row(node.index())[output] - (shift + mean);
                    assert!(error.abs() <= 1e-12 + f64::EPSILON * shift);
                }
                assert!((impurities[node.index()] - impurity).abs() < 1e-11);

                if let Some(split) = node.split() {
                    let loss = |node: super::Node| node.weight() * impurities[node.index()];
                    decreases[split.feature()] +=
                        loss(node) - node.children().map(loss).sum::<f64>();
                }
            }
            assert_close(&model.impurity_decreases(ctx)?, &decreases, 1e-9);
        }
        Ok(())
    }
}
