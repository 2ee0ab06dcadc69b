//! Agglomeration under a connectivity constraint: only clusters that an edge joins may merge.
//!
//! A heap holds all the edges between clusters, and the shortest is merged at each step. A merge
//! costs the degrees of its two clusters, times a logarithm.
//!
//! Every merge makes a cluster with a new number. So an adjacency list stays sorted when that
//! cluster is appended, and an edge is out of date exactly when one of its ends has been merged.
//! Such edges are dropped lazily.
//!
//! Single linkage needs none of that. Its merges are a minimum spanning tree of the graph, which
//! one sort of the edges gives (Kruskal, 1956).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::centroids::Centroids;
use super::components::Components;
use super::linkage::Linkage;
use super::merge::Merge;
use crate::data::RowSelection;
use crate::data::block::Block;
use crate::error::require;
use crate::simd::vectorized;
use crate::spatial::distances::{DISTANCE_OVERFLOW, Distances};
use crate::spatial::pairwise::PairwiseScratch;
use crate::spatial::points::load_points;
use crate::spatial::union_find::UnionFind;
use crate::{Context, Error, Metric, Result, memory};

/// The rough cost of weighing the edges of one row, in multiply-adds, for choosing a number of
/// threads.
const COST_PER_ROW: usize = 2000;

/// The rows that are added to the graph between two checks for cancellation.
const ROWS_PER_CHECK: u32 = 1024;

/// The heap is purged of edges that are out of date when it has grown to this many times its first
/// size. It is a heuristic, which trades memory against the time for purging.
const MAX_HEAP_GROWTH: usize = 4;

/// The merges in order, and the number of connected components of the graph of `edges`.
pub(super) fn merge_along_edges(
    distances: Distances,
    linkage: Linkage,
    edges: &[[u32; 2]],
    ctx: Context,
) -> Result<(Vec<Merge>, usize)> {
    let n = distances.n_rows();
    for &row in edges.as_flattened() {
        require((row as usize) < n, "the end of an edge", "a row", row)?;
    }
    let centroids = match distances {
        _ if !linkage.is_geometric() => None,
        Distances::Between(x, _) => Some(Centroids::new(x, linkage)?),
        _ => {
            return Err(Error::Input(format!(
                "{linkage:?} linkage with a connectivity needs the rows, not their distances."
            )));
        }
    };

    let components = Components::new(n, edges)?;
    let bridges = components.bridges(distances, ctx)?;
    let mut earlier_neighbors = memory::filled(Vec::new(), n)?;
    for &[a, b] in edges.iter().chain(&bridges).filter(|[a, b]| a != b) {
        memory::push(&mut earlier_neighbors[a.max(b) as usize], a.min(b))?;
    }

    let adjacency = weigh_edges(distances, centroids.as_ref(), earlier_neighbors, ctx)?;
    if linkage == Linkage::Single {
        return Ok((kruskal(&adjacency, ctx)?, components.count()));
    }
    let graph = ClusterGraph::new(adjacency, linkage, centroids, ctx)?;
    Ok((graph.merge_all(ctx)?, components.count()))
}

/// For each row, its edges to `earlier_neighbors`, sorted and without repeats.
fn weigh_edges(
    distances: Distances,
    centroids: Option<&Centroids>,
    earlier_neighbors: Vec<Vec<u32>>,
    ctx: Context,
) -> Result<Vec<Vec<HalfEdge>>> {
    let row_ctx = ctx.for_work(earlier_neighbors.len() * COST_PER_ROW);
    let tasks = earlier_neighbors.into_iter().enumerate();
    let new_scratch = <(PairwiseScratch, Block<f64>)>::default;
    row_ctx.map_with(tasks, new_scratch, |(scratch, points), (row, mut neighbors)| {
        neighbors.sort_unstable();
        neighbors.dedup();

        let mut edges = memory::with_capacity(neighbors.len())?;
        if let Some(centroids) = centroids {
            for &to in &neighbors {
                edges.push(HalfEdge {
                    to,
                    dissimilarity: centroids.dissimilarity(row, to as usize),
                });
            }
        } else if let Distances::Between(x, weighted) = distances
            && !x.is_sparse()
            && matches!(
                weighted.metric,
                Metric::Euclidean | Metric::SquaredEuclidean | Metric::Manhattan
            )
        {
            // A table with one column would be nearly all padding.
            let metric = weighted.metric;
            for &to in &neighbors {
                load_points(points, x, &RowSelection::List(&[row as u32, to]), metric, false);
                let ends = points.dense();
                let reduced =
                    vectorized!(simd => metric.reduced_distance(simd, ends.row(0), ends.row(1)));
                edges.push(HalfEdge {
                    to,
                    dissimilarity: metric.distance_from_reduced(reduced, x.n_cols()),
                });
            }
        } else {
            let mut push = |index: usize, to_row: &[f64]| {
                edges.push(HalfEdge { to: neighbors[index], dissimilarity: to_row[0] });
            };
            let column = RowSelection::Range(row..row + 1);
            let rows = RowSelection::List(&neighbors);
            distances.for_each_row(&rows, &column, scratch, ctx, &mut push)?;
        }
        Ok(edges)
    })
}

