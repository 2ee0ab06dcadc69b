//! Mini-batch training: epochs, the learning rate schedule, early stopping, and divergence.

use super::backprop::{Network, weight_blocks};
use super::dataset::{Dataset, Targets};
use super::optimiser::{MomentSlices, Schedule};
use super::params::{Params, Stochastic};
use super::state::{Progress, Report};
use super::validation::{Scorer, ValidationSet};
use crate::data::RowSelection;
use crate::error::{require, require_size};
use crate::neural::layer::{Layer, LayerView, check_shapes};
use crate::neural::padded::PaddedMatrix;
use crate::neural::sampling::Dropout;
use crate::rng::Rng;
use crate::simd::vector::dot_product;
use crate::{Context, Error, Float, Result, memory};

// Training has diverged when the loss and |W|² have both grown by these factors, which are
// heuristics. Neither is enough alone: an outlier can inflate the loss, and large targets call for
// large weights.
const DIVERGED_LOSS_GROWTH: f64 = 1e6;
const DIVERGED_NORM_GROWTH: f64 = 1e2;

// The adaptive schedule is scikit-learn's.
const ADAPTIVE_RATE_DIVISOR: f64 = 5.0;
const MIN_ADAPTIVE_RATE: f64 = 1e-6;

/// What earlier runs of training have left, apart from the weights. A run brings it up to date.
pub(super) struct History<'a, T> {
    pub saved_moments: &'a [Vec<LayerView<'a, T>>],
    /// Receives the moments at the end of the run.
    pub moments: &'a mut Vec<Vec<Layer<T>>>,
    pub progress: &'a mut Progress,
}

/// Runs epochs until the loss or the score stops improving, or `params.max_iter` have been run.
pub(super) fn train<T: Float>(
    network: &mut Network<T>,
    history: History<T>,
    data: Dataset,
    settings: &Stochastic,
    params: &Params,
    ctx: Context,
) -> Result<Report> {
    require(settings.batch_size > 0, "batch_size", "at least 1", settings.batch_size)?;
    require((0.0..1.0).contains(&settings.dropout), "dropout", "in [0, 1)", settings.dropout)?;

    let progress = history.progress;
    let mut rows = data.weighted_rows()?;
    let validation = settings
        .validation
        .map(|validation| {
            validation.split(data, &mut rows, network.n_outputs(), progress.seed, ctx)
        })
        .transpose()?;

    let batch_size = settings.batch_size.min(rows.len());
    let ctx = network.prepare(batch_size, ctx)?;
    let n_moments = settings.optimiser.n_moments();
    let moments = pack_moments(network, history.saved_moments, n_moments, progress)?;
    let stops_early = settings.early_stopping && validation.is_some();
    let mut trainer = Trainer {
        best_weights: stops_early.then(|| copy_weights(network)).transpose()?,
        loss_scale: loss_scale(data.targets),
        network,
        moments,
        progress,
        data,
        settings,
        batch_size,
        tol: params.tol,
        ctx,
    };

    let mut report = Report::default();
    let mut order = memory::copy(&rows)?;
    while report.n_iter < params.max_iter && !report.converged {
        if settings.shuffle {
            // Each epoch shuffles the original order, so that a run can resume at any epoch.
            order.copy_from_slice(&rows);
            Rng::stream(trainer.progress.seed, trainer.progress.n_epochs).shuffle(&mut order);
        }
        let loss = trainer.run_epoch(&order)?;
        trainer.check_divergence(loss)?;

        let mut has_improved = trainer.record_loss(loss);
        if let Some(validation) = &validation {
            let score = trainer.score(validation)?;
            let score_has_improved = trainer.record_score(score)?;
            if stops_early {
                has_improved = score_has_improved;
            }
            report.validation_scores.push(score);
        }

        report.losses.push(loss);
        report.n_iter += 1;
        report.converged = trainer.should_stop(has_improved);
        ctx.report_progress(1.0 / params.max_iter as f64);
    }

    trainer.restore_best_weights();
    let unpack = |moment: Vec<_>| moment.into_iter().map(Layer::from_packed).collect();
    *history.moments = trainer.moments.into_iter().take(n_moments).map(unpack).collect();
    Ok(report)
}

