//! Helpers that stand by between parallel loops, for work made of very many short ones.
//!
//! A loop that a crew runs neither allocates nor wakes a thread. The caller never waits for a helper
//! to arrive, only for those that did to finish, so a busy pool costs speed and nothing else.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{RwLock, TryLockError};

type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
pub(super) struct Crew {
    /// A helper holds the read lock for as long as it runs the job.
    job: RwLock<Option<Job<'static>>>,
    posted: AtomicUsize,
    is_busy: AtomicBool,
    dismissed: AtomicBool,
}

/// Spins until `attempt` gives something, and soon starts to offer the core to other threads.
fn wait_for<R>(mut attempt: impl FnMut() -> Option<R>) -> R {
    let mut spins = 0u32;
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        spins = spins.saturating_add(1);
        if spins < 2000 { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}

/// Runs when it goes out of scope, in a panic too.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Crew {
    /// Calls `lead`, while `helpers` threads of the `pool` stand by for what it has the crew [`run`](Self::run).
    pub fn serve<R>(
        &self,
        pool: &rayon_core::ThreadPool,
        helpers: usize,
        lead: impl FnOnce() -> R,
    ) -> R {
        pool.in_place_scope(|scope| {
            let _dismisses = Finally(|| self.dismissed.store(true, Ordering::Release));
            (0..helpers).for_each(|_| scope.spawn(|_| self.stand_by()));
            lead()
        })
    }

    fn stand_by(&self) {
        let mut seen = 0;
        while !self.dismissed.load(Ordering::Acquire) {
            seen = wait_for(|| {
                let posted = self.posted.load(Ordering::Acquire);
                (posted != seen || self.dismissed.load(Ordering::Acquire)).then_some(posted)
            });
            if let Ok(job) = self.job.try_read()
                && let Some(job) = *job
            {
                job();
            }
        }
    }

    /// Runs `job` here, and unless they are at another, on every helper that comes in time.
    pub fn run(&self, job: Job) {
        if self.is_busy.swap(true, Ordering::Acquire) {
            return job();
        }
        let _withdraws = Finally(|| {
            self.post(None);
            self.is_busy.store(false, Ordering::Release);
        });
        #[allow(unsafe_code)]
        // SAFETY: helpers use the job only under the read lock, and before this function is left,
        // even by a panic, `_withdraws` has taken the write lock and removed it.
        self.post(Some(unsafe { std::mem::transmute::<Job, Job<'static>>(job) }));
        self.posted.fetch_add(1, Ordering::Release);
        job();
    }

    fn post(&self, job: Option<Job<'static>>) {
        *wait_for(|| match self.job.try_write() {
            Ok(slot) => Some(slot),
            Err(TryLockError::Poisoned(slot)) => Some(slot.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }) = job;
    }
}
