//! Address space held back for the small allocations that cannot fail gracefully.
//!
//! Under `ulimit -v`, a large array may just fit and leave nothing for the next box or short list,
//! and Rust aborts when one of those is refused. So the extension module's allocator keeps some
//! address space mapped, and gives it up when a small request fails. That carries the computation
//! to its next call of `check_headroom`, which maps the headroom again or fails cleanly.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// The address space held back: a heuristic, meant to cover the small allocations between two
/// checks. The pages are never touched, so they cost no memory.
pub(super) const HEADROOM_BYTES: usize = 16 << 20;

/// The largest request for which the headroom is given up. A larger one would leave too little for
/// the requests that follow it.
const MAX_RETRIED_BYTES: usize = HEADROOM_BYTES / 4;

/// The start of the mapping, or null if there is none. It changes only under `MAPPING_LOCK`.
static MAPPING: AtomicPtr<libc::c_void> = AtomicPtr::new(ptr::null_mut());
static MAPPING_LOCK: Mutex<()> = Mutex::new(());

#[global_allocator]
static ALLOCATOR: WithHeadroom = WithHeadroom;

/// Maps the headroom unless it is mapped already. Returns false if the system refuses.
#[inline]
pub(super) fn ensure_mapped() -> bool {
    !MAPPING.load(Relaxed).is_null() || map()
}

#[cold]
fn map() -> bool {
    let _guard = MAPPING_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    if MAPPING.load(Relaxed).is_null() {
        // Only a writable mapping counts against `ulimit -d` too.
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), HEADROOM_BYTES, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return false;
        }
        MAPPING.store(start, Relaxed);
    }
    true
}

/// Calls `allocate`, and if it fails for a small `size`, once more without the headroom.
#[inline]
fn with_retry(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if block.is_null() && size <= MAX_RETRIED_BYTES { unmap_and_retry(&allocate) } else { block }
}

#[cold]
fn unmap_and_retry(allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    let _guard = MAPPING_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let start = MAPPING.swap(ptr::null_mut(), Relaxed);
    if !start.is_null() {
        // SAFETY: `map` made this mapping, nothing points into it, and the swap gave it to us.
        unsafe { libc::munmap(start, HEADROOM_BYTES) };
    }
    allocate()
}

/// The system allocator, with one more attempt at a small request that fails.
struct WithHeadroom;

// SAFETY: every block comes from `System` and goes back to it, and nothing here unwinds.
unsafe impl GlobalAlloc for WithHeadroom {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the ones that `System` asks for.
        with_retry(layout.size(), move || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        with_retry(layout.size(), move || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`, and a failed attempt leaves `block` valid for the second.
        with_retry(size, move || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
