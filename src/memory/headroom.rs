//! Address space held back for the small allocations that cannot fail gracefully.
//!
//! Under `ulimit -v`, a large array may just fit and leave nothing for the next box or short list,
//! and Rust aborts when one of those is refused. So the extension module's allocator keeps some
//! address space mapped, and gives it up when a small request fails. That carries the computation
//! to its next [`check`], which takes the headroom back or fails with [`Error::Memory`].

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::{Error, Result};

/// The pages are never touched, so they cost no memory.
const HEADROOM: usize = 16 << 20;

/// A larger request would leave too little for those that follow it.
const LARGEST_RESCUE: usize = HEADROOM / 4;

/// The start of the mapping, or null if there is none. It changes only under `CHANGING`.
static MAPPING: AtomicPtr<libc::c_void> = AtomicPtr::new(ptr::null_mut());
static CHANGING: Mutex<()> = Mutex::new(());

#[global_allocator]
static ALLOCATOR: WithHeadroom = WithHeadroom;

/// Fails if the headroom was given up and cannot be had again.
#[inline]
pub(crate) fn check() -> Result<()> {
    if MAPPING.load(Relaxed).is_null() { acquire() } else { Ok(()) }
}

#[cold]
fn acquire() -> Result<()> {
    let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
    if MAPPING.load(Relaxed).is_null() {
        // Only a writable mapping counts against `ulimit -d` too.
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), HEADROOM, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            let bytes = HEADROOM as f64;
            return Err(Error::Memory { what: "The next step", bytes, advice: super::ADVICE });
        }
        MAPPING.store(start, Relaxed);
    }
    Ok(())
}

/// Calls `allocate`, and if it fails for a small `size`, once more without the headroom.
#[inline]
fn rescued(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if block.is_null() && size <= LARGEST_RESCUE { retry(&allocate) } else { block }
}

#[cold]
fn retry(allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
    let start = MAPPING.swap(ptr::null_mut(), Relaxed);
    if !start.is_null() {
        // SAFETY: `acquire` made this mapping, nothing points into it, and the swap gave it to us.
        unsafe { libc::munmap(start, HEADROOM) };
    }
    allocate()
}

struct WithHeadroom;

// SAFETY: every block comes from `System` and goes back to it, and nothing here unwinds.
unsafe impl GlobalAlloc for WithHeadroom {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the ones that `System` asks for.
        rescued(layout.size(), move || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        rescued(layout.size(), move || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`, and a failed attempt leaves `block` valid for the second.
        rescued(size, move || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
