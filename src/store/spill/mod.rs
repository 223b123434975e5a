//! Keeps a call within DuckDB's `memory_limit`, by moving what grows with a lake to its `temp_directory`.

mod file;
pub mod heap;
mod limits;
mod memory;
mod merge;
mod sequence;
mod sorted_run;

pub use file::Spilled;
pub use limits::Limits;
pub use memory::Memory;
pub use sequence::Sequence;
pub use sorted_run::{Record, RunWriter, SortedRun};
