//! What any DuckLake is made of, wherever its catalog is stored: typed ids, rows, lifetimes and paths.

mod change_list;
mod change_log;
mod column_type;
mod definitions;
mod file_key;
mod file_record;
mod history;
mod ids;
mod lifetime;
mod name_mapping;
mod names;
pub mod paths;
mod row_id;
mod rows;
pub mod sorted;
mod table_name;
mod time;
mod utf8;

pub use change_list::{Change, ObjectKind, Verb, parse_changes};
pub use change_log::{
    ChangeLog, CommitLog, Creation, ObjectDrop, REPAIR_AUTHOR, RepairNote, TableChange,
};
pub use column_type::ColumnType;
pub use definitions::{Counters, Definitions, Object, Unreadable, UnreadableKind};
pub use file_key::FileKey;
pub use file_record::{FileKind, FileRecord};
pub use history::{History, SnapshotChoice};
pub use ids::{
    ColumnId, FileId, LARGEST_ID, MappingId, ObjectId, PartitionId, SchemaId, SnapshotId, SortId,
    TableId,
};
pub use lifetime::{Coverage, Lifetime};
pub use name_mapping::mapped_column;
pub use names::Names;
pub use paths::StoredPath;
pub use row_id::{OwnRow, Place, Row, RowId, Versioned};
pub use rows::*;
pub use table_name::split_name;
pub use time::parse_time;
pub use utf8::Utf8;
