//! Limited-memory BFGS (Liu and Nocedal, 1989), for unconstrained minimisation.
//!
//! The inverse Hessian is approximated from the last m steps and the change in the gradient over
//! each. Apart from evaluating the objective, an iteration costs O(m n) for n variables.
//!
//! The line search brackets a step that meets the weak Wolfe conditions. Unlike the strong ones,
//! these can be met on a function with kinks (Lewis and Overton, 2013).

use std::collections::VecDeque;

use crate::error::check_overflow;
use crate::simd::vector::{add_scaled, dot_product, inverse_l2_norm, scale};
use crate::{Context, Result, memory};

/// m, the number of steps that are remembered. It is SciPy's default.
const HISTORY_LEN: usize = 10;

/// The vectors of n values that [`minimise`] holds: two for each remembered step, two for each of
/// two points, and the direction.
pub(crate) const N_VECTORS: usize = 2 * HISTORY_LEN + 5;

/// The search ends on a step that lowers the objective by less than this fraction, as in SciPy.
const MIN_RELATIVE_DECREASE: f64 = 2.2e-9;

/// c₁ of the Wolfe conditions, at its usual value.
const SUFFICIENT_DECREASE: f64 = 1e-4;

/// c₂ of the Wolfe conditions, at its usual value for quasi-Newton methods.
const CURVATURE: f64 = 0.9;

/// The most evaluations in one line search. It is a heuristic.
const MAX_TRIALS: usize = 30;

/// When to stop.
pub(crate) struct Params {
    /// The search has converged once no entry of the gradient has a larger magnitude than this.
    pub tol: f64,
    pub max_iter: usize,
    /// No iteration begins after this many evaluations of the objective.
    pub max_evaluations: usize,
}

/// The objective at one point.
#[derive(Clone, Copy)]
pub(crate) struct Evaluation<R> {
    pub value: f64,
    /// Whatever the caller wants kept in [`Solution::history`], should the point be accepted.
    pub record: R,
}

pub(crate) struct Solution<R> {
    pub x: Vec<f64>,
    /// The record of the starting point, followed by that of each iteration.
    pub history: Vec<R>,
    pub converged: bool,
}

impl<R> Solution<R> {
    pub fn n_iter(&self) -> usize {
        self.history.len() - 1
    }
}

/// Minimises a function from `start`. `objective(x, gradient)` evaluates it at `x`, and overwrites
/// `gradient`. Fails if `objective` does, or if it is not finite at `start`.
pub(crate) fn minimise<R: Copy>(
    start: Vec<f64>,
    objective: impl FnMut(&[f64], &mut [f64]) -> Result<Evaluation<R>>,
    params: &Params,
    ctx: Context,
) -> Result<Solution<R>> {
    let len = start.len();
    let mut objective = CountedObjective { function: objective, n_evaluations: 0 };
    let mut gradient = memory::zeros(len)?;
    let evaluation = objective.evaluate(&start, &mut gradient)?;
    check_overflow("The loss", &[evaluation.value, dot_product(&gradient, &gradient)])?;

    let mut current = Point { x: start, gradient, evaluation };
    let mut next = Point { x: memory::zeros(len)?, gradient: memory::zeros(len)?, evaluation };
    let mut direction = memory::zeros(len)?;
    let mut inverse_hessian = InverseHessian::default();
    let mut history = vec![evaluation.record];
    let mut converged = false;
    loop {
        converged |= current.gradient.iter().all(|derivative| derivative.abs() <= params.tol);
        let n_iter = history.len() - 1;
        let is_exhausted = objective.n_evaluations >= params.max_evaluations;
        if converged || n_iter == params.max_iter || is_exhausted {
            return Ok(Solution { x: current.x, history, converged });
        }

        inverse_hessian.descent_direction(&current.gradient, &mut direction);
        if !line_search(&mut objective, &current, &direction, &mut next)? {
            // Restart with steepest descent. If that is what failed, then the point is as low as
            // rounding and any kinks allow.
            converged = inverse_hessian.pairs.is_empty();
            inverse_hessian.pairs.clear();
            continue;
        }

        inverse_hessian.update(&current, &next)?;
        let decrease = current.value() - next.value();
        converged = decrease <= MIN_RELATIVE_DECREASE * current.value().max(1.0);
        std::mem::swap(&mut current, &mut next);
        history.push(current.evaluation.record);
        ctx.report_progress(1.0 / params.max_iter as f64);
    }
}

