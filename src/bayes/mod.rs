//! Naive Bayes: P(class, x) = P(class) Π P(xⱼ | class), and AODE, which relaxes that.
//!
//! Each model has three steps. One pass over the rows gives *statistics* for each class, which add
//! up across batches; those give the *parameters*; and the parameters give each row's `joint` log
//! probability with each class. A NaN is a missing value, and is left out at every step.

pub mod aode;
pub mod categorical;
pub mod counts;
pub mod gaussian;

use std::ops::Range;

use crate::data::Weights;
use crate::error::same_size;
use crate::optim::softmax::normalise;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::first_greatest;
use crate::{Context, Data, Error, Matrix, MatrixView, Result, memory};

/// Weighted rows, each of a class.
#[derive(Clone)]
pub struct Labelled<'a> {
    x: Data<'a>,
    labels: &'a [u32],
    weights: Weights<'a>,
    totals: Vec<f64>,
}

impl<'a> Labelled<'a> {
    /// `labels` numbers the classes from zero. A batch need not have them all, nor any weight.
    pub fn new(
        x: Data<'a>,
        labels: &'a [u32],
        n_classes: usize,
        weights: Option<&'a [f64]>,
    ) -> Result<Self> {
        x.check_size()?;
        let weights = Weights::of_batch(weights, x.n_rows())?;
        Ok(Self {
            x,
            labels,
            weights,
            totals: weights.by_class(labels, x.n_rows(), Some(n_classes))?,
        })
    }

    /// The total weight of each class.
    pub fn class_totals(&self) -> &[f64] {
        &self.totals
    }

    fn n_classes(&self) -> usize {
        self.totals.len()
    }
}

/// The log of each count's share of its row, with `alphas` added: one for all, or one for each
/// column. A row with nothing in it is shared evenly.
pub fn log_shares(counts: MatrixView<f64>, alphas: &[f64]) -> Result<Matrix<f64>> {
    if alphas.len() != 1 {
        same_size("the length of alpha", alphas.len(), counts.n_cols())?;
    }
    let mut shares = Matrix::from_fn(counts.n_rows(), counts.n_cols(), |i, j| {
        counts.row(i)[j] + alphas[j % alphas.len()]
    });
    for row in shares.chunks_mut(1) {
        if row.iter().all(|&count| count == 0.0) {
            row.fill(1.0);
        }
        let total = row.iter().sum::<f64>().ln();
        if !total.is_finite() {
            return Err(Error::Overflow { what: "The sum of the counts" });
        }
        row.iter_mut().for_each(|count| *count = count.ln() - total);
    }
    Ok(shares)
}

/// A table that starts with `log_priors` in each row, to which `add` adds a few rows' likelihoods.
fn joint<S: Default>(
    x: Data,
    n_features: usize,
    log_priors: &[f64],
    work: usize,
    add: impl Fn(&mut S, Range<usize>, &mut [f64]) + Sync,
    ctx: Context,
) -> Result<Matrix<f64>> {
    same_size("the number of features of X", x.n_cols(), n_features)?;
    x.check_size()?;
    let n = x.n_rows();
    let k = log_priors.len();
    let size = rows_per_task(4 * work);
    let mut out = Matrix::for_results(n, k)?;
    let tasks = chunks(n, size).zip(out.chunks_mut(size));
    ctx.for_work(n * work).for_each_with(tasks, S::default, |scratch, (rows, out)| {
        x.check_rows_allowing_nan(rows.clone())?;
        out.chunks_exact_mut(k).for_each(|row| row.copy_from_slice(log_priors));
        add(scratch, rows, out);
        let is_spoilt = out.iter().fold(false, |any, &v| any | v.is_nan() | (v == f64::INFINITY));
        if is_spoilt { Err(Error::Overflow { what: "A log probability" }) } else { Ok(()) }
    })?;
    Ok(out)
}

/// A row's joint log probabilities; or, if every class finds it impossible, the priors.
fn informative<'a>(row: &'a [f64], log_priors: &'a [f64]) -> &'a [f64] {
    if row.iter().all(|&value| value == f64::NEG_INFINITY) { log_priors } else { row }
}

/// The probability of each class given each row, or its logarithm.
pub fn posteriors(
    joint: MatrixView<f64>,
    log_priors: &[f64],
    logarithms: bool,
    ctx: Context,
) -> Result<Matrix<f64>> {
    same_size("the number of priors", log_priors.len(), joint.n_cols())?;
    let mut out = Matrix::for_results(joint.n_rows(), joint.n_cols())?;
    for (out, row) in out.chunks_mut(1).zip(joint.rows()) {
        out.copy_from_slice(informative(row, log_priors));
    }
    normalise(&mut out, logarithms, ctx).map(|()| out)
}

/// The most probable class of each row, and of equals the first.
pub fn winners(joint: MatrixView<f64>, log_priors: &[f64]) -> Vec<u32> {
    let winner = |row| first_greatest(informative(row, log_priors)) as u32;
    memory::or_unwind(memory::collect(joint.rows().map(winner)))
}
