//! Dual coordinate descent for a binary machine (Hsieh and others, 2008), at O(nonzeros) a pass.
//!
//! The dual is to minimise ½ αᵀ (Q + D) α - Σ α over α >= 0, where Q is the Gram matrix of the
//! signed rows. For the hinge, D = 0 and α <= C. For the squared hinge, D = 1 / 2C and α has no
//! upper bound. The weights w = Σ α y a are kept alongside, so that a partial derivative costs one
//! dot product.

use super::model::Solution;
use super::shrinking::{Schedule, Verdict, Visit};
use crate::data::typed;
use crate::linalg::design::Design;
use crate::rng::Rng;
use crate::simd::{Simd, prefetch, vectorized};
use crate::{Context, Float, Result, Rows, memory};

#[derive(Clone, Copy)]
pub(super) enum HingeKind {
    Linear,
    Squared,
}

#[derive(Clone, Copy)]
pub(super) struct DualProblem<'a> {
    pub design: Design<'a>,
    /// ±1 for each row.
    pub signs: &'a [f64],
    /// Each row's C.
    pub costs: &'a [f64],
    pub kind: HingeKind,
}

impl DualProblem<'_> {
    /// Runs until no optimality condition is violated by more than `tol`, or for `max_passes`.
    pub fn solve(
        self,
        tol: f64,
        max_passes: usize,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<Solution> {
        typed!(self.design.x, x => {
            vectorized!(simd => self.run(simd, x, tol, max_passes, rng, ctx))
        })
    }

    #[inline(always)]
    fn run<S: Simd, T: Float>(
        self,
        simd: S,
        x: Rows<T>,
        tol: f64,
        max_passes: usize,
        rng: &mut Rng,
        ctx: Context,
    ) -> Result<Solution> {
        let Self { design, signs, costs, kind } = self;
        let squared_norms = design.squared_row_norms()?;
        let mut schedule = Schedule::new(costs, &squared_norms)?;
        let mut alphas: Vec<f64> = memory::zeros(signs.len())?;
        let mut weights = memory::zeros(design.width())?;

        let converged = schedule.run(
            tol,
            max_passes,
            rng,
            ctx,
            #[inline(always)]
            |Visit { row: i, upcoming, shrink_threshold }| {
                prefetch(x.row(upcoming).values());
                let (ridge, upper_bound) = match kind {
                    HingeKind::Linear => (0.0, costs[i]),
                    HingeKind::Squared => (0.5 / costs[i], f64::INFINITY),
                };
                let alpha = alphas[i];
                let gradient =
                    signs[i] * design.row_dot(simd, x.row(i), &weights) - 1.0 + ridge * alpha;

                // The projected gradient is zero if it pushes the variable against its bound.
                if (alpha == 0.0 && gradient >= 0.0) || (alpha == upper_bound && gradient <= 0.0) {
                    let is_firm = gradient.abs() > shrink_threshold;
                    return if is_firm { Verdict::Shrink } else { Verdict::Violation(0.0) };
                }

                alphas[i] = (alpha - gradient / (squared_norms[i] + ridge)).clamp(0.0, upper_bound);
                design.add_scaled_row(x.row(i), (alphas[i] - alpha) * signs[i], &mut weights);
                Verdict::Violation(gradient.abs())
            },
        )?;
        Ok(Solution { weights, n_iter: schedule.n_passes(), converged })
    }
}
