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
    rows.checked_mul(cols).and_then(|len| bytemuck::try_zeroed_vec(len).ok()).ok_or(Error::Memory {
        what,
        bytes,
        advice,
    })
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
