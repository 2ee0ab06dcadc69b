//! The Hessian of a piecewise quadratic loss, Σ curvature a aᵀ over the active rows, and its factors.

use crate::data::{RowSelection, typed};
use crate::error::no_overflow;
use crate::linalg::Cholesky;
use crate::linalg::design::Design;
use crate::linalg::givens::RFactor;
use crate::optim::penalty::Penalty;
use crate::simd::vector::add_scaled;
use crate::{Context, Matrix, Result, memory};

/// A Cholesky pivot below this fraction of its diagonal element has under four digits.
const LEAST_PIVOT: f64 = 1e-12;

/// What the R factor adds to the diagonal, as a fraction of it. It is a hundred times the rounding
/// of a column, squared, and keeps a step from following that rounding along collinear columns.
pub(super) const DAMPING: f64 = 1e-28;

/// Stands in for the penalty on an intercept that has none, in case no row is active.
pub(super) fn least_curvature(curvatures: &[f64]) -> f64 {
    1e-9 * curvatures.iter().copied().filter(|&curvature| curvature > 0.0).fold(f64::MAX, f64::min)
}

/// The Cholesky factor of a Hessian plus the `ridge` on each weight, and whether it is accurate.
/// The rounding of each row is in proportion to its entry in `sizes`. Where that has made the sum
/// indefinite, the diagonal is inflated until it is not, which still gives a way down.
pub(super) fn factorise(
    upper: &Matrix<f64>,
    ridge: impl Fn(usize) -> f64,
    sizes: &[f64],
) -> Result<(Option<Cholesky>, bool)> {
    let side = upper.n_rows();
    for inflation in [0.0, 1e-15, 1e-13, 1e-10, 1e-5, 1.0] {
        let mut system = Matrix::new(memory::copy(upper.values())?, side, side)?;
        for (j, size) in sizes.iter().enumerate() {
            system.row_mut(j)[j] += ridge(j) + inflation * size;
        }
        if let Some(cholesky) = Cholesky::new(system) {
            let has_digits =
                |j: usize| cholesky.factor().row(j)[j].powi(2) > LEAST_PIVOT * sizes[j];
            let is_accurate = inflation == 0.0 && (0..side).all(has_digits);
            return Ok((Some(cholesky), is_accurate));
        }
    }
    Ok((None, false))
}

/// The Hessian is kept from step to step, and updated for the rows that enter and leave.
pub(super) struct Hessian<'a> {
    design: Design<'a>,
    curvatures: &'a [f64],
    pub upper: Matrix<f64>,
    includes: Vec<bool>,
    /// The greatest that each diagonal value has been since the sum was last made afresh.
    peaks: Vec<f64>,
    least_curvature: f64,
}

impl<'a> Hessian<'a> {
    pub fn new(design: Design<'a>, curvatures: &'a [f64]) -> Result<Self> {
        let width = design.width();
        Ok(Self {
            design,
            curvatures,
            upper: Matrix::zeros(width, width, "The Hessian", "Use fewer features.")?,
            includes: memory::zeros(curvatures.len())?,
            peaks: vec![0.0; width],
            least_curvature: least_curvature(curvatures),
        })
    }

    fn sum(&self, rows: &[u32], ctx: Context) -> Result<Matrix<f64>> {
        self.design.gram(&RowSelection::List(rows), None, &|i| self.curvatures[i], ctx)
    }

    pub fn update(&mut self, active: &[u32], ctx: Context) -> Result<()> {
        let entering =
            memory::collect(active.iter().copied().filter(|&row| !self.includes[row as usize]))?;
        active.iter().for_each(|&row| self.includes[row as usize] = false);
        let rows = 0..self.includes.len() as u32;
        let leaving = memory::collect(rows.filter(|&row| self.includes[row as usize]))?;
        self.includes.fill(false);
        active.iter().for_each(|&row| self.includes[row as usize] = true);
        let is_cheaper = entering.len() + leaving.len() < active.len();
        if is_cheaper {
            for (rows, sign) in [(entering, 1.0), (leaving, -1.0)] {
                let change = self.sum(&rows, ctx)?;
                add_scaled(self.upper.values_mut(), sign, change.values());
            }
        }
        // Subtracting rows leaves their rounding behind, which must stay small beside what remains.
        let mut peaks = self.peaks.iter().enumerate();
        let is_spoilt = peaks.any(|(j, peak)| 1e-8 * peak > self.upper.row(j)[j].abs() + 1.0);
        if !is_cheaper || is_spoilt {
            self.upper = self.sum(active, ctx)?;
            self.peaks.fill(0.0);
        }
        for (j, peak) in self.peaks.iter_mut().enumerate() {
            *peak = peak.max(self.upper.row(j)[j]);
        }
        no_overflow("The Hessian", &self.peaks)
    }

    /// The Cholesky factor of H plus the identity on the penalised weights, and whether it is
    /// accurate.
    pub fn cholesky(&self, penalty: Penalty) -> Result<(Option<Cholesky>, bool)> {
        let ridge = |j: usize| if j < penalty.len { 1.0 } else { self.least_curvature };
        factorise(&self.upper, ridge, &self.peaks)
    }

    /// The R factor of H plus the L2 penalty, from the `active` rows themselves.
    pub fn r_factor(&self, active: &[u32], penalty: Penalty, ctx: Context) -> Result<RFactor> {
        let width = self.design.width();
        let mut factor = RFactor::new(width)?;
        for j in 0..width {
            let ridge = if j < penalty.len { penalty.l2 } else { self.least_curvature };
            factor.add_to_diagonal(j, ridge + DAMPING * self.upper.row(j)[j].abs());
        }
        let mut row = vec![0.0; width];
        for rows in active.chunks(16) {
            ctx.check()?;
            for i in rows.iter().map(|&i| i as usize) {
                row.fill(0.0);
                typed!(self.design.x, x => self.design.add(x.row(i), self.curvatures[i].sqrt(), &mut row));
                factor.add_row(&mut row);
            }
        }
        Ok(factor)
    }
}
