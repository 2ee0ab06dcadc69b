//! Searching the tree, nearest child first.
//!
//! A box's bound takes the same floating-point steps as a point's distance, on gaps that are no
//! larger. Rounding is monotonic, so the bound is a true one, with no margin.

use std::ops::Range;

use fearless_simd::f64x8;

use super::{Child, KdTree, WIDTH};
use crate::simd::term::{AbsoluteDifference, GreatestDifference, SquaredDifference, Term};
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit};
use crate::{Measure, Metric};

/// What a search is after.
pub(crate) trait Visitor {
    /// Nothing at a greater reduced distance is wanted.
    fn limit(&self) -> f64;

    /// Whether to pass over a child that is within the limit, at `bound` or more.
    fn skips(&mut self, child: Child, bound: f64) -> bool;

    /// Takes eight points from the position `first`, of which the bits `within` are wanted.
    fn take<S: Simd>(&mut self, first: usize, reduced: f64x8<S>, within: u64);
}

/// A visitor that has seen one leaf already.
struct Except<'a, V>(Child, &'a mut V);

impl<V: Visitor> Visitor for Except<'_, V> {
    #[inline(always)]
    fn limit(&self) -> f64 {
        self.1.limit()
    }

    #[inline(always)]
    fn skips(&mut self, child: Child, bound: f64) -> bool {
        child == self.0 || self.1.skips(child, bound)
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, first: usize, reduced: f64x8<S>, within: u64) {
        self.1.take(first, reduced, within);
    }
}

/// A node on the way down, and the children of it that are still to be looked at.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    bounds: [f64; WIDTH],
    node: usize,
    waiting: u64,
}

impl KdTree {
    /// Shows `visitor` the points that may be within its limit of the box from `low` to `high`,
    /// the nearest child of each node first. For a point, both are that point.
    #[inline(always)]
    pub fn search<S: Simd>(
        &self,
        simd: S,
        measure: Measure,
        corners: (&[f64], &[f64]),
        stack: &mut Vec<Frame>,
        visitor: &mut impl Visitor,
    ) {
        self.search_below(simd, measure, 0, corners, stack, visitor);
    }

    /// As [`KdTree::search`] for points strictly within the limit of a point on `path`, in a tree
    /// whose points have not moved. Its own leaf comes first, and the search then goes only as high
    /// as a box that holds everything within the limit.
    #[inline(always)]
    pub fn search_around<S: Simd>(
        &self,
        simd: S,
        measure: Measure,
        path: &[Child],
        point: &[f64],
        stack: &mut Vec<Frame>,
        visitor: &mut impl Visitor,
    ) {
        if !visitor.skips(path[0], 0.0) {
            self.scan(simd, measure, self.positions(path[0]), point, visitor);
        }
        let reach = match measure.metric {
            Metric::Minkowski(_) => f64::INFINITY,
            metric if metric.sums_squares() => visitor.limit().sqrt().next_up(),
            _ => visitor.limit(),
        };
        let holds = |child: &Child| {
            let sides = self.sides(child.node).iter().zip(point);
            sides.fold(true, |all, (sides, value)| {
                all & (value - sides.low[child.lane] >= reach)
                    & (sides.high[child.lane] - value >= reach)
            })
        };
        let outgrown = path.iter().position(holds).unwrap_or(path.len());
        if outgrown > 0 {
            self.search_below(
                simd,
                measure,
                path[outgrown - 1].node,
                (point, point),
                stack,
                &mut Except(path[0], visitor),
            );
        }
    }

    #[inline(always)]
    fn search_below<S: Simd>(
        &self,
        simd: S,
        measure: Measure,
        node: usize,
        (low, high): (&[f64], &[f64]),
        stack: &mut Vec<Frame>,
        visitor: &mut impl Visitor,
    ) {
        stack.clear();
        let mut frame = self.enter(simd, measure, node, low, high);
        loop {
            frame.waiting &=
                f64x8::load_array(simd, frame.bounds).simd_le(visitor.limit()).to_bitmask();
            if frame.waiting == 0 {
                let Some(parent) = stack.pop() else { return };
                frame = parent;
                continue;
            }
            let (child, bound) = frame.take_nearest();
            if visitor.skips(child, bound) {
                continue;
            }
            match self.nodes[child.node].children[child.lane] as usize {
                0 => self.scan(simd, measure, self.positions(child), low, visitor),
                node => stack.push(std::mem::replace(
                    &mut frame,
                    self.enter(simd, measure, node, low, high),
                )),
            }
        }
    }

    /// A position near `point`, to within `span`: queries sorted by it share their way down.
    #[inline(always)]
    pub fn locate<S: Simd>(&self, simd: S, point: &[f64], span: usize) -> usize {
        let mut node = 0;
        loop {
            let (child, _) =
                self.enter(simd, Metric::Manhattan.into(), node, point, point).take_nearest();
            node = self.nodes[child.node].children[child.lane] as usize;
            if node == 0 || self.positions(child).len() <= span {
                return self.positions(child).start;
            }
        }
    }

