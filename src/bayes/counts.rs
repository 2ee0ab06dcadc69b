//! What the multinomial, complement and Bernoulli models share.
//!
//! In each, ln P(row | class) is linear in the row. So it is that of a row of zeros, plus O(k) work
//! for each value that is not zero, where k is the number of classes.

use std::ops::{Range, RangeInclusive};

use super::absence::log_complements;
use super::labels::Labels;
use super::prediction::{joint_from_likelihoods, predicted_classes};
use crate::data::{Row, UnsortedData, typed};
use crate::error::require_size;
use crate::linalg::scores;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::{for_each_where, vector, vectorized};
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, Rows, memory};

/// The features whose terms one task computes. Their rows of the table should stay in cache while
/// one class after another fills its column. The value is a heuristic.
const TASK_FEATURES: usize = 256;

/// Up to this many sums are kept in registers, beside others that are ignored. It is one vector of
/// the widest kind.
const SHORT_WIDTH: usize = 8;

/// Roughly what the term of one class and feature costs, in multiply-adds.
const TERM_WORK: usize = 16;

/// What a value of X says about its feature: the *event model* of McCallum and Nigam (1998).
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Event {
    /// How many times the feature occurred.
    Count,
    /// Whether it occurred: it did if the value is above this threshold, which is not negative.
    Above(f64),
    /// Whether it occurred: 0, 1, or a probability.
    Binary,
}

impl Event {
    /// The number of occurrences that `value` stands for, which is none if it is missing.
    #[inline(always)]
    pub fn occurrences(self, value: f64) -> f64 {
        match self {
            Self::Above(threshold) => f64::from(u8::from(value > threshold)),
            _ if value.is_nan() => 0.0,
            _ => value,
        }
    }

    /// The term of each feature if it does not occur, from the `logs` of its probability.
    fn logs_of_absence(self, logs: &[f64]) -> Result<Vec<f64>> {
        if self == Self::Count { memory::zeros(logs.len()) } else { log_complements(logs) }
    }

    /// Whether any of these log probabilities makes some row impossible.
    #[inline(always)]
    fn has_certainty(self, logs: &[f64]) -> bool {
        let absence_counts = self != Self::Count;
        let is_certain = |log: f64| (log == f64::NEG_INFINITY) | (absence_counts & (log == 0.0));
        logs.iter().fold(false, |any, &log| any | is_certain(log))
    }

    fn valid_values(self) -> RangeInclusive<f64> {
        match self {
            Self::Count => 0.0..=f64::MAX,
            Self::Above(_) => f64::MIN..=f64::MAX,
            Self::Binary => 0.0..=1.0,
        }
    }

    /// Fails if a value of `rows` is out of range. Otherwise returns whether any is missing.
    pub fn check(self, x: UnsortedData, mut rows: Range<usize>) -> Result<bool> {
        let valid = self.valid_values();
        if x.all_within(rows.clone(), &valid) {
            return Ok(false);
        }
        x.check_rows_allowing_nan(rows.clone())?;
        let Some(row) = rows.find(|&i| x.any_outside(i, &valid)) else { return Ok(true) };
        let what = if self == Self::Count {
            "Negative values in data passed as counts"
        } else {
            "Values outside [0, 1], with binarize=None,"
        };
        Err(Error::Input(format!("{what} in row {row} of X.")))
    }
}

/// A matrix of `n_sum_rows` sums for each feature, to which `add` adds each batch of rows of `x`.
pub(super) fn sum_batches(
    x: UnsortedData,
    n_sum_rows: usize,
    add: impl Fn(Range<usize>, &mut [f64]) -> Result<()> + Sync,
    ctx: Context,
) -> Result<Matrix<f64>> {
    // A batch is read twice, to check it and to add it. The factor is a heuristic, which keeps the
    // batch small enough to stay in cache.
    let batch_rows = rows_per_task(64 * x.row_cost());
    let batch_work = 2 * batch_rows * x.row_cost();
    let batches = chunks(x.n_rows(), batch_rows);
    let len = n_sum_rows * x.n_cols();
    let sums = ctx.sum(batches, batch_work, len, |(): &mut (), rows, sums| add(rows, sums))?;
    Matrix::new(sums, n_sum_rows, x.n_cols())
}

