//! The Newton step.
//!
//! Under a smooth penalty it comes from conjugate gradients on the exact Hessian, at one pass over
//! the data for each product. The preconditioner is each class's own block of the Hessian, from a
//! sample of the rows; where those are too large, it is the diagonal. Under an L1 penalty the step
//! comes from coordinate descent.

use super::Loss;
use crate::error::no_overflow;
use crate::linalg::Cholesky;
use crate::linear::conjugate::{self, Diagonal, Progress};
use crate::linear::lasso;
use crate::linear::penalty::Penalty;
use crate::rng::Rng;
use crate::softmax::centre;
use crate::{Context, Error, Matrix, Result};

/// The most values in the blocks of a preconditioner.
const BLOCK_VALUES: usize = 1 << 25;

/// Up to this many columns, blocks cost no more than a few passes over the data.
const CHEAP_WIDTH: usize = 128;

/// The most weights for which coordinate descent is given the whole Hessian.
const HELD_WEIGHTS: usize = 1024;

enum Preconditioner {
    Blocks(Vec<Cholesky>),
    Diagonal(Diagonal),
}

impl Preconditioner {
    /// With `is_rough`, from a sample of the rows.
    fn diagonal(loss: &impl Loss, penalty: Penalty, is_rough: bool) -> Result<Self> {
        let k = loss.k();
        let mut diagonal =
            Diagonal::new(loss.moments(is_rough)?, k, penalty.len < k * loss.width());
        // Mostly the identity, as Hsia, Chiang and Lin (2018) advise: the bare diagonal can slow sparse data.
        for (place, curvature) in diagonal.curvatures.iter_mut().enumerate() {
            *curvature = penalty.on(place).1 + 0.01 * *curvature;
        }
        Ok(Self::Diagonal(diagonal))
    }

    fn blocks(loss: &impl Loss, penalty: Penalty, ctx: Context) -> Result<Self> {
        let (k, width) = (loss.k(), loss.width());
        // A factorisation has one thread, so large blocks are made side by side.
        let is_abreast = width > CHEAP_WIDTH && k >= ctx.threads();
        let (outer, inner) = if is_abreast { (ctx, ctx.serial()) } else { (ctx.serial(), ctx) };
        let blocks = outer.map(0..k, |class| {
            let block = loss.block((class, class), penalty.l2 > 0.0, inner)?;
            no_overflow("The Hessian", block.values())?;
            // Collinear columns make it singular, and rounding then makes it indefinite.
            let attempt = |inflation: f64| {
                let mut block = block.clone();
                for j in 0..width {
                    let value =
                        block.row(j)[j] * (1.0 + inflation * loss.epsilon()) + penalty.on(j * k).1;
                    block.row_mut(j)[j] = if value.is_normal() { value } else { 1.0 };
                }
                Cholesky::new(block)
            };
            let factor = [64.0, 1e4, 1e8, 1e16].into_iter().find_map(attempt);
            factor.ok_or(Error::Overflow { what: "The Hessian" })
        });
        blocks.map(Self::Blocks)
    }

    fn solve(&self, residual: &[f64], k: usize, ctx: Context) -> Result<Vec<f64>> {
        let mut solution = match self {
            Self::Diagonal(diagonal) => diagonal.solve(residual),
            Self::Blocks(blocks) => {
                let work = residual.len().pow(2) / k;
                let parts =
                    ctx.for_work(work).map(blocks.iter().enumerate(), |(class, block)| {
                        let mut part: Vec<f64> =
                            residual[class..].iter().step_by(k).copied().collect();
                        block.solve(&mut part);
                        Ok(part)
                    })?;
                Matrix::from_fn(residual.len() / k, k, |j, class| parts[class][j]).into_values()
            }
        };
        if k > 1 {
            centre(&mut solution, k);
        }
        Ok(solution)
    }
}

/// Steps under a smooth penalty, with a preconditioner that is kept while it serves.
pub(super) struct Smooth {
    penalty: Penalty,
    /// With the objective at which it was made.
    preconditioner: Option<(f64, Preconditioner)>,
    /// Whether the diagonal has served so far.
    is_easy: bool,
    /// The products since blocks were last made.
    spent: f64,
}

impl Smooth {
    /// The fall in the objective that makes a preconditioner stale. On Fashion-MNIST, anything from
    /// 0.05 to 0.3 did about as well.
    const STALE: f64 = 0.2;

    /// The products in which an easy problem gains each factor of ten.
    const EASY_PRODUCTS: f64 = 4.0;

    pub fn new(penalty: Penalty) -> Self {
        Self { penalty, preconditioner: None, is_easy: true, spent: 0.0 }
    }

