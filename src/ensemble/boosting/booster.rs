//! One stage of boosting: the gradients, a tree for each score, and the new scores.

use std::sync::Mutex;

use super::bag::{Bag, Subsample};
use super::exact::ExactGrower;
use super::gradients::{GradientPair, TreeTask};
use super::histogram::{HistogramGrower, Workspace};
use super::leaf_values::{
    ResidualRule, from_newton_step, from_residuals, limit_steps, restore_monotonicity, value_of,
};
use super::loss::{Link, Loss};
use super::params::{Grower, Params};
use super::problem::Problem;
use super::quantile::Definition;
use super::scores::Scores;
use crate::data::Weights;
use crate::error::require;
use crate::parallel::lock;
use crate::rng::Rng;
use crate::tree::{self, DecisionTree};
use crate::{Context, Result, memory};

/// The rows in one item of the loop that adds a tree to the scores.
const ROWS_PER_TASK: usize = 8192;

/// An exact tree is grown on one thread if a pass over its rows is less work than this. On 16,000
/// rows of 8 features a second thread saved a tenth of the time at best, and often added half.
const MIN_PARALLEL_EXACT_WORK: usize = 500_000;

/// From this many threads on, the histogram trees of a stage grow side by side however few they
/// are, so that their serial steps overlap. The caller may idle while the last tree ends, which is
/// too great a part of fewer threads. It is a heuristic.
const MIN_THREADS_FOR_FEW_TREES: usize = 8;

/// A grower with its training data.
enum PreparedGrower<'a> {
    Histogram(HistogramGrower<'a>),
    Exact(ExactGrower<'a>),
}

/// The buffers of one tree.
#[derive(Default)]
struct TreeScratch {
    leaves: Vec<u32>,
    histogram: Workspace,
    /// The targets of an exact tree.
    targets: Vec<f64>,
}

pub(super) struct Booster<'a> {
    params: &'a Params<'a>,
    grower: PreparedGrower<'a>,
    /// The rows of positive weight.
    whole: Bag<'a>,
    subsample: Option<Subsample>,
    pub scores: Scores<'a>,
    /// Laid out as the scores are.
    pairs: Vec<GradientPair>,
    /// As many as there have been trees growing at once.
    scratch: Mutex<Vec<TreeScratch>>,
}

impl<'a> Booster<'a> {
    /// Bins or ranks the rows. `scores` are those of the training rows, with targets multiplied
    /// by `target_unit`.
    pub fn new(
        problem: Problem<'a>,
        params: &'a Params<'a>,
        mut scores: Scores<'a>,
        target_unit: f64,
        ctx: Context,
    ) -> Result<Self> {
        let x = problem.train.x;
        let weights = Weights::new(problem.train.weights, x.n_rows())?;
        scores.look_for_ties(weights)?;
        let grower = match &params.grower {
            Grower::Histogram(own) => {
                let unit = match params.loss {
                    Loss::Custom(_) => custom_hessian_unit(&scores, weights, ctx)?,
                    loss => hessian_unit(loss, &scores.y, weights),
                };
                let grower =
                    HistogramGrower::new(x, problem.n_categories, weights, own, unit, ctx)?;
                PreparedGrower::Histogram(grower)
            }
            Grower::Exact(own) => {
                let own = tree::Params {
                    min_impurity_decrease: own.min_impurity_decrease * target_unit * target_unit,
                    ccp_alpha: own.ccp_alpha * target_unit * target_unit,
                    ..own.clone()
                };
                PreparedGrower::Exact(ExactGrower::new(x, problem.n_categories, own, ctx)?)
            }
        };

        let subsample = (params.subsample < 1.0)
            .then(|| Subsample::new(weights, x.n_rows(), params.subsample))
            .transpose()?;
        let what = "The table of gradients";
        let advice = "Use fewer rows or classes.";
        let pairs = memory::matrix_of_zeros(params.loss.n_scores(), x.n_rows(), what, advice)?;
        let whole = Bag::whole(weights);
        Ok(Self { params, grower, whole, subsample, scores, pairs, scratch: Mutex::default() })
    }