/// The magnitude that a sound loss can have on these `targets`, even if it starts out lower.
fn loss_scale(targets: Targets) -> f64 {
    match targets {
        Targets::Values(y) | Targets::Counts(y) => {
            1.0 + dot_product(y.values(), y.values()) / y.n_rows() as f64
        }
        Targets::Classes(_) | Targets::Multilabel(_) => 1.0,
    }
}

/// The first and second moments, packed like the layers. Those beyond `n_moments` are empty.
///
/// They start from zero if the `saved` ones are missing, or belong to another kind of optimiser.
fn pack_moments<T: Float>(
    network: &Network<T>,
    saved: &[Vec<LayerView<T>>],
    n_moments: usize,
    progress: &mut Progress,
) -> Result<[Vec<PaddedMatrix<T>>; 2]> {
    let no_moments = vec![Vec::new(); n_moments];
    let saved = if saved.len() == n_moments {
        saved
    } else {
        progress.n_steps = 0;
        &no_moments
    };

    let mut moments = [Vec::new(), Vec::new()];
    for (packed, saved) in moments.iter_mut().zip(saved) {
        for (index, layer) in network.layers.iter().enumerate() {
            let Some(moment) = saved.get(index) else {
                packed.push(PaddedMatrix::zeros(layer.n_rows, layer.n_cols)?);
                continue;
            };
            let n_units = check_shapes(layer.n_inputs(), [*moment])?;
            require_size("the width of the optimiser's state", n_units, layer.n_cols)?;
            packed.push(moment.pack()?);
        }
    }
    Ok(moments)
}

fn copy_weights<T: Float>(network: &Network<T>) -> Result<Vec<Vec<T>>> {
    memory::try_collect(network.layers.iter().map(|layer| memory::copy(layer.values())))
}

struct Trainer<'a, T> {
    network: &'a mut Network<T>,
    moments: [Vec<PaddedMatrix<T>>; 2],
    progress: &'a mut Progress,
    /// With early stopping, the packed layers that have scored best so far.
    best_weights: Option<Vec<Vec<T>>>,
    data: Dataset<'a>,
    settings: &'a Stochastic<'a>,
    batch_size: usize,
    tol: f64,
    loss_scale: f64,
    ctx: Context<'a>,
}

