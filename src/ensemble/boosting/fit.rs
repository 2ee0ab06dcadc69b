//! The boosting loop: stages, the losses after each, and early stopping.

use super::baseline::base_scores;
use super::booster::Booster;
use super::loss::Loss;
use super::model::{History, Model, ensemble_of};
use super::params::{Grower, Params};
use super::problem::{Dataset, Problem, Validation};
use super::scores::Scores;
use super::stopping::Stopper;
use crate::data::Weights;
use crate::error::{require, require_size};
use crate::float::power_of_two_scale;
use crate::tree::DecisionTree;
use crate::tree::model::Predictor;
use crate::{Context, Data, MatrixView, Result, memory};

/// Targets up to this large, or down to its inverse, are used as they are. Beyond, their squares
/// could leave the range of `f64`, and they are rescaled.
const MAX_PLAIN_TARGET: f64 = 1e100;

/// However many rows there are, most loops of a stage are over a small node's. So the work of a
/// typical loop is taken to be at most this, at which workers still spin.
const MAX_TYPICAL_LOOP_WORK: usize = 3_000_000;

/// Fits a boosted model.
///
/// # Errors
/// If a parameter is out of range, if the sizes in `problem` disagree, if a target or a weight is
/// not valid, or if the scores overflow.
pub fn fit(problem: Problem, params: &Params, ctx: Context) -> Result<Model> {
    let records_losses = params.records_losses || params.early_stopping.is_some();
    let params = &Params { records_losses, ..params.clone() };
    fit_observed(problem, params, None, &mut |_| Ok(Verdict::Continue), ctx)
}

/// A model to go on from.
pub(crate) struct Start {
    pub model: Model,
    /// What early stopping watched before the first stage and after each, or nothing.
    pub watched: Vec<f64>,
}

/// What an observer is shown, before the first new stage and after each.
pub(crate) struct Progress<'a> {
    pub model: &'a Model,
    /// The training rows' scores, a row for each score. They are to be divided by `unit`.
    pub train_scores: MatrixView<'a, f64>,
    /// Likewise for [`Validation::Rows`].
    pub validation_scores: Option<MatrixView<'a, f64>>,
    pub unit: f64,
}

/// An observer's answer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Continue,
    Stop,
    /// Early stopping is to watch this number in place of the loss. Lower is better, and the
    /// tolerance is taken as it is.
    Watch(f64),
}

/// As [`fit`], from a `start` if there is one, and with an observer.
///
/// To stop early, either `params.records_losses` or the observer answers [`Verdict::Watch`].
pub(crate) fn fit_observed(
    problem: Problem,
    params: &Params,
    start: Option<Start>,
    observe: &mut dyn FnMut(Progress) -> Result<Verdict>,
    ctx: Context,
) -> Result<Model> {
    params.check()?;
    problem.check(params.loss)?;
    let (earlier_model, watched) = start.map(|start| (start.model, start.watched)).unzip();
    let mut run = Run::new(problem, params, earlier_model, ctx)?;

    // A stage is many loops of some microseconds each.
    ctx.for_short_loops(run.stages.booster.work().min(MAX_TYPICAL_LOOP_WORK), |ctx| {
        run.boost(watched.unwrap_or_default(), observe, ctx)
    })?;
    Ok(run.model)
}

/// Validation rows of their own.
struct ValidationRows<'a> {
    x: Data<'a>,
    weights: Weights<'a>,
    scores: Scores<'a>,
}

/// The mean losses in the bag, out of the bag and on the validation rows, where there are such
/// rows.
pub(super) type Losses = [Option<f64>; 3];

/// What the loop needs of the rows, which may be in this process or in others.
pub(super) trait Stages {
    /// Gets ready for the stage numbered `stage`.
    fn prepare(&mut self, stage: usize) -> Result<()>;

    /// Grows the trees of that stage, and adds them to the scores.
    fn step(&mut self, stage: usize, ctx: Context) -> Result<Vec<DecisionTree>>;

    /// The losses at the present scores.
    fn losses(&mut self, ctx: Context) -> Result<Losses>;

    /// The scores of the training rows and of the validation rows that are in this process.
    fn scores(&self) -> (MatrixView<'_, f64>, Option<MatrixView<'_, f64>>);
}

/// Stages on rows that are all in this process.
struct LocalStages<'a> {
    params: &'a Params<'a>,
    booster: Booster<'a>,
    held_out: Option<Weights<'a>>,
    validation: Option<ValidationRows<'a>>,
}

