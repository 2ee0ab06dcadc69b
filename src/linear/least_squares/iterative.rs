//! Least squares by passes over the data, with no d × d matrix: conjugate gradients on the normal
//! equation, and gradient descent.

use super::{Model, Params, Sizes, Solution, Solver};
use crate::data::{Moments, RowSelection, median, origin};
use crate::linalg::design::Design;
use crate::linalg::statistics::Sample;
use crate::optim::conjugate_gradient::{self, Diagonal};
use crate::optim::gradient_descent::Descent;
use crate::optim::penalty::Penalty;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, Result, memory};

/// No gradient can be told from its rounding below this fraction of its first length.
const LEAST_TOLERANCE: f64 = 1e-14;

/// A target is wild if it makes the gradient this many times what typical ones would.
const WILD: f64 = 100.0;

/// The gradient that conjugate gradients update drifts from the true one, which may be this many
/// times the tolerance before the method starts again from it.
const DRIFT: f64 = 10.0;

/// How conjugate gradients are preconditioned where there is no penalty.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scaling {
    /// Not at all, so that β stays in the span of the rows. Very uneven units may stall it, so it has
    /// only a quarter of the steps.
    KeepsShortest,
    /// By each column's length. That gives the best fit, and the shortest β if there is only one.
    Standardised,
}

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
    let d = x.n_cols();
    let Moments { weight, mean, scatter } = Moments::of(x, sample.weights, ctx)?;
    let lengths = memory::collect(scatter.into_iter().map(f64::sqrt))?;
    let sizes = Sizes { means: &mean, lengths: &lengths, weight };
    let mut model = Model::blank(y.n_cols(), d)?;
    let (origin, origin_of_y) = match params.fit_intercept {
        true => (origin::of(x, sample.weights), origin::of(y.into(), sample.weights)),
        false => (memory::zeros(d)?, memory::zeros(y.n_cols())?),
    };
    let design = Design { constant: params.fit_intercept.into(), ..Design::about(x, &origin) };
    for (target, shift) in origin_of_y.into_iter().enumerate() {
        let problem = Problem {
            sample,
            design,
            y: memory::collect(y.rows().map(|row| row[target] - shift))?,
            penalty: Penalty { l1: 0.0, l2: params.alpha(target), len: d },
        };
        let ctx = ctx.part(1.0 / y.n_cols() as f64);
        // Either method holds a dozen vectors of weights, and one of residuals.
        let bytes = 8.0 * (16 * design.width() + x.n_rows()) as f64;
        memory::ensure_room(bytes, "An iterative solver", "Use fewer features.")?;
        let mut weights =
            ctx.for_loops(design.pass_work(1), |ctx| solve(&problem, &mut model, ctx))?;
        let intercept = shift + weights[d] - inner(&origin, &weights);
        weights.pop();
        let solution = Solution::new(weights, intercept, problem.typical_length()?);
        model.set(target, &solution, sizes);
    }
    model.checked()
}

