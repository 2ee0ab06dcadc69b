//! Metrics: the distance between two rows.
//!
//! Searches compare *reduced* distances, as scikit-learn's trees do. A reduced distance orders
//! pairs as the distance does, but is cheaper or safer to compute: the squared Euclidean distance,
//! for example. Only the distances that are returned are converted.

use std::f64::consts::PI;

use super::boolean::BooleanMetric;
use crate::data::typed;
use crate::error::{check_finite, require, require_size};
use crate::simd::{Simd, vector, vectorized};
use crate::{Context, Data, Error, Float, Result};

/// Below this order, a Minkowski distance can overflow however small the differences are, because
/// it grows as the number of features to the power 1/p. Its reduced form then takes the mean of the
/// powers in place of their sum.
const SMALL_ORDER: f64 = 0.1;

/// Whole orders up to this magnitude take their powers by multiplication, which is faster than
/// `powf` but gathers rounding error as the order grows. The value is a heuristic.
const MAX_INTEGER_ORDER: f64 = 64.0;

/// A generous allowance for the few roundings in converting a distance to its reduced form and
/// back.
const ROUND_TRIP_ERROR: f64 = 16.0 * f64::EPSILON;

/// A distance between two rows, a and b. For the Mahalanobis and correlation distances, see
/// [`RowMap`](crate::RowMap).
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Metric {
    /// The square root of the sum of squared differences.
    #[default]
    Euclidean,
    /// The sum of squared differences.
    SquaredEuclidean,
    /// The sum of absolute differences.
    Manhattan,
    /// The largest absolute difference.
    Chebyshev,
    /// (Σ |a - b|^p)^(1/p), for any order p but 0. [`Metric::minkowski`] chooses a faster variant
    /// where there is one.
    Minkowski(f64),
    /// One minus the cosine of the angle between the rows, or 1 if either is all zeros.
    Cosine,
    /// The fraction of the features that differ.
    Hamming,
    /// The angle between two points on a sphere, each a latitude and a longitude in radians.
    Haversine,
    /// Σ |a - b| / (|a| + |b|), over the features that are not zero in both rows.
    Canberra,
    /// Σ |a - b| / Σ |a + b|. It is 0 between rows of zeros, and infinite between opposite rows.
    BrayCurtis,
    /// Σ |a - b| / Σ (|a| + |b|), which is the Bray-Curtis distance unless some values are negative.
    Sorensen,
    /// The Euclidean distance over the features that are NaN in neither row, scaled up to the full
    /// number of features. It is infinite if there are none.
    NanEuclidean,
    /// A distance between the rows read as truth values, where any value but zero is true.
    Boolean(BooleanMetric),
}

/// A metric, with an optional weight w on each feature: (Σ w |a - b|^p)^(1/p).
///
/// A plain [`Metric`] converts to one with `into()`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WeightedMetric<'a> {
    /// It must be [`Metric::Minkowski`] if there are weights.
    pub metric: Metric,
    /// One for each feature, and not negative. At infinite p, they only say which features count.
    pub weights: Option<&'a [f64]>,
}

impl From<Metric> for WeightedMetric<'_> {
    fn from(metric: Metric) -> Self {
        Self { metric, weights: None }
    }
}

impl WeightedMetric<'_> {
    /// Fails unless this is a distance, of positive order, that can measure the rows of `x`.
    pub(crate) fn check(self, x: Data, ctx: Context) -> Result<()> {
        // A table of zeros passes both checks of its values, and each would read it to the end.
        x.check_size()?;
        if !typed!(x, rows => are_zeros(rows.values(0..x.n_rows()))) {
            self.metric.check_values(x, ctx)?;
            x.check_underflow()?;
        }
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
        require_size("the length of the weights w", weights.len(), x.n_cols())?;
        check_finite("w", weights)?;
        for &weight in weights {
            require(weight >= 0.0, "each of the weights w", "at least 0", weight)?;
        }
        Ok(())
    }
}

/// Whether all `values` are zero. It stops at the first block that has any other.
fn are_zeros<T: Float>(values: &[T]) -> bool {
    const BLOCK_VALUES: usize = 1024;
    #[inline(always)]
    fn kernel<T: Float>(block: &[T]) -> bool {
        block.iter().fold(true, |all, value| all & value.is_zero())
    }
    values.chunks(BLOCK_VALUES).all(|block| vectorized!(_simd => kernel(block)))
}

/// How two rows differ in one feature.
#[derive(Clone, Copy)]
pub(super) struct Difference {
    pub magnitude: f64,
    /// The weight of the feature.
    pub weight: f64,
}

impl Difference {
    /// A signed `difference` in `feature`, whose weight is 1 if there are no `weights`.
    #[inline(always)]
    pub fn new(difference: f64, feature: usize, weights: Option<&[f64]>) -> Self {
        let weight = weights.map_or(1.0, |weights| weights[feature]);
        Self { magnitude: difference.abs(), weight }
    }
}

