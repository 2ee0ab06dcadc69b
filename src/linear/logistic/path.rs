//! The fits to one set of rows under many strengths of the penalty.
//!
//! A path runs from the strongest penalty to the weakest, and each fit starts from the one before
//! (Friedman, Hastie and Tibshirani, 2010). The paths of similar rows run nearly parallel, so given
//! one as a *guide*, a fit first moves as the guide did. Either way it is Newton's method that ends
//! each fit, by its usual test, and the cost is a few of its steps.

use super::fit::can_use_f32;
use super::fold_losses::FoldLosses;
use super::local::LocalLoss;
use super::lockstep;
use super::loss::LogisticLoss;
use super::model::{Model, Solution};
use super::newton;
use super::parametrization::{Parametrization, check_classes};
use super::params::Params;
use crate::data::{Weights, origin};
use crate::linalg::design::Design;
use crate::optim::penalty::Penalty;
use crate::simd::vector::add_scaled;
use crate::{Context, Data, Result, memory};

/// About how many passes over X a fit takes: three Newton steps of five.
const PASSES_PER_FIT: usize = 15;

/// Lockstep was twice as fast as separate fits at 300 dense columns, and about as fast at 1,000.
const MAX_LOCKSTEP_WIDTH: usize = 512;

/// Two folds leave so many lanes idle that separate fits were faster.
const MIN_LOCKSTEP_FOLDS: usize = 3;

/// What the paths of all folds have in common.
pub(super) struct PathProblem<'a> {
    x: Data<'a>,
    labels: &'a [u32],
    parametrization: Parametrization,
    /// The settings of each fit, with its index among the strengths. The strongest is first.
    steps: Vec<(usize, Params)>,
}

pub(super) struct Path {
    /// In the order of the strengths that were given.
    pub models: Vec<Model>,
    /// The weights of the design, in the order of the fits.
    pub weights: Vec<Vec<f64>>,
}

impl<'a> PathProblem<'a> {
    /// Each of the `strengths` multiplies the penalties of the `params`. A row that has no weight
    /// in `all_weights` may have none in a fold.
    pub fn new(
        x: Data<'a>,
        labels: &'a [u32],
        all_weights: Weights,
        strengths: &[f64],
        params: &Params,
    ) -> Result<Self> {
        let class_totals = all_weights.class_totals(labels, x.n_rows(), None)?;
        check_classes(&class_totals)?;
        let find_origin = || origin::of(x, all_weights);
        let parametrization =
            Parametrization::new(x.n_cols(), class_totals.len(), find_origin, params)?;

        let scaled = |strength: &f64| Params {
            l1: strength * params.l1,
            l2: strength * params.l2,
            warm_start: None,
            ..*params
        };
        let mut steps = memory::collect(strengths.iter().map(scaled).enumerate())?;
        steps.iter().try_for_each(|(_, params)| params.check())?;
        steps.sort_by(|a, b| strengths[b.0].total_cmp(&strengths[a.0]));
        Ok(Self { x, labels, parametrization, steps })
    }

    /// The work of one pass over X.
    pub fn pass_work(&self) -> usize {
        self.parametrization.design(self.x).pass_work(self.parametrization.n_outputs)
    }

    /// Roughly the work of one path.
    pub fn work(&self) -> usize {
        self.pass_work().saturating_mul(PASSES_PER_FIT * self.steps.len())
    }

    fn penalty(&self, params: &Params) -> Penalty {
        Penalty { l1: params.l1, l2: params.l2, ..self.parametrization.penalty }
    }

    /// Whether the paths of `n_folds` are best fitted in [`lockstep`].
    pub fn suits_lockstep(&self, n_folds: usize) -> bool {
        let design = self.parametrization.design(self.x);
        self.parametrization.n_outputs == 1
            && n_folds >= MIN_LOCKSTEP_FOLDS
            && design.suits_dense_hessian()
            && design.width() <= MAX_LOCKSTEP_WIDTH
            && !self.steps.is_empty()
            && self.steps.iter().all(|(_, params)| params.l1 == 0.0 && params.l2 > 0.0)
    }

    /// The first solutions, and usually all, of the path under the sample weights of each fold.
    pub fn fit_in_lockstep(&self, folds: &[Weights], ctx: Context) -> Result<Vec<Vec<Solution>>> {
        let Self { x, labels, parametrization, steps } = self;
        let params = &steps[0].1;
        let starts = memory::try_collect(folds.iter().map(|weights| {
            let class_totals = weights.class_totals(labels, x.n_rows(), None)?;
            check_classes(&class_totals)?;
            parametrization.null_weights(&class_totals, params)
        }))?;
        let penalties = memory::collect(steps.iter().map(|(_, params)| self.penalty(params)))?;
        let mut losses = FoldLosses::new(parametrization.design(*x), labels, folds, ctx)?;
        lockstep::solve_paths(&mut losses, starts, &penalties, params, ctx)
    }

    /// The path under these `sample_weights`, whose first solutions may be `known`. The `guide` is
    /// the weights of another path.
    pub fn fit(
        &self,
        sample_weights: Weights,
        known: Vec<Solution>,
        guide: Option<&[Vec<f64>]>,
        ctx: Context,
    ) -> Result<Path> {
        let Self { x, labels, parametrization, steps } = self;
        let class_totals = sample_weights.class_totals(labels, x.n_rows(), None)?;
        check_classes(&class_totals)?;
        let use_f32 = steps.iter().all(|(_, params)| can_use_f32(*x, params));
        let design = Design { use_f32, ..parametrization.design(*x) };
        let mut loss =
            LocalLoss::new(design, labels, sample_weights, parametrization.n_outputs, ctx)?;

        let fit_ctx = ctx.subtask(1.0 / steps.len() as f64);
        let mut models = Vec::new();
        let mut weights: Vec<Vec<f64>> = Vec::new();
        let mut last_loss = None;
        for (solution, (index, _)) in known.into_iter().zip(steps) {
            memory::push(&mut weights, memory::copy(&solution.weights)?)?;
            memory::push(&mut models, (index, parametrization.model(solution, &class_totals)?))?;
        }
        for (step, (index, params)) in steps.iter().enumerate().skip(weights.len()) {
            let penalty = self.penalty(params);
            let mut start = match weights.last() {
                Some(last) => memory::copy(last)?,
                None => parametrization.initial_weights(&mut loss, &class_totals, params)?,
            };

            // A guide that holds out an outlier may lead far astray, so its move is tested.
            if let (Some(guide), Some(last_loss)) = (guide, last_loss) {
                let mut moved = memory::copy(&start)?;
                add_scaled(&mut moved, -1.0, &guide[step - 1]);
                add_scaled(&mut moved, 1.0, &guide[step]);
                let objective = loss.move_to(&moved)? + penalty.value(&moved);
                if objective < last_loss + penalty.value(&start) {
                    start = moved;
                }
            }

            let solution = newton::solve(&mut loss, start, penalty, params, fit_ctx)?;
            last_loss =
                solution.loss_curve.last().map(|last| last - penalty.value(&solution.weights));
            memory::push(&mut weights, memory::copy(&solution.weights)?)?;
            memory::push(&mut models, (index, parametrization.model(solution, &class_totals)?))?;
        }
        models.sort_by_key(|&(index, _)| index);
        Ok(Path { models: memory::collect(models.into_iter().map(|(_, model)| model))?, weights })
    }
}
