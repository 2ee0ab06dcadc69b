//! Sums along one or two rows. The compiler vectorises other loops, but never reorders a sum.

use super::term::{Product, SquaredDifference, Term};
use super::{Simd, SimdBase, SimdFloat, SimdMask, lanes, load, load_f64, splat, vectorized};
use crate::Float;
use crate::float::unit_scale;

/// Independent sums in flight, to cover the latency of a multiply-add.
const CHAINS: usize = 4;

/// The sum of the terms `K` of two rows, in their own precision.
#[inline(always)]
fn sum<S: Simd, T: Float, K: Term>(simd: S, a: &[T], b: &[T]) -> T {
    let width = lanes::<S, T>();
    let b = &b[..a.len()];
    let mut total = T::zero();
    if a.len() >= width {
        let mut sums = [splat(simd, T::zero()); CHAINS];
        let wide_a = a.chunks_exact(CHAINS * width);
        let wide_b = b.chunks_exact(CHAINS * width);
        let rest =
            wide_a.remainder().chunks_exact(width).zip(wide_b.remainder().chunks_exact(width));
        for (a, b) in wide_a.zip(wide_b) {
            for (chain, sum) in sums.iter_mut().enumerate() {
                *sum =
                    K::add(*sum, load(simd, &a[chain * width..]), load(simd, &b[chain * width..]));
            }
        }
        for (a, b) in rest {
            sums[0] = K::add(sums[0], load(simd, a), load(simd, b));
        }
        total = ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum();
    }
    for i in a.len() / width * width..a.len() {
        total = K::add(splat(simd, total), splat(simd, a[i]), splat(simd, b[i]))[0];
    }
    total
}

#[inline(always)]
pub(crate) fn dot<S: Simd, T: Float>(simd: S, a: &[T], b: &[T]) -> T {
    sum::<S, T, Product>(simd, a, b)
}

#[inline(always)]
pub(crate) fn squared_distance<S: Simd, T: Float>(simd: S, a: &[T], b: &[T]) -> T {
    sum::<S, T, SquaredDifference>(simd, a, b)
}

/// A bit for each of up to 64 `values` that is not zero.
#[inline(always)]
pub(crate) fn nonzeros<S: Simd, T: Float>(simd: S, values: &[T]) -> u64 {
    let side = lanes::<S, T>();
    let mut mask = 0;
    for (v, vector) in values.chunks_exact(side).enumerate() {
        mask |= load(simd, vector).simd_ne(T::zero()).to_bitmask() << (v * side);
    }
    for (j, value) in values.iter().enumerate().skip(values.len() / side * side) {
        mask |= u64::from(!value.is_zero()) << j;
    }
    mask
}

/// The greatest absolute value of finite `values`.
pub(crate) fn greatest_size(values: &[f64]) -> f64 {
    let bits = values.iter().map(|value| value.abs().to_bits() as i64);
    f64::from_bits(vectorized!(_simd => bits.fold(0, i64::max)) as u64)
}

/// [`dot`], from outside a kernel.
pub(crate) fn inner(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(simd => dot(simd, a, b))
}

/// `out += factor * values`.
pub(crate) fn add_scaled(out: &mut [f64], factor: f64, values: &[f64]) {
    vectorized!(_simd => out.iter_mut().zip(values).for_each(|(out, value)| *out += factor * value));
}

/// `values *= factor`.
pub(crate) fn scale(factor: f64, values: &mut [f64]) {
    values.iter_mut().for_each(|value| *value *= factor);
}

/// The dot product with `weights` of each of `N` dense rows less `origin`, in `f64`. A row's result does
/// not depend on the others, which only share its loads.
#[inline(always)]
pub(crate) fn dense_dots<S: Simd, T: Float, const N: usize>(
    simd: S,
    rows: [&[T]; N],
    origin: Option<&[f64]>,
    weights: &[f64],
) -> [f64; N] {
    match origin {
        Some(origin) => dots_from::<S, T, N, true>(simd, rows, origin, weights),
        None => dots_from::<S, T, N, false>(simd, rows, weights, weights),
    }
}