    /// On a tail, the Hessian changes though the objective does not.
    pub fn step(
        &mut self,
        loss: &impl Loss,
        gradient: &[f64],
        objective: f64,
        remaining: f64,
        is_on_tail: bool,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let (k, width) = (loss.k(), loss.width());
        let is_rough = self.is_easy && width > CHEAP_WIDTH && self.penalty.l2 > 0.0;
        // Dear blocks are made only once as much has gone on products, which bounds what they can lose.
        // With no penalty they would have to be made again at every step of a tail.
        let affords_blocks = !is_rough
            && k * width * width <= BLOCK_VALUES
            && (loss.holds_hessian()
                || (self.penalty.l2 > 0.0 && self.spent >= loss.hessian_price()));
        let is_fresh = |then: f64| then - objective < Self::STALE * objective && !is_on_tail;
        let fresh = match self.preconditioner.take() {
            Some(kept @ (then, Preconditioner::Blocks(_))) if is_fresh(then) || !affords_blocks => {
                kept
            }
            _ if affords_blocks => {
                self.spent = 0.0;
                (objective, Preconditioner::blocks(loss, self.penalty, ctx)?)
            }
            Some(kept @ (then, _)) if is_fresh(then) => kept,
            _ => (objective, Preconditioner::diagonal(loss, self.penalty, is_rough)?),
        };
        let slack = remaining.sqrt().clamp(1e-4, 0.1);
        let (step, products) = smooth_step(loss, &fresh.1, gradient, self.penalty, slack, ctx)?;
        self.spent += products as f64;
        if self.is_easy && products as f64 > -Self::EASY_PRODUCTS * slack.log10() {
            self.is_easy = false;
        } else {
            self.preconditioner = Some(fresh);
        }
        Ok(step)
    }
}

/// Solves (H + l2) step = -gradient, until about the share `slack` of its gain is left.
/// Also returns the products that it took.
fn smooth_step(
    loss: &impl Loss,
    preconditioner: &Preconditioner,
    gradient: &[f64],
    penalty: Penalty,
    slack: f64,
    ctx: Context,
) -> Result<(Vec<f64>, usize)> {
    let k = loss.k();
    let product = |direction: &[f64]| {
        let mut image = loss.product(direction)?;
        penalty.add_slope(direction, &mut image);
        Ok(image)
    };
    // The size tells what is left only as well as the preconditioner knows the Hessian, so the gains
    // must have tailed off as well (Nash and Sofer, 1990).
    let mut steps = 0;
    let is_done = |now: &Progress| {
        steps = now.steps;
        let has_slowed = now.steps as f64 * now.last_gain <= 0.5 * now.gain;
        now.size <= slack * now.gain * if has_slowed { 1.0 } else { 1e-3 }
            || now.steps >= (2 * gradient.len() + 10).min(2000)
    };
    let mut downhill: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
    if k > 1 {
        centre(&mut downhill, k);
    }
    let step = conjugate::solve(
        downhill,
        product,
        |residual| preconditioner.solve(residual, k, ctx),
        is_done,
    )?;
    Ok((step, steps))
}

/// The upper triangle of the Hessian, in the order of the weights.
pub(crate) fn full_hessian(loss: &impl Loss, ctx: Context) -> Result<Matrix<f64>> {
    let (k, width) = (loss.k(), loss.width());
    let mut full =
        Matrix::zeros(k * width, k * width, "The Hessian", "Use fewer features or classes.")?;
    for (a, b) in (0..k).flat_map(|a| (a..k).map(move |b| (a, b))) {
        let (block, sign) = (loss.block((a, b), false, ctx)?, if a == b { 1.0 } else { -1.0 });
        for (i, j) in (0..width).flat_map(|i| (i..width).map(move |j| (i, j))) {
            for (one, other) in [(i * k + a, j * k + b), (i * k + b, j * k + a)] {
                full.row_mut(one.min(other))[one.max(other)] = sign * block.row(i)[j];
            }
        }
    }
    no_overflow("The Hessian", full.values()).map(|()| full)
}

pub(super) fn proximal_step(
    loss: &mut impl Loss,
    gradient: &[f64],
    weights: &[f64],
    penalty: Penalty,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Vec<f64>> {
    let is_small = loss.holds_hessian() && weights.len() <= HELD_WEIGHTS;
    if !is_small && let Some(columns) = loss.by_columns() {
        return lasso::step(columns, gradient, weights, penalty, rng, ctx);
    }
    lasso::step(lasso::Held::new(&full_hessian(loss, ctx)?), gradient, weights, penalty, rng, ctx)
}
