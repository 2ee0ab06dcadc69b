//! Conjugate gradients on the normal equation (CGLS), with a diagonal preconditioner.
//!
//! A step costs one pass over the [`CenteredMatrix`] A. The curvature along a direction p is
//! ‖A p‖² + α ‖p‖² (Björck, 1996, section 7.4), which comes with that pass. So the vectors are
//! updated in only two more loops, which run on all threads.
//!
//! The residual that the method updates drifts from the true gradient. So the true gradient is
//! measured at the end, and the method restarts from it if it is too large.
//!
//! A gradient g that is small on standardised columns can still hide an error: in the difference of
//! two large columns, beside a wild row, or where columns are dependent and the penalty is weak. β is
//! within ‖g‖ / α of the optimum, so the method also goes on until that is at most √tol ‖β‖. This
//! leaves a gain of at most tol α ‖β‖², which is within the tolerance of the objective.

use super::centered::CenteredMatrix;
use super::deflation::Deflation;
use super::objective::{Minimum, Origins, robust_norm};
use super::sliced::add_pairs;
use crate::data::median;
use crate::error::check_overflow;
use crate::linalg::statistics::WeightedRows;
use crate::linear::least_squares::model::{FeatureScales, Model, Solution};
use crate::linear::least_squares::params::Params;
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, dot_product, l2_norm};
use crate::simd::vectorized;
use crate::{Context, Result, memory};

/// Below this fraction of its initial norm, a gradient cannot be told from its rounding error.
const MIN_TOLERANCE: f64 = 1e-14;

/// The tolerance is relative to the initial gradient, but to no more than this many times the
/// robust norm of y. Otherwise one outlier in y would loosen it for all the other rows.
const MAX_OUTLIER_INFLATION: f64 = 100.0;

/// The true gradient may be this many times the tolerance before the method restarts.
const MAX_DRIFT: f64 = 10.0;

/// The error of β is aimed at this fraction of its bound. That allows for the drift, and for an error
/// that lies in a few of many coefficients.
const ERROR_MARGIN: f64 = 0.01;

/// The preconditioner is the diagonal of Aᵀ A plus a shift. Wide data has many eigenvalues at α,
/// and scaling its small columns would scatter those, so the shift is a few times the usual
/// eigenvalue: these multiples of α, and of the [`usual_row_squares`]. It is capped at a multiple
/// of α, so that columns in large units are always scaled. All three were chosen on text, from α =
/// 0.03 to 30.
const SHIFT_PER_ALPHA: f64 = 4.0;
const SHIFT_PER_ROW_SQUARES: f64 = 8.0;
const MAX_SHIFT_PER_ALPHA: f64 = 100.0;

/// A penalty is *faint* below these fractions of the [`usual_row_squares`], or of the median
/// column's squares. It is then too weak to pull β back into the span of the rows, which a
/// preconditioner makes it leave. The first was chosen on text, and the second is a heuristic.
const FAINT_PER_ROW_SQUARES: f64 = 1e-3;
const FAINT_PER_COLUMN_SQUARES: f64 = 1e-5;

/// The steps of an easy problem, from which the work of a target is estimated.
const USUAL_STEPS: usize = 16;

/// The columns in a task of the updates, whose vectors then stay in cache. A heuristic.
const TASK_COLUMNS: usize = 4096;

/// The test for a unique minimiser solves to at least this tolerance, and then allows this error in
/// weights whose scaled magnitudes are from 1 to 2. Both are heuristics.
const UNIQUENESS_TOLERANCE: f64 = 1e-10;
const MAX_RECOVERY_ERROR: f64 = 1e-3;

/// How the features are preconditioned where there is no penalty, or a faint one.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::linear::least_squares) enum Preconditioning {
    /// All alike, so that β stays in the span of the rows and has the minimum norm. Very uneven
    /// scales may stall this, so it must be halfway, in digits, after a quarter of the steps.
    MinimumNorm,
    /// Each by its norm. That reaches the best fit, but the minimum norm only if β is unique.
    Standardized,
}

