//! Sums over a parallel loop, with the same bits at any thread count.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::{Context, WORK_PER_THREAD, lock};
use crate::simd::vector;
use crate::{Result, memory};

impl Context<'_> {
    /// The total of `len` sums, to which `add` adds each of the `batches` at a cost of `work`.
    ///
    /// Runs of batches have sums of their own, which are added up in order. Where the runs end
    /// depends on the sizes alone, and only those that finish out of turn are held.
    pub(crate) fn sum<S: Default>(
        self,
        batches: impl ExactSizeIterator<Item = Range<usize>>,
        work: usize,
        len: usize,
        add: impl Fn(&mut S, Range<usize>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        let batches = memory::collect(batches)?;
        let work = batches.len().saturating_mul(work);
        // A run has to be worth the zeroing and adding of its own sums. Two are, sooner than more.
        let worth = |factor: usize| work / (factor * len + WORK_PER_THREAD);
        let n_runs = 1 << worth(128).max(worth(4).min(2)).clamp(1, 128).ilog2();
        let runs = batches.chunks(batches.len().div_ceil(n_runs).max(1));
        let total = Mutex::new(InOrder::default());
        let zeros = || memory::zeroed(1, len, "A table of sums", "Use fewer features or classes.");
        self.for_each_with(runs.enumerate(), S::default, |scratch, (index, run)| {
            let spare = lock(&total).spare.pop();
            let mut sums = match spare {
                Some(mut sums) => {
                    sums.fill(0.0);
                    sums
                }
                None => zeros()?,
            };
            for batch in run {
                add(scratch, batch.clone(), &mut sums)?;
                self.check()?;
            }
            lock(&total).add(index, sums);
            Ok(())
        })?;
        let sums = lock(&total).sums.take();
        sums.map_or_else(zeros, Ok)
    }
}

/// Adds up parts in the order of their indices, whatever the order in which they come.
#[derive(Default)]
struct InOrder {
    sums: Option<Vec<f64>>,
    added: usize,
    waiting: BTreeMap<usize, Vec<f64>>,
    spare: Vec<Vec<f64>>,
}

impl InOrder {
    fn add(&mut self, index: usize, part: Vec<f64>) {
        self.waiting.insert(index, part);
        while let Some(part) = self.waiting.remove(&self.added) {
            self.added += 1;
            if let Some(sums) = &mut self.sums {
                vector::add_scaled(sums, 1.0, &part);
                self.spare.push(part);
            } else {
                self.sums = Some(part);
            }
        }
    }
}
