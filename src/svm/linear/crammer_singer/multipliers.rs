//! The method of multipliers for Crammer and Singer's machine. As for the
//! [hinge](crate::svm::linear::multipliers), it minimises a smoothed loss, shifts each residual by
//! its dual variable, narrows the band, and repeats.

use super::newton::SmoothedMulticlassLoss;
use super::problem::MulticlassProblem;
use super::simplex::project;
use crate::optim::penalty::soft_threshold;
use crate::svm::linear::model::Solution;
use crate::svm::linear::multipliers::NARROWING;
use crate::{Context, Result, memory};

/// Runs until no optimality condition is violated by more than `tol`, or for `max_iter` Newton
/// steps. Returns the weights of each class.
pub(super) fn solve(
    problem: MulticlassProblem,
    tol: f64,
    max_iter: usize,
    ctx: Context,
) -> Result<Vec<Solution>> {
    let mut loss = SmoothedMulticlassLoss::new(problem, ctx)?;
    let mut shifts = memory::zeros(loss.residuals.len())?;
    let mut weights = memory::zeros(problem.n_weights())?;
    let mut n_iter = 0;
    let mut converged = false;
    while !converged {
        let report = loss.minimize(&mut weights, max_iter - n_iter)?;
        n_iter += report.n_iter;
        if !report.converged {
            break;
        }
        converged = update_multipliers(&mut loss, &mut shifts) <= tol
            && correct_drift(&mut loss, &weights, &shifts) <= tol;
    }

    let solution = |class: usize| {
        let weights = weights[class..].iter().step_by(problem.n_classes).copied().collect();
        Solution { weights, n_iter, converged }
    };
    Ok((0..problem.n_classes).map(solution).collect())
}

/// Narrows the band, and replaces the `shifts` in the residuals with those that the present dual
/// variables give. Returns the largest violation of an optimality condition.
fn update_multipliers(loss: &mut SmoothedMulticlassLoss, shifts: &mut [f64]) -> f64 {
    let k = loss.problem.n_classes;
    let band = loss.band;
    let mut fractions = vec![0.0; k];
    let mut violation = 0f64;
    for i in loss.problem.weighted_rows() {
        let residuals = &mut loss.residuals[i * k..][..k];
        let shifts = &mut shifts[i * k..][..k];
        project(residuals, band, &mut fractions);
        for ((residual, shift), fraction) in residuals.iter_mut().zip(shifts).zip(&fractions) {
            violation = violation.max((band * fraction - *shift).abs());
            let old_shift = std::mem::replace(shift, NARROWING * band * fraction);
            *residual += *shift - old_shift;
        }
    }
    loss.band *= NARROWING;
    violation
}

/// Brings the residuals to within rounding of those that the `weights` give, and returns the
/// largest correction.
fn correct_drift(loss: &mut SmoothedMulticlassLoss, weights: &[f64], shifts: &[f64]) -> f64 {
    let MulticlassProblem { design, labels, n_classes: k, .. } = loss.problem;
    let mut max_drift = 0f64;
    for i in loss.problem.weighted_rows() {
        let score_of = |class: usize| design.score_with_error(i, |j| weights[j * k + class]);
        let own = labels[i] as usize;
        let (own_score, own_error) = score_of(own);
        for class in (0..k).filter(|&class| class != own) {
            let (score, error) = score_of(class);
            let fresh = 1.0 + (score - own_score) + shifts[i * k + class];
            let residual = &mut loss.residuals[i * k + class];

            let drift = soft_threshold(fresh - *residual, own_error + error);
            *residual += drift;
            max_drift = max_drift.max(drift.abs());
        }
    }
    max_drift
}
