//! Borůvka's searches on a KD-tree, after March, Ram and Gray (2010).
//!
//! The points of a leaf search together, as a *packet*, which shares one walk of the tree and its
//! unpredictable branches. The walk enters a child only for the points that are of another component
//! and could find there a shorter edge out of theirs. Points are numbered by their positions in the
//! tree and distances are reduced.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::{f64x8, mask64x8, u32x8};

use super::boruvka::{Edge, Forest, Link, NONE, boruvka};
use crate::simd::{
    Select, Simd, SimdBase, SimdMask, for_each_bit, specialize_short_len, vectorized,
};
use crate::spatial::kd_tree::{
    Child, KdTree, MAX_LEAF_SIZE, MAX_TREE_DIMS, QueryBox, SearchStack, Visitor, WIDTH,
};
use crate::{Context, Result, WeightedMetric, memory};

/// The leaves in one parallel task. A task lowers its own copy of the shortest edges as it goes, so
/// tasks are cut by size alone, and ties fall the same way on any number of threads.
const LEAVES_PER_TASK: usize = 128;

/// The rough cost of a round for each point, in multiply-adds, for choosing a number of threads.
const COST_PER_POINT: usize = 500;

/// The children visited between two checks for cancellation, which come between leaves. A leaf can
/// take less time than a check.
const VISITS_PER_CHECK: usize = 256;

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

/// What all the searches of one round read.
struct Round<'a> {
    tree: &'a KdTree,
    weighted: WeightedMetric<'a>,
    /// The component of each point, followed by a vector of padding.
    components: &'a [u32],
    /// The component of each child of each node, or [`NONE`] if it holds several.
    child_components: &'a [[u32; WIDTH]],
    cores: Option<&'a CoreDistances>,
}

/// The points of one leaf that need a search, which are its *queries*.
struct Packet {
    len: usize,
    positions: [u32; MAX_LEAF_SIZE],
    coordinates: [[f64; MAX_LEAF_SIZE]; MAX_TREE_DIMS],
    components: [u32; MAX_LEAF_SIZE],
    /// No edge from a query is shorter than its floor.
    floors: [f64; MAX_LEAF_SIZE],
    /// The shortest edge out of each query's component, when last read.
    limits: [f64; MAX_LEAF_SIZE],
    nearest: [Link; MAX_LEAF_SIZE],
}

/// One thread's buffers.
struct LeafScratch {
    /// The shortest edge out of each component that the current task knows of.
    shortest: Vec<f64>,
    stack: SearchStack,
    packet: Packet,
}

impl Default for LeafScratch {
    fn default() -> Self {
        let packet = Packet {
            len: 0,
            positions: [0; MAX_LEAF_SIZE],
            coordinates: [[0.0; MAX_LEAF_SIZE]; MAX_TREE_DIMS],
            components: [NONE; MAX_LEAF_SIZE],
            floors: [0.0; MAX_LEAF_SIZE],
            limits: [0.0; MAX_LEAF_SIZE],
            nearest: [Link::unknown(0.0); MAX_LEAF_SIZE],
        };
        Self { shortest: Vec::new(), stack: SearchStack::default(), packet }
    }
}

/// The walk of one packet. It scans leaves itself, and lets the tree's search scan none.
struct PacketSearch<'a, S> {
    simd: S,
    round: &'a Round<'a>,
    home: Child,
    packet: &'a mut Packet,
    shortest: &'a mut [f64],
    /// The largest limit of a query that is above its floor.
    max_limit: f64,
    n_visits: usize,
}

