//! The method of multipliers, as for the [hinge](crate::svm::linear::multipliers), with a residual
//! and a dual variable for each wrong class of a row.
//!
//! With the corners of the loss rounded off, a row's dual variables are C times the projection of
//! its residuals, over the width of the band, on {p >= 0, Σ p <= 1}. The objective is then piecewise
//! quadratic. A Newton step costs O(k d) for each row, O(d²) for each pair of classes in an active
//! row, and O(k³ d³).

use super::hessian::{self, ActiveRow};
use super::{Problem, simplex_level};
use crate::error::no_overflow;
use crate::optim::line_search;
use crate::optim::penalty::shrink;
use crate::simd::vector::{add_scaled, inner};
use crate::svm::linear::Solution;
use crate::svm::linear::multipliers::NARROWING;
use crate::svm::linear::newton::{INACCURATE_STEPS, MOST_DEPARTURES};
use crate::{Context, Result, memory};

/// Newton's method stops when a step would gain under this fraction of the objective.
const GOAL: f64 = 1e-12;

/// Sets the `fractions` of C that are a row's dual variables, and says whether they add up to 1.
fn project(residuals: &[f64], band: f64, fractions: &mut [f64]) -> bool {
    fractions.iter_mut().zip(residuals).for_each(|(out, residual)| *out = residual.max(0.0) / band);
    if fractions.iter().sum::<f64>() < 1.0 {
        return false;
    }
    // Residuals are taken from the greatest, so that a huge one costs the level no digits.
    let greatest = residuals.iter().copied().fold(0.0, f64::max);
    let relative = |residual: &f64| (residual - greatest) / band;
    fractions.iter_mut().zip(residuals).for_each(|(out, residual)| *out = relative(residual));
    let level = simplex_level(fractions, 1.0);
    for (out, residual) in fractions.iter_mut().zip(residuals) {
        *out = (relative(residual) - level).max(0.0);
    }
    true
}

/// A point on the way to the optimum.
struct Newton<'a> {
    problem: Problem<'a>,
    /// A row of k for each column of the design.
    weights: Vec<f64>,
    /// For each row and class, 1 + its score - the score of the row's own, plus the shift that the
    /// multipliers give. That of its own is -∞. They are updated from step to step.
    residuals: Vec<f64>,
    /// The width over which the corners of the loss are rounded off.
    band: f64,
    n_iter: usize,
    inaccurate_steps: usize,
}

/// The smoothed objective about a point.
struct Quadratic {
    objective: f64,
    gradient: Vec<f64>,
    active: Vec<ActiveRow>,
}

