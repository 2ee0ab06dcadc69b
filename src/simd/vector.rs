//! Operations on whole slices: dot products, norms, sums and extrema.
//!
//! The compiler vectorises element-wise loops by itself, but it never reorders a floating-point
//! reduction, so those are written out here. A function that takes a `simd` token is for use inside
//! a kernel. The others enter `vectorized!` themselves where they need to.

use std::ops::Range;

use super::term::{Product, SquaredDifference, Term};
use super::{
    Select, Simd, SimdBase, SimdFloat, SimdMask, Vector, lanes, load, load_f64, splat, vectorized,
};
use crate::Float;
use crate::float::power_of_two_scale;

/// The independent vectors of sums in a dot product, which hide the latency of a multiply-add.
const ACCUMULATORS: usize = 4;

/// The independent values in a reduction that is left to the compiler: two vectors of AVX-512.
const BLOCK: usize = 16;

/// A sum of squares in this range has lost nothing to overflow or underflow. The ends leave a wide
/// margin inside the range of `f64`.
pub(crate) const SAFE_SQUARES: Range<f64> = 1e-250..1e250;

/// The sum of the terms `K` of two rows, in their own precision.
#[inline(always)]
fn sum_terms<S: Simd, T: Float, K: Term>(simd: S, a: &[T], b: &[T]) -> T {
    let n_lanes = lanes::<S, T>();
    let b = &b[..a.len()];

    let mut total = T::zero();
    if a.len() >= n_lanes {
        let mut sums = [splat(simd, T::zero()); ACCUMULATORS];
        let a_groups = a.chunks_exact(ACCUMULATORS * n_lanes);
        let b_groups = b.chunks_exact(ACCUMULATORS * n_lanes);
        let a_rest = a_groups.remainder().chunks_exact(n_lanes);
        let b_rest = b_groups.remainder().chunks_exact(n_lanes);
        for (a, b) in a_groups.zip(b_groups) {
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = K::add(*sum, load(simd, &a[v * n_lanes..]), load(simd, &b[v * n_lanes..]));
            }
        }
        for (a, b) in a_rest.zip(b_rest) {
            sums[0] = K::add(sums[0], load(simd, a), load(simd, b));
        }
        total = ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum();
    }

    // A term is defined on vectors only, so each value that is left over is broadcast.
    for i in a.len() / n_lanes * n_lanes..a.len() {
        total = K::add(splat(simd, total), splat(simd, a[i]), splat(simd, b[i]))[0];
    }
    total
}

/// The dot product of `a` and `b`, in their own precision.
#[inline(always)]
pub(crate) fn dot<S: Simd, T: Float>(simd: S, a: &[T], b: &[T]) -> T {
    sum_terms::<S, T, Product>(simd, a, b)
}

/// The squared Euclidean distance between `a` and `b`, in their own precision.
#[inline(always)]
pub(crate) fn squared_distance<S: Simd, T: Float>(simd: S, a: &[T], b: &[T]) -> T {
    sum_terms::<S, T, SquaredDifference>(simd, a, b)
}

/// [`dot`], from outside a kernel.
pub(crate) fn dot_product(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(simd => dot(simd, a, b))
}

/// The dot product of `row - origin` with `weights`, in `f64`, for each of `N` dense rows.
///
/// The rows only share the loads of `origin` and `weights`. No result depends on the other rows.
#[inline(always)]
pub(crate) fn dense_dots<S: Simd, T: Float, const N: usize>(
    simd: S,
    rows: [&[T]; N],
    origin: Option<&[f64]>,
    weights: &[f64],
) -> [f64; N] {
    dense_dots_with(simd, rows, origin, weights, |_| ())
}

/// [`dense_dots`], which calls `meanwhile` with each run of columns that it takes in vectors.
#[inline(always)]
pub(crate) fn dense_dots_with<S: Simd, T: Float, const N: usize>(
    simd: S,
    rows: [&[T]; N],
    origin: Option<&[f64]>,
    weights: &[f64],
    meanwhile: impl Fn(Range<usize>),
) -> [f64; N] {
    match origin {
        Some(origin) => dense_dots_kernel::<S, T, N, true>(simd, rows, origin, weights, meanwhile),
        None => dense_dots_kernel::<S, T, N, false>(simd, rows, weights, weights, meanwhile),
    }
}