/// The merges of single linkage, from the edges of each row to earlier ones.
fn kruskal(earlier_edges: &[Vec<HalfEdge>], ctx: Context) -> Result<Vec<Merge>> {
    let mut edges = memory::with_capacity(earlier_edges.iter().map(Vec::len).sum())?;
    for (half_edges, a) in earlier_edges.iter().zip(0..) {
        let merge = |edge: &HalfEdge| Merge { a, b: edge.to, dissimilarity: edge.dissimilarity };
        edges.extend(half_edges.iter().map(merge));
    }
    let mut merges = ctx.sorted_by_key(&edges, Merge::key)?;
    let mut clusters = UnionFind::new(earlier_edges.len())?;
    merges.retain(|merge| clusters.union(merge.a, merge.b).is_some());
    Ok(merges)
}

/// An edge, as the adjacency list of one of its ends holds it.
#[derive(Clone, Copy)]
struct HalfEdge {
    to: u32,
    dissimilarity: f64,
}

/// An edge in the heap. The fields are in the order of comparison.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HeapEdge {
    /// The dissimilarity is not negative, so it orders as its bits do.
    dissimilarity_bits: u64,
    newer: u32,
    older: u32,
}

/// All the clusters so far, and the edges between them.
struct ClusterGraph {
    linkage: Linkage,
    /// Under a geometric linkage, the centroid of each cluster, in the slot of its member.
    centroids: Option<Centroids>,
    /// The edges of each cluster, sorted by their other ends.
    adjacency: Vec<Vec<HalfEdge>>,
    /// One row of the data in each cluster.
    members: Vec<u32>,
    /// The size of each cluster, or 0 once it has been merged.
    sizes: Vec<f64>,
    heap: BinaryHeap<Reverse<HeapEdge>>,
}

impl ClusterGraph {
    /// A cluster for each row, from the edges of each row to earlier ones.
    fn new(
        earlier_edges: Vec<Vec<HalfEdge>>,
        linkage: Linkage,
        centroids: Option<Centroids>,
        ctx: Context,
    ) -> Result<Self> {
        let max_clusters = 2 * earlier_edges.len();
        let mut graph = Self {
            linkage,
            centroids,
            adjacency: memory::with_capacity(max_clusters)?,
            members: memory::with_capacity(max_clusters)?,
            sizes: memory::with_capacity(max_clusters)?,
            heap: BinaryHeap::new(),
        };
        for (edges, row) in earlier_edges.into_iter().zip(0..) {
            graph.add_cluster(edges, row, 1.0)?;
            if row % ROWS_PER_CHECK == 0 {
                ctx.check_interrupt()?;
            }
        }
        Ok(graph)
    }

    /// Adds a cluster that has `edges` to earlier ones.
    fn add_cluster(&mut self, edges: Vec<HalfEdge>, member: u32, size: f64) -> Result<()> {
        // The heap doubles when it grows.
        let bytes = 2 * size_of::<HeapEdge>() * (self.heap.len() + edges.len());
        self.heap.try_reserve(edges.len()).map_err(|_| Error::Memory {
            what: "The heap of edges",
            bytes: bytes as f64,
            advice: "Give a connectivity with fewer edges.",
        })?;

        let new = self.members.len() as u32;
        for &HalfEdge { to, dissimilarity } in &edges {
            // A list is purged only when it would otherwise have to grow.
            let list = &mut self.adjacency[to as usize];
            if list.len() == list.capacity() {
                list.retain(|edge| self.sizes[edge.to as usize] > 0.0);
            }
            memory::push(list, HalfEdge { to: new, dissimilarity })?;

            let dissimilarity_bits = dissimilarity.abs().to_bits();
            self.heap.push(Reverse(HeapEdge { dissimilarity_bits, newer: new, older: to }));
        }

        self.adjacency.push(edges);
        self.members.push(member);
        self.sizes.push(size);
        Ok(())
    }

