//! Mini-batch K-means (Sculley, 2010), for the Euclidean metric.
//!
//! Each centre is the running mean of every row that has been assigned to it, over small random
//! batches. A step costs O(batch k d) whatever the size of the data, for an inertia somewhat above
//! that of Lloyd's algorithm. The defaults, the reassignment of light centres and the stopping
//! rules follow scikit-learn.
//!
//! ```
//! use mlrs::cluster::kmeans::minibatch::{self, Params};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let ctx = Context::default();
//! let x = Data::from(MatrixView::new(&[0.0, 2.0, 100.0, 102.0], 4, 1)?);
//! let labels = minibatch::fit(x, None, &Params::new(2), ctx)?.predict(x, ctx)?;
//! assert!(labels[0] == labels[1] && labels[1] != labels[2]);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::batch_step::{Counters, step};
use super::narrowed::Narrowed;
use super::problem::{Problem, round_centers};
use super::running_means::{RunningMeans, SparseMeans};
use super::{params, predict, seeding};
use crate::data::{Moments, RowSampler, Weights};
use crate::error::{require, require_size};
use crate::rng::Rng;
use crate::{Context, Data, Float, Matrix, Metric, OwnedData, Result};

/// Sparse batches get sparse centres once dense ones would have this many times their values. It is
/// a heuristic.
const WIDE_CENTERS: usize = 16;

/// The parameters of [`fit`] and [`State`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// As for full K-means, but `max_iter` counts passes over the data (100 by default), a `tol`
    /// of zero (the default) turns that test off, only the best of the initial centres are run,
    /// and the metric must be Euclidean.
    pub kmeans: params::Params,
    /// The number of rows in a batch, at least 1. The default is 1024.
    pub batch_size: usize,
    /// The number of rows that are drawn to choose initial centres from, and again to compare them
    /// on. It is at least 1, and by default three times the larger of 1024 and `n_clusters`.
    pub init_size: usize,
    /// Stop after this many consecutive batches that do not lower the smoothed inertia. The
    /// default is 10.
    pub max_no_improvement: Option<usize>,
    /// A centre whose weight is below this fraction of the largest is moved to a random row. It is
    /// at least 0, and the default is 0.01.
    pub reassignment_ratio: f64,
}

impl Default for Params {
    /// scikit-learn's defaults.
    fn default() -> Self {
        Self::new(params::Params::default().n_clusters)
    }
}

impl Params {
    /// The defaults, with `n_clusters` centres.
    pub fn new(n_clusters: usize) -> Self {
        let batch_size = 1024;
        Self {
            kmeans: params::Params { max_iter: 100, tol: 0.0, ..params::Params::new(n_clusters) },
            batch_size,
            init_size: n_clusters.max(batch_size).saturating_mul(3),
            max_no_improvement: Some(10),
            reassignment_ratio: 0.01,
        }
    }

    fn check(&self) -> Result<()> {
        let ratio = self.reassignment_ratio;
        self.kmeans.check_euclidean()?;
        require(self.batch_size > 0, "batch_size", "at least 1", self.batch_size)?;
        require(self.init_size > 0, "init_size", "at least 1", self.init_size)?;
        require(ratio >= 0.0, "reassignment_ratio", "at least 0", ratio)
    }
}

/// The centres, and all else that one batch hands on to the next.
#[derive(Debug, Clone, PartialEq)]
pub struct State {
    /// One centre in each row.
    pub centers: Matrix<f64>,
    /// The total weight of the rows in each centre's running mean.
    pub weights: Vec<f64>,
    /// The number of batches so far.
    pub n_steps: usize,
    /// The number of rows seen since light centres were last reassigned.
    pub since_reassignment: usize,
}

/// The outcome of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The centres, and what [`State::partial_fit`] needs to continue from them.
    pub state: State,
    /// The inertia of the whole data, estimated from the last batches.
    pub inertia: f64,
    /// The number of passes over the data, rounded up.
    pub n_iter: usize,
    /// Whether a stopping rule ended the fit before `max_iter` did.
    pub converged: bool,
}

impl Model {
    /// See [`State::predict`].
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        self.state.predict(x, ctx)
    }

    /// See [`State::transform`].
    pub fn transform<T: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        self.state.transform(x, ctx)
    }
}

/// Clusters `x` from batches that are drawn by weight.
///
/// # Errors
///
/// Fails if a parameter is outside the range that [`Params`] gives; if `x` is not finite, or so
/// large or small that its squares overflow or vanish; or if the weights are negative, not finite
/// or all zero.
pub fn fit(x: Data, weights: Option<&[f64]>, params: &Params, ctx: Context) -> Result<Model> {
    params.check()?;
    params.kmeans.check(x.n_rows(), x.n_cols())?;
    let Some(narrowed) = Narrowed::new(x, &params.kmeans, ctx)? else {
        return fit_all_columns(x, weights, params, ctx);
    };
    let params = Params { kmeans: narrowed.params.clone(), ..*params };
    let mut model = fit_all_columns(narrowed.x.view(), weights, &params, ctx)?;
    model.state.centers = narrowed.widen(&model.state.centers, ctx)?;
    Ok(model)
}

