//! Plain DuckLake: metadata in the SQL tables of a DuckDB file, a SQLite file or PostgreSQL.

mod address;
mod attach;
mod cell;
mod conninfo;
mod create;
mod data_root;
mod datum;
mod defects;
mod dialect;
mod failure;
pub mod format;
pub mod inlined;
pub mod inlined_types;
mod metadata;
mod overlay;
mod rows;
mod shared_file;
mod snapshots;
mod sqlite_log;
mod tables;
mod typed;
mod verify;
mod writing;

pub use address::{Address, Backend};
pub use cell::{Cell, Mistyped, Row, blob_literal, text_or_blob};
pub use create::NewMetadata;
pub use datum::Datum;
pub use metadata::{Metadata, Source};
pub use overlay::{Overlay, TableChanges};
pub use snapshots::Snapshots;
pub use tables::{AUDIT_TABLE, SqlColumn, SqlTable};
pub use typed::{BadCell, Format, FormatColumn, FormatTable, Kind, partial_max};
pub use verify::{CHECKS, verify, verify_held, verify_open, verify_unreadable};
