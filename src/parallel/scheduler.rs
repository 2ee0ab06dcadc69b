//! The scheduler, which lends the threads of a rayon pool to the parallel loops that are running.
//!
//! A caller posts its loop and starts on the items itself. Free helpers join it. When no item is
//! left, the caller closes the loop and waits for the helpers that joined, and for no others. A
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

use super::lock;
use super::monitor::POLL_INTERVAL;
use super::pool::Pool;

/// How long a caller spins for its helpers before it sleeps; about the cost of being woken.
const CALLER_SPIN: Duration = Duration::from_micros(100);

/// How long a spinning helper looks for the next loop. After a longer serial step, waking it
/// costs a few percent at most.
const HELPER_SPIN: Duration = Duration::from_millis(1);

/// What every thread of a loop runs: it takes items until none is left.
type Work<'a> = &'a (dyn Fn() + Sync);

type Panic = Box<dyn Any + Send>;

thread_local! {
    /// The outermost loop that this thread is working for.
    static ROOT: Cell<Option<u64>> = const { Cell::new(None) };
}

/// The help that a loop asks for.
#[derive(Clone, Copy)]
pub(super) struct Request {
    /// The helpers that this loop can keep busy.
    pub helpers: usize,
    /// The most helpers that the outermost loop and all those inside it may have together.
    pub limit: usize,
    /// Whether the helpers spin for another loop afterwards, rather than sleep.
    pub spins: bool,
}

struct Loop {
    id: u64,
    root: u64,
    work: Work<'static>,
    request: Request,
    /// The helpers that are running `work`.
    joined: usize,
    /// Whether items may be left.
    is_open: bool,
    caller_sleeps: bool,
    panic: Option<Panic>,
}

impl Loop {
    fn vacancies(&self) -> usize {
        if self.is_open { self.request.helpers - self.joined } else { 0 }
    }
}

#[derive(Default)]
struct State {
    /// Oldest first, so that helpers prefer an outer loop to those inside it.
    loops: Vec<Loop>,
    last_id: u64,
    pool: Pool,
    /// The jobs given to rayon that have not returned: queued, working or spinning.
    helpers: usize,
}

impl State {
    fn position(&self, id: u64) -> usize {
        self.loops.iter().position(|found| found.id == id).expect("only its caller removes a loop")
    }

    /// The further helpers that a loop may have now.
    fn demand(&self, of: &Loop) -> usize {
        let nest = self.loops.iter().filter(|other| other.root == of.root);
        let joined: usize = nest.map(|other| other.joined).sum();
        of.vacancies().min(of.request.limit.saturating_sub(joined))
    }

    /// The further helpers that the open loops need and the pool has threads for.
    fn shortage(&self) -> usize {
        let wanted: usize = self.loops.iter().map(|each| each.joined + self.demand(each)).sum();
        wanted.min(self.pool.size()).saturating_sub(self.helpers)
    }
}

/// Counts events, for threads that spin until the next. It has a cache line to itself, so that
/// their reads do not slow the lock. It orders no memory: the lock does.
#[derive(Default)]
#[repr(align(128))]
struct Events(AtomicUsize);

impl Events {
    fn count(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn signal(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Spins until the count is no longer `seen` or the `deadline` passes. After some tens of
    /// microseconds it offers the core to other threads between looks.
    fn spin(&self, seen: usize, deadline: Instant) {
        for _ in 0..2000 {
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

#[derive(Default)]
pub(super) struct Scheduler {
    state: Mutex<State>,
    /// A loop was posted.
    posted: Events,
    /// The last helper left a loop.
    drained: Events,
    /// The same event, for callers that sleep.
    wake_callers: Condvar,
}

impl Scheduler {
    /// Runs `work` here and on the helpers that come in time, and calls `poll` now and then while
    /// it waits for them to finish. A helper's panic continues here.
    pub fn run(&'static self, request: Request, work: Work, poll: &dyn Fn()) {
        #[allow(unsafe_code)]
        // SAFETY: a helper uses `work` only while it is counted in the loop's `joined`. This
        // function is not left, even by a panic, before `posting` is dropped, which removes the
        // loop once that count is zero.
        let erased = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
        let posting = self.post(request, erased);
        work();
        if let Some(payload) = posting.finish(poll) {
            panic::resume_unwind(payload);
        }
    }

    fn post(&'static self, request: Request, work: Work<'static>) -> Posting {
        let mut state = self.lock();
        state.pool.grow(request.limit);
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
        let posting = Posting { scheduler: self, id: Some(id), outer_root };
        let shortage = state.shortage();
        state.helpers += shortage;
        let pool = (shortage > 0).then(|| state.pool.clone());
        drop(state);
        self.posted.signal();
        if let Some(pool) = pool {
            (0..shortage).for_each(|_| pool.spawn(|| self.help()));
        }
        posting
    }

    /// A helper's job: it joins one loop after another, until none wants it.
    fn help(&self) {
        let mut spin_until = None;
        let mut state = self.lock();
        loop {
            if let Some(index) = state.loops.iter().position(|each| state.demand(each) > 0) {
                let spins = state.loops[index].request.spins;
                state = self.join(state, index);
                spin_until = spins.then(|| Instant::now() + HELPER_SPIN);
            } else if let Some(deadline) = spin_until.filter(|&end| Instant::now() < end) {
                let seen = self.posted.count();
                drop(state);
                self.posted.spin(seen, deadline);
                state = self.lock();
            } else {
                state.helpers -= 1;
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
        let done = &mut state.loops[index];
        done.is_open = false;
        done.joined -= 1;
        if let Err(payload) = outcome {
            done.panic = Some(payload);
        }
        if done.joined == 0 {
            self.drained.signal();
            if done.caller_sleeps {
                self.wake_callers.notify_all();
            }
        }
        state
    }

    /// The lock is held for far less time than a sleep would take, so this spins first.
    fn lock(&self) -> MutexGuard<'_, State> {
        for _ in 0..200 {
            if let Ok(state) = self.state.try_lock() {
                return state;
            }
            spin_loop();
        }
        lock(&self.state)
    }
}

/// The caller's hold on its loop. Dropping it waits for the helpers that joined.
struct Posting {
    scheduler: &'static Scheduler,
    /// `None` once the loop is removed.
    id: Option<u64>,
    outer_root: Option<u64>,
}

impl Posting {
    fn finish(mut self, poll: &dyn Fn()) -> Option<Panic> {
        self.remove(poll)
    }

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

impl Drop for Posting {
    fn drop(&mut self) {
        self.remove(&|| ());
        ROOT.set(self.outer_root);
    }
}
