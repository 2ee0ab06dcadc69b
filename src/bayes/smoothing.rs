//! Probabilities from counts, with additive (Laplace or Lidstone) smoothing.

use std::ops::Range;

use bytemuck::Zeroable;

use crate::error::{require, require_size};
use crate::parallel::chunks;
use crate::simd::math::ln_in_place;
use crate::simd::vector::sum;
use crate::{Context, Error, Matrix, MatrixView, Result};

/// The values that go through each step together, while they stay in the L1 cache.
pub(super) const TILE_VALUES: usize = 2048;

/// Roughly what a smoothed logarithm costs, in multiply-adds.
pub(super) const LOG_WORK: usize = 8;

/// Fails unless the parameter `name` is finite and not negative.
pub(super) fn require_non_negative(name: &'static str, value: f64) -> Result<()> {
    require(value.is_finite() && value >= 0.0, name, "finite and non-negative", value)
}

/// The pseudo-counts that are added to the counts: one for all columns, or one for each.
#[derive(Clone, Copy)]
pub(super) struct Alphas<'a>(&'a [f64]);

impl<'a> Alphas<'a> {
    pub fn new(alphas: &'a [f64], n_cols: usize) -> Result<Self> {
        if alphas.len() != 1 {
            require_size("the length of alpha", alphas.len(), n_cols)?;
        }
        Ok(Self(alphas))
    }

    /// Adds `times` their pseudo-counts to the `counts` of the columns from `first` on.
    #[inline(always)]
    pub fn add_to(self, counts: &mut [f64], first: usize, times: f64) {
        match self.0 {
            [alpha] => counts.iter_mut().for_each(|count| *count += times * alpha),
            all => counts.iter_mut().zip(&all[first..]).for_each(|(count, a)| *count += times * a),
        }
    }

    /// The sum of the pseudo-counts of `n_cols` columns.
    fn total(self, n_cols: usize) -> f64 {
        if let [alpha] = self.0 { alpha * n_cols as f64 } else { sum(self.0) }
    }
}

/// Calls `visit(row, columns, values)` for each tile of each row of a `table`.
pub(super) fn for_each_tile(
    table: &mut Matrix<f64>,
    visit: impl Fn(usize, Range<usize>, &mut [f64]) + Sync,
    ctx: Context,
) -> Result<()> {
    /// The values of a task, which then takes some tens of microseconds.
    const TASK_VALUES: usize = 16 * TILE_VALUES;
    let n_cols = table.n_cols();
    let ctx = ctx.for_work(LOG_WORK * table.values().len());
    ctx.for_each(table.values_mut().chunks_mut(TASK_VALUES).enumerate(), |(task, mut rest)| {
        let mut index = task * TASK_VALUES;
        while !rest.is_empty() {
            let column = index % n_cols;
            let len = TILE_VALUES.min(n_cols - column).min(rest.len());
            let values = rest.split_off_mut(..len).expect("the tile lies within the task");
            visit(index / n_cols, column..column + len, values);
            index += len;
        }
        Ok(())
    })
}

/// A distribution over some columns, which is known by the sum of its smoothed counts.
#[derive(Clone, Copy)]
pub(super) struct Distribution<'a> {
    alphas: Alphas<'a>,
    log_total: f64,
}

impl<'a> Distribution<'a> {
    /// That of some `counts`. It is uniform if they and the `alphas` are all zero.
    pub fn of(counts: &[f64], alphas: Alphas<'a>) -> Result<Self> {
        let total = sum(counts) + alphas.total(counts.len());
        if total == 0.0 && !counts.is_empty() {
            return Self::of(counts, Alphas(&[1.0]));
        }
        if !total.is_finite() {
            return Err(Error::Overflow { what: "The sum of the counts" });
        }
        // The counts get the same logarithm, so that a certain event has one of exactly zero.
        let mut log_total = [total];
        ln_in_place(&mut log_total);
        Ok(Self { alphas, log_total: log_total[0] })
    }

    /// Replaces the `counts` of the columns from `first` on with their log probabilities.
    pub fn take_logs(self, counts: &mut [f64], first: usize) {
        self.alphas.add_to(counts, first, 1.0);
        ln_in_place(counts);
        counts.iter_mut().for_each(|log| *log -= self.log_total);
    }

    /// Writes the log probabilities of all the `counts`.
    pub fn write_logs(self, counts: &[f64], out: &mut [f64]) {
        for (columns, out) in chunks(counts.len(), TILE_VALUES).zip(out.chunks_mut(TILE_VALUES)) {
            out.copy_from_slice(&counts[columns.clone()]);
            self.take_logs(out, columns.start);
        }
    }
}

/// The distribution of each row of `counts`.
pub(super) fn distributions<'a>(
    counts: MatrixView<f64>,
    alphas: &'a [f64],
    ctx: Context,
) -> Result<Vec<Distribution<'a>>> {
    let alphas = Alphas::new(alphas, counts.n_cols())?;
    let ctx = ctx.for_work(counts.values().len());
    ctx.map(0..counts.n_rows(), |i| Distribution::of(counts.row(i), alphas))
}

/// The logarithm of each count's fraction of its row, after `alphas` are added to the counts.
pub(crate) fn log_probabilities(
    counts: MatrixView<f64>,
    alphas: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let distributions = distributions(counts, alphas, ctx)?;
    let mut logs = table_of_classes(counts.n_rows(), counts.n_cols())?;
    let write = |i: usize, columns: Range<usize>, out: &mut [f64]| {
        out.copy_from_slice(&counts.row(i)[columns.clone()]);
        distributions[i].take_logs(out, columns.start);
    };
    for_each_tile(&mut logs, write, ctx)?;
    Ok(logs)
}

/// Zeros, in a row for each class.
pub(super) fn table_of_classes<T: Zeroable>(n_classes: usize, n_cols: usize) -> Result<Matrix<T>> {
    Matrix::zeros(n_classes, n_cols, "A table of the classes", "Use fewer features or classes.")
}
