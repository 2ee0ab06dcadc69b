//! The public index for neighbour searches. The searches themselves are in `spatial::nearest`.

use super::params::Weighting;
use super::radius::{self, RadiusGraph};
use super::radius_vote::{self, RadiusPrediction, Targets};
use crate::spatial::nearest::{Algorithm, Searcher};
use crate::{Context, Data, Matrix, Result, WeightedMetric};

/// An index of the rows of a matrix, for exact neighbour searches. It borrows the matrix.
///
/// If a search has `None` for its `queries`, they are the indexed rows, and no row counts as its
/// own neighbour. Neighbours are in order of distance, and then of row.
///
/// ```
/// use mlrs::neighbors::{Algorithm, Index};
/// use mlrs::{Context, Data, MatrixView, Metric};
///
/// let ctx = Context::default();
/// let x = Data::from(MatrixView::new(&[0.0, 1.0, 5.0], 3, 1)?);
/// let index = Index::new(x, Metric::Euclidean.into(), Algorithm::Auto, ctx)?;
///
/// let (distances, indices) = index.nearest(None, 1, ctx)?;
/// assert_eq!(distances.values(), [1.0, 1.0, 4.0]);
/// assert_eq!(indices.values(), [1, 0, 1]);
/// assert_eq!(index.count_within(None, &[2.0], ctx)?, [1, 1, 0]);
/// # Ok::<(), mlrs::Error>(())
/// ```
pub struct Index<'a> {
    x: Data<'a>,
    searcher: Searcher,
}

impl<'a> Index<'a> {
    /// Builds the index of the rows of `x`.
    ///
    /// # Errors
    ///
    /// Fails if `x` is empty or not finite, if all its values are so small that their squares
    /// vanish, or if the metric does not suit it.
    pub fn new(
        x: Data<'a>,
        metric: WeightedMetric,
        algorithm: Algorithm,
        ctx: Context,
    ) -> Result<Self> {
        Ok(Self { x, searcher: Searcher::new(x, metric, algorithm, ctx)? })
    }

    /// An index of rows that are known only by the `distances` among them. Its queries are
    /// distances too, with a column for each indexed row. In a sparse table of distances, only the
    /// stored entries are candidates.
    ///
    /// # Errors
    ///
    /// Fails if a distance is negative or not finite.
    pub fn precomputed(distances: Data<'a>, ctx: Context) -> Result<Self> {
        distances.check_distances(0.0, ctx)?;
        Ok(Self { x: distances, searcher: Searcher::precomputed(distances.n_cols()) })
    }

    /// Whether searches use a KD-tree. If that choice was left to the first query, it is made now.
    pub fn uses_tree(&self) -> bool {
        self.searcher.build(self.x, Context::default()).is_ok() && self.searcher.uses_tree()
    }

    /// The distances from each query to its `n_neighbors` nearest rows, and the indices of
    /// those rows. Both have a row for each query.
    ///
    /// # Errors
    ///
    /// Fails if `n_neighbors` is 0 or more than there are, if the queries are not finite or have a
    /// different number of features, or if a distance overflows.
    pub fn nearest(
        &self,
        queries: Option<Data>,
        n_neighbors: usize,
        ctx: Context,
    ) -> Result<(Matrix<f64>, Matrix<i64>)> {
        self.searcher.k_nearest(self.x, queries, n_neighbors, ctx)
    }

    /// The rows that are no farther from each query than its radius. `radii` has one radius
    /// for each query, or one for all.
    ///
    /// # Errors
    ///
    /// Fails if a radius is negative or NaN, if the queries are not finite or have a different
    /// number of features, or if the result does not fit in memory.
    pub fn within(
        &self,
        queries: Option<Data>,
        radii: &[f64],
        ctx: Context,
    ) -> Result<RadiusGraph> {
        radius::graph(&self.searcher, self.x, queries, radii, ctx)
    }

    /// How many rows [`Index::within`] would find for each query. They are not all kept in memory.
    ///
    /// # Errors
    ///
    /// Fails on the same radii and queries as [`Index::within`].
    pub fn count_within(
        &self,
        queries: Option<Data>,
        radii: &[f64],
        ctx: Context,
    ) -> Result<Vec<i64>> {
        radius::counts(&self.searcher, self.x, queries, radii, ctx)
    }

    /// For each query, the weighted mean of the `targets` of the rows within `radius`. Only a batch
    /// of neighbourhoods for each thread is in memory at a time.
    ///
    /// # Errors
    ///
    /// Fails on the same radii and queries as [`Index::within`], or if some row has no target.
    pub fn predict_within(
        &self,
        queries: Option<Data>,
        radius: f64,
        weighting: Weighting,
        targets: Targets,
        ctx: Context,
    ) -> Result<RadiusPrediction> {
        radius_vote::search(&self.searcher, self.x, queries, radius, weighting, targets, ctx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MatrixView, Metric};

    #[test]
    fn a_radius_graph_is_ordered_by_distance_and_then_by_row() {
        let ctx = Context::default();
        let x = Data::from(MatrixView::new(&[2.0, 1.0, 0.0, 9.0], 4, 1).unwrap());
        let index = Index::new(x, Metric::Euclidean.into(), Algorithm::Auto, ctx).unwrap();
        let graph = index.within(None, &[2.0], ctx).unwrap();
        assert_eq!(graph.indptr, [0, 2, 4, 6, 6]);
        assert_eq!(graph.indices, [1, 2, 0, 2, 1, 0]);
        assert_eq!(graph.distances, [1.0, 2.0, 1.0, 1.0, 1.0, 2.0]);
    }

    #[test]
    fn precomputed_distances_are_checked_and_searched() {
        let ctx = Context::default();
        let distances = MatrixView::new(&[0.0, 1.0, 5.0, 1.0, 0.0, 4.0, 5.0, 4.0, 0.0], 3, 3);
        let index = Index::precomputed(distances.unwrap().into(), ctx).unwrap();
        assert_eq!(index.nearest(None, 1, ctx).unwrap().1.values(), [1, 0, 1]);

        let negative = MatrixView::new(&[0.0, -1.0, -1.0, 0.0], 2, 2).unwrap();
        assert!(Index::precomputed(negative.into(), ctx).is_err());
    }
}
