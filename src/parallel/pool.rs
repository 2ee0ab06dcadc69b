//! The process's pool of helper threads.
//!
//! A child of `fork` inherits its parent's pool without the threads, and rayon's global pool
//! would wait on them for ever. So pools are kept in a list by process id. The list only grows:
//! an inherited pool must not be dropped, and reading takes no lock that a fork could strand.

use std::num::NonZero;
use std::sync::OnceLock;
use std::{env, process, thread};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

struct Process {
    id: u32,
    threads: usize,
    helpers: OnceLock<Option<ThreadPool>>,
    child: OnceLock<Box<Process>>,
}

fn this_process() -> &'static Process {
    static FIRST: OnceLock<Box<Process>> = OnceLock::new();
    let id = process::id();
    let mut link = &FIRST;
    loop {
        let entry = link.get_or_init(|| {
            let cores = thread::available_parallelism().map_or(1, NonZero::get);
            let limits = ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"].into_iter().filter_map(limit);
            let threads = limits.fold(cores, usize::min);
            Box::new(Process { id, threads, helpers: OnceLock::new(), child: OnceLock::new() })
        });
        if entry.id == id {
            return entry;
        }
        link = &entry.child;
    }
}

/// OpenMP allows a list, of which the first number is the outermost level's.
fn limit(variable: &str) -> Option<usize> {
    let value = env::var(variable).ok()?;
    value.split(',').next()?.trim().parse().ok().map(NonZero::get)
}

/// The cores that this process may use, lowered by `RAYON_NUM_THREADS` and `OMP_NUM_THREADS` as
/// they stood at its first call.
pub fn available_threads() -> usize {
    this_process().threads
}

/// The pool, started at first use; `None` where the system refuses to start threads.
pub(super) fn helpers() -> Option<&'static ThreadPool> {
    let process = this_process();
    let start = || {
        let builder = ThreadPoolBuilder::new().thread_name(|i| format!("mlrs-{i}"));
        builder.num_threads(process.threads - 1).build().ok()
    };
    process.helpers.get_or_init(start).as_ref()
}
