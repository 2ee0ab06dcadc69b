//! A rayon pool that starts threads when they are first wanted, and does without those that the
//! system refuses.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::memory;

/// The address space that a thread takes: its stack, and the heap that glibc sets aside for it.
const BYTES_PER_THREAD: f64 = (66 << 20) as f64;

/// How long the pool waits to grow again after the system has refused it threads. Asking at every
/// loop would cost more than the loops.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The worker threads. A clone shares them.
#[derive(Clone, Default)]
pub(super) struct Pool {
    threads: Option<Arc<ThreadPool>>,
    refused_at: Option<Instant>,
}

impl Pool {
    /// The number of threads.
    pub fn size(&self) -> usize {
        self.threads.as_ref().map_or(0, |threads| threads.current_num_threads())
    }

    /// Grows to `size` threads, or else to the first of `size / 2`, `size / 4`, ... that the
    /// system grants.
    ///
    /// A rayon pool has a fixed size, so a larger one replaces it. The threads of the old one
    /// finish their jobs and exit.
    pub fn grow(&mut self, mut size: usize) {
        let is_backing_off = |refused_at: Instant| refused_at.elapsed() < RETRY_AFTER;
        if size <= self.size() || self.refused_at.is_some_and(is_backing_off) {
            return;
        }
        while size > self.size() {
            if let Some(threads) = try_start(size) {
                self.threads = Some(Arc::new(threads));
                return;
            }
            self.refused_at = Some(Instant::now());
            size /= 2;
        }
    }

    /// Queues `job` and returns at once. The pool must have a thread.
    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        self.threads.as_ref().expect("jobs go only to a pool with threads").spawn(job);
    }
}

/// Starts a pool of `size` threads, unless the system refuses.
fn try_start(size: usize) -> Option<ThreadPool> {
    // A thread that gets a stack and then no memory for its thread-local data aborts the process.
    if !memory::can_allocate(size as f64 * BYTES_PER_THREAD) {
        return None;
    }
    ThreadPoolBuilder::new().thread_name(|i| format!("mlrs-{i}")).num_threads(size).build().ok()
}
