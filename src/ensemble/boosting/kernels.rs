//! The losses and their derivatives on vectors of rows.

use std::ops::Range;

use super::gradients::{GradientPair, GradientTotals};
use super::loss::Loss;
use crate::MatrixView;
use crate::data::Weights;
use crate::simd::math::{exp, ln_1p};
use crate::simd::{Select, Simd, SimdBase, Vector, lanes, load, splat, store};

type F64s<S> = Vector<S, f64>;

/// The most lanes that a vector of `f64` has.
const MAX_LANES: usize = 8;

/// A built-in loss at some scores.
#[derive(Clone, Copy)]
pub(super) struct Kernel<'a> {
    pub loss: Loss<'a>,
    /// Where Huber's loss turns from squared to absolute.
    pub delta: f64,
    /// Whether the absolute and quantile losses have the subgradient 0 where a score equals its
    /// target. Otherwise such a row counts as lying above its score, and if most targets are tied
    /// at their minimum, every row has the same gradient and no tree can split.
    pub has_ties: bool,
    /// Whether derivatives are multiplied by their rows' weights.
    pub applies_weights: bool,
    pub y: &'a [f64],
    /// A row for each score, and a column for each target.
    pub scores: MatrixView<'a, f64>,
}

impl Kernel<'_> {
    /// Writes the derivatives at `rows` to `out`, which has a slice for each score, and
    /// adds them to that score's `totals`.
    #[inline(always)]
    pub fn derivatives<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        weights: Weights,
        out: &mut [&mut [GradientPair]],
        totals: &mut [GradientTotals],
    ) {
        if let [out] = out {
            let y = &self.y[rows.clone()];
            let scores = &self.scores.row(0)[rows.clone()];
            totals[0] = write_pairs(
                simd,
                weights.as_slice().map(|weights| &weights[rows]),
                self.applies_weights,
                out,
                #[inline(always)]
                |at| {
                    let y = load_padded(simd, &y[at..]);
                    self.pointwise_derivatives(simd, y, load_padded(simd, &scores[at..]))
                },
            );
        } else {
            self.softmax_derivatives(simd, rows, weights, out, totals);
        }
    }

    /// The gradient and the Hessian of a loss of one score. Where the true Hessian is zero in
    /// places, it is taken as 1, and the values of the leaves come from a line search.
    #[inline(always)]
    fn pointwise_derivatives<S: Simd>(&self, simd: S, y: F64s<S>, score: F64s<S>) -> [F64s<S>; 2] {
        let one = splat::<S, f64>(simd, 1.0);
        let zero = splat::<S, f64>(simd, 0.0);
        match self.loss {
            Loss::AbsoluteError | Loss::Quantile(_) => {
                let (above, below) = match self.loss {
                    Loss::Quantile(level) => (one - level, -one * level),
                    _ => (one, -one),
                };
                let tied = if self.has_ties { zero } else { below };
                [score.simd_eq(y).select(tied, score.simd_gt(y).select(above, below)), one]
            }
            Loss::Huber(_) => [(score - y).max(-self.delta).min(self.delta), one],
            Loss::Poisson => {
                let mean = exp_of_any(simd, score);
                [mean - y, mean]
            }
            Loss::Gamma => {
                let ratio = y * exp_of_any(simd, -score);
                [one - ratio, ratio]
            }
            Loss::LogLoss { .. } => {
                // The probability of the wrong class is found directly, to keep its digits.
                let sign = one - y - y;
                let margin = sign * score;
                let odds = exp::<S, f64>(simd, -margin.abs());
                let likelier = one / (one + odds);
                let other = odds * likelier;
                [sign * margin.simd_gt(0.0).select(likelier, other), likelier * other]
            }
            Loss::Exponential => {
                let sign = one - y - y;
                let loss = exp_of_any(simd, sign * score);
                [sign * loss, loss]
            }
            Loss::SquaredError | Loss::Custom(_) => [score - y, one],
        }
    }

    #[inline(always)]
    fn pointwise_loss<S: Simd>(&self, simd: S, y: F64s<S>, score: F64s<S>) -> F64s<S> {
        let residual = y - score;
        let margin = (splat::<S, f64>(simd, 1.0) - y - y) * score;
        match self.loss {
            Loss::AbsoluteError => residual.abs(),
            Loss::Quantile(level) => (residual * level).max(residual * (level - 1.0)),
            Loss::Huber(_) => {
                let clipped = residual.abs().min(self.delta);
                clipped * (residual.abs() - clipped * 0.5)
            }
            Loss::Poisson => exp_of_any(simd, score) - y * score,
            Loss::Gamma => score + y * exp_of_any(simd, -score),
            Loss::LogLoss { .. } => {
                margin.max(0.0) + ln_1p::<S, f64>(simd, exp::<S, f64>(simd, -margin.abs()))
            }
            Loss::Exponential => exp_of_any(simd, margin),
            Loss::SquaredError | Loss::Custom(_) => residual * residual * 0.5,
        }
    }

    /// For each class, the gradient p - [y = class] and the diagonal p (1 - p) of the Hessian.
    #[inline(always)]
    fn softmax_derivatives<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        weights: Weights,
        out: &mut [&mut [GradientPair]],
        totals: &mut [GradientTotals],
    ) {
        let stride = rows.len().next_multiple_of(MAX_LANES);
        let mut probabilities = crate::memory::or_unwind(crate::memory::zeros(out.len() * stride));
        for at in (0..rows.len()).step_by(lanes::<S, f64>()) {
            let batch = rows.start + at..rows.end;
            let max = self.max_score(simd, batch.clone());
            let mut sum = splat::<S, f64>(simd, 0.0);
            for (scores, out) in self.scores.rows().zip(probabilities.chunks_exact_mut(stride)) {
                let term = exp::<S, f64>(simd, load_padded(simd, &scores[batch.clone()]) - max);
                store(term, &mut out[at..]);
                sum += term;
            }
            let factor = splat::<S, f64>(simd, 1.0) / sum;
            for out in probabilities.chunks_exact_mut(stride) {
                store(load::<S, f64>(simd, &out[at..]) * factor, &mut out[at..]);
            }
        }

        let y = &self.y[rows.clone()];
        let weights = weights.as_slice().map(|weights| &weights[rows]);
        for (class, probabilities) in probabilities.chunks_exact(stride).enumerate() {
            totals[class] = write_pairs(
                simd,
                weights,
                self.applies_weights,
                out[class],
                #[inline(always)]
                |at| {
                    let p = load::<S, f64>(simd, &probabilities[at..]);
                    let is_own = load_padded(simd, &y[at..]).simd_eq(class as f64);
                    [is_own.select(p - 1.0, p), p * (splat::<S, f64>(simd, 1.0) - p)]
                },
            );
        }
    }

    /// The largest score of each of the first few `rows`.
    #[inline(always)]
    fn max_score<S: Simd>(&self, simd: S, rows: Range<usize>) -> F64s<S> {
        let mut max = splat::<S, f64>(simd, f64::NEG_INFINITY);
        for scores in self.scores.rows() {
            max = max.max(load_padded(simd, &scores[rows.clone()]));
        }
        max
    }

    /// The log loss of each of the first few `rows`, among several classes.
    #[inline(always)]
    fn softmax_loss<S: Simd>(&self, simd: S, rows: Range<usize>) -> F64s<S> {
        let y = load_padded(simd, &self.y[rows.clone()]);
        let max = self.max_score(simd, rows.clone());
        let mut sum = splat::<S, f64>(simd, 0.0);
        let mut own_score = splat::<S, f64>(simd, 0.0);
        for (class, scores) in self.scores.rows().enumerate() {
            let score = load_padded(simd, &scores[rows.clone()]);
            sum += exp::<S, f64>(simd, score - max);
            own_score = y.simd_eq(class as f64).select(score, own_score);
        }
        ln_1p::<S, f64>(simd, (sum - 1.0).max(0.0)) + (max - own_score)
    }

    /// Writes the loss of each of `rows` to `out`, which has room to round them up to a vector.
    #[inline(always)]
    pub fn losses<S: Simd>(&self, simd: S, rows: Range<usize>, out: &mut [f64]) {
        for at in (0..rows.len()).step_by(lanes::<S, f64>()) {
            let batch = rows.start + at..rows.end;
            let losses = if self.scores.n_rows() == 1 {
                let y = load_padded(simd, &self.y[batch.clone()]);
                self.pointwise_loss(simd, y, load_padded(simd, &self.scores.row(0)[batch]))
            } else {
                self.softmax_loss(simd, batch)
            };
            store(losses, &mut out[at..]);
        }
    }
}

