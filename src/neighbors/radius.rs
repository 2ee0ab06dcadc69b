//! Collects the results of a radius search, as a graph or as counts.
//!
//! A query's place in the graph is known only once all the earlier ones are counted. Until then its
//! neighbours are held in a list. A tree finds a long list again faster than fresh memory can hold
//! it, so such a list is dropped, and a second search writes it straight into the graph.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Zeroable;

use crate::parallel::rows_per_task;
use crate::spatial::nearest::{Collector, Neighbor, Searcher};
use crate::{Context, Data, Result, memory};

/// The size of a radius graph is only known as it grows, so the memory that is left is checked each
/// time that it gains this many entries.
const ENTRIES_PER_MEMORY_CHECK: usize = 1 << 24;

/// The bytes for each entry so far that such a check asks for: 16 for its copy in the graph, and
/// half as much again for the entries still to come.
const BYTES_PER_ENTRY: f64 = 24.0;

/// The most neighbours from a tree that are held. It is a heuristic: they fill one page.
const MAX_HELD_FROM_TREE: usize = 256;

/// The rough cost of copying one entry to fresh memory, in multiply-adds.
const COST_PER_ENTRY: usize = 16;

const ADVICE: &str = "Use a smaller radius, or fewer queries at a time.";

/// The neighbours within a radius of each query, laid out as SciPy's CSR matrices are.
#[derive(Debug, Clone, PartialEq)]
pub struct RadiusGraph<I = i64> {
    /// Query `i` has the entries `indptr[i]..indptr[i + 1]`.
    pub indptr: Vec<i64>,
    /// The row of each entry.
    pub indices: Vec<I>,
    /// The distance of each entry.
    pub distances: Vec<f64>,
}

/// What the first search keeps of a query's neighbours.
#[derive(Default, Clone)]
struct Neighborhood {
    count: usize,
    /// They are `None` if they are to be found again.
    held: Option<Vec<Neighbor>>,
}

/// One query's part of a graph.
struct Entries<'a, I> {
    indices: &'a mut [I],
    distances: &'a mut [f64],
}

impl<I: From<i32>> Entries<'_, I> {
    fn split_off_first(&mut self, len: usize) -> Self {
        Self {
            indices: self.indices.split_off_mut(..len).unwrap_or_default(),
            distances: self.distances.split_off_mut(..len).unwrap_or_default(),
        }
    }

    fn write(&mut self, neighbors: &[Neighbor]) {
        let outputs = self.indices.iter_mut().zip(self.distances.iter_mut());
        for ((index, distance), neighbor) in outputs.zip(neighbors) {
            // The number of rows was checked to fit in 31 bits.
            *index = (neighbor.row as i32).into();
            *distance = neighbor.distance;
        }
    }
}

/// The rows within the radius of each query. `searcher` must have been built from `x`.
pub(crate) fn graph<I: From<i32> + Zeroable + Send>(
    searcher: &Searcher,
    x: Data,
    queries: Option<Data>,
    radii: &[f64],
    ctx: Context,
) -> Result<RadiusGraph<I>> {
    let n_held = AtomicUsize::new(0);
    let neighborhoods = searcher.map_within(x, queries, radii, true, ctx, |collector| {
        let count = collector.count();
        if count > MAX_HELD_FROM_TREE && searcher.uses_tree() {
            return Ok(Neighborhood { count, held: None });
        }
        let n_before = n_held.fetch_add(count, Ordering::Relaxed);
        check_room_to_grow(n_before, n_before + count)?;
        Ok(Neighborhood { count, held: Some(memory::copy(collector.finish()?)?) })
    })?;
    let n_held = n_held.into_inner();
    let n_queries = neighborhoods.len();

    let mut indptr = memory::zeros(n_queries + 1)?;
    for (query, neighborhood) in neighborhoods.iter().enumerate() {
        indptr[query + 1] = indptr[query] + neighborhood.count as i64;
    }
    let n_entries = indptr[n_queries] as usize;
    memory::ensure_room(
        (size_of::<I>() + size_of::<f64>()) as f64 * n_entries as f64,
        "The result",
        ADVICE,
    )?;
    let mut indices = memory::matrix_of_zeros(n_entries, 1, "The result", ADVICE)?;
    let mut distances = memory::matrix_of_zeros(n_entries, 1, "The result", ADVICE)?;

    let mut rest = Entries { indices: &mut indices, distances: &mut distances };
    let tasks =
        neighborhoods.chunks(rows_per_task(COST_PER_ENTRY * n_held / n_queries)).map(|part| {
            (part, rest.split_off_first(part.iter().map(|neighborhood| neighborhood.count).sum()))
        });
    ctx.for_work(COST_PER_ENTRY * n_held).for_each(tasks, |(part, mut rest)| {
        for Neighborhood { count, held } in part {
            rest.split_off_first(*count).write(held.as_deref().unwrap_or_default());
        }
        Ok(())
    })?;

    if n_held < n_entries {
        let mut rest = Entries { indices: &mut indices, distances: &mut distances };
        let outputs =
            memory::collect(neighborhoods.into_iter().map(|Neighborhood { count, held }| {
                let entries = rest.split_off_first(count);
                held.is_none().then_some(entries)
            }))?;
        searcher.for_some_within(x, queries, radii, outputs, ctx, |collector, entries| {
            collector.finish().map(|neighbors| entries.write(neighbors))
        })?;
    }
    Ok(RadiusGraph { indptr, indices, distances })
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
    memory::ensure_room(BYTES_PER_ENTRY * n_before as f64, "The result so far", ADVICE)
}
