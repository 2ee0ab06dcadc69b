//! Projects the time of a computation on more cores than the machine has.
//!
//! While a projection runs, each parallel loop is cut into items as it would be for those cores,
//! but runs on the calling thread, which times every item. The items are then dealt out in order,
//! each to the thread that is free first (Graham, "Bounds on multiprocessing timing anomalies",
//! 1969). All that lies outside the loops keeps its time.
//!
//! This counts serial steps, long tasks and the waking of workers. It does not count the memory
//! bandwidth and the caches that real cores share, so it is an upper bound on the speed-up.

#![cfg_attr(not(feature = "python"), allow(dead_code))]

use std::cell::Cell;
use std::time::{Duration, Instant};

/// The time until a sleeping worker starts on its first item.
const WAKING: Duration = Duration::from_micros(30);

/// The same for a worker that is spinning.
const JOINING: Duration = Duration::from_micros(2);

thread_local! {
    /// The account so far, of the projection that runs on this thread.
    static ACCOUNT: Cell<Option<Account>> = const { Cell::new(None) };
}

/// The times of one computation.
pub(crate) struct Projection {
    /// The time that it took on this thread.
    pub measured: Duration,
    /// The time that it would take on all the cores.
    pub projected: Duration,
    /// The time outside parallel loops.
    pub serial: Duration,
    /// The longest time that one item spent outside loops of its own.
    pub longest_task: Duration,
}

#[derive(Clone, Copy, Default)]
struct Account {
    cores: usize,
    /// The measured time of the loops that have ended. A loop replaces those inside it.
    in_loops: Duration,
    /// The projected time of the same loops.
    projected_loops: Duration,
    longest_task: Duration,
}

/// Runs `job`, which must give [`projected_cores`] threads to each context that it makes.
pub(crate) fn project<R>(cores: usize, job: impl FnOnce() -> R) -> (R, Projection) {
    let outer = ACCOUNT.replace(Some(Account { cores, ..Account::default() }));
    let start = Instant::now();
    let result = job();
    let measured = start.elapsed();
    let account = ACCOUNT.replace(outer).unwrap_or_default();

    let serial = measured.saturating_sub(account.in_loops);
    let projected = serial + account.projected_loops;
    (result, Projection { measured, projected, serial, longest_task: account.longest_task })
}

/// The cores of the projection that runs on this thread, if one does.
pub(crate) fn projected_cores() -> Option<usize> {
    ACCOUNT.get().map(|account| account.cores)
}

/// Runs and accounts for a loop of `threads` threads. `work` runs all its items, and calls its
/// argument after each.
pub(super) fn run_loop(threads: usize, spins: bool, work: &dyn Fn(&dyn Fn())) {
    let before = ACCOUNT.get().unwrap_or_default();
    let tasks = Cell::new(Vec::new());
    let start = Instant::now();
    let task_start = Cell::new(start);

    // Each item starts with an empty account, so that the account holds the loops inside it.
    let fresh = Account { cores: before.cores, ..Account::default() };
    let longest_task = Cell::new(before.longest_task);
    ACCOUNT.set(Some(fresh));
    work(&|| {
        let inner = ACCOUNT.replace(Some(fresh)).unwrap_or_default();
        let now = Instant::now();
        let own = (now - task_start.replace(now)).saturating_sub(inner.in_loops);
        longest_task.set(longest_task.get().max(own).max(inner.longest_task));
        let mut list = tasks.take();
        list.push(own + inner.projected_loops);
        tasks.set(list);
    });

    // Items with loops of their own were each projected on all the cores, which they must share.
    let evenly_shared = (task_start.get() - start) / before.cores as u32;
    let delay = if spins { JOINING } else { WAKING };
    let projected = makespan(&tasks.take(), threads, delay).max(evenly_shared);
    ACCOUNT.set(Some(Account {
        cores: before.cores,
        in_loops: before.in_loops + start.elapsed(),
        projected_loops: before.projected_loops + projected,
        longest_task: longest_task.get(),
    }));
}

/// The time at which the last of the `tasks` ends, if each goes to the first free thread. The
/// caller starts at once, and the other threads after `delay`.
fn makespan(tasks: &[Duration], threads: usize, delay: Duration) -> Duration {
    let mut free_at = vec![delay; threads];
    free_at[0] = Duration::ZERO;
    let mut end = Duration::ZERO;
    for &task in tasks {
        let first_free = free_at.iter_mut().min().expect("a loop has a thread");
        *first_free += task;
        end = end.max(*first_free);
    }
    end
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::thread;

    use super::*;
    use crate::Context;

    #[test]
    fn tasks_go_to_the_first_free_thread() {
        let seconds = |tasks: &[u64], threads, delay| {
            let tasks: Vec<_> = tasks.iter().map(|&task| Duration::from_secs(task)).collect();
            makespan(&tasks, threads, Duration::from_secs(delay)).as_secs()
        };
        assert_eq!(seconds(&[1; 20], 16, 0), 2);
        assert_eq!(seconds(&[1, 1, 1, 9], 2, 0), 10);
        assert_eq!(seconds(&[2, 2], 2, 1), 3);
        assert_eq!(seconds(&[2, 2], 2, 30), 4);
    }

    #[test]
    fn a_projection_runs_every_item_on_the_calling_thread() {
        let threads = Mutex::new(Vec::new());
        let note = |_| {
            threads.lock().unwrap().push(thread::current().id());
            Ok(())
        };
        let ctx = Context::with_exactly(16);
        let (result, times) = project(16, || ctx.for_each(0..8, |_| ctx.for_each(0..8, note)));

        result.unwrap();
        assert_eq!(threads.into_inner().unwrap(), [thread::current().id(); 64]);
        assert!(times.serial <= times.projected && times.projected <= times.measured);
        assert_eq!(projected_cores(), None);
    }
}
