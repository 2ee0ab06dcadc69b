//! The pairs of points, one from each of two leaves, that are within a distance of each other.
//!
//! The points of the first leaf are tested against the box of the second, eight at a time, and only
//! those that reach it are compared with its points.

use std::ops::Range;

use fearless_simd::f64x8;

use super::layout::{Child, KdTree, WIDTH};
use super::search::{MINKOWSKI_MARGIN, reduced_distances};
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit};
use crate::{Metric, WeightedMetric};

impl KdTree {
    /// Keeps those of `queries` that are within the reduced distance `limit` of the box of `leaf`.
    /// Bit `i` of `queries` stands for the point at the position `home.start + i`.
    #[inline(always)]
    pub fn queries_near_box<S: Simd>(
        &self,
        simd: S,
        weighted: WeightedMetric,
        home: Range<usize>,
        queries: u64,
        leaf: Child,
        limit: f64,
    ) -> u64 {
        let mut near = 0;
        for offset in (0..home.len()).step_by(WIDTH) {
            let bounds = self.bounds_to_box(
                simd,
                weighted,
                leaf,
                #[inline(always)]
                |dim| self.load_coordinates(simd, dim, home.start + offset),
            );
            near |= bounds.simd_le(limit).to_bitmask() << offset;
        }
        near & queries
    }

    /// Lower bounds on the reduced distances to the box of `child`, from eight points that have these
    /// `coordinates` in each dimension.
    #[inline(always)]
    pub fn bounds_to_box<S: Simd>(
        &self,
        simd: S,
        weighted: WeightedMetric,
        child: Child,
        coordinates: impl Fn(usize) -> f64x8<S>,
    ) -> f64x8<S> {
        let intervals = self.intervals(child.node);
        let lane = child.lane % WIDTH;
        let bounds = reduced_distances(
            simd,
            weighted,
            intervals.len(),
            #[inline(always)]
            |dim| {
                let values = coordinates(dim);
                let gap_above = values - intervals[dim].high[lane];
                let gap_below = f64x8::splat(simd, intervals[dim].low[lane]) - values;
                gap_above.max(gap_below).max(0.0)
            },
        );
        // A box that is a single point needs no margin, and without one its ties can be pruned.
        let needs_margin = matches!(weighted.metric, Metric::Minkowski(_))
            && intervals.iter().any(|intervals| intervals.low[lane] != intervals.high[lane]);
        if needs_margin { bounds * (1.0 - MINKOWSKI_MARGIN) } else { bounds }
    }

    /// The reduced distances to the eight points from the position `first`, from a point that has
    /// this `coordinate` in each of the tree's `n_dims`.
    #[inline(always)]
    pub fn distances_from<S: Simd>(
        &self,
        simd: S,
        weighted: WeightedMetric,
        first: usize,
        n_dims: usize,
        coordinate: impl Fn(usize) -> f64,
    ) -> f64x8<S> {
        reduced_distances(
            simd,
            weighted,
            n_dims,
            #[inline(always)]
            |dim| self.load_coordinates(simd, dim, first) - coordinate(dim),
        )
    }

    /// For each bit `i` of `queries`, sets `masks[i]` to the points of `leaf` that are within the
    /// reduced distance `limit` of the point at the position `first_query + i`.
    #[inline(always)]
    #[allow(clippy::too_many_arguments, reason = "a kernel's operands")]
    pub fn mask_pairs_within<S: Simd>(
        &self,
        simd: S,
        weighted: WeightedMetric,
        first_query: usize,
        queries: u64,
        leaf: Child,
        limit: f64,
        masks: &mut [u64; 64],
    ) {
        let positions = self.positions(leaf);
        let in_leaf = (1 << positions.len()) - 1;
        let values = self.coordinates.values();
        let stride = self.coordinates.n_cols();
        for_each_bit(
            queries,
            #[inline(always)]
            |query| {
                let mut mask = 0;
                for offset in (0..positions.len()).step_by(WIDTH) {
                    let reduced = self.distances_from(
                        simd,
                        weighted,
                        positions.start + offset,
                        self.n_dims(),
                        #[inline(always)]
                        |dim| values[dim * stride + first_query + query],
                    );
                    mask |= reduced.simd_le(limit).to_bitmask() << offset;
                }
                masks[query] = mask & in_leaf;
            },
        );
    }

    /// One coordinate of the eight points from the position `first`.
    #[inline(always)]
    fn load_coordinates<S: Simd>(&self, simd: S, dim: usize, first: usize) -> f64x8<S> {
        let start = dim * self.coordinates.n_cols() + first;
        f64x8::from_slice(simd, &self.coordinates.values()[start..start + WIDTH])
    }
}
