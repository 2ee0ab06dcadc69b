//! Newton's method with a line search; under an L1 penalty, proximal Newton (Lee, Sun and Saunders,
//! 2014).
//!
//! A small Newton decrement only suggests an optimum, since a far row can hide any gain from it.
//! The gradient has to pass the test of [`RobustDiagonal`] too. If it does not, or backtracking
//! fails, the method goes on without its short cuts: in `f64`, from fresh scores, with a
//! preconditioner that is exact or else robust, and with an exact line search.

use super::direction::{Smooth, proximal_step};
use super::separation::is_separable;
use super::{Loss, Outcome, Params};
use crate::data::median;
use crate::error::no_overflow;
use crate::optim::line_search;
use crate::optim::penalty::Penalty;
use crate::optim::softmax::centre;
use crate::optim::stationarity::RobustDiagonal;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, Result, memory};

/// A whole step gains 1/2 of the Newton decrement on a quadratic, and 1 - 1/e on an exponential
/// tail. Above this fraction, a longer step is worth trying.
const TAIL: f64 = 0.56;

/// The fraction of the objective that rounding hides.
const HIDDEN: f64 = 1e-13;

/// Once the decrement is this fraction of the first objective, a fit that has an optimum changes no
/// probability by much. One that still does may be separable.
const SETTLED: f64 = 1e-5;

/// The greatest fraction of the objective that is put down to the rounding of scores, where huge
/// weights cancel. A fit that is noisier than this has not converged.
const MOST_ROUNDING: f64 = 1e-5;

/// Backtracking gives way to the exact search below this step.
const SHORTEST_STEP: f64 = 1e-3;

/// The exact search goes no further, which on a tail is a factor of e¹⁶ in the probabilities.
const LONGEST_STEP: f64 = 16.0;

/// Ordinary fits take half as many steps. One in `f32` that has not ended is lost in the rounding of
/// a far row's scores.
const MOST_F32_STEPS: usize = 30;

/// The method gives up after so many steps in a row whose gains are hidden.
const MOST_IDLE_STEPS: usize = 20;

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
    /// The objective at a step of zero.
    start: f64,
    step: f64,
    value: f64,
}

impl<L: Loss> Line<'_, L> {
    fn go_to(&mut self, step: f64) -> Result<f64> {
        let penalty = self.penalty.value_along(self.weights, self.direction, step);
        self.value = self.loss.advance(step)? + penalty;
        self.step = step;
        Ok(self.value)
    }

    /// Takes the whole step, unless it is a loss.
    fn finish(&mut self) -> Result<()> {
        let is_no_loss = self.go_to(1.0)? <= self.start * (1.0 + HIDDEN);
        if is_no_loss { Ok(()) } else { self.go_to(0.0).map(drop) }
    }

    /// Halves the step until Armijo's condition holds, and says whether it came to.
    fn backtrack(&mut self, decrement: f64) -> Result<bool> {
        let mut step = 1.0;
        while step >= SHORTEST_STEP {
            if self.go_to(step)? < self.start - 0.01 * step * decrement {
                return Ok(true);
            }
            step /= 2.0;
        }
        Ok(false)
    }

    /// Doubles the step if that is better.
    fn extend(&mut self) -> Result<()> {
        let step = self.step;
        let value = self.value;
        if self.go_to(2.0 * step)? < value { Ok(()) } else { self.go_to(step).map(drop) }
    }

    /// Goes to the least point.
    fn minimise(&mut self) -> Result<()> {
        let mut slope = |step: f64| {
            self.go_to(step)?;
            Ok(self.loss.slope() + self.penalty.slope_along(self.weights, self.direction, step))
        };
        let first_slope = slope(0.0)?;
        let step = match first_slope < 0.0 {
            true => line_search::minimise(first_slope, LONGEST_STEP, slope)?,
            false => 0.0,
        };
        self.go_to(step).map(drop)
    }
}

/// Whether `weights`, which are the current point of the `loss`, pass the test of [`RobustDiagonal`].
pub(super) fn is_stationary(
    loss: &impl Loss,
    weights: &[f64],
    penalty: Penalty,
    objective: f64,
    tol: f64,
) -> Result<bool> {
    let mut gradient = loss.gradient()?;
    penalty.add_slope(weights, &mut gradient);
    let diagonal = RobustDiagonal::new(&loss.absolute_moments(None)?, objective)?;
    Ok(diagonal.is_stationary(&gradient, weights, None, penalty, tol * tol, objective))
}

