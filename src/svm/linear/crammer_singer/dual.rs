//! The sequential dual method of Keerthi and others (2008): each visit solves exactly for one row's
//! k variables, in O(k d + k log k).
//!
//! A row's variables add up to zero. That of its own class is at most C, and the others at most 0.

use super::{Problem, simplex_level};
use crate::data::typed;
use crate::rng::Rng;
use crate::simd::vectorized;
use crate::svm::linear::coordinate::{Schedule, Visit};
use crate::svm::linear::{Params, Solution};
use crate::{Context, Matrix, Result, memory};

/// The weights of each class, after at most so many `passes`.
pub(super) fn solve(
    problem: Problem,
    params: &Params,
    passes: usize,
    ctx: Context,
) -> Result<Vec<Solution>> {
    let Problem { design, labels, k, costs } = problem;
    let advice = "Use multi_class='ovr'.";
    let mut alpha = Matrix::<f64>::zeros(labels.len(), k, "The table of dual variables", advice)?;
    let mut weights = Matrix::zeros(k, design.width(), "coef_", advice)?;
    let norms = design.squared_norms()?;
    let mut schedule = Schedule::new(costs, &norms)?;
    let mut slopes = vec![0.0; k];
    let mut excess = vec![0.0; k];
    let mut scratch = Vec::with_capacity(k);
    let mut rng = Rng::new(params.seed);
    let converged = schedule.run(params.tol, passes, &mut rng, ctx, |i, _, margin| {
        let own = labels[i] as usize;
        let alpha = alpha.row_mut(i);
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
            for (class, excess) in excess.iter_mut().enumerate() {
                *excess = slopes[class] / norms[i] - alpha[class];
            }
            let level = level(&excess, own, costs[i], &mut scratch);
            for class in 0..k {
                let new = (level - excess[class]).min(ceiling(class));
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

/// The t at which the variables add up to zero, if each is t - its `excess`, or else its ceiling.
/// It owes nothing to `cost` unless a variable reaches that, so a far row's tiny ones keep their digits.
fn level(excess: &[f64], own: usize, cost: f64, rivals: &mut Vec<f64>) -> f64 {
    rivals.clear();
    rivals.extend(excess[..own].iter().chain(&excess[own + 1..]));
    let at_ceiling = simplex_level(rivals, cost);
    let mut sum = excess[own];
    let mut count = 1.0;
    for &rival in rivals.iter() {
        if rival * count <= sum {
            break;
        }
        sum += rival;
        count += 1.0;
    }
    at_ceiling.max(sum / count)
}
