//! Merges the rows that have equal features, which would make the dual normal equation singular.
//!
//! One row with their total weight and their mean target has the same minimiser. Sorting finds them
//! in n log n comparisons, each of which ends at the first difference.

use std::cmp::Ordering;

use crate::data::{Row, Weights, typed};
use crate::linalg::statistics::WeightedRows;
use crate::{Float, Matrix, Result, memory};

/// The sets of equal rows among those that have weight, and the row that stands for each.
pub(super) struct Repeats<'a> {
    data: WeightedRows<'a>,
    /// The rows, set after set. The heaviest of a set is its first.
    order: Vec<u32>,
    /// Where each set ends in that order.
    ends: Vec<usize>,
    /// For the first row of each set, the weight of the set and its mean targets. Other rows have
    /// no weight. It is `None` if all the rows differ.
    merged: Option<(Vec<f64>, Matrix<f64>)>,
}

impl<'a> Repeats<'a> {
    pub fn find(data: WeightedRows<'a>) -> Result<Self> {
        let WeightedRows { x, y, weights } = data;
        let compare =
            |&a: &u32, &b: &u32| typed!(x, x => compare_rows(x.row(a as usize), x.row(b as usize)));
        let by_weight =
            |a: u32, b: u32| weights.get(b as usize).total_cmp(&weights.get(a as usize));
        let mut order = weights.positive_rows(x.n_rows());
        order.sort_unstable_by(|a, b| compare(a, b).then(by_weight(*a, *b)).then(a.cmp(b)));
        let is_end =
            |&end: &usize| order.get(end).is_none_or(|next| compare(&order[end - 1], next).is_ne());
        let ends = memory::collect((1..=order.len()).filter(is_end))?;

        let repeats = Self { data, order, ends, merged: None };
        if repeats.ends.len() == repeats.order.len() {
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
        let starts = [&0].into_iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.order[start..end])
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

/// A total order in which only rows that store the same values are equal. It compares bytes, which
/// is several times as fast as comparing numbers.
fn compare_rows<T: Float>(a: Row<T>, b: Row<T>) -> Ordering {
    let by_columns = match (a, b) {
        (Row::Sparse(a, _), Row::Sparse(b, _)) => a.cmp(b),
        _ => Ordering::Equal,
    };
    let [a, b] = [a, b].map(|row| bytemuck::cast_slice::<T, u8>(row.values()));
    by_columns.then_with(|| a.cmp(b))
}
