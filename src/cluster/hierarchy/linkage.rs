//! The linkages: how far apart two clusters are, and how that changes when clusters merge.
//!
//! The methods compare *dissimilarities*. For Ward, centroid and median linkage that is the square
//! of the distance, on which their update formulas are linear. For the rest it is the distance.

use crate::error::require;
use crate::spatial::distances::Distances;
use crate::{Context, Error, Metric, Result};

/// The distance between two clusters, A and B.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Linkage {
    /// The smallest distance between a row of A and a row of B.
    Single,
    /// The largest distance between a row of A and a row of B.
    Complete,
    /// The mean distance between a row of A and a row of B (UPGMA).
    Average,
    /// If A was merged from two clusters, the mean of their distances to B (WPGMA).
    Weighted,
    /// The square root of twice the increase in the within-cluster sum of squares that merging A
    /// and B would cause.
    #[default]
    Ward,
    /// The distance between the means of A and B (UPGMC).
    Centroid,
    /// The distance between the centres of A and B, where the centre of a merged cluster is the
    /// midpoint of those of its two parts (WPGMC).
    Median,
}

/// What the Lance–Williams formula needs to know about a merge of clusters A and B.
#[derive(Clone, Copy)]
pub(super) struct MergedPair {
    pub size_a: f64,
    pub size_b: f64,
    /// The dissimilarity between A and B.
    pub dissimilarity: f64,
}

impl Linkage {
    /// Whether it is defined by points in Euclidean space, and so compares squared distances.
    pub(super) fn is_geometric(self) -> bool {
        matches!(self, Self::Ward | Self::Centroid | Self::Median)
    }

    /// Whether a merged cluster is never nearer to a third than both its parts were. Heights then
    /// never fall, and two clusters that are each other's nearest can be merged at any time.
    pub(super) fn is_reducible(self) -> bool {
        !matches!(self, Self::Centroid | Self::Median)
    }

    /// The height in the dendrogram of a merge at `dissimilarity`.
    pub(super) fn height(self, dissimilarity: f64) -> f64 {
        let dissimilarity = dissimilarity.max(0.0);
        if self.is_geometric() { dissimilarity.sqrt() } else { dissimilarity }
    }

    /// The weight of B in the centre of, or in the mean distance to, the union of A and B.
    pub(super) fn weight_of_b(self, size_a: f64, size_b: f64) -> f64 {
        match self {
            Self::Weighted | Self::Median => 0.5,
            _ => size_b / (size_a + size_b),
        }
    }

    /// [`Linkage::lance_williams`] for the linkages that are not geometric, which need nothing of
    /// the third cluster but its dissimilarities `to_a` and `to_b`.
    #[inline(always)]
    pub(super) fn combine(self, to_a: f64, to_b: f64, weight_of_b: f64) -> f64 {
        match self {
            Self::Single => to_a.min(to_b),
            Self::Complete => to_a.max(to_b),
            // In this form, the mean of two equal values is exact.
            _ => to_a + weight_of_b * (to_b - to_a),
        }
    }

    /// The dissimilarity between the union of A and B and a third cluster of `size_c`, from its
    /// dissimilarities `to_a` and `to_b` (Lance and Williams, 1967).
    #[inline(always)]
    pub(super) fn lance_williams(self, pair: MergedPair, to_a: f64, to_b: f64, size_c: f64) -> f64 {
        let MergedPair { size_a, size_b, dissimilarity } = pair;
        let weight = self.weight_of_b(size_a, size_b);
        match self {
            Self::Ward => {
                ((size_a + size_c) * to_a + (size_b + size_c) * to_b - size_c * dissimilarity)
                    / (size_a + size_b + size_c)
            }
            Self::Centroid | Self::Median => {
                self.combine(to_a, to_b, weight) - weight * (1.0 - weight) * dissimilarity
            }
            _ => self.combine(to_a, to_b, weight),
        }
    }

    /// Fails unless `distances` are valid, and can be clustered under this linkage.
    pub(super) fn check(self, distances: Distances, ctx: Context) -> Result<()> {
        distances.check(ctx)?;
        let n_rows = distances.n_rows();
        require(n_rows > 1, "the number of samples", "at least 2", n_rows)?;

        let Distances::Between(x, weighted) = distances else { return Ok(()) };
        let metric = weighted.metric;
        if self.is_geometric() && weighted != Metric::Euclidean.into() {
            return Err(Error::Input(format!(
                "{self:?} can only work with euclidean distances, not {metric:?}."
            )));
        }
        if metric == Metric::Cosine {
            let hint = "For the correlation, which centres the rows, that means a constant row.";
            x.check_no_zero_rows("X").map_err(|error| Error::Input(format!("{error} {hint}")))?;
        }
        Ok(())
    }
}
