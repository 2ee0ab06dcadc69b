//! Checks that memory is available, made before it is allocated.

use std::hint::black_box;

#[cfg(all(feature = "python", target_os = "linux"))]
use super::headroom;
use super::limit;
use crate::{Error, Result};

/// Requests up to this size are not compared with the memory limit, because finding the limit reads
/// several system files. The value is a heuristic: filling so much memory takes far longer.
const MAX_UNCHECKED_BYTES: f64 = (64 << 20) as f64;

/// [`ensure_room`] makes no trial allocation up to this size, which the headroom can cover.
const MAX_UNPROBED_BYTES: f64 = (1 << 20) as f64;

/// The advice in an error whose caller has nothing more specific to say.
pub(super) const ADVICE: &str = "Use fewer rows or columns in one call, or raise the memory limit.";

/// Fails with [`Error::Memory`] unless `bytes` more are available.
///
/// Call it before a step that allocates inside a dependency, such as a factorisation.
pub(crate) fn ensure_room(bytes: f64, what: &'static str, advice: &'static str) -> Result<()> {
    if bytes <= MAX_UNPROBED_BYTES || (is_within_limit(bytes) && can_allocate(bytes)) {
        check_headroom()
    } else {
        Err(Error::Memory { what, bytes, advice })
    }
}

/// Fails unless there is room for the buffer that a stable sort of `values` allocates.
pub(crate) fn ensure_room_to_sort<T>(values: &[T]) -> Result<()> {
    ensure_room(size_of_val(values) as f64, "Sorting", ADVICE)
}

/// Whether the allocator grants `bytes`. A system that overcommits may grant more than it has.
pub(crate) fn can_allocate(bytes: f64) -> bool {
    let mut trial = Vec::<u8>::new();
    let is_granted = trial.try_reserve_exact(bytes as usize).is_ok();
    // The compiler would remove an allocation that nothing uses.
    black_box(&trial);
    is_granted
}

/// Fails if so little address space is left that small allocations would soon abort.
#[inline]
pub(crate) fn check_headroom() -> Result<()> {
    #[cfg(all(feature = "python", target_os = "linux"))]
    if !headroom::ensure_mapped() {
        let bytes = headroom::HEADROOM_BYTES as f64;
        return Err(Error::Memory { what: "The next step", bytes, advice: ADVICE });
    }
    Ok(())
}

/// Whether `bytes` are within the limits of the machine and of the process's control groups.
#[inline]
pub(super) fn is_within_limit(bytes: f64) -> bool {
    bytes <= MAX_UNCHECKED_BYTES || bytes <= limit::available_bytes() as f64
}
