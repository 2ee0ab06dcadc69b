//! Distances between two rows.

use crate::error::{finite_vector, require, same_size};
use crate::simd::{Simd, vector};
use crate::{Data, Error, Result};

/// Below this order, a Minkowski distance can overflow however small the differences are.
const SMALL_ORDER: f64 = 0.1;

/// A distance between rows.
///
/// Searches compare *reduced* distances, which order pairs as the distance does but are cheaper
/// or safer to compute.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Metric {
    /// The square root of the sum of squared differences. Reduced: the sum.
    #[default]
    Euclidean,
    /// The sum of squared differences.
    SquaredEuclidean,
    /// The sum of absolute differences.
    Manhattan,
    /// The greatest absolute difference.
    Chebyshev,
    /// (Σ |a - b|^p)^(1/p), for any p but 0; [`Metric::minkowski`] picks a faster variant where
    /// one fits. Reduced, for small and negative p: with the mean in place of the sum.
    Minkowski(f64),
    /// One less the cosine of the angle between the rows; 1 if either is all zeros.
    Cosine,
    /// The share of features that differ. Reduced: their number.
    Hamming,
    /// The angle between two places on a sphere, each a latitude and a longitude in radians.
    /// Reduced: the squared chord.
    Haversine,
}

/// A metric, perhaps with a weight on each feature: (Σ w |a - b|^p)^(1/p).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measure<'a> {
    /// [`Metric::Minkowski`] if there are weights.
    pub metric: Metric,
    /// Not negative. At infinite p, they only say which features count.
    pub weights: Option<&'a [f64]>,
}

impl From<Metric> for Measure<'_> {
    fn from(metric: Metric) -> Self {
        Self { metric, weights: None }
    }
}

