//! Newton's method on the squared hinge (Keerthi and DeCoste, 2005).
//!
//! The loss is quadratic while the *active* rows, those inside the margin, stay the same. A step
//! minimises the penalty plus that quadratic, and backtracks if the true objective disagrees.
//!
//! Where it is affordable the Hessian is held, and updated for the rows that cross the margin:
//! O(n d²) once, then O(n d + d³) a step, whatever the scales of the columns. Otherwise a step
//! comes from conjugate gradients with a diagonal preconditioner.

use super::{Binary, Solution, lasso};
use crate::error::no_overflow;
use crate::linear::design::Design;
use crate::rng::Rng;
use crate::simd::{vector, vectorized};
use crate::{Context, Matrix, Result, linalg};

/// Whether the Hessian is small, and its factorisation no dearer than a few passes over the
/// data. A factorisation does some ten multiply-adds in the time that a pass does one.
pub(super) fn holds_hessian(design: Design) -> bool {
    let (width, stored) = (design.width(), design.x.n_rows() * design.x.row_cost());
    width <= 128 || (width <= 2048 && width.pow(3) / 100 <= stored)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(simd => vector::dot(simd, a, b))
}

/// Goes on from `start`, with the L1 penalty if `sparse` and otherwise the L2.
pub(super) fn solve(
    problem: &Binary,
    sparse: bool,
    start: Solution,
    max_iter: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Solution> {
    let Solution { mut weights, mut n_iter, mut converged } = start;
    if converged {
        return Ok(Solution { weights, n_iter, converged });
    }
    let Binary { design, signs, prices, tol } = problem;
    let n = signs.len();
    let curvatures: Vec<f64> = prices.iter().map(|price| 2.0 * price).collect();
    let penalty = |weights: &[f64]| {
        if sparse { weights.iter().map(|w| w.abs()).sum() } else { 0.5 * dot(weights, weights) }
    };
    let mut hessian =
        holds_hessian(*design).then(|| Hessian::new(*design, &curvatures)).transpose()?;
    let columns = (sparse && hessian.is_none()).then(|| design.columns());
    let (mut scores, mut along) = (vec![0.0; n], vec![0.0; n]);
    if n_iter > 0 {
        design.apply(&weights, &mut scores, ctx)?;
    }
    let loss = |scores: &[f64], along: &[f64], step: f64| -> f64 {
        let rows = scores.iter().zip(along).zip(signs.iter().zip(prices));
        rows.map(|((score, along), (sign, price))| {
            price * (1.0 - sign * (score + step * along)).max(0.0).powi(2)
        })
        .sum()
    };
    let mut objective = penalty(&weights) + loss(&scores, &along, 0.0);
    while n_iter < max_iter && !converged {
        n_iter += 1;
        let is_active = |&row: &u32| {
            signs[row as usize] * scores[row as usize] < 1.0 && prices[row as usize] > 0.0
        };
        let active: Vec<u32> = (0..n as u32).filter(is_active).collect();
        let mut gradient =
            design.combine(&active, None, &|i, _| curvatures[i] * (scores[i] - signs[i]), ctx)?;
        if !sparse {
            gradient.iter_mut().zip(&weights).for_each(|(slope, weight)| *slope += weight);
        }
        if let Some(hessian) = &mut hessian {
            hessian.update(&active, ctx)?;
        }
        let direction = match (&hessian, &columns) {
            (Some(hessian), _) if sparse => {
                lasso::step(lasso::Held::new(&hessian.upper), &gradient, &weights, rng, ctx)?
            }
            (Some(hessian), _) => hessian.step(&gradient),
            (_, Some(columns)) => lasso::step(
                lasso::Columns::new(columns.view(), &active, &curvatures),
                &gradient,
                &weights,
                rng,
                ctx,
            )?,
            _ => conjugate_gradients(*design, &active, &curvatures, &gradient, ctx)?,
        };
        no_overflow("A Newton step", &direction)?;
        let moved = |step: f64| -> Vec<f64> {
            weights.iter().zip(&direction).map(|(w, d)| w + step * d).collect()
        };
        let promised = -dot(&gradient, &direction)
            + if sparse { penalty(&weights) - penalty(&moved(1.0)) } else { 0.0 };
        // The second term is what rounding hides of a sum over the rows.
        converged = promised <= (tol * tol).max(64.0 * f64::EPSILON) * objective;

        design.apply(&direction, &mut along, ctx)?;
        let tries = (0..40).map(|halvings| 0.5f64.powi(halvings));
        let mut tries =
            tries.map(|step| (step, penalty(&moved(step)) + loss(&scores, &along, step)));
        let Some((step, lower)) =
            tries.find(|&(step, value)| converged || value <= objective - 0.01 * step * promised)
        else {
            break;
        };
        (weights, objective) = (moved(step), lower);
        scores.iter_mut().zip(&along).for_each(|(score, along)| *score += step * along);
    }
    Ok(Solution { weights, n_iter, converged })
}

/// The Hessian of the loss: Σ curvature a aᵀ over the active rows.
struct Hessian<'a> {
    design: Design<'a>,
    curvatures: &'a [f64],
    upper: Matrix<f64>,
    includes: Vec<bool>,
    /// The greatest that each diagonal value has been since the sum was last made afresh.
    peaks: Vec<f64>,
}

