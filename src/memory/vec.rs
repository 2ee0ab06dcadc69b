//! Fallible twins of the functions of the standard library that allocate a `Vec`.

use bytemuck::Zeroable;

use super::checks::{ADVICE, check_headroom, is_within_limit};
use crate::{Error, Result};

/// Calls `allocate`, which asks for `len` values of `T`, unless they exceed the memory limit.
#[inline]
fn try_allocate<T, R>(len: usize, allocate: impl FnOnce() -> Option<R>) -> Result<R> {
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
    try_allocate::<T, _>(additional, || values.try_reserve(additional).ok())
}

/// As [`Vec::with_capacity`].
#[inline]
pub(crate) fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    try_allocate::<T, _>(capacity, || values.try_reserve_exact(capacity).ok())?;
    Ok(values)
}

/// As `vec![0; len]`: the system supplies the zeros, page by page, when they are first touched.
#[inline]
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    try_allocate::<T, _>(len, || bytemuck::try_zeroed_vec(len).ok())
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
    let (min_len, max_len) = items.size_hint();
    reserve(values, min_len)?;
    if max_len == Some(min_len) {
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

/// The values of a matrix of zeros, for an array large enough to deserve an error of its own.
///
/// The error names the matrix as `what`, and gives `advice` on how to need less memory.
pub(crate) fn matrix_of_zeros<T: Zeroable>(
    n_rows: usize,
    n_cols: usize,
    what: &'static str,
    advice: &'static str,
) -> Result<Vec<T>> {
    let bytes = n_rows as f64 * n_cols as f64 * size_of::<T>() as f64;
    let values = n_rows.checked_mul(n_cols).and_then(|len| zeros(len).ok());
    let mut values = values.ok_or(Error::Memory { what, bytes, advice })?;
    prefer_huge_pages(&mut values);
    Ok(values)
}

/// Asks Linux to back a large array with huge pages, as NumPy does. Without them, writing the array
/// for the first time is mostly page faults.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let bytes = size_of_val(values);
    // At this size the array holds a whole huge page, wherever it starts.
    if bytes >= 2 * HUGE_PAGE_BYTES {
        let start = values.as_mut_ptr().cast::<libc::c_void>();
        let skipped = start.addr().wrapping_neg() % HUGE_PAGE_BYTES;
        #[allow(unsafe_code)]
        // SAFETY: the range lies inside `values`, and the advice changes no contents.
        unsafe {
            libc::madvise(start.byte_add(skipped), bytes - skipped, libc::MADV_HUGEPAGE);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages<T>(_values: &mut [T]) {}

/// Frees a vector, and gives its pages back to the system at once.
///
/// An allocator keeps small blocks for later requests, and cannot use them for a large one. So
/// copying many of them into one array would otherwise take the memory of both.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(crate) fn release<T: Copy>(mut values: Vec<T>) {
    // SAFETY: this only reads a setting.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let bytes = size_of_val(&values[..]);
    let start = values.as_mut_ptr().cast::<libc::c_void>();
    let skipped = start.addr().wrapping_neg() % page_bytes;
    let whole_bytes = bytes.saturating_sub(skipped) / page_bytes * page_bytes;
    if whole_bytes > 0 {
        // SAFETY: these whole pages lie inside `values`, whose items are never read again.
        unsafe { libc::madvise(start.byte_add(skipped), whole_bytes, libc::MADV_DONTNEED) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn release<T: Copy>(_values: Vec<T>) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_past_the_address_space_is_an_error_not_a_wrap() {
        let refused = matrix_of_zeros::<f64>(1 << 40, 1 << 40, "the table", "Ask for less.");
        assert!(matches!(refused, Err(Error::Memory { .. })));
    }
}
