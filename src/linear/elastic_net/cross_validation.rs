//! Chooses the penalty by cross-validation: a path on each fold, with the folds in parallel.
//!
//! On tall data whose test sets partition the rows, one pass gives the Gram matrix of each test
//! set. Their sums are those of the training sets and of the final fit, and each also gives its
//! own fold's errors.

use super::gram::Products;
use super::model::Model;
use super::params::{Alphas, Params};
use super::sample::Dataset;
use super::solver::PathSolver;
use crate::error::{check_overflow, require};
use crate::linear::fold::{Fold, is_partition};
use crate::{Context, Data, Matrix, MatrixView, Result, memory};

/// The most values in the Gram matrices of all the test sets together. They take 256 MiB.
const MAX_SHARED_VALUES: usize = 1 << 25;

/// So many penalties share a pass over the test rows. A heuristic: each holds its coefficients.
const SCORED_TOGETHER: usize = 16;

/// The errors of every penalty, and the fit of the best to all the rows.
#[derive(Debug)]
pub struct CrossValidation {
    /// A row of penalties, largest first, for each L1 ratio.
    pub alphas: Matrix<f64>,
    /// The mean squared errors: a row for each L1 ratio and each fold within it, and a column for
    /// each penalty.
    pub errors: Matrix<f64>,
    /// The L1 ratio with the least mean error. Of several, it is the first.
    pub l1_ratio: f64,
    /// Its penalty with the least mean error. Of several, it is the largest.
    pub alpha: f64,
    /// The fit at those. It counts as converged only if every fit to a fold did too.
    pub model: Model,
}

/// The settings and the penalties of one L1 ratio.
struct Candidate {
    params: Params,
    alphas: Vec<f64>,
}

/// Tries each of the `alphas` with each of the `l1_ratios`, which replace the one in `params`.
///
/// # Errors
///
/// As for [`path`](super::path). It also fails if there are no folds, or one side of a fold has no
/// weight or an index out of range.
#[allow(clippy::too_many_arguments, reason = "they are the data, the search and the settings")]
pub fn cross_validate(
    x: Data,
    y: &[f64],
    sample_weights: Option<&[f64]>,
    folds: &[Fold],
    l1_ratios: &[f64],
    alphas: Alphas,
    params: &Params,
    ctx: Context,
) -> Result<CrossValidation> {
    require(!folds.is_empty(), "the number of folds", "at least 1", 0)?;
    require(!l1_ratios.is_empty(), "the number of L1 ratios", "at least 1", 0)?;
    let y = MatrixView::new(y, y.len(), 1)?;
    let data = Dataset::new(x, y, sample_weights, params.fit_intercept, ctx)?;
    let sample = data.all_rows()?;
    let parts = shared_products(&data, folds, ctx)?;
    let products = match &parts {
        Some(parts) => Some(Products::sum(parts, None)?),
        None => data.suits_gram(true).then(|| Products::of(&sample, ctx)).transpose()?,
    };
    let solver_for = |params| PathSolver::new(&sample, products.as_ref(), 0, None, params, ctx);

    let max_l1 = solver_for(*params)?.max_l1();
    let candidates = memory::try_collect(l1_ratios.iter().map(|&l1_ratio| {
        let params = Params { l1_ratio, ..*params };
        params.check()?;
        Ok(Candidate { params, alphas: alphas.descending(max_l1, l1_ratio)? })
    }))?;

    let n_paths = candidates.len() * folds.len();
    let paths = ctx.map(0..n_paths, |index| {
        let candidate = &candidates[index / folds.len()];
        let ctx = ctx.subtask(1.0 / n_paths as f64);
        fold_errors(&data, folds, index % folds.len(), parts.as_deref(), candidate, ctx)
    })?;
    let n_alphas = candidates[0].alphas.len();
    let errors = memory::collect(paths.iter().flat_map(|(errors, _)| errors).copied())?;
    check_overflow("A mean squared error", &errors)?;
    let errors = Matrix::new(errors, n_paths, n_alphas)?;

    let (best_ratio, best_alpha) = least_mean_error(&errors, folds.len());
    let best = &candidates[best_ratio];
    let alpha = best.alphas[best_alpha];
    let solution = solver_for(best.params)?.solve(alpha, ctx)?;
    let mut model = Model::zeros(1, x.n_cols())?;
    model.record(0, &solution, data.intercept(&solution, 0))?;
    model.converged &= paths.iter().all(|&(_, converged)| converged);

    let alphas = memory::collect(candidates.iter().flat_map(|one| &one.alphas).copied())?;
    let alphas = Matrix::new(alphas, candidates.len(), n_alphas)?;
    Ok(CrossValidation { alphas, errors, l1_ratio: best.params.l1_ratio, alpha, model })
}

/// The products of each test set, if each training set is the union of the other test sets.
fn shared_products(data: &Dataset, folds: &[Fold], ctx: Context) -> Result<Option<Vec<Products>>> {
    let fits = data.suits_gram(true) && folds.len() * data.n_features().pow(2) <= MAX_SHARED_VALUES;
    if !fits || !is_partition(folds, data.x.n_rows())? {
        return Ok(None);
    }
    let products = |fold: &Fold| Products::of(&data.sample(fold.test.iter().copied())?, ctx);
    ctx.map(folds.iter(), products).map(Some)
}

/// The test error of one fold at each penalty, and whether every fit converged.
fn fold_errors(
    data: &Dataset,
    folds: &[Fold],
    index: usize,
    parts: Option<&[Products]>,
    candidate: &Candidate,
    ctx: Context,
) -> Result<(Vec<f64>, bool)> {
    let train = data.sample(folds[index].train.iter().copied())?;
    let test = data.sample(folds[index].test.iter().copied())?;
    let mut own_test_products = None;
    let train_products = match parts {
        Some(parts) => Some(Products::sum(parts, Some(index))?),
        None if data.suits_gram(true) => {
            own_test_products = Some(Products::of(&test, ctx)?);
            Some(Products::of(&train, ctx)?)
        }
        None => None,
    };
    let test_products = parts.map(|parts| &parts[index]).or(own_test_products.as_ref());

    let mut solver =
        PathSolver::new(&train, train_products.as_ref(), 0, None, candidate.params, ctx)?;
    let mut errors = memory::with_capacity(candidate.alphas.len())?;
    let mut converged = true;
    for alphas in candidate.alphas.chunks(SCORED_TOGETHER) {
        let solutions = memory::try_collect(alphas.iter().map(|&alpha| solver.solve(alpha, ctx)))?;
        converged &= solutions.iter().all(|solution| solution.converged);
        let from_products = |solution| test_products?.mean_squared_error(solution);
        match solutions.iter().map(from_products).collect::<Option<Vec<f64>>>() {
            Some(found) => errors.extend(found),
            None => errors.extend(test.mean_squared_errors(&solutions, ctx)?),
        }
        ctx.report_progress(alphas.len() as f64 / candidate.alphas.len() as f64);
    }
    Ok((errors, converged))
}

/// The indices of the first L1 ratio and penalty whose errors have the least sum over the folds.
fn least_mean_error(errors: &Matrix<f64>, n_folds: usize) -> (usize, usize) {
    let mut best = (0, 0);
    let mut least = f64::INFINITY;
    for ratio in 0..errors.n_rows() / n_folds {
        for alpha in 0..errors.n_cols() {
            let total = (0..n_folds).map(|fold| errors.row(ratio * n_folds + fold)[alpha]).sum();
            if total < least {
                least = total;
                best = (ratio, alpha);
            }
        }
    }
    best
}
