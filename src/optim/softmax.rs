//! The softmax and its cross-entropy, with every digit kept in the tails.
//!
//! Each row's largest score is subtracted before the exponential, so nothing overflows. The other
//! classes' exponentials are summed apart from the 1 that the largest gives, so that 1 - p and
//! ln p keep their digits when p is near 1.
//!
//! A row of one score is a binary problem: it scores the second class, against 0 for the first.

use crate::error::check_overflow;
use crate::parallel::rows_per_task;
use crate::simd::math::{exp, ln_1p, map_in_place};
use crate::simd::vector::argmax;
use crate::simd::{Simd, SimdBase, specialize_short_len, vectorized};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The vector exponential never returns zero, but has a floor below this. A result as small as this
/// is taken to have underflowed.
const UNDERFLOW: f64 = 1e-250;

/// Subtracts its mean from each row of `n_classes` values. That changes no softmax.
pub(crate) fn center_rows(values: &mut [f64], n_classes: usize) {
    for row in values.chunks_exact_mut(n_classes) {
        let mean = row.iter().sum::<f64>() / n_classes as f64;
        row.iter_mut().for_each(|value| *value -= mean);
    }
}

/// The largest score of a row, and the first class that has it.
#[derive(Clone, Copy, Default)]
struct RowMax {
    score: f64,
    class: usize,
}

/// Buffers with a value for each row of a batch, kept from one batch to the next.
#[derive(Default)]
pub(crate) struct SoftmaxWorkspace {
    maxima: Vec<RowMax>,
    /// Σ e^(score - max) over all classes but that of the maximum.
    other_sums: Vec<f64>,
    /// ln(1 + other sum), which is the log-sum-exp less the maximum.
    log_sums: Vec<f64>,
    label_scores: Vec<f64>,
}

impl SoftmaxWorkspace {
    /// Calls `each` with the index of each row and its loss, -ln p(label). The `scores` become the
    /// gradient of that: p, less 1 for the label.
    pub fn cross_entropy(
        &mut self,
        scores: &mut [f64],
        labels: &[u32],
        each: impl FnMut(usize, f64),
    ) {
        let n_scores = scores.len() / labels.len();
        let label_score = |(row, &label): (&[f64], &u32)| match n_scores {
            1 => row[0] * f64::from(label),
            _ => row[label as usize],
        };
        self.label_scores.clear();
        self.label_scores.extend(scores.chunks_exact(n_scores).zip(labels).map(label_score));

        vectorized!(simd => self.cross_entropy_kernel(simd, scores, labels, n_scores, each));
    }

    #[inline(always)]
    fn cross_entropy_kernel<S: Simd>(
        &mut self,
        simd: S,
        scores: &mut [f64],
        labels: &[u32],
        n_scores: usize,
        each: impl FnMut(usize, f64),
    ) {
        self.exponentiate(simd, scores, n_scores);
        specialize_short_len(
            n_scores,
            #[inline(always)]
            |n_scores| self.losses_and_gradients(scores, labels, n_scores, each),
        );
    }

    /// Reports each row's loss, and replaces its `exponentials` with its gradient.
    #[inline(always)]
    fn losses_and_gradients(
        &self,
        exponentials: &mut [f64],
        labels: &[u32],
        n_scores: usize,
        mut each: impl FnMut(usize, f64),
    ) {
        for (i, (row, &label)) in exponentials.chunks_exact_mut(n_scores).zip(labels).enumerate() {
            let max = self.maxima[i];
            let others = self.other_sums[i];
            let label = label as usize;
            each(i, max.score - self.label_scores[i] + self.log_sums[i]);

            let normalizer = (1.0 + others).recip();
            if n_scores == 1 {
                // Arithmetic selects the wrong class's exponential: a branch is unpredictable here.
                let is_right = f64::from(u8::from(max.class == label));
                let wrong = is_right * others + (1.0 - is_right);
                row[0] = (1.0 - 2.0 * label as f64) * normalizer * wrong;
            } else {
                let wrong = others + (1.0 - row[label]);
                row.iter_mut().for_each(|value| *value *= normalizer);
                row[label] = -wrong * normalizer;
            }
        }
    }

