//! The multiclass machine of Crammer and Singer (2001): minimise
//!
//! ```text
//! ½ |W|² + Σ C max(0, greatest over wrong classes of (1 + w_wrong·a - w_own·a))
//! ```
//!
//! Coordinate descent on the [`dual`] goes first. It crawls on raw columns and beside far rows, and
//! the method of [`multipliers`] then takes over, if the weights are few enough for a Hessian.

mod dual;
mod hessian;
mod multipliers;

use super::{Params, Solution};
use crate::linalg::design::{Design, MOST_HESSIAN_WIDTH};
use crate::{Context, Result};

/// The passes of coordinate descent before the method of multipliers takes over. That leaves half of
/// the default `max_iter` to each.
const PASSES: usize = 500;

#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub design: Design<'a>,
    pub labels: &'a [u32],
    /// The number of classes.
    pub k: usize,
    /// Each row's C.
    pub costs: &'a [f64],
}

impl Problem<'_> {
    /// The weights of each class.
    pub fn solve(self, params: &Params, ctx: Context) -> Result<Vec<Solution>> {
        let holds_hessian = self.k * self.design.width() <= MOST_HESSIAN_WIDTH;
        let passes = if holds_hessian { PASSES.min(params.max_iter) } else { params.max_iter };
        let start = dual::solve(self, params, passes, ctx)?;
        let Solution { n_iter, converged, .. } = start[0];
        if converged || n_iter >= params.max_iter {
            return Ok(start);
        }
        let mut end = multipliers::solve(self, params.tol, params.max_iter - n_iter, ctx)?;
        end.iter_mut().for_each(|solution| solution.n_iter += n_iter);
        Ok(end)
    }
}

/// The t for which Σ max(0, value - t) = `total`. It leaves the `values` in falling order.
fn simplex_level(values: &mut [f64], total: f64) -> f64 {
    values.sort_unstable_by(|a, b| b.total_cmp(a));
    let mut sum = values[0] - total;
    let mut count = 1.0;
    for &value in &values[1..] {
        if value * count <= sum {
            break;
        }
        sum += value;
        count += 1.0;
    }
    sum / count
}
