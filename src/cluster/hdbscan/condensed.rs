//! The condensed tree: how the components of at least `min_cluster_size` rows shrink and split as
//! the distance falls.
//!
//! It is built upwards from the sorted edges, in all but linear time. The edges of one length are
//! added together. Where they join several large components, those are the children of a new
//! cluster. Otherwise the one large component goes on, and the small ones fall out of it there.
//!
//! Enough copies of a row never part, so their cluster would be infinitely stable, and would
//! overrule any number of other rows. So the copies leave with the last other row of their cluster,
//! since the data show no finer scale there. But they stay at least until half the distance of its
//! birth, which is the region nearer to them than to its siblings. That gives a cluster of nothing
//! but copies some stability.

use crate::spatial::spanning_tree::Edge;
use crate::spatial::union_find::UnionFind;
use crate::{Context, Matrix, Result, memory};

/// The levels that are added between two checks for cancellation.
const LEVELS_PER_CHECK: usize = 1 << 14;

/// A node of the condensed tree.
#[derive(Clone, Copy)]
pub(super) struct Cluster {
    pub parent: Option<u32>,
    /// The distance at which it parts from its siblings. It is infinite at the root.
    pub birth: f64,
    /// The distance at which it splits or vanishes. It is zero only for copies of a row that no
    /// other row is at a finite distance from.
    pub death: f64,
    /// Its rows at birth.
    pub size: u32,
    /// Its rows that go on into its children.
    pub size_of_children: u32,
}

/// A row's exit from the last cluster that holds it.
#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub row: u32,
    pub cluster: u32,
    pub distance: f64,
}

pub(super) struct CondensedTree {
    /// Every cluster comes after its children, so the root is last.
    pub clusters: Vec<Cluster>,
    /// One for each row, in order of distance.
    pub exits: Vec<Exit>,
}

/// A component as it was before a level's edges, and the root of the one that it is in after them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    new_root: u32,
    root: u32,
}

struct Builder {
    tree: CondensedTree,
    min_size: usize,
    sets: UnionFind,
    /// At the root of each large component, its cluster.
    cluster_of: Vec<Option<u32>>,
    /// The rows of each small component, as a circular list.
    next_row: Vec<u32>,
}

impl CondensedTree {
    /// The tree of a minimum spanning tree's `edges`, which are in order of length.
    pub fn new(edges: &[Edge], min_cluster_size: usize, ctx: Context) -> Result<Self> {
        let n = edges.len() + 1;
        let mut builder = Builder {
            tree: Self { clusters: Vec::new(), exits: memory::with_capacity(n)? },
            // The root is a cluster however few the rows are.
            min_size: min_cluster_size.min(n),
            sets: UnionFind::new(n)?,
            cluster_of: memory::filled(None, n)?,
            next_row: memory::collect(0..n as u32)?,
        };
        let mut parts = Vec::new();
        for (index, level) in edges.chunk_by(|a, b| a.distance == b.distance).enumerate() {
            if index.is_multiple_of(LEVELS_PER_CHECK) {
                ctx.check_interrupt()?;
            }
            builder.add_level(level, &mut parts)?;
        }
        builder.tree.end_clusters_of_copies();
        Ok(builder.tree)
    }

    /// Gives a positive death to each cluster that lasts down to a distance of zero.
    fn end_clusters_of_copies(&mut self) {
        let end_at = |cluster: &mut Cluster, last_exit: f64| {
            let death = last_exit.min(cluster.birth / 2.0);
            if cluster.death == 0.0 && death.is_finite() {
                cluster.death = death;
            }
        };
        for exit in &self.exits {
            end_at(&mut self.clusters[exit.cluster as usize], exit.distance);
        }
        // The clusters that are left hold nothing but copies.
        for cluster in &mut self.clusters {
            end_at(cluster, f64::INFINITY);
        }
    }

