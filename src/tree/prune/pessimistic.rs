//! C4.5's error-based pruning (Quinlan, 1993).
//!
//! A leaf's training errors understate its errors on new cases. So they are replaced by a
//! pessimistic estimate: its number of cases times an upper confidence limit of the binomial error
//! rate. In one pass from the bottom up, a subtree becomes a leaf if that is estimated to err no
//! more.

use std::f64::consts::FRAC_1_SQRT_2;

use super::collapse::collapse;
use crate::tree::decision_tree::DecisionTree;
use crate::{Context, Result, memory};

/// As in C4.5, a subtree is kept only if it is better than a leaf by this many errors.
const MIN_IMPROVEMENT: f64 = 0.1;

/// Prunes a classifier of one output at the level `confidence`. One case weighs `case_weight`.
pub(in crate::tree) fn prune_by_pessimistic_error(
    model: DecisionTree,
    confidence: f64,
    case_weight: f64,
    ctx: Context,
) -> Result<DecisionTree> {
    let z = upper_normal_quantile(confidence);
    let n_nodes = model.tree().n_nodes();
    let mut estimated_errors: Vec<f64> = memory::zeros(n_nodes)?;
    let mut is_collapsed = memory::zeros(n_nodes)?;

    model.for_each_node_values(ctx, |node, class_weights| {
        let cases_by_class = class_weights.iter().map(|&(_, weight)| weight / case_weight);
        let cases: f64 = cases_by_class.clone().sum();
        let errors = cases - cases_by_class.fold(0.0, f64::max);

        let as_leaf = cases * upper_error_rate(errors, cases, confidence, z);
        let as_subtree: f64 = node.children().map(|child| estimated_errors[child.index()]).sum();
        let becomes_leaf = node.is_leaf() || as_leaf <= as_subtree + MIN_IMPROVEMENT;
        is_collapsed[node.index()] = becomes_leaf;
        estimated_errors[node.index()] = if becomes_leaf { as_leaf } else { as_subtree };
    })?;
    collapse(&model, &is_collapsed, ctx)
}

/// The error rate under which `errors` or fewer in `n` cases has the probability `confidence`,
/// whose normal quantile is `z`.
///
/// It is exact for no errors, Wilson's interval with a continuity correction from one error on, and
/// interpolated linearly between those.
fn upper_error_rate(errors: f64, n: f64, confidence: f64, z: f64) -> f64 {
    let wilson = |errors: f64| {
        let corrected = (errors + 0.5).min(n);
        let spread = z * (corrected * (1.0 - corrected / n) + z * z / 4.0).sqrt();
        (corrected + z * z / 2.0 + spread) / (n + z * z)
    };
    if errors < 1.0 {
        let without_errors = -(confidence.ln() / n).exp_m1();
        without_errors + errors * (wilson(1.0) - without_errors)
    } else {
        wilson(errors)
    }
}

/// The z that a standard normal exceeds with the probability `tail`, which is at most a half.
fn upper_normal_quantile(tail: f64) -> f64 {
    // Bisection. The tail beyond 40 underflows, and 64 halvings leave an interval of 2e-18.
    let mut low = 0.0_f64;
    let mut high = 40.0;
    for _ in 0..64 {
        let z = low.midpoint(high);
        if libm::erfc(z * FRAC_1_SQRT_2) / 2.0 > tail {
            low = z;
        } else {
            high = z;
        }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn error_rates_are_binomial_limits() {
        let z = upper_normal_quantile(0.25);
        assert!((z - 0.674_489_75).abs() < 1e-8);

        // Solutions of P(at most `errors` in `n`) = 1/4. Wilson's interval is 0.0049 low at 1 in
        // 16.
        for (errors, n, exact) in
            [(0.0, 1.0, 0.75), (0.0, 6.0, 0.2063), (1.0, 16.0, 0.1596), (10.0, 100.0, 0.1282)]
        {
            assert!((upper_error_rate(errors, n, 0.25, z) - exact).abs() < 5e-3, "{errors} in {n}");
        }
    }
}
