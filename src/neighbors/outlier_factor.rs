//! The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000).
//!
//! A row's *k-distance* is the distance to its k-th neighbour. The *reachability distance* from a
//! row to a neighbour is their distance, or the neighbour's k-distance if that is more. Its mean
//! over a row's neighbours is one over the local density. The factor is the neighbours' mean
//! density over the row's own: about 1 inside a cluster, and more for an outlier. Beyond the search
//! for neighbours, the cost is O(n k).
//!
//! # Duplicates
//!
//! A *pile* of m > k equal rows has a k-distance of zero, and an infinite density. Here its rows
//! count as spread evenly over the distance δ to the nearest other row that has them as neighbours,
//! which makes the k-distance δ k / m. That is finite, has the units of the data, and joins the
//! plain definition at m = k. A pile that is no other row's neighbour has no δ. Its factor is 1,
//! and to a new row apart from it, it counts as n / k times as dense.
//!
//! ```
//! use mlrs::neighbors::{Algorithm, Index, outlier_factor};
//! use mlrs::{Context, MatrixView, Metric};
//!
//! let ctx = Context::default();
//! let x = MatrixView::new(&[0.0, 1.0, 2.0, 3.0, 20.0], 5, 1)?;
//! let index = Index::new(x.into(), Metric::Euclidean.into(), Algorithm::Auto, ctx)?;
//! let detector = outlier_factor::fit(&index, 2, ctx)?;
//! assert!(detector.factors[0] < 1.5 && detector.factors[4] > 10.0);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::index::Index;
use crate::error::{require, require_size};
use crate::parallel::{chunks, rows_per_task};
use crate::spatial::distances::check_none_infinite;
use crate::{Context, Data, MatrixView, Result, memory};

/// The rough cost of fetching a value of one neighbour, in multiply-adds.
const COST_PER_NEIGHBOR: usize = 32;

/// The densities of the training rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Detector {
    /// The number of neighbours, k.
    pub n_neighbors: usize,
    /// The k-distance of each training row.
    pub k_distances: Vec<f64>,
    /// The mean reachability distance of each training row.
    pub reachabilities: Vec<f64>,
    /// The local outlier factor of each training row, among the others.
    pub factors: Vec<f64>,
}

/// Computes the factor of each row of an `index`, from its `n_neighbors` nearest others.
///
/// # Errors
///
/// Fails unless `n_neighbors` is at least 1 and less than the number of rows.
pub fn fit(index: &Index, n_neighbors: usize, ctx: Context) -> Result<Detector> {
    let (distances, indices) = index.nearest(None, n_neighbors, ctx)?;
    Neighborhoods::new(distances.view(), indices.view(), indices.n_rows())?.fit(ctx)
}

impl Detector {
    /// The factor of each new row of `x`. `index` is the one that was fitted.
    ///
    /// # Errors
    ///
    /// Fails where [`Index::nearest`] does.
    pub fn factors_of(&self, index: &Index, x: Data, ctx: Context) -> Result<Vec<f64>> {
        let (distances, indices) = index.nearest(Some(x), self.n_neighbors, ctx)?;
        Neighborhoods::new(distances.view(), indices.view(), self.k_distances.len())?.factors(
            &self.k_distances,
            &self.reachabilities,
            ctx,
        )
    }
}

/// The k nearest training rows to each of some rows, in order of distance and then of index.
#[derive(Clone, Copy)]
pub(crate) struct Neighborhoods<'a> {
    distances: MatrixView<'a, f64>,
    indices: MatrixView<'a, i64>,
}

impl<'a> Neighborhoods<'a> {
    /// Fails unless the shapes agree, each distance is finite, and each index is below
    /// `n_training_rows`.
    pub fn new(
        distances: MatrixView<'a, f64>,
        indices: MatrixView<'a, i64>,
        n_training_rows: usize,
    ) -> Result<Self> {
        require(indices.n_cols() > 0, "n_neighbors", "at least 1", indices.n_cols())?;
        require_size("the number of rows of distances", distances.n_rows(), indices.n_rows())?;
        require_size("the number of distances in a row", distances.n_cols(), indices.n_cols())?;
        let last = indices.values().iter().map(|&row| row as usize).max().unwrap_or(0);
        require(last < n_training_rows, "a neighbour", "a training row", last)?;
        check_none_infinite(distances.values())?;
        Ok(Self { distances, indices })
    }

