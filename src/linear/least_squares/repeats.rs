//! Merges the rows that have equal features, which would make the dual normal equation singular.
//!
//! One row with their total weight and their mean target has the same minimiser.

use crate::data::Weights;
use crate::linalg::statistics::WeightedRows;
use crate::linear::equal_rows::EqualRows;
use crate::{Matrix, Result, memory};

/// The sets of equal rows among those that have weight, and the row that stands for each.
pub(super) struct Repeats<'a> {
    data: WeightedRows<'a>,
    equal: EqualRows,
    /// For the first row of each set, the weight of the set and its mean targets. Other rows have
    /// no weight. It is `None` if all the rows differ.
    merged: Option<(Vec<f64>, Matrix<f64>)>,
}

impl<'a> Repeats<'a> {
    pub fn find(data: WeightedRows<'a>) -> Result<Self> {
        let WeightedRows { x, y, weights } = data;
        let mut rows = weights.positive_rows(x.n_rows());
        let weight = |&i: &u32| weights.get(i as usize);
        rows.sort_unstable_by(|a, b| weight(b).total_cmp(&weight(a)).then(a.cmp(b)));

        let repeats = Self { data, equal: EqualRows::find(x, rows, None)?, merged: None };
        if repeats.equal.distinct_fraction() == 1.0 {
            return Ok(repeats);
        }
        let mut totals: Vec<f64> = memory::zeros(x.n_rows())?;
        let mut means = Matrix::new(memory::copy(y.values())?, y.n_rows(), y.n_cols())?;
        for set in repeats.sets() {
            let first = set[0] as usize;
            totals[first] = repeats.weight(set);
            for (target, mean) in means.row_mut(first).iter_mut().enumerate() {
                *mean += repeats.mean_offset(set, target);
            }
        }
        Ok(Self { merged: Some((totals, means)), ..repeats })
    }

    /// The data, in which the first row of each set stands for them all.
    pub fn merged(&self) -> WeightedRows<'_> {
        let Some((totals, means)) = &self.merged else { return self.data };
        WeightedRows { x: self.data.x, y: means.view(), weights: Weights::trusted(totals) }
    }

    /// The rows of each set, of which the first is the heaviest.
    pub fn sets(&self) -> impl Iterator<Item = &[u32]> {
        self.equal.sets()
    }

    /// The total weight of some `rows`.
    pub fn weight(&self, rows: &[u32]) -> f64 {
        rows.iter().map(|&i| self.data.weights.get(i as usize)).sum()
    }

    /// The mean of a `target` in a `set`, less its value in the first row. That difference keeps its
    /// digits beside a large offset.
    pub fn mean_offset(&self, set: &[u32], target: usize) -> f64 {
        let WeightedRows { y, weights, .. } = self.data;
        let total = self.weight(set);
        let first = y.row(set[0] as usize)[target];
        let term = |&i: &u32| weights.get(i as usize) / total * (y.row(i as usize)[target] - first);
        set.iter().map(term).sum()
    }
}
