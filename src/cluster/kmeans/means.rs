//! Cluster means, kept up to date from the rows that change cluster.
//!
//! Adding and subtracting rows would let rounding errors pile up, and a huge row would leave its
//! error behind when it left. So the sums are compensated: each is held as two `f64`s, a value and
//! its error. The mean is then that of the present members to about the last bit, whatever their
//! history. An update costs O(d) for each row that moves and for each centre that changes.

use std::ops::Range;

use super::assign::assigner::Move;
use super::cost::Step;
use super::problem::{Problem, ROW_OVERHEAD, zero_centers};
use crate::data::{Row, typed};
use crate::float::two_sum;
use crate::parallel::chunks;
use crate::simd::{for_each_where, prefetch, vector, vectorized};
use crate::{Context, Float, Matrix, Metric, Result, Rows, memory};

/// The moves that are applied between two checks for cancellation.
const MOVES_PER_CHECK: usize = 4096;

/// How many rows ahead to prefetch. It is a heuristic: enough to hide a read from main memory.
const PREFETCH_DISTANCE: usize = 8;

/// The cost of a compensated addition, as a rough number of multiply-adds.
const ADDITION_WORK: usize = 4;

/// For each cluster, a row of d + 1 compensated sums: the weighted sum of each column over the
/// members, and then the sum of their weights. Each true sum is `sums + errors`.
pub(crate) struct ClusterSums {
    pub sums: Matrix<f64>,
    pub errors: Matrix<f64>,
}

impl ClusterSums {
    /// The sums of `k` empty clusters in `d` dimensions.
    pub(super) fn zeros(k: usize, d: usize) -> Result<Self> {
        Ok(Self { sums: zero_centers(k, d + 1)?, errors: zero_centers(k, d + 1)? })
    }

    /// The total weight of a cluster.
    pub(super) fn weight(&self, cluster: usize) -> f64 {
        let last = self.sums.n_cols() - 1;
        self.sums.row(cluster)[last] + self.errors.row(cluster)[last]
    }

    /// Writes the mean of a cluster that is not empty to `center`.
    pub(super) fn write_mean(&self, cluster: usize, center: &mut [f64]) {
        write_mean(self.sums.row(cluster), self.errors.row(cluster), center);
    }

    /// Adds the sums of other rows over the same clusters.
    pub(super) fn merge(&mut self, other: &Self) {
        let totals = self.sums.values_mut().iter_mut().zip(self.errors.values_mut());
        let terms = other.sums.values().iter().zip(other.errors.values());
        for ((sum, error), (&other_sum, other_error)) in totals.zip(terms) {
            add_compensated(sum, error, other_sum);
            *error += other_error;
        }
    }

    /// Applies `moves` of the rows of `problem`, on one thread.
    pub(super) fn apply(&mut self, problem: Problem, moves: &[Move], ctx: Context) -> Result<()> {
        let clusters = 0..self.sums.n_rows();
        let sums = self.sums.values_mut();
        let errors = self.errors.values_mut();
        SumsSlice { clusters, sums, errors }.apply(problem, moves, ctx)
    }

    /// Applies `moves`, moves each centre that `is_stale` to its cluster's mean, and returns how
    /// far each centre moved.
    ///
    /// A task owns some clusters and takes their moves in order, so the sums are the same however
    /// the clusters are divided among threads.
    pub(super) fn update(
        &mut self,
        problem: Problem,
        moves: &[Move],
        is_stale: &[bool],
        centers: &mut Matrix<f64>,
        ctx: Context,
    ) -> Result<Vec<Step>> {
        let k = centers.n_rows();
        let d = centers.n_cols();
        let additions = moves.len() * (problem.x.row_cost() + ROW_OVERHEAD) + k * d;
        let ctx = ctx.for_work(ADDITION_WORK * additions);

        let task_clusters = k.div_ceil(ctx.threads());
        let slices = chunks(k, task_clusters)
            .zip(self.sums.chunks_mut(task_clusters))
            .zip(self.errors.chunks_mut(task_clusters))
            .map(|((clusters, sums), errors)| SumsSlice { clusters, sums, errors });
        let tasks = slices.zip(centers.chunks_mut(task_clusters));
        let steps = ctx.map(tasks, |(mut slice, centers)| {
            slice.apply(problem, moves, ctx)?;
            slice.move_centers(problem, is_stale, centers)
        })?;
        memory::concat(&steps)
    }
}

