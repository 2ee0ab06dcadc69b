//! Working set selection: the variables that one round of decomposition optimises.
//!
//! The new variables are the worst violators of the KKT conditions, from I_up and I_low in turn
//! (Joachims, 1999). Up to half of the set is carried over from the round before, which stops the
//! rounds from undoing each other's work. A selection costs O(n).

use super::dual::{Dual, GroupBounds};
use crate::{Result, memory};

// These sizes are heuristics. They trade the cost of the kernel within the set, which grows as its
// square, against the number of rounds.

/// A problem of up to this many variables is solved as a single working set.
const MAX_UNDIVIDED_SIZE: usize = 256;

/// The largest working set.
const MAX_SIZE: usize = 512;

/// The size of a working set for a problem of `n_variables`. At 5 √n, the kernel within the set
/// costs as much as 25 whole kernel rows. It is rounded down to a multiple of 16.
pub(super) fn working_set_size(n_variables: usize) -> usize {
    if n_variables <= MAX_UNDIVIDED_SIZE {
        return n_variables;
    }
    (5 * n_variables.isqrt()).min(MAX_SIZE) / 16 * 16
}

/// A variable that is part of a violating pair.
struct Violator {
    /// The lower this is, the worse the violation.
    key: f64,
    variable: u32,
}

/// Selects up to `size` variables: the new ones first, and then those kept from the `previous` set.
pub(super) fn select_working_set(
    dual: &Dual,
    bounds: GroupBounds,
    previous: &[u32],
    size: usize,
) -> Result<Vec<u32>> {
    if size == dual.len() {
        return Ok((0..size as u32).collect());
    }

    // The previous set has its newest variables first, so those are the ones that stay.
    let still_free = previous.iter().copied().filter(|&i| dual.is_free(i as usize));
    let kept: Vec<u32> = still_free.take(size / 2).collect();
    let mut is_selected = memory::filled(false, dual.len())?;
    for &i in &kept {
        is_selected[i as usize] = true;
    }

    // Each group has a list for I_up, and one for I_low.
    let mut lists = Vec::new();
    for (group, bounds) in bounds.0.iter().enumerate().take(dual.n_groups()) {
        let mut in_up = Vec::new();
        let mut in_low = Vec::new();
        for i in dual.members(group) {
            let own = dual.kkt_bounds_of(i);
            if own.lower > bounds.upper {
                memory::push(&mut in_up, Violator { key: -own.lower, variable: i as u32 })?;
            }
            if own.upper < bounds.lower {
                memory::push(&mut in_low, Violator { key: own.upper, variable: i as u32 })?;
            }
        }
        keep_worst(&mut in_up, size);
        keep_worst(&mut in_low, size);
        lists.extend([in_up, in_low]);
    }

    let alternating =
        (0..size).flat_map(|rank| lists.iter().filter_map(move |list| list.get(rank)));
    let new = alternating
        .map(|violator| violator.variable)
        .filter(|&i| !std::mem::replace(&mut is_selected[i as usize], true));
    Ok(new.take(size - kept.len()).chain(kept).collect())
}

/// Keeps the worst `count` violators, the worst first. Ties go to the lower index.
fn keep_worst(violators: &mut Vec<Violator>, count: usize) {
    let worst_first =
        |a: &Violator, b: &Violator| a.key.total_cmp(&b.key).then(a.variable.cmp(&b.variable));
    if violators.len() > count {
        violators.select_nth_unstable_by(count, worst_first);
        violators.truncate(count);
    }
    violators.sort_unstable_by(worst_first);
}
