//! Whether a fit with no penalty has an optimum at all.
//!
//! It has none if the classes are separable (Albert and Anderson, 1984): some direction lowers the
//! probabilities of wrong classes, and raises none. Newton's method follows such a direction until
//! those probabilities are negligible. But an outlier has a negligible one too, at a true optimum.
//! The difference is that the other rows then determine the weights without it. So the test is one
//! of rank: with the negligible probabilities left out, the Hessian has a null vector that changes
//! them. It costs about three Newton steps.

use super::loss::{LogisticLoss, Sampling};
use super::newton_cg::{MAX_PRODUCTS, Truncation, truncated_cg};
use super::preconditioner::{Preconditioner, blocks_fit_in_memory, can_afford_full};
use crate::optim::penalty::Penalty;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Result, memory};

/// An outlier magnifies whatever a projection leaves behind, so it is made this many times.
const PROJECTIONS: usize = 3;

/// The fraction of the vector's squared norm in H that each projection may leave.
const PROJECTION_FORCING: f64 = 1e-6;

/// The fraction of its first squared norm that is put down to rounding.
const PROJECTION_ROUNDING: f64 = 1e-14;

/// Takes the `weights` at which Newton's method stopped.
pub(super) fn is_separable(
    loss: &mut impl LogisticLoss,
    weights: &[f64],
    ctx: Context,
) -> Result<bool> {
    loss.move_to(weights)?;
    loss.drop_negligible();

    // The weights have grown along any separating direction, so their projection contains it.
    let null_vector = project_on_null_space(loss, memory::copy(weights)?, ctx)?;
    loss.set_direction(&null_vector)?;
    let changes = loss.large_changes()?;
    Ok(changes.negligible > 0 && changes.significant == 0)
}

/// The part of `vector` that the Hessian maps to zero.
fn project_on_null_space(
    loss: &impl LogisticLoss,
    mut vector: Vec<f64>,
    ctx: Context,
) -> Result<Vec<f64>> {
    let penalty = Penalty::ZERO;
    let preconditioner = if can_afford_full(loss) {
        Preconditioner::full(loss, penalty, ctx)?
    } else if loss.has_cheap_blocks() && blocks_fit_in_memory(loss) {
        Preconditioner::blocks(loss, penalty, ctx)?
    } else {
        Preconditioner::diagonal(loss, penalty, Sampling::AllRows)?
    };

    // Each projection is a Newton step on ½ vᵀ H v, whose gradient is H v.
    let mut first_floor = None;
    for _ in 0..PROJECTIONS {
        let gradient = loss.hessian_product(&vector)?;
        let floor =
            *first_floor.get_or_insert(PROJECTION_ROUNDING * dot_product(&gradient, &vector));
        let truncation = Truncation {
            forcing: PROJECTION_FORCING,
            negligible: 0.0,
            floor,
            large_gain: f64::INFINITY,
            max_products: MAX_PRODUCTS,
        };
        let step = truncated_cg(loss, None, &preconditioner, &gradient, penalty, truncation, ctx)?;
        add_scaled(&mut vector, 1.0, &step.values);
    }
    Ok(vector)
}
