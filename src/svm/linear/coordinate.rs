//! Dual coordinate descent with shrinking (Hsieh and others, 2008), at O(nonzeros) a pass.
//!
//! The dual is to minimise ½ αᵀ (Q + D) α - Σ α over a box, with w = Σ α y a kept alongside. For
//! the hinge, D = 0 and α <= C; for the squared hinge, D = 1 / 2C and α has no upper bound.

use super::Solution;
use crate::data::{median, typed};
use crate::error::no_overflow;
use crate::linalg::design::Design;
use crate::rng::Rng;
use crate::simd::{Simd, prefetch, vectorized};
use crate::{Context, Float, Result, Rows, memory};

/// A row whose squared length is so many times the median's is far.
const FAR: f64 = 1e4;

/// The rows that a dual method still visits, in a new random order for each pass.
pub(super) struct Schedule {
    rows: Vec<u32>,
    /// Steps within the tolerance of other rows can take these well outside it.
    far: Vec<u32>,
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
    /// All rows whose cost is not zero, given their squared lengths.
    pub fn new(costs: &[f64], norms: &[f64]) -> Result<Self> {
        let rows =
            memory::collect((0..costs.len() as u32).filter(|&row| costs[row as usize] > 0.0))?;
        let norm = |row: &u32| norms[*row as usize];
        no_overflow("The length of a row", &[rows.iter().map(norm).fold(0.0, f64::max)])?;
        let sample = rows.iter().step_by(rows.len() / 64 + 1).map(norm);
        let typical = median(sample.chain([0.0]).collect());
        let far = memory::collect(rows.iter().copied().filter(|row| norm(row) > FAR * typical))?;
        Ok(Self { n_active: rows.len(), rows, far, visits: 0 })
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
        let total = self.rows.len();
        let mut margin = f64::INFINITY;
        // The few active rows are not polished far beyond what the last full pass found.
        let mut goal = tol;
        while self.passes() < max_passes {
            let is_full = self.n_active == total;
            let mut worst = 0f64;
            let mut place = 0;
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
                for row in self.far.iter().map(|&row| row as usize) {
                    if let Visit::Violation(violation) = visit(row, row, f64::INFINITY) {
                        worst = worst.max(violation);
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

/// The machine for rows of these `signs` and `costs`. The `limits` are `tol` and the most passes.
pub(super) fn solve(
    design: Design,
    signs: &[f64],
    costs: &[f64],
    squared: bool,
    limits: (f64, usize),
    rng: &mut Rng,
    ctx: Context,
) -> Result<Solution> {
    typed!(design.x, rows => vectorized!(simd => descend(simd, (design, signs, costs), rows, squared, limits, rng, ctx)))
}

#[inline(always)]
fn descend<S: Simd, T: Float>(
    simd: S,
    (design, signs, costs): (Design, &[f64], &[f64]),
    rows: Rows<T>,
    squared: bool,
    (tol, max_passes): (f64, usize),
    rng: &mut Rng,
    ctx: Context,
) -> Result<Solution> {
    let norms = design.squared_norms()?;
    let mut schedule = Schedule::new(costs, &norms)?;
    let mut alpha: Vec<f64> = memory::zeros(signs.len())?;
    let mut weights = memory::zeros(design.width())?;
    let converged = schedule.run(
        tol,
        max_passes,
        rng,
        ctx,
        #[inline(always)]
        |i, upcoming, margin| {
            prefetch(rows.row(upcoming).values());
            let (ridge, ceiling) =
                if squared { (0.5 / costs[i], f64::INFINITY) } else { (0.0, costs[i]) };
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
