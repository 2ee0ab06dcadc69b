//! The piecewise quadratic losses that [Newton's method](super::newton) minimises, and their sums
//! over the rows.
//!
//! A row's *residual* r is its target less its score. Its loss is
//!
//! ```text
//! max over lower <= β <= upper of (β r - ε |β| - β² / 2 curvature)
//! ```
//!
//! With finite bounds this is a hinge or a tube whose corners are rounded off, as the method of
//! [multipliers](super::multipliers) needs. With infinite ones it is the squared hinge or tube. The
//! best β is the derivative in r. It is also the row's dual variable: at the optimum under an L2
//! penalty, the weights are the sum of the rows times these.

use std::ops::Range;

use crate::optim::penalty::soft_threshold;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Result, memory};

/// The cost of one row's term, in multiply-adds.
const ROW_WORK: usize = 8;

/// The number of running sums, which fill a few vectors of any instruction set.
const N_SUMS: usize = 32;

/// The loss of every row.
pub(super) struct Loss {
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    pub epsilon: f64,
    /// Each row's second derivative while it is *active*, that is, on a curved piece.
    pub curvatures: Vec<f64>,
}

/// The loss of one row.
#[derive(Clone, Copy)]
pub(super) struct RowLoss {
    lower: f64,
    upper: f64,
    epsilon: f64,
    curvature: f64,
}

impl RowLoss {
    #[inline(always)]
    pub fn value(self, residual: f64) -> f64 {
        let beta = self.derivative(residual);
        let value = beta * (soft_threshold(residual, self.epsilon) - 0.5 * beta / self.curvature);
        if beta == 0.0 { 0.0 } else { value }
    }

    #[inline(always)]
    pub fn derivative(self, residual: f64) -> f64 {
        (self.curvature * soft_threshold(residual, self.epsilon)).max(self.lower).min(self.upper)
    }

    #[inline(always)]
    pub fn is_active(self, residual: f64) -> bool {
        let beta = self.derivative(residual);
        (self.lower < beta) & (beta < self.upper) & (residual.abs() >= self.epsilon)
    }
}

/// The residuals at some step along a line.
#[derive(Clone, Copy)]
pub(super) struct Residuals<'a> {
    pub at_start: &'a [f64],
    /// The change in the scores over a whole step.
    pub score_changes: &'a [f64],
    pub step: f64,
}

impl Loss {
    /// C max(0, |r| - ε)² for the ε of a `tube`. With no tube it is C max(0, y r)², for targets y
    /// of ±1.
    pub fn squared(targets: &[f64], tube: Option<f64>, costs: &[f64]) -> Result<Self> {
        let bounds = |side: f64| {
            memory::collect(targets.iter().zip(costs).map(|(&target, &cost)| {
                let is_open = cost > 0.0 && (tube.is_some() || target == side);
                if is_open { side * f64::INFINITY } else { 0.0 }
            }))
        };
        Ok(Self {
            lower: bounds(-1.0)?,
            upper: bounds(1.0)?,
            epsilon: tube.unwrap_or(0.0),
            curvatures: memory::collect(costs.iter().map(|cost| 2.0 * cost))?,
        })
    }

    #[inline(always)]
    pub fn of_row(&self, row: usize) -> RowLoss {
        RowLoss {
            lower: self.lower[row],
            upper: self.upper[row],
            epsilon: self.epsilon,
            curvature: self.curvatures[row],
        }
    }

    #[inline(always)]
    fn of_rows(&self, rows: Range<usize>) -> impl Iterator<Item = RowLoss> {
        let epsilon = self.epsilon;
        let bounds = self.lower[rows.clone()].iter().zip(&self.upper[rows.clone()]);
        bounds.zip(&self.curvatures[rows]).map(
            #[inline(always)]
            move |((&lower, &upper), &curvature)| RowLoss { lower, upper, epsilon, curvature },
        )
    }

    /// The sum over the rows of a `term` of each one's loss, residual and change in score.
    pub fn sum(
        &self,
        residuals: Residuals,
        term: impl Fn(RowLoss, f64, f64) -> f64 + Sync,
        ctx: Context,
    ) -> Result<f64> {
        let n_rows = self.curvatures.len();
        let tasks = chunks(n_rows, rows_per_task(ROW_WORK));
        let sums = ctx
            .for_work(ROW_WORK * n_rows)
            .map(tasks, |rows| Ok(vectorized!(_simd => self.sum_rows(rows, residuals, &term))))?;
        Ok(sums.iter().sum())
    }

    #[inline(always)]
    fn sum_rows(
        &self,
        rows: Range<usize>,
        Residuals { at_start, score_changes, step }: Residuals,
        term: &impl Fn(RowLoss, f64, f64) -> f64,
    ) -> f64 {
        let mut sums = [0.0; N_SUMS];
        for start in rows.clone().step_by(N_SUMS) {
            let batch = start..rows.end.min(start + N_SUMS);
            let points = at_start[batch.clone()].iter().zip(&score_changes[batch.clone()]);
            for (sum, (loss, (residual, &change))) in
                sums.iter_mut().zip(self.of_rows(batch).zip(points))
            {
                *sum += term(loss, residual - step * change, change);
            }
        }
        sums.iter().sum()
    }

    /// The rows whose loss and residual pass a test.
    pub fn rows_where(
        &self,
        residuals: &[f64],
        passes: impl Fn(RowLoss, f64) -> bool,
    ) -> Result<Vec<u32>> {
        let mut flags = memory::zeros(residuals.len())?;
        vectorized!(_simd => self.test_rows(residuals, &passes, &mut flags));

        // This does not branch on the flags, which are unpredictable.
        let mut rows = memory::zeros(flags.len())?;
        let mut len = 0;
        for (row, &flag) in flags.iter().enumerate() {
            rows[len] = row as u32;
            len += usize::from(flag);
        }
        rows.truncate(len);
        Ok(rows)
    }

    #[inline(always)]
    fn test_rows(
        &self,
        residuals: &[f64],
        passes: &impl Fn(RowLoss, f64) -> bool,
        out: &mut [bool],
    ) {
        let rows = self.of_rows(0..residuals.len()).zip(residuals);
        for (flag, (loss, &residual)) in out.iter_mut().zip(rows) {
            *flag = passes(loss, residual);
        }
    }
}
