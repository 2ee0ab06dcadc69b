//! One split of the rows, for cross-validation.

use crate::data::Weights;
use crate::error::require;
use crate::{Result, memory};

/// The indices of the rows that one fold is fitted to, and of those that it is scored on.
#[derive(Debug, Clone, Copy)]
pub struct Fold<'a> {
    /// A row that is listed twice counts twice.
    pub train: &'a [usize],
    /// They may overlap the training rows, and those of other folds.
    pub test: &'a [usize],
}

impl Fold<'_> {
    /// Fails unless every index is below `n_rows`.
    pub(super) fn check(&self, n_rows: usize) -> Result<()> {
        let largest = self.train.iter().chain(self.test).copied().max().unwrap_or(0);
        require(largest < n_rows, "an index in a split", "below the number of rows", largest)
    }

    /// Weights on all `n_rows` that stand for a copy of the training rows.
    pub(super) fn training_weights(&self, weights: Weights, n_rows: usize) -> Result<Vec<f64>> {
        let mut selected: Vec<f64> = memory::zeros(n_rows)?;
        for &i in self.train {
            selected[i] += weights.get(i);
        }
        Ok(selected)
    }
}

/// Whether each row is in one test set, and once in the training set of every other fold.
pub(super) fn is_partition(folds: &[Fold], n_rows: usize) -> Result<bool> {
    let mut is_seen = memory::filled(false, n_rows)?;
    let mut covers_once = |lists: &mut dyn Iterator<Item = &[usize]>| {
        is_seen.fill(false);
        let is_new = |&i: &usize| i < n_rows && !std::mem::replace(&mut is_seen[i], true);
        lists.flatten().all(is_new) && !is_seen.contains(&false)
    };
    Ok(covers_once(&mut folds.iter().map(|fold| fold.test))
        && folds.iter().all(|fold| covers_once(&mut [fold.train, fold.test].into_iter())))
}
