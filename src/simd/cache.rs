//! Prefetching, and buffers that are aligned to cache lines.

use crate::{Float, memory};

const CACHE_LINE_BYTES: usize = 64;

/// How much of a slice [`prefetch`] asks for. The value is a heuristic: a few lines are enough for
/// the hardware prefetcher to take over.
const PREFETCH_BYTES: usize = 4 * CACHE_LINE_BYTES;

/// Asks for the start of `values` to be brought into cache. The hardware follows on from there.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    prefetch_all(&values[..values.len().min(PREFETCH_BYTES / size_of::<T>())]);
}

/// Asks for all of `values` to be brought into cache.
#[inline(always)]
pub(crate) fn prefetch_all<T>(values: &[T]) {
    for line in values.chunks((CACHE_LINE_BYTES / size_of::<T>()).max(1)) {
        prefetch_line(&line[0]);
    }
    // A slice that starts in the middle of a line may reach into one more.
    if let Some(last) = values.last() {
        prefetch_line(last);
    }
}

/// Asks for the cache line that holds `value`. It does nothing except on x86-64.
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
    /// The index of the first value that is on a boundary between lines.
    start: usize,
}

impl<T: Float> Aligned<T> {
    /// The first `len` values. If the buffer has that many they keep their contents; otherwise it
    /// is replaced with zeros.
    pub fn prefix_mut(&mut self, len: usize) -> &mut [T] {
        if self.values.len() < self.start + len {
            let padding = CACHE_LINE_BYTES / size_of::<T>();
            self.values = memory::or_unwind(memory::zeros(len + padding));
            memory::prefer_huge_pages(&mut self.values);
            let skipped_bytes = self.values.as_ptr().addr().wrapping_neg() % CACHE_LINE_BYTES;
            self.start = skipped_bytes / size_of::<T>();
        }
        &mut self.values[self.start..][..len]
    }

    /// The memory, and the index in it of the first value.
    pub fn into_parts(self) -> (Vec<T>, usize) {
        (self.values, self.start)
    }

    /// The whole buffer, which may be longer than was asked for.
    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.values[self.start..]
    }
}
