//! Soft-margin support vector classification (Cortes and Vapnik, 1995).
//!
//! For two classes, with y = ±1 and sample weights s, the objective is
//!
//! ```text
//! ½ |w|² + C Σ s max(0, 1 - y (w·φ(x) + b))
//! ```
//!
//! where φ is the feature map of the kernel. With more classes, there is one such machine for each
//! pair of them (one-vs-one). The time grows at least as the rows times the support vectors.
//! [`fit_nu`] finds the same machines, but chooses each pair's C by a fraction ν of margin errors.
//!
//! ```
//! use mlrs::svm::{Params, svc};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 1.0, 5.0, 6.0], 4, 1)?);
//! let ctx = Context::default();
//! let classifier = svc::fit(x, &[0, 0, 1, 1], None, &Params::default(), None, ctx)?;
//! assert_eq!(classifier.predict(x, ctx)?, [0, 0, 1, 1]);
//! # Ok::<(), mlrs::Error>(())
//! ```

use super::classes::rows_by_class;
use super::dual::{Dual, Variable};
use super::kernel::Kernel;
use super::kernel_matrix::KernelMatrix;
use super::kernel_table::Accuracy;
use super::model::Model;
use super::nu::{self, KernelScale, NuProblem};
use super::nu_search::NuSearch;
use super::one_vs_one::{coefficient_row, pairs};
use super::params::Params;
use super::platt::{HeldOut, Sigmoid};
use super::solution::Solution;
use super::solver::solve;
use super::weightless;
use crate::data::Weights;
use crate::rng::Rng;
use crate::{Context, Data, Error, Matrix, Result, memory};

/// The number of cross-validation folds that a sigmoid is fitted to, as in libsvm.
const N_FOLDS: usize = 5;

/// The work in even the smallest pair of classes, in multiply-adds: a few microseconds.
const MIN_JOB_WORK: usize = 20_000;

/// How to learn probabilities, by Platt scaling. It takes five more fits for each pair of classes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Calibration<'a> {
    /// The seed for the cross-validation folds.
    pub seed: u64,
    /// How often each row counts as observed; once, if `None`. These should leave out any class
    /// weights, which would bias the probabilities away from the data.
    pub frequencies: Option<&'a [f64]>,
}

/// A fitted support vector classifier.
///
/// Its methods fail if `x` is not finite, or has the wrong number of features.
#[derive(Debug, Clone, PartialEq)]
pub struct Classifier {
    /// The support vectors and their coefficients.
    pub model: Model,
    /// The sigmoid of each machine. It is empty unless [`fit`] was given a [`Calibration`].
    pub sigmoids: Vec<Sigmoid>,
}

impl Classifier {
    /// For each row, the class that wins the most pairs, and of those that tie, the first.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        self.model.view().predict_class(x, ctx)
    }

    /// For each row, the decision value of each pair of classes i < j, in the order (0, 1), (0, 2),
    /// and so on. As in libsvm, it is positive for class i, even if there are only two classes.
    pub fn decision_function(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.model.view().decision_values(x, ctx)
    }

    /// For each row, a score for each class: its votes, plus a term within ±1/3 that grows with its
    /// decision values. This is scikit-learn's `decision_function_shape="ovr"`.
    pub fn decision_function_ovr(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.model.view().class_scores(x, ctx)
    }

    /// For each row, the probability of each class. Fails unless [`fit`] had a [`Calibration`].
    pub fn predict_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        if self.sigmoids.is_empty() {
            return Err(Error::Input("predict_proba needs a fit with a Calibration.".into()));
        }
        self.model.view().probabilities(x, &self.sigmoids, ctx)
    }
}

/// Fits a machine for each pair of classes. `labels` numbers the classes from zero.
///
/// A row's weight multiplies its C. A class with no weight keeps its index, and loses every pair.
///
/// # Errors
///
/// Fails if a parameter is out of range, if the lengths of the inputs differ, if `x` is not finite,
/// or if fewer than two classes have any weight. Not converging is no error: see
/// [`Model::converged`].
pub fn fit(
    x: Data,
    labels: &[u32],
    weights: Option<&[f64]>,
    params: &Params,
    calibration: Option<Calibration>,
    ctx: Context,
) -> Result<Classifier> {
    fit_pairs(x, labels, weights, params, None, calibration, ctx)
}

