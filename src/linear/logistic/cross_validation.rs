//! The regularisation path of each fold, and its scores on the rows that the fold holds out.
//!
//! Folds share X: a row that is held out has a weight of zero. Where they can, they advance
//! in [lockstep](super::lockstep). For whatever that leaves, the first fold is fitted alone, and
//! guides the [paths](super::path) of the others, which run in parallel.

use super::distinct::DistinctRows;
use super::fold_losses::LANES;
use super::model::{Model, Solution};
use super::params::Params;
use super::path::PathProblem;
use crate::data::{Weights, typed};
use crate::linalg::design::UsedColumns;
use crate::linalg::scores::scores;
use crate::linear::fold::Fold;
use crate::optim::softmax::probabilities;
use crate::parallel::chunks;
use crate::simd::vector::argmax;
use crate::{Context, Csr, Data, Matrix, MatrixView, Result, memory};

/// Below this fraction of nonzeros, a sparse copy takes under a third of the memory of dense `f64`
/// rows, and the many passes of the paths repay it.
const MAX_COPIED_DENSITY: f64 = 0.2;

/// The rows that are copied together, or gathered and scored together. A heuristic.
const BATCH_ROWS: usize = 512;

/// The fits to one fold, with an entry for each strength of the penalty.
#[derive(Debug, Clone, PartialEq)]
pub struct FoldPath {
    /// The models of the training rows.
    pub models: Vec<Model>,
    /// The weighted fraction of the test rows that are classified correctly. It is NaN if they have
    /// no weight.
    pub accuracies: Vec<f64>,
    /// Their weighted mean of -ln p, where p is at least ε, as in scikit-learn's `log_loss`.
    pub log_losses: Vec<f64>,
}

/// The rows of a classification problem.
#[derive(Clone, Copy)]
pub struct LabeledRows<'a> {
    /// The features.
    pub x: Data<'a>,
    /// The class of each row, numbered from zero.
    pub labels: &'a [u32],
    /// The weight of each row in a fit.
    pub training_weights: Option<&'a [f64]>,
    /// The weight of each row in a score.
    pub test_weights: Option<&'a [f64]>,
}

/// Fits and scores each of the `folds`, with the penalties of the `params` multiplied by each of
/// the `strengths`. The solver is always Newton's method.
///
/// # Errors
///
/// Fails if an index is out of range, or where [`fit`](super::fit()) would fail on a fold.
pub fn cross_validate(
    rows: LabeledRows,
    folds: &[Fold],
    strengths: &[f64],
    params: &Params,
    ctx: Context,
) -> Result<Vec<FoldPath>> {
    let LabeledRows { x, labels, .. } = rows;
    let n_rows = x.n_rows();
    x.check_finite("X", ctx)?;
    x.check_underflow()?;
    let training_weights = Weights::new(rows.training_weights, n_rows)?;
    let test_weights = Weights::new(rows.test_weights, n_rows)?;
    folds.iter().try_for_each(|fold| fold.check(n_rows))?;
    let Some(first) = folds.first() else { return Ok(Vec::new()) };

    let is_mostly_zeros = !x.is_sparse() && x.density() < MAX_COPIED_DENSITY;
    let nonzeros = is_mostly_zeros.then(|| sparse_copy(x, ctx)).transpose()?;
    let x = nonzeros.as_ref().map_or(x, |copy| copy.view().into());

    let n_features = x.n_cols();
    let used = if params.warm_start.is_none() { UsedColumns::of(x)? } else { None };
    let x = used.as_ref().map_or(Ok(x), |used| used.select(x))?;

    // The fits may be to the distinct rows, but the scores are always of the original ones.
    let distinct = DistinctRows::of(x, labels)?;
    let merged_weights =
        distinct.as_ref().map(|rows| rows.weights(training_weights)).transpose()?;
    let weights_of = |fold: &Fold| {
        let weights = fold.training_weights(training_weights, n_rows)?;
        match &distinct {
            Some(rows) => rows.weights(Weights::trusted(&weights)),
            None => Ok(weights),
        }
    };
    let problem = match distinct.as_ref().zip(merged_weights.as_deref()) {
        Some((rows, weights)) => PathProblem::new(
            rows.x.view(),
            &rows.labels,
            Weights::trusted(weights),
            strengths,
            params,
        )?,
        None => PathProblem::new(x, labels, training_weights, strengths, params)?,
    };

    let mut known = solve_in_lockstep(&problem, folds, weights_of, ctx)?;
    let fit_fold = |fold: &Fold, known, guide: Option<&[Vec<f64>]>, ctx: Context| {
        let weights = weights_of(fold)?;
        let fold_ctx = ctx.subtask(1.0 / folds.len() as f64);
        problem.fit(Weights::new(Some(&weights), weights.len())?, known, guide, fold_ctx)
    };

    let known_of_first = std::mem::take(&mut known[0]);
    let guide =
        ctx.for_short_loops(problem.pass_work(), |ctx| fit_fold(first, known_of_first, None, ctx))?;
    ctx.for_work(problem.work()).map(
        folds.iter().zip(known).enumerate(),
        |(index, (fold, known))| {
            let models = match index {
                0 => guide.models.clone(),
                _ => fit_fold(fold, known, Some(&guide.weights), ctx)?.models,
            };
            let path = score(models, x, labels, test_weights, fold.test, ctx)?;
            let Some(used) = &used else { return Ok(path) };
            let models = path.models.into_iter().map(|model| model.widened(used, n_features));
            Ok(FoldPath { models: memory::try_collect(models)?, ..path })
        },
    )
}

