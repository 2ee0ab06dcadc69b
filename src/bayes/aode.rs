//! Averaged one-dependence estimators (Webb, Boughton and Wang, 2005).
//!
//! Each feature in turn is a *parent*, on which all the others may depend:
//!
//! ```text
//! P(class, x) = the mean over parents i of  P(class) P(xᵢ | class) Πⱼ P(xⱼ | class, xᵢ)
//! ```
//!
//! A category too rare to be a parent is not one, and a row with no parent gets naive Bayes. With L
//! categories in all, a table holds k L² values. A row costs O(d²) to fit, and O(k d²) to predict.
//!
//! A table has a row for each category a, and in it k values for each category b.

use std::ops::Range;

use super::categorical::Levels;
use super::{Labelled, log_shares};
use crate::error::same_size;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Data, Matrix, MatrixView, Result};

/// The weight of the rows of each class that have both a and b, for a ≤ b.
pub fn statistics(rows: &Labelled, levels: &Levels, ctx: Context) -> Result<Matrix<f64>> {
    let Labelled { x, labels, weights, .. } = *rows;
    same_size("the number of features of X", x.n_cols(), levels.n_features())?;
    let k = rows.n_classes();
    let len = levels.len();
    let work = x.n_cols().pow(2);
    let add = |present: &mut Vec<usize>, batch: Range<usize>, sums: &mut [f64]| {
        for i in batch {
            present.clear();
            levels.for_each(x, i, |level| present.push(level));
            for (place, &a) in present.iter().enumerate() {
                let sums = &mut sums[a * len * k + labels[i] as usize..];
                present[place..].iter().for_each(|&b| sums[b * k] += weights.get(i));
            }
        }
        Ok(())
    };
    let size = rows_per_task(work);
    let total = len.saturating_mul(len).saturating_mul(k);
    Matrix::new(ctx.sum(chunks(x.n_rows(), size), size * work, total, add)?, len, len * k)
}

fn check(table: MatrixView<f64>, levels: &Levels, k: usize) -> Result<()> {
    same_size("the height of the table of pairs", table.n_rows(), levels.len())?;
    same_size("the width of the table of pairs", table.n_cols(), levels.len() * k)
}

/// ln P(b | class, a), smoothed by `alpha`; and where b is a, ln P(a | class). Also whether each
/// category has the `least` weight that a parent needs.
pub fn fit(
    pairs: MatrixView<f64>,
    levels: &Levels,
    k: usize,
    alpha: f64,
    least: f64,
    ctx: Context,
) -> Result<(Matrix<f64>, Vec<bool>)> {
    check(pairs, levels, k)?;
    let (len, count) =
        (levels.len(), |a: usize, b: usize, c: usize| pairs.row(a.min(b))[a.max(b) * k + c]);
    let mut logs =
        Matrix::zeros(len, len * k, "The table of pairs of categories", "Use CategoricalNB.")?;
    ctx.for_work(16 * len * len * k).for_each(logs.chunks_mut(1).enumerate(), |(a, out)| {
        for span in (0..levels.n_features()).map(|feature| levels.span(feature)) {
            let given = |b: usize| if span.contains(&a) { b } else { a };
            let counts = Matrix::from_fn(k, span.len(), |c, b| {
                count(given(span.start + b), span.start + b, c)
            });
            let shares = log_shares(counts.view(), &[alpha])?.view().transposed();
            out[span.start * k..span.end * k].copy_from_slice(shares.values());
        }
        Ok(())
    })?;
    Ok((logs, (0..len).map(|a| (0..k).map(|c| count(a, a, c)).sum::<f64>() >= least).collect()))
}

/// ln P(class, row), from what [`fit`] returns.
pub fn joint(
    x: Data,
    levels: &Levels,
    logs: MatrixView<f64>,
    parents: &[bool],
    log_priors: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let k = log_priors.len();
    check(logs, levels, k)?;
    same_size("the length of the list of parents", parents.len(), levels.len())?;
    let add = |(present, terms): &mut (Vec<usize>, Vec<f64>),
               rows: Range<usize>,
               out: &mut [f64]| {
        vectorized!(_simd => for (i, out) in rows.zip(out.chunks_exact_mut(k)) {
            present.clear();
            levels.for_each(x, i, |level| present.push(level));
            terms.clear();
            for &a in present.iter().filter(|&&a| parents[a]) {
                terms.extend((0..k).map(|c| present.iter().map(|&b| logs.row(a)[b * k + c]).sum::<f64>()));
            }
            if terms.is_empty() {
                terms.extend((0..k).map(|c| present.iter().map(|&a| logs.row(a)[a * k + c]).sum::<f64>()));
            }
            for (c, out) in out.iter_mut().enumerate() {
                let terms = terms[c..].iter().step_by(k);
                let count = terms.len() as f64;
                let top = terms.clone().copied().fold(f64::NEG_INFINITY, f64::max);
                let mean = || terms.map(|term| (term - top).exp()).sum::<f64>() / count;
                *out += if top.is_finite() { top + mean().ln() } else { top };
            }
        });
    };
    super::joint(x, levels.n_features(), log_priors, k * x.n_cols() * (x.n_cols() + 16), add, ctx)
}
