//! Soft-margin classification (Cortes and Vapnik, 1995), one class against one.

use super::dual::Dual;
use super::expansion::{Machine, coefficient_row, pairs, stack_weights, support_vectors};
use super::gram::Gram;
use super::platt::{Example, Sigmoid};
use super::solver::{Solution, solve};
use super::{Params, rows_by_class};
use crate::data::Weights;
use crate::rng::Rng;
use crate::{Context, Data, Error, Matrix, Result, memory};

/// The folds whose held-out decision values a sigmoid is fitted to.
const FOLDS: usize = 5;

/// How to learn probabilities.
#[derive(Debug, Clone, Copy)]
pub struct Calibration<'a> {
    /// Seeds the folds.
    pub seed: u64,
    /// How often each row counts as observed. It leaves out any class weights, which would bend
    /// the probabilities away from the data.
    pub frequencies: Option<&'a [f64]>,
}

/// Fits a machine for each pair of classes, which `labels` numbers from zero.
///
/// A row's weight multiplies its C. A class with no weight keeps its place, and loses every pair.
pub fn fit(
    x: Data,
    labels: &[u32],
    weights: Option<&[f64]>,
    params: &Params,
    calibration: Option<Calibration>,
    ctx: Context,
) -> Result<Machine> {
    params.check(x, labels.len(), ctx)?;
    let weights = Weights::new(weights, x.n_rows())?;
    let calibration =
        calibration.map(|c| Ok((c.seed, Weights::new(c.frequencies, x.n_rows())?))).transpose()?;
    let classes = rows_by_class(labels, weights)?;
    if classes.iter().filter(|rows| !rows.is_empty()).count() < 2 {
        let why =
            "The number of classes has to be greater than one; got 1 class with positive weights";
        return Err(Error::Input(why.into()));
    }
    let k = classes.len() as f64;
    memory::ensure_room(
        k * k * 100.0 + k * 8.0 * labels.len() as f64,
        "A machine for each pair of classes",
        "Use LinearSVC, or SVR if y is a quantity.",
    )?;
    let gram = Gram::new(
        params.kernel,
        x,
        weights,
        params.c * weights.greatest() / params.tol,
        x.is_f32(),
    );
    let trainer = Trainer { gram: &gram, labels, weights, params };

    let pairs: Vec<(usize, usize)> = pairs(classes.len()).collect();
    let costs: Vec<usize> =
        pairs.iter().map(|&(i, j)| (classes[i].len() + classes[j].len()).pow(2)).collect();
    let fitted = schedule(&costs, gram.cost(), ctx, |index, sharers, ctx| {
        let (first, second) = pairs[index];
        let rows = memory::collect(classes[first].iter().chain(&classes[second]).copied())?;
        let share = if calibration.is_some() { 1.0 / (FOLDS + 1) as f64 } else { 1.0 };
        let first = first as u32;
        let ctx = ctx.part(share);
        let sigmoid = calibration.map(|(seed, frequencies)| {
            trainer.calibrate(
                &rows,
                first,
                frequencies,
                &mut Rng::stream(seed, index),
                sharers,
                ctx,
            )
        });
        let sigmoid = sigmoid.transpose()?;
        Ok((trainer.solve(rows, first, sharers, ctx)?, sigmoid))
    })?;
    let (solutions, sigmoids): (Vec<Solution>, Vec<Option<Sigmoid>>) = fitted.into_iter().unzip();

    let mut column_of = memory::filled(None, labels.len())?;
    solutions
        .iter()
        .flat_map(|solution| &solution.support)
        .for_each(|&row| column_of[row as usize] = Some(0));
    let is_support = |row: &&u32| column_of[**row as usize].is_some();
    let group_sizes = classes.iter().map(|rows| rows.iter().filter(is_support).count()).collect();
    let support = memory::collect(classes.iter().flatten().filter(is_support).copied())?;
    support.iter().enumerate().for_each(|(column, &row)| column_of[row as usize] = Some(column));
    let mut coefficients =
        Matrix::zeros(classes.len() - 1, support.len(), "dual_coef_", "Use fewer classes.")?;
    for (&(i, j), solution) in pairs.iter().zip(&solutions) {
        for (&row, &beta) in solution.support.iter().zip(&solution.beta) {
            let own = labels[row as usize] as usize;
            let column = column_of[row as usize].expect("every support vector has a column");
            coefficients.row_mut(coefficient_row(own, i + j - own))[column] = beta;
        }
    }
    Ok(Machine {
        kernel: params.kernel,
        vectors: support_vectors(params.kernel, x, &support)?,
        support,
        group_sizes,
        coefficients,
        weights: stack_weights(params.kernel, x, &solutions)?,
        intercepts: solutions.iter().map(|solution| solution.intercept).collect(),
        sigmoids: sigmoids.into_iter().flatten().collect(),
        n_iter: solutions.iter().map(|solution| solution.n_iter).collect(),
        converged: solutions.iter().all(|solution| solution.converged),
    })
}

