//! Newton's method on the squared hinge (Keerthi and DeCoste, 2005).
//!
//! The loss is quadratic while the *active* rows, those inside the margin, stay the same. A step
//! minimises the penalty plus that quadratic, and backtracks if the true objective disagrees.
//!
//! Where it is affordable the Hessian is held, and updated for the rows that cross the margin:
//! O(n d²) once, then O(n d + d³) a step, whatever the scales of the columns. Otherwise a step
//! comes from conjugate gradients with a diagonal preconditioner.

use super::{Binary, Solution};
use crate::data::Pick;
use crate::error::no_overflow;
use crate::linalg::Cholesky;
use crate::linear::design::Design;
use crate::linear::penalty::Penalty;
use crate::linear::{conjugate, lasso};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, Matrix, Result};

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
    let penalty = Penalty { l1: f64::from(sparse), l2: f64::from(!sparse), len: design.width() };
    let mut hessian =
        design.holds_hessian().then(|| Hessian::new(*design, &curvatures)).transpose()?;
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
    let mut objective = penalty.value(&weights) + loss(&scores, &along, 0.0);
    while n_iter < max_iter && !converged {
        n_iter += 1;
        let is_active = |&row: &u32| {
            signs[row as usize] * scores[row as usize] < 1.0 && prices[row as usize] > 0.0
        };
        let active: Vec<u32> = (0..n as u32).filter(is_active).collect();
        let slopes = |rows: &Pick, out: &mut [f64]| {
            for (out, i) in out.iter_mut().zip(rows.iter()) {
                *out = curvatures[i] * (scores[i] - signs[i]);
            }
        };
        let mut gradient = design.combine(&Pick::List(&active), 1, None, &slopes, ctx)?;
        penalty.add_slope(&weights, &mut gradient);
        if let Some(hessian) = &mut hessian {
            hessian.update(&active, ctx)?;
        }
        let direction = match (&hessian, &columns) {
            (Some(hessian), _) if sparse => lasso::step(
                lasso::Held::new(&hessian.upper),
                &gradient,
                &weights,
                penalty,
                rng,
                ctx,
            )?,
            (Some(hessian), _) => hessian.step(&gradient),
            (_, Some(columns)) => lasso::step(
                lasso::Columns::new(columns.view(), &active, &curvatures),
                &gradient,
                &weights,
                penalty,
                rng,
                ctx,
            )?,
            _ => conjugate_gradients(*design, &active, &curvatures, &gradient, ctx)?,
        };
        no_overflow("A Newton step", &direction)?;
        let moved = |step: f64| -> Vec<f64> {
            weights.iter().zip(&direction).map(|(w, d)| w + step * d).collect()
        };
        let promised = -inner(&gradient, &direction) + penalty.rough_value(&weights)
            - penalty.rough_value(&moved(1.0));
        // The second term is what rounding hides of a sum over the rows.
        converged = promised <= (tol * tol).max(64.0 * f64::EPSILON) * objective;

        design.apply(&direction, &mut along, ctx)?;
        let tries = (0..40).map(|halvings| 0.5f64.powi(halvings));
        let mut tries =
            tries.map(|step| (step, penalty.value(&moved(step)) + loss(&scores, &along, step)));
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

    fn sum(&self, rows: &[u32], ctx: Context) -> Result<Matrix<f64>> {
        self.design.gram(&Pick::List(rows), None, &|i| self.curvatures[i], ctx)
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
                let change = self.sum(&rows, ctx)?;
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
            self.upper = self.sum(active, ctx)?;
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
        let mut downhill: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let attempt = |inflation: f64| {
            let mut system = self.upper.clone();
            for j in 0..gradient.len() {
                system.row_mut(j)[j] += 1.0 + inflation * self.peaks[j];
            }
            Cholesky::new(system)
        };
        if let Some(factor) = [0.0, 1e-15, 1e-13, 1e-10, 1e-5, 1.0].into_iter().find_map(attempt) {
            factor.solve(&mut downhill);
        }
        downhill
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
    let active = Pick::List(active);
    let diagonal =
        design.moments(&active, 1, &|i, _| curvatures[i], ctx)?.split_off(design.width());
    // Mostly the identity, as Hsia, Chiang and Lin (2018) advise: the bare diagonal can slow sparse data.
    let precondition =
        |r: &[f64]| Ok(r.iter().zip(&diagonal).map(|(r, h)| r / (1.0 + 0.01 * h)).collect());
    let weigh = |rows: &Pick, scores: &mut [f64]| {
        scores.iter_mut().zip(rows.iter()).for_each(|(score, i)| *score *= curvatures[i]);
    };
    let product = |direction: &[f64]| {
        let mut image = design.combine(&active, 1, Some(direction), &weigh, ctx)?;
        add_scaled(&mut image, 1.0, direction);
        Ok(image)
    };
    let (downhill, mut goal) = (gradient.iter().map(|slope| -slope).collect(), None);
    conjugate::solve(downhill, product, precondition, |now| {
        now.size <= *goal.get_or_insert(1e-3 * now.size) || now.steps == 2 * gradient.len()
    })
}
