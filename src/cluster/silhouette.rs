//! Silhouettes (Rousseeuw, 1987): for each row, (b - a) / max(a, b), where a is its mean distance
//! to the rest of its cluster, and b its mean distance to the nearest other cluster.
//!
//! All rows are streamed, cluster by cluster, past a batch of rows whose running sums are all that
//! is kept. That takes O(n² d) time and O(n) memory, for any number of clusters.

use std::ops::Range;

use crate::data::{RowSelection, typed};
use crate::error::{check_overflow, require_size};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::spatial::distances::{Distances, square_entry, zero_tolerance};
use crate::spatial::pairwise::PairwiseScratch;
use crate::{Context, Error, Float, Result, Rows, memory};

/// The silhouette of each row, between -1 and 1. It is 0 for a row that is alone in its cluster,
/// and where a = b = 0.
///
/// # Errors
///
/// Fails if the distances are not valid, if there is not one label for each row, or if the number
/// of clusters is not between 2 and n - 1.
///
/// ```
/// use mlrs::cluster::{Distances, silhouettes};
/// use mlrs::{Context, MatrixView, Metric};
///
/// let x = MatrixView::new(&[0.0, 1.0, 5.0], 3, 1)?;
/// let distances = Distances::Between(x.into(), Metric::Euclidean.into());
/// assert_eq!(silhouettes(distances, &[0, 0, 1], Context::default())?, [0.8, 0.75, 0.0]);
/// # Ok::<(), mlrs::Error>(())
/// ```
pub fn silhouettes(distances: Distances, labels: &[u32], ctx: Context) -> Result<Vec<f64>> {
    distances.check(ctx)?;
    let n = distances.n_rows();
    require_size("the number of labels", labels.len(), n)?;
    check_diagonal(distances)?;
    let clustering = Clustering::new(labels)?;

    let mut scores = memory::zeros(n)?;
    let batch_size = distances.batch_size();
    let tasks = chunks(n, batch_size).zip(scores.chunks_mut(batch_size));
    let batch_ctx = ctx.for_work(n * n * distances.cost());
    batch_ctx.for_each_with(tasks, PairwiseScratch::default, |scratch, (batch, scores)| {
        let mut means = MeanDistances::new(&clustering, batch.clone());
        let mut add = |index: usize, distances: &[f64]| means.add(index, distances);
        for_each_column(distances, batch, &clustering.order, scratch, ctx, &mut add)?;

        means.write_silhouettes(scores);
        check_overflow("A mean distance", scores)
    })?;
    Ok(scores)
}

/// The rows, grouped by cluster.
struct Clustering<'a> {
    labels: &'a [u32],
    /// The rows, sorted by label.
    order: Vec<u32>,
    /// The size of each cluster, in that order.
    sizes: Vec<usize>,
}

impl<'a> Clustering<'a> {
    fn new(labels: &'a [u32]) -> Result<Self> {
        let label = |&row: &u32| labels[row as usize];
        let mut order = memory::collect(0..labels.len() as u32)?;
        memory::ensure_room_to_sort(&order)?;
        order.sort_by_key(label);

        let sizes = memory::collect(order.chunk_by(|a, b| label(a) == label(b)).map(<[u32]>::len))?;
        if !(2..labels.len()).contains(&sizes.len()) {
            let why = "Valid values are 2 to n_samples - 1 (inclusive)";
            return Err(Error::Input(format!("Number of labels is {}. {why}", sizes.len())));
        }
        Ok(Self { labels, order, sizes })
    }
}

/// Accumulates a and b for each row of a batch, as the clusters stream past.
struct MeanDistances<'a> {
    clustering: &'a Clustering<'a>,
    first_row: usize,
    /// The cluster that is streaming past, and the index in the order at which it ends.
    cluster: usize,
    cluster_end: usize,
    /// The sums of the distances to that cluster so far.
    sums: Vec<f64>,
    /// a, which a row that is alone in its cluster does not have.
    to_own: Vec<Option<f64>>,
    /// b, over the clusters so far.
    to_nearest_other: Vec<f64>,
}

impl<'a> MeanDistances<'a> {
    fn new(clustering: &'a Clustering, batch: Range<usize>) -> Self {
        Self {
            clustering,
            first_row: batch.start,
            cluster: 0,
            cluster_end: clustering.sizes[0],
            sums: vec![0.0; batch.len()],
            to_own: vec![None; batch.len()],
            to_nearest_other: vec![f64::INFINITY; batch.len()],
        }
    }

    /// Adds the `distances` from the batch to the row at `index` of the order.
    #[inline]
    fn add(&mut self, index: usize, distances: &[f64]) {
        let row = self.clustering.order[index] as usize;

        // A row's distance to itself must not count: under the cosine, it is 1 for a row of zeros.
        let index_in_batch = row.wrapping_sub(self.first_row);
        let own_sum = self.sums.get(index_in_batch).copied();
        vectorized!(_simd => add_each(&mut self.sums, distances));
        if let Some(sum) = own_sum {
            self.sums[index_in_batch] = sum;
        }

        if index + 1 == self.cluster_end {
            self.finish_cluster(self.clustering.labels[row]);
        }
    }

