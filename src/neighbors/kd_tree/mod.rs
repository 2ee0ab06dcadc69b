//! A KD-tree (Friedman, Bentley and Finkel, 1977), laid out for vector instructions.
//!
//! Three levels of splits make one node of up to eight children, whose bounding boxes lie across
//! the lanes of a vector. Points are stored by column in the order of the leaves, so a leaf too is
//! measured eight at a time. Building is O(n log n) whatever the ties, and in few dimensions a
//! search visits O(log n) nodes.
//!
//! A box's bound takes the same floating-point steps as a point's distance, on gaps that are no
//! larger. Rounding is monotonic, so the bound is a true one, with no margin.

mod build;

use std::ops::Range;

use fearless_simd::f64x8;

use crate::simd::tile::{AbsoluteDifference, GreatestDifference, SquaredDifference, Term};
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit};
use crate::{Matrix, Measure, Metric};

/// The children of a node, and the points measured at once.
pub(crate) const WIDTH: usize = 8;

pub(crate) struct KdTree {
    /// The row of the data at each position.
    rows: Vec<u32>,
    /// A row for each dimension, and `WIDTH` columns of padding. A removed point is NaN.
    columns: Matrix<f64>,
    /// The root first, and every node before its children.
    nodes: Vec<Node>,
    /// For each node and dimension, the low and the high sides of the children's boxes.
    boxes: Vec<Sides>,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Sides {
    low: [f64; WIDTH],
    high: [f64; WIDTH],
}

#[derive(Clone, Default)]
struct Node {
    n_children: usize,
    /// Child `c` has the positions `starts[c]..starts[c + 1]`.
    starts: [u32; WIDTH + 1],
    /// The node of each child; 0 for a leaf.
    children: [u32; WIDTH],
    /// The lowest row of the data in each child.
    first_rows: [u32; WIDTH],
}

impl Node {
    #[inline(always)]
    fn positions(&self, lane: usize) -> Range<usize> {
        self.starts[lane] as usize..self.starts[lane + 1] as usize
    }
}

/// A node's child.
#[derive(Clone, Copy)]
pub(crate) struct Child {
    pub node: usize,
    pub lane: usize,
}

/// What a search is after.
pub(crate) trait Visitor {
    /// Nothing at a greater reduced distance is wanted.
    fn limit(&self) -> f64;

    /// Whether to pass over a child that is within the limit, at `bound` or more.
    fn skips(&mut self, child: Child, bound: f64) -> bool;

    /// Takes a point that was within the limit a moment ago.
    fn take(&mut self, position: usize, reduced: f64);
}

/// A node on the way down, and the children of it that are still to be looked at.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    bounds: [f64; WIDTH],
    node: usize,
    waiting: u64,
}

impl KdTree {
    /// Whether a tree can bound this metric.
    pub fn supports(metric: Metric) -> bool {
        !matches!(metric, Metric::Cosine | Metric::Hamming)
    }

    pub fn n_dims(&self) -> usize {
        self.columns.n_rows()
    }

    /// The row of the data at each position.
    #[inline(always)]
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// Copies out the point at `position`.
    #[inline(always)]
    pub fn read_point(&self, position: usize, out: &mut [f64]) {
        out.iter_mut()
            .zip(self.columns.view().rows())
            .for_each(|(out, column)| *out = column[position]);
    }

    #[inline(always)]
    pub fn first_row(&self, child: Child) -> u32 {
        self.nodes[child.node].first_rows[child.lane]
    }

    #[inline(always)]
    pub fn positions(&self, child: Child) -> Range<usize> {
        self.nodes[child.node].positions(child.lane)
    }

    #[inline(always)]
    pub fn is_leaf(&self, child: Child) -> bool {
        self.nodes[child.node].children[child.lane] == 0
    }

    /// The leaves, in the order of their positions.
    pub fn leaves(&self) -> Vec<Child> {
        let children = self
            .nodes
            .iter()
            .enumerate()
            .flat_map(|(node, n)| (0..n.n_children).map(move |lane| Child { node, lane }));
        let mut leaves: Vec<Child> = children.filter(|&child| self.is_leaf(child)).collect();
        leaves.sort_by_key(|&leaf| self.positions(leaf).start);
        leaves
    }

    #[inline(always)]
    fn sides(&self, node: usize) -> &[Sides] {
        &self.boxes[node * self.n_dims()..][..self.n_dims()]
    }

    /// Copies out the corners of a child's box.
    #[inline(always)]
    pub fn read_box(&self, child: Child, low: &mut [f64], high: &mut [f64]) {
        for (sides, (low, high)) in self.sides(child.node).iter().zip(low.iter_mut().zip(high)) {
            (*low, *high) = (sides.low[child.lane], sides.high[child.lane]);
        }
    }

    /// A value for every child: `of_leaf` of a leaf's positions, and else `join` of its children's.
    pub fn summarise<T: Copy + Default>(
        &self,
        of_leaf: impl Fn(Range<usize>) -> T,
        join: impl Fn(T, T) -> T,
    ) -> Vec<[T; WIDTH]> {
        let mut values = vec![[T::default(); WIDTH]; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            for lane in 0..node.n_children {
                values[index][lane] = match node.children[lane] as usize {
                    0 => of_leaf(node.positions(lane)),
                    child => values[child][1..self.nodes[child].n_children]
                        .iter()
                        .fold(values[child][0], |a, &b| join(a, b)),
                };
            }
        }
        values
    }

