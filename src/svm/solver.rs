//! Solves a [`Dual`] of any size by decomposition (Joachims, 1999; Wen and others, 2018).
//!
//! Each round selects a *working set* of a few hundred variables, computes the kernel among them,
//! optimises them by [`smo`], and updates every residual for the variables that moved. Almost all
//! the time goes into that update, which is one tiled matrix product.
//!
//! [*Shrinking*](super::shrinking) applies the same idea one level up. The *active set* is solved
//! as a problem of its own, and the residuals of the inactive variables are then updated once, for
//! the net change. The solver stops only on the gap over all variables, with every residual up to
//! date.
//!
//! With a linear kernel, SMO has a budget of steps, after which the [`primal`] method takes over.
//!
//! The memory needed is O(n), plus the kernel within the working set and the kernel cache, which
//! includes any [strips](super::strips) of rows that are kept loaded.

use super::cache::KernelCache;
use super::dual::{Dual, GroupBounds};
use super::kernel_matrix::KernelMatrix;
use super::params::Params;
use super::primal;
use super::shrinking::{ShrinkingSchedule, split_if_shrunk};
use super::smo;
use super::solution::Solution;
use super::strips::{LoadedRows, Strips};
use super::working_kernel;
use super::working_set::{likeliest_to_move, next_set_size, select_working_set, working_set_size};
use crate::data::tile::panel_width;
use crate::data::{RowSelection, values_at};
use crate::simd::{Aligned, vectorized};
use crate::{Context, Data, MatrixView, Result, memory};

// The next four constants were chosen on four problems of 1,000 to 30,000 rows and 8 to 784
// features. Halving or doubling any of them made no difference beyond the noise, or a small loss.

/// A round ends when the gap of its working set is this fraction of the whole problem's gap.
const ROUND_GAP_FRACTION: f64 = 0.1;

/// A shrunk problem is solved to this fraction of the gap that it began with. The inactive
/// variables are then checked, in case some were left out too early.
const SHRUNK_GAP_FRACTION: f64 = 0.02;

/// A kernel value of at least this many multiply-adds is slower to compute than to read from
/// memory.
const EXPENSIVE_KERNEL_COST: usize = 100;

/// Cheaper kernels are cached only in problems up to this size, whose rows are reused many times.
const MAX_VARIABLES_FOR_CHEAP_CACHE: usize = 4096;

/// A round takes at most this many SMO steps for each variable of its working set. The limit is a
/// heuristic, and also bounds the time between checks for Ctrl-C.
const MAX_STEPS_PER_VARIABLE: u64 = 100;

/// From this size on, even the shortest loops of a round are shared among threads. On two threads,
/// that made a problem of 2,000 variables 15% slower, and one of 7,000 no faster.
const MIN_VARIABLES_FOR_EAGER_THREADS: usize = 8192;

/// Solves `dual` to a gap of `params.tol`. `n_concurrent` solvers, this one among them, run at the
/// same time and divide `params.cache_bytes` equally.
pub(super) fn solve(
    matrix: &KernelMatrix,
    mut dual: Dual,
    params: &Params,
    n_concurrent: usize,
    ctx: Context,
) -> Result<Solution> {
    let mut solver = Solver::new(matrix, &dual, params, n_concurrent, ctx);
    if let Some(x) = matrix.linear_data() {
        return solver.solve_linear(x, dual);
    }
    solver.optimise(&mut dual, params.tol)?;
    let converged = dual.kkt_bounds().gap() <= params.tol;
    Solution::of_dual(matrix, &dual, &[], converged, solver.finish())
}

/// The state of one solve.
pub(super) struct Solver<'a> {
    matrix: &'a KernelMatrix<'a>,
    params: &'a Params,
    /// This solver's part of the kernel cache.
    cache_bytes: usize,
    ctx: Context<'a>,
    pub steps_left: u64,
    pub steps_taken: u64,
    /// Whether rounding has left no step to take.
    is_stalled: bool,
    initial_gap: f64,
    /// The fraction of the work that has been reported as done.
    progress: f64,
    /// The kernel within the working set.
    working_kernel: Aligned<f64>,
}

/// What one problem keeps from round to round, within the solver's part of the kernel cache.
struct Memo<'a> {
    /// The strips of its rows, or none if they would take too much room.
    loaded: Vec<LoadedRows>,
    cache: Option<KernelCache<'a>>,
}

