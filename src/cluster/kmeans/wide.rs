//! The steps of Lloyd's algorithm on sparse rows in memory, with [sparse centres](super::sparse).
//!
//! Where the dense centres would have more values than the data stores, nearly all of those are
//! zeros. Here no step visits them, and the centres are written out in full only at the end.

use super::assign::assigner::{Assigner, Move};
use super::assign::hamerly::Hamerly;
use super::cost::{self, Centers};
use super::lloyd::{Clustering, Member};
use super::membership::Membership;
use super::problem::Problem;
use super::sparse::columns::CenterColumns;
use super::sparse::means::WeightedColumns;
use super::sparse::search::SparseSearch;
use crate::{Context, Metric, Result};

/// The state of one run.
pub(super) struct WideClustering<'a> {
    problem: Problem<'a>,
    columns: &'a WeightedColumns,
    assigner: Hamerly<'a>,
    membership: Membership,
    /// An upper bound on how far each centre last moved.
    drifts: Vec<f64>,
    /// The centres before the last, whose memory the next will reuse.
    spare: CenterColumns,
}

impl<'a> WideClustering<'a> {
    /// Whether this is the way to find `k` centres for `problem`. A step costs about as much for
    /// each stored value here as it does for each value of dense centres.
    pub fn suits(problem: Problem, k: usize) -> bool {
        let x = problem.x;
        SparseSearch::supports(x, problem.metric) && k * x.n_cols() > x.n_rows() * x.row_cost()
    }

    pub fn new(problem: Problem<'a>, columns: &'a WeightedColumns, k: usize) -> Result<Self> {
        Ok(Self {
            problem,
            columns,
            assigner: Hamerly::new(problem, None, k)?,
            membership: Membership::new(problem, k)?,
            drifts: vec![0.0; k],
            spare: CenterColumns::default(),
        })
    }

    pub fn into_labels(self) -> Vec<u32> {
        self.membership.labels
    }
}

impl<'a> Clustering for WideClustering<'a> {
    type Centers = SparseSearch<'a>;

    fn assign(&mut self, centers: &SparseSearch, ctx: Context) -> Result<bool> {
        let labels = &mut self.membership.labels;
        let moves = self.assigner.assign_by(centers, &self.drifts, labels, ctx)?;
        self.membership.record_assignment(self.problem, moves)
    }

    fn sizes(&self) -> &[usize] {
        &self.membership.sizes
    }

    fn farthest_members(
        &mut self,
        centers: &SparseSearch,
        count: usize,
        ctx: Context,
    ) -> Result<Vec<Member>> {
        let centers = Centers::Prepared(centers);
        let labels = &self.membership.labels;
        self.membership.members(&cost::farthest_rows(self.problem, centers, labels, count, ctx)?)
    }

    fn relocate(&mut self, moves: &[Move], _: Context) -> Result<()> {
        for change in moves {
            self.assigner.reset_bounds(change.row as usize, change.from);
        }
        self.membership.relocate(moves)
    }

    fn move_centers(&mut self, centers: &mut SparseSearch<'a>, ctx: Context) -> Result<f64> {
        let Problem { x, metric, .. } = self.problem;
        let labels = &self.membership.labels;
        let mut next = std::mem::take(&mut self.spare);
        let squared_shifts = self.columns.next_centers(
            self.problem,
            labels,
            None,
            centers.columns(),
            &mut next,
            ctx,
        )?;
        let previous = std::mem::replace(centers, SparseSearch::of_columns(x, next, metric)?);

        let rounding = cost::relative_rounding(x.n_cols());
        for (j, (drift, squared_shift)) in self.drifts.iter_mut().zip(&squared_shifts).enumerate() {
            *drift = squared_shift.sqrt() * (1.0 + rounding);
            if metric == Metric::Cosine && *drift > 0.0 {
                // Unit vectors are at most 2 |a - b| / (|a| + |b|) apart (Dunkl and Williams, 1964),
                // and the root of a cosine distance is that over √2. It is never above √2.
                let ratio = *drift / (previous.norm(j) + centers.norm(j));
                let ratio = if ratio > 0.0 { ratio.min(1.0) } else { 1.0 };
                *drift = std::f64::consts::SQRT_2 * ratio + 2.0 * rounding;
            }
        }
        self.spare = previous.into_columns();
        Ok(squared_shifts.iter().sum())
    }

    /// The mean minimises both costs, so a run cannot cycle.
    fn cycle_fingerprint(&self) -> Option<u64> {
        None
    }

    fn inertia(&self, centers: &SparseSearch, ctx: Context) -> Result<f64> {
        cost::inertia(self.problem, Centers::Prepared(centers), &self.membership.labels, ctx)
    }
}