/// The weighted count of each feature, in a row for each class.
pub(crate) fn statistics(x: UnsortedData, labels: &Labels, ctx: Context) -> Result<Matrix<f64>> {
    let add = |rows: Range<usize>, sums: &mut [f64]| {
        let has_missing = Event::Count.check(x, rows.clone())?;
        x.add_rows_to(sums, rows, has_missing, |i| (labels.class(i), labels.weights.get(i)));
        Ok(())
    };
    sum_batches(x, labels.n_classes(), add, ctx)
}

/// ln P(class, row), from ln P(a feature occurs | class) in a row for each class.
pub(crate) fn joint_log_proba(
    x: Data,
    event: Event,
    log_probs: MatrixView<f64>,
    log_priors: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    require_size("the number of rows of feature_log_prob_", log_probs.n_rows(), log_priors.len())?;

    // For counts it is one matrix product. That fails if a value is missing or a probability is
    // zero, and then the general path takes over.
    if event == Event::Count
        && let Ok(joint) = scores::scores(x, log_probs, log_priors, ctx)
    {
        return Ok(joint);
    }
    if event == Event::Binary {
        event.check(x.into(), 0..x.n_rows())?;
    }

    let terms = LinearTerms::new(event, log_probs, ctx)?;
    let add = |sums: &mut Vec<f64>, rows: Range<usize>, out: &mut [f64]| {
        typed!(x, x => vectorized!(_simd => terms.add_to(x, rows, sums, out)));
    };
    let row_work = x.row_cost() * terms.of_zero_row.len();
    joint_from_likelihoods(x, log_probs.n_cols(), log_priors, row_work, add, ctx)
}

/// The class of each row that has the largest [`joint_log_proba`].
pub(crate) fn predict(
    x: Data,
    event: Event,
    log_probs: MatrixView<f64>,
    log_priors: &[f64],
    ctx: Context,
) -> Result<Vec<u32>> {
    // This stores no scores. It would take the score of a lone class for one between two classes.
    if event == Event::Count
        && log_priors.len() > 1
        && let Ok(classes) = scores::predict_classes(x, log_probs, log_priors, ctx)
    {
        return Ok(classes);
    }
    predicted_classes(joint_log_proba(x, event, log_probs, log_priors, ctx)?.view(), log_priors)
}

/// The coefficients of ln P(row | class), in a row for each feature and a column for each class.
///
/// A term of -∞ could not be subtracted again. So if there is any, each class has a second column,
/// which counts such terms, and its first column sums only the others.
struct LinearTerms<'a> {
    event: Event,
    log_probs: MatrixView<'a, f64>,
    /// What each occurrence of a feature adds to the term that it has if it does not occur. Rows of
    /// zeros follow, so that [`SHORT_WIDTH`] values can be read from the start of any feature's.
    per_occurrence: Matrix<f64>,
    /// The sum over the features of the terms that they have if they do not occur.
    of_zero_row: Vec<f64>,
}

impl<'a> LinearTerms<'a> {
    fn new(event: Event, log_probs: MatrixView<'a, f64>, ctx: Context) -> Result<Self> {
        let n_classes = log_probs.n_rows();
        let n_features = log_probs.n_cols();
        let has_infinity = vectorized!(_simd => event.has_certainty(log_probs.values()));
        let width = if has_infinity { 2 * n_classes } else { n_classes };

        let mut per_occurrence = Matrix::for_results(n_features + SHORT_WIDTH, width)?;
        let tasks = chunks(n_features, TASK_FEATURES).zip(per_occurrence.chunks_mut(TASK_FEATURES));
        let ctx = ctx.for_work(TERM_WORK * log_probs.values().len());
        let partial_sums = ctx.map(tasks, |(features, out)| {
            let mut sums = memory::zeros::<f64>(width)?;
            let mut terms = memory::with_capacity::<f64>(features.len())?;
            for (class, logs) in log_probs.rows().enumerate() {
                let present = &logs[features.clone()];
                let absent = event.logs_of_absence(present)?;
                for column in (class..width).step_by(n_classes) {
                    let term = |log: f64| term_in_column(log, column >= n_classes);
                    terms.clear();
                    terms.extend(absent.iter().copied().map(term));
                    sums[column] = vector::sum(&terms);
                    terms.iter_mut().zip(present).for_each(|(own, &log)| *own = term(log) - *own);
                    for (row, &difference) in out.chunks_exact_mut(width).zip(&terms) {
                        row[column] = difference;
                    }
                }
            }
            Ok(sums)
        })?;

        let column_sum = |column: usize| partial_sums.iter().map(|sums| sums[column]).sum();
        let of_zero_row = memory::collect((0..width).map(column_sum))?;
        Ok(Self { event, log_probs, per_occurrence, of_zero_row })
    }

