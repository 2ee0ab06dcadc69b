//! Elementary functions on vectors.

use super::{Simd, SimdBase, SimdFloat, Vector, lanes, load, splat, store};
use crate::Float;

/// Chebyshev fits of (2^r - 1) / r on |r| <= 1/2, highest power first, each of the least degree
/// that stays within its type's rounding.
#[allow(clippy::approx_constant, reason = "the fit's constant term is close to ln 2, not equal")]
const SERIES: (&[f64], &[f64]) = (
    &[
        0.0001545316294512069,
        0.0013390863364671234,
        0.009618082557277852,
        0.05550357114219078,
        0.24022650760568126,
        0.6931471880262288,
    ],
    &[
        4.4549605981865186e-10,
        7.072585949269223e-09,
        1.0178062445845774e-07,
        1.321544258792169e-06,
        1.525273382983612e-05,
        0.0001540353044173605,
        0.0013333558146416936,
        0.009618129107606888,
        0.0555041086648216,
        0.24022650695910097,
        0.6931471805599453,
    ],
);

/// 2^x for x <= 0, to within two units in the last place. For e^x, fold log₂ e into a scale that
/// is applied anyway.
///
/// Arguments below -860 (-100 for `f32`) count as that: the result is negligible by then, and its
/// products stay clear of the slow denormal range.
#[inline(always)]
pub(crate) fn exp2<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    let (floor, mantissa_bits, bias, series) =
        if T::SINGLE { (-100.0, 23, 127.0, SERIES.0) } else { (-860.0, 52, 1023.0, SERIES.1) };
    // In this order a NaN comes through, on x86 as on Arm.
    let x = splat(simd, T::of(floor)).max(x);
    // Adding this rounds x to a whole n, and leaves the exponent field of 2^n in the low bits.
    let rounder = T::of(1.5 * (1u64 << mantissa_bits) as f64 + bias);
    let biased = x + rounder;
    let r = x - (biased - rounder);
    let mut sum = splat(simd, T::of(series[0]));
    for &coefficient in &series[1..] {
        sum = sum.mul_add(r, T::of(coefficient));
    }
    sum.mul_add(r, T::one()) * Vector::<S, T>::from_bits(biased.to_bits() << mantissa_bits)
}

/// Replaces each x of `values`, a whole number of vectors, with [`exp2`] of it.
#[inline(always)]
pub(crate) fn exp2_in_place<S: Simd, T: Float>(simd: S, values: &mut [T]) {
    for values in values.chunks_exact_mut(lanes::<S, T>()) {
        store(exp2::<S, T>(simd, load(simd, values)), values);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::vectorized;

    fn scalar<T: Float>(x: T) -> f64 {
        vectorized!(simd => exp2::<_, T>(simd, splat(simd, x))[0].f64())
    }

    #[test]
    fn exp2_is_within_two_ulps() {
        for i in 0..20_000 {
            let x = -f64::from(i) * 0.042_97;
            assert!((scalar(x) / x.exp2() - 1.0).abs() <= 2.0 * f64::EPSILON, "{x}");
            let x = (x / 9.0) as f32;
            assert!((scalar(x) / x.f64().exp2() - 1.0).abs() <= 2.0 * f32::EPSILON.f64(), "{x}");
        }
    }

    #[test]
    fn exp2_at_the_edges() {
        assert_eq!((scalar(0.0f32), scalar(0.0f64)), (1.0, 1.0));
        assert!((0.0..1e-30).contains(&scalar(f32::NEG_INFINITY)));
        assert!(scalar(f64::NAN).is_nan());
    }
}