/// Runs `job` for each index of `costs`, telling it how many jobs share the cache.
///
/// Jobs run side by side, dearest first, which wastes least. One that would keep its thread busy
/// long after the others runs alone instead, on all of them.
fn schedule<R: Send>(
    costs: &[usize],
    unit_cost: usize,
    ctx: Context,
    job: impl Fn(usize, usize, Context) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let total = costs.iter().fold(0, |sum: usize, &cost| sum.saturating_add(cost));
    let ctx = ctx.for_work(total.saturating_mul(unit_cost) / 4);
    let mut results: Vec<Option<R>> = costs.iter().map(|_| None).collect();
    let mut jobs: Vec<_> = results.iter_mut().enumerate().collect();
    jobs.sort_by_key(|(index, _)| std::cmp::Reverse(costs[*index]));
    let (alone, abreast): (Vec<_>, Vec<_>) =
        jobs.into_iter().partition(|(index, _)| costs[*index] > total / ctx.threads());
    for (jobs, outer, inner) in [(alone, ctx.serial(), ctx), (abreast, ctx, ctx.serial())] {
        let sharers = outer.threads().min(jobs.len());
        outer.for_each(jobs.into_iter(), |(index, result)| {
            *result = Some(job(index, sharers, inner.part(costs[index] as f64 / total as f64))?);
            Ok(())
        })?;
    }
    Ok(results.into_iter().flatten().collect())
}

struct Trainer<'a> {
    gram: &'a Gram<'a>,
    labels: &'a [u32],
    weights: Weights<'a>,
    params: &'a Params,
}

impl Trainer<'_> {
    /// The machine that tells the `rows` of class `first` from the rest of them.
    fn solve(&self, rows: Vec<u32>, first: u32, sharers: usize, ctx: Context) -> Result<Solution> {
        let dual = Dual::new(rows, 0.0, |row| {
            let c = self.params.c * self.weights.get(row);
            if self.labels[row] == first { (1.0, 0.0, c) } else { (-1.0, -c, 0.0) }
        })?;
        solve(self.gram, dual, self.params, sharers, ctx)
    }

    /// That machine's sigmoid, from folds that each get their share of either class.
    fn calibrate(
        &self,
        rows: &[u32],
        first: u32,
        frequencies: Weights,
        rng: &mut Rng,
        sharers: usize,
        ctx: Context,
    ) -> Result<Sigmoid> {
        let mut shuffled = memory::copy(rows)?;
        rng.shuffle(&mut shuffled);
        let is_first = |row: &&u32| self.labels[**row as usize] == first;
        let seconds = shuffled.iter().filter(|row| !is_first(row));
        let dealt = memory::collect(shuffled.iter().filter(is_first).chain(seconds).copied())?;
        let mut examples: Vec<Example> = memory::with_capacity(rows.len())?;
        for fold in 0..FOLDS {
            let held_out = memory::collect(dealt.iter().copied().skip(fold).step_by(FOLDS))?;
            let others = dealt.iter().enumerate().filter(|(place, _)| place % FOLDS != fold);
            let machine =
                self.solve(memory::collect(others.map(|(_, &row)| row))?, first, sharers, ctx)?;
            let decisions = machine.decisions(self.gram, &held_out, ctx)?;
            examples.extend(held_out.iter().zip(decisions).map(|(&row, decision)| {
                (decision, self.labels[row as usize] == first, frequencies.get(row as usize))
            }));
        }
        Sigmoid::fit(&examples)
    }
}
