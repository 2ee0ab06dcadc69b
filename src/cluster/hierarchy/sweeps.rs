//! Merging many pairs of clusters in each pass over the distance matrix.
//!
//! Reading a column of the matrix costs a cache miss for each value, and the nearest-neighbour
//! chain reads four columns for every merge. A *sweep* goes along the rows only. It merges every
//! pair of reciprocal nearest neighbours, closes up the columns, and finds the new minima on the
//! way. It costs O(m²) for m clusters, so sweeps stop once they find too few pairs.

use std::sync::Mutex;

use super::linkage::Linkage;
use super::matrix::DistanceMatrix;
use super::merge::Merge;
use super::merging::NearestCluster;
use crate::data::values_at;
use crate::parallel::{chunks, lock};
use crate::simd::{vector, vectorized};
use crate::{Context, Result, memory};

/// A sweep must merge at least one cluster in this many to be faster than the chain. It is a
/// heuristic for the cost of a cache miss over that of a sequential read.
const MAX_CLUSTERS_PER_MERGE: usize = 48;

/// The pairs whose rows are merged at once. Each needs a buffer as long as a row.
const PAIRS_PER_BATCH: usize = 64;

/// The cost of merging one value of a pair's rows, in the units of `Context::for_work`. It is high
/// because many of them are read down a column.
const WORK_PER_MERGED_VALUE: usize = 8;

/// The rows are cut into this many tasks for each thread, to balance the load.
const TASKS_PER_THREAD: usize = 16;

/// Two clusters to merge, `a < b`. The result keeps the row and the column of `a`.
#[derive(Clone, Copy)]
struct Pair {
    a: usize,
    b: usize,
    weight_of_b: f64,
}

/// What a sweep finds out about each cluster.
struct Minima {
    /// The nearest of the clusters after it, which is the minimum of its row.
    nearest_later: Vec<NearestCluster>,
    /// The smallest dissimilarity to any cluster, in its row or its column.
    overall: Vec<f64>,
}

/// Merges by sweeps for as long as they are faster than the chain. The clusters that are left in
/// `matrix` are numbered afresh, and the merges name rows of the data.
pub(super) fn merge_in_sweeps(matrix: &mut DistanceMatrix, ctx: Context) -> Result<Vec<Merge>> {
    let mut merges = Vec::new();
    // A geometric update depends on the third cluster too, and so on the order of the merges.
    if matrix.linkage.is_geometric() {
        return Ok(merges);
    }

    // Each sweep applies the pairs that the one before it found, so the first only finds minima.
    let n_initial = matrix.n_clusters();
    let mut pairs = Vec::new();
    while matrix.n_clusters() > 1 {
        let ctx = ctx.for_work(matrix.n_clusters().pow(2));
        let batch_work = WORK_PER_MERGED_VALUE * PAIRS_PER_BATCH * matrix.n_clusters();
        ctx.for_short_loops(batch_work, |ctx| merge_rows(matrix, &pairs, ctx))?;
        let minima = merge_columns(matrix, &pairs, ctx)?;

        pairs = reciprocal_pairs(matrix, &minima);
        if pairs.len() * MAX_CLUSTERS_PER_MERGE < matrix.n_clusters() {
            break;
        }

        let DistanceMatrix { formed_at, members, .. } = matrix;
        for &Pair { a, b, .. } in &pairs {
            // Rounding must not sort a merge before those that it builds on.
            let dissimilarity = minima.nearest_later[a].dissimilarity;
            formed_at[a] = dissimilarity.max(formed_at[a]).max(formed_at[b]);
            merges.push(Merge { a: members[a], b: members[b], dissimilarity: formed_at[a] });
        }
        ctx.report_progress(pairs.len() as f64 / n_initial as f64);
    }
    matrix.active.truncate(matrix.n_clusters());
    Ok(merges)
}

