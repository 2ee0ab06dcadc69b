//! Sorts eight lists at once, one in each lane of a vector, by a bitonic network (Batcher, 1968).
//!
//! That is O(m log² m), but a comparison of eight pairs is two instructions and never a branch. For
//! lists of up to some ten thousand keys, it is several times as fast as sorting them one by one.
//!
//! Every comparison leaves the lesser key at the lower place. So a list of any length is sorted as
//! if it went on with the greatest key up to a power of two.

use fearless_simd::u32x8;

use super::{Simd, SimdBase, vectorized};

/// The lists that are sorted together.
pub(crate) const LANES: usize = 8;

/// The rows that are sorted in registers.
pub(crate) const BLOCK: usize = 8;

/// A key of each list.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(crate) struct Keys(pub [u32; LANES]);

impl Keys {
    /// What a list is filled up with.
    pub const LAST: Self = Self([u32::MAX; LANES]);
}

/// Puts each lane of `rows`, which are whole blocks, in rising order.
pub(crate) fn sort_lanes(rows: &mut [Keys]) {
    assert!(rows.len().is_multiple_of(BLOCK));
    vectorized!(simd => {
        for block in rows.as_chunks_mut::<BLOCK>().0 {
            exchange(simd, block, [0, 1, 2, 3, 4, 5, 6, 7], #[inline(always)] |keys| {
                order(keys, [(0, 2), (1, 3), (4, 6), (5, 7), (0, 4), (1, 5), (2, 6), (3, 7)]);
                order(keys, [(0, 1), (2, 3), (4, 5), (6, 7), (2, 4), (3, 5), (1, 4), (3, 6)]);
                order(keys, [(1, 2), (3, 4), (5, 6)]);
            });
        }
        for stages in 4..=rows.len().next_power_of_two().ilog2() {
            let span = 1 << stages;
            for part in rows.chunks_mut(span).filter(|part| part.len() > span / 2) {
                merge(simd, part, span);
            }
        }
    });
}

/// Sorts up to `span` rows, of which each half is sorted.
#[inline(always)]
fn merge<S: Simd>(simd: S, rows: &mut [Keys], span: usize) {
    // Three stages are done for each load and store, and what is left over comes first.
    let mut span = match span.ilog2() % 3 {
        1 => pass::<S, 2, true>(simd, rows, span),
        2 => pass::<S, 4, true>(simd, rows, span),
        _ => pass::<S, 8, true>(simd, rows, span),
    };
    while span > BLOCK {
        for part in rows.chunks_mut(span) {
            pass::<S, 8, false>(simd, part, span);
        }
        span /= 8;
    }
    for block in rows.as_chunks_mut::<BLOCK>().0 {
        pass::<S, 8, false>(simd, block, BLOCK);
    }
}

/// Takes a bitonic `block` of `span` rows, or two sorted `HALVES`, to `N` bitonic parts in order.
/// Returns their span.
#[inline(always)]
fn pass<S: Simd, const N: usize, const HALVES: bool>(
    simd: S,
    block: &mut [Keys],
    span: usize,
) -> usize {
    let step = span / N;
    for offset in 0..step.min(block.len()) {
        let mut places = [0; N];
        for (j, place) in places.iter_mut().enumerate() {
            *place = j * step + if HALVES && j >= N / 2 { step - 1 - offset } else { offset };
        }
        exchange::<S, N>(
            simd,
            block,
            places,
            #[inline(always)]
            |keys| {
                for j in 0..N / 2 {
                    order(keys, [(j, if HALVES { N - 1 - j } else { j + N / 2 })]);
                }
                if N == 8 {
                    order(keys, [(0, 2), (1, 3), (4, 6), (5, 7)]);
                }
                for j in (0..N / 2).filter(|_| N > 2) {
                    order(keys, [(2 * j, 2 * j + 1)]);
                }
            },
        );
    }
    step
}

/// Runs a `network` in registers on the rows at some `places`, which rise.
#[inline(always)]
fn exchange<S: Simd, const N: usize>(
    simd: S,
    rows: &mut [Keys],
    places: [usize; N],
    network: impl Fn(&mut [u32x8<S>]),
) {
    let mut keys = [u32x8::splat(simd, u32::MAX); N];
    for (key, &place) in keys.iter_mut().zip(&places) {
        if let Some(row) = rows.get(place) {
            *key = u32x8::load_array_ref(simd, &row.0);
        }
    }
    network(&mut keys);
    for (key, &place) in keys.iter().zip(&places) {
        if let Some(row) = rows.get_mut(place) {
            key.store_array(&mut row.0);
        }
    }
}

#[inline(always)]
fn order<S: Simd, const N: usize>(keys: &mut [u32x8<S>], pairs: [(usize, usize); N]) {
    for &(low, high) in &pairs {
        (keys[low], keys[high]) = (keys[low].min(keys[high]), keys[low].max(keys[high]));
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
            // From two values, which tie all the time, to any.
            let mut draw = |lane: usize| (rng.bits() as u32) >> (31 - 31 * lane / (LANES - 1));
            let given: Vec<Keys> = (0..len).map(|_| Keys(std::array::from_fn(&mut draw))).collect();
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
