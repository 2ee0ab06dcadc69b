//! Dense rows, quantised to 16-bit integers.
//!
//! Each value becomes round((value - origin) × scale), with one scale for all columns so that
//! Euclidean distances keep their proportions. Rounding moves a point by at most √d / 2 units.
//! A row that is too far from the origin is marked as out of range.
//!
//! A quantised row is stored as *pairs*: each `f32` holds the bits of two features. So rows can be
//! packed into panels like the operand of any tile.

use std::ops::Range;

use super::direct;
use crate::data::{Weights, origin, typed};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::product::round_up_to_lanes;
use crate::simd::{Simd, SimdBase, SimdFloat, lanes, load, splat, vector, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Result, Rows, memory};

/// The maximum norm of a point before it is rounded. With fewer than [`FEATURE_LIMIT`] features,
/// twice the square of its norm afterwards fits in an `i32`, and a distance in a `u16`.
const MAX_NORM: f64 = 32_000.0;
pub(crate) const FEATURE_LIMIT: usize = 1 << 18;

/// The norm to which a centre that is out of range is shortened. It exceeds that of any row that is
/// in range, although [`MAX_NORM`] is tested on a sum in the precision of the data.
const CLAMPED_NORM: f64 = MAX_NORM + 100.0;

/// The range reaches this many times as far as the farthest of a sample of rows. A wider one leaves
/// fewer rows out of range, and makes the units coarser. It is a heuristic.
const RANGE_MARGIN: f64 = 2.0;

/// A sampled row is wild, and does not count towards the range, if it is this many times as far
/// out as nine tenths of the sample are. It is a heuristic.
const WILD_DISTANCE: f64 = 16.0;

/// The first value of a point that is out of range. Its other values are zeros.
pub(super) const OUT_OF_RANGE: i16 = i16::MAX;

/// The map from points to integers.
#[derive(Clone)]
pub(crate) struct Quantizer {
    /// For `f32` data, the origin and the scale are exactly `f32`, and rows are mapped in that.
    origin: Vec<f64>,
    origin_f32: Vec<f32>,
    scale: f64,
}

impl Quantizer {
    /// A map whose range is wide enough for nearly all the dense rows `x`.
    pub fn new(x: Data) -> Result<Self> {
        let mut sample = x.representative_rows();
        let distances = distances_from(x, &sample, &origin::of(x, Weights::UNIT));
        let mut sorted = distances.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let limit = WILD_DISTANCE * sorted[(sorted.len() - 1) * 9 / 10];
        let mut is_wild = distances.iter().map(|&distance| limit > 0.0 && distance > limit);
        sample.retain(|_| is_wild.next() == Some(false));

        let mut mean = memory::zeros(x.n_cols())?;
        for &i in &sample {
            typed!(x, rows => rows.row(i as usize).add_to(&mut mean, 1.0 / sample.len() as f64));
        }
        let radius = distances_from(x, &sample, &mean).into_iter().fold(0.0, f64::max);
        Self::about(mean, MAX_NORM / (RANGE_MARGIN * radius), x.is_f32())
    }

    /// The map with this `origin` and `scale`, for data that `is_f32` or not.
    pub fn about(mut origin: Vec<f64>, scale: f64, is_f32: bool) -> Result<Self> {
        let round = |value: f64| if is_f32 { f32::of(value).f64() } else { value };
        origin.iter_mut().for_each(|value| *value = round(*value));
        let origin_f32 = memory::collect(origin.iter().map(|&value| f32::of(value)))?;
        let scale = if round(scale).is_normal() { round(scale) } else { 1.0 };
        Ok(Self { origin, origin_f32, scale })
    }

    /// The factor from distances in the data to distances between quantised points.
    #[inline(always)]
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The number of pairs that store a point, with the zeros that pad it to whole vectors.
    #[inline(always)]
    pub fn width(&self) -> usize {
        round_up_to_lanes::<f32>(self.origin.len().div_ceil(2))
    }

    /// A bound on what quantising a row and a centre changes of their distance: √d / 2 for each,
    /// with a margin for the rounding of the scaling and of a square root.
    #[inline(always)]
    pub fn distance_error(&self) -> f32 {
        1.001 * (self.origin.len() as f32).sqrt() + 0.1
    }

    /// Writes the pairs of a point to the front of `out`, or marks it as [`OUT_OF_RANGE`].
    #[inline(always)]
    pub fn quantize<S: Simd, T: Float>(&self, simd: S, point: &[T], out: &mut [f32]) {
        let out = &mut bytemuck::cast_slice_mut(out)[..point.len()];
        let origin: &[T] = match T::IS_F32 {
            true => bytemuck::cast_slice(&self.origin_f32),
            false => bytemuck::cast_slice(&self.origin),
        };
        let scale = T::of(self.scale);
        if scaled_squared_norm(simd, point, origin, scale) <= MAX_NORM * MAX_NORM {
            round_scaled(point, origin, scale, out);
        } else {
            out.fill(0);
            out[0] = OUT_OF_RANGE;
        }
    }

