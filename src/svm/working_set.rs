//! Working set selection: the variables that one round of decomposition optimises.
//!
//! The new variables are the worst violators of the KKT conditions, from I_up and I_low in turn
//! (Joachims, 1999). Up to half of the set is carried over from the round before, which stops the
//! rounds from undoing each other's work. A selection is one vector pass over the variables.
//!
//! A large problem is cut into interleaved *strata*, which are searched in parallel. They give their
//! violators in turn, so the very worst are always found, and the rest nearly.

use super::dual::{BLOCK, BlockBounds, Dual, GroupBounds, KktBounds, VARIABLES_PER_TASK};
use crate::simd::{set_bits, vectorized};
use crate::{Context, Result, memory};

// These sizes are heuristics. They trade the cost of the kernel within the set, which grows as its
// square, against the number of rounds.

/// A problem of up to this many variables is solved as a single working set.
pub(super) const MAX_UNDIVIDED_SIZE: usize = 256;

/// The largest working set.
const MAX_SIZE: usize = 512;

/// The most strata, which leaves each of them 32 candidates for the largest set.
const MAX_STRATA: usize = 16;

/// The cost of offering a variable to the shortlists, about 4 ns, in the units of
/// `Context::for_work`.
const WORK_PER_VARIABLE: usize = 32;

/// The size of a working set for a problem of `n_variables`. At 5 √n, the kernel within the set
/// costs as much as 25 whole kernel rows. It is rounded down to a multiple of 16.
pub(super) fn working_set_size(n_variables: usize) -> usize {
    if n_variables <= MAX_UNDIVIDED_SIZE {
        return n_variables;
    }
    (5 * n_variables.isqrt()).min(MAX_SIZE) / 16 * 16
}

/// The size of the next working set, after a round of `n_steps`.
///
/// A round with fewer steps than variables has left much of its kernel unread, so the next set is a
/// quarter smaller. Harder problems lose by that, in the number of rounds.
pub(super) fn next_set_size(n_variables: usize, n_steps: u64) -> usize {
    let size = working_set_size(n_variables);
    if size < n_variables && n_steps < size as u64 {
        (3 * size / 4).next_multiple_of(16)
    } else {
        size
    }
}

/// Packs a variable and its violation into one integer *key*, which is quick to sort. The worst
/// violation has the lowest key, and ties go to the lower index.
///
/// The index takes the place of the last few bits of the violation, which must be positive.
#[derive(Clone, Copy)]
struct KeyFormat {
    index_mask: u64,
}

impl KeyFormat {
    fn new(n_variables: usize) -> Self {
        Self { index_mask: (n_variables as u64).next_power_of_two() - 1 }
    }

    #[inline(always)]
    fn key(self, violation: f64, variable: usize) -> u64 {
        !(violation.to_bits() | self.index_mask) | variable as u64
    }

    fn variable(self, key: u64) -> u32 {
        (key & self.index_mask) as u32
    }

    /// The largest violation that has this `key`.
    fn violation(self, key: u64) -> f64 {
        f64::from_bits(!key | self.index_mask)
    }
}

/// Selects up to `size` variables: the new ones first, and then those kept from the `previous` set.
pub(super) fn select_working_set(
    dual: &Dual,
    bounds: GroupBounds,
    previous: &[u32],
    size: usize,
    ctx: Context,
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

    // Each group has a list for I_up and one for I_low, in each stratum.
    let mut lists = Vec::new();
    let n_strata = (dual.len() / VARIABLES_PER_TASK).clamp(1, MAX_STRATA);
    for (group, &bounds) in bounds.0.iter().enumerate().take(dual.n_groups()) {
        let strata = ctx.for_work(WORK_PER_VARIABLE * dual.len()).map(0..n_strata, |stratum| {
            let starts = (stratum * BLOCK..dual.len()).step_by(n_strata * BLOCK);
            Ok(vectorized!(_simd => shortlist(dual, group, bounds, starts, size / n_strata)))
        })?;
        lists.extend(strata.into_iter().flatten());
    }

    let format = KeyFormat::new(dual.len());
    let n_new = size - kept.len();
    let mut selected = Vec::with_capacity(size);
    let n_ranks = lists.iter().map(Vec::len).max().unwrap_or(0);
    'ranks: for rank in 0..n_ranks {
        for &key in lists.iter().filter_map(|list| list.get(rank)) {
            let variable = format.variable(key);
            if !std::mem::replace(&mut is_selected[variable as usize], true) {
                selected.push(variable);
            }
            if selected.len() == n_new {
                break 'ranks;
            }
        }
    }
    selected.extend(kept);
    Ok(selected)
}

/// The `count` variables that are likeliest to move soon, of those that are `wanted`. They are the
/// worst violators, and then those that come nearest to a violation.
pub(super) fn likeliest_to_move(
    dual: &Dual,
    bounds: GroupBounds,
    count: usize,
    wanted: impl Fn(u32) -> bool,
) -> Vec<u32> {
    if count == 0 {
        return Vec::new();
    }
    let intercepts = bounds.0.map(KktBounds::middle);
    let mut likeliest: Vec<(f64, u32)> = Vec::with_capacity(count + 1);
    let mut threshold = f64::NEG_INFINITY;
    for i in 0..dual.len() {
        let violation = dual.kkt_bounds_of(i).violation(intercepts[dual.group(i)]);
        if violation > threshold && wanted(i as u32) {
            let rank = likeliest.partition_point(|&(other, _)| other >= violation);
            likeliest.insert(rank, (violation, i as u32));
            likeliest.truncate(count);
            threshold = likeliest.get(count - 1).map_or(threshold, |&(last, _)| last);
        }
    }
    likeliest.into_iter().map(|(_, variable)| variable).collect()
}

