//! Borůvka's algorithm (1926). In each round, every component takes its shortest outgoing edge, so
//! O(log n) rounds leave one component.
//!
//! Each point remembers the nearest point outside its component, its *link*. A link stays right
//! until both its ends are in one component, and its distance is a lower bound ever after. So most
//! points need no search in most rounds.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::parallel::rows_per_task;
use crate::spatial::distances::DISTANCE_OVERFLOW;
use crate::spatial::union_find::UnionFind;
use crate::{Context, Result, memory};

/// Stands for no point, or no component.
pub(super) const NONE: u32 = u32::MAX;

/// The rough cost of one pass of bookkeeping over a point, in multiply-adds.
const COST_PER_POINT: usize = 16;

/// An edge between two rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    pub a: u32,
    pub b: u32,
    pub distance: f64,
}

/// The nearest point outside a point's own component.
#[derive(Clone, Copy)]
pub(super) struct Link {
    /// The distance to it, or a lower bound on that if it is not known.
    pub distance: f64,
    /// The point, or [`NONE`] if it is not known.
    pub to: u32,
}

impl Link {
    #[inline(always)]
    pub fn unknown(lower_bound: f64) -> Self {
        Self { distance: lower_bound, to: NONE }
    }

    #[inline(always)]
    fn is_known(self) -> bool {
        self.to != NONE
    }

    /// Whether a search from this point could find an edge shorter than `shortest`.
    #[inline(always)]
    pub fn needs_search(self, shortest: f64) -> bool {
        !self.is_known() & (self.distance < shortest)
    }
}

/// The components at the start of a round, numbered from zero.
pub(super) struct Forest {
    /// The component of each point.
    pub components: Vec<u32>,
    /// The shortest known link out of each component. It is 0 for one that needs no search.
    pub shortest: Vec<f64>,
    sizes: Vec<u32>,
}

/// The edges of a minimum spanning tree of `n` points.
///
/// `search` must update the links so that they include a shortest edge out of every component, but
/// for the largest, whose [`Forest::shortest`] is 0. Its distances may be in any increasing scale.
pub(super) fn boruvka(
    n: usize,
    ctx: Context,
    search: impl Fn(&Forest, &mut [Link]) -> Result<()>,
) -> Result<Vec<Edge>> {
    let mut forest = Forest {
        components: memory::collect(0..n as u32)?,
        shortest: memory::filled(f64::INFINITY, n)?,
        sizes: memory::filled(1, n)?,
    };
    let mut links = memory::filled(Link::unknown(0.0), n)?;
    let mut edges = memory::with_capacity(n)?;

    while forest.n_components() > 1 {
        // The largest component would have the longest search, and the others' edges join it
        // anyway.
        let n_before = forest.n_components();
        let largest = (0..n_before).max_by_key(|&component| forest.sizes[component]).unwrap_or(0);
        forest.shortest[largest] = 0.0;
        search(&forest, &mut links)?;

        let joined = forest.add_shortest_edges(&links, largest, &mut edges)?;
        forest.contract(joined, ctx)?;
        forest.expire_links(&mut links, ctx)?;

        let shrinkage = n_before as f64 / forest.n_components() as f64;
        ctx.report_progress(shrinkage.ln() / (n as f64).ln());
    }
    Ok(edges)
}

impl Forest {
    fn n_components(&self) -> usize {
        self.sizes.len()
    }

    /// Adds to `edges` the shortest link out of each component but `skipped`. Returns the sets of
    /// components that they join.
    fn add_shortest_edges(
        &self,
        links: &[Link],
        skipped: usize,
        edges: &mut Vec<Edge>,
    ) -> Result<UnionFind> {
        let no_edge = Edge { a: NONE, b: NONE, distance: f64::INFINITY };
        let mut shortest = memory::filled(no_edge, self.n_components())?;
        for ((point, link), &component) in (0..).zip(links).zip(&self.components) {
            let edge = &mut shortest[component as usize];
            if link.is_known() && link.distance < edge.distance {
                *edge = Edge { a: point, b: link.to, distance: link.distance };
            }
        }

        let mut joined = UnionFind::new(self.n_components())?;
        for (component, edge) in shortest.into_iter().enumerate() {
            if component == skipped {
                continue;
            }
            if edge.b == NONE {
                return Err(DISTANCE_OVERFLOW);
            }
            // The edges of a cycle are all equally long, so any of them can be the one left out.
            if joined.union(component as u32, self.components[edge.b as usize]).is_some() {
                edges.push(edge);
            }
        }
        Ok(joined)
    }