    /// The detector of the training rows, which these are the neighbourhoods of.
    pub fn fit(self, ctx: Context) -> Result<Detector> {
        let k_distances = self.k_distances(ctx)?;
        let reachabilities = self.map_rows(ctx, |row| self.reachability(row, &k_distances))?;
        let factors = self.factors(&k_distances, &reachabilities, ctx)?;
        Ok(Detector { n_neighbors: self.k(), k_distances, reachabilities, factors })
    }

    /// The factor of each row, given the `k_distances` and `reachabilities` of the training rows.
    pub fn factors(
        self,
        k_distances: &[f64],
        reachabilities: &[f64],
        ctx: Context,
    ) -> Result<Vec<f64>> {
        require_size("the number of densities", reachabilities.len(), k_distances.len())?;
        let k = self.k() as f64;
        let ratio_to_lone_pile = k_distances.len() as f64 / k;
        self.map_rows(ctx, |row| {
            let own = self.reachability(row, k_distances);
            let ratios = self.of(row).map(|(neighbor, _)| match reachabilities[neighbor] {
                other if other > 0.0 => own / other,
                _ if own > 0.0 => ratio_to_lone_pile,
                _ => 1.0,
            });
            ratios.sum::<f64>() / k
        })
    }

    fn k(self) -> usize {
        self.indices.n_cols()
    }

    /// Each neighbour of `row`, and its distance.
    fn of(self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let neighbors = self.indices.row(row).iter().map(|&neighbor| neighbor as usize);
        neighbors.zip(self.distances.row(row).iter().copied())
    }

    /// The mean reachability distance from `row` to its neighbours.
    fn reachability(self, row: usize, k_distances: &[f64]) -> f64 {
        let k = self.k() as f64;
        let reach = || self.of(row).map(|(neighbor, distance)| distance.max(k_distances[neighbor]));
        let mean = reach().sum::<f64>() / k;
        // Near the largest float, the sum overflows although the mean does not.
        if mean.is_finite() { mean } else { reach().map(|one| one / k).sum::<f64>().min(f64::MAX) }
    }

    /// The k-distance of each training row, with piles spread as the module describes.
    fn k_distances(self, ctx: Context) -> Result<Vec<f64>> {
        let n_rows = self.indices.n_rows();
        let plain = |row: usize| self.distances.row(row)[self.k() - 1];
        if (0..n_rows).all(|row| plain(row) > 0.0) {
            return self.map_rows(ctx, plain);
        }

        // Ties go to the lower index, so all the rows of a pile can name it by its first row.
        let pile = |row| (plain(row) == 0.0).then(|| row.min(self.indices.row(row)[0] as usize));
        let piles = memory::collect((0..n_rows).map(pile))?;
        let mut sizes = memory::filled(0.0, n_rows)?;
        let mut gaps = memory::filled(f64::INFINITY, n_rows)?;
        for (row, &own_pile) in piles.iter().enumerate() {
            if let Some(pile) = own_pile {
                sizes[pile] += 1.0;
            }
            for (neighbor, distance) in self.of(row).filter(|&(_, distance)| distance > 0.0) {
                if let Some(pile) = piles[neighbor] {
                    gaps[pile] = distance.min(gaps[pile]);
                }
            }
        }
        self.map_rows(ctx, |row| match piles[row] {
            Some(pile) if gaps[pile].is_finite() => gaps[pile] * (self.k() as f64 / sizes[pile]),
            _ => plain(row),
        })
    }

    /// The `value` of each row.
    fn map_rows(self, ctx: Context, value: impl Fn(usize) -> f64 + Sync) -> Result<Vec<f64>> {
        let n_rows = self.indices.n_rows();
        let row_cost = COST_PER_NEIGHBOR * self.k();
        let task_size = rows_per_task(row_cost);
        let mut values = memory::zeros(n_rows)?;
        let tasks = chunks(n_rows, task_size).zip(values.chunks_mut(task_size));
        ctx.for_work(n_rows * row_cost).for_each(tasks, |(rows, values)| {
            rows.zip(values).for_each(|(row, out)| *out = value(row));
            Ok(())
        })?;
        Ok(values)
    }
}
