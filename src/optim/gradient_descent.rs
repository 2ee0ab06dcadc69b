//! Batch proximal gradient descent, on standardised columns.
//!
//! A step is -rate × the gradient of the mean loss, taken as if each column had mean 0 and variance
//! 1, followed by the proximal map of any L1 penalty or bound. Any rate below 2 / L converges,
//! where the Lipschitz constant L is the largest curvature. The default is 1 / L, with L from power
//! iteration. A step costs two passes over the data.

use super::conjugate_gradient::JacobiPreconditioner;
use super::penalty::{Penalty, soft_threshold};
use crate::data::{RowSelection, Weights};
use crate::error::require;
use crate::linalg::design::Design;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, dot_product, scale};
use crate::{Context, Error, Result, memory};

/// Enough to come within a factor of two of L, which is all that convergence needs.
const POWER_ITERATIONS: usize = 12;

/// Power iteration underestimates L. Momentum has less room for that than plain steps have, so
/// its estimate is raised by this factor, a heuristic.
const MOMENTUM_SAFETY: f64 = 1.25;

/// The relative rise of the objective that is put down to rounding, and not to divergence.
const ROUNDING_RISE: f64 = 1e-9;

/// A problem, and the settings with which to solve it.
pub(crate) struct GradientDescent<'a> {
    pub design: Design<'a>,
    pub sample_weights: Weights<'a>,
    pub penalty: Penalty,
    /// Whether the penalised weights may not be negative.
    pub positive: bool,
    /// A bound on the second derivative of a row's loss.
    pub max_curvature: f64,
    /// `None` stands for 1 / L.
    pub learning_rate: Option<f64>,
    /// Whether to add Nesterov's momentum, restarted when it opposes a step (O'Donoghue and
    /// Candès, 2015).
    pub accelerated: bool,
    /// The method stops at a step whose norm is this fraction of the largest so far.
    pub tol: f64,
    pub max_iter: usize,
}

pub(crate) struct DescentResult {
    pub weights: Vec<f64>,
    /// The objective after each step.
    pub loss_curve: Vec<f64>,
    pub converged: bool,
}

