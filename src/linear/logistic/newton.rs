//! The logistic loss as a problem for [Newton's method](crate::optim::newton).
//!
//! A fit starts with every shortcut: `f32` products where they are safe, scores that are updated
//! from step to step, a preconditioner from a sample of the rows, and backtracking. If a small
//! decrement fails the test of stationarity or comes from a diagonal that could hide a gain, or if
//! backtracking fails, the fit turns *careful* for good. It then works in `f64` from fresh scores,
//! with a preconditioner that is exact or else robust, and with the exact line search.
//!
//! With no penalty there may be no optimum, so the fit also watches for separable classes.

use std::borrow::Cow;

use super::loss::LogisticLoss;
use super::model::{Outcome, Solution};
use super::newton_cg::{NewtonCg, Stage};
use super::params::Params;
use super::preconditioner::MAX_DENSE_WEIGHTS;
use super::separation::is_separable;
use crate::data::median;
use crate::error::check_overflow;
use crate::optim::active_set::HessianRoot;
use crate::optim::coordinate_hessian::CoordinateHessian;
use crate::optim::line_search::{LineSearch, LossAlongLine, Step, StepKind};
use crate::optim::newton::{self, Hessian, Limits, NewtonProblem, Point, Proposal};
use crate::optim::penalty::Penalty;
use crate::optim::softmax::center_rows;
use crate::optim::stationarity::Tolerance;
use crate::rng::Rng;
use crate::{Context, Matrix, Result};

/// The fraction of the objective that rounding hides: some hundreds of epsilons, since every term
/// has been through an exponential and a logarithm.
pub(super) const NOISE: f64 = 1e-13;

/// Once the decrement is this fraction of the first objective, a fit that has an optimum changes no
/// probability by much. One that still does may be separable.
const SETTLED: f64 = 1e-5;

/// The largest fraction of the objective that is put down to the rounding of scores, where huge
/// weights cancel. A fit that is noisier than this has not converged.
const MAX_SCORE_ROUNDING: f64 = 1e-5;

/// With no penalty the objective may tend to zero, and is then no measure of a gain. The scale of
/// the tolerance is kept above this fraction of the first objective.
const MIN_UNPENALIZED_SCALE: f64 = 1e-3;

/// The fraction of the tolerance that a direction may leave unfound. The last step of a fit would
/// otherwise be its dearest, and for digits that nobody asked for.
const NEGLIGIBLE: f64 = 1e-3;

/// Ordinary fits take half as many steps. One in `f32` that has not ended by then is lost in the
/// rounding of an outlier's scores.
const MAX_F32_STEPS: usize = 30;

/// Minimises the `loss` plus the `penalty`, from these `weights`.
pub(super) fn solve(
    loss: &mut impl LogisticLoss,
    mut weights: Vec<f64>,
    penalty: Penalty,
    params: &Params,
    ctx: Context,
) -> Result<Solution> {
    shift_to_min_penalty(&mut weights, loss.n_outputs(), penalty);
    let objective = loss.move_to(&weights)? + penalty.value(&weights);
    check_overflow("The loss", &[objective])?;

    let mut problem = LogisticProblem {
        loss,
        penalty,
        relative_tolerance: params.tol.powi(2).clamp(NOISE, 1.0),
        first_objective: objective,
        min_scale: looseness(params.tol) * objective,
        newton_cg: NewtonCg::new(penalty),
        loss_curve: Vec::new(),
        relative_decrement: 1.0,
        is_on_tail: false,
        is_careful: false,
        may_be_separable: false,
        ctx,
    };
    let rng = &mut Rng::new(0);
    let report =
        newton::minimize(&mut problem, &mut weights, objective, params.max_iter, rng, ctx)?;

    let is_suspect = penalty.is_zero() && (problem.may_be_separable || problem.is_careful);
    let outcome = if is_suspect && is_separable(problem.loss, &weights, ctx)? {
        Outcome::Separable
    } else if report.converged {
        Outcome::Converged
    } else {
        Outcome::NotConverged
    };
    Ok(Solution { weights, loss_curve: problem.loss_curve, outcome })
}

/// How far a `tol` is above the default, from 0 to 1.
///
/// Under a weak penalty the objective may fall a thousandfold, and to follow it down takes most of
/// the steps at any tolerance. Whoever loosens `tol` wants to be spared those. So the part of it
/// that is above the default is measured against the first objective.
fn looseness(tol: f64) -> f64 {
    let default = Params::default().tol;
    if tol > default { (1.0 - default / tol).powi(2) } else { 0.0 }
}