/// How one problem is to be solved.
struct Strategy {
    working_set_size: usize,
    uses_cache: bool,
    /// Whether the cache has room for most rows that will be needed.
    has_ample_cache: bool,
    uses_shrinking: bool,
}

impl<'a> Solver<'a> {
    /// A solver for `dual`, whose residuals must be up to date. The rest is as in [`solve`].
    pub fn new(
        matrix: &'a KernelMatrix<'a>,
        dual: &Dual,
        params: &'a Params,
        n_concurrent: usize,
        ctx: Context<'a>,
    ) -> Self {
        Self {
            matrix,
            params,
            cache_bytes: params.cache_bytes / n_concurrent,
            // A round is several short loops. Solvers that run side by side keep the workers busy.
            ctx: match n_concurrent {
                1 if dual.len() >= MIN_VARIABLES_FOR_EAGER_THREADS => ctx.eager(),
                1 => ctx.spinning(),
                _ => ctx,
            },
            steps_left: params.max_steps(dual.len()),
            steps_taken: 0,
            is_stalled: false,
            initial_gap: dual.kkt_bounds().gap(),
            progress: 0.0,
            working_kernel: Aligned::default(),
        }
    }

    /// Reports the rest of the progress, and returns the number of steps taken.
    pub fn finish(self) -> u64 {
        self.ctx.report_progress(1.0 - self.progress);
        self.steps_taken
    }

    /// Solves the `dual` of a linear kernel on rows of `x`.
    fn solve_linear(mut self, x: Data, mut dual: Dual) -> Result<Solution> {
        let targets = memory::copy(&dual.residual)?;
        let budget = primal::smo_budget(x, &dual);
        let is_solved =
            self.optimise_and_verify(&mut dual, &targets, budget.unwrap_or(u64::MAX))?;
        if !is_solved && self.steps_left > 0 && budget.is_some() {
            let plane = primal::solve(x, &mut dual, &targets, self.params.tol, self.ctx)?;
            return Solution::of_plane(&dual, &plane, self.finish());
        }

        // Where the primal method does not apply, SMO resumes once from the recomputed residuals.
        let converged = is_solved || self.optimise_and_verify(&mut dual, &targets, u64::MAX)?;
        Solution::of_dual(self.matrix, &dual, &[], converged, self.finish())
    }

    /// Takes up to `budget` SMO steps, recomputes the residuals, and returns whether `dual` is
    /// solved. Recomputing is cheap for a linear kernel, and discards the rounding of earlier
    /// steps.
    fn optimise_and_verify(
        &mut self,
        dual: &mut Dual,
        targets: &[f64],
        budget: u64,
    ) -> Result<bool> {
        self.optimise_within(dual, self.params.tol, budget)?;
        self.matrix.recompute_residuals(dual, targets, self.params.tol, self.ctx)?;
        Ok(dual.kkt_bounds().gap() <= self.params.tol)
    }

    /// Takes up to `budget` SMO steps towards a gap of `tol`, and returns their number.
    pub fn optimise_within(&mut self, dual: &mut Dual, tol: f64, budget: u64) -> Result<u64> {
        let steps_before = self.steps_taken;
        let reserved_steps = self.steps_left.saturating_sub(budget);
        self.steps_left -= reserved_steps;
        self.is_stalled = false;
        self.optimise(dual, tol)?;
        self.steps_left += reserved_steps;
        Ok(self.steps_taken - steps_before)
    }

    pub fn count_steps(&mut self, n_steps: u64) {
        self.steps_left -= n_steps;
        self.steps_taken += n_steps;
    }

    fn strategy(&self, n_variables: usize) -> Strategy {
        let set_size = working_set_size(n_variables);
        // The choice rests on the size of the whole cache, because this solver's part of it depends
        // on the number of threads, and the result must not.
        let capacity = KernelCache::capacity(self.matrix, n_variables, self.params.cache_bytes);
        let is_expensive = self.matrix.cost() >= EXPENSIVE_KERNEL_COST;
        let uses_cache = set_size < n_variables
            && capacity >= 2 * set_size
            && !self.matrix.has_fast_product()
            && (is_expensive || n_variables <= MAX_VARIABLES_FOR_CHEAP_CACHE);

        // Shrinking drops the cache, which never pays if that is ample and the kernel is expensive.
        let has_ample_cache = uses_cache && capacity >= n_variables.div_ceil(4);
        let must_keep_cache = has_ample_cache && is_expensive;
        Strategy {
            working_set_size: set_size,
            uses_cache,
            has_ample_cache,
            uses_shrinking: self.params.shrinking && n_variables > 2 * set_size && !must_keep_cache,
        }
    }