impl<S: Simd> Visitor for PacketSearch<'_, S> {
    #[inline(always)]
    fn limit(&self) -> f64 {
        self.max_limit
    }

    #[inline(always)]
    fn prunes(&mut self, child: Child, _bound: f64) -> bool {
        let component = self.round.component_of(child);
        if child == self.home
            || (component != NONE && component == self.round.component_of(self.home))
        {
            return true;
        }
        self.n_visits += 1;
        let queries = self.queries_reaching(child);
        let is_leaf = self.round.tree.is_leaf(child);
        if is_leaf && queries != 0 {
            self.scan(child, queries);
        }
        is_leaf || queries == 0
    }

    #[inline(always)]
    fn visit_points<T: Simd>(&mut self, _first: usize, _reduced: f64x8<T>, _within: u64) {}
}

impl Round<'_> {
    #[inline(always)]
    fn component_of(&self, child: Child) -> u32 {
        self.child_components[child.node][child.lane]
    }
}

impl<S: Simd> PacketSearch<'_, S> {
    /// A bit for each query that may find a shorter edge in `child`.
    #[inline(always)]
    fn queries_reaching(&self, child: Child) -> u64 {
        let Self { simd, round, ref packet, .. } = *self;
        let least_core = round.cores.map_or(0.0, |cores| cores.of_children[child.node][child.lane]);
        let mut reaching = 0;
        for first in (0..packet.len).step_by(WIDTH) {
            let bounds = round.tree.bounds_to_box(
                simd,
                round.weighted,
                child,
                #[inline(always)]
                |dim| load_eight(simd, &packet.coordinates[dim], first),
            );
            let bounds = bounds.max(load_eight(simd, &packet.floors, first)).max(least_core);
            let is_near = bounds.simd_lt(load_eight(simd, &packet.limits, first)).to_bitmask();
            let components = u32x8::from_slice(simd, &packet.components[first..][..WIDTH]);
            reaching |=
                (is_near & components.simd_ne(round.component_of(child)).to_bitmask()) << first;
        }
        reaching & ((1 << packet.len) - 1)
    }

    /// Offers each of `queries` its nearest point in `leaf` that is of another component.
    #[inline(always)]
    fn scan(&mut self, leaf: Child, queries: u64) {
        let positions = self.round.tree.positions(leaf);
        let mut has_improved = false;
        specialize_short_len(
            self.round.tree.n_dims(),
            #[inline(always)]
            |n_dims| {
                for_each_bit(
                    queries,
                    #[inline(always)]
                    |query| {
                        let link = self.nearest_outside(query, positions.clone(), n_dims);
                        let shortest = &mut self.shortest[self.packet.components[query] as usize];
                        let nearest = &mut self.packet.nearest[query];
                        let is_shorter = link.distance < *shortest;
                        *nearest = select_unpredictable(is_shorter, link, *nearest);
                        *shortest = select_unpredictable(is_shorter, link.distance, *shortest);
                        has_improved |= is_shorter;
                    },
                );
            },
        );
        if has_improved {
            self.refresh_limits();
        }
    }

    /// The shortest edge from `query` to a point at `positions` that is of another component.
    #[inline(always)]
    fn nearest_outside(&self, query: usize, positions: Range<usize>, n_dims: usize) -> Link {
        let Self { simd, round, ref packet, .. } = *self;
        let mut minima = f64x8::splat(simd, f64::INFINITY);
        // The first position of the vector in which each lane had its minimum.
        let mut firsts = f64x8::splat(simd, 0.0);
        for first in positions.clone().step_by(WIDTH) {
            let mut reduced = round.tree.distances_from(
                simd,
                round.weighted,
                first,
                n_dims,
                #[inline(always)]
                |dim| packet.coordinates[dim][query],
            );
            if let Some(cores) = round.cores {
                reduced = reduced.max(load_eight(simd, &cores.of_points, first));
            }
            let components = u32x8::from_slice(simd, &round.components[first..][..WIDTH]);
            let is_outside = components.simd_ne(packet.components[query]).to_bitmask();
            let in_leaf = (1 << WIDTH.min(positions.end - first)) - 1;
            let is_less =
                mask64x8::from_bitmask(simd, is_outside & in_leaf) & reduced.simd_lt(minima);
            minima = is_less.select(reduced, minima);
            firsts = is_less.select(f64x8::splat(simd, f64::from(first as u32)), firsts);
        }
        let minimum = minima.reduce_min();
        let lane = minima.simd_eq(minimum).to_bitmask().trailing_zeros() as usize % WIDTH;
        let to = (firsts[lane] as i64 as usize + lane) as u32;
        Link { distance: minimum.max(packet.floors[query]), to }
    }

    #[inline(always)]
    fn refresh_limits(&mut self) {
        let Packet { len, components, floors, limits, .. } = &mut *self.packet;
        // Limits are not negative, so they order as their bits do.
        let mut max_bits = 0;
        for ((limit, &component), floor) in
            limits[..*len].iter_mut().zip(&*components).zip(&*floors)
        {
            *limit = self.shortest[component as usize];
            max_bits = max_bits.max(select_unpredictable(*limit > *floor, limit.to_bits(), 0));
        }
        // A tie is no improvement.
        self.max_limit = f64::from_bits(max_bits).next_down();
    }
}

