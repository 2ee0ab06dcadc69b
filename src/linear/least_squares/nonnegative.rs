//! Least squares with β ≥ 0, by the active set method of Lawson and Hanson (1974), on an R factor.
//!
//! Rotations keep the free columns triangular as they enter and leave, at O(d²) for each.

use super::Solution;
use super::direct::{Method, Problem};
use crate::linalg::{self, tabulate};
use crate::simd::vector::{add_scaled, inner, length};
use crate::{Context, Matrix, Result};

/// The problem for one α.
pub(super) struct Nonnegative {
    pub alpha: f64,
}

impl Method for Nonnegative {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let d = problem.n_features();
        let columns: Vec<usize> = (0..d).filter(|&j| problem.lengths[j] > 0.0).collect();
        let mut solution = problem.solution(target, vec![0.0; d], length(&problem.target(target)));
        if solution.fitted_length == 0.0 {
            return Ok(Some(solution));
        }
        // A ridge is √α I below the features.
        let height = problem.height();
        let side = columns.len();
        let ridge = self.alpha.sqrt();
        let lengths: Vec<f64> = columns.iter().map(|&j| problem.lengths[j].hypot(ridge)).collect();
        let n_ridge_rows = if ridge > 0.0 { side } else { 0 };
        let system =
            tabulate(height + n_ridge_rows, side + 1, |i, a| match (i < height, a < side) {
                (true, true) => problem.value(i, columns[a]) / lengths[a],
                (true, false) => problem.value(i, d + target) / solution.fitted_length,
                (false, _) if i - height == a => ridge / lengths[a],
                (false, _) => 0.0,
            })?;
        // Each column's relative rounding in the factor, and in X β.
        let mut noise = Vec::new();
        let mut rounding = Vec::new();
        for (&j, &length) in columns.iter().zip(&lengths) {
            noise.push(f64::EPSILON * problem.scatter.resolution(j, length) / length);
            rounding.push(f64::EPSILON * (2.0 + 0.5 * problem.scatter.length_of_mean(j) / length));
        }

        let (scaled, converged) = ActiveSet::solve(system, &noise, &rounding, ctx)?;
        for ((&j, value), length) in columns.iter().zip(scaled).zip(lengths) {
            solution.coefficients[j] = value * solution.fitted_length / length;
        }
        let solution = problem.solution(target, solution.coefficients, solution.fitted_length);
        Ok(Some(Solution { converged, ..solution }))
    }

    fn rank(&self) -> Option<usize> {
        None
    }
}

/// Columns of unit length with the target last, rotated so that the `free` ones are triangular.
struct ActiveSet {
    system: Matrix<f64>,
    free: Vec<usize>,
}

impl ActiveSet {
    /// The best β that any round gave, counting each column's `rounding` against it, and whether
    /// the rounds came to an end.
    fn solve(
        system: Matrix<f64>,
        noise: &[f64],
        rounding: &[f64],
        ctx: Context,
    ) -> Result<(Vec<f64>, bool)> {
        let side = noise.len();
        let mut set = Self { system, free: Vec::new() };
        let mut beta = vec![0.0; side];
        let mut best = (f64::INFINITY, beta.clone());
        // Each round lowers the residual, so no set comes twice; in practice there are under 2 d.
        let mut rounds = 0..10 * side + 1;
        loop {
            let misfit = set.misfit(&beta, rounding);
            if misfit <= best.0 * (1.0 + 4.0 * f64::EPSILON) {
                best = (misfit, beta.clone());
            }
            let Some(column) = set.best_column(noise) else { return Ok((best.1, true)) };
            if rounds.next().is_none() {
                return Ok((best.1, false));
            }
            ctx.check()?;
            set.free.push(column);
            for row in set.free.len()..set.system.n_rows() {
                set.rotate(set.free.len() - 1, row, column);
            }
            set.settle(&mut beta);
        }
    }

    /// The length of the residual of a settled `beta`, together with its rounding.
    fn misfit(&self, beta: &[f64], rounding: &[f64]) -> f64 {
        let residual = self.system.view().rows().skip(self.free.len()).map(|row| row[beta.len()]);
        let rounding = beta.iter().zip(rounding).map(|(beta, rounding)| beta * rounding);
        length(&residual.chain(rounding).collect::<Vec<_>>())
    }

    /// The bound column along which the residual falls most steeply, of those that rounding does not
    /// explain. The greatest fall would favour columns that the free ones all but span.
    fn best_column(&self, noise: &[f64]) -> Option<usize> {
        let side = noise.len();
        let mut slopes = vec![0.0; side];
        let mut squares = vec![0.0; side];
        for row in self.system.view().rows().skip(self.free.len()) {
            add_scaled(&mut slopes, row[side], row);
            squares.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
        }
        let remainder = |j: usize| squares[j].sqrt();
        let is_downhill = |&j: &usize| slopes[j] > 16.0 * f64::EPSILON * remainder(j);
        let mut candidates: Vec<usize> =
            (0..side).filter(|&j| remainder(j) > noise[j]).filter(is_downhill).collect();
        candidates.sort_unstable_by(|&a, &b| slopes[b].total_cmp(&slopes[a]).then(a.cmp(&b)));
        // What the free columns leave of another has the rounding of every term in that combination.
        candidates
            .into_iter()
            .find(|&j| remainder(j) > 4.0 * f64::EPSILON * length(&self.fit_to(j)))
    }

    /// The least squares fit of the free columns to another, with zeros for the bound ones.
    fn fit_to(&self, column: usize) -> Vec<f64> {
        let mut fit = vec![0.0; self.system.n_cols() - 1];
        for (i, &j) in self.free.iter().enumerate().rev() {
            let row = self.system.row(i);
            fit[j] = (row[column] - inner(&fit, row)) / row[j];
        }
        fit
    }

    /// Moves `beta` to the least squares solution on the free columns, binding those that reach zero.
    fn settle(&mut self, beta: &mut [f64]) {
        loop {
            let target = self.fit_to(beta.len());
            let reach =
                |j: usize| if beta[j] > 0.0 { beta[j] / (beta[j] - target[j]) } else { 0.0 };
            let blocked = self.free.iter().enumerate().filter(|&(_, &j)| target[j] <= 0.0);
            let Some((share, place)) =
                blocked.map(|(place, &j)| (reach(j), place)).min_by(|a, b| a.0.total_cmp(&b.0))
            else {
                return beta.copy_from_slice(&target);
            };
            beta.iter_mut()
                .zip(&target)
                .for_each(|(beta, target)| *beta += share * (target - *beta));
            beta[self.free.remove(place)] = 0.0;
            (place..self.free.len()).for_each(|row| self.rotate(row, row + 1, self.free[row]));
        }
    }

    /// A Givens rotation of two rows, which leaves a zero in `column` of the `lower`.
    fn rotate(&mut self, upper: usize, lower: usize, column: usize) {
        let width = self.system.n_cols();
        let (above, below) = self.system.values_mut().split_at_mut(lower * width);
        let above = &mut above[upper * width..][..width];
        let below = &mut below[..width];
        if below[column] != 0.0 {
            let radius = above[column].hypot(below[column]);
            let cos = above[column] / radius;
            let sin = below[column] / radius;
            linalg::rotate(above, below, cos, sin);
            below[column] = 0.0;
        }
    }
}