impl<'a> Hessian<'a> {
    fn new(design: Design<'a>, curvatures: &'a [f64]) -> Result<Self> {
        let width = design.width();
        let upper = Matrix::zeros(width, width, "The Hessian", "Use fewer features.")?;
        Ok(Self {
            design,
            curvatures,
            upper,
            includes: vec![false; curvatures.len()],
            peaks: vec![0.0; width],
        })
    }

    fn update(&mut self, active: &[u32], ctx: Context) -> Result<()> {
        let entering: Vec<u32> =
            active.iter().copied().filter(|&row| !self.includes[row as usize]).collect();
        active.iter().for_each(|&row| self.includes[row as usize] = false);
        let leaving: Vec<u32> =
            (0..self.includes.len() as u32).filter(|&row| self.includes[row as usize]).collect();
        self.includes.fill(false);
        active.iter().for_each(|&row| self.includes[row as usize] = true);
        let is_cheaper = entering.len() + leaving.len() < active.len();
        if is_cheaper {
            for (rows, sign) in [(entering, 1.0), (leaving, -1.0)] {
                let change = self.design.gram(&rows, self.curvatures, ctx)?;
                self.upper
                    .values_mut()
                    .iter_mut()
                    .zip(change.values())
                    .for_each(|(sum, change)| *sum += sign * change);
            }
        }
        // Subtracting rows leaves their rounding behind, which must stay small beside what remains.
        let is_spoilt = self
            .peaks
            .iter()
            .enumerate()
            .any(|(j, peak)| 1e-8 * peak > self.upper.row(j)[j].abs() + 1.0);
        if !is_cheaper || is_spoilt {
            self.upper = self.design.gram(active, self.curvatures, ctx)?;
            self.peaks.fill(0.0);
        }
        self.peaks
            .iter_mut()
            .enumerate()
            .for_each(|(j, peak)| *peak = peak.max(self.upper.row(j)[j]));
        no_overflow("The Hessian", &self.peaks)
    }

    /// Solves (I + H) step = -gradient. Where rounding has made that indefinite, the diagonal is
    /// inflated until it is not, which still gives a way down.
    fn step(&self, gradient: &[f64]) -> Vec<f64> {
        let downhill: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let attempt = |inflation: f64| {
            let mut system = self.upper.clone();
            for j in 0..gradient.len() {
                system.row_mut(j)[j] += 1.0 + inflation * self.peaks[j];
            }
            linalg::solve_positive_definite(system, &downhill)
        };
        [0.0, 1e-15, 1e-13, 1e-10, 1e-5, 1.0].into_iter().find_map(attempt).unwrap_or(downhill)
    }
}

/// Solves (I + H) step = -gradient until the preconditioned residual has fallen thirtyfold.
fn conjugate_gradients(
    design: Design,
    active: &[u32],
    curvatures: &[f64],
    gradient: &[f64],
    ctx: Context,
) -> Result<Vec<f64>> {
    let diagonal = design.gram_diagonal(active, curvatures, ctx)?;
    // Mostly the identity, as Hsia, Chiang and Lin (2018) advise: the bare diagonal can slow sparse data.
    let precondition = |r: &[f64]| -> Vec<f64> {
        r.iter().zip(&diagonal).map(|(r, h)| r / (1.0 + 0.01 * h)).collect()
    };
    let (mut step, mut residual) =
        (vec![0.0; gradient.len()], gradient.iter().map(|slope| -slope).collect::<Vec<_>>());
    let mut direction = precondition(&residual);
    let mut size = dot(&residual, &direction);
    let goal = 1e-3 * size;
    for _ in 0..2 * gradient.len() {
        if size <= goal {
            break;
        }
        let mut image =
            design.combine(active, Some(&direction), &|i, score| curvatures[i] * score, ctx)?;
        image.iter_mut().zip(&direction).for_each(|(image, direction)| *image += direction);
        let length = size / dot(&direction, &image);
        no_overflow("A Newton step", &[length])?;
        step.iter_mut().zip(&direction).for_each(|(step, direction)| *step += length * direction);
        residual.iter_mut().zip(&image).for_each(|(residual, image)| *residual -= length * image);
        let (scaled, before) = (precondition(&residual), size);
        size = dot(&residual, &scaled);
        direction
            .iter_mut()
            .zip(scaled)
            .for_each(|(direction, scaled)| *direction = scaled + size / before * *direction);
    }
    Ok(step)
}
