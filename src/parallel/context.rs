//! The settings that a computation passes down to its parallel loops.

use super::chunking::WORK_PER_THREAD;
use super::monitor::Monitor;
use super::process::available_threads;
use super::scheduler::Request;
use crate::{Result, memory};

/// The work that is worth one more thread if that thread is spinning, and so need not be woken.
/// The ratio is a heuristic.
const WORK_PER_SPINNING_THREAD: usize = WORK_PER_THREAD / 8;

/// With this much work for each thread, waking the workers is a small part of a loop's time, and
/// spinning gains nothing. The ratio is a heuristic.
const LONG_LOOP_WORK_PER_THREAD: usize = 16 * WORK_PER_THREAD;

/// How a computation may run: on how many threads, and with which [`Monitor`].
///
/// Results do not depend on the number of threads.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    /// The most threads that one loop may use.
    threads: usize,
    /// The most threads that the whole computation may use, however its loops nest.
    thread_limit: usize,
    monitor: Option<&'a Monitor<'a>>,
    /// Whether workers spin after a loop, rather than sleep.
    spins: bool,
    /// The work that is worth one more thread.
    work_per_thread: usize,
    /// The fraction of the monitored job that this context stands for.
    job_fraction: f64,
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
            thread_limit: threads,
            monitor: None,
            spins: false,
            work_per_thread: WORK_PER_THREAD,
            job_fraction: 1.0,
        }
    }

    /// Reports progress to `monitor`, and stops when it asks.
    pub fn monitored(self, monitor: &'a Monitor<'a>) -> Self {
        Self { monitor: Some(monitor), ..self }
    }

    /// The most threads that a loop may use. No result may depend on it.
    pub(crate) fn threads(self) -> usize {
        self.threads
    }

    /// A context whose loops run on the calling thread, for use inside a parallel loop.
    pub(crate) fn serial(self) -> Self {
        Self { threads: 1, ..self }
    }

    /// A context with no more threads than `work`, in multiply-adds or the like, can keep busy.
    pub(crate) fn for_work(self, work: usize) -> Self {
        Self { threads: (work / self.work_per_thread).clamp(1, self.threads), ..self }
    }

    /// The context for each of `n_items` items that run side by side and have loops of their own.
    ///
    /// Together they ask for twice the threads, so that those which end early leave none idle.
    pub(crate) fn shared_by(self, n_items: usize) -> Self {
        Self { threads: (2 * self.threads).div_ceil(n_items.max(2)), ..self }
    }

    /// A context whose workers spin between loops, for loops too short to wake them for.
    ///
    /// It is used where it saves over a tenth of the time: in gradient descent, and in the training
    /// of perceptrons. It saves less in the steps of Boltzmann machines.
    pub(crate) fn spinning(self) -> Self {
        Self { spins: true, ..self }
    }

    /// A [spinning](Self::spinning) context that also uses threads for smaller loops.
    pub(crate) fn eager(self) -> Self {
        Self { work_per_thread: WORK_PER_SPINNING_THREAD, ..self.spinning() }
    }

    /// Calls `run`, which runs many loops of about `loop_work` multiply-adds each.
    ///
    /// If waking workers would be much of the time of such a loop, `run` gets an
    /// [eager](Self::eager) context. Otherwise it gets this one.
    pub(crate) fn for_short_loops<R>(self, loop_work: usize, run: impl FnOnce(Context) -> R) -> R {
        let eager = self.eager().for_work(loop_work);
        let is_short = loop_work < LONG_LOOP_WORK_PER_THREAD * self.threads;
        run(if is_short && eager.threads > 1 { eager } else { self })
    }

    /// The context for a step that is `fraction` of this context's work.
    pub(crate) fn subtask(self, fraction: f64) -> Self {
        Self { job_fraction: self.job_fraction * fraction, ..self }
    }

    /// Records that a further `fraction` of this context's work is done.
    pub(crate) fn report_progress(self, fraction: f64) {
        if let Some(monitor) = self.monitor {
            monitor.add_progress(self.job_fraction * fraction);
        }
    }

    /// Fails if the monitor has asked to stop, or memory has run out. A long serial loop calls it
    /// every few milliseconds.
    pub(crate) fn check_interrupt(self) -> Result<()> {
        memory::check_headroom()?;
        self.monitor.map_or(Ok(()), Monitor::poll)
    }

    /// What a loop on `threads` threads, the caller's among them, asks of the scheduler.
    pub(super) fn request(self, threads: usize) -> Request {
        Request { workers: threads - 1, worker_limit: self.thread_limit - 1, spins: self.spins }
    }
}
