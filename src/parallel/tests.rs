//! Tests of the rules that the parent module states.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::*;
use crate::{Error, Result};

const THREAD_COUNTS: [usize; 4] = [1, 3, 4, 16];

/// Waits for `condition` to hold. The deadline turns a deadlock into a failure.
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "deadlock");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Runs a loop of two items, of which the caller's waits until a worker has taken the other.
fn on_a_worker(ctx: Context, task: impl Fn() -> Result<()> + Sync) -> Result<()> {
    let caller = thread::current().id();
    let has_joined = AtomicBool::new(false);
    ctx.for_each(0..2, |_| {
        if thread::current().id() == caller {
            wait_until(|| has_joined.load(SeqCst));
            return Ok(());
        }
        has_joined.store(true, SeqCst);
        task()
    })
}

#[test]
fn results_come_back_in_order() {
    for threads in THREAD_COUNTS {
        let squares = Context::with_exactly(threads).map(0..1000usize, |i| Ok(i * i));
        assert_eq!(squares, Ok((0..1000).map(|i| i * i).collect()));
    }
}

#[test]
fn the_earliest_error_wins() {
    let failed = Context::with_exactly(4).for_each(0..100, |i| {
        thread::sleep(Duration::from_millis(if i == 3 { 20 } else { 0 }));
        if i < 3 { Ok(()) } else { Err(Error::Input(i.to_string())) }
    });
    assert_eq!(failed, Err(Error::Input("3".into())));
}

#[test]
fn a_caller_that_waits_for_a_worker_still_polls_its_monitor() {
    let has_joined = AtomicBool::new(false);
    let goes_on = |_| !has_joined.load(SeqCst);
    let monitor = Monitor::new(&goes_on);
    let ctx = Context::with_exactly(2).monitored(&monitor);
    let stopped = on_a_worker(ctx, || {
        has_joined.store(true, SeqCst);
        wait_until(|| ctx.check_interrupt().is_err());
        ctx.check_interrupt()
    });
    assert_eq!(stopped, Err(Error::Interrupted));
}

#[test]
fn a_workers_panic_reaches_the_caller() {
    let run = || on_a_worker(Context::with_exactly(2), || panic!("in a worker"));
    let payload = catch_unwind(AssertUnwindSafe(run)).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"in a worker"));
}

#[test]
fn a_loop_begun_in_a_worker_gets_workers() {
    let ctx = Context::with_exactly(3);
    assert_eq!(on_a_worker(ctx, || on_a_worker(ctx, || Ok(()))), Ok(()));
}

#[test]
fn a_loop_ends_while_another_holds_every_worker() {
    let started = AtomicUsize::new(0);
    let is_released = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            Context::with_exactly(16).for_each(0..16, |_| {
                started.fetch_add(1, SeqCst);
                wait_until(|| is_released.load(SeqCst));
                Ok(())
            })
        });
        wait_until(|| started.load(SeqCst) == 16);
        for ctx in [Context::with_exactly(4), Context::with_exactly(4).spinning()] {
            assert_eq!(ctx.map(0..4, Ok), Ok(vec![0, 1, 2, 3]));
        }
        is_released.store(true, SeqCst);
    });
}

#[test]
fn nested_loops_share_one_thread_limit() {
    Context::with_exactly(16).for_each(0..16, |_| Ok(())).unwrap();
    let running = AtomicUsize::new(0);
    let ctx = Context::with_exactly(3);
    let count_running = |_| {
        let count = running.fetch_add(1, SeqCst) + 1;
        thread::sleep(Duration::from_millis(2));
        running.fetch_sub(1, SeqCst);
        Ok(count)
    };
    let counts = ctx.map(0..6, |_| ctx.map(0..8, count_running)).unwrap();
    assert!(counts.iter().flatten().all(|&count| count <= 3), "{counts:?}");
}

#[test]
fn concurrent_callers_nest_loops_in_either_mode() {
    let table_sum = |ctx: Context| {
        let row_sum = |i: usize| Ok(ctx.map(0..20, |j| Ok(i * j))?.iter().sum::<usize>());
        ctx.map(0..20, row_sum).unwrap().iter().sum::<usize>()
    };
    thread::scope(|scope| {
        for ctx in THREAD_COUNTS.map(Context::with_exactly) {
            for ctx in [ctx, ctx.spinning()] {
                scope.spawn(move || (0..200).for_each(|_| assert_eq!(table_sum(ctx), 190 * 190)));
            }
        }
    });
}
