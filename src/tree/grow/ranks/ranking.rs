//! Ranks a list of values: equal values share a rank, and the ranks have no gaps.
//!
//! The values are sorted, at O(n log n). If a hash table shows that few of them are distinct, only
//! those are sorted, and the cost is O(n). Two values need only be compared.

use crate::simd::vectorized;
use crate::{Context, Float, Result, memory};

/// The most values that are sorted between two checks for cancellation: about a tenth of a second.
const MAX_UNINTERRUPTED_SORT: usize = 1 << 22;

/// A list of at most this many values is not worth halving for threads. It is a heuristic.
const MIN_PARALLEL_SORT: usize = 1 << 15;

/// Values are hashed only if there are more than this many, and only until this many have been
/// found distinct. It is a heuristic that keeps the hash table small enough to stay in cache.
const MAX_HASHED_VALUES: usize = 1024;

/// The hash table is at most a quarter full, so that its probes are short.
const HASH_SLOTS: usize = 4 * MAX_HASHED_VALUES;

/// This many values are compared with no branch between them, so that vectors can do it.
const VALUES_PER_BLOCK: usize = 64;

/// This many distinct values are kept whatever the memory budget: one for each rank of a byte.
const MIN_KEPT_VALUES: usize = 256;

/// The [`ordered_bits`] of NaN.
const NAN_BITS: u64 = u64::MAX;

pub(super) struct Ranking {
    /// The rank of each value. That of NaN is `n_distinct`.
    pub ranks: Vec<u32>,
    /// The number of distinct values other than NaN.
    pub n_distinct: u32,
    /// The value of each rank. Empty if there is no room for them.
    pub distinct: Vec<f64>,
}

impl Ranking {
    /// Ranks `values`. The distinct ones are kept if they and the ranks fit in `max_bytes`.
    pub fn new<T: Float>(values: &[T], max_bytes: usize, ctx: Context) -> Result<Self> {
        if let Some(ranking) = vectorized!(_simd => Self::of_two_values(values))? {
            return Ok(ranking);
        }
        let bits = |value: T| ordered_bits(value.f64());
        let hashed = if values.len() > MAX_HASHED_VALUES {
            HashedValues::new(values.iter().map(|&value| bits(value)))?
        } else {
            None
        };

        // If the distinct values are known, only one row of each is sorted.
        let rows = match &hashed {
            Some(hashed) => hashed.first_rows.clone(),
            None => memory::collect(0..values.len() as u32)?,
        };
        let value_at = |index: u32| values[rows[index as usize] as usize];
        let entries = (0..rows.len() as u32).map(|index| (bits(value_at(index)), index));
        let mut sorted = memory::collect(entries)?;
        sort_interruptibly(&mut sorted, ctx)?;

        let max_kept = max_fitting_values(values.len(), max_bytes).max(MIN_KEPT_VALUES);
        let mut ranks = memory::zeros(rows.len())?;
        let n_distinct = write_ranks(&sorted, &mut ranks);
        let mut distinct = Vec::new();
        if n_distinct as usize <= max_kept {
            let firsts = sorted.chunk_by(|(a, _), (b, _)| a == b).map(|ties| ties[0].1);
            distinct = memory::with_capacity(n_distinct as usize)?;
            distinct.extend(firsts.take(n_distinct as usize).map(|index| value_at(index).f64()));
        }

        if let Some(HashedValues { mut ids, .. }) = hashed {
            ids.iter_mut().for_each(|id| *id = ranks[*id as usize]);
            ranks = ids;
        }
        Ok(Self { ranks, n_distinct, distinct })
    }

    /// The ranking of `values`, if they are just two distinct numbers, as in a one-hot column.
    #[inline(always)]
    fn of_two_values<T: Float>(values: &[T]) -> Result<Option<Self>> {
        let Some(&first) = values.first() else { return Ok(None) };
        let Some(&second) = values.iter().find(|&&value| value != first) else { return Ok(None) };
        let has_no_other = |block: &[T]| {
            block.iter().fold(true, |all, &value| all & ((value == first) | (value == second)))
        };
        if !values.chunks(VALUES_PER_BLOCK).all(has_no_other) {
            return Ok(None);
        }

        let (low, high) = if first < second { (first, second) } else { (second, first) };
        let mut ranks = memory::zeros(values.len())?;
        ranks.iter_mut().zip(values).for_each(|(rank, &value)| *rank = u32::from(value == high));
        Ok(Some(Self { ranks, n_distinct: 2, distinct: vec![low.f64(), high.f64()] }))
    }
}

/// Writes the rank of each of the `sorted` entries, which are [`ordered_bits`] and an index into
/// `ranks`. Returns the number of distinct values other than NaN.
#[inline]
pub(super) fn write_ranks(sorted: &[(u64, u32)], ranks: &mut [u32]) -> u32 {
    let mut rank = 0;
    let mut previous = sorted.first().map_or(NAN_BITS, |&(bits, _)| bits);
    for &(bits, index) in sorted {
        rank += u32::from(bits != previous);
        previous = bits;
        ranks[index as usize] = rank;
    }
    rank + u32::from(previous != NAN_BITS)
}

