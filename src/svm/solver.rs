//! Solves a [`Dual`] of any size by decomposition (Joachims, 1999; Wen and others, 2018).
//!
//! A round picks a *working set* of a few hundred variables, computes the kernel among them,
//! improves them by [`Smo`], and updates every residual for those that moved. Almost all the time
//! goes into that update, which is one tiled product.
//!
//! *Shrinking* is the same idea one level up. When most variables seem settled, the rest are
//! solved as a problem of their own, and the settled ones are then updated once for the net
//! change. The solver stops only on the gap over all variables, with every residual up to date.
//!
//! On a linear kernel, SMO has a budget of steps, after which the [`primal`] method takes over.
//!
//! Memory is O(n), the kernel among the working set, and the cache.

use super::Params;
use super::cache::RowCache;
use super::dual::{Dual, Extremes};
use super::gram::{Gram, Scratch};
use super::primal::{self, Plane};
use super::smo::Smo;
use crate::data::tile::panel_width;
use crate::data::{RowSelection, at, typed};
use crate::error::no_overflow;
use crate::simd::{Aligned, vectorized};
use crate::{Context, Csr, Data, MatrixView, Result, memory};

// These were chosen on four problems of 1,000 to 30,000 rows and 8 to 784 features. Halving or
// doubling any of them made no difference beyond the noise, or a small loss.

/// A round stops when it has cut the gap of its working set to this share of the whole's.
const ROUND_GOAL: f64 = 0.1;
/// The live variables are solved apart once they are no more than this share.
const SHRINK_BELOW: f64 = 0.6;
/// They return to the others on cutting their gap to this share, in case some were not settled.
const SHRUNK_GOAL: f64 = 0.02;
/// A kernel value of at least this many multiply-adds is dearer than a trip through memory.
const DEAR_KERNEL: usize = 100;
/// Cheaper kernels are cached only among this few variables, whose rows are used again and again.
const FEW_VARIABLES: usize = 4096;

/// The variables in a working set, out of `len`. Its kernel then costs as much as 25 full rows.
fn working_set_size(len: usize) -> usize {
    if len <= 256 { len } else { (5 * len.isqrt()).min(512) / 16 * 16 }
}

/// What is left of a dual once it is solved.
pub(super) struct Solution {
    /// The rows whose β is not zero, and those β.
    pub support: Vec<u32>,
    pub beta: Vec<f64>,
    /// For a linear kernel, one row: the weights on the features. For others, no row.
    pub weights: Csr<f64>,
    pub intercept: f64,
    pub n_iter: u64,
    pub converged: bool,
}

impl Solution {
    /// The decision values of some `rows` of the data.
    pub fn decisions(&self, gram: &Gram, rows: &[u32], ctx: Context) -> Result<Vec<f64>> {
        let Some(x) = gram.linear_rows() else {
            let mut sums = memory::zeros(rows.len())?;
            gram.subtract(rows, &self.support, &self.beta, &mut sums, ctx)?;
            return memory::collect(sums.iter().map(|negated| self.intercept - negated));
        };
        let mut weights = memory::zeros(x.n_cols())?;
        Data::from(self.weights.view()).read_row(0, &mut weights);
        let mut values = memory::filled(self.intercept, rows.len())?;
        typed!(x, x => vectorized!(simd => for (value, &row) in values.iter_mut().zip(rows) {
            *value += x.row(row as usize).dot(simd, &weights);
        }));
        Ok(values)
    }
}

