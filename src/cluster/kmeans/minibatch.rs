//! Mini-batch K-means (Sculley, 2010): each centre is the running mean of every row that has been
//! assigned to it, over small random batches. A step costs O(batch k d) whatever the size of the
//! data, for an inertia somewhat above Lloyd's.

use super::nearest;
use super::{Problem, check_queries, seeding, zero_centres};
use crate::data::{Moments, Sampler, Weights, typed};
use crate::error::{require, same_size};
use crate::rng::Rng;
use crate::simd::{vector, vectorized};
use crate::{Context, Data, Matrix, Metric, Result};

/// The settings of [`fit`] and [`State`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// As for full K-means, but `max_iter` counts passes over the data, a `tol` of zero is no
    /// test at all, only the best start is run, and the metric must be Euclidean.
    pub kmeans: super::Params,
    /// The rows in a batch.
    pub batch_size: usize,
    /// The rows drawn to choose a start from, and again to judge it on.
    pub init_size: usize,
    /// Stop after this many batches in a row that do not lower the smoothed inertia.
    pub max_no_improvement: Option<usize>,
    /// A centre whose weight is below this share of the heaviest's is moved to a random row.
    pub reassignment_ratio: f64,
}

impl Params {
    /// scikit-learn's defaults.
    pub fn new(n_clusters: usize) -> Self {
        Self {
            kmeans: super::Params { max_iter: 100, tol: 0.0, ..super::Params::new(n_clusters) },
            batch_size: 1024,
            init_size: 3 * n_clusters.max(1024),
            max_no_improvement: Some(10),
            reassignment_ratio: 0.01,
        }
    }

    fn check(&self) -> Result<()> {
        let metric = self.kmeans.metric;
        let ratio = self.reassignment_ratio;
        require(metric == Metric::Euclidean, "metric", "Euclidean", format!("{metric:?}"))?;
        require(self.batch_size > 0, "batch_size", "at least 1", self.batch_size)?;
        require(self.init_size > 0, "init_size", "at least 1", self.init_size)?;
        require(ratio >= 0.0, "reassignment_ratio", "at least 0", ratio)
    }
}

/// All that one batch hands on to the next.
#[derive(Debug, Clone, PartialEq)]
pub struct State {
    /// One centre to a row.
    pub centres: Matrix<f64>,
    /// The weight behind each centre's running mean.
    pub weights: Vec<f64>,
    /// The batches so far.
    pub n_steps: usize,
    /// The rows seen since light centres were last moved.
    pub since_reassignment: usize,
}

/// The outcome of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The centres, and what [`State::partial_fit`] needs to go on from them.
    pub state: State,
    /// The inertia of the whole data, estimated from the last batches.
    pub inertia: f64,
    /// The passes over the data, rounded up.
    pub n_iter: usize,
    /// Whether a stopping rule ended the fit before `max_iter` did.
    pub converged: bool,
}

fn unweighted(x: Data) -> Problem {
    Problem { x, weights: Weights::UNIT, metric: Metric::Euclidean }
}

impl State {
    /// The best of the starts that `params` asks for, judged on a sample of `x`.
    pub fn start(x: Data, weights: Option<&[f64]>, params: &Params, ctx: Context) -> Result<Self> {
        params.check()?;
        params.kmeans.check(x)?;
        x.check("X", ctx)?;
        x.check_scale()?;
        let whole = Problem { weights: Weights::new(weights, x.n_rows())?, ..unweighted(x) };
        let sampler = Sampler::new(x.n_rows(), whole.weights);
        let mut rng = Rng::new(params.kmeans.seed);
        let sample = |rng: &mut Rng| {
            (params.init_size < x.n_rows())
                .then(|| x.copy_rows(&sampler.draw_many(params.init_size, rng)))
                .transpose()
        };
        let held_out = sample(&mut rng)?;
        let judge = held_out.as_ref().map_or(whole, |rows| unweighted(rows.view()));
        let mut best = (f64::INFINITY, zero_centres(params.kmeans.n_clusters, x.n_cols())?);
        for run in 0..params.kmeans.init.runs() {
            let drawn = sample(&mut rng)?;
            let source = drawn.as_ref().map_or(whole, |rows| unweighted(rows.view()));
            let centres =
                seeding::start(source, None, &params.kmeans, run, &mut rng, ctx.part(0.0))?;
            let labels = nearest::labels(judge.x, centres.view(), judge.metric, ctx)?;
            let inertia = nearest::inertia(judge, centres.view(), &labels, ctx)?;
            if run == 0 || inertia < best.0 {
                best = (inertia, centres);
            }
        }
        let weights = vec![0.0; params.kmeans.n_clusters];
        Ok(Self { centres: best.1, weights, n_steps: 0, since_reassignment: 0 })
    }