/// The part of a [`ClusterSums`] that belongs to some consecutive clusters.
struct SumsSlice<'a> {
    clusters: Range<usize>,
    sums: &'a mut [f64],
    errors: &'a mut [f64],
}

/// A row to add to one cluster's sums, or to subtract from them.
#[derive(Clone, Copy)]
struct RowUpdate {
    row: u32,
    /// The position of the cluster in its [`SumsSlice`].
    position: u32,
    sign: f64,
}

impl SumsSlice<'_> {
    /// Applies those ends of `moves` that are in this slice's clusters.
    fn apply(&mut self, problem: Problem, moves: &[Move], ctx: Context) -> Result<()> {
        for moves in moves.chunks(MOVES_PER_CHECK) {
            ctx.check_interrupt()?;
            let updates = self.own_updates(moves);
            typed!(problem.x, rows => add_rows(problem, rows, &updates, self.sums, self.errors));
        }
        Ok(())
    }

    /// Whether a move concerns this slice is unpredictable, so listing the updates first keeps
    /// mispredicted branches out of the loop that does the arithmetic.
    fn own_updates(&self, moves: &[Move]) -> Vec<RowUpdate> {
        let first_cluster = self.clusters.start as u32;
        let n_clusters = self.clusters.len() as u32;

        // Move m has two ends: 2 m is the cluster that it leaves, and 2 m + 1 the one it joins.
        let position = |end: usize| {
            let Move { from, to, .. } = moves[end / 2];
            [from, to][end % 2].wrapping_sub(first_cluster)
        };
        let mut updates = Vec::new();
        for_each_where(
            2 * moves.len(),
            |end| position(end) < n_clusters,
            |end| {
                let sign = [-1.0, 1.0][end % 2];
                let update = RowUpdate { row: moves[end / 2].row, position: position(end), sign };
                memory::or_unwind(memory::push(&mut updates, update));
            },
        );
        updates
    }

    /// Moves those of this slice's `centers` that are stale. `is_stale` covers all clusters.
    fn move_centers(
        &self,
        problem: Problem,
        is_stale: &[bool],
        centers: &mut [f64],
    ) -> Result<Vec<Step>> {
        let d = problem.x.n_cols();
        let mut next = memory::zeros(d)?;
        let totals = self.sums.chunks_exact(d + 1).zip(self.errors.chunks_exact(d + 1));
        let centers = centers.chunks_exact_mut(d).zip(&is_stale[self.clusters.clone()]);
        memory::collect(totals.zip(centers).map(|((sums, errors), (center, &is_stale))| {
            match problem.metric {
                _ if !is_stale => return Step::default(),
                Metric::Cosine => {
                    next.copy_from_slice(center);
                    write_direction(sums, errors, &mut next);
                }
                _ => write_mean(sums, errors, &mut next),
            }
            Step::take(problem, center, &mut next)
        }))
    }
}

fn add_rows<T: Float>(
    problem: Problem,
    rows: Rows<T>,
    updates: &[RowUpdate],
    sums: &mut [f64],
    errors: &mut [f64],
) {
    let width = problem.x.n_cols() + 1;
    vectorized!(_simd => add_rows_kernel(problem, rows, updates, width, sums, errors));
}

