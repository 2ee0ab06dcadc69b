//! The exponential and the logarithm on vectors, by range reduction and a polynomial.

use super::{Select, Simd, SimdBase, SimdFloat, Vector, lanes, load, splat, store, vectorized};
use crate::Float;

/// A Chebyshev fit of (2^r - 1) / r on |r| <= 1/2, highest power first. It has the lowest degree
/// whose error stays within the rounding of `f32`.
#[allow(clippy::approx_constant, reason = "the fit's constant term is close to ln 2, not equal")]
const EXP2_POLYNOMIAL_F32: &[f64] = &[
    0.0001545316294512069,
    0.0013390863364671234,
    0.009618082557277852,
    0.05550357114219078,
    0.24022650760568126,
    0.6931471880262288,
];

/// The same for `f64`.
#[allow(clippy::approx_constant, reason = "the coefficients are kept as the fit gave them")]
const EXP2_POLYNOMIAL_F64: &[f64] = &[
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
];

/// The vectors that [`exp2_in_place`] evaluates together, to hide the latency of a multiply-add.
const INTERLEAVED: usize = 4;

/// The number of bits below the exponent field of `T`.
#[inline(always)]
const fn mantissa_bits<T: Float>() -> u32 {
    if T::IS_F32 { 23 } else { 52 }
}

/// What the exponent field of `T` holds for 2^0.
#[inline(always)]
const fn exponent_bias<T: Float>() -> f64 {
    if T::IS_F32 { 127.0 } else { 1023.0 }
}

/// 2^x for x <= 0, to within two ulps. For e^x, fold log₂ e into a scale that is applied anyway.
///
/// Arguments below -860 (-100 for `f32`) count as that: the result is negligible by then, and its
/// products stay clear of the slow denormal range.
#[inline(always)]
pub(crate) fn exp2<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    exp2_interleaved::<S, T, 1>(simd, [x])[0]
}

/// [`exp2`] of several vectors at once, since each step of Horner's rule waits for the last.
///
/// With x = n + r, where n is whole and |r| <= 1/2, it is a polynomial in r times 2^n.
#[inline(always)]
fn exp2_interleaved<S: Simd, T: Float, const N: usize>(
    simd: S,
    mut x: [Vector<S, T>; N],
) -> [Vector<S, T>; N] {
    let min_argument = if T::IS_F32 { -100.0 } else { -860.0 };
    let polynomial = if T::IS_F32 { EXP2_POLYNOMIAL_F32 } else { EXP2_POLYNOMIAL_F64 };
    let mantissa_bits = mantissa_bits::<T>();

    // Adding this rounds x to n, and leaves the exponent field of 2^n in the low bits.
    let rounder = T::of(1.5 * (1u64 << mantissa_bits) as f64 + exponent_bias::<T>());
    let mut biased = x;
    for (x, biased) in x.iter_mut().zip(&mut biased) {
        // With the operands in this order a NaN comes through, on x86 as on Arm.
        *x = splat(simd, T::of(min_argument)).max(*x);
        *biased = *x + rounder;
        *x -= *biased - rounder;
    }
    let remainders = x;

    let mut sums = [splat(simd, T::of(polynomial[0])); N];
    for &coefficient in &polynomial[1..] {
        for (sum, &r) in sums.iter_mut().zip(&remainders) {
            *sum = sum.mul_add(r, T::of(coefficient));
        }
    }

    for (sum, (&r, biased)) in sums.iter_mut().zip(remainders.iter().zip(&biased)) {
        let two_to_n = Vector::<S, T>::from_bits(biased.to_bits() << mantissa_bits);
        *sum = sum.mul_add(r, T::one()) * two_to_n;
    }
    sums
}

