//! Elementary functions on vectors.

use super::{Simd, SimdBase, SimdFloat, Vector, splat};
use crate::Float;
use crate::simd::Select;

/// Chebyshev fits of (e^r - 1 - r) / r² on |r| <= ln(2) / 2, highest power first. They leave e^r
/// with errors of 1.3e-17 and 7.8e-9, a tenth of each type's rounding.
const TAIL_F64: [f64; 10] = [
    2.510038549551032e-8,
    2.7620088445409746e-7,
    2.7557268459997064e-6,
    2.4801521295954376e-5,
    1.9841269863053618e-4,
    1.3888888917213717e-3,
    8.333333333330062e-3,
    4.166666666662413e-2,
    1.6666666666666669e-1,
    0.5000000000000001,
];
const TAIL_F32: [f64; 5] =
    [1.3926183587713494e-3, 8.363179052722578e-3, 4.1666554617204574e-2, 0.16666576989698775, 0.5];

/// e^x for x <= 0, to within two units in the last place.
///
/// Arguments below -600 (-70 for `f32`) count as that: the result is negligible by then, and its
/// products stay clear of the slow denormal range. NaN gives NaN.
///
/// With x = n ln 2 + r, e^x = 2^n e^r (Cody and Waite, 1980).
#[inline(always)]
pub(crate) fn exp<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    // ln 2 is split so that n times its first part is exact, with or without a fused multiply.
    let (floor, mantissa_bits, bias, ln2, tail): (f64, u32, f64, [f64; 2], &[f64]) = if T::SINGLE {
        (-70.0, 23, 127.0, [0.693359375, -2.1219444005469057e-4], &TAIL_F32)
    } else {
        (-600.0, 52, 1023.0, [0.6931471803691238, 1.9082149292705877e-10], &TAIL_F64)
    };
    let floor = splat(simd, T::of(floor));
    let x = x.simd_lt(floor).select(floor, x);
    // Adding this rounds to a whole number, and leaves 2^n's exponent field in the low bits.
    let rounder = T::of(1.5 * (1u64 << mantissa_bits) as f64 + bias);
    let biased = x.mul_add(T::of(std::f64::consts::LOG2_E), rounder);
    let n = biased - rounder;
    let r = n.mul_add(T::of(-ln2[1]), n.mul_add(T::of(-ln2[0]), x));
    let mut series = splat(simd, T::of(tail[0]));
    for &coefficient in &tail[1..] {
        series = series.mul_add(r, T::of(coefficient));
    }
    let power = Vector::<S, T>::from_bits(biased.to_bits() << mantissa_bits);
    series.mul_add(r, T::one()).mul_add(r, T::one()) * power
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::vectorized;

    fn scalar<T: Float>(x: T) -> f64 {
        vectorized!(simd => exp::<_, T>(simd, splat(simd, x))[0].f64())
    }

    #[test]
    fn exp_is_within_two_ulps() {
        for i in 0..20_000 {
            let x = -f64::from(i) * 0.029_97;
            assert!((scalar(x) / x.exp() - 1.0).abs() <= 2.0 * f64::EPSILON, "{x}");
            let x = (x / 9.0) as f32;
            assert!((scalar(x) / x.f64().exp() - 1.0).abs() <= 2.0 * f32::EPSILON.f64(), "{x}");
        }
    }

    #[test]
    fn exp_at_the_edges() {
        assert_eq!((scalar(0.0f32), scalar(0.0f64)), (1.0, 1.0));
        assert!((0.0..1e-30).contains(&scalar(f32::NEG_INFINITY)));
        assert!(scalar(f64::NAN).is_nan());
    }
}
