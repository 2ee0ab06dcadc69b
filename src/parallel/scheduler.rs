//! The scheduler, which lends the threads of a rayon pool to the parallel loops that are running.
//!
//! A caller posts its loop and starts on the items itself. Free workers join it. When no item is
//! left, the caller closes the loop and waits for the workers that joined, and for no others. A
//! rayon scope would wait for every job spawned in it, including those queued behind the work of
//! another thread.
//!
//! So a thread only ever waits for items of its own loop that are already running, and it takes on
//! nothing else meanwhile. Waits follow the nesting of loops and cannot form a cycle. A busy pool
//! costs speed and nothing else.

use std::any::Any;
use std::cell::Cell;
use std::hint::spin_loop;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use super::monitor::POLL_INTERVAL;
use super::mutex::lock;
use super::pool::Pool;

/// How long a caller spins for its workers before it sleeps; about the cost of being woken.
const CALLER_SPIN: Duration = Duration::from_micros(100);

/// How long a spinning worker looks for the next loop. After a longer serial step, waking it
/// costs a few percent at most.
const WORKER_SPIN: Duration = Duration::from_millis(1);

/// How often a spinning thread looks for an event before it starts to yield its core between looks.
/// That takes some tens of microseconds.
const SPINS_BEFORE_YIELD: usize = 2000;

/// How often a thread tries the scheduler's lock before it sleeps on it. The value is a heuristic.
const SPINS_BEFORE_BLOCKING: usize = 200;

/// What every thread of a loop runs: it takes items until none is left.
type Work<'a> = &'a (dyn Fn() + Sync);

/// The payload of a worker's panic.
type Panic = Box<dyn Any + Send>;

thread_local! {
    /// The id of the outermost loop that this thread is working for.
    static ROOT: Cell<Option<u64>> = const { Cell::new(None) };
}

/// The workers that a loop asks for.
#[derive(Clone, Copy)]
pub(super) struct Request {
    /// The workers that this loop can keep busy.
    pub workers: usize,
    /// The most workers that the outermost loop and all those inside it may have together.
    pub worker_limit: usize,
    /// Whether the workers spin for another loop afterwards, rather than sleep.
    pub spins: bool,
}

/// A parallel loop that is running.
struct Loop {
    id: u64,
    /// The id of the outermost loop around this one, or else its own.
    root: u64,
    work: Work<'static>,
    request: Request,
    /// The workers that are running `work`.
    joined: usize,
    /// Whether items may be left.
    is_open: bool,
    /// Whether the last worker to leave must wake the caller.
    caller_sleeps: bool,
    panic: Option<Panic>,
}

impl Loop {
    /// The further workers that this loop could keep busy.
    fn vacancies(&self) -> usize {
        if self.is_open { self.request.workers - self.joined } else { 0 }
    }
}

/// All that the scheduler's lock guards.
#[derive(Default)]
struct State {
    /// Oldest first, so that workers prefer an outer loop to those inside it.
    loops: Vec<Loop>,
    last_id: u64,
    pool: Pool,
    /// The jobs given to rayon that have not returned: queued, working or spinning.
    workers: usize,
}

impl State {
    /// The index in `loops` of the loop with this `id`.
    fn position(&self, id: u64) -> usize {
        self.loops.iter().position(|found| found.id == id).expect("only its caller removes a loop")
    }

    /// The further workers that a loop may have, given the limit that it shares with its nest.
    fn demand(&self, posted: &Loop) -> usize {
        let nest = self.loops.iter().filter(|other| other.root == posted.root);
        let joined: usize = nest.map(|other| other.joined).sum();
        posted.vacancies().min(posted.request.worker_limit.saturating_sub(joined))
    }

    /// The further workers that the open loops need and the pool has threads for.
    fn shortage(&self) -> usize {
        let wanted: usize = self.loops.iter().map(|each| each.joined + self.demand(each)).sum();
        wanted.min(self.pool.size()).saturating_sub(self.workers)
    }
}

/// Counts events, for threads that spin until the next. It has a cache line to itself, so that
/// their reads do not slow the lock. It orders no memory: the lock does.
#[derive(Default)]
#[repr(align(128))]
struct EventCounter(AtomicUsize);