/// Replaces each of `values`, which are at most 0, with its [`exp2`].
#[inline(always)]
pub(crate) fn exp2_in_place<S: Simd, T: Float>(simd: S, values: &mut [T]) {
    let n_lanes = lanes::<S, T>();
    let mut groups = values.chunks_exact_mut(INTERLEAVED * n_lanes);
    for group in &mut groups {
        let mut x = [splat(simd, T::zero()); INTERLEAVED];
        for (v, x) in x.iter_mut().enumerate() {
            *x = load(simd, &group[v * n_lanes..]);
        }
        for (v, &power) in exp2_interleaved::<S, T, INTERLEAVED>(simd, x).iter().enumerate() {
            store(power, &mut group[v * n_lanes..]);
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

/// ln(1 + x) for finite x >= 0, to within four ulps however small x is.
#[inline(always)]
pub(crate) fn ln_1p<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    ln_of_sum::<S, T>(simd, T::one(), x)
}

/// ln x for finite x >= 0, to within four ulps. Any other x gives a value with no meaning.
#[inline(always)]
fn ln<S: Simd>(simd: S, x: Vector<S, f64>) -> Vector<S, f64> {
    // A power of two brings the subnormal values and the very largest into range.
    const SHIFT: f64 = (1u64 << 60) as f64;
    let is_tiny = x.simd_lt(f64::MIN_POSITIVE);
    let is_huge = x.simd_gt(f64::MAX / 4.0);
    let scaled = is_tiny.select(x * SHIFT, is_huge.select(x * (1.0 / SHIFT), x));
    let log = ln_of_sum::<S, f64>(simd, 0.0, scaled);
    let log_shift = 60.0 * std::f64::consts::LN_2;
    let log = is_tiny.select(log - log_shift, is_huge.select(log + log_shift, log));
    x.simd_eq(0.0).select(splat::<S, f64>(simd, f64::NEG_INFINITY), log)
}

/// Replaces each of `values`, which are finite and not negative, with its logarithm.
pub(crate) fn ln_in_place(values: &mut [f64]) {
    #[inline(always)]
    fn kernel<S: Simd>(simd: S, values: &mut [f64]) {
        map_in_place(
            simd,
            values,
            #[inline(always)]
            |x| ln(simd, x),
        );
    }
    vectorized!(simd => kernel(simd, values));
}

/// ln(offset + x), for an `offset` of 0 or 1, and a sum that is normal and far from overflow.
#[inline(always)]
fn ln_of_sum<S: Simd, T: Float>(simd: S, offset: T, x: Vector<S, T>) -> Vector<S, T> {
    // With |s| < 0.172, so many terms of the series below reach the precision of the type.
    let n_terms = if T::IS_F32 { 5 } else { 11 };
    let mantissa_bits = mantissa_bits::<T>();

    // Write the sum as 2^n m, with m within a factor of √2 of 1.
    let sum = x + offset;
    let exponent_field = (sum * T::of(std::f64::consts::SQRT_2)).to_bits() >> mantissa_bits;
    let two_to_n = Vector::<S, T>::from_bits(exponent_field << mantissa_bits);
    // The last bit of this float is worth 1, so an integer put in its low bits is added to it.
    let shifter = splat(simd, T::of((1u64 << mantissa_bits) as f64));
    let biased_n = Vector::<S, T>::from_bits(exponent_field | shifter.to_bits()) - shifter;
    let n = biased_n - T::of(exponent_bias::<T>());

    // ln m = 2 atanh s, for s = (m - 1) / (m + 1). The numerator avoids `sum`, which has rounded x.
    let s = (x - (two_to_n - offset)) / (sum + two_to_n);
    let mut series = splat(simd, T::zero());
    for term in (0..n_terms).rev() {
        series = series.mul_add(s * s, T::of(2.0 / f64::from(2 * term + 1)));
    }
    n.mul_add(T::of(std::f64::consts::LN_2), s * series)
}

/// Applies `f` to `values` in place, a vector at a time. The last vector is padded with zeros.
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
    fn ln_is_within_four_ulps_over_all_floats() {
        let spread = (-7440..7097).map(|i| (f64::from(i) * 0.1).exp());
        let near_one = (-500..500).map(|i| 1.0 + f64::from(i).powi(5) * 1e-14);
        let values: Vec<f64> = spread.chain(near_one).chain([0.0, 5e-324, f64::MAX]).collect();
        let mut logs = values.clone();
        ln_in_place(&mut logs);
        for (x, log) in values.iter().zip(logs) {
            assert!(log == x.ln() || (log / x.ln() - 1.0).abs() <= 4.0 * f64::EPSILON, "{x}");
        }
    }

    #[test]
    fn exp2_of_a_slice_equals_that_of_each_value() {
        for len in [0, 1, 7, 32, 77] {
            let mut values: Vec<f64> = (0..len).map(|i| -0.37 * f64::from(i)).collect();
            let expected: Vec<f64> = values.iter().map(|&x| scalar(x)).collect();
            vectorized!(simd => exp2_in_place(simd, &mut values));
            assert_eq!(values, expected);
        }
    }

    #[test]
    fn exp2_at_the_edges() {
        assert_eq!((scalar(0.0f32), scalar(0.0f64)), (1.0, 1.0));
        assert!((0.0..1e-30).contains(&scalar(f32::NEG_INFINITY)));
        assert!(scalar(f64::NAN).is_nan());
    }
}
