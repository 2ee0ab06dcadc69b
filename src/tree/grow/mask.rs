//! Tests 64 keys at once, so that a loop over those that pass needs no unpredictable branch.

use fearless_simd::u8x64;

use crate::simd::{Simd, SimdBase, SimdMask};

/// A bit for each of up to 64 `keys` that passes a `test`.
#[inline(always)]
pub(super) fn bit_mask<S: Simd, K: Copy>(simd: S, keys: &[K], test: impl Fn(K) -> bool) -> u64 {
    let Some(keys) = keys.first_chunk::<64>() else {
        return keys.iter().rfold(0, |mask, &key| 2 * mask + u64::from(test(key)));
    };
    let mut flags = [0; 64];
    flags.iter_mut().zip(keys).for_each(|(flag, &key)| *flag = test(key).into());
    u8x64::load_array(simd, flags).simd_ne(0).to_bitmask()
}