    /// Turns the sums into means for the cluster `label`, and moves on to the next cluster.
    fn finish_cluster(&mut self, label: u32) {
        let Clustering { labels, sizes, .. } = self.clustering;
        let size = sizes[self.cluster] as f64;
        for (i, sum) in self.sums.iter_mut().map(std::mem::take).enumerate() {
            if labels[self.first_row + i] != label {
                self.to_nearest_other[i] = self.to_nearest_other[i].min(sum / size);
            } else if size > 1.0 {
                self.to_own[i] = Some(sum / (size - 1.0));
            }
        }

        self.cluster += 1;
        self.cluster_end += sizes.get(self.cluster).unwrap_or(&0);
    }

    fn write_silhouettes(&self, out: &mut [f64]) {
        for ((out, &a), &b) in out.iter_mut().zip(&self.to_own).zip(&self.to_nearest_other) {
            *out = match a {
                Some(a) if a.max(b) > 0.0 => (b - a) / a.max(b),
                _ => 0.0,
            };
        }
    }
}

#[inline(always)]
fn add_each(sums: &mut [f64], values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}

/// Calls `each`, for every one of `columns` in order, with its index and the distances to it from
/// the rows `batch`.
fn for_each_column(
    distances: Distances,
    batch: Range<usize>,
    columns: &[u32],
    scratch: &mut PairwiseScratch,
    ctx: Context,
    each: &mut dyn FnMut(usize, &[f64]),
) -> Result<()> {
    // Only a square matrix can be asymmetric. In any other form, a column is also a row.
    let Distances::Square(x) = distances else {
        let batch = RowSelection::Range(batch);
        return distances.for_each_row(&RowSelection::List(columns), &batch, scratch, ctx, each);
    };

    let mut values = Vec::new();
    for (index, &column) in columns.iter().enumerate() {
        typed!(x, matrix => read_column(matrix, batch.clone(), column as usize, &mut values));
        each(index, &values);
    }
    ctx.check_interrupt()
}

fn read_column<T: Float>(matrix: Rows<T>, rows: Range<usize>, column: usize, out: &mut Vec<f64>) {
    out.clear();
    out.extend(rows.map(|row| square_entry(matrix, row, column)));
}

fn check_diagonal(distances: Distances) -> Result<()> {
    let Distances::Square(x) = distances else { return Ok(()) };
    let diagonal = |i: usize| typed!(x, matrix => square_entry(matrix, i, i));
    if (0..x.n_rows()).any(|i| diagonal(i) > zero_tolerance(x)) {
        let why = "The precomputed distance matrix contains non-zero elements on the diagonal.";
        return Err(Error::Input(why.into()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spatial::naive;
    use crate::testing::{self, Hazard, assert_close};
    use crate::{Matrix, Metric};

    fn naive_silhouettes(distances: &Matrix<f64>, labels: &[u32]) -> Vec<f64> {
        let n = labels.len();
        let silhouette = |i: usize| {
            let mean_to = |label: u32| {
                let others = (0..n).filter(|&j| j != i && labels[j] == label);
                others.clone().map(|j| distances.row(i)[j]).sum::<f64>() / others.count() as f64
            };
            let a = mean_to(labels[i]);
            let other_labels = (0..10).filter(|&label| label != labels[i]);
            let b = other_labels.map(mean_to).fold(f64::INFINITY, f64::min);
            if a.is_nan() { 0.0 } else { (b - a) / a.max(b) }
        };
        (0..n).map(silhouette).collect()
    }

    /// Three interleaved clusters with gaps in their labels, and one of a single row.
    fn labels(n: usize) -> Vec<u32> {
        (0..n as u32).map(|row| if row == 4 { 9 } else { row % 3 * 2 }).collect()
    }

    #[test]
    fn silhouettes_match_the_definition() {
        let labels = labels(23);
        for hazard in Hazard::ALL {
            let values = testing::table(hazard, 23, 2, 0);
            // Rows in mixed units are nearly parallel, where the cosine's formula has no digits.
            let other =
                if hazard == Hazard::MixedUnits { Metric::Manhattan } else { Metric::Cosine };
            for metric in [Metric::Euclidean, other] {
                let table = naive::distance_matrix(metric, &values, &values);
                let expected = naive_silhouettes(&table, &labels);
                for x in testing::layouts(&values) {
                    let distances = Distances::Between(x.view(), metric.into());
                    let found = silhouettes(distances, &labels, Context::default()).unwrap();
                    assert_close(&found, &expected, 1e-9);
                }
            }
        }
    }

    #[test]
    fn an_asymmetric_matrix_is_read_by_rows_in_every_batch() {
        let n = 261;
        let table = Matrix::from_fn(n, n, |i, j| f64::from(i != j) * (1 + (i + 5 * j) % 7) as f64);
        let distances = Distances::Square(table.view().into());
        assert!(n > distances.batch_size());
        let found = silhouettes(distances, &labels(n), Context::default()).unwrap();
        assert_close(&found, &naive_silhouettes(&table, &labels(n)), 1e-12);
    }
}
