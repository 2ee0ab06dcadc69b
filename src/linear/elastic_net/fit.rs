//! Fits at one penalty, and along a path of them.

use super::gram::Products;
use super::model::Model;
use super::params::{Alphas, Params, check_alpha};
use super::sample::Dataset;
use super::solver::PathSolver;
use crate::error::{check_finite, require_size};
use crate::linear::least_squares;
use crate::{Context, Data, Matrix, MatrixView, Result};

/// Fits each column of `y` at the penalty `alpha`. A `start` has a row for each column.
///
/// # Errors
///
/// Fails if a parameter is out of range, the shapes disagree, a value is not finite, or the squares
/// of the values overflow.
pub fn fit(
    x: Data,
    y: MatrixView<f64>,
    sample_weights: Option<&[f64]>,
    alpha: f64,
    start: Option<MatrixView<f64>>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    params.check()?;
    check_alpha(alpha)?;
    let data = Dataset::new(x, y, sample_weights, params.fit_intercept, ctx)?;
    if let Some(start) = start {
        require_size("The number of targets of the warm start", start.n_rows(), y.n_cols())?;
        start.rows().try_for_each(|row| check_start(row, x))?;
    }
    let sample = data.all_rows()?;
    let ridge = solve_if_ridge(&data, sample_weights, alpha, params, ctx)?;
    let start = ridge.as_ref().map(Matrix::view).or(start);
    let products = data.suits_gram(false).then(|| Products::of(&sample, ctx)).transpose()?;

    let solutions = ctx.map(0..y.n_cols(), |target| {
        let start = start.map(|start| start.row(target));
        PathSolver::new(&sample, products.as_ref(), target, start, *params, ctx)?.solve(alpha, ctx)
    })?;
    let mut model = Model::zeros(y.n_cols(), x.n_cols())?;
    for (target, solution) in solutions.iter().enumerate() {
        model.record(target, solution, data.intercept(solution, target))?;
    }
    Ok(model)
}

/// The coefficients under an L2 penalty alone, on data with no Gram matrix. Every feature is then in
/// use, so a working set saves nothing, and coordinate descent need only check this answer.
fn solve_if_ridge(
    data: &Dataset,
    sample_weights: Option<&[f64]>,
    alpha: f64,
    params: &Params,
    ctx: Context,
) -> Result<Option<Matrix<f64>>> {
    let total_weight =
        sample_weights.map_or(data.x.n_rows() as f64, |weights| weights.iter().sum());
    let l2 = alpha * total_weight;
    if params.l1_ratio > 0.0 || params.positive || !l2.is_normal() || data.suits_gram(false) {
        return Ok(None);
    }
    let ridge = least_squares::Params {
        alphas: vec![l2],
        fit_intercept: params.fit_intercept,
        ..Default::default()
    };
    Ok(Some(least_squares::fit(data.x, data.y, sample_weights, &ridge, ctx)?.coefficients))
}

/// Fits `y` at each of the `alphas`. Returns them, largest first, and a model for each.
///
/// # Errors
///
/// As for [`fit`]. A grid also needs an `l1_ratio` above zero.
pub fn path(
    x: Data,
    y: &[f64],
    sample_weights: Option<&[f64]>,
    alphas: Alphas,
    start: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<(Vec<f64>, Model)> {
    params.check()?;
    let y = MatrixView::new(y, y.len(), 1)?;
    let data = Dataset::new(x, y, sample_weights, params.fit_intercept, ctx)?;
    let sample = data.all_rows()?;
    let products = data.suits_gram(true).then(|| Products::of(&sample, ctx)).transpose()?;
    let solver_from = |start| PathSolver::new(&sample, products.as_ref(), 0, start, *params, ctx);

    let mut solver = solver_from(None)?;
    let alphas = alphas.descending(solver.max_l1(), params.l1_ratio)?;
    if let Some(start) = start {
        check_start(start, x)?;
        solver = solver_from(Some(start))?;
    }
    let mut model = Model::zeros(alphas.len(), x.n_cols())?;
    for (index, &alpha) in alphas.iter().enumerate() {
        let solution = solver.solve(alpha, ctx)?;
        model.record(index, &solution, data.intercept(&solution, 0))?;
        ctx.report_progress(1.0 / alphas.len() as f64);
    }
    Ok((alphas, model))
}

fn check_start(start: &[f64], x: Data) -> Result<()> {
    require_size("The number of features of the warm start", start.len(), x.n_cols())?;
    check_finite("coef_init", start)
}
