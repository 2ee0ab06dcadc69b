//! Merges the rows that have equal features, which would make the dual normal equation singular.
//!
//! One row with their total weight and their mean target has the same minimiser. Sorting finds them
//! in n log n comparisons, each of which ends at the first difference.

use std::cmp::Ordering;

use crate::data::{Row, Weights, typed};
use crate::linalg::statistics::WeightedRows;
use crate::{Float, Matrix, Result, memory};

/// Calls `f` with the `data`, in which the first of each set of equal rows stands for them all, and
/// the others have no weight.
pub(super) fn with_repeats_merged<R>(
    data: WeightedRows,
    f: impl FnOnce(WeightedRows) -> Result<R>,
) -> Result<R> {
    let WeightedRows { x, y, weights } = data;
    let compare =
        |&a: &u32, &b: &u32| typed!(x, x => compare_rows(x.row(a as usize), x.row(b as usize)));
    let mut order = weights.positive_rows(x.n_rows());
    order.sort_unstable_by(|a, b| compare(a, b).then(a.cmp(b)));
    let sets = memory::collect(order.chunk_by(|a, b| compare(a, b).is_eq()))?;
    if sets.len() == order.len() {
        return f(data);
    }

    let mut totals: Vec<f64> = memory::zeros(x.n_rows())?;
    let mut means = Matrix::new(memory::copy(y.values())?, y.n_rows(), y.n_cols())?;
    for set in sets {
        let first = set[0] as usize;
        totals[first] = set.iter().map(|&i| weights.get(i as usize)).sum();
        for (target, mean) in means.row_mut(first).iter_mut().enumerate() {
            // Differences from the first target keep their digits beside a large offset.
            let term = |&i: &u32| {
                weights.get(i as usize) / totals[first] * (y.row(i as usize)[target] - *mean)
            };
            *mean += set.iter().map(term).sum::<f64>();
        }
    }
    f(WeightedRows { x, y: means.view(), weights: Weights::trusted(&totals) })
}

/// A total order in which only rows that store the same values are equal.
fn compare_rows<T: Float>(a: Row<T>, b: Row<T>) -> Ordering {
    let by_columns = match (a, b) {
        (Row::Sparse(a, _), Row::Sparse(b, _)) => a.cmp(b),
        _ => Ordering::Equal,
    };
    let by_values = || {
        let mut orders =
            a.values().iter().zip(b.values()).map(|(a, b)| a.f64().total_cmp(&b.f64()));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    by_columns.then_with(by_values)
}
