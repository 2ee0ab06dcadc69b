//! One step of mini-batch K-means: assign a batch, move the centres, and reassign the light ones.

use super::problem::Problem;
use super::running_means::RunningMeans;
use crate::error::check_overflow;
use crate::rng::Rng;
use crate::{Context, Result};

/// Light centres are reassigned whenever this many rows for each cluster have been seen.
const ROWS_PER_CLUSTER_BETWEEN_REASSIGNMENTS: usize = 10;

/// What one step hands on to the next, but for the centres.
pub(super) struct Counters<'a> {
    /// The total weight of the rows in each centre's running mean.
    pub weights: &'a mut [f64],
    pub n_steps: &'a mut usize,
    /// The number of rows seen since light centres were last reassigned.
    pub since_reassignment: &'a mut usize,
}

pub(super) struct Outcome {
    /// The inertia of the batch, before the centres moved.
    pub inertia: f64,
    /// The sum of the squared distances of all the moves that the centres made.
    pub squared_shift: f64,
}

/// Moves the centres towards a `batch`. One is light if its weight is below `ratio` times the
/// largest.
pub(super) fn step(
    means: &mut dyn RunningMeans,
    counters: &mut Counters,
    batch: Problem,
    ratio: f64,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Outcome> {
    let Counters { weights, n_steps, since_reassignment } = counters;
    let (labels, inertia) = means.assign(batch, ctx)?;

    **n_steps = n_steps.saturating_add(1);
    **since_reassignment = since_reassignment.saturating_add(labels.len());
    let is_reassignment_due = weights.contains(&0.0)
        || **since_reassignment >= ROWS_PER_CLUSTER_BETWEEN_REASSIGNMENTS * weights.len();

    let mut squared_shift = means.update(batch, &labels, weights, ctx)?;
    check_overflow("A cluster center", &[squared_shift])?;
    if is_reassignment_due {
        **since_reassignment = 0;
        squared_shift += reassign_light_centers(means, weights, batch, ratio, rng, ctx)?;
    }
    Ok(Outcome { inertia, squared_shift })
}

/// Moves the light centres to random rows of the batch: the lightest first, and no more than half
/// a batch of them. Returns the sum of the squared distances that they moved.
fn reassign_light_centers(
    means: &mut dyn RunningMeans,
    weights: &mut [f64],
    batch: Problem,
    ratio: f64,
    rng: &mut Rng,
    ctx: Context,
) -> Result<f64> {
    let k = weights.len();
    let weight = |j: u32| weights[j as usize];
    let mut by_weight: Vec<u32> = (0..k as u32).collect();
    by_weight.sort_by(|&a, &b| weight(a).total_cmp(&weight(b)));
    let threshold = ratio * weight(by_weight[k - 1]);
    let n_light = by_weight.partition_point(|&j| weight(j) < threshold).min(k - 1);
    if n_light == 0 {
        return Ok(0.0);
    }

    let mut rows = batch.weights.positive_rows(batch.x.n_rows());
    rng.shuffle(&mut rows);
    let n_moved = n_light.min(rows.len() / 2);

    // They take the weight of the lightest centre that stays, so as not to move again at once.
    let new_weight = weight(by_weight[n_moved]);
    let moved = &by_weight[..n_moved];
    for &j in moved {
        weights[j as usize] = new_weight;
    }
    if moved.is_empty() { Ok(0.0) } else { means.replace(moved, batch.x, &rows[..n_moved], ctx) }
}
