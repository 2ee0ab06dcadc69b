//! Lloyd's algorithm (1982): assign the rows, refill empty clusters, move the centres, repeat.
//!
//! The loop, its stopping rule and its treatment of empty clusters are here. Whatever reads the
//! rows is behind [`Clustering`], so that rows in memory and rows in partitions take the same
//! steps. An iteration costs one [`Clustering::assign`], which is O(n k d) at worst.

use std::collections::HashSet;

use super::assign::assigner::Move;
use super::params::Params;
use crate::rng::Rng;
use crate::{Context, Matrix, Result};

/// Some rows and their current clusters. The *members* of a cluster are its rows of positive
/// weight.
pub(super) trait Clustering {
    /// How the centres are stored.
    type Centers;

    /// Gives each row its nearest centre, and returns whether any member changed cluster. That is
    /// true of the first call. The `centers` of a later call are as [`Self::move_centers`]
    /// left them.
    fn assign(&mut self, centers: &Self::Centers, ctx: Context) -> Result<bool>;

    /// The number of members of each cluster.
    fn sizes(&self) -> &[usize];

    /// The `count` members that are farthest from their centres, farthest first and on a tie in
    /// row order. A member that lies on its centre is left out.
    fn farthest_members(
        &mut self,
        centers: &Self::Centers,
        count: usize,
        ctx: Context,
    ) -> Result<Vec<Member>>;

    /// Moves some of the last [`Self::farthest_members`] to other clusters.
    fn relocate(&mut self, moves: &[Move], ctx: Context) -> Result<()>;

    /// Moves the `centers` to those of the current clusters, in the precision of the data, and
    /// returns the sum of the squared Euclidean distances that they moved. That of an empty cluster
    /// stays.
    fn move_centers(&mut self, centers: &mut Self::Centers, ctx: Context) -> Result<f64>;

    /// A hash of the current assignment, if the cost can rise and so the run can cycle.
    fn cycle_fingerprint(&self) -> Option<u64>;

    /// The weighted sum of the rows' costs at the `centers` of the last [`Self::assign`].
    fn inertia(&self, centers: &Self::Centers, ctx: Context) -> Result<f64>;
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
pub(crate) struct Run<C = Matrix<f64>> {
    pub centers: C,
    pub inertia: f64,
    pub n_iter: usize,
    /// False if the run reached `max_iter`, or began to cycle.
    pub converged: bool,
}

/// Runs Lloyd's algorithm from `centers`, and leaves each row at the nearest of the final centres.
pub(super) fn run<C: Clustering>(
    clustering: &mut C,
    mut centers: C::Centers,
    stopping: StoppingRule,
    ctx: Context,
) -> Result<Run<C::Centers>> {
    let mut seen_assignments = HashSet::new();
    let mut n_iter = 0;
    let mut labels_changed = clustering.assign(&centers, ctx)?;
    let converged = loop {
        n_iter += 1;
        let refilled = refill_empty_clusters(clustering, &centers, ctx)?;
        if !labels_changed && !refilled {
            break true;
        }
        let has_cycled =
            clustering.cycle_fingerprint().is_some_and(|hash| !seen_assignments.insert(hash));

        let is_within_tolerance = clustering.move_centers(&mut centers, ctx)? <= stopping.tolerance;
        ctx.report_progress(1.0 / stopping.max_iter as f64);

        labels_changed = clustering.assign(&centers, ctx)?;
        if is_within_tolerance || has_cycled || n_iter == stopping.max_iter {
            break is_within_tolerance || !labels_changed;
        }
    };
    ctx.report_progress(1.0 - n_iter as f64 / stopping.max_iter as f64);

    let inertia = clustering.inertia(&centers, ctx)?;
    Ok(Run { centers, inertia, n_iter, converged })
}

/// Gives each empty cluster, in order, the farthest row that is not the last member of its own.
/// Returns whether any row moved.
fn refill_empty_clusters<C: Clustering>(
    clustering: &mut C,
    centers: &C::Centers,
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

/// One member's term in the fingerprint of an assignment, which is the XOR of all of them. So a
/// fingerprint can be updated row by row, and merged across partitions.
#[inline]
pub(super) fn membership_hash(row: usize, label: u32) -> u64 {
    Rng::derive_seed(Rng::derive_seed(0, row), label as usize)
}
