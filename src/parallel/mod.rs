//! Threads, cancellation and progress.
//!
//! Every parallel loop is a method of [`Context`]: `for_each`, `map` or `sum`. The calling thread
//! and some workers from the pool take items from one queue. So a thread limit is just a number of
//! workers, and a loop on one thread never touches the pool.
//!
//! ```ignore
//! let task_rows = rows_per_task(row_cost);
//! let tasks = chunks(n_rows, task_rows).zip(out.chunks_mut(task_rows));
//! ctx.for_work(n_rows * row_cost).for_each(tasks, |(rows, out)| {
//!     vectorized!(simd => kernel(simd, x, rows, out));
//!     Ok(())
//! })?;
//! ```
//!
//! # Rules for a parallel loop
//!
//! **Size.** State the loop's cost, in multiply-adds or the like, with [`Context::for_work`], so
//! that a small loop stays on the calling thread. [`rows_per_task`] gives a good size for an item.
//!
//! **Order.** Items start in order, and finish in any order on any thread. `map` returns its
//! results in the order of the items. No item starts once a failure has been seen, and the error
//! returned is that of the earliest item that failed. A panic continues on the calling thread.
//!
//! **The same bits at any thread count.** An item writes only memory of its own, or returns a
//! value. Floating-point results are combined in the order of the items, after `map` or by `sum`,
//! and the boundaries of such items depend on the size of the data, never on
//! [`Context::threads`]. A thread's scratch is reused by whichever items it takes, so no result may
//! depend on what it held before. An item that needs random numbers has a stream of its own,
//! `Rng::stream(seed, index)`.
//!
//! **Nesting.** An item may start a loop of its own. All the loops inside an outermost one share
//! its thread limit, and free workers join the oldest loop first. Pass [`Context::serial`] inward
//! where the outer loop has items enough for every thread, or [`Context::shared_by`] where it may
//! have too few.
//!
//! **Waiting.** A loop may get no workers at all, so an item must never wait for another item. A
//! caller waits only for items of its own loop that are already running, never for the work of
//! another caller.
//!
//! **Cancellation.** A loop calls [`Context::check_interrupt`] before each item. An item or a
//! serial loop that may run for long calls it every few milliseconds. The [`Monitor`]'s callback
//! runs only on the thread that made it, which goes on polling while it waits for workers. Each
//! item runs under `memory::catch`, so a failed allocation is an error like any other.
//!
//! **Progress.** A context stands for a fraction of the whole job. [`Context::subtask`] gives a
//! step its fraction of that, and [`Context::report_progress`], from any thread, adds to what is
//! done. Loops report nothing by themselves.
//!
//! **Spinning.** Workers sleep between loops. For a long run of very short loops,
//! [`Context::for_short_loops`] or [`Context::spinning`] keeps them awake for a millisecond after
//! each. That burns processor time, so use it only where it is measured to help.

mod chunking;
mod context;
mod loops;
mod monitor;
mod mutex;
mod pool;
mod process;
mod projection;
mod scheduler;
mod sort;
mod sum;
#[cfg(test)]
mod tests;

pub(crate) use chunking::{chunks, rows_per_task};
pub use context::Context;
pub use monitor::Monitor;
pub(crate) use mutex::lock;
pub use process::available_threads;
#[cfg(feature = "python")]
pub(crate) use process::threads_for_environment;
#[cfg(feature = "python")]
pub(crate) use projection::{project, projected_cores};
