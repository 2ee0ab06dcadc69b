//! Threads, cancellation and progress.
//!
//! Every parallel loop goes through [`Context`]. The calling thread and some helpers from the
//! pool draw items from one queue, so a thread limit is just a number of helpers, and small work
//! never touches the pool. Loops may nest, and then share the limit.
//!
//! Results must not depend on the thread count. So an item either writes memory of its own, or
//! returns a value that [`Context::map`] hands back in order; and wherever items are summed, their
//! boundaries depend on the size of the data alone.

mod monitor;
mod pool;
mod process;
mod scheduler;
mod sum;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use monitor::Monitor;
pub use process::available_threads;
#[cfg(feature = "python")]
pub(crate) use process::threads_under;
use scheduler::Request;

use crate::{Result, memory};

/// The work, in multiply-adds or the like, that pays for waking one more thread (some 30 µs).
const WORK_PER_THREAD: usize = 200_000;

/// How a computation may run: on how many threads, and under whose watch.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The threads of one loop.
    threads: usize,
    /// The threads of the whole computation, however its loops nest.
    limit: usize,
    monitor: Option<&'a Monitor<'a>>,
    spins: bool,
    /// The work that pays for one more thread.
    grain: usize,
    /// The part of the monitored job that the holder of this context does.
    share: f64,
}

impl Default for Context<'_> {
    /// Uses [`available_threads`].
    fn default() -> Self {
        Self::with_threads(usize::MAX)
    }
}

impl<'a> Context<'a> {
    /// Uses at most `threads`, and no more than [`available_threads`].
    pub fn with_threads(threads: usize) -> Self {
        Self::with_exactly(if threads > 1 { threads.min(available_threads()) } else { 1 })
    }

    /// Uses up to `threads`, even if there are fewer cores or the environment asks for fewer.
    pub fn with_exactly(threads: usize) -> Self {
        let threads = threads.max(1);
        Self {
            threads,
            limit: threads,
            monitor: None,
            spins: false,
            grain: WORK_PER_THREAD,
            share: 1.0,
        }
    }

    /// Reports to `monitor`, and stops when that says so.
    pub fn monitored(self, monitor: &'a Monitor<'a>) -> Self {
        Self { monitor: Some(monitor), ..self }
    }

    pub(crate) fn threads(self) -> usize {
        self.threads
    }

    /// For the inside of a parallel loop.
    pub(crate) fn serial(self) -> Self {
        Self { threads: 1, ..self }
    }

    /// With no more threads than `work`, in multiply-adds or the like, can keep busy.
    pub(crate) fn for_work(self, work: usize) -> Self {
        Self { threads: (work / self.grain).clamp(1, self.threads), ..self }
    }

    /// For a run of loops too short to wake helpers for: they spin between one and the next.
    ///
    /// It is kept where it gains over a tenth: in gradient descent, and in L-BFGS on small networks.
    /// It gains less in the steps of stochastic descent and of Boltzmann machines.
    pub(crate) fn spinning(self) -> Self {
        Self { spins: true, ..self }
    }

    /// Calls `work`, which is many loops of about `each` multiply-adds. If they are so short that
    /// waking helpers would be much of their time, the helpers spin, and smaller loops are shared.
    pub(crate) fn for_loops<R>(self, each: usize, work: impl FnOnce(Context) -> R) -> R {
        let ctx = Self { grain: WORK_PER_THREAD / 8, ..self }.for_work(each);
        let is_short = each < 16 * WORK_PER_THREAD * self.threads;
        work(if is_short && ctx.threads > 1 { ctx.spinning() } else { self })
    }

    /// For a step that is `fraction` of this context's work.
    pub(crate) fn part(self, fraction: f64) -> Self {
        Self { share: self.share * fraction, ..self }
    }

    /// Records that a further `fraction` of this context's work is done.
    pub(crate) fn advance(self, fraction: f64) {
        if let Some(monitor) = self.monitor {
            monitor.advance(self.share * fraction);
        }
    }

    /// Fails if the work is to stop, or memory has run out. Long serial loops call it every few
    /// milliseconds.
    pub(crate) fn check(self) -> Result<()> {
        memory::check_headroom()?;
        self.monitor.map_or(Ok(()), Monitor::check)
    }

    /// Runs `task` on every item, each thread with a `scratch()` of its own.
    ///
    /// Items start in order and none starts after a failure, so the error returned, that of the
    /// earliest item, is the one that a single thread would have met.
    pub(crate) fn for_each_with<I: Iterator + Send, S>(
        self,
        items: I,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = self.threads.min(items.size_hint().1.unwrap_or(usize::MAX));
        let queue = Mutex::new(items.enumerate());
        let failed = AtomicBool::new(false);
        let errors = Mutex::new(Vec::new());
        self.on_threads(threads, &|| {
            let mut state = None;
            while !failed.load(Ordering::Relaxed) {
                let Some((index, item)) = lock(&queue).next() else { break };
                let run = || task(state.get_or_insert_with(&scratch), item);
                if let Err(error) = self.check().and_then(|()| memory::catch(run)) {
                    failed.store(true, Ordering::Relaxed);
                    lock(&errors).push((index, error));
                }
            }
        });
        let first = lock(&errors).drain(..).min_by_key(|(index, _)| *index);
        first.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Runs `task` on every item.
    pub(crate) fn for_each<I: Iterator + Send>(
        self,
        items: I,
        task: impl Fn(I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each_with(items, || (), |(), item| task(item))
    }

    /// The result of `task` for every item, in the order of the items.
    pub(crate) fn map_with<I: ExactSizeIterator + Send, S, R: Send>(
        self,
        items: I,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results: Vec<Option<R>> = memory::collect((0..items.len()).map(|_| None))?;
        self.for_each_with(items.zip(&mut results), scratch, |state, (item, result)| {
            *result = Some(task(state, item)?);
            Ok(())
        })?;
        let mut values = memory::with_capacity(results.len())?;
        values.extend(results.into_iter().flatten());
        Ok(values)
    }

    /// The result of `task` for every item, in the order of the items.
    pub(crate) fn map<I: ExactSizeIterator + Send, R: Send>(
        self,
        items: I,
        task: impl Fn(I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map_with(items, || (), |(), item| task(item))
    }

    /// Runs `work` here and on up to `threads - 1` helpers.
    fn on_threads(self, threads: usize, work: &(dyn Fn() + Sync)) {
        if threads <= 1 {
            return work();
        }
        let request = Request { helpers: threads - 1, limit: self.limit - 1, spins: self.spins };
        // Only the caller can poll the monitor. The helpers then see a request to stop for themselves.
        process::scheduler().run(request, work, &|| drop(self.check()));
    }
}

/// A panic that poisoned the lock is already on its way to the caller.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `0..len` in consecutive ranges of `size`, the last perhaps shorter.
pub(crate) fn chunks(
    len: usize,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    (0..len.div_ceil(size)).map(move |i| i * size..len.min((i + 1) * size))
}

/// Rows in one item of a parallel loop, where a row costs `work`: enough to hide the queue, and
/// few enough to balance the threads and to notice Ctrl-C.
pub(crate) fn rows_per_task(work: usize) -> usize {
    (2 * WORK_PER_THREAD / work.max(1)).clamp(32, 8192).next_power_of_two()
}