impl Stages for LocalStages<'_> {
    fn prepare(&mut self, stage: usize) -> Result<()> {
        self.booster.prepare(stage)
    }

    fn step(&mut self, stage: usize, ctx: Context) -> Result<Vec<DecisionTree>> {
        let trees = self.booster.step(stage, ctx)?;
        if let Some(ValidationRows { x, scores, .. }) = &mut self.validation {
            let zeros = memory::zeros(trees.len())?;
            let stage = ensemble_of(&zeros, trees.iter(), &[self.params.learning_rate])?;
            let allows_infinities = matches!(self.params.grower, Grower::Histogram(_));
            let predictor = Predictor::new(&stage, ctx)?.allow_infinities(allows_infinities);
            scores.add(predictor.predict(*x, ctx)?.view().rows(), 1.0);
        }
        Ok(trees)
    }

    fn losses(&mut self, ctx: Context) -> Result<Losses> {
        let (in_bag, out_of_bag) = self.booster.bag_weights();
        let weightings =
            Vec::from_iter([Some(in_bag), out_of_bag, self.held_out].into_iter().flatten());
        let mut losses = self.booster.scores.mean_losses(&weightings, ctx)?.into_iter();
        let train = losses.next();
        let out_of_bag = out_of_bag.and_then(|_| losses.next());
        let validation = match &mut self.validation {
            Some(ValidationRows { weights, scores, .. }) => {
                scores.delta = self.booster.scores.delta;
                scores.mean_losses(&[*weights], ctx)?.pop()
            }
            None => losses.next(),
        };
        Ok([train, out_of_bag, validation])
    }

    fn scores(&self) -> (MatrixView<'_, f64>, Option<MatrixView<'_, f64>>) {
        let validation = self.validation.as_ref().map(|rows| rows.scores.values.view());
        (self.booster.scores.values.view(), validation)
    }
}

/// A fit in progress.
pub(super) struct Run<'a, S> {
    pub params: &'a Params<'a>,
    /// What the targets and the scores are multiplied by. It is a power of two.
    pub unit: f64,
    pub model: Model,
    pub stages: S,
}

impl<'a> Run<'a, LocalStages<'a>> {
    fn new(
        problem: Problem<'a>,
        params: &'a Params<'a>,
        earlier: Option<Model>,
        ctx: Context,
    ) -> Result<Self> {
        let Problem { train, validation, .. } = problem;
        let loss = params.loss;
        let weights = Weights::new(train.weights, train.y.len())?;
        let unit = target_unit(loss, train.y, weights);
        let mut scores = Scores::new(loss, train, unit)?;
        scores.applies_weights = matches!(params.grower, Grower::Histogram(_));

        let mut model = match earlier {
            Some(model) => model,
            None => {
                let mut base = match train.initial_scores {
                    Some(_) => memory::zeros(loss.n_scores())?,
                    None => base_scores(loss, &scores.y, weights)?,
                };
                base.iter_mut().for_each(|score| *score /= unit);
                Model::new(loss.link(), base, Vec::new(), Vec::new())?
            }
        };
        model.history = History::default();
        model.allows_infinities = matches!(params.grower, Grower::Histogram(_));
        require_size("the model's number of scores", model.base_scores.len(), loss.n_scores())?;
        let name = "the loss of a warm start";
        require(model.link == loss.link(), name, "one with the same link", "another")?;
        add_model(&mut scores, &model, train.x, unit, ctx)?;

        let mut held_out = None;
        let mut validation_rows = None;
        match validation {
            None => {}
            Some(Validation::HeldOut(weights)) => held_out = Some(Weights::trusted(weights)),
            Some(Validation::Rows(rows @ Dataset { x, .. })) => {
                let weights = Weights::new(rows.weights, x.n_rows())?;
                let mut scores = Scores::new(loss, rows, unit)?;
                add_model(&mut scores, &model, x, unit, ctx)?;
                validation_rows = Some(ValidationRows { x, weights, scores });
            }
        }

        let booster = Booster::new(problem, params, scores, unit, ctx)?;
        let stages = LocalStages { params, booster, held_out, validation: validation_rows };
        Ok(Self { params, unit, model, stages })
    }
}

