//! Least squares with β ≥ 0, by the active set method of Lawson and Hanson (1974), on an R factor.
//!
//! Each coefficient is either free, or bound at zero. A round frees the coefficient with the
//! steepest gradient, and then moves toward the unconstrained fit of the free ones, binding any
//! that reach zero. Givens rotations keep the free columns triangular, at O(d²) for each that
//! enters or leaves.

use super::model::Solution;
use super::problem::{DirectSolver, Problem};
use crate::linalg::givens::Rotation;
use crate::linalg::tabulate;
use crate::simd::vector::{add_scaled, dot_product, l2_norm};
use crate::{Context, Matrix, Result};

/// Each round lowers the residual, so no active set recurs. In practice there are under two rounds
/// for each column.
const MAX_ROUNDS_PER_COLUMN: usize = 10;

/// The relative error allowed for a quantity that has been through a few roundings.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// A gradient below this, for a column of unit norm, may be the rounding error of its sum.
const MIN_GRADIENT: f64 = 16.0 * f64::EPSILON;

/// The solver for one α.
pub(super) struct Nonnegative {
    pub alpha: f64,
}

impl DirectSolver for Nonnegative {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let d = problem.n_features();
        let mut coefficients = vec![0.0; d];
        let target_norm = l2_norm(&problem.r_target(target));
        if target_norm == 0.0 {
            return Ok(Some(problem.solution(target, coefficients, target_norm)));
        }

        // The system is [R, z] with √α I below R, and every column scaled to unit norm.
        let sqrt_alpha = self.alpha.sqrt();
        let features: Vec<usize> = (0..d).filter(|&j| problem.norms[j] > 0.0).collect();
        let norms: Vec<f64> =
            features.iter().map(|&j| problem.norms[j].hypot(sqrt_alpha)).collect();
        let n_columns = features.len();
        let n_r_rows = problem.n_r_rows();
        let n_ridge_rows = if sqrt_alpha > 0.0 { n_columns } else { 0 };
        let entry = |i: usize, column: usize| match i.checked_sub(n_r_rows) {
            None if column < n_columns => problem.r_entry(i, features[column]) / norms[column],
            None => problem.r_entry(i, d + target) / target_norm,
            Some(ridge_row) if ridge_row == column => sqrt_alpha / norms[column],
            Some(_) => 0.0,
        };
        let system = tabulate(n_r_rows + n_ridge_rows, n_columns + 1, entry)?;

        let mut resolutions = Vec::new();
        let mut evaluation_errors = Vec::new();
        for (&j, &scale) in features.iter().zip(&norms) {
            let statistics = problem.statistics;
            resolutions.push(f64::EPSILON * statistics.resolution(j, scale) / scale);
            evaluation_errors.push(f64::EPSILON * (2.0 + 0.5 * statistics.norm_of_mean(j) / scale));
        }

        let active_set = ActiveSet { system, free: Vec::new(), resolutions, evaluation_errors };
        let (scaled, converged) = active_set.solve(ctx)?;
        for ((&j, value), scale) in features.iter().zip(scaled).zip(norms) {
            coefficients[j] = value * target_norm / scale;
        }
        Ok(Some(Solution { converged, ..problem.solution(target, coefficients, target_norm) }))
    }

    fn rank(&self) -> Option<usize> {
        None
    }
}

/// The state of Lawson and Hanson's method.
struct ActiveSet {
    /// Columns of unit norm, with the target last. The rows are rotated so that the free columns
    /// are upper triangular. The rows below those then hold what the free columns do not explain.
    system: Matrix<f64>,
    /// The free columns, in the order of the triangle. Lawson and Hanson call them the passive set.
    free: Vec<usize>,
    /// For each column, its rounding error in the R factor.
    resolutions: Vec<f64>,
    /// For each column, the rounding error that a coefficient of 1 adds to X β.
    evaluation_errors: Vec<f64>,
}

impl ActiveSet {
    /// The β of the round with the smallest [misfit](Self::misfit), and whether the method ended
    /// within its limit of rounds.
    fn solve(mut self, ctx: Context) -> Result<(Vec<f64>, bool)> {
        let mut beta = vec![0.0; self.n_columns()];
        let mut best_beta = beta.clone();
        let mut best_misfit = f64::INFINITY;
        let mut rounds_left = MAX_ROUNDS_PER_COLUMN * self.n_columns() + 1;
        loop {
            let misfit = self.misfit(&beta);
            if misfit <= best_misfit * (1.0 + ROUNDING) {
                best_misfit = misfit;
                best_beta.copy_from_slice(&beta);
            }

            let Some(column) = self.entering_column() else { return Ok((best_beta, true)) };
            if rounds_left == 0 {
                return Ok((best_beta, false));
            }
            rounds_left -= 1;
            ctx.check_interrupt()?;
            self.free_column(column);
            self.minimize_over_free_columns(&mut beta);
        }
    }