impl Measure<'_> {
    /// Fails unless this is a distance, of positive order, between rows like those of `x`.
    pub(crate) fn check(self, x: Data) -> Result<()> {
        match self.metric {
            Metric::Minkowski(p) => require(p > 0.0, "p", "above 0", p)?,
            Metric::Haversine if x.n_cols() != 2 => {
                return Err(Error::Input("Haversine distance only valid in 2 dimensions.".into()));
            }
            metric => {
                let name = "a metric with weights";
                require(self.weights.is_none(), name, "Minkowski", format!("{metric:?}"))?;
            }
        }
        let Some(weights) = self.weights else { return Ok(()) };
        same_size("the length of the weights w", weights.len(), x.n_cols())?;
        finite_vector("w", weights)?;
        weights
            .iter()
            .try_for_each(|&w| require(w >= 0.0, "each of the weights w", "at least 0", w))
    }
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

    /// Whether the reduced distance is a multiple of the sum of squared differences, between
    /// rows as `pairwise::read` gives them.
    pub(crate) fn sums_squares(self) -> bool {
        matches!(self, Self::Euclidean | Self::SquaredEuclidean | Self::Cosine | Self::Haversine)
    }

    /// The reduced distance between two rows as `pairwise::read` gives
    /// them, neither of zeros if this is the cosine.
    #[inline(always)]
    pub(crate) fn reduced<S: Simd>(self, simd: S, a: &[f64], b: &[f64]) -> f64 {
        match self {
            Self::Cosine => 0.5 * vector::squared_distance(simd, a, b),
            _ if self.sums_squares() => vector::squared_distance(simd, a, b),
            _ => self.reduce_gaps(a.iter().zip(b).map(|(a, b)| ((a - b).abs(), 1.0)), a.len()),
        }
    }

    /// The reduced distance from absolute differences, each with its weight. Those that are zero
    /// may be left out, unless p is negative.
    #[inline(always)]
    pub(crate) fn reduce_gaps(
        self,
        gaps: impl Iterator<Item = (f64, f64)> + Clone,
        n_cols: usize,
    ) -> f64 {
        let sizes = gaps.clone().map(|(gap, _)| gap);
        match self {
            Self::Manhattan => sizes.sum(),
            Self::Chebyshev => sizes.fold(0.0, f64::max),
            Self::Hamming => sizes.filter(|&gap| gap != 0.0).count() as f64,
            Self::Minkowski(p) => minkowski(gaps, p, divisor(p, n_cols)),
            Self::Cosine => 0.5 * sizes.map(|gap| gap * gap).sum::<f64>(),
            Self::Euclidean | Self::SquaredEuclidean | Self::Haversine => {
                sizes.map(|gap| gap * gap).sum()
            }
        }
    }

    /// The distance between rows of `n_cols` features, from its reduced form.
    #[inline(always)]
    pub(crate) fn distance(self, reduced: f64, n_cols: usize) -> f64 {
        match self {
            Self::Euclidean => reduced.sqrt(),
            Self::Minkowski(p) if p < SMALL_ORDER && reduced > 0.0 => {
                reduced * divisor(p, n_cols).powf(p.recip())
            }
            Self::Hamming => reduced / n_cols as f64,
            Self::Haversine => 2.0 * (reduced.sqrt() / 2.0).min(1.0).asin(),
            _ => reduced,
        }
    }

    /// A reduced distance that no pair within `distance` exceeds.
    #[inline(always)]
    pub(crate) fn reduced_limit(self, distance: f64, n_cols: usize) -> f64 {
        let inverse = match self {
            Self::Euclidean => distance * distance,
            Self::Minkowski(p) if p < SMALL_ORDER && distance.is_finite() => {
                distance / divisor(p, n_cols).powf(p.recip())
            }
            Self::Hamming => distance * n_cols as f64,
            Self::Haversine => (2.0 * (distance.min(std::f64::consts::PI) / 2.0).sin()).powi(2),
            _ => return distance,
        };
        inverse * (1.0 + 16.0 * f64::EPSILON)
    }

    /// Whether [`Metric::squared_length`] is the square of a length that obeys the triangle
    /// inequality.
    pub(crate) fn has_triangle_inequality(self) -> bool {
        !matches!(self, Self::Minkowski(p) if p < 1.0)
    }

    /// The squared distance, up to a constant factor; on a sphere, that of the chord.
    #[inline(always)]
    pub(crate) fn squared_length(self, reduced: f64) -> f64 {
        if self.sums_squares() { reduced } else { reduced * reduced }
    }
}

/// What the sum of powers is divided by in a reduced Minkowski distance.
pub(crate) fn divisor(p: f64, n_cols: usize) -> f64 {
    if p < SMALL_ORDER { n_cols as f64 } else { 1.0 }
}

/// (Σ weight gap^p / divisor)^(1/p).
fn minkowski(gaps: impl Iterator<Item = (f64, f64)> + Clone, p: f64, divisor: f64) -> f64 {
    let gaps = gaps.filter(|&(_, weight)| weight > 0.0);
    if p == 1.0 || p == 2.0 {
        let sum =
            gaps.map(|(gap, weight)| weight * if p == 1.0 { gap } else { gap * gap }).sum::<f64>();
        return if p == 1.0 { sum.abs() } else { sum.abs().sqrt() };
    }
    // Dividing by the gap that dominates keeps every power within [0, 1].
    let sizes = gaps.clone().map(|(gap, _)| gap);
    let lead = sizes.reduce(if p > 0.0 { f64::max } else { f64::min }).unwrap_or(0.0);
    if lead == 0.0 || lead.is_infinite() || p.is_infinite() {
        return lead;
    }
    let is_whole = p.fract() == 0.0 && p.abs() <= 64.0;
    let power = |ratio: f64| if is_whole { ratio.powi(p as i32) } else { ratio.powf(p) };
    let sum: f64 = gaps.map(|(gap, weight)| weight * power(gap / lead)).sum();
    lead * (sum / divisor).powf(p.recip())
}
