//! Class probabilities from decision values.
//!
//! A sigmoid turns the decision value of each pair of classes into a probability (Platt, 1999). It
//! is fitted by Newton's method, as in Lin, Lin and Weng (2007), at O(n) an iteration. The pairwise
//! probabilities are then coupled by the second method of Wu, Lin and Weng (2004), at O(k³) a
//! query.

use super::one_vs_one::pairs;
use crate::data::median;
use crate::linalg::Cholesky;
use crate::{Context, Matrix, Result, memory};

/// Pairwise probabilities stay this far from 0 and 1, which keeps the coupling well posed. The
/// value is libsvm's.
const MIN_PROBABILITY: f64 = 1e-7;

/// Decision values are clipped at this multiple of their median magnitude, a heuristic. Platt's
/// targets stop short of 0 and 1, so one huge value, even of the right sign, would otherwise
/// flatten the whole sigmoid.
const CLIP_FACTOR: f64 = 10.0;

// The next four constants follow libsvm.

const MAX_NEWTON_STEPS: usize = 100;

/// This is added to the diagonal of the Hessian, to keep it positive definite.
const HESSIAN_RIDGE: f64 = 1e-12;

/// The line search halves the step this many times, down to about 1e-10.
const MAX_HALVINGS: i32 = 33;

/// The fraction of the predicted decrease that a step must achieve (Armijo's condition).
const SUFFICIENT_DECREASE: f64 = 1e-4;

/// Newton's method stops when the predicted decrease is below this fraction of the loss, where it
/// would be lost in rounding.
const MIN_RELATIVE_DECREASE: f64 = 1e-13;

/// P(the first class of a pair | decision value f) = 1 / (1 + exp(a f + b)).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sigmoid {
    /// The coefficient. It is never positive, and is zero for a machine no better than chance.
    pub a: f64,
    /// The intercept.
    pub b: f64,
}

/// The outcome for a row that was held out of a fit.
pub(super) struct HeldOut {
    pub decision: f64,
    pub is_first_class: bool,
    pub weight: f64,
}

/// A held-out row as Newton's method sees it.
struct Observation {
    /// The decision value, scaled and clipped to [-1, 1].
    decision: f64,
    /// Platt's smoothed target for the probability.
    target: f64,
    weight: f64,
}

impl Sigmoid {
    /// The sigmoid that minimises the weighted cross-entropy on `rows`.
    pub(super) fn fit(rows: &[HeldOut]) -> Result<Self> {
        let class_weight = |is_first: bool| -> f64 {
            rows.iter().filter(|row| row.is_first_class == is_first).map(|row| row.weight).sum()
        };
        // Weights count in units of their mean, so that their scale does not set the smoothing.
        let mean_weight = (class_weight(true) + class_weight(false)) / rows.len() as f64;
        let n_first = class_weight(true) / mean_weight;
        let n_second = class_weight(false) / mean_weight;
        if !(n_first > 0.0 && n_second > 0.0) {
            // A class that is alone is all but certain. With neither class, the odds are even.
            let sign = if n_first > 0.0 { -1.0 } else { f64::from(n_second > 0.0) };
            return Ok(Self { a: 0.0, b: -sign * MIN_PROBABILITY.ln() });
        }

        let scale = decision_scale(rows)?;
        let first_target = (n_first + 1.0) / (n_first + 2.0);
        let second_target = 1.0 / (n_second + 2.0);
        let observations = rows.iter().map(|row| Observation {
            decision: (row.decision / scale).clamp(-1.0, 1.0),
            target: if row.is_first_class { first_target } else { second_target },
            weight: row.weight / mean_weight,
        });

        let mut sigmoid = Self { a: 0.0, b: ((n_second + 1.0) / (n_first + 1.0)).ln() };
        for _ in 0..MAX_NEWTON_STEPS {
            match sigmoid.newton_step(observations.clone()) {
                Some(better) => sigmoid = better,
                None => break,
            }
        }

        if sigmoid.a > 0.0 {
            // Holding a row out biases a small machine against it. The loss is convex, so the best
            // sigmoid that does not contradict the decision values is the flat one.
            let total: f64 = observations.map(|row| row.target * row.weight).sum();
            let mean = total / (n_first + n_second);
            return Ok(Self { a: 0.0, b: ((1.0 - mean) / mean).ln() });
        }
        Ok(Self { a: sigmoid.a / scale, b: sigmoid.b })
    }

