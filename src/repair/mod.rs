//! Repairs. A finding becomes written rows in this order, and only the last stage can write:
//!
//! 1. `plan` verifies the catalog, and `tasks` picks the findings of the chosen groups.
//! 2. `play` runs each task on a `draft`: `edits` hands its edits to the functions in `fixes`.
//! 3. `rehearsal` checks the draft, and leaves out any task that would do harm.
//!    For `all`, `rounds` repeats these three on top of the steps so far.
//! 4. `apply` takes the remaining steps to `protocol`, which writes them with their `audit` entry.
//!
//! That is RockLake's way, and `plain` has the same for SQL metadata. `remedies` and `rewind` serve both: they are
//! written against `rows`, which `keyed` provides over a RockLake draft.

mod apply;
pub mod audit;
mod draft;
mod edits;
mod fixes;
mod footers;
mod keyed;
mod named_files;
mod obstacle;
mod pages;
pub mod plain;
mod plan;
mod plan_id;
mod play;
mod protocol;
mod rehearsal;
mod remedies;
mod request;
mod rewind;
mod rewind_catalog;
mod rounds;
mod rows;
mod step;
mod table_files;
mod task;
mod tasks;
mod undo;
mod unlock;

pub use apply::repair;
pub(crate) use fixes::statistics::{
    files::Contents,
    inlined::describe as describe_inlined,
    values::{Leaf, Values, ValuesByColumn, leaves},
};
pub use plan::as_overlay;
pub use request::Request;
pub use rewind::{Rewind, RewindRequest};
pub use rewind_catalog::rewind;
pub use step::{Origin, Report, Status, Step};
pub use undo::undo;
