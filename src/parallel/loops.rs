//! The parallel loops `for_each` and `map`. The parent module has the rules for using them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::context::Context;
use super::mutex::lock;
use super::{process, projection};
use crate::{Result, memory};

impl Context<'_> {
    /// Runs `task` on every item.
    pub(crate) fn for_each<I: Iterator + Send>(
        self,
        items: I,
        task: impl Fn(I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each_with(items, || (), |(), item| task(item))
    }

    /// Runs `task` on every item. Each thread that takes an item makes one `new_scratch()`, and
    /// reuses it for all its items.
    ///
    /// Items start in order and none starts after a failure, so the error returned, that of the
    /// earliest item, is the one that a single thread would have met.
    pub(crate) fn for_each_with<I: Iterator + Send, S>(
        self,
        items: I,
        new_scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        let (_, max_items) = items.size_hint();
        let threads = self.threads().min(max_items.unwrap_or(usize::MAX));
        let queue = Mutex::new(items.enumerate());
        let has_failed = AtomicBool::new(false);
        let errors = Mutex::new(Vec::new());

        self.run_on_threads(threads, &|after_item| {
            let mut scratch = None;
            while !has_failed.load(Relaxed) {
                let Some((index, item)) = lock(&queue).next() else { break };
                let run = || task(scratch.get_or_insert_with(&new_scratch), item);
                if let Err(error) = self.check_interrupt().and_then(|()| memory::catch(run)) {
                    has_failed.store(true, Relaxed);
                    lock(&errors).push((index, error));
                }
                after_item();
            }
        });

        let earliest = lock(&errors).drain(..).min_by_key(|(index, _)| *index);
        earliest.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// The result of `task` for every item, in the order of the items.
    pub(crate) fn map<I: ExactSizeIterator + Send, R: Send>(
        self,
        items: I,
        task: impl Fn(I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map_with(items, || (), |(), item| task(item))
    }

    /// As [`map`](Self::map), with scratch as in [`for_each_with`](Self::for_each_with).
    pub(crate) fn map_with<I: ExactSizeIterator + Send, S, R: Send>(
        self,
        items: I,
        new_scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut slots: Vec<Option<R>> = memory::collect((0..items.len()).map(|_| None))?;
        self.for_each_with(items.zip(&mut slots), new_scratch, |scratch, (item, slot)| {
            *slot = Some(task(scratch, item)?);
            Ok(())
        })?;

        let mut results = memory::with_capacity(slots.len())?;
        results.extend(slots.into_iter().flatten());
        Ok(results)
    }

    /// Runs `work` on the calling thread and on up to `threads - 1` workers. It calls its
    /// argument after each item, which is how a projection times them.
    fn run_on_threads(self, threads: usize, work: &(dyn Fn(&dyn Fn()) + Sync)) {
        if threads <= 1 {
            return work(&|| ());
        }
        let request = self.request(threads);
        if projection::projected_cores().is_some() {
            return projection::run_loop(threads, request.spins, work);
        }
        // Only the caller can run the monitor's callback, so it polls while it waits. The result
        // can be dropped: the monitor keeps a request to stop, and the workers' checks see it.
        let poll = || drop(self.check_interrupt());
        process::scheduler().run(request, &|| work(&|| ()), &poll);
    }
}
