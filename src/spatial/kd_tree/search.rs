//! Branch-and-bound search of a KD-tree, depth first and nearest child first.
//!
//! The lower bound on the distance to a box takes the same floating-point steps as the distance to
//! a point, on differences that are no larger. Rounding is monotonic, so the bound holds with no
//! margin for error.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::f64x8;

use super::layout::{Child, KdTree, ROOT, WIDTH};
use crate::simd::term::{AbsoluteDifference, MaxDifference, SquaredDifference, Term};
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit};
use crate::spatial::metric::Difference;
use crate::{Metric, WeightedMetric};

/// The library's powers need not be monotonic, so a Minkowski bound is lowered by this fraction,
/// which is far above their rounding error.
pub(super) const MINKOWSKI_MARGIN: f64 = 1e-12;

/// The purpose of a search: it decides what to prune, and receives the points that are left.
pub(crate) trait Visitor {
    /// The largest reduced distance that is still of interest.
    fn limit(&self) -> f64;

    /// Whether to skip a child even though `bound`, the lower bound on its reduced distances, is
    /// within the limit.
    fn prunes(&mut self, child: Child, bound: f64) -> bool;

    /// Receives the reduced distances to eight points, from the position `first`. The bits of
    /// `within` mark those that are in the leaf and within the limit.
    fn visit_points<S: Simd>(&mut self, first: usize, reduced: f64x8<S>, within: u64);
}

/// Wraps a visitor that has already seen one leaf.
struct SkipLeaf<'a, V> {
    leaf: Child,
    visitor: &'a mut V,
}

impl<V: Visitor> Visitor for SkipLeaf<'_, V> {
    #[inline(always)]
    fn limit(&self) -> f64 {
        self.visitor.limit()
    }

    #[inline(always)]
    fn prunes(&mut self, child: Child, bound: f64) -> bool {
        child == self.leaf || self.visitor.prunes(child, bound)
    }

    #[inline(always)]
    fn visit_points<S: Simd>(&mut self, first: usize, reduced: f64x8<S>, within: u64) {
        self.visitor.visit_points(first, reduced, within);
    }
}

/// The box from which a search takes its bounds. Distances to points are taken from `low`, so they
/// mean something only if the box is a single point.
#[derive(Clone, Copy)]
pub(crate) struct QueryBox<'a> {
    pub low: &'a [f64],
    pub high: &'a [f64],
}

impl<'a> QueryBox<'a> {
    #[inline(always)]
    pub fn point(point: &'a [f64]) -> Self {
        Self { low: point, high: point }
    }
}

/// The ancestors of the node that a search is at. It is reused between searches.
#[derive(Default)]
pub(crate) struct SearchStack(Vec<OpenNode>);

/// A node that the search has entered, and its children that are still to be visited.
#[derive(Clone, Copy)]
struct OpenNode {
    /// The lower bound on the reduced distance to each child.
    bounds: [f64; WIDTH],
    node: usize,
    /// A bit for each child that is still to be visited.
    pending: u64,
}

impl OpenNode {
    /// Removes the pending child with the smallest bound, and returns it with that bound. A tie
    /// goes to the first lane, which among equal points has the lowest rows.
    #[inline(always)]
    fn pop_nearest(&mut self) -> (Child, f64) {
        // Bounds are not negative, so they order as their bits do. Remainders spare bounds checks.
        let mut lane = self.pending.trailing_zeros() as usize % WIDTH;
        let mut min_bits = self.bounds[lane].to_bits();
        for_each_bit(
            self.pending & (self.pending - 1),
            #[inline(always)]
            |other| {
                let bits = self.bounds[other % WIDTH].to_bits();
                (lane, min_bits) =
                    select_unpredictable(bits < min_bits, (other, bits), (lane, min_bits));
            },
        );
        self.pending &= !(1 << lane);
        (Child { node: self.node, lane }, f64::from_bits(min_bits))
    }
}

impl KdTree {
    /// Shows `visitor` every point that may be within its limit of `query`.
    #[inline(always)]
    pub fn search<S: Simd>(
        &self,
        simd: S,
        weighted: WeightedMetric,
        query: QueryBox,
        stack: &mut SearchStack,
        visitor: &mut impl Visitor,
    ) {
        self.search_subtree(simd, weighted, ROOT, query, stack, visitor);
    }

