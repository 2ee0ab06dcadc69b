//! Newton's method with a line search; under an L1 penalty, proximal Newton (Lee, Sun and Saunders,
//! 2014).
//!
//! A quadratic falls by half of what its slope promises. Where a whole step falls by much more, the
//! loss is on an exponential tail, and the search goes further. A tail that goes on falling when
//! there is nothing left to gain has no end: the classes are separable.

use super::direction::{Smooth, proximal_step};
use super::{Loss, Outcome, Params};
use crate::data::median;
use crate::error::no_overflow;
use crate::linear::penalty::Penalty;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, inner};
use crate::softmax::centre;
use crate::{Context, Result};

/// Between the share of its promise that a step gains on a quadratic, 1/2, and on a tail, 1 - 1/e.
const TAIL: f64 = 0.56;

/// Shares of the objective: a gain that is of no account, and one that rounding hides.
const NEGLIGIBLE: f64 = 1e-9;
const HIDDEN: f64 = 1e-13;

pub(super) struct Path {
    pub weights: Vec<f64>,
    /// The objective after each step.
    pub curve: Vec<f64>,
    pub outcome: Outcome,
}

/// The objective along a direction.
struct Line<'a, L> {
    loss: &'a mut L,
    penalty: Penalty,
    weights: &'a [f64],
    direction: &'a [f64],
    step: f64,
    value: f64,
}

impl<L: Loss> Line<'_, L> {
    fn point(&self, step: f64) -> Vec<f64> {
        self.weights.iter().zip(self.direction).map(|(w, d)| w + step * d).collect()
    }

    fn go_to(&mut self, step: f64) -> Result<f64> {
        self.value = self.loss.advance(step - self.step)? + self.penalty.value(&self.point(step));
        self.step = step;
        Ok(self.value)
    }

    /// Doubles the step while the objective falls, `times` at most.
    fn extend(&mut self, times: usize) -> Result<()> {
        for _ in 0..times {
            let (step, value) = (self.step, self.value);
            if self.go_to(2.0 * step)? >= value {
                return self.go_to(step).map(drop);
            }
        }
        Ok(())
    }
}

pub(super) fn solve(
    loss: &mut impl Loss,
    mut weights: Vec<f64>,
    penalty: Penalty,
    params: &Params,
    ctx: Context,
) -> Result<Path> {
    let (k, goal, mut rng) = (loss.k(), params.tol.powi(2).max(HIDDEN), Rng::new(0));
    balance(&mut weights, k, penalty);
    let mut objective = loss.move_to(&weights)? + penalty.value(&weights);
    no_overflow("The loss", &[objective])?;
    let (first, mut curve, mut outcome, mut remaining) =
        (objective, Vec::new(), Outcome::Stopped, 1f64);
    let (mut smooth, mut is_on_tail, mut has_settled) = (Smooth::new(penalty), false, false);
    while curve.len() < params.max_iter && outcome == Outcome::Stopped {
        let mut gradient = loss.gradient()?;
        penalty.add_slope(&weights, &mut gradient);
        let direction = match penalty.l1 > 0.0 {
            true => proximal_step(loss, &gradient, &weights, penalty, &mut rng, ctx)?,
            false => smooth.step(loss, &gradient, objective, remaining, is_on_tail, ctx)?,
        };
        no_overflow("A Newton step", &direction)?;
        loss.aim(&direction)?;
        let mut line = Line {
            loss,
            penalty,
            weights: &weights,
            direction: &direction,
            step: 0.0,
            value: objective,
        };
        let promised = penalty.rough_value(&weights)
            - penalty.rough_value(&line.point(1.0))
            - inner(&gradient, &direction);
        let gained = objective - line.go_to(1.0)?;
        // With no penalty the objective may tend to zero, and is no measure of a gain.
        let negligible = NEGLIGIBLE * if penalty.is_none() { first } else { objective };
        // A tail does not end at once in an optimum: if nothing is left after one, it has flattened out.
        let flattened = (is_on_tail && penalty.is_none()).then_some(Outcome::Separable);
        is_on_tail = gained > TAIL * promised && penalty.l1 == 0.0;
        if promised <= HIDDEN * objective {
            outcome = flattened.unwrap_or(Outcome::Converged);
            if gained < -HIDDEN * objective {
                line.go_to(0.0)?;
            }
        } else if is_on_tail {
            // One wild value can make a tail of its own, beyond which the other rows have much to
            // gain. A plain step comes first, to leave nothing but the tail in the direction.
            if promised > negligible {
                line.extend(1)?;
            } else if std::mem::replace(&mut has_settled, true) {
                line.extend(64)?;
                // A tail of many rows holds some times what its first step promises, but no more.
                has_settled = objective - line.value <= 1e3 * negligible;
                if has_settled {
                    outcome =
                        if penalty.is_none() { Outcome::Separable } else { Outcome::Converged };
                    line.go_to(1.0)?;
                }
            }
        } else {
            let falls = |line: &Line<_>| line.value <= objective - 0.01 * line.step * promised;
            while !falls(&line) && line.step > 1e-12 {
                line.go_to(0.5 * line.step)?;
            }
            // The promise bounds what is left only if there is no tail in it.
            let is_quadratic = penalty.l1 > 0.0 || gained <= 0.51 * promised;
            if promised <= goal * objective && is_quadratic {
                outcome = Outcome::Converged;
            } else if !falls(&line) {
                outcome = flattened.unwrap_or(outcome);
                break;
            }
        }
        let (step, before) = (line.step, remaining);
        (objective, remaining) = (line.value, (promised / objective).clamp(goal, 1.0));
        add_scaled(&mut weights, step, &direction);
        objective -= penalty.value(&weights);
        balance(&mut weights, k, penalty);
        objective += penalty.value(&weights);
        curve.push(objective);
        ctx.advance(((remaining / before).ln() / goal.ln()).max(0.0));
    }
    Ok(Path { weights, curve, outcome })
}

/// The loss is blind to a shift of all `k` weights of a column. Makes the one that the penalty likes
/// best: for the elastic net, a median (Li and Osher, 2009).
fn balance(weights: &mut [f64], k: usize, penalty: Penalty) {
    if k == 1 {
        return;
    }
    let (rough, smooth) = weights.split_at_mut(if penalty.l1 > 0.0 { penalty.len } else { 0 });
    centre(smooth, k);
    for weights in rough.chunks_exact_mut(k).filter(|weights| weights.iter().any(|&w| w != 0.0)) {
        let mean = weights.iter().sum::<f64>() / k as f64;
        let pull = |i: usize| (k as f64 - 2.0 * i as f64) / k as f64 * penalty.l1 / penalty.l2;
        // Under L1 alone, an even number of weights leaves a choice; they stay where they are if they may.
        let middle = if penalty.l2 > 0.0 { mean } else { 0.0 };
        let others = (0..=k).map(|i| middle + if 2 * i == k { 0.0 } else { pull(i) });
        let shift = median(weights.iter().copied().chain(others).collect());
        weights.iter_mut().for_each(|weight| *weight -= shift);
    }
}
