//! Progress reports and cancellation, through a callback of the caller's.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// The time between calls of the callback. It seems prompt to a person, and is long enough that
/// taking Python's GIL for each call costs nothing.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Progress is counted in whole units, so that threads can add to it atomically.
const UNITS_PER_JOB: f64 = (1u64 << 40) as f64;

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
    /// The only thread on which the callback runs.
    owner: ThreadId,
    started: Instant,
    /// The number of whole poll intervals that had passed when the callback last ran.
    last_interval: AtomicU64,
    done_units: AtomicU64,
    is_stopped: AtomicBool,
}

impl fmt::Debug for Monitor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Monitor").field("is_stopped", &self.is_stopped).finish_non_exhaustive()
    }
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
            last_interval: AtomicU64::new(0),
            done_units: AtomicU64::new(0),
            is_stopped: AtomicBool::new(false),
        }
    }

    /// Records that a further `fraction` of the whole job is done.
    pub(super) fn add_progress(&self, fraction: f64) {
        self.done_units.fetch_add((fraction * UNITS_PER_JOB) as u64, Relaxed);
    }

    /// Runs the callback if this is its thread and it is due. On any thread, fails if the callback
    /// has asked to stop.
    pub(super) fn poll(&self) -> Result<()> {
        if thread::current().id() == self.owner && !self.is_stopped.load(Relaxed) {
            let interval = self.started.elapsed().div_duration_f64(POLL_INTERVAL) as u64;
            if interval > self.last_interval.load(Relaxed) {
                self.last_interval.store(interval, Relaxed);
                let done = self.done_units.load(Relaxed) as f64 / UNITS_PER_JOB;
                let goes_on = (self.callback)(done.min(1.0));
                self.is_stopped.store(!goes_on, Relaxed);
            }
        }
        if self.is_stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}