/// Solves `dual` to a gap of `params.tol`, with one part in `sharers` of the cache.
pub(super) fn solve(
    gram: &Gram,
    mut dual: Dual,
    params: &Params,
    sharers: usize,
    ctx: Context,
) -> Result<Solution> {
    let most_steps = params.max_iter.unwrap_or(100_000_000 + 1000 * dual.len() as u64);
    let first_gap = dual.extremes().gap();
    let mut solver = Solver {
        gram,
        params,
        sharers,
        ctx,
        steps_left: most_steps,
        stalled: false,
        first_gap,
        progress: 0.0,
        kernel: Aligned::default(),
    };
    let mut weights = Csr::empty(0);
    let (intercept, converged) = if let Some(x) = gram.linear_rows() {
        let plane = solver.solve_linear(x, &mut dual)?;
        weights.clear(x.n_cols());
        for (column, &weight) in plane.weights.iter().enumerate().filter(|(_, w)| **w != 0.0) {
            weights.push(column, weight);
        }
        weights.end_row();
        (plane.intercept, plane.converged)
    } else {
        solver.descend(&mut dual, params.tol)?;
        (dual.intercept(), dual.extremes().gap() <= params.tol)
    };
    ctx.advance(1.0 - solver.progress);
    let support =
        memory::collect((0..dual.len() as u32).filter(|&i| dual.beta[i as usize] != 0.0))?;
    Ok(Solution {
        support: at(&dual.rows, &support),
        beta: at(&dual.beta, &support),
        weights,
        intercept,
        n_iter: most_steps - solver.steps_left,
        converged,
    })
}

struct Solver<'a> {
    gram: &'a Gram<'a>,
    params: &'a Params,
    sharers: usize,
    ctx: Context<'a>,
    steps_left: u64,
    /// Whether rounding has left no step to take.
    stalled: bool,
    first_gap: f64,
    progress: f64,
    /// The kernel among the working set.
    kernel: Aligned<f64>,
}

