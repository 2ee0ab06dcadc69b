//! The paths of several folds at once, for two classes under an L2 penalty.
//!
//! The folds advance in lockstep, so that each step costs one [evaluation](super::fold_losses) for
//! them all. It is a predictor-corrector method (Park and Hastie, 2007). A fit starts where the
//! tangent of its path predicts. It then takes BFGS steps from the Cholesky factor of its Hessian
//! (Nocedal and Wright, 2006, section 7.2), which is formed again only if progress is slow.
//!
//! A fit ends once a bound on its Newton decrement is within the tolerance, and its gradient passes
//! the test of stationarity. The method has no other defence against outliers or nearly dependent
//! columns. It stops at the first penalty that it cannot finish, and leaves the rest to Newton's.

use super::fold_losses::{Evaluation, FoldLosses, MAX_SHARED_RATIO};
use super::model::{Outcome, Solution};
use super::newton::NOISE;
use super::params::Params;
use super::preconditioner::{factorize, has_small_pivot};
use crate::linalg::Cholesky;
use crate::optim::penalty::Penalty;
use crate::optim::stationarity::Tolerance;
use crate::simd::vector::{add_scaled, dot_product, scale};
use crate::{Context, Result, memory};

/// The most evaluations for one penalty. Ordinary fits take under half as many.
const MAX_STEPS: usize = 25;

/// The most by which a factor may overstate the curvature in any direction when a fit ends. The
/// decrement must be this far within the tolerance, which also leaves the answer about as accurate
/// as the last step of Newton's method does.
const MAX_OVERSTATEMENT: f64 = 100.0;

/// Progress is slow if a step leaves more than this fraction of the decrement. On the Adult data,
/// 0.02 did about as well.
const SLOW: f64 = 0.1;

/// The solutions of each fold, from its entry of `starts`, for as many of the `penalties` as could
/// be finished. Those are positive, and in descending order.
pub(super) fn solve_paths(
    losses: &mut FoldLosses,
    starts: Vec<Vec<f64>>,
    penalties: &[Penalty],
    params: &Params,
    ctx: Context,
) -> Result<Vec<Vec<Solution>>> {
    let mut paths: Vec<Vec<Solution>> = starts.iter().map(|_| Vec::new()).collect();
    let mut fits = memory::try_collect(starts.into_iter().map(Fit::new))?;

    for (index, &penalty) in penalties.iter().enumerate() {
        let Some(factors) = correct(losses, &mut fits, penalty, params, ctx)? else { break };
        for ((fit, path), factor) in fits.iter_mut().zip(&mut paths).zip(&factors) {
            memory::push(path, fit.solution()?)?;
            if let Some(&next) = penalties.get(index + 1) {
                let direction = predict(path, &penalties[..=index], next, factor)?;
                fit.restart(penalty, next, direction);
            }
        }
        ctx.report_progress(1.0 / penalties.len() as f64);
    }
    Ok(paths)
}

/// Takes the `fits` to their optima, and returns their factors, or `None` if that fails.
fn correct(
    losses: &mut FoldLosses,
    fits: &mut [Fit],
    penalty: Penalty,
    params: &Params,
    ctx: Context,
) -> Result<Option<Vec<Cholesky>>> {
    let fraction = params.tol.powi(2).max(NOISE);
    let mut factors = Vec::new();

    for _ in 0..MAX_STEPS.min(params.max_iter) {
        ctx.check_interrupt()?;
        let points = memory::try_collect(fits.iter().map(Fit::trial_point))?;
        let evaluations = losses.evaluate(&points)?;
        for ((fit, point), evaluation) in fits.iter_mut().zip(points).zip(evaluations) {
            fit.observe(point, evaluation, penalty)?;
        }
        if fits.iter().any(|fit| fit.gradient.is_empty()) {
            continue;
        }

        // Keep the factors while they serve.
        let mut is_stale = factors.is_empty();
        for (fit, factor) in fits.iter_mut().zip(&factors) {
            let last_decrement = fit.decrement;
            fit.choose_direction(factor, fraction)?;
            is_stale |= !fit.is_small && fit.decrement > SLOW * last_decrement;
        }
        if fits.iter().all(|fit| fit.is_small) {
            is_stale |= losses.has_curvature_fallen(MAX_OVERSTATEMENT / MAX_SHARED_RATIO)?;
        }
        if is_stale {
            let Some(fresh) = accurate_factors(losses, penalty, ctx)? else { break };
            factors = fresh;
            for (fit, factor) in fits.iter_mut().zip(&factors) {
                fit.secants.clear();
                fit.choose_direction(factor, fraction)?;
            }
        }

        if fits.iter().all(|fit| fit.is_small) {
            return Ok(are_stationary(losses, fits, penalty, fraction)?.then_some(factors));
        }
    }
    Ok(None)
}

