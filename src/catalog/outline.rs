//! A column without its defaults, at half the memory, for holding all of a catalog's columns at once.

use xxhash_rust::xxh3::xxh3_64;

use super::entities::{COLUMN, Column};
use super::message::message;
use super::{Entity, Stored};

message! {
    /// It has the row's key, but must never be written in its place. Through the hash, outlines differ if rows do.
    ColumnOutline {
        1 column_id: u64, 2 table_id: u64, 3 column_name: String, 4 data_type: String, 5 column_index: u64,
        6 begin_snapshot: u64, 7 end_snapshot: Option<u64>, 13 parent_column: Option<u64>, 14 row_hash: u64,
    }
}

impl Stored for ColumnOutline {
    const ENTITY: &'static Entity = &COLUMN;
}

impl From<Column> for ColumnOutline {
    fn from(column: Column) -> Self {
        Self {
            row_hash: xxh3_64(&column.to_value()),
            column_id: column.column_id,
            table_id: column.table_id,
            column_name: column.column_name,
            data_type: column.data_type,
            column_index: column.column_index,
            begin_snapshot: column.begin_snapshot,
            end_snapshot: column.end_snapshot,
            parent_column: column.parent_column,
        }
    }
}
