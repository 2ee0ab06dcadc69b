//! Epochs of small batches, and when to stop them.

use super::backprop::{Dropout, Network, Slab, slabs_of};
use super::optimiser::{Optimiser, Schedule};
use super::targets::{Examples, Score, Targets};
use super::{Params, Report};
use crate::data::RowSelection;
use crate::error::{require, same_size};
use crate::neural::Layer;
use crate::neural::grid::Grid;
use crate::neural::network::check_chain;
use crate::rng::Rng;
use crate::simd::vector::inner;
use crate::{Context, Error, Float, Result, memory};

/// Training has diverged when the loss and |W|² have both grown by these factors. A wild row can do
/// the first alone, and large targets the second.
const DIVERGED: (f64, f64) = (1e6, 1e2);

/// The rows on which the network is scored after each epoch.
#[derive(Debug, Clone, Copy)]
pub enum Validation<'a> {
    /// This share of the rows, and of each class, is held out; they are scored with these weights.
    HeldOut(f64, Option<&'a [f64]>),
    /// Rows of the caller's own.
    Given(Examples<'a>),
}

/// The settings of [`Solver::Stochastic`](super::Solver::Stochastic).
#[derive(Debug, Clone, Copy)]
pub struct Stochastic<'a> {
    /// The rule for a step.
    pub optimiser: Optimiser,
    /// Before any schedule.
    pub learning_rate: f64,
    /// The rows in a step.
    pub batch_size: usize,
    /// Whether each epoch has an order of its own.
    pub shuffle: bool,
    /// The chance that a hidden unit is left out for a row (Srivastava and others, 2014).
    pub dropout: f64,
    /// Training stops after more than so many epochs with no improvement.
    pub patience: usize,
    /// What to score after each epoch.
    pub validation: Option<Validation<'a>>,
    /// Whether it is the score that has to improve, and not the loss. The best weights are then kept.
    pub early_stopping: bool,
}

/// What carries over from one call to the next, beside the weights and moments.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Progress {
    /// The source of each epoch's order, each step's dropout, and the rows held out.
    pub seed: u64,
    /// The epochs so far.
    pub epochs: usize,
    /// The steps that the moments stand for.
    pub steps: usize,
    /// The rows seen, in all epochs.
    pub rows: usize,
    /// The epochs since the last improvement.
    pub stalled: usize,
    /// What [`Schedule::Adaptive`] has left of the learning rate.
    pub rate_factor: f64,
    /// The least loss of an epoch.
    pub best_loss: f64,
    /// The best score of an epoch.
    pub best_score: f64,
    /// The loss and |W|² in the very first step.
    pub start: (f64, f64),
}

impl Progress {
    pub(super) fn new(seed: u64) -> Self {
        let best_loss = f64::INFINITY;
        let best_score = f64::NEG_INFINITY;
        Self {
            seed,
            epochs: 0,
            steps: 0,
            rows: 0,
            stalled: 0,
            rate_factor: 1.0,
            best_loss,
            best_score,
            start: (0.0, 0.0),
        }
    }

    fn rate(&self, settings: &Stochastic) -> f64 {
        settings.learning_rate
            * match settings.optimiser {
                Optimiser::Momentum { schedule: Schedule::Inverse(power), .. } => {
                    (self.rows as f64 + 1.0).powf(-power)
                }
                Optimiser::Momentum { schedule: Schedule::Adaptive, .. } => self.rate_factor,
                _ => 1.0,
            }
    }

    /// Counts an epoch that has `improved` or not, and returns whether to stop.
    fn stops(&mut self, improved: bool, settings: &Stochastic) -> bool {
        self.stalled = if improved { 0 } else { self.stalled.saturating_add(1) };
        let adapts =
            matches!(settings.optimiser, Optimiser::Momentum { schedule: Schedule::Adaptive, .. });
        if self.stalled > settings.patience && adapts && self.rate(settings) > 1e-6 {
            self.rate_factor = self.rate_factor / 5.0;
            self.stalled = 0;
        }
        self.stalled > settings.patience
    }
}

