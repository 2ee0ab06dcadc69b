//! The Newton direction for data with fewer rows than columns, from the Gram matrix of the rows.
//!
//! Let A be the active rows, D their curvatures and u their derivatives, and write the negative
//! gradient as v + Aᵀ u. By Woodbury's identity, (I + Aᵀ D A) δ = v + Aᵀ u has the solution
//! δ = v + Aᵀ η, where (A Aᵀ + D⁻¹) η = D⁻¹ u - A v. Keeping Aᵀ u out of v avoids a cancellation
//! that would take every digit from columns in large units.
//!
//! It costs n² d / 2 multiply-adds once, and n³ / 6 and a few passes for each direction. A Aᵀ
//! loses the small columns among mixed units, so δ is refined and checked against the rows.

use crate::data::RowSelection;
use crate::linalg::design::{Design, MAX_HESSIAN_WIDTH};
use crate::linalg::{Cholesky, tabulate};
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Matrix, Result, memory};

/// A direction is accepted once its squared error, in the norm of the Hessian, is this fraction of
/// its own square or of a negligible gain. A heuristic.
const MAX_SQUARED_ERROR: f64 = 1e-6;

/// The most steps of iterative refinement. A heuristic.
const MAX_STEPS: usize = 8;

/// The diagonal is raised by this fraction, so that rounding leaves the matrix positive definite.
const INFLATION: f64 = 16.0 * f64::EPSILON;

/// The equation (I + Aᵀ D A) δ = v + Aᵀ u.
pub(super) struct NewtonEquation<'a> {
    /// The rows of the design that make up A, in ascending order. Their curvatures are positive.
    pub active: &'a [u32],
    /// The diagonal of D, for every row of the design.
    pub curvatures: &'a [f64],
    /// u, for each active row.
    pub derivatives: Vec<f64>,
    /// v.
    pub remainder: Vec<f64>,
    /// A gain in the objective that is too small to pursue.
    pub negligible_gain: f64,
}

pub(super) struct RowGram<'a> {
    design: Design<'a>,
    /// The upper triangle of the products of the rows, without the constant column.
    upper: Matrix<f64>,
}

impl<'a> RowGram<'a> {
    pub fn suits(design: Design) -> bool {
        !design.x.is_sparse() && design.x.n_rows() < design.width().min(MAX_HESSIAN_WIDTH)
    }

    pub fn new(design: Design<'a>, ctx: Context) -> Result<Self> {
        Ok(Self { design, upper: design.row_gram_matrix(ctx)? })
    }

    /// δ, or `None` if the Gram matrix has too few digits to find it.
    pub fn solve(&self, equation: NewtonEquation, ctx: Context) -> Result<Option<Vec<f64>>> {
        let NewtonEquation { active, curvatures, mut derivatives, remainder, negligible_gain } =
            equation;
        if active.is_empty() {
            return Ok(Some(remainder));
        }
        let Some(factor) = self.factorize(active, curvatures, ctx)? else { return Ok(None) };

        let mut direction = remainder;
        let mut scores = memory::zeros(curvatures.len())?;
        let mut steps: Vec<f64> = memory::zeros(curvatures.len())?;
        for _ in 0..MAX_STEPS {
            // The `derivatives` hold u - η, so the residual is ρ = D⁻¹ (u - η) - A δ. The squared
            // error of δ is at most ρᵀ D ρ.
            self.design.matvec(&direction, &mut scores, ctx)?;
            let rows = || active.iter().map(|&i| (curvatures[i as usize], scores[i as usize]));
            let mut residuals =
                memory::collect(rows().zip(&derivatives).map(|((d, score), u)| u / d - score))?;
            let squared_error: f64 = rows().zip(&residuals).map(|((d, _), r)| d * r * r).sum();
            let squared_norm = dot_product(&direction, &direction)
                + rows().map(|(d, score)| d * score * score).sum::<f64>();
            let allowed = MAX_SQUARED_ERROR * squared_norm.max(negligible_gain);
            if squared_error <= allowed && squared_norm.is_finite() {
                return Ok(Some(direction));
            }

            factor.solve(&mut residuals);
            add_scaled(&mut derivatives, -1.0, &residuals);
            active.iter().zip(residuals).for_each(|(&i, step)| steps[i as usize] = step);
            let factors = |rows: &RowSelection, out: &mut [f64]| {
                out.iter_mut().zip(rows.iter()).for_each(|(out, i)| *out = steps[i]);
            };
            let rows = RowSelection::List(active);
            let change = self.design.transpose_matvec(&rows, 1, None, &factors, ctx)?;
            add_scaled(&mut direction, 1.0, &change);
        }
        Ok(None)
    }

    /// The factor of A Aᵀ + D⁻¹.
    fn factorize(
        &self,
        active: &[u32],
        curvatures: &[f64],
        ctx: Context,
    ) -> Result<Option<Cholesky>> {
        let system = tabulate(active.len(), active.len(), |a, b| {
            let (i, j) = (active[a] as usize, active[b] as usize);
            let product = self.upper.row(i)[j] + self.design.constant.powi(2);
            if a == b { product * (1.0 + INFLATION) + curvatures[i].recip() } else { product }
        })?;
        Cholesky::new(system, ctx)
    }
}