impl Solver<'_> {
    /// Solves the `dual` of a linear kernel on rows of `x`. Its residuals are cheap to work out
    /// afresh, so the gap that it ends with owes nothing to the rounding of earlier steps.
    fn solve_linear(&mut self, x: Data, dual: &mut Dual) -> Result<Plane> {
        let targets = memory::copy(&dual.residual)?;
        let budget = primal::smo_budget(x, dual);
        let is_solved = self.descend_afresh(dual, &targets, budget.unwrap_or(u64::MAX))?;
        if !is_solved && self.steps_left > 0 && budget.is_some() {
            return primal::solve(x, dual, &targets, self.params.tol, self.ctx);
        }
        // Without a budget, SMO goes on once from the fresh residuals.
        let converged = is_solved || self.descend_afresh(dual, &targets, u64::MAX)?;
        let weights = self.gram.combine(&RowSelection::List(&dual.rows), &dual.beta);
        let intercept = dual.intercept() - self.gram.score_of_origin(&weights);
        Ok(Plane { weights, intercept, converged })
    }

    /// Takes up to `budget` steps, and says whether fresh residuals show `dual` to be solved.
    fn descend_afresh(&mut self, dual: &mut Dual, targets: &[f64], budget: u64) -> Result<bool> {
        let kept_back = self.steps_left.saturating_sub(budget);
        self.steps_left -= kept_back;
        self.stalled = false;
        self.descend(dual, self.params.tol)?;
        self.steps_left += kept_back;
        dual.residual.copy_from_slice(targets);
        self.gram.subtract(&dual.rows, &dual.rows, &dual.beta, &mut dual.residual, self.ctx)?;
        Ok(dual.extremes().gap() <= self.params.tol)
    }

    /// Brings the gap of `dual` within `goal`.
    fn descend(&mut self, dual: &mut Dual, goal: f64) -> Result<()> {
        let len = dual.len();
        let size = working_set_size(dual.len());
        // Judged by the whole cache, since this solver's part depends on the number of threads.
        let room = RowCache::capacity(self.gram, len, self.params.cache_bytes);
        let is_dear = self.gram.cost() >= DEAR_KERNEL;
        let caches = size < len
            && room >= 2 * size
            && !self.gram.sums_cheaply()
            && (is_dear || len <= FEW_VARIABLES);
        // Shrinking drops the cache, which is a loss if that holds most rows that will be needed.
        let shrinks =
            self.params.shrinking && len > 2 * size && !(caches && is_dear && 4 * room >= len);
        let mut cache = None;
        let mut set = Vec::new();
        loop {
            self.ctx.check()?;
            no_overflow("A sum of kernel values", &dual.residual)?;
            let extremes = dual.extremes();
            let gap = extremes.gap();
            if gap <= goal || self.steps_left == 0 || self.stalled {
                return Ok(());
            }
            self.report(gap);
            let is_live = |&i: &u32| dual.is_live(i as usize, extremes);
            if shrinks
                && ((0..len as u32).filter(is_live).count() as f64) < SHRINK_BELOW * len as f64
            {
                let live = memory::collect((0..len as u32).filter(is_live))?;
                let settled = memory::collect((0..len as u32).filter(|i| !is_live(i)))?;
                cache = None;
                set = Vec::new();
                self.descend_within(dual, &live, &settled, goal.max(SHRUNK_GOAL * gap))?;
                continue;
            }
            if caches && cache.is_none() {
                cache = Some(RowCache::new(self.gram, len, self.params.cache_bytes / self.sharers));
            }
            set = working_set(dual, extremes, &set, size)?;
            let round_goal = if size == len { goal } else { goal.max(ROUND_GOAL * gap) };
            self.round(dual, &set, round_goal, cache.as_mut())?;
        }
    }

    /// Solves for the `live` variables alone, then brings the `settled` ones up to date.
    fn descend_within(
        &mut self,
        dual: &mut Dual,
        live: &[u32],
        settled: &[u32],
        goal: f64,
    ) -> Result<()> {
        let mut part = dual.select(live);
        self.descend(&mut part, goal)?;
        let (moved, changes) = adopt(dual, live, &part)?;
        let mut stale = at(&dual.residual, settled);
        self.gram.subtract(
            &at(&dual.rows, settled),
            &at(&dual.rows, &moved),
            &changes,
            &mut stale,
            self.ctx,
        )?;
        for (&place, residual) in live.iter().zip(part.residual).chain(settled.iter().zip(stale)) {
            dual.residual[place as usize] = residual;
        }
        Ok(())
    }

    /// Improves the variables of `set`, and updates every residual.
    fn round(
        &mut self,
        dual: &mut Dual,
        set: &[u32],
        goal: f64,
        cache: Option<&mut RowCache>,
    ) -> Result<()> {
        let mut part = dual.select(set);
        let stride = set.len().next_multiple_of(panel_width::<f64>());
        self.fill_kernel(&part.rows, set, stride, cache.as_deref())?;
        let kernel = MatrixView::leading(self.kernel.values(), set.len(), stride);
        no_overflow("A kernel value", kernel.values())?;
        // The limit also bounds the time between checks for Ctrl-C.
        let most_steps = self.steps_left.min(100 * set.len() as u64);
        self.steps_left -=
            vectorized!(simd => Smo::new(&mut part, kernel).run(simd, goal, most_steps));
        let (moved, changes) = adopt(dual, set, &part)?;
        self.stalled = moved.is_empty();
        match cache {
            Some(cache) => {
                cache.prepare(self.gram, &dual.rows, &moved, set, self.ctx)?;
                cache.subtract(
                    self.gram,
                    &dual.rows,
                    &moved,
                    &changes,
                    &mut dual.residual,
                    self.ctx,
                )
            }
            None => self.gram.subtract(
                &dual.rows,
                &at(&dual.rows, &moved),
                &changes,
                &mut dual.residual,
                self.ctx,
            ),
        }
    }

    /// Row j of the kernel among the working set is column j of its strips, as in the cache.
    fn fill_kernel(
        &mut self,
        rows: &[u32],
        set: &[u32],
        stride: usize,
        cache: Option<&RowCache>,
    ) -> Result<()> {
        let gram = self.gram;
        let mut cached = Vec::new();
        let mut missing = Vec::new();
        for (j, out) in self.kernel.reserve(set.len() * stride).chunks_exact_mut(stride).enumerate()
        {
            out[set.len()..].fill(0.0);
            if cache.is_some_and(|cache| cache.has(set[j])) {
                cached.push((set[j], out));
            } else {
                missing.push((rows[j], out));
            }
        }
        if let Some(cache) = cache {
            cache.read(&mut cached, set, self.ctx)?;
        }
        let ctx = self.ctx.for_work(missing.len() * set.len() * gram.cost() / 4);
        let size =
            missing.len().div_ceil(ctx.threads()).max(1).next_multiple_of(gram.panel_width());
        ctx.for_each_with(missing.chunks_mut(size), Scratch::default, |scratch, missing| {
            let sources: Vec<u32> = missing.iter().map(|(row, _)| *row).collect();
            let columns = gram.own_columns(&sources, scratch);
            gram.strips(&RowSelection::List(rows), &columns, scratch, &mut |first, strip| {
                for (column, (_, out)) in missing.iter_mut().enumerate() {
                    out[first..]
                        .iter_mut()
                        .zip(strip.rows())
                        .for_each(|(out, row)| *out = row[column]);
                }
            });
            Ok(())
        })
    }

    /// The gap falls about geometrically, so its logarithm measures progress.
    fn report(&mut self, gap: f64) {
        let done = (self.first_gap / gap).ln() / (self.first_gap / self.params.tol).ln();
        if done > self.progress {
            self.ctx.advance(done - self.progress);
            self.progress = done;
        }
    }
}

