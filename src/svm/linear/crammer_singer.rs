//! The multiclass machine of Crammer and Singer (2001), by the sequential dual method of Keerthi
//! and others (2008): each visit solves exactly for one row's k variables, in O(k d + k log k).
//!
//! A row's variables add up to zero. That of its own class is at most C, and the others at most 0.

use super::coordinate::{Schedule, Visit};
use super::{Params, Solution};
use crate::data::typed;
use crate::linear::design::Design;
use crate::rng::Rng;
use crate::simd::vectorized;
use crate::{Context, Matrix, Result, memory};

/// The weights of each of `k` classes.
pub(super) fn solve(
    design: Design,
    labels: &[u32],
    k: usize,
    costs: &[f64],
    params: &Params,
    ctx: Context,
) -> Result<Vec<Solution>> {
    let advice = "Use multi_class='ovr'.";
    let mut alpha = Matrix::<f64>::zeros(labels.len(), k, "The table of dual variables", advice)?;
    let mut weights = Matrix::zeros(k, design.width(), "coef_", advice)?;
    let norms = design.squared_norms()?;
    let mut schedule = Schedule::new(costs, &norms)?;
    let (mut slopes, mut excess) = (vec![0.0; k], vec![0.0; k]);
    let mut rng = Rng::new(params.seed);
    let converged = schedule.run(params.tol, params.max_iter, &mut rng, ctx, |i, _, margin| {
        let (own, alpha) = (labels[i] as usize, alpha.row_mut(i));
        let ceiling = |class: usize| if class == own { costs[i] } else { 0.0 };
        typed!(design.x, rows => vectorized!(simd => for (class, slope) in slopes.iter_mut().enumerate() {
            *slope = design.dot(simd, rows.row(i), weights.row(class)) + f64::from(class != own);
        }));
        // At the optimum, every variable below its ceiling has the greatest slope.
        let below = (0..k).filter(|&class| alpha[class] < ceiling(class));
        let least = below.clone().map(|class| slopes[class]).fold(f64::INFINITY, f64::min);
        let rivals = slopes.iter().filter(|&&slope| slope >= least - margin).count();
        if norms[i] == 0.0 || (rivals == 1 && below.count() == 1) {
            return Visit::Settled;
        }
        let violation = slopes.iter().fold(least, |most, &slope| slope.max(most)) - least;
        if violation > 0.0 {
            // Each variable's distance below its ceiling is the projection on a simplex of size C.
            let unconstrained = |class: usize| ceiling(class) - alpha[class] + slopes[class] / norms[i];
            excess.iter_mut().enumerate().for_each(|(class, out)| *out = unconstrained(class));
            let level = simplex_level(&mut excess, costs[i]);
            for class in 0..k {
                let room = ceiling(class) - alpha[class] + slopes[class] / norms[i] - level;
                let new = ceiling(class) - room.max(0.0);
                let change = new - std::mem::replace(&mut alpha[class], new);
                if change != 0.0 {
                    typed!(design.x, rows => design.add(rows.row(i), change, weights.row_mut(class)));
                }
            }
        }
        Visit::Violation(violation)
    })?;
    let solution = |weights| Solution { weights, n_iter: schedule.passes(), converged };
    weights.view().rows().map(|row| memory::copy(row).map(solution)).collect()
}

/// The t for which Σ max(0, value - t) = `total`.
fn simplex_level(values: &mut [f64], total: f64) -> f64 {
    values.sort_unstable_by(|a, b| b.total_cmp(a));
    let (mut sum, mut count) = (values[0] - total, 1.0);
    for &value in values[1..].iter() {
        if value * count <= sum {
            break;
        }
        (sum, count) = (sum + value, count + 1.0);
    }
    sum / count
}
