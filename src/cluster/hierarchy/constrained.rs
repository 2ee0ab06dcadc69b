//! Merging along the edges of a graph, by a heap of all edges between living clusters.
//!
//! Clusters are numbered as they are made, so a list of neighbours stays sorted when a new one is
//! appended, and an edge is out of date exactly when one of its ends is gone. A merge costs the
//! degrees of its two clusters.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::centroids::Points;
use super::dendrogram::{Merge, Sets};
use super::{Linkage, OVERFLOW};
use crate::data::RowSelection;
use crate::error::require;
use crate::spatial::distances::Distances;
use crate::spatial::pairwise::Scratch;
use crate::{Context, Error, Result, memory};

/// The merges in order, and the number of connected components of `edges`.
pub(super) fn merges(
    distances: Distances,
    linkage: Linkage,
    edges: &[[u32; 2]],
    ctx: Context,
) -> Result<(Vec<Merge>, usize)> {
    let n = distances.n_rows();
    edges
        .as_flattened()
        .iter()
        .try_for_each(|&row| require((row as usize) < n, "the end of an edge", "a row", row))?;
    let points = match distances {
        _ if !linkage.is_geometric() => None,
        Distances::Between(x, _) => Some(Points::new(x, &RowSelection::Range(0..n), linkage)?),
        _ => {
            return Err(Error::Input(format!(
                "{linkage:?} linkage with a connectivity needs the rows, not their distances."
            )));
        }
    };
    let (bridges, n_components) = bridges(distances, edges, ctx)?;
    let mut neighbors = memory::filled(Vec::new(), n)?;
    for &[a, b] in edges.iter().chain(&bridges).filter(|[a, b]| a != b) {
        memory::push(&mut neighbors[a.max(b) as usize], a.min(b))?;
    }
    let work = ctx.for_work(n * 2000);
    let earlier = work.map_with(
        neighbors.into_iter().enumerate(),
        Scratch::default,
        |scratch, (row, mut others)| {
            others.sort_unstable();
            others.dedup();
            let mut valued = memory::with_capacity(others.len())?;
            match &points {
                Some(points) => valued
                    .extend(others.iter().map(|&other| (other, points.value(row, other as usize)))),
                None => distances.visit(
                    &RowSelection::List(&others),
                    &RowSelection::Range(row..row + 1),
                    scratch,
                    ctx,
                    &mut |place, value| {
                        valued.push((others[place], value[0]));
                    },
                )?,
            }
            Ok(valued)
        },
    )?;
    let mut graph = Graph {
        neighbors: memory::with_capacity(2 * n)?,
        rows: memory::with_capacity(2 * n)?,
        sizes: memory::with_capacity(2 * n)?,
        heap: BinaryHeap::new(),
    };
    for (edges, row) in earlier.into_iter().zip(0..) {
        graph.add(edges, row, 1.0)?;
        if row % 1024 == 0 {
            ctx.check()?;
        }
    }
    Ok((graph.merge_all(linkage, points, ctx)?, n_components))
}

/// Another cluster, and the value to it.
type Edge = (u32, f64);

struct Graph {
    /// For each cluster: its edges, a row of the data in it, and its size, which is 0 once it is gone.
    neighbors: Vec<Vec<Edge>>,
    rows: Vec<u32>,
    sizes: Vec<f64>,
    heap: BinaryHeap<Reverse<(u64, u32, u32)>>,
}

impl Graph {
    /// Adds a cluster with `edges` to earlier ones.
    fn add(&mut self, edges: Vec<Edge>, row: u32, size: f64) -> Result<()> {
        let new = self.rows.len() as u32;
        let heap_len = self.heap.len() + edges.len();
        self.heap.try_reserve(edges.len()).map_err(|_| Error::Memory {
            what: "The heap of edges",
            bytes: 32.0 * heap_len as f64,
            advice: "Give a connectivity with fewer edges.",
        })?;
        for &(other, value) in &edges {
            let list = &mut self.neighbors[other as usize];
            if list.len() == list.capacity() {
                list.retain(|edge| self.sizes[edge.0 as usize] > 0.0);
            }
            memory::push(list, (new, value))?;
            self.heap.push(Reverse((value.abs().to_bits(), new, other)));
        }
        self.neighbors.push(edges);
        self.rows.push(row);
        self.sizes.push(size);
        Ok(())
    }

