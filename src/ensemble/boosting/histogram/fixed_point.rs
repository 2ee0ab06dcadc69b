//! Gradients, Hessians and counts as whole numbers, whose sums are exact in any order.
//!
//! For each tree, the gradients are scaled by the power of two that brings the sum of their
//! magnitudes just under 2^50, and rounded. That is as fine as the rounding of a sum in `f64`. The
//! Hessians share their word with the count of rows, so with n rows they have 60 - log₂ n bits,
//! and at most 50. No Hessian rounds to zero, so a Newton step is never lengthened by much.

use std::ops::{Add, AddAssign, Sub};

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x8, i64x8};

use crate::ensemble::boosting::gradients::{GradientPair, GradientTotals};
use crate::simd::{Bytes, Simd, SimdBase, vectorized};

/// The sums stay below 2^(this + 1), whatever their rounding, as [`to_f64`] needs.
const MAX_BITS: i32 = 50;

/// Adding a whole number below 2^51 in magnitude to this float changes only its low bits, by that
/// number. So the two can be converted by an addition, which every instruction set has in vectors.
const MAGIC: f64 = (3u64 << 51) as f64;

/// The sums over some rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub(super) struct Sums {
    pub gradient: i64,
    /// The Hessian above [`Scales::count_bits`], and the number of rows below.
    pub hessian_and_count: i64,
}

impl Add for Sums {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            gradient: self.gradient + other.gradient,
            hessian_and_count: self.hessian_and_count + other.hessian_and_count,
        }
    }
}

impl AddAssign for Sums {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Sums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self {
            gradient: self.gradient - other.gradient,
            hessian_and_count: self.hessian_and_count - other.hessian_and_count,
        }
    }
}

/// Eight [`Sums`], one in each lane.
#[derive(Clone, Copy)]
pub(super) struct LaneSums<S: Simd> {
    pub gradient: i64x8<S>,
    pub hessian_and_count: i64x8<S>,
}

impl<S: Simd> LaneSums<S> {
    #[inline(always)]
    pub fn load(simd: S, sums: &[Sums; 8]) -> Self {
        let words: &[i64] = bytemuck::cast_slice(sums);
        let low = i64x8::from_slice(simd, &words[..8]);
        let high = i64x8::from_slice(simd, &words[8..]);
        Self { gradient: low.unzip_low(high), hessian_and_count: low.unzip_high(high) }
    }

    #[inline(always)]
    pub fn add(&mut self, other: Self) {
        self.gradient += other.gradient;
        self.hessian_and_count += other.hessian_and_count;
    }
}

/// Converts whole numbers below 2^51 in magnitude.
#[inline(always)]
pub(super) fn to_f64<S: Simd>(values: i64x8<S>) -> f64x8<S> {
    (values + MAGIC.to_bits() as i64).bitcast::<f64x8<S>>() - MAGIC
}

/// What one tree's gradients and Hessians are multiplied by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Scales {
    pub gradient: f64,
    pub hessian: f64,
    pub count_bits: u32,
}

impl Scales {
    pub fn new(totals: GradientTotals, n_rows: usize) -> Self {
        let count_bits = n_rows.ilog2() + 1;
        Self {
            gradient: scale_to(totals.abs_gradient, MAX_BITS),
            hessian: scale_to(totals.hessian, MAX_BITS.min(61 - count_bits as i32)),
            count_bits,
        }
    }

    /// The number of rows that were summed.
    #[inline(always)]
    pub fn count(self, sums: Sums) -> usize {
        (sums.hessian_and_count & ((1 << self.count_bits) - 1)) as usize
    }

    /// The sum of the Hessians, as scaled.
    #[inline(always)]
    pub fn scaled_hessian(self, sums: Sums) -> f64 {
        (sums.hessian_and_count >> self.count_bits) as f64
    }

    /// The sum of the squares of the gradients, as scaled.
    pub fn squared_gradients(self, pairs: &[GradientPair]) -> f64 {
        pairs.iter().map(|pair| (pair.gradient * self.gradient).powi(2)).sum()
    }

    /// Turns each row's gradient and Hessian into its [`Sums`], in place.
    pub fn quantize(self, pairs: &mut [GradientPair]) {
        vectorized!(_simd => self.quantize_each(pairs));
    }

    #[inline(always)]
    fn quantize_each(self, pairs: &mut [GradientPair]) {
        let round = |value: f64| (value + MAGIC).to_bits().wrapping_sub(MAGIC.to_bits()) as i64;
        for pair in pairs {
            let hessian = round(pair.hessian * self.hessian).max(1);
            *pair = bytemuck::cast(Sums {
                gradient: round(pair.gradient * self.gradient),
                hessian_and_count: hessian << self.count_bits | 1,
            });
        }
    }
}

/// The largest power of two that keeps `total` under 2^`bits`, within the range of `f64`.
fn scale_to(total: f64, bits: i32) -> f64 {
    let (_, exponent) = libm::frexp(total);
    libm::ldexp(1.0, (bits - exponent).min(1000))
}