/// [`dense_dots`], where the values of `origin` are ignored unless `HAS_ORIGIN`.
#[inline(always)]
fn dense_dots_kernel<S: Simd, T: Float, const N: usize, const HAS_ORIGIN: bool>(
    simd: S,
    rows: [&[T]; N],
    origin: &[f64],
    weights: &[f64],
    meanwhile: impl Fn(Range<usize>),
) -> [f64; N] {
    let n_lanes = lanes::<S, f64>();
    let step = 2 * n_lanes;
    let len = rows[0].len();
    let origin = &origin[..len];
    let weights = &weights[..len];
    assert!(rows.iter().all(|row| row.len() == len));

    let mut totals = [0.0; N];
    let vector_len = len / step * step;
    if vector_len > 0 {
        let mut sums = [[splat(simd, 0.0); 2]; N];
        for first in (0..vector_len).step_by(step) {
            meanwhile(first..first + step);
            let origin = &origin[first..][..step];
            let weights = &weights[first..][..step];
            for (sums, row) in sums.iter_mut().zip(&rows) {
                let row = &row[first..][..step];
                for (sum, offset) in sums.iter_mut().zip([0, n_lanes]) {
                    let x = load_f64(simd, &row[offset..]);
                    let x = if HAS_ORIGIN { x - load(simd, &origin[offset..]) } else { x };
                    *sum = x.mul_add(load(simd, &weights[offset..]), *sum);
                }
            }
        }
        for (total, sums) in totals.iter_mut().zip(&sums) {
            *total = (sums[0] + sums[1]).reduce_sum();
        }
    }

    for j in vector_len..len {
        for (total, row) in totals.iter_mut().zip(&rows) {
            let x = if HAS_ORIGIN { row[j].f64() - origin[j] } else { row[j].f64() };
            *total += x * weights[j];
        }
    }
    totals
}

/// The Euclidean norm of `values`, even if their squares would overflow or underflow.
pub(crate) fn l2_norm(values: &[f64]) -> f64 {
    match inverse_l2_norm(values) {
        0.0 => 0.0,
        inverse => inverse.recip(),
    }
}

/// One over the Euclidean norm of `values`, or 0 if all are zero.
pub(crate) fn inverse_l2_norm<T: Float>(values: &[T]) -> f64 {
    if !T::IS_F32 {
        let squares = vectorized!(simd => dot(simd, values, values)).f64();
        if SAFE_SQUARES.contains(&squares) {
            return squares.sqrt().recip();
        }
    }

    // The values are scaled first, so that no square leaves the range of floating point.
    let max_magnitude = values.iter().fold(0.0, |max, value| value.f64().abs().max(max));
    let scale = power_of_two_scale(max_magnitude);
    let squares: f64 = values.iter().map(|value| (value.f64() * scale).powi(2)).sum();
    if squares > 0.0 { scale / squares.sqrt() } else { 0.0 }
}

/// The sum of `values`.
pub(crate) fn sum(values: &[f64]) -> f64 {
    #[inline(always)]
    fn add_blocks(sums: &mut [f64; BLOCK], blocks: &[[f64; BLOCK]]) {
        for block in blocks {
            sums.iter_mut().zip(block).for_each(|(sum, value)| *sum += value);
        }
    }
    let (blocks, rest) = values.as_chunks::<BLOCK>();
    let mut sums = [0.0; BLOCK];
    vectorized!(_simd => add_blocks(&mut sums, blocks));
    sums.iter().chain(rest).sum()
}

/// `out += factor * values`.
pub(crate) fn add_scaled(out: &mut [f64], factor: f64, values: &[f64]) {
    #[inline(always)]
    fn kernel(out: &mut [f64], factor: f64, values: &[f64]) {
        out.iter_mut().zip(values).for_each(|(out, value)| *out += factor * value);
    }
    vectorized!(_simd => kernel(out, factor, values));
}

/// `values *= factor`.
pub(crate) fn scale(factor: f64, values: &mut [f64]) {
    values.iter_mut().for_each(|value| *value *= factor);
}

