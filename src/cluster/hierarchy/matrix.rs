//! Clusters as one condensed matrix of dissimilarities, which the Lance–Williams formula updates in
//! place. It takes O(n²) memory, and O(n) time for a search or a merge.
//!
//! Row `i` holds the dissimilarities from cluster `i` to the clusters after it. Those to earlier
//! clusters lie down a column, where each one is a cache miss.

use std::ops::Range;

use super::linkage::{Linkage, MergedPair};
use super::merging::{Clusters, NearestCluster};
use crate::data::RowSelection;
use crate::parallel::chunks;
use crate::simd::prefetch;
use crate::spatial::distances::{Distances, condensed_start};
use crate::spatial::pairwise::PairwiseScratch;
use crate::{Context, Result, memory};

/// The rows of the matrix that one parallel task fills. It is a heuristic: a taller band shares
/// each packed batch of columns among more rows, and a shorter one balances the threads better.
const ROWS_PER_TASK: usize = 384;

/// A walk down a column prefetches this many clusters ahead, a heuristic for the latency of memory.
const PREFETCH_DISTANCE: usize = 16;

/// The dissimilarities between clusters. The vectors after `values` have an entry for each cluster.
pub(super) struct DistanceMatrix {
    pub linkage: Linkage,
    pub values: Vec<f64>,
    /// The index in `values` at which the cluster's row starts.
    pub row_starts: Vec<usize>,
    /// One row of the data that is in the cluster.
    pub members: Vec<u32>,
    pub sizes: Vec<f64>,
    /// The dissimilarity at which the cluster was formed.
    pub formed_at: Vec<f64>,
    /// The clusters that [`Clusters::merge`] has not absorbed, in ascending order.
    pub active: Vec<u32>,
}

impl DistanceMatrix {
    /// The matrix in which each row of the data is a cluster.
    pub fn new(distances: Distances, linkage: Linkage, ctx: Context) -> Result<Self> {
        let n = distances.n_rows();
        let n_values = condensed_start(n, n - 1);
        let advice =
            "Single, ward, centroid and median linkage on the rows themselves need no matrix.";
        let mut matrix = Self {
            linkage,
            values: memory::matrix_of_zeros(1, n_values, "The matrix of distances", advice)?,
            row_starts: (0..n).map(|i| condensed_start(n, i)).collect(),
            members: (0..n as u32).collect(),
            sizes: vec![1.0; n],
            formed_at: vec![0.0; n],
            active: (0..n as u32).collect(),
        };

        let mut rows = matrix.rows_mut(0..n);
        let tasks = chunks(n, ROWS_PER_TASK).zip(rows.chunks_mut(ROWS_PER_TASK));
        let band_ctx = ctx.for_work(n * n * distances.cost());
        band_ctx.for_each_with(tasks, PairwiseScratch::default, |scratch, (band, rows)| {
            fill_band(distances, linkage, band.clone(), rows, scratch, ctx)?;
            ctx.report_progress(2.0 * (band.len() * (n - band.start)) as f64 / (n * n) as f64);
            Ok(())
        })?;
        Ok(matrix)
    }

    /// The number of rows and of columns.
    pub fn n_clusters(&self) -> usize {
        self.members.len()
    }

    /// The row of `cluster`: its dissimilarities to the clusters after it.
    pub fn row(&self, cluster: usize) -> &[f64] {
        &self.values[self.row_starts[cluster]..][..self.n_clusters() - 1 - cluster]
    }

    /// The rows of `clusters`, which must be in ascending order.
    pub fn rows_mut(&mut self, clusters: impl Iterator<Item = usize>) -> Vec<&mut [f64]> {
        let n = self.n_clusters();
        let mut rows = Vec::with_capacity(clusters.size_hint().0);
        let mut remaining = &mut self.values[..];
        let mut n_passed = 0;
        for cluster in clusters {
            let start = self.row_starts[cluster];
            let (row, rest) = remaining[start - n_passed..].split_at_mut(n - 1 - cluster);
            remaining = rest;
            n_passed = start + row.len();
            rows.push(row);
        }
        rows
    }

    /// The index in `values` of the dissimilarity between the clusters `i < j`.
    #[inline(always)]
    pub fn index(&self, i: usize, j: usize) -> usize {
        self.row_starts[i] + (j - i - 1)
    }

