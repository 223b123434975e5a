//! What each kind of fix writes to the draft.

mod contents;
mod context;
pub mod end;
mod file_rows;
pub mod fill;
mod footer_size;
pub mod inlined_layout;
pub mod lost_commit;
pub mod lost_delete;
mod lost_file;
pub mod lost_insert;
mod lost_update;
pub mod new_files;
pub mod raise;
pub mod removal;
pub mod revive;
pub mod rewrite;
mod snapshot;
pub mod statistics;
pub mod totals;

pub use context::Context;
