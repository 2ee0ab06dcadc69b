//! The moments of a column, in a unit in which the squares of its values do not vanish.
//!
//! A standard deviation of 1e-200 is an ordinary `f64`, but its square is zero. So a column of tiny
//! values is multiplied by a power of two, which is exact, before its moments are taken.

use bytemuck::{Pod, Zeroable};

use crate::Float;
use crate::data::ColumnMoments;

/// A value below this is tiny. The square of one rounding of a larger value is still normal.
const TINY: f64 = 1e-130;

/// 2⁶⁰⁰, which brings the squares of all tiny values, subnormal ones too, into the normal range.
pub(super) const MAGNIFICATION: f64 = f64::from_bits((1023 + 600) << 52);

/// Whether any of the values is tiny and not zero. It has no early exit, so that it is vectorised.
#[inline(always)]
pub(super) fn has_tiny<T: Float>(values: &[T]) -> bool {
    let magnitudes = values.iter().map(|value| value.f64().abs());
    magnitudes.fold(false, |any, magnitude| any | ((magnitude < TINY) & (magnitude > 0.0)))
}

/// The `moments` of a column after its values were multiplied by a `factor`, which is 1 or
/// [`MAGNIFICATION`].
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Spread {
    pub moments: ColumnMoments,
    pub factor: f64,
}

impl Spread {
    #[inline(always)]
    pub fn plain(moments: ColumnMoments) -> Self {
        Self { moments, factor: 1.0 }
    }

    /// What undoes the factor. It takes no division, which would be slow for wide tables.
    #[inline(always)]
    pub fn unit(self) -> f64 {
        if self.factor == 1.0 { 1.0 } else { 1.0 / MAGNIFICATION }
    }

    /// Whether the mean and the standard deviation are both tiny, or there are no values.
    #[inline(always)]
    pub fn is_tiny(self) -> bool {
        let ColumnMoments { weight, mean, squared_deviations, .. } = self.moments;
        let limit = TINY * self.factor;
        mean.abs() <= limit && squared_deviations <= weight * limit * limit
    }

    /// The spread of the values of both. Beside larger values, tiny ones lose nothing that counts.
    #[inline(always)]
    pub fn merged(self, other: Self) -> Self {
        if self.factor == 1.0 && other.factor == 1.0 {
            return Self::plain(self.moments.merged(other.moments));
        }
        let is_tiny = self.is_tiny() && other.is_tiny();
        let factor = if is_tiny { self.factor.max(other.factor) } else { 1.0 };
        Self { moments: self.moments_at(factor).merged(other.moments_at(factor)), factor }
    }

    /// The moments of the values times another factor.
    #[inline(always)]
    fn moments_at(self, factor: f64) -> ColumnMoments {
        let ratio = factor * self.unit();
        ColumnMoments {
            weight: self.moments.weight,
            mean: self.moments.mean * ratio,
            mean_error: self.moments.mean_error * ratio,
            squared_deviations: self.moments.squared_deviations * ratio * ratio,
        }
    }
}
