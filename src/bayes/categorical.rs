//! A distribution over each feature's categories, for each class. O(n d) to fit, and O(k d) for a row.
//!
//! A category is any number. One that is not among a feature's [`Levels`] counts as missing.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Labelled;
use crate::data::{Weights, typed};
use crate::error::same_size;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::{set_bits, vectorized};
use crate::{Context, Data, Error, Matrix, MatrixView, Result, memory};

/// The categories of each feature, in order. They are numbered feature after feature.
#[derive(Debug, Clone, PartialEq)]
pub struct Levels {
    values: Vec<f64>,
    starts: Vec<usize>,
}

impl Levels {
    /// From the values of all features, and the number that each has.
    pub fn new(values: Vec<f64>, sizes: &[usize]) -> Result<Self> {
        let mut starts = memory::with_capacity(sizes.len() + 1)?;
        starts.push(0usize);
        sizes.iter().for_each(|&size| starts.push(starts[starts.len() - 1].saturating_add(size)));
        same_size("the number of categories", values.len(), starts[sizes.len()])?;
        Ok(Self { values, starts })
    }

    /// The values that occur in the rows of `x` that have some weight.
    pub fn of(x: Data, weights: Option<&[f64]>, ctx: Context) -> Result<Self> {
        x.check_size()?;
        let n = x.n_rows();
        let d = x.n_cols();
        let weights = Weights::of_batch(weights, x.n_rows())?;
        if x.is_sparse() {
            return Err(Error::Input("Categorical data must be dense.".into()));
        }
        // Most categories are small codes, for which a bit is enough.
        let parts =
            ctx.for_work(4 * n * d).map(chunks(n, rows_per_task(d).max(n / 64)), |rows| {
                x.check_rows_allowing_nan(rows.clone())?;
                let mut codes = memory::zeros::<u64>(d)?;
                let mut others = BTreeSet::new();
                typed!(x, x => for i in rows.filter(|&i| weights.get(i) > 0.0) {
                    x.row(i).for_each(|j, value| match value as u32 {
                        code @ ..64 if f64::from(code) == value => codes[j] |= 1 << code,
                        _ if !value.is_nan() => drop(others.insert((j, value.to_bits()))),
                        _ => {}
                    });
                    // The set grows by small allocations, which only the headroom can cover.
                    memory::check_headroom()?;
                });
                Ok((codes, others))
            })?;
        let mut found = memory::filled(Vec::new(), d)?;
        for (j, found) in found.iter_mut().enumerate() {
            let codes = parts.iter().fold(0, |all, (codes, _)| all | codes[j]);
            memory::extend(found, set_bits(codes).map(|code| code as f64))?;
        }
        for &(j, bits) in parts.iter().flat_map(|(_, others)| others) {
            memory::push(&mut found[j], f64::from_bits(bits))?;
        }
        for values in &mut found {
            values.sort_unstable_by(f64::total_cmp);
            values.dedup();
        }
        Self::new(memory::concat(&found)?, &memory::collect(found.iter().map(Vec::len))?)
    }

    /// The categories of one feature.
    pub fn of_feature(&self, feature: usize) -> &[f64] {
        &self.values[self.span(feature)]
    }

    /// The number of features.
    pub fn n_features(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn span(&self, feature: usize) -> Range<usize> {
        self.starts[feature]..self.starts[feature + 1]
    }

    /// Calls `f` with the number of each known category of a row, in order.
    #[inline(always)]
    pub(super) fn for_each(&self, x: Data, row: usize, mut f: impl FnMut(usize)) {
        typed!(x, x => x.row(row).for_each(#[inline(always)] |j, value| {
            let known = self.of_feature(j);
            let code = value as u32 as usize;
            let place = if known.get(code) == Some(&value) { code } else { known.partition_point(|&v| v < value) };
            if known.get(place) == Some(&value) {
                f(self.starts[j] + place);
            }
        }));
    }
}

/// The weight of each category, in a row for each class.
pub fn statistics(rows: &Labelled, levels: &Levels, ctx: Context) -> Result<Matrix<f64>> {
    let Labelled { x, labels, weights, .. } = *rows;
    same_size("the number of features of X", x.n_cols(), levels.n_features())?;
    let k = rows.n_classes();
    let len = levels.len();
    let size = rows_per_task(4 * x.n_cols());
    let add = |(): &mut (), batch: Range<usize>, sums: &mut [f64]| {
        for i in batch {
            let sums = &mut sums[labels[i] as usize * len..];
            let weight = weights.get(i);
            levels.for_each(x, i, |level| sums[level] += weight);
        }
        Ok(())
    };
    Matrix::new(ctx.sum(chunks(x.n_rows(), size), 4 * size * x.n_cols(), k * len, add)?, k, len)
}

/// ln P(class, row), from ln P(category | class) in a row for each class.
pub fn joint(
    x: Data,
    levels: &Levels,
    logs: MatrixView<f64>,
    log_priors: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let k = log_priors.len();
    same_size("the number of rows of feature_log_prob_", logs.n_rows(), k)?;
    same_size("the number of categories of feature_log_prob_", logs.n_cols(), levels.len())?;
    let logs = logs.transposed();
    let add = |(): &mut (), rows: Range<usize>, out: &mut [f64]| {
        vectorized!(_simd => for (i, out) in rows.zip(out.chunks_exact_mut(k)) {
            levels.for_each(x, i, #[inline(always)] |level| {
                out.iter_mut().zip(logs.row(level)).for_each(|(sum, log)| *sum += log);
            });
        });
    };
    super::joint(x, levels.n_features(), log_priors, x.n_cols() * (4 + k), add, ctx)
}
