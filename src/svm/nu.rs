//! The ν-machines (Schölkopf, Smola, Williamson and Bartlett, 2000; Chang and Lin, 2001).
//!
//! Their duals fix the sum of |β| in each group of variables, at a fraction ν of what the box
//! allows. So at most a fraction ν of the weight is at its bound, and at least ν is in support
//! vectors. An SMO step keeps those sums, and so the one [`Solver`] serves, from a feasible start.
//! Where it is slow, as it is if the margin is narrow, it takes turns with [`Pivoting`].
//!
//! That start is far from β = 0, and may include an outlier whose kernel values swamp the
//! residuals. So the problem is solved in *passes*, after each of which the residuals are computed
//! afresh. The Gaussian kernel is bounded, and needs none of that.

use super::dual::{Dual, KktBounds, ROUNDING};
use super::kernel::Kernel;
use super::kernel_matrix::{KernelMatrix, StripScratch};
use super::params::Params;
use super::pivoting::Pivoting;
use super::solution::Solution;
use super::solver::Solver;
use super::strips::Strips;
use crate::data::{RowSelection, Weights, median};
use crate::error::{check_overflow, require};
use crate::{Context, Result, memory};

/// A pass cuts the gap by at most this factor, which leaves the residuals a few of their digits.
const MIN_GAP_FRACTION: f64 = 1e-12;

/// Beyond this many passes that do not halve the gap, what is left of it is put down to rounding.
/// Where that is about as large as the goal, it differs from pass to pass. The value is a heuristic.
const MAX_FRUITLESS_PASSES: usize = 12;

/// Once the gap is within `params.tol`, a narrow margin may take this many times the steps so far,
/// plus [`MIN_REFINEMENT_STEPS`]. Both are heuristics. If ν is too small for the classes' overlap,
/// the margin is zero, but until the gap is below it, a narrow margin looks just the same.
const REFINEMENT_FACTOR: u64 = 20;
const MIN_REFINEMENT_STEPS: u64 = 200_000;

/// The number of rows on which a [`KernelScale`] is measured.
const SCALE_SAMPLE_SIZE: usize = 48;

/// Fails unless `nu` is in (0, 1].
pub(super) fn check(nu: f64) -> Result<()> {
    require(nu > 0.0 && nu <= 1.0, "nu", "above 0 and at most 1", nu)
}

/// Typical sizes of kernel values. A problem with no targets has no other
/// unit in which to state a tolerance. They are medians, which an outlier cannot move.
#[derive(Clone, Copy)]
pub(super) struct KernelScale {
    /// K(a, a).
    magnitude: f64,
    /// The squared distance between two different rows in the feature space, times their weight.
    variation: f64,
}

impl KernelScale {
    /// Measures the scale on a sample of the `matrix`.
    pub fn of(matrix: &KernelMatrix, weights: Weights) -> Self {
        let rows = weights.representative_rows(matrix.data().n_rows(), SCALE_SAMPLE_SIZE);
        let mut table: Vec<Vec<f64>> = Vec::new();
        let scratch = &mut StripScratch::default();
        let columns = matrix.pack_own_columns(&rows, scratch);
        matrix.for_each_strip(&Strips::of(&rows), &columns, scratch, &mut |_, strip| {
            table.extend(strip.rows().map(<[f64]>::to_vec));
        });

        let pairs = (0..rows.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
        let variations = pairs.filter_map(|(i, j)| {
            let squared_distance = (table[i][i] + table[j][j] - 2.0 * table[i][j]).abs();
            let is_distinct = squared_distance > ROUNDING * table[i][i].abs();
            is_distinct.then(|| squared_distance * weights.get(rows[i] as usize))
        });
        Self {
            magnitude: typical((0..rows.len()).map(|i| table[i][i]).collect()),
            variation: typical(variations.collect()),
        }
    }

    /// The C at which the penalty and the loss are of about the same size.
    pub fn natural_cost(self) -> f64 {
        if self.variation > 0.0 { self.variation.recip() } else { 1.0 }
    }

    /// The rounding error of a residual, if |β| adds up to `total`.
    pub fn rounding(self, total: f64) -> f64 {
        ROUNDING * total * self.magnitude
    }

    /// `tol`, shrunk in proportion where the kernel varies by less than 1, so that small units or
    /// weights do not pass for a solved problem. It is never below [`Self::rounding`].
    pub fn tolerance(self, tol: f64, total: f64) -> f64 {
        (tol * self.variation.min(1.0)).max(self.rounding(total))
    }
}

/// The median magnitude of some `values`, or 0 if there are none.
fn typical(mut values: Vec<f64>) -> f64 {
    for value in &mut values {
        *value = value.abs();
    }
    if values.is_empty() { 0.0 } else { median(values) }
}

/// A dual problem in which the |β| of each group add up to `total`.
pub(super) struct NuProblem<'a> {
    pub matrix: &'a KernelMatrix<'a>,
    /// The problem at β = 0. Each variable has zero as one of its bounds.
    pub dual: Dual,
    pub total: f64,
    pub params: &'a Params,
    /// The number of problems that are solved at once, and so divide the kernel cache.
    pub n_concurrent: usize,
}

