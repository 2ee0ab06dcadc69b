//! A parallel sum of vectors, with the same bits at any thread count.
//!
//! Consecutive batches of rows form a *group*, which one thread sums into a vector of its own. The
//! groups' vectors are then added in order. Where the groups end depends on the sizes alone, and a
//! vector is kept only while an earlier group is unfinished.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::chunking::WORK_PER_THREAD;
use super::context::Context;
use super::mutex::lock;
use crate::simd::vector;
use crate::{Result, memory};

/// The most groups, and so the most threads, of one sum.
const MAX_GROUPS: usize = 128;

/// Each group zeroes and adds a vector, so it should do this many multiply-adds for each value of
/// that. The value is a heuristic, which trades this overhead against the number of threads.
const MIN_WORK_PER_VALUE: usize = 128;

/// The same for a split in two, which gains the most and so may have more overhead.
const MIN_WORK_PER_VALUE_OF_TWO: usize = 4;

impl Context<'_> {
    /// A vector of `len` sums, to which `add(scratch, batch, sums)` adds each of the `batches`.
    /// One batch costs `batch_work`, in multiply-adds or the like.
    pub(crate) fn sum<S: Default>(
        self,
        batches: impl ExactSizeIterator<Item = Range<usize>>,
        batch_work: usize,
        len: usize,
        add: impl Fn(&mut S, Range<usize>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        let batches = memory::collect(batches)?;
        let n_groups = group_count(batches.len().saturating_mul(batch_work), len);
        let groups = batches.chunks(batches.len().div_ceil(n_groups).max(1));

        let total = Mutex::new(OrderedSum::default());
        let zeros =
            || memory::matrix_of_zeros(1, len, "A table of sums", "Use fewer features or classes.");
        self.for_each_with(groups.enumerate(), S::default, |scratch, (index, group)| {
            let spare = lock(&total).spare.pop();
            let mut sums = match spare {
                Some(mut sums) => {
                    sums.fill(0.0);
                    sums
                }
                None => zeros()?,
            };
            for batch in group {
                add(scratch, batch.clone(), &mut sums)?;
                self.check_interrupt()?;
            }
            lock(&total).add(index, sums);
            Ok(())
        })?;

        let sums = lock(&total).sums.take();
        sums.map_or_else(zeros, Ok)
    }
}

/// The number of groups for `work` in all, on vectors of `len` values. It is a power of two.
fn group_count(work: usize, len: usize) -> usize {
    let affordable = |work_per_value: usize| work / (work_per_value * len + WORK_PER_THREAD);
    let count = affordable(MIN_WORK_PER_VALUE).max(affordable(MIN_WORK_PER_VALUE_OF_TWO).min(2));
    1 << count.clamp(1, MAX_GROUPS).ilog2()
}

/// Adds up vectors in the order of their indices, whatever the order in which they arrive.
#[derive(Default)]
struct OrderedSum {
    /// The sum of the vectors before `next_index`.
    sums: Option<Vec<f64>>,
    next_index: usize,
    /// The vectors that arrived before their turn.
    waiting: BTreeMap<usize, Vec<f64>>,
    /// Vectors that have been added, and whose memory can be used again.
    spare: Vec<Vec<f64>>,
}

impl OrderedSum {
    fn add(&mut self, index: usize, partial: Vec<f64>) {
        self.waiting.insert(index, partial);
        while let Some(partial) = self.waiting.remove(&self.next_index) {
            self.next_index += 1;
            if let Some(sums) = &mut self.sums {
                vector::add_scaled(sums, 1.0, &partial);
                self.spare.push(partial);
            } else {
                self.sums = Some(partial);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parallel::chunks;
    use crate::testing::assert_close;

    #[test]
    fn a_sum_has_the_same_bits_at_any_thread_count() {
        let add = |(): &mut (), batch: Range<usize>, sums: &mut [f64]| {
            batch.for_each(|i| sums[i % 3] += (i as f64).sqrt());
            Ok(())
        };
        let sum = |threads| {
            let ctx = Context::with_exactly(threads);
            ctx.sum(chunks(5000, 7), WORK_PER_THREAD, 3, add).unwrap()
        };
        let mut expected = [0.0; 3];
        add(&mut (), 0..5000, &mut expected).unwrap();

        assert_close(&sum(1), &expected, 1e-13);
        assert_eq!(sum(3), sum(1));
        assert_eq!(sum(8), sum(1));
    }
}
