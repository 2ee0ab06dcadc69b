//! When to shrink a problem, and to which variables (Joachims, 1999).
//!
//! The *active set* is the variables that can be part of a violating pair. Finding it costs a scan
//! of all the variables. The [`solver`](super::solver) leaves out the others, if they are many.

use super::dual::{Dual, GroupBounds};
use crate::{Context, Result, memory};

/// The problem is shrunk once less than this fraction of its variables is active. It was chosen on
/// four problems of 1,000 to 30,000 rows and 8 to 784 features.
const MAX_ACTIVE_FRACTION: f64 = 0.6;

/// The scans grow rarer, so that shrinking is late by at most one round in this many. A heuristic.
const ROUNDS_PER_DELAY: u64 = 16;

/// The work done on one problem, which decides when to look for its active set.
#[derive(Default)]
pub(super) struct ShrinkingSchedule {
    /// The rounds since the problem was last shrunk.
    pub n_rounds: u64,
    /// The SMO steps in all its rounds.
    pub n_steps: u64,
}

impl ShrinkingSchedule {
    /// Whether to look before the next round.
    ///
    /// Shrinking drops the kernel cache. If that is ample, an easy problem, which takes fewer steps
    /// than it has variables, ends before the loss is made good.
    pub fn is_due(&self, has_ample_cache: bool, n_variables: usize) -> bool {
        let keeps_cache = has_ample_cache && self.n_rounds > 0 && self.n_steps < n_variables as u64;
        let interval = 1 << (self.n_rounds / ROUNDS_PER_DELAY).max(1).ilog2();
        !keeps_cache && self.n_rounds.is_multiple_of(interval)
    }
}

/// The active and the inactive variables, if few enough are active for shrinking to pay.
pub(super) fn split_if_shrunk(
    dual: &Dual,
    bounds: GroupBounds,
    ctx: Context,
) -> Result<Option<(Vec<u32>, Vec<u32>)>> {
    let is_active = dual.active_flags(bounds, ctx)?;
    let n_active = is_active.iter().map(|&flag| u32::from(flag)).sum::<u32>();
    if f64::from(n_active) >= MAX_ACTIVE_FRACTION * dual.len() as f64 {
        return Ok(None);
    }
    let those_with = |flag: bool| {
        memory::collect((0..dual.len() as u32).filter(|&i| is_active[i as usize] == flag))
    };
    Ok(Some((those_with(true)?, those_with(false)?)))
}
