//! Line searches on a convex loss plus a penalty.
//!
//! The inexact searches accept a step by Armijo's condition, and usually need one value of the
//! loss. The exact search bisects on the sign of the derivative, and needs some tens of those.
//!
//! Values alone cannot find the minimum near an outlier. Its loss goes from nothing to most of the
//! objective within a billionth of a step, and what the other rows gain meanwhile is lost in the
//! rounding of the total. The sign of the derivative is still reliable there, so every inexact
//! search falls back on the exact one.

use super::penalty::Penalty;
use crate::Result;

/// Armijo's constant: the fraction of the predicted decrease that a step must achieve.
const SUFFICIENT_DECREASE: f64 = 0.01;

/// Backtracking gives way to the exact search below this step, that is, after ten values.
const MIN_BACKTRACKING_STEP: f64 = 1e-3;

/// A whole Newton step gains 1/2 of the Newton decrement on a quadratic, and 1 - 1/e on an
/// exponential tail. This fraction lies between the two. Above it, a longer step is worth trying.
const TAIL_GAIN: f64 = 0.56;

/// A decrease under this fraction of the objective has too few digits for Armijo's condition.
const MIN_VISIBLE_DECREASE: f64 = 1e-12;

/// Bisection ends once the bracket is this fraction of the step, and the derivative this fraction
/// of its first value. It is a heuristic, which trades evaluations against Newton steps.
const BISECTION_TOLERANCE: f64 = 0.01;

/// While the bracket starts at zero it shrinks by this factor, to reach a tiny step quickly.
const FAST_SHRINK: f64 = 16.0;

/// A loss restricted to a line. A step is measured from the start of the line.
pub(crate) trait LossAlongLine {
    fn loss_at(&mut self, step: f64) -> Result<f64>;

    /// The derivative of the loss with respect to the step.
    fn derivative_at(&mut self, step: f64) -> Result<f64>;
}

/// How the length of a step is chosen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum LineSearch {
    /// The whole step, unless it raises the objective, and then none. It suits the last step,
    /// whose gain is too small to test.
    WholeOrNone,
    /// Halves the step until Armijo's condition holds, and tries doubling it on an exponential
    /// tail. It suits a smooth loss.
    Backtracking,
    /// The whole step if Armijo's condition holds. It suits a piecewise quadratic loss, on which a
    /// failure means that the step has crossed into another piece.
    WholeOrExact,
    /// The minimum along the line.
    Exact,
}

/// How a step was found.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum StepKind {
    Inexact,
    /// By backtracking, with a gain that shows the loss to be on an exponential tail.
    Tail,
    /// By the exact search, whether that was asked for or fallen back on.
    Exact,
}

/// The result of a line search. The loss was last evaluated at this step.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Step {
    /// The multiple of the direction.
    pub length: f64,
    /// The objective there.
    pub objective: f64,
    pub kind: StepKind,
}

/// The objective on the ray from `weights` in a `direction`.
pub(crate) struct Line<'a, L> {
    pub loss: &'a mut L,
    pub penalty: Penalty,
    pub weights: &'a [f64],
    pub direction: &'a [f64],
    /// The objective at `weights`.
    pub objective: f64,
    /// The decrease that a linear model predicts for a whole step: the Newton decrement.
    pub decrement: f64,
    /// The fraction of the objective that rounding hides.
    pub noise: f64,
    /// The exact search stops lengthening the step once it reaches this.
    pub max_step: f64,
}

impl<L: LossAlongLine> Line<'_, L> {
    pub fn search(mut self, method: LineSearch) -> Result<Step> {
        let inexact = match method {
            LineSearch::WholeOrNone => Some(self.whole_or_none()?),
            LineSearch::Backtracking => self.backtrack()?,
            LineSearch::WholeOrExact => self.whole_if_sufficient()?,
            LineSearch::Exact => None,
        };
        inexact.map_or_else(|| self.minimize(), Ok)
    }

    fn evaluate(&mut self, length: f64) -> Result<Step> {
        let penalty = self.penalty.value_along(self.weights, self.direction, length);
        let objective = self.loss.loss_at(length)? + penalty;
        Ok(Step { length, objective, kind: StepKind::Inexact })
    }

    /// The objective that Armijo's condition asks of a step.
    fn armijo_bound(&self, length: f64) -> f64 {
        self.objective - SUFFICIENT_DECREASE * length * self.decrement
    }

    fn whole_or_none(&mut self) -> Result<Step> {
        let whole = self.evaluate(1.0)?;
        let is_no_worse = whole.objective <= self.objective * (1.0 + self.noise);
        if is_no_worse { Ok(whole) } else { self.evaluate(0.0) }
    }

    fn whole_if_sufficient(&mut self) -> Result<Option<Step>> {
        let whole = self.evaluate(1.0)?;
        let is_visible = self.decrement > MIN_VISIBLE_DECREASE * self.objective;
        Ok((is_visible && whole.objective <= self.armijo_bound(1.0)).then_some(whole))
    }

    fn backtrack(&mut self) -> Result<Option<Step>> {
        let mut length = 1.0;
        while length >= MIN_BACKTRACKING_STEP {
            let step = self.evaluate(length)?;
            if step.objective < self.armijo_bound(length) {
                return self.extend_on_tail(step).map(Some);
            }
            length /= 2.0;
        }
        Ok(None)
    }

    /// Doubles an accepted `step` if it is on a tail and that is better.
    fn extend_on_tail(&mut self, mut step: Step) -> Result<Step> {
        let is_on_tail = self.objective - step.objective > TAIL_GAIN * self.decrement;
        if !is_on_tail {
            return Ok(step);
        }

        // Under an L1 penalty, a longer step would carry weights past the zeros that it has set.
        if self.penalty.l1 == 0.0 {
            let doubled = self.evaluate(2.0 * step.length)?;
            let is_better = doubled.objective < step.objective;
            step = if is_better { doubled } else { self.evaluate(step.length)? };
        }
        Ok(Step { kind: StepKind::Tail, ..step })
    }

    fn minimize(&mut self) -> Result<Step> {
        let mut derivative = |step: f64| {
            let of_penalty = self.penalty.derivative_along(self.weights, self.direction, step);
            Ok(self.loss.derivative_at(step)? + of_penalty)
        };
        let at_zero = derivative(0.0)?;
        let length = if at_zero < 0.0 { bisect(at_zero, self.max_step, derivative)? } else { 0.0 };
        Ok(Step { kind: StepKind::Exact, ..self.evaluate(length)? })
    }
}

