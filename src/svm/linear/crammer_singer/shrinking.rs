//! The order in which the [dual](super::dual) method visits the rows, with shrinking (Hsieh and others,
//! 2008).
//!
//! Each pass visits the active rows in a new random order. A row whose variables sit firmly at a
//! bound is *shrunk*: it is left out until the active rows converge. Only a pass over all the rows
//! can end the method.

use crate::data::median;
use crate::error::check_overflow;
use crate::rng::Rng;
use crate::{Context, Result, memory};

/// A row is an outlier if its squared norm is this many times the median's. It is a heuristic, and
/// a false alarm costs one more visit.
const OUTLIER_RATIO: f64 = 1e4;

/// The median norm is estimated from about so many rows.
const MEDIAN_SAMPLE_ROWS: usize = 64;

/// The shrunk rows come back once the active ones' violation is this fraction of that of the last
/// full pass. Polishing a few rows further is wasted if the active set is wrong.
const UNSHRINK_FRACTION: f64 = 0.05;

/// The visits between checks for cancellation.
const CHECK_PERIOD: usize = 1024;

/// One visit to a row.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    pub row: usize,
    /// The slack by which the row must satisfy its optimality condition in order to be shrunk. It
    /// is the largest violation of the last pass.
    pub shrink_threshold: f64,
}

/// What a visit found.
pub(super) enum Verdict {
    Shrink,
    /// The row was optimised, starting from this violation of its optimality condition.
    Violation(f64),
}

pub(super) struct Schedule {
    /// The active rows, and then the shrunk ones.
    rows: Vec<u32>,
    n_active: usize,
    /// Steps within the tolerance of other rows can take these well outside it.
    outliers: Vec<u32>,
    n_visits: usize,
}

impl Schedule {
    /// A schedule of all rows whose cost is not zero.
    pub fn new(costs: &[f64], squared_norms: &[f64]) -> Result<Self> {
        let has_cost = |&row: &u32| costs[row as usize] > 0.0;
        let rows = memory::collect((0..costs.len() as u32).filter(has_cost))?;
        let squared_norm = |row: &u32| squared_norms[*row as usize];
        check_overflow(
            "The length of a row",
            &[rows.iter().map(squared_norm).fold(0.0, f64::max)],
        )?;

        // The zero keeps the sample from being empty.
        let sample = rows.iter().step_by(rows.len() / MEDIAN_SAMPLE_ROWS + 1).map(squared_norm);
        let typical = median(sample.chain([0.0]).collect());
        let is_outlier = |row: &u32| squared_norm(row) > OUTLIER_RATIO * typical;
        let outliers = memory::collect(rows.iter().copied().filter(is_outlier))?;
        Ok(Self { n_active: rows.len(), rows, outliers, n_visits: 0 })
    }

    /// The work so far, in passes over all the rows.
    pub fn n_passes(&self) -> usize {
        self.n_visits.div_ceil(self.rows.len().max(1))
    }

    /// Runs until a pass over all rows finds no violation above `tol`. Returns whether that came
    /// within `max_passes`.
    pub fn run(
        &mut self,
        tol: f64,
        max_passes: usize,
        rng: &mut Rng,
        ctx: Context,
        mut optimize: impl FnMut(Visit) -> Verdict,
    ) -> Result<bool> {
        let mut shrink_threshold = f64::INFINITY;
        let mut unshrink_threshold = tol;
        while self.n_passes() < max_passes {
            let is_full_pass = self.n_active == self.rows.len();
            let mut max_violation = self.pass(shrink_threshold, rng, ctx, &mut optimize)?;

            if is_full_pass {
                if max_violation <= tol {
                    max_violation = max_violation.max(self.revisit_outliers(&mut optimize));
                }
                if max_violation <= tol {
                    return Ok(true);
                }
                unshrink_threshold = tol.max(UNSHRINK_FRACTION * max_violation);
            }

            shrink_threshold = max_violation;
            if max_violation <= unshrink_threshold {
                self.n_active = self.rows.len();
            }
        }
        Ok(false)
    }

    /// Visits each active row, and returns the largest violation.
    fn pass(
        &mut self,
        shrink_threshold: f64,
        rng: &mut Rng,
        ctx: Context,
        optimize: &mut impl FnMut(Visit) -> Verdict,
    ) -> Result<f64> {
        rng.shuffle(&mut self.rows[..self.n_active]);
        let mut max_violation = 0f64;
        let mut position = 0;
        while position < self.n_active {
            if self.n_visits.is_multiple_of(CHECK_PERIOD) {
                ctx.check_interrupt()?;
            }
            self.n_visits += 1;

            let row = self.rows[position] as usize;
            match optimize(Visit { row, shrink_threshold }) {
                Verdict::Shrink => {
                    self.n_active -= 1;
                    self.rows.swap(position, self.n_active);
                }
                Verdict::Violation(violation) => {
                    max_violation = max_violation.max(violation);
                    position += 1;
                }
            }
        }
        Ok(max_violation)
    }

    /// Visits each outlier once more, and returns the largest violation.
    fn revisit_outliers(&self, optimize: &mut impl FnMut(Visit) -> Verdict) -> f64 {
        let mut max_violation = 0f64;
        for row in self.outliers.iter().map(|&row| row as usize) {
            let visit = Visit { row, shrink_threshold: f64::INFINITY };
            if let Verdict::Violation(violation) = optimize(visit) {
                max_violation = max_violation.max(violation);
            }
        }
        max_violation
    }
}
