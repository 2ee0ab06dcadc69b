//! Agglomerative clustering: merge the two closest clusters, until one is left.
//!
//! Done as written that is O(n³). Every method here gives a tree that the textbook loop could,
//! in which each merge is a minimum at its step. Where distances tie, which of those trees it is
//! depends on the data and its order alone.
//!
//! | linkage | from rows | from distances |
//! | --- | --- | --- |
//! | single | a minimum spanning tree, O(n d) memory | the matrix |
//! | Ward | centroids, O(n d) memory | the matrix |
//! | centroid, median | centroids, O(n d) memory | the matrix |
//! | complete, average, weighted | the matrix, 4 n² bytes | the matrix |
//!
//! Ward, centroid and median linkage also take the matrix where rows are so long that it is small
//! beside them. Time is O(n² d), or about O(n log n) where a KD-tree finds the neighbours.
//!
//! ```
//! use mlrs::cluster::{Distances, hierarchy};
//! use mlrs::{Context, MatrixView, Metric};
//!
//! let x = MatrixView::new(&[0.0, 1.0, 5.0], 3, 1)?;
//! let distances = Distances::Between(x.into(), Metric::Euclidean.into());
//! let tree = hierarchy::fit(distances, hierarchy::Linkage::Average, Context::default())?;
//! assert_eq!(tree.values(), [0.0, 1.0, 1.0, 2.0, 2.0, 3.0, 4.5, 3.0]);
//! assert_eq!(hierarchy::cut(tree.view(), 2)?, [0, 0, 1]);
//! # Ok::<(), mlrs::Error>(())
//! ```

mod centroids;
mod constrained;
mod dendrogram;
mod matrix;
mod merging;
mod spanning;

pub use dendrogram::{cut, cut_at_height};

use crate::error::require;
use crate::spatial::distances::Distances;
use crate::{Context, Data, Error, Matrix, Metric, Result, memory};
use centroids::Centroids;
use matrix::DistanceMatrix;

/// The distance between clusters A and B.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    /// The least distance between a row of each.
    Single,
    /// The greatest such distance.
    Complete,
    /// The mean of those distances (UPGMA).
    Average,
    /// For A merged from two, the mean of their distances to B (WPGMA).
    Weighted,
    /// The root of twice the growth in the sum of squares that merging them would bring.
    Ward,
    /// The distance between their means (UPGMC).
    Centroid,
    /// The distance between their centres, a merged centre being the midpoint of its two (WPGMC).
    Median,
}

impl Linkage {
    /// Whether it is defined by points in Euclidean space, and so works on squared distances.
    fn is_geometric(self) -> bool {
        matches!(self, Self::Ward | Self::Centroid | Self::Median)
    }

    /// Whether a merged cluster is never nearer to a third than both its parts were. Heights then
    /// never fall, and two clusters that are each other's nearest can be merged at any time.
    fn is_reducible(self) -> bool {
        !matches!(self, Self::Centroid | Self::Median)
    }

    /// The height of a merge, from the value that the methods compare.
    fn height(self, value: f64) -> f64 {
        let value = value.max(0.0);
        if self.is_geometric() { value.sqrt() } else { value }
    }

    /// The part that B has in the centre of, or the mean distance to, A and B merged.
    fn share(self, size_a: f64, size_b: f64) -> f64 {
        if matches!(self, Self::Weighted | Self::Median) { 0.5 } else { size_b / (size_a + size_b) }
    }

    /// For the linkages that are not geometric, [`Linkage::update`] with B's `share` known.
    #[inline(always)]
    fn blend(self, to_a: f64, to_b: f64, share: f64) -> f64 {
        match self {
            Self::Single => to_a.min(to_b),
            Self::Complete => to_a.max(to_b),
            // Written as a step from one to the other, the mean of equal distances is exact.
            _ => to_a + share * (to_b - to_a),
        }
    }

