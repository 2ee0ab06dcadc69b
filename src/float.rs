//! The two floating-point types that data may have.

use fearless_simd::SimdFloatElement;

/// The type of a value of input data: `f32` or `f64`.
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

/// Returns `a + b` rounded, and the exact error of that rounding (Knuth's TwoSum).
#[inline(always)]
pub(crate) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_rounded = sum - a;
    let a_rounded = sum - b_rounded;
    (sum, (a - a_rounded) + (b - b_rounded))
}

/// The power of two that scales a positive `magnitude` into [1, 2). Multiplying by it is exact.
///
/// It is 1 if `magnitude` is zero, subnormal or not finite.
pub(crate) fn power_of_two_scale(magnitude: f64) -> f64 {
    const EXPONENT_BITS: u64 = 0x7ff << 52;
    if magnitude.is_normal() {
        f64::from_bits(magnitude.to_bits() & EXPONENT_BITS).recip()
    } else {
        1.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_sum_recovers_what_rounding_drops() {
        assert_eq!(two_sum(1e20, 3.0), (1e20, 3.0));
        assert_eq!(two_sum(3.0, 1e20), (1e20, 3.0));
    }

    #[test]
    fn the_scale_is_a_power_of_two_or_one() {
        assert_eq!([0.3, 1.0, 1000.0].map(power_of_two_scale), [4.0, 1.0, 1.0 / 512.0]);
        assert_eq!([0.0, 1e-310, f64::INFINITY].map(power_of_two_scale), [1.0; 3]);
    }
}
