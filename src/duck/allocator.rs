//! The system's allocator, counted. Rust aborts the process when an allocation fails, so a reserve is given up first,
//! on which the running calls can end with an error.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::error::{Error, Result};
use crate::store::spill::heap;

/// It is never touched, so it takes addresses but no memory.
const RESERVE_LAYOUT: Layout = Layout::new::<[u8; 64 << 20]>();

static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());

#[global_allocator]
static ALLOCATOR: Counted = Counted;

struct Counted;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counted {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. A failed attempt leaves the block as it was.
        let moved = counted(size, || unsafe { System.realloc(block, layout, size) });
        if !moved.is_null() {
            heap::count(block.addr(), -(layout.size() as isize));
        }
        moved
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        heap::count(block.addr(), -(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn counted(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let mut block = allocate();
    if block.is_null() {
        give_up_reserve();
        block = allocate();
    }
    if !block.is_null() {
        heap::count(block.addr(), size as isize);
    }
    block
}

#[cold]
fn give_up_reserve() {
    heap::set_exhausted(true);
    let reserve = RESERVE.swap(null_mut(), Ordering::AcqRel);
    if !reserve.is_null() {
        // SAFETY: `hold_reserve` allocated it with this layout, and the swap made it ours alone.
        unsafe { System.dealloc(reserve, RESERVE_LAYOUT) }
    }
}

/// Each call does this first.
pub(super) fn hold_reserve() -> Result<()> {
    if !RESERVE.load(Ordering::Acquire).is_null() {
        return Ok(());
    }
    // SAFETY: the layout is not empty.
    let reserve = unsafe { System.alloc(RESERVE_LAYOUT) };
    if reserve.is_null() {
        return Err(Error::out_of_memory());
    }
    let raced = RESERVE.swap(reserve, Ordering::AcqRel);
    if !raced.is_null() {
        // SAFETY: as in `give_up_reserve`.
        unsafe { System.dealloc(raced, RESERVE_LAYOUT) }
    }
    heap::set_exhausted(false);
    Ok(())
}

/// What `ulimit -v` and `ulimit -d` leave. `None` if neither is set, or the system does not show what is in use.
pub(super) fn address_space_left() -> Option<u64> {
    let left = |resource, field: &str| {
        let mut limit = libc::rlimit {
            rlim_cur: libc::RLIM_INFINITY,
            rlim_max: libc::RLIM_INFINITY,
        };
        // SAFETY: the pointer is to a live value of the right type.
        unsafe { libc::getrlimit(resource, &mut limit) };
        if limit.rlim_cur == libc::RLIM_INFINITY {
            return None;
        }
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let used = status.lines().find_map(|line| line.strip_prefix(field))?;
        let used = parse_size::Config::new()
            .with_binary()
            .parse_size(used.trim());
        Some(limit.rlim_cur.saturating_sub(used.ok()?))
    };
    let limits = [
        left(libc::RLIMIT_AS, "VmSize:"),
        left(libc::RLIMIT_DATA, "VmData:"),
    ];
    limits.into_iter().flatten().min()
}
