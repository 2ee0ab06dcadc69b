//! The Hessian of a piecewise quadratic loss, Σ curvature a aᵀ over the active rows a, and its
//! factors.
//!
//! Few rows enter or leave the active set in a late Newton step. So the matrix is kept, and updated
//! at O(d²) for each row that does.

use crate::data::{RowSelection, typed};
use crate::error::check_overflow;
use crate::linalg::design::Design;
use crate::linalg::givens::RFactor;
use crate::optim::newton::Factorization;
use crate::optim::penalty::Penalty;
use crate::simd::vector::add_scaled;
use crate::{Context, Matrix, Result, memory};

/// What an R factor adds to the diagonal, as a fraction of it. It is the square of a hundred times
/// the rounding of a column, and keeps a step from following that rounding along collinear columns.
pub(super) const DAMPING: f64 = 1e-28;

/// Subtracting rows leaves their rounding behind. The sum is made afresh once a diagonal element
/// is this fraction of its peak, and so has lost half of its digits.
const MIN_FRACTION_OF_PEAK: f64 = 1e-8;

/// The rows that are added to an R factor between checks for cancellation.
const CHECK_PERIOD: usize = 16;

/// Stands in for the penalty on a free intercept, in case no row is active. It is negligible beside
/// the curvature of any one row.
pub(super) fn intercept_ridge(curvatures: &[f64]) -> f64 {
    1e-9 * curvatures.iter().copied().filter(|&curvature| curvature > 0.0).fold(f64::MAX, f64::min)
}

pub(super) struct IncrementalHessian<'a> {
    design: Design<'a>,
    curvatures: &'a [f64],
    upper: Matrix<f64>,
    /// Whether each row is in the sum.
    is_included: Vec<bool>,
    /// The largest that each diagonal element has been since the sum was last made afresh.
    peaks: Vec<f64>,
    intercept_ridge: f64,
}

impl<'a> IncrementalHessian<'a> {
    /// The Hessian of no rows.
    pub fn new(design: Design<'a>, curvatures: &'a [f64]) -> Result<Self> {
        let width = design.width();
        Ok(Self {
            design,
            curvatures,
            upper: Matrix::zeros(width, width, "The Hessian", "Use fewer features.")?,
            is_included: memory::zeros(curvatures.len())?,
            peaks: vec![0.0; width],
            intercept_ridge: intercept_ridge(curvatures),
        })
    }

    /// The upper triangle.
    pub fn upper(&self) -> &Matrix<f64> {
        &self.upper
    }

    fn gram(&self, rows: &[u32], ctx: Context) -> Result<Matrix<f64>> {
        self.design.gram_matrix(&RowSelection::List(rows), None, &|i| self.curvatures[i], ctx)
    }

    /// Makes it the Hessian of the `active` rows.
    pub fn update(&mut self, active: &[u32], ctx: Context) -> Result<()> {
        let (entering, leaving) = self.replace_rows(active)?;
        let is_update_cheaper = entering.len() + leaving.len() < active.len();
        if is_update_cheaper {
            for (rows, sign) in [(entering, 1.0), (leaving, -1.0)] {
                let change = self.gram(&rows, ctx)?;
                add_scaled(self.upper.values_mut(), sign, change.values());
            }
        }

        // The 1 is the penalty's part of the diagonal.
        let has_lost_digits = |(j, peak): (usize, &f64)| {
            MIN_FRACTION_OF_PEAK * peak > self.upper.row(j)[j].abs() + 1.0
        };
        if !is_update_cheaper || self.peaks.iter().enumerate().any(has_lost_digits) {
            self.upper = self.gram(active, ctx)?;
            self.peaks.fill(0.0);
        }

        for (j, peak) in self.peaks.iter_mut().enumerate() {
            *peak = peak.max(self.upper.row(j)[j]);
        }
        check_overflow("The Hessian", &self.peaks)
    }