pub(super) fn solve(
    loss: &mut impl Loss,
    mut weights: Vec<f64>,
    penalty: Penalty,
    params: &Params,
    ctx: Context,
) -> Result<Path> {
    let k = loss.k();
    let goal = params.tol.powi(2).max(HIDDEN);
    balance(&mut weights, k, penalty);
    let mut objective = loss.move_to(&weights)? + penalty.value(&weights);
    no_overflow("The loss", &[objective])?;
    let first = objective;
    let mut rng = Rng::new(0);
    let mut smooth = Smooth::new(penalty);
    let mut curve = Vec::new();
    let mut outcome = Outcome::Stopped;
    let mut remaining = 1f64;
    let mut is_on_tail = false;
    let mut is_exact = false;
    let mut may_be_separable = false;
    let mut idle_steps = 0;
    while curve.len() < params.max_iter && outcome == Outcome::Stopped {
        is_exact |= curve.len() >= MOST_F32_STEPS && loss.epsilon() > f64::EPSILON;
        if is_exact {
            loss.be_exact()?;
            smooth.be_exact();
            objective = loss.move_to(&weights)? + penalty.value(&weights);
        }
        let mut gradient = loss.gradient()?;
        penalty.add_slope(&weights, &mut gradient);
        let direction = match penalty.l1 > 0.0 {
            true => proximal_step(loss, &gradient, &weights, penalty, is_exact, &mut rng, ctx)?,
            false => smooth.step(loss, &gradient, objective, remaining, is_on_tail, ctx)?,
        };
        no_overflow("A Newton step", &direction)?;
        loss.aim(&direction)?;
        let decrement = -inner(&gradient, &direction) - penalty.l1_change(&weights, &direction);

        // With no penalty the objective may tend to zero, and is then no measure of a gain.
        let scale = if penalty.is_none() { objective.max(1e-3 * first) } else { objective };
        let reachable = goal.max((smooth.rounding(&weights) / scale).min(MOST_ROUNDING));
        let mut is_optimal = decrement <= reachable * scale;
        if penalty.is_none() && decrement <= SETTLED * first {
            let changes = loss.large_changes()?;
            may_be_separable |= changes.significant + changes.negligible > 0;
            if changes.significant > 0 {
                is_exact = true;
                is_optimal = false;
            }
        }
        if is_optimal {
            // Sentinels in rows of two classes hide a third's tail, unless it has a test of its own.
            let by_class = k > 1 && (is_on_tail || is_exact);
            for class in (0..if by_class { k } else { 1 }).map(|class| by_class.then_some(class)) {
                let diagonal = RobustDiagonal::new(&loss.absolute_moments(class)?, objective)?;
                is_optimal &=
                    diagonal.is_stationary(&gradient, &weights, class, penalty, reachable, scale);
            }
            if !is_optimal {
                smooth.be_robust();
                is_exact = true;
            }
        }

        let mut line = Line {
            loss,
            penalty,
            weights: &weights,
            direction: &direction,
            start: objective,
            step: 0.0,
            value: objective,
        };
        if is_optimal {
            line.finish()?;
            outcome = Outcome::Converged;
        } else if !is_exact && line.backtrack(decrement)? {
            is_on_tail = objective - line.value > TAIL * decrement;
            if is_on_tail && penalty.l1 == 0.0 {
                line.extend()?;
            }
        } else {
            is_exact = true;
            line.minimise()?;
        }
        let step = line.step;
        idle_steps = if objective - line.value > HIDDEN * scale { 0 } else { idle_steps + 1 };
        objective = line.value;
        add_scaled(&mut weights, step, &direction);
        objective -= penalty.value(&weights);
        balance(&mut weights, k, penalty);
        objective += penalty.value(&weights);
        curve.push(objective);

        let before = std::mem::replace(&mut remaining, (decrement / scale).clamp(goal, 1.0));
        ctx.advance(((remaining / before).ln() / goal.ln()).max(0.0));
        if idle_steps == MOST_IDLE_STEPS {
            break;
        }
    }
    if penalty.is_none()
        && (may_be_separable || is_exact)
        && is_separable(loss, memory::copy(&weights)?, ctx)?
    {
        outcome = Outcome::Separable;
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
