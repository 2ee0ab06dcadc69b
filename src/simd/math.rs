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
    exp2_each::<S, T, 1>(simd, [x])[0]
}

/// [`exp2`] of several vectors in step, since each multiply-add of a series waits on the last.
#[inline(always)]
fn exp2_each<S: Simd, T: Float, const N: usize>(
    simd: S,
    mut x: [Vector<S, T>; N],
) -> [Vector<S, T>; N] {
    let (floor, mantissa_bits, bias, series) =
        if T::IS_F32 { (-100.0, 23, 127.0, SERIES.0) } else { (-860.0, 52, 1023.0, SERIES.1) };
    // Adding this rounds x to a whole n, and leaves the exponent field of 2^n in the low bits.
    let rounder = T::of(1.5 * (1u64 << mantissa_bits) as f64 + bias);
    let mut biased = x;
    let mut sums = [splat(simd, T::of(series[0])); N];
    for (x, biased) in x.iter_mut().zip(&mut biased) {
        // In this order a NaN comes through, on x86 as on Arm.
        *x = splat(simd, T::of(floor)).max(*x);
        *biased = *x + rounder;
        *x -= *biased - rounder;
    }
    for &coefficient in &series[1..] {
        for (sum, &r) in sums.iter_mut().zip(&x) {
            *sum = sum.mul_add(r, T::of(coefficient));
        }
    }
    for (sum, (&r, biased)) in sums.iter_mut().zip(x.iter().zip(&biased)) {
        *sum =
            sum.mul_add(r, T::one()) * Vector::<S, T>::from_bits(biased.to_bits() << mantissa_bits);
    }
    sums
}

/// Replaces each of `values`, which are at most 0, with its [`exp2`].
#[inline(always)]
pub(crate) fn exp2_in_place<S: Simd, T: Float>(simd: S, values: &mut [T]) {
    let side = lanes::<S, T>();
    let mut groups = values.chunks_exact_mut(4 * side);
    for group in &mut groups {
        let mut x = [splat(simd, T::zero()); 4];
        x.iter_mut().enumerate().for_each(
            #[inline(always)]
            |(v, x)| *x = load(simd, &group[v * side..]),
        );
        for (v, &power) in exp2_each::<S, T, 4>(simd, x).iter().enumerate() {
            store(power, &mut group[v * side..]);
        }
    }
    map_in_place(
        simd,
        groups.into_remainder(),
        #[inline(always)]
        |x| exp2::<S, T>(simd, x),
    );
}

/// e^x for x <= 0, as [`exp2`].
#[inline(always)]
pub(crate) fn exp<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    exp2::<S, T>(simd, x * T::of(std::f64::consts::LOG2_E))
}

/// ln(1 + x) for finite x >= 0, to within a few units in the last place however small x is.
#[inline(always)]
pub(crate) fn ln_1p<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    let (mantissa_bits, bias, terms) = if T::IS_F32 { (23, 127.0, 5) } else { (52, 1023.0, 11) };
    // 1 + x = 2^n m, with m within a factor of √2 of 1.
    let sum = x + T::one();
    let field = (sum * T::of(std::f64::consts::SQRT_2)).to_bits() >> mantissa_bits;
    let power = Vector::<S, T>::from_bits(field << mantissa_bits);
    let whole = splat(simd, T::of((1u64 << mantissa_bits) as f64));
    let n = Vector::<S, T>::from_bits(field | whole.to_bits()) - whole - T::of(bias);
    // ln m = 2 atanh s. The numerator is not taken from `sum`, which has rounded x.
    let s = (x - (power - T::one())) / (sum + power);
    let mut series = splat(simd, T::zero());
    for term in (0..terms).rev() {
        series = series.mul_add(s * s, T::of(2.0 / f64::from(2 * term + 1)));
    }
    n.mul_add(T::of(std::f64::consts::LN_2), s * series)
}

/// Replaces `values`, of any length, with `f` of them a vector at a time.
#[inline(always)]
pub(crate) fn map_in_place<S: Simd, T: Float>(
    simd: S,
    values: &mut [T],
    f: impl Fn(Vector<S, T>) -> Vector<S, T>,
) {
    let mut vectors = values.chunks_exact_mut(lanes::<S, T>());
    for values in &mut vectors {
        store(f(load(simd, values)), values);
    }
    let rest = vectors.into_remainder();
    let mut last = splat(simd, T::zero());
    if !rest.is_empty() {
        last.as_mut_slice()[..rest.len()].copy_from_slice(rest);
        rest.copy_from_slice(&f(last).as_slice()[..rest.len()]);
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
    fn ln_1p_is_within_four_ulps() {
        fn error<T: Float>(x: T) -> f64 {
            let found = vectorized!(simd => ln_1p::<_, T>(simd, splat(simd, x))[0].f64());
            (found / x.f64().ln_1p() - 1.0).abs() / T::epsilon().f64()
        }
        for x in (-10_000..10_000).map(|i| (f64::from(i) * 0.005_37).exp()) {
            assert!(error(x) <= 4.0 && error(x as f32) <= 4.0, "{x}");
        }
    }

    #[test]
    fn exp2_at_the_edges() {
        assert_eq!((scalar(0.0f32), scalar(0.0f64)), (1.0, 1.0));
        assert!((0.0..1e-30).contains(&scalar(f32::NEG_INFINITY)));
        assert!(scalar(f64::NAN).is_nan());
    }
}
