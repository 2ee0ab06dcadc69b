//! Agglomerative clustering: merge the two closest clusters, until one is left.
//!
//! [`fit`] returns the whole [`Dendrogram`], which can then be cut into any number of clusters. The
//! one parameter is the [`Linkage`], which defines how close two clusters are.
//!
//! ```
//! use mlrs::cluster::Distances;
//! use mlrs::cluster::hierarchy::{self, Linkage};
//! use mlrs::{Context, MatrixView, Metric};
//!
//! let x = MatrixView::new(&[0.0, 1.0, 5.0], 3, 1)?;
//! let distances = Distances::Between(x.into(), Metric::Euclidean.into());
//! let dendrogram = hierarchy::fit(distances, Linkage::Average, Context::default())?;
//! assert_eq!(dendrogram.cut(2)?, [0, 0, 1]);
//! assert_eq!(dendrogram.heights().collect::<Vec<_>>(), [1.0, 4.5]);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! # Methods
//!
//! The textbook loop is O(n³). Every method here gives a tree that this loop could give, in which
//! each merge is a minimum at its step. Where distances tie, which of those trees it is depends on
//! the data and its order alone.
//!
//! | linkage | from rows | from precomputed distances |
//! | --- | --- | --- |
//! | single | a minimum spanning tree, O(n d) memory | a distance matrix |
//! | Ward, centroid, median | centroids, O(n d) memory | a distance matrix |
//! | complete, average, weighted | a distance matrix, 4 n² bytes | a distance matrix |
//!
//! Ward, centroid and median linkage also use the matrix where rows are so long that it is small
//! beside them, and single linkage does for a few hundred rows.
//! Time is O(n² d), or about O(n log n) where a KD-tree finds the neighbours.

mod centroid_search;
mod centroids;
mod components;
mod constrained;
mod dendrogram;
mod linkage;
mod matrix;
mod merge;
mod merging;
#[cfg(test)]
mod naive;
mod sweeps;

use centroid_search::CentroidSearch;
pub use dendrogram::Dendrogram;
pub use linkage::Linkage;
use matrix::DistanceMatrix;
use merge::Merge;

use crate::spatial::distances::Distances;
use crate::spatial::nearest::WideScan;
use crate::spatial::spanning_tree::minimum_spanning_tree;
use crate::{Context, Data, Result, WeightedMetric, memory};

/// With at least this many features, and at most this many rows for each, the matrix is no larger
/// than a few copies of the rows. It then beats centroids, whose distances are computed again and
/// again. Both limits are heuristics.
const MIN_FEATURES_FOR_MATRIX: usize = 64;
const MAX_ROWS_PER_FEATURE_FOR_MATRIX: usize = 8;

/// Within these limits the matrix beats a spanning tree, whose rounds measure many pairs again. With
/// 8 to 50 features, the matrix was faster at 250 rows and the tree at 500.
const MAX_SMALL_ROWS: usize = 384;
const MIN_SMALL_FEATURES: usize = 6;

/// Merges the rows into one cluster, and returns the record of the merges.
///
/// Ward, centroid and median linkage take precomputed distances to be Euclidean.
///
/// # Errors
///
/// Fails if there are fewer than two rows, if the rows or distances are not valid, if Ward,
/// centroid or median linkage is given a metric that is not Euclidean, if a row is all zeros under
/// the cosine, if a distance overflows, or if the distance matrix does not fit in memory.
pub fn fit(distances: Distances, linkage: Linkage, ctx: Context) -> Result<Dendrogram> {
    linkage.check(distances, ctx)?;
    let mut merges = match distances {
        Distances::Between(x, weighted) if linkage == Linkage::Single && !is_small(x) => {
            merge_by_spanning_tree(x, weighted, ctx)?
        }
        Distances::Between(x, _) if linkage.is_geometric() && !prefers_matrix(x) => {
            merge_by_centroids(x, linkage, ctx)?
        }
        _ => merge_by_matrix(distances, linkage, ctx)?,
    };

    // Under a reducible linkage the merges are found in any order, and no merge is lower than one
    // that it builds on. A stable sort thus gives the textbook's order.
    if linkage.is_reducible() {
        merges = ctx.sorted_by_key(&merges, Merge::key)?;
    }
    Dendrogram::from_merges(&merges, linkage)
}

