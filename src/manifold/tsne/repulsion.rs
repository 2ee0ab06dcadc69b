//! The repulsion of every point from all the others, summed over a tree in O(n log n).
//!
//! Points that are adjacent in Morton order traverse the tree together, one in each vector lane
//! (Barnes, 1990). A cell counts as one body only if it is far enough from all of them, so each
//! point's sum is at least as fine as the angle asks.

use std::ops::Range;

use super::kernel::{LANES, Lanes, Student, squared_norms, to_array};
use super::orthant_tree::OrthantTree;
use crate::parallel::chunks;
use crate::simd::{Simd, SimdBase, SimdMask, vectorized};
use crate::{Context, Result};

/// The vectors of points that share a traversal. More share its branches, but open more cells.
const GROUP_VECTORS: usize = 2;
const GROUP_SIZE: usize = GROUP_VECTORS * LANES;

/// The points in one task: some ten microseconds at the default angle.
const TASK_SIZE: usize = 4 * GROUP_SIZE;

/// The rough cost of one point, in multiply-adds.
pub(super) const POINT_WORK: usize = 500;

/// What the other points do to one.
#[derive(Clone, Copy)]
pub(super) struct Repulsion<const D: usize> {
    /// Σ similarity × decay × offset.
    pub force: [f32; D],
    /// Σ similarity, which is this point's part of Z.
    pub similarity: f32,
}

/// Sets `out` to the repulsion of each point, in the order of the tree. Returns Z.
pub(super) fn repel<const D: usize>(
    tree: &OrthantTree<D>,
    out: &mut [Repulsion<D>],
    ctx: Context,
) -> Result<f64> {
    let tasks = chunks(out.len(), TASK_SIZE).zip(out.chunks_mut(TASK_SIZE));
    let similarities = ctx.map(tasks, |(points, out)| {
        for (first, out) in points.step_by(GROUP_SIZE).zip(out.chunks_mut(GROUP_SIZE)) {
            vectorized!(simd => repel_group(simd, tree, first, out));
        }
        Ok(out.iter().map(|repulsion| f64::from(repulsion.similarity)).sum::<f64>())
    })?;
    Ok(similarities.iter().sum())
}

/// The repulsions of the points from the `first` on.
#[inline(always)]
fn repel_group<S: Simd, const D: usize>(
    simd: S,
    tree: &OrthantTree<D>,
    first: usize,
    out: &mut [Repulsion<D>],
) {
    let mut group = Group::new(simd, &tree.points[first..][..out.len()], first);
    let mut index = 0;
    while let Some(cell) = tree.cells.get(index) {
        index += 1;
        if group.is_beyond(cell.center_of_mass, cell.far_squared) {
            group.add_body(cell.center_of_mass, cell.range());
            index += cell.n_descendants as usize;
            continue;
        }
        if cell.n_descendants == 0 {
            for (i, &point) in cell.range().zip(&tree.points[cell.range()]) {
                group.add_body(point, i..i + 1);
            }
        }
    }
    group.write(out);
}

/// The points of one traversal, and their sums so far.
struct Group<S: Simd, const D: usize> {
    simd: S,
    /// The index in the tree of the first point.
    first: usize,
    positions: [[Lanes<S>; D]; GROUP_VECTORS],
    forces: [[Lanes<S>; D]; GROUP_VECTORS],
    similarities: [Lanes<S>; GROUP_VECTORS],
}

#[allow(clippy::needless_range_loop, reason = "the indices address several arrays of registers")]
impl<S: Simd, const D: usize> Group<S, D> {
    /// Spare lanes repeat the last of the `points`.
    #[inline(always)]
    fn new(simd: S, points: &[[f32; D]], first: usize) -> Self {
        let zero = Lanes::splat(simd, 0.0);
        let zeros = [[zero; D]; GROUP_VECTORS];
        let mut positions = zeros;
        for v in 0..GROUP_VECTORS {
            for axis in 0..D {
                positions[v][axis] = Lanes::from_fn(
                    simd,
                    #[inline(always)]
                    |lane| points[(v * LANES + lane).min(points.len() - 1)][axis],
                );
            }
        }
        Self { simd, first, positions, forces: zeros, similarities: [zero; GROUP_VECTORS] }
    }

    /// The points of vector `v`, less the `body`.
    #[inline(always)]
    fn offsets(&self, v: usize, body: [f32; D]) -> [Lanes<S>; D] {
        let mut offsets = self.positions[v];
        for axis in 0..D {
            offsets[axis] -= Lanes::splat(self.simd, body[axis]);
        }
        offsets
    }

    /// Whether every point is at least this far from the `body`.
    #[inline(always)]
    fn is_beyond(&self, body: [f32; D], squared_distance: f32) -> bool {
        let limit = Lanes::splat(self.simd, squared_distance);
        let mut is_beyond = squared_norms(&self.offsets(0, body)).simd_ge(limit);
        for v in 1..GROUP_VECTORS {
            is_beyond &= squared_norms(&self.offsets(v, body)).simd_ge(limit);
        }
        is_beyond.all_true()
    }

    /// Adds the repulsion of the `members` of the tree, as if they all lay at `body`.
    #[inline(always)]
    fn add_body(&mut self, body: [f32; D], members: Range<usize>) {
        let simd = self.simd;
        let kernel = Student::new(D);
        let mut masses = [Lanes::splat(simd, (members.end - members.start) as f32); GROUP_VECTORS];
        if members.start < self.first + GROUP_SIZE && self.first < members.end {
            self.leave_out_selves(&mut masses, members);
        }

        for v in 0..GROUP_VECTORS {
            let offsets = self.offsets(v, body);
            let decays = kernel.decays(simd, squared_norms(&offsets));
            let similarities = masses[v] * kernel.similarities(decays);
            self.similarities[v] += similarities;
            let strengths = similarities * decays;
            for axis in 0..D {
                self.forces[v][axis] += strengths * offsets[axis];
            }
        }
    }

    /// Lowers by 1 the mass seen by each point that is itself one of the `members`.
    #[inline(always)]
    fn leave_out_selves(&self, masses: &mut [Lanes<S>; GROUP_VECTORS], members: Range<usize>) {
        // A window onto this table is 1 from a chosen lane on.
        const STEP: [[f32; GROUP_SIZE]; 2] = [[0.0; GROUP_SIZE], [1.0; GROUP_SIZE]];
        let start = members.start.saturating_sub(self.first).min(GROUP_SIZE);
        let end = (members.end - self.first).min(GROUP_SIZE);
        for v in 0..GROUP_VECTORS {
            let step = &STEP.as_flattened()[v * LANES..];
            let from_start = Lanes::from_slice(self.simd, &step[GROUP_SIZE - start..][..LANES]);
            let from_end = Lanes::from_slice(self.simd, &step[GROUP_SIZE - end..][..LANES]);
            masses[v] -= from_start - from_end;
        }
    }

    #[inline(always)]
    fn write(&self, out: &mut [Repulsion<D>]) {
        let mut vectors = out.chunks_mut(LANES);
        for v in 0..GROUP_VECTORS {
            let Some(out) = vectors.next() else { return };
            for (out, similarity) in out.iter_mut().zip(to_array(self.similarities[v])) {
                out.similarity = similarity;
            }
            for axis in 0..D {
                for (out, force) in out.iter_mut().zip(to_array(self.forces[v][axis])) {
                    out.force[axis] = force;
                }
            }
        }
    }
}