    /// Adds ln P(row | class) for `rows` to `out`. `sums` is scratch.
    #[inline(always)]
    fn add_to<T: Float>(
        &self,
        x: Rows<T>,
        rows: Range<usize>,
        sums: &mut Vec<f64>,
        out: &mut [f64],
    ) {
        let n_classes = self.log_probs.n_rows();
        let width = self.of_zero_row.len();
        let values = x.values(rows.clone());
        let has_missing = values.iter().fold(false, |any, value| any | value.f64().is_nan());
        sums.resize(width.max(SHORT_WIDTH), 0.0);
        for (i, out) in rows.zip(out.chunks_exact_mut(n_classes)) {
            let row = x.row(i);
            if width <= SHORT_WIDTH {
                let mut short = [0.0; SHORT_WIDTH];
                self.add_occurrences(row, &mut short);
                sums[..SHORT_WIDTH].copy_from_slice(&short);
            } else {
                sums.fill(0.0);
                self.add_occurrences(row, sums);
            }
            let sums = &mut sums[..width];
            sums.iter_mut().zip(&self.of_zero_row).for_each(|(sum, term)| *sum += term);
            if has_missing {
                row.for_each(|feature, value| {
                    if value.is_nan() {
                        self.leave_out(feature, sums);
                    }
                });
            }

            for (class, out) in out.iter_mut().enumerate() {
                let is_impossible = sums.get(n_classes + class).is_some_and(|&n| n > 0.0);
                *out += if is_impossible { f64::NEG_INFINITY } else { sums[class] };
            }
        }
    }

    /// Adds the terms of the features that occur in a `row`.
    #[inline(always)]
    fn add_occurrences<T: Float>(&self, row: Row<T>, sums: &mut [f64]) {
        let event = self.event;
        match row {
            Row::Dense(values) => for_each_where(
                values.len(),
                #[inline(always)]
                |j| event.occurrences(values[j].f64()) != 0.0,
                #[inline(always)]
                |j| self.add_feature(j, values[j].f64(), sums),
            ),
            Row::Sparse(features, values) => {
                for (&j, value) in features.iter().zip(values) {
                    self.add_feature(j as usize, value.f64(), sums);
                }
            }
        }
    }

    #[inline(always)]
    fn add_feature(&self, feature: usize, value: f64, sums: &mut [f64]) {
        let occurrences = self.event.occurrences(value);
        let start = feature * self.per_occurrence.n_cols();
        let terms = &self.per_occurrence.values()[start..][..sums.len()];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += occurrences * term);
    }

    /// Takes back what a missing `feature` added to the row of zeros. With a its term if it is
    /// absent and b its term if it occurs, that is a = b - (b - a).
    fn leave_out(&self, feature: usize, sums: &mut [f64]) {
        let n_classes = self.log_probs.n_rows();
        let differences = self.per_occurrence.row(feature);
        for (column, (sum, difference)) in sums.iter_mut().zip(differences).enumerate() {
            let log = self.log_probs.row(column % n_classes)[feature];
            *sum -= term_in_column(log, column >= n_classes) - difference;
        }
    }
}

/// What a log probability adds to one of the two columns of its class.
#[inline(always)]
fn term_in_column(log: f64, counts_infinities: bool) -> f64 {
    match (counts_infinities, log == f64::NEG_INFINITY) {
        (false, false) => log,
        (true, true) => 1.0,
        _ => 0.0,
    }
}
