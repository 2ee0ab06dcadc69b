//! Sorts eight lists at once, one in each lane of a vector, by a bitonic network (Batcher, 1968).
//!
//! That takes O(m log² m) comparisons for lists of m keys, but a comparison of eight pairs is two
//! instructions and never a branch. For lists of up to some ten thousand keys, it is several times
//! as fast as sorting them one by one.
//!
//! Every comparator leaves the smaller key at the lower index. So a list of any length can be
//! sorted as if it were padded with the largest key up to a power of two.

use fearless_simd::u32x8;

use super::{Simd, SimdBase, vectorized};

/// The number of lists that are sorted together.
pub(crate) const LANES: usize = 8;

/// The number of rows that are sorted in registers.
pub(crate) const BLOCK: usize = 8;

/// The keys that the lists have at one index.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(crate) struct KeyRow(pub [u32; LANES]);

impl KeyRow {
    /// The largest key in every lane, with which lists are padded to whole blocks.
    pub const PADDING: Self = Self([u32::MAX; LANES]);
}

/// Sorts each lane of `rows` in ascending order. The rows must be a whole number of blocks.
pub(crate) fn sort_lanes(rows: &mut [KeyRow]) {
    assert!(rows.len().is_multiple_of(BLOCK));
    vectorized!(simd => merge_sort(simd, rows));
}

/// Sorts each block, and then merges runs of twice the length until one is left.
#[inline(always)]
fn merge_sort<S: Simd>(simd: S, rows: &mut [KeyRow]) {
    for block in rows.as_chunks_mut::<BLOCK>().0 {
        sort_block(simd, block);
    }
    for level in BLOCK.ilog2() + 1..=rows.len().next_power_of_two().ilog2() {
        let run_len = 1 << level;
        for run in rows.chunks_mut(run_len).filter(|run| run.len() > run_len / 2) {
            merge(simd, run, run_len);
        }
    }
}

/// Sorts eight rows by a network of 19 comparators.
#[inline(always)]
fn sort_block<S: Simd>(simd: S, block: &mut [KeyRow; BLOCK]) {
    apply_network(
        simd,
        block,
        [0, 1, 2, 3, 4, 5, 6, 7],
        #[inline(always)]
        |keys| {
            compare_exchange(keys, [(0, 2), (1, 3), (4, 6), (5, 7)]);
            compare_exchange(keys, [(0, 4), (1, 5), (2, 6), (3, 7)]);
            compare_exchange(keys, [(0, 1), (2, 3), (4, 5), (6, 7)]);
            compare_exchange(keys, [(2, 4), (3, 5), (1, 4), (3, 6)]);
            compare_exchange(keys, [(1, 2), (3, 4), (5, 6)]);
        },
    );
}

/// Merges the two sorted halves of a run of `run_len` rows. The second half may be cut short.
#[inline(always)]
fn merge<S: Simd>(simd: S, rows: &mut [KeyRow], run_len: usize) {
    // A pass does three stages of the network for each load and store. The first pass does fewer,
    // if the number of stages is not a multiple of three.
    let mut part_len = match run_len.ilog2() % 3 {
        1 => bitonic_split::<S, 2, true>(simd, rows, run_len),
        2 => bitonic_split::<S, 4, true>(simd, rows, run_len),
        _ => bitonic_split::<S, 8, true>(simd, rows, run_len),
    };
    while part_len > BLOCK {
        for part in rows.chunks_mut(part_len) {
            bitonic_split::<S, 8, false>(simd, part, part_len);
        }
        part_len /= 8;
    }
    for block in rows.as_chunks_mut::<BLOCK>().0 {
        bitonic_split::<S, 8, false>(simd, block, BLOCK);
    }
}

/// Splits a run of `run_len` rows into `N` bitonic parts, with no key of one above any key of the
/// next, and returns the length of a part. The run is two `SORTED_HALVES`, or else is bitonic.
#[inline(always)]
fn bitonic_split<S: Simd, const N: usize, const SORTED_HALVES: bool>(
    simd: S,
    run: &mut [KeyRow],
    run_len: usize,
) -> usize {
    let part_len = run_len / N;
    for offset in 0..part_len.min(run.len()) {
        let mut indices = [0; N];
        for (j, index) in indices.iter_mut().enumerate() {
            // Two sorted halves are bitonic if the second is read backwards.
            let is_reversed = SORTED_HALVES && j >= N / 2;
            *index = j * part_len + if is_reversed { part_len - 1 - offset } else { offset };
        }
        apply_network::<S, N>(
            simd,
            run,
            indices,
            #[inline(always)]
            |keys| {
                for j in 0..N / 2 {
                    let partner = if SORTED_HALVES { N - 1 - j } else { j + N / 2 };
                    compare_exchange(keys, [(j, partner)]);
                }
                if N == 8 {
                    compare_exchange(keys, [(0, 2), (1, 3), (4, 6), (5, 7)]);
                }
                if N > 2 {
                    for j in 0..N / 2 {
                        compare_exchange(keys, [(2 * j, 2 * j + 1)]);
                    }
                }
            },
        );
    }
    part_len
}

/// Loads the rows at ascending `indices`, runs `network` on them in registers, and stores them.
/// An index past the end reads as padding.
#[inline(always)]
fn apply_network<S: Simd, const N: usize>(
    simd: S,
    rows: &mut [KeyRow],
    indices: [usize; N],
    network: impl Fn(&mut [u32x8<S>]),
) {
    let mut keys = [u32x8::splat(simd, u32::MAX); N];
    for (key, &index) in keys.iter_mut().zip(&indices) {
        if let Some(row) = rows.get(index) {
            *key = u32x8::load_array_ref(simd, &row.0);
        }
    }
    network(&mut keys);
    for (key, &index) in keys.iter().zip(&indices) {
        if let Some(row) = rows.get_mut(index) {
            key.store_array(&mut row.0);
        }
    }
}

/// For each pair of indices in turn, leaves the smaller keys at the first.
#[inline(always)]
fn compare_exchange<S: Simd, const N: usize>(keys: &mut [u32x8<S>], pairs: [(usize, usize); N]) {
    for &(low, high) in &pairs {
        let smaller = keys[low].min(keys[high]);
        let larger = keys[low].max(keys[high]);
        keys[low] = smaller;
        keys[high] = larger;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn every_lane_equals_a_plain_sort() {
        let mut rng = Rng::new(1);
        for len in (0..70).chain([127, 128, 129, 515]).map(|blocks| blocks * BLOCK) {
            // The first lane has only two distinct keys, and the last has all 32 bits.
            let mut draw = |lane: usize| (rng.next_u64() as u32) >> (31 - 31 * lane / (LANES - 1));
            let given: Vec<KeyRow> =
                (0..len).map(|_| KeyRow(std::array::from_fn(&mut draw))).collect();
            let mut rows = given.clone();
            sort_lanes(&mut rows);
            for lane in 0..LANES {
                let mut expected: Vec<u32> = given.iter().map(|row| row.0[lane]).collect();
                expected.sort_unstable();
                assert!(rows.iter().map(|row| row.0[lane]).eq(expected), "{len} rows");
            }
        }
    }
}
