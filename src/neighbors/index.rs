//! The public index for neighbour searches. The searches themselves are in `spatial::nearest`.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::spatial::nearest::{Algorithm, Collector, Searcher};
use crate::{Context, Data, Matrix, Result, WeightedMetric, memory};

/// The size of a radius graph is only known as it grows, so the memory that is left is checked each
/// time that it gains this many entries.
const ENTRIES_PER_MEMORY_CHECK: usize = 1 << 24;

/// The bytes for each entry so far that such a check asks for: 16 for its copy in the graph, and
/// half as much again for the entries still to come.
const BYTES_PER_ENTRY: f64 = 24.0;

/// The queries whose neighbours are copied between two checks for cancellation.
const QUERIES_PER_CHECK: usize = 256;

/// An index of the rows of a matrix, for exact neighbour searches.
///
/// It does not hold the matrix, so every search takes it again as `x`. That must be the matrix that
/// the index was built from: only its shape and layout are checked.
///
/// If a search has `None` for its `queries`, they are the rows of `x`, and no row counts as its own
/// neighbour. Neighbours are in order of distance, and then of row.
///
/// ```
/// use mlrs::neighbors::{Algorithm, Index};
/// use mlrs::{Context, Data, MatrixView, Metric};
///
/// let ctx = Context::default();
/// let x = Data::from(MatrixView::new(&[0.0, 1.0, 5.0], 3, 1)?);
/// let index = Index::new(x, Metric::Euclidean.into(), Algorithm::Auto, ctx)?;
///
/// let (distances, indices) = index.nearest(x, None, 1, ctx)?;
/// assert_eq!(distances.values(), [1.0, 1.0, 4.0]);
/// assert_eq!(indices.values(), [1, 0, 1]);
/// assert_eq!(index.count_within(x, None, &[2.0], ctx)?, [1, 1, 0]);
/// # Ok::<(), mlrs::Error>(())
/// ```
pub struct Index {
    searcher: Searcher,
}

/// The neighbours within a radius of each query, laid out as SciPy's CSR matrices are.
#[derive(Debug, Clone, PartialEq)]
pub struct RadiusGraph {
    /// Query `i` has the entries `indptr[i]..indptr[i + 1]`.
    pub indptr: Vec<i64>,
    /// The row of each entry.
    pub indices: Vec<i64>,
    /// The distance of each entry.
    pub distances: Vec<f64>,
}

impl Index {
    /// Builds the index of the rows of `x`.
    ///
    /// # Errors
    ///
    /// Fails if `x` is empty or not finite, if all its values are so small that their squares
    /// vanish, or if the metric does not suit it.
    pub fn new(
        x: Data,
        metric: WeightedMetric,
        algorithm: Algorithm,
        ctx: Context,
    ) -> Result<Self> {
        Ok(Self { searcher: Searcher::new(x, metric, algorithm, ctx)? })
    }

    /// An index for queries that are distances, with a column for each of `n_rows` training rows.
    /// In a sparse table of distances, only the stored entries are candidates.
    pub fn precomputed(n_rows: usize) -> Self {
        Self { searcher: Searcher::precomputed(n_rows) }
    }

    /// Whether searches use a KD-tree.
    pub fn uses_tree(&self) -> bool {
        self.searcher.uses_tree()
    }

    /// The distances from each query to its `n_neighbors` nearest rows of `x`, and the indices of
    /// those rows. Both have a row for each query.
    ///
    /// # Errors
    ///
    /// Fails if `n_neighbors` is 0 or more than there are, if the queries are not finite or have a
    /// different number of features, or if a distance overflows.
    pub fn nearest(
        &self,
        x: Data,
        queries: Option<Data>,
        n_neighbors: usize,
        ctx: Context,
    ) -> Result<(Matrix<f64>, Matrix<i64>)> {
        self.searcher.k_nearest(x, queries, n_neighbors, ctx)
    }

    /// The rows of `x` that are no farther from each query than its radius. `radii` has one radius
    /// for each query, or one for all.
    ///
    /// # Errors
    ///
    /// Fails if a radius is negative or NaN, if the queries are not finite or have a different
    /// number of features, or if the result does not fit in memory.
    pub fn within(
        &self,
        x: Data,
        queries: Option<Data>,
        radii: &[f64],
        ctx: Context,
    ) -> Result<RadiusGraph> {
        let n_entries = AtomicUsize::new(0);
        let neighborhoods = self.searcher.map_within(x, queries, radii, ctx, |collector| {
            let n_before = n_entries.fetch_add(collector.count(), Ordering::Relaxed);
            check_room_to_grow(n_before, n_before + collector.count())?;
            memory::copy(collector.finish()?)
        })?;

        let n_entries = n_entries.into_inner();
        let mut graph = RadiusGraph {
            indptr: memory::with_capacity(neighborhoods.len() + 1)?,
            indices: memory::with_capacity(n_entries)?,
            distances: memory::with_capacity(n_entries)?,
        };
        graph.indptr.push(0);
        for (query, neighbors) in neighborhoods.into_iter().enumerate() {
            if query.is_multiple_of(QUERIES_PER_CHECK) {
                ctx.check_interrupt()?;
            }
            graph.distances.extend(neighbors.iter().map(|neighbor| neighbor.distance));
            graph.indices.extend(neighbors.iter().map(|neighbor| i64::from(neighbor.row)));
            graph.indptr.push(graph.indices.len() as i64);
        }
        Ok(graph)
    }

    /// How many rows [`Index::within`] would find for each query. They are not all kept in memory.
    ///
    /// # Errors
    ///
    /// Fails on the same radii and queries as [`Index::within`].
    pub fn count_within(
        &self,
        x: Data,
        queries: Option<Data>,
        radii: &[f64],
        ctx: Context,
    ) -> Result<Vec<i64>> {
        let count = |collector: &mut Collector| Ok(collector.count() as i64);
        self.searcher.map_within(x, queries, radii, ctx, count)
    }
}

/// Fails if a radius graph that grows from `n_before` to `n_after` entries is outgrowing memory.
fn check_room_to_grow(n_before: usize, n_after: usize) -> Result<()> {
    if n_before / ENTRIES_PER_MEMORY_CHECK == n_after / ENTRIES_PER_MEMORY_CHECK {
        return Ok(());
    }
    let advice = "Use a smaller radius, or fewer queries at a time.";
    memory::ensure_room(BYTES_PER_ENTRY * n_before as f64, "The result so far", advice)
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
        let graph = index.within(x, None, &[2.0], ctx).unwrap();
        assert_eq!(graph.indptr, [0, 2, 4, 6, 6]);
        assert_eq!(graph.indices, [1, 2, 0, 2, 1, 0]);
        assert_eq!(graph.distances, [1.0, 2.0, 1.0, 1.0, 1.0, 2.0]);
    }
}