/// Fits each target with no constraint.
pub(in crate::linear::least_squares) fn conjugate_gradients(
    data: WeightedRows,
    params: &Params,
    preconditioning: Preconditioning,
    ctx: Context,
) -> Result<Model> {
    let origins = Origins::new(data, params)?;
    let matrix = CenteredMatrix::new(origins.design(data.x, params), data.weights, ctx)?;
    let CenteredMatrix { rows, features, root_weights, total_weight, .. } = &matrix;
    let mean = |(&j, offset): (&u32, &f64)| origins.x[j as usize] + offset;
    let means = memory::collect(features.iter().zip(&matrix.means).map(mean))?;
    let norms = memory::collect(matrix.squared_norms.iter().map(|square| square.sqrt()))?;
    let scales = FeatureScales { means: &means, norms: &norms, total_weight: *total_weight };

    let is_unscaled = preconditioning == Preconditioning::MinimumNorm && params.alphas == [0.0];
    let deflation = if is_unscaled { Deflation::new(&matrix, data, params, ctx)? } else { None };

    let n_targets = data.y.n_cols();
    let target_ctx = if n_targets >= ctx.threads() { ctx.serial() } else { ctx };
    let fit_target = |(target, y_origin): (usize, &f64)| {
        let shifted = memory::collect(data.y.rows().map(|row| row[target] - y_origin))?;
        let weighted = rows.iter().zip(root_weights).map(|(&i, root)| root * shifted[i as usize]);
        let mut y = memory::collect(weighted)?;
        let y_offset =
            if params.fit_intercept { dot_product(&y, root_weights) / total_weight } else { 0.0 };
        add_scaled(&mut y, -y_offset, root_weights);

        let target_norm = robust_norm(&shifted, data.weights)?;
        let alpha = params.alpha(target);
        let minimize =
            |ctx: Context| {
                let equation = NormalEquation::new(&matrix, alpha, preconditioning, params)?;
                let equation = NormalEquation { deflation: deflation.as_ref(), ..equation };
                let minimum = equation.minimize(&y, target_norm, ctx)?;
                if minimum.converged || alpha == 0.0 || !equation.is_uniform {
                    return Ok(minimum);
                }
                NormalEquation::new(&matrix, alpha, Preconditioning::Standardized, params)?
                    .minimize(&y, target_norm, ctx)
            };
        let Minimum { weights, n_iter, converged } =
            target_ctx.for_short_loops(matrix.product_work(), minimize)?;

        let intercept = y_origin + y_offset - dot_product(&means, &weights);
        Ok((Solution { converged, ..Solution::new(weights, intercept, target_norm) }, n_iter))
    };
    let work = USUAL_STEPS * n_targets * matrix.product_work();
    let fits = ctx.for_work(work).map(origins.y.iter().enumerate(), fit_target)?;

    let mut model = Model::zeros(n_targets, data.x.n_cols())?;
    for (target, (solution, n_iter)) in fits.into_iter().enumerate() {
        model.record_features(target, features.iter().map(|&j| j as usize), &solution, scales);
        model.n_iter = model.n_iter.max(n_iter);
    }
    model.checked()
}

/// A run of steps is to bring the norm of the gradient in a diagonal `metric` within a `tolerance`.
#[derive(Clone, Copy)]
struct Goal<'a> {
    metric: &'a [f64],
    tolerance: f64,
    max_steps: usize,
}

/// (Aᵀ A + α I) β = Aᵀ y.
struct NormalEquation<'a> {
    matrix: &'a CenteredMatrix,
    alpha: f64,
    /// One over the diagonal of the matrix, by which gradients are scaled when they are measured.
    inverse_diagonal: Vec<f64>,
    /// The diagonal of M⁻¹, where M is the preconditioner.
    inverse_preconditioner: Vec<f64>,
    /// Whether the penalty is zero or faint.
    is_faint: bool,
    /// Whether M scales all columns alike.
    is_uniform: bool,
    /// What finds a start near the optimum, if anything does.
    deflation: Option<&'a Deflation<'a>>,
    /// The squared norm of the median column.
    usual_squares: f64,
    tol: f64,
    max_steps: usize,
}

