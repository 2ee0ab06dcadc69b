//! The *core distance* of each row: the distance to its k-th nearest row, counting itself.
//!
//! A search keeps the k smallest distances and not their rows, so the result takes O(n) memory
//! whatever k is, and ties need no rule. The distances have the bits that the searches for a
//! [spanning tree](super::spanning_tree) compute, which keeps mutual reachabilities exactly tied.

use fearless_simd::f64x8;

use super::cells::{Cells, Probe, Step, lanes_of, lanes_where};
use super::kd_tree::{Child, KdTree, MAX_TREE_DIMS, SearchStack, Visitor, WIDTH};
use crate::error::check_overflow;
use crate::simd::{ExtractToken, Simd, SimdBase, for_each_bit, vectorized};
use crate::{Context, Result, WeightedMetric, memory};

/// The reduced core distance at each position of `cells`. There must be at least `k` rows.
pub(crate) fn core_distances(cells: &Cells, k: usize, ctx: Context) -> Result<Vec<f64>> {
    let mut distances = memory::zeros(cells.rows().len())?;
    if k == 1 {
        return Ok(distances);
    }
    cells.for_each_home(f64::INFINITY, &mut distances, ctx, |probe, out| match cells.tree() {
        Some(tree) => {
            let first = probe.home.start;
            vectorized!(simd => search_tree(simd, tree, cells.weighted(), k, first, out, ctx))
        }
        None => search_cells(cells, probe, k, out, ctx),
    })?;
    check_overflow("A distance", &distances)?;
    Ok(distances)
}

/// The k smallest of the values that were inserted.
struct Smallest {
    k: usize,
    /// A zero, and then the values in order, padded with infinities to whole vectors.
    sorted: Vec<f64>,
}

impl Smallest {
    fn new(k: usize) -> Result<Self> {
        let mut sorted = memory::filled(f64::INFINITY, 1 + k.next_multiple_of(WIDTH))?;
        sorted[0] = 0.0;
        Ok(Self { k, sorted })
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.sorted[1..].fill(f64::INFINITY);
    }

    #[inline(always)]
    fn kth(&self) -> f64 {
        self.sorted[self.k]
    }

    /// Each entry becomes the median of itself, the one before it and `value`, with no branches.
    #[inline(always)]
    fn insert<S: Simd>(&mut self, simd: S, value: f64) {
        for vector in (0..self.sorted.len() / WIDTH).rev() {
            let window = &mut self.sorted[vector * WIDTH..][..WIDTH + 1];
            let before = f64x8::from_slice(simd, &window[..WIDTH]);
            let entries = f64x8::from_slice(simd, &window[1..]);
            window[1..].copy_from_slice(&entries.min(value).max(before).to_array());
        }
    }
}

impl Visitor for Smallest {
    #[inline(always)]
    fn limit(&self) -> f64 {
        self.kth()
    }

    #[inline(always)]
    fn prunes(&mut self, _child: Child, bound: f64) -> bool {
        bound >= self.kth()
    }

    #[inline(always)]
    fn visit_points<S: Simd>(&mut self, _first: usize, reduced: f64x8<S>, within: u64) {
        for_each_bit(
            within,
            #[inline(always)]
            |lane| self.insert(reduced.token(), reduced[lane]),
        );
    }
}

/// Writes the core distances of the leaf that starts at the position `first`.
#[inline(always)]
fn search_tree<S: Simd>(
    simd: S,
    tree: &KdTree,
    weighted: WeightedMetric,
    k: usize,
    first: usize,
    out: &mut [f64],
    ctx: Context,
) -> Result<()> {
    ctx.check_interrupt()?;
    let mut smallest = Smallest::new(k)?;
    let mut stack = SearchStack::default();
    let mut path = Vec::new();
    tree.write_path(first, &mut path);
    let point = &mut [0.0; MAX_TREE_DIMS][..tree.n_dims()];
    for (position, out) in (first..).zip(out) {
        tree.read_point(position, point);
        smallest.clear();
        tree.search_from_leaf(simd, weighted, &path, point, &mut stack, &mut smallest);
        *out = smallest.kth();
    }
    Ok(())
}

/// Writes the core distances of the probe's home.
fn search_cells(
    cells: &Cells,
    probe: &mut Probe,
    k: usize,
    out: &mut [f64],
    ctx: Context,
) -> Result<()> {
    // A row is not compared with itself, since under the cosine a row of zeros is at 1 from all.
    let mut lists = memory::try_collect(out.iter().map(|_| Smallest::new(k - 1)))?;
    let mut pending = probe.home.all_lanes();
    cells.walk(probe, ctx, &mut |cell, probe| {
        let is_home = cell.index == probe.home.index;
        let near = probe.compare(cell, pending);
        for query in lanes_of(near) {
            let smallest = &mut lists[query];
            for lane in lanes_of(probe.candidates(query) & !(u64::from(is_home) << query)) {
                let reduced = probe.reduced(query, lane);
                if reduced < smallest.kth() {
                    vectorized!(simd => smallest.insert(simd, reduced));
                }
            }
            probe.limits[query] = smallest.kth();
        }
        pending &= !lanes_where(near, |query| probe.limits[query] == 0.0);
        if pending == 0 { Step::Stop } else { Step::Continue }
    })?;
    out.copy_from_slice(&probe.limits[..out.len()]);
    Ok(())
}