impl EventCounter {
    fn count(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn signal(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Spins until the count is no longer `seen` or the `deadline` passes.
    fn spin(&self, seen: usize, deadline: Instant) {
        for _ in 0..SPINS_BEFORE_YIELD {
            if self.count() != seen {
                return;
            }
            spin_loop();
        }
        while self.count() == seen && Instant::now() < deadline {
            thread::yield_now();
        }
    }
}

/// Matches the loops that are running with the pool's threads. A process has one.
#[derive(Default)]
pub(super) struct Scheduler {
    state: Mutex<State>,
    /// A loop was posted.
    posted: EventCounter,
    /// The last worker left a loop.
    drained: EventCounter,
    /// The same event, for callers that sleep.
    wake_callers: Condvar,
}

impl Scheduler {
    /// Runs `work` here and on the workers that come in time, and calls `poll` now and then while
    /// it waits for them to finish. A worker's panic continues here.
    pub fn run(&'static self, request: Request, work: Work, poll: &dyn Fn()) {
        #[allow(unsafe_code)]
        // SAFETY: a worker uses `work` only while it is counted in the loop's `joined`. This
        // function is not left, even by a panic, before `guard` is dropped, which removes the
        // loop once that count is zero.
        let erased = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
        let guard = self.post(request, erased);
        work();
        if let Some(payload) = guard.finish(poll) {
            panic::resume_unwind(payload);
        }
    }

    /// Adds a loop to the list, and starts the workers that it needs beyond those already awake.
    fn post(&'static self, request: Request, work: Work<'static>) -> LoopGuard {
        let mut state = self.lock();
        state.pool.grow(request.worker_limit);

        state.last_id += 1;
        let id = state.last_id;
        let outer_root = ROOT.get();
        let root = outer_root.unwrap_or(id);
        ROOT.set(Some(root));
        state.loops.push(Loop {
            id,
            root,
            work,
            request,
            joined: 0,
            is_open: true,
            caller_sleeps: false,
            panic: None,
        });
        let guard = LoopGuard { scheduler: self, id: Some(id), outer_root };

        let shortage = state.shortage();
        state.workers += shortage;
        let pool = (shortage > 0).then(|| state.pool.clone());
        drop(state);

        self.posted.signal();
        if let Some(pool) = pool {
            (0..shortage).for_each(|_| pool.spawn(|| self.run_worker()));
        }
        guard
    }

    /// A worker's job: it joins one loop after another, until none wants it.
    fn run_worker(&self) {
        let mut spin_until = None;
        let mut state = self.lock();
        loop {
            if let Some(index) = state.loops.iter().position(|each| state.demand(each) > 0) {
                let spins = state.loops[index].request.spins;
                state = self.join(state, index);
                spin_until = spins.then(|| Instant::now() + WORKER_SPIN);
            } else if let Some(deadline) = spin_until.filter(|&end| Instant::now() < end) {
                let seen = self.posted.count();
                drop(state);
                self.posted.spin(seen, deadline);
                state = self.lock();
            } else {
                state.workers -= 1;
                return;
            }
        }
    }

    /// Works for the loop at `index`, with the lock released meanwhile.
    fn join<'a>(&'a self, mut state: MutexGuard<'a, State>, index: usize) -> MutexGuard<'a, State> {
        state.loops[index].joined += 1;
        let Loop { id, root, work, .. } = state.loops[index];
        drop(state);

        ROOT.set(Some(root));
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));

        let mut state = self.lock();
        let index = state.position(id);
        // `work` returns only when no item is left to start.
        let left = &mut state.loops[index];
        left.is_open = false;
        left.joined -= 1;
        if let Err(payload) = outcome {
            left.panic = Some(payload);
        }
        if left.joined == 0 {
            self.drained.signal();
            if left.caller_sleeps {
                self.wake_callers.notify_all();
            }
        }
        state
    }

    /// Locks the state. It is held for far less time than a sleep would take, so this spins first.
    fn lock(&self) -> MutexGuard<'_, State> {
        for _ in 0..SPINS_BEFORE_BLOCKING {
            if let Ok(state) = self.state.try_lock() {
                return state;
            }
            spin_loop();
        }
        lock(&self.state)
    }
}

/// Keeps a loop in the scheduler's list. Dropping it waits for the workers that joined.
struct LoopGuard {
    scheduler: &'static Scheduler,
    /// `None` once the loop is removed.
    id: Option<u64>,
    /// The value of `ROOT` to restore afterwards.
    outer_root: Option<u64>,
}

impl LoopGuard {
    /// Ends the loop, and returns the panic of a worker if there was one.
    fn finish(mut self, poll: &dyn Fn()) -> Option<Panic> {
        self.remove(poll)
    }

    /// Closes the loop, and removes it once its workers have left. It spins at first, and then
    /// sleeps, waking to call `poll`.
    fn remove(&mut self, poll: &dyn Fn()) -> Option<Panic> {
        let id = self.id?;
        let scheduler = self.scheduler;
        let mut spin_until = None;
        loop {
            let mut state = scheduler.lock();
            let index = state.position(id);
            state.loops[index].is_open = false;
            if state.loops[index].joined == 0 {
                self.id = None;
                return state.loops.remove(index).panic;
            }

            let now = Instant::now();
            let deadline = *spin_until.get_or_insert(now + CALLER_SPIN);
            if now < deadline {
                let seen = scheduler.drained.count();
                drop(state);
                scheduler.drained.spin(seen, deadline);
            } else {
                state.loops[index].caller_sleeps = true;
                drop(scheduler.wake_callers.wait_timeout(state, POLL_INTERVAL));
                poll();
            }
        }
    }
}

impl Drop for LoopGuard {
    fn drop(&mut self) {
        self.remove(&|| ());
        ROOT.set(self.outer_root);
    }
}
