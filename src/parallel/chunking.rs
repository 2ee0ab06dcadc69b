//! Cuts a range of rows into the items of a parallel loop.
//!
//! Nothing here depends on the thread count, so sums over these chunks do not either.

use std::ops::Range;

/// The work, in multiply-adds or the like, that makes it worth waking one more thread, which takes
/// some 30 µs.
pub(super) const WORK_PER_THREAD: usize = 200_000;

/// The bounds on the rows of a task. They are heuristics: a kernel needs several rows to fill its
/// tiles, and a loop needs several tasks to balance its threads.
const MIN_TASK_ROWS: usize = 32;
const MAX_TASK_ROWS: usize = 8192;

/// `0..len` in consecutive ranges of `size`, of which the last may be shorter.
pub(crate) fn chunks(
    len: usize,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    (0..len.div_ceil(size)).map(move |i| i * size..len.min((i + 1) * size))
}

/// The number of rows for one item of a parallel loop, where a row costs `row_work`.
///
/// It is a power of two, large enough to hide the cost of the queue, and small enough to balance
/// the threads and to notice Ctrl-C.
pub(crate) fn rows_per_task(row_work: usize) -> usize {
    let n_rows = 2 * WORK_PER_THREAD / row_work.max(1);
    n_rows.clamp(MIN_TASK_ROWS, MAX_TASK_ROWS).next_power_of_two()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_reach_past_32_bits() {
        let mut ranges = chunks((1 << 33) + 5, 1 << 32);
        assert_eq!(ranges.nth(2), Some(1 << 33..(1 << 33) + 5));
    }
}
