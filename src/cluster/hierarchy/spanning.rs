//! Single linkage, whose merges are the edges of a minimum spanning tree (Gower and Ross, 1969).
//!
//! Borůvka's method finds that in O(log n) rounds, in each of which every component joins its
//! nearest. A point remembers the nearest outsider that it found. That stays right until it is an
//! outsider no longer, and is a lower bound ever after, so most points need no search in most
//! rounds. Searches use the KD-tree where it pays (March, Ram and Gray, 2010), and else tiles.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::{f64x8, mask64x8, u32x8};

use super::OVERFLOW;
use super::dendrogram::{Merge, Sets};
use crate::data::RowSelection;
use crate::neighbors::{TREE_DIMS, tree};
use crate::simd::{ExtractToken, Select, Simd, SimdBase, SimdMask, vectorized};
use crate::spatial::distances::Distances;
use crate::spatial::kd_tree::{Child, Frame, KdTree, Visitor, WIDTH};
use crate::spatial::pairwise::Scratch;
use crate::{Context, Data, Measure, Result, memory};

/// No point; and the component of a box that holds several.
const NONE: u32 = u32::MAX;

/// A point's nearest outsider; or if `to` is [`NONE`], a value that no outsider is below.
#[derive(Clone, Copy)]
struct Link {
    value: f64,
    to: u32,
}

/// The components at the start of a round, numbered from zero.
struct Round {
    components: Vec<u32>,
    /// The least value of each component's known links.
    least: Vec<f64>,
}

/// The edges of a minimum spanning tree of the rows.
pub(super) fn merges(x: Data, measure: Measure, ctx: Context) -> Result<Vec<Merge>> {
    let tree = tree::plant(x, measure.metric, ctx)?;
    let Some(tree) =
        tree.filter(|tree| tree::pays(tree, x, measure, tree::EXACT_ROWS_PER_VISIT, ctx))
    else {
        return boruvka(x.n_rows(), ctx, |round, links| {
            search_tiles(Distances::Between(x, measure), round, links, ctx)
        });
    };
    let leaves = tree.leaves()?;
    let merges = boruvka(x.n_rows(), ctx, |round, links| {
        search_tree(&tree, &leaves, measure, round, links, ctx)
    })?;
    let finish = |merge: Merge| Merge {
        value: measure.metric.distance(merge.value, x.n_cols()),
        ..merge.renamed(tree.rows())
    };
    memory::collect(merges.into_iter().map(finish))
}

/// `search` has to leave a link at the least value from each component whose `least` is not zero.
fn boruvka(
    n: usize,
    ctx: Context,
    search: impl Fn(&Round, &mut [Link]) -> Result<()>,
) -> Result<Vec<Merge>> {
    let mut round = Round {
        components: memory::collect(0..n as u32)?,
        least: memory::filled(f64::INFINITY, n)?,
    };
    let mut links = memory::filled(Link { value: 0.0, to: NONE }, n)?;
    let mut merges = memory::with_capacity(n)?;
    let mut sizes = memory::filled(1u32, n)?;
    while sizes.len() > 1 {
        // The others' links join the largest component too, and its own search would be the longest.
        let largest = (0..sizes.len()).max_by_key(|&c| sizes[c]).unwrap_or(0);
        round.least[largest] = 0.0;
        search(&round, &mut links)?;

        let mut best = memory::filled((f64::INFINITY, NONE), sizes.len())?;
        for ((point, link), &component) in (0..).zip(&links).zip(&round.components) {
            if link.to != NONE && link.value < best[component as usize].0 {
                best[component as usize] = (link.value, point);
            }
        }
        // Links that close a cycle are all of one value, so any of them can be the one left out.
        let mut sets = Sets::new(sizes.len())?;
        for (component, &(value, a)) in
            best.iter().enumerate().filter(|&(component, _)| component != largest)
        {
            let b = links.get(a as usize).ok_or(OVERFLOW)?.to;
            if sets.join(component as u32, round.components[b as usize]).is_some() {
                merges.push(Merge { a, b, value });
            }
        }

        let mut numbers = memory::filled(NONE, sizes.len())?;
        let old_sizes = std::mem::take(&mut sizes);
        for (component, size) in old_sizes.into_iter().enumerate() {
            let root = sets.find(component as u32) as usize;
            if numbers[root] == NONE {
                numbers[root] = sizes.len() as u32;
                memory::push(&mut sizes, 0)?;
            }
            numbers[component] = numbers[root];
            sizes[numbers[root] as usize] += size;
        }
        round.components.iter_mut().for_each(|component| *component = numbers[*component as usize]);
        round.least = memory::filled(f64::INFINITY, sizes.len())?;
        for (link, &component) in
            links.iter_mut().zip(&round.components).filter(|(link, _)| link.to != NONE)
        {
            if round.components[link.to as usize] == component {
                link.to = NONE;
            } else {
                round.least[component as usize] = round.least[component as usize].min(link.value);
            }
        }
        ctx.advance((numbers.len() as f64 / sizes.len() as f64).ln() / (n as f64).ln());
    }
    Ok(merges)
}