    /// Marks the `active` rows as included. Returns those that enter, and those that leave.
    fn replace_rows(&mut self, active: &[u32]) -> Result<(Vec<u32>, Vec<u32>)> {
        let is_included = &mut self.is_included;
        let entering =
            memory::collect(active.iter().copied().filter(|&i| !is_included[i as usize]))?;

        active.iter().for_each(|&i| is_included[i as usize] = false);
        let all_rows = 0..is_included.len() as u32;
        let leaving = memory::collect(all_rows.filter(|&i| is_included[i as usize]))?;

        is_included.fill(false);
        active.iter().for_each(|&i| is_included[i as usize] = true);
        Ok((entering, leaving))
    }

    /// The Cholesky factor of H plus the identity on the penalised weights.
    pub fn cholesky(&self, penalty: Penalty, ctx: Context) -> Result<Factorization> {
        let ridge = |j: usize| if j < penalty.n_penalized { 1.0 } else { self.intercept_ridge };
        Factorization::new(&self.upper, ridge, &self.peaks, ctx)
    }

    /// The R factor of H plus the L2 penalty, from the `active` rows themselves.
    pub fn r_factor(&self, active: &[u32], penalty: Penalty, ctx: Context) -> Result<RFactor> {
        let width = self.design.width();
        let mut factor = RFactor::new(width)?;
        for j in 0..width {
            let ridge = if j < penalty.n_penalized { penalty.l2 } else { self.intercept_ridge };
            factor.add_to_diagonal(j, ridge + DAMPING * self.upper.row(j)[j].abs());
        }

        let mut row = vec![0.0; width];
        for rows in active.chunks(CHECK_PERIOD) {
            ctx.check_interrupt()?;
            for i in rows.iter().map(|&i| i as usize) {
                write_scaled_row(self.design, i, self.curvatures[i].sqrt(), &mut row);
                factor.add_row(&mut row);
            }
        }
        Ok(factor)
    }
}

/// Writes `factor` times row `i` of the design to `out`.
pub(super) fn write_scaled_row(design: Design, i: usize, factor: f64, out: &mut [f64]) {
    out.fill(0.0);
    typed!(design.x, x => design.add_scaled_row(x.row(i), factor, out));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard, assert_close};

    #[test]
    fn updates_match_a_fresh_sum_even_after_an_outlier_leaves() {
        let ctx = Context::default();
        let curvatures = testing::weights(41, 1);
        let penalty = Penalty { l1: 0.0, l2: 1.0, n_penalized: 6 };
        for hazard in [Hazard::Ties, Hazard::WildRow] {
            let table = testing::table(hazard, 41, 5, 2);
            let value = |i: u32, j: usize| table.row(i as usize).get(j).copied().unwrap_or(1.0);
            for data in testing::layouts(&table) {
                let design = Design::uncentered(data.view(), 1.0);
                let mut hessian = IncrementalHessian::new(design, &curvatures).unwrap();
                // The outlier is row 20.
                for rows in [0..30, 18..41, 21..41, 22..40] {
                    let active: Vec<u32> = rows.collect();
                    hessian.update(&active, ctx).unwrap();
                    for a in 0..6 {
                        let term = |i: u32, b| curvatures[i as usize] * value(i, a) * value(i, b);
                        let sums = (a..6).map(|b| active.iter().map(|&i| term(i, b)).sum());
                        assert_close(&hessian.upper.row(a)[a..], &sums.collect::<Vec<_>>(), 1e-10);
                    }
                }

                let mut by_cholesky = [1.0; 6];
                let mut by_r_factor = [1.0; 6];
                hessian.cholesky(penalty, ctx).unwrap().cholesky.unwrap().solve(&mut by_cholesky);
                let active: Vec<u32> = (22..40).collect();
                hessian.r_factor(&active, penalty, ctx).unwrap().solve(&mut by_r_factor);
                assert_close(&by_cholesky, &by_r_factor, 1e-9);
            }
        }
    }
}