    /// Makes one component of each set in `joined`, numbered in order of first appearance.
    fn contract(&mut self, mut joined: UnionFind, ctx: Context) -> Result<()> {
        let mut new_numbers = memory::filled(NONE, self.n_components())?;
        let old_sizes = std::mem::take(&mut self.sizes);
        for (component, size) in old_sizes.into_iter().enumerate() {
            let root = joined.find(component as u32) as usize;
            if new_numbers[root] == NONE {
                new_numbers[root] = self.sizes.len() as u32;
                memory::push(&mut self.sizes, 0)?;
            }
            new_numbers[component] = new_numbers[root];
            self.sizes[new_numbers[root] as usize] += size;
        }

        let ctx = ctx.for_work(COST_PER_POINT * self.components.len());
        ctx.for_each(self.components.chunks_mut(rows_per_task(COST_PER_POINT)), |components| {
            components
                .iter_mut()
                .for_each(|component| *component = new_numbers[*component as usize]);
            Ok(())
        })
    }

    /// Turns the links that lie within a component into lower bounds, and finds the shortest of the
    /// rest for each component.
    fn expire_links(&mut self, links: &mut [Link], ctx: Context) -> Result<()> {
        // Distances are not negative, so they order as their bits do.
        let no_link = |_| AtomicU64::new(f64::INFINITY.to_bits());
        let shortest = memory::collect((0..self.n_components()).map(no_link))?;

        let task_size = rows_per_task(COST_PER_POINT);
        let ctx = ctx.for_work(COST_PER_POINT * links.len());
        ctx.for_each(
            links.chunks_mut(task_size).zip(self.components.chunks(task_size)),
            |(links, components)| {
                for (link, &component) in
                    links.iter_mut().zip(components).filter(|(link, _)| link.is_known())
                {
                    if self.components[link.to as usize] == component {
                        *link = Link::unknown(link.distance);
                    } else {
                        let shortest = &shortest[component as usize];
                        let bits = link.distance.abs().to_bits();
                        // Most links are not the shortest, and a read is cheaper than an exchange.
                        if bits < shortest.load(Relaxed) {
                            shortest.fetch_min(bits, Relaxed);
                        }
                    }
                }
                Ok(())
            },
        )?;
        self.shortest =
            memory::collect(shortest.into_iter().map(|bits| f64::from_bits(bits.into_inner())))?;
        Ok(())
    }
}

/// Asserts that `edges` span the rows of `x`, and are as long as those that Prim's algorithm finds.
/// All minimum spanning trees have the same lengths, whatever the ties.
#[cfg(test)]
pub(super) fn assert_matches_prim(edges: &[Edge], metric: crate::Metric, x: &crate::Matrix<f64>) {
    use crate::spatial::naive::{assert_same_distance, distance};

    let n = x.n_rows();
    let between = |a: usize, b: usize| distance(metric, x.row(a), x.row(b));
    let mut expected = Vec::new();
    let mut outside: Vec<(f64, usize)> = (1..n).map(|row| (between(0, row), row)).collect();
    while let Some(nearest) =
        (0..outside.len()).min_by(|&a, &b| outside[a].0.total_cmp(&outside[b].0))
    {
        let (length, added) = outside.swap_remove(nearest);
        expected.push(length);
        for (length, row) in &mut outside {
            *length = length.min(between(added, *row));
        }
    }
    expected.sort_by(f64::total_cmp);

    let mut edges = edges.to_vec();
    edges.sort_by(|a, b| a.distance.total_cmp(&b.distance));
    assert_eq!(edges.len(), n - 1);
    let mut sets = UnionFind::new(n).unwrap();
    for (edge, expected) in edges.into_iter().zip(expected) {
        assert!(sets.union(edge.a, edge.b).is_some(), "{edge:?} closes a cycle");
        assert_same_distance(edge.distance, between(edge.a as usize, edge.b as usize));
        assert_same_distance(edge.distance, expected);
    }
}