/// The factor of each fold's Hessian, unless one may owe much to rounding.
fn accurate_factors(
    losses: &mut FoldLosses,
    penalty: Penalty,
    ctx: Context,
) -> Result<Option<Vec<Cholesky>>> {
    let hessians = losses.hessians()?;
    let work = hessians.iter().map(|hessian| hessian.n_rows().pow(3) / 16).sum();
    let factors = ctx.for_work(work).map(hessians.into_iter(), |hessian| {
        let factor = factorize(&hessian, |j| penalty.l2_at(j), f64::EPSILON, ctx)?;
        Ok((!has_small_pivot(&factor)).then_some(factor))
    })?;
    Ok(factors.into_iter().collect())
}

/// Whether every gradient passes the test that an outlier cannot fool.
fn are_stationary(
    losses: &FoldLosses,
    fits: &[Fit],
    penalty: Penalty,
    fraction: f64,
) -> Result<bool> {
    let objectives = memory::collect(fits.iter().map(|fit| fit.objective))?;
    Ok(fits.iter().zip(losses.robust_diagonals(&objectives)?).all(|(fit, diagonal)| {
        let tolerance = Tolerance { fraction, scale: fit.objective };
        diagonal.is_stationary(&fit.gradient, &fit.weights, None, penalty, tolerance)
    }))
}

/// The change in the weights from the end of a `path` to the optimum under the `next` penalty.
///
/// As the penalty λ weakens, most weights are linear in λ, but those that separate some rows are
/// linear in ln λ. So the curve a + b λ + c ln λ is fitted to the tangent and the last two points.
fn predict(
    path: &[Solution],
    penalties: &[Penalty],
    next: Penalty,
    factor: &Cholesky,
) -> Result<Vec<f64>> {
    let last = path.len() - 1;
    let ahead = (penalties[last].l2 / next.l2).ln();
    let behind = (penalties[last.saturating_sub(1)].l2 / penalties[last].l2).ln();

    // The derivative with respect to -ln λ is H⁻¹ λ w.
    let mut change = memory::zeros(path[last].weights.len())?;
    penalties[last].add_l2_gradient(&path[last].weights, &mut change);
    factor.solve(&mut change);
    if behind == 0.0 {
        scale(-(-ahead).exp_m1(), &mut change);
        return Ok(change);
    }

    let bend = (-(-ahead).exp_m1() - ahead) / (behind.exp_m1() - behind);
    scale(ahead - bend * behind, &mut change);
    add_scaled(&mut change, bend, &path[last].weights);
    add_scaled(&mut change, -bend, &path[last - 1].weights);
    Ok(change)
}

/// One step, and the change that it made in the gradient.
struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
    /// Their dot product, which is positive.
    curvature: f64,
}

/// The state of one fold under one penalty.
struct Fit {
    /// The best point so far.
    weights: Vec<f64>,
    objective: f64,
    /// The gradient of the objective there. It is empty until that point has been evaluated.
    gradient: Vec<f64>,
    direction: Vec<f64>,
    /// The multiple of the direction to try next.
    step_length: f64,
    decrement: f64,
    is_small: bool,
    secants: Vec<Secant>,
    loss_curve: Vec<f64>,
}

impl Fit {
    fn new(weights: Vec<f64>) -> Result<Self> {
        Ok(Self {
            direction: memory::zeros(weights.len())?,
            weights,
            objective: f64::MAX,
            gradient: Vec::new(),
            step_length: 1.0,
            decrement: f64::INFINITY,
            is_small: false,
            secants: Vec::new(),
            loss_curve: Vec::new(),
        })
    }

    /// Changes the penalty from `old` to `new`, with a predicted `direction` to try first.
    fn restart(&mut self, old: Penalty, new: Penalty, direction: Vec<f64>) {
        self.objective += new.value(&self.weights) - old.value(&self.weights);
        self.direction = direction;
        self.step_length = 1.0;
        self.is_small = false;
        self.gradient.clear();
        self.loss_curve.clear();
    }

    /// A fit whose decrement is small waits for the others.
    fn trial_point(&self) -> Result<Vec<f64>> {
        let mut point = memory::copy(&self.weights)?;
        if !self.is_small && self.step_length > 0.0 {
            add_scaled(&mut point, self.step_length, &self.direction);
        }
        Ok(point)
    }

