//! Names one row of a catalog, whatever stores it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ids::{
    ColumnId, FileId, MappingId, ObjectId, PartitionId, SchemaId, SnapshotId, SortId, TableId,
};
use super::lifetime::Lifetime;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RowId {
    Setting {
        scope: Option<String>,
        scope_id: Option<u64>,
        key: String,
    },
    Snapshot(SnapshotId),
    Changes(SnapshotId),
    Schema(SchemaId),
    Table {
        schema: SchemaId,
        table: TableId,
        begin: SnapshotId,
    },
    Column {
        table: TableId,
        column: ColumnId,
        begin: SnapshotId,
    },
    View {
        schema: SchemaId,
        view: ObjectId,
        begin: SnapshotId,
    },
    Macro {
        schema: SchemaId,
        id: ObjectId,
        begin: SnapshotId,
    },
    MacroImpl {
        macro_id: ObjectId,
        impl_id: u64,
    },
    MacroParameter {
        macro_id: ObjectId,
        impl_id: u64,
        position: u64,
    },
    DataFile {
        table: TableId,
        file: FileId,
    },
    DeleteFile {
        data_file: FileId,
        delete_file: FileId,
    },
    ScheduledFile {
        schedule_start: u64,
        file: FileId,
    },
    InlinedTable {
        table: TableId,
        schema_version: u64,
    },
    InlinedRow {
        table: TableId,
        schema_version: u64,
        row_id: u64,
    },
    InlinedDelete {
        table: TableId,
        file: FileId,
        position: u64,
    },
    Mapping {
        table: TableId,
        mapping: MappingId,
    },
    NameMapping {
        mapping: MappingId,
        ordinal: u64,
        name_hash: u64,
    },
    TableStats(TableId),
    ColumnStats {
        table: TableId,
        column: ColumnId,
    },
    FileStats {
        table: TableId,
        column: ColumnId,
        file: FileId,
    },
    VariantStats {
        table: TableId,
        column: ColumnId,
        file: FileId,
        path: String,
    },
    Partitioning {
        table: TableId,
        partition: PartitionId,
        begin: SnapshotId,
    },
    PartitionKey {
        partition: PartitionId,
        index: u64,
    },
    PartitionValue {
        table: TableId,
        index: u64,
        file: FileId,
    },
    SortOrder {
        table: TableId,
        sort: SortId,
        begin: SnapshotId,
    },
    SortKey {
        sort: SortId,
        index: u64,
    },
    Tag {
        object: ObjectId,
        key: String,
        begin: SnapshotId,
    },
    ColumnTag {
        table: TableId,
        column: ColumnId,
        key: String,
        begin: SnapshotId,
    },
    SchemaVersion {
        table: TableId,
        begin: SnapshotId,
    },
    Own(OwnRow),
}

/// A row that only its source can name: one of its own kinds, or one too damaged to have ids.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OwnRow {
    /// The same in every run. It is part of a finding's fingerprint.
    pub identity: Vec<u8>,
    pub place: Place,
}

/// The ids by which findings join with the lake's data.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub table: Option<TableId>,
    pub column: Option<ColumnId>,
    pub data_file: Option<FileId>,
}

impl RowId {
    /// Whether a client reads this row to load the lake, whichever table it then queries.
    pub fn is_read_on_load(&self) -> bool {
        matches!(
            self,
            Self::Setting { .. }
                | Self::Snapshot(_)
                | Self::Schema(_)
                | Self::Table { .. }
                | Self::Column { .. }
                | Self::View { .. }
                | Self::Macro { .. }
                | Self::MacroImpl { .. }
                | Self::MacroParameter { .. }
        )
    }

    pub fn place(&self) -> Place {
        let mut place = Place::default();
        match *self {
            Self::Own(ref own) => return own.place,
            Self::Table { table, .. }
            | Self::InlinedTable { table, .. }
            | Self::InlinedRow { table, .. }
            | Self::Mapping { table, .. }
            | Self::TableStats(table)
            | Self::Partitioning { table, .. }
            | Self::SortOrder { table, .. }
            | Self::SchemaVersion { table, .. } => place.table = Some(table),
            Self::Column { table, column, .. }
            | Self::ColumnStats { table, column }
            | Self::ColumnTag { table, column, .. } => {
                place.table = Some(table);
                place.column = Some(column);
            }
            Self::DataFile { table, file }
            | Self::InlinedDelete { table, file, .. }
            | Self::PartitionValue { table, file, .. } => {
                place.table = Some(table);
                place.data_file = Some(file);
            }
            Self::FileStats {
                table,
                column,
                file,
            }
            | Self::VariantStats {
                table,
                column,
                file,
                ..
            } => {
                place.table = Some(table);
                place.column = Some(column);
                place.data_file = Some(file);
            }
            Self::DeleteFile {
                data_file: file, ..
            }
            | Self::ScheduledFile { file, .. } => place.data_file = Some(file),
            // Their tables call these numbers column_id.
            Self::MacroParameter {
                position: number, ..
            }
            | Self::NameMapping {
                ordinal: number, ..
            } => {
                place.column = Some(ColumnId(number));
            }
            Self::Setting { .. }
            | Self::Snapshot(_)
            | Self::Changes(_)
            | Self::Schema(_)
            | Self::View { .. }
            | Self::Macro { .. }
            | Self::MacroImpl { .. }
            | Self::PartitionKey { .. }
            | Self::SortKey { .. }
            | Self::Tag { .. } => {}
        }
        place
    }
}