    /// Merges along the shortest edge until one cluster is left.
    fn merge_all(mut self, ctx: Context) -> Result<Vec<Merge>> {
        let n = self.members.len();
        let max_heap_len = MAX_HEAP_GROWTH * self.heap.len();
        let mut merges = memory::with_capacity(n)?;
        while merges.len() + 1 < n {
            let Reverse(edge) = self.heap.pop().ok_or(DISTANCE_OVERFLOW)?;
            if !edge.is_current(&self.sizes) {
                continue;
            }
            ctx.check_interrupt()?;
            ctx.report_progress(1.0 / n as f64);

            let a = edge.newer as usize;
            let b = edge.older as usize;
            let dissimilarity = f64::from_bits(edge.dissimilarity_bits);
            merges.push(Merge { a: self.members[a], b: self.members[b], dissimilarity });
            self.merge(a, b)?;

            if self.heap.len() > max_heap_len {
                self.heap.retain(|Reverse(edge)| edge.is_current(&self.sizes));
            }
        }
        Ok(merges)
    }

    /// Replaces the clusters `a` and `b` with their union, which has the neighbours of both.
    fn merge(&mut self, a: usize, b: usize) -> Result<()> {
        let size_a = std::mem::take(&mut self.sizes[a]);
        let size_b = std::mem::take(&mut self.sizes[b]);
        let weight_of_b = self.linkage.weight_of_b(size_a, size_b);
        let member = self.members[a];
        if let Some(centroids) = &mut self.centroids {
            centroids.merge(member as usize, self.members[b] as usize);
        }

        let mut old_edges = std::mem::take(&mut self.adjacency[a]);
        memory::extend(&mut old_edges, std::mem::take(&mut self.adjacency[b]))?;
        old_edges.retain(|edge| self.sizes[edge.to as usize] > 0.0);
        memory::ensure_room_to_sort(&old_edges)?;
        // The sort is stable, so the edge from `a` to a common neighbour comes before that from
        // `b`.
        old_edges.sort_by_key(|edge| edge.to);

        let new_edges = old_edges.chunk_by(|x, y| x.to == y.to).map(|edges| {
            let to = edges[0].to;
            let dissimilarity = match (&self.centroids, edges) {
                (Some(centroids), _) => {
                    centroids.dissimilarity(member as usize, self.members[to as usize] as usize)
                }
                (None, [from_a, from_b]) => {
                    self.linkage.combine(from_a.dissimilarity, from_b.dissimilarity, weight_of_b)
                }
                (None, _) => edges[0].dissimilarity,
            };
            HalfEdge { to, dissimilarity }
        });
        let new_edges = memory::collect(new_edges)?;
        self.add_cluster(new_edges, member, size_a + size_b)
    }
}

impl HeapEdge {
    /// Whether neither end has been merged, given the `sizes` of the clusters.
    fn is_current(&self, sizes: &[f64]) -> bool {
        sizes[self.newer as usize] > 0.0 && sizes[self.older as usize] > 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::hierarchy::dendrogram::Dendrogram;
    use crate::cluster::hierarchy::naive::{LINKAGES, assert_is_greedy};
    use crate::spatial::naive::distance_matrix;
    use crate::testing::{self, Hazard};
    use crate::{MatrixView, Metric};

    #[test]
    fn a_complete_graph_is_no_constraint() {
        let n = 17;
        let edges: Vec<[u32; 2]> = (0..n * n).map(|pair| [pair / n, pair % n]).collect();
        for hazard in Hazard::ALL {
            let x = testing::table(hazard, n as usize, 3, 0);
            let square = distance_matrix(Metric::Euclidean, &x, &x);
            let distances = Distances::Between(x.view().into(), Metric::Euclidean.into());
            for linkage in LINKAGES {
                let (merges, n_components) =
                    merge_along_edges(distances, linkage, &edges, Context::default()).unwrap();
                assert_eq!(n_components, 1);
                let dendrogram = Dendrogram::from_merges(&merges, linkage).unwrap();
                assert_is_greedy(&dendrogram, linkage, &square);
            }
        }
    }

    #[test]
    fn close_rows_with_no_edge_do_not_merge_first() {
        let x = MatrixView::new(&[0.0, 10.0, 1.0], 3, 1).unwrap();
        let distances = Distances::Between(x.into(), Metric::Euclidean.into());
        let path = [[0, 1], [1, 2]];
        let (merges, _) =
            merge_along_edges(distances, Linkage::Single, &path, Context::default()).unwrap();
        assert!(merges.iter().map(|merge| merge.dissimilarity).eq([9.0, 10.0]));
    }
}
