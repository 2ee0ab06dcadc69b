//! Allocations that grow with the data. They fail with [`Error::Memory`], where `vec!`, `collect`,
//! `to_vec` and `push` would abort the process, or the system would grant them and kill it later.
//!
//! A request is compared with the [`limit`] of the machine and the control groups, and then put to
//! the allocator. Lists too short to matter are left to the standard library, and in the extension
//! module to the headroom. A small request here costs a few comparisons more than its namesake in the standard library.

#[cfg(all(feature = "python", target_os = "linux"))]
mod headroom;
mod limit;

use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};

use bytemuck::Zeroable;

use crate::{Error, Result};

/// Smaller requests are not worth asking for the limit, which reads several system files.
const ASK_ABOVE_BYTES: f64 = (64 << 20) as f64;

/// Smaller requests are left to the headroom.
const PROBE_ABOVE_BYTES: f64 = (1 << 20) as f64;

const ADVICE: &str = "Use fewer rows or columns in one call, or raise the memory limit.";

/// Fails with [`Error::Memory`] unless `bytes` more can be had now. It goes before a step that
/// allocates out of our sight, such as a factorisation or a stable sort.
pub(crate) fn ensure_room(bytes: f64, what: &'static str, advice: &'static str) -> Result<()> {
    if bytes <= PROBE_ABOVE_BYTES || (is_within_limit(bytes) && can_allocate(bytes)) {
        check_headroom()
    } else {
        Err(Error::Memory { what, bytes, advice })
    }
}

/// Fails unless there is room for the buffer that a stable sort of `values` allocates.
pub(crate) fn ensure_room_to_sort<T>(values: &[T]) -> Result<()> {
    ensure_room(size_of_val(values) as f64, "Sorting", ADVICE)
}

/// Whether the allocator grants `bytes` now. It may do so beyond the memory that there is.
pub(crate) fn can_allocate(bytes: f64) -> bool {
    let mut probe = Vec::<u8>::new();
    let is_granted = probe.try_reserve_exact(bytes as usize).is_ok();
    // The compiler would remove an allocation that nothing uses.
    black_box(&probe);
    is_granted
}

/// Fails if so little address space is left that small allocations would soon abort.
#[inline]
pub(crate) fn check_headroom() -> Result<()> {
    #[cfg(all(feature = "python", target_os = "linux"))]
    headroom::check()?;
    Ok(())
}

/// Whether the machine and the process's control groups have `bytes` to give.
#[inline]
fn is_within_limit(bytes: f64) -> bool {
    bytes <= ASK_ABOVE_BYTES || bytes <= limit::available_bytes() as f64
}

/// Calls `allocate`, which asks for `len` values, unless the limit rules that out.
#[inline]
fn attempt<T, R>(len: usize, allocate: impl FnOnce() -> Option<R>) -> Result<R> {
    let bytes = len as f64 * size_of::<T>() as f64;
    match is_within_limit(bytes).then(allocate).flatten() {
        Some(granted) => check_headroom().map(|()| granted),
        None => Err(Error::Memory { what: "A working array", bytes, advice: ADVICE }),
    }
}

/// As [`Vec::reserve`].
#[inline]
pub(crate) fn reserve<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    if additional <= values.capacity() - values.len() { Ok(()) } else { grow(values, additional) }
}

#[cold]
fn grow<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    // The capacity at least doubles, which keeps the cost of many small additions linear.
    let additional = additional.max(values.len());
    attempt::<T, _>(additional, || values.try_reserve(additional).ok())
}

/// As [`Vec::with_capacity`].
#[inline]
pub(crate) fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    attempt::<T, _>(capacity, || values.try_reserve_exact(capacity).ok())?;
    Ok(values)
}

/// As `vec![0; len]`: the system supplies the zeros, page by page, when they are first touched.
#[inline]
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    attempt::<T, _>(len, || bytemuck::try_zeroed_vec(len).ok())
}

/// As `vec![value; len]`. The clones of `value` must not allocate.
#[inline]
pub(crate) fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = with_capacity(len)?;
    values.resize(len, value);
    Ok(values)
}