    /// The same for two clusters in either order.
    #[inline(always)]
    fn pair_index(&self, a: u32, b: u32) -> usize {
        self.index(a.min(b) as usize, a.max(b) as usize)
    }

    /// For a walk over the active clusters that has reached `step`, prefetches a later entry of the
    /// column of `cluster`. Its row needs no prefetching.
    #[inline(always)]
    fn prefetch_column(&self, step: usize, cluster: u32) {
        if let Some(&ahead) = self.active.get(step + PREFETCH_DISTANCE)
            && ahead < cluster
        {
            prefetch(&self.values[self.pair_index(ahead, cluster)..][..1]);
        }
    }
}

/// Fills `rows`, which are the rows `band` of the matrix, one batch of columns at a time.
fn fill_band(
    distances: Distances,
    linkage: Linkage,
    band: Range<usize>,
    rows: &mut [&mut [f64]],
    scratch: &mut PairwiseScratch,
    ctx: Context,
) -> Result<()> {
    for batch in chunks(distances.n_rows() - band.start, distances.batch_size()) {
        let columns = band.start + batch.start..band.start + batch.end;
        let mut store = |index: usize, values: &[f64]| {
            // Row i starts at column i + 1.
            let row_offset = band.start + index + 1;
            let first_column = columns.start.max(row_offset);
            let out = &mut rows[index][first_column - row_offset..columns.end - row_offset];
            out.copy_from_slice(&values[first_column - columns.start..]);
            if linkage.is_geometric() {
                out.iter_mut().for_each(|value| *value *= *value);
            }
        };

        let above_diagonal = RowSelection::Range(band.start..band.end.min(columns.end - 1));
        let selected = RowSelection::Range(columns.clone());
        distances.for_each_row(&above_diagonal, &selected, scratch, ctx, &mut store)?;
    }
    Ok(())
}

impl Clusters for DistanceMatrix {
    const HAS_FAST_BATCHES: bool = false;

    fn n_initial(&self) -> usize {
        self.n_clusters()
    }

    fn formed_at(&self) -> Result<Vec<f64>> {
        memory::copy(&self.formed_at)
    }

    fn nearest(
        &mut self,
        cluster: u32,
        limit: f64,
        ctx: Context,
    ) -> Result<Option<NearestCluster>> {
        ctx.check_interrupt()?;
        let mut nearest = NearestCluster { cluster, dissimilarity: limit };
        for (step, &other) in self.active.iter().enumerate() {
            if other == cluster {
                continue;
            }
            self.prefetch_column(step, cluster);
            let dissimilarity = self.values[self.pair_index(cluster, other)];
            if dissimilarity < nearest.dissimilarity {
                nearest = NearestCluster { cluster: other, dissimilarity };
            }
        }
        Ok((nearest.cluster != cluster).then_some(nearest))
    }

    fn merge(&mut self, a: u32, b: u32, dissimilarity: f64) -> u32 {
        // The lower number is kept, because its column is shorter.
        let kept = a.min(b);
        let absorbed = a.max(b);
        let size_a = self.sizes[kept as usize];
        let size_b = self.sizes[absorbed as usize];
        let pair = MergedPair { size_a, size_b, dissimilarity };

        self.active.retain(|&cluster| cluster != absorbed);
        for (step, &other) in self.active.iter().enumerate() {
            if other == kept {
                continue;
            }
            self.prefetch_column(step, kept);
            self.prefetch_column(step, absorbed);

            let index = self.pair_index(kept, other);
            let to_kept = self.values[index];
            let to_absorbed = self.values[self.pair_index(absorbed, other)];
            let size = self.sizes[other as usize];
            self.values[index] = self.linkage.lance_williams(pair, to_kept, to_absorbed, size);
        }
        self.sizes[kept as usize] = size_a + size_b;
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metric;
    use crate::testing::{self, Hazard};

    #[test]
    fn every_band_and_batch_lands_in_its_own_cells() {
        let n = ROWS_PER_TASK + 7;
        let x = testing::table(Hazard::None, n, 1, 0);
        let distances = Distances::Between(x.view().into(), Metric::Manhattan.into());
        let matrix = DistanceMatrix::new(distances, Linkage::Average, Context::default()).unwrap();
        let x = x.values();
        for i in 0..n {
            let expected: Vec<f64> = x[i + 1..].iter().map(|other| (x[i] - other).abs()).collect();
            assert_eq!(matrix.row(i), expected);
        }
    }
}
