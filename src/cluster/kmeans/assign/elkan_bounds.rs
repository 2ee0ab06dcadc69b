//! The bounds of Elkan's method.
//!
//! A row has an upper bound on the distance to its own centre, and for each group of centres a
//! lower bound on the distances to the group's other centres. A group is a *candidate* if its
//! lower bound does not exceed the upper bound, and only candidates are measured. With g groups,
//! centre j is in group j mod g.
//!
//! A bound is a `u16`, in the units of the quantised rows. Sums saturate, which only loosens them,
//! and so the largest upper bound rules nothing out. A lower bound is stored with the cumulative
//! drift of its group added, so it loosens as the centres move without being written.

use crate::simd::{Simd, SimdBase, SimdInt, SimdMask, for_each_bit};
use crate::{Result, memory};

/// The groups that are tested together. A row's lower bounds are padded to a multiple of this.
const MASK_BITS: usize = u64::BITS as usize;

/// A larger cumulative drift would leave too little of a `u16` for the distance, and is subtracted
/// from all the stored bounds instead.
const MAX_CUMULATIVE_DRIFT: u16 = 1 << 14;

/// The label and the stored bounds of one row.
pub(super) struct RowBounds<'a> {
    pub label: &'a mut u32,
    pub upper: &'a mut u16,
    /// For each group, the lower bound plus the group's cumulative drift.
    pub lower: &'a mut [u16],
}

/// Bounds on how far the centres have moved.
pub(super) struct Drift {
    n_groups: usize,
    /// For each centre, its drift in the last iteration.
    latest: Vec<u16>,
    /// For each group, the sum over the iterations of its largest drift.
    cumulative: Vec<u16>,
    /// What was taken out of `cumulative` in the last iteration, if anything was.
    overflow: Option<Vec<u16>>,
}

impl Drift {
    pub fn new(k: usize, n_groups: usize) -> Result<Self> {
        let cumulative = memory::zeros(Self::padded_len(n_groups))?;
        Ok(Self { n_groups, latest: memory::zeros(k)?, cumulative, overflow: None })
    }

    /// The number of values that hold the lower bounds of a row.
    pub fn padded_len(n_groups: usize) -> usize {
        n_groups.next_multiple_of(MASK_BITS)
    }

    /// Adds the `drifts` of one iteration, which `scale` takes to the units of the bounds. Every
    /// row must then be brought up to date by [`Self::loosen`].
    pub fn accumulate(&mut self, drifts: &[f64], scale: f64) {
        for (latest, drift) in self.latest.iter_mut().zip(drifts) {
            *latest = (drift * scale).ceil().min(u16::MAX.into()) as u16;
        }
        for (group, total) in self.cumulative[..self.n_groups].iter_mut().enumerate() {
            let members = self.latest[group..].iter().step_by(self.n_groups);
            *total = total.saturating_add(members.copied().fold(0, u16::max));
        }

        let is_too_large = self.cumulative.iter().any(|&total| total > MAX_CUMULATIVE_DRIFT);
        self.overflow = is_too_large.then(|| {
            let zeros = vec![0; self.cumulative.len()];
            std::mem::replace(&mut self.cumulative, zeros)
        });
    }

    /// Allows for the last iteration in the bounds of a row.
    #[inline(always)]
    pub fn loosen(&self, bounds: &mut RowBounds) {
        *bounds.upper = bounds.upper.saturating_add(self.latest[*bounds.label as usize]);
        if let Some(overflow) = &self.overflow {
            for (lower, &drift) in bounds.lower.iter_mut().zip(overflow) {
                *lower = lower.saturating_sub(drift);
            }
        }
    }

    /// Drops the bounds that a change of a row's label from `old_label` makes false: the upper one,
    /// and that of the old centre's group, which left the old centre out.
    pub fn reset(&self, old_label: u32, upper: &mut u16, lower: &mut [u16]) {
        *upper = u16::MAX;
        lower[self.group_of(old_label)] = 0;
    }

