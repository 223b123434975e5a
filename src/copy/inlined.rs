//! Inlined rows, and the columns that they were written with.

use std::collections::BTreeSet;

use super::sql_row::Value;
use crate::catalog::entities::Column;
pub use crate::ducklake::inlined_types::{InlinedColumn, columns_at};

/// One table of inlined rows.
#[derive(Clone)]
pub struct Layout {
    pub table_id: u64,
    pub schema_version: u64,
    /// A snapshot at which the table had these columns.
    pub snapshot: u64,
    pub columns: Vec<InlinedColumn>,
}

pub struct InlinedRow<'a> {
    pub row_id: u64,
    pub begin: u64,
    pub end: Option<u64>,
    /// Bytes for a BLOB, and otherwise text that DuckDB casts to the column's type.
    pub values: Vec<Value<'a>>,
}

#[derive(Clone, Copy, Hash)]
pub struct InlinedDelete {
    pub table_id: u64,
    pub file_id: u64,
    pub row_id: u64,
    pub begin: u64,
}

/// The snapshots at which a table's columns changed, newest first. `columns` has all their versions.
pub fn changes_of(columns: &[Column]) -> impl Iterator<Item = u64> + use<> {
    let begins = columns.iter().map(|column| column.begin_snapshot);
    let ends = columns.iter().filter_map(|column| column.end_snapshot);
    let changes: BTreeSet<_> = begins.chain(ends).collect();
    changes.into_iter().rev()
}