/// Copies the β of `part` to its `places` in `dual`. Returns the places that moved, and how far.
fn adopt(dual: &mut Dual, places: &[u32], part: &Dual) -> Result<(Vec<u32>, Vec<f64>)> {
    let mut moved = memory::with_capacity(places.len())?;
    let mut changes = memory::with_capacity(places.len())?;
    for (&place, &beta) in places.iter().zip(&part.beta) {
        let change = beta - std::mem::replace(&mut dual.beta[place as usize], beta);
        if change != 0.0 {
            moved.push(place);
            changes.push(change);
        }
    }
    Ok((moved, changes))
}

/// Up to half of `size` free variables from the `previous` set, newest first, which stops the
/// rounds from undoing each other; the rest are the worst violators, from either side in turn.
fn working_set(dual: &Dual, extremes: Extremes, previous: &[u32], size: usize) -> Result<Vec<u32>> {
    if size == dual.len() {
        return Ok((0..size as u32).collect());
    }

    let kept: Vec<u32> =
        previous.iter().copied().filter(|&i| dual.is_free(i as usize)).take(size / 2).collect();
    let mut taken = memory::filled(false, dual.len())?;
    kept.iter().for_each(|&i| taken[i as usize] = true);
    let mut rising = Vec::new();
    let mut falling = Vec::new();
    for i in 0..dual.len() {
        let (least, most) = dual.demands(i);
        if least > extremes.bottom {
            memory::push(&mut rising, (-least, i as u32))?;
        }
        if most < extremes.top {
            memory::push(&mut falling, (most, i as u32))?;
        }
    }
    let worst_first = |a: &(f64, u32), b: &(f64, u32)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
    for side in [&mut rising, &mut falling] {
        if side.len() > size {
            side.select_nth_unstable_by(size, worst_first);
            side.truncate(size);
        }
        side.sort_unstable_by(worst_first);
    }
    let in_turn = (0..size).flat_map(|rank| [rising.get(rank), falling.get(rank)]).flatten();
    let fresh =
        in_turn.map(|&(_, i)| i).filter(|&i| !std::mem::replace(&mut taken[i as usize], true));
    Ok(fresh.take(size - kept.len()).chain(kept).collect())
}
