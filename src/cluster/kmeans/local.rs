//! The steps of Lloyd's algorithm on rows in this process's memory, with dense centres.
//!
//! After the first few iterations, few rows change cluster. So all the state here is updated from
//! the list of those that do, and only the centres of their clusters are computed again.

use super::assign::Strategy;
use super::assign::assigner::{Assigner, Move};
use super::cost::{self, Centers, Step};
use super::lloyd::{Clustering, Member};
use super::means::ClusterSums;
use super::membership::Membership;
use super::minimizers;
use super::problem::Problem;
use crate::{Context, Matrix, Result};

/// The state of one run.
pub(super) struct LocalClustering<'a> {
    problem: Problem<'a>,
    assigner: Box<dyn Assigner + 'a>,
    center_rule: CenterRule,
    membership: Membership,
    /// An upper bound on how far each centre last moved.
    drifts: Vec<f64>,
}

/// How a centre follows from the members of its cluster.
enum CenterRule {
    /// It is their mean, or under the cosine metric their mean direction.
    Mean(ClusterSums),
    /// It minimises Σ |x - c|^p.
    Minimizer { p: f64 },
}

impl<'a> LocalClustering<'a> {
    pub fn new(problem: Problem<'a>, strategy: &'a Strategy, k: usize) -> Result<Self> {
        let membership = Membership::new(problem, k)?;
        let assigner = strategy.assigner(problem, k)?;
        let center_rule = match minimizers::order(problem.metric) {
            Some(p) => CenterRule::Minimizer { p },
            None => CenterRule::Mean(ClusterSums::zeros(k, problem.x.n_cols())?),
        };
        Ok(Self { problem, assigner, center_rule, membership, drifts: vec![0.0; k] })
    }

    pub fn into_labels(self) -> Vec<u32> {
        self.membership.labels
    }
}

impl Clustering for LocalClustering<'_> {
    type Centers = Matrix<f64>;

    fn assign(&mut self, centers: &Matrix<f64>, ctx: Context) -> Result<bool> {
        let labels = &mut self.membership.labels;
        let moves = self.assigner.assign(centers.view(), &self.drifts, labels, ctx)?;
        self.membership.record_assignment(self.problem, moves)
    }

    fn sizes(&self) -> &[usize] {
        &self.membership.sizes
    }

    fn farthest_members(
        &mut self,
        centers: &Matrix<f64>,
        count: usize,
        ctx: Context,
    ) -> Result<Vec<Member>> {
        let centers = Centers::Dense(centers.view().into());
        let labels = &self.membership.labels;
        self.membership.members(&cost::farthest_rows(self.problem, centers, labels, count, ctx)?)
    }

    fn relocate(&mut self, moves: &[Move], _: Context) -> Result<()> {
        for change in moves {
            self.assigner.reset_bounds(change.row as usize, change.from);
        }
        self.membership.relocate(moves)
    }

    fn move_centers(&mut self, centers: &mut Matrix<f64>, ctx: Context) -> Result<f64> {
        let problem = self.problem;
        let moves = std::mem::take(&mut self.membership.moves);
        let is_stale = self.membership.stale_clusters();
        let steps: Vec<Step> = match &mut self.center_rule {
            CenterRule::Mean(sums) => sums.update(problem, &moves, &is_stale, centers, ctx)?,
            CenterRule::Minimizer { p } => {
                let mut next = centers.clone();
                minimizers::update(
                    problem,
                    *p,
                    &self.membership.labels,
                    &is_stale,
                    &mut next,
                    ctx,
                )?;
                let pairs = centers.chunks_mut(1).zip(next.chunks_mut(1));
                pairs.map(|(center, next)| Step::take(problem, center, next)).collect()
            }
        };
        self.drifts = steps.iter().map(|step| step.drift).collect();
        Ok(steps.iter().map(|step| step.squared_shift).sum())
    }

    fn cycle_fingerprint(&self) -> Option<u64> {
        self.membership.fingerprint
    }

    fn inertia(&self, centers: &Matrix<f64>, ctx: Context) -> Result<f64> {
        let centers = Centers::Dense(centers.view().into());
        cost::inertia(self.problem, centers, &self.membership.labels, ctx)
    }
}