/// Takes a `share` of the `rows` out of them, evenly from each class.
fn hold_out(rows: &mut Vec<u32>, share: f64, targets: Targets, seed: u64) -> Result<Vec<u32>> {
    let n = rows.len();
    let count = (share * rows.len() as f64).ceil() as usize;
    if count < 2 || count >= n {
        let why = if count < 2 { "validation set is too small" } else { "training set is empty" };
        return Err(Error::Input(format!(
            "The {why}. Change 'validation_fraction', or use more rows."
        )));
    }
    Rng::new(seed).shuffle(rows);
    if let Targets::Classes(labels) = targets {
        memory::ensure_room_to_sort(rows)?;
        rows.sort_by_key(|&i| labels[i as usize]);
    }
    let mut places = 0..;
    let is_held =
        |_: &mut u32| places.next().is_some_and(|place| (place * count + n / 2) % n < count);
    let mut held = memory::collect(rows.extract_if(.., is_held))?;
    rows.sort_unstable();
    held.sort_unstable();
    Ok(held)
}

/// The optimiser's running means, as grids: those `given`, or zeros if it has none of its own yet.
fn moments<T: Float>(
    network: &Network<T>,
    given: Vec<Vec<Layer<T>>>,
    count: usize,
    progress: &mut Progress,
) -> Result<[Vec<Grid<T>>; 2]> {
    let mut moments = [Vec::new(), Vec::new()];
    if given.len() != count {
        progress.steps = 0;
    }
    for (which, grids) in moments.iter_mut().enumerate().take(count) {
        let given = given.get(which).filter(|_| given.len() == count);
        for (place, layer) in network.layers.iter().enumerate() {
            grids.push(match given.and_then(|layers| layers.get(place)) {
                Some(moment) => {
                    let units = check_chain(layer.n_rows - 1, [moment.view()])?;
                    same_size("the width of the optimiser's state", units, layer.n_cols)?;
                    moment.view().grid()?
                }
                None => Grid::zeros(layer.n_rows, layer.n_cols)?,
            });
        }
    }
    Ok(moments)
}

struct Trainer<'a, T> {
    network: &'a mut Network<T>,
    moments: [Vec<Grid<T>>; 2],
    progress: &'a mut Progress,
    examples: Examples<'a>,
    settings: &'a Stochastic<'a>,
    alpha: f64,
}

impl<T: Float> Trainer<'_, T> {
    /// Takes a step, and returns the objective before it.
    fn step(&mut self, batch: &[u32], rate: f64, ctx: Context) -> Result<f64> {
        let Self { network, progress, examples, settings, .. } = &mut *self;
        let rows = RowSelection::List(batch);
        let total: f64 = rows.iter().map(|i| examples.weight(i)).sum();
        progress.steps = progress.steps.saturating_add(1);
        let seed = Rng::derive(!progress.seed, progress.steps);
        let dropout =
            (settings.dropout > 0.0).then_some(Dropout { kept: 1.0 - settings.dropout, seed });
        let loss = network.backpropagate(examples, &rows, total, dropout, ctx)?;

        let optimiser = settings.optimiser;
        let [first, second] = &mut self.moments;
        let rate = rate * optimiser.correction(self.progress.steps);
        let second = slabs_of(second).chain(std::iter::repeat_with(Default::default));
        let states = slabs_of(first).zip(second);
        let step = |slab: Slab<T>, (first, second)| optimiser.step(slab, first, second, rate);
        self.network.descend(&self.examples, &rows, total.recip(), states, step, ctx)?;
        let loss = loss / self.examples.targets.divisor();
        Ok((loss + 0.5 * self.alpha * self.network.squared_length()) / total)
    }

    /// One pass over the rows in `order`. Returns the mean objective.
    fn epoch(&mut self, order: &[u32], size: usize, ctx: Context) -> Result<f64> {
        let rate = self.progress.rate(self.settings);
        let mut sum = 0.0;
        for batch in order.chunks(size) {
            let objective = self.step(batch, rate, ctx)?;
            if self.progress.start.1 == 0.0 {
                self.progress.start = (objective, self.network.squared_length());
            }
            sum += objective * batch.len() as f64;
            if !sum.is_finite() {
                break;
            }
        }
        self.progress.epochs = self.progress.epochs.saturating_add(1);
        self.progress.rows = self.progress.rows.saturating_add(order.len());
        Ok(sum / order.len() as f64)
    }

    /// Fails if the epoch that had this `loss` diverged. No sound loss is far above `usual`.
    fn check(&self, loss: f64, usual: f64) -> Result<()> {
        let (first_loss, first_squares) = self.progress.start;
        let has_grown = loss > DIVERGED.0 * (first_loss + usual)
            && self.network.squared_length() > DIVERGED.1 * first_squares;
        // Adam's steps are bounded, unless its squares have overflowed, which freezes the weights.
        let is_adam = self.settings.optimiser.n_moments() == 2;
        let is_frozen = self.moments[1].iter().any(|grid| grid.values().contains(&T::infinity()));
        if loss.is_finite() && self.network.is_finite() && !is_frozen && (is_adam || !has_grown) {
            return Ok(());
        }
        let advice = "To cure the divergence, lower learning_rate_init, or scale X and y: with large \
            values the solver produces non-finite parameter weights.";
        Err(Error::Diverged { unit: "epoch", count: self.progress.epochs, advice: advice.into() })
    }

    fn score(
        &mut self,
        examples: Examples,
        rows: &[u32],
        size: usize,
        ctx: Context,
    ) -> Result<f64> {
        let mut score = Score::new(examples, self.network.n_outputs());
        for batch in rows.chunks(size) {
            self.network.predict(
                &examples,
                &RowSelection::List(batch),
                |row, outputs| score.add(row, outputs),
                ctx,
            )?;
        }
        Ok(score.value())
    }
}

