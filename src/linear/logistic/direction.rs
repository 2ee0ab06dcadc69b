//! The Newton step.
//!
//! Under a smooth penalty it comes from conjugate gradients on the exact Hessian, at one pass over
//! the data for each product. The preconditioner is each class's own block of the Hessian, from a
//! sample of the rows; where those are too large, it is the diagonal. Under an L1 penalty the step
//! comes from coordinate descent.
//!
//! A far row makes those preconditioners take every direction near its own for stiff. Newton's
//! method then asks for the whole Hessian, or where that is too large, for a robust diagonal.
//!
//! Where nearly dependent columns leave the Hessian's Cholesky factor with no digits, a [`Basis`]
//! takes its place.

use super::Loss;
use super::basis::{Basis, hides_directions};
use crate::error::no_overflow;
use crate::linalg::Cholesky;
use crate::optim::conjugate_gradient::{self, Diagonal, Progress};
use crate::optim::penalty::Penalty;
use crate::optim::softmax::centre;
use crate::optim::stationarity::RobustDiagonal;
use crate::optim::{active_set, coordinate_descent};
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, Error, Matrix, Result, memory};

/// The most values in the blocks of a preconditioner.
const BLOCK_VALUES: usize = 1 << 25;

/// Up to this many columns, blocks cost no more than a few passes over the data.
const CHEAP_WIDTH: usize = 128;

/// The most weights for which the whole Hessian of several scores is formed.
const HELD_WEIGHTS: usize = 1024;

/// The fraction of the objective below which the residual of conjugate gradients is rounding.
const ROUNDING: f64 = 1e-17;

/// A Cholesky pivot below this fraction of its diagonal element may owe much to rounding.
const SMALL_PIVOT: f64 = 1e-10;

enum Preconditioner {
    Whole(Cholesky),
    Basis(Basis),
    Blocks(Vec<Cholesky>),
    Diagonal(Diagonal),
}

impl Preconditioner {
    /// With `is_rough`, from a sample of the rows.
    fn diagonal(loss: &impl Loss, penalty: Penalty, is_rough: bool) -> Result<Self> {
        let k = loss.k();
        let moments = loss.moments(is_rough)?;
        Ok(Self::damped(Diagonal::new(moments, k, penalty.len < k * loss.width()), penalty))
    }

    fn robust(loss: &impl Loss, penalty: Penalty, objective: f64) -> Result<Self> {
        let k = loss.k();
        let RobustDiagonal(curvatures) =
            RobustDiagonal::new(&loss.absolute_moments(None)?, objective)?;
        let mut moments = memory::zeros(2 * k * loss.width())?;
        for (out, curvature) in moments[k * loss.width()..].chunks_exact_mut(k).zip(curvatures) {
            out.fill(curvature);
        }
        Ok(Self::damped(Diagonal::new(moments, k, false), penalty))
    }

    fn damped(mut diagonal: Diagonal, penalty: Penalty) -> Self {
        // Mostly the identity, as Hsia, Chiang and Lin (2018) advise: the bare diagonal can slow sparse data.
        for (place, curvature) in diagonal.curvatures.iter_mut().enumerate() {
            *curvature = penalty.on(place).1 + 0.01 * *curvature;
        }
        Self::Diagonal(diagonal)
    }

    fn affords_whole(loss: &impl Loss) -> bool {
        loss.holds_hessian() && (loss.k() == 1 || loss.k() * loss.width() <= HELD_WEIGHTS)
    }

    fn whole(loss: &impl Loss, penalty: Penalty, ctx: Context) -> Result<Self> {
        let hessian = full_hessian(loss, ctx)?;
        let factor = factorise(&hessian, |j| penalty.on(j).1, loss.epsilon())?;
        if has_small_pivot(&factor) && hides_directions(loss, penalty, &hessian, &factor)? {
            return Basis::new(loss, penalty, &hessian).map(Self::Basis);
        }
        Ok(Self::Whole(factor))
    }

    fn blocks(loss: &impl Loss, penalty: Penalty, ctx: Context) -> Result<Self> {
        let k = loss.k();
        let width = loss.width();
        // A factorisation has one thread, so large blocks are made side by side.
        let is_abreast = width > CHEAP_WIDTH && k >= ctx.threads();
        let (outer, inner) = if is_abreast { (ctx, ctx.serial()) } else { (ctx.serial(), ctx) };
        let blocks = outer.map(0..k, |class| {
            let block = loss.block((class, class), penalty.l2 > 0.0, inner)?;
            factorise(&block, |j| penalty.on(j * k).1, loss.epsilon())
        });
        blocks.map(Self::Blocks)
    }

