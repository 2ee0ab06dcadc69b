//! A test of optimality that one outlier cannot fool.
//!
//! Newton's method judges what is left to gain by the Hessian. A row with a billion times the norm
//! of the others adds 10¹⁸ times its curvature to that, and so hides every gain in its direction,
//! even while its own loss is negligible. This test uses first derivatives alone. The gradient is
//! Σ f a, with a factor f for each row a, and at an optimum it is small beside Σ |f a|, the
//! magnitude of the terms that cancel. Finding that sum costs one pass over the data.

use super::penalty::{Penalty, soft_threshold};
use crate::{Result, memory};

/// The test is this much more lenient than that of the Newton decrement, since it underestimates
/// the curvature of a long-tailed column. That is safe: an outlier hides most of the objective.
const LENIENCE: f64 = 100.0;

/// The tightest tolerance. Rounding in an outlier's score leaves its term of the gradient this
/// uncertain, when squared.
const MIN_FRACTION: f64 = 1e-7;

/// A gain too small to pursue: `fraction` × `scale`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tolerance {
    pub fraction: f64,
    /// The objective, or a stand-in where that is a poor measure of a gain.
    pub scale: f64,
}

/// A stand-in for the Hessian's diagonal, made from the magnitudes of the values and not from
/// their squares.
pub(crate) struct RobustDiagonal {
    /// One for each column of the design.
    pub curvatures: Vec<f64>,
}

impl RobustDiagonal {
    /// From the [`absolute_moments`](crate::linalg::design::Design::absolute_moments) under the
    /// magnitudes of the rows' factors in the gradient.
    pub fn new(moments: &[f64], objective: f64) -> Result<Self> {
        let (magnitudes, masses) = moments.split_at(moments.len() / 2);
        let total = masses[magnitudes.len()];
        let curvature = |(&magnitude, &mass): (&f64, &f64)| {
            if magnitude > 0.0 && objective > 0.0 {
                magnitude / mass * magnitude * (total / objective)
            } else {
                0.0
            }
        };
        Ok(Self { curvatures: memory::collect(magnitudes.iter().zip(masses).map(curvature))? })
    }

    /// Whether no single weight could gain much more than the `tolerance`. The `gradient` includes
    /// the L2 penalty's. Given an `output`, only its weights are tested.
    pub fn is_stationary(
        &self,
        gradient: &[f64],
        weights: &[f64],
        output: Option<usize>,
        penalty: Penalty,
        tolerance: Tolerance,
    ) -> bool {
        let n_outputs = weights.len() / self.curvatures.len();
        let allowed_gain = (LENIENCE * tolerance.fraction).max(MIN_FRACTION) * tolerance.scale;

        let is_optimal = |index: usize| {
            let weight = weights[index];
            let derivative = gradient[index];
            let l1 = penalty.l1_at(index);
            let curvature = self.curvatures[index / n_outputs] + penalty.l2_at(index);
            let subgradient = if weight == 0.0 {
                soft_threshold(derivative, l1)
            } else {
                derivative + l1.copysign(weight)
            };
            // A weight that the L1 penalty draws towards zero can gain only until it gets there.
            let stops_at_zero = l1 > 0.0 && derivative.abs() <= l1;
            subgradient * subgradient <= allowed_gain * curvature
                || (stops_at_zero && (subgradient * weight).abs() <= allowed_gain)
        };
        match output {
            Some(output) => (output..weights.len()).step_by(n_outputs).all(is_optimal),
            None => (0..weights.len()).all(is_optimal),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weight_at_zero_is_stationary_only_within_the_l1_penalty() {
        let diagonal = RobustDiagonal { curvatures: vec![1.0] };
        let penalty = Penalty { l1: 1.0, l2: 0.0, n_penalized: 2 };
        let tolerance = Tolerance { fraction: 1e-8, scale: 1.0 };
        let test =
            |output| diagonal.is_stationary(&[0.9, 1.1], &[0.0; 2], output, penalty, tolerance);
        assert_eq!([Some(0), Some(1), None].map(test), [true, false, false]);
    }
}
