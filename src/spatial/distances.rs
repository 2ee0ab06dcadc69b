//! The distances within one set of rows, behind one interface whether they are computed on demand
//! or were precomputed by the caller.

use super::pairwise::{MAX_BATCH_SIZE, PairwiseScratch, ReferenceSet};
use crate::data::{RowSelection, typed};
use crate::error::require_size;
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Metric, Result, Rows, WeightedMetric};

/// The error for a distance that is not finite, as happens once values pass about 1e150.
pub(crate) const DISTANCE_OVERFLOW: Error = Error::Overflow { what: "A distance" };

/// Fails if one of `distances` is infinite, as [some metrics](Metric::can_be_infinite) allow. It is
/// for algorithms that do arithmetic on distances.
pub(crate) fn check_none_infinite(distances: &[f64]) -> Result<()> {
    if !distances.contains(&f64::INFINITY) {
        return Ok(());
    }
    Err(Error::Input(
        "Two samples have no finite distance. Under nan_euclidean, that happens if no feature is \
         present in both, and under braycurtis, if one is the negative of the other."
            .into(),
    ))
}

/// The most rows to visit between two checks for cancellation: four full strips of a table.
pub(crate) const MAX_ROWS_PER_CHECK: usize = 960;

/// The distances among n rows.
#[derive(Debug, Clone, Copy)]
pub enum Distances<'a> {
    /// To be computed from the rows themselves, under a metric.
    Between(Data<'a>, WeightedMetric<'a>),
    /// A dense, symmetric n by n matrix.
    Square(Data<'a>),
    /// The n (n - 1) / 2 values above that matrix's diagonal, row after row, as SciPy's `pdist`
    /// returns them.
    Condensed(&'a [f64]),
}

/// The index at which row `i` starts in the condensed matrix of `n` rows.
#[inline(always)]
pub(crate) fn condensed_start(n: usize, i: usize) -> usize {
    i * (2 * n - i - 1) / 2
}

/// How far from zero a precomputed distance in `x` may be and still count as zero. A formula such
/// as 1 - cos leaves a few epsilons of either sign, and the factor is a generous allowance.
pub(crate) fn zero_tolerance(x: Data) -> f64 {
    100.0 * x.epsilon()
}

/// The entry of a square matrix of distances, with rounding below zero removed.
#[inline(always)]
pub(crate) fn square_entry<T: Float>(matrix: Rows<T>, i: usize, j: usize) -> f64 {
    matrix.row(i).values()[j].f64().max(0.0)
}

impl Distances<'_> {
    /// The number of rows, n.
    pub fn n_rows(&self) -> usize {
        match self {
            Self::Between(x, _) | Self::Square(x) => x.n_rows(),
            Self::Condensed(values) => (2 * values.len()).isqrt() + 1,
        }
    }

    /// Roughly how many multiply-adds one distance takes, for choosing a number of threads.
    pub(crate) fn cost(&self) -> usize {
        const OVERHEAD: usize = 4;
        match self {
            Self::Between(x, _) => OVERHEAD + x.row_cost() / 2,
            Self::Square(_) | Self::Condensed(_) => OVERHEAD,
        }
    }

    /// How many columns to ask [`Distances::for_each_row`] for at once.
    pub(crate) fn batch_size(&self) -> usize {
        match self {
            Self::Between(x, _) => ReferenceSet::batch_size(*x),
            Self::Square(_) | Self::Condensed(_) => MAX_BATCH_SIZE,
        }
    }

    /// Fails unless the rows and their metric, or the precomputed values, are valid.
    pub(crate) fn check(&self, ctx: Context) -> Result<()> {
        let n = self.n_rows();
        match *self {
            Self::Between(x, weighted) => weighted.check(x, ctx),
            Self::Square(x) if x.is_sparse() || n != x.n_cols() => Err(Error::Input(format!(
                "Distance matrix should be square and dense, got matrix of shape ({n}, {}).",
                x.n_cols()
            ))),
            Self::Square(x) => x.check_distances(zero_tolerance(x), ctx),
            Self::Condensed(values) => check_condensed(values, n),
        }
    }

    /// Calls `each`, for every one of `rows` in order, with its index in `rows` and its distances
    /// to `columns`.
    pub(crate) fn for_each_row(
        &self,
        rows: &RowSelection,
        columns: &RowSelection,
        scratch: &mut PairwiseScratch,
        ctx: Context,
        each: &mut dyn FnMut(usize, &[f64]),
    ) -> Result<()> {
        match *self {
            Self::Between(x, weighted) => {
                for_each_computed_row(x, weighted, rows, columns, scratch, ctx, each)
            }
            Self::Square(x) => for_each_stored_row(rows, columns, ctx, each, |i, out| {
                typed!(x, matrix => read_square_row(matrix, i, columns, out));
            }),
            Self::Condensed(values) => {
                let n = self.n_rows();
                for_each_stored_row(rows, columns, ctx, each, |i, out| {
                    read_condensed_row(values, n, i, columns, out);
                })
            }
        }
    }
}