pub(super) fn train<T: Float>(
    network: &mut Network<T>,
    given: Vec<Vec<Layer<T>>>,
    progress: &mut Progress,
    examples: Examples,
    settings: &Stochastic,
    params: &Params,
    ctx: Context,
) -> Result<(Vec<Vec<Layer<T>>>, Report)> {
    require(settings.batch_size > 0, "batch_size", "at least 1", settings.batch_size)?;
    require((0.0..1.0).contains(&settings.dropout), "dropout", "in [0, 1)", settings.dropout)?;
    let mut rows = examples.rows()?;
    let validation = match settings.validation {
        Some(Validation::HeldOut(share, weights)) => Some((
            Examples { weights, ..examples },
            hold_out(&mut rows, share, examples.targets, progress.seed)?,
        )),
        Some(Validation::Given(given)) => Some((given, Vec::new())),
        None => None,
    };
    let validation = validation.map(|(set, held)| -> Result<_> {
        same_size("the number of features of X_val", set.x.n_cols(), examples.x.n_cols())?;
        set.check(network.n_outputs(), ctx)?;
        Ok((set, if held.is_empty() { set.rows()? } else { held }))
    });
    let validation = validation.transpose()?;
    let size = settings.batch_size.min(rows.len());
    let usual = match examples.targets {
        Targets::Values(y) | Targets::Counts(y) => {
            1.0 + inner(y.values(), y.values()) / y.n_rows() as f64
        }
        _ => 1.0,
    };
    let ctx = network.prepare(size, ctx)?;
    let count = settings.optimiser.n_moments();
    let moments = moments(network, given, count, progress)?;
    let snapshot = |network: &Network<T>| {
        memory::try_collect(network.layers.iter().map(|layer| memory::copy(layer.values())))
    };
    let mut best =
        (settings.early_stopping && validation.is_some()).then(|| snapshot(network)).transpose()?;
    let mut trainer =
        Trainer { network, moments, progress, examples, settings, alpha: params.alpha };
    let mut report = Report::default();
    let mut order = memory::copy(&rows)?;
    while report.n_iter < params.max_iter && !report.converged {
        if settings.shuffle {
            order.copy_from_slice(&rows);
            Rng::stream(trainer.progress.seed, trainer.progress.epochs).shuffle(&mut order);
        }
        let loss = trainer.epoch(&order, size, ctx)?;
        trainer.check(loss, usual)?;
        let mut improved = loss <= trainer.progress.best_loss - params.tol;
        trainer.progress.best_loss = trainer.progress.best_loss.min(loss);
        if let Some((set, rows)) = &validation {
            let score = trainer.score(*set, rows, size, ctx)?;
            let record = trainer.progress.best_score;
            if let Some(best) = &mut best {
                improved = score >= record + params.tol;
                if score > record {
                    *best = snapshot(trainer.network)?;
                }
            }
            trainer.progress.best_score = record.max(score);
            report.scores.push(score);
        }
        report.losses.push(loss);
        (report.n_iter, report.converged) =
            (report.n_iter + 1, trainer.progress.stops(improved, settings));
        ctx.advance(1.0 / params.max_iter as f64);
    }
    for (layer, values) in trainer.network.layers.iter_mut().zip(best.into_iter().flatten()) {
        layer.values_mut().copy_from_slice(&values);
    }
    let moments =
        trainer.moments.iter().take(count).map(|grids| grids.iter().map(Layer::of).collect());
    Ok((moments.collect(), report))
}
