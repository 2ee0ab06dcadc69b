//! The sequential dual method of Keerthi and others (2008). Each visit solves exactly for one row's
//! k dual variables, in O(k d + k log k).
//!
//! A row's variables add up to zero. That of its own class is at most C, and the others at most 0.

use super::problem::MulticlassProblem;
use super::shrinking::{Schedule, Verdict, Visit};
use super::simplex::{mean_with_larger, simplex_threshold};
use crate::data::{Row, typed};
use crate::linalg::design::Design;
use crate::rng::Rng;
use crate::simd::{Simd, vectorized};
use crate::svm::linear::model::Solution;
use crate::svm::linear::params::Params;
use crate::{Context, Float, Matrix, Result, memory};

/// The weights of each class, after at most `max_passes`.
pub(super) fn solve(
    problem: MulticlassProblem,
    params: &Params,
    max_passes: usize,
    ctx: Context,
) -> Result<Vec<Solution>> {
    let MulticlassProblem { design, labels, n_classes, costs } = problem;
    let advice = "Use multi_class='ovr'.";
    let mut state = DualState {
        problem,
        alphas: Matrix::zeros(labels.len(), n_classes, "The table of dual variables", advice)?,
        weights: Matrix::zeros(n_classes, design.width(), "coef_", advice)?,
        squared_norms: design.squared_row_norms()?,
        gradient: vec![0.0; n_classes],
        offsets: vec![0.0; n_classes],
        scratch: Vec::with_capacity(n_classes),
    };
    let mut schedule = Schedule::new(costs, &state.squared_norms)?;
    let rng = &mut Rng::new(params.seed);
    let converged = schedule.run(params.tol, max_passes, rng, ctx, |visit| state.visit(visit))?;

    let solution = |weights| Solution { weights, n_iter: schedule.n_passes(), converged };
    state.weights.view().rows().map(|row| memory::copy(row).map(solution)).collect()
}

struct DualState<'a> {
    problem: MulticlassProblem<'a>,
    /// A row of dual variables for each sample.
    alphas: Matrix<f64>,
    /// A row for each class: the sum of the samples times their variables of that class.
    weights: Matrix<f64>,
    squared_norms: Vec<f64>,
    /// The gradient of the dual in the variables of the row being visited.
    gradient: Vec<f64>,
    /// Each of those variables, were it unbounded, would be a common threshold less its offset.
    offsets: Vec<f64>,
    scratch: Vec<f64>,
}

impl DualState<'_> {
    fn visit(&mut self, Visit { row: i, shrink_threshold }: Visit) -> Verdict {
        let MulticlassProblem { design, labels, n_classes, costs } = self.problem;
        let Self { weights, gradient, offsets, .. } = self;
        let own = labels[i] as usize;
        let alphas = self.alphas.row_mut(i);
        let squared_norm = self.squared_norms[i];
        let upper_bound = |class: usize| if class == own { costs[i] } else { 0.0 };
        typed!(design.x, x => {
            vectorized!(simd => row_gradient(simd, &design, x.row(i), own, weights, gradient))
        });

        // At the optimum, every variable below its bound has the largest derivative.
        let below_bound = (0..n_classes).filter(|&class| alphas[class] < upper_bound(class));
        let min = below_bound.clone().map(|class| gradient[class]).fold(f64::INFINITY, f64::min);
        let n_contenders =
            gradient.iter().filter(|&&value| value >= min - shrink_threshold).count();
        if squared_norm == 0.0 || (n_contenders == 1 && below_bound.count() == 1) {
            return Verdict::Shrink;
        }

        let violation = gradient.iter().fold(min, |max, &value| value.max(max)) - min;
        if violation > 0.0 {
            for (class, offset) in offsets.iter_mut().enumerate() {
                *offset = gradient[class] / squared_norm - alphas[class];
            }
            let threshold = zero_sum_threshold(offsets, own, costs[i], &mut self.scratch);
            for class in 0..n_classes {
                let alpha = (threshold - offsets[class]).min(upper_bound(class));
                let change = alpha - std::mem::replace(&mut alphas[class], alpha);
                if change != 0.0 {
                    typed!(design.x, x => design.add_scaled_row(x.row(i), change, weights.row_mut(class)));
                }
            }
        }
        Verdict::Violation(violation)
    }
}

/// Writes each class's score of a `row`, plus the margin of 1 unless it is the row's `own`.
#[inline(always)]
fn row_gradient<S: Simd, T: Float>(
    simd: S,
    design: &Design,
    row: Row<T>,
    own: usize,
    weights: &Matrix<f64>,
    gradient: &mut [f64],
) {
    for (class, out) in gradient.iter_mut().enumerate() {
        *out = design.row_dot(simd, row, weights.row(class)) + f64::from(class != own);
    }
}

/// The t at which a row's variables add up to zero, if each is t less its offset, or else its
/// bound. It does not depend on the `cost` unless a variable reaches that, so an outlier's tiny
/// variables keep their digits.
fn zero_sum_threshold(offsets: &[f64], own: usize, cost: f64, others: &mut Vec<f64>) -> f64 {
    others.clear();
    others.extend(offsets[..own].iter().chain(&offsets[own + 1..]));
    let if_own_is_bounded = simplex_threshold(others, cost);
    let if_own_is_free = mean_with_larger(offsets[own], others);
    if_own_is_bounded.max(if_own_is_free)
}