    #[inline(always)]
    fn enter<S: Simd>(
        &self,
        simd: S,
        measure: Measure,
        node: usize,
        low: &[f64],
        high: &[f64],
    ) -> Frame {
        let sides = self.sides(node);
        let low = &low[..sides.len()];
        let high = &high[..sides.len()];
        let mut bounds = reduce(
            simd,
            measure,
            sides.len(),
            #[inline(always)]
            |dim| {
                let above = f64x8::load_array_ref(simd, &sides[dim].low) - high[dim];
                above
                    .max(
                        f64x8::splat(simd, low[dim])
                            - f64x8::load_array_ref(simd, &sides[dim].high),
                    )
                    .max(0.0)
            },
        )
        .to_array();
        if matches!(measure.metric, Metric::Minkowski(_)) {
            // Library powers need not be monotonic. A box that is one point needs no margin, and
            // without one its ties can be skipped.
            for (lane, bound) in bounds.iter_mut().enumerate() {
                if sides.iter().any(|sides| sides.low[lane] != sides.high[lane]) {
                    *bound *= 1.0 - 1e-12;
                }
            }
        }
        Frame { bounds, node, waiting: (1 << self.nodes[node].n_children) - 1 }
    }

    #[inline(always)]
    fn scan<S: Simd>(
        &self,
        simd: S,
        measure: Measure,
        positions: Range<usize>,
        point: &[f64],
        visitor: &mut impl Visitor,
    ) {
        let values = self.columns.values();
        let stride = self.columns.n_cols();
        for first in positions.clone().step_by(WIDTH) {
            let reduced = reduce(
                simd,
                measure,
                point.len(),
                #[inline(always)]
                |dim| {
                    f64x8::from_slice(
                        simd,
                        &values[dim * stride + first..dim * stride + first + WIDTH],
                    ) - point[dim]
                },
            );
            let present = (1 << WIDTH.min(positions.end - first)) - 1;
            let within = reduced.simd_le(visitor.limit()).to_bitmask() & present;
            visitor.take(first, reduced, within);
        }
    }
}

impl Frame {
    /// Removes the waiting child of least bound, and of equals the first, which has the lowest rows.
    #[inline(always)]
    fn take_nearest(&mut self) -> (Child, f64) {
        let mut lane = self.waiting.trailing_zeros() as usize % WIDTH;
        let mut least = self.bounds[lane].to_bits();
        for_each_bit(
            self.waiting & (self.waiting - 1),
            #[inline(always)]
            |other| {
                let bound = self.bounds[other % WIDTH].to_bits();
                (lane, least) =
                    std::hint::select_unpredictable(bound < least, (other, bound), (lane, least));
            },
        );
        self.waiting &= !(1 << lane);
        (Child { node: self.node, lane }, f64::from_bits(least))
    }
}

/// Eight reduced distances from their differences in each dimension, by the steps of
/// [`Targets`](crate::spatial::pairwise::Targets), so that the bits are the same.
#[inline(always)]
fn reduce<S: Simd>(
    simd: S,
    measure: Measure,
    n_dims: usize,
    gap: impl Fn(usize) -> f64x8<S>,
) -> f64x8<S> {
    #[inline(always)]
    fn sum<S: Simd, K: Term>(simd: S, n_dims: usize, gap: impl Fn(usize) -> f64x8<S>) -> f64x8<S> {
        let zero = f64x8::splat(simd, 0.0);
        let mut sum = zero;
        for dim in 0..n_dims {
            sum = K::add(sum, gap(dim), zero);
        }
        sum
    }
    match measure.metric {
        _ if measure.metric.sums_squares() => sum::<S, SquaredDifference>(simd, n_dims, gap),
        Metric::Manhattan => sum::<S, AbsoluteDifference>(simd, n_dims, gap),
        Metric::Chebyshev => sum::<S, GreatestDifference>(simd, n_dims, gap),
        _ => {
            let mut gaps = Vec::with_capacity(n_dims);
            for dim in 0..n_dims {
                gaps.push(gap(dim).to_array());
            }
            f64x8::load_array(simd, reduce_each(measure, &gaps))
        }
    }
}

fn reduce_each(measure: Measure, gaps: &[[f64; WIDTH]]) -> [f64; WIDTH] {
    let weight = |dim: usize| measure.weights.map_or(1.0, |weights| weights[dim]);
    std::array::from_fn(|lane| {
        let own = gaps.iter().enumerate().map(|(dim, gaps)| (gaps[lane].abs(), weight(dim)));
        measure.metric.reduce_gaps(own, gaps.len())
    })
}
