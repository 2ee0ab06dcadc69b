//! Lloyd's algorithm (1982): assign the rows, refill empty clusters, move the centres, repeat.
//!
//! The loop, its stopping rule and its treatment of empty clusters are here. Whatever reads the
//! rows is behind [`Clustering`], so that rows in memory and rows in partitions take the same
//! steps. An iteration costs one [`Clustering::assign`], which is O(n k d) at worst.

use std::collections::HashSet;

use super::assign::assigner::Move;
use super::params::Params;
use crate::rng::Rng;
use crate::simd::{vector, vectorized};
use crate::{Context, Matrix, MatrixView, Result};

/// Some rows and their current clusters. The *members* of a cluster are its rows of positive
/// weight.
pub(super) trait Clustering {
    /// Gives each row its nearest centre, and returns whether any member changed cluster. That is
    /// true of the first call. The `centers` of a later call are the last [`Self::next_centers`].
    fn assign(&mut self, centers: MatrixView<f64>, ctx: Context) -> Result<bool>;

    /// The number of members of each cluster.
    fn sizes(&self) -> &[usize];

    /// The `count` members that are farthest from their centres, farthest first and on a tie in
    /// row order. A member that lies on its centre is left out.
    fn farthest_members(
        &mut self,
        centers: MatrixView<f64>,
        count: usize,
        ctx: Context,
    ) -> Result<Vec<Member>>;

    /// Moves some of the last [`Self::farthest_members`] to other clusters.
    fn relocate(&mut self, moves: &[Move], ctx: Context) -> Result<()>;

    /// The centres of the current clusters, in the precision of the data. An empty cluster keeps
    /// its entry in `centers`.
    fn next_centers(&mut self, centers: &Matrix<f64>, ctx: Context) -> Result<Matrix<f64>>;

    /// A hash of the current assignment, if the cost can rise and so the run can cycle.
    fn cycle_fingerprint(&self) -> Option<u64>;

    /// The weighted sum of the rows' costs at the `centers` of the last [`Self::assign`].
    fn inertia(&self, centers: MatrixView<f64>, ctx: Context) -> Result<f64>;
}

/// A row and its cluster.
#[derive(Clone, Copy)]
pub(super) struct Member {
    /// The index by which [`Clustering::relocate`] knows the row.
    pub row: u32,
    pub label: u32,
}

/// When a run ends, if its assignment has not stopped changing before.
#[derive(Clone, Copy)]
pub(super) struct StoppingRule {
    max_iter: usize,
    /// A run has converged if the squared shifts of its centres add up to no more than this.
    tolerance: f64,
}

impl StoppingRule {
    /// `variance` is the mean of the columns' variances, to which [`Params::tol`] is relative.
    pub fn new(params: &Params, variance: f64) -> Self {
        Self { max_iter: params.max_iter, tolerance: params.tol * variance }
    }
}

/// The outcome of one run.
pub(crate) struct Run {
    pub centers: Matrix<f64>,
    pub inertia: f64,
    pub n_iter: usize,
    /// False if the run reached `max_iter`, or began to cycle.
    pub converged: bool,
}

/// Runs Lloyd's algorithm from `centers`, and leaves each row at the nearest of the final centres.
pub(super) fn run(
    clustering: &mut impl Clustering,
    mut centers: Matrix<f64>,
    stopping: StoppingRule,
    ctx: Context,
) -> Result<Run> {
    let mut seen_assignments = HashSet::new();
    let mut n_iter = 0;
    let mut labels_changed = clustering.assign(centers.view(), ctx)?;
    let converged = loop {
        n_iter += 1;
        let refilled = refill_empty_clusters(clustering, centers.view(), ctx)?;
        if !labels_changed && !refilled {
            break true;
        }
        let has_cycled =
            clustering.cycle_fingerprint().is_some_and(|hash| !seen_assignments.insert(hash));

        let next = clustering.next_centers(&centers, ctx)?;
        let is_within_tolerance = squared_shift(&centers, &next) <= stopping.tolerance;
        centers = next;
        ctx.report_progress(1.0 / stopping.max_iter as f64);

        labels_changed = clustering.assign(centers.view(), ctx)?;
        if is_within_tolerance || has_cycled || n_iter == stopping.max_iter {
            break is_within_tolerance || !labels_changed;
        }
    };
    ctx.report_progress(1.0 - n_iter as f64 / stopping.max_iter as f64);

    let inertia = clustering.inertia(centers.view(), ctx)?;
    Ok(Run { centers, inertia, n_iter, converged })
}

/// Gives each empty cluster, in order, the farthest row that is not the last member of its own.
/// Returns whether any row moved.
fn refill_empty_clusters(
    clustering: &mut impl Clustering,
    centers: MatrixView<f64>,
    ctx: Context,
) -> Result<bool> {
    if !clustering.sizes().contains(&0) {
        return Ok(false);
    }
    let mut sizes = clustering.sizes().to_vec();
    let k = sizes.len();
    let empty: Vec<u32> = (0..k as u32).filter(|&j| sizes[j as usize] == 0).collect();

    // Each cluster either takes one row or holds one back, so k candidates are enough.
    let mut moves = Vec::new();
    for Member { row, label } in clustering.farthest_members(centers, k, ctx)? {
        let Some(&to) = empty.get(moves.len()) else { break };
        if sizes[label as usize] > 1 {
            sizes[label as usize] -= 1;
            moves.push(Move { row, from: label, to });
        }
    }
    if moves.is_empty() {
        return Ok(false);
    }
    clustering.relocate(&moves, ctx)?;
    Ok(true)
}

/// The sum over the centres of the squared Euclidean distance that each has moved.
fn squared_shift(before: &Matrix<f64>, after: &Matrix<f64>) -> f64 {
    let mut total = 0.0;
    for (before, after) in before.view().rows().zip(after.view().rows()) {
        total += vectorized!(simd => vector::squared_distance(simd, before, after));
    }
    total
}

/// One member's term in the fingerprint of an assignment, which is the XOR of all of them. So a
/// fingerprint can be updated row by row, and merged across partitions.
#[inline]
pub(super) fn membership_hash(row: usize, label: u32) -> u64 {
    Rng::derive_seed(Rng::derive_seed(0, row), label as usize)
}
