//! The Newton direction under a smooth penalty, by truncated conjugate gradients.
//!
//! Each product with the Hessian costs a pass over the rows that have curvature. This file decides
//! how many of them to spend, and which [`Preconditioner`] to make or keep. The accuracy rises as
//! the optimum nears, which keeps Newton's method superlinear, but never far past the tolerance.

use super::loss::{LogisticLoss, Sampling};
use super::preconditioner::{
    MAX_CHEAP_WIDTH, Preconditioner, blocks_fit_in_memory, can_afford_full,
};
use crate::optim::conjugate_gradient::{self, DIAGONAL_FRACTION, DiagonalGuard, Progress};
use crate::optim::penalty::Penalty;
use crate::optim::softmax::center_rows;
use crate::{Context, Result, memory};

/// The fraction of the objective below which the residual of conjugate gradients is rounding.
const ROUNDING: f64 = 1e-17;

/// The relative fall in the objective that makes a preconditioner stale. On Fashion-MNIST, anything
/// from 0.05 to 0.3 did about as well.
const STALE: f64 = 0.2;

/// A problem is easy if conjugate gradients gain each factor of ten in so many products. It is a
/// heuristic, which trades products against the cost of blocks.
const EASY_PRODUCTS: f64 = 4.0;

/// Nor is it easy if the diagonal can overstate a curvature by more than this, which is where the
/// [`DiagonalGuard`] stops trusting it.
const MAX_EASY_OVERSTATEMENT: f64 = 1e6;

/// The bounds on the forcing term, which is the fraction of a step's gain that may be left unfound.
const MIN_FORCING: f64 = 1e-4;
const MAX_FORCING: f64 = 0.1;

/// The forcing term is tightened by this factor while the steps still gain at their early rate.
const EARLY_FORCING_FACTOR: f64 = 1e-3;

/// The most products for one direction. The next Newton step takes up what is left.
pub(super) const MAX_PRODUCTS: usize = 2000;

/// A fit whose directions come easily needs no more than this many. In a longer one, a diagonal
/// that could hide a gain is no longer trusted. A heuristic.
const MAX_EASY_DIRECTIONS: usize = 8;

/// When conjugate gradients stop.
#[derive(Clone, Copy)]
pub(super) struct Truncation {
    /// The fraction of the gain that may be left.
    pub forcing: f64,
    /// A gain that may be left too, if it is no more than [`MAX_FORCING`] of the whole.
    pub negligible: f64,
    /// A gain that is too small to pursue in any case.
    pub floor: f64,
    /// A gain above this shows that the step is not the last, so a rougher one will do.
    pub large_gain: f64,
    /// They give up after so many products.
    pub max_products: usize,
}

/// How far Newton's method has come.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    pub objective: f64,
    /// The last Newton decrement, over the objective.
    pub relative_decrement: f64,
    /// The largest decrement that suggests an optimum.
    pub small_decrement: f64,
    /// How much of the decrement may be left unfound.
    pub negligible_gain: f64,
    /// Whether the Hessian is changing, though the objective hardly does.
    pub is_on_tail: bool,
}

pub(super) struct Direction {
    pub values: Vec<f64>,
    pub n_products: usize,
}