struct Point<R> {
    x: Vec<f64>,
    gradient: Vec<f64>,
    evaluation: Evaluation<R>,
}

impl<R> Point<R> {
    fn value(&self) -> f64 {
        self.evaluation.value
    }
}

struct CountedObjective<F> {
    function: F,
    n_evaluations: usize,
}

impl<R, F: FnMut(&[f64], &mut [f64]) -> Result<Evaluation<R>>> CountedObjective<F> {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<Evaluation<R>> {
        self.n_evaluations += 1;
        (self.function)(x, gradient)
    }
}

/// Looks along `direction` for a point lower than `from`. Returns whether `next` holds one.
fn line_search<R>(
    objective: &mut CountedObjective<impl FnMut(&[f64], &mut [f64]) -> Result<Evaluation<R>>>,
    from: &Point<R>,
    direction: &[f64],
    next: &mut Point<R>,
) -> Result<bool> {
    let derivative = dot_product(&from.gradient, direction);
    let mut too_short = 0.0;
    let mut too_long = f64::INFINITY;
    let mut step = 1.0;
    for trial in 1..=MAX_TRIALS {
        next.x.copy_from_slice(&from.x);
        add_scaled(&mut next.x, step, direction);
        next.evaluation = objective.evaluate(&next.x, &mut next.gradient)?;

        let required = from.value() + SUFFICIENT_DECREASE * step * derivative;
        if next.value() <= required && next.value() < from.value() {
            let meets_curvature = dot_product(&next.gradient, direction) >= CURVATURE * derivative;
            if meets_curvature || trial == MAX_TRIALS {
                return Ok(true);
            }
            too_short = step;
        } else {
            too_long = step;
        }

        step = if too_long == f64::INFINITY {
            4.0 * too_short
        } else if too_short == 0.0 {
            // Take the minimum of the interpolating parabola, but stay well inside the bracket.
            let excess = next.value() - from.value() - step * derivative;
            let minimum = -0.5 * derivative * step * step / excess;
            minimum.max(0.1 * too_long).min(0.5 * too_long)
        } else if trial + 1 == MAX_TRIALS {
            // The last trial settles for a step that is known to lower the objective.
            too_short
        } else {
            0.5 * (too_short + too_long)
        };
    }
    Ok(false)
}

/// A step s, and the change y in the gradient over it.
#[derive(Default)]
struct CorrectionPair {
    s: Vec<f64>,
    y: Vec<f64>,
    s_dot_y: f64,
}

/// The approximation H to the inverse Hessian, as its correction pairs, the oldest first.
#[derive(Default)]
struct InverseHessian {
    pairs: VecDeque<CorrectionPair>,
}

impl InverseHessian {
    /// Sets `direction` to -H `gradient`, by the two-loop recursion. With no pairs, it is the
    /// direction of steepest descent, with a norm of 1.
    fn descent_direction(&self, gradient: &[f64], direction: &mut [f64]) {
        direction.copy_from_slice(gradient);
        let mut alphas = [0.0; HISTORY_LEN];
        for (pair, alpha) in self.pairs.iter().zip(&mut alphas).rev() {
            *alpha = dot_product(&pair.s, direction) / pair.s_dot_y;
            add_scaled(direction, -*alpha, &pair.y);
        }

        let initial_scale = match self.pairs.back() {
            Some(newest) => newest.s_dot_y / dot_product(&newest.y, &newest.y),
            None => inverse_l2_norm(gradient),
        };
        scale(initial_scale, direction);

        for (pair, alpha) in self.pairs.iter().zip(alphas) {
            let beta = dot_product(&pair.y, direction) / pair.s_dot_y;
            add_scaled(direction, alpha - beta, &pair.s);
        }
        scale(-1.0, direction);
    }