#[inline(always)]
fn add_rows_kernel<T: Float>(
    problem: Problem,
    rows: Rows<T>,
    updates: &[RowUpdate],
    width: usize,
    sums: &mut [f64],
    errors: &mut [f64],
) {
    for (index, update) in updates.iter().enumerate() {
        if let Some(upcoming) = updates.get(index + PREFETCH_DISTANCE) {
            prefetch(rows.row(upcoming.row as usize).values());
        }
        let row = rows.row(update.row as usize);
        let offset = update.position as usize * width;
        let sums = &mut sums[offset..offset + width];
        let errors = &mut errors[offset..offset + width];

        let weight = update.sign * problem.weights.get(update.row as usize);
        let factor = match problem.metric {
            Metric::Cosine => weight * vector::inverse_l2_norm(row.values()),
            _ => weight,
        };
        add_compensated(&mut sums[width - 1], &mut errors[width - 1], weight);
        match row {
            Row::Sparse(..) => row.for_each(|column, value| {
                add_compensated(&mut sums[column], &mut errors[column], factor * value);
            }),
            Row::Dense(values) => {
                for ((sum, error), value) in sums.iter_mut().zip(&mut *errors).zip(values) {
                    add_compensated(sum, error, factor * value.f64());
                }
            }
        }
    }
}

#[inline(always)]
fn add_compensated(sum: &mut f64, error: &mut f64, term: f64) {
    let (rounded, lost) = two_sum(*sum, term);
    *sum = rounded;
    *error += lost;
}

/// Writes the mean of one cluster, from its d + 1 compensated sums.
fn write_mean(sums: &[f64], errors: &[f64], center: &mut [f64]) {
    vectorized!(_simd => divide_by_weight(sums, errors, center));
}

#[inline(always)]
fn divide_by_weight(sums: &[f64], errors: &[f64], center: &mut [f64]) {
    let weight = two_sum(sums[center.len()], errors[center.len()]);
    for ((center, &sum), &error) in center.iter_mut().zip(sums).zip(errors) {
        *center = compensated_quotient(sum, error, weight);
    }
}

/// A compensated sum over a weight, which is given as its rounded value and the error of that.
/// The quotient is corrected by its residual, so that the mean of equal rows is exactly that row.
#[inline(always)]
pub(super) fn compensated_quotient(
    sum: f64,
    error: f64,
    (weight, weight_error): (f64, f64),
) -> f64 {
    let (sum, error) = two_sum(sum, error);
    let mean = sum / weight;
    let residual = mean.mul_add(-weight, sum) + error - mean * weight_error;
    mean + residual / weight
}

/// Writes one cluster's sum, scaled to unit norm. Where the rows cancel, every direction costs the
/// same and the centre stays.
fn write_direction(sums: &[f64], errors: &[f64], center: &mut [f64]) {
    let totals = sums[..center.len()].iter().zip(errors).map(|(sum, error)| sum + error);
    let totals = memory::or_unwind(memory::collect(totals));
    let inverse_norm = vector::inverse_l2_norm(&totals);
    if inverse_norm > 0.0 {
        for (center, total) in center.iter_mut().zip(totals) {
            *center = total * inverse_norm;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing::naive_means;
    use crate::data::Weights;
    use crate::testing::{Hazard, assert_close, layouts, table, weights};

    /// All rows pass through cluster 0, so a wild row would leave an error there.
    #[test]
    fn means_do_not_depend_on_the_history_of_moves() {
        let n = 47;
        let d = 13;
        let weights = weights(n, 1);
        let labels: Vec<u32> = (0..n as u32).map(|i| i % 3).collect();
        let arrivals = Move::from_unassigned(&vec![0; n]).unwrap();
        let moves: Vec<Move> =
            (0..).zip(&labels).map(|(row, &to)| Move { row, from: 0, to }).collect();

        for hazard in Hazard::ALL {
            let x = table(hazard, n, d, 2);
            let expected = naive_means(&x, &weights, &labels, 3);
            for data in layouts(&x) {
                let ctx = Context::default();
                let weights = Weights::new(Some(&weights), n).unwrap();
                let problem = Problem::euclidean(data.view(), weights);
                let mut sums = ClusterSums::zeros(3, d).unwrap();
                let mut centers = zero_centers(3, d).unwrap();
                sums.apply(problem, &arrivals, ctx).unwrap();
                sums.update(problem, &moves, &[true; 3], &mut centers, ctx).unwrap();
                for j in 0..3 {
                    let mut mean = vec![0.0; d];
                    sums.write_mean(j, &mut mean);
                    assert_close(&mean, expected.row(j), 1e-13);
                    assert_close(centers.row(j), &mean, 1e-7);
                }
            }
        }
    }
}
