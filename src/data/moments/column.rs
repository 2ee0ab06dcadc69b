//! The moments of one column, and the rule of Chan, Golub and LeVeque (1983) that merges them.

use bytemuck::{Pod, Zeroable};

use crate::float::two_sum;
use crate::simd::vectorized;

/// The coefficients that merge the moments of a second set of rows into those of a first.
///
/// With δ for the second mean less the first, the mean grows by `fraction` × δ. The squared
/// deviations are those of both sets, plus `cross_weight` × δ².
pub(crate) struct Pooling {
    /// w₂ / (w₁ + w₂), for sets of weights w₁ and w₂.
    pub fraction: f64,
    /// w₁ w₂ / (w₁ + w₂).
    pub cross_weight: f64,
}

impl Pooling {
    #[inline(always)]
    pub fn new(first_weight: f64, second_weight: f64) -> Self {
        let fraction =
            if second_weight > 0.0 { second_weight / (first_weight + second_weight) } else { 0.0 };
        Self { fraction, cross_weight: first_weight * fraction }
    }
}

/// The first two moments of some weighted values. The default is those of no values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ColumnMoments {
    /// The total weight of the values.
    pub weight: f64,
    pub mean: f64,
    /// What rounding took from the mean. With a large offset, the means of two sets may differ
    /// only here, and the variance of a nearly constant column depends on that difference.
    pub mean_error: f64,
    /// The weighted sum of squared differences from the mean: `weight` times the variance.
    pub squared_deviations: f64,
}

impl ColumnMoments {
    /// The variance, with the total weight as the divisor. It is zero if there are no values.
    #[inline(always)]
    pub fn variance(self) -> f64 {
        if self.weight > 0.0 { self.squared_deviations / self.weight } else { 0.0 }
    }

    /// The moments of the values of both. It has no branches, so that loops of it are vectorised.
    #[inline(always)]
    pub fn merged(self, other: Self) -> Self {
        // A step from the heavier mean is the shorter one, and so is rounded less.
        let heavy = Self::select(other.weight > self.weight, other, self);
        let light = Self::select(other.weight > self.weight, self, other);
        let pooling = Pooling::new(heavy.weight, light.weight);
        let delta = (light.mean - heavy.mean) + (light.mean_error - heavy.mean_error);
        let (mean, mean_error) = two_sum(heavy.mean, heavy.mean_error + pooling.fraction * delta);
        let within = heavy.squared_deviations + light.squared_deviations;
        let squared_deviations = within + pooling.cross_weight * delta * delta;
        let both =
            Self { weight: heavy.weight + light.weight, mean, mean_error, squared_deviations };
        Self::select(light.weight == 0.0, heavy, both)
    }

    /// Merges the moments of each column of `other` rows into the `total`.
    pub fn merge_all(total: &mut [Self], other: &[Self]) {
        #[inline(always)]
        fn kernel(total: &mut [ColumnMoments], other: &[ColumnMoments]) {
            for (total, &other) in total.iter_mut().zip(other) {
                *total = total.merged(other);
            }
        }
        vectorized!(_simd => kernel(total, other));
    }

    /// Chooses field by field, where a choice between whole values would be one of addresses.
    #[inline(always)]
    pub fn select(takes_first: bool, first: Self, second: Self) -> Self {
        let choose = |first: f64, second: f64| if takes_first { first } else { second };
        Self {
            weight: choose(first.weight, second.weight),
            mean: choose(first.mean, second.mean),
            mean_error: choose(first.mean_error, second.mean_error),
            squared_deviations: choose(first.squared_deviations, second.squared_deviations),
        }
    }
}
