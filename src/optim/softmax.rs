//! From scores to probabilities and losses, with every digit kept in the tails.

use crate::error::no_overflow;
use crate::parallel::rows_per_task;
use crate::simd::math::{exp, ln_1p, map_in_place};
use crate::simd::vector::first_greatest;
use crate::simd::{Simd, SimdBase, unrolled, vectorized};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// Takes its mean from each run of `k` values. Scores that differ so give the same probabilities.
pub(crate) fn centre(values: &mut [f64], k: usize) {
    for run in values.chunks_exact_mut(k) {
        let mean = run.iter().sum::<f64>() / k as f64;
        run.iter_mut().for_each(|value| *value -= mean);
    }
}

/// For each row, its greatest score and that score's place; Σ e^(score - greatest) over the others;
/// and ln(1 + that). A lone score stands for itself and a zero before it.
#[derive(Default)]
pub(crate) struct Exponentials {
    tops: Vec<(f64, usize)>,
    others: Vec<f64>,
    logs: Vec<f64>,
    /// The score of each row's label.
    own: Vec<f64>,
}

impl Exponentials {
    /// Replaces each score with e^(score - greatest); a lone score, with that of the lesser of its two.
    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, scores: &mut [f64], k: usize) {
        self.tops.clear();
        self.others.clear();
        if k == 1 {
            self.tops
                .extend(scores.iter().map(|&score| (score.max(0.0), usize::from(score > 0.0))));
            map_in_place(
                simd,
                scores,
                #[inline(always)]
                |x| exp::<S, f64>(simd, -x.abs()),
            );
            self.others.extend_from_slice(scores);
        } else {
            self.tops.resize(scores.len() / k, (0.0, 0));
            unrolled(
                k,
                #[inline(always)]
                |k| {
                    for (row, top) in scores.chunks_exact_mut(k).zip(&mut self.tops) {
                        let place = first_greatest(row);
                        let greatest = row[place];
                        row.iter_mut().for_each(|score| *score -= greatest);
                        *top = (greatest, place);
                    }
                },
            );
            map_in_place(
                simd,
                scores,
                #[inline(always)]
                |x| exp::<S, f64>(simd, x),
            );
            unrolled(
                k,
                #[inline(always)]
                |k| {
                    self.others.extend(scores.chunks_exact(k).zip(&self.tops).map(
                        |(row, &(_, top))| {
                            let kept = |(c, power): (usize, &f64)| {
                                power.to_bits() & u64::from(c == top).wrapping_sub(1)
                            };
                            row.iter().enumerate().map(kept).map(f64::from_bits).sum::<f64>()
                        },
                    ));
                },
            );
        }
        self.logs.clone_from(&self.others);
        map_in_place(
            simd,
            &mut self.logs,
            #[inline(always)]
            |x| ln_1p::<S, f64>(simd, x),
        );
    }

    /// Calls `each` with each row and its -ln p(label). `scores` becomes the gradient of that: p, less 1
    /// for the label.
    pub fn losses(&mut self, scores: &mut [f64], labels: &[u32], mut each: impl FnMut(usize, f64)) {
        let k = scores.len() / labels.len();
        self.own.clear();
        self.own.extend(scores.chunks_exact(k).zip(labels).map(|(row, &label)| match k {
            1 => row[0] * f64::from(label),
            _ => row[label as usize],
        }));
        vectorized!(simd => {
            self.take(simd, scores, k);

            unrolled(k, #[inline(always)] |k| for (i, (row, &label)) in scores.chunks_exact_mut(k).zip(labels).enumerate() {
                let (greatest, top) = self.tops[i];
                let others = self.others[i];
                let label = label as usize;
                each(i, greatest - self.own[i] + self.logs[i]);
                let share = (1.0 + others).recip();
                if k == 1 {
                    // The probability of the wrong class, by arithmetic: which that is cannot be guessed.
                    let is_right = f64::from(u8::from(top == label));
                    row[0] = (1.0 - 2.0 * label as f64) * share * (is_right * others + (1.0 - is_right));
                } else {
                    let wrong = others + (1.0 - row[label]);
                    row.iter_mut().for_each(|value| *value *= share);
                    row[label] = -wrong * share;
                }
            });
        });
    }
}

/// The probability of each class, or its logarithm, from a row of scores for each sample. One score
/// alone is that of the second of two classes. A score may be -∞, if not all in its row are.
pub fn probabilities(
    scores: MatrixView<f64>,
    logarithms: bool,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n = scores.n_rows();
    let k = scores.n_cols();
    let mut out = match k {
        1 => Matrix::from_fn(n, 2, |i, class| if class == 1 { scores.row(i)[0] } else { 0.0 }),
        _ => Matrix::new(memory::copy(scores.values())?, n, k)?,
    };
    normalise(&mut out, logarithms, ctx).map(|()| out)
}

/// As [`probabilities`], in place, with a score for every class.
pub(crate) fn normalise(scores: &mut Matrix<f64>, logarithms: bool, ctx: Context) -> Result<()> {
    /// e^x is floored far above this, so anything as small stands for zero.
    const NOTHING: f64 = 1e-250;
    let k = scores.n_cols();
    if k < 2 {
        scores.values_mut().fill(f64::from(u8::from(!logarithms)));
        return Ok(());
    }
    let ctx = ctx.for_work(16 * scores.values().len());
    ctx.for_each_with(
        scores.chunks_mut(rows_per_task(256 * k)),
        <(Exponentials, Vec<f64>)>::default,
        |(sums, powers), scores| {
            powers.clear();
            powers.extend_from_slice(scores);
            vectorized!(simd => sums.take(simd, powers, k));
            for (i, (row, powers)) in
                scores.chunks_exact_mut(k).zip(powers.chunks_exact(k)).enumerate()
            {
                let greatest = sums.tops[i].0;
                let share = (1.0 + sums.others[i]).recip();
                no_overflow("A score", &[greatest, share])?;
                for (score, &power) in row.iter_mut().zip(powers) {
                    *score = match logarithms {
                        true => *score - greatest - sums.logs[i],
                        false => {
                            if power > NOTHING {
                                power * share
                            } else {
                                0.0
                            }
                        }
                    };
                }
            }
            Ok(())
        },
    )
}
