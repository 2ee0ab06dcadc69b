//! The tree of Barnes and Hut (1986): a binary tree, quadtree or octree of cubic cells.
//!
//! Points are sorted along the Morton curve, which makes each cell a range of them (Warren and
//! Salmon, 1993). Building costs one sort. Cells are stored in depth-first order, so a traversal
//! needs no stack.
//!
//! The points are first grouped into *buckets*, which are the cells of one level near the top. Threads
//! then sort the buckets and build their subtrees, and the levels above join those.

use std::array::from_fn;
use std::ops::Range;

use super::kernel::LANES;
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Result, memory};

/// A cell of at most this many points is not split. Summing a few points outright is cheaper than
/// the mispredicted branches of a deeper tree. A heuristic.
const LEAF_SIZE: usize = 16;

/// The most bits of a coordinate in a Morton code. Three such fill a word.
const MAX_DEPTH: u32 = 21;

/// The leading bits of a Morton code that name its bucket. They make whole levels in one, two and
/// three dimensions.
const BUCKET_BITS: u32 = 6;
const N_BUCKETS: usize = 1 << BUCKET_BITS;

/// The points whose keys one task computes, in a few microseconds.
const TASK_POINTS: usize = 2048;

/// A cube and the points within it.
#[derive(Clone, Copy)]
pub(super) struct Cell<const D: usize> {
    pub center_of_mass: [f32; D],
    /// From this squared distance on, the cell counts as one body.
    pub far_squared: f32,
    start: u32,
    end: u32,
    /// The number of cells below this one, which is zero for a leaf.
    pub n_descendants: u32,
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
    /// Each cell is followed by its descendants.
    pub cells: Vec<Cell<D>>,
    /// The points in Morton order.
    pub points: Vec<[f32; D]>,
    /// The key of each of those.
    keys: Vec<u64>,
    /// The key and the bucket of each point, in the original order.
    unsorted_keys: Vec<u64>,
    buckets: Vec<u8>,
    /// The subtree of each bucket.
    subtrees: Vec<Subtree<D>>,
    index_bits: u32,
}

/// Some cells in depth-first order, and the sum of their points.
#[derive(Clone)]
struct Subtree<const D: usize> {
    cells: Vec<Cell<D>>,
    sum: [f64; D],
}

/// The grid on which a point gets its *key*: its Morton code, and below that its original index.
#[derive(Clone, Copy)]
struct Grid<const D: usize> {
    corner: [f32; D],
    steps_per_unit: f64,
    index_bits: u32,
    /// A key's bucket is in the bits above this many.
    bucket_shift: u32,
    /// The least distance at which a cell of the deepest level counts as one body.
    deepest_far: f64,
}

impl<const D: usize> Grid<D> {
    fn around(points: &[[f32; D]], angle: f64) -> Self {
        let index_bits = usize::BITS - points.len().leading_zeros();
        let depth = ((u64::BITS - index_bits) / D as u32).min(MAX_DEPTH);
        let last_step = (1u32 << depth) - 1;
        let (corner, side) = vectorized!(_simd => bounding_cube(points));
        let steps_per_unit = f64::from(last_step) / side;
        Self {
            corner,
            steps_per_unit,
            index_bits,
            bucket_shift: index_bits + depth * D as u32 - BUCKET_BITS,
            deepest_far: 1.0 / (steps_per_unit * angle),
        }
    }

    /// Writes the keys and the buckets of `points`, whose indices start at `first`.
    #[inline(always)]
    fn write_keys(self, points: &[[f32; D]], first: usize, keys: &mut [u64], buckets: &mut [u8]) {
        for (index, (point, key)) in (first as u64..).zip(points.iter().zip(&mut *keys)) {
            let mut code = 0;
            for (axis, (&value, low)) in point.iter().zip(self.corner).enumerate() {
                let step = (f64::from(value) - f64::from(low)) * self.steps_per_unit;
                code |= spread_bits::<D>(step as u32) << axis;
            }
            *key = code << self.index_bits | index;
        }
        for (bucket, &key) in buckets.iter_mut().zip(&*keys) {
            *bucket = self.bucket(key) as u8;
        }
    }

    fn bucket(self, key: u64) -> usize {
        (key >> self.bucket_shift) as usize
    }
}

impl<const D: usize> OrthantTree<D> {
    /// Makes this the tree of some finite `points`, of which there is at least one.
    pub fn rebuild(&mut self, points: &[[f32; D]], angle: f64, ctx: Context) -> Result<()> {
        let grid = Grid::around(points, angle);
        self.index_bits = grid.index_bits;
        let starts = self.group_keys(points, grid, ctx)?;
        self.build_subtrees(points, &starts, grid, ctx)?;

        let Self { keys, points, subtrees, cells, .. } = self;
        let whole = Builder { grid, keys, points, first: 0, subtrees: Some(subtrees) };
        cells.clear();
        whole.add_cell(0..keys.len(), cells).map(|_| ())
    }

