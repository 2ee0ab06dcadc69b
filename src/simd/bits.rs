//! Loops over the indices that pass a test, by way of bit masks.
//!
//! A branch on each index is slow when the outcome cannot be predicted. The usual branch-free
//! remedy, a store to `list[count]`, stalls every later load on processors that do not speculate
//! past stores, as many cloud machines do not. So 64 outcomes at a time are gathered into a mask,
//! and the loop visits its set bits.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::vectorized;

const MASK_BITS: usize = u64::BITS as usize;

/// Calls `visit` with the index of every set bit of `mask`, lowest first.
#[inline(always)]
pub(crate) fn for_each_bit(mut mask: u64, mut visit: impl FnMut(usize)) {
    while mask != 0 {
        visit(mask.trailing_zeros() as usize);
        mask &= mask - 1;
    }
}

/// The indices of the set bits of `mask`, lowest first. The iterator knows its length, so `extend`
/// checks its capacity only once.
#[inline(always)]
pub(crate) fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    (0..mask.count_ones()).map(
        #[inline(always)]
        move |_| {
            let bit = mask.trailing_zeros() as usize;
            mask &= mask - 1;
            bit
        },
    )
}

/// Calls `visit`, in order, with every index in `0..len` that passes `test`.
#[inline(always)]
pub(crate) fn for_each_where(
    len: usize,
    test: impl Fn(usize) -> bool,
    mut visit: impl FnMut(usize),
) {
    for first in (0..len).step_by(MASK_BITS) {
        let mut mask = 0;
        for bit in 0..MASK_BITS.min(len - first) {
            mask |= u64::from(test(first + bit)) << bit;
        }
        for_each_bit(
            mask,
            #[inline(always)]
            |bit| visit(first + bit),
        );
    }
}

/// Calls `visit`, in order, with every index at which `bytes` holds `wanted`.
#[inline(always)]
pub(crate) fn for_each_equal(bytes: &[u8], wanted: u8, mut visit: impl FnMut(usize)) {
    vectorized!(simd => for_each_equal_kernel(simd, bytes, wanted, &mut visit));
}

#[inline(always)]
fn for_each_equal_kernel<S: Simd>(
    simd: S,
    bytes: &[u8],
    wanted: u8,
    visit: &mut impl FnMut(usize),
) {
    let (blocks, rest) = bytes.as_chunks::<MASK_BITS>();
    let mut padded_rest = [!wanted; MASK_BITS];
    padded_rest[..rest.len()].copy_from_slice(rest);

    for (index, block) in blocks.iter().chain([&padded_rest]).enumerate() {
        let mask = u8x64::load_array_ref(simd, block).simd_eq(wanted).to_bitmask();
        for_each_bit(
            mask,
            #[inline(always)]
            |bit| visit(MASK_BITS * index + bit),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn masked_loops_visit_what_a_filter_does() {
        let mut rng = Rng::new(0);
        for len in [0, 1, 63, 64, 65, 128, 200] {
            let bytes: Vec<u8> = (0..len).map(|_| [0, 1, 255][rng.below(3)]).collect();
            for wanted in [0, 255] {
                let expected: Vec<usize> = (0..len).filter(|&i| bytes[i] == wanted).collect();

                let mut found = Vec::new();
                for_each_equal(&bytes, wanted, |i| found.push(i));
                assert_eq!(found, expected);

                found.clear();
                for_each_where(len, |i| bytes[i] == wanted, |i| found.push(i));
                assert_eq!(found, expected);
            }
        }
        assert!(set_bits(1 << 63 | 0b101).eq([0, 2, 63]));
    }
}
