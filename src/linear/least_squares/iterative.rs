//! Least squares by passes over the data, with no d × d matrix: conjugate gradients on the normal
//! equation, and gradient descent.

use super::{Model, Params, Solver};
use crate::data::{Pick, origin};
use crate::linear::conjugate::{self, Diagonal};
use crate::linear::descent::Descent;
use crate::linear::design::Design;
use crate::linear::penalty::Penalty;
use crate::linear::scatter::Sample;
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, Result};

/// One target's problem, with X and y taken from origins inside them.
struct Problem<'a> {
    sample: Sample<'a>,
    design: Design<'a>,
    y: Vec<f64>,
    penalty: Penalty,
}

/// Calls `solve` for each target's weights on the design, with the model to report to.
fn each_target(
    sample: Sample,
    params: &Params,
    mut solve: impl FnMut(&Problem, &mut Model, Context) -> Result<Vec<f64>>,
    ctx: Context,
) -> Result<Model> {
    let Sample { x, y, .. } = sample;
    x.check("X", ctx)?;
    x.check_scale()?;
    let (d, mut model) = (x.n_cols(), Model::blank(y.n_cols(), x.n_cols())?);
    let (origin, levels) = match params.fit_intercept {
        true => (origin::of(x, sample.weights), origin::of(y.into(), sample.weights)),
        false => (vec![0.0; d], vec![0.0; y.n_cols()]),
    };
    let design = Design { constant: params.fit_intercept.into(), ..Design::about(x, &origin) };
    for (target, level) in levels.into_iter().enumerate() {
        let problem = Problem {
            sample,
            design,
            y: y.rows().map(|row| row[target] - level).collect(),
            penalty: Penalty { l1: 0.0, l2: params.alpha(target), len: d },
        };
        let ctx = ctx.part(1.0 / y.n_cols() as f64);
        let weights = ctx.for_loops(design.pass_work(1), |ctx| solve(&problem, &mut model, ctx))?;
        model.weights.row_mut(target).copy_from_slice(&weights[..d]);
        model.intercepts[target] = level + weights[d] - inner(&origin, &weights);
    }
    model.checked()
}

impl Problem<'_> {
    fn rows(&self) -> Pick<'static> {
        Pick::Range(0..self.y.len())
    }

    /// Aᵀ W times `f(row, row of A times weights)`.
    fn combine(
        &self,
        weights: Option<&[f64]>,
        f: impl Fn(usize, f64) -> f64 + Sync,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let factors = |rows: &Pick, scores: &mut [f64]| {
            for (score, i) in scores.iter_mut().zip(rows.iter()) {
                *score = self.sample.weights.get(i) * f(i, *score);
            }
        };
        self.design.combine(&self.rows(), 1, weights, &factors, ctx)
    }

    /// Half the weighted sum of squared residuals, and its gradient.
    fn loss(&self, weights: &[f64], ctx: Context) -> Result<(f64, Vec<f64>)> {
        let mut residuals = vec![0.0; self.y.len()];
        self.design.apply(weights, &mut residuals, ctx)?;
        add_scaled(&mut residuals, -1.0, &self.y);
        let squares = residuals.iter().enumerate().map(|(i, r)| self.sample.weights.get(i) * r * r);
        Ok((0.5 * squares.sum::<f64>(), self.combine(None, |i, _| residuals[i], ctx)?))
    }
}

/// By conjugate gradients, or with a bound, by accelerated projected gradients.
pub(super) fn solve(sample: Sample, params: &Params, ctx: Context) -> Result<Model> {
    if params.positive {
        return descend(sample, params, None, ctx);
    }
    let solve = |problem: &Problem, model: &mut Model, ctx: Context| {
        let (design, penalty) = (problem.design, problem.penalty);
        let moments = design.moments(&problem.rows(), 1, &|i, _| sample.weights.get(i), ctx)?;
        let mut scaled = Diagonal::new(moments, 1, params.fit_intercept);
        let metric = |curvature: &dyn Fn(f64) -> f64| {
            let mut metric = scaled.clone();
            metric.curvatures[..penalty.len]
                .iter_mut()
                .for_each(|value| *value = curvature(0.01 * *value));
            metric.curvatures[penalty.len] *= 0.01;
            metric
        };
        // Without a penalty, scaled columns lead to another of the minimisers than the shortest. So
        // they are the second resort, for when the units are too uneven to converge without.
        let greatest = 0.01 * scaled.curvatures[..penalty.len].iter().copied().fold(0.0, f64::max);
        let plain = (penalty.l2 == 0.0).then(|| (metric(&|_| greatest), params.max_iter / 4));
        let metrics =
            plain.into_iter().chain([(metric(&|value| penalty.l2 + value), params.max_iter)]);
        scaled.curvatures[..penalty.len].iter_mut().for_each(|value| *value += penalty.l2);
        let size = |residual: &[f64]| inner(residual, &scaled.solve(residual));
        let product = |direction: &[f64]| {
            let mut image = problem.combine(Some(direction), |_, score| score, ctx)?;
            penalty.add_slope(direction, &mut image);
            Ok(image)
        };
        let mut residual = problem.combine(None, |i, _| problem.y[i], ctx)?;
        let goal = params.tol.max(1e-14).powi(2) * size(&residual);
        let (mut weights, mut steps, mut converged) = (vec![0.0; residual.len()], 0, false);
        for (metric, limit) in metrics {
            let before = steps;
            let is_done = |now: &conjugate::Progress| {
                (converged, steps) = (size(now.residual) <= goal, before + now.steps);
                converged || steps >= limit
            };
            let step =
                conjugate::solve(residual.clone(), product, |r| Ok(metric.solve(r)), is_done)?;
            add_scaled(&mut weights, 1.0, &step);
            if converged {
                break;
            }
            add_scaled(&mut residual, -1.0, &product(&step)?);
        }
        (model.n_iter, model.converged) = (model.n_iter.max(steps), model.converged && converged);
        Ok(weights)
    };
    each_target(sample, params, solve, ctx)
}

pub(super) fn descend(
    sample: Sample,
    params: &Params,
    learning_rate: Option<f64>,
    ctx: Context,
) -> Result<Model> {
    let (total, accelerated) =
        (sample.weights.total(sample.x.n_rows()), params.solver == Solver::Auto);
    let solve = |problem: &Problem, model: &mut Model, ctx: Context| {
        let descent = Descent {
            design: problem.design,
            row_weights: sample.weights,
            penalty: problem.penalty,
            positive: params.positive,
            curvature: 1.0,
            learning_rate,
            accelerated,
            tol: params.tol,
            max_iter: params.max_iter,
        };
        let start = vec![0.0; problem.design.width()];
        let path = descent.run(start, |weights| problem.loss(weights, ctx), ctx)?;
        if !accelerated {
            // The curve is the sum over the targets, each of which stays where it stopped.
            let (curve, last) = (&mut model.loss_curve, path.curve.last().copied().unwrap_or(0.0));
            curve.resize(curve.len().max(path.curve.len()), curve.last().copied().unwrap_or(0.0));
            for (step, sum) in curve.iter_mut().enumerate() {
                *sum += path.curve.get(step).unwrap_or(&last) / total;
            }
        }
        model.n_iter = model.n_iter.max(path.curve.len());
        model.converged &= path.converged;
        Ok(path.weights)
    };
    each_target(sample, params, solve, ctx)
}
