//! Borůvka's searches on a KD-tree, after March, Ram and Gray (2010).
//!
//! A search prunes every subtree that lies wholly in the point's own component, and everything
//! beyond the shortest edge out of that component so far. Points are numbered by their positions in
//! the tree and distances are reduced.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::{f64x8, mask64x8, u32x8};

use super::boruvka::{Edge, Forest, Link, NONE, boruvka};
use crate::simd::{ExtractToken, Select, Simd, SimdBase, SimdMask, vectorized};
use crate::spatial::kd_tree::{
    Child, KdTree, MAX_TREE_DIMS, QueryBox, SearchStack, Visitor, WIDTH,
};
use crate::{Context, Result, WeightedMetric, memory};

/// The leaves in one parallel task. A task lowers its own copy of the shortest edges as it goes, so
/// tasks are cut by size alone, and ties fall the same way on any number of threads.
const LEAVES_PER_TASK: usize = 128;

/// The rough cost of a round for each point, in multiply-adds, for choosing a number of threads.
const COST_PER_POINT: usize = 500;

/// The edges of a minimum spanning tree, with positions for ends and reduced distances. Given the
/// reduced `core_distances` by position, no edge is shorter than those of its ends.
pub(super) fn edges_between_positions(
    tree: &KdTree,
    weighted: WeightedMetric,
    core_distances: Option<&[f64]>,
    ctx: Context,
) -> Result<Vec<Edge>> {
    let leaves = tree.leaves()?;
    let cores = core_distances.map(|distances| CoreDistances::new(tree, distances)).transpose()?;
    boruvka(tree.rows().len(), ctx, |forest, links| {
        update_links(tree, &leaves, weighted, cores.as_ref(), forest, links, ctx)
    })
}

/// The reduced core distances, as a search reads them.
struct CoreDistances {
    /// That of each point, followed by a vector of padding.
    of_points: Vec<f64>,
    /// The least in each child of each node.
    of_children: Vec<[f64; WIDTH]>,
}

impl CoreDistances {
    fn new(tree: &KdTree, distances: &[f64]) -> Result<Self> {
        let least = |positions: Range<usize>| {
            distances[positions].iter().copied().fold(f64::INFINITY, f64::min)
        };
        Ok(Self {
            of_points: memory::collect(distances.iter().copied().chain([0.0; WIDTH]))?,
            of_children: tree.summarise(least, f64::min)?,
        })
    }
}

/// Looks for the nearest point outside a component.
struct OutsideVisitor<'a> {
    tree: &'a KdTree,
    /// The component of each point, followed by a vector of padding.
    components: &'a [u32],
    /// The component of each child of each node, or [`NONE`] if it holds several.
    child_components: &'a [[u32; WIDTH]],
    cores: Option<&'a CoreDistances>,
    own_component: u32,
    /// With core distances, no edge from the query is shorter than this.
    floor: f64,
    nearest: Link,
    /// Whether to stop at the leaves, and find only a lower bound on the distance.
    bounds_only: bool,
}

impl Visitor for OutsideVisitor<'_> {
    #[inline(always)]
    fn limit(&self) -> f64 {
        if self.nearest.distance > self.floor { self.nearest.distance } else { 0.0 }
    }

    #[inline(always)]
    fn prunes(&mut self, child: Child, bound: f64) -> bool {
        let bound = match self.cores {
            Some(cores) => bound.max(self.floor).max(cores.of_children[child.node][child.lane]),
            None => bound,
        };
        if bound >= self.nearest.distance || self.component_of(child) == self.own_component {
            return true;
        }
        let stops = self.bounds_only && self.tree.is_leaf(child);
        if stops {
            self.nearest.distance = bound;
        }
        stops
    }

    #[inline(always)]
    fn visit_points<S: Simd>(&mut self, first: usize, reduced: f64x8<S>, within: u64) {
        let simd = reduced.token();
        let components = u32x8::from_slice(simd, &self.components[first..][..WIDTH]);
        let candidates = within & components.simd_ne(self.own_component).to_bitmask();
        // Most near points are in the same component, so this branch is predictable. Which of the
        // others is nearest is not, so the rest has no branches.
        if candidates == 0 {
            return;
        }

        let reduced = match self.cores {
            Some(cores) => {
                let theirs = f64x8::from_slice(simd, &cores.of_points[first..][..WIDTH]);
                reduced.max(theirs).max(self.floor)
            }
            None => reduced,
        };
        let infinity = f64x8::splat(simd, f64::INFINITY);
        let reduced = mask64x8::from_bitmask(simd, candidates).select(reduced, infinity);
        let distance = reduced.reduce_min();
        let to = first as u32 + reduced.simd_eq(distance).to_bitmask().trailing_zeros();
        let is_nearer = distance < self.nearest.distance;
        self.nearest = select_unpredictable(is_nearer, Link { distance, to }, self.nearest);
    }
}