/// Fits a ν-machine for each pair of classes. At most a fraction `nu` of the pair's weight violates
/// its margin, and at least `nu` is in support vectors. `params.c` is unused.
///
/// # Errors
///
/// Fails where [`fit`] does, if `nu` is not in (0, 1], or if it is infeasible: more than twice the
/// lighter class's fraction of some pair's weight. If `nu` is so small that no margin is left, the
/// model has not [converged](Model::converged).
pub fn fit_nu(
    x: Data,
    labels: &[u32],
    weights: Option<&[f64]>,
    params: &Params,
    nu: f64,
    calibration: Option<Calibration>,
    ctx: Context,
) -> Result<Classifier> {
    nu::check(nu)?;
    fit_pairs(x, labels, weights, params, Some(nu), calibration, ctx)
}

/// Fits ν-machines if there is a `nu`, and otherwise C-machines.
fn fit_pairs(
    x: Data,
    labels: &[u32],
    weights: Option<&[f64]>,
    params: &Params,
    nu: Option<f64>,
    calibration: Option<Calibration>,
    ctx: Context,
) -> Result<Classifier> {
    params.check(x, labels.len(), ctx)?;
    let weights = Weights::new(weights, x.n_rows())?;
    let frequencies = calibration.and_then(|calibration| calibration.frequencies);
    let frequencies = Weights::new(frequencies, x.n_rows())?;
    let classes = rows_by_class(labels, weights)?;
    ensure_room_for_machines(classes.len(), labels.len())?;
    if let Some(nu) = nu {
        check_feasible(nu, &classes, weights)?;
    }

    // The folds of a calibration would escape the check.
    if calibration.is_none()
        && let Some(params) = weightless::params_to_try(x, classes.len(), params)
    {
        match fit_pairs(x, labels, weights.as_slice(), &params, nu, None, ctx) {
            Ok(mut fitted) if weightless::is_accurate(&fitted.model, x, params.tol) => {
                fitted.model.kernel = Kernel::Linear;
                return Ok(fitted);
            }
            Ok(_) | Err(Error::Overflow { .. }) => {}
            Err(error) => return Err(error),
        }
    }

    let class_pairs: Vec<(usize, usize)> = pairs(classes.len()).collect();
    let accuracy = if nu.is_some() { Accuracy::Full } else { Accuracy::Tolerance };
    let matrix = KernelMatrix::for_training(x, weights, params, accuracy, class_pairs.len(), ctx)?;
    let margin = match nu {
        Some(nu) => SoftMargin::Fraction { nu, scale: KernelScale::of(&matrix, weights) },
        None => SoftMargin::Cost,
    };
    let pair_cost = |&(i, j): &(usize, usize)| (classes[i].len() + classes[j].len()).pow(2);
    let costs: Vec<usize> = class_pairs.iter().map(pair_cost).collect();
    let fits_per_pair = if calibration.is_some() { N_FOLDS + 1 } else { 1 };

    let fitted = schedule(&costs, &matrix, ctx, |index, n_concurrent, ctx| {
        let (first, second) = class_pairs[index];
        let rows = memory::collect(classes[first].iter().chain(&classes[second]).copied())?;
        let trainer = PairTrainer {
            matrix: &matrix,
            labels,
            weights,
            params,
            margin,
            first_class: first as u32,
            n_concurrent,
            ctx: ctx.subtask(1.0 / fits_per_pair as f64),
        };
        let calibrate = |calibration: Calibration| {
            trainer.fit_sigmoid(&rows, frequencies, Rng::stream(calibration.seed, index))
        };
        let sigmoid = calibration.map(calibrate).transpose()?;
        Ok((trainer.fit_machine(rows)?, sigmoid))
    })?;

    let (solutions, sigmoids): (Vec<Solution>, Vec<Option<Sigmoid>>) = fitted.into_iter().unzip();
    Ok(Classifier {
        model: merge_solutions(x, labels, &classes, &solutions, params, ctx)?,
        sigmoids: sigmoids.into_iter().flatten().collect(),
    })
}

/// Fails unless the lightest class can bear half of `nu` of the weight, beside the heaviest.
fn check_feasible(nu: f64, classes: &[Vec<u32>], weights: Weights) -> Result<()> {
    let total = |rows: &Vec<u32>| rows.iter().map(|&row| weights.get(row as usize)).sum::<f64>();
    let totals = classes.iter().map(total).filter(|&total| total > 0.0);
    let lightest = totals.clone().fold(f64::INFINITY, f64::min);
    let max_nu = 2.0 * lightest / (lightest + totals.fold(0.0, f64::max));
    // Balanced classes have totals that differ by rounding.
    if nu <= max_nu * (1.0 + f64::EPSILON.sqrt()) {
        return Ok(());
    }
    Err(Error::Input(format!(
        "specified nu is infeasible: it is {nu}, and the sizes of the classes allow at most \
         {max_nu:.3e}. Lower nu, or balance the class weights."
    )))
}

