//! The tree of Barnes and Hut (1986): a binary tree, quadtree or octree of cubic cells.
//!
//! Points are sorted along the Morton curve, which makes each cell a range of them (Warren and
//! Salmon, 1993). Building costs one sort. Cells are stored in depth-first order, so a traversal
//! needs no stack.

use std::ops::Range;

use crate::{Result, memory};

/// A cell of at most this many points is not split. Summing a few points outright is cheaper than
/// the mispredicted branches of a deeper tree. A heuristic.
const LEAF_SIZE: usize = 16;

/// The most bits of a coordinate in a Morton code. Three such fill a word.
const MAX_DEPTH: u32 = 21;

/// A cube and the points within it.
#[derive(Clone, Copy)]
pub(super) struct Cell<const D: usize> {
    pub center_of_mass: [f32; D],
    /// From this squared distance on, the cell counts as one body.
    pub far_squared: f32,
    start: u32,
    end: u32,
    /// The index of the first cell after this one's descendants.
    pub next: u32,
}

impl<const D: usize> Cell<D> {
    /// The cell's points, as indices into [`OrthantTree::points`].
    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A tree, with the buffers to build it again when the points have moved.
#[derive(Default)]
pub(super) struct OrthantTree<const D: usize> {
    /// Each cell is followed by its descendants. A leaf's `next` is therefore its own index plus 1.
    pub cells: Vec<Cell<D>>,
    /// The points in Morton order.
    pub points: Vec<[f32; D]>,
    /// For each of those, its Morton code, and below that `index_bits` of its original index.
    keys: Vec<u64>,
    index_bits: u32,
    /// The least distance at which a cell of the deepest level counts as one body.
    deepest_far: f64,
}

impl<const D: usize> OrthantTree<D> {
    /// Makes this the tree of some finite `points`, of which there is at least one.
    pub fn rebuild(&mut self, points: &[[f32; D]], angle: f64) -> Result<()> {
        self.index_bits = usize::BITS - points.len().leading_zeros();
        let depth = ((u64::BITS - self.index_bits) / D as u32).min(MAX_DEPTH);
        let last_step = (1u32 << depth) - 1;
        let (corner, side) = bounding_cube(points);
        let steps_per_unit = f64::from(last_step) / side;
        self.deepest_far = 1.0 / (steps_per_unit * angle);

        let key = |(index, point): (usize, &[f32; D])| {
            let mut code = 0;
            for axis in 0..D {
                let step = (f64::from(point[axis]) - f64::from(corner[axis])) * steps_per_unit;
                code |= spread_bits::<D>(step as u32) << axis;
            }
            code << self.index_bits | index as u64
        };
        self.keys.clear();
        memory::extend(&mut self.keys, points.iter().enumerate().map(key))?;
        self.keys.sort_unstable();

        self.points = memory::collect(self.order().map(|index| points[index]))?;
        self.cells.clear();
        self.add_cell(0..points.len()).map(|_| ())
    }

    /// The original index of each of the [`points`](Self::points).
    pub fn order(&self) -> impl Iterator<Item = usize> {
        let mask = (1 << self.index_bits) - 1;
        self.keys.iter().map(move |key| (key & mask) as usize)
    }

    /// Appends the smallest cell that holds a `range` of the points, and its descendants. Returns
    /// the sum of those points.
    fn add_cell(&mut self, range: Range<usize>) -> Result<[f64; D]> {
        let differing = (self.keys[range.start] ^ self.keys[range.end - 1]) >> self.index_bits;
        let height = (u64::BITS - differing.leading_zeros()).div_ceil(D as u32);
        let points = &self.points[range.clone()];

        // Points that coincide are exactly one body at any distance, however many they are.
        let coincide = height == 0 && points.iter().all(|point| *point == points[0]);
        let far = if coincide { 0.0 } else { self.deepest_far * f64::from(1u32 << height) };
        let index = self.cells.len();
        let cell = Cell {
            center_of_mass: points[0],
            far_squared: (far * far) as f32,
            start: range.start as u32,
            end: range.end as u32,
            next: 0,
        };
        memory::push(&mut self.cells, cell)?;

        let mut sum = [0.0; D];
        let mut add = |part: [f64; D]| (0..D).for_each(|axis| sum[axis] += part[axis]);
        if height == 0 || range.len() <= LEAF_SIZE {
            points.iter().for_each(|point| add(point.map(f64::from)));
        } else {
            let shift = self.index_bits + (height - 1) * D as u32;
            let mut start = range.start;
            while start < range.end {
                let rest = &self.keys[start..range.end];
                let end = start + rest.partition_point(|key| key >> shift == rest[0] >> shift);
                add(self.add_cell(start..end)?);
                start = end;
            }
        }

        self.cells[index].center_of_mass = sum.map(|sum| (sum / range.len() as f64) as f32);
        self.cells[index].next = self.cells.len() as u32;
        Ok(sum)
    }
}

/// The lowest corner and the side, which is positive, of a cube that holds the `points`.
fn bounding_cube<const D: usize>(points: &[[f32; D]]) -> ([f32; D], f64) {
    let mut low = points[0];
    let mut high = points[0];
    for point in points {
        for axis in 0..D {
            low[axis] = if point[axis] < low[axis] { point[axis] } else { low[axis] };
            high[axis] = if point[axis] > high[axis] { point[axis] } else { high[axis] };
        }
    }
    let sides = (0..D).map(|axis| f64::from(high[axis]) - f64::from(low[axis]));
    (low, sides.fold(f32::MIN_POSITIVE.into(), f64::max))
}

/// Moves bit i of a `value` of [`MAX_DEPTH`] bits to bit `D` × i.
#[inline(always)]
fn spread_bits<const D: usize>(value: u32) -> u64 {
    let steps: &[(u32, u64)] = match D {
        1 => &[],
        2 => &[
            (16, 0x0000_ffff_0000_ffff),
            (8, 0x00ff_00ff_00ff_00ff),
            (4, 0x0f0f_0f0f_0f0f_0f0f),
            (2, 0x3333_3333_3333_3333),
            (1, 0x5555_5555_5555_5555),
        ],
        _ => &[
            (32, 0x001f_0000_0000_ffff),
            (16, 0x001f_0000_ff00_00ff),
            (8, 0x100f_00f0_0f00_f00f),
            (4, 0x10c3_0c30_c30c_30c3),
            (2, 0x1249_2492_4924_9249),
        ],
    };
    steps.iter().fold(value.into(), |bits: u64, (shift, mask)| (bits | bits << shift) & mask)
}