/// The number of distinct values that fit in `max_bytes` beside the ranks of `n_rows`.
fn max_fitting_values(n_rows: usize, max_bytes: usize) -> usize {
    // A rank is stored twice: in up to 2 or 4 bytes by column, and in about 2 or 3 by row.
    let bytes_per_rank = if n_rows > usize::from(u16::MAX) { 7 } else { 4 };
    let spare_bytes = max_bytes.saturating_sub(n_rows * bytes_per_rank);
    spare_bytes / size_of::<f64>()
}

/// The distinct values of a list, numbered in order of first appearance.
struct HashedValues {
    /// The number of each row's value.
    ids: Vec<u32>,
    /// The first row that has each value.
    first_rows: Vec<u32>,
}

impl HashedValues {
    /// Numbers values by their [`ordered_bits`], unless too many are distinct.
    fn new(values: impl ExactSizeIterator<Item = u64>) -> Result<Option<Self>> {
        // No value has these bits.
        const EMPTY: u64 = 0;

        let mut table = vec![(EMPTY, 0); HASH_SLOTS];
        let mut ids = memory::zeros(values.len())?;
        let mut first_rows = Vec::new();
        for ((row, bits), id) in values.enumerate().zip(&mut ids) {
            let mut slot = hash_slot(bits);
            *id = loop {
                let (stored_bits, stored_id) = table[slot];
                if stored_bits == bits {
                    break stored_id;
                } else if stored_bits != EMPTY {
                    slot = (slot + 1) % HASH_SLOTS;
                } else if first_rows.len() < MAX_HASHED_VALUES {
                    table[slot] = (bits, first_rows.len() as u32);
                    first_rows.push(row as u32);
                } else {
                    return Ok(None);
                }
            };
        }
        Ok(Some(Self { ids, first_rows }))
    }
}

/// Fibonacci hashing: the top bits of a product with 2⁶⁴ over the golden ratio.
#[inline(always)]
fn hash_slot(bits: u64) -> usize {
    let product = (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product >> (u64::BITS - HASH_SLOTS.ilog2())) as usize
}

/// Bits that order as the values do, with both zeros equal and every NaN last.
#[inline(always)]
pub(crate) fn ordered_bits(value: f64) -> u64 {
    const SIGN: u64 = 1 << 63;

    // Adding zero turns -0 into 0.
    match (value + 0.0).to_bits() {
        _ if value.is_nan() => NAN_BITS,
        bits if bits & SIGN == 0 => bits | SIGN,
        bits => !bits,
    }
}

/// Sorts `entries` by their first members. A long list is first partitioned about its median, so
/// that the halves can go to different threads, and cancellation can be checked between them.
pub(crate) fn sort_interruptibly(entries: &mut [(u64, u32)], ctx: Context) -> Result<()> {
    let task_len = entries.len().div_ceil(ctx.threads());
    let task_len = task_len.clamp(MIN_PARALLEL_SORT, MAX_UNINTERRUPTED_SORT);
    let mut parts = vec![entries];
    while parts[0].len() > task_len {
        let halves = ctx.map(parts.into_iter(), |part| {
            let (low, _, high) = part.select_nth_unstable_by_key(part.len() / 2, |&(key, _)| key);
            Ok([low, high])
        })?;
        parts = halves.into_flattened();
    }

    if let [part] = &mut parts[..] {
        part.sort_unstable_by_key(|&(key, _)| key);
        return Ok(());
    }
    ctx.for_each(parts.into_iter(), |part| {
        part.sort_unstable_by_key(|&(key, _)| key);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, table};

    #[test]
    fn a_rank_is_the_number_of_smaller_distinct_values() -> Result<()> {
        // The longer lists are hashed, and those without ties overflow the hash table.
        let mut lists = Vec::new();
        for (hazard, len) in Hazard::ALL.into_iter().flat_map(|h| [(h, 50), (h, 1500)]) {
            let mut values = table(hazard, len, 1, 0).into_values();
            values[..5].copy_from_slice(&[0.0, -0.0, f64::NAN, -f64::NAN, f64::MIN]);
            lists.push(values);
        }
        // These have two values, but perhaps for the last.
        for pair in [[0.0, 1.0], [3.0, -0.0], [f64::NAN, 1.0], [1.0, f64::NAN], [2.0, 2.0]] {
            for last in [pair[0], 0.0, f64::NAN] {
                lists.push([pair.repeat(VALUES_PER_BLOCK), vec![last]].concat());
            }
        }

        for values in lists {
            let mut distinct: Vec<f64> = values.iter().copied().filter(|v| !v.is_nan()).collect();
            distinct.sort_by(f64::total_cmp);
            distinct.dedup();
            let rank = |value: &f64| distinct.partition_point(|v| v < value || value.is_nan());
            let expected: Vec<u32> = values.iter().map(|value| rank(value) as u32).collect();

            for max_bytes in [0, usize::MAX] {
                let ranking = Ranking::new(&values, max_bytes, Context::default())?;
                assert_eq!(ranking.ranks, expected);
                assert_eq!(ranking.n_distinct as usize, distinct.len());

                let are_kept = max_bytes > 0 || distinct.len() <= MIN_KEPT_VALUES;
                assert_eq!(ranking.distinct, if are_kept { &distinct[..] } else { &[] });
            }
        }
        Ok(())
    }
}