    /// The value between A and B merged and a third cluster, from theirs `to_a` and `to_b`, and
    /// that `between` them (Lance and Williams, 1967).
    #[inline(always)]
    fn update(self, to_a: f64, to_b: f64, between: f64, [size_a, size_b, third]: [f64; 3]) -> f64 {
        let share = self.share(size_a, size_b);
        match self {
            Self::Ward => {
                ((size_a + third) * to_a + (size_b + third) * to_b - third * between)
                    / (size_a + size_b + third)
            }
            Self::Centroid | Self::Median => {
                self.blend(to_a, to_b, share) - share * (1.0 - share) * between
            }
            _ => self.blend(to_a, to_b, share),
        }
    }

    fn check(self, distances: Distances, ctx: Context) -> Result<()> {
        distances.check(ctx)?;
        require(distances.n_rows() > 1, "the number of samples", "at least 2", distances.n_rows())?;
        match distances {
            Distances::Between(_, measure)
                if self.is_geometric() && measure != Metric::Euclidean.into() =>
            {
                Err(Error::Input(format!(
                    "{self:?} can only work with euclidean distances, not {:?}.",
                    measure.metric
                )))
            }
            Distances::Between(x, measure) if measure.metric == Metric::Cosine => {
                x.check_directions("X")
            }
            _ => Ok(()),
        }
    }
}

/// Whether rows are so long that a matrix is no larger than a few copies of them. It measures each pair
/// once, where centroids are measured again and again.
fn prefers_matrix(x: Data) -> bool {
    x.n_cols() >= 64 && x.n_rows() <= 8 * x.n_cols()
}

/// The whole tree, in SciPy's format: row `i` merges two clusters into number `n + i`, and holds
/// their numbers, the height and the new size. Clusters below `n` are rows.
///
/// Ward, centroid and median linkage take given distances to be Euclidean.
pub fn fit(distances: Distances, linkage: Linkage, ctx: Context) -> Result<Matrix<f64>> {
    linkage.check(distances, ctx)?;
    let merges = match distances {
        Distances::Between(x, measure) if linkage == Linkage::Single => {
            spanning::merges(x, measure, ctx)?
        }
        Distances::Between(x, _) if linkage.is_geometric() && !prefers_matrix(x) => {
            let (mut centroids, rows) = Centroids::new(x, linkage, ctx)?;
            let merges = merging::merge_all(&mut centroids, linkage, ctx)?;
            memory::collect(merges.into_iter().map(|merge| merge.renamed(&rows)))?
        }
        _ => {
            let mut matrix = DistanceMatrix::new(distances, linkage, ctx.part(0.5))?;
            let mut merges = matrix.merge_in_sweeps(ctx.part(0.5))?;
            let rest = ctx.part(0.5 * (1.0 - merges.len() as f64 / distances.n_rows() as f64));
            let chained = merging::merge_all(&mut matrix, linkage, rest)?;
            memory::extend(
                &mut merges,
                chained.into_iter().map(|merge| merge.renamed(matrix.rows())),
            )?;
            merges
        }
    };
    dendrogram::assemble(merges, linkage, linkage.is_reducible())
}

/// As [`fit`], but only clusters joined by one of `edges`, each a pair of rows, may merge. Also
/// returns the number of connected components. If there are several, every two of them are joined
/// at their closest rows.
///
/// Single, complete, average and weighted linkage then look only at distances along edges.
pub fn fit_constrained(
    distances: Distances,
    linkage: Linkage,
    edges: &[[u32; 2]],
    ctx: Context,
) -> Result<(Matrix<f64>, usize)> {
    linkage.check(distances, ctx)?;
    let (merges, n_components) = constrained::merges(distances, linkage, edges, ctx)?;
    Ok((dendrogram::assemble(merges, linkage, false)?, n_components))
}

/// Distances overflow where the values pass 1e150 or so.
const OVERFLOW: Error = Error::Overflow { what: "A distance" };
