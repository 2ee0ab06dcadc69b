//! Gradient descent with momentum, and a gain for each coordinate (Jacobs, 1988).
//!
//! The schedule and its constants are those of van der Maaten (2014) and of scikit-learn: a first
//! phase with exaggerated attraction, in which clusters form, and then the true objective.

use std::ops::Range;

use super::init::INITIAL_SPREAD;
use super::kernel::LANES;
use super::params::Params;
use crate::simd::vectorized;
use crate::{Context, Error, Matrix, MatrixView, Result, memory};

const EXAGGERATED_STEPS: usize = 250;
const EARLY_MOMENTUM: f32 = 0.5;
const LATE_MOMENTUM: f32 = 0.8;

/// A gain grows while its coordinate keeps going downhill, and shrinks when it overshoots.
const GAIN_INCREMENT: f32 = 0.2;
const GAIN_DECAY: f32 = 0.8;
const MIN_GAIN: f32 = 0.01;

/// The steps between two tests for convergence.
const CHECK_INTERVAL: usize = 50;

/// Past this, the square of a decay would underflow in `f32`.
const MAX_COORDINATE: f32 = 1e9;

/// The divergence of an embedding from fixed affinities.
pub(super) trait Objective {
    /// The rough cost of a parallel loop of one step, in multiply-adds.
    fn step_work(&self) -> usize;

    /// Writes the gradient, in which the attraction is multiplied by `exaggeration`.
    fn gradient(
        &mut self,
        embedding: MatrixView<f32>,
        exaggeration: f64,
        gradient: &mut [f32],
        ctx: Context,
    ) -> Result<()>;

    fn divergence(&mut self, embedding: MatrixView<f32>, ctx: Context) -> Result<f64>;
}

/// A run of steps with the same settings.
struct Phase {
    steps: Range<usize>,
    exaggeration: f64,
    momentum: f32,
    /// The steps allowed without a lower divergence, or `None` if that is not what is minimised.
    patience: Option<usize>,
}

/// Moves the `embedding` towards a minimum, and returns the number of steps taken.
pub(super) fn minimize(
    objective: &mut dyn Objective,
    embedding: &mut Matrix<f32>,
    params: &Params,
    ctx: Context,
) -> Result<usize> {
    ctx.for_short_loops(objective.step_work(), |ctx| {
        let early = Phase {
            steps: 0..EXAGGERATED_STEPS.min(params.max_iter),
            exaggeration: params.early_exaggeration,
            momentum: EARLY_MOMENTUM,
            patience: None,
        };
        let n_early = early.run(objective, embedding, params, ctx)?;
        undo_collapse(embedding.values_mut());

        let late = Phase {
            steps: n_early..params.max_iter,
            exaggeration: 1.0,
            momentum: LATE_MOMENTUM,
            patience: Some(params.n_iter_without_progress),
        };
        late.run(objective, embedding, params, ctx)
    })
}

impl Phase {
    /// Returns the number of steps taken in this phase and before it.
    fn run(
        &self,
        objective: &mut dyn Objective,
        embedding: &mut Matrix<f32>,
        params: &Params,
        ctx: Context,
    ) -> Result<usize> {
        let len = embedding.values().len();
        let mut gradient = memory::zeros(len)?;
        let mut motion = Motion {
            velocities: memory::zeros(len)?,
            gains: memory::filled(1.0, len)?,
            momentum: self.momentum,
            learning_rate: params.learning_rate_for(embedding.n_rows()) as f32,
        };
        let mut best_divergence = f64::INFINITY;
        let mut best_step = self.steps.start;

        for step in self.steps.clone() {
            objective.gradient(embedding.view(), self.exaggeration, &mut gradient, ctx)?;
            if !vectorized!(_simd => motion.advance(embedding.values_mut(), &mut gradient)) {
                let advice = "Lower learning_rate or early_exaggeration, or shrink init.".into();
                return Err(Error::Diverged { unit: "step", count: step + 1, advice });
            }
            vectorized!(_simd => center(embedding));
            ctx.report_progress(1.0 / params.max_iter as f64);
            if !(step + 1).is_multiple_of(CHECK_INTERVAL) {
                continue;
            }

            let norm = gradient.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            if norm <= params.min_grad_norm {
                return Ok(step + 1);
            }
            if let Some(patience) = self.patience {
                let divergence = objective.divergence(embedding.view(), ctx)?;
                if divergence < best_divergence {
                    best_divergence = divergence;
                    best_step = step;
                } else if step - best_step > patience {
                    return Ok(step + 1);
                }
            }
        }
        Ok(self.steps.end)
    }
}

/// What descent remembers of each coordinate.
struct Motion {
    velocities: Vec<f32>,
    gains: Vec<f32>,
    momentum: f32,
    learning_rate: f32,
}

impl Motion {
    /// Takes one step, and multiplies the `gradient` by the gains. Returns false if it diverged.
    #[inline(always)]
    fn advance(&mut self, coordinates: &mut [f32], gradient: &mut [f32]) -> bool {
        let mut is_in_range = true;
        let history = self.velocities.iter_mut().zip(&mut self.gains);
        for ((coordinate, slope), (velocity, gain)) in
            coordinates.iter_mut().zip(gradient).zip(history)
        {
            let is_downhill = *velocity * *slope < 0.0;
            *gain = if is_downhill { *gain + GAIN_INCREMENT } else { *gain * GAIN_DECAY };
            *gain = gain.max(MIN_GAIN);
            *slope *= *gain;
            *velocity = self.momentum * *velocity - self.learning_rate * *slope;
            *coordinate += *velocity;
            is_in_range &= coordinate.abs() <= MAX_COORDINATE;
        }
        is_in_range
    }
}

/// Moves the mean to zero, where points that draw together keep their digits.
#[inline(always)]
fn center(embedding: &mut Matrix<f32>) {
    // Groups of points make long rows, on which the loops are vectorised.
    let n_axes = embedding.n_cols();
    let mut sums = vec![0.0; LANES * n_axes];
    for group in embedding.values().chunks(sums.len()) {
        sums.iter_mut().zip(group).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    let total = |axis: usize| sums[axis..].iter().step_by(n_axes).sum::<f64>();
    let mean = (0..n_axes).map(|axis| (total(axis) / embedding.n_rows() as f64) as f32);
    let means = mean.collect::<Vec<_>>().repeat(LANES);
    for group in embedding.values_mut().chunks_mut(means.len()) {
        group.iter_mut().zip(&means).for_each(|(value, mean)| *value -= mean);
    }
}

/// Enlarges an embedding that has become smaller than a start. Exaggeration shrinks data without
/// clusters so far that its gradient would pass for convergence.
fn undo_collapse(coordinates: &mut [f32]) {
    let radius = f64::from(coordinates.iter().fold(0.0, |radius, value| value.abs().max(radius)));
    if 0.0 < radius && radius < INITIAL_SPREAD {
        for value in coordinates {
            *value = (f64::from(*value) * INITIAL_SPREAD / radius) as f32;
        }
    }
}
