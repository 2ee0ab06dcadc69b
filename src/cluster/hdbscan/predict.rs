//! Labels for new rows, from a hierarchy that stays as it was fitted.
//!
//! A new row attaches to whichever of its `min_samples` nearest training rows has the least mutual
//! reachability from it. It takes that row's cluster if the cluster exists at that distance, and
//! is noise otherwise. A copy of a training row gets that row's label and probability.

use super::selection::probability;
use crate::cluster::density::NOISE;
use crate::error::{require, require_size};
use crate::{MatrixView, Result, memory};

/// The parts of a [`Model`](super::Model) that label new rows, under the same names.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "the model explains each field")]
pub struct Predictor<'a> {
    pub labels: &'a [i64],
    pub probabilities: &'a [f64],
    pub core_distances: &'a [f64],
    pub reaches: &'a [f64],
    pub deaths: &'a [f64],
    pub alpha: f64,
}

impl Predictor<'_> {
    /// The label and the probability of each new row, from the `distances` and `indices` of its
    /// `min_samples` nearest training rows, as a search for neighbours returns them.
    ///
    /// # Errors
    ///
    /// Fails if the sizes disagree, or if an index or a label is out of range.
    pub fn predict(
        &self,
        distances: MatrixView<f64>,
        indices: MatrixView<i64>,
    ) -> Result<(Vec<i64>, Vec<f64>)> {
        let n = self.labels.len();
        require_size("the number of probabilities", self.probabilities.len(), n)?;
        require_size("the number of core distances", self.core_distances.len(), n)?;
        require_size("the number of deaths", self.deaths.len(), self.reaches.len())?;
        require_size("the number of rows of indices", indices.n_rows(), distances.n_rows())?;
        require_size("the number of neighbours", indices.n_cols(), distances.n_cols())?;
        require(indices.n_cols() > 0, "the number of neighbours", "at least 1", 0)?;
        for &index in indices.values() {
            require((0..n as i64).contains(&index), "a neighbour", "a training row", index)?;
        }

        let mut labels = memory::zeros(distances.n_rows())?;
        let mut probabilities = memory::zeros(distances.n_rows())?;
        for (row, (distances, indices)) in distances.rows().zip(indices.rows()).enumerate() {
            (labels[row], probabilities[row]) = self.predict_row(distances, indices)?;
        }
        Ok((labels, probabilities))
    }

    fn predict_row(&self, distances: &[f64], indices: &[i64]) -> Result<(i64, f64)> {
        let mut anchor = indices[0] as usize;
        if distances[0] == 0.0 {
            return Ok((self.labels[anchor], self.probabilities[anchor]));
        }

        // The new row counts as its own first neighbour.
        let own_core = distances.len().checked_sub(2).map_or(0.0, |rank| distances[rank]);
        let mut least = f64::INFINITY;
        for (distance, &index) in distances.iter().zip(indices) {
            let core = own_core.max(self.core_distances[index as usize]);
            let reachability = core.max(distance / self.alpha);
            if reachability < least {
                least = reachability;
                anchor = index as usize;
            }
        }

        let label = self.labels[anchor];
        let Ok(cluster) = usize::try_from(label) else { return Ok((NOISE, 0.0)) };
        require(cluster < self.reaches.len(), "a label", "that of a cluster", label)?;
        if least > self.reaches[cluster] {
            return Ok((NOISE, 0.0));
        }
        Ok((label, probability(least, self.deaths[cluster]).min(self.probabilities[anchor])))
    }
}
