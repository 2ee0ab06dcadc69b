//! The loop of Newton's method, and what it asks of a loss.

use super::direction::{Hessian, Point, newton_direction};
use crate::error::check_overflow;
use crate::optim::line_search::{Line, LineSearch, LossAlongLine, Step};
use crate::optim::penalty::Penalty;
use crate::optim::stationarity::Tolerance;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Result};

/// A loss as [`minimize`] sees it. It has a current point, at which derivatives are taken, and a
/// line through that point. The methods are in the order in which an iteration calls them.
pub(crate) trait NewtonProblem: Hessian + LossAlongLine {
    const LIMITS: Limits;

    fn penalty(&self) -> Penalty;

    /// Lets the loss recompute itself from the `weights`. Returns its value if it did.
    fn refresh(&mut self, _weights: &[f64]) -> Result<Option<f64>> {
        Ok(None)
    }

    /// The gradient of the loss alone. The [`Hessian`] is then asked for at the same point.
    fn gradient(&mut self) -> Result<Vec<f64>>;

    /// Fixes the line, which starts at the current point.
    fn set_direction(&mut self, direction: &[f64]) -> Result<()>;

    /// The Newton decrement that counts as small.
    fn tolerance(&self, point: Point) -> Tolerance;

    /// Whether the `point` is an optimum, which it never is unless the decrement is small. A loss
    /// that finds a small decrement to be misleading turns to more careful arithmetic here.
    fn confirm_optimum(&mut self, point: Point, proposal: &Proposal) -> Result<bool>;

    /// The search to use. The step from an optimum is the last.
    fn line_search(&self, is_optimal: bool) -> LineSearch;

    /// Makes the end of a `step` the current point, and returns the objective there. The `weights`
    /// have been moved already, and may be changed in ways that leave the loss as it is.
    fn accept(&mut self, weights: &mut [f64], step: Step, proposal: &Proposal) -> f64;
}

/// The limits of the line search, and of the method's patience, for one kind of loss.
pub(crate) struct Limits {
    /// The fraction of the objective that rounding hides.
    pub noise: f64,
    /// The longest step that the exact line search tries.
    pub max_step: f64,
    /// The method has stalled after so many consecutive steps whose gains rounding hides.
    pub max_steps_without_gain: Option<usize>,
    /// It has also stalled after so many small decrements, none of them at an optimum.
    pub max_small_decrements: Option<usize>,
}

/// What a Newton direction promises.
pub(crate) struct Proposal {
    /// The Newton decrement: the decrease of the objective over a whole step, were the loss and
    /// the L2 penalty linear. On a quadratic, the true decrease is half of it.
    pub decrement: f64,
    pub tolerance: Tolerance,
    /// Whether the decrement is within the tolerance.
    pub is_small: bool,
    /// How many decrements have been small, this one included.
    pub n_small_decrements: usize,
    /// False if the direction came from a matrix that has lost its digits.
    pub is_accurate: bool,
}

/// How a run ended.
pub(crate) struct Report {
    pub n_iter: usize,
    pub converged: bool,
}

/// Moves the `weights` to the minimum of the loss plus the penalty, in at most `max_iter` steps.
/// They must be the current point of the `problem`, and `objective` the value there. The `rng`
/// orders the sweeps of coordinate descent.
pub(crate) fn minimize<P: NewtonProblem>(
    problem: &mut P,
    weights: &mut [f64],
    mut objective: f64,
    max_iter: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Report> {
    let Limits { noise, max_step, max_steps_without_gain, max_small_decrements } = P::LIMITS;
    let penalty = problem.penalty();
    let mut n_small_decrements = 0;
    let mut n_steps_without_gain = 0;

    for n_iter in 1..=max_iter {
        // Find the direction.
        if let Some(loss) = problem.refresh(weights)? {
            objective = loss + penalty.value(weights);
        }
        let mut gradient = problem.gradient()?;
        penalty.add_l2_gradient(weights, &mut gradient);
        let point = Point { weights, gradient: &gradient, objective };
        let found = newton_direction(problem, point, penalty, rng, ctx)?;
        let direction = &found.values;
        check_overflow("A Newton step", direction)?;
        problem.set_direction(direction)?;

        // Test for an optimum.
        let decrement = -dot_product(&gradient, direction) - penalty.l1_change(weights, direction);
        let tolerance = problem.tolerance(point);
        let is_small = decrement <= tolerance.fraction * tolerance.scale;
        n_small_decrements += usize::from(is_small);
        let is_accurate = found.is_accurate;
        let proposal = Proposal { decrement, tolerance, is_small, n_small_decrements, is_accurate };
        let converged = problem.confirm_optimum(point, &proposal)?;

        // Search along the direction, and move. The step from an optimum is taken too, since it is
        // paid for and gains many digits.
        let method = problem.line_search(converged);
        let loss = &mut *problem;
        let line =
            Line { loss, penalty, weights, direction, objective, decrement, noise, max_step };
        let step = line.search(method)?;
        let has_gained = objective - step.objective > noise * tolerance.scale;
        add_scaled(weights, step.length, direction);
        objective = problem.accept(weights, step, &proposal);

        // Stop at an optimum, or on a stall.
        n_steps_without_gain = if has_gained { 0 } else { n_steps_without_gain + 1 };
        let has_stalled = Some(n_steps_without_gain) == max_steps_without_gain
            || Some(n_small_decrements) == max_small_decrements;
        if converged || has_stalled {
            return Ok(Report { n_iter, converged });
        }
    }
    Ok(Report { n_iter: max_iter, converged: false })
}
