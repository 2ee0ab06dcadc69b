//! How far weights are from the minimum of ½ |y - X w|² + l1 |w|₁ + ½ l2 |w|².
//!
//! The duality gap bounds the excess of the objective over its minimum. Its dual point is the
//! residual, scaled down until it is feasible (Kim, Koh, Lustig, Boyd and Gorinevsky, 2007). It is
//! summed here from terms that each vanish at the optimum, so no large objectives are subtracted.
//!
//! One huge target or weight can make up nearly all of the objective, and any gap is then small
//! beside it. So each weight's optimality condition is measured too, against the penalty alone.

use super::penalty::{Penalty, Signs, soft_threshold};
use crate::simd::vector::max_abs;

/// Rounding may blur an optimality condition by this fraction of the penalty's slope, and leave it
/// worth testing. It is the default tolerance, and bounds an error that is usually far smaller.
const MAX_BLUR: f64 = 1e-4;

/// What is known of the residual r = y - X w.
pub(crate) struct Residual {
    /// Xᵀ r, the negative gradient of the loss.
    pub correlations: Vec<f64>,
    /// A bound on the rounding error of each correlation.
    pub errors: Vec<f64>,
    pub squared_norm: f64,
}

/// The distance of some weights from the optimum, with rounding errors forgiven.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Certificate {
    pub gap: f64,
    objective: f64,
    /// The largest violation of an optimality condition.
    violation: f64,
    /// The largest rounding error that was forgiven.
    error: f64,
    /// The largest slope of the penalty, which is the scale of the last two.
    slope: f64,
}

impl Certificate {
    /// Every one of the `weights` is penalised.
    pub fn new(residual: &Residual, weights: &[f64], penalty: Penalty, signs: Signs) -> Self {
        let Penalty { l1, l2, .. } = penalty;
        let mut violation: f64 = 0.0;
        let mut error: f64 = 0.0;
        let mut max_excess: f64 = 0.0;
        let mut squared_violations = 0.0;
        let mut l1_norm = 0.0;
        let mut squared_norm = 0.0;
        let mut weighted_excess = 0.0;
        for (j, &weight) in weights.iter().enumerate() {
            // The excess is how much harder than l1 the smooth part pulls a weight from zero.
            let pull = residual.correlations[j] - l2 * weight;
            let outward =
                if weight == 0.0 { signs.clamp(pull).abs() } else { pull * weight.signum() };
            if weight == 0.0 && outward + residual.errors[j] <= l1 {
                continue;
            }
            let mut excess = soft_threshold(outward - l1, residual.errors[j]);
            if weight == 0.0 {
                excess = excess.max(0.0);
            }
            error = error.max(residual.errors[j]);
            violation = violation.max(excess.abs());
            max_excess = max_excess.max(excess);
            squared_violations += excess * excess;
            l1_norm += weight.abs();
            squared_norm += weight * weight;
            weighted_excess += weight.abs() * excess;
        }

        let smooth = 0.5 * (residual.squared_norm + l2 * squared_norm);
        let shrinkage = if max_excess > 0.0 { max_excess / (l1 + max_excess) } else { 0.0 };
        let slackness = shrinkage * l1 * l1_norm - (1.0 - shrinkage) * weighted_excess;
        let mut gap = shrinkage * shrinkage * smooth + slackness.max(0.0);
        if l2 > 0.0 {
            // Strong convexity gives another bound, which needs no L1 penalty.
            gap = gap.min(0.5 * squared_violations / l2);
        }
        let slope = l1 + l2 * max_abs(weights);
        Self { gap, objective: smooth + l1 * l1_norm, violation, error, slope }
    }

    /// Whether the gap is within `tol` of the objective, and each condition within √`tol`.
    pub fn is_within(&self, tol: f64) -> bool {
        self.gap <= tol * self.objective && self.violation <= tol.sqrt() * self.slope
    }

    /// Whether rounding errors are so large that passing the test proves little.
    pub fn is_blurred(&self) -> bool {
        self.error > MAX_BLUR * self.slope
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With X = I the optimum is known: soft thresholding of y.
    #[test]
    fn the_gap_bounds_the_excess_and_vanishes_at_the_optimum() {
        let y = [3.0, -0.5, -2.0];
        for (l1, l2) in [(1.0, 0.0), (1.0, 1.0), (0.0, 1.0)] {
            let certify = |weights: [f64; 3]| {
                let correlations: Vec<f64> = y.iter().zip(weights).map(|(y, w)| y - w).collect();
                let squared_norm = correlations.iter().map(|r| r * r).sum();
                let residual = Residual { correlations, errors: vec![0.0; 3], squared_norm };
                Certificate::new(
                    &residual,
                    &weights,
                    Penalty { l1, l2, n_penalized: 3 },
                    Signs::Any,
                )
            };
            let best = certify(y.map(|y| soft_threshold(y, l1) / (1.0 + l2)));
            assert!(best.is_within(0.0));
            for weights in [[0.0; 3], [2.5, 0.1, -1.0], [-1.0, 0.0, 4.0]] {
                let found = certify(weights);
                assert!(found.gap >= found.objective - best.objective - 1e-12);
                assert!(!found.is_within(1e-4));
            }
        }
    }
}