    /// Writes the pairs of the nearest point in range to a `point` that is out of range. No row
    /// that is in range is farther from that than from the point itself.
    pub fn quantize_clamped(&self, point: &[f64], out: &mut [f32]) -> Result<()> {
        let offsets = memory::collect(point.iter().zip(&self.origin).map(|(a, b)| a - b))?;
        let scale = self.scale.min(CLAMPED_NORM * vector::inverse_l2_norm(&offsets));
        round_scaled(point, &self.origin, scale, bytemuck::cast_slice_mut(out));
        Ok(())
    }
}

/// Whether the quantised point with these `pairs` is in range.
#[inline(always)]
pub(crate) fn is_in_range(pairs: &[f32]) -> bool {
    bytemuck::cast_slice::<_, i16>(pairs)[0] != OUT_OF_RANGE
}

/// The distance from each of some `rows` to a `point`.
fn distances_from(x: Data, rows: &[u32], point: &[f64]) -> Vec<f64> {
    let distance = |&i: &u32| {
        typed!(x, x => {
            vectorized!(simd => direct::squared_distance(simd, x.row(i as usize).values(), point))
        })
    };
    rows.iter().map(distance).map(f64::sqrt).collect()
}

/// |(point - origin) × scale|². Scaling comes first, so that squares do not underflow.
#[inline(always)]
fn scaled_squared_norm<S: Simd, T: Float>(simd: S, point: &[T], origin: &[T], scale: T) -> f64 {
    let n_lanes = lanes::<S, T>();
    let mut sums = splat(simd, T::zero());
    for (values, origin) in point.chunks_exact(n_lanes).zip(origin.chunks_exact(n_lanes)) {
        let scaled = (load(simd, values) - load(simd, origin)) * scale;
        sums = scaled.mul_add(scaled, sums);
    }
    let mut total = sums.reduce_sum().f64();
    for (&value, &origin) in point.iter().zip(origin).skip(point.len() / n_lanes * n_lanes) {
        total += ((value - origin) * scale).f64().powi(2);
    }
    total
}

#[inline(always)]
fn round_scaled<T: Float>(point: &[T], origin: &[T], scale: T, out: &mut [i16]) {
    /// Adding these to a small number leaves the nearest integer in the low bits of the sum.
    const OFFSET_F32: f32 = 1.5 * (1 << 23) as f32;
    const OFFSET_F64: f64 = 1.5 * (1u64 << 52) as f64;

    for ((out, &value), &origin) in out.iter_mut().zip(point).zip(origin) {
        let scaled = ((value - origin) * scale).f64();
        *out = match T::IS_F32 {
            true => (scaled as f32 + OFFSET_F32).to_bits() as i16,
            false => (scaled + OFFSET_F64).to_bits() as i16,
        };
    }
}

/// A quantised copy of all the rows, and the map that gave it.
pub(crate) struct QuantizedRows {
    quantizer: Quantizer,
    pairs: Matrix<f32>,
}

impl QuantizedRows {
    pub fn new(x: Data, quantizer: &Quantizer, ctx: Context) -> Result<Self> {
        let n = x.n_rows();
        let d = x.n_cols();
        let mut pairs =
            Matrix::zeros(n, quantizer.width(), "A coarse copy of X", "Use fewer rows.")?;
        let task_rows = rows_per_task(d);
        let tasks = chunks(n, task_rows).zip(pairs.chunks_mut(task_rows));
        ctx.for_work(2 * n * d).for_each(tasks, |(rows, out)| {
            typed!(x, x => vectorized!(simd => quantize_rows(simd, x, rows, quantizer, out)));
            Ok(())
        })?;
        Ok(Self { quantizer: quantizer.clone(), pairs })
    }

    #[inline(always)]
    pub fn quantizer(&self) -> &Quantizer {
        &self.quantizer
    }

    #[inline(always)]
    pub fn pairs(&self) -> MatrixView<'_, f32> {
        self.pairs.view()
    }
}

#[inline(always)]
fn quantize_rows<S: Simd, T: Float>(
    simd: S,
    x: Rows<T>,
    rows: Range<usize>,
    quantizer: &Quantizer,
    out: &mut [f32],
) {
    let width = out.len() / rows.len();
    for (i, out) in rows.zip(out.chunks_exact_mut(width)) {
        quantizer.quantize(simd, x.row(i).values(), out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, table};

    fn quantized<T: Float>(point: [T; 2]) -> [i16; 2] {
        let quantizer = Quantizer::about(vec![10.0, 10.0], 2.0, T::IS_F32).unwrap();
        let mut out = [0.0];
        vectorized!(simd => quantizer.quantize(simd, &point, &mut out));
        bytemuck::cast(out)
    }

    #[test]
    fn a_point_is_rounded_or_marked_as_out_of_range() {
        assert_eq!(quantized([11.3f64, 8.1]), [3, -4]);
        assert_eq!(quantized([11.3f32, 8.1]), [3, -4]);
        // The first would wrap round to zero, and the second has values that fit but a long norm.
        assert_eq!(quantized([10.0f64, 32_778.0]), [OUT_OF_RANGE, 0]);
        assert_eq!(quantized([15_000f32, 15_000.0]), [OUT_OF_RANGE, 0]);
    }

    #[test]
    fn a_wild_row_does_not_coarsen_the_units() {
        let scale = |hazard| Quantizer::new(table(hazard, 50, 9, 1).view().into()).unwrap().scale;
        assert!(scale(Hazard::WildRow) > 0.5 * scale(Hazard::None));
    }
}
