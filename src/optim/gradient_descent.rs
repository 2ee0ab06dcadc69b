//! Batch gradient descent, on standardised columns.
//!
//! A step is -rate × the gradient of the mean loss, taken as if each column had mean 0 and variance
//! 1, and then the proximal step of any L1 penalty or bound. Any rate below 2 / L converges, where L
//! is the greatest curvature; the default is 1 / L, with L from power iteration. A step costs two
//! passes over the data.

use super::conjugate_gradient::Diagonal;
use super::penalty::{Penalty, shrink};
use crate::data::{RowSelection, Weights};
use crate::error::require;
use crate::linalg::design::Design;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, inner, scale};
use crate::{Context, Error, Result, memory};

/// Enough to come within a factor of two of L, which is all that safety needs.
const POWER_STEPS: usize = 12;

pub(crate) struct Descent<'a> {
    pub design: Design<'a>,
    pub row_weights: Weights<'a>,
    pub penalty: Penalty,
    /// Whether the penalised weights may not be negative.
    pub positive: bool,
    /// A bound on the second derivative of a row's loss.
    pub curvature: f64,
    pub learning_rate: Option<f64>,
    /// Whether to add Nesterov's momentum, restarted when it opposes a step (O'Donoghue and
    /// Candès, 2015).
    pub accelerated: bool,
    /// The fraction of its first length at which a step counts as nothing.
    pub tol: f64,
    pub max_iter: usize,
}

pub(crate) struct Path {
    pub weights: Vec<f64>,
    /// The objective after each step.
    pub curve: Vec<f64>,
    pub converged: bool,
}

impl Descent<'_> {
    /// Minimises the penalty plus a `loss`, which gives its value and gradient.
    pub fn run(
        &self,
        mut weights: Vec<f64>,
        mut loss: impl FnMut(&[f64]) -> Result<(f64, Vec<f64>)>,
        ctx: Context,
    ) -> Result<Path> {
        let Self { design, penalty, .. } = *self;
        let k = weights.len() / design.width();
        let rows = RowSelection::Range(0..design.x.n_rows());
        let moments = design.moments(&rows, k, &|i, _| self.row_weights.get(i), ctx)?;
        let mut metric = Diagonal::new(moments, k, penalty.len < weights.len());
        penalty.add_slope(&memory::filled(1.0, weights.len())?, &mut metric.curvatures);
        let safe = self.greatest_curvature(&metric, k, ctx)?.recip();
        let rate = self.learning_rate.unwrap_or(safe);
        require(rate > 0.0, "learning_rate", "above 0", rate)?;

        let mut evaluate = |weights: &[f64]| -> Result<(f64, Vec<f64>)> {
            let (value, mut gradient) = loss(weights)?;
            penalty.add_slope(weights, &mut gradient);
            Ok((value + penalty.value(weights), gradient))
        };
        let (first, mut gradient) = evaluate(&weights)?;
        let mut curve = Vec::new();
        let mut longest = 0f64;
        let mut converged = false;
        // With momentum, `weights` is the point ahead of `settled` at which the gradient is taken.
        let mut settled = memory::copy(&weights)?;
        let mut run = 0.0;
        while curve.len() < self.max_iter && !converged {
            scale(-rate, &mut gradient);
            let step = metric.solve_with(&gradient, |place, step, curvature| {
                let target = shrink(weights[place] + step, rate * penalty.on(place).0 / curvature);
                let is_bound = self.positive && place < penalty.len;
                (if is_bound { target.max(0.0) } else { target }) - weights[place]
            });
            let length = step.iter().zip(&metric.curvatures).map(|(s, c)| c * s * s).sum::<f64>();
            longest = longest.max(length);
            converged = length <= self.tol * self.tol * longest;
            add_scaled(&mut weights, 1.0, &step);
            let before = std::mem::replace(&mut settled, memory::copy(&weights)?);
            if self.accelerated {
                let momentum = run / (run + 3.0);
                let moved: Vec<f64> =
                    memory::collect(settled.iter().zip(&before).map(|(now, then)| now - then))?;
                add_scaled(&mut weights, momentum, &moved);
                let agreement =
                    step.iter().zip(&moved).zip(&metric.curvatures).map(|((s, m), c)| s * m * c);
                run = if agreement.sum::<f64>() < 0.0 { 0.0 } else { run + 1.0 };
            }
            let value;
            (value, gradient) = evaluate(&weights)?;
            curve.push(value);
            // At a rate that converges the objective never rises, but for rounding.
            if !value.is_finite() || (rate > safe && value > first * (1.0 + 1e-9)) {
                return Err(Error::Diverged {
                    unit: "step",
                    count: curve.len(),
                    advice: format!("Lower learning_rate: {safe:.3e}, the default here, is safe."),
                });
            }
            ctx.advance(1.0 / self.max_iter as f64);
        }
        Ok(Path { weights: settled, curve, converged })
    }

    /// L: the greatest eigenvalue of M⁻¹ H.
    fn greatest_curvature(&self, metric: &Diagonal, k: usize, ctx: Context) -> Result<f64> {
        let mut rng = Rng::new(0);
        let rows = RowSelection::Range(0..self.design.x.n_rows());
        let weigh = |batch: &RowSelection, scores: &mut [f64]| {
            for (place, scores) in scores.chunks_exact_mut(k).enumerate() {
                let factor = self.curvature * self.row_weights.get(batch.get(place));
                scores.iter_mut().for_each(|score| *score *= factor);
            }
        };
        let mut image: Vec<f64> =
            memory::collect(metric.curvatures.iter().map(|c| c.sqrt() * (rng.uniform() - 0.5)))?;
        let mut greatest = 0.0;
        for round in 0..=POWER_STEPS {
            // Once M⁻¹ of the last image has unit length in M, the next one's length is the estimate.
            let mut probe = metric.solve(&image);
            greatest = inner(&probe, &image).sqrt();
            if round == POWER_STEPS || !greatest.is_normal() {
                break;
            }
            scale(greatest.recip(), &mut probe);
            image = self.design.combine(&rows, k, Some(&probe), &weigh, ctx)?;
            self.penalty.add_slope(&probe, &mut image);
        }
        // The estimate is from below, and momentum has less room for that than plain steps.
        Ok(greatest.max(self.curvature) * if self.accelerated { 1.25 } else { 1.0 })
    }
}