#[inline(always)]
fn load_eight<S: Simd>(simd: S, values: &[f64], first: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &values[first..][..WIDTH])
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

    let round = Round {
        tree,
        weighted,
        components: &components,
        child_components: &child_components,
        cores,
    };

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

        let task_positions = positions_of(tree, leaves);
        let mut n_visits = 0;
        for &leaf in leaves {
            let positions = tree.positions(leaf);
            let links = &mut links[positions.start - task_positions.start..][..positions.len()];
            n_visits += vectorized!(simd => update_leaf(simd, &round, leaf, links, scratch));
            if n_visits >= VISITS_PER_CHECK {
                ctx.check_interrupt()?;
                n_visits = 0;
            }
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

/// Updates the `links` of the points in `leaf`, and returns the number of children visited.
#[inline(always)]
fn update_leaf<S: Simd>(
    simd: S,
    round: &Round,
    leaf: Child,
    links: &mut [Link],
    scratch: &mut LeafScratch,
) -> usize {
    let LeafScratch { shortest, stack, packet } = scratch;
    let tree = round.tree;
    let positions = tree.positions(leaf);

    // Every point is written to the next entry of the packet, and stays only if it needs a search.
    let mut len = 0;
    for (position, link) in positions.clone().zip(&mut *links) {
        if let Some(cores) = round.cores {
            link.distance = link.distance.max(cores.of_points[position]);
        }
        let component = round.components[position];
        packet.positions[len] = position as u32;
        packet.components[len] = component;
        packet.floors[len] = link.distance;
        len += usize::from(link.needs_search(shortest[component as usize]));
    }
    if len == 0 {
        return 0;
    }
    packet.len = len;
    packet.nearest[..len].fill(Link::unknown(f64::INFINITY));
    for (dim, out) in packet.coordinates[..tree.n_dims()].iter_mut().enumerate() {
        let values = tree.coordinates_in(dim);
        for (out, &position) in out.iter_mut().zip(&packet.positions[..len]) {
            *out = values[position as usize];
        }
    }

    let mut search =
        PacketSearch { simd, round, home: leaf, packet, shortest, max_limit: 0.0, n_visits: 0 };
    search.refresh_limits();
    if round.component_of(leaf) == NONE {
        search.scan(leaf, (1 << len) - 1);
    }
    let [low, high] = &mut [[0.0; MAX_TREE_DIMS]; 2];
    tree.read_box(leaf, low, high);
    tree.search(simd, round.weighted, QueryBox { low, high }, stack, &mut search);
    let n_visits = search.n_visits;

    // A link is known if nothing that was pruned could be shorter.
    for query in 0..len {
        let limit = packet.limits[query];
        let nearest = packet.nearest[query];
        let unknown = Link::unknown(limit.max(packet.floors[query]));
        links[packet.positions[query] as usize - positions.start] =
            select_unpredictable(nearest.distance <= limit, nearest, unknown);
    }
    n_visits
}