fn fit_all_columns(
    x: Data,
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    let mut state = State::new(x, weights, params, ctx)?;
    let n = x.n_rows();
    let weights = Weights::new(weights, n)?;
    let tolerance = match params.kmeans.tol {
        0.0 => None,
        tol => Some(tol * Moments::of(x, weights, ctx)?.mean_variance()),
    };
    let batch_size = params.batch_size.min(n);
    let k = params.kmeans.n_clusters;
    let State { centers, weights: center_weights, n_steps, since_reassignment } = &mut state;
    let counters = Counters { weights: center_weights, n_steps, since_reassignment };
    let problem = Problem::euclidean(x, weights);

    let batch_values = batch_size * x.row_cost();
    let is_wide = x.is_sparse() && k * x.n_cols() > WIDE_CENTERS * batch_values;
    let (mean_cost, converged) = ctx.for_short_loops(batch_values * k, |ctx| {
        if !is_wide {
            return run(problem, params, tolerance, centers, counters, ctx);
        }
        let mut means = SparseMeans::new(centers, ctx)?;
        let outcome = run(problem, params, tolerance, &mut means, counters, ctx)?;
        means.current.write_dense(centers, ctx)?;
        Ok(outcome)
    })?;

    round_centers(state.centers.values_mut(), x.is_f32());
    let inertia = mean_cost * weights.total(n);
    let n_iter = (state.n_steps * batch_size).div_ceil(n);
    Ok(Model { state, inertia, n_iter, converged })
}

/// Takes steps until a stopping rule or `max_iter` ends them. Returns the smoothed mean cost of a
/// row, and whether it was a stopping rule.
fn run(
    problem: Problem,
    params: &Params,
    tolerance: Option<f64>,
    means: &mut dyn RunningMeans,
    mut counters: Counters,
    ctx: Context,
) -> Result<(f64, bool)> {
    let n = problem.x.n_rows();
    let batch_size = params.batch_size.min(n);
    let max_steps = params.kmeans.max_iter.saturating_mul(n) / batch_size;
    let sampler = RowSampler::new(n, problem.weights);
    let mut rng = Rng::stream(params.kmeans.seed, 0);
    let mut smoothed = SmoothedCost::new(batch_size, n);
    while *counters.n_steps < max_steps {
        let batch = problem.x.copy_rows(&sampler.draw_many(batch_size, &mut rng))?;
        let ratio = params.reassignment_ratio;
        let outcome = step(means, &mut counters, unweighted(&batch), ratio, &mut rng, ctx)?;
        smoothed.record(outcome.inertia / batch_size as f64, *counters.n_steps);
        ctx.report_progress(1.0 / max_steps as f64);

        let is_within_tolerance = tolerance.is_some_and(|limit| outcome.squared_shift <= limit);
        let has_stalled =
            params.max_no_improvement.is_some_and(|max| smoothed.steps_since_min >= max);
        if *counters.n_steps > 1 && (is_within_tolerance || has_stalled) {
            return Ok((smoothed.average, true));
        }
    }
    Ok((smoothed.average, false))
}

/// Rows that were drawn by weight count equally.
fn unweighted(drawn: &OwnedData) -> Problem<'_> {
    Problem::euclidean(drawn.view(), Weights::UNIT)
}

/// An exponentially weighted average of the batches' mean costs, and its record low.
struct SmoothedCost {
    /// The weight of the newest batch, chosen so that the average spans about one pass.
    smoothing: f64,
    average: f64,
    min: f64,
    steps_since_min: usize,
}

impl SmoothedCost {
    fn new(batch_size: usize, n_rows: usize) -> Self {
        let smoothing = (2.0 * batch_size as f64 / (n_rows + 1) as f64).min(1.0);
        Self { smoothing, average: 0.0, min: f64::INFINITY, steps_since_min: 0 }
    }

    /// Takes in the mean cost of batch number `step`, counted from 1. The first batch's cost is
    /// that of the initial centres, which would mislead, so the average starts again at the second.
    fn record(&mut self, mean_cost: f64, step: usize) {
        let weight = if step <= 2 { 1.0 } else { self.smoothing };
        self.average += (mean_cost - self.average) * weight;
        if step == 1 {
            return;
        }
        if self.average < self.min {
            self.min = self.average;
            self.steps_since_min = 0;
        } else {
            self.steps_since_min += 1;
        }
    }
}

