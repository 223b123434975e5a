//! From RockLake's protobuf rows to the lake's typed ones.

use serde_json::Value;

use crate::catalog::{entities as stored, system};
use crate::lake::*;

pub(super) fn path(text: Option<String>, is_relative: Option<bool>) -> StoredPath {
    StoredPath {
        text: text.unwrap_or_default(),
        is_relative,
    }
}

/// RockLake keeps it as text. One that is no number still marks the file as back-dated.
pub(super) fn partial_max(text: Option<&str>) -> Option<SnapshotId> {
    text.map(|text| SnapshotId(text.parse().unwrap_or(0)))
}

impl From<&stored::Snapshot> for Snapshot {
    fn from(row: &stored::Snapshot) -> Self {
        Self {
            id: SnapshotId(row.snapshot_id),
            schema_version: row.schema_version,
            time: parse_time(&row.snapshot_time),
            next_catalog_id: row.next_catalog_id,
            next_file_id: row.next_file_id,
            is_by_repair: row.author() == REPAIR_AUTHOR,
        }
    }
}

impl From<stored::Schema> for Schema {
    fn from(row: stored::Schema) -> Self {
        Self {
            id: SchemaId(row.schema_id),
            name: row.schema_name,
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
            uuid: row.schema_uuid,
            path: path(row.path, row.path_is_relative),
        }
    }
}

impl From<stored::Table> for Table {
    fn from(row: stored::Table) -> Self {
        Self {
            id: TableId(row.table_id),
            schema_id: SchemaId(row.schema_id),
            name: row.table_name,
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
            uuid: row.table_uuid,
            path: path(row.path, row.path_is_relative),
        }
    }
}

impl From<stored::Column> for Column {
    fn from(row: stored::Column) -> Self {
        Self {
            id: ColumnId(row.column_id),
            table_id: TableId(row.table_id),
            name: row.column_name.into(),
            data_type: row.data_type.into(),
            order: row.column_index,
            parent: row.parent_column.map(ColumnId),
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
            is_nullable: row.is_nullable,
            initial_default: row.initial_default.map(Into::into),
            has_default: row
                .default_value
                .as_deref()
                .is_some_and(|value| value != "NULL"),
            default_type: DefaultType::of(row.default_value_type.as_deref()),
        }
    }
}

impl From<stored::View> for View {
    fn from(row: stored::View) -> Self {
        Self {
            id: ObjectId(row.view_id),
            schema_id: SchemaId(row.schema_id),
            name: row.view_name,
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
            has_uuid: row.view_uuid.is_some(),
        }
    }
}

impl From<stored::Macro> for Macro {
    fn from(row: stored::Macro) -> Self {
        Self {
            id: ObjectId(row.macro_id),
            schema_id: SchemaId(row.schema_id),
            name: row.macro_name,
            macro_type: row.macro_type,
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
        }
    }
}

impl From<stored::MacroImpl> for MacroImpl {
    fn from(row: stored::MacroImpl) -> Self {
        Self {
            macro_id: ObjectId(row.macro_id),
            impl_id: row.impl_id,
        }
    }
}

impl From<stored::MacroParameters> for MacroParameter {
    fn from(row: stored::MacroParameters) -> Self {
        Self {
            macro_id: ObjectId(row.macro_id),
            impl_id: row.impl_id,
            position: row.column_id,
        }
    }
}

impl From<stored::SchemaVersions> for SchemaVersion {
    fn from(row: stored::SchemaVersions) -> Self {
        Self {
            table_id: TableId(row.table_id),
            begin: SnapshotId(row.begin_snapshot),
            schema_version: row.schema_version,
        }
    }
}

impl From<stored::DataFile> for DataFile {
    #[inline]
    fn from(row: stored::DataFile) -> Self {
        Self {
            id: FileId(row.data_file_id),
            table_id: TableId(row.table_id),
            lifetime: Lifetime::stored(row.begin_snapshot(), row.end_snapshot),
            has_begin: row.begin_snapshot.is_some(),
            key: FileKey::of(row.encryption_key.as_deref()),
            record_count: row.record_count,
            size: row.file_size_bytes,
            footer_size: row.footer_size,
            row_id_start: row.row_id_start,
            partition_id: row.partition_id.map(PartitionId),
            mapping_id: row.mapping_id.map(MappingId),
            partial_max: partial_max(row.partial_max.as_deref()),
            path: path(Some(row.path), row.path_is_relative),
        }
    }
}

impl From<stored::DeleteFile> for DeleteFile {
    fn from(row: stored::DeleteFile) -> Self {
        Self {
            id: FileId(row.delete_file_id),
            data_file_id: FileId(row.data_file_id),
            table_id: row.table_id.map(TableId),
            // An older row has its begin in snapshot_id.
            lifetime: Lifetime::stored(
                row.begin_snapshot.unwrap_or(row.snapshot_id),
                row.end_snapshot,
            ),
            has_begin: row.begin_snapshot.is_some(),
            delete_count: row.delete_count,
            size: row.file_size_bytes,
            footer_size: row.footer_size,
            key: None,
            is_vector: row.format() == "puffin",
            partial_max: partial_max(row.partial_max.as_deref()),
            path: path(Some(row.path), row.path_is_relative),
        }
    }
}