/// Solves (H + l2) direction = -`gradient`. If `rows` are given, H is theirs alone.
pub(super) fn truncated_cg(
    loss: &impl LogisticLoss,
    rows: Option<&[u32]>,
    preconditioner: &Preconditioner,
    gradient: &[f64],
    penalty: Penalty,
    truncation: Truncation,
    ctx: Context,
) -> Result<Direction> {
    let n_outputs = loss.n_outputs();
    let mut negative_gradient = memory::collect(gradient.iter().map(|value| -value))?;
    // Centring hands one class's rounding to the others, which the whole Hessian would magnify.
    if n_outputs > 1 && !preconditioner.couples_classes() {
        center_rows(&mut negative_gradient, n_outputs);
    }

    // Without rounding, one product for each weight would be enough.
    let max_products = (2 * gradient.len() + 10).min(truncation.max_products);
    let mut n_products = 0;
    let mut last_squared_norm = f64::INFINITY;
    let mut longest_step: f64 = DIAGONAL_FRACTION;
    let is_done = |now: &Progress| {
        n_products = now.n_steps;
        // A diagonal is scaled down, and so overstates what is left. The steps show by how much.
        longest_step = longest_step.max(now.last_gain / last_squared_norm);
        last_squared_norm = now.squared_norm;
        let is_rough = now.total_gain > truncation.large_gain;
        let left = now.squared_norm * if is_rough { longest_step.min(1.0) } else { 1.0 };

        // The residual tells what is left only as well as the preconditioner knows the Hessian, so
        // the gains must have tailed off as well (Nash and Sofer, 1990).
        let has_slowed = now.n_steps as f64 * now.last_gain <= 0.5 * now.total_gain;
        let caution = if has_slowed { 1.0 } else { EARLY_FORCING_FACTOR };
        let negligible = truncation.negligible.min(MAX_FORCING * now.total_gain);
        left <= negligible.max(truncation.forcing * now.total_gain) * caution
            || (now.n_steps > 0 && now.squared_norm <= truncation.floor)
            || now.n_steps >= max_products
    };
    let product = |direction: &[f64]| {
        let Some(rows) = rows else { return loss.penalized_product(direction, penalty) };
        let mut product = loss.product_over(rows, direction)?;
        penalty.add_l2_gradient(direction, &mut product);
        Ok(product)
    };
    let precondition = |residual: &[f64]| preconditioner.solve(residual, n_outputs, ctx);
    let values = conjugate_gradient::solve(negative_gradient, product, precondition, is_done)?;
    Ok(Direction { values, n_products })
}

struct Cached {
    preconditioner: Preconditioner,
    /// The objective when it was made.
    objective: f64,
}

/// Finds one direction after another, with a preconditioner that is kept while it serves.
pub(super) struct NewtonCg {
    penalty: Penalty,
    cached: Option<Cached>,
    /// Whether few products have been enough so far.
    is_easy: bool,
    n_easy_directions: usize,
    products_since_blocks: f64,
    wants_full_hessian: bool,
    wants_robust_diagonal: bool,
    /// Whether small pivots in the blocks have been looked into.
    has_checked_pivots: bool,
    pub guard: DiagonalGuard,
}

impl NewtonCg {
    pub fn new(penalty: Penalty) -> Self {
        Self {
            penalty,
            cached: None,
            is_easy: true,
            n_easy_directions: 0,
            products_since_blocks: 0.0,
            wants_full_hessian: false,
            wants_robust_diagonal: false,
            has_checked_pivots: false,
            guard: DiagonalGuard::default(),
        }
    }

    /// From here on, uses the whole Hessian if that is affordable, and takes every preconditioner
    /// to be stale after one step.
    pub fn prefer_full_hessian(&mut self) {
        self.wants_full_hessian = true;
    }

    /// From here on, uses the robust diagonal wherever the whole Hessian is not used.
    pub fn prefer_robust_diagonal(&mut self) {
        self.wants_robust_diagonal = true;
    }

    /// The Newton decrement that the rounding of the scores at `weights` can account for. It counts
    /// only where columns nearly cancel.
    pub fn rounding(&self, weights: &[f64]) -> f64 {
        match self.cached.as_ref().map(|cached| &cached.preconditioner) {
            Some(Preconditioner::Basis(basis)) => basis.rounding(weights),
            _ => 0.0,
        }
    }

