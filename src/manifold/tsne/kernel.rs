//! The Student t kernel, which turns a squared distance s in the embedding into a similarity.
//!
//! With ν degrees of freedom, the *decay* is w = ν / (ν + s), and the *similarity* is w to the
//! power (ν + 1) / 2. Q is the similarity of a pair, over the sum Z of those of all pairs. The
//! gradient at a point y is 2 (ν + 1) / ν times Σ (p - q) w (y - y'), over the other points y'.

use fearless_simd::f32x16;

use crate::simd::{Simd, SimdBase, SimdFloat, store};

/// Vectors have this width on every processor, and their products are never fused with sums.
/// Descent magnifies any difference in rounding into a different picture, and this leaves none.
pub(super) const LANES: usize = 16;

pub(super) type Lanes<S> = f32x16<S>;

/// The kernel of an embedding, which has one degree of freedom fewer than it has dimensions, and at
/// least one (van der Maaten, 2009).
#[derive(Clone, Copy)]
pub(super) struct Student {
    freedom: usize,
}

impl Student {
    #[inline(always)]
    pub fn new(dimension: usize) -> Self {
        Self { freedom: dimension.max(2) - 1 }
    }

    /// The power of the decay that is the similarity.
    #[inline(always)]
    pub fn exponent(self) -> f64 {
        (self.freedom + 1) as f64 / 2.0
    }

    /// The constant factor of the gradient.
    pub fn gradient_factor(self) -> f64 {
        4.0 * self.exponent() / self.freedom as f64
    }

    #[inline(always)]
    pub fn decay(self, squared_distance: f64) -> f64 {
        self.freedom as f64 / (self.freedom as f64 + squared_distance)
    }

    #[inline(always)]
    pub fn similarity(self, decay: f64) -> f64 {
        match self.freedom {
            1 => decay,
            2 => decay * decay.sqrt(),
            _ => decay.sqrt().powi(self.freedom as i32 + 1),
        }
    }

    #[inline(always)]
    pub fn decays<S: Simd>(self, simd: S, squared_distances: Lanes<S>) -> Lanes<S> {
        let freedom = Lanes::splat(simd, self.freedom as f32);
        freedom / (freedom + squared_distances)
    }

    /// The similarities, in an embedding of at most three dimensions.
    #[inline(always)]
    pub fn similarities<S: Simd>(self, decays: Lanes<S>) -> Lanes<S> {
        if self.freedom == 1 { decays } else { decays * decays.sqrt() }
    }
}

/// The squared distance between two points.
#[inline(always)]
pub(super) fn squared_distance(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a - b).powi(2)).sum()
}

/// The squared norm of the offset in each lane.
#[inline(always)]
pub(super) fn squared_norms<S: Simd, const D: usize>(offsets: &[Lanes<S>; D]) -> Lanes<S> {
    let mut total = offsets[0] * offsets[0];
    for &offset in &offsets[1..] {
        total += offset * offset;
    }
    total
}

#[inline(always)]
pub(super) fn to_array<S: Simd>(lanes: Lanes<S>) -> [f32; LANES] {
    let mut values = [0.0; LANES];
    store(lanes, &mut values);
    values
}

/// The sum of the lanes, in a fixed order.
#[inline(always)]
pub(super) fn sum_lanes<S: Simd>(simd: S, lanes: Lanes<S>) -> f32 {
    let (low, high) = simd.split_f32x16(lanes);
    let (low, high) = simd.split_f32x8(low + high);
    let quarters = low + high;
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3])
}
