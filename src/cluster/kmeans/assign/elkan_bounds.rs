//! The bounds of Elkan's method, and the search of one row that they prune.
//!
//! A row has an upper bound on the distance to its own centre, and for each group of centres a
//! lower bound on the distances to the group's other centres. A group is a *candidate* if its
//! lower bound does not exceed the upper bound, and only candidates are measured.
//!
//! Bounds are stored relative to the cumulative drift of the centres, so they loosen as the centres
//! move without being written. All distances are multiplied by one scale, to suit `f32`.

use std::ops::Range;

use super::assigner::ROUND_UP_F64;
use crate::simd::{Simd, SimdBase, SimdMask, lanes, load, vector};
use crate::{Float, MatrixView};

/// Factors that keep a bound on its safe side, through the few roundings that compute it.
const ROUND_UP: f32 = 1.0 + 4.0 * f32::EPSILON;
const ROUND_DOWN: f32 = 1.0 - 4.0 * f32::EPSILON;

/// Lower bounds from another scale are multiplied by no more than this, so that they stay finite.
/// A smaller factor only loosens them.
const MAX_RESCALING: f64 = 1e15;

/// The label and the stored bounds of one row.
pub(super) struct RowBounds<'a> {
    pub label: &'a mut u32,
    /// The upper bound, less the cumulative drift of the row's centre.
    pub upper: &'a mut f64,
    /// For each group, the lower bound plus the group's cumulative drift.
    pub lower: &'a mut [f32],
}

/// How the search of a row ended.
pub(super) enum RowOutcome {
    /// Its label is certain.
    Certain,
    /// Rounding leaves another centre possibly as near as that of its label.
    Ambiguous,
    /// Its bounds left too many candidates, so nothing was changed.
    TooManyCandidates,
}

/// Bounds on how far the centres have moved since the run began.
pub(super) struct CumulativeDrift {
    /// The factor from distances in the data to those of the bounds.
    scale: f64,
    group_size: usize,
    /// For each centre, the sum of its drifts.
    by_center: Vec<f64>,
    /// For each group, the sum over the iterations of its largest drift.
    by_group: Vec<f32>,
}

impl CumulativeDrift {
    pub fn new(k: usize, group_size: usize, scale: f64) -> Self {
        let by_group = vec![0.0; k.div_ceil(group_size)];
        Self { scale, group_size, by_center: vec![0.0; k], by_group }
    }

    #[inline(always)]
    pub fn n_groups(&self) -> usize {
        self.by_group.len()
    }

    /// Adds the drift of each centre in one iteration.
    pub fn accumulate(&mut self, drifts: &[f64]) {
        for (total, drift) in self.by_center.iter_mut().zip(drifts) {
            *total = (*total + drift * self.scale) * ROUND_UP_F64;
        }
        for (total, drifts) in self.by_group.iter_mut().zip(drifts.chunks(self.group_size)) {
            let largest = drifts.iter().copied().fold(0.0, f64::max);
            if largest > 0.0 {
                *total = ((*total + (largest * self.scale) as f32) * ROUND_UP).next_up();
            }
        }
    }

    /// Drops the bounds that a change of a row's label from `old_label` makes false: the upper one,
    /// and that of the old centre's group, which left the old centre out.
    pub fn reset(&self, old_label: u32, upper: &mut f64, lower: &mut [f32]) {
        *upper = f64::INFINITY;
        lower[old_label as usize / self.group_size] = 0.0;
    }

    /// Whether the stored bounds of a row fail to prove its label.
    #[inline(always)]
    pub fn needs_search<S: Simd>(&self, simd: S, bounds: &RowBounds) -> bool {
        let upper = *bounds.upper + self.by_center[*bounds.label as usize];
        self.next_candidate(simd, bounds.lower, 0, upper).is_some()
    }

    /// Measures the candidate groups of a `row`, and updates its label and bounds. It gives up if
    /// they hold more than `max_distances` centres.
    #[inline(always)]
    pub fn search_row<S: Simd, T: Float>(
        &self,
        simd: S,
        row: &[T],
        centers: MatrixView<T>,
        bounds: RowBounds,
        max_distances: usize,
    ) -> RowOutcome {
        let RowBounds { label, upper, lower } = bounds;
        let error = DistanceError::new::<T>(row.len());
        let mut nearest = *label as usize;
        let mut nearest_distance = distance(simd, row, centers.row(nearest));
        let mut upper_bound = error.above(nearest_distance) * self.scale;
        if self.count_candidates(lower, upper_bound as f32) * self.group_size > max_distances {
            return RowOutcome::TooManyCandidates;
        }

        let mut next_group = 0;
        while let Some(group) = self.next_candidate(simd, lower, next_group, upper_bound) {
            next_group = group + 1;
            lower[group] = f32::INFINITY;
            for center in self.centers_of(group) {
                if center == nearest {
                    continue;
                }
                // The farther of this centre and the nearest so far goes into its group's bound.
                let mut farther_distance = distance(simd, row, centers.row(center));
                let mut farther_group = group;
                if farther_distance < nearest_distance {
                    farther_group = nearest / self.group_size;
                    nearest = center;
                    std::mem::swap(&mut farther_distance, &mut nearest_distance);
                }
                let bound = self.to_stored(error.below(farther_distance), farther_group);
                lower[farther_group] = lower[farther_group].min(bound);
            }
            upper_bound = error.above(nearest_distance) * self.scale;
        }

        *label = nearest as u32;
        *upper = upper_bound - self.by_center[nearest];
        match self.next_candidate(simd, lower, 0, upper_bound) {
            Some(_) => RowOutcome::Ambiguous,
            None => RowOutcome::Certain,
        }
    }

