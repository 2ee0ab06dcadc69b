//! Vector code, chosen when the program runs.
//!
//! A kernel is a generic function over a [`Simd`] token, marked `#[inline(always)]` along with
//! all that it calls, and entered through `vectorized!`. Whatever is not inlined is compiled for
//! the baseline, so a parallel loop enters inside each task.

pub(crate) mod dispatch;
pub(crate) mod masked;
pub(crate) mod math;
pub(crate) mod product;
pub(crate) mod sort;
pub(crate) mod term;
pub(crate) mod vector;

pub use dispatch::level_name;
pub(crate) use dispatch::vectorized;
pub(crate) use fearless_simd::prelude::*;

use crate::{Float, memory};

/// The widest vector of `T` that `S` has.
pub(crate) type Vector<S, T> = <T as SimdFloatElement>::Native<S>;

/// The number of `T` in a vector of `S`.
#[inline(always)]
pub(crate) const fn lanes<S: Simd, T: Float>() -> usize {
    <Vector<S, T> as SimdBase<S>>::LEN
}

/// `value` in every lane.
#[inline(always)]
pub(crate) fn splat<S: Simd, T: Float>(simd: S, value: T) -> Vector<S, T> {
    SimdBase::splat(simd, value)
}

/// The vector at the front of `values`.
#[inline(always)]
pub(crate) fn load<S: Simd, T: Float>(simd: S, values: &[T]) -> Vector<S, T> {
    SimdBase::from_slice(simd, &values[..lanes::<S, T>()])
}

/// The vector at the front of `values`, widened to `f64`.
#[inline(always)]
pub(crate) fn load_f64<S: Simd, T: Float>(simd: S, values: &[T]) -> Vector<S, f64> {
    let values = &values[..lanes::<S, f64>()];
    SimdBase::from_fn(
        simd,
        #[inline(always)]
        |lane| values[lane].f64(),
    )
}

/// Writes `vector` to the front of `out`.
#[inline(always)]
pub(crate) fn store<S: Simd, V: SimdBase<S>>(vector: V, out: &mut [V::Element]) {
    vector.store_slice(&mut out[..V::LEN]);
}

/// Calls `each`, in order, with every place in `0..len` that passes a `test` too erratic to branch
/// on. Tests are gathered into bit masks: the usual branch-free store to `list[count]` stalls every
/// later load on processors that do not speculate past stores, as many cloud machines do not.
#[inline(always)]
pub(crate) fn for_each_where(
    len: usize,
    test: impl Fn(usize) -> bool,
    mut each: impl FnMut(usize),
) {
    for first in (0..len).step_by(64) {
        let mut mask = 0;
        for bit in 0..64.min(len - first) {
            mask |= u64::from(test(first + bit)) << bit;
        }
        for_each_bit(
            mask,
            #[inline(always)]
            |bit| each(first + bit),
        );
    }
}

/// `work(len)`, compiled apart for the shortest lengths, at which a loop would be mostly its set-up.
#[inline(always)]
pub(crate) fn unrolled<R>(len: usize, work: impl FnOnce(usize) -> R) -> R {
    match len {
        1 => work(1),
        2 => work(2),
        3 => work(3),
        4 => work(4),
        _ => work(len),
    }
}

/// Calls `store` with what `load` gives for each of `0..len`, in order. A few loads come before their
/// stores, since a load may have to wait until the address of every earlier store is known.
#[inline(always)]
pub(crate) fn in_batches<L>(len: usize, load: impl Fn(usize) -> L, mut store: impl FnMut(L)) {
    for at in (0..len / 4).map(|batch| 4 * batch) {
        let loaded = (load(at), load(at + 1), load(at + 2), load(at + 3));
        store(loaded.0);
        store(loaded.1);
        store(loaded.2);
        store(loaded.3);
    }
    for at in len / 4 * 4..len {
        store(load(at));
    }
}

/// Calls `each`, in order, with every place at which `bytes` holds `wanted`.
#[inline(always)]
pub(crate) fn for_each_equal(bytes: &[u8], wanted: u8, mut each: impl FnMut(usize)) {
    let (words, rest) = bytes.as_chunks::<64>();
    let mut last = [!wanted; 64];
    last[..rest.len()].copy_from_slice(rest);
    vectorized!(simd => for (word, bytes) in words.iter().chain([&last]).enumerate() {
        let mask = fearless_simd::u8x64::load_array_ref(simd, bytes).simd_eq(wanted).to_bitmask();
        for_each_bit(mask, #[inline(always)] |bit| each(64 * word + bit));
    });
}

/// The places of the set bits, lowest first. The length is known, so `extend` checks room only once.
#[inline(always)]
pub(crate) fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    (0..mask.count_ones()).map(
        #[inline(always)]
        move |_| {
            let place = mask.trailing_zeros() as usize;
            mask &= mask - 1;
            place
        },
    )
}

/// Calls `each` with the place of every set bit, lowest first.
#[inline(always)]
pub(crate) fn for_each_bit(mut mask: u64, mut each: impl FnMut(usize)) {
    while mask != 0 {
        each(mask.trailing_zeros() as usize);
        mask &= mask - 1;
    }
}

/// Asks for the start of `values` to be brought into cache; the hardware follows on from there.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    prefetch_all(&values[..values.len().min(256 / size_of::<T>())]);
}

/// Asks for all of `values` to be brought into cache.
#[inline(always)]
pub(crate) fn prefetch_all<T>(values: &[T]) {
    for line in values.chunks((64 / size_of::<T>()).max(1)) {
        prefetch_line(&line[0]);
    }
    if let Some(last) = values.last() {
        prefetch_line(last);
    }
}

/// Asks for the cache line that holds `value`.
#[inline(always)]
pub(crate) fn prefetch_line<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch reads nothing that the program can see, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    let _ = value;
}

/// A growable buffer that starts on a cache line, so that no vector straddles two.
#[derive(Default)]
pub(crate) struct Aligned<T> {
    values: Vec<T>,
    start: usize,
}

impl<T: Float> Aligned<T> {
    /// The first `len` values, grown to if need be. They hold leftovers.
    pub fn reserve(&mut self, len: usize) -> &mut [T] {
        if self.values.len() < self.start + len {
            self.values = memory::or_unwind(memory::zeros(len + 64 / size_of::<T>()));
            self.start = self.values.as_ptr().addr().wrapping_neg() % 64 / size_of::<T>();
        }
        &mut self.values[self.start..][..len]
    }

    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.values[self.start..]
    }
}