impl OutsideVisitor<'_> {
    #[inline(always)]
    fn component_of(&self, child: Child) -> u32 {
        self.child_components[child.node][child.lane]
    }

    /// Begins a search for something strictly nearer than `limit`.
    #[inline(always)]
    fn restart(&mut self, limit: f64, bounds_only: bool) {
        self.nearest = Link::unknown(limit);
        self.bounds_only = bounds_only;
    }
}

/// One thread's buffers.
#[derive(Default)]
struct LeafScratch {
    /// The shortest edge out of each component that the current task knows of.
    shortest: Vec<f64>,
    stack: SearchStack,
    path: Vec<Child>,
}

fn update_links(
    tree: &KdTree,
    leaves: &[Child],
    weighted: WeightedMetric,
    cores: Option<&CoreDistances>,
    forest: &Forest,
    mut links: &mut [Link],
    ctx: Context,
) -> Result<()> {
    let components = memory::collect(forest.components.iter().copied().chain([NONE; WIDTH]))?;
    let child_components = tree.summarise(
        |positions| common_component(&components[positions]),
        |a, b| if a == b { a } else { NONE },
    )?;

    let ctx = ctx.for_work(COST_PER_POINT * links.len());
    let tasks = leaves.chunks(LEAVES_PER_TASK).map(|leaves| {
        let n_points = positions_of(tree, leaves).len();
        let (task_links, rest) = std::mem::take(&mut links).split_at_mut(n_points);
        links = rest;
        (leaves, task_links)
    });
    ctx.for_each_with(tasks, LeafScratch::default, |scratch, (leaves, links)| {
        if scratch.shortest.is_empty() {
            scratch.shortest = memory::copy(&forest.shortest)?;
        }
        let mut visitor = OutsideVisitor {
            tree,
            components: &components,
            child_components: &child_components,
            cores,
            own_component: NONE,
            floor: 0.0,
            nearest: Link::unknown(0.0),
            bounds_only: false,
        };

        let task_positions = positions_of(tree, leaves);
        for &leaf in leaves {
            ctx.check_interrupt()?;
            let positions = tree.positions(leaf);
            let links = &mut links[positions.start - task_positions.start..][..positions.len()];
            vectorized!(simd => update_leaf(simd, &mut visitor, weighted, leaf, links, scratch));
        }

        // Forget what this task found, so that the next does not depend on the thread that runs it.
        for &component in &components[task_positions] {
            scratch.shortest[component as usize] = forest.shortest[component as usize];
        }
        Ok(())
    })
}

/// The one value of all `components`, or [`NONE`] if they differ.
pub(super) fn common_component(components: &[u32]) -> u32 {
    let first = components[0];
    let is_uniform = components.iter().fold(true, |all, &other| all & (other == first));
    if is_uniform { first } else { NONE }
}

/// The positions of the points in consecutive `leaves`.
fn positions_of(tree: &KdTree, leaves: &[Child]) -> Range<usize> {
    tree.positions(leaves[0]).start..tree.positions(leaves[leaves.len() - 1]).end
}

/// Updates the `links` of the points in `leaf`.
#[inline(always)]
fn update_leaf<S: Simd>(
    simd: S,
    visitor: &mut OutsideVisitor,
    weighted: WeightedMetric,
    leaf: Child,
    links: &mut [Link],
    scratch: &mut LeafScratch,
) {
    let LeafScratch { shortest, stack, path } = scratch;
    let tree = visitor.tree;
    let mut buffers = [[0.0; MAX_TREE_DIMS]; 2];
    let [low, high] = &mut buffers;
    let low = &mut low[..tree.n_dims()];
    let high = &mut high[..tree.n_dims()];

    // A lower bound on the links of all the leaf's points. If they are in one component, a single
    // search from the leaf's box finds it when first needed, and often rules them all out.
    let is_mixed = visitor.component_of(leaf) == NONE;
    let mut leaf_bound = is_mixed.then_some(0.0);
    path.clear();

    for (position, link) in tree.positions(leaf).zip(links) {
        visitor.own_component = visitor.components[position];
        let shortest = &mut shortest[visitor.own_component as usize];
        if let Some(cores) = visitor.cores {
            link.distance = link.distance.max(cores.of_points[position]);
        }
        if !link.needs_search(*shortest) {
            continue;
        }

        if leaf_bound.is_none() {
            visitor.floor = 0.0;
            visitor.restart(*shortest, true);
            tree.read_box(leaf, low, high);
            tree.search(simd, weighted, QueryBox { low, high }, stack, visitor);
            leaf_bound = Some(visitor.nearest.distance);
        }

        if visitor.cores.is_some() {
            visitor.floor = link.distance;
        }
        visitor.restart(*shortest, false);
        if leaf_bound < Some(*shortest) {
            if path.is_empty() {
                tree.write_path(position, path);
            }
            let point = &mut *low;
            tree.read_point(position, point);
            tree.search_from_leaf(simd, weighted, path, point, stack, visitor);
        }
        *link = visitor.nearest;
        *shortest = visitor.nearest.distance;
    }
}
