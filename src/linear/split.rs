//! One split of the rows, for cross-validation.

use crate::data::Weights;
use crate::error::require;
use crate::{Result, memory};

/// The indices of the rows that one fold is fitted to, and of those that it is scored on.
#[derive(Debug, Clone, Copy)]
pub struct Split<'a> {
    /// A row that is listed twice counts twice.
    pub train: &'a [u32],
    /// They may overlap the training rows, and those of other splits.
    pub test: &'a [u32],
}

impl Split<'_> {
    /// Fails unless every index is below `n_rows`.
    pub(super) fn check(&self, n_rows: usize) -> Result<()> {
        let largest = self.train.iter().chain(self.test).max().map_or(0, |&i| i as usize);
        require(largest < n_rows, "an index in a split", "below the number of rows", largest)
    }

    /// Weights on all `n_rows` that stand for a copy of the training rows.
    pub(super) fn training_weights(&self, weights: Weights, n_rows: usize) -> Result<Vec<f64>> {
        let mut selected: Vec<f64> = memory::zeros(n_rows)?;
        for &i in self.train {
            selected[i as usize] += weights.get(i as usize);
        }
        Ok(selected)
    }
}
