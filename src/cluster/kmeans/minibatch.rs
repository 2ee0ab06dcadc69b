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

use super::problem::{Problem, round_centers, zero_centers};
use super::{cost, params, predict, search, seeding};
use crate::data::{Moments, RowSampler, Weights, typed};
use crate::error::{require, require_size};
use crate::rng::Rng;
use crate::simd::{vector, vectorized};
use crate::{Context, Data, Float, Matrix, Metric, OwnedData, Result, Rows};

/// Light centres are reassigned whenever this many rows for each cluster have been seen.
const ROWS_PER_CLUSTER_BETWEEN_REASSIGNMENTS: usize = 10;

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
    let mut state = State::new(x, weights, params, ctx)?;
    let n = x.n_rows();
    let weights = Weights::new(weights, n)?;
    let tolerance = match params.kmeans.tol {
        0.0 => None,
        tol => Some(tol * Moments::of(x, weights, ctx)?.mean_variance()),
    };
    let batch_size = params.batch_size.min(n);
    let max_steps = params.kmeans.max_iter.saturating_mul(n) / batch_size;

    let sampler = RowSampler::new(n, weights);
    let mut rng = Rng::stream(params.kmeans.seed, 0);
    let mut smoothed = SmoothedCost::new(batch_size, n);
    let mut converged = false;
    while state.n_steps < max_steps && !converged {
        let batch = x.copy_rows(&sampler.draw_many(batch_size, &mut rng))?;
        let previous_centers = tolerance.map(|_| state.centers.clone());
        let batch_inertia = state.step(unweighted(&batch), params, &mut rng, ctx)?;
        smoothed.record(batch_inertia / batch_size as f64, state.n_steps);
        ctx.report_progress(1.0 / max_steps as f64);

        if state.n_steps > 1 {
            let is_within_tolerance =
                previous_centers.zip(tolerance).is_some_and(|(previous, tolerance)| {
                    squared_distance(previous.values(), state.centers.values()) <= tolerance
                });
            let has_stalled =
                params.max_no_improvement.is_some_and(|max| smoothed.steps_since_min >= max);
            converged = is_within_tolerance || has_stalled;
        }
    }

    round_centers(state.centers.values_mut(), x.is_f32());
    let inertia = smoothed.average * weights.total(n);
    let n_iter = (state.n_steps * batch_size).div_ceil(n);
    Ok(Model { state, inertia, n_iter, converged })
}

fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(simd => vector::squared_distance(simd, a, b))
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
        let mut best_centers = zero_centers(k, x.n_cols())?;
        let mut best_inertia = f64::INFINITY;
        for run_index in 0..params.kmeans.init.n_init() {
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

            let labels = search::labels(validation.x, centers.view(), validation.metric, ctx)?;
            let inertia = cost::inertia(validation, centers.view(), &labels, ctx)?;
            if run_index == 0 || inertia < best_inertia {
                best_centers = centers;
                best_inertia = inertia;
            }
        }
        Ok(Self { centers: best_centers, weights: vec![0.0; k], n_steps: 0, since_reassignment: 0 })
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
        predict::check_queries(x, self.centers.view(), Metric::Euclidean, ctx)?;

        let batch = Problem::euclidean(x, Weights::new(weights, x.n_rows())?);
        let mut rng = Rng::stream(params.kmeans.seed, self.n_steps);
        self.step(batch, params, &mut rng, ctx)?;
        Ok(())
    }

    /// The index of each row's nearest centre, and on a tie the lowest. Fails if `x` is empty, is
    /// not finite or has the wrong number of columns.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        predict::labels(x, self.centers.view(), Metric::Euclidean, ctx)
    }

    /// The distance from each row to each centre. It fails as [`State::predict`] does.
    pub fn transform<T: Float>(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        predict::distances(x, self.centers.view(), Metric::Euclidean, ctx)
    }

    /// Moves the centres towards a batch, and returns the batch's inertia before the move.
    fn step(
        &mut self,
        batch: Problem,
        params: &Params,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<f64> {
        let k = self.centers.n_rows();
        let labels = search::labels(batch.x, self.centers.view(), batch.metric, ctx)?;
        let inertia = cost::inertia(batch, self.centers.view(), &labels, ctx)?;

        self.n_steps = self.n_steps.saturating_add(1);
        self.since_reassignment = self.since_reassignment.saturating_add(labels.len());
        let is_reassignment_due = self.weights.contains(&0.0)
            || self.since_reassignment >= ROWS_PER_CLUSTER_BETWEEN_REASSIGNMENTS * k;

        self.update_running_means(batch, &labels)?;
        if is_reassignment_due {
            self.since_reassignment = 0;
            self.reassign_light_centers(batch, params.reassignment_ratio, rng);
        }
        Ok(inertia)
    }

    fn update_running_means(&mut self, batch: Problem, labels: &[u32]) -> Result<()> {
        let k = self.centers.n_rows();
        let mut totals =
            BatchTotals { sums: zero_centers(k, self.centers.n_cols())?, weights: vec![0.0; k] };
        typed!(batch.x, rows => vectorized!(_simd => totals.add_rows(rows, batch.weights, labels)));

        for j in (0..k).filter(|&j| totals.weights[j] > 0.0) {
            let batch_weight = totals.weights[j];
            self.weights[j] += batch_weight;
            for (center, sum) in self.centers.row_mut(j).iter_mut().zip(totals.sums.row(j)) {
                *center += (sum - batch_weight * *center) / self.weights[j];
            }
        }
        Ok(())
    }

    /// Moves the centres whose weight is below `ratio` times the largest to random rows of the
    /// batch: the lightest first, and no more than half a batch of them.
    fn reassign_light_centers(&mut self, batch: Problem, ratio: f64, rng: &mut Rng) {
        let k = self.weights.len();
        let mut by_weight: Vec<usize> = (0..k).collect();
        by_weight.sort_by(|&a, &b| self.weights[a].total_cmp(&self.weights[b]));
        let threshold = ratio * self.weights[by_weight[k - 1]];
        let n_light = by_weight.partition_point(|&j| self.weights[j] < threshold).min(k - 1);
        if n_light == 0 {
            return;
        }

        let mut rows = batch.weights.positive_rows(batch.x.n_rows());
        rng.shuffle(&mut rows);
        let n_moved = n_light.min(rows.len() / 2);

        // They take the weight of the lightest centre that stays, so as not to move again at once.
        let new_weight = self.weights[by_weight[n_moved]];
        for (&j, &row) in by_weight[..n_moved].iter().zip(&rows) {
            batch.x.read_row(row as usize, self.centers.row_mut(j));
            self.weights[j] = new_weight;
        }
    }
}

/// For each cluster, the weighted sum of its rows in one batch, and the sum of their weights.
struct BatchTotals {
    sums: Matrix<f64>,
    weights: Vec<f64>,
}

impl BatchTotals {
    #[inline(always)]
    fn add_rows<T: Float>(&mut self, rows: Rows<T>, weights: Weights, labels: &[u32]) {
        for (i, &label) in labels.iter().enumerate() {
            rows.row(i).add_to(self.sums.row_mut(label as usize), weights.get(i));
            self.weights[label as usize] += weights.get(i);
        }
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
