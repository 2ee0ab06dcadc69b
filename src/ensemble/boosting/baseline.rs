//! The base scores: the constant that minimises the loss, from which boosting starts.

use super::loss::{CustomLoss, Loss, POISSON_DOMAIN};
use super::quantile::{Definition, quantile, weighted_values};
use crate::data::Weights;
use crate::simd::vector::l2_norm;
use crate::{Error, MatrixView, Result, memory};

/// The most evaluations of a custom loss in the search for its best constant.
const MAX_EVALUATIONS: usize = 100;

/// That search stops when the summed gradients are this fraction of their summed magnitudes.
const GRADIENT_TOLERANCE: f64 = 1e-9;

pub(super) fn base_scores(loss: Loss, y: &[f64], weights: Weights) -> Result<Vec<f64>> {
    let rows = (0..y.len()).filter(|&row| weights.get(row) > 0.0);
    let targets = rows.map(|row| (y[row], weights.get(row)));
    let mean = || {
        let total = weights.total(y.len());
        let mean_from = |origin: f64| -> f64 {
            targets.clone().map(|(y, weight)| weight / total * (y - origin)).sum()
        };
        // The second pass adds what the first lost to rounding, which an offset makes large.
        let rough = mean_from(0.0);
        rough + mean_from(rough)
    };
    let quantile_at = |level: f64| -> Result<f64> {
        let mut targets = weighted_values(y.len(), weights, |row| y[row])?;
        Ok(quantile(&mut targets, level, Definition::Interpolated))
    };
    let log_odds = |p: f64| bounded_ln(p) - bounded_ln(1.0 - p);

    Ok(vec![match loss {
        Loss::SquaredError => mean(),
        Loss::AbsoluteError | Loss::Huber(_) => quantile_at(0.5)?,
        Loss::Quantile(level) => quantile_at(level)?,
        Loss::Poisson if mean() <= 0.0 => Err(Error::Input(POISSON_DOMAIN.into()))?,
        Loss::Poisson | Loss::Gamma => mean().ln(),
        Loss::LogLoss { n_classes: 2 } => log_odds(mean()),
        Loss::Exponential => 0.5 * log_odds(mean()),
        Loss::LogLoss { n_classes } => return centered_log_priors(targets, n_classes),
        Loss::Custom(custom) => return minimize_constant(custom, y, weights),
    }])
}

/// The logarithm of a probability, kept finite for a class that has no weight.
fn bounded_ln(probability: f64) -> f64 {
    probability.max(f64::EPSILON).ln()
}

fn centered_log_priors(
    targets: impl Iterator<Item = (f64, f64)>,
    n_classes: usize,
) -> Result<Vec<f64>> {
    let mut scores: Vec<f64> = memory::zeros(n_classes)?;
    for (label, weight) in targets {
        scores[label as usize] += weight;
    }
    let total: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score = bounded_ln(*score / total));
    let center = scores.iter().sum::<f64>() / n_classes as f64;
    scores.iter_mut().for_each(|score| *score -= center);
    Ok(scores)
}

/// The summed derivatives of a custom loss at constant scores.
struct ConstantFit {
    scores: Vec<f64>,
    gradients: Vec<f64>,
    hessians: Vec<f64>,
    abs_gradient: f64,
}

/// Finds where the summed gradients vanish, by Newton's method with a step length that adapts.
///
/// The loss's own values are not known, and its Hessians may be a stand-in, such as 1 for the
/// absolute error. So the length doubles while a step falls short of the minimum by far, and halves
/// when a step overshoots it.
fn minimize_constant(loss: CustomLoss, y: &[f64], weights: Weights) -> Result<Vec<f64>> {
    let mut current = evaluate_constant(loss, y, weights, memory::zeros(loss.n_scores)?)?;
    let mut length = 1.0;

    for _ in 1..MAX_EVALUATIONS {
        let gradient_norm = l2_norm(&current.gradients);
        let derivatives = current.gradients.iter().zip(&current.hessians);
        let step = Vec::from_iter(derivatives.map(|(g, &h)| if h > 0.0 { -g / h } else { -g }));
        let moved = current.scores.iter().zip(&step).map(|(score, step)| score + length * step);
        let moved = Vec::from_iter(moved);
        let is_done = gradient_norm <= GRADIENT_TOLERANCE * current.abs_gradient;
        if is_done || moved == current.scores || !moved.iter().all(|score| score.is_finite()) {
            break;
        }

        let trial = evaluate_constant(loss, y, weights, moved)?;
        let along_step = |fit: &ConstantFit| -> f64 {
            fit.gradients.iter().zip(&step).map(|(gradient, step)| gradient * step).sum()
        };
        // The fraction of the slope that is left: negative past the minimum, and NaN on overflow.
        let left = along_step(&trial) / along_step(&current);
        if left > -0.5 {
            length *= if left > 0.5 { 2.0 } else { 1.0 };
            current = trial;
        } else {
            length /= 2.0;
        }
    }
    Ok(current.scores)
}

fn evaluate_constant(
    loss: CustomLoss,
    y: &[f64],
    weights: Weights,
    scores: Vec<f64>,
) -> Result<ConstantFit> {
    let repeated = scores.iter().flat_map(|&score| std::iter::repeat_n(score, y.len()));
    let repeated = memory::collect(repeated)?;
    let found = loss.evaluate(y, MatrixView::new(&repeated, scores.len(), y.len())?)?;

    let sums = |values: &[f64], f: fn(f64) -> f64| {
        let rows = (0..y.len()).filter(|&row| weights.get(row) > 0.0);
        let sum = |own: &[f64]| rows.clone().map(|row| weights.get(row) * f(own[row])).sum();
        Vec::<f64>::from_iter(values.chunks(y.len()).map(sum))
    };
    Ok(ConstantFit {
        scores,
        gradients: sums(&found.gradients, |value| value),
        hessians: sums(&found.hessians, |value| value),
        abs_gradient: sums(&found.gradients, f64::abs).iter().sum(),
    })
}
