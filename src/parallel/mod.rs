//! Threads, cancellation and progress.
//!
//! Every parallel loop goes through [`Context`]. The calling thread and some helpers from the
//! pool draw items from one queue, so a thread limit is just a number of helpers, and small work
//! never touches the pool.
//!
//! Results must not depend on the thread count. So an item either writes memory of its own, or
//! returns a value that [`Context::map`] hands back in order; and wherever items are summed, their
//! boundaries depend on the size of the data alone.

mod crew;
mod monitor;
mod pool;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crew::Crew;
pub use monitor::Monitor;
pub use pool::available_threads;

use crate::simd::vector;
use crate::{Result, memory};

/// The work, in multiply-adds or the like, that pays for waking one more thread (some 30 µs).
const WORK_PER_THREAD: usize = 200_000;

/// How long the caller spins for its helpers before it sleeps; about the cost of being woken.
const SPIN: Duration = Duration::from_micros(100);

/// How a computation may run: on how many threads, and under whose watch.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    threads: usize,
    monitor: Option<&'a Monitor<'a>>,
    crew: Option<&'a Crew>,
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
        let threads = if threads > 1 { threads.min(available_threads()) } else { 1 };
        Self { threads, monitor: None, crew: None, grain: WORK_PER_THREAD, share: 1.0 }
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

    /// Calls `work` with a context whose helpers stand by, for loops too short to wake them for.
    /// They keep their cores until it returns. A loop inside another stays on its own thread.
    pub(crate) fn with_crew<R>(self, work: impl FnOnce(Context) -> R) -> R {
        let Some(pool) = (self.threads > 1).then(pool::helpers).flatten() else {
            return work(self);
        };
        let crew = Crew::default();
        crew.serve(pool, self.threads - 1, || work(Context { crew: Some(&crew), ..self }))
    }

    /// Calls `work`, which is many loops of about `each` multiply-adds: with a crew if they are so short
    /// that waking helpers would be much of their time.
    pub(crate) fn for_loops<R>(self, each: usize, work: impl FnOnce(Context) -> R) -> R {
        let ctx = Self { grain: WORK_PER_THREAD / 8, ..self }.for_work(each);
        let is_short = each < 16 * WORK_PER_THREAD * self.threads;
        if is_short && ctx.threads > 1 && self.crew.is_none() {
            ctx.with_crew(work)
        } else {
            work(self)
        }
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

    /// Fails if the work is to stop. Long serial loops call it every few milliseconds.
    pub(crate) fn check(self) -> Result<()> {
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
        let (failed, errors) = (AtomicBool::new(false), Mutex::new(Vec::new()));
        self.on_threads(threads, &|| {
            let mut state = None;
            while !failed.load(Ordering::Relaxed) {
                let Some((index, item)) = lock(&queue).next() else { break };
                let state = state.get_or_insert_with(&scratch);
                if let Err(error) = self.check().and_then(|()| task(state, item)) {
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
        let mut results: Vec<Option<R>> = (0..items.len()).map(|_| None).collect();
        self.for_each_with(items.zip(&mut results), scratch, |state, (item, result)| {
            *result = Some(task(state, item)?);
            Ok(())
        })?;
        Ok(results.into_iter().flatten().collect())
    }

    /// The result of `task` for every item, in the order of the items.
    pub(crate) fn map<I: ExactSizeIterator + Send, R: Send>(
        self,
        items: I,
        task: impl Fn(I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map_with(items, || (), |(), item| task(item))
    }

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
        let batches: Vec<_> = batches.collect();
        let work = batches.len().saturating_mul(work);
        // A run has to be worth the zeroing and adding of its own sums. Two are, sooner than more.
        let worth = |factor: usize| work / (factor * len + WORK_PER_THREAD);
        let n_runs = 1 << worth(128).max(worth(4).min(2)).clamp(1, 128).ilog2();
        let (runs, total) =
            (batches.chunks(batches.len().div_ceil(n_runs).max(1)), Mutex::new(InOrder::default()));
        self.for_each_with(runs.enumerate(), S::default, |scratch, (place, run)| {
            let spare = lock(&total).spare.pop();
            let mut sums = match spare {
                Some(mut sums) => {
                    sums.fill(0.0);
                    sums
                }
                None => {
                    memory::zeroed(1, len, "A table of sums", "Use fewer features or classes.")?
                }
            };
            for batch in run {
                add(scratch, batch.clone(), &mut sums)?;
                self.check()?;
            }
            lock(&total).add(place, sums);
            Ok(())
        })?;
        let sums = lock(&total).sums.take();
        Ok(sums.unwrap_or_else(|| vec![0.0; len]))
    }

    /// Runs `work` here and on `threads - 1` helpers, and goes on polling the monitor until the
    /// last helper is done.
    fn on_threads(self, threads: usize, work: &(dyn Fn() + Sync)) {
        if let Some(crew) = self.crew.filter(|_| threads > 1) {
            return crew.run(work);
        }
        let Some(pool) = (threads > 1).then(pool::helpers).flatten() else { return work() };
        let (running, caller) = (AtomicUsize::new(threads - 1), thread::current());
        pool.in_place_scope(|scope| {
            for _ in 1..threads {
                scope.spawn(|_| {
                    let _signs_off = SignOff(&running, &caller);
                    work();
                });
            }
            work();
            let idle_since = Instant::now();
            while running.load(Ordering::Acquire) > 0 {
                if idle_since.elapsed() < SPIN {
                    std::hint::spin_loop();
                } else {
                    thread::park_timeout(monitor::POLL_INTERVAL);
                    // The helpers see a request to stop for themselves.
                    let _ = self.check();
                }
            }
        });
    }
}

/// Adds up parts in the order of their places, whatever the order in which they come.
#[derive(Default)]
struct InOrder {
    sums: Option<Vec<f64>>,
    added: usize,
    waiting: BTreeMap<usize, Vec<f64>>,
    spare: Vec<Vec<f64>>,
}

impl InOrder {
    fn add(&mut self, place: usize, part: Vec<f64>) {
        self.waiting.insert(place, part);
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

/// Tells the caller that a helper is done, even one that panicked.
struct SignOff<'a>(&'a AtomicUsize, &'a thread::Thread);

impl Drop for SignOff<'_> {
    fn drop(&mut self) {
        if self.0.fetch_sub(1, Ordering::Release) == 1 {
            self.1.unpark();
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn results_come_back_in_order() {
        let squares = Context::default().map(0..1000usize, |i| Ok(i * i)).unwrap();
        assert_eq!(squares, (0..1000).map(|i| i * i).collect::<Vec<_>>());
    }

    #[test]
    fn the_earliest_error_wins() {
        let failed = Context::default().for_each(0..100, |i| {
            thread::sleep(Duration::from_millis(if i == 3 { 20 } else { 0 }));
            if i < 3 { Ok(()) } else { Err(Error::Input(i.to_string())) }
        });
        assert_eq!(failed, Err(Error::Input("3".into())));
    }

    #[test]
    fn a_monitor_stops_endless_work_on_every_thread() {
        let monitor = Monitor::new(&|_| false);
        let ctx = Context::default().monitored(&monitor);
        let stopped = ctx.for_each(0..4, |_| {
            loop {
                ctx.check()?;
            }
        });
        assert_eq!(stopped, Err(Error::Interrupted));
    }

    #[test]
    fn a_crew_finishes_each_loop_before_the_next() {
        Context::default().with_crew(|ctx| {
            for round in 0..5000 {
                let mut values = [0; 8];
                let fill = |value: &mut i32| {
                    *value = round;
                    Ok(())
                };
                ctx.for_each(values.iter_mut(), fill).unwrap();
                assert_eq!(values, [round; 8]);
            }
        });
    }

    #[test]
    fn the_loops_of_a_crew_may_nest() {
        let inner = |ctx: Context, i: usize| Ok(ctx.map(0..50usize, |j| Ok(i * j))?.iter().sum());
        let sums = Context::default().with_crew(|ctx| ctx.map(0..500, |i| inner(ctx, i)));
        assert_eq!(sums, Ok((0..500).map(|i| 1225 * i).collect::<Vec<usize>>()));
    }

    #[test]
    fn chunks_reach_past_32_bits() {
        let mut ranges = chunks((1 << 33) + 5, 1 << 32);
        assert_eq!(ranges.nth(2), Some(1 << 33..(1 << 33) + 5));
    }
}