    /// Shows `visitor` every point that may be strictly within its limit of `point`, which is one
    /// of the tree's own and has the `path` that [`KdTree::write_path`] gives. No point of the tree
    /// may have moved.
    ///
    /// The point's own leaf comes first. The search then starts no higher than a box that holds the
    /// whole ball within the limit.
    #[inline(always)]
    pub fn search_from_leaf<S: Simd>(
        &self,
        simd: S,
        weighted: WeightedMetric,
        path: &[Child],
        point: &[f64],
        stack: &mut SearchStack,
        visitor: &mut impl Visitor,
    ) {
        let leaf = path[0];
        if !visitor.prunes(leaf, 0.0) {
            self.scan_leaf(simd, weighted, self.positions(leaf), point, visitor);
        }

        // How far the ball reaches along an axis.
        let radius = match weighted.metric {
            Metric::Minkowski(_) => f64::INFINITY,
            metric if metric.is_sum_of_squares() => visitor.limit().sqrt().next_up(),
            _ => visitor.limit(),
        };
        let holds_ball = |&child: &Child| self.box_holds_ball(child, point, radius);
        let n_too_small = path.iter().position(holds_ball).unwrap_or(path.len());
        if n_too_small > 0 {
            let node = path[n_too_small - 1].node;
            let mut visitor = SkipLeaf { leaf, visitor };
            self.search_subtree(simd, weighted, node, QueryBox::point(point), stack, &mut visitor);
        }
    }

    /// The first position of a subtree near `point`, which is a leaf or has at most `max_points`.
    /// Queries that are sorted by it share most of their way down the tree.
    #[inline(always)]
    pub fn locate<S: Simd>(&self, simd: S, point: &[f64], max_points: usize) -> usize {
        let mut node = ROOT;
        loop {
            let mut open = self.open(simd, Metric::Manhattan.into(), node, QueryBox::point(point));
            let (child, _) = open.pop_nearest();
            match self.node_of(child) {
                Some(below) if self.positions(child).len() > max_points => node = below,
                _ => return self.positions(child).start,
            }
        }
    }

    #[inline(always)]
    fn box_holds_ball(&self, child: Child, centre: &[f64], radius: f64) -> bool {
        let mut holds = true;
        for (intervals, value) in self.intervals(child.node).iter().zip(centre) {
            holds &= value - intervals.low[child.lane] >= radius;
            holds &= intervals.high[child.lane] - value >= radius;
        }
        holds
    }

    #[inline(always)]
    fn search_subtree<S: Simd>(
        &self,
        simd: S,
        weighted: WeightedMetric,
        node: usize,
        query: QueryBox,
        SearchStack(stack): &mut SearchStack,
        visitor: &mut impl Visitor,
    ) {
        stack.clear();
        let mut current = self.open(simd, weighted, node, query);
        loop {
            // The limit may have fallen since this node was last looked at.
            let bounds = f64x8::load_array(simd, current.bounds);
            current.pending &= bounds.simd_le(visitor.limit()).to_bitmask();
            if current.pending == 0 {
                let Some(parent) = stack.pop() else { return };
                current = parent;
                continue;
            }

            let (child, bound) = current.pop_nearest();
            if visitor.prunes(child, bound) {
                continue;
            }
            match self.node_of(child) {
                None => self.scan_leaf(simd, weighted, self.positions(child), query.low, visitor),
                Some(node) => {
                    let below = self.open(simd, weighted, node, query);
                    stack.push(std::mem::replace(&mut current, below));
                }
            }
        }
    }

    /// Enters `node`, by bounding the reduced distance from `query` to each of its children.
    #[inline(always)]
    fn open<S: Simd>(
        &self,
        simd: S,
        weighted: WeightedMetric,
        node: usize,
        query: QueryBox,
    ) -> OpenNode {
        let intervals = self.intervals(node);
        let query_low = &query.low[..intervals.len()];
        let query_high = &query.high[..intervals.len()];
        let bounds = reduced_distances(
            simd,
            weighted,
            intervals.len(),
            #[inline(always)]
            |dim| {
                let low = f64x8::load_array_ref(simd, &intervals[dim].low);
                let high = f64x8::load_array_ref(simd, &intervals[dim].high);
                let gap_above = low - query_high[dim];
                let gap_below = f64x8::splat(simd, query_low[dim]) - high;
                gap_above.max(gap_below).max(0.0)
            },
        );
        let mut bounds = bounds.to_array();

        if matches!(weighted.metric, Metric::Minkowski(_)) {
            // A box that is a single point needs no margin, and without one its ties can be pruned.
            for (lane, bound) in bounds.iter_mut().enumerate() {
                if intervals.iter().any(|intervals| intervals.low[lane] != intervals.high[lane]) {
                    *bound *= 1.0 - MINKOWSKI_MARGIN;
                }
            }
        }
        OpenNode { bounds, node, pending: (1 << self.nodes[node].n_children) - 1 }
    }

    /// Shows `visitor` the reduced distances from `point` to the points at `positions`.
    #[inline(always)]
    fn scan_leaf<S: Simd>(
        &self,
        simd: S,
        weighted: WeightedMetric,
        positions: Range<usize>,
        point: &[f64],
        visitor: &mut impl Visitor,
    ) {
        let values = self.coordinates.values();
        let stride = self.coordinates.n_cols();
        for first in positions.clone().step_by(WIDTH) {
            let reduced = reduced_distances(
                simd,
                weighted,
                point.len(),
                #[inline(always)]
                |dim| {
                    let start = dim * stride + first;
                    f64x8::from_slice(simd, &values[start..start + WIDTH]) - point[dim]
                },
            );
            let in_leaf = (1 << WIDTH.min(positions.end - first)) - 1;
            let within = reduced.simd_le(visitor.limit()).to_bitmask() & in_leaf;
            visitor.visit_points(first, reduced, within);
        }
    }
}