    /// The cost of a pass over the rows, in the units of `Context::for_work`.
    pub fn work(&self) -> usize {
        match &self.grower {
            PreparedGrower::Histogram(grower) => grower.work(),
            PreparedGrower::Exact(grower) => grower.work(),
        }
    }

    /// The weights of the rows in the present bag, and if that is a subsample, of those outside it.
    pub fn bag_weights(&self) -> (Weights<'_>, Option<Weights<'_>>) {
        match &self.subsample {
            None => (self.whole.weights, None),
            Some(own) => (Weights::trusted(&own.in_bag), Some(Weights::trusted(&own.out_of_bag))),
        }
    }

    /// Gets ready for the stage numbered `stage`: draws its bag, and sets Huber's δ.
    pub fn prepare(&mut self, stage: usize) -> Result<()> {
        if let Some(subsample) = &mut self.subsample {
            let seed = Rng::derive_seed(self.params.seed, stage);
            subsample.draw(self.whole.weights, &mut Rng::new(seed));
        }
        self.scores.update_delta(self.whole.weights)
    }

    /// Grows the trees of the stage that was prepared, and adds them to the scores.
    pub fn step(&mut self, stage: usize, ctx: Context) -> Result<Vec<DecisionTree>> {
        let bag = match &self.subsample {
            None => self.whole,
            Some(subsample) => Bag { weights: Weights::trusted(&subsample.in_bag), ..self.whole },
        };

        // With enough classes each thread takes whole trees, and need not wait for the others.
        let n_scores = self.params.loss.n_scores();
        let is_exact = matches!(self.grower, PreparedGrower::Exact(_));
        let is_small = is_exact && self.work() < MIN_PARALLEL_EXACT_WORK;
        let shares_threads = !is_exact && ctx.threads() >= MIN_THREADS_FOR_FEW_TREES;
        let by_class = is_small || shares_threads || n_scores >= 2 * ctx.threads();
        let outer = if by_class { ctx.for_work(n_scores * self.work()) } else { ctx.serial() };
        let inner = match by_class {
            true if is_small => ctx.serial(),
            true => ctx.shared_by(n_scores),
            false => ctx,
        };
        let for_gradients = if n_scores > 1 { ctx } else { inner };
        let totals = self.scores.derivatives(bag.weights, &mut self.pairs, for_gradients)?;

        let Scores { y, values, delta, .. } = &mut self.scores;
        let fitter = TreeFitter { params: self.params, grower: &self.grower, y, delta: *delta };
        let tasks = self.pairs.chunks_mut(y.len()).zip(values.chunks_mut(1)).enumerate();
        outer.map(tasks, |(index, (pairs, scores))| {
            let mut scratch = lock(&self.scratch).pop().unwrap_or_default();
            memory::resize(&mut scratch.leaves, scores.len(), 0)?;
            let seed = tree_seed(self.params.seed, stage, index);
            let leaves = &mut scratch.leaves;
            let task = TreeTask { pairs, totals: totals[index], bag, seed, leaves };
            let tree =
                fitter.fit(task, scores, &mut scratch.histogram, &mut scratch.targets, inner)?;
            lock(&self.scratch).push(scratch);
            Ok(tree)
        })
    }
}

/// What the trees of one stage share.
struct TreeFitter<'a> {
    params: &'a Params<'a>,
    grower: &'a PreparedGrower<'a>,
    y: &'a [f64],
    delta: f64,
}