    /// Replaces a row's lower bounds from `center_bounds`, which has one for each centre in the
    /// units of `bounds_scale`. The label becomes a guess, so the row must be searched next.
    pub fn replace_lower_bounds(
        &self,
        bounds: RowBounds,
        center_bounds: &mut [f32],
        bounds_scale: f64,
    ) {
        let smallest = min_non_negative(center_bounds).to_bits();
        let guess = center_bounds.iter().position(|bound| bound.to_bits() == smallest).unwrap_or(0);
        *bounds.label = guess as u32;
        center_bounds[guess] = f32::INFINITY;

        let rescaling = (self.scale / bounds_scale).min(MAX_RESCALING) as f32;
        let groups = center_bounds.chunks(self.group_size);
        for ((lower, drift), group) in bounds.lower.iter_mut().zip(&self.by_group).zip(groups) {
            *lower = (min_non_negative(group) * rescaling + drift) * ROUND_DOWN;
        }
    }

    #[inline(always)]
    fn centers_of(&self, group: usize) -> Range<usize> {
        group * self.group_size..self.by_center.len().min((group + 1) * self.group_size)
    }

    /// What to store for a group whose centres are at least `distance` away, in the data's units.
    #[inline(always)]
    fn to_stored(&self, distance: f64, group: usize) -> f32 {
        let stored = ((distance * self.scale) as f32 + self.by_group[group]) * ROUND_DOWN;
        if stored.is_finite() { stored } else { 0.0 }
    }

    /// The number of groups that the stored `lower` bounds do not put beyond `upper`.
    #[inline(always)]
    fn count_candidates(&self, lower: &[f32], upper: f32) -> usize {
        let groups = lower.iter().zip(&self.by_group);
        groups.map(|(lower, drift)| u32::from(lower - drift <= upper)).sum::<u32>() as usize
    }

    /// The first group, from `start`, that the stored `lower` bounds do not put beyond `upper`.
    #[inline(always)]
    fn next_candidate<S: Simd>(
        &self,
        simd: S,
        lower: &[f32],
        start: usize,
        upper: f64,
    ) -> Option<usize> {
        let n_lanes = lanes::<S, f32>();
        let upper = upper as f32 * ROUND_UP;
        let drifts = &self.by_group[..lower.len()];
        if lower.len() < n_lanes {
            let is_beyond = |group: usize| lower[group] - drifts[group] > upper;
            return (start..lower.len()).find(|&group| !is_beyond(group));
        }

        let mut next = start;
        while next < lower.len() {
            // The last vector overlaps groups that are done, and shifts them out of the mask.
            let first = next.min(lower.len() - n_lanes);
            let bounds = load(simd, &lower[first..]) - load(simd, &drifts[first..]);
            let candidates = (!bounds.simd_gt(upper)).to_bitmask() >> (next - first);
            if candidates != 0 {
                return Some(next + candidates.trailing_zeros() as usize);
            }
            next += n_lanes;
        }
        None
    }
}

/// The Euclidean distance, summed in the precision of the data.
#[inline(always)]
fn distance<S: Simd, T: Float>(simd: S, a: &[T], b: &[T]) -> f64 {
    vector::squared_distance(simd, a, b).f64().sqrt()
}

/// Bounds on the error of [`distance`].
struct DistanceError {
    relative: f64,
    underflow: f64,
}

impl DistanceError {
    #[inline(always)]
    fn new<T: Float>(d: usize) -> Self {
        // The sum runs in at least eight chains, each of which rounds once for each of its terms.
        // Thirty-two more roundings cover the remainder, and adding the chains together.
        let relative = (d / 8 + 32) as f64 * T::epsilon().f64();
        // Each of the d squares can lose up to the smallest normal number.
        let underflow = (d as f64 * T::min_positive_value().f64()).sqrt();
        Self { relative, underflow }
    }

    #[inline(always)]
    fn above(&self, distance: f64) -> f64 {
        distance * (1.0 + self.relative) + self.underflow
    }

    #[inline(always)]
    fn below(&self, distance: f64) -> f64 {
        distance * (1.0 - self.relative) - self.underflow
    }
}

/// Numbers that are not negative are in the order of their bits, whose minimum vectorises.
#[inline(always)]
fn min_non_negative(values: &[f32]) -> f32 {
    let bits = values.iter().fold(f32::INFINITY.to_bits(), |min, value| min.min(value.to_bits()));
    f32::from_bits(bits)
}