fn search_tiles(
    distances: Distances,
    round: &Round,
    links: &mut [Link],
    ctx: Context,
) -> Result<()> {
    let n = links.len();
    let is_open = |&(point, ref link): &(u32, &mut Link)| {
        link.to == NONE && link.value < round.least[round.components[point as usize] as usize]
    };
    let mut open = memory::collect((0..).zip(links).filter(is_open))?;
    let ctx = ctx.for_work(open.len() * n * distances.cost());
    ctx.for_each_with(open.chunks_mut(distances.batch()), Scratch::default, |scratch, batch| {
        let points: Vec<u32> = batch.iter().map(|entry| entry.0).collect();
        let own: Vec<u64> = points.iter().map(|&point| round.components[point as usize].into()).collect();
        let mut least = vec![f64::INFINITY; points.len()];
        let mut nearest = vec![NONE; points.len()];
        distances.visit(&RowSelection::Range(0..n), &RowSelection::List(&points), scratch, ctx, &mut |other, values| {
            let component = u64::from(round.components[other]);
            vectorized!(_simd => for (first, values) in (0..).step_by(32).zip(values.chunks(32)) {
                let least = &mut least[first..][..values.len()];
                let own = &own[first..][..values.len()];
                if (0..values.len()).fold(false, |any, j| any | ((values[j] < least[j]) & (own[j] != component))) {
                    for (j, &value) in values.iter().enumerate() {
                        if value < least[j] && own[j] != component {
                            least[j] = value;
                            nearest[first + j] = other as u32;
                        }
                    }
                }
            });
        })?;
        for ((_, link), (value, to)) in batch.iter_mut().zip(least.into_iter().zip(nearest)) {
            **link = Link { value, to };
        }
        Ok(())
    })
}

/// Looks for the nearest point outside a component.
struct Outsider<'a> {
    tree: &'a KdTree,
    /// Followed by a vector of padding.
    components: &'a [u32],
    /// The component of each box, if it holds only one.
    owners: &'a [[u32; WIDTH]],
    own: u32,
    best: Link,
    /// Whether to stop at leaves, for the least bound on any that holds an outsider.
    bounds_only: bool,
}

impl Visitor for Outsider<'_> {
    #[inline(always)]
    fn limit(&self) -> f64 {
        self.best.value
    }

    #[inline(always)]
    fn skips(&mut self, child: Child, bound: f64) -> bool {
        if bound >= self.best.value || self.owners[child.node][child.lane] == self.own {
            return true;
        }
        let stops = self.bounds_only && self.tree.is_leaf(child);
        if stops {
            self.best.value = bound;
        }
        stops
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, first: usize, values: f64x8<S>, within: u64) {
        let simd = values.token();
        let is_outside =
            u32x8::from_slice(simd, &self.components[first..][..WIDTH]).simd_ne(self.own);
        let wanted = within & is_outside.to_bitmask();
        // Most near points are insiders, and which is the nearest of the rest is a coin toss.
        if wanted != 0 {
            let values = mask64x8::from_bitmask(simd, wanted)
                .select(values, f64x8::splat(simd, f64::INFINITY));
            let value = values.reduce_min();
            let to = first as u32 + values.simd_eq(value).to_bitmask().trailing_zeros();
            self.best =
                select_unpredictable(value < self.best.value, Link { value, to }, self.best);
        }
    }
}