impl GradientDescent<'_> {
    /// Minimises the penalty plus a `loss`, which gives its value and gradient, from `weights`.
    pub fn minimize(
        &self,
        mut weights: Vec<f64>,
        mut loss: impl FnMut(&[f64]) -> Result<(f64, Vec<f64>)>,
        ctx: Context,
    ) -> Result<DescentResult> {
        let n_outputs = weights.len() / self.design.width();
        let metric = self.standardization(n_outputs, ctx)?;
        let safe_rate = self.lipschitz_constant(&metric, n_outputs, ctx)?.recip();
        let rate = self.learning_rate.unwrap_or(safe_rate);
        require(rate > 0.0, "learning_rate", "above 0", rate)?;

        let mut evaluate = |weights: &[f64]| -> Result<(f64, Vec<f64>)> {
            let (value, mut gradient) = loss(weights)?;
            self.penalty.add_l2_gradient(weights, &mut gradient);
            Ok((value + self.penalty.value(weights), gradient))
        };
        let (first_objective, mut gradient) = evaluate(&weights)?;
        let mut loss_curve = Vec::new();
        let mut max_squared_norm = 0f64;
        let mut converged = false;
        // With momentum, `weights` is the look-ahead point, at which the gradient is taken.
        let mut iterate = memory::copy(&weights)?;
        let mut momentum = Momentum::default();

        while loss_curve.len() < self.max_iter && !converged {
            let step = self.proximal_step(&weights, gradient, rate, &metric);
            let squared_norm: f64 =
                step.iter().zip(&metric.curvatures).map(|(s, c)| c * s * s).sum();
            max_squared_norm = max_squared_norm.max(squared_norm);
            converged = squared_norm <= self.tol * self.tol * max_squared_norm;

            add_scaled(&mut weights, 1.0, &step);
            let previous = std::mem::replace(&mut iterate, memory::copy(&weights)?);
            if self.accelerated {
                momentum.extrapolate(&mut weights, &previous, &step, &metric)?;
            }

            let objective;
            (objective, gradient) = evaluate(&weights)?;
            loss_curve.push(objective);

            // At a rate that converges the objective never rises, but for rounding.
            let has_risen = objective > first_objective * (1.0 + ROUNDING_RISE);
            if !objective.is_finite() || (rate > safe_rate && has_risen) {
                let advice =
                    format!("Lower learning_rate: {safe_rate:.3e}, the default here, is safe.");
                return Err(Error::Diverged { unit: "step", count: loss_curve.len(), advice });
            }
            ctx.report_progress(1.0 / self.max_iter as f64);
        }
        Ok(DescentResult { weights: iterate, loss_curve, converged })
    }

    fn all_rows(&self) -> RowSelection<'static> {
        RowSelection::Range(0..self.design.x.n_rows())
    }

    /// The metric M in which the columns are standardised.
    fn standardization(&self, n_outputs: usize, ctx: Context) -> Result<JacobiPreconditioner> {
        let n_weights = self.design.width() * n_outputs;
        let sample_weight = |i, _| self.sample_weights.get(i);
        let moments =
            self.design.column_moments(&self.all_rows(), n_outputs, &sample_weight, ctx)?;
        let mut metric =
            JacobiPreconditioner::new(moments, n_outputs, self.penalty.n_penalized < n_weights);
        self.penalty.add_l2_gradient(&memory::filled(1.0, n_weights)?, &mut metric.curvatures);
        Ok(metric)
    }

    /// The change in the `weights`: a gradient step, soft thresholding, and then the bound.
    fn proximal_step(
        &self,
        weights: &[f64],
        mut gradient: Vec<f64>,
        rate: f64,
        metric: &JacobiPreconditioner,
    ) -> Vec<f64> {
        scale(-rate, &mut gradient);
        metric.solve_with(&gradient, |index, step, curvature| {
            let threshold = rate * self.penalty.l1_at(index) / curvature;
            let moved = soft_threshold(weights[index] + step, threshold);
            let is_bounded = self.positive && index < self.penalty.n_penalized;
            let projected = if is_bounded { moved.max(0.0) } else { moved };
            projected - weights[index]
        })
    }

    /// L: the largest eigenvalue of M⁻¹ H, by power iteration.
    fn lipschitz_constant(
        &self,
        metric: &JacobiPreconditioner,
        n_outputs: usize,
        ctx: Context,
    ) -> Result<f64> {
        let weigh = |batch: &RowSelection, scores: &mut [f64]| {
            for (scores, i) in scores.chunks_exact_mut(n_outputs).zip(batch.iter()) {
                scale(self.max_curvature * self.sample_weights.get(i), scores);
            }
        };
        let mut rng = Rng::new(0);
        let random = metric.curvatures.iter().map(|c| c.sqrt() * (rng.uniform() - 0.5));
        let mut product: Vec<f64> = memory::collect(random)?;

        let mut eigenvalue = 0.0;
        for iteration in 0..=POWER_ITERATIONS {
            // The last vector had unit norm in M, so the norm of this one is the estimate.
            let mut vector = metric.solve(&product);
            eigenvalue = dot_product(&vector, &product).sqrt();
            if iteration == POWER_ITERATIONS || !eigenvalue.is_normal() {
                break;
            }
            scale(eigenvalue.recip(), &mut vector);
            product = self.design.transpose_matvec(
                &self.all_rows(),
                n_outputs,
                Some(&vector),
                &weigh,
                ctx,
            )?;
            self.penalty.add_l2_gradient(&vector, &mut product);
        }

        let safety = if self.accelerated { MOMENTUM_SAFETY } else { 1.0 };
        Ok(eigenvalue.max(self.max_curvature) * safety)
    }
}

/// Nesterov's momentum, with adaptive restarts.
#[derive(Default)]
struct Momentum {
    steps_since_restart: f64,
}

impl Momentum {
    /// Carries the `weights` on along their move from the `previous` iterate. Restarts if the
    /// gradient `step` opposed that move.
    fn extrapolate(
        &mut self,
        weights: &mut [f64],
        previous: &[f64],
        step: &[f64],
        metric: &JacobiPreconditioner,
    ) -> Result<()> {
        let moved: Vec<f64> = memory::collect(weights.iter().zip(previous).map(|(w, p)| w - p))?;
        let t = self.steps_since_restart;
        add_scaled(weights, t / (t + 3.0), &moved);

        let terms = step.iter().zip(&moved).zip(&metric.curvatures);
        let agreement: f64 = terms.map(|((s, m), c)| s * m * c).sum();
        self.steps_since_restart = if agreement < 0.0 { 0.0 } else { t + 1.0 };
        Ok(())
    }
}
