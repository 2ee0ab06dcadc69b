//! The stages of a fit whose rows are elsewhere.

use crate::data::Weights;
use crate::ensemble::boosting::baseline::base_scores;
use crate::ensemble::boosting::booster::{hessian_unit, tree_seed};
use crate::ensemble::boosting::fit::{Losses, Progress, Run, Stages, Verdict, target_unit};
use crate::ensemble::boosting::gradients::GradientTotals;
use crate::ensemble::boosting::histogram::{ColumnBins, RemoteGrower};
use crate::ensemble::boosting::query::{Ask, Channel, Question, Step};
use crate::ensemble::boosting::{Grower, Loss, Model, Params};
use crate::error::{check_overflow, require, require_size};
use crate::tree::DecisionTree;
use crate::{Context, Error, MatrixView, Result, memory};

/// With this many rows, a row's Hessian would be left with less than a bit beside their count.
const MAX_ROWS: usize = 1 << 30;

/// What the driver has to know of all the partitions before it starts.
pub(crate) struct Survey {
    pub n_rows: usize,
    /// The number of training rows of positive weight. The fields below describe those.
    pub n_weighted: usize,
    /// For each of some groups of rows, its mean target. A group has only one class.
    pub targets: Vec<f64>,
    /// The total weight of each of those groups.
    pub weights: Vec<f64>,
    /// The largest magnitude of a target.
    pub largest_target: f64,
    /// The weight of every row, if they are all the same.
    pub common_weight: Option<f64>,
}

/// Fits the rows that `ask` reaches, which are binned by `columns`. The observer sees no scores.
pub(crate) fn fit(
    survey: &Survey,
    columns: &[ColumnBins],
    params: &Params,
    ask: &Ask,
    observe: &mut dyn FnMut(Progress) -> Result<Verdict>,
    ctx: Context,
) -> Result<Model> {
    params.check()?;
    let loss = params.loss;
    let needs_line_search =
        matches!(loss, Loss::AbsoluteError | Loss::Quantile(_) | Loss::Huber(_));
    let is_local = needs_line_search || matches!(loss, Loss::Custom(_)) || params.subsample < 1.0;
    let (Grower::Histogram(own), false) = (&params.grower, is_local) else {
        return Err(Error::Input("These settings need all the rows on one machine.".into()));
    };
    require(survey.n_rows < MAX_ROWS, "the number of rows", "below 2^30", survey.n_rows)?;
    require_size("the number of groups' weights", survey.weights.len(), survey.targets.len())?;

    let mut channel = Channel::new(ask);
    let hessian_unit = survey.hessian_unit(loss);
    let grower = RemoteGrower::new(columns, own, hessian_unit, &mut channel)?;

    let unit = target_unit(loss, &[survey.largest_target], Weights::UNIT);
    let targets = memory::collect(survey.targets.iter().map(|target| target * unit))?;
    let weights = Weights::new(Some(&survey.weights), targets.len())?;
    let mut base = base_scores(loss, &targets, weights)?;
    base.iter_mut().for_each(|score| *score /= unit);
    channel.tell(Step::Start { unit, base_scores: memory::copy(&base)? })?;

    let mut model = Model::new(loss.link(), base, Vec::new(), Vec::new())?;
    model.allows_infinities = true;
    let no_scores = MatrixView::new(&[], loss.n_scores(), 0)?;
    let stages = RemoteStages { params, survey, grower, channel, totals: None, no_scores };
    let mut run = Run { params, unit, model, stages };
    run.boost(Vec::new(), observe, ctx)?;
    Ok(run.model)
}

impl Survey {
    /// The unit of the Hessians, which is that of a row of the mean target and the mean weight.
    fn hessian_unit(&self, loss: Loss) -> f64 {
        let total: f64 = self.weights.iter().sum();
        let groups = self.targets.iter().zip(&self.weights);
        let target: f64 = groups.map(|(target, weight)| weight / total * target).sum();
        hessian_unit(loss, &[target], Weights::trusted(&[total / self.n_weighted as f64]))
    }
}

struct RemoteStages<'a> {
    params: &'a Params<'a>,
    survey: &'a Survey,
    grower: RemoteGrower<'a>,
    channel: Channel<'a>,
    /// The answer to [`Question::Totals`] at the present scores, if it came with the losses.
    totals: Option<Vec<f64>>,
    no_scores: MatrixView<'a, f64>,
}

impl RemoteStages<'_> {
    /// Starts a stage on the partitions. The answer has `n_more` floats after the totals.
    fn ask_totals(&mut self, question: Question, n_more: usize) -> Result<Vec<f64>> {
        self.channel.tell(Step::Derivatives)?;
        let n_floats = 2 * self.params.loss.n_scores() + n_more;
        Ok(self.channel.ask(question, 0, n_floats)?.floats)
    }
}

impl Stages for RemoteStages<'_> {
    fn prepare(&mut self, _stage: usize) -> Result<()> {
        Ok(())
    }

    fn step(&mut self, stage: usize, ctx: Context) -> Result<Vec<DecisionTree>> {
        let totals = match self.totals.take() {
            Some(totals) => totals,
            None => self.ask_totals(Question::Totals, 0)?,
        };
        check_overflow("The gradient of the loss", &totals)?;

        let Self { params, survey, grower, channel, .. } = self;
        memory::try_collect(totals.chunks(2).enumerate().map(|(score, own)| {
            let totals = GradientTotals { abs_gradient: own[0], hessian: own[1] };
            let root = grower.start(score, totals, survey.n_rows, channel)?;
            let seed = tree_seed(params.seed, stage, score);
            grower.grow(
                root,
                seed,
                survey.common_weight,
                (params.loss, params.learning_rate),
                channel,
                ctx,
            )
        }))
    }

    fn losses(&mut self, _ctx: Context) -> Result<Losses> {
        let mut totals = self.ask_totals(Question::TotalsAndLosses, 4)?;
        let sums = totals.split_off(totals.len() - 4);
        check_overflow("The loss", &sums)?;
        self.totals = Some(totals);
        let mean = |sums: &[f64]| (sums[1] > 0.0).then(|| sums[0] / sums[1]);
        Ok([mean(&sums[..2]), None, mean(&sums[2..])])
    }

    fn scores(&self) -> (MatrixView<'_, f64>, Option<MatrixView<'_, f64>>) {
        (self.no_scores, None)
    }
}
