//! The last step of a product that goes to the user: rounding it to its type, and checking it.

use crate::simd::vectorized;
use crate::{Error, Float, Result};

/// Rounds `scores` to the type of `out`. Fails unless they are then finite.
pub(super) fn round<O: Float>(scores: &[f64], out: &mut [O]) -> Result<()> {
    vectorized!(_simd => convert(scores, out));
    check_finite(out)
}

/// As [`round`], for rows of scores that are first multiplied by `scales`.
pub(super) fn round_scaled<O: Float>(scores: &[f64], scales: &[f64], out: &mut [O]) -> Result<()> {
    vectorized!(_simd => convert_scaled(scores, scales, out));
    check_finite(out)
}

pub(super) fn check_finite<T: Float>(scores: &[T]) -> Result<()> {
    let is_finite = vectorized!(_simd => are_finite(scores));
    if is_finite { Ok(()) } else { Err(Error::Overflow { what: "A score" }) }
}

#[inline(always)]
fn are_finite<T: Float>(values: &[T]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}

#[inline(always)]
fn convert<O: Float>(values: &[f64], out: &mut [O]) {
    for (out, &value) in out.iter_mut().zip(values) {
        *out = O::of(value);
    }
}

#[inline(always)]
fn convert_scaled<O: Float>(values: &[f64], scales: &[f64], out: &mut [O]) {
    for (out, row) in out.chunks_exact_mut(scales.len()).zip(values.chunks_exact(scales.len())) {
        for ((out, value), scale) in out.iter_mut().zip(row).zip(scales) {
            *out = O::of(value * scale);
        }
    }
}
