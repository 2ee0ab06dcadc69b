//! The centres of mini-batch K-means, each the running mean of the rows that it has been given.
//!
//! Dense centres take O(d) for each row of a batch and for each centre that has one. A task owns
//! some clusters and adds their rows in order, so the means are the same however the clusters are
//! divided among threads. [Sparse centres](super::sparse) cost only by their nonzeros.

use std::mem::take;

use super::problem::Problem;
use super::sparse::columns::CenterColumns;
use super::sparse::means::WeightedColumns;
use super::sparse::search::SparseSearch;
use super::{one_pass, predict};
use crate::data::{Weights, typed};
use crate::simd::{Simd, vector, vectorized};
use crate::{Context, Data, Float, Matrix, Result, Rows, memory};

/// The columns of a dense centre that are moved at once, which stay in the first-level cache.
const STRIP_COLUMNS: usize = 1024;

/// The centres, however they are stored.
pub(super) trait RunningMeans {
    /// The nearest centre of each row of a `batch`, and the batch's inertia.
    fn assign(&mut self, batch: Problem, ctx: Context) -> Result<(Vec<u32>, f64)>;

    /// Takes each row of a `batch` into the centre that `labels` gives it, and adds its weight to
    /// that centre's in `weights`. Returns the sum of the squared distances that the centres moved.
    fn update(
        &mut self,
        batch: Problem,
        labels: &[u32],
        weights: &mut [f64],
        ctx: Context,
    ) -> Result<f64>;

    /// Moves some `centers` to as many `rows` of `x`, and returns the same sum as [`Self::update`].
    fn replace(&mut self, centers: &[u32], x: Data, rows: &[u32], ctx: Context) -> Result<f64>;
}

impl RunningMeans for Matrix<f64> {
    fn assign(&mut self, batch: Problem, ctx: Context) -> Result<(Vec<u32>, f64)> {
        predict::assign(batch, self.view().into(), ctx)
    }

    fn update(
        &mut self,
        batch: Problem,
        labels: &[u32],
        weights: &mut [f64],
        ctx: Context,
    ) -> Result<f64> {
        let k = self.n_rows();
        let d = self.n_cols();
        let mut rows = memory::zeros(labels.len())?;
        let starts = ctx.group_by_key(labels, k, |row| row as u32, &mut rows)?;

        let ctx = ctx.for_work(batch.pass_work() + k.min(labels.len()) * d);
        let task_clusters = k.div_ceil(ctx.threads());
        let tasks = self.chunks_mut(task_clusters).zip(weights.chunks_mut(task_clusters));
        let shifts = ctx.map_with(tasks.enumerate(), Vec::new, |sums, (task, (centers, weights))| {
            let ranges = starts[task * task_clusters..].windows(2);
            let clusters = centers.chunks_exact_mut(d).zip(weights).zip(ranges);
            let clusters = clusters.filter(|(_, range)| range[0] < range[1]);
            memory::try_collect(clusters.map(|((center, weight), range)| {
                let members = &rows[range[0]..range[1]];
                memory::resize(sums, d, 0.0)?;
                Ok(typed!(batch.x, x => {
                    vectorized!(simd => add_rows(simd, x, batch.weights, members, center, weight, sums))
                }))
            }))
        })?;
        Ok(shifts.iter().flatten().sum())
    }

    fn replace(&mut self, centers: &[u32], x: Data, rows: &[u32], _: Context) -> Result<f64> {
        let mut next = memory::zeros(self.n_cols())?;
        let mut squared_shift = 0.0;
        for (&j, &row) in centers.iter().zip(rows) {
            let center = self.row_mut(j as usize);
            x.read_row(row as usize, &mut next);
            squared_shift += vectorized!(simd => vector::squared_distance(simd, center, &next));
            center.copy_from_slice(&next);
        }
        Ok(squared_shift)
    }
}

/// Centres that are stored by column, for sparse batches.
pub(super) struct SparseMeans {
    pub current: CenterColumns,
    /// The centres before these, whose memory the next will reuse.
    spare: CenterColumns,
}

impl SparseMeans {
    pub fn new(centers: &Matrix<f64>, ctx: Context) -> Result<Self> {
        let current = CenterColumns::new(centers.view().into(), ctx)?;
        Ok(Self { current, spare: CenterColumns::default() })
    }
}