    /// Records the step from `old` to `new`, unless it would make H indefinite. A full history
    /// gives up its oldest pair, whose buffers are reused.
    fn update<R>(&mut self, old: &Point<R>, new: &Point<R>) -> Result<()> {
        let oldest = if self.pairs.len() == HISTORY_LEN { self.pairs.pop_front() } else { None };
        let mut pair = oldest.unwrap_or_default();
        set_difference(&mut pair.s, &new.x, &old.x)?;
        set_difference(&mut pair.y, &new.gradient, &old.gradient)?;
        pair.s_dot_y = dot_product(&pair.s, &pair.y);
        if pair.s_dot_y > 0.0 {
            self.pairs.push_back(pair);
        }
        Ok(())
    }
}

fn set_difference(out: &mut Vec<f64>, new: &[f64], old: &[f64]) -> Result<()> {
    memory::resize(out, new.len(), 0.0)?;
    out.copy_from_slice(new);
    add_scaled(out, -1.0, old);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    const PARAMS: Params = Params { tol: 1e-8, max_iter: 200, max_evaluations: 1000 };

    /// The history of the solution holds the values of `function`.
    fn solve(
        start: Vec<f64>,
        params: &Params,
        function: impl Fn(&[f64], &mut [f64]) -> f64,
    ) -> Result<Solution<f64>> {
        let objective = |x: &[f64], gradient: &mut [f64]| {
            let value = function(x, gradient);
            Ok(Evaluation { value, record: value })
        };
        minimise(start, objective, params, Context::with_threads(1))
    }

    fn rosenbrock(x: &[f64], gradient: &mut [f64]) -> f64 {
        let valley = x[1] - x[0] * x[0];
        gradient[0] = -400.0 * x[0] * valley - 2.0 * (1.0 - x[0]);
        gradient[1] = 200.0 * valley;
        100.0 * valley * valley + (1.0 - x[0]).powi(2)
    }

    #[test]
    fn it_solves_an_ill_conditioned_quadratic() {
        // The condition number is 169, at which steepest descent needs hundreds of iterations.
        let minimum: Vec<f64> = (1..=13).map(|i| f64::from(i).cos()).collect();
        let quadratic = |x: &[f64], gradient: &mut [f64]| {
            let mut value = 0.0;
            for (i, derivative) in gradient.iter_mut().enumerate() {
                *derivative = (i as f64 + 1.0).powi(2) * (x[i] - minimum[i]);
                value += 0.5 * *derivative * (x[i] - minimum[i]);
            }
            value
        };
        let solution = solve(vec![0.0; 13], &PARAMS, quadratic).unwrap();
        assert!(solution.converged && solution.n_iter() < 100);
        assert_close(&solution.x, &minimum, 1e-3);
    }

    #[test]
    fn it_descends_rosenbrocks_valley() {
        let solution = solve(vec![-1.2, 1.0], &PARAMS, rosenbrock).unwrap();
        assert!(solution.converged && solution.n_iter() < 60);
        assert!(solution.history.is_sorted_by(|earlier, later| earlier > later));
        assert_close(&solution.x, &[1.0, 1.0], 1e-4);
    }

    #[test]
    fn it_stops_at_either_limit() {
        for params in [Params { max_iter: 1, ..PARAMS }, Params { max_evaluations: 2, ..PARAMS }] {
            let solution = solve(vec![-1.2, 1.0], &params, rosenbrock).unwrap();
            assert!(!solution.converged);
            assert_eq!(solution.n_iter(), 1);
        }
    }

    #[test]
    fn it_refuses_a_start_that_overflows() {
        assert!(solve(vec![1e200, 0.0], &PARAMS, rosenbrock).is_err());
    }
}
