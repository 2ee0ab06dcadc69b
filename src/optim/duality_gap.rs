//! How far weights are from the minimum of ½ |y - X w|² + l1 |w|₁ + ½ l2 |w|².
//!
//! The duality gap bounds the excess of the objective over its minimum. Its dual point is the
//! residual, scaled down until it is feasible (Kim, Koh, Lustig, Boyd and Gorinevsky, 2007). It is
//! summed here from terms that each vanish at the optimum, so no large objectives are subtracted.
//!
//! One huge target or weight can make up nearly all of the objective, and any gap is then small
//! beside it. So each weight's optimality condition is measured too, against the penalty alone.

use super::penalty::{Penalty, Signs, soft_threshold};
use crate::Matrix;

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

/// The optimality condition of a weight, or of a block of them, with its rounding error forgiven.
struct Condition {
    magnitude: f64,
    /// How much harder than l1 the smooth part pulls.
    excess: f64,
    /// The same for the part of the pull that leads straight away from zero.
    outward_excess: f64,
    violation: f64,
    error: f64,
}

impl Certificate {
    /// Every one of the `weights` is penalised.
    pub fn new(residual: &Residual, weights: &[f64], penalty: Penalty, signs: Signs) -> Self {
        let condition = |(j, &weight): (usize, &f64)| {
            let pull = residual.correlations[j] - penalty.l2 * weight;
            let error = residual.errors[j];
            let outward =
                if weight == 0.0 { signs.clamp(pull).abs() } else { pull * weight.signum() };
            if weight == 0.0 && outward + error <= penalty.l1 {
                return None;
            }
            let mut excess = soft_threshold(outward - penalty.l1, error);
            if weight == 0.0 {
                excess = excess.max(0.0);
            }
            let violation = excess.abs();
            Some(Condition {
                magnitude: weight.abs(),
                excess,
                outward_excess: excess,
                violation,
                error,
            })
        };
        let conditions = weights.iter().enumerate().filter_map(condition);
        Self::from_conditions(conditions, residual.squared_norm, penalty)
    }

    /// Under the multi-task penalty, with a residual and a row of `weights` for each target.
    pub fn of_blocks(residuals: &[Residual], weights: &Matrix<f64>, penalty: Penalty) -> Self {
        let Penalty { l1, l2, .. } = penalty;
        let targets = || 0..residuals.len();
        let condition = |j: usize| {
            let weight = |t: usize| weights.row(t)[j];
            let pull = |t: usize| residuals[t].correlations[j] - l2 * weight(t);
            let magnitude = norm(targets().map(weight));
            let strength = norm(targets().map(pull));
            let error = norm(residuals.iter().map(|residual| residual.errors[j]));
            let excess = soft_threshold(strength - l1, error);
            if magnitude == 0.0 {
                let violation = excess.max(0.0);
                let condition =
                    Condition { magnitude, excess, outward_excess: 0.0, violation, error };
                return (strength + error > l1).then_some(condition);
            }
            let outward: f64 = targets().map(|t| pull(t) * (weight(t) / magnitude)).sum();
            let outward_excess = soft_threshold(outward - l1, error);
            let subgradient = norm(targets().map(|t| pull(t) - l1 * (weight(t) / magnitude)));
            let violation = soft_threshold(subgradient, error);
            Some(Condition { magnitude, excess, outward_excess, violation, error })
        };
        let squared_residual = residuals.iter().map(|residual| residual.squared_norm).sum();
        let conditions = (0..weights.n_cols()).filter_map(condition);
        Self::from_conditions(conditions, squared_residual, penalty)
    }

    /// The `conditions` may leave out weights that are sure to belong at zero.
    fn from_conditions(
        conditions: impl Iterator<Item = Condition>,
        squared_residual: f64,
        penalty: Penalty,
    ) -> Self {
        let Penalty { l1, l2, .. } = penalty;
        let mut violation: f64 = 0.0;
        let mut error: f64 = 0.0;
        let mut max_excess: f64 = 0.0;
        let mut max_magnitude: f64 = 0.0;
        let mut squared_violations = 0.0;
        let mut l1_norm = 0.0;
        let mut squared_norm = 0.0;
        let mut weighted_excess = 0.0;
        for condition in conditions {
            error = error.max(condition.error);
            violation = violation.max(condition.violation);
            max_excess = max_excess.max(condition.excess);
            max_magnitude = max_magnitude.max(condition.magnitude);
            squared_violations += condition.violation.powi(2);
            l1_norm += condition.magnitude;
            squared_norm += condition.magnitude.powi(2);
            weighted_excess += condition.magnitude * condition.outward_excess;
        }

        let smooth = 0.5 * (squared_residual + l2 * squared_norm);
        let shrinkage = if max_excess > 0.0 { max_excess / (l1 + max_excess) } else { 0.0 };
        let slackness = shrinkage * l1 * l1_norm - (1.0 - shrinkage) * weighted_excess;
        let mut gap = shrinkage * shrinkage * smooth + slackness.max(0.0);
        if l2 > 0.0 {
            // Strong convexity gives another bound, which needs no L1 penalty.
            gap = gap.min(0.5 * squared_violations / l2);
        }
        let slope = l1 + l2 * max_magnitude;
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

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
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
