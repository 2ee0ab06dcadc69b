//! The two floating-point types that data may have.

use fearless_simd::SimdFloatElement;

/// `f32` or `f64`.
pub trait Float: SimdFloatElement + num_traits::Float + bytemuck::Pod + Send + Sync {
    /// Whether this is `f32`.
    const IS_F32: bool;

    /// The nearest value of this type.
    fn of(value: f64) -> Self;

    /// The same value as an `f64`.
    fn f64(self) -> f64;
}

impl Float for f32 {
    const IS_F32: bool = true;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn f64(self) -> f64 {
        f64::from(self)
    }
}

impl Float for f64 {
    const IS_F32: bool = false;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn f64(self) -> f64 {
        self
    }
}

/// `a + b` rounded, and the exact error of that rounding (Knuth's TwoSum).
#[inline(always)]
pub(crate) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// The power of two that brings a positive `size` into [1, 2), or 1 if there is none.
/// Multiplying by it is exact.
pub(crate) fn unit_scale(size: f64) -> f64 {
    const EXPONENT: u64 = 0x7ff << 52;
    if size.is_normal() { f64::from_bits(size.to_bits() & EXPONENT).recip() } else { 1.0 }
}
