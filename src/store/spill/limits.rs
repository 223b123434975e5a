//! What DuckDB's settings allow a call to use.

use std::path::PathBuf;

const MIB: u64 = 1 << 20;
/// Stands for no limit, and leaves room to add those of many calls.
const NO_LIMIT: u64 = 1 << 48;
/// A call may always hold this much, since its buffers alone can pass a very low limit.
const LOWEST_CEILING: u64 = 64 * MIB;
/// Each thread holds read-ahead buffers and a part of a table.
const MEMORY_PER_THREAD: u64 = 16 * MIB;
/// DuckDB needs this much of the limit to run the query itself.
const LEFT_TO_DUCKDB: u64 = 2 * MIB;
const MOST_THREADS: usize = 32;

/// The default limits nothing, and is for use outside DuckDB.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    pub memory_limit: Option<u64>,
    pub threads: Option<usize>,
    /// `None` if spilling is turned off.
    pub temp_directory: Option<PathBuf>,
    pub max_temp_directory_size: Option<u64>,
    /// What the process's own limits leave of its address space.
    pub address_space: Option<u64>,
}

impl Limits {
    /// `setting` gives one of DuckDB's settings as text.
    pub fn read(setting: impl Fn(&str) -> Option<String>) -> Self {
        let size = |name| parse_size::parse_size(setting(name)?.replace("bytes", "B")).ok();
        Self {
            memory_limit: size("memory_limit"),
            threads: setting("threads").and_then(|text| text.parse().ok()),
            temp_directory: setting("temp_directory")
                .filter(|text| !text.is_empty())
                .map(|text| shellexpand::tilde(&text).as_ref().into()),
            max_temp_directory_size: size("max_temp_directory_size"),
            address_space: None,
        }
    }

    /// The memory that a call plans for.
    pub(super) fn budget(&self) -> u64 {
        let limit = self.memory_limit.unwrap_or(NO_LIMIT);
        limit
            .saturating_sub(LEFT_TO_DUCKDB)
            .min(self.ceiling() / 3 * 2)
    }

    /// The heap at which a call fails. It is half again the limit, since the heap counts room that lists have not yet used.
    pub(super) fn ceiling(&self) -> u64 {
        self.ceiling_of_setting().min(self.ceiling_of_process())
    }

    pub(super) fn is_bound_by_process(&self) -> bool {
        self.ceiling_of_process() < self.ceiling_of_setting()
    }

    fn ceiling_of_setting(&self) -> u64 {
        let limit = self.memory_limit.unwrap_or(NO_LIMIT).min(NO_LIMIT);
        (limit + limit / 2).max(LOWEST_CEILING)
    }

    /// The rest is for stacks, the allocator's arenas, and a list that doubles just below the ceiling.
    fn ceiling_of_process(&self) -> u64 {
        self.address_space.map_or(u64::MAX, |bytes| bytes / 4)
    }

    pub(super) fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let affordable = (self.budget() / MEMORY_PER_THREAD).max(2) as usize;
        let wanted = self.threads.unwrap_or_else(cores);
        wanted.min(affordable).clamp(1, MOST_THREADS)
    }
}
