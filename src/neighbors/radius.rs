//! Collects the results of a radius search, as a graph or as counts.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::spatial::nearest::{Collector, Searcher};
use crate::{Context, Data, Result, memory};

/// The size of a radius graph is only known as it grows, so the memory that is left is checked each
/// time that it gains this many entries.
const ENTRIES_PER_MEMORY_CHECK: usize = 1 << 24;

/// The bytes for each entry so far that such a check asks for: 16 for its copy in the graph, and
/// half as much again for the entries still to come.
const BYTES_PER_ENTRY: f64 = 24.0;

/// The queries whose neighbours are copied between two checks for cancellation.
const QUERIES_PER_CHECK: usize = 256;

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

/// The rows within the radius of each query. `searcher` must have been built from `x`.
pub(crate) fn graph(
    searcher: &Searcher,
    x: Data,
    queries: Option<Data>,
    radii: &[f64],
    ctx: Context,
) -> Result<RadiusGraph> {
    let n_entries = AtomicUsize::new(0);
    let neighborhoods = searcher.map_within(x, queries, radii, true, ctx, |collector| {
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

/// How many entries each query would have in the [`graph`].
pub(crate) fn counts(
    searcher: &Searcher,
    x: Data,
    queries: Option<Data>,
    radii: &[f64],
    ctx: Context,
) -> Result<Vec<i64>> {
    let count = |collector: &mut Collector| Ok(collector.count() as i64);
    searcher.map_within(x, queries, radii, false, ctx, count)
}

/// Fails if a radius graph that grows from `n_before` to `n_after` entries is outgrowing memory.
fn check_room_to_grow(n_before: usize, n_after: usize) -> Result<()> {
    if n_before / ENTRIES_PER_MEMORY_CHECK == n_after / ENTRIES_PER_MEMORY_CHECK {
        return Ok(());
    }
    let advice = "Use a smaller radius, or fewer queries at a time.";
    memory::ensure_room(BYTES_PER_ENTRY * n_before as f64, "The result so far", advice)
}