/// As [`slice::to_vec`].
#[inline]
pub(crate) fn copy<T: Copy>(values: &[T]) -> Result<Vec<T>> {
    let mut copy = with_capacity(values.len())?;
    copy.extend_from_slice(values);
    Ok(copy)
}

/// As [`Iterator::collect`].
#[inline]
pub(crate) fn collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let items = items.into_iter();
    let mut values = with_capacity(items.size_hint().0)?;
    extend(&mut values, items)?;
    Ok(values)
}

/// As [`Iterator::collect`] of results: the first error ends it.
pub(crate) fn try_collect<T>(items: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    let mut values = with_capacity(items.size_hint().0)?;
    items.try_for_each(|item| push(&mut values, item?))?;
    Ok(values)
}

/// As [`slice::concat`].
pub(crate) fn concat<T: Copy>(parts: &[Vec<T>]) -> Result<Vec<T>> {
    let mut values = with_capacity(parts.iter().map(Vec::len).sum())?;
    parts.iter().for_each(|part| values.extend_from_slice(part));
    Ok(values)
}

/// As [`Vec::push`].
#[inline]
pub(crate) fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    reserve(values, 1)?;
    values.push(value);
    Ok(())
}

/// As [`Vec::extend`].
#[inline]
pub(crate) fn extend<T>(values: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Result<()> {
    let mut items = items.into_iter();
    let (fewest, most) = items.size_hint();
    reserve(values, fewest)?;
    if most == Some(fewest) {
        values.extend(items);
        Ok(())
    } else {
        items.try_for_each(|item| push(values, item))
    }
}

/// As [`Vec::resize`].
#[inline]
pub(crate) fn resize<T: Clone>(values: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    reserve(values, len.saturating_sub(values.len()))?;
    values.resize(len, value);
    Ok(())
}

/// The value of an allocation made where no `Result` can be returned, as for the buffers of a
/// vector kernel. A refusal unwinds to the nearest [`catch`].
///
/// Every item of a parallel loop and every call from Python runs under one. Anywhere else the
/// refusal is a panic, where the standard library would have aborted.
#[inline]
pub(crate) fn or_unwind<T>(allocated: Result<T>) -> T {
    allocated.unwrap_or_else(|error| panic::resume_unwind(Box::new(error)))
}

/// Calls `work`, and returns a refusal from [`or_unwind`] as its error.
#[inline]
pub(crate) fn catch<T, E: From<Error>>(
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let refusal: Box<Error> =
            payload.downcast().unwrap_or_else(|other| panic::resume_unwind(other));
        Err(E::from(*refusal))
    })
}

/// A table of `rows` times `cols` zeros, whose refusal names it and says how to need less.
pub(crate) fn zeroed<T: Zeroable>(
    rows: usize,
    cols: usize,
    what: &'static str,
    advice: &'static str,
) -> Result<Vec<T>> {
    let bytes = rows as f64 * cols as f64 * size_of::<T>() as f64;
    let values = rows.checked_mul(cols).and_then(|len| zeros(len).ok());
    let mut values = values.ok_or(Error::Memory { what, bytes, advice })?;
    prefer_huge_pages(&mut values);
    Ok(values)
}

/// As NumPy does. Touching a large table for the first time is otherwise mostly page faults.
fn prefer_huge_pages<T>(values: &mut [T]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = values.as_mut_ptr().cast::<libc::c_void>();
        let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
        if size_of_val(values) >= 2 * HUGE_PAGE {
            #[allow(unsafe_code)]
            // SAFETY: the range lies inside `values`, and the advice changes no contents.
            unsafe {
                libc::madvise(
                    start.byte_add(skipped),
                    size_of_val(values) - skipped,
                    libc::MADV_HUGEPAGE,
                );
            }
        }
    }
    let _ = values;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_past_the_address_space_is_an_error_not_a_wrap() {
        let refused = zeroed::<f64>(1 << 40, 1 << 40, "the table", "Ask for less.");
        assert!(matches!(refused, Err(Error::Memory { .. })));
    }

    #[test]
    fn a_refusal_inside_a_kernel_is_the_error_of_its_loop() {
        let refused =
            crate::Context::with_exactly(3).map(0..8, |_| Ok(or_unwind(zeros::<u8>(usize::MAX))));
        assert!(matches!(refused, Err(Error::Memory { .. })));
    }
}