impl<'a> NormalEquation<'a> {
    fn new(
        matrix: &'a CenteredMatrix,
        alpha: f64,
        preconditioning: Preconditioning,
        params: &Params,
    ) -> Result<Self> {
        let squares = &matrix.squared_norms;
        let usual_squares = median(memory::copy(squares)?);
        let row_squares = usual_row_squares(matrix, usual_squares);
        let faint =
            (FAINT_PER_ROW_SQUARES * row_squares).max(FAINT_PER_COLUMN_SQUARES * usual_squares);
        let is_faint = alpha <= faint;
        let is_uniform = is_faint && preconditioning == Preconditioning::MinimumNorm;
        let largest = squares.iter().copied().fold(0.0, f64::max);
        let shift = SHIFT_PER_ALPHA * alpha + SHIFT_PER_ROW_SQUARES * row_squares;
        let shift = shift.min(MAX_SHIFT_PER_ALPHA * alpha);
        let damped = |&square: &f64| if is_uniform { largest + alpha } else { square + shift };

        // A weight with no curvature does not move.
        let invert = |curvature: f64| if curvature.is_normal() { curvature.recip() } else { 0.0 };
        Ok(Self {
            matrix,
            alpha,
            inverse_diagonal: memory::collect(squares.iter().map(|square| invert(square + alpha)))?,
            inverse_preconditioner: memory::collect(squares.iter().map(damped).map(invert))?,
            is_faint,
            is_uniform,
            deflation: None,
            usual_squares,
            tol: params.tol,
            max_steps: params.max_iter,
        })
    }

    /// Fits `y`, whose norm would be `robust_norm` but for outliers.
    fn minimize(&self, y: &[f64], robust_norm: f64, ctx: Context) -> Result<Minimum> {
        let minimum = self.solve(y, self.tol, MAX_OUTLIER_INFLATION * robust_norm, ctx)?;
        let may_have_left_span = self.is_faint && !self.is_uniform;
        let converged = minimum.converged
            && (!may_have_left_span
                || self.is_near_optimum(y, &minimum.weights, ctx)?
                || self.has_unique_solution(ctx)?);
        Ok(Minimum { converged, ..minimum })
    }

    /// Whether the gradient proves the `weights` to be within √tol of the optimum. Under a faint
    /// penalty, its rounding may be too large for that.
    fn is_near_optimum(&self, y: &[f64], weights: &[f64], ctx: Context) -> Result<bool> {
        let gradient = self.negative_gradient(y, weights, ctx)?;
        Ok(l2_norm(&gradient) <= self.tol.sqrt() * self.alpha * l2_norm(weights))
    }

    /// The largest norm of a column, scaled as gradients are. It is about 1, unless the penalty
    /// dwarfs every column.
    fn max_column_norm(&self) -> f64 {
        let columns = self.matrix.squared_norms.iter().zip(&self.inverse_diagonal);
        columns.map(|(square, inverse)| square * inverse).fold(0.0, f64::max).sqrt()
    }

