//! Fixes over DuckLake's own tables. Every remedy is here, and so are the edits that a plain DuckLake shares with RockLake.

mod batch;
mod change_list;
mod columns;
mod deletes;
mod described;
mod dispatch;
mod edits;
mod erased;
mod file_facts;
mod file_values;
mod inlined;
mod lost_files;
mod named;
mod parents;
mod partitions;
mod paths;
mod place;
mod raw;
mod repeats;
mod row_ids;
pub mod statistics;
mod unusable;
mod values;
pub mod witnesses;

pub use batch::{Batch, expect_footers};
pub use deletes::fold_inlined_deletes;
pub use dispatch::{apply, mend, remedy};
pub use named::{Work, named_files, statistics_of};
pub use parents::end_table;