/// A mask with a set bit for each of up to 64 `values` that is not zero.
#[inline(always)]
pub(crate) fn nonzero_mask<S: Simd, T: Float>(simd: S, values: &[T]) -> u64 {
    let n_lanes = lanes::<S, T>();
    let mut mask = 0;
    for (v, vector) in values.chunks_exact(n_lanes).enumerate() {
        mask |= load(simd, vector).simd_ne(T::zero()).to_bitmask() << (v * n_lanes);
    }
    for (j, value) in values.iter().enumerate().skip(values.len() / n_lanes * n_lanes) {
        mask |= u64::from(!value.is_zero()) << j;
    }
    mask
}

/// The largest magnitude among finite `values`, or 0 if there are none.
pub(crate) fn max_abs(values: &[f64]) -> f64 {
    // Magnitudes are ordered as their bits are, and the compiler vectorises an integer maximum.
    let bits = values.iter().map(|value| value.abs().to_bits() as i64);
    f64::from_bits(vectorized!(_simd => bits.fold(0, i64::max)) as u64)
}

/// The first index of the largest of `values`, found without a branch on them. NaN is skipped.
#[inline(always)]
pub(crate) fn argmax(values: &[f64]) -> usize {
    // Fewer values than two of the widest vectors do not repay the reduction across lanes.
    if values.len() >= 16 {
        return argmax_of_many(values);
    }
    let mut max = f64::NEG_INFINITY;
    let mut best = 0;
    for (index, &value) in values.iter().enumerate() {
        best = std::hint::select_unpredictable(value > max, index, best);
        max = if value > max { value } else { max };
    }
    best
}

fn argmax_of_many(values: &[f64]) -> usize {
    vectorized!(simd => argmax_kernel(simd, values))
}

/// Each lane keeps its largest value, and the start of the vector that held it.
#[inline(always)]
fn argmax_kernel<S: Simd>(simd: S, values: &[f64]) -> usize {
    let n_lanes = lanes::<S, f64>();
    let mut maxima = splat::<S, f64>(simd, f64::NEG_INFINITY);
    let mut starts = splat::<S, f64>(simd, 0.0);
    for start in (0..values.len()).step_by(n_lanes) {
        // The last vector overlaps the one before it.
        let start = start.min(values.len() - n_lanes);
        let vector = load::<S, f64>(simd, &values[start..]);
        let is_larger = vector.simd_gt(maxima);
        maxima = is_larger.select(vector, maxima);
        starts = is_larger.select(splat::<S, f64>(simd, f64::from(start as u32)), starts);
    }
    let indices = starts + Vector::<S, f64>::from_fn(simd, |lane| lane as f64);
    let is_largest = maxima.simd_eq(maxima.reduce_max());
    is_largest.select(indices, splat::<S, f64>(simd, f64::INFINITY)).reduce_min() as usize
}

/// The smallest of `values` and its first index, or `None` if all are NaN.
pub(crate) fn min_with_index(values: &[f64]) -> Option<(f64, usize)> {
    vectorized!(_simd => min_with_index_kernel(values))
}

#[inline(always)]
fn min_with_index_kernel(values: &[f64]) -> Option<(f64, usize)> {
    // Unlike `f64::min`, this is one instruction.
    let smaller = |a: f64, b: f64| if b < a { b } else { a };
    let (blocks, rest) = values.as_chunks::<BLOCK>();

    let mut minima = [f64::INFINITY; BLOCK];
    for block in blocks {
        minima.iter_mut().zip(block).for_each(|(min, &value)| *min = smaller(*min, value));
    }
    let min = minima.iter().chain(rest).fold(f64::INFINITY, |min, &value| smaller(min, value));

    let has_min = |block: &[f64; BLOCK]| block.iter().fold(false, |any, &v| any | (v == min));
    let start = BLOCK * blocks.iter().position(has_min).unwrap_or(blocks.len());
    let offset = values[start..].iter().position(|&value| value == min)?;
    Some((min, start + offset))
}

/// Sets `limits[i] = update(i)`, in order, wherever `values[i] <= limits[i]`. It is fast when few
/// values are within their limits.
pub(crate) fn update_limits_reached(
    values: &[f64],
    limits: &mut [f64],
    mut update: impl FnMut(usize) -> f64,
) {
    vectorized!(_simd => update_limits_kernel(values, limits, &mut update));
}