impl Problem<'_> {
    fn rows(&self) -> RowSelection<'static> {
        RowSelection::Range(0..self.y.len())
    }

    /// The length that y would have if each value that is not zero were the median of those.
    fn typical_length(&self) -> Result<f64> {
        let weights = self.sample.weights;
        let rows = || (0..self.y.len()).filter(|&i| weights.get(i) > 0.0 && self.y[i] != 0.0);
        let sizes = memory::collect(rows().map(|i| self.y[i].abs()))?;
        let weight: f64 = rows().map(|i| weights.get(i)).sum();
        Ok(if sizes.is_empty() { 0.0 } else { weight.sqrt() * median(sizes) })
    }

    /// Aᵀ W times `f(row, row of A times weights)`.
    fn combine(
        &self,
        weights: Option<&[f64]>,
        f: impl Fn(usize, f64) -> f64 + Sync,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let factors = |rows: &RowSelection, scores: &mut [f64]| {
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

/// The normal equation of a problem, for conjugate gradients.
struct Equation<'a> {
    problem: &'a Problem<'a>,
    /// The diagonal of the Hessian, by which gradients are measured.
    diagonal: Diagonal,
    preconditioner: Diagonal,
    max_steps: usize,
}

impl<'a> Equation<'a> {
    fn new(problem: &'a Problem, params: &Params, scaling: Scaling, ctx: Context) -> Result<Self> {
        // Counting the diagonal at a hundredth lets a penalty cluster the many small eigenvalues.
        const DAMPING: f64 = 0.01;
        let Penalty { l2, len, .. } = problem.penalty;
        let weight = |i, _| problem.sample.weights.get(i);
        let moments = problem.design.moments(&problem.rows(), 1, &weight, ctx)?;
        let mut diagonal = Diagonal::new(moments, 1, params.fit_intercept);

        let mut preconditioner = diagonal.clone();
        let curvatures = &mut preconditioner.curvatures;
        curvatures.iter_mut().for_each(|value| *value *= DAMPING);
        let is_plain = l2 == 0.0 && scaling == Scaling::KeepsShortest;
        if is_plain {
            let greatest = curvatures[..len].iter().copied().fold(0.0, f64::max);
            curvatures[..len].fill(greatest);
        }
        for values in [&mut diagonal.curvatures, curvatures] {
            values[..len].iter_mut().for_each(|value| *value += l2);
        }
        let max_steps = if is_plain { params.max_iter.div_ceil(4) } else { params.max_iter };
        Ok(Self { problem, diagonal, preconditioner, max_steps })
    }

    /// The length of a gradient on standardised columns.
    fn size(&self, gradient: &[f64]) -> f64 {
        inner(gradient, &self.diagonal.solve(gradient)).sqrt()
    }

    fn hessian_times(&self, direction: &[f64], ctx: Context) -> Result<Vec<f64>> {
        let mut product = self.problem.combine(Some(direction), |_, score| score, ctx)?;
        self.problem.penalty.add_slope(direction, &mut product);
        Ok(product)
    }

    /// The weights whose product with the Hessian is within `tolerance` of `right`, if they are found;
    /// whether they were; and the steps that it took.
    fn solve(
        &self,
        right: &[f64],
        tolerance: f64,
        ctx: Context,
    ) -> Result<(Vec<f64>, bool, usize)> {
        let mut weights = vec![0.0; right.len()];
        let mut residual = right.to_vec();
        let mut n_steps = 0;
        loop {
            let steps_before = n_steps;
            let size_before = self.size(&residual);
            let is_done = |now: &conjugate_gradient::Progress| {
                n_steps = steps_before + now.steps;
                self.size(now.residual) <= tolerance || n_steps >= self.max_steps
            };
            let product = |direction: &[f64]| self.hessian_times(direction, ctx);
            let precondition = |residual: &[f64]| Ok(self.preconditioner.solve(residual));
            let step = conjugate_gradient::solve(residual, product, precondition, is_done)?;
            add_scaled(&mut weights, 1.0, &step);

            residual = right.to_vec();
            add_scaled(&mut residual, -1.0, &product(&weights)?);
            let size = self.size(&residual);
            let converged = size <= DRIFT * tolerance;
            if converged || n_steps >= self.max_steps || size > 0.5 * size_before {
                return Ok((weights, converged, n_steps));
            }
        }
    }

    /// Whether there is one minimiser: whether random weights are found again from their product.
    fn is_definite(&self, tol: f64, ctx: Context) -> Result<bool> {
        let mut rng = Rng::new(0);
        let lengths: Vec<f64> = self.diagonal.curvatures.iter().map(|value| value.sqrt()).collect();
        let mut draw =
            |&length: &f64| if length > 0.0 { (1.0 + rng.uniform()) / length } else { 0.0 };
        let probe: Vec<f64> = lengths.iter().map(&mut draw).collect();
        let right = self.hessian_times(&probe, ctx)?;
        let (found, ..) = self.solve(&right, tol * self.size(&right), ctx)?;
        let is_found = |j: usize| (found[j] - probe[j]).abs() * lengths[j] <= 1e-3;
        Ok((0..self.problem.penalty.len).all(is_found))
    }
}

/// By conjugate gradients, or with a bound, by accelerated projected gradients.
pub(super) fn solve(
    sample: Sample,
    params: &Params,
    scaling: Scaling,
    ctx: Context,
) -> Result<Model> {
    if params.positive {
        return descend(sample, params, None, ctx);
    }
    let solve = |problem: &Problem, model: &mut Model, ctx: Context| {
        let equation = Equation::new(problem, params, scaling, ctx)?;
        let right = problem.combine(None, |i, _| problem.y[i], ctx)?;
        let first_size = equation.size(&right);
        let scale = first_size.min(WILD * problem.typical_length()?);
        let tolerance = (params.tol * scale).max(LEAST_TOLERANCE * first_size);
        let (weights, converged, n_steps) = equation.solve(&right, tolerance, ctx)?;

        let is_shortest = scaling == Scaling::KeepsShortest
            || problem.penalty.l2 > 0.0
            || equation.is_definite(params.tol.clamp(LEAST_TOLERANCE, 1e-10), ctx)?;
        model.converged &= converged && is_shortest;
        model.n_iter = model.n_iter.max(n_steps);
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
    let total = sample.weights.total(sample.x.n_rows());
    let accelerated = params.solver == Solver::Auto;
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
            let curve = &mut model.loss_curve;
            let last = path.curve.last().copied().unwrap_or(0.0);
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