/// Fails early if the machines cannot fit in memory, as when `y` is a quantity and not a class.
fn ensure_room_for_machines(n_classes: usize, n_rows: usize) -> Result<()> {
    // This allows some 200 bytes for each pair, and a coefficient for each row and class.
    let k = n_classes as f64;
    memory::ensure_room(
        k * k * 100.0 + k * 8.0 * n_rows as f64,
        "A machine for each pair of classes",
        "Use LinearSVC, or SVR if y is a quantity.",
    )
}

/// Merges the `solutions` for the pairs of `classes`, so that each support vector is stored once.
fn merge_solutions(
    x: Data,
    labels: &[u32],
    classes: &[Vec<u32>],
    solutions: &[Solution],
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    let mut is_used = memory::filled(false, labels.len())?;
    for &row in solutions.iter().flat_map(|solution| &solution.support) {
        is_used[row as usize] = true;
    }
    let is_support = |row: &&u32| is_used[**row as usize];
    let n_support = classes.iter().map(|rows| rows.iter().filter(is_support).count()).collect();
    let support = memory::collect(classes.iter().flatten().filter(is_support).copied())?;

    let mut column_of = memory::filled(0, labels.len())?;
    for (column, &row) in support.iter().enumerate() {
        column_of[row as usize] = column;
    }

    let mut dual_coef =
        Matrix::zeros(classes.len() - 1, support.len(), "dual_coef_", "Use fewer classes.")?;
    for ((i, j), solution) in pairs(classes.len()).zip(solutions) {
        for (&row, &beta) in solution.support.iter().zip(&solution.beta) {
            let own = labels[row as usize] as usize;
            let other = if own == i { j } else { i };
            dual_coef.row_mut(coefficient_row(own, other))[column_of[row as usize]] = beta;
        }
    }
    Model::new(params.kernel, x, solutions, support, n_support, dual_coef, ctx)
}

/// Runs a `job` for each of the `costs`, which count kernel values, and returns the results in
/// order. A job is given its index, the number of jobs that run at once, and its context.
///
/// Jobs run side by side on a thread each, the longest first, which leaves the least idle time.
/// Threads that find no job left help with those that are running. A job that would go on long
/// after the others instead runs alone, on all the threads.
fn schedule<R: Send>(
    costs: &[usize],
    matrix: &KernelMatrix,
    ctx: Context,
    job: impl Fn(usize, usize, Context) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let total_cost = costs.iter().fold(0, |sum: usize, &cost| sum.saturating_add(cost));
    let ctx = ctx.for_work(matrix.work(total_cost).saturating_add(MIN_JOB_WORK * costs.len()));

    let mut results: Vec<Option<R>> = costs.iter().map(|_| None).collect();
    let mut jobs: Vec<_> = results.iter_mut().enumerate().collect();
    jobs.sort_by_key(|(index, _)| std::cmp::Reverse(costs[*index]));
    let (long_jobs, short_jobs): (Vec<_>, Vec<_>) =
        jobs.into_iter().partition(|(index, _)| costs[*index] > total_cost / ctx.threads());

    let run = |jobs: Vec<(usize, &mut Option<R>)>, among_jobs: Context| {
        let n_concurrent = among_jobs.threads().min(jobs.len());
        among_jobs.for_each(jobs.into_iter(), |(index, result)| {
            let ctx = ctx.subtask(costs[index] as f64 / total_cost as f64);
            *result = Some(job(index, n_concurrent, ctx)?);
            Ok(())
        })
    };
    run(long_jobs, ctx.serial())?;
    run(short_jobs, ctx)?;
    Ok(results.into_iter().flatten().collect())
}

/// What limits the violations of the margin.
#[derive(Clone, Copy)]
enum SoftMargin {
    /// Each costs C.
    Cost,
    /// They are at most a fraction `nu` of the weight.
    Fraction { nu: f64, scale: KernelScale },
}

/// Fits the machine and the sigmoid for one pair of classes.
struct PairTrainer<'a> {
    matrix: &'a KernelMatrix<'a>,
    labels: &'a [u32],
    weights: Weights<'a>,
    params: &'a Params,
    margin: SoftMargin,
    /// The class whose y is +1.
    first_class: u32,
    /// The number of pairs that are fitted at once, and so divide the kernel cache.
    n_concurrent: usize,
    ctx: Context<'a>,
}

