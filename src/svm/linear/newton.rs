//! Newton's method on a piecewise quadratic loss, such as the squared hinge (Keerthi and DeCoste,
//! 2005).
//!
//! The loss is quadratic while the *active* rows, those on a curved piece, stay the same. A step
//! minimises the penalty plus that quadratic, and is cut short if the true objective disagrees.
//!
//! Where it is affordable the Hessian is held: O(n d²) once, then O(n d + d³) a step, whatever the
//! scales of the columns. Otherwise a step comes from conjugate gradients with a diagonal
//! preconditioner.
//!
//! A small Newton decrement is believed only if the Hessian's factor has its digits and the
//! gradient passes the test of [`RobustDiagonal`]. Otherwise the method goes on, with an R factor
//! of the rows in place of the Hessian, or with that robust diagonal as the preconditioner.

use super::hessian::{Hessian, least_curvature};
use crate::data::RowSelection;
use crate::error::no_overflow;
use crate::linalg::design::Design;
use crate::optim::penalty::Penalty;
use crate::optim::stationarity::RobustDiagonal;
use crate::optim::{active_set, conjugate_gradient, coordinate_descent, line_search};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, Result, memory};

/// The fraction of the objective that rounding hides.
const HIDDEN: f64 = 64.0 * f64::EPSILON;

/// The R factor, which is several times as dear, takes over from an inaccurate Cholesky factor
/// after so many steps, if the end has not come sooner.
pub(super) const INACCURATE_STEPS: usize = 6;

/// The method gives up after so many steps that promise nothing and yet are not at an optimum.
const MOST_IDLE_STEPS: usize = 50;

/// How often a row that leaves the active set may put off the end.
pub(super) const MOST_DEPARTURES: usize = 8;

/// A convex loss of each row's residual, which is its target less its score.
pub(super) trait RowLoss: Sync {
    fn value(&self, row: usize, residual: f64) -> f64;

    /// The derivative. At the optimum of an L2 problem, the weights are Σ dual a.
    fn dual(&self, row: usize, residual: f64) -> f64;

    fn is_active(&self, row: usize, residual: f64) -> bool;

    /// Each row's second derivative while it is active.
    fn curvatures(&self) -> &[f64];
}

/// A point on the way to an optimum.
pub(super) struct Newton<'a> {
    design: Design<'a>,
    penalty: Penalty,
    pub weights: Vec<f64>,
    /// These are updated and never worked out afresh, so that a far row's keeps its digits when it
    /// is tiny, as it is on the margin.
    pub residuals: Vec<f64>,
    pub n_iter: usize,
    /// Whether a far row or an offset has been seen to mislead the Hessian.
    is_ill_conditioned: bool,
}

impl<'a> Newton<'a> {
    pub fn new(
        design: Design<'a>,
        penalty: Penalty,
        targets: &[f64],
        weights: Vec<f64>,
        ctx: Context,
    ) -> Result<Self> {
        let mut residuals = memory::zeros(targets.len())?;
        if weights.iter().any(|&weight| weight != 0.0) {
            design.apply(&weights, &mut residuals, ctx)?;
        }
        residuals.iter_mut().zip(targets).for_each(|(score, target)| *score = target - *score);
        Ok(Self { design, penalty, weights, residuals, n_iter: 0, is_ill_conditioned: false })
    }