impl Newton<'_> {
    /// The index, C and residuals of each row that has weight.
    fn rows(&self) -> impl Iterator<Item = (usize, f64, &[f64])> {
        let rows = self.problem.costs.iter().zip(self.residuals.chunks_exact(self.problem.k));
        rows.enumerate().map(|(i, (&cost, row))| (i, cost, row)).filter(|row| row.1 > 0.0)
    }

    fn quadratic(&self, ctx: Context) -> Result<Quadratic> {
        let Problem { design, labels, k, .. } = self.problem;
        let mut objective = 0.5 * inner(&self.weights, &self.weights);
        let mut terms = Vec::new();
        let mut active = Vec::new();
        let mut fractions = vec![0.0; k];
        for (i, cost, residuals) in self.rows() {
            let is_bound = project(residuals, self.band, &mut fractions);
            let rivals: Vec<usize> = (0..k).filter(|&class| fractions[class] > 0.0).collect();
            for &rival in &rivals {
                let dual = cost * fractions[rival];
                objective += dual * (residuals[rival] - 0.5 * self.band * fractions[rival]);
                memory::extend(&mut terms, [(i, rival, dual), (i, labels[i] as usize, -dual)])?;
            }
            if rivals.len() > usize::from(is_bound) {
                let sharers = if is_bound { rivals.len() as f64 } else { 1.0 };
                let curvature = cost / (self.band * sharers);
                memory::push(
                    &mut active,
                    ActiveRow { row: i as u32, rivals, is_bound, curvature },
                )?;
            }
        }
        let mut gradient = design.combine_accurately(k, terms.into_iter(), ctx)?;
        add_scaled(&mut gradient, 1.0, &self.weights);
        Ok(Quadratic { objective, gradient, active })
    }

    /// The Newton step, and whether the factor that it comes from is accurate.
    fn direction(&self, quadratic: &Quadratic, ctx: Context) -> Result<(Vec<f64>, bool)> {
        let mut direction = memory::collect(quadratic.gradient.iter().map(|slope| -slope))?;
        if self.inaccurate_steps >= INACCURATE_STEPS {
            hessian::r_factor(self.problem, &quadratic.active, ctx)?.solve(&mut direction);
            return Ok((direction, true));
        }
        let (cholesky, is_accurate) = hessian::cholesky(self.problem, &quadratic.active, ctx)?;
        cholesky.inspect(|cholesky| cholesky.solve(&mut direction));
        Ok((direction, is_accurate))
    }

    /// The step at which the objective is least. A whole one changes the residuals by `along`.
    fn best_step(&self, direction: &[f64], along: &[f64], ctx: Context) -> Result<f64> {
        let k = self.problem.k;
        let mut moved = vec![0.0; k];
        let mut fractions = vec![0.0; k];
        let mut slope = |step: f64| {
            ctx.check()?;
            let mut slope = inner(&self.weights, direction) + step * inner(direction, direction);
            for (i, cost, residuals) in self.rows() {
                let along = &along[i * k..][..k];
                moved
                    .iter_mut()
                    .enumerate()
                    .for_each(|(c, out)| *out = residuals[c] + step * along[c]);
                project(&moved, self.band, &mut fractions);
                slope +=
                    cost * fractions.iter().zip(along).map(|(p, change)| p * change).sum::<f64>();
            }
            Ok(slope)
        };
        let first_slope = slope(0.0)?;
        if first_slope < 0.0 { line_search::minimise(first_slope, 1e6, slope) } else { Ok(0.0) }
    }

    /// Whether a whole step leaves a row with all the curvature that it has.
    fn stays(&self, active: &ActiveRow, along: &[f64]) -> bool {
        let k = self.problem.k;
        let first = active.row as usize * k;
        let moved: Vec<f64> = (first..first + k).map(|j| self.residuals[j] + along[j]).collect();
        let mut fractions = vec![0.0; k];
        let is_bound = project(&moved, self.band, &mut fractions);
        (active.is_bound || !is_bound) && active.rivals.iter().all(|&rival| fractions[rival] > 0.0)
    }

    /// Minimises the smoothed objective, and says whether that came before `max_iter` steps in all.
    fn minimise(&mut self, max_iter: usize, ctx: Context) -> Result<bool> {
        let mut along = memory::zeros(self.residuals.len())?;
        let mut departures = 0;
        while self.n_iter < max_iter {
            self.n_iter += 1;
            let quadratic = self.quadratic(ctx)?;
            let (direction, is_accurate) = self.direction(&quadratic, ctx)?;
            no_overflow("A Newton step", &direction)?;
            self.inaccurate_steps += usize::from(!is_accurate);
            self.problem.design.apply_relative(&direction, self.problem.labels, &mut along, ctx)?;
            let decrement = -inner(&quadratic.gradient, &direction);
            let mut is_optimal = is_accurate && decrement <= GOAL * quadratic.objective;
            // A far row that the step frees may have been holding the others back.
            if is_optimal && departures < MOST_DEPARTURES * self.problem.k {
                is_optimal = quadratic.active.iter().all(|row| self.stays(row, &along));
                departures += 1;
            }
            let step = self.best_step(&direction, &along, ctx)?;
            add_scaled(&mut self.weights, step, &direction);
            add_scaled(&mut self.residuals, step, &along);
            if is_optimal {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Narrows the band, and replaces the `shifts` in the residuals with those that the present dual
    /// variables give. Returns the greatest violation of an optimality condition.
    fn update_multipliers(&mut self, shifts: &mut [f64]) -> f64 {
        let k = self.problem.k;
        let mut fractions = vec![0.0; k];
        let mut violation = 0f64;
        let rows = self.residuals.chunks_exact_mut(k).zip(shifts.chunks_exact_mut(k));
        for ((residuals, shifts), _) in rows.zip(self.problem.costs).filter(|row| *row.1 > 0.0) {
            project(residuals, self.band, &mut fractions);
            for ((residual, shift), fraction) in residuals.iter_mut().zip(shifts).zip(&fractions) {
                violation = violation.max((self.band * fraction - *shift).abs());
                let old = std::mem::replace(shift, NARROWING * self.band * fraction);
                *residual += *shift - old;
            }
        }
        self.band *= NARROWING;
        violation
    }

    /// Brings the residuals within rounding of those that the weights give, and returns the greatest
    /// change.
    fn refresh(&mut self, shifts: &[f64]) -> f64 {
        let Problem { design, labels, k, costs } = self.problem;
        let mut greatest = 0f64;
        for i in (0..labels.len()).filter(|&i| costs[i] > 0.0) {
            let score = |class: usize| design.score_with_error(i, |j| self.weights[j * k + class]);
            let (own, own_error) = score(labels[i] as usize);
            for class in (0..k).filter(|&class| class != labels[i] as usize) {
                let (rival, error) = score(class);
                let fresh = 1.0 + (rival - own) + shifts[i * k + class];
                let drift = shrink(fresh - self.residuals[i * k + class], own_error + error);
                self.residuals[i * k + class] += drift;
                greatest = greatest.max(drift.abs());
            }
        }
        greatest
    }
}

/// Runs until no optimality condition is violated by more than `tol`, or for `max_iter` Newton steps.
pub(super) fn solve(
    problem: Problem,
    tol: f64,
    max_iter: usize,
    ctx: Context,
) -> Result<Vec<Solution>> {
    let Problem { design, labels, k, .. } = problem;
    let mut residuals = memory::filled(1.0, labels.len() * k)?;
    for (residuals, &own) in residuals.chunks_exact_mut(k).zip(labels) {
        residuals[own as usize] = f64::NEG_INFINITY;
    }
    let mut shifts = memory::zeros(residuals.len())?;
    let weights = memory::zeros(design.width() * k)?;
    // The first band has every residual inside it.
    let band = k as f64;
    let mut newton = Newton { problem, weights, residuals, band, n_iter: 0, inaccurate_steps: 0 };
    let mut converged = false;
    while !converged && newton.minimise(max_iter, ctx)? {
        converged = newton.update_multipliers(&mut shifts) <= tol && newton.refresh(&shifts) <= tol;
    }
    let solution = |class: usize| Solution {
        weights: newton.weights[class..].iter().step_by(k).copied().collect(),
        n_iter: newton.n_iter,
        converged,
    };
    Ok((0..k).map(solution).collect())
}
