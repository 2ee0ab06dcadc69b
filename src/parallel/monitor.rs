//! Progress reports out of a computation, and requests to stop into it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// Prompt to a person, and rare enough that taking Python's lock each time costs nothing.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Progress is counted in these parts of the whole, so that threads can add to it atomically.
const WHOLE: f64 = (1u64 << 40) as f64;

/// Watches a computation through [`Context::monitored`](crate::Context::monitored).
///
/// ```
/// use mlrs::{Context, Monitor};
///
/// let show = |done: f64| {
///     eprintln!("{:.0}%", 100.0 * done);
///     true // go on
/// };
/// let monitor = Monitor::new(&show);
/// let ctx = Context::default().monitored(&monitor);
/// ```
pub struct Monitor<'a> {
    callback: &'a (dyn Fn(f64) -> bool + Sync),
    owner: ThreadId,
    started: Instant,
    polls: AtomicU64,
    done: AtomicU64,
    stopped: AtomicBool,
}

impl<'a> Monitor<'a> {
    /// `callback` gets the estimated fraction done some twenty times a second, always on the
    /// thread that made the monitor (Python handles signals on no other). When it returns false,
    /// the computation fails with [`Error::Interrupted`].
    pub fn new(callback: &'a (dyn Fn(f64) -> bool + Sync)) -> Self {
        Self {
            callback,
            owner: thread::current().id(),
            started: Instant::now(),
            polls: AtomicU64::new(0),
            done: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
        }
    }

    pub(super) fn advance(&self, fraction: f64) {
        self.done.fetch_add((fraction * WHOLE) as u64, Relaxed);
    }

    pub(super) fn check(&self) -> Result<()> {
        if thread::current().id() == self.owner && !self.stopped.load(Relaxed) {
            let due = self.started.elapsed().div_duration_f64(POLL_INTERVAL) as u64;
            if due > self.polls.load(Relaxed) {
                self.polls.store(due, Relaxed);
                let done = self.done.load(Relaxed) as f64 / WHOLE;
                self.stopped.store(!(self.callback)(done.min(1.0)), Relaxed);
            }
        }
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}