    /// One step of Newton's method with backtracking, or `None` if no step lowers the loss.
    fn newton_step(self, rows: impl Iterator<Item = Observation> + Clone) -> Option<Self> {
        let mut gradient_a = 0.0;
        let mut gradient_b = 0.0;
        let mut hessian_aa = HESSIAN_RIDGE;
        let mut hessian_ab = 0.0;
        let mut hessian_bb = HESSIAN_RIDGE;
        for Observation { decision, target, weight } in rows.clone() {
            let probability = self.probability(decision);
            let derivative = weight * (target - probability);
            let curvature = weight * probability * (1.0 - probability);
            gradient_a += decision * derivative;
            gradient_b += derivative;
            hessian_aa += decision * decision * curvature;
            hessian_ab += decision * curvature;
            hessian_bb += curvature;
        }

        let determinant = hessian_aa * hessian_bb - hessian_ab * hessian_ab;
        let delta_a = (hessian_ab * gradient_b - hessian_bb * gradient_a) / determinant;
        let delta_b = (hessian_ab * gradient_a - hessian_aa * gradient_b) / determinant;
        let predicted_change = gradient_a * delta_a + gradient_b * delta_b;

        let loss = self.loss(rows.clone());
        let is_worthwhile = predicted_change < -MIN_RELATIVE_DECREASE * loss;
        if !is_worthwhile {
            return None;
        }
        (0..=MAX_HALVINGS).find_map(|halvings| {
            let step = 0.5f64.powi(halvings);
            let trial = Self { a: self.a + step * delta_a, b: self.b + step * delta_b };
            let required = loss + SUFFICIENT_DECREASE * step * predicted_change;
            (trial.loss(rows.clone()) < required).then_some(trial)
        })
    }

    /// The weighted cross-entropy, in a form that cannot overflow.
    fn loss(self, rows: impl Iterator<Item = Observation>) -> f64 {
        let row_loss = |row: Observation| {
            let z = self.a * row.decision + self.b;
            row.weight * (row.target * z + (-z).max(0.0) + (-z.abs()).exp().ln_1p())
        };
        rows.map(row_loss).sum()
    }

    fn probability(self, decision: f64) -> f64 {
        1.0 / (1.0 + (self.a * decision + self.b).exp())
    }
}

/// The largest magnitude of a decision value, after clipping. Both classes must be among `rows`.
fn decision_scale(rows: &[HeldOut]) -> Result<f64> {
    let median_magnitude = |is_first: bool| {
        let class = rows.iter().filter(|row| row.is_first_class == is_first);
        memory::collect(class.map(|row| row.decision.abs())).map(median)
    };
    let limit = CLIP_FACTOR * median_magnitude(true)?.max(median_magnitude(false)?);
    let largest = rows.iter().fold(f64::MIN_POSITIVE, |max, row| row.decision.abs().max(max));
    Ok(if limit > 0.0 { largest.min(limit) } else { largest })
}

/// Fills `out` with the class probabilities p that minimise Σ (r_ji p_i - r_ij p_j)², where r_ij is
/// the probability of class i within the pair (i, j).
pub(super) fn couple_pairs(decisions: &[f64], sigmoids: &[Sigmoid], out: &mut [f64]) {
    let k = out.len();
    let pairwise = decisions.iter().zip(sigmoids).map(|(&decision, sigmoid)| {
        sigmoid.probability(decision).clamp(MIN_PROBABILITY, 1.0 - MIN_PROBABILITY)
    });

    // The minimiser of pᵀ Q p with Σ p = 1 is a multiple of (Q + 1 1ᵀ)⁻¹ 1. That matrix is positive
    // definite even when the pairs agree exactly. Only its upper triangle is filled in.
    let mut system = vec![1.0; k * k];
    for ((i, j), r) in pairs(k).zip(pairwise) {
        system[i * k + i] += (1.0 - r) * (1.0 - r);
        system[j * k + j] += r * r;
        system[i * k + j] -= r * (1.0 - r);
    }

    let mut solution = vec![1.0; k];
    let factorize = |system| Cholesky::new(system, Context::with_threads(1));
    match memory::or_unwind(Matrix::new(system, k, k).and_then(factorize)) {
        Some(factor) => factor.solve(&mut solution),
        None => solution.fill(f64::NAN),
    }

    let total: f64 = solution.iter().map(|value| value.abs()).sum();
    for (probability, value) in out.iter_mut().zip(solution) {
        *probability = value.abs() / total;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn two_decision_values_are_mapped_to_platts_targets() {
        let row = |decision: f64| HeldOut { decision, is_first_class: decision > 0.0, weight: 7.0 };
        let sigmoid = Sigmoid::fit(&[2.0, 2.0, 2.0, -1.0, -1.0].map(row)).unwrap();
        let found = [sigmoid.probability(2.0), sigmoid.probability(-1.0)];
        assert_close(&found, &[4.0 / 5.0, 1.0 / 4.0], 1e-6);
    }

    #[test]
    fn coupling_recovers_probabilities_on_which_the_pairs_agree() {
        let expected: [f64; 4] = [0.1, 0.4, 0.2, 0.3];
        let log_odds: Vec<f64> = pairs(4).map(|(i, j)| (expected[i] / expected[j]).ln()).collect();
        let mut found = [0.0; 4];
        couple_pairs(&log_odds, &[Sigmoid { a: -1.0, b: 0.0 }; 6], &mut found);
        assert_close(&found, &expected, 1e-12);
    }
}
