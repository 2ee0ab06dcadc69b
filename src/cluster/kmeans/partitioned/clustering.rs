//! The steps of Lloyd's algorithm on rows in partitions.
//!
//! The labels never come to the driver. It holds only the [`Summary`] of the last assignment, whose
//! fingerprint tells whether any label has changed. The sums are compensated, as they are for rows
//! in memory, so the means agree with those to about the last bit.

use super::query::{Ranking, Summary, TopRows};
use super::remote::RemoteRows;
use crate::cluster::kmeans::assign::assigner::Move;
use crate::cluster::kmeans::lloyd::{Clustering, Member, membership_hash};
use crate::cluster::kmeans::means::ClusterSums;
use crate::cluster::kmeans::problem::{Problem, round_centers};
use crate::data::Weights;
use crate::simd::{vector, vectorized};
use crate::{Context, Matrix, Result, memory};

/// The state of one run.
pub(super) struct PartitionedClustering<'a> {
    rows: RemoteRows<'a>,
    /// The last assignment, with the relocations since. Its inertia leaves those out.
    summary: Summary,
    /// False until the first assignment, before which the summary is of empty clusters.
    is_assigned: bool,
    /// The last farthest members. A [`Member::row`] is a position among these.
    farthest: Option<TopRows>,
}

impl<'a> PartitionedClustering<'a> {
    pub fn new(rows: RemoteRows<'a>, k: usize) -> Result<Self> {
        let sums = ClusterSums::zeros(k, rows.n_cols)?;
        let summary = Summary { sums, sizes: memory::zeros(k)?, inertia: 0.0, fingerprint: 0 };
        Ok(Self { rows, summary, is_assigned: false, farthest: None })
    }
}

impl Clustering for PartitionedClustering<'_> {
    type Centers = Matrix<f64>;

    fn assign(&mut self, centers: &Matrix<f64>, _: Context) -> Result<bool> {
        let summary = self.rows.summary(centers.view())?;
        let has_changed = !self.is_assigned || summary.fingerprint != self.summary.fingerprint;
        self.summary = summary;
        self.is_assigned = true;
        Ok(has_changed)
    }

    fn sizes(&self) -> &[usize] {
        &self.summary.sizes
    }

    fn farthest_members(
        &mut self,
        centers: &Matrix<f64>,
        count: usize,
        _: Context,
    ) -> Result<Vec<Member>> {
        let farthest =
            self.farthest.insert(self.rows.top_rows(centers.view(), count, Ranking::Farthest)?);
        memory::collect((0..).zip(&farthest.labels).map(|(row, &label)| Member { row, label }))
    }

    fn relocate(&mut self, moves: &[Move], ctx: Context) -> Result<()> {
        let farthest = self.farthest.take().expect("the moves are of the last farthest members");
        let weights = Weights::allowing_all_zero(Some(&farthest.weights), farthest.len())?;
        let problem = Problem::euclidean(farthest.values.view().into(), weights);
        self.summary.sums.apply(problem, moves, ctx)?;

        for &Move { row, from, to } in moves {
            let index = farthest.indices[row as usize];
            self.summary.sizes[from as usize] -= 1;
            self.summary.sizes[to as usize] += 1;
            self.summary.fingerprint ^= membership_hash(index, from) ^ membership_hash(index, to);
        }
        Ok(())
    }

    fn move_centers(&mut self, centers: &mut Matrix<f64>, _: Context) -> Result<f64> {
        let mut next = memory::zeros(centers.n_cols())?;
        let mut squared_shift = 0.0;
        for j in (0..centers.n_rows()).filter(|&j| self.summary.sizes[j] > 0) {
            self.summary.sums.write_mean(j, &mut next);
            round_centers(&mut next, self.rows.is_f32);
            squared_shift +=
                vectorized!(simd => vector::squared_distance(simd, centers.row(j), &next));
            centers.row_mut(j).copy_from_slice(&next);
        }
        Ok(squared_shift)
    }

    /// The mean minimises the Euclidean cost, so a run cannot cycle.
    fn cycle_fingerprint(&self) -> Option<u64> {
        None
    }

    fn inertia(&self, _: &Matrix<f64>, _: Context) -> Result<f64> {
        Ok(self.summary.inertia)
    }
}