/// The row's table and the columns that pick it out. Plain DuckLake's fingerprints hash this text, so it must not change.
impl fmt::Display for RowId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting {
                scope,
                scope_id,
                key,
            } => {
                let scope = scope.as_deref().unwrap_or("global");
                write!(
                    out,
                    "ducklake_metadata (key {key:?}, {scope} {})",
                    scope_id.unwrap_or(0)
                )
            }
            Self::Snapshot(id) => write!(out, "ducklake_snapshot (snapshot_id {id})"),
            Self::Changes(id) => write!(out, "ducklake_snapshot_changes (snapshot_id {id})"),
            Self::Schema(id) => write!(out, "ducklake_schema (schema_id {id})"),
            Self::Table { table, begin, .. } => write!(
                out,
                "ducklake_table (table_id {table}, begin_snapshot {begin})"
            ),
            Self::Column {
                table,
                column,
                begin,
            } => {
                write!(
                    out,
                    "ducklake_column (table_id {table}, column_id {column}, begin_snapshot {begin})"
                )
            }
            Self::View { view, begin, .. } => write!(
                out,
                "ducklake_view (view_id {view}, begin_snapshot {begin})"
            ),
            Self::Macro { id, begin, .. } => write!(
                out,
                "ducklake_macro (macro_id {id}, begin_snapshot {begin})"
            ),
            Self::MacroImpl { macro_id, impl_id } => {
                write!(
                    out,
                    "ducklake_macro_impl (macro_id {macro_id}, impl_id {impl_id})"
                )
            }
            Self::MacroParameter {
                macro_id,
                impl_id,
                position,
            } => {
                write!(
                    out,
                    "ducklake_macro_parameters (macro_id {macro_id}, impl_id {impl_id}, column_id {position})"
                )
            }
            Self::DataFile { file, .. } => write!(out, "ducklake_data_file (data_file_id {file})"),
            Self::DeleteFile { delete_file, .. } => {
                write!(out, "ducklake_delete_file (delete_file_id {delete_file})")
            }
            Self::ScheduledFile { file, .. } => write!(
                out,
                "ducklake_files_scheduled_for_deletion (data_file_id {file})"
            ),
            Self::InlinedTable {
                table,
                schema_version,
            } => {
                write!(
                    out,
                    "ducklake_inlined_data_tables (table_id {table}, schema_version {schema_version})"
                )
            }
            Self::InlinedRow {
                table,
                schema_version,
                row_id,
            } => {
                write!(
                    out,
                    "ducklake_inlined_data_{table}_{schema_version} (row_id {row_id})"
                )
            }
            Self::InlinedDelete {
                table,
                file,
                position,
            } => {
                write!(
                    out,
                    "ducklake_inlined_delete_{table} (file_id {file}, row_id {position})"
                )
            }
            Self::Mapping { mapping, .. } => {
                write!(out, "ducklake_column_mapping (mapping_id {mapping})")
            }
            Self::NameMapping {
                mapping, ordinal, ..
            } => {
                write!(
                    out,
                    "ducklake_name_mapping (mapping_id {mapping}, column_id {ordinal})"
                )
            }
            Self::TableStats(table) => write!(out, "ducklake_table_stats (table_id {table})"),
            Self::ColumnStats { table, column } => {
                write!(
                    out,
                    "ducklake_table_column_stats (table_id {table}, column_id {column})"
                )
            }
            Self::FileStats { column, file, .. } => {
                write!(
                    out,
                    "ducklake_file_column_stats (data_file_id {file}, column_id {column})"
                )
            }
            Self::VariantStats {
                column, file, path, ..
            } => {
                write!(
                    out,
                    "ducklake_file_variant_stats (data_file_id {file}, column_id {column}, variant_path {path:?})"
                )
            }
            Self::Partitioning {
                partition, begin, ..
            } => {
                write!(
                    out,
                    "ducklake_partition_info (partition_id {partition}, begin_snapshot {begin})"
                )
            }
            Self::PartitionKey { partition, index } => {
                write!(
                    out,
                    "ducklake_partition_column (partition_id {partition}, partition_key_index {index})"
                )
            }
            Self::PartitionValue { index, file, .. } => {
                write!(
                    out,
                    "ducklake_file_partition_value (data_file_id {file}, partition_key_index {index})"
                )
            }
            Self::SortOrder { sort, begin, .. } => write!(
                out,
                "ducklake_sort_info (sort_id {sort}, begin_snapshot {begin})"
            ),
            Self::SortKey { sort, index } => write!(
                out,
                "ducklake_sort_expression (sort_id {sort}, sort_key_index {index})"
            ),
            Self::Tag { object, key, begin } => {
                write!(
                    out,
                    "ducklake_tag (object_id {object}, key {key:?}, begin_snapshot {begin})"
                )
            }
            Self::ColumnTag {
                table,
                column,
                key,
                begin,
            } => write!(
                out,
                "ducklake_column_tag (table_id {table}, column_id {column}, key {key:?}, begin_snapshot {begin})"
            ),
            Self::SchemaVersion { table, begin } => {
                write!(
                    out,
                    "ducklake_schema_versions (table_id {table}, begin_snapshot {begin})"
                )
            }
            Self::Own(own) => out.write_str(&String::from_utf8_lossy(&own.identity)),
        }
    }
}

pub trait Row {
    fn row_id(&self) -> RowId;
}

/// A row that is visible at some snapshots and not at others.
pub trait Versioned: Row {
    fn lifetime(&self) -> Lifetime;
}

impl Row for RowId {
    fn row_id(&self) -> RowId {
        self.clone()
    }
}
