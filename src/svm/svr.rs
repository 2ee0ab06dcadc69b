//! Regression with the ε-insensitive loss (Drucker and others, 1997).

use super::Params;
use super::dual::Dual;
use super::expansion::{Machine, stack_weights, support_vectors};
use super::gram::Gram;
use super::solver::solve;
use crate::data::{Weights, median};
use crate::error::{finite_vector, require};
use crate::{Context, Data, Matrix, Result, memory};

/// Fits a machine that ignores errors within `epsilon`. A row's weight multiplies its C.
///
/// `params.tol` is in the units of `y`. Where `y` spans less than the ±1 of class labels, it
/// shrinks in proportion, so that small units do not pass for a solved problem, but not below the
/// rounding of `y`.
pub fn fit(
    x: Data,
    y: &[f64],
    weights: Option<&[f64]>,
    params: &Params,
    epsilon: f64,
    ctx: Context,
) -> Result<Machine> {
    params.check(x, y.len(), ctx)?;
    require(epsilon >= 0.0 && epsilon.is_finite(), "epsilon", "finite and at least 0", epsilon)?;
    finite_vector("y", y)?;
    let weights = Weights::new(weights, x.n_rows())?;
    let rows = memory::collect((0..y.len() as u32).filter(|&i| weights.get(i as usize) > 0.0))?;
    let targets = memory::collect(rows.iter().map(|&i| y[i as usize]))?;
    // Taking out the median keeps an offset in y from using up the residuals' digits.
    let offset = median(memory::copy(&targets)?);
    let span = targets.iter().fold(offset, |most, &y| y.max(most))
        - targets.iter().fold(offset, |least, &y| y.min(least));
    // One wild target must not pass for the span of the others.
    let deviations = targets.iter().map(|y| (y - offset).abs()).filter(|&size| size > 0.0);
    let deviations = memory::collect(deviations)?;
    let span = if deviations.is_empty() { 0.0 } else { span.min(32.0 * median(deviations)) };
    let rounding = (4.0 * f64::EPSILON * offset.abs()).min(params.tol);
    let params =
        Params { tol: (params.tol * (span / 2.0).min(1.0)).max(rounding), ..params.clone() };

    let gram = Gram::new(
        params.kernel,
        x,
        weights,
        params.c * weights.greatest() / params.tol,
        x.is_f32(),
    );
    let dual = Dual::new(rows, epsilon, |row| {
        let c = params.c * weights.get(row);
        (y[row] - offset, -c, c)
    })?;
    let solution = solve(&gram, dual, &params, 1, ctx)?;
    let n_support = solution.support.len();
    Ok(Machine {
        kernel: params.kernel,
        vectors: support_vectors(params.kernel, x, &solution.support)?,
        group_sizes: vec![n_support],
        weights: stack_weights(params.kernel, x, std::slice::from_ref(&solution))?,
        intercepts: vec![offset + solution.intercept],
        coefficients: Matrix::new(solution.beta, 1, n_support)?,
        support: solution.support,
        sigmoids: Vec::new(),
        n_iter: vec![solution.n_iter],
        converged: solution.converged,
    })
}