impl RunningMeans for SparseMeans {
    fn assign(&mut self, batch: Problem, ctx: Context) -> Result<(Vec<u32>, f64)> {
        let search = SparseSearch::of_columns(batch.x, take(&mut self.current), batch.metric)?;
        let assignment = one_pass::assign_sparse(batch, &search, ctx);
        self.current = search.into_columns();
        assignment
    }

    fn update(
        &mut self,
        batch: Problem,
        labels: &[u32],
        weights: &mut [f64],
        ctx: Context,
    ) -> Result<f64> {
        let Self { current, spare } = self;
        let columns = WeightedColumns::new(batch, ctx)?;
        let shifts = columns.next_centers(batch, labels, Some(weights), current, spare, ctx)?;
        std::mem::swap(current, spare);
        for (row, &label) in labels.iter().enumerate() {
            weights[label as usize] += batch.weights.get(row);
        }
        Ok(shifts.iter().sum())
    }

    /// A running mean of no weight becomes the next row that it is given.
    fn replace(&mut self, centers: &[u32], x: Data, rows: &[u32], ctx: Context) -> Result<f64> {
        let rows = x.copy_rows(rows)?;
        let mut weights = memory::zeros(self.current.n_centers())?;
        self.update(Problem::euclidean(rows.view(), Weights::UNIT), centers, &mut weights, ctx)
    }
}

/// Takes some `members` into one `center` and its `total_weight`, and returns the squared distance
/// that it moved. `sums` is all zeros before and after.
#[inline(always)]
fn add_rows<S: Simd, T: Float>(
    simd: S,
    x: Rows<T>,
    weights: Weights,
    members: &[u32],
    center: &mut [f64],
    total_weight: &mut f64,
    sums: &mut [f64],
) -> f64 {
    let mut batch_weight = 0.0;
    for &row in members {
        let weight = weights.get(row as usize);
        x.row(row as usize).add_to(sums, weight);
        batch_weight += weight;
    }
    if batch_weight == 0.0 {
        return 0.0;
    }

    *total_weight += batch_weight;
    let total_weight = *total_weight;
    let mut squared_shift = 0.0;
    for (center, steps) in center.chunks_mut(STRIP_COLUMNS).zip(sums.chunks_mut(STRIP_COLUMNS)) {
        for (center, step) in center.iter_mut().zip(&mut *steps) {
            *step = (*step - batch_weight * *center) / total_weight;
            *center += *step;
        }
        squared_shift += vector::dot(simd, steps, steps);
        steps.fill(0.0);
    }
    squared_shift
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing::{first_rows, sparse_table};
    use crate::testing::{Hazard, assert_close, csr, weights};

    #[test]
    fn sparse_centers_follow_dense_ones() {
        let n = 60;
        let k = 11;
        let ctx = Context::default();
        let row_weights = weights(n, 1);
        for hazard in Hazard::ALL {
            let x = sparse_table(hazard, n, 600);
            let rows = csr::<f32>(&x);
            let batch = Problem::euclidean(rows.view().into(), Weights::trusted(&row_weights));
            let mut dense = first_rows(&x, k);
            let mut sparse = SparseMeans::new(&dense, ctx).unwrap();

            let run = |means: &mut dyn RunningMeans| {
                let mut outcomes = vec![0.0; k];
                for step in 0..3 {
                    // The last cluster gets no row.
                    let labels: Vec<u32> =
                        (0..n).map(|i| ((i / (step + 1)) % (k - 1)) as u32).collect();
                    let shift = means.update(batch, &labels, &mut outcomes[..k], ctx).unwrap();
                    let jump = means.replace(&[9, 2], batch.x, &[step as u32, 20], ctx).unwrap();
                    outcomes.extend([shift, jump, means.assign(batch, ctx).unwrap().1]);
                }
                outcomes
            };
            assert_close(&run(&mut sparse), &run(&mut dense), 1e-10);
            let mut found = first_rows(&x, k);
            sparse.current.write_dense(&mut found, ctx).unwrap();
            assert_close(found.values(), dense.values(), 1e-13);
        }
    }
}
