//! Asks Linux for huge pages under large buffers, as NumPy does. Faulting fresh memory in by small
//! pages otherwise takes longer than many of the passes that fill it.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

const LARGE: usize = 4 << 20;
/// Up to this size glibc has a cache for each thread, which its `calloc` passes by.
const SMALL: usize = 1024;
const PAGE: usize = 4096;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

fn advise(start: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !start.is_null() {
        let offset = start.addr() % PAGE;
        // SAFETY: the advice changes no contents, and the pages overlap a live allocation.
        unsafe {
            libc::madvise(start.wrapping_sub(offset).cast(), size + offset, libc::MADV_HUGEPAGE)
        };
    }
    start
}

// SAFETY: every request is served by the system's allocator, with its layout unchanged.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are the ones that `System` needs.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout.size() > SMALL {
            // SAFETY: as in `alloc`.
            return advise(unsafe { System.alloc_zeroed(layout) }, layout.size());
        }
        // SAFETY: as in `alloc`. Hiding the pointer keeps the compiler from making this `calloc`.
        let start = std::hint::black_box(unsafe { System.alloc(layout) });
        if !start.is_null() {
            // SAFETY: the allocation has that size.
            unsafe { start.write_bytes(0, layout.size()) };
        }
        start
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        advise(unsafe { System.realloc(start, layout, size) }, size)
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(start, layout) }
    }
}
