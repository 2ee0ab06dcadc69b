//! Pruning: CART's by cost and complexity, and C4.5's by pessimistic errors.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Test, Tree};
use crate::{Context, Result, memory};

/// Collapses the *weakest link*, the node whose subtree lowers the risk least for each leaf that it
/// adds, again and again (Breiman and others, 1984). `step` gets that node, that rate and the risk
/// of the tree afterwards, and says whether to go on. Risk is impurity times share of the weight.
fn weakest_links(
    tree: &Tree,
    ctx: Context,
    mut step: impl FnMut(Option<usize>, f64, f64) -> bool,
) -> Result<()> {
    let table = tree.table(ctx)?;
    let n = tree.nodes().len();
    let own = |node: usize| table.impurities[node] * table.weights[node] / table.weights[0];
    // The risk and the number of the leaves below each node; no leaves once it is gone.
    let mut below = memory::filled((0.0, 0), n)?;
    let add_up = |below: &[(f64, usize)], node: usize| {
        tree.children(node)
            .fold((0.0, 0), |sum, child| (sum.0 + below[child].0, sum.1 + below[child].1))
    };
    for node in (0..n).rev() {
        below[node] = if tree.nodes()[node].test == Test::Leaf {
            (own(node), 1)
        } else {
            add_up(&below, node)
        };
    }
    let rate = |below: &[(f64, usize)], node: usize| {
        ((own(node) - below[node].0) / (below[node].1 - 1) as f64).max(0.0).abs()
    };
    let links = (0..n)
        .filter(|&node| below[node].1 > 1)
        .map(|node| Reverse((rate(&below, node).to_bits(), node)));
    let mut heap = BinaryHeap::from(memory::collect(links)?);
    let mut goes_on = step(None, 0.0, below[0].0);
    while let Some(Reverse((bits, node))) = heap.pop().filter(|_| goes_on) {
        if node.is_multiple_of(64) || table.depths[node] > 256 {
            ctx.check()?;
        }
        if below[node].1 <= 1 {
            continue;
        }
        // Collapsing a weaker link below a node only raises its rate, so a stale entry is early.
        if rate(&below, node).to_bits() > bits {
            heap.push(Reverse((rate(&below, node).to_bits(), node)));
            continue;
        }
        let mut gone = memory::collect(tree.children(node))?;
        while let Some(child) = gone.pop() {
            if std::mem::take(&mut below[child].1) > 1 {
                memory::extend(&mut gone, tree.children(child))?;
            }
        }
        below[node] = (own(node), 1);
        let mut above = node;
        while above > 0 {
            above = table.parents[above] as usize;
            below[above] = add_up(&below, above);
        }
        goes_on = step(Some(node), f64::from_bits(bits), below[0].0);
    }
    Ok(())
}

/// The values of `ccp_alpha` at which `tree` loses a subtree, from 0, and its risk at each.
pub fn pruning_path(tree: &Tree, ctx: Context) -> Result<(Vec<f64>, Vec<f64>)> {
    let most_steps = tree.nodes().len();
    let mut path = (memory::with_capacity(most_steps)?, memory::with_capacity(most_steps)?);
    weakest_links(tree, ctx, |_, alpha, risk| {
        path.extend([(alpha, risk)]);
        true
    })?;
    Ok(path)
}

/// The smallest subtree that minimises risk plus `alpha` for each leaf.
pub(super) fn by_cost(tree: Tree, alpha: f64, ctx: Context) -> Result<Tree> {
    if alpha == 0.0 {
        return Ok(tree);
    }
    let mut is_cut = memory::zeros(tree.nodes().len())?;
    weakest_links(&tree, ctx, |node, rate, _| {
        node.into_iter().for_each(|node| is_cut[node] = rate <= alpha);
        rate <= alpha
    })?;
    tree.cut_back(&is_cut)
}

/// Replaces each subtree, from the bottom up, with a leaf that is predicted to err no more. One case
/// weighs `unit`.
pub(super) fn by_errors(tree: Tree, confidence: f64, unit: f64, ctx: Context) -> Result<Tree> {
    let z = upper_quantile(confidence);
    let mut predicted: Vec<f64> = memory::zeros(tree.nodes().len())?;
    let mut is_cut = memory::zeros(tree.nodes().len())?;
    tree.for_each_values(ctx, |node, classes| {
        let cases = classes.iter().map(|&(_, weight)| weight / unit);
        let total: f64 = cases.clone().sum();
        let errors = total - cases.fold(0.0, f64::max);
        let as_leaf = total * error_bound(errors, total, confidence, z);
        let as_subtree: f64 = tree.children(node).map(|child| predicted[child]).sum();
        // As in C4.5, a subtree has to win by a tenth of an error.
        is_cut[node] = tree.nodes()[node].test == Test::Leaf || as_leaf <= as_subtree + 0.1;
        predicted[node] = if is_cut[node] { as_leaf } else { as_subtree };
    })?;
    tree.cut_back(&is_cut)
}

/// The error rate under which `errors` or fewer in `n` has the probability `confidence`: exactly for
/// none, by Wilson's corrected interval from one, and on a line between.
fn error_bound(errors: f64, n: f64, confidence: f64, z: f64) -> f64 {
    let wilson = |errors: f64| {
        let seen = (errors + 0.5).min(n);
        (seen + z * z / 2.0 + z * (seen * (1.0 - seen / n) + z * z / 4.0).sqrt()) / (n + z * z)
    };
    let none = -(confidence.ln() / n).exp_m1();
    if errors < 1.0 { none + errors * (wilson(1.0) - none) } else { wilson(errors) }
}

/// The z that a standard normal exceeds with the probability `tail`, which is at most a half.
fn upper_quantile(tail: f64) -> f64 {
    let halve = |(low, high): (f64, f64), _| {
        let z = low.midpoint(high);
        if libm::erfc(z * std::f64::consts::FRAC_1_SQRT_2) / 2.0 > tail {
            (z, high)
        } else {
            (low, z)
        }
    };
    (0..64).fold((0.0, 40.0), halve).0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn error_bounds_are_binomial_ones() {
        let z = upper_quantile(0.25);
        assert!((z - 0.674_489_75).abs() < 1e-8);
        // Solutions of P(at most `errors` in `n`) = 1/4. Wilson's interval is 0.0049 low at 1 in 16.
        for (errors, n, exact) in
            [(0.0, 1.0, 0.75), (0.0, 6.0, 0.2063), (1.0, 16.0, 0.1596), (10.0, 100.0, 0.1282)]
        {
            assert!((error_bound(errors, n, 0.25, z) - exact).abs() < 5e-3, "{errors} in {n}");
        }
    }
}
