//! Whether a fit with no penalty has an optimum at all.
//!
//! It has none if the classes are separable (Albert and Anderson, 1984): some direction lowers the
//! probabilities of wrong classes and raises none. Newton's method follows such a direction until
//! those probabilities are negligible. But a far row has a negligible one too, at a true optimum.
//! The difference is that the other rows then determine the weights without it. So the test is of
//! rank: with the negligible probabilities left out, the Hessian has a null vector that changes them.

use super::Loss;
use super::direction::project_on_null_space;
use crate::{Context, Result};

/// Given the `weights` at which Newton's method stopped.
pub(super) fn is_separable(loss: &mut impl Loss, weights: Vec<f64>, ctx: Context) -> Result<bool> {
    loss.move_to(&weights)?;
    loss.drop_negligible();
    // The weights have grown along any direction that separates, so that is in their projection.
    let null_vector = project_on_null_space(loss, weights, ctx)?;
    loss.aim(&null_vector)?;
    let changes = loss.large_changes()?;
    Ok(changes.negligible > 0 && changes.significant == 0)
}