    /// The distance down to which a row counts in its last cluster. A copy counts until that ends.
    pub fn end(&self, exit: &Exit) -> f64 {
        exit.distance.max(self.clusters[exit.cluster as usize].death)
    }

    pub fn root(&self) -> usize {
        self.clusters.len() - 1
    }

    /// The number of a cluster in [`to_matrix`](Self::to_matrix).
    pub fn node(&self, cluster: usize) -> usize {
        self.exits.len() + self.root() - cluster
    }

    /// The tree in the format of [`Model::condensed_tree`](super::Model::condensed_tree).
    pub fn to_matrix(&self) -> Result<Matrix<f64>> {
        let n = self.exits.len();
        let mut matrix = Matrix::for_results(n + self.root(), 4)?;
        let mut write = |index: usize, child: usize, parent: u32, distance: f64, size: u32| {
            let parent = self.node(parent as usize);
            let entry = [parent as f64, child as f64, distance.recip(), size.into()];
            matrix.row_mut(index).copy_from_slice(&entry);
        };
        for exit in &self.exits {
            write(exit.row as usize, exit.row as usize, exit.cluster, self.end(exit), 1);
        }
        for (index, cluster) in self.clusters.iter().enumerate() {
            if let Some(parent) = cluster.parent {
                let node = self.node(index);
                write(node - 1, node, parent, cluster.birth, cluster.size);
            }
        }
        Ok(matrix)
    }
}

impl Builder {
    /// Adds edges of one length. `parts` is a buffer.
    fn add_level(&mut self, level: &[Edge], parts: &mut Vec<Part>) -> Result<()> {
        parts.clear();
        memory::reserve(parts, 2 * level.len())?;
        for end in level.iter().flat_map(|edge| [edge.a, edge.b]) {
            let root = self.sets.find(end);
            parts.push(Part { new_root: root, root });
        }
        for ends in parts.chunks_exact(2) {
            self.sets.union(ends[0].root, ends[1].root);
        }
        for part in parts.iter_mut() {
            part.new_root = self.sets.find(part.root);
        }
        parts.sort_unstable();
        parts.dedup();

        let mut components = parts.chunk_by(|a, b| a.new_root == b.new_root);
        components.try_for_each(|parts| self.join(parts, level[0].distance))
    }

    /// Records that a component falls into `parts` at `distance`.
    fn join(&mut self, parts: &[Part], distance: f64) -> Result<()> {
        let new_root = parts[0].new_root;
        let size = self.sets.size(new_root);
        if (size as usize) < self.min_size {
            // Swapping two successors splices two circular lists into one.
            for part in &parts[1..] {
                self.next_row.swap(parts[0].root as usize, part.root as usize);
            }
            return Ok(());
        }

        let clusters = &mut self.tree.clusters;
        let mut large = parts.iter().filter_map(|part| self.cluster_of[part.root as usize]);
        let cluster = match (large.next(), large.next()) {
            (Some(only), None) => only,
            _ => {
                let birth = f64::INFINITY;
                let new =
                    Cluster { parent: None, birth, death: distance, size, size_of_children: 0 };
                memory::push(clusters, new)?;
                clusters.len() as u32 - 1
            }
        };
        clusters[cluster as usize].size = size;

        for part in parts {
            match self.cluster_of[part.root as usize] {
                Some(same) if same == cluster => {}
                Some(child) => {
                    let child = &mut clusters[child as usize];
                    child.parent = Some(cluster);
                    child.birth = distance;
                    let child_size = child.size;
                    clusters[cluster as usize].size_of_children += child_size;
                }
                None => {
                    let next = |&row: &u32| {
                        Some(self.next_row[row as usize]).filter(|&next| next != part.root)
                    };
                    let rows = std::iter::successors(Some(part.root), next);
                    self.tree.exits.extend(rows.map(|row| Exit { row, cluster, distance }));
                }
            }
        }
        self.cluster_of[new_root as usize] = Some(cluster);
        Ok(())
    }
}
