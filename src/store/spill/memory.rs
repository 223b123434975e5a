//! One call's memory: how much it may plan for, where the rest goes, and the error when it does not fit.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use serde::Serialize;

use super::file::{SpillFile, Spilled};
use super::heap::{self, Allowance};
use super::limits::Limits;
use crate::error::{Error, Result};

const MIB: u64 = 1 << 20;

#[derive(Clone)]
pub struct Memory(Arc<Shared>);

struct Shared {
    limits: Limits,
    file: OnceLock<Result<SpillFile>>,
    /// The first failure of work that has no way to return one.
    failure: OnceLock<Error>,
    packed_bytes: AtomicUsize,
    _allowance: Allowance,
}

impl Memory {
    pub fn new(limits: Limits) -> Self {
        Self(Arc::new(Shared {
            _allowance: Allowance::of(limits.ceiling()),
            limits,
            file: OnceLock::new(),
            failure: OnceLock::new(),
            packed_bytes: AtomicUsize::new(0),
        }))
    }

    pub fn threads(&self) -> usize {
        self.0.limits.threads()
    }

    /// One part in `parts` of the limit, in bytes.
    pub fn share(&self, parts: usize) -> usize {
        (self.0.limits.budget() / parts as u64) as usize
    }

    /// If not, everything stays in memory for as long as [`Memory::check`] allows.
    pub fn can_spill(&self) -> bool {
        self.0.limits.temp_directory.is_some()
    }

    /// Appends a record in the form that spills have.
    #[inline]
    pub fn pack(&self, record: &impl Serialize, bytes: &mut Vec<u8>) {
        if let Err(cause) = postcard::to_io(record, bytes) {
            self.fail_later(Error::internal(cause));
        }
    }

    pub fn spill(&self, block: Vec<u8>) -> Result<Spilled> {
        self.check_spills()?;
        let file = self.file()?;
        if let Some(most) = self.0.limits.max_temp_directory_size
            && file.size() + block.len() as u64 > most
        {
            return Err(Error::Refused(format!(
                "this call needs more of temp_directory than max_temp_directory_size, which is {} MiB. \
                 Raise that or memory_limit.",
                most / MIB
            )));
        }
        file.write(block).map_err(|cause| self.cannot_spill(&cause))
    }

    pub fn read_back(&self, place: Spilled) -> Result<Vec<u8>> {
        let block = self.file()?.read(place);
        block.map_err(|cause| self.cannot_spill(&cause))
    }

    fn file(&self) -> Result<&SpillFile> {
        let file = self.0.file.get_or_init(|| {
            let directory = self.0.limits.temp_directory.as_deref();
            let directory = directory.ok_or_else(|| self.does_not_fit())?;
            SpillFile::create(directory).map_err(|cause| self.cannot_spill(&cause))
        });
        file.as_ref().map_err(Error::clone)
    }

    /// Keeps a failure for the next [`Memory::check`], so that nothing is concluded from what was read in part.
    pub(super) fn fail_later(&self, error: Error) {
        self.0.failure.get_or_init(|| error);
    }

    /// Whether a packed block may stay in memory. The first ones of a call do, so that a small lake never touches the disk.
    pub(super) fn may_hold(&self, bytes: usize) -> bool {
        let packed = self.0.packed_bytes.fetch_add(bytes, Ordering::Relaxed);
        packed < self.share(16) || !self.can_spill()
    }

    pub fn check_spills(&self) -> Result<()> {
        match self.0.failure.get() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// Fails once a spill has failed, or the heap is well past the limit.
    pub fn check(&self) -> Result<()> {
        self.check_spills()?;
        if heap::is_exhausted() || heap::is_past_allowance() {
            return Err(self.does_not_fit());
        }
        Ok(())
    }

    /// For work that cannot fail. If this is false it must keep nothing more, and the call's next check fails.
    pub fn has_room(&self) -> bool {
        self.check().map_err(|error| self.fail_later(error)).is_ok()
    }

    fn does_not_fit(&self) -> Error {
        let limits = &self.0.limits;
        if heap::is_exhausted() || limits.is_bound_by_process() {
            return Error::out_of_memory();
        }
        let limit = limits.memory_limit.unwrap_or(0).div_ceil(MIB);
        let way_out = if self.can_spill() {
            "and what it holds cannot go to temp_directory. Raise the limit"
        } else {
            "and temp_directory is not set. Set it, or raise the limit"
        };
        Error::Refused(format!(
            "this call needs more memory than memory_limit, which is {limit} MiB, {way_out}, \
             as in SET memory_limit = '{}MiB'.",
            (heap::held() / MIB * 2).next_power_of_two()
        ))
    }

    fn cannot_spill(&self, cause: &io::Error) -> Error {
        let directory = self.0.limits.temp_directory.clone().unwrap_or_default();
        Error::Refused(format!(
            "this call does not fit in memory_limit, and cannot spill to {} ({cause}). \
             Set temp_directory to a directory that can be written and has room, or raise memory_limit.",
            directory.display()
        ))
    }
}