/// The sorted keys of the worst `size` violators of a `group` in the blocks at `starts`: those of
/// I_up, and those of I_low.
#[inline(always)]
fn shortlist(
    dual: &Dual,
    group: usize,
    bounds: KktBounds,
    starts: impl Iterator<Item = usize>,
    size: usize,
) -> [Vec<u64>; 2] {
    let format = KeyFormat::new(dual.len());
    let mut in_up = Shortlist::new(size, format);
    let mut in_low = Shortlist::new(size, format);
    for start in starts {
        let BlockBounds { mut lower, mut upper } = dual.block_bounds(group, start);
        for (lower, upper) in lower.iter_mut().zip(&mut upper) {
            *lower -= bounds.upper;
            *upper = bounds.lower - *upper;
        }
        in_up.offer(start, &lower);
        in_low.offer(start, &upper);
    }
    [in_up.into_sorted(), in_low.into_sorted()]
}

/// The `size` worst violators so far, among up to as many others.
struct Shortlist {
    keys: Vec<u64>,
    format: KeyFormat,
    size: usize,
    /// A violation must exceed this to be listed. It rises as the list is pruned.
    threshold: f64,
}

impl Shortlist {
    fn new(size: usize, format: KeyFormat) -> Self {
        Self { keys: Vec::with_capacity(2 * size + BLOCK), format, size, threshold: 0.0 }
    }

    /// Considers the variables from `start` on, which have these `violations`.
    #[inline(always)]
    fn offer(&mut self, start: usize, violations: &[f64; BLOCK]) {
        let mut mask = 0u64;
        for (lane, &violation) in violations.iter().enumerate() {
            mask |= u64::from(violation > self.threshold) << lane;
        }
        for lane in set_bits(mask) {
            self.keys.push(self.format.key(violations[lane], start + lane));
        }
        if self.keys.len() >= 2 * self.size {
            self.prune();
        }
    }

    fn into_sorted(mut self) -> Vec<u64> {
        self.prune();
        self.keys.sort_unstable();
        self.keys
    }

    fn prune(&mut self) {
        if self.keys.len() > self.size {
            let (_, &mut first_dropped, _) = self.keys.select_nth_unstable(self.size);
            self.threshold = self.format.violation(first_dropped);
            self.keys.truncate(self.size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::svm::dual::Variable;

    #[test]
    fn the_worst_violators_of_each_side_come_in_turn() {
        const N: u32 = 333;
        let target = |row: u32| f64::from(row * 37 % 50);
        let variable = |row| Variable { target: target(row as u32), low: -1.0, high: 1.0 };
        let dual = Dual::new((0..N).collect(), 0.0, variable).unwrap();

        let mut highest: Vec<u32> = (0..N).collect();
        let mut lowest = highest.clone();
        highest.sort_by(|&a, &b| target(b).total_cmp(&target(a)));
        lowest.sort_by(|&a, &b| target(a).total_cmp(&target(b)));
        let expected: Vec<u32> = (0..8).flat_map(|rank| [highest[rank], lowest[rank]]).collect();
        let found = select_working_set(&dual, dual.kkt_bounds(), &[], 16, Context::default());
        assert_eq!(found.unwrap(), expected);
    }

    #[test]
    fn variables_near_a_violation_follow_the_violators() {
        let targets = [-3.0, 2.0, -0.5, 1.0, -2.0, -1.0];
        let variable = |row: usize| Variable { target: targets[row], low: 0.0, high: 1.0 };
        let dual = Dual::new((0..6).collect(), 0.0, variable).unwrap();
        let bounds = GroupBounds([KktBounds { lower: 2.0, upper: -2.0 }; 2]);
        assert_eq!(likeliest_to_move(&dual, bounds, 3, |i| i != 3), [1, 2, 5]);
    }

    #[test]
    fn the_worst_pair_is_found_in_any_stratum() {
        const N: u32 = 3 * VARIABLES_PER_TASK as u32 + 5;
        for (highest, lowest) in [(0, N - 1), (N - 1, 40), (4000, 4001)] {
            let variable = |row| Variable { target: (row as f64).sin(), low: -1.0, high: 1.0 };
            let mut dual = Dual::new((0..N).collect(), 0.0, variable).unwrap();
            dual.residual[highest as usize] = 2.0;
            dual.residual[lowest as usize] = -3.0;

            let ctx = Context::default();
            let bounds = dual.kkt_bounds_in_parallel(ctx).unwrap();
            assert_eq!(bounds.gap(), 5.0);
            let found = select_working_set(&dual, bounds, &[], 64, ctx).unwrap();
            assert_eq!(found.len(), 64);
            assert!(found[..6].contains(&highest) && found[..6].contains(&lowest));
        }
    }
}
