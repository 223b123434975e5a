//! The system's allocator, counted. Rust aborts the process when an allocation fails, so a reserve is given up first,
//! on which the running calls can end with an error.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use crate::error::{Error, Result};
use crate::store::spill::heap;

const LEAST_RESERVE: u64 = 64 << 20;
const MOST_RESERVE: u64 = 1 << 30;
/// Above the buffers that catalogs are read into, which are cheaper to keep.
const LARGE_BLOCK_BYTES: usize = 3 << 20;

/// It is never touched, so it takes addresses but no memory.
static RESERVE: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static RUNNING_CALLS: AtomicUsize = AtomicUsize::new(0);
static THRIFTY_CALLS: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counted = Counted;

struct Counted;

// SAFETY: every request goes to the system's allocator.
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
        if layout.size() >= LARGE_BLOCK_BYTES && THRIFTY_CALLS.load(Ordering::Relaxed) > 0 {
            // SAFETY: the caller's promise.
            return unsafe { free_large(block, layout) };
        }
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Once glibc has freed a mapped block, every thread keeps up to twice its size unused, even through `malloc_trim`.
/// So the block is shrunk first.
///
/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[cold]
unsafe fn free_large(block: *mut u8, layout: Layout) {
    // SAFETY: an alignment is a valid size for itself, and a failed attempt leaves the block as it was.
    unsafe {
        // Otherwise the compiler drops a reallocation that is only freed.
        let shrunk = std::hint::black_box(System.realloc(block, layout, layout.align()));
        if shrunk.is_null() {
            return System.dealloc(block, layout);
        }
        let least = Layout::from_size_align_unchecked(layout.align(), layout.align());
        System.dealloc(shrunk, least);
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
    replace_reserve(null_mut());
}

fn replace_reserve(new: *mut c_void) {
    // SAFETY: it is null or came from `malloc`, and the swap has made it ours alone.
    unsafe { libc::free(RESERVE.swap(new, Ordering::AcqRel)) }
}

/// While one exists, large blocks go back to the system when they are freed. That suits a plan, whose stages would
/// otherwise add up. It would slow the reading of pages by half, whose buffers are large and made again and again.
pub(super) struct Thrift(());

impl Thrift {
    pub fn begin() -> Self {
        THRIFTY_CALLS.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Thrift {
    fn drop(&mut self) {
        THRIFTY_CALLS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Each call holds one while it runs.
pub(super) struct Reserve {
    /// What `ulimit -v` and `ulimit -d` left when the call began.
    pub address_space: Option<u64>,
}

impl Reserve {
    pub fn hold() -> Result<Self> {
        if RUNNING_CALLS.fetch_add(1, Ordering::AcqRel) == 0 {
            heap::set_exhausted(false);
        }
        let held = Self {
            address_space: address_space_left(),
        };
        if RESERVE.load(Ordering::Acquire).is_null() {
            // The heap may take a quarter, so this is enough for its largest list to double once more.
            let bytes = (held.address_space.unwrap_or(0) / 3).max(LEAST_RESERVE);
            // SAFETY: any size may be asked for.
            let reserve = unsafe { libc::malloc(bytes.min(MOST_RESERVE) as usize) };
            if reserve.is_null() {
                return Err(Error::out_of_memory());
            }
            replace_reserve(reserve);
        }
        Ok(held)
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        if RUNNING_CALLS.fetch_sub(1, Ordering::AcqRel) == 1 {
            replace_reserve(null_mut());
        }
    }
}

/// What `ulimit -v` and `ulimit -d` leave. `None` if neither is set, or the system does not show what is in use.
fn address_space_left() -> Option<u64> {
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
