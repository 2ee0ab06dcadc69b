//! A K-means fit of rows in memory: seeding and Lloyd's algorithm, for each restart.

use super::assign::Strategy;
use super::lloyd::{self, Run, StoppingRule};
use super::local::LocalClustering;
use super::model::Model;
use super::narrowed::Narrowed;
use super::params::Params;
use super::problem::Problem;
use super::seeding;
use super::sparse::columns::CenterColumns;
use super::sparse::means::WeightedColumns;
use super::sparse::search::SparseSearch;
use super::wide::WideClustering;
use crate::data::{Moments, Weights};
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::{Context, Data, Metric, Result};

/// With fewer values than this in the data and the centres, an iteration is too short to divide
/// well among threads, and the restarts run in parallel. Threads that have no restart left then
/// help with the iterations of the others. It is a heuristic, which also bounds the memory of a run.
const SMALL_DATA: usize = 1 << 22;

/// How many parallel restarts are queued for each thread. More balance the threads better, and
/// keep more sets of labels in memory.
const RUNS_PER_THREAD: usize = 4;

/// A guess at the iterations of a run, used only to choose a number of threads.
const TYPICAL_ITERATIONS: usize = 20;

/// The fraction of a run that the progress report attributes to seeding.
const SEEDING_FRACTION: f64 = 0.25;

/// How the runs of a fit take their steps, and what they share for that.
enum Method {
    Local(Strategy),
    Wide(WeightedColumns),
}

/// Clusters the rows of `x`. A row of weight zero gets a label, and has no other effect.
///
/// # Errors
///
/// Fails if a parameter is outside the range that [`Params`] gives; if `x` is not finite, or so
/// large or small that its squares overflow or vanish; if the weights are negative, not finite or
/// all zero; or under the cosine metric, if a row is all zeros. A run that does not converge is
/// no error: see [`Model::converged`].
pub fn fit(x: Data, weights: Option<&[f64]>, params: &Params, ctx: Context) -> Result<Model> {
    params.check(x.n_rows(), x.n_cols())?;
    let Some(narrowed) = Narrowed::new(x, params, ctx)? else {
        return best_run(x, weights, params, ctx);
    };
    let model = best_run(narrowed.x.view(), weights, &narrowed.params, ctx)?;
    Ok(Model { centers: narrowed.widen(&model.centers, ctx)?, ..model })
}

/// Makes every restart, and returns the first of lowest inertia.
fn best_run(x: Data, weights: Option<&[f64]>, params: &Params, ctx: Context) -> Result<Model> {
    let problem = Problem { x, weights: Weights::new(weights, x.n_rows())?, metric: params.metric };
    let moments = Moments::of(x, problem.weights, ctx)?;
    let variance = if params.metric == Metric::Cosine {
        x.check_no_zero_rows("X")?;
        1.0 / x.n_cols() as f64
    } else {
        moments.mean_variance()
    };
    let stopping = StoppingRule::new(params, variance);
    drop(moments);
    let method = match WideClustering::suits(problem, params.n_clusters) {
        true => Method::Wide(WeightedColumns::new(problem, ctx)?),
        false => Method::Local(Strategy::choose(problem, params.n_clusters, ctx)?),
    };

    let n_init = params.init.n_init();
    let n_values = x.n_rows() * x.row_cost();
    let is_small = n_values + params.n_clusters * x.n_cols() < SMALL_DATA;
    let parallel_runs = if is_small { RUNS_PER_THREAD * ctx.threads() } else { 1 };
    let mut best: Option<Model> = None;
    for batch in chunks(n_init, parallel_runs) {
        let inner = ctx.subtask(1.0 / n_init as f64);
        let outer = ctx.for_work(TYPICAL_ITERATIONS * batch.len() * n_values * params.n_clusters);
        let run = |run_index| single_run(problem, params, &method, stopping, run_index, inner);
        for model in outer.map(batch, run)? {
            if best.as_ref().is_none_or(|best| model.inertia < best.inertia) {
                best = Some(model);
            }
        }
    }
    Ok(best.expect("there is at least one run"))
}

/// Chooses the initial centres of one restart, and runs Lloyd's algorithm from them.
fn single_run(
    problem: Problem,
    params: &Params,
    method: &Method,
    stopping: StoppingRule,
    run_index: usize,
    ctx: Context,
) -> Result<Model> {
    let Problem { x, metric, .. } = problem;
    let k = params.n_clusters;
    let strategy = if let Method::Local(strategy) = method { Some(strategy) } else { None };
    let mut rng = Rng::stream(params.seed, run_index);
    ctx.for_short_loops(problem.pass_work(), |ctx| {
        let for_seeding = ctx.subtask(SEEDING_FRACTION);
        let mut centers =
            seeding::initial_centers(problem, strategy, params, run_index, &mut rng, for_seeding)?;

        let ctx = ctx.subtask(1.0 - SEEDING_FRACTION);
        match method {
            Method::Local(strategy) => {
                let mut clustering = LocalClustering::new(problem, strategy, k)?;
                let Run { centers, inertia, n_iter, converged } =
                    lloyd::run(&mut clustering, centers, stopping, ctx)?;
                let labels = clustering.into_labels();
                Ok(Model { centers, metric, labels, inertia, n_iter, converged })
            }
            Method::Wide(columns) => {
                let start = CenterColumns::new(centers.view().into(), ctx)?;
                let start = SparseSearch::of_columns(x, start, metric)?;
                let mut clustering = WideClustering::new(problem, columns, k)?;
                let Run { centers: last, inertia, n_iter, converged } =
                    lloyd::run(&mut clustering, start, stopping, ctx)?;
                last.columns().write_dense(&mut centers, ctx)?;
                let labels = clustering.into_labels();
                Ok(Model { centers, metric, labels, inertia, n_iter, converged })
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::params::Init;
    use crate::cluster::kmeans::testing::{first_rows, naive_lloyd, sparse_table};
    use crate::testing::{Hazard, assert_close, layouts, table, weights};

    #[test]
    fn takes_the_steps_of_a_naive_lloyd() {
        // These choose the f32 filter alone, the i16 filter before it, and then Elkan's method or
        // sparse centres.
        let narrow = |d| table(Hazard::None, 90, d, 1);
        for x in [narrow(3), narrow(11), sparse_table(Hazard::None, 90, 600)] {
            let weights = weights(90, 2);
            let start = first_rows(&x, 4);
            let (centers, labels) = naive_lloyd(&x, &weights, start.clone());
            let params = Params { init: Init::Given(vec![start]), tol: 0.0, ..Params::new(4) };

            for data in layouts(&x) {
                let ctx = Context::default();
                let model = fit(data.view(), Some(&weights), &params, ctx).unwrap();
                assert!(model.converged);
                assert_eq!(model.labels, labels);
                assert_close(model.centers.values(), centers.values(), 1e-6);
                assert_eq!(model.predict(data.view(), ctx).unwrap(), labels);
                assert_eq!(model.score(data.view(), Some(&weights), ctx).unwrap(), -model.inertia);
            }
        }
    }
}