/// Disjoint pairs in which neither cluster has a nearer neighbour, in ascending order of `a`.
fn reciprocal_pairs(matrix: &DistanceMatrix, minima: &Minima) -> Vec<Pair> {
    let mut is_paired = vec![false; matrix.n_clusters()];
    let mut pairs = Vec::new();
    for (a, nearest) in minima.nearest_later.iter().enumerate() {
        let b = nearest.cluster as usize;
        let is_reciprocal = nearest.dissimilarity <= minima.overall[a].min(minima.overall[b]);
        if b > a && is_reciprocal && !is_paired[a] && !is_paired[b] {
            is_paired[b] = true;
            let weight_of_b = matrix.linkage.weight_of_b(matrix.sizes[a], matrix.sizes[b]);
            pairs.push(Pair { a, b, weight_of_b });
        }
    }
    pairs
}

/// Sets row `a` of each pair to the dissimilarities from its union to every later cluster, taking
/// those clusters as they were before this sweep.
///
/// A row depends only on later rows, so the pairs go in ascending order. Within a batch, all the
/// dissimilarities to each `b` are copied out before any row is written.
fn merge_rows(matrix: &mut DistanceMatrix, pairs: &[Pair], ctx: Context) -> Result<()> {
    let linkage = matrix.linkage;
    let mut buffers = vec![Vec::new(); PAIRS_PER_BATCH.min(pairs.len())];
    for batch in pairs.chunks(PAIRS_PER_BATCH) {
        ctx.for_each(batch.iter().zip(&mut buffers), |(&Pair { a, b, .. }, to_b)| {
            to_b.clear();
            memory::reserve(to_b, matrix.row(a).len())?;
            to_b.extend((a + 1..b).map(|between| matrix.values[matrix.index(between, b)]));
            to_b.push(0.0);
            to_b.extend_from_slice(matrix.row(b));
            Ok(())
        })?;

        let rows = matrix.rows_mut(batch.iter().map(|pair| pair.a));
        ctx.for_each(rows.into_iter().zip(&buffers).zip(batch), |((to_a, to_b), pair)| {
            vectorized!(_simd => combine_rows(linkage, to_a, to_b, pair.weight_of_b));
            Ok(())
        })?;
    }
    Ok(())
}

#[inline(always)]
fn combine_rows(linkage: Linkage, to_a: &mut [f64], to_b: &[f64], weight_of_b: f64) {
    for (to_a, &to_b) in to_a.iter_mut().zip(to_b) {
        *to_a = linkage.combine(*to_a, to_b, weight_of_b);
    }
}

/// Merges the two columns of each pair, drops the row and the column of every `b`, and renumbers
/// the clusters. Returns the minima of the result.
fn merge_columns(matrix: &mut DistanceMatrix, pairs: &[Pair], ctx: Context) -> Result<Minima> {
    let mut is_kept = vec![true; matrix.n_clusters()];
    for pair in pairs {
        is_kept[pair.b] = false;
        matrix.sizes[pair.a] += matrix.sizes[pair.b];
    }
    let kept: Vec<u32> = (0..is_kept.len() as u32).filter(|&old| is_kept[old as usize]).collect();
    let n_kept = kept.len();
    let sweep = ColumnSweep { linkage: matrix.linkage, pairs, kept: &kept };

    // Minima are exact, so the result does not depend on how the rows are cut into tasks.
    let task_size = n_kept.div_ceil(TASKS_PER_THREAD * ctx.threads());
    let mut rows = matrix.rows_mut(kept.iter().map(|&old| old as usize));
    let mut nearest_later =
        vec![NearestCluster { cluster: 0, dissimilarity: f64::INFINITY }; n_kept];
    let outputs = rows.chunks_mut(task_size).zip(nearest_later.chunks_mut(task_size));
    let tasks = chunks(n_kept, task_size).zip(outputs);
    let all_column_minima = Mutex::new(memory::filled(f64::INFINITY, n_kept)?);
    ctx.for_each(tasks, |(clusters, (rows, nearest_later))| {
        let columns = clusters.start + 1..n_kept;
        let mut column_minima = memory::filled(f64::INFINITY, n_kept)?;
        for ((cluster, row), nearest) in clusters.zip(rows).zip(nearest_later) {
            ctx.check_interrupt()?;
            vectorized!(_simd => sweep.update_row(cluster, row, &mut column_minima));
            if let Some((dissimilarity, index)) =
                vector::min_with_index(&row[..n_kept - 1 - cluster])
            {
                *nearest = NearestCluster { cluster: (cluster + 1 + index) as u32, dissimilarity };
            }
        }
        lower_to(&mut lock(&all_column_minima)[columns.clone()], &column_minima[columns]);
        Ok(())
    })?;

    let mut overall: Vec<f64> = nearest_later.iter().map(|nearest| nearest.dissimilarity).collect();
    lower_to(&mut overall, &lock(&all_column_minima));

    matrix.row_starts = values_at(&matrix.row_starts, &kept);
    matrix.members = values_at(&matrix.members, &kept);
    matrix.sizes = values_at(&matrix.sizes, &kept);
    matrix.formed_at = values_at(&matrix.formed_at, &kept);
    Ok(Minima { nearest_later, overall })
}

