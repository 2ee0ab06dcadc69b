//! The centres of HDBSCAN's clusters, with each row weighted by its probability.
//!
//! Centroids take O(n d) time. A medoid takes O(m² d) time for a cluster of m rows, and O(m) memory.

use super::fit::Model;
use crate::cluster::density::Samples;
use crate::data::{RowSelection, typed};
use crate::error::require_size;
use crate::spatial::distances::Distances;
use crate::spatial::pairwise::PairwiseScratch;
use crate::{Context, Data, Matrix, Result, memory};

/// The weighted mean of each cluster of the training rows `x`.
///
/// # Errors
///
/// Fails unless `x` has a row for each label.
pub fn centroids(model: &Model, x: Data) -> Result<Matrix<f64>> {
    let clusters = members(model, x)?;
    let mut centroids = Matrix::for_results(clusters.len(), x.n_cols())?;
    for (rows, centroid) in clusters.iter().zip(centroids.chunks_mut(1)) {
        let total: f64 = rows.iter().map(|&row| model.probabilities[row as usize]).sum();
        for &row in rows {
            let fraction = model.probabilities[row as usize] / total;
            typed!(x, x => x.row(row as usize).add_to(centroid, fraction));
        }
    }
    Ok(centroids)
}

/// For each cluster of the training rows `x`, its row of least weighted distance to the others. A
/// tie goes to the first.
///
/// # Errors
///
/// Fails unless `x` has a row for each label, and the `samples` of the fit give every distance.
pub fn medoids(model: &Model, x: Data, samples: Samples, ctx: Context) -> Result<Matrix<f64>> {
    let clusters = members(model, x)?;
    require_size("the number of samples", samples.checked_len()?, x.n_rows())?;
    let distances = match samples {
        Samples::Rows(rows, weighted) => Distances::Between(rows, weighted),
        Samples::Precomputed(table) => Distances::Square(table),
    };
    distances.check(ctx)?;
    let mut medoids = Matrix::for_results(clusters.len(), x.n_cols())?;
    for (rows, medoid) in clusters.iter().zip(medoids.chunks_mut(1)) {
        let mut costs = memory::zeros::<f64>(rows.len())?;
        let batch_size = distances.batch_size();
        let batches = rows.chunks(batch_size).zip(costs.chunks_mut(batch_size));
        let ctx = ctx.for_work(rows.len() * rows.len() * distances.cost());
        ctx.for_each_with(batches, PairwiseScratch::default, |scratch, (batch, costs)| {
            let mut add_row = |index: usize, distances: &[f64]| {
                let weight = model.probabilities[rows[index] as usize];
                for (cost, distance) in costs.iter_mut().zip(distances) {
                    *cost += weight * distance;
                }
            };
            let batch = RowSelection::List(batch);
            distances.for_each_row(&RowSelection::List(rows), &batch, scratch, ctx, &mut add_row)
        })?;
        if let Some((&row, _)) = rows.iter().zip(&costs).min_by(|a, b| a.1.total_cmp(b.1)) {
            x.read_row(row as usize, medoid);
        }
    }
    Ok(medoids)
}

/// The rows of each cluster.
fn members(model: &Model, x: Data) -> Result<Vec<Vec<u32>>> {
    require_size("the number of rows", x.n_rows(), model.labels.len())?;
    let mut clusters = memory::filled(Vec::new(), model.cluster_nodes.len())?;
    for (row, &label) in (0..).zip(&model.labels) {
        if let Ok(cluster) = usize::try_from(label) {
            memory::push(&mut clusters[cluster], row)?;
        }
    }
    Ok(clusters)
}