#[inline(always)]
fn update_limits_kernel(values: &[f64], limits: &mut [f64], update: &mut impl FnMut(usize) -> f64) {
    /// The values that one branch can skip.
    const GROUP: usize = 2 * BLOCK;

    let groups = values.chunks(GROUP).zip(limits.chunks_mut(GROUP));
    for (group, (values, limits)) in groups.enumerate() {
        let pairs = values.iter().zip(&*limits);
        if pairs.fold(false, |any, (value, limit)| any | (value <= limit)) {
            for (offset, (value, limit)) in values.iter().zip(limits).enumerate() {
                if *value <= *limit {
                    *limit = update(GROUP * group + offset);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, table};

    /// Three rows of small whole numbers, which tie often and sum exactly in any order.
    fn rows<T: Float>(len: usize) -> [Vec<T>; 3] {
        let values = table(Hazard::Ties, 3, len, len as u64);
        [0, 1, 2].map(|i| values.row(i).iter().map(|&value| T::of(value)).collect())
    }

    #[test]
    fn argmax_finds_the_first_of_the_largest_and_skips_nan() {
        for len in 2..70 {
            for mut values in rows::<f64>(len) {
                values[len / 3] = f64::NAN;
                let max = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                assert_eq!(Some(argmax(&values)), values.iter().position(|&value| value == max));
                values[len - 1] = f64::INFINITY;
                assert_eq!(argmax(&values), len - 1);
            }
            assert_eq!(argmax(&vec![f64::NEG_INFINITY; len]), 0);
        }
    }

    fn check_products<T: Float>(len: usize) {
        let [a, b, _] = rows::<T>(len);
        let [_, origin, weights] = rows::<f64>(len);
        let naive = |term: &dyn Fn(usize) -> f64| (0..len).map(term).sum::<f64>();

        let found = vectorized!(simd => dot(simd, &a, &b));
        assert_eq!(found.f64(), naive(&|j| (a[j] * b[j]).f64()));

        let found = vectorized!(simd => squared_distance(simd, &a, &b));
        assert_eq!(found.f64(), naive(&|j| (a[j] - b[j]).f64().powi(2)));

        let found = vectorized!(simd => dense_dots(simd, [&a[..], &b], None, &weights));
        assert_eq!(found, [&a, &b].map(|row| naive(&|j| row[j].f64() * weights[j])));

        let [found] = vectorized!(simd => dense_dots(simd, [&a[..]], Some(&origin), &weights));
        assert_eq!(found, naive(&|j| (a[j].f64() - origin[j]) * weights[j]));

        let first = &a[..len.min(64)];
        let expected = first.iter().rev().fold(0, |mask, v| mask << 1 | u64::from(!v.is_zero()));
        assert_eq!(vectorized!(simd => nonzero_mask(simd, first)), expected);
    }

    #[test]
    fn products_agree_with_a_plain_loop() {
        for len in 0..150 {
            check_products::<f32>(len);
            check_products::<f64>(len);
        }
    }

    #[test]
    fn sums_and_extrema_agree_with_a_plain_loop() {
        for len in 1..100 {
            let [values, mut limits, _] = rows::<f64>(len);
            let min = values.iter().copied().fold(f64::INFINITY, f64::min);
            let max = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let index_of = |wanted| values.iter().position(|&value| value == wanted).unwrap();
            assert_eq!(sum(&values), values.iter().sum::<f64>());
            assert_eq!(min_with_index(&values), Some((min, index_of(min))));
            assert_eq!(argmax(&values), index_of(max));
            assert_eq!(max_abs(&values), max.max(-min));

            let updated = |i: usize| if values[i] <= limits[i] { i as f64 } else { limits[i] };
            let expected: Vec<f64> = (0..len).map(updated).collect();
            update_limits_reached(&values, &mut limits, |i| i as f64);
            assert_eq!(limits, expected);
        }
    }

    #[test]
    fn a_norm_survives_squares_that_are_out_of_range() {
        for unit in [1e-200, 1.0, 1e200] {
            assert!((l2_norm(&[3.0 * unit, -4.0 * unit]) / unit - 5.0).abs() < 1e-14);
        }
        assert_eq!(l2_norm(&[0.0; 3]), 0.0);
    }
}