impl NuProblem<'_> {
    /// Solves the problem to a gap of `params.tol`.
    pub fn solve(mut self, ctx: Context) -> Result<Solution> {
        let tol = self.params.tol;
        self.solve_to(&|_, _| tol, ctx)
    }

    /// Solves a classification, and scales the machine so that its margins are at ±1.
    ///
    /// That scales the violations too. So where the margin is narrow, the solver goes on until they
    /// are within `params.tol` of it.
    pub fn solve_for_margin(self, scale: KernelScale, ctx: Context) -> Result<Solution> {
        let tol = self.params.tol;
        let rounding = scale.rounding(2.0 * self.total);
        let params = Params { tol: scale.tolerance(tol, 2.0 * self.total), ..self.params.clone() };
        let mut problem = NuProblem { params: &params, ..self };

        // The margin is known only to within the gap.
        let margin = |dual: &Dual| (dual.intercept_of(1) - dual.intercept_of(0)) / 2.0;
        let goal =
            |dual: &Dual, gap: f64| (tol * margin(dual).max(gap)).min(params.tol).max(rounding);
        let mut solution = problem.solve_to(&goal, ctx)?;

        let margin = margin(&problem.dual);
        solution.converged &= tol * margin > rounding;
        let unit = margin.max(problem.dual.kkt_bounds().gap()).max(rounding);
        if unit > 0.0 {
            solution.divide_by(unit);
        }
        Ok(solution)
    }

    /// Runs passes until they reach the `goal`, a function of the dual and its gap.
    fn solve_to(&mut self, goal: &dyn Fn(&Dual, f64) -> f64, ctx: Context) -> Result<Solution> {
        let Self { matrix, params, .. } = *self;
        let origin_term = self.origin_term()?;
        if !origin_term.is_empty() {
            let rows = RowSelection::List(&self.dual.rows);
            matrix.subtract_linear(&rows, &origin_term, &mut self.dual.residual, ctx)?;
        }
        let targets = memory::copy(&self.dual.residual)?;
        let rounding = ROUNDING * typical(memory::copy(&targets)?);
        self.start()?;
        self.recompute_residuals(&targets, params.tol, ctx)?;

        let mut solver = Solver::new(matrix, &self.dual, params, self.n_concurrent, ctx);
        let mut pivoting = Pivoting::new(matrix, self.dual.len(), params.cache_bytes);
        let mut is_refining = false;
        let mut least_gap = f64::INFINITY;
        let mut n_fruitless = 0;
        let converged = loop {
            let is_first = least_gap == f64::INFINITY;
            let gap = self.dual.kkt_bounds().gap();
            let goal = goal(&self.dual, gap).max(rounding);
            if !is_first && gap <= params.tol && !is_refining {
                is_refining = true;
                let budget = REFINEMENT_FACTOR * solver.steps_taken + MIN_REFINEMENT_STEPS;
                solver.steps_left = solver.steps_left.min(budget);
            }
            n_fruitless += usize::from(gap > least_gap / 2.0);
            least_gap = least_gap.min(gap);
            if gap <= goal || solver.steps_left == 0 || n_fruitless > MAX_FRUITLESS_PASSES {
                break gap <= goal;
            }

            // A goal that has been missed once has moved, so later passes aim beyond it.
            let aim = if is_first { goal } else { goal / 2.0 };
            pivoting.optimise(&mut solver, &mut self.dual, aim.max(MIN_GAP_FRACTION * gap), ctx)?;
            if !params.kernel.is_gaussian() {
                self.recompute_residuals(&targets, aim, ctx)?;
                // With one group, the sign of a decision value on the boundary means nothing.
                if !self.dual.has_two_groups && self.dual.kkt_bounds().gap() > goal {
                    self.forgive_outliers(goal)?;
                }
            }
        };
        if !converged && !params.kernel.is_gaussian() {
            self.forgive_outliers(params.tol)?;
        }

        Solution::of_dual(matrix, &self.dual, &origin_term, converged, solver.finish())
    }

    /// The part of a linear machine's weights that centring leaves out: (Σ β) times the origin.
    /// It is constant, and so acts as a target. It is empty where there is no such part.
    fn origin_term(&self) -> Result<Vec<f64>> {
        if self.params.kernel != Kernel::Linear || self.dual.has_two_groups {
            return Ok(Vec::new());
        }
        memory::collect(self.matrix.origin().iter().map(|origin| self.total * origin))
    }

    /// Makes β feasible. In each group, it fills the variables that their targets pull on hardest.
    fn start(&mut self) -> Result<()> {
        let dual = &mut self.dual;
        let mut members = memory::with_capacity(dual.len())?;
        for (group, sign) in [1.0, -1.0].into_iter().enumerate() {
            members.clear();
            members.extend(dual.members(group));
            let pull = |i: usize| sign * dual.residual[i];
            members.sort_unstable_by(|&i, &j| pull(j).total_cmp(&pull(i)).then(i.cmp(&j)));

            // A rounding error must not make a free variable, which would fix the intercept.
            let slack = members.len() as f64 * f64::EPSILON * self.total;
            let mut left = self.total;
            for &i in &members {
                let bound = dual.high[i] - dual.low[i];
                let size = if bound <= left + slack { bound } else { left };
                dual.beta[i] = sign * size;
                left -= size;
                if left <= slack {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Moves to the intercept each residual that misses it by no more than its own rounding error,
    /// where that error is above `tol`.
    ///
    /// An outlier's error is √(K(a, a) / typical K) times that of a typical row. Its residual would
    /// otherwise hold the gap open, and if its β is free, would swamp the others in the intercept.
    fn forgive_outliers(&mut self, tol: f64) -> Result<()> {
        let dual = &mut self.dual;
        let diagonal = self.matrix.diagonal(&dual.rows)?;
        let total = dual.n_groups() as f64 * self.total;
        let factor = ROUNDING * total * typical(memory::copy(&diagonal)?).sqrt();
        let error = |i: usize| factor * diagonal[i].abs().sqrt();

        for group in 0..dual.n_groups() {
            let members = memory::collect(dual.members(group))?;
            let loosened = members.iter().map(|&i| dual.kkt_bounds_of(i).loosen(error(i)));
            let intercept = loosened.fold(KktBounds::NONE, KktBounds::intersect).middle();
            for i in members {
                let violation = dual.kkt_bounds_of(i).violation(intercept);
                if error(i) > tol && (0.0..=error(i)).contains(&violation) {
                    dual.residual[i] = intercept;
                }
            }
        }
        Ok(())
    }

    fn recompute_residuals(&mut self, targets: &[f64], tol: f64, ctx: Context) -> Result<()> {
        self.matrix.recompute_residuals(&mut self.dual, targets, tol, ctx)?;
        check_overflow("A sum of kernel values", &self.dual.residual)
    }
}