impl PairTrainer<'_> {
    fn is_first_class(&self, row: usize) -> bool {
        self.labels[row] == self.first_class
    }

    /// The machine that separates the first class from the rest of `rows`.
    fn fit_machine(&self, rows: Vec<u32>) -> Result<Solution> {
        let Self { matrix, params, n_concurrent, ctx, .. } = *self;
        let SoftMargin::Fraction { nu, scale } = self.margin else {
            return solve(matrix, self.pose(rows, params.c)?, params, n_concurrent, ctx);
        };

        let mut dual = self.pose(memory::copy(&rows)?, 1.0)?;
        let first_weight: f64 = dual.high.iter().sum();
        let second_weight = -dual.low.iter().sum::<f64>();
        // A fold of the calibration may allow a little less than the whole pair.
        let total =
            (nu * first_weight.midpoint(second_weight)).min(first_weight).min(second_weight);
        if total == 0.0 {
            // Only one class is present, and it wins everywhere.
            return solve(matrix, dual, params, n_concurrent, ctx);
        }
        dual.has_two_groups = true;
        dual.residual.fill(0.0);
        let smo = |params: &Params| {
            NuProblem { matrix, dual, total, params, n_concurrent }.solve_for_margin(scale, ctx)
        };

        // The setting is the logarithm of C, and five steps reach a factor of 10²⁷ either way.
        let search = NuSearch {
            nu: 2.0 * total / (first_weight + second_weight),
            pose: &|log_c| self.pose(memory::copy(&rows)?, log_c.exp()),
            start: scale.natural_cost().ln(),
            step: 2.0,
            max_steps: 5,
            min: f64::NEG_INFINITY,
            needs_margin: true,
        };
        search.after(smo, matrix, params, ctx)
    }

    /// The dual of the C-machine on `rows`.
    fn pose(&self, rows: Vec<u32>, c: f64) -> Result<Dual> {
        Dual::new(rows, 0.0, |row| {
            let sample_c = c * self.weights.get(row);
            if self.is_first_class(row) {
                Variable { target: 1.0, low: 0.0, high: sample_c }
            } else {
                Variable { target: -1.0, low: -sample_c, high: 0.0 }
            }
        })
    }

    /// That machine's sigmoid, fitted to decision values from stratified cross-validation.
    fn fit_sigmoid(&self, rows: &[u32], frequencies: Weights, mut rng: Rng) -> Result<Sigmoid> {
        // The rows are shuffled, grouped by class, and then assigned to the folds in turn.
        let mut shuffled = memory::copy(rows)?;
        rng.shuffle(&mut shuffled);
        let first = shuffled.iter().filter(|&&row| self.is_first_class(row as usize));
        let second = shuffled.iter().filter(|&&row| !self.is_first_class(row as usize));
        let order = memory::collect(first.chain(second).copied())?;

        let mut held_out = memory::with_capacity(rows.len())?;
        for fold in 0..N_FOLDS {
            let test_rows = memory::collect(order.iter().copied().skip(fold).step_by(N_FOLDS))?;
            let others = order.iter().enumerate().filter(|(index, _)| index % N_FOLDS != fold);
            let machine = self.fit_machine(memory::collect(others.map(|(_, &row)| row))?)?;

            let decisions = machine.decision_values(self.matrix, &test_rows, self.ctx)?;
            held_out.extend(test_rows.iter().zip(decisions).map(|(&row, decision)| HeldOut {
                decision,
                is_first_class: self.is_first_class(row as usize),
                weight: frequencies.get(row as usize),
            }));
        }
        Sigmoid::fit(&held_out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::vector::argmax;

    #[test]
    fn votes_scores_and_probabilities_agree_on_separate_classes() {
        let labels: Vec<u32> = (0..18).map(|i| i % 3).collect();
        let table = Matrix::from_fn(18, 1, |i, _| 4.0 * f64::from(labels[i]) + 0.01 * i as f64);
        let x = Data::from(table.view());
        let ctx = Context::with_threads(1);
        let argmax = |scores: Matrix<f64>| -> Vec<u32> {
            scores.view().rows().map(|row| argmax(row) as u32).collect()
        };

        for kernel in [Kernel::Linear, Kernel::Gaussian { gamma: 0.5 }] {
            let params = Params { kernel, ..Params::default() };
            let fitted = fit(x, &labels, None, &params, Some(Calibration::default()), ctx).unwrap();
            assert_eq!(fitted.predict(x, ctx).unwrap(), labels);
            assert_eq!(argmax(fitted.decision_function_ovr(x, ctx).unwrap()), labels);
            assert_eq!(argmax(fitted.predict_proba(x, ctx).unwrap()), labels);

            let uncalibrated = fit(x, &labels, None, &params, None, ctx).unwrap();
            assert!(uncalibrated.predict_proba(x, ctx).is_err());
        }
    }
}