/// One end of a bracket around the minimum.
#[derive(Clone, Copy)]
struct Endpoint {
    step: f64,
    derivative: f64,
}

/// The step at which an increasing `derivative`, which is negative `at_zero`, changes sign. The
/// first guess is 1, and it is doubled no further once it reaches `max_step`.
fn bisect(
    at_zero: f64,
    max_step: f64,
    mut derivative: impl FnMut(f64) -> Result<f64>,
) -> Result<f64> {
    let mut evaluate = |step: f64| derivative(step).map(|derivative| Endpoint { step, derivative });
    let mut low = Endpoint { step: 0.0, derivative: at_zero };
    let mut high = evaluate(1.0)?;
    if high.derivative.abs() <= -BISECTION_TOLERANCE.powi(3) * at_zero {
        return Ok(1.0);
    }

    while high.derivative < 0.0 {
        if high.step >= max_step {
            return Ok(high.step);
        }
        low = high;
        high = evaluate(2.0 * high.step)?;
    }

    loop {
        let flatter = if high.derivative <= -low.derivative { high } else { low };
        let is_narrow = high.step - low.step <= BISECTION_TOLERANCE * high.step;
        if is_narrow && flatter.derivative.abs() <= -BISECTION_TOLERANCE * at_zero {
            return Ok(flatter.step);
        }

        let step =
            if low.step == 0.0 { high.step / FAST_SHRINK } else { low.step.midpoint(high.step) };
        if step <= low.step.max(f64::EPSILON.powi(3)) || step >= high.step {
            // The bracket has closed on a kink. Ending just past it lets the next Hessian include
            // the row that caused it.
            return Ok(high.step);
        }

        let middle = evaluate(step)?;
        if middle.derivative < 0.0 {
            low = middle;
        } else {
            high = middle;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bisection_finds_a_kink_and_the_end_of_a_tail() {
        let kink = |step: f64| Ok(-1.0 + 1e20 * (step - 3e-9).max(0.0));
        assert!((bisect(-1.0, 64.0, kink).unwrap() - 3e-9).abs() < 1e-18);

        let tail = |step: f64| Ok(1e-9 - (-step).exp());
        assert!((bisect(-1.0, 64.0, tail).unwrap() - 1e9f64.ln()).abs() < 0.3);
        assert_eq!(bisect(-1.0, 8.0, tail), Ok(8.0));
    }

    /// A parabola that starts at 1 with a derivative of -1, and is lowest at this step.
    struct Parabola(f64);

    impl LossAlongLine for Parabola {
        fn loss_at(&mut self, step: f64) -> Result<f64> {
            Ok(1.0 - step + 0.5 * step * step / self.0)
        }

        fn derivative_at(&mut self, step: f64) -> Result<f64> {
            Ok(step / self.0 - 1.0)
        }
    }

    fn search(minimum: f64, method: LineSearch) -> (f64, StepKind) {
        let line = Line {
            loss: &mut Parabola(minimum),
            penalty: Penalty::ZERO,
            weights: &[],
            direction: &[],
            objective: 1.0,
            decrement: 1.0,
            noise: 1e-13,
            max_step: 16.0,
        };
        let step = line.search(method).unwrap();
        (step.length, step.kind)
    }

    #[test]
    fn each_search_shortens_lengthens_or_falls_back() {
        assert_eq!(search(1.0, LineSearch::Backtracking), (1.0, StepKind::Inexact));
        assert_eq!(search(0.2, LineSearch::Backtracking), (0.25, StepKind::Inexact));
        assert_eq!(search(1.9, LineSearch::Backtracking), (2.0, StepKind::Tail));
        assert_eq!(search(1.0 / 65536.0, LineSearch::Backtracking).1, StepKind::Exact);
        assert_eq!(search(0.8, LineSearch::WholeOrExact), (1.0, StepKind::Inexact));
        assert_eq!(search(0.0625, LineSearch::WholeOrExact), (0.0625, StepKind::Exact));
        assert_eq!(search(0.2, LineSearch::WholeOrNone).0, 0.0);
    }
}