    /// The number of columns before the target, and so also the index of the target.
    fn n_columns(&self) -> usize {
        self.resolutions.len()
    }

    fn unexplained_rows(&self) -> impl Iterator<Item = &[f64]> {
        self.system.view().rows().skip(self.free.len())
    }

    /// The norm of the residual together with the rounding error of X β, for a `beta` that is the
    /// least squares fit of the free columns.
    fn misfit(&self, beta: &[f64]) -> f64 {
        let residuals = self.unexplained_rows().map(|row| row[self.n_columns()]);
        let errors = beta.iter().zip(&self.evaluation_errors).map(|(beta, error)| beta * error);
        l2_norm(&residuals.chain(errors).collect::<Vec<_>>())
    }

    /// The bound column along which the residual falls most steeply, unless rounding could explain
    /// that. Choosing by the largest total fall would favour columns that the free ones nearly
    /// span.
    fn entering_column(&self) -> Option<usize> {
        let n_columns = self.n_columns();
        let mut negative_gradient = vec![0.0; n_columns];
        let mut squares = vec![0.0; n_columns];
        for row in self.unexplained_rows() {
            add_scaled(&mut negative_gradient, row[n_columns], row);
            squares.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
        }

        // The norm of the part of a column that the free ones do not span.
        let remainder = |j: usize| squares[j].sqrt();
        let mut candidates: Vec<usize> = (0..n_columns)
            .filter(|&j| remainder(j) > self.resolutions[j])
            .filter(|&j| negative_gradient[j] > MIN_GRADIENT * remainder(j))
            .collect();
        candidates.sort_unstable_by(|&a, &b| {
            negative_gradient[b].total_cmp(&negative_gradient[a]).then(a.cmp(&b))
        });

        // A remainder carries the rounding error of every term in the column's regression.
        let is_independent = |&j: &usize| remainder(j) > ROUNDING * l2_norm(&self.regress(j));
        candidates.into_iter().find(is_independent)
    }

    /// The least squares fit of the free columns to another `column`, with zeros for the bound
    /// ones.
    fn regress(&self, column: usize) -> Vec<f64> {
        let mut coefficients = vec![0.0; self.n_columns()];
        for (i, &j) in self.free.iter().enumerate().rev() {
            let row = self.system.row(i);
            coefficients[j] = (row[column] - dot_product(&coefficients, row)) / row[j];
        }
        coefficients
    }

    /// The inner loop: moves `beta` to the least squares fit of the free columns, and binds each
    /// column whose coefficient reaches zero on the way.
    fn minimize_over_free_columns(&mut self, beta: &mut [f64]) {
        loop {
            let optimum = self.regress(self.n_columns());
            let step_to_zero =
                |j: usize| if beta[j] > 0.0 { beta[j] / (beta[j] - optimum[j]) } else { 0.0 };
            let blocking = (0..self.free.len())
                .filter(|&position| optimum[self.free[position]] <= 0.0)
                .map(|position| (step_to_zero(self.free[position]), position))
                .min_by(|(a, _), (b, _)| a.total_cmp(b));
            let Some((step, position)) = blocking else {
                beta.copy_from_slice(&optimum);
                return;
            };

            for (beta, optimum) in beta.iter_mut().zip(&optimum) {
                *beta += step * (optimum - *beta);
            }
            beta[self.free[position]] = 0.0;
            self.bind_column(position);
        }
    }

    /// Appends a column to the triangle.
    fn free_column(&mut self, column: usize) {
        let pivot_row = self.free.len();
        self.free.push(column);
        for row in pivot_row + 1..self.system.n_rows() {
            self.eliminate(pivot_row, row, column);
        }
    }

    /// Removes the column at a `position` of the triangle, and makes the rest triangular again.
    fn bind_column(&mut self, position: usize) {
        self.free.remove(position);
        for row in position..self.free.len() {
            self.eliminate(row, row + 1, self.free[row]);
        }
    }

    /// Zeroes a `column` of the `lower` row, by a Givens rotation with the `upper` row.
    fn eliminate(&mut self, upper: usize, lower: usize, column: usize) {
        let width = self.system.n_cols();
        let (above, below) = self.system.values_mut().split_at_mut(lower * width);
        let upper = &mut above[upper * width..][..width];
        let lower = &mut below[..width];
        if lower[column] != 0.0 {
            Rotation::zeroing(upper[column], lower[column]).apply(upper, lower);
            lower[column] = 0.0;
        }
    }
}
