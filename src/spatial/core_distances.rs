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

/// Up to this many distances are kept in order. It is a heuristic: an insertion rewrites them all,
/// and selection has less predictable branches.
const MAX_SORTED: usize = 64;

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
///
/// A few are kept in order. Many are gathered unordered, and thinned out by selection each time
/// that they are half as many again as k, which is O(1) for each.
struct Smallest {
    k: usize,
    /// If k is small, a zero and then the values in order, padded with infinities to whole vectors.
    values: Vec<f64>,
    /// An upper bound on the k-th smallest value.
    cutoff: f64,
}

impl Smallest {
    fn new(k: usize) -> Result<Self> {
        let values = memory::with_capacity(2 * k + WIDTH)?;
        let mut smallest = Self { k, values, cutoff: f64::INFINITY };
        smallest.clear();
        Ok(smallest)
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.cutoff = f64::INFINITY;
        self.values.clear();
        if self.k <= MAX_SORTED {
            self.values.resize(1 + self.k.next_multiple_of(WIDTH), f64::INFINITY);
            self.values[0] = 0.0;
        }
    }

    #[inline(always)]
    fn insert<S: Simd>(&mut self, simd: S, value: f64) {
        if self.k <= MAX_SORTED {
            return self.insert_sorted(simd, value);
        }
        self.values.push(value);
        if self.values.len() > self.k + self.k / 2 {
            self.thin_out();
        }
    }

    /// Each entry becomes the median of itself, the one before it and `value`, with no branches.
    #[inline(always)]
    fn insert_sorted<S: Simd>(&mut self, simd: S, value: f64) {
        for vector in (0..self.values.len() / WIDTH).rev() {
            let window = &mut self.values[vector * WIDTH..][..WIDTH + 1];
            let before = f64x8::from_slice(simd, &window[..WIDTH]);
            let entries = f64x8::from_slice(simd, &window[1..]);
            window[1..].copy_from_slice(&entries.min(value).max(before).to_array());
        }
        self.cutoff = self.values[self.k];
    }

    fn thin_out(&mut self) {
        // Distances are not negative, so they order as their bits do.
        let key = |value: &f64| value.abs().to_bits();
        self.cutoff = *self.values.select_nth_unstable_by_key(self.k - 1, key).1;
        self.values.truncate(self.k);
    }

    /// The k-th smallest value, or infinity if there were too few.
    #[inline(always)]
    fn kth(&mut self) -> f64 {
        if self.k > MAX_SORTED && self.values.len() >= self.k {
            self.thin_out();
        }
        self.cutoff
    }
}

impl Visitor for Smallest {
    #[inline(always)]
    fn limit(&self) -> f64 {
        self.cutoff
    }

    #[inline(always)]
    fn prunes(&mut self, _child: Child, bound: f64) -> bool {
        bound >= self.cutoff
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
                if reduced < smallest.cutoff {
                    vectorized!(simd => smallest.insert(simd, reduced));
                }
            }
            probe.limits[query] = smallest.cutoff;
        }
        pending &= !lanes_where(near, |query| probe.limits[query] == 0.0);
        if pending == 0 { Step::Stop } else { Step::Continue }
    })?;
    for (out, smallest) in out.iter_mut().zip(&mut lists) {
        *out = smallest.kth();
    }
    Ok(())
}