/// Eight reduced distances, from their `differences` in each dimension. The steps are those of
/// [`pairwise`](crate::spatial::pairwise), so that the tree and brute force give the same bits.
#[inline(always)]
pub(super) fn reduced_distances<S: Simd>(
    simd: S,
    weighted: WeightedMetric,
    n_dims: usize,
    differences: impl Fn(usize) -> f64x8<S>,
) -> f64x8<S> {
    match weighted.metric {
        metric if metric.is_sum_of_squares() => {
            accumulate::<S, SquaredDifference>(simd, n_dims, differences)
        }
        Metric::Manhattan => accumulate::<S, AbsoluteDifference>(simd, n_dims, differences),
        Metric::Chebyshev => accumulate::<S, MaxDifference>(simd, n_dims, differences),
        _ => {
            // A plain loop, because `collect` would not be inlined into the vector code.
            let mut by_dim = Vec::with_capacity(n_dims);
            for dim in 0..n_dims {
                by_dim.push(differences(dim).to_array());
            }
            f64x8::load_array(simd, reduce_lane_by_lane(weighted, &by_dim))
        }
    }
}

#[inline(always)]
fn accumulate<S: Simd, K: Term>(
    simd: S,
    n_dims: usize,
    differences: impl Fn(usize) -> f64x8<S>,
) -> f64x8<S> {
    let zero = f64x8::splat(simd, 0.0);
    let mut total = zero;
    for dim in 0..n_dims {
        total = K::add(total, differences(dim), zero);
    }
    total
}

/// The scalar fallback, for a metric with no vector kernel.
fn reduce_lane_by_lane(weighted: WeightedMetric, by_dim: &[[f64; WIDTH]]) -> [f64; WIDTH] {
    std::array::from_fn(|lane| {
        let differences = by_dim
            .iter()
            .enumerate()
            .map(|(dim, lanes)| Difference::new(lanes[lane], dim, weighted.weights));
        weighted.metric.reduce_differences(differences, by_dim.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;
    use crate::simd::vectorized;
    use crate::spatial::naive;
    use crate::testing::{self, Hazard};

    /// Lists the positions within a fixed limit.
    struct Ball {
        limit: f64,
        positions: Vec<usize>,
    }

    impl Visitor for Ball {
        fn limit(&self) -> f64 {
            self.limit
        }

        fn prunes(&mut self, _: Child, _: f64) -> bool {
            false
        }

        fn visit_points<S: Simd>(&mut self, first: usize, _: f64x8<S>, within: u64) {
            for_each_bit(within, |lane| self.positions.push(first + lane));
        }
    }

    /// The balls around the point at `position`, searched from the root and from its leaf.
    fn balls<S: Simd>(
        simd: S,
        tree: &KdTree,
        metric: Metric,
        position: usize,
        limit: f64,
    ) -> [Ball; 2] {
        let mut point = vec![0.0; tree.n_dims()];
        tree.read_point(position, &mut point);
        let mut path = Vec::new();
        tree.write_path(position, &mut path);

        let stack = &mut SearchStack::default();
        let mut balls = [(); 2].map(|()| Ball { limit, positions: Vec::new() });
        tree.search(simd, metric.into(), QueryBox::point(&point), stack, &mut balls[0]);
        tree.search_from_leaf(simd, metric.into(), &path, &point, stack, &mut balls[1]);
        balls
    }

    #[test]
    fn both_searches_find_each_point_of_a_ball_once() {
        let n = 501;
        let metrics =
            [Metric::Euclidean, Metric::Manhattan, Metric::Chebyshev, Metric::Minkowski(3.0)];
        for hazard in Hazard::ALL {
            let x = testing::table(hazard, n, 2, 0);
            let tree = KdTree::new(x.view(), Context::default()).unwrap();
            let point = |position: usize| x.row(tree.rows()[position] as usize);
            for metric in metrics {
                for (centre, radius) in [(0, 0.05), (133, 0.3), (250, 1.1), (500, 90.5)] {
                    let distance = |other| naive::distance(metric, point(centre), point(other));
                    let expected: Vec<_> = (0..n).filter(|&p| distance(p) <= radius).collect();

                    let limit = metric.reduced_limit(radius, 2);
                    for mut ball in vectorized!(simd => balls(simd, &tree, metric, centre, limit)) {
                        ball.positions.sort_unstable();
                        assert_eq!(ball.positions, expected, "{hazard:?}, {metric:?}");
                    }
                }
            }
        }
    }
}