    fn solve(&self, residual: &[f64], k: usize, ctx: Context) -> Result<Vec<f64>> {
        let mut solution = match self {
            Self::Whole(factor) => {
                let mut solution = residual.to_vec();
                factor.solve(&mut solution);
                return Ok(solution);
            }
            Self::Basis(basis) => return Ok(basis.solve(residual)),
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

/// The Cholesky factor of a Hessian plus the `ridge` on each weight. Collinear columns make it
/// singular, and rounding then makes it indefinite, so its diagonal is inflated as far as need be.
fn factorise(upper: &Matrix<f64>, ridge: impl Fn(usize) -> f64, epsilon: f64) -> Result<Cholesky> {
    no_overflow("The Hessian", upper.values())?;
    let side = upper.n_rows();
    for inflation in [64.0, 1e4, 1e8, 1e16] {
        let mut system = Matrix::new(memory::copy(upper.values())?, side, side)?;
        for j in 0..side {
            let value = upper.row(j)[j] * (1.0 + inflation * epsilon) + ridge(j);
            system.row_mut(j)[j] = if value.is_normal() { value } else { 1.0 };
        }
        if let Some(factor) = Cholesky::new(system) {
            return Ok(factor);
        }
    }
    Err(Error::Overflow { what: "The Hessian" })
}

fn has_small_pivot(cholesky: &Cholesky) -> bool {
    let mut diagonal = vec![0.0; cholesky.factor().n_rows()];
    cholesky.factor().rows().enumerate().any(|(j, row)| {
        diagonal.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
        row[j] * row[j] < SMALL_PIVOT * diagonal[j]
    })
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
    is_exact: bool,
    is_robust: bool,
    /// Whether small pivots have been looked into.
    is_probed: bool,
}

impl Smooth {
    /// The fall in the objective that makes a preconditioner stale. On Fashion-MNIST, anything from
    /// 0.05 to 0.3 did about as well.
    const STALE: f64 = 0.2;

    /// The products in which an easy problem gains each factor of ten.
    const EASY_PRODUCTS: f64 = 4.0;

    pub fn new(penalty: Penalty) -> Self {
        Self {
            penalty,
            preconditioner: None,
            is_easy: true,
            spent: 0.0,
            is_exact: false,
            is_robust: false,
            is_probed: false,
        }
    }

    /// From now on, uses the whole Hessian if that is affordable, and keeps no preconditioner.
    pub fn be_exact(&mut self) {
        self.is_exact = true;
    }

    /// From now on, uses nothing else that a far row can mislead.
    pub fn be_robust(&mut self) {
        self.is_robust = true;
    }

    /// The Newton decrement that the rounding of the scores at `weights` can account for. It counts
    /// only where columns nearly cancel.
    pub fn rounding(&self, weights: &[f64]) -> f64 {
        match &self.preconditioner {
            Some((_, Preconditioner::Basis(basis))) => basis.rounding(weights),
            _ => 0.0,
        }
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
        let k = loss.k();
        let width = loss.width();
        let is_rough = self.is_easy && width > CHEAP_WIDTH && self.penalty.l2 > 0.0;
        // Dear blocks are made only once as much has gone on products, which bounds what they can lose.
        // With no penalty they would have to be made again at every step of a tail.
        let affords_blocks = !is_rough
            && k * width * width <= BLOCK_VALUES
            && (loss.holds_hessian()
                || (self.penalty.l2 > 0.0 && self.spent >= loss.hessian_price()));
        let is_fresh =
            |then: f64| then - objective < Self::STALE * objective && !is_on_tail && !self.is_exact;
        let mut fresh = match self.preconditioner.take() {
            _ if self.is_exact && Preconditioner::affords_whole(loss) => {
                (objective, Preconditioner::whole(loss, self.penalty, ctx)?)
            }
            _ if self.is_robust => {
                (objective, Preconditioner::robust(loss, self.penalty, objective)?)
            }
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
        if let Preconditioner::Blocks(blocks) = &fresh.1
            && !self.is_probed
            && Preconditioner::affords_whole(loss)
            && blocks.iter().any(has_small_pivot)
        {
            self.is_probed = true;
            if let basis @ Preconditioner::Basis(_) =
                Preconditioner::whole(loss, self.penalty, ctx)?
            {
                self.is_exact = true;
                fresh = (objective, basis);
            }
        }
        let slack = remaining.sqrt().clamp(1e-4, 0.1);
        let limits = (slack, ROUNDING * objective);
        let (step, products) = smooth_step(loss, &fresh.1, gradient, self.penalty, limits, ctx)?;
        self.spent += products as f64;
        if self.is_easy
            && !matches!(fresh.1, Preconditioner::Basis(_))
            && products as f64 > -Self::EASY_PRODUCTS * slack.log10()
        {
            self.is_easy = false;
        } else {
            self.preconditioner = Some(fresh);
        }
        Ok(step)
    }
}

/// Solves (H + l2) step = -gradient, until about the share `slack` of its gain is left, or
/// under `floor`. Also returns the products that it took.
fn smooth_step(
    loss: &impl Loss,
    preconditioner: &Preconditioner,
    gradient: &[f64],
    penalty: Penalty,
    (slack, floor): (f64, f64),
    ctx: Context,
) -> Result<(Vec<f64>, usize)> {
    let k = loss.k();
    let product = |direction: &[f64]| loss.penalised_product(direction, penalty);
    // The size tells what is left only as well as the preconditioner knows the Hessian, so the gains
    // must have tailed off as well (Nash and Sofer, 1990).
    let mut steps = 0;
    let is_done = |now: &Progress| {
        steps = now.steps;
        let has_slowed = now.steps as f64 * now.last_gain <= 0.5 * now.gain;
        now.size <= slack * now.gain * if has_slowed { 1.0 } else { 1e-3 }
            || (now.steps > 0 && now.size <= floor)
            || now.steps >= (2 * gradient.len() + 10).min(2000)
    };
    let mut downhill = memory::collect(gradient.iter().map(|slope| -slope))?;
    // Centring hands one class's rounding to the others, which the whole Hessian would magnify.
    if k > 1 && !matches!(preconditioner, Preconditioner::Whole(_) | Preconditioner::Basis(_)) {
        centre(&mut downhill, k);
    }
    let step = conjugate_gradient::solve(
        downhill,
        product,
        |residual| preconditioner.solve(residual, k, ctx),
        is_done,
    )?;
    Ok((step, steps))
}

/// The part of `vector` that the Hessian takes to zero.
pub(super) fn project_on_null_space(
    loss: &impl Loss,
    mut vector: Vec<f64>,
    ctx: Context,
) -> Result<Vec<f64>> {
    let penalty = Penalty { l1: 0.0, l2: 0.0, len: 0 };
    let preconditioner = if Preconditioner::affords_whole(loss) {
        Preconditioner::whole(loss, penalty, ctx)?
    } else if loss.holds_hessian() && loss.k() * loss.width().pow(2) <= BLOCK_VALUES {
        Preconditioner::blocks(loss, penalty, ctx)?
    } else {
        Preconditioner::diagonal(loss, penalty, false)?
    };
    // Each round takes out what the last one left, since a far row magnifies any remainder.
    let mut floor = None;
    for _ in 0..3 {
        let image = loss.product(&vector)?;
        let floor = *floor.get_or_insert(1e-14 * inner(&image, &vector));
        let (step, _) = smooth_step(loss, &preconditioner, &image, penalty, (1e-6, floor), ctx)?;
        add_scaled(&mut vector, 1.0, &step);
    }
    Ok(vector)
}

/// The upper triangle of the Hessian, in the order of the weights.
pub(crate) fn full_hessian(loss: &impl Loss, ctx: Context) -> Result<Matrix<f64>> {
    let k = loss.k();
    let width = loss.width();
    let mut full =
        Matrix::zeros(k * width, k * width, "The Hessian", "Use fewer features or classes.")?;
    for (a, b) in (0..k).flat_map(|a| (a..k).map(move |b| (a, b))) {
        let block = loss.block((a, b), false, ctx)?;
        let sign = if a == b { 1.0 } else { -1.0 };
        for (i, j) in (0..width).flat_map(|i| (i..width).map(move |j| (i, j))) {
            for (one, other) in [(i * k + a, j * k + b), (i * k + b, j * k + a)] {
                full.row_mut(one.min(other))[one.max(other)] = sign * block.row(i)[j];
            }
        }
    }
    no_overflow("The Hessian", full.values()).map(|()| full)
}

/// The step under an L1 penalty. `is_stiff` says that a far row has been seen to mislead it.
pub(super) fn proximal_step(
    loss: &mut impl Loss,
    gradient: &[f64],
    weights: &[f64],
    penalty: Penalty,
    is_stiff: bool,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Vec<f64>> {
    let is_small = loss.holds_hessian() && weights.len() <= HELD_WEIGHTS;
    if (is_stiff || !is_small)
        && let Some(root) = loss.root()?
    {
        return active_set::step(&root, gradient, weights, penalty, ctx);
    }
    if !is_small && let Some(columns) = loss.by_columns()? {
        return coordinate_descent::step(columns, gradient, weights, penalty, rng, ctx);
    }
    coordinate_descent::step(
        coordinate_descent::Held::new(&full_hessian(loss, ctx)?, is_stiff && is_small)?,
        gradient,
        weights,
        penalty,
        rng,
        ctx,
    )
}
