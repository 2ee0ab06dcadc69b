//! The affinities p(j | i): a Gaussian about each row, as wide as gives it the perplexity asked
//! for.
//!
//! The width is found by Newton's method within a bracket, in a few passes over the neighbours. It
//! is measured in a unit taken from that row's own distances, so the scale of X does not matter.

use crate::parallel::rows_per_task;
use crate::spatial::distances::{DISTANCE_OVERFLOW, check_none_infinite};
use crate::spatial::nearest::{Algorithm, Searcher};
use crate::{Context, Data, Matrix, Result, WeightedMetric, memory};

/// The error allowed in an entropy, in nats. It is below the precision of the `f32` affinities.
const ENTROPY_TOLERANCE: f64 = 1e-8;

/// A step changes the logarithm of the precision by at most this, since the entropy is nearly flat
/// far from the answer.
const MAX_LOG_STEP: f64 = 2.0;

/// Enough steps for bisection alone to reach the tolerance.
const MAX_STEPS: usize = 100;

/// A larger squared distance has no affinity at any width. The cap keeps its square finite.
const MAX_GAP: f64 = 1e100;

/// The rough cost of one neighbour, in multiply-adds.
const NEIGHBOR_WORK: usize = 200;

/// The number of neighbours beyond which affinities are taken as zero (van der Maaten, 2014).
pub(super) fn neighbors_for(perplexity: f64) -> usize {
    (3.0 * perplexity + 1.0) as usize
}

/// A search of the rows of `x`. With no metric, it takes distances to `n_rows` rows.
pub(super) fn searcher(
    x: Data,
    n_rows: usize,
    metric: Option<WeightedMetric>,
    ctx: Context,
) -> Result<Searcher> {
    match metric {
        Some(metric) => Searcher::new(x, metric, Algorithm::Auto, ctx),
        None => Ok(Searcher::precomputed(n_rows)),
    }
}

/// The neighbours of each row, nearest first, and their affinities, which sum to 1.
pub(super) struct Conditional {
    pub neighbors: Matrix<i64>,
    pub probabilities: Matrix<f64>,
}

impl Conditional {
    /// The affinities of each row of `x` to its `k` nearest others.
    pub fn among(
        x: Data,
        metric: Option<WeightedMetric>,
        k: usize,
        perplexity: f64,
        ctx: Context,
    ) -> Result<Self> {
        let bytes = size_of::<(f64, i64)>() as f64 * x.n_rows() as f64 * k as f64;
        let advice = "Use the Barnes-Hut method, with a lower perplexity.";
        memory::ensure_room(bytes, "The table of affinities", advice)?;
        let searcher = searcher(x, x.n_rows(), metric, ctx)?;
        let (mut distances, neighbors) = searcher.k_nearest(x, None, k, ctx)?;
        check_none_infinite(distances.values())?;

        let task_rows = rows_per_task(k * NEIGHBOR_WORK);
        let ctx = ctx.for_work(x.n_rows() * k * NEIGHBOR_WORK);
        ctx.for_each(distances.chunks_mut(task_rows), |rows| {
            rows.chunks_exact_mut(k).try_for_each(|row| calibrate(row, perplexity))
        })?;
        Ok(Self { neighbors, probabilities: distances })
    }

    /// The neighbours of row `i`, each with its affinity.
    pub fn row(&self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        let neighbors = self.neighbors.row(i).iter().map(|&j| j as usize);
        neighbors.zip(self.probabilities.row(i).iter().copied())
    }
}

/// Replaces ascending distances with affinities of this `perplexity`, or of the nearest that the
/// distances allow.
pub(super) fn calibrate(row: &mut [f64], perplexity: f64) -> Result<()> {
    let nearest = row[0];
    if !row[row.len() - 1].is_finite() {
        return Err(DISTANCE_OVERFLOW);
    }

    // The narrowest Gaussian is uniform on the ties for nearest, and the widest on all neighbours.
    let n_ties = row.partition_point(|&distance| distance == nearest);
    let is_widest = perplexity >= row.len() as f64;
    if is_widest || perplexity <= n_ties as f64 {
        let n_uniform = if is_widest { row.len() } else { n_ties };
        row.fill(0.0);
        row[..n_uniform].fill(1.0 / n_uniform as f64);
        return Ok(());
    }

    // A gap is a squared distance less the nearest. The neighbour at the perplexity has a gap of 1.
    let unit = row[perplexity as usize];
    for value in row.iter_mut() {
        let gap = (*value - nearest) / (unit - nearest) * ((*value + nearest) / (unit + nearest));
        *value = gap.min(MAX_GAP);
    }

    let precision = precision_for_entropy(row, perplexity.ln());
    row.iter_mut().for_each(|gap| *gap = (-precision * *gap).exp());
    let total: f64 = row.iter().sum();
    row.iter_mut().for_each(|weight| *weight /= total);
    Ok(())
}

/// The β at which weights exp(-β gap) have this entropy. It falls as log β rises.
fn precision_for_entropy(gaps: &[f64], target: f64) -> f64 {
    let mut low = f64::NEG_INFINITY;
    let mut high = f64::INFINITY;
    let mut log_precision = 1f64;
    for _ in 0..MAX_STEPS {
        let (entropy, decline) = entropy_and_decline(gaps, log_precision.exp());
        let excess = entropy - target;
        if excess.abs() <= ENTROPY_TOLERANCE {
            break;
        }
        if excess > 0.0 {
            low = log_precision;
        } else {
            high = log_precision;
        }
        let newton = log_precision + (excess / decline).clamp(-MAX_LOG_STEP, MAX_LOG_STEP);
        log_precision = if low < newton && newton < high { newton } else { low.midpoint(high) };
    }
    log_precision.exp()
}

/// The entropy of weights exp(-β gap), and minus its derivative in log β, which is the variance of
/// the exponent.
fn entropy_and_decline(gaps: &[f64], precision: f64) -> (f64, f64) {
    let mut total = 0.0;
    let mut first_moment = 0.0;
    let mut second_moment = 0.0;
    for gap in gaps {
        let exponent = precision * gap;
        let weight = (-exponent).exp();
        total += weight;
        first_moment += weight * exponent;
        second_moment += weight * exponent * exponent;
    }
    let mean = first_moment / total;
    let variance = second_moment / total - mean * mean;
    (total.ln() + mean, variance.max(f64::MIN_POSITIVE))
}
