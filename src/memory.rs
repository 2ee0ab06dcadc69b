//! Allocations that grow with the data. They fail with [`Error::Memory`], where `vec!`, `collect`,
//! `to_vec` and `push` would abort the process, or the system would grant them and kill it later.
//!
//! A small request costs one comparison more than its namesake in the standard library.

#![allow(dead_code)]

use std::hint::black_box;

use bytemuck::Zeroable;
use sysinfo::System;

use crate::{Error, Result};

/// Smaller requests are not worth the question, which reads several system files.
const ASK_ABOVE_BYTES: f64 = (1u64 << 30) as f64;

/// Fails with [`Error::Memory`] unless `bytes` more can be had now. It goes before a step that
/// allocates out of our sight, such as a factorisation or a stable sort.
pub(crate) fn ensure_room(bytes: f64, what: &'static str, advice: &'static str) -> Result<()> {
    const PROBE_ABOVE_BYTES: f64 = (1 << 20) as f64;
    let can_allocate = || {
        let mut probe = Vec::<u8>::new();
        let is_granted = probe.try_reserve_exact(bytes as usize).is_ok();
        // The compiler would remove an allocation that nothing uses.
        black_box(&probe);
        is_granted
    };
    if bytes <= PROBE_ABOVE_BYTES || (is_within_limit(bytes) && can_allocate()) {
        Ok(())
    } else {
        Err(Error::Memory { what, bytes, advice })
    }
}

/// Whether this machine or container has `bytes` at all.
#[inline]
fn is_within_limit(bytes: f64) -> bool {
    bytes <= ASK_ABOVE_BYTES || bytes <= limit() as f64
}

#[cold]
fn limit() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |c| c.total_memory)
}

/// The error for a working array of `len` values.
#[cold]
fn refusal<T>(len: usize) -> Error {
    Error::Memory {
        what: "A working array",
        bytes: len as f64 * size_of::<T>() as f64,
        advice: "Use fewer rows or columns in one call, or raise the memory limit.",
    }
}

/// As [`Vec::reserve`].
#[inline]
pub(crate) fn reserve<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    if additional <= values.capacity() - values.len() { Ok(()) } else { grow(values, additional) }
}

fn grow<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    let len = values.len().saturating_add(additional);
    let fits = is_within_limit(len as f64 * size_of::<T>() as f64);
    if fits && values.try_reserve(additional).is_ok() { Ok(()) } else { Err(refusal::<T>(len)) }
}

/// As [`Vec::with_capacity`].
#[inline]
pub(crate) fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let fits = is_within_limit(capacity as f64 * size_of::<T>() as f64);
    if fits && values.try_reserve_exact(capacity).is_ok() {
        Ok(values)
    } else {
        Err(refusal::<T>(capacity))
    }
}

/// As `vec![0; len]`: the system supplies the zeros, page by page, when they are first touched.
#[inline]
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let fits = is_within_limit(len as f64 * size_of::<T>() as f64);
    let values = fits.then(|| bytemuck::try_zeroed_vec(len).ok()).flatten();
    values.ok_or_else(|| refusal::<T>(len))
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
}