/// Points are the tree's positions. A task lowers its own copy of `least` as it goes, and tasks are
/// cut by size alone, so ties fall the same way on any number of threads.
fn search_tree(
    tree: &KdTree,
    leaves: &[Child],
    measure: Measure,
    round: &Round,
    mut links: &mut [Link],
    ctx: Context,
) -> Result<()> {
    let components = &memory::collect(round.components.iter().copied().chain([NONE; WIDTH]))?[..];
    let shared = |positions: Range<usize>| {
        let first = components[positions.start];
        if components[positions].iter().fold(true, |all, &other| all & (other == first)) {
            first
        } else {
            NONE
        }
    };
    let owners = tree.summarise(shared, |a, b| if a == b { a } else { NONE })?;
    let ctx = ctx.for_work(500 * links.len());
    let tasks = leaves.chunks(128).map(|leaves| {
        let span = tree.positions(leaves[0]).start..tree.positions(leaves[leaves.len() - 1]).end;
        let own;
        (own, links) = std::mem::take(&mut links).split_at_mut(span.len());
        (leaves, span, own)
    });
    ctx.for_each_with(
        tasks,
        <(Vec<f64>, _)>::default, |(least, scratch), (leaves, span, links)| { if least.is_empty() { *least = memory::copy(&round.least)?; }
            let mut outsider = Outsider {
                tree,
                components,
                owners: &owners,
                own: NONE,
                best: links[0],
                bounds_only: false,
            };
            for &leaf in leaves {
                ctx.check()?;
                let positions = tree.positions(leaf);
                let links = &mut links[positions.start - span.start..positions.end - span.start];
                vectorized!(simd => search_leaf(simd, &mut outsider, measure, leaf, links, least, scratch));
            }
            components[span]
                .iter()
                .for_each(|&component| least[component as usize] = round.least[component as usize]);
            Ok(())
        },
    )
}

#[inline(always)]
fn search_leaf<S: Simd>(
    simd: S,
    outsider: &mut Outsider,
    measure: Measure,
    leaf: Child,
    links: &mut [Link],
    least: &mut [f64],
    (stack, path): &mut (Vec<Frame>, Vec<Child>),
) {
    let tree = outsider.tree;
    let owner = outsider.owners[leaf.node][leaf.lane];
    let mut low = [0.0; TREE_DIMS];
    let mut high = [0.0; TREE_DIMS];
    let low = &mut low[..tree.n_dims()];
    let high = &mut high[..tree.n_dims()];
    // One search from the box of a leaf deep inside its component rules out all its points.
    let mut floor = (owner == NONE).then_some(0.0);
    path.clear();
    for (position, link) in tree.positions(leaf).zip(links) {
        outsider.own = outsider.components[position];
        let least = &mut least[outsider.own as usize];
        if link.to != NONE || link.value >= *least {
            continue;
        }
        if floor.is_none() {
            (outsider.best, outsider.bounds_only) = (Link { value: *least, to: NONE }, true);
            tree.read_box(leaf, low, high);
            tree.search(simd, measure, (low, high), stack, outsider);
            floor = Some(outsider.best.value);
        }
        (outsider.best, outsider.bounds_only) = (Link { value: *least, to: NONE }, false);
        if floor < Some(*least) {
            if path.is_empty() {
                tree.write_path(position, path);
            }
            tree.read_point(position, low);
            tree.search_around(simd, measure, path, low, stack, outsider);
        }
        *link = outsider.best;
        *least = outsider.best.value;
    }
}
