//! Probabilities from decision values.
//!
//! A sigmoid turns each pair's decision value into a probability (Platt, 1999, fitted as in Lin,
//! Lin and Weng, 2007), and the pairs are reconciled by the second method of Wu, Lin and Weng
//! (2004).

use super::expansion::pairs;
use crate::data::median;
use crate::linalg::Cholesky;
use crate::{Matrix, Result, memory};

/// No pair is ever quite certain, which keeps the coupling well posed.
const LEAST_PROBABILITY: f64 = 1e-7;

/// Decision values are clipped at this many times the typical one. Platt's targets stop short of 0
/// and 1, so one huge value, even of the right sign, would otherwise flatten the whole sigmoid.
const CLIP: f64 = 10.0;

/// P(first class of a pair | decision value f) = 1 / (1 + exp(a f + b)).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sigmoid {
    /// The slope, which is never positive, and is zero for a machine no better than chance.
    pub a: f64,
    /// The offset.
    pub b: f64,
}

/// A held-out row's decision value, whether it is of the first class, and its weight.
pub(super) type Example = (f64, bool, f64);

impl Sigmoid {
    /// Minimises the weighted cross-entropy by Newton's method with backtracking.
    pub(super) fn fit(examples: &[Example]) -> Result<Self> {
        let weigh =
            |class: bool| examples.iter().filter(|e| e.1 == class).map(|e| e.2).sum::<f64>();
        // Weights count in units of their mean, so that their scale does not set the smoothing.
        let unit = (weigh(true) + weigh(false)) / examples.len() as f64;
        let first = weigh(true) / unit;
        let second = weigh(false) / unit;
        if !(first > 0.0 && second > 0.0) {
            let odds = if first > 0.0 { -1.0 } else { f64::from(second > 0.0) };
            return Ok(Self { a: 0.0, b: -odds * LEAST_PROBABILITY.ln() });
        }
        let typical = |class: bool| {
            memory::collect(examples.iter().filter(|e| e.1 == class).map(|e| e.0.abs())).map(median)
        };
        let limit = CLIP * typical(true)?.max(typical(false)?);
        let greatest = examples.iter().fold(f64::MIN_POSITIVE, |most, e| e.0.abs().max(most));
        let size = if limit > 0.0 { greatest.min(limit) } else { greatest };
        let scaled = examples.iter().map(|&(value, is_first, weight)| {
            let target =
                if is_first { (first + 1.0) / (first + 2.0) } else { 1.0 / (second + 2.0) };
            ((value / size).clamp(-1.0, 1.0), target, weight / unit)
        });
        let loss = |fit: Self| -> f64 {
            let one = |(value, target, weight): (f64, f64, f64)| {
                let z = fit.a * value + fit.b;
                weight * (target * z + (-z).max(0.0) + (-z.abs()).exp().ln_1p())
            };
            scaled.clone().map(one).sum()
        };
        let mut fit = Self { a: 0.0, b: ((second + 1.0) / (first + 1.0)).ln() };
        for _ in 0..100 {
            let mut gradient = [0.0; 2];
            let mut hessian = [1e-12, 0.0, 1e-12];
            for (value, target, weight) in scaled.clone() {
                let p = fit.probability(value);
                let slope = weight * (target - p);
                let curve = weight * p * (1.0 - p);
                gradient = [gradient[0] + value * slope, gradient[1] + slope];
                hessian = [
                    hessian[0] + value * value * curve,
                    hessian[1] + value * curve,
                    hessian[2] + curve,
                ];
            }
            let determinant = hessian[0] * hessian[2] - hessian[1] * hessian[1];
            let da = (hessian[1] * gradient[1] - hessian[2] * gradient[0]) / determinant;
            let db = (hessian[1] * gradient[0] - hessian[0] * gradient[1]) / determinant;
            let descent = gradient[0] * da + gradient[1] * db;
            let now = loss(fit);
            let moved = |step: f64| Self { a: fit.a + step * da, b: fit.b + step * db };
            let mut steps = (0..34).map(|halvings| 0.5f64.powi(halvings));
            match steps.find(|&step| {
                descent < -1e-13 * now && loss(moved(step)) < now + 1e-4 * step * descent
            }) {
                Some(step) => fit = moved(step),
                None => break,
            }
        }
        if fit.a > 0.0 {
            // Holding a row out tilts a small machine against it. The loss is convex, so the best
            // sigmoid that does not contradict the decision values is the flat one.
            let mean =
                scaled.map(|(_, target, weight)| target * weight).sum::<f64>() / (first + second);
            return Ok(Self { a: 0.0, b: ((1.0 - mean) / mean).ln() });
        }
        Ok(Self { a: fit.a / size, b: fit.b })
    }

    fn probability(self, value: f64) -> f64 {
        1.0 / (1.0 + (self.a * value + self.b).exp())
    }
}

/// Fills `out` with the class probabilities p that minimise Σ (r_ji p_i - r_ij p_j)², where r_ij
/// is the pair's probability of class i.
pub(super) fn couple(values: &[f64], sigmoids: &[Sigmoid], out: &mut [f64]) {
    let k = out.len();
    let pairwise = values.iter().zip(sigmoids).map(|(&value, sigmoid)| {
        sigmoid.probability(value).clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
    });
    // The minimiser of pᵀ Q p with Σ p = 1 is a multiple of (Q + 1 1ᵀ)⁻¹ 1, and that matrix is
    // positive definite even when the pairs agree exactly.
    let mut q = vec![1.0; k * k];
    for ((i, j), r) in pairs(k).zip(pairwise) {
        q[i * k + i] += (1.0 - r) * (1.0 - r);
        q[j * k + j] += r * r;
        q[i * k + j] -= r * (1.0 - r);
    }
    let system = Matrix::new(q, k, k).ok();
    let shares = system.and_then(Cholesky::new).map(|factor| {
        let mut shares = vec![1.0; k];
        factor.solve(&mut shares);
        shares
    });
    let shares = shares.unwrap_or_else(|| vec![f64::NAN; k]);
    let total: f64 = shares.iter().map(|share| share.abs()).sum();
    out.iter_mut().zip(shares).for_each(|(out, share)| *out = share.abs() / total);
}