    /// The original index of each of the [`points`](Self::points).
    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.keys.iter().map(|&key| index_of(key, self.index_bits))
    }

    /// Puts the keys in the order of their buckets, and returns where each starts and the last ends.
    fn group_keys(
        &mut self,
        points: &[[f32; D]],
        grid: Grid<D>,
        ctx: Context,
    ) -> Result<Vec<usize>> {
        let Self { keys, unsorted_keys, buckets, .. } = self;
        memory::resize(keys, points.len(), 0)?;
        memory::resize(unsorted_keys, points.len(), 0)?;
        memory::resize(buckets, points.len(), 0)?;
        let outputs = unsorted_keys.chunks_mut(TASK_POINTS).zip(buckets.chunks_mut(TASK_POINTS));
        ctx.for_each(chunks(points.len(), TASK_POINTS).zip(outputs), |(range, (keys, buckets))| {
            vectorized!(_simd => grid.write_keys(&points[range.clone()], range.start, keys, buckets));
            Ok(())
        })?;
        ctx.group_by_key(buckets, N_BUCKETS, |index| unsorted_keys[index], keys)
    }

    /// Sorts the keys of each bucket, copies its points, and builds its cells.
    fn build_subtrees(
        &mut self,
        unsorted: &[[f32; D]],
        starts: &[usize],
        grid: Grid<D>,
        ctx: Context,
    ) -> Result<()> {
        memory::resize(&mut self.points, unsorted.len(), [0.0; D])?;
        self.subtrees.resize(N_BUCKETS, Subtree { cells: Vec::new(), sum: [0.0; D] });

        let mut keys = self.keys.as_mut_slice();
        let mut points = self.points.as_mut_slice();
        let buckets = starts.windows(2).map(|ends| {
            let size = ends[1] - ends[0];
            keys.split_off_mut(..size).zip(points.split_off_mut(..size)).expect("the sizes add up")
        });
        let tasks = buckets.zip(starts).zip(&mut self.subtrees);
        ctx.for_each(tasks, |(((keys, points), &first), subtree)| {
            keys.sort_unstable();
            for (point, &key) in points.iter_mut().zip(&*keys) {
                *point = unsorted[index_of(key, grid.index_bits)];
            }
            subtree.cells.clear();
            if !keys.is_empty() {
                let builder = Builder { grid, keys, points, first, subtrees: None };
                subtree.sum = builder.add_cell(0..keys.len(), &mut subtree.cells)?;
            }
            Ok(())
        })
    }
}

/// Builds the cells of a run of sorted points.
struct Builder<'a, const D: usize> {
    grid: Grid<D>,
    keys: &'a [u64],
    points: &'a [[f32; D]],
    /// The position of the run in the whole tree.
    first: usize,
    /// The subtrees of the buckets, if they are built already.
    subtrees: Option<&'a [Subtree<D>]>,
}

impl<const D: usize> Builder<'_, D> {
    /// Appends the smallest cell that holds a `range` of the run, and its descendants. Returns the
    /// sum of those points.
    fn add_cell(&self, range: Range<usize>, cells: &mut Vec<Cell<D>>) -> Result<[f64; D]> {
        let Self { grid, keys, .. } = *self;
        let low = keys[range.start];
        let high = keys[range.end - 1];
        if let Some(subtrees) = self.subtrees
            && grid.bucket(low) == grid.bucket(high)
        {
            let subtree = &subtrees[grid.bucket(low)];
            memory::extend(cells, subtree.cells.iter().copied())?;
            return Ok(subtree.sum);
        }

        let differing = (low ^ high) >> grid.index_bits;
        let height = (u64::BITS - differing.leading_zeros()).div_ceil(D as u32);
        let points = &self.points[range.clone()];

        // Points that coincide are exactly one body at any distance, however many they are.
        let coincide = height == 0 && points.iter().all(|point| *point == points[0]);
        let far = if coincide { 0.0 } else { grid.deepest_far * f64::from(1u32 << height) };
        let index = cells.len();
        let cell = Cell {
            center_of_mass: points[0],
            far_squared: (far * far) as f32,
            start: (self.first + range.start) as u32,
            end: (self.first + range.end) as u32,
            n_descendants: 0,
        };
        memory::push(cells, cell)?;

        let mut sum = [0.0; D];
        let mut add = |part: [f64; D]| (0..D).for_each(|axis| sum[axis] += part[axis]);
        if height == 0 || range.len() <= LEAF_SIZE {
            points.iter().for_each(|point| add(point.map(f64::from)));
        } else {
            let shift = grid.index_bits + (height - 1) * D as u32;
            let mut start = range.start;
            while start < range.end {
                let rest = &keys[start..range.end];
                let end = start + rest.partition_point(|key| key >> shift == rest[0] >> shift);
                add(self.add_cell(start..end, cells)?);
                start = end;
            }
        }
        cells[index].center_of_mass = sum.map(|sum| (sum / range.len() as f64) as f32);
        cells[index].n_descendants = (cells.len() - index - 1) as u32;
        Ok(sum)
    }
}

/// The original index of the point with this `key`.
fn index_of(key: u64, index_bits: u32) -> usize {
    (key & ((1 << index_bits) - 1)) as usize
}

/// The lowest corner and the side, which is positive, of a cube that holds the `points`.
#[inline(always)]
fn bounding_cube<const D: usize>(points: &[[f32; D]]) -> ([f32; D], f64) {
    // Each of many lanes has extremes of its own, so that no comparison waits for the last.
    let mut lows = [points[0]; LANES];
    let mut highs = lows;
    for group in points.chunks(LANES) {
        let extremes = lows.as_flattened_mut().iter_mut().zip(highs.as_flattened_mut());
        for ((low, high), &value) in extremes.zip(group.as_flattened()) {
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
        }
    }
    let low: [f32; D] = from_fn(|axis| lows.iter().fold(f32::MAX, |low, p| low.min(p[axis])));
    let high: [f32; D] = from_fn(|axis| highs.iter().fold(f32::MIN, |high, p| high.max(p[axis])));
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
