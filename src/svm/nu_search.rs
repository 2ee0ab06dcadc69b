//! A linear ν-machine, as the ordinary machine whose C or ε gives that ν.
//!
//! SMO is slow on a linear kernel over raw columns, and the [`primal`] method is not. But that
//! needs the C of a classifier, or the ε of a regressor. The fraction of the box that β fills is ν,
//! and it falls as either grows (Chang and Lin, 2001 and 2002). So a bisection finds the setting,
//! in a few tens of primal solves. SMO goes first, for about as long as those would take.

use super::dual::Dual;
use super::kernel_matrix::KernelMatrix;
use super::params::Params;
use super::primal::{self, Hyperplane};
use super::solution::Solution;
use crate::data::typed;
use crate::{Context, Data, Result, memory};

/// SMO gets this many times the budget that it has before a single primal solve.
const TYPICAL_SOLVES: u64 = 16;

/// The most solves in a bisection, which is as many as an `f64` has bits.
const MAX_BISECTIONS: usize = 64;

/// A sum that is at most this fraction of its terms' magnitudes counts as zero. It allows for the
/// rounding of some thousands of steps.
const MAX_NOISE: f64 = 1e-12;

/// A family of ordinary problems, in which a larger setting gives a smaller ν.
pub(super) struct NuSearch<'a> {
    pub nu: f64,
    /// The problem at β = 0, for a setting.
    pub pose: &'a dyn Fn(f64) -> Result<Dual>,
    /// The setting to try first.
    pub start: f64,
    /// The first step away from the start. Each later one is twice as long.
    pub step: f64,
    /// The most such steps, after which ν counts as out of reach.
    pub max_steps: u32,
    /// The smallest setting. If that falls short of ν, it is the answer.
    pub min: f64,
    /// Whether the machine is a classifier, for which weights of zero are no answer.
    pub needs_margin: bool,
}

/// The solution for one setting.
struct Trial {
    setting: f64,
    dual: Dual,
    plane: Hyperplane,
    /// Its ν, less the one that is sought.
    excess: f64,
}

impl NuSearch<'_> {
    /// What `smo` finds with the given parameters, or for a linear kernel on which that is slow,
    /// what the search finds.
    pub fn after(
        &self,
        smo: impl FnOnce(&Params) -> Result<Solution>,
        matrix: &KernelMatrix,
        params: &Params,
        ctx: Context,
    ) -> Result<Solution> {
        let Some(x) = matrix.linear_data() else { return smo(params) };
        let dual = (self.pose)(self.start)?;
        let Some(budget) = primal::smo_budget(x, &dual) else { return smo(params) };
        let max_steps = params.max_steps(dual.len());
        let budget = budget.saturating_mul(TYPICAL_SOLVES).min(max_steps);

        let first = smo(&Params { max_iter: Some(budget), ..params.clone() })?;
        if first.converged || first.n_iter >= max_steps {
            return Ok(first);
        }
        if self.needs_margin && has_no_weights(x, matrix, &first)? {
            return Ok(first);
        }
        match self.search(x, params.tol, ctx)? {
            Some(found) => Solution::of_plane(&found.dual, &found.plane, first.n_iter),
            None => Ok(first),
        }
    }

    /// The solution whose ν is the one sought, unless that is out of reach.
    fn search(&self, x: Data, tol: f64, ctx: Context) -> Result<Option<Trial>> {
        // Half of the tolerance is for the solves, and half for the distance between the last two.
        let tol = tol / 2.0;
        let trial = |setting: f64| self.trial(x, setting, tol, ctx);
        let mut near = trial(self.start)?;
        let is_rising = near.excess > 0.0;
        let mut step = if is_rising { self.step } else { -self.step };
        let mut steps_left = self.max_steps;
        let far = loop {
            if !is_rising && near.setting == self.min {
                return Ok(Some(near));
            }
            if steps_left == 0 || !near.plane.converged {
                return Ok(None);
            }
            let next = trial((near.setting + step).max(self.min))?;
            if (next.excess > 0.0) != is_rising {
                break next;
            }
            near = next;
            step *= 2.0;
            steps_left -= 1;
        };

        let (mut low, mut high) = if is_rising { (near, far) } else { (far, near) };
        for _ in 0..MAX_BISECTIONS {
            if high.setting - low.setting <= tol / 2.0 {
                break;
            }
            let middle = trial(low.setting.midpoint(high.setting))?;
            if middle.excess > 0.0 { low = middle } else { high = middle }
        }
        Ok(Some(interpolate(low, &high)))
    }

    fn trial(&self, x: Data, setting: f64, tol: f64, ctx: Context) -> Result<Trial> {
        let mut dual = (self.pose)(setting)?;
        let targets = memory::copy(&dual.residual)?;
        let plane = primal::solve(x, &mut dual, &targets, tol, ctx)?;
        let filled: f64 = dual.beta.iter().map(|beta| beta.abs()).sum();
        let room: f64 = dual.low.iter().zip(&dual.high).map(|(low, high)| high.max(-low)).sum();
        Ok(Trial { setting, dual, plane, excess: filled / room - self.nu })
    }
}

/// Whether Σ β x cancels to nothing in every column, so that the optimal weights are zero.
///
/// The reduced convex hulls of the classes then meet, and no C gives its ν. Each
/// column is judged on its own scale, since the kernel's is that of the largest.
fn has_no_weights(x: Data, matrix: &KernelMatrix, solution: &Solution) -> Result<bool> {
    let origin = matrix.origin();
    let mut magnitudes: Vec<f64> = memory::zeros(x.n_cols())?;
    let mut row = memory::zeros(if origin.is_empty() { 0 } else { x.n_cols() })?;
    for (&i, beta) in solution.support.iter().zip(&solution.beta) {
        let mut add = |j: usize, value: f64| magnitudes[j] += (beta * value).abs();
        if origin.is_empty() {
            typed!(x, x => x.row(i as usize).for_each(add));
        } else {
            x.read_row(i as usize, &mut row);
            (0..row.len()).for_each(|j| add(j, row[j] - origin[j]));
        }
    }
    let (columns, weights) = solution.weights.view().row(0);
    let cancels = |(&j, weight): (&u32, &f64)| weight.abs() <= MAX_NOISE * magnitudes[j as usize];
    Ok(columns.iter().zip(weights).all(cancels))
}

/// The mixture of two close solutions whose excess is zero. ν can all but jump between them.
fn interpolate(mut low: Trial, high: &Trial) -> Trial {
    let fraction = low.excess / (low.excess - high.excess);
    let mix = |(own, other): (&mut f64, &f64)| *own += fraction * (other - *own);
    low.dual.beta.iter_mut().zip(&high.dual.beta).for_each(mix);
    low.plane.weights.iter_mut().zip(&high.plane.weights).for_each(mix);
    mix((&mut low.plane.intercept, &high.plane.intercept));
    low.plane.converged &= high.plane.converged;
    low
}