    /// Solves until the gradient has fallen to `tol` of its initial norm, which counts as at most
    /// `max_norm`. Gives up if the steps run out, or a restart fails to halve it.
    fn solve(&self, y: &[f64], tol: f64, max_norm: f64, ctx: Context) -> Result<Minimum> {
        let mut weights = memory::zeros(self.inverse_diagonal.len())?;
        let mut residual = self.negative_gradient(y, &weights, ctx)?;
        let initial_objective = dot_product(y, y);
        let initial_norm = norm_in(&self.inverse_diagonal, &residual);
        check_overflow("A step of conjugate gradients", &[initial_norm])?;
        let min_tolerance = MIN_TOLERANCE * initial_norm.max(self.max_column_norm() * l2_norm(y));
        let tolerance = (tol * initial_norm.min(max_norm)).max(min_tolerance);

        let curvature = if self.has_gain_bound() { self.alpha } else { self.usual_squares };

        // A column counts for more where it could hide a gain of `tol` times the `scale`, as far as
        // rounding allows.
        let metric_at = |weights: &[f64], scale: f64| {
            let rounding = MIN_TOLERANCE * norm_in(&self.matrix.squared_norms, weights);
            let max_tightening = (tolerance / rounding.max(min_tolerance)).powi(2).max(1.0);
            let allowed_gain = tol * scale.min(max_norm * max_norm);
            let for_gain = tolerance.powi(2) / (allowed_gain * curvature);
            let entry = |&inverse: &f64| for_gain.min(max_tightening * inverse).max(inverse);
            memory::collect(self.inverse_diagonal.iter().map(entry))
        };

        let mut n_iter = 0;
        if let Some(deflation) = self.deflation {
            (weights, n_iter) = deflation.solve(y, tol, self.max_steps, ctx)?;
            residual = self.negative_gradient(y, &weights, ctx)?;
        }

        let mut metric = metric_at(&weights, initial_objective)?;
        let mut norm = norm_in(&metric, &residual);
        while norm > tolerance {
            let goal = Goal { metric: &metric, tolerance, max_steps: self.max_steps - n_iter };
            let (n_steps, has_given_up) = self.iterate(&mut weights, residual, goal, ctx)?;
            n_iter += n_steps;
            residual = self.negative_gradient(y, &weights, ctx)?;
            let has_stalled = norm_in(&metric, &residual) > 0.5 * norm;

            let scale = if self.has_gain_bound() {
                self.alpha * (ERROR_MARGIN * l2_norm(&weights)).powi(2)
            } else {
                initial_objective
            };
            metric = metric_at(&weights, scale)?;
            norm = norm_in(&metric, &residual);
            if norm <= MAX_DRIFT * tolerance
                || n_iter >= self.max_steps
                || has_given_up
                || has_stalled
            {
                break;
            }
        }
        Ok(Minimum { weights, n_iter, converged: norm <= MAX_DRIFT * tolerance })
    }

    /// Whether α is strong enough to bound the gain that a gradient leaves. If not, the curvature
    /// of the usual column stands in for it.
    fn has_gain_bound(&self) -> bool {
        self.alpha > 0.0 && !self.is_uniform
    }

    /// Improves some `weights`, at which the negative gradient is `residual`. Returns the number of
    /// steps taken, and whether it gave up short of the `goal`.
    fn iterate(
        &self,
        weights: &mut [f64],
        mut residual: Vec<f64>,
        goal: Goal,
        ctx: Context,
    ) -> Result<(usize, bool)> {
        let Goal { metric, tolerance, max_steps } = goal;
        let Self { matrix, alpha, .. } = *self;
        let n_cols = weights.len();
        let column_ctx = ctx.for_work(4 * n_cols);
        let mut direction = memory::zeros(n_cols)?;
        let mut products = matrix.new_products()?;
        let mut squared_norm = weighted_squares(&residual, &self.inverse_preconditioner);
        let mut conjugation = 0.0;
        let halfway = (norm_in(metric, &residual) * tolerance).sqrt();
        let mut is_on_course = !self.is_uniform;

        for n_steps in 0..max_steps {
            // Make the direction conjugate to the last one.
            let tasks = chunks(n_cols, TASK_COLUMNS).zip(direction.chunks_mut(TASK_COLUMNS));
            let sums = column_ctx.map(tasks, |(range, direction)| {
                let factors = &self.inverse_preconditioner[range.clone()];
                for ((p, r), factor) in
                    direction.iter_mut().zip(&residual[range.clone()]).zip(factors)
                {
                    *p = r * factor + conjugation * *p;
                }
                Ok([
                    dot_product(direction, &matrix.means[range.clone()]),
                    dot_product(direction, direction),
                ])
            })?;
            let [at_mean, direction_squares] = add_pairs(&sums);

            let penalty = if alpha > 0.0 { alpha * direction_squares } else { 0.0 };
            matrix.multiply_errors(Some((&direction, at_mean)), None, &mut products, ctx)?;
            let curvature = products.squares + penalty;
            check_overflow("A step of conjugate gradients", &[curvature])?;
            if curvature <= 0.0 {
                return Ok((n_steps, false));
            }

            // Minimise along it.
            let step = squared_norm / curvature;
            let vectors = weights.chunks_mut(TASK_COLUMNS).zip(residual.chunks_mut(TASK_COLUMNS));
            let tasks = chunks(n_cols, TASK_COLUMNS).zip(vectors);
            let sums = column_ctx.map(tasks, |(range, (weights, residual))| {
                add_scaled(weights, step, &direction[range.clone()]);
                add_scaled(residual, -step * alpha, &direction[range.clone()]);
                products.add_to(residual, -step, range.clone());
                let metrics = [&self.inverse_preconditioner[..], metric];
                Ok(metrics.map(|metric| weighted_squares(residual, &metric[range.clone()])))
            })?;
            let [next_squared_norm, scaled_squares] = add_pairs(&sums);
            if scaled_squares.sqrt() <= tolerance || next_squared_norm == 0.0 {
                return Ok((n_steps + 1, false));
            }
            is_on_course |= scaled_squares.sqrt() <= halfway;
            if !is_on_course && n_steps + 1 >= self.max_steps.div_ceil(4) {
                return Ok((n_steps + 1, true));
            }
            conjugation = next_squared_norm / squared_norm;
            squared_norm = next_squared_norm;
        }
        Ok((max_steps, true))
    }