impl Metric {
    /// The Minkowski distance of order `p`. At minus infinity, it is the smallest absolute
    /// difference.
    pub fn minkowski(p: f64) -> Self {
        match p {
            1.0 => Self::Manhattan,
            2.0 => Self::Euclidean,
            f64::INFINITY => Self::Chebyshev,
            _ => Self::Minkowski(p),
        }
    }

    /// Fails unless every value of `x` is finite, or is a NaN that this metric takes as missing.
    pub(crate) fn check_values(self, x: Data, ctx: Context) -> Result<()> {
        match self {
            Self::NanEuclidean => x.check_allowing_nan(ctx),
            _ => x.check_finite("X", ctx),
        }
    }

    /// Whether some pairs are infinitely far apart by definition, and not by overflow.
    pub(crate) fn can_be_infinite(self) -> bool {
        matches!(self, Self::BrayCurtis | Self::NanEuclidean)
    }

    /// Whether the distance to the nearest point of a box bounds the distances to its rows, as a
    /// KD-tree needs.
    pub(super) fn is_bounded_by_boxes(self) -> bool {
        match self {
            Self::Euclidean | Self::SquaredEuclidean | Self::Haversine => true,
            Self::Manhattan | Self::Chebyshev | Self::Minkowski(_) => true,
            Self::Cosine | Self::Hamming | Self::Boolean(_) => false,
            Self::Canberra | Self::BrayCurtis | Self::Sorensen | Self::NanEuclidean => false,
        }
    }

    /// Whether the reduced distance is a multiple of the sum of squared differences between
    /// [points](super::points).
    pub(crate) fn is_sum_of_squares(self) -> bool {
        matches!(self, Self::Euclidean | Self::SquaredEuclidean | Self::Cosine | Self::Haversine)
    }

    /// The reduced distance between two [points](super::points). Under the cosine, neither may be
    /// all zeros.
    #[inline(always)]
    pub(crate) fn reduced_distance<S: Simd>(self, simd: S, a: &[f64], b: &[f64]) -> f64 {
        match self {
            Self::Cosine => 0.5 * vector::squared_distance(simd, a, b),
            _ if self.is_sum_of_squares() => vector::squared_distance(simd, a, b),
            _ => {
                let differences = a.iter().zip(b).map(|(a, b)| Difference::new(a - b, 0, None));
                self.reduce_differences(differences, a.len())
            }
        }
    }

    /// The reduced distance between two points of `n_features`, from their `differences`. Those
    /// that are zero may be left out, unless the order p is negative. The metric must be a function
    /// of the differences.
    ///
    /// | metric | reduced distance |
    /// | --- | --- |
    /// | Euclidean | the sum of squares |
    /// | Minkowski, of small or negative order | with the mean of the powers for their sum |
    /// | Hamming | the number of features that differ |
    /// | haversine | the squared chord |
    /// | any other | the distance itself |
    #[inline(always)]
    pub(super) fn reduce_differences(
        self,
        differences: impl Iterator<Item = Difference> + Clone,
        n_features: usize,
    ) -> f64 {
        let magnitudes = differences.clone().map(|difference| difference.magnitude);
        match self {
            Self::Manhattan => magnitudes.sum(),
            Self::Chebyshev => magnitudes.fold(0.0, f64::max),
            Self::Hamming => magnitudes.filter(|&magnitude| magnitude != 0.0).count() as f64,
            Self::Minkowski(p) => {
                reduced_minkowski(differences, p, minkowski_divisor(p, n_features))
            }
            Self::Cosine => 0.5 * magnitudes.map(|magnitude| magnitude * magnitude).sum::<f64>(),
            Self::Euclidean | Self::SquaredEuclidean | Self::Haversine => {
                magnitudes.map(|magnitude| magnitude * magnitude).sum()
            }
            Self::Canberra
            | Self::BrayCurtis
            | Self::Sorensen
            | Self::NanEuclidean
            | Self::Boolean(_) => {
                unreachable!("pairwise tables compute this metric from the values themselves")
            }
        }
    }

    /// The distance between rows of `n_features`, from its reduced form.
    #[inline(always)]
    pub(crate) fn distance_from_reduced(self, reduced: f64, n_features: usize) -> f64 {
        match self {
            Self::Euclidean => reduced.sqrt(),
            Self::Minkowski(p) if p < SMALL_ORDER && reduced > 0.0 => {
                reduced * minkowski_divisor(p, n_features).powf(p.recip())
            }
            Self::Hamming => reduced / n_features as f64,
            Self::Haversine => 2.0 * (reduced.sqrt() / 2.0).min(1.0).asin(),
            _ => reduced,
        }
    }

    /// An upper bound on the reduced distance of any pair that is within `distance`.
    #[inline(always)]
    pub(crate) fn reduced_limit(self, distance: f64, n_features: usize) -> f64 {
        let reduced = match self {
            Self::Euclidean => distance * distance,
            Self::Minkowski(p) if p < SMALL_ORDER && distance.is_finite() => {
                distance / minkowski_divisor(p, n_features).powf(p.recip())
            }
            Self::Hamming => distance * n_features as f64,
            Self::Haversine => (2.0 * (distance.min(PI) / 2.0).sin()).powi(2),
            _ => return distance,
        };
        reduced * (1.0 + ROUND_TRIP_ERROR)
    }

