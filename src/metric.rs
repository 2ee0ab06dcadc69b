//! Distances between two rows.

use crate::Result;
use crate::error::require;
use crate::simd::{Simd, vector};

/// A distance between rows.
///
/// Searches compare *reduced* distances, which order pairs as the distance does but are cheaper
/// or safer to compute.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Metric {
    /// The square root of the sum of squared differences. Reduced: the sum.
    #[default]
    Euclidean,
    /// The sum of absolute differences.
    Manhattan,
    /// The greatest absolute difference.
    Chebyshev,
    /// (Σ |a - b|^p)^(1/p), for any p but 0; [`Metric::minkowski`] picks a faster variant where
    /// one fits. Reduced: the power mean of the differences, which no p can overflow.
    Minkowski(f64),
    /// One less the cosine of the angle between the rows.
    Cosine,
}

impl Metric {
    /// The Minkowski distance of order `p`. At minus infinity it is the least absolute difference.
    pub fn minkowski(p: f64) -> Self {
        match p {
            1.0 => Self::Manhattan,
            2.0 => Self::Euclidean,
            f64::INFINITY => Self::Chebyshev,
            _ => Self::Minkowski(p),
        }
    }

    pub(crate) fn check(self) -> Result<()> {
        match self {
            Self::Minkowski(p) => require(p != 0.0 && !p.is_nan(), "p", "a non-zero number", p),
            _ => Ok(()),
        }
    }

    /// The reduced distance between two rows; for the cosine, rows of unit length.
    #[inline(always)]
    pub(crate) fn reduced<S: Simd>(self, simd: S, a: &[f64], b: &[f64]) -> f64 {
        let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
        match self {
            Self::Euclidean => vector::squared_distance(simd, a, b),
            Self::Cosine => 0.5 * vector::squared_distance(simd, a, b),
            Self::Manhattan => gaps.sum(),
            Self::Chebyshev => gaps.fold(0.0, f64::max),
            Self::Minkowski(p) => power_mean(a, b, p),
        }
    }

    /// The distance between rows of `n_cols` features, from its reduced form.
    #[inline(always)]
    pub(crate) fn distance(self, reduced: f64, n_cols: usize) -> f64 {
        match self {
            Self::Euclidean => reduced.sqrt(),
            Self::Minkowski(p) if reduced > 0.0 => reduced * (n_cols as f64).powf(p.recip()),
            _ => reduced,
        }
    }

    /// Whether [`Metric::squared_length`] is the square of a length that obeys the triangle
    /// inequality.
    pub(crate) fn has_triangle_inequality(self) -> bool {
        !matches!(self, Self::Minkowski(p) if p < 1.0)
    }

    /// The squared distance, up to a constant factor; for the cosine, that between unit vectors.
    #[inline(always)]
    pub(crate) fn squared_length(self, reduced: f64) -> f64 {
        match self {
            Self::Euclidean | Self::Cosine => reduced,
            _ => reduced * reduced,
        }
    }
}

/// The power mean of order `p` of the absolute differences between two rows.
///
/// The differences are divided by the one that dominates, so every power lies in [0, 1].
pub(crate) fn power_mean(a: &[f64], b: &[f64], p: f64) -> f64 {
    let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    let lead = gaps.clone().reduce(if p > 0.0 { f64::max } else { f64::min }).unwrap_or(0.0);
    if lead == 0.0 || lead.is_infinite() || p.is_infinite() {
        return lead;
    }
    let sum: f64 = if p.fract() == 0.0 && p.abs() <= 64.0 {
        gaps.map(|gap| (gap / lead).powi(p as i32)).sum()
    } else {
        gaps.map(|gap| (gap / lead).powf(p)).sum()
    };
    lead * (sum / a.len() as f64).powf(p.recip())
}
