//! The lake's Parquet files: where the catalog puts them, what storage holds and what their footers say.

mod bounds;
mod directories;
mod footer;
mod inventory;
mod listing;
mod names;

pub use bounds::{Bound, Bounds, ValueKind};
pub use directories::TableDirectories;
pub use footer::{ColumnFacts, Footer, FooterFault, deleted_positions};
pub use inventory::{FileKind, FileRecord, each_file};
pub use listing::{Listing, Lookup, Object, Presence};
pub use names::Names;