/// Fills `out` with gradients and Hessians, and returns their totals. `derivatives(at)`
/// gives the unweighted ones for the vector of rows that starts at `at`.
#[inline(always)]
pub(super) fn write_pairs<S: Simd>(
    simd: S,
    weights: Option<&[f64]>,
    applies_weights: bool,
    out: &mut [GradientPair],
    derivatives: impl Fn(usize) -> [F64s<S>; 2],
) -> GradientTotals {
    const ONES: [f64; MAX_LANES] = [1.0; MAX_LANES];
    let width = lanes::<S, f64>();
    let zero = splat::<S, f64>(simd, 0.0);
    let mut abs_gradients = zero;
    let mut hessians = zero;

    for (index, out) in out.chunks_mut(width).enumerate() {
        let at = index * width;
        let weight = load_padded(simd, weights.map_or(&ONES[..out.len()], |own| &own[at..]));
        let [gradient, hessian] = derivatives(at);

        // A row of no weight may have any target, and so a derivative that is not finite.
        let has_weight = weight.simd_gt(0.0);
        let factor = if applies_weights { weight } else { splat::<S, f64>(simd, 1.0) };
        let gradient = has_weight.select(factor * gradient, zero);
        let hessian = has_weight.select(factor * hessian, zero);
        abs_gradients += gradient.abs();
        hessians += hessian;

        let (low, high) = gradient.interleave(hessian);
        let out: &mut [f64] = bytemuck::cast_slice_mut(out);
        if out.len() == 2 * width {
            store(low, out);
            store(high, &mut out[width..]);
        } else {
            let mut last = [0.0; 2 * MAX_LANES];
            store(low, &mut last);
            store(high, &mut last[width..]);
            out.copy_from_slice(&last[..out.len()]);
        }
    }
    GradientTotals { abs_gradient: abs_gradients.reduce_sum(), hessian: hessians.reduce_sum() }
}

/// The vector at the front of `values`, with zeros past their end.
#[inline(always)]
pub(super) fn load_padded<S: Simd>(simd: S, values: &[f64]) -> F64s<S> {
    if values.len() >= lanes::<S, f64>() {
        return load(simd, values);
    }
    let mut padded = [0.0; MAX_LANES];
    padded[..values.len()].copy_from_slice(values);
    load(simd, &padded)
}

/// eˣ for x of either sign, over the whole range of `f64`.
#[inline(always)]
fn exp_of_any<S: Simd>(simd: S, x: F64s<S>) -> F64s<S> {
    let small = exp::<S, f64>(simd, x.abs() * -0.5);
    let root = x.simd_gt(0.0).select(splat::<S, f64>(simd, 1.0) / small, small);
    root * root
}