    /// Replaces each score with e^(score - max), and fills the buffers. A lone score is replaced
    /// with the exponential of the less likely class.
    #[inline(always)]
    fn exponentiate<S: Simd>(&mut self, simd: S, scores: &mut [f64], n_scores: usize) {
        self.maxima.clear();
        self.other_sums.clear();
        if n_scores == 1 {
            self.exponentiate_binary(simd, scores);
        } else {
            self.exponentiate_multiclass(simd, scores, n_scores);
        }

        self.log_sums.clone_from(&self.other_sums);
        map_in_place(
            simd,
            &mut self.log_sums,
            #[inline(always)]
            |x| ln_1p::<S, f64>(simd, x),
        );
    }

    #[inline(always)]
    fn exponentiate_binary<S: Simd>(&mut self, simd: S, scores: &mut [f64]) {
        let max = |&score: &f64| RowMax { score: score.max(0.0), class: usize::from(score > 0.0) };
        self.maxima.extend(scores.iter().map(max));
        map_in_place(
            simd,
            scores,
            #[inline(always)]
            |x| exp::<S, f64>(simd, -x.abs()),
        );
        self.other_sums.extend_from_slice(scores);
    }

    #[inline(always)]
    fn exponentiate_multiclass<S: Simd>(&mut self, simd: S, scores: &mut [f64], n_classes: usize) {
        self.maxima.resize(scores.len() / n_classes, RowMax::default());
        specialize_short_len(
            n_classes,
            #[inline(always)]
            |n_classes| self.subtract_maxima(scores, n_classes),
        );
        map_in_place(
            simd,
            scores,
            #[inline(always)]
            |x| exp::<S, f64>(simd, x),
        );
        specialize_short_len(
            n_classes,
            #[inline(always)]
            |n_classes| self.sum_others(scores, n_classes),
        );
    }

    #[inline(always)]
    fn subtract_maxima(&mut self, scores: &mut [f64], n_classes: usize) {
        for (row, max) in scores.chunks_exact_mut(n_classes).zip(&mut self.maxima) {
            let class = argmax(row);
            let score = row[class];
            row.iter_mut().for_each(|value| *value -= score);
            *max = RowMax { score, class };
        }
    }

    #[inline(always)]
    fn sum_others(&mut self, exponentials: &[f64], n_classes: usize) {
        let rows = exponentials.chunks_exact(n_classes).zip(&self.maxima);
        self.other_sums.extend(rows.map(|(row, max)| sum_except(row, max.class)));
    }
}

/// The sum of all `values` but one. A bit mask leaves that out, since a branch is unpredictable.
#[inline(always)]
fn sum_except(values: &[f64], skipped: usize) -> f64 {
    let masked = |(index, value): (usize, &f64)| {
        let mask = u64::from(index == skipped).wrapping_sub(1);
        f64::from_bits(value.to_bits() & mask)
    };
    values.iter().enumerate().map(masked).sum()
}

/// The probability of each class, or its logarithm, from a row of scores for each sample. A score
/// may be -∞, as long as not all in its row are.
pub fn probabilities(
    scores: MatrixView<f64>,
    logarithms: bool,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n_rows = scores.n_rows();
    let mut out = match scores.n_cols() {
        1 => Matrix::from_fn(n_rows, 2, |i, class| if class == 1 { scores.row(i)[0] } else { 0.0 }),
        n_classes => Matrix::new(memory::copy(scores.values())?, n_rows, n_classes)?,
    };
    softmax_in_place(&mut out, logarithms, ctx)?;
    Ok(out)
}