    /// The largest reduced distance of a pair that is within `distance`, by bisection. Past the
    /// greatest haversine distance it goes on growing, so that it keeps any distances in order.
    pub(crate) fn largest_reduced_within(self, distance: f64, n_features: usize) -> f64 {
        if self == Self::Haversine && distance >= PI {
            return self.reduced_limit(PI, n_features) * (distance / PI);
        }
        // Floats that are not negative order as their bits do.
        let mut within = 0;
        let mut beyond = f64::INFINITY.to_bits();
        while beyond - within > 1 {
            let middle = within.midpoint(beyond);
            if self.distance_from_reduced(f64::from_bits(middle), n_features) <= distance {
                within = middle;
            } else {
                beyond = middle;
            }
        }
        f64::from_bits(within)
    }

    /// Whether the norm behind [`Metric::squared_norm`] obeys the triangle inequality.
    pub(crate) fn has_triangle_inequality(self) -> bool {
        !matches!(self, Self::Minkowski(p) if p < 1.0)
    }

    /// The squared norm of the difference between two points, up to a constant factor, from their
    /// reduced distance. Under the cosine and the haversine, it is that of the chord.
    #[inline(always)]
    pub(crate) fn squared_norm(self, reduced: f64) -> f64 {
        if self.is_sum_of_squares() { reduced } else { reduced * reduced }
    }
}

/// What the sum of powers is divided by in a reduced Minkowski distance of order `p`.
pub(crate) fn minkowski_divisor(p: f64, n_features: usize) -> f64 {
    if p < SMALL_ORDER { n_features as f64 } else { 1.0 }
}

/// (Σ weight × magnitude^p / divisor)^(1/p).
fn reduced_minkowski(
    differences: impl Iterator<Item = Difference> + Clone,
    p: f64,
    divisor: f64,
) -> f64 {
    let differences = differences.filter(|difference| difference.weight > 0.0);

    // An empty sum is -0, which `abs` turns into 0.
    if p == 1.0 {
        return differences.map(|d| d.weight * d.magnitude).sum::<f64>().abs();
    }
    if p == 2.0 {
        let squares = differences.map(|d| d.weight * (d.magnitude * d.magnitude));
        return squares.sum::<f64>().abs().sqrt();
    }

    // Dividing by the difference that dominates the sum keeps every power within [0, 1].
    let magnitudes = differences.clone().map(|difference| difference.magnitude);
    let dominant = magnitudes.reduce(if p > 0.0 { f64::max } else { f64::min }).unwrap_or(0.0);
    if dominant == 0.0 || dominant.is_infinite() || p.is_infinite() {
        return dominant;
    }

    let is_integer = p.fract() == 0.0 && p.abs() <= MAX_INTEGER_ORDER;
    let power = |ratio: f64| if is_integer { ratio.powi(p as i32) } else { ratio.powf(p) };
    let sum: f64 = differences.map(|d| d.weight * power(d.magnitude / dominant)).sum();
    dominant * (sum / divisor).powf(p.recip())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    fn minkowski(p: f64, differences: &[f64], weights: Option<&[f64]>) -> f64 {
        let metric = Metric::Minkowski(p);
        let n_features = differences.len();
        let differences = (0..n_features).map(|j| Difference::new(differences[j], j, weights));
        metric.distance_from_reduced(metric.reduce_differences(differences, n_features), n_features)
    }

    #[test]
    fn weighted_minkowski_distances_match_the_formula() {
        let differences = [0.5, -3.0, 100.0, 2.0_f64];
        let weights = [2.0, 0.25, 0.0, 1.0];
        for p in [-2.0, 0.05, 0.5, 1.0, 2.0, 3.0, 4.5] {
            let terms = differences.iter().zip(weights).map(|(d, w)| w * d.abs().powf(p));
            let expected = terms.sum::<f64>().powf(p.recip());
            let found = minkowski(p, &differences, Some(&weights));
            assert!((found / expected - 1.0).abs() < 1e-12, "p = {p}");
        }
        assert_eq!(minkowski(f64::INFINITY, &differences, Some(&weights)), 3.0);
        assert_eq!(minkowski(f64::NEG_INFINITY, &differences, Some(&weights)), 0.5);
    }

    #[test]
    fn a_high_order_neither_overflows_nor_underflows() {
        assert_eq!(minkowski(500.0, &[1e200, 1e199], None), 1e200);
        assert_eq!(minkowski(500.0, &[1e-200, 1e-201], None), 1e-200);
    }

    #[test]
    fn the_reduced_limit_covers_the_round_trip() {
        let mut rng = Rng::new(0);
        let metrics =
            [Metric::Euclidean, Metric::Minkowski(0.05), Metric::Hamming, Metric::Haversine];
        for metric in metrics {
            for _ in 0..200 {
                let reduced = 4.0 * rng.uniform();
                let limit = metric.reduced_limit(metric.distance_from_reduced(reduced, 7), 7);
                assert!(reduced <= limit && limit < reduced * (1.0 + 1e-13), "{metric:?}");
            }
        }
    }
}
