//! Models of counts: multinomial and Bernoulli (McCallum and Nigam, 1998), and complement (Rennie,
//! Shih, Teevan and Karger, 2003). Each is linear in x, and costs O(k) for a value that is not zero.

use std::ops::Range;

use super::{Labelled, log_shares};
use crate::data::{Row, typed};
use crate::error::{no_overflow, same_size};
use crate::linalg::scores::scores;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::math::{exp, ln_1p, map_in_place};
use crate::simd::{for_each_where, vectorized};
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, memory};

/// What a value of X says.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Event {
    /// How many times its feature occurred.
    Count,
    /// Whether its feature occurred: it did if the value is above this, which is not negative.
    Above(f64),
    /// Whether its feature occurred: 0, 1, or a probability.
    Binary,
}

impl Event {
    /// What a value counts for. NaN stays NaN.
    #[inline(always)]
    fn read(self, value: f64) -> f64 {
        match self {
            Self::Above(threshold) if !value.is_nan() => f64::from(u8::from(value > threshold)),
            _ => value,
        }
    }

    /// Whether `rows` have no missing value. Fails at one that is out of range.
    fn check(self, x: Data, rows: Range<usize>) -> Result<bool> {
        let (low, high) = match self {
            Self::Count => (0.0, f64::MAX),
            Self::Above(_) => (f64::MIN, f64::MAX),
            Self::Binary => (0.0, 1.0),
        };
        let is_clean = typed!(x, x => vectorized!(_simd => {
            let values = x.values(rows.clone()).iter().map(|v| v.f64());
            values.fold(true, |all, v| all & (v >= low) & (v <= high))
        }));
        if is_clean {
            return Ok(true);
        }
        x.check_rows_allowing_nan(rows.clone())?;
        let is_out = |&i: &usize| typed!(x, x => x.row(i).values().iter().any(|v| v.f64() < low || v.f64() > high));
        let what = if self == Self::Count {
            "Negative values in data passed as counts"
        } else {
            "Values outside [0, 1], with binarize=None,"
        };
        { rows }
            .find(is_out)
            .map_or(Ok(false), |row| Err(Error::Input(format!("{what} in row {row} of X."))))
    }
}

/// For each class and feature, the weight of its occurrences; and in as many rows again, unless they
/// are [`Event::Count`]s, the weight of the rows in which it is missing. Sparse counts may be
/// [in any order](crate::CsrView::in_any_order).
pub fn statistics(rows: &Labelled, event: Event, ctx: Context) -> Result<Matrix<f64>> {
    let Labelled { x, labels, weights, .. } = *rows;
    let d = x.n_cols();
    let k = rows.n_classes();
    let size = rows_per_task(64 * x.row_cost());
    let height = if event == Event::Count { k } else { 2 * k };
    let add = |(): &mut (), batch: Range<usize>, sums: &mut [f64]| {
        let is_whole = event.check(x, batch.clone())?;
        typed!(x, x => vectorized!(_simd => for i in batch {
            let row = x.row(i);
            let weight = weights.get(i);
            let start = labels[i] as usize * d;
            match (event, row) {
                (Event::Count | Event::Binary, _) if is_whole => row.add_to(&mut sums[start..], weight),
                (Event::Above(threshold), Row::Dense(values)) if is_whole => {
                    for (sum, value) in sums[start..].iter_mut().zip(values) {
                        *sum += if value.f64() > threshold { weight } else { 0.0 };
                    }
                }
                _ => row.for_each(|j, value| match event.read(value) {
                    value if !value.is_nan() => sums[start + j] += weight * value,
                    _ if event != Event::Count => sums[k * d + start + j] += weight,
                    _ => {}
                }),
            }
        }));
        Ok(())
    };
    let sums = ctx.sum(chunks(x.n_rows(), size), 2 * size * x.row_cost(), height * d, add)?;
    no_overflow("A count", &sums)?;
    Matrix::new(sums, height, d)
}

/// The weights of complement naive Bayes: minus the log shares among all the other classes, or with
/// `norm`, those over their sum.
pub fn complement_weights(
    counts: MatrixView<f64>,
    alphas: &[f64],
    norm: bool,
) -> Result<Matrix<f64>> {
    let totals: Vec<f64> =
        memory::collect((0..counts.n_cols()).map(|j| counts.rows().map(|row| row[j]).sum()))?;
    let others =
        Matrix::from_fn(counts.n_rows(), counts.n_cols(), |c, j| totals[j] - counts.row(c)[j]);
    let mut weights = log_shares(others.view(), alphas)?;
    if weights.values().contains(&f64::NEG_INFINITY) {
        let why =
            "A feature occurs in no more than one class, so with alpha=0 its weight is infinite";
        return Err(Error::Input(format!("{why}. Use an alpha above 0.")));
    }
    for row in weights.chunks_mut(1) {
        let sum = row.iter().sum::<f64>();
        let divisor = if norm && sum < 0.0 { sum } else { -1.0 };
        row.iter_mut().for_each(|weight| *weight /= divisor);
    }
    Ok(weights)
}