/// As [`probabilities`], but in place, and with a score for every class.
pub(crate) fn softmax_in_place(
    scores: &mut Matrix<f64>,
    logarithms: bool,
    ctx: Context,
) -> Result<()> {
    let n_classes = scores.n_cols();
    if n_classes < 2 {
        scores.values_mut().fill(if logarithms { 0.0 } else { 1.0 });
        return Ok(());
    }

    let normalize_batch = |scratch: &mut (SoftmaxWorkspace, Vec<f64>), scores: &mut [f64]| {
        let (workspace, exponentials) = scratch;
        exponentials.clear();
        exponentials.extend_from_slice(scores);
        vectorized!(simd => workspace.exponentiate(simd, exponentials, n_classes));

        let rows = scores.chunks_exact_mut(n_classes).zip(exponentials.chunks_exact(n_classes));
        for (i, (row, exponentials)) in rows.enumerate() {
            let max = workspace.maxima[i].score;
            let normalizer = (1.0 + workspace.other_sums[i]).recip();
            check_overflow("A score", &[max, normalizer])?;
            for (score, &exponential) in row.iter_mut().zip(exponentials) {
                *score = if logarithms {
                    *score - max - workspace.log_sums[i]
                } else if exponential > UNDERFLOW {
                    exponential * normalizer
                } else {
                    0.0
                };
            }
        }
        Ok(())
    };
    // An exponential counts as 16 multiply-adds. Batches are kept small enough for the cache.
    let ctx = ctx.for_work(16 * scores.values().len());
    let batches = scores.chunks_mut(rows_per_task(256 * n_classes));
    ctx.for_each_with(batches, Default::default, normalize_batch)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard, assert_close};

    fn naive_log_softmax(row: &[f64]) -> Vec<f64> {
        let scores = if row.len() == 1 { vec![0.0, row[0]] } else { row.to_vec() };
        let max = scores.iter().copied().fold(f64::MIN, f64::max);
        let log_sum = scores.iter().map(|score| (score - max).exp()).sum::<f64>().ln();
        scores.iter().map(|score| score - max - log_sum).collect()
    }

    #[test]
    fn probabilities_losses_and_gradients_match_the_formula() {
        let ctx = Context::default();
        for (hazard, n_scores) in Hazard::ALL.into_iter().flat_map(|h| [1, 3, 7].map(|k| (h, k))) {
            let scores = testing::table(hazard, 37, n_scores, 5);
            let labels: Vec<u32> = (0..37).map(|i| i % n_scores.max(2) as u32).collect();
            let found = probabilities(scores.view(), false, ctx).unwrap();
            let found_logs = probabilities(scores.view(), true, ctx).unwrap();
            let mut gradients = scores.clone();
            let mut losses = [0.0; 37];
            SoftmaxWorkspace::default()
                .cross_entropy(gradients.values_mut(), &labels, |i, l| losses[i] = l);

            for (i, &label) in labels.iter().enumerate() {
                let logs = naive_log_softmax(scores.row(i));
                let mut expected: Vec<f64> = logs.iter().map(|log| log.exp()).collect();
                assert_close(found.row(i), &expected, 1e-13);
                assert_close(found_logs.row(i), &logs, 1e-13);

                let loss = -logs[label as usize];
                assert!((losses[i] - loss).abs() <= 1e-13 * (1.0 + loss));
                expected[label as usize] -= 1.0;
                for (found, expected) in gradients.row(i).iter().rev().zip(expected.iter().rev()) {
                    assert!((found - expected).abs() <= 1e-13);
                }
            }
        }
    }

    #[test]
    fn a_confident_row_keeps_its_digits() {
        let tail = (-100f64).exp();
        for mut scores in [vec![100.0], vec![0.0, 100.0]] {
            let mut loss = 0.0;
            SoftmaxWorkspace::default().cross_entropy(&mut scores, &[1], |_, value| loss = value);
            assert_close(&[loss, scores[scores.len() - 1]], &[tail, -tail], 1e-13);
        }
    }
}
