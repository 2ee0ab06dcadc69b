//! A K-means fit of rows in partitions: seeding and Lloyd's algorithm, for each restart.

use super::clustering::PartitionedClustering;
use super::remote::RemoteRows;
use super::seeding;
use crate::cluster::kmeans::lloyd::{self, Clustering, Run, StoppingRule};
use crate::cluster::kmeans::params::Params;
use crate::cluster::kmeans::problem::zero_centers;
use crate::data::Weights;
use crate::error::{check_overflow, require};
use crate::simd::{vector, vectorized};
use crate::{Context, Result};

/// The best run. The labels stay with the partitions, which can predict them from its centres.
pub(crate) struct PartitionedFit {
    pub run: Run,
    /// The number of clusters that have a row of positive weight.
    pub n_nonempty_clusters: usize,
}

/// Clusters the `rows`. From the same initial centres, it takes the steps of a fit in memory.
pub(crate) fn fit(rows: RemoteRows, params: &Params, ctx: Context) -> Result<PartitionedFit> {
    require(rows.n_cols > 0, "the number of columns", "at least 1", rows.n_cols)?;
    params.check(rows.n_rows, rows.n_cols)?;
    params.check_euclidean()?;
    let stopping = StoppingRule::new(params, mean_variance(rows, params.seed)?);

    let n_init = params.init.n_init();
    let ctx = ctx.subtask(1.0 / n_init as f64);
    let mut best: Option<PartitionedFit> = None;
    for run_index in 0..n_init {
        let start = seeding::initial_centers(rows, params, run_index, ctx)?;
        let mut clustering = PartitionedClustering::new(rows, params.n_clusters)?;
        let run = lloyd::run(&mut clustering, start, stopping, ctx)?;

        if best.as_ref().is_none_or(|best| run.inertia < best.run.inertia) {
            let n_nonempty_clusters = clustering.sizes().iter().filter(|&&size| size > 0).count();
            best = Some(PartitionedFit { run, n_nonempty_clusters });
        }
    }
    Ok(best.expect("there is at least one run"))
}

/// The mean of the columns' variances. Its first query also checks every partition.
///
/// It comes from the mean squared distance to an anchor, less the squared distance of the mean to
/// that anchor. The anchor is a random row, so an offset in the data costs no digits.
fn mean_variance(rows: RemoteRows, seed: u64) -> Result<f64> {
    let anchor = rows.sample_by_weight(1, seed)?;
    if anchor.n_rows() == 0 {
        // Every weight is zero, which is refused as it is for rows in memory.
        Weights::new(Some(&[0.0]), 1)?;
    }
    let summary = rows.summary(anchor.view())?;
    let mut mean = zero_centers(1, rows.n_cols)?;
    summary.sums.write_mean(0, mean.row_mut(0));

    let offset = vectorized!(simd => vector::squared_distance(simd, mean.row(0), anchor.row(0)));
    let total_variance = summary.inertia / summary.sums.weight(0) - offset;
    check_overflow("The variance of X", &[total_variance])?;
    Ok(total_variance.max(0.0) / rows.n_cols as f64)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::super::partition::{Partition, answer};
    use super::super::query::Query;
    use super::*;
    use crate::cluster::kmeans::fit::fit as fit_in_memory;
    use crate::cluster::kmeans::params::Init;
    use crate::cluster::kmeans::testing::first_rows;
    use crate::testing::{Hazard, assert_close, layouts, table, weights};
    use crate::{Matrix, OwnedData};

    const N_ROWS: usize = 60;

    /// Where the partitions start and end. Under [`weights`], the second has no weight at all.
    const BOUNDARIES: [usize; 5] = [0, 4, 5, 41, N_ROWS];

    /// Fits `data` in partitions, and counts the queries.
    fn fit_in_partitions(
        data: &OwnedData,
        weights: &[f64],
        params: &Params,
    ) -> Result<(PartitionedFit, usize)> {
        let ctx = Context::default();
        let x = data.view();
        let n_queries = Cell::new(0);
        let ask = |query: Query| {
            n_queries.set(n_queries.get() + 1);
            let answers = BOUNDARIES.windows(2).map(|span| {
                let indices: Vec<u32> = (span[0] as u32..span[1] as u32).collect();
                let copy = x.copy_rows(&indices)?;
                let weights = Some(&weights[span[0]..span[1]]);
                answer(Partition { x: copy.view(), weights, first_row: span[0] }, &query, ctx)
            });
            answers.reduce(|merged, later| merged?.merge(later?)).unwrap()
        };
        let rows = RemoteRows { n_rows: N_ROWS, n_cols: x.n_cols(), is_f32: x.is_f32(), ask: &ask };
        Ok((fit(rows, params, ctx)?, n_queries.get()))
    }

    #[test]
    fn takes_the_steps_of_a_fit_in_memory() {
        let weights = weights(N_ROWS, 1);
        let limits = [(0.0, 300), (0.0, 2), (0.05, 300), (1e-4, 300), (0.0, 300)];
        for (hazard, (tol, max_iter)) in Hazard::ALL.into_iter().zip(limits) {
            let x = table(hazard, N_ROWS, 5, 2);
            // Two clusters start empty: one has a copy of another's centre, and one is far away.
            let mut start = first_rows(&x, 5);
            start.row_mut(1).copy_from_slice(x.row(0));
            start.row_mut(3).fill(-1e12);
            let params = Params { init: Init::Given(vec![start]), tol, max_iter, ..Params::new(5) };

            for data in layouts(&x) {
                let ctx = Context::default();
                let expected = fit_in_memory(data.view(), Some(&weights), &params, ctx).unwrap();
                let (found, _) = fit_in_partitions(&data, &weights, &params).unwrap();
                assert_eq!(found.n_nonempty_clusters, 5);
                assert_eq!(found.run.n_iter, expected.n_iter);
                assert_eq!(found.run.converged, expected.converged);
                assert_close(&[found.run.inertia], &[expected.inertia], 1e-10);
                for j in 0..5 {
                    assert_close(found.run.centers.row(j), expected.centers.row(j), 1e-14);
                }
            }
        }
    }

    #[test]
    fn seeding_finds_small_distant_clusters_in_nine_queries() {
        let noise = table(Hazard::None, N_ROWS, 4, 1);
        // Rows 0, 20 and 40 are each a cluster alone.
        let x = Matrix::from_fn(N_ROWS, 4, |i, j| {
            noise.row(i)[j] + if i == 20 * j { 1000.0 } else { 0.0 }
        });
        let data = OwnedData::DenseF64(x);
        let params = Params { tol: 0.0, ..Params::new(4) };
        let (found, n_queries) = fit_in_partitions(&data, &[1.0; N_ROWS], &params).unwrap();

        assert!(found.run.inertia < 1000.0);
        assert!(n_queries <= 9 + found.run.n_iter + 1);
    }

    #[test]
    fn with_too_few_distinct_rows_some_clusters_stay_empty() {
        let data = OwnedData::DenseF64(Matrix::from_fn(N_ROWS, 2, |i, _| (i % 2) as f64));
        let mut weights = [0.0; N_ROWS];
        assert!(fit_in_partitions(&data, &weights, &Params::new(4)).is_err());

        weights[40..43].fill(1.0);
        for init in [Init::KMeansPlusPlus(2), Init::Random(2)] {
            let params = Params { init, ..Params::new(4) };
            let (found, _) = fit_in_partitions(&data, &weights, &params).unwrap();
            assert_eq!(found.n_nonempty_clusters, 2);
            assert_eq!(found.run.inertia, 0.0);
        }
    }
}