    pub fn direction(
        &mut self,
        loss: &impl LogisticLoss,
        gradient: &[f64],
        stage: Stage,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let Stage { objective, relative_decrement, is_on_tail, .. } = stage;
        let mut chosen = self.choose_preconditioner(loss, objective, is_on_tail, ctx)?;
        if let Some(preconditioner) = self.basis_if_needed(loss, &chosen.preconditioner, ctx)? {
            chosen = Cached { preconditioner, objective };
        }

        let forcing = relative_decrement.sqrt().clamp(MIN_FORCING, MAX_FORCING);
        let preconditioner = &chosen.preconditioner;
        let overstatement = preconditioner.max_overstatement(self.penalty.l2);
        if self.n_easy_directions > MAX_EASY_DIRECTIONS {
            self.guard.objects();
        }
        let tightening = self.guard.tightening(overstatement);

        // A diagonal that proves slow is not run to the end if blocks can take its place.
        let easy_products = -EASY_PRODUCTS * forcing.log10();
        let is_on_trial = self.is_easy
            && matches!(preconditioner, Preconditioner::Diagonal(_))
            && !self.wants_robust_diagonal
            && loss.has_cheap_blocks()
            && blocks_fit_in_memory(loss);

        // Shortcuts cost steps and digits where the Hessian is, or may be, ill-conditioned.
        let is_benign = !self.wants_full_hessian && overstatement <= MAX_EASY_OVERSTATEMENT;
        let truncation = Truncation {
            forcing: forcing * tightening,
            negligible: if is_benign { stage.negligible_gain } else { 0.0 },
            floor: ROUNDING * objective * tightening,
            large_gain: if is_benign { stage.small_decrement } else { f64::INFINITY },
            max_products: if is_on_trial { easy_products as usize + 1 } else { MAX_PRODUCTS },
        };

        // To leave rows out can only overstate the decrement, so it never hides a gain.
        let skips_flat_rows = self.penalty.l2 > 0.0 && is_benign;
        let rows = if skips_flat_rows { loss.curved_rows()? } else { None };
        let direction = truncated_cg(
            loss,
            rows.as_deref(),
            preconditioner,
            gradient,
            self.penalty,
            truncation,
            ctx,
        )?;
        if is_on_trial && direction.n_products == truncation.max_products {
            self.is_easy = false;
            return self.direction(loss, gradient, stage, ctx);
        }
        let n_products = direction.n_products as f64;
        self.products_since_blocks += n_products;
        self.n_easy_directions += usize::from(n_products <= easy_products);

        // When the problem first proves hard, the next step gets a better preconditioner.
        // A diagonal may also end early, blind to what a common factor of the columns hides.
        let is_hard = n_products > easy_products || overstatement > MAX_EASY_OVERSTATEMENT;
        if self.is_easy && is_hard && !matches!(preconditioner, Preconditioner::Basis(_)) {
            self.is_easy = false;
        } else {
            self.cached = Some(chosen);
        }
        Ok(direction.values)
    }

    fn choose_preconditioner(
        &mut self,
        loss: &impl LogisticLoss,
        objective: f64,
        is_on_tail: bool,
        ctx: Context,
    ) -> Result<Cached> {
        let penalty = self.penalty;
        let made_here = |preconditioner| Cached { preconditioner, objective };
        let cached = self.cached.take();
        if self.wants_full_hessian && can_afford_full(loss) {
            return Preconditioner::full(loss, penalty, ctx).map(made_here);
        }
        if self.wants_robust_diagonal {
            return Preconditioner::robust_diagonal(loss, penalty, objective).map(made_here);
        }

        // Expensive blocks are made only once as much has been spent on products, which bounds what
        // they can lose. With no penalty they would have to be remade at every step of a tail.
        let has_earned_blocks = penalty.l2 > 0.0 && self.products_since_blocks >= loss.block_cost();
        let is_diagonal_enough = self.is_easy && loss.width() > MAX_CHEAP_WIDTH && penalty.l2 > 0.0;
        let can_make_blocks = !is_diagonal_enough
            && blocks_fit_in_memory(loss)
            && (loss.has_cheap_blocks() || has_earned_blocks);

        // Stale blocks are better than a fresh diagonal, and new blocks better than any diagonal.
        let is_worth_keeping = |cached: &Cached| {
            let is_fresh = cached.objective - objective < STALE * objective
                && !is_on_tail
                && !self.wants_full_hessian;
            match cached.preconditioner {
                Preconditioner::Blocks(_) => is_fresh || !can_make_blocks,
                _ => is_fresh && !can_make_blocks,
            }
        };
        if let Some(kept) = cached.filter(is_worth_keeping) {
            return Ok(kept);
        }

        if can_make_blocks {
            self.products_since_blocks = 0.0;
            return Preconditioner::blocks(loss, penalty, ctx).map(made_here);
        }
        let sampling = Sampling::allowed_if(is_diagonal_enough);
        Preconditioner::diagonal(loss, penalty, sampling).map(made_here)
    }

    /// The first time that a block has a small pivot, finds out whether the columns are so nearly
    /// dependent as to need a basis.
    fn basis_if_needed(
        &mut self,
        loss: &impl LogisticLoss,
        chosen: &Preconditioner,
        ctx: Context,
    ) -> Result<Option<Preconditioner>> {
        if self.has_checked_pivots || !can_afford_full(loss) || !chosen.has_suspect_block() {
            return Ok(None);
        }
        self.has_checked_pivots = true;

        let full = Preconditioner::full(loss, self.penalty, ctx)?;
        let is_basis = matches!(full, Preconditioner::Basis(_));
        self.wants_full_hessian |= is_basis;
        Ok(is_basis.then_some(full))
    }
}
