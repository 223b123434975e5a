//! The side of a call that another thread may watch and stop.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use super::WriteGate;

#[derive(Debug, Default)]
pub struct Control {
    cancelled: AtomicBool,
    bytes_read: AtomicU64,
    steps_expected: AtomicUsize,
    steps_done: AtomicUsize,
    stage: Mutex<&'static str>,
    pub gate: WriteGate,
}

impl Control {
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    pub fn stage(&self) -> &'static str {
        *self.stage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// From 0 to 1. `None` if the length of the work in hand is unknown.
    pub fn share_done(&self) -> Option<f64> {
        let expected = self.steps_expected.load(Ordering::Relaxed);
        let done = self.steps_done.load(Ordering::Relaxed);
        (done < expected).then(|| done as f64 / expected as f64)
    }

    pub(super) fn expect_steps(&self, steps: usize) {
        self.steps_done.store(0, Ordering::Relaxed);
        self.steps_expected.store(steps, Ordering::Relaxed);
    }

    pub(super) fn count_steps(&self, steps: usize) {
        self.steps_done.fetch_add(steps, Ordering::Relaxed);
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub(super) fn set_stage(&self, stage: &'static str) {
        *self.stage.lock().unwrap_or_else(PoisonError::into_inner) = stage;
    }

    pub(super) fn count_bytes(&self, bytes: usize) {
        self.bytes_read.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}
