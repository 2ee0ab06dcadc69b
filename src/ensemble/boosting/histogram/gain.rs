//! The value of a leaf and the gain of a split, from sums of gradients G and Hessians H.
//!
//! To second order, a leaf's best value is -G / (H + λ), and lowers the loss by half of
//! G² / (H + λ). The gain of a split is that quantity for its children less that for itself (Chen
//! and Guestrin, 2016). Everything here is in the units of a tree's [`Scales`].

use fearless_simd::{f64x8, i64x8};

use super::evidence::Evidence;
use super::fixed_point::{LaneSums, Scales, Sums, to_f64};
use crate::simd::{Select, Simd, SimdBase};

/// The score of a split that is not allowed. It is below that of any other.
pub(super) const NO_SPLIT: f64 = -1.0;

/// The range that monotonic constraints leave for a node's value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Bounds {
    pub lower: f64,
    pub upper: f64,
}

impl Bounds {
    pub const NONE: Self = Self { lower: f64::NEG_INFINITY, upper: f64::INFINITY };
}

/// What one tree's values and gains depend on.
#[derive(Debug)]
pub(super) struct Objective {
    pub scales: Scales,
    /// λ.
    pub l2: f64,
    /// The least H of a leaf, which is positive.
    pub min_hessian: f64,
    pub min_samples_leaf: usize,
    /// Whether any feature has a monotonic constraint.
    pub is_monotonic: bool,
    /// `None` unless a feature has very many categories.
    pub evidence: Option<Evidence>,
}

impl Objective {
    /// The best value, within `bounds`, of a leaf with these sums.
    pub fn value(&self, sums: Sums, bounds: Bounds) -> f64 {
        let hessian = self.scales.scaled_hessian(sums);
        let step = -sums.gradient as f64 / (hessian + self.l2);
        let value = if hessian >= self.min_hessian { step } else { 0.0 };
        value.clamp(bounds.lower, bounds.upper)
    }

    /// Whether a node with these sums is large enough for two leaves.
    pub fn can_split(&self, sums: Sums) -> bool {
        self.scales.count(sums) / 2 >= self.min_samples_leaf
            && self.scales.scaled_hessian(sums) >= 2.0 * self.min_hessian
    }
}

/// Scores the splits of one node. A *score* rises with the gain, and takes less arithmetic.
#[derive(Clone, Copy)]
pub(super) struct Scorer<'a> {
    pub objective: &'a Objective,
    pub sums: Sums,
    bounds: Bounds,
    /// The node's G.
    gradient: f64,
    /// The node's H + 2 λ, which is the sum of the two children's denominators.
    denominator: f64,
    /// -G times the node's value.
    own_score: f64,
}

impl<'a> Scorer<'a> {
    pub fn new(objective: &'a Objective, sums: Sums, bounds: Bounds) -> Self {
        let gradient = sums.gradient as f64;
        let denominator = objective.scales.scaled_hessian(sums) + 2.0 * objective.l2;
        let own_score = -gradient * objective.value(sums, bounds);
        Self { objective, sums, bounds, gradient, denominator, own_score }
    }

    /// The scores of eight splits, given the sums of their first children. With `MONOTONIC`, which
    /// must be as the objective has it, `directions` are the constraints of their features.
    #[inline(always)]
    pub fn scores<S: Simd, const MONOTONIC: bool>(
        &self,
        simd: S,
        first: LaneSums<S>,
        directions: f64x8<S>,
    ) -> f64x8<S> {
        let Objective { scales, l2, min_hessian, min_samples_leaf, .. } = *self.objective;
        let gradient = to_f64(first.gradient);
        let a = to_f64(logical_shift(first.hessian_and_count, scales.count_bits)) + l2;
        let b = f64x8::splat(simd, self.denominator) - a;

        let count = first.hessian_and_count & ((1 << scales.count_bits) - 1);
        let max_count = scales.count(self.sums) - min_samples_leaf;
        let mut is_allowed = count.simd_ge(min_samples_leaf as i64)
            & count.simd_le(max_count as i64)
            & a.min(b).simd_ge(min_hessian + l2);

        let scores = if MONOTONIC {
            let Bounds { lower, upper } = self.bounds;
            let other = f64x8::splat(simd, self.gradient) - gradient;
            let first_value = (-gradient / a).max(lower).min(upper);
            let second_value = (-other / b).max(lower).min(upper);
            is_allowed &= ((second_value - first_value) * directions).simd_ge(0.0)
                & first_value.simd_ne(second_value);
            -(gradient * first_value + other * second_value) - self.own_score
        } else {
            // G₁²/a + G₂²/b = (d² / (a b) + G²) / (a + b), with d = G₁ (a + b) - G a. In this form
            // a gradient that all the rows share cancels before it is squared.
            let difference = gradient * self.denominator - a * self.gradient;
            difference * difference / (a * b)
        };
        is_allowed.select(scores, f64x8::splat(simd, NO_SPLIT))
    }

    /// The gain of a split with this score, or `None` unless it is positive.
    pub fn gain(&self, score: f64) -> Option<f64> {
        let gain = if self.objective.is_monotonic {
            score
        } else {
            let penalty = self.own_score * self.objective.l2;
            (score - penalty) / self.denominator
        };
        (score > 0.0 && gain > 0.0).then_some(gain)
    }
}

/// A shift of numbers that are not negative. AVX2 has only the unsigned one for 64 bits.
#[inline(always)]
fn logical_shift<S: Simd>(values: i64x8<S>, bits: u32) -> i64x8<S> {
    use crate::simd::SimdInt;
    (values.cast_unsigned() >> bits).cast_signed()
}
