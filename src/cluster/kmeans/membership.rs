//! Which cluster each row in memory is in, kept up to date from the rows that move.

use super::assign::assigner::Move;
use super::lloyd::{Member, membership_hash};
use super::minimizers;
use super::problem::Problem;
use super::ranking::RankedRow;
use crate::{Metric, Result, memory};

pub(super) struct Membership {
    pub labels: Vec<u32>,
    /// False until the first assignment, before which the labels mean nothing.
    is_assigned: bool,
    /// The number of members of each cluster.
    pub sizes: Vec<usize>,
    /// The members that have changed cluster since the last assignment began.
    pub moves: Vec<Move>,
    /// Whether each cluster has gained or lost one of those.
    is_changed: Vec<bool>,
    /// A hash of the assignment, kept only if the run can cycle.
    pub fingerprint: Option<u64>,
}

impl Membership {
    pub fn new(problem: Problem, k: usize) -> Result<Self> {
        // Where the centre minimises the cost, the cost falls at each step and cannot cycle.
        let can_cycle = minimizers::order(problem.metric).is_none()
            && !matches!(problem.metric, Metric::Euclidean | Metric::Cosine);
        Ok(Self {
            labels: memory::zeros(problem.x.n_rows())?,
            is_assigned: false,
            sizes: vec![0; k],
            moves: Vec::new(),
            is_changed: vec![false; k],
            fingerprint: can_cycle.then_some(0),
        })
    }

    /// Takes in an assignment that has rewritten the labels, and returns whether any member moved.
    pub fn record_assignment(&mut self, problem: Problem, by_task: Vec<Vec<Move>>) -> Result<bool> {
        let mut moves = if self.is_assigned {
            memory::concat(&by_task)?
        } else {
            // At first every row moves, and two lists of them would be most of the memory.
            drop(by_task);
            Move::from_unassigned(&self.labels)?
        };
        if problem.weights.as_slice().is_some() {
            moves.retain(|change| problem.has_weight(change.row as usize));
        }

        self.is_assigned = true;
        self.is_changed.fill(false);
        self.count(&moves);
        self.moves = moves;
        Ok(!self.moves.is_empty())
    }

    /// Applies some members' `moves` after an assignment.
    pub fn relocate(&mut self, moves: &[Move]) -> Result<()> {
        self.count(moves);
        for change in moves {
            self.labels[change.row as usize] = change.to;
        }
        memory::extend(&mut self.moves, moves.iter().copied())
    }

    /// Updates the sizes, the changed clusters and the fingerprint for some members' `moves`.
    fn count(&mut self, moves: &[Move]) {
        for &Move { row, from, to } in moves {
            self.sizes[to as usize] += 1;
            self.is_changed[to as usize] = true;
            if from == Move::UNASSIGNED {
                continue;
            }
            self.sizes[from as usize] -= 1;
            self.is_changed[from as usize] = true;
            if let Some(fingerprint) = &mut self.fingerprint {
                let row = row as usize;
                *fingerprint ^= membership_hash(row, from) ^ membership_hash(row, to);
            }
        }
    }

    /// Whether each cluster needs a new centre: it has changed, and is not empty.
    pub fn stale_clusters(&self) -> Vec<bool> {
        self.is_changed
            .iter()
            .zip(&self.sizes)
            .map(|(&changed, &size)| changed && size > 0)
            .collect()
    }

    /// Some `rows` with their labels.
    pub fn members(&self, rows: &[RankedRow]) -> Result<Vec<Member>> {
        let member = |row: usize| Member { row: row as u32, label: self.labels[row] };
        memory::collect(rows.iter().map(|ranked| member(ranked.row)))
    }
}
