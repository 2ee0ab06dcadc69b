//! Sums along one or two rows. The compiler vectorises other loops, but never reorders a sum.

use super::tile::{Product, SquaredDifference, Term};
use super::{Simd, SimdBase, SimdFloat, lanes, load, load_f64, splat, vectorized};
use crate::Float;
use crate::data::Row;
use crate::float::unit_scale;

/// Independent sums in flight, to cover the latency of a multiply-add.
const CHAINS: usize = 4;

/// The sum of the terms `K` of two rows, in their own precision.
#[inline(always)]
fn sum<S: Simd, T: Float, K: Term>(simd: S, a: &[T], b: &[T]) -> T {
    let (width, b) = (lanes::<S, T>(), &b[..a.len()]);
    let mut total = T::zero();
    if a.len() >= width {
        let mut sums = [splat(simd, T::zero()); CHAINS];
        let (wide_a, wide_b) = (a.chunks_exact(CHAINS * width), b.chunks_exact(CHAINS * width));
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

/// The dot product of a row of data with `weights`, in `f64`.
#[inline(always)]
pub(crate) fn row_dot<S: Simd, T: Float>(simd: S, row: Row<T>, weights: &[f64]) -> f64 {
    dot_from::<S, T, false>(simd, row, weights, weights)
}

/// As [`row_dot`], with `origin` taken from each stored value.
#[inline(always)]
pub(crate) fn shifted_row_dot<S: Simd, T: Float>(
    simd: S,
    row: Row<T>,
    origin: &[f64],
    weights: &[f64],
) -> f64 {
    dot_from::<S, T, true>(simd, row, origin, weights)
}

#[inline(always)]
fn dot_from<S: Simd, T: Float, const SHIFTS: bool>(
    simd: S,
    row: Row<T>,
    origin: &[f64],
    weights: &[f64],
) -> f64 {
    let mut total = 0.0;
    let mut add =
        |j: usize, value: f64| total += if SHIFTS { value - origin[j] } else { value } * weights[j];
    let Row::Dense(values) = row else {
        row.for_each(add);
        return total;
    };
    let (width, len) = (lanes::<S, f64>(), values.len());
    let mut sums = [splat(simd, 0.0); 2];
    let others = origin[..len].chunks_exact(2 * width).zip(weights[..len].chunks_exact(2 * width));
    for (x, (origin, w)) in values.chunks_exact(2 * width).zip(others) {
        for (sum, at) in sums.iter_mut().zip([0, width]) {
            let x = load_f64(simd, &x[at..]);
            let x = if SHIFTS { x - load(simd, &origin[at..]) } else { x };
            *sum = x.mul_add(load(simd, &w[at..]), *sum);
        }
    }
    (len / (2 * width) * (2 * width)..len).for_each(|j| add(j, values[j].f64()));
    total + (sums[0] + sums[1]).reduce_sum()
}

/// The Euclidean length of `values`, whose squares need not be in range.
pub(crate) fn length(values: &[f64]) -> f64 {
    match inverse_length(values) {
        0.0 => 0.0,
        inverse => inverse.recip(),
    }
}

/// One over the Euclidean length of `values`, or 0 if all are zero.
pub(crate) fn inverse_length<T: Float>(values: &[T]) -> f64 {
    if !T::SINGLE {
        let squares = vectorized!(simd => dot(simd, values, values)).f64();
        if (1e-250..1e250).contains(&squares) {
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