impl<T: Float> Trainer<'_, T> {
    /// The learning rate that the schedule gives for the next epoch.
    fn learning_rate(&self) -> f64 {
        let factor = match self.settings.optimiser.schedule() {
            Schedule::Constant => 1.0,
            Schedule::InverseScaling(power) => {
                (self.progress.n_rows_seen as f64 + 1.0).powf(-power)
            }
            Schedule::Adaptive => self.progress.rate_factor,
        };
        self.settings.learning_rate * factor
    }

    /// Makes one pass over the rows in `order`, and returns the mean objective.
    fn run_epoch(&mut self, order: &[u32]) -> Result<f64> {
        let rate = self.learning_rate();
        let mut total = 0.0;
        for batch in order.chunks(self.batch_size) {
            let objective = self.step(batch, rate)?;
            if self.progress.initial_squared_norm == 0.0 {
                self.progress.initial_loss = objective;
                self.progress.initial_squared_norm = self.network.squared_norm();
            }
            total += objective * batch.len() as f64;
            if !total.is_finite() {
                break;
            }
        }

        self.progress.n_epochs = self.progress.n_epochs.saturating_add(1);
        self.progress.n_rows_seen = self.progress.n_rows_seen.saturating_add(order.len());
        Ok(total / order.len() as f64)
    }

    /// Takes a step on one `batch`, and returns the objective from before the step.
    fn step(&mut self, batch: &[u32], rate: f64) -> Result<f64> {
        let Self { network, moments: [first, second], progress, data, settings, ctx, .. } = self;
        let rows = RowSelection::List(batch);
        let total_weight = data.total_weight(batch);
        progress.n_steps = progress.n_steps.saturating_add(1);

        // Inverting the seed keeps the streams for dropout apart from those for shuffling.
        let dropout = (settings.dropout > 0.0).then(|| Dropout {
            keep_probability: 1.0 - settings.dropout,
            seed: Rng::derive_seed(!progress.seed, progress.n_steps),
        });
        let loss = network.backpropagate(data, &rows, total_weight, dropout, *ctx)?;

        let optimiser = settings.optimiser;
        let rate = rate * optimiser.bias_correction(progress.n_steps);
        let second = weight_blocks(second).chain(std::iter::repeat_with(Default::default));
        let moments = weight_blocks(first).zip(second);
        let update = |weights: &mut [T], gradient: &[T], (first, second)| {
            optimiser.step(weights, gradient, MomentSlices { first, second }, rate);
        };
        let penalty_factor = total_weight.recip();
        network.for_each_gradient_block(data.x, &rows, penalty_factor, moments, update, *ctx)?;

        Ok((loss / data.targets.reported_loss_divisor() + network.penalty()) / total_weight)
    }

    /// Fails if the epoch that had this `loss` diverged.
    fn check_divergence(&self, loss: f64) -> Result<()> {
        let Progress { initial_loss, initial_squared_norm, n_epochs, .. } = *self.progress;
        let has_diverged = if self.settings.optimiser.is_adam() {
            // Adam's steps are bounded, but if its second moments overflow, the weights freeze.
            let [_, second_moments] = &self.moments;
            second_moments.iter().any(|moment| moment.values().contains(&T::infinity()))
        } else {
            loss > DIVERGED_LOSS_GROWTH * (initial_loss + self.loss_scale)
                && self.network.squared_norm() > DIVERGED_NORM_GROWTH * initial_squared_norm
        };
        if loss.is_finite() && self.network.is_finite() && !has_diverged {
            return Ok(());
        }

        let advice = "To cure the divergence, lower learning_rate_init, or scale X and y: with \
            large values the solver produces non-finite parameter weights.";
        Err(Error::Diverged { unit: "epoch", count: n_epochs, advice: advice.into() })
    }

    fn score(&mut self, validation: &ValidationSet) -> Result<f64> {
        let mut scorer = Scorer::new(validation.data, self.network.n_outputs());
        for batch in validation.rows.chunks(self.batch_size) {
            let add = |row, outputs: &[T]| scorer.add(row, outputs);
            self.network.predict(validation.data.x, &RowSelection::List(batch), add, self.ctx)?;
        }
        Ok(scorer.score())
    }

    /// Records the `loss` of an epoch, and returns whether it beats the best by the tolerance.
    fn record_loss(&mut self, loss: f64) -> bool {
        let previous_best = self.progress.best_loss;
        self.progress.best_loss = previous_best.min(loss);
        loss <= previous_best - self.tol
    }

    /// Records the `score` of an epoch, and returns whether it beats the best by the tolerance.
    fn record_score(&mut self, score: f64) -> Result<bool> {
        let previous_best = self.progress.best_score;
        if score > previous_best && self.best_weights.is_some() {
            self.best_weights = Some(copy_weights(self.network)?);
        }
        self.progress.best_score = previous_best.max(score);
        Ok(score >= previous_best + self.tol)
    }

    /// Counts an epoch, and returns whether too many have gone by without improvement. The adaptive
    /// schedule lowers the learning rate instead, for as long as it can.
    fn should_stop(&mut self, has_improved: bool) -> bool {
        let n_stalled = &mut self.progress.n_stalled_epochs;
        *n_stalled = if has_improved { 0 } else { n_stalled.saturating_add(1) };
        if *n_stalled <= self.settings.n_iter_no_change {
            return false;
        }

        let is_adaptive = self.settings.optimiser.schedule() == Schedule::Adaptive;
        if is_adaptive && self.learning_rate() > MIN_ADAPTIVE_RATE {
            self.progress.rate_factor /= ADAPTIVE_RATE_DIVISOR;
            self.progress.n_stalled_epochs = 0;
            return false;
        }
        true
    }

    fn restore_best_weights(&mut self) {
        for (layer, best) in self.network.layers.iter_mut().zip(self.best_weights.iter().flatten())
        {
            layer.values_mut().copy_from_slice(best);
        }
    }
}