fn check_condensed(values: &[f64], n: usize) -> Result<()> {
    require_size("the length of the condensed matrix", values.len(), n * (n - 1) / 2)?;
    match values.iter().position(|value| !(0.0..f64::INFINITY).contains(value)) {
        None => Ok(()),
        Some(index) => Err(Error::Input(format!(
            "Distances must be finite and not negative, but entry {index} of the condensed matrix \
             is {}.",
            values[index]
        ))),
    }
}

fn for_each_computed_row(
    x: Data,
    weighted: WeightedMetric,
    rows: &RowSelection,
    columns: &RowSelection,
    scratch: &mut PairwiseScratch,
    ctx: Context,
    each: &mut dyn FnMut(usize, &[f64]),
) -> Result<()> {
    let references = ReferenceSet::new(weighted, x, columns, x);
    for part in chunks(rows.len(), references.rows_between_checks(x, MAX_ROWS_PER_CHECK)) {
        ctx.check_interrupt()?;
        let mut status = Ok(());
        references.for_each_query(x, &rows.slice(part.clone()), scratch, |index, values| {
            if weighted.metric.can_be_infinite() && status.is_ok() {
                status = check_none_infinite(values);
            }
            match weighted.metric {
                Metric::Euclidean => vectorized!(_simd => take_square_roots(values)),
                metric => values
                    .iter_mut()
                    .for_each(|v| *v = metric.distance_from_reduced(*v, x.n_cols())),
            }
            each(part.start + index, values);
        });
        status?;
    }
    Ok(())
}

#[inline(always)]
fn take_square_roots(values: &mut [f64]) {
    for value in values {
        *value = value.sqrt();
    }
}

fn for_each_stored_row(
    rows: &RowSelection,
    columns: &RowSelection,
    ctx: Context,
    each: &mut dyn FnMut(usize, &[f64]),
    read_row: impl Fn(usize, &mut [f64]),
) -> Result<()> {
    let mut values = vec![0.0; columns.len()];
    for part in chunks(rows.len(), MAX_ROWS_PER_CHECK) {
        ctx.check_interrupt()?;
        for index in part {
            read_row(rows.get(index), &mut values);
            each(index, &values);
        }
    }
    Ok(())
}

fn read_square_row<T: Float>(matrix: Rows<T>, i: usize, columns: &RowSelection, out: &mut [f64]) {
    let row = matrix.row(i).values();
    for (out, j) in out.iter_mut().zip(columns.iter()) {
        *out = row[j].f64().max(0.0);
    }
}

fn read_condensed_row(values: &[f64], n: usize, i: usize, columns: &RowSelection, out: &mut [f64]) {
    for (out, j) in out.iter_mut().zip(columns.iter()) {
        *out = if i == j { 0.0 } else { values[condensed_start(n, i.min(j)) + i.abs_diff(j) - 1] };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spatial::naive::{self, assert_same_distance};
    use crate::testing::{self, Hazard};

    #[test]
    fn condensed_indices_reach_past_32_bits() {
        let n = 200_000;
        assert_eq!(condensed_start(n, n - 2), 19_999_899_999);
    }

    #[test]
    fn all_three_forms_give_the_same_distances() {
        let n = 11;
        let x = testing::table(Hazard::Duplicates, n, 3, 0);
        let square = naive::distance_matrix(Metric::Euclidean, &x, &x);
        let condensed: Vec<f64> = (0..n).flat_map(|i| square.row(i)[i + 1..].to_vec()).collect();
        let rows = RowSelection::List(&[10, 0, 4]);
        let columns = RowSelection::List(&[4, 9, 0, 10, 1]);
        for distances in [
            Distances::Between(x.view().into(), Metric::Euclidean.into()),
            Distances::Square(square.view().into()),
            Distances::Condensed(&condensed),
        ] {
            let mut n_compared = 0;
            let mut compare = |index: usize, values: &[f64]| {
                for (&value, j) in values.iter().zip(columns.iter()) {
                    assert_same_distance(value, square.row(rows.get(index))[j]);
                    n_compared += 1;
                }
            };
            let ctx = Context::default();
            let mut scratch = PairwiseScratch::default();
            distances.for_each_row(&rows, &columns, &mut scratch, ctx, &mut compare).unwrap();
            assert_eq!(n_compared, 15);
        }
    }
}