    /// Steps until one would gain less than the fraction `goal` of the objective, or of `ceiling` if
    /// that is less, and says whether that came before `max_iter` steps in all.
    pub fn minimise(
        &mut self,
        loss: &impl RowLoss,
        (goal, ceiling): (f64, f64),
        max_iter: usize,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<bool> {
        let Self { design, penalty, .. } = *self;
        let n = self.residuals.len();
        let goal = goal.max(HIDDEN);
        let curvatures = loss.curvatures();
        let mut hessian =
            design.holds_hessian().then(|| Hessian::new(design, curvatures)).transpose()?;
        let columns =
            (penalty.l1 > 0.0 && hessian.is_none()).then(|| design.columns()).transpose()?;
        let takes_active_set = columns.is_some() && active_set::suits(design, 1)?;
        let mut along = memory::zeros(n)?;
        let mut objective = self.objective(loss, &self.weights, &along, 0.0);
        let mut inaccurate_steps = 0;
        let mut idle_steps = 0;
        while self.n_iter < max_iter && idle_steps < MOST_IDLE_STEPS {
            self.n_iter += 1;
            let scale = objective.min(ceiling);
            let dual = |i: usize| loss.dual(i, self.residuals[i]);
            let support = rows_where(n, |i| dual(i) != 0.0)?;
            let support = RowSelection::List(&support);
            let active = rows_where(n, |i| loss.is_active(i, self.residuals[i]))?;
            let slopes = |rows: &RowSelection, out: &mut [f64]| {
                out.iter_mut().zip(rows.iter()).for_each(|(out, i)| *out = -dual(i));
            };
            let mut gradient = if self.is_ill_conditioned {
                design.combine_accurately(1, support.iter().map(|i| (i, 0, -dual(i))), ctx)?
            } else {
                design.combine(&support, 1, None, &slopes, ctx)?
            };
            penalty.add_slope(&self.weights, &mut gradient);
            let robust_diagonal = || {
                let moments = design.absolute_moments(&support, &|i| dual(i).abs(), ctx)?;
                RobustDiagonal::new(&moments, scale)
            };

            if let Some(hessian) = &mut hessian {
                hessian.update(&active, ctx)?;
            }
            let weights = &self.weights;
            let mut is_accurate = true;
            let mut direction = memory::collect(gradient.iter().map(|slope| -slope))?;
            match (&hessian, &columns) {
                (Some(hessian), _) if self.is_ill_conditioned => {
                    let factor = hessian.r_factor(&active, penalty, ctx)?;
                    if penalty.l1 > 0.0 {
                        let factored = coordinate_descent::Factored::new(&factor, ctx)?;
                        direction = coordinate_descent::step(
                            factored, &gradient, weights, penalty, rng, ctx,
                        )?;
                    } else {
                        factor.solve(&mut direction);
                    }
                }
                (Some(hessian), _) if penalty.l1 > 0.0 => {
                    let held = coordinate_descent::Held::new(&hessian.upper, false)?;
                    direction =
                        coordinate_descent::step(held, &gradient, weights, penalty, rng, ctx)?;
                    is_accurate = hessian.cholesky(penalty)?.1;
                }
                (Some(hessian), _) => {
                    let cholesky;
                    (cholesky, is_accurate) = hessian.cholesky(penalty)?;
                    cholesky.inspect(|cholesky| cholesky.solve(&mut direction));
                }
                (None, Some(columns)) if takes_active_set => {
                    let mut roots = memory::zeros(n)?;
                    active.iter().for_each(|&i| roots[i as usize] = curvatures[i as usize].sqrt());
                    let root = active_set::Root { columns: columns.view(), k: 1, blocks: roots };
                    direction = active_set::step(&root, &gradient, weights, penalty, ctx)?;
                }
                (None, Some(columns)) => {
                    let columns =
                        coordinate_descent::Columns::new(columns.view(), &active, curvatures)?;
                    direction =
                        coordinate_descent::step(columns, &gradient, weights, penalty, rng, ctx)?;
                }
                (None, None) => {
                    let robust = self.is_ill_conditioned.then(robust_diagonal).transpose()?;
                    direction =
                        self.conjugate_gradients(&active, curvatures, robust, direction, ctx)?;
                }
            }
            no_overflow("A Newton step", &direction)?;

            let decrement = -inner(&gradient, &direction) - penalty.l1_change(weights, &direction);
            let is_small = decrement <= goal * scale;
            let is_exact = self.is_ill_conditioned && hessian.is_some() && penalty.l1 == 0.0;
            let mut is_optimal = is_small
                && is_accurate
                && robust_diagonal()?.is_stationary(&gradient, weights, None, penalty, goal, scale);
            inaccurate_steps += usize::from(!is_accurate);
            idle_steps += usize::from(is_small);
            self.is_ill_conditioned |=
                (is_small && !is_optimal) || inaccurate_steps >= INACCURATE_STEPS;

            design.apply(&direction, &mut along, ctx)?;
            let stays = |&i: &u32| {
                loss.is_active(i as usize, self.residuals[i as usize] - along[i as usize])
            };
            // A far row that the step sends out of the active set may have been holding the others
            // back. Ties can come and go for ever, so this is heeded only the first few times.
            if is_optimal
                && (hessian.is_some() || takes_active_set)
                && idle_steps <= MOST_DEPARTURES
            {
                is_optimal = active.iter().all(stays);
            } else if is_small && is_exact && idle_steps > MOST_DEPARTURES {
                // If no row leaves, an exact step hides nothing. What is left of the gradient is then
                // the last digit of a far row's residual.
                is_optimal |= active.iter().all(stays);
            }
            let mut value = self.objective(loss, &direction, &along, 1.0);
            let mut step = 1.0;
            if is_optimal {
                step = f64::from(value <= objective * (1.0 + HIDDEN));
            } else if !(value <= objective - 0.01 * decrement && decrement > 1e-12 * objective) {
                step = self.best_step(loss, &direction, &along, ctx)?;
                value = self.objective(loss, &direction, &along, step);
            }
            add_scaled(&mut self.weights, step, &direction);
            add_scaled(&mut self.residuals, -step, &along);
            objective = value;
            if is_optimal {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The objective `step` times a `direction` away, which changes the scores by `along`.
    fn objective(&self, loss: &impl RowLoss, direction: &[f64], along: &[f64], step: f64) -> f64 {
        let rows = self.residuals.iter().zip(along).enumerate();
        let losses = rows.map(|(i, (residual, along))| loss.value(i, residual - step * along));
        losses.sum::<f64>() + self.penalty.value_along(&self.weights, direction, step)
    }

    /// The step at which the objective is least.
    fn best_step(
        &self,
        loss: &impl RowLoss,
        direction: &[f64],
        along: &[f64],
        ctx: Context,
    ) -> Result<f64> {
        let slope = |step: f64| {
            ctx.check()?;
            let rows = self.residuals.iter().zip(along).enumerate();
            let gains =
                rows.map(|(i, (residual, along))| loss.dual(i, residual - step * along) * along);
            Ok(self.penalty.slope_along(&self.weights, direction, step) - gains.sum::<f64>())
        };
        let first_slope = slope(0.0)?;
        if first_slope < 0.0 { line_search::minimise(first_slope, 1e6, slope) } else { Ok(0.0) }
    }

    /// Solves (I + H) step = `downhill` until the preconditioned residual has fallen thirtyfold. A
    /// far row's share of it may be nearly all, so under a `robust` diagonal it has to fall further.
    fn conjugate_gradients(
        &self,
        active: &[u32],
        curvatures: &[f64],
        robust: Option<RobustDiagonal>,
        downhill: Vec<f64>,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let design = self.design;
        let active = RowSelection::List(active);
        let (diagonal, fall) = match robust {
            Some(RobustDiagonal(diagonal)) => (diagonal, 1e-8),
            None => {
                let mut moments = design.moments(&active, 1, &|i, _| curvatures[i], ctx)?;
                moments.drain(..design.width());
                (moments, 1e-3)
            }
        };
        // Mostly the identity, as Hsia, Chiang and Lin (2018) advise: the bare diagonal can slow sparse data.
        let precondition =
            |r: &[f64]| memory::collect(r.iter().zip(&diagonal).map(|(r, h)| r / (1.0 + 0.01 * h)));
        let weigh = |rows: &RowSelection, scores: &mut [f64]| {
            scores.iter_mut().zip(rows.iter()).for_each(|(score, i)| *score *= curvatures[i]);
        };
        let least_curvature = least_curvature(curvatures);
        let product = |direction: &[f64]| {
            let mut image = design.combine(&active, 1, Some(direction), &weigh, ctx)?;
            self.penalty.add_slope(direction, &mut image);
            let free = self.penalty.len..;
            add_scaled(&mut image[free.clone()], least_curvature, &direction[free]);
            Ok(image)
        };
        let mut goal = None;
        conjugate_gradient::solve(downhill, product, precondition, |now| {
            now.size <= *goal.get_or_insert(fall * now.size) || now.steps == 2 * design.width()
        })
    }
}

/// The rows, of `n_rows`, that pass a test. It takes no branch on the result, which cannot be guessed.
fn rows_where(n_rows: usize, passes: impl Fn(usize) -> bool) -> Result<Vec<u32>> {
    let mut rows = memory::zeros(n_rows)?;
    let mut len = 0;
    for i in 0..n_rows {
        rows[len] = i as u32;
        len += usize::from(passes(i));
    }
    rows.truncate(len);
    Ok(rows)
}