    /// Aᵀ (y - A β) - α β, where β is the `weights`.
    fn negative_gradient(&self, y: &[f64], weights: &[f64], ctx: Context) -> Result<Vec<f64>> {
        let matrix = self.matrix;
        let is_zero = weights.iter().all(|&weight| weight == 0.0);
        let vector = (!is_zero).then(|| (weights, dot_product(weights, &matrix.means)));
        let mut products = matrix.new_products()?;
        matrix.multiply_errors(vector, Some(y), &mut products, ctx)?;

        let mut gradient = memory::collect(weights.iter().map(|weight| -self.alpha * weight))?;
        products.add_to(&mut gradient, -1.0, 0..weights.len());
        Ok(gradient)
    }

    /// Whether the columns are independent: whether random weights are recovered from their scores.
    fn has_unique_solution(&self, ctx: Context) -> Result<bool> {
        let mut rng = Rng::new(0);
        let draw = |inverse: &f64| (1.0 + rng.uniform()) * inverse.sqrt();
        let weights = memory::collect(self.inverse_diagonal.iter().map(draw))?;

        let tol = self.tol.min(UNIQUENESS_TOLERANCE);
        let recovered =
            self.solve(&self.matrix.multiply(&weights)?, tol, f64::INFINITY, ctx)?.weights;
        let error =
            |j: usize| (recovered[j] - weights[j]).abs() * self.matrix.squared_norms[j].sqrt();
        Ok((0..weights.len()).all(|j| error(j) <= MAX_RECOVERY_ERROR))
    }
}

/// The norm of a `vector` under a diagonal `metric`.
fn norm_in(metric: &[f64], vector: &[f64]) -> f64 {
    weighted_squares(vector, metric).sqrt()
}

/// Σ weight × value².
fn weighted_squares(values: &[f64], weights: &[f64]) -> f64 {
    vectorized!(_simd => sum_weighted_squares(values, weights))
}

#[inline(always)]
fn sum_weighted_squares(values: &[f64], weights: &[f64]) -> f64 {
    const LANES: usize = 16;
    let (value_blocks, last_values) = values.as_chunks::<LANES>();
    let (weight_blocks, last_weights) = weights.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (values, weights) in value_blocks.iter().zip(weight_blocks) {
        for lane in 0..LANES {
            sums[lane] += values[lane] * weights[lane] * values[lane];
        }
    }
    let last = last_values.iter().zip(last_weights).map(|(value, weight)| value * weight * value);
    sums.into_iter().chain(last).sum()
}

/// The squared norm that a row would have from the columns in excess of the rows, if each of those
/// had the `usual_squares`.
fn usual_row_squares(matrix: &CenteredMatrix, usual_squares: f64) -> f64 {
    let n_rows = matrix.rows.len();
    usual_squares * matrix.features.len().saturating_sub(n_rows) as f64 / n_rows as f64
}
