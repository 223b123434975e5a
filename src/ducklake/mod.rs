//! Plain DuckLake: metadata in the SQL tables of a DuckDB file, a SQLite file or PostgreSQL.

mod address;
mod attach;
mod cell;
mod conninfo;
mod create;
mod data_root;
mod defects;
mod dialect;
mod failure;
pub mod format;
pub mod inlined;
mod metadata;
mod rows;
mod shared_file;
mod snapshots;
mod sqlite_log;
mod tables;
mod typed;
mod verify;

pub use address::{Address, Backend};
pub use cell::{Cell, Mistyped, Row, blob_literal, text_or_blob};
pub use create::NewMetadata;
pub use metadata::{Metadata, Source};
pub use snapshots::Snapshots;
pub use tables::{SqlColumn, SqlTable};
pub use typed::{BadCell, Format, FormatColumn, FormatTable, Kind, partial_max};
pub use verify::{CHECKS, verify, verify_open, verify_unreadable};