impl From<stored::FilesScheduledForDeletion> for ScheduledFile {
    fn from(row: stored::FilesScheduledForDeletion) -> Self {
        Self {
            file_id: FileId(row.data_file_id),
            path: path(Some(row.path), row.path_is_relative),
            schedule_start: row.schedule_start,
        }
    }
}

impl From<stored::InlinedDataTables> for InlinedTable {
    fn from(row: stored::InlinedDataTables) -> Self {
        Self {
            table_id: TableId(row.table_id),
            schema_version: row.schema_version,
        }
    }
}

impl From<system::InlinedInsert> for InlinedRow {
    fn from(row: system::InlinedInsert) -> Self {
        let as_text = |value| match value {
            Value::Null => None,
            Value::String(literal) => Some(system::inlined_text(&literal).unwrap_or(literal)),
            other => Some(other.to_string()),
        };
        // The server stores a JSON list. RockLake's library takes any bytes.
        let values = serde_json::from_slice::<Vec<Value>>(&row.payload).ok();
        Self {
            table_id: TableId(row.table_id),
            schema_version: row.schema_version,
            row_id: row.row_id,
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
            values: values.map(|values| values.into_iter().map(as_text).collect()),
        }
    }
}

impl From<system::InlinedDelete> for InlinedDelete {
    fn from(row: system::InlinedDelete) -> Self {
        Self {
            table_id: TableId(row.table_id),
            data_file_id: FileId(row.data_file_id),
            position: row.row_id,
            begin: SnapshotId(row.begin_snapshot),
        }
    }
}

impl From<stored::Metadata> for Setting {
    fn from(row: stored::Metadata) -> Self {
        Self {
            key: row.key,
            scope: row.scope,
            scope_id: row.scope_id,
        }
    }
}

impl From<stored::PartitionInfo> for Partitioning {
    fn from(row: stored::PartitionInfo) -> Self {
        Self {
            id: PartitionId(row.partition_id),
            table_id: TableId(row.table_id),
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
        }
    }
}

impl From<stored::PartitionColumn> for PartitionKey {
    fn from(row: stored::PartitionColumn) -> Self {
        Self {
            partition_id: PartitionId(row.partition_id),
            index: row.partition_key_index,
            table_id: row.table_id.map(TableId),
            column_id: ColumnId(row.column_id),
            transform: row.transform.unwrap_or_default(),
        }
    }
}

impl From<stored::FilePartitionValue> for PartitionValue {
    fn from(row: stored::FilePartitionValue) -> Self {
        Self {
            table_id: TableId(row.table_id),
            data_file_id: FileId(row.data_file_id),
            index: row.partition_key_index,
            value: row.partition_value.map(Into::into),
        }
    }
}

impl From<stored::SortInfo> for SortOrder {
    fn from(row: stored::SortInfo) -> Self {
        Self {
            id: SortId(row.sort_id),
            table_id: TableId(row.table_id),
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
        }
    }
}

impl From<stored::SortExpression> for SortKey {
    fn from(row: stored::SortExpression) -> Self {
        Self {
            sort_id: SortId(row.sort_id),
            index: row.sort_key_index,
            table_id: row.table_id.map(TableId),
        }
    }
}

impl From<stored::ColumnMapping> for Mapping {
    fn from(row: stored::ColumnMapping) -> Self {
        Self {
            id: MappingId(row.mapping_id),
            is_by_name: row.mapping_type.is_none_or(|name| name == "map_by_name"),
            table_id: TableId(row.table_id),
        }
    }
}

impl From<stored::NameMapping> for NameMapping {
    fn from(row: stored::NameMapping) -> Self {
        Self {
            mapping_id: MappingId(row.mapping_id),
            ordinal: row.column_id,
            name_hash: row.source_name_hash(),
            is_partition: Some(row.is_partition()),
            target: row.target_field_id.map(ColumnId),
            parent: row.parent_column,
            name: row.name,
        }
    }
}

impl From<stored::Tag> for Tag {
    fn from(row: stored::Tag) -> Self {
        Self {
            object_id: ObjectId(row.object_id),
            key: row.tag_key,
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
        }
    }
}

impl From<stored::ColumnTag> for ColumnTag {
    fn from(row: stored::ColumnTag) -> Self {
        Self {
            table_id: TableId(row.table_id),
            column_id: ColumnId(row.column_id),
            key: row.tag_key,
            lifetime: Lifetime::stored(row.begin_snapshot, row.end_snapshot),
        }
    }
}

impl From<stored::TableStats> for TableStats {
    fn from(row: stored::TableStats) -> Self {
        Self {
            table_id: TableId(row.table_id),
            record_count: row.record_count,
            size: row.file_size_bytes,
            next_row_id: row.next_row_id,
        }
    }
}

impl From<stored::TableColumnStats> for ColumnStats {
    fn from(row: stored::TableColumnStats) -> Self {
        Self {
            table_id: TableId(row.table_id),
            column_id: ColumnId(row.column_id),
            contains_null: Some(row.contains_null),
            contains_nan: row.contains_nan,
            min: row.min_value,
            max: row.max_value,
        }
    }
}
