//! Dual coordinate descent with shrinking (Hsieh and others, 2008), at O(nonzeros) a pass.
//!
//! The dual is to minimise ½ αᵀ (Q + D) α - Σ α over a box, with w = Σ α y a kept alongside. For
//! the hinge, D = 0 and α <= C; for the squared hinge, D = 1 / 2C and α has no upper bound.

use super::{Binary, Solution};
use crate::data::typed;
use crate::error::no_overflow;
use crate::rng::Rng;
use crate::simd::{Simd, prefetch, vectorized};
use crate::{Context, Float, Result, Rows};

/// The rows that a dual method still visits, in a new random order for each pass.
pub(super) struct Schedule {
    rows: Vec<u32>,
    n_active: usize,
    visits: usize,
}

/// What a visit found of a row.
pub(super) enum Visit {
    /// It seems settled, and is left out until the others converge.
    Settled,
    /// It was optimised, from this violation of its optimality condition.
    Violation(f64),
}

impl Schedule {
    /// All rows whose price is not zero.
    pub fn new(prices: &[f64]) -> Self {
        let rows: Vec<u32> =
            (0..prices.len() as u32).filter(|&row| prices[row as usize] > 0.0).collect();
        Self { n_active: rows.len(), rows, visits: 0 }
    }

    /// The work so far, in passes over all the rows.
    pub fn passes(&self) -> usize {
        self.visits.div_ceil(self.rows.len().max(1))
    }

    /// Runs passes until one over all rows finds no violation above `tol`, and says whether one did.
    ///
    /// `visit` gets a row, a row that is soon to come, and the margin by which a row must satisfy
    /// its condition to count as settled: the last pass's worst violation.
    #[inline(always)]
    pub fn run(
        &mut self,
        tol: f64,
        max_passes: usize,
        rng: &mut Rng,
        ctx: Context,
        mut visit: impl FnMut(usize, usize, f64) -> Visit,
    ) -> Result<bool> {
        let (total, mut margin) = (self.rows.len(), f64::INFINITY);
        // The few active rows are not polished far beyond what the last full pass found.
        let mut goal = tol;
        while self.passes() < max_passes {
            let (is_full, mut worst, mut place) = (self.n_active == total, 0f64, 0);
            rng.shuffle(&mut self.rows[..self.n_active]);
            while place < self.n_active {
                if self.visits.is_multiple_of(1024) {
                    ctx.check()?;
                }
                self.visits += 1;
                let upcoming = self.rows[(place + 4).min(total - 1)];
                match visit(self.rows[place] as usize, upcoming as usize, margin) {
                    Visit::Settled => {
                        self.n_active -= 1;
                        self.rows.swap(place, self.n_active);
                    }
                    Visit::Violation(violation) => {
                        (worst, place) = (worst.max(violation), place + 1)
                    }
                }
            }
            if is_full && worst <= tol {
                return Ok(true);
            }
            if is_full {
                goal = tol.max(0.05 * worst);
            }
            margin = worst;
            if worst <= goal {
                self.n_active = total;
            }
        }
        Ok(false)
    }
}

pub(super) fn solve(
    problem: &Binary,
    squared: bool,
    max_passes: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Solution> {
    typed!(problem.design.x, rows => vectorized!(simd => descend(simd, problem, rows, squared, max_passes, rng, ctx)))
}

#[inline(always)]
fn descend<S: Simd, T: Float>(
    simd: S,
    problem: &Binary,
    rows: Rows<T>,
    squared: bool,
    max_passes: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Solution> {
    let Binary { design, signs, prices, tol } = problem;
    let (norms, mut schedule) = (design.squared_norms(), Schedule::new(prices));
    no_overflow("The length of a row", &norms)?;
    let (mut alpha, mut weights) = (vec![0.0; signs.len()], vec![0.0; design.width()]);
    let converged = schedule.run(
        *tol,
        max_passes,
        rng,
        ctx,
        #[inline(always)]
        |i, upcoming, margin| {
            prefetch(rows.row(upcoming).values());
            let (ridge, ceiling) =
                if squared { (0.5 / prices[i], f64::INFINITY) } else { (0.0, prices[i]) };
            let slope = signs[i] * design.dot(simd, rows.row(i), &weights) - 1.0 + ridge * alpha[i];
            if (alpha[i] == 0.0 && slope >= 0.0) || (alpha[i] == ceiling && slope <= 0.0) {
                return if slope.abs() > margin { Visit::Settled } else { Visit::Violation(0.0) };
            }
            let old = alpha[i];
            alpha[i] = (old - slope / (norms[i] + ridge)).clamp(0.0, ceiling);
            design.add(rows.row(i), (alpha[i] - old) * signs[i], &mut weights);
            Visit::Violation(slope.abs())
        },
    )?;
    Ok(Solution { weights, n_iter: schedule.passes(), converged })
}