/// As [`fit`], but only clusters that are joined by one of `edges`, each a pair of rows, may merge.
/// Single, complete, average and weighted linkage then look only at the distances along edges.
///
/// It also returns the number of connected components of the graph. If there are several, every two
/// of them are first joined by an edge between their closest rows.
///
/// # Errors
///
/// Fails where [`fit`] does, if an edge names a row that does not exist, or if Ward, centroid or
/// median linkage is given precomputed distances.
pub fn fit_constrained(
    distances: Distances,
    linkage: Linkage,
    edges: &[[u32; 2]],
    ctx: Context,
) -> Result<(Dendrogram, usize)> {
    linkage.check(distances, ctx)?;
    let (merges, n_components) = constrained::merge_along_edges(distances, linkage, edges, ctx)?;
    Ok((Dendrogram::from_merges(&merges, linkage)?, n_components))
}

fn is_small(x: Data) -> bool {
    x.n_rows() <= MAX_SMALL_ROWS && x.n_cols() >= MIN_SMALL_FEATURES
}

fn prefers_matrix(x: Data) -> bool {
    x.n_cols() >= MIN_FEATURES_FOR_MATRIX
        && x.n_rows() <= MAX_ROWS_PER_FEATURE_FOR_MATRIX * x.n_cols()
}

/// The merges of single linkage are the edges of a minimum spanning tree (Gower and Ross, 1969).
fn merge_by_spanning_tree(x: Data, weighted: WeightedMetric, ctx: Context) -> Result<Vec<Merge>> {
    memory::collect(minimum_spanning_tree(x, weighted, ctx)?.into_iter().map(Merge::from))
}

fn merge_by_centroids(x: Data, linkage: Linkage, ctx: Context) -> Result<Vec<Merge>> {
    let (mut clusters, rows) = CentroidSearch::new(x, linkage, ctx)?;
    let merges = merging::merge_all(&mut clusters, linkage, ctx)?;
    memory::collect(merges.into_iter().map(|merge| merge.renumbered(&rows)))
}

fn merge_by_matrix(distances: Distances, linkage: Linkage, ctx: Context) -> Result<Vec<Merge>> {
    if let Distances::Between(x, WeightedMetric { metric, .. }) = distances
        && WideScan::supports(x, metric)
    {
        let mut table = WideScan::new(x, metric, ctx)?.table(x, ctx)?;
        for value in table.values_mut() {
            *value = metric.distance_from_reduced(*value, x.n_cols());
        }
        return merge_by_matrix(Distances::Square(table.view().into()), linkage, ctx);
    }

    // For reporting progress, half of the work is filling the matrix and half is merging.
    let mut matrix = DistanceMatrix::new(distances, linkage, ctx.subtask(0.5))?;
    let mut merges = sweeps::merge_in_sweeps(&mut matrix, ctx.subtask(0.5))?;

    let fraction_left = 1.0 - merges.len() as f64 / distances.n_rows() as f64;
    let last_merges = merging::merge_all(&mut matrix, linkage, ctx.subtask(0.5 * fraction_left))?;
    let last_merges = last_merges.into_iter().map(|merge| merge.renumbered(&matrix.members));
    memory::extend(&mut merges, last_merges)?;
    Ok(merges)
}

#[cfg(test)]
mod tests {
    use super::naive::{LINKAGES, assert_is_greedy};
    use super::*;
    use crate::Metric;
    use crate::spatial::naive::distance_matrix;
    use crate::testing::{self, Hazard};

    #[test]
    fn every_merge_is_a_minimum_at_its_step() {
        for (index, hazard) in Hazard::ALL.into_iter().enumerate() {
            let values = testing::table(hazard, 35, 3, 0);
            let x = &testing::layouts(&values)[index % 4];
            let square = distance_matrix(Metric::Euclidean, &values, &values);
            for linkage in LINKAGES {
                for distances in [
                    Distances::Between(x.view(), Metric::Euclidean.into()),
                    Distances::Square(square.view().into()),
                ] {
                    let dendrogram = fit(distances, linkage, Context::default()).unwrap();
                    assert_is_greedy(&dendrogram, linkage, &square);
                }
            }
        }
    }
}