#[inline(always)]
fn dots_from<S: Simd, T: Float, const N: usize, const SHIFTS: bool>(
    simd: S,
    rows: [&[T]; N],
    origin: &[f64],
    weights: &[f64],
) -> [f64; N] {
    let width = lanes::<S, f64>();
    let len = rows[0].len();
    let origin = &origin[..len];
    let weights = &weights[..len];
    let mut totals = [0.0; N];
    assert!(rows.iter().all(|row| row.len() == len));
    let whole = len / (2 * width) * (2 * width);
    if whole > 0 {
        let mut sums = [[splat(simd, 0.0); 2]; N];
        for first in (0..whole).step_by(2 * width) {
            let origin = &origin[first..][..2 * width];
            let weights = &weights[first..][..2 * width];
            for (sums, row) in sums.iter_mut().zip(&rows) {
                let row = &row[first..][..2 * width];
                for (sum, at) in sums.iter_mut().zip([0, width]) {
                    let x = load_f64(simd, &row[at..]);
                    let x = if SHIFTS { x - load(simd, &origin[at..]) } else { x };
                    *sum = x.mul_add(load(simd, &weights[at..]), *sum);
                }
            }
        }
        for (total, sums) in totals.iter_mut().zip(&sums) {
            *total = (sums[0] + sums[1]).reduce_sum();
        }
    }
    for j in whole..len {
        for (total, row) in totals.iter_mut().zip(&rows) {
            *total += if SHIFTS { row[j].f64() - origin[j] } else { row[j].f64() } * weights[j];
        }
    }
    totals
}

/// A sum of squares in this range has lost nothing to overflow or underflow.
pub(crate) const SAFE_SQUARES: std::ops::Range<f64> = 1e-250..1e250;

/// The Euclidean length of `values`, whose squares need not be in range.
pub(crate) fn length(values: &[f64]) -> f64 {
    match inverse_length(values) {
        0.0 => 0.0,
        inverse => inverse.recip(),
    }
}

/// One over the Euclidean length of `values`, or 0 if all are zero.
pub(crate) fn inverse_length<T: Float>(values: &[T]) -> f64 {
    if !T::IS_F32 {
        let squares = vectorized!(simd => dot(simd, values, values)).f64();
        if SAFE_SQUARES.contains(&squares) {
            return squares.sqrt().recip();
        }
    }
    // Scaled first, so that no square leaves the range of floating point.
    let scale = unit_scale(values.iter().fold(0.0, |most, v| v.f64().abs().max(most)));
    let squares: f64 = values.iter().map(|v| (v.f64() * scale).powi(2)).sum();
    if squares > 0.0 { scale / squares.sqrt() } else { 0.0 }
}

/// The sum of `values`.
pub(crate) fn total(values: &[f64]) -> f64 {
    let (blocks, rest) = values.as_chunks::<16>();
    let mut sums = [0.0; 16];
    vectorized!(_simd => for block in blocks {
        sums.iter_mut().zip(block).for_each(|(sum, value)| *sum += value);
    });
    sums.iter().chain(rest).sum()
}

/// The first place that has the greatest of a few `values`. Nothing branches on them.
#[inline(always)]
pub(crate) fn first_greatest(values: &[f64]) -> usize {
    let mut greatest = f64::NEG_INFINITY;
    let mut best = 0;
    for (place, &value) in values.iter().enumerate() {
        best = std::hint::select_unpredictable(value > greatest, place, best);
        greatest = if value > greatest { value } else { greatest };
    }
    best
}

/// The least of `values`, and the first place that has it.
pub(crate) fn least(values: &[f64]) -> Option<(f64, usize)> {
    let lower = |a: f64, b: f64| if b < a { b } else { a };
    let (blocks, rest) = values.as_chunks::<16>();
    let mut minima = [f64::INFINITY; 16];
    vectorized!(_simd => {
        for block in blocks {
            minima.iter_mut().zip(block).for_each(|(least, &value)| *least = lower(*least, value));
        }
        let least = minima.iter().chain(rest).fold(f64::INFINITY, |least, &value| lower(least, value));
        let holds = |block: &[f64; 16]| block.iter().fold(false, |any, &value| any | (value == least));
        let start = 16 * blocks.iter().position(holds).unwrap_or(blocks.len());
        Some((least, start + values[start..].iter().position(|&value| value == least)?))
    })
}

/// Calls `each` with the place of every one of `values` that is within its limit, as few are, and
/// takes the new limit from it.
pub(crate) fn for_each_within(
    values: &[f64],
    limits: &mut [f64],
    mut each: impl FnMut(usize) -> f64,
) {
    vectorized!(_simd => for (part, (values, limits)) in values.chunks(32).zip(limits.chunks_mut(32)).enumerate() {
        if values.iter().zip(&*limits).fold(false, |any, (value, limit)| any | (value <= limit)) {
            for (place, (value, limit)) in values.iter().zip(limits).enumerate() {
                if *value <= *limit {
                    *limit = each(32 * part + place);
                }
            }
        }
    });
}
