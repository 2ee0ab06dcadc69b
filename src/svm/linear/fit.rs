//! From labels to the problems that the solvers take, and from their solutions to a model.

use super::binary::BinaryProblem;
use super::crammer_singer::{self, MulticlassProblem};
use super::model::{Model, Solution};
use super::params::{Objective, Params};
use crate::data::Weights;
use crate::error::{check_overflow, require_size};
use crate::linalg::design::Design;
use crate::rng::Rng;
use crate::svm::classes::count_classes;
use crate::{Context, Data, Matrix, Result, memory};

/// A machine is taken to cost so many passes over the data, in choosing the number of threads.
const TYPICAL_PASSES: usize = 32;

/// Fits a classifier of the classes that `labels` numbers from zero.
///
/// # Errors
///
/// Fails if a parameter is out of range, the lengths disagree, `x` has a value that is not finite,
/// a weight is negative, or there are fewer than two classes. Not converging is no error: see
/// [`Model::converged`].
pub fn fit(
    x: Data,
    labels: &[u32],
    sample_weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    params.check()?;
    require_size("the length of y", labels.len(), x.n_rows())?;
    x.check_finite("X", ctx)?;
    let sample_weights = Weights::new(sample_weights, x.n_rows())?;
    let n_classes = count_classes(labels)?;
    let class_weights = Weights::new(params.class_weights.as_deref(), n_classes)?;

    let n_features = x.n_cols();
    let n_machines = if n_classes == 2 { 1 } else { n_classes };
    let advice = "Use fewer classes or features.";
    let mut weights = Matrix::zeros(n_machines, n_features, "coef_", advice)?;

    // Of two classes, Crammer and Singer's weights are opposite, and their difference is the
    // solution of the hinge loss at twice the C.
    let mut params = params.clone();
    if params.objective == Objective::CrammerSinger && n_classes == 2 {
        params.objective = Objective::Hinge;
        params.c *= 2.0;
    }

    let design = Design::uncentered(x, params.intercept_scaling);
    let data = TrainingSet { design, labels, n_classes, sample_weights, class_weights };
    let solutions = if params.objective == Objective::CrammerSinger {
        let costs = &data.costs(params.c, |_| true)?;
        crammer_singer::solve(MulticlassProblem { design, labels, n_classes, costs }, &params, ctx)?
    } else {
        data.one_vs_rest(n_machines, &params, ctx)?
    };

    let mut intercepts = Vec::new();
    for (row, solution) in weights.chunks_mut(1).zip(&solutions) {
        check_overflow("A coefficient", &solution.weights)?;
        row.copy_from_slice(&solution.weights[..n_features]);
        intercepts.push(params.intercept_scaling * solution.weights[n_features]);
    }
    let n_iter = solutions.iter().map(|solution| solution.n_iter).max().unwrap_or(0);
    let converged = solutions.iter().all(|solution| solution.converged);
    Ok(Model { coefficients: weights, intercepts, n_iter, converged })
}

struct TrainingSet<'a> {
    design: Design<'a>,
    labels: &'a [u32],
    n_classes: usize,
    sample_weights: Weights<'a>,
    class_weights: Weights<'a>,
}

impl TrainingSet<'_> {
    /// Each row's C. Its class's weight counts only if that class `is_weighted`.
    fn costs(&self, c: f64, is_weighted: impl Fn(u32) -> bool) -> Result<Vec<f64>> {
        memory::collect(self.labels.iter().enumerate().map(|(row, &label)| {
            let class_weight =
                if is_weighted(label) { self.class_weights.get(label as usize) } else { 1.0 };
            c * self.sample_weights.get(row) * class_weight
        }))
    }

    /// Trains each of the last `n_machines` classes against the rest.
    fn one_vs_rest(
        &self,
        n_machines: usize,
        params: &Params,
        ctx: Context,
    ) -> Result<Vec<Solution>> {
        let Self { design, labels, n_classes, .. } = *self;
        let within_machine = if n_machines >= ctx.threads() { ctx.serial() } else { ctx };
        let across_machines =
            ctx.for_work(TYPICAL_PASSES * design.x.n_rows() * design.x.row_cost());

        across_machines.map((n_classes - n_machines) as u32..n_classes as u32, |class| {
            let sign = |&label: &u32| if label == class { 1.0 } else { -1.0 };
            let signs = &memory::collect(labels.iter().map(sign))?;
            let costs = &self.costs(params.c, |label| n_classes == 2 || label == class)?;
            let rng = &mut Rng::stream(params.seed, class as usize);

            let solution =
                BinaryProblem { design, signs, costs }.solve(params, rng, within_machine);
            ctx.report_progress(1.0 / n_machines as f64);
            solution
        })
    }
}