    /// Optimises `dual` until its gap is at most `tol`, or no step is left to take.
    fn optimise(&mut self, dual: &mut Dual, tol: f64) -> Result<()> {
        let n_variables = dual.len();
        let strategy = self.strategy(n_variables);
        let mut memo = None;
        let mut working_set = Vec::new();
        let mut n_steps = 0;
        let mut schedule = ShrinkingSchedule::default();
        loop {
            let bounds = dual.kkt_bounds_in_parallel(self.ctx)?;
            let gap = bounds.gap();
            if gap <= tol || self.steps_left == 0 || self.is_stalled {
                return Ok(());
            }
            self.ctx.check_interrupt()?;
            self.report_progress(gap);

            if strategy.uses_shrinking
                && schedule.is_due(strategy.has_ample_cache, n_variables)
                && let Some((active, inactive)) = split_if_shrunk(dual, bounds, self.ctx)?
            {
                memo = None;
                working_set = Vec::new();
                schedule.n_rounds = 0;
                let shrunk_tol = tol.max(SHRUNK_GAP_FRACTION * gap);
                self.optimise_active_set(dual, &active, &inactive, shrunk_tol)?;
                continue;
            }

            let memo = match &mut memo {
                Some(memo) => memo,
                None => memo.insert(self.new_memo(&dual.rows, &strategy)?),
            };
            let size = next_set_size(n_variables, n_steps);
            working_set = select_working_set(dual, bounds, &working_set, size, self.ctx)?;
            let is_whole_problem = size == n_variables;
            let round_tol = if is_whole_problem { tol } else { tol.max(ROUND_GAP_FRACTION * gap) };
            n_steps = self.optimise_working_set(dual, bounds, &working_set, round_tol, memo)?;
            schedule.n_steps += n_steps;
            schedule.n_rounds += 1;
        }
    }

    /// The memo of a problem on these `rows`. Loaded strips may take up to half of its room.
    fn new_memo(&self, rows: &[u32], strategy: &Strategy) -> Result<Memo<'a>> {
        let matrix = self.matrix;
        let bytes = rows.len() * matrix.loaded_row_bytes();
        let keeps_strips = strategy.working_set_size < rows.len()
            && !matrix.has_fast_product()
            && bytes <= self.cache_bytes / 2;
        let loaded = if keeps_strips { matrix.load_strips(rows, self.ctx)? } else { Vec::new() };