impl State {
    /// The state before any step: the best of the initial centres that `params` asks for, compared
    /// on a sample of `x`. It fails as [`fit`] does.
    pub fn new(x: Data, weights: Option<&[f64]>, params: &Params, ctx: Context) -> Result<Self> {
        params.check()?;
        params.kmeans.check(x.n_rows(), x.n_cols())?;
        x.check_finite("X", ctx)?;
        x.check_underflow()?;
        let all_rows = Problem::euclidean(x, Weights::new(weights, x.n_rows())?);

        // A sample is `None` if it would be no smaller than the data.
        let sampler = RowSampler::new(x.n_rows(), all_rows.weights);
        let draw_sample = |rng: &mut Rng| {
            (params.init_size < x.n_rows())
                .then(|| x.copy_rows(&sampler.draw_many(params.init_size, rng)))
                .transpose()
        };
        let mut rng = Rng::new(params.kmeans.seed);
        let validation_sample = draw_sample(&mut rng)?;
        let validation = validation_sample.as_ref().map_or(all_rows, unweighted);

        let k = params.kmeans.n_clusters;
        let n_init = params.kmeans.init.n_init();
        let mut best: Option<(Matrix<f64>, f64)> = None;
        for run_index in 0..n_init {
            let sample = draw_sample(&mut rng)?;
            let problem = sample.as_ref().map_or(all_rows, unweighted);
            let centers = seeding::initial_centers(
                problem,
                None,
                &params.kmeans,
                run_index,
                &mut rng,
                ctx.subtask(0.0),
            )?;

            // A single start has no rival to be compared with.
            let inertia = if n_init > 1 {
                predict::assign(validation, centers.view().into(), ctx)?.1
            } else {
                0.0
            };
            if best.as_ref().is_none_or(|&(_, best_inertia)| inertia < best_inertia) {
                best = Some((centers, inertia));
            }
        }
        let (centers, _) = best.expect("there is at least one start");
        Ok(Self { centers, weights: vec![0.0; k], n_steps: 0, since_reassignment: 0 })
    }

    /// Takes one step, with all of `x` as the batch.
    ///
    /// Fails if the parameters or weights are out of range, if `x` is not finite or has the wrong
    /// number of columns, or if the fields of the state are inconsistent.
    pub fn partial_fit(
        &mut self,
        x: Data,
        weights: Option<&[f64]>,
        params: &Params,
        ctx: Context,
    ) -> Result<()> {
        params.check()?;
        require_size("the number of centre weights", self.weights.len(), self.centers.n_rows())?;
        for &weight in &self.weights {
            let is_valid = weight.is_finite() && weight >= 0.0;
            require(is_valid, "the weight of a centre", "finite and at least 0", weight)?;
        }
        predict::check_queries(x, self.centers.view().into(), Metric::Euclidean)?;

        let batch = Problem::euclidean(x, Weights::new(weights, x.n_rows())?);
        let mut rng = Rng::stream(params.kmeans.seed, self.n_steps);
        let Self { centers, weights, n_steps, since_reassignment } = self;
        let mut counters = Counters { weights, n_steps, since_reassignment };
        step(centers, &mut counters, batch, params.reassignment_ratio, &mut rng, ctx)?;
        Ok(())
    }

    /// The index of each row's nearest centre, and on a tie the lowest. Fails if `x` is empty, is
    /// not finite or has the wrong number of columns.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        predict::labels(x, self.centers.view().into(), Metric::Euclidean, ctx)
    }

    /// The distance from each row to each centre. It fails as [`State::predict`] does.
    pub fn transform<T: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        predict::distances(x, self.centers.view().into(), Metric::Euclidean, ctx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing::{first_rows, naive_labels, naive_means};
    use crate::testing::{Hazard, assert_close, layouts, table, weights};

    fn state_at(centers: Matrix<f64>, weight: f64) -> State {
        let weights = vec![weight; centers.n_rows()];
        State { centers, weights, n_steps: 0, since_reassignment: 0 }
    }

    #[test]
    fn the_first_step_moves_each_center_to_the_mean_of_its_rows() {
        let x = table(Hazard::None, 61, 11, 1);
        let weights = weights(61, 2);
        let start = first_rows(&x, 3);
        let expected = naive_means(&x, &weights, &naive_labels(&x, &start), 3);
        let params = Params { reassignment_ratio: 0.0, ..Params::new(3) };

        for data in layouts(&x) {
            let mut state = state_at(start.clone(), 0.0);
            state.partial_fit(data.view(), Some(&weights), &params, Context::default()).unwrap();
            assert_close(state.centers.values(), expected.values(), 1e-13);
        }
    }

    #[test]
    fn a_state_with_invalid_weights_is_refused() {
        let x = table(Hazard::None, 9, 2, 1);
        for weight in [-1.0, f64::NAN, f64::INFINITY] {
            let mut state = state_at(first_rows(&x, 2), weight);
            let ctx = Context::default();
            assert!(state.partial_fit(x.view().into(), None, &Params::new(2), ctx).is_err());
        }
    }
}