    /// One step, with all of `x` as the batch.
    pub fn partial_fit(
        &mut self,
        x: Data,
        weights: Option<&[f64]>,
        params: &Params,
        ctx: Context,
    ) -> Result<()> {
        params.check()?;
        same_size("the number of centre weights", self.weights.len(), self.centres.n_rows())?;
        check_queries(x, self.centres.view(), Metric::Euclidean, ctx)?;
        let batch = Problem { weights: Weights::new(weights, x.n_rows())?, ..unweighted(x) };
        self.step(batch, params, &mut Rng::stream(params.kmeans.seed, self.n_steps), ctx)?;
        Ok(())
    }

    /// Moves the centres towards a batch, and returns the batch's inertia before the move.
    fn step(
        &mut self,
        batch: Problem,
        params: &Params,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<f64> {
        let k = self.centres.n_rows();
        let d = self.centres.n_cols();
        let labels = nearest::labels(batch.x, self.centres.view(), batch.metric, ctx)?;
        let inertia = nearest::inertia(batch, self.centres.view(), &labels, ctx)?;
        self.n_steps += 1;
        self.since_reassignment += labels.len();
        let reassign = self.weights.contains(&0.0) || self.since_reassignment >= 10 * k;

        let mut sums = zero_centres(k, d)?;
        let mut gained = vec![0.0; k];
        typed!(batch.x, rows => vectorized!(_simd => for (i, &label) in labels.iter().enumerate() {
            rows.row(i).add_to(sums.row_mut(label as usize), batch.weights.get(i));
            gained[label as usize] += batch.weights.get(i);
        }));
        for j in (0..k).filter(|&j| gained[j] > 0.0) {
            self.weights[j] += gained[j];
            for (centre, sum) in self.centres.row_mut(j).iter_mut().zip(sums.row(j)) {
                *centre += (sum - gained[j] * *centre) / self.weights[j];
            }
        }
        if reassign {
            self.since_reassignment = 0;
            self.reassign(batch, params.reassignment_ratio, rng);
        }
        Ok(inertia)
    }

    /// Moves the lightest centres, no more than half a batch of them, to random rows.
    fn reassign(&mut self, batch: Problem, ratio: f64, rng: &mut Rng) {
        let k = self.weights.len();
        let mut by_weight: Vec<usize> = (0..k).collect();
        by_weight.sort_by(|&a, &b| self.weights[a].total_cmp(&self.weights[b]));
        let threshold = ratio * self.weights[by_weight[k - 1]];
        let light = by_weight.partition_point(|&j| self.weights[j] < threshold).min(k - 1);
        if light == 0 {
            return;
        }
        let mut rows = batch.weights.positive(batch.x.n_rows());
        rng.shuffle(&mut rows);
        let moved = light.min(rows.len() / 2);
        // The weight of the lightest centre that stays keeps them from being moved again at once.
        let weight = self.weights[by_weight[moved]];
        for (&j, &row) in by_weight[..moved].iter().zip(&rows) {
            batch.x.read_row(row as usize, self.centres.row_mut(j));
            self.weights[j] = weight;
        }
    }
}

/// Clusters `x` from batches drawn by weight.
pub fn fit(x: Data, weights: Option<&[f64]>, params: &Params, ctx: Context) -> Result<Model> {
    let mut state = State::start(x, weights, params, ctx)?;
    let n = x.n_rows();
    let weights = Weights::new(weights, x.n_rows())?;
    let tolerance = match params.kmeans.tol {
        0.0 => None,
        tol => Some(tol * Moments::of(x, weights, ctx)?.mean_variance()),
    };
    let sampler = Sampler::new(n, weights);
    let size = params.batch_size.min(n);
    let max_steps = params.kmeans.max_iter.saturating_mul(n) / size;
    let smoothing = (2.0 * size as f64 / (n + 1) as f64).min(1.0);
    let mut rng = Rng::stream(params.kmeans.seed, 0);
    let mut smoothed = 0.0;
    let mut lowest = f64::INFINITY;
    let mut since_lowest = 0;
    let mut converged = false;
    while state.n_steps < max_steps && !converged {
        let batch = x.copy_rows(&sampler.draw_many(size, &mut rng))?;
        let before = tolerance.map(|tolerance| (tolerance, state.centres.clone()));
        let mean_cost = state.step(unweighted(batch.view()), params, &mut rng, ctx)? / size as f64;
        ctx.advance(1.0 / max_steps as f64);
        // The first batch's cost is that of the start, which would only mislead the average.
        smoothed += (mean_cost - smoothed) * if state.n_steps <= 2 { 1.0 } else { smoothing };
        if state.n_steps > 1 {
            (lowest, since_lowest) =
                if smoothed < lowest { (smoothed, 0) } else { (lowest, since_lowest + 1) };
            let settled = before.is_some_and(|(tolerance, before)| {
                vectorized!(simd => vector::squared_distance(simd, before.values(), state.centres.values())) <= tolerance
            });
            converged =
                settled || params.max_no_improvement.is_some_and(|most| since_lowest >= most);
        }
    }
    unweighted(x).round(state.centres.values_mut());
    let total_weight = weights.list().map_or(n as f64, |list| list.iter().sum());
    let n_iter = (state.n_steps * size).div_ceil(n);
    Ok(Model { state, inertia: smoothed * total_weight, n_iter, converged })
}
