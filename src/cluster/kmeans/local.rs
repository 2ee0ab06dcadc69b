//! The steps of Lloyd's algorithm on rows in this process's memory.
//!
//! After the first few iterations, few rows change cluster. So all the state here is updated from
//! the list of those that do, and only the centres of their clusters are computed again.

use super::assign::Strategy;
use super::assign::assigner::{Assigner, Move};
use super::lloyd::{Clustering, Member, membership_hash};
use super::means::ClusterSums;
use super::problem::{Problem, round_centers};
use super::{cost, minimizers};
use crate::{Context, Matrix, MatrixView, Metric, Result, memory};

/// The state of one run.
pub(super) struct LocalClustering<'a> {
    problem: Problem<'a>,
    assigner: Box<dyn Assigner + 'a>,
    center_rule: CenterRule,
    labels: Vec<u32>,
    /// False until the first assignment, before which the labels mean nothing.
    is_assigned: bool,
    /// The number of members of each cluster.
    sizes: Vec<usize>,
    /// The members that have changed cluster since the centres last moved.
    moves: Vec<Move>,
    /// Whether each cluster has gained or lost a member since the centres last moved.
    is_changed: Vec<bool>,
    /// An upper bound on how far each centre last moved.
    drifts: Vec<f64>,
    /// A hash of the assignment, kept only if the run can cycle.
    fingerprint: Option<u64>,
}

/// How a centre follows from the members of its cluster.
enum CenterRule {
    /// It is their mean, or under the cosine metric their mean direction.
    Mean(ClusterSums),
    /// It minimises Σ |x - c|^p.
    Minimizer { p: f64 },
}

impl<'a> LocalClustering<'a> {
    pub fn new(
        problem: Problem<'a>,
        strategy: &'a Strategy,
        initial_centers: MatrixView<f64>,
    ) -> Result<Self> {
        let k = initial_centers.n_rows();
        let labels = memory::zeros(problem.x.n_rows())?;
        let assigner = strategy.assigner(problem, initial_centers)?;
        let center_rule = match minimizers::order(problem.metric) {
            Some(p) => CenterRule::Minimizer { p },
            None => CenterRule::Mean(ClusterSums::zeros(k, problem.x.n_cols())?),
        };

        // Where the centre minimises the cost, the cost falls at each step and cannot cycle.
        let can_cycle = matches!(center_rule, CenterRule::Mean(_))
            && !matches!(problem.metric, Metric::Euclidean | Metric::Cosine);
        Ok(Self {
            problem,
            assigner,
            center_rule,
            labels,
            is_assigned: false,
            sizes: vec![0; k],
            moves: Vec::new(),
            is_changed: vec![false; k],
            drifts: vec![0.0; k],
            fingerprint: can_cycle.then_some(0),
        })
    }

    pub fn into_labels(self) -> Vec<u32> {
        self.labels
    }

    /// Updates the sizes, the changed clusters and the fingerprint for some members' `moves`.
    fn count_moves(&mut self, moves: &[Move]) {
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
}

impl Clustering for LocalClustering<'_> {
    fn assign(&mut self, centers: MatrixView<f64>, ctx: Context) -> Result<bool> {
        let moves_by_task = self.assigner.assign(centers, &self.drifts, &mut self.labels, ctx)?;
        let mut moves = if self.is_assigned {
            memory::concat(&moves_by_task)?
        } else {
            // At first every row moves, and two lists of them would be most of the memory.
            drop(moves_by_task);
            Move::from_unassigned(&self.labels)?
        };
        moves.retain(|change| self.problem.has_weight(change.row as usize));

        self.is_assigned = true;
        self.count_moves(&moves);
        self.moves = moves;
        Ok(!self.moves.is_empty())
    }

    fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    fn farthest_members(
        &mut self,
        centers: MatrixView<f64>,
        count: usize,
        ctx: Context,
    ) -> Result<Vec<Member>> {
        let farthest = cost::farthest_rows(self.problem, centers, &self.labels, count, ctx)?;
        let member = |row: usize| Member { row: row as u32, label: self.labels[row] };
        memory::collect(farthest.iter().map(|ranked| member(ranked.row)))
    }

    fn relocate(&mut self, moves: &[Move], _: Context) -> Result<()> {
        self.count_moves(moves);
        for &change in moves {
            self.assigner.reset_bounds(change.row as usize, change.from);
            self.labels[change.row as usize] = change.to;
            memory::push(&mut self.moves, change)?;
        }
        Ok(())
    }

    fn next_centers(&mut self, centers: &Matrix<f64>, ctx: Context) -> Result<Matrix<f64>> {
        let problem = self.problem;
        let k = centers.n_rows();
        let moves = std::mem::take(&mut self.moves);
        let is_stale: Vec<bool> = (0..k).map(|j| self.is_changed[j] && self.sizes[j] > 0).collect();
        self.is_changed.fill(false);

        let mut next = centers.clone();
        match &mut self.center_rule {
            CenterRule::Mean(sums) => sums.update(problem, &moves, &is_stale, &mut next, ctx)?,
            CenterRule::Minimizer { p } => {
                minimizers::update(problem, *p, &self.labels, &is_stale, &mut next, ctx)?;
            }
        }

        self.drifts.fill(0.0);
        for j in (0..k).filter(|&j| is_stale[j]) {
            round_centers(next.row_mut(j), problem.x.is_f32());
            self.drifts[j] = cost::drift(problem.metric, centers.row(j), next.row(j));
        }
        Ok(next)
    }

    fn cycle_fingerprint(&self) -> Option<u64> {
        self.fingerprint
    }

    fn inertia(&self, centers: MatrixView<f64>, ctx: Context) -> Result<f64> {
        cost::inertia(self.problem, centers, &self.labels, ctx)
    }
}