    #[inline(always)]
    fn group_of(&self, center: u32) -> usize {
        let center = center as usize;
        // Most often each centre is a group, and this saves a division.
        if center < self.n_groups { center } else { center % self.n_groups }
    }

    /// Whether the bounds of a row fail to prove its label.
    #[inline(always)]
    pub fn has_candidate<S: Simd>(&self, simd: S, bounds: &RowBounds) -> bool {
        for first in (0..self.n_groups).step_by(MASK_BITS) {
            if self.candidate_mask(simd, bounds, first) != 0 {
                return true;
            }
        }
        false
    }

    /// Replaces `centers` with those of the candidate groups, but for the row's own, and clears
    /// the bounds of those groups for [`Self::include`]. If there would be more than
    /// `max_centers`, it changes no bound and returns false.
    #[inline(always)]
    pub fn take_candidates<S: Simd>(
        &self,
        simd: S,
        bounds: &mut RowBounds,
        max_centers: usize,
        centers: &mut Vec<u32>,
    ) -> bool {
        let k = self.latest.len();
        let max_groups = max_centers / k.div_ceil(self.n_groups);
        centers.clear();
        for first in (0..self.n_groups).step_by(MASK_BITS) {
            for_each_bit(
                self.candidate_mask(simd, bounds, first),
                #[inline(always)]
                |bit| centers.push((first + bit) as u32),
            );
            if centers.len() > max_groups {
                return false;
            }
        }

        // So far the list has each group's first centre, whose index is the group's.
        for position in 0..centers.len() {
            let group = centers[position] as usize;
            bounds.lower[group] = u16::MAX;
            let mut center = group + self.n_groups;
            while center < k {
                centers.push(center as u32);
                center += self.n_groups;
            }
        }
        if let Some(own) = centers.iter().position(|center| center == bounds.label) {
            centers.swap_remove(own);
        }
        true
    }

    /// A bit for each candidate among the groups from `first` on.
    #[inline(always)]
    fn candidate_mask<S: Simd>(&self, simd: S, bounds: &RowBounds, first: usize) -> u64 {
        let n_lanes = <S::u16s as SimdBase<S>>::LEN;
        let lower = bounds.lower[first..first + MASK_BITS].chunks_exact(n_lanes);
        let drifts = self.cumulative[first..first + MASK_BITS].chunks_exact(n_lanes);
        let mut mask = 0;
        for (v, (lower, drifts)) in lower.zip(drifts).enumerate() {
            let limits = S::u16s::from_slice(simd, drifts).saturating_add(*bounds.upper);
            mask |= S::u16s::from_slice(simd, lower).simd_le(limits).to_bitmask() << (v * n_lanes);
        }
        mask & u64::MAX >> (first + MASK_BITS).saturating_sub(self.n_groups)
    }

    /// Makes the stored `lower` bounds hold for one more `center`, which is at least `bound` away.
    #[inline(always)]
    pub fn include(&self, lower: &mut [u16], center: u32, bound: u16) {
        let group = self.group_of(center);
        lower[group] = lower[group].min(bound.saturating_add(self.cumulative[group]));
    }

    /// Replaces the stored `lower` bounds. `bound` gives a bound from each centre's value.
    #[inline(always)]
    pub fn replace(&self, lower: &mut [u16], by_center: &[i32], bound: impl Fn(i32) -> u16) {
        lower.fill(u16::MAX);
        for values in by_center.chunks(self.n_groups) {
            for ((lower, &drift), &value) in lower.iter_mut().zip(&self.cumulative).zip(values) {
                *lower = bound(value).saturating_add(drift).min(*lower);
            }
        }
    }

    /// Raises the stored `lower` bounds, given that every other centre is at least `bound` away.
    pub fn raise(&self, lower: &mut [u16], bound: u16) {
        for (lower, &drift) in lower.iter_mut().zip(&self.cumulative) {
            *lower = bound.saturating_add(drift).max(*lower);
        }
    }
}