        let cache_bytes = self.cache_bytes - if keeps_strips { bytes } else { 0 };
        let cache = strategy.uses_cache.then(|| KernelCache::new(matrix, rows.len(), cache_bytes));
        Ok(Memo { loaded, cache })
    }

    /// Solves for the `active` variables alone, and then updates the `inactive` ones' residuals.
    fn optimise_active_set(
        &mut self,
        dual: &mut Dual,
        active: &[u32],
        inactive: &[u32],
        tol: f64,
    ) -> Result<()> {
        let mut shrunk = dual.subproblem(active);
        self.optimise(&mut shrunk, tol)?;
        let Changes { moved, deltas } = copy_back(dual, active, &shrunk)?;

        let mut inactive_residuals = values_at(&dual.residual, inactive);
        let rows = values_at(&dual.rows, inactive);
        let columns = values_at(&dual.rows, &moved);
        self.matrix.subtract_product(
            &Strips::of(&rows),
            &columns,
            &deltas,
            &mut inactive_residuals,
            self.ctx,
        )?;

        for (variables, residuals) in [(active, shrunk.residual), (inactive, inactive_residuals)] {
            for (&variable, residual) in variables.iter().zip(residuals) {
                dual.residual[variable as usize] = residual;
            }
        }
        Ok(())
    }

    /// One round: runs SMO on the `working_set`, and updates every residual. Returns the number of
    /// steps.
    fn optimise_working_set(
        &mut self,
        dual: &mut Dual,
        bounds: GroupBounds,
        working_set: &[u32],
        tol: f64,
        Memo { loaded, cache }: &mut Memo,
    ) -> Result<u64> {
        let size = working_set.len();
        let mut subproblem = dual.subproblem(working_set);
        let stride = size.next_multiple_of(panel_width::<f64>());
        let kernel = self.working_kernel.prefix_mut(size * stride);
        let rows = &subproblem.rows;
        working_kernel::fill(self.matrix, working_set, rows, cache.as_ref(), kernel, self.ctx)?;
        let kernel = MatrixView::from_prefix(kernel, size, stride);

        let max_steps = self.steps_left.min(MAX_STEPS_PER_VARIABLE * size as u64);
        let n_steps =
            vectorized!(simd => smo::optimise(simd, &mut subproblem, kernel, tol, max_steps));
        self.count_steps(n_steps);
        let Changes { moved, deltas } = copy_back(dual, working_set, &subproblem)?;
        self.is_stalled = moved.is_empty();

        let likely = cache.as_ref().map_or(Vec::new(), |cache| {
            let is_new = |variable| !cache.contains(variable) && !moved.contains(&variable);
            likeliest_to_move(dual, bounds, cache.n_free_rows(&moved), is_new)
        });

        let Dual { rows, residual, .. } = dual;
        let strips = &Strips { selection: RowSelection::List(rows), loaded };
        self.ctx.for_short_loops(self.matrix.work(rows.len() * moved.len()), |ctx| {
            let Some(cache) = cache else {
                let columns = values_at(rows, &moved);
                return self.matrix.subtract_product(strips, &columns, &deltas, residual, ctx);
            };
            cache.prefetch(strips, &[&moved[..], &likely].concat(), ctx)?;
            cache.subtract_product(strips, &moved, &deltas, residual, ctx)
        })?;
        Ok(n_steps)
    }

    /// The gap falls about geometrically, so progress is measured by its logarithm.
    fn report_progress(&mut self, gap: f64) {
        let done = (self.initial_gap / gap).ln() / (self.initial_gap / self.params.tol).ln();
        let done = done.clamp(0.0, 1.0);
        if done > self.progress {
            self.ctx.report_progress(done - self.progress);
            self.progress = done;
        }
    }
}

/// The variables that a subproblem has moved, and the change in the β of each.
struct Changes {
    moved: Vec<u32>,
    deltas: Vec<f64>,
}

/// Copies the β of a `subproblem` in some `variables` back into `dual`.
fn copy_back(dual: &mut Dual, variables: &[u32], subproblem: &Dual) -> Result<Changes> {
    let mut moved = memory::with_capacity(variables.len())?;
    let mut deltas = memory::with_capacity(variables.len())?;
    for (&variable, &beta) in variables.iter().zip(&subproblem.beta) {
        let delta = beta - std::mem::replace(&mut dual.beta[variable as usize], beta);
        if delta != 0.0 {
            moved.push(variable);
            deltas.push(delta);
        }
    }
    Ok(Changes { moved, deltas })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Weights;
    use crate::svm::Kernel;
    use crate::svm::dual::Variable;
    use crate::testing::{self, Hazard};

    #[test]
    fn decomposition_meets_the_kkt_conditions_with_and_without_cache_and_shrinking() {
        // This is too many variables for one working set.
        const N: usize = 261;
        let table = testing::table(Hazard::None, N, 2, 1);
        let kernel = Kernel::Gaussian { gamma: 0.5 };
        let variable = |row: usize| match table.row(row)[0] > 0.0 {
            true => Variable { target: 1.0, low: 0.0, high: 1.0 },
            false => Variable { target: -1.0, low: -1.0, high: 0.0 },
        };
        let pose = || Dual::new((0..N as u32).collect(), 0.0, variable).unwrap();

        for (shrinking, cache_bytes) in [(true, 1 << 20), (false, 0)] {
            let params = Params { kernel, shrinking, cache_bytes, ..Params::default() };
            let matrix = KernelMatrix::new(kernel, table.view().into(), Weights::UNIT, 1.0, false);
            let solution = solve(&matrix, pose(), &params, 1, Context::with_threads(1)).unwrap();
            assert!(solution.converged);

            let mut dual = pose();
            for (&j, &beta) in solution.support.iter().zip(&solution.beta) {
                dual.beta[j as usize] = beta;
                for (i, residual) in dual.residual.iter_mut().enumerate() {
                    *residual -= beta * kernel.naive(table.row(i), table.row(j as usize));
                }
            }
            assert!(dual.kkt_bounds().gap() <= params.tol + 1e-9);
            assert!((dual.intercept() - solution.intercept).abs() < 1e-9);
        }
    }
}
