//! One partition's answer to a query. It costs a search of all centres for each row, O(n k d).

use super::query::{Answer, Query, Ranking, Summary, TopRows};
use crate::cluster::kmeans::assign::assigner::Move;
use crate::cluster::kmeans::cost::{self, Centers};
use crate::cluster::kmeans::lloyd::membership_hash;
use crate::cluster::kmeans::means::ClusterSums;
use crate::cluster::kmeans::predict;
use crate::cluster::kmeans::problem::{Problem, rows_as_centers};
use crate::cluster::kmeans::ranking::{RankedRow, keep_top, sampling_key};
use crate::data::Weights;
use crate::rng::Rng;
use crate::{Context, Data, Result, memory};

/// Some consecutive rows.
#[derive(Clone, Copy)]
pub(crate) struct Partition<'a> {
    pub x: Data<'a>,
    /// They may all be zero.
    pub weights: Option<&'a [f64]>,
    /// The index of the first row among those of all partitions.
    pub first_row: usize,
}

/// Checks a partition's rows and weights, and answers `query` for them.
pub(crate) fn answer(partition: Partition, query: &Query, ctx: Context) -> Result<Answer> {
    let Partition { x, weights, first_row } = partition;
    let problem = Problem::euclidean(x, Weights::allowing_all_zero(weights, x.n_rows())?);
    let (Query::Summary { centers } | Query::TopRows { centers, .. }) = query;
    let labels = predict::labels(x, centers.view().into(), problem.metric, ctx)?;

    let assigned = AssignedRows { problem, first_row, centers: centers.view().into(), labels };
    match *query {
        Query::Summary { .. } => assigned.summary(ctx).map(Answer::Summary),
        Query::TopRows { count, ranking, .. } => {
            assigned.top_rows(count, ranking, ctx).map(Answer::TopRows)
        }
    }
}

/// A partition's rows, each labelled with the nearest of some centres.
struct AssignedRows<'a> {
    problem: Problem<'a>,
    first_row: usize,
    centers: Data<'a>,
    labels: Vec<u32>,
}

impl AssignedRows<'_> {
    fn summary(&self, ctx: Context) -> Result<Summary> {
        let k = self.centers.n_rows();
        let mut members = Move::from_unassigned(&self.labels)?;
        members.retain(|member| self.problem.has_weight(member.row as usize));

        let mut sums = ClusterSums::zeros(k, self.centers.n_cols())?;
        sums.apply(self.problem, &members, ctx)?;

        let mut sizes = memory::zeros(k)?;
        let mut fingerprint = 0;
        for member in &members {
            sizes[member.to as usize] += 1;
            fingerprint ^= membership_hash(self.first_row + member.row as usize, member.to);
        }

        let inertia = cost::inertia(self.problem, Centers::Dense(self.centers), &self.labels, ctx)?;
        Ok(Summary { sums, sizes, inertia, fingerprint })
    }

    fn top_rows(&self, count: usize, ranking: Ranking, ctx: Context) -> Result<TopRows> {
        let Self { problem, centers, ref labels, .. } = *self;
        let centers = Centers::Dense(centers);
        let top = match ranking {
            Ranking::Farthest => cost::farthest_rows(problem, centers, labels, count, ctx)?,
            Ranking::SampleByWeight { seed } => self.sample(count, seed, |_| 1.0)?,
            Ranking::SampleByCost { seed } => {
                let by_chunk =
                    cost::map_own_distances(problem, centers, labels, ctx, |_, own| own.to_vec())?;
                let squared_distances = memory::concat(&by_chunk)?;
                self.sample(count, seed, |row| squared_distances[row])?
            }
        };

        let rows = top.iter().map(|ranked| ranked.row);
        let local_indices = memory::collect(rows.clone().map(|row| row as u32))?;
        Ok(TopRows {
            count,
            keys: memory::collect(top.iter().map(|ranked| ranked.key))?,
            indices: memory::collect(rows.clone().map(|row| self.first_row + row))?,
            labels: memory::collect(rows.clone().map(|row| labels[row]))?,
            weights: memory::collect(rows.map(|row| problem.weights.get(row)))?,
            values: rows_as_centers(problem.x, &local_indices)?,
        })
    }

    /// Up to `count` rows, drawn in proportion to their weight times `factor`. A row for which
    /// that product is zero is never drawn.
    fn sample(
        &self,
        count: usize,
        seed: u64,
        factor: impl Fn(usize) -> f64,
    ) -> Result<Vec<RankedRow>> {
        let mut rng = Rng::stream(seed, self.first_row);
        let mut sample = memory::with_capacity(self.labels.len())?;
        for row in 0..self.labels.len() {
            let weight = self.problem.weights.get(row) * factor(row);
            if weight > 0.0 {
                sample.push(RankedRow { key: sampling_key(weight, &mut rng), row });
            }
        }
        keep_top(&mut sample, count);
        Ok(sample)
    }
}