    /// Moves to the trial `point`, unless it is worse. A bad step is shortened, and a bad
    /// prediction is dropped.
    fn observe(&mut self, point: Vec<f64>, found: Evaluation, penalty: Penalty) -> Result<()> {
        let Evaluation { loss, mut gradient } = found;
        let objective = loss + penalty.value(&point);
        let is_no_worse = objective - self.objective <= NOISE * self.objective;
        if !is_no_worse {
            self.step_length *= if self.gradient.is_empty() { 0.0 } else { 0.25 };
            return Ok(());
        }

        penalty.add_l2_gradient(&point, &mut gradient);
        if !self.gradient.is_empty() && !self.is_small {
            let step = difference(&point, &self.weights)?;
            let change = difference(&gradient, &self.gradient)?;
            let curvature = dot_product(&step, &change);
            if curvature > 0.0 {
                self.secants.push(Secant { step, change, curvature });
            }
            self.loss_curve.push(objective);
        }
        self.weights = point;
        self.objective = objective;
        self.gradient = gradient;
        self.step_length = 1.0;
        Ok(())
    }

    /// The two-loop recursion of BFGS. The tolerance is a `fraction` of the objective.
    fn choose_direction(&mut self, factor: &Cholesky, fraction: f64) -> Result<()> {
        let mut direction = memory::collect(self.gradient.iter().map(|value| -value))?;
        let mut multipliers = Vec::new();
        for secant in self.secants.iter().rev() {
            let multiplier = dot_product(&secant.step, &direction) / secant.curvature;
            add_scaled(&mut direction, -multiplier, &secant.change);
            multipliers.push(multiplier);
        }
        factor.solve(&mut direction);
        for (secant, multiplier) in self.secants.iter().zip(multipliers.iter().rev()) {
            let correction = dot_product(&secant.change, &direction) / secant.curvature;
            add_scaled(&mut direction, multiplier - correction, &secant.step);
        }
        self.decrement = -dot_product(&self.gradient, &direction);
        self.direction = direction;

        // Only the factor itself gives a bound, and a step that has just failed proves nothing.
        let mut whitened = memory::copy(&self.gradient)?;
        factor.solve_transposed_factor(&mut whitened);
        let bound = MAX_OVERSTATEMENT * dot_product(&whitened, &whitened).max(self.decrement);
        self.is_small = self.step_length == 1.0 && bound <= fraction * self.objective;
        Ok(())
    }

    /// The end of one more step, which is paid for and gains further digits.
    fn solution(&self) -> Result<Solution> {
        let mut weights = memory::copy(&self.weights)?;
        add_scaled(&mut weights, 1.0, &self.direction);
        let mut loss_curve = memory::copy(&self.loss_curve)?;
        loss_curve.push(self.objective - 0.5 * self.decrement);
        Ok(Solution { weights, loss_curve, outcome: Outcome::Converged })
    }
}

fn difference(new: &[f64], old: &[f64]) -> Result<Vec<f64>> {
    memory::collect(new.iter().zip(old).map(|(new, old)| new - old))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Weights;
    use crate::linalg::design::Design;
    use crate::linear::logistic::{local::LocalLoss, newton};
    use crate::testing::{self, Hazard, assert_close};

    #[test]
    fn it_finishes_ordinary_paths_at_the_optima_of_newtons_method() {
        let ctx = Context::default();
        let labels: Vec<u32> = (0..301).map(|i| i * i / 7 % 2).collect();
        let tables = [1, 2, 3].map(|fold| {
            let mut weights = testing::weights(301, 9);
            weights.iter_mut().skip(fold).step_by(3).for_each(|weight| *weight = 0.0);
            weights
        });
        let folds = tables.each_ref().map(|table| Weights::trusted(table));
        let penalties = [1e3, 10.0, 10.0, 0.01].map(|l2| Penalty { l1: 0.0, l2, n_penalized: 9 });
        let tight = Params { tol: 1e-7, ..Params::default() };

        for hazard in [Hazard::Ties, Hazard::Duplicates] {
            for data in testing::layouts(&testing::table(hazard, 301, 9, 8)) {
                let design = Design::uncentered(data.view(), 1.0);
                let mut losses = FoldLosses::new(design, &labels, &folds, ctx).unwrap();
                let starts = vec![vec![0.0; 10]; 3];
                let paths = solve_paths(&mut losses, starts, &penalties, &Params::default(), ctx);
                for (path, weights) in paths.unwrap().iter().zip(folds) {
                    assert_eq!(path.len(), penalties.len());
                    let mut loss = LocalLoss::new(design, &labels, weights, 1, ctx).unwrap();
                    for (found, penalty) in path.iter().zip(penalties) {
                        let expected =
                            newton::solve(&mut loss, vec![0.0; 10], penalty, &tight, ctx);
                        assert_close(&found.weights, &expected.unwrap().weights, 1e-5);
                    }
                }
            }
        }
    }
}
