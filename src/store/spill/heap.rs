//! Counts the extension's heap, which the running calls share.

use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, Ordering::Relaxed};

/// The system's allocator gives each thread an arena of this many address bits, so threads seldom share a counter.
const ARENA_BITS: u32 = 26;
const COUNTERS: usize = 31;

#[repr(align(128))]
struct Counter(AtomicIsize);

static HELD: [Counter; COUNTERS] = [const { Counter(AtomicIsize::new(0)) }; COUNTERS];
/// The sum of the ceilings of the running calls.
static ALLOWED: AtomicU64 = AtomicU64::new(0);
static IS_EXHAUSTED: AtomicBool = AtomicBool::new(false);

/// For the allocator: the block at `address` has grown or shrunk.
#[inline]
pub fn count(address: usize, bytes: isize) {
    HELD[(address >> ARENA_BITS) % COUNTERS]
        .0
        .fetch_add(bytes, Relaxed);
}

/// For the allocator: whether the system has refused memory, so that the calls live on its reserve.
pub fn set_exhausted(is_exhausted: bool) {
    IS_EXHAUSTED.store(is_exhausted, Relaxed);
}

pub(super) fn is_exhausted() -> bool {
    IS_EXHAUSTED.load(Relaxed)
}

pub(super) fn held() -> u64 {
    let sum: isize = HELD.iter().map(|counter| counter.0.load(Relaxed)).sum();
    sum.max(0) as u64
}

pub(super) fn is_past_allowance() -> bool {
    held() > ALLOWED.load(Relaxed)
}

/// One call's part of what the heap may hold.
pub(super) struct Allowance(u64);

impl Allowance {
    pub fn of(bytes: u64) -> Self {
        ALLOWED.fetch_add(bytes, Relaxed);
        Self(bytes)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        ALLOWED.fetch_sub(self.0, Relaxed);
    }
}