/// Lowers each of the `minima` to the matching one of `values`, where that is smaller.
#[inline(always)]
fn lower_to(minima: &mut [f64], values: &[f64]) {
    for (min, &value) in minima.iter_mut().zip(values) {
        *min = if value < *min { value } else { *min };
    }
}

/// What [`merge_columns`] does to every row.
struct ColumnSweep<'a> {
    linkage: Linkage,
    pairs: &'a [Pair],
    /// The old number of each cluster that is kept.
    kept: &'a [u32],
}

impl ColumnSweep<'_> {
    /// Merges and closes up the columns in `row`, which belongs to the cluster whose new number is
    /// `cluster`. Then lowers `column_minima` to its values.
    #[inline(always)]
    fn update_row(&self, cluster: usize, row: &mut [f64], column_minima: &mut [f64]) {
        let Self { linkage, pairs, kept } = *self;
        if !pairs.is_empty() {
            let first_column = kept[cluster] as usize + 1;
            let later_pairs = &pairs[pairs.partition_point(|pair| pair.a < first_column)..];
            for pair in later_pairs {
                let a = pair.a - first_column;
                let b = pair.b - first_column;
                row[a] = linkage.combine(row[a], row[b], pair.weight_of_b);
            }
            for (index, &old_column) in kept[cluster + 1..].iter().enumerate() {
                row[index] = row[old_column as usize - first_column];
            }
        }

        lower_to(&mut column_minima[cluster + 1..], row);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::hierarchy::merging::merge_all;
    use crate::spatial::distances::Distances;
    use crate::testing::{self, Hazard, assert_close};
    use crate::{Matrix, Metric};

    /// Asserts that sweeps and then the chain give the heights of the chain alone. Returns the
    /// number of merges that the sweeps made.
    fn assert_matches_chain(x: &Matrix<f64>, linkage: Linkage) -> usize {
        let ctx = Context::default();
        let distances = Distances::Between(x.view().into(), Metric::Euclidean.into());
        let new_matrix = || DistanceMatrix::new(distances, linkage, ctx).unwrap();
        let log_heights = |merges: Vec<Merge>| {
            let mut logs: Vec<f64> = merges.iter().map(|merge| merge.dissimilarity.ln()).collect();
            logs.sort_by(f64::total_cmp);
            logs
        };

        let mut matrix = new_matrix();
        let mut merges = merge_in_sweeps(&mut matrix, ctx).unwrap();
        let n_swept = merges.len();
        merges.extend(merge_all(&mut matrix, linkage, ctx).unwrap());

        let expected = merge_all(&mut new_matrix(), linkage, ctx).unwrap();
        assert_close(&log_heights(merges), &log_heights(expected), 1e-12);
        n_swept
    }

    #[test]
    fn sweeps_of_several_batches_match_the_chain() {
        let x = testing::table(Hazard::None, 251, 2, 0);
        assert!(assert_matches_chain(&x, Linkage::Average) > 2 * PAIRS_PER_BATCH);
    }

    #[test]
    fn the_chain_takes_over_when_pairs_run_out() {
        // Tight pairs at ever wider gaps: after the first sweep, each finds only one merge.
        let x =
            Matrix::from_fn(122, 1, |i, _| 3f64.powi(i as i32 / 2) * (1.0 + 1e-3 * (i % 2) as f64));
        assert_eq!(assert_matches_chain(&x, Linkage::Complete), 61);
    }
}
