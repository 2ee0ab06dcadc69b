//! Allocations whose size the user controls: they fail at once, with a way out, where the
//! operating system would grant them and kill the process later.

use bytemuck::Zeroable;
use sysinfo::System;

use crate::{Error, Result};

/// Smaller requests are not worth the question, which reads several system files.
const ASK_ABOVE_BYTES: f64 = (1u64 << 30) as f64;

/// Fails with [`Error::Memory`] if `bytes` is more than this machine or container has.
pub(crate) fn ensure_room(bytes: f64, what: &'static str, advice: &'static str) -> Result<()> {
    if bytes > ASK_ABOVE_BYTES {
        let mut system = System::new();
        system.refresh_memory();
        let total = system.cgroup_limits().map_or(system.total_memory(), |c| c.total_memory);
        if bytes > total as f64 {
            return Err(Error::Memory { what, bytes, advice });
        }
    }
    Ok(())
}

/// A table of `rows` times `cols` zeros.
pub(crate) fn zeroed<T: Zeroable>(
    rows: usize,
    cols: usize,
    what: &'static str,
    advice: &'static str,
) -> Result<Vec<T>> {
    let bytes = rows as f64 * cols as f64 * size_of::<T>() as f64;
    ensure_room(bytes, what, advice)?;
    let values = rows.checked_mul(cols).and_then(|len| bytemuck::try_zeroed_vec(len).ok());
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