struct LogisticProblem<'a, 'c, L> {
    loss: &'a mut L,
    penalty: Penalty,
    /// The fraction of the objective that is too small a gain to pursue.
    relative_tolerance: f64,
    first_objective: f64,
    /// The least that the tolerance is a fraction of, however far the objective falls.
    min_scale: f64,
    newton_cg: NewtonCg,
    loss_curve: Vec<f64>,
    /// The last Newton decrement, as a fraction of the objective.
    relative_decrement: f64,
    /// Whether the last backtracking search found the loss to be on an exponential tail.
    is_on_tail: bool,
    is_careful: bool,
    may_be_separable: bool,
    ctx: Context<'c>,
}

impl<L: LogisticLoss> LogisticProblem<'_, '_, L> {
    /// Whether the gradient passes the test that an outlier cannot fool.
    fn is_stationary(&self, point: Point, tolerance: Tolerance) -> Result<bool> {
        let passes = |class: Option<usize>| {
            let diagonal = self.loss.robust_diagonal(class, point.objective)?;
            Ok(diagonal.is_stationary(
                point.gradient,
                point.weights,
                class,
                self.penalty,
                tolerance,
            ))
        };

        // Sentinels in rows of two classes hide the tail of a third, unless that is tested alone.
        let n_outputs = self.loss.n_outputs();
        if n_outputs > 1 && (self.is_on_tail || self.is_careful) {
            for class in 0..n_outputs {
                if !passes(Some(class))? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        passes(None)
    }
}

impl<L: LogisticLoss> NewtonProblem for LogisticProblem<'_, '_, L> {
    const LIMITS: Limits = Limits {
        noise: NOISE,
        // On a tail, this is a factor of e¹⁶ in the probabilities.
        max_step: 16.0,
        max_steps_without_gain: Some(20),
        // Following a tail can take any number of small decrements.
        max_small_decrements: None,
    };

    fn penalty(&self) -> Penalty {
        self.penalty
    }

    fn refresh(&mut self, weights: &[f64]) -> Result<Option<f64>> {
        let is_f32 = self.loss.epsilon() > f64::EPSILON;
        self.is_careful |= is_f32 && self.loss_curve.len() >= MAX_F32_STEPS;
        if !self.is_careful {
            return Ok(None);
        }
        self.loss.use_full_precision()?;
        self.newton_cg.prefer_full_hessian();
        self.loss.move_to(weights).map(Some)
    }

    fn gradient(&mut self) -> Result<Vec<f64>> {
        self.loss.gradient()
    }

    fn set_direction(&mut self, direction: &[f64]) -> Result<()> {
        self.loss.set_direction(direction)
    }

    fn tolerance(&self, point: Point) -> Tolerance {
        let scale = if self.penalty.is_zero() {
            point.objective.max(MIN_UNPENALIZED_SCALE * self.first_objective)
        } else {
            point.objective
        };
        let scale = scale.max(self.min_scale);
        let rounding = (self.newton_cg.rounding(point.weights) / scale).min(MAX_SCORE_ROUNDING);
        Tolerance { fraction: self.relative_tolerance.max(rounding), scale }
    }

    fn confirm_optimum(&mut self, point: Point, proposal: &Proposal) -> Result<bool> {
        if self.penalty.is_zero() && proposal.decrement <= SETTLED * self.first_objective {
            let changes = self.loss.large_changes()?;
            self.may_be_separable |= changes.significant + changes.negligible > 0;
            // Follow the tail until its probabilities are negligible, as the test for separation
            // needs them to be.
            if changes.significant > 0 {
                self.is_careful = true;
                return Ok(false);
            }
        }
        if !proposal.is_small {
            return Ok(false);
        }

        if !self.is_stationary(point, proposal.tolerance)? {
            self.newton_cg.prefer_robust_diagonal();
            self.is_careful = true;
            return Ok(false);
        }
        if self.newton_cg.guard.objects() {
            self.is_careful = true;
            return Ok(false);
        }
        Ok(true)
    }

    fn line_search(&self, is_optimal: bool) -> LineSearch {
        if is_optimal {
            LineSearch::WholeOrNone
        } else if self.is_careful {
            LineSearch::Exact
        } else {
            LineSearch::Backtracking
        }
    }

    fn accept(&mut self, weights: &mut [f64], step: Step, proposal: &Proposal) -> f64 {
        match step.kind {
            StepKind::Exact => self.is_careful = true,
            kind => self.is_on_tail = kind == StepKind::Tail,
        }

        let loss = step.objective - self.penalty.value(weights);
        shift_to_min_penalty(weights, self.loss.n_outputs(), self.penalty);
        let objective = loss + self.penalty.value(weights);
        self.loss_curve.push(objective);

        // Progress is the fall of the decrement towards the tolerance, on a logarithmic scale.
        let relative_decrement =
            (proposal.decrement / proposal.tolerance.scale).clamp(self.relative_tolerance, 1.0);
        let fall = relative_decrement / self.relative_decrement;
        self.ctx.report_progress((fall.ln() / self.relative_tolerance.ln()).max(0.0));
        self.relative_decrement = relative_decrement;
        objective
    }
}

impl<L: LogisticLoss> Hessian for LogisticProblem<'_, '_, L> {
    fn is_small(&self) -> bool {
        self.loss.has_cheap_blocks() && self.loss.n_weights() <= MAX_DENSE_WEIGHTS
    }

    fn is_ill_conditioned(&self) -> bool {
        self.is_careful
    }

    fn negligible_gain(&self, point: Point) -> f64 {
        let scale = point.objective.max(self.min_scale);
        if self.is_careful { 0.0 } else { NEGLIGIBLE * self.relative_tolerance * scale }
    }

    fn conjugate_gradients(&mut self, point: Point) -> Result<Option<Vec<f64>>> {
        let Tolerance { fraction, scale } = self.tolerance(point);
        let stage = Stage {
            objective: point.objective,
            relative_decrement: self.relative_decrement,
            small_decrement: fraction * scale,
            negligible_gain: self.negligible_gain(point),
            is_on_tail: self.is_on_tail,
        };
        self.newton_cg.direction(self.loss, point.gradient, stage, self.ctx).map(Some)
    }

    fn square_root(&mut self) -> Result<Option<HessianRoot<'_>>> {
        self.loss.hessian_root()
    }

    fn columns(&mut self) -> Result<Option<impl CoordinateHessian>> {
        self.loss.column_hessian()
    }

    fn dense(&self) -> Result<Option<Cow<'_, Matrix<f64>>>> {
        Ok(Some(Cow::Owned(self.loss.full_hessian(self.ctx)?)))
    }
}