/// For each fold, as many solutions as the lockstep method finds, which may be none.
fn solve_in_lockstep(
    problem: &PathProblem,
    folds: &[Fold],
    weights_of: impl Fn(&Fold) -> Result<Vec<f64>>,
    ctx: Context,
) -> Result<Vec<Vec<Solution>>> {
    if !problem.suits_lockstep(folds.len()) {
        return memory::collect(folds.iter().map(|_| Vec::new()));
    }
    let group_size = folds.len().div_ceil(folds.len().div_ceil(LANES));
    let mut known = Vec::new();
    for group in folds.chunks(group_size) {
        let tables = memory::try_collect(group.iter().map(&weights_of))?;
        let group_weights =
            memory::try_collect(tables.iter().map(|table| Weights::new(Some(table), table.len())))?;
        let solutions = ctx.for_short_loops(problem.pass_work(), |ctx| {
            let group_ctx = ctx.subtask(group.len() as f64 / folds.len() as f64);
            problem.fit_in_lockstep(&group_weights, group_ctx)
        })?;
        memory::extend(&mut known, solutions)?;
    }
    Ok(known)
}

fn sparse_copy(x: Data, ctx: Context) -> Result<Csr<f64>> {
    let batches = chunks(x.n_rows(), BATCH_ROWS);
    let parts = ctx.for_work(x.n_rows() * x.n_cols()).map(batches, |rows| {
        let mut part = Csr::empty(x.n_cols());
        for i in rows {
            let push = |j, value: f64| {
                if value != 0.0 {
                    part.push(j, value);
                }
            };
            typed!(x, rows => rows.row(i).for_each(push));
            part.end_row();
        }
        Ok(part)
    })?;

    let mut copy = Csr::empty(x.n_cols());
    for part in parts {
        ctx.check_interrupt()?;
        let part = part.view();
        for (columns, values) in (0..part.n_rows()).map(|i| part.row(i)) {
            copy.push_all(columns, values.iter().copied());
            copy.end_row();
        }
    }
    Ok(copy)
}

/// Scores all the `models` in one pass over the `test` rows.
fn score(
    models: Vec<Model>,
    x: Data,
    labels: &[u32],
    weights: Weights,
    test: &[usize],
    ctx: Context,
) -> Result<FoldPath> {
    let n_models = models.len();
    let mut coefficients = Matrix::new(Vec::new(), 0, x.n_cols())?;
    let mut intercepts = Vec::new();
    for model in &models {
        coefficients.extend(model.coefficients.values());
        intercepts.extend(&model.intercepts);
    }

    let total_weight: f64 = test.iter().map(|&i| weights.get(i)).sum();
    let test = memory::collect(test.iter().filter(|&&i| weights.get(i) > 0.0).map(|&i| i as u32))?;
    let mut accuracies = vec![0.0; n_models];
    let mut log_losses = vec![0.0; n_models];
    // Each batch packs all the coefficients, which for wide sparse rows would cost more than they.
    let batch_rows = if x.is_sparse() { BATCH_ROWS.max(x.n_cols()) } else { BATCH_ROWS };
    for batch in test.chunks(batch_rows).filter(|_| n_models > 0) {
        ctx.check_interrupt()?;
        let table = scores(x.copy_rows(batch)?.view(), coefficients.view(), &intercepts, ctx)?;
        let table =
            MatrixView::new(table.values(), batch.len() * n_models, intercepts.len() / n_models)?;
        let logs = probabilities(table, true, ctx)?;
        for (index, (scores, logs)) in table.rows().zip(logs.view().rows()).enumerate() {
            let row = batch[index / n_models] as usize;
            let label = labels[row] as usize;
            let predicted =
                if let [score] = scores { usize::from(*score > 0.0) } else { argmax(scores) };
            accuracies[index % n_models] += weights.get(row) * f64::from(predicted == label);
            log_losses[index % n_models] -= weights.get(row) * logs[label].max(f64::EPSILON.ln());
        }
    }
    accuracies.iter_mut().chain(&mut log_losses).for_each(|sum| *sum /= total_weight);
    Ok(FoldPath { models, accuracies, log_losses })
}
