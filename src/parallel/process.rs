//! The state that belongs to a process: its default thread count and its scheduler.
//!
//! A child of `fork` inherits its parent's pool without the threads, and perhaps a lock that one of
//! them held. So schedulers are kept in a list by process id. The list only grows, since an
//! inherited pool must not be dropped.

use std::num::NonZero;
use std::sync::OnceLock;
use std::{env, process, thread};

use once_cell::race::OnceBox;

use super::scheduler::Scheduler;

/// An entry of the list, which runs from the first process to this one.
#[derive(Default)]
struct Process {
    id: u32,
    threads: OnceLock<usize>,
    scheduler: Scheduler,
    /// Unlike a `OnceLock`, this has no half-set state that a fork could leave it in.
    child: OnceBox<Process>,
}

/// The entry of the calling process, which is added at its first call.
fn this_process() -> &'static Process {
    static FIRST: OnceBox<Process> = OnceBox::new();
    let id = process::id();
    let mut link = &FIRST;
    loop {
        let entry = link.get_or_init(|| Box::new(Process { id, ..Process::default() }));
        // An ancestor that has exited may have had the same id, but its entry is not the last.
        if entry.id == id && entry.child.get().is_none() {
            return entry;
        }
        link = &entry.child;
    }
}

/// The scheduler of the calling process.
pub(super) fn scheduler() -> &'static Scheduler {
    &this_process().scheduler
}

/// The cores that this process may use, given its affinity mask and its CPU quota.
fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// The cores that this process may use, lowered by `RAYON_NUM_THREADS` and `OMP_NUM_THREADS` as
/// they stood at its first call.
pub fn available_threads() -> usize {
    *this_process().threads.get_or_init(|| threads_for_environment(|name| env::var(name).ok()))
}

/// As [`available_threads`], with the variables that `environment` looks up by name.
pub(crate) fn threads_for_environment(environment: impl Fn(&str) -> Option<String>) -> usize {
    let limit = |name| {
        let value = environment(name)?;
        // OpenMP allows a list, of which the first number is the outermost level's.
        let outermost = value.split(',').next()?;
        outermost.trim().parse().ok().map(NonZero::get)
    };
    let limits = ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"].into_iter().filter_map(limit);
    limits.fold(cores(), usize::min)
}
