//! Dual coordinate descent for a single machine (Hsieh and others, 2008; Ho and Lin, 2012), at
//! O(nonzeros) a pass.
//!
//! The dual is to minimise ½ βᵀ (Q + D) β - yᵀ β + ε Σ |β|, where Q is the Gram matrix of the rows.
//! For the hinge, D = 0 and |β| <= C. For the squared hinge, D = 1 / 2C and |β| has no bound. In a
//! classification, ε is 0 and β has the sign of y. The weights w = Σ β a are kept alongside, so
//! that a partial derivative costs one dot product.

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
    /// Each row's y, which in a classification is ±1.
    pub targets: &'a [f64],
    /// The ε of a regression, or `None` for a classification.
    pub tube: Option<f64>,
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
        let Self { design, targets, tube, costs, kind } = self;
        let epsilon = tube.unwrap_or(0.0);
        let squared_norms = design.squared_row_norms()?;
        let mut schedule = Schedule::new(costs, &squared_norms)?;
        let mut betas: Vec<f64> = memory::zeros(targets.len())?;
        let mut weights = memory::zeros(design.width())?;

        let converged = schedule.run(
            tol,
            max_passes,
            rng,
            ctx,
            #[inline(always)]
            |Visit { row: i, upcoming, shrink_threshold }| {
                prefetch(x.row(upcoming).values());
                let (ridge, bound) = match kind {
                    HingeKind::Linear => (0.0, costs[i]),
                    HingeKind::Squared => (0.5 / costs[i], f64::INFINITY),
                };
                let low = if tube.is_some() || targets[i] < 0.0 { -bound } else { 0.0 };
                let high = if tube.is_some() || targets[i] > 0.0 { bound } else { 0.0 };
                let beta = betas[i];
                let residual = targets[i] - design.row_dot(simd, x.row(i), &weights) - ridge * beta;

                // These are the rates at which the objective falls as β moves each way, if it can.
                let up = residual - if beta < 0.0 { -epsilon } else { epsilon };
                let down = -residual - if beta > 0.0 { -epsilon } else { epsilon };
                let up = if beta < high { up } else { f64::NEG_INFINITY };
                let down = if beta > low { down } else { f64::NEG_INFINITY };
                let violation = up.max(down);
                if violation <= 0.0 {
                    let is_firm = -violation > shrink_threshold;
                    return if is_firm { Verdict::Shrink } else { Verdict::Violation(0.0) };
                }

                // A step stops at zero if ε |β| has a kink there.
                let step = violation / (squared_norms[i] + ridge);
                let moved = if up > down { beta + step } else { beta - step };
                let meets_kink = epsilon > 0.0 && moved * beta < 0.0;
                betas[i] = if meets_kink { 0.0 } else { moved.clamp(low, high) };
                design.add_scaled_row(x.row(i), betas[i] - beta, &mut weights);
                Verdict::Violation(violation)
            },
        )?;
        Ok(Solution { weights, n_iter: schedule.n_passes(), converged })
    }
}
