//! A copy of dense rows, quantised to 16-bit integers.
//!
//! Each value becomes round((value - origin) × scale), with one scale for all columns so that
//! Euclidean distances keep their proportions. Rounding moves a point by at most √d / 2 units.
//! A row that is too far from the origin is marked as out of range.

use std::ops::Range;

use crate::data::typed;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::product::round_up_to_lanes;
use crate::simd::{vector, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Result, Rows, memory};

/// The maximum norm of a quantised point. A score |c|² / 2 - x·c is then at most 1.5 times the
/// square of this, which fits in an `i32`.
const MAX_NORM: f64 = 32_000.0;

/// The range reaches this many times as far as the farthest of a sample of rows. A wider one leaves
/// fewer rows out of range, and makes the units coarser. It is a heuristic.
const RANGE_MARGIN: f64 = 2.0;

/// The first value of a point that is out of range. Its other values are zeros.
pub(super) const OUT_OF_RANGE: i16 = i16::MAX;

/// The quantised rows, and the map that gave them.
pub(crate) struct QuantizedRows {
    origin: Vec<f64>,
    scale: f64,
    /// Each value holds the bits of two features. As `f32`, they can be packed into panels like
    /// the operand of any tile.
    pairs: Matrix<f32>,
}

impl QuantizedRows {
    /// The size in bytes of the copy of `x`.
    pub fn bytes(x: Data) -> usize {
        size_of::<f32>() * x.n_rows() * padded_pairs(x.n_cols())
    }

    /// Quantises the dense rows `x` about `origin`, with a range wide enough for nearly all.
    pub fn new(x: Data, origin: Vec<f64>, ctx: Context) -> Result<Self> {
        let n = x.n_rows();
        let d = x.n_cols();
        let scale = MAX_NORM / (RANGE_MARGIN * sample_radius(x, &origin)?);
        let scale = if scale.is_normal() { scale } else { 1.0 };

        let mut pairs = Matrix::zeros(n, padded_pairs(d), "A coarse copy of X", "Use fewer rows.")?;
        let task_rows = rows_per_task(4 * d);
        let tasks = chunks(n, task_rows).zip(pairs.chunks_mut(task_rows));
        ctx.for_work(2 * n * d).for_each(tasks, |(rows, out)| {
            typed!(x, x => vectorized!(_simd => quantize_rows(x, rows, &origin, scale, out)));
            Ok(())
        })?;
        Ok(Self { origin, scale, pairs })
    }

    #[inline(always)]
    pub(super) fn n_features(&self) -> usize {
        self.origin.len()
    }

    /// The factor from distances in the data to distances between quantised points.
    #[inline(always)]
    pub(super) fn scale(&self) -> f64 {
        self.scale
    }

    /// The rows, with two features in each value, padded with zeros to whole vectors.
    #[inline(always)]
    pub(super) fn pairs(&self) -> MatrixView<'_, f32> {
        self.pairs.view()
    }

    /// Quantises another point as the rows were, and returns its squared norm if it is in range.
    pub(super) fn quantize_point(&self, point: &[f64], out: &mut [i16]) -> Option<i64> {
        vectorized!(_simd => quantize(point, &self.origin, self.scale, out))
    }
}

/// The number of values that store a row of `d` features.
#[inline(always)]
fn padded_pairs(d: usize) -> usize {
    round_up_to_lanes::<f32>(d.div_ceil(2))
}

/// The largest distance from `origin` among a sample of the rows.
fn sample_radius(x: Data, origin: &[f64]) -> Result<f64> {
    let mut row = memory::zeros(x.n_cols())?;
    let mut radius = 0f64;
    for i in x.representative_rows() {
        x.read_row(i as usize, &mut row);
        let squared = vectorized!(simd => vector::squared_distance(simd, &row, origin));
        radius = radius.max(squared.sqrt());
    }
    Ok(radius)
}

#[inline(always)]
fn quantize_rows<T: Float>(
    x: Rows<T>,
    rows: Range<usize>,
    origin: &[f64],
    scale: f64,
    out: &mut [f32],
) {
    let width = out.len() / rows.len();
    for (i, out) in rows.zip(out.chunks_exact_mut(width)) {
        let out = &mut bytemuck::cast_slice_mut(out)[..origin.len()];
        quantize(x.row(i).values(), origin, scale, out);
    }
}

/// Writes a quantised point, and returns its squared norm; or marks it as [`OUT_OF_RANGE`].
#[inline(always)]
fn quantize<T: Float>(values: &[T], origin: &[f64], scale: f64, out: &mut [i16]) -> Option<i64> {
    /// Adding this to a small number leaves the nearest integer in the low bits of the sum.
    const ROUNDING_OFFSET: f64 = 1.5 * (1u64 << 52) as f64;

    let mut values_fit = true;
    for ((out, value), origin) in out.iter_mut().zip(values).zip(origin) {
        let scaled = (value.f64() - origin) * scale;
        values_fit &= scaled.abs() <= MAX_NORM;
        *out = (scaled + ROUNDING_OFFSET).to_bits() as i16;
    }

    let squared_norm: i64 = out.iter().map(|&value| i64::from(i32::from(value).pow(2))).sum();
    if values_fit && squared_norm as f64 <= MAX_NORM * MAX_NORM {
        return Some(squared_norm);
    }
    out.fill(0);
    out[0] = OUT_OF_RANGE;
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_is_rounded_or_marked_as_out_of_range() {
        let origin = [10.0, 10.0];
        let mut out = [0; 2];
        assert_eq!(quantize(&[11.3f64, 8.1], &origin, 2.0, &mut out), Some(25));
        assert_eq!(out, [3, -4]);

        // The first would wrap round to zero, and the second has values that fit but a long norm.
        for point in [[10.0f64, 32_778.0], [15_000.0, 15_000.0]] {
            assert_eq!(quantize(&point, &origin, 2.0, &mut out), None);
            assert_eq!(out, [OUT_OF_RANGE, 0]);
        }
    }
}
