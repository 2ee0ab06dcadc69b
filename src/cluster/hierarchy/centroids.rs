//! Clusters as centres with sizes, which is all that Ward, centroid and median linkage need.
//!
//! The dissimilarity between clusters with the centres a and b is 2 |a - b|² / (u + v), where u and
//! v are their *inverse weights*. That is one over a cluster's size under Ward's linkage, and 1
//! under the other two.

use super::linkage::Linkage;
use crate::data::block::{Block, LoadMode};
use crate::data::{RowSelection, Weights, origin};
use crate::parallel::chunks;
use crate::simd::{vector, vectorized};
use crate::{Data, Matrix, MatrixView, Result, memory};

/// The rows that are converted at a time, through a buffer that stays in cache.
const ROWS_PER_BLOCK: usize = 256;

/// The dissimilarity between two clusters, from their centres and the sum of their inverse weights.
#[inline(always)]
pub(super) fn dissimilarity(squared_distance: f64, inverse_weights: f64) -> f64 {
    2.0 * squared_distance / inverse_weights
}

/// A table of clusters. Each row of it is a *slot*, which holds a centre and a size.
pub(super) struct Centroids {
    linkage: Linkage,
    centers: Matrix<f64>,
    sizes: Vec<f64>,
}

impl Centroids {
    /// A slot for each row of `x`. The rows are centred, so that an offset costs the means no
    /// digits.
    pub fn new(x: Data, linkage: Linkage) -> Result<Self> {
        let n = x.n_rows();
        let advice = "Use fewer features, or single linkage.";
        let mut centers = Matrix::zeros(n, x.n_cols(), "The table of centroids", advice)?;

        let origin = origin::for_dense_rows(x, Weights::UNIT);
        let reading = LoadMode::Dense { origin: Some(&origin), scale: 1.0 };
        let mut block = Block::default();
        for (rows, out) in chunks(n, ROWS_PER_BLOCK).zip(centers.chunks_mut(ROWS_PER_BLOCK)) {
            block.load(x, &RowSelection::Range(rows), reading);
            out.copy_from_slice(block.dense().values());
        }
        Ok(Self { linkage, centers, sizes: memory::filled(1.0, n)? })
    }

    /// The centre in each slot.
    #[inline(always)]
    pub fn centers(&self) -> MatrixView<'_, f64> {
        self.centers.view()
    }

    pub fn size(&self, slot: usize) -> f64 {
        self.sizes[slot]
    }

    #[inline(always)]
    pub fn inverse_weight(&self, slot: usize) -> f64 {
        if self.linkage == Linkage::Ward { self.sizes[slot].recip() } else { 1.0 }
    }

    /// The dissimilarity between the clusters in two slots.
    pub fn dissimilarity(&self, a: usize, b: usize) -> f64 {
        let center_a = self.centers.row(a);
        let center_b = self.centers.row(b);
        let squared = vectorized!(simd => vector::squared_distance(simd, center_a, center_b));
        dissimilarity(squared, self.inverse_weight(a) + self.inverse_weight(b))
    }

    /// Merges the cluster in the slot `absorbed` into the one in the slot `kept`.
    pub fn merge(&mut self, kept: usize, absorbed: usize) {
        let weight = self.linkage.weight_of_b(self.sizes[kept], self.sizes[absorbed]);
        let n_features = self.centers.n_cols();
        let values = self.centers.values_mut();
        for j in 0..n_features {
            let step = values[absorbed * n_features + j] - values[kept * n_features + j];
            values[kept * n_features + j] += weight * step;
        }
        self.sizes[kept] += self.sizes[absorbed];
    }

    /// Keeps only `slots`, which are numbered afresh in that order.
    pub fn select(&mut self, slots: &[u32]) -> Result<()> {
        let n_features = self.centers.n_cols();
        let mut values = memory::with_capacity(slots.len() * n_features)?;
        for &slot in slots {
            values.extend_from_slice(self.centers.row(slot as usize));
        }
        self.centers = Matrix::new(values, slots.len(), n_features)?;
        self.sizes = memory::collect(slots.iter().map(|&slot| self.sizes[slot as usize]))?;
        Ok(())
    }
}