/// ln P(occurs | class), from the [`statistics`] of events that are not counts.
pub fn bernoulli_log_probabilities(
    sums: MatrixView<f64>,
    class_totals: &[f64],
    alphas: &[f64],
) -> Result<Matrix<f64>> {
    let k = class_totals.len();
    let d = sums.n_cols();
    same_size("the number of rows of counts", sums.n_rows(), 2 * k)?;
    if alphas.len() != 1 {
        same_size("the length of alpha", alphas.len(), d)?;
    }
    Ok(Matrix::from_fn(k, d, |c, j| {
        let alpha = alphas[j % alphas.len()];
        let seen = class_totals[c] - sums.row(k + c)[j];
        let share = (sums.row(c)[j] + alpha) / (seen + 2.0 * alpha);
        if share.is_nan() { 0.5 } else { share.clamp(0.0, 1.0) }.ln()
    }))
}

/// ln(1 - p) for each ln p of `logs`.
fn log_complements(logs: &[f64]) -> Vec<f64> {
    let mut out = memory::or_unwind(memory::copy(logs));
    vectorized!(simd => map_in_place(simd, &mut out, #[inline(always)] |log| {
        let p = exp::<_, f64>(simd, log);
        -ln_1p::<_, f64>(simd, p / (-p + 1.0))
    }));
    // That loses digits as p nears 1, which few do, and takes no p as quite 0.
    for (out, log) in out.iter_mut().zip(logs).filter(|(_, log)| !(-500.0..-0.1).contains(*log)) {
        *out = (-log.exp_m1()).ln();
    }
    out
}

/// ln P(class, row), from ln P(occurs | class) for each class and feature.
pub fn joint(
    x: Data,
    event: Event,
    logs: MatrixView<f64>,
    log_priors: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let k = log_priors.len();
    let d = logs.n_cols();
    same_size("the number of rows of feature_log_prob_", logs.n_rows(), k)?;
    // With no missing value and no probability of zero, which is when this succeeds, it is one product.
    if event == Event::Count
        && let Ok(scores) = scores(x, logs, log_priors, ctx)
    {
        return Ok(scores);
    }
    if event == Event::Binary {
        event.check(x, 0..x.n_rows())?;
    }
    // Terms of -∞ are counted in k further columns, since they cannot be taken away again.
    let absent =
        if event == Event::Count { memory::zeros(k * d)? } else { log_complements(logs.values()) };
    let is_certain = |&log: &f64| log == f64::NEG_INFINITY || (event != Event::Count && log == 0.0);
    let width = if logs.values().iter().any(is_certain) { 2 * k } else { k };
    let part = |log: f64, c: usize| match (c < k, log == f64::NEG_INFINITY) {
        (true, false) => log,
        (false, true) => 1.0,
        _ => 0.0,
    };
    let class = |c: usize| if c < k { c } else { c - k };
    let without = Matrix::from_fn(d, width, |j, c| part(absent[class(c) * d + j], c));
    let gains =
        Matrix::from_fn(d, width, |j, c| part(logs.row(class(c))[j], c) - without.row(j)[c]);
    let empty_row: Vec<f64> =
        (0..width).map(|c| without.view().rows().map(|row| row[c]).sum()).collect();
    let add = |sums: &mut Vec<f64>, rows: Range<usize>, out: &mut [f64]| {
        typed!(x, x => vectorized!(_simd => for (i, out) in rows.zip(out.chunks_exact_mut(k)) {
            sums.clone_from(&empty_row);
            let mut add = |j: usize, value: f64| {
                let (factor, terms) = if value.is_nan() { (-1.0, without.row(j)) } else { (value, gains.row(j)) };
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
            };
            match x.row(i) {
                Row::Dense(values) => {
                    let read = |j: usize| event.read(values[j].f64());
                    for_each_where(d, |j| read(j) != 0.0, |j| add(j, read(j)));
                }
                row => row.for_each(|j, value| add(j, event.read(value))),
            }
            for (c, out) in out.iter_mut().enumerate() {
                *out += if sums.get(k + c).is_some_and(|&count| count > 0.0) { f64::NEG_INFINITY } else { sums[c] };
            }
        }));
    };
    super::joint(x, d, log_priors, x.row_cost() * width, add, ctx)
}