    fn merge_all(
        mut self,
        linkage: Linkage,
        mut points: Option<Points>,
        ctx: Context,
    ) -> Result<Vec<Merge>> {
        let n = self.rows.len();
        let most_edges = self.heap.len();
        let mut merges = memory::with_capacity(n)?;
        while merges.len() + 1 < n {
            let Reverse((bits, a, b)) = self.heap.pop().ok_or(OVERFLOW)?;
            let a = a as usize;
            let b = b as usize;
            let size_a = self.sizes[a];
            let size_b = self.sizes[b];
            if size_a == 0.0 || size_b == 0.0 {
                continue;
            }
            ctx.check()?;
            ctx.advance(1.0 / n as f64);
            let row = self.rows[a];
            let share = linkage.share(size_a, size_b);
            merges.push(Merge { a: row, b: self.rows[b], value: f64::from_bits(bits) });
            (self.sizes[a], self.sizes[b]) = (0.0, 0.0);
            let mut both = std::mem::take(&mut self.neighbors[a]);
            memory::extend(&mut both, std::mem::take(&mut self.neighbors[b]))?;
            both.retain(|edge| self.sizes[edge.0 as usize] > 0.0);
            memory::ensure_room_to_sort(&both)?;
            // Stable, so that a's edge comes before b's.
            both.sort_by_key(|edge| edge.0);
            if let Some(points) = &mut points {
                points.absorb(row as usize, self.rows[b] as usize);
            }
            let edges = both.chunk_by(|x, y| x.0 == y.0).map(|edges| match (&points, edges) {
                (Some(points), _) => (
                    edges[0].0,
                    points.value(row as usize, self.rows[edges[0].0 as usize] as usize),
                ),
                (None, [to_a, to_b]) => (to_a.0, linkage.blend(to_a.1, to_b.1, share)),
                (None, _) => edges[0],
            });
            self.add(memory::collect(edges)?, row, size_a + size_b)?;
            if self.heap.len() > 4 * most_edges {
                self.heap.retain(|Reverse((_, a, b))| {
                    self.sizes[*a as usize] * self.sizes[*b as usize] > 0.0
                });
            }
        }
        Ok(merges)
    }
}

/// The closest two rows of every two components, and the number of those.
fn bridges(
    distances: Distances,
    edges: &[[u32; 2]],
    ctx: Context,
) -> Result<(Vec<[u32; 2]>, usize)> {
    let n = distances.n_rows();
    let mut sets = Sets::new(n)?;
    for &[a, b] in edges {
        sets.join(a, b);
    }
    let roots = memory::collect((0..n as u32).map(|row| sets.find(row)))?;
    let mut order = memory::collect(0..n as u32)?;
    memory::ensure_room_to_sort(&order)?;
    order.sort_by_key(|&row| (sets.size(roots[row as usize]), roots[row as usize]));
    let components =
        memory::collect(order.chunk_by(|&a, &b| roots[a as usize] == roots[b as usize]))?;
    let advice = "Give a connectivity with fewer connected components.";
    memory::ensure_room(
        64.0 * (components.len() as f64).powi(2),
        "Joining every two components",
        advice,
    )?;
    let number_of = memory::collect(
        components.iter().enumerate().flat_map(|(c, rows)| rows.iter().map(move |_| c)),
    )?;

    // Each component is measured against the larger ones, so the largest never against itself.
    let found = ctx.for_work((components.len() - 1) * n * distances.cost()).map_with(
        0..components.len() - 1,
        Scratch::default,
        |scratch, c| {
            let first = number_of.partition_point(|&number| number <= c);
            let mut best: Vec<(f64, [u32; 2])> = components[c + 1..]
                .iter()
                .map(|rows| (f64::INFINITY, [rows[0], components[c][0]]))
                .collect();
            for batch in components[c].chunks(distances.batch()) {
                distances.visit(
                    &RowSelection::List(&order[first..]),
                    &RowSelection::List(batch),
                    scratch,
                    ctx,
                    &mut |place, values| {
                        let best = &mut best[number_of[first + place] - c - 1];
                        for (&value, &row) in values.iter().zip(batch) {
                            if value < best.0 {
                                *best = (value, [order[first + place], row]);
                            }
                        }
                    },
                )?;
            }
            Ok(best)
        },
    )?;
    let bridges = memory::collect(found.into_iter().flatten().map(|(_, edge)| edge))?;
    Ok((bridges, components.len()))
}
