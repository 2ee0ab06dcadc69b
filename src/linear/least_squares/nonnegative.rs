//! Least squares with β ≥ 0, by the active set method of Lawson and Hanson (1974), on a root.
//!
//! Rotations keep the free columns triangular as they enter and leave, at O(d²) for each.

use super::direct::{columns, resolved};
use super::{Model, Params};
use crate::linear::scatter::Scatter;
use crate::simd::vector::{add_scaled, inner, length};
use crate::simd::vectorized;
use crate::{Context, Matrix, Result, memory};

pub(super) fn solve(root: &Scatter, params: &Params, ctx: Context) -> Result<Model> {
    let (d, mean) = (root.n_features, root.mean());
    let mut model = Model::blank(mean.len() - d, d)?;
    for target in 0..mean.len() - d {
        let alpha = params.alpha(target);
        let (mut kept, resolutions) = resolved(root, params.fit_intercept, alpha);
        let side = kept.len();
        kept.push(d + target);
        let mut system = columns(root, params.fit_intercept, &kept);
        if alpha > 0.0 {
            memory::ensure_room(
                16.0 * (side as f64).powi(2),
                "positive=True",
                "Use fewer features.",
            )?;
            let ridge =
                Matrix::from_fn(side, side + 1, |i, j| if i == j { alpha.sqrt() } else { 0.0 });
            system.extend(ridge.values());
        }
        let (beta, converged) = ActiveSet::solve(system, &resolutions, ctx)?;
        let weights = model.weights.row_mut(target);
        kept.iter().zip(beta).for_each(|(&j, value)| weights[j] = value);
        if params.fit_intercept {
            model.intercepts[target] = mean[d + target] - inner(&mean[..d], weights);
        }
        model.converged &= converged;
    }
    Ok(model)
}

/// Columns of unit length with the target last, rotated so that the `free` ones are triangular.
struct ActiveSet {
    system: Matrix<f64>,
    free: Vec<usize>,
}

impl ActiveSet {
    fn solve(
        mut system: Matrix<f64>,
        resolutions: &[f64],
        ctx: Context,
    ) -> Result<(Vec<f64>, bool)> {
        let side = resolutions.len();
        let lengths: Vec<f64> = (0..=side).map(|j| length(&system.view().column(j))).collect();
        if lengths[side] == 0.0 {
            return Ok((vec![0.0; side], true));
        }
        for row in system.chunks_mut(1) {
            row.iter_mut().zip(&lengths).for_each(|(value, length)| *value /= length);
        }
        let noise: Vec<f64> =
            resolutions.iter().zip(&lengths).map(|(r, length)| r / length).collect();
        let (mut set, mut beta) = (Self { system, free: Vec::new() }, vec![0.0; side]);
        // Each round lowers the residual, so no set comes twice; in practice there are under 2 d.
        let mut rounds = 0..10 * side + 1;
        while let Some(column) = set.best_column(&noise)
            && rounds.next().is_some()
        {
            ctx.check()?;
            set.free.push(column);
            for row in set.free.len()..set.system.n_rows() {
                set.rotate(set.free.len() - 1, row, column);
            }
            set.settle(&mut beta);
        }
        beta.iter_mut().zip(&lengths).for_each(|(value, length)| *value *= lengths[side] / length);
        Ok((beta, !rounds.is_empty()))
    }

    /// The bound column along which the residual falls most, of those that rounding does not explain.
    fn best_column(&self, noise: &[f64]) -> Option<usize> {
        let side = noise.len();
        let (mut slopes, mut squares) = (vec![0.0; side], vec![0.0; side]);
        for row in self.system.view().rows().skip(self.free.len()) {
            add_scaled(&mut slopes, row[side], row);
            squares.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
        }
        let gain = |j: usize| slopes[j] / squares[j].sqrt();
        (0..side)
            .filter(|&j| squares[j].sqrt() > 2.0 * noise[j] && gain(j) > 16.0 * f64::EPSILON)
            .max_by(|&a, &b| gain(a).total_cmp(&gain(b)))
    }

    /// Moves `beta` to the least squares solution on the free columns, binding those that reach zero.
    fn settle(&mut self, beta: &mut [f64]) {
        loop {
            let mut target = vec![0.0; beta.len()];
            for (i, &j) in self.free.iter().enumerate().rev() {
                let row = self.system.row(i);
                target[j] = (row[beta.len()] - inner(&target, row)) / row[j];
            }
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
        let (above, below) = (&mut above[upper * width..][..width], &mut below[..width]);
        if below[column] != 0.0 {
            let radius = above[column].hypot(below[column]);
            let (cos, sin) = (above[column] / radius, below[column] / radius);
            vectorized!(_simd => for (a, b) in above.iter_mut().zip(below.iter_mut()) {
                (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
            });
            below[column] = 0.0;
        }
    }
}