impl TreeFitter<'_> {
    /// Grows a tree, sets its leaves by a line search where the loss needs one, and adds it to the
    /// `scores`.
    fn fit(
        &self,
        mut task: TreeTask,
        scores: &mut [f64],
        workspace: &mut Workspace,
        targets: &mut Vec<f64>,
        ctx: Context,
    ) -> Result<DecisionTree> {
        let (mut tree, is_exact) = match self.grower {
            PreparedGrower::Histogram(grower) => (grower.grow(&mut task, workspace, ctx)?, false),
            PreparedGrower::Exact(grower) => (grower.grow(&mut task, targets, ctx)?, true),
        };

        if let Some(rule) = self.residual_rule(is_exact) {
            from_residuals(&mut tree, &task, |row| self.y[row] - scores[row], rule, ctx)?;
            if let Grower::Histogram(own) = &self.params.grower {
                restore_monotonicity(&mut tree, &own.monotonic)?;
            }
        } else if is_exact && !matches!(self.params.loss, Loss::SquaredError) {
            // The K scores of a softmax have K - 1 degrees of freedom (Friedman, 2001).
            let n_scores = self.params.loss.n_scores() as f64;
            let factor = if n_scores > 1.0 { (n_scores - 1.0) / n_scores } else { 1.0 };
            from_newton_step(&mut tree, &task, factor)?;
        }

        let rate = self.params.learning_rate;
        limit_steps(&mut tree, self.params.loss, rate)?;
        let steps = memory::collect(tree.tree().nodes().map(|node| rate * value_of(node)))?;
        let tasks = scores.chunks_mut(ROWS_PER_TASK).zip(task.leaves.chunks(ROWS_PER_TASK));
        ctx.for_work(4 * self.y.len()).for_each(tasks, |(scores, leaves)| {
            for (score, &leaf) in scores.iter_mut().zip(leaves) {
                *score += steps[leaf as usize];
            }
            Ok(())
        })?;
        Ok(tree)
    }

    fn residual_rule(&self, is_exact: bool) -> Option<ResidualRule> {
        let definition = if is_exact { Definition::Lower } else { Definition::Interpolated };
        match self.params.loss {
            Loss::AbsoluteError => Some(ResidualRule::Quantile(0.5, definition)),
            Loss::Quantile(level) => Some(ResidualRule::Quantile(level, definition)),
            Loss::Huber(_) => Some(ResidualRule::Huber(self.delta)),
            _ => None,
        }
    }
}

/// The seed of the tree of one `score` in a `stage`, given that of the fit.
pub(super) fn tree_seed(seed: u64, stage: usize, score: usize) -> u64 {
    Rng::derive_seed(Rng::derive_seed(seed, stage), score)
}

/// As [`hessian_unit`], from the Hessians that a custom loss has at the first `scores`.
fn custom_hessian_unit(scores: &Scores, weights: Weights, ctx: Context) -> Result<f64> {
    let mut pairs = memory::zeros(scores.values.values().len())?;
    let totals = scores.derivatives(weights, &mut pairs, ctx)?;
    let total: f64 = totals.iter().map(|own| own.hessian).sum();
    let allowed = "positive; where the true Hessian is zero, return ones";
    require(total > 0.0, "the sum of the Hessians that the loss returns", allowed, total)?;

    // The log loss has the unit 1, and Hessians of about a tenth of that.
    let usual = if scores.loss.link() == Link::Identity { 1.0 } else { 0.1 };
    let n_rows = weights.positive_rows(scores.y.len()).len();
    Ok((total / n_rows as f64 / usual).min(1.0))
}

/// How far small weights, or small counts under the Poisson loss, scale a row's Hessian down from
/// its usual size. Limits on the Hessians shrink with it, so that units decide nothing.
pub(super) fn hessian_unit(loss: Loss, y: &[f64], weights: Weights) -> f64 {
    if weights.as_slice().is_none() && !matches!(loss, Loss::Poisson) {
        return 1.0;
    }
    let rows = (0..y.len()).filter(|&row| weights.get(row) > 0.0);
    let size = |row: usize| weights.get(row) * if let Loss::Poisson = loss { y[row] } else { 1.0 };
    (rows.clone().map(size).sum::<f64>() / rows.count() as f64).min(1.0)
}
