//! Carries a failed allocation out of code that cannot return a `Result`.

use std::panic::{self, AssertUnwindSafe};

use crate::{Error, Result};

/// Unwraps an allocation made where no `Result` can be returned, as for the buffers of a vector
/// kernel. An error unwinds to the nearest [`catch`].
///
/// Every item of a parallel loop and every call from Python runs under a `catch`. Anywhere else the
/// error is a panic, where the standard library would have aborted.
#[inline]
pub(crate) fn or_unwind<T>(allocated: Result<T>) -> T {
    allocated.unwrap_or_else(|error| panic::resume_unwind(Box::new(error)))
}

/// Calls `work`, and returns any error that [`or_unwind`] raises in it. Other panics pass through.
#[inline]
pub(crate) fn catch<T, E: From<Error>>(
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        match payload.downcast::<Error>() {
            Ok(error) => Err(E::from(*error)),
            Err(other) => panic::resume_unwind(other),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;
    use crate::memory::zeros;

    #[test]
    fn a_failed_allocation_inside_a_kernel_is_the_error_of_its_loop() {
        let allocate = |_| Ok(or_unwind(zeros::<u8>(usize::MAX)));
        let refused = Context::with_exactly(3).map(0..8, allocate);
        assert!(matches!(refused, Err(Error::Memory { .. })));
    }
}