impl<L: LogisticLoss> LossAlongLine for LogisticProblem<'_, '_, L> {
    fn loss_at(&mut self, step: f64) -> Result<f64> {
        self.loss.loss_at(step)
    }

    fn derivative_at(&mut self, step: f64) -> Result<f64> {
        self.loss.derivative_at(step)
    }
}

/// A common shift of all `k` weights of a column leaves the loss as it is. This makes the shift
/// that minimises the penalty: the mean under L2, and under the elastic net a median of the weights
/// and k + 1 other points (Li and Osher, 2009).
fn shift_to_min_penalty(weights: &mut [f64], k: usize, penalty: Penalty) {
    if k == 1 {
        return;
    }
    let n_under_l1 = if penalty.l1 > 0.0 { penalty.n_penalized } else { 0 };
    let (under_l1, others) = weights.split_at_mut(n_under_l1);
    center_rows(others, k);

    for row in under_l1.chunks_exact_mut(k).filter(|row| row.iter().any(|&w| w != 0.0)) {
        // Under L1 alone, an even number of weights leaves a range of best shifts. Taking the
        // middle point to be zero chooses the smallest.
        let middle = if penalty.l2 > 0.0 { row.iter().sum::<f64>() / k as f64 } else { 0.0 };
        let offset = |i: usize| (k as f64 - 2.0 * i as f64) / k as f64 * penalty.l1 / penalty.l2;
        let points = (0..=k).map(|i| middle + if 2 * i == k { 0.0 } else { offset(i) });
        let shift = median(row.iter().copied().chain(points).collect());
        row.iter_mut().for_each(|weight| *weight -= shift);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    #[test]
    fn no_other_shift_has_a_lower_penalty() {
        for k in [3, 4] {
            for (l1, l2) in [(1.0, 0.0), (0.0, 1.0), (0.3, 2.0), (2.0, 0.3)] {
                let penalty = Penalty { l1, l2, n_penalized: k };
                let mut weights = testing::table(Hazard::None, 1, k, 7).into_values();
                weights.iter_mut().for_each(|weight| *weight += 3.0);
                shift_to_min_penalty(&mut weights, k, penalty);
                for shift in [-1e-3, 1e-3] {
                    let shifted = penalty.value_along(&weights, &[1.0; 4], shift);
                    assert!(penalty.value(&weights) <= shifted + 1e-14);
                }
            }
        }
    }
}