    /// Shows `visitor` the points that may be within its limit of the box from `low` to `high`,
    /// the nearest child of each node first. For a point, both are that point.
    #[inline(always)]
    pub fn search<S: Simd>(
        &self,
        simd: S,
        measure: Measure,
        (low, high): (&[f64], &[f64]),
        stack: &mut Vec<Frame>,
        visitor: &mut impl Visitor,
    ) {
        stack.clear();
        let mut frame = self.enter(simd, measure, 0, low, high);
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
        let gaps = sides.iter().zip(low.iter().zip(high)).map(
            #[inline(always)]
            |(sides, (&low, &high))| {
                let above = f64x8::load_array_ref(simd, &sides.low) - high;
                above
                    .max(f64x8::splat(simd, low) - f64x8::load_array_ref(simd, &sides.high))
                    .max(0.0)
            },
        );
        let mut bounds = reduce(simd, measure, gaps).to_array();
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
        let (values, stride) = (self.columns.values(), self.columns.n_cols());
        for first in positions.clone().step_by(WIDTH) {
            let gaps = point.iter().enumerate().map(
                #[inline(always)]
                |(dim, &value)| {
                    f64x8::from_slice(simd, &values[dim * stride + first..][..WIDTH]) - value
                },
            );
            let reduced = reduce(simd, measure, gaps);
            let present = (1 << WIDTH.min(positions.end - first)) - 1;
            let within = reduced.simd_le(visitor.limit()).to_bitmask() & present;
            for_each_bit(
                within,
                #[inline(always)]
                |lane| visitor.take(first + lane, reduced[lane]),
            );
        }
    }

    /// Moves the point at `position`, or with `None` removes it, and refits the boxes above it.
    pub fn set_point(&mut self, position: usize, point: Option<&[f64]>) {
        for dim in 0..self.n_dims() {
            self.columns.row_mut(dim)[position] = point.map_or(f64::NAN, |point| point[dim]);
        }
        self.refit(0, position);
    }

    /// Returns whether the box of the child of `node` that holds `position` changed.
    fn refit(&mut self, node: usize, position: usize) -> bool {
        let Node { n_children, starts, children, .. } = &self.nodes[node];
        let lane =
            starts[1..*n_children].iter().filter(|&&start| start as usize <= position).count();
        let below = children[lane] as usize;
        (below == 0 || self.refit(below, position)) && self.fit(Child { node, lane })
    }

    /// Sets a child's box from its points or its children's boxes. Returns whether that changed it.
    fn fit(&mut self, child: Child) -> bool {
        let (d, below) = (self.n_dims(), self.nodes[child.node].children[child.lane] as usize);
        let mut changed = false;
        for dim in 0..d {
            let range = match below {
                0 => extent(&self.columns.row(dim)[self.positions(child)]),
                _ => {
                    (extent(&self.sides(below)[dim].low).0, extent(&self.sides(below)[dim].high).1)
                }
            };
            let sides = &mut self.boxes[child.node * d + dim];
            changed |= range != (sides.low[child.lane], sides.high[child.lane]);
            (sides.low[child.lane], sides.high[child.lane]) = range;
        }
        changed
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

/// The least and the greatest of `values`, NaNs aside; +∞ and -∞ if there are none.
#[inline(always)]
fn extent(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| {
        (if value < low { value } else { low }, if value > high { value } else { high })
    })
}

/// Eight reduced distances from their differences in each dimension, by the steps of
/// [`Targets`](crate::pairwise::Targets), so that the bits are the same.
#[inline(always)]
fn reduce<S: Simd>(
    simd: S,
    measure: Measure,
    gaps: impl Iterator<Item = f64x8<S>> + Clone,
) -> f64x8<S> {
    #[inline(always)]
    fn sum<S: Simd, K: Term>(simd: S, gaps: impl Iterator<Item = f64x8<S>>) -> f64x8<S> {
        let zero = f64x8::splat(simd, 0.0);
        let mut sum = zero;
        for gap in gaps {
            sum = K::add(sum, gap, zero);
        }
        sum
    }
    match measure.metric {
        Metric::Manhattan => sum::<S, AbsoluteDifference>(simd, gaps),
        Metric::Chebyshev => sum::<S, GreatestDifference>(simd, gaps),
        Metric::Minkowski(_) => f64x8::load_array(
            simd,
            reduce_each(measure, &gaps.map(f64x8::to_array).collect::<Vec<_>>()),
        ),
        _ => sum::<S, SquaredDifference>(simd, gaps),
    }
}

fn reduce_each(measure: Measure, gaps: &[[f64; WIDTH]]) -> [f64; WIDTH] {
    let weight = |dim: usize| measure.weights.map_or(1.0, |weights| weights[dim]);
    std::array::from_fn(|lane| {
        let own = gaps.iter().enumerate().map(|(dim, gaps)| (gaps[lane].abs(), weight(dim)));
        measure.metric.reduce_gaps(own, gaps.len())
    })
}
