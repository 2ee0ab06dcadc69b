//! The metrics that are no function of the differences alone: Canberra, Bray-Curtis, Sørensen, and
//! the Euclidean distance with missing values (Dixon, 1979).
//!
//! Each adds up two terms over the features, and makes the distance from the two sums. No box or
//! dot product bounds them, so every pair is computed, at O(d), or at the number of nonzeros for
//! very sparse rows. A feature that is zero in both rows adds nothing, and the features are added
//! in order, so dense and sparse rows give the same bits.

use super::points::for_each_stored_column;
use crate::data::Row;
use crate::simd::vectorized;
use crate::{MatrixView, Metric};

/// The references whose sums are kept at once, in the first-level cache. A heuristic.
const GROUP_SIZE: usize = 64;

/// One of those metrics.
#[derive(Clone, Copy)]
pub(super) enum Termwise {
    Canberra,
    BrayCurtis,
    Sorensen,
    NanEuclidean,
}

impl Termwise {
    pub fn of(metric: Metric) -> Option<Self> {
        match metric {
            Metric::Canberra => Some(Self::Canberra),
            Metric::BrayCurtis => Some(Self::BrayCurtis),
            Metric::Sorensen => Some(Self::Sorensen),
            Metric::NanEuclidean => Some(Self::NanEuclidean),
            _ => None,
        }
    }

    /// The distance between two rows of `n_features`, from the entries that either stores.
    pub fn distance(self, a: Row<f64>, b: Row<f64>, n_features: usize) -> f64 {
        let mut sums = [0.0; 2];
        for_each_stored_column(a, b, |_, a, b| {
            let terms = self.terms(a, b);
            sums = [sums[0] + terms[0], sums[1] + terms[1]];
        });
        self.distance_from_sums(sums, n_features)
    }

    /// Writes the distances from a dense `query` to the references, which are the columns of
    /// `by_feature`.
    pub fn fill_row(self, query: &[f64], by_feature: MatrixView<f64>, out: &mut [f64]) {
        // Each arm is compiled with its metric known, so that the loop over references vectorises.
        vectorized!(_simd => match self {
            Self::Canberra => Self::Canberra.fill_groups(query, by_feature, out),
            Self::BrayCurtis => Self::BrayCurtis.fill_groups(query, by_feature, out),
            Self::Sorensen => Self::Sorensen.fill_groups(query, by_feature, out),
            Self::NanEuclidean => Self::NanEuclidean.fill_groups(query, by_feature, out),
        });
    }

    #[inline(always)]
    fn fill_groups(self, query: &[f64], by_feature: MatrixView<f64>, out: &mut [f64]) {
        for (group, out) in out.chunks_mut(GROUP_SIZE).enumerate() {
            let mut firsts = [0.0; GROUP_SIZE];
            let mut seconds = [0.0; GROUP_SIZE];
            for (&a, feature) in query.iter().zip(by_feature.rows()) {
                let references = &feature[group * GROUP_SIZE..];
                for ((first, second), &b) in firsts.iter_mut().zip(&mut seconds).zip(references) {
                    let terms = self.terms(a, b);
                    *first += terms[0];
                    *second += terms[1];
                }
            }
            for ((out, &first), &second) in out.iter_mut().zip(&firsts).zip(&seconds) {
                *out = self.distance_from_sums([first, second], query.len());
            }
        }
    }

    /// What a feature with the values `a` and `b` adds to the two sums.
    #[inline(always)]
    fn terms(self, a: f64, b: f64) -> [f64; 2] {
        let difference = (a - b).abs();
        match self {
            Self::Canberra => [ratio(difference, a.abs() + b.abs()), 0.0],
            Self::BrayCurtis => [difference, (a + b).abs()],
            Self::Sorensen => [difference, a.abs() + b.abs()],
            Self::NanEuclidean if difference.is_nan() => [0.0, 1.0],
            Self::NanEuclidean => [difference * difference, 0.0],
        }
    }

    #[inline(always)]
    fn distance_from_sums(self, sums: [f64; 2], n_features: usize) -> f64 {
        match (self, sums) {
            (Self::Canberra, [ratios, _]) => ratios,
            (Self::BrayCurtis | Self::Sorensen, [differences, totals]) => {
                ratio(differences, totals)
            }
            (Self::NanEuclidean, [squares, n_missing]) => {
                let n_features = n_features as f64;
                let n_present = n_features - n_missing;
                let distance = (squares * (n_features / n_present)).sqrt();
                if n_present == 0.0 { f64::INFINITY } else { distance }
            }
        }
    }
}

/// The quotient, where 0 / 0 is 0.
#[inline(always)]
fn ratio(numerator: f64, denominator: f64) -> f64 {
    numerator / if numerator == 0.0 { 1.0 } else { denominator }
}