impl<S: Stages> Run<'_, S> {
    /// Runs the stages that the model lacks. `watched` is as in a [`Start`].
    pub fn boost(
        &mut self,
        mut watched: Vec<f64>,
        observe: &mut dyn FnMut(Progress) -> Result<Verdict>,
        ctx: Context,
    ) -> Result<()> {
        let params = self.params;
        let stages = self.model.learning_rates.len()..params.max_iter;
        self.stages.prepare(stages.start)?;
        let loss = self.record_losses(ctx)?;
        let verdict = observe(self.progress())?;

        // Losses are compared as they are computed, since in the user's units they may overflow.
        let (first, tol_unit) = match verdict {
            Verdict::Watch(value) => (value, 1.0),
            _ => {
                watched.iter_mut().for_each(|loss| *loss = self.rescale_loss(*loss, self.unit));
                (loss, self.tolerance_unit(*watched.first().unwrap_or(&loss)))
            }
        };
        if watched.is_empty() {
            watched.push(first);
        }
        let mut stopper = params
            .early_stopping
            .map(|own| Stopper::new(own, own.tol * tol_unit, &params.grower, watched));

        for stage in stages.clone() {
            if stage > stages.start {
                self.stages.prepare(stage)?;
            }
            let trees = self.stages.step(stage, ctx)?;
            self.model.extend(trees, params.learning_rate / self.unit)?;
            ctx.report_progress(1.0 / stages.len() as f64);

            let loss = self.record_losses(ctx)?;
            let value = match observe(self.progress())? {
                Verdict::Continue => loss,
                Verdict::Watch(value) => value,
                Verdict::Stop => break,
            };
            if stopper.as_mut().is_some_and(|stopper| stopper.should_stop(value)) {
                break;
            }
        }
        Ok(())
    }

    fn progress(&self) -> Progress<'_> {
        let (train_scores, validation_scores) = self.stages.scores();
        Progress { model: &self.model, train_scores, validation_scores, unit: self.unit }
    }

    /// Adds the present losses to the history, if they are wanted. Returns the one to watch.
    fn record_losses(&mut self, ctx: Context) -> Result<f64> {
        if !self.params.records_losses {
            return Ok(f64::NAN);
        }
        let [train, out_of_bag, validation] = self.stages.losses(ctx)?;
        let [in_user_units, out_of_bag_in_user_units, validation_in_user_units] =
            [train, out_of_bag, validation]
                .map(|loss| Some(self.rescale_loss(loss?, self.unit.recip())));
        let history = &mut self.model.history;
        memory::extend(&mut history.train, in_user_units)?;
        memory::extend(&mut history.out_of_bag, out_of_bag_in_user_units)?;
        memory::extend(&mut history.validation, validation_in_user_units)?;
        Ok(validation.or(train).unwrap_or(f64::NAN))
    }

    /// What `loss` becomes when the targets and the scores are multiplied by `factor`.
    fn rescale_loss(&self, loss: f64, factor: f64) -> f64 {
        (0..self.params.loss.degree().unwrap_or(0)).fold(loss, |loss, _| loss * factor)
    }

    /// What `tol` is multiplied by. Targets in small units have small losses, and under a fixed
    /// tolerance would seem never to improve.
    fn tolerance_unit(&self, initial_loss: f64) -> f64 {
        match self.params.loss {
            Loss::Poisson => self.model.base_scores[0].exp().min(1.0),
            Loss::Custom(_) => initial_loss.abs().min(1.0),
            loss if loss.degree().is_some() => initial_loss.min(self.rescale_loss(1.0, self.unit)),
            _ => 1.0,
        }
    }
}

/// The power of two that the targets are multiplied by, to keep their squares in range.
pub(super) fn target_unit(loss: Loss, y: &[f64], weights: Weights) -> f64 {
    if loss.degree().is_none() {
        return 1.0;
    }
    let rows = (0..y.len()).filter(|&row| weights.get(row) > 0.0);
    let largest = rows.fold(0.0, |largest, row| y[row].abs().max(largest));
    let is_plain = (MAX_PLAIN_TARGET.recip()..=MAX_PLAIN_TARGET).contains(&largest);
    if is_plain { 1.0 } else { power_of_two_scale(largest) }
}

/// Adds `unit` times the model's scores for the rows `x`.
fn add_model(scores: &mut Scores, model: &Model, x: Data, unit: f64, ctx: Context) -> Result<()> {
    if model.trees.is_empty() {
        scores.add(std::iter::repeat(model.base_scores()), unit);
    } else {
        scores.add(model.decision_function(x, ctx)?.view().rows(), unit);
    }
    Ok(())
}
