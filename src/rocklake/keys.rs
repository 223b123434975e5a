//! Between a row's typed id and its key.

use crate::catalog::entities::*;
use crate::catalog::system::{INLINED_DELETE, INLINED_INSERT};
use crate::catalog::{KeyPart, Part, Stored, classify};
use crate::lake::{ColumnId, FileId, OwnRow, Place, RowId, TableId};

pub fn key_of(row: &RowId) -> Vec<u8> {
    match row.clone() {
        RowId::Own(own) => own.identity,
        RowId::Setting {
            scope,
            scope_id,
            key,
        } => Metadata {
            key,
            scope,
            scope_id,
            ..Metadata::default()
        }
        .key(),
        RowId::Snapshot(id) => SNAPSHOT.key(&[id.0]),
        RowId::Changes(id) => SNAPSHOT_CHANGES.key(&[id.0]),
        RowId::Schema(id) => SCHEMA.key(&[id.0]),
        RowId::Table {
            schema,
            table,
            begin,
        } => TABLE.key(&[schema.0, table.0, begin.0]),
        RowId::Column {
            table,
            column,
            begin,
        } => COLUMN.key(&[table.0, column.0, begin.0]),
        RowId::View {
            schema,
            view,
            begin,
        } => VIEW.key(&[schema.0, view.0, begin.0]),
        RowId::Macro { schema, id, begin } => MACRO.key(&[schema.0, id.0, begin.0]),
        RowId::MacroImpl { macro_id, impl_id } => MACRO_IMPL.key(&[macro_id.0, impl_id]),
        RowId::MacroParameter {
            macro_id,
            impl_id,
            position,
        } => MACRO_PARAMETERS.key(&[macro_id.0, impl_id, position]),
        RowId::DataFile { table, file } => DATA_FILE.key(&[table.0, file.0]),
        RowId::DeleteFile {
            data_file,
            delete_file,
        } => DELETE_FILE.key(&[data_file.0, delete_file.0]),
        RowId::ScheduledFile {
            schedule_start,
            file,
        } => FILES_SCHEDULED_FOR_DELETION.key(&[schedule_start, file.0]),
        RowId::InlinedTable {
            table,
            schema_version,
        } => INLINED_DATA_TABLES.key(&[table.0, schema_version]),
        RowId::InlinedRow {
            table,
            schema_version,
            row_id,
        } => INLINED_INSERT.key(&[table.0, schema_version, row_id]),
        RowId::InlinedDelete {
            table,
            file,
            position,
        } => INLINED_DELETE.key(&[table.0, file.0, position]),
        RowId::Mapping { table, mapping } => COLUMN_MAPPING.key(&[table.0, mapping.0]),
        RowId::NameMapping {
            mapping,
            ordinal,
            name_hash,
        } => NAME_MAPPING.key(&[mapping.0, ordinal, name_hash]),
        RowId::TableStats(table) => TABLE_STATS.key(&[table.0]),
        RowId::ColumnStats { table, column } => TABLE_COLUMN_STATS.key(&[table.0, column.0]),
        RowId::FileStats {
            table,
            column,
            file,
        } => FILE_COLUMN_STATS.key(&[table.0, column.0, file.0]),
        RowId::Partitioning {
            table,
            partition,
            begin,
        } => PARTITION_INFO.key(&[table.0, partition.0, begin.0]),
        RowId::PartitionKey { partition, index } => PARTITION_COLUMN.key(&[partition.0, index]),
        RowId::PartitionValue { table, index, file } => {
            FILE_PARTITION_VALUE.key(&[table.0, index, file.0])
        }
        RowId::SortOrder { table, sort, begin } => SORT_INFO.key(&[table.0, sort.0, begin.0]),
        RowId::SortKey { sort, index } => SORT_EXPRESSION.key(&[sort.0, index]),
        RowId::SchemaVersion { table, begin } => SCHEMA_VERSIONS.key(&[table.0, begin.0]),
        // These keys hold a hash of a name.
        RowId::VariantStats {
            table,
            column,
            file,
            path,
        } => FileVariantStats {
            table_id: table.0,
            column_id: column.0,
            data_file_id: file.0,
            variant_key: path,
            ..FileVariantStats::default()
        }
        .key(),
        RowId::Tag { object, key, begin } => Tag {
            object_id: object.0,
            tag_key: key,
            begin_snapshot: begin.0,
            ..Tag::default()
        }
        .key(),
        RowId::ColumnTag {
            table,
            column,
            key,
            begin,
        } => ColumnTag {
            table_id: table.0,
            column_id: column.0,
            tag_key: key,
            begin_snapshot: begin.0,
            ..ColumnTag::default()
        }
        .key(),
    }
}

/// Names a row by its key alone, which need not even have a known shape.
pub fn row_at(key: impl Into<Vec<u8>>) -> RowId {
    let identity = key.into();
    let mut place = Place::default();
    for part in classify(&identity)
        .into_iter()
        .flat_map(|entity| entity.parts_of(&identity))
    {
        match part {
            (Part::Id("table_id"), KeyPart::Number(id)) => place.table = Some(TableId(id)),
            (Part::Id("column_id"), KeyPart::Number(id)) => place.column = Some(ColumnId(id)),
            (Part::Id("data_file_id"), KeyPart::Number(id)) => place.data_file = Some(FileId(id)),
            _ => {}
        }
    }
    RowId::Own(OwnRow { identity, place })
}

/// The numbers in a key, in their order. Empty if it has no known shape.
pub fn numbers_in(key: &[u8]) -> Vec<u64> {
    let mut numbers = Vec::new();
    for (_, part) in classify(key)
        .into_iter()
        .flat_map(|entity| entity.parts_of(key))
    {
        if let KeyPart::Number(number) = part {
            numbers.push(number);
        }
    }
    numbers
}

pub fn key_with(prefix: &[u8], id: u64) -> Vec<u8> {
    [prefix, &id.to_be_bytes()].concat()
}

/// A key that is cut short counts as padded with zeros, so that every key has an id.
#[inline]
pub fn id_at(key: &[u8], offset: usize) -> u64 {
    let rest = key.get(offset..).unwrap_or_default();
    if let Some(id) = rest.first_chunk() {
        return u64::from_be_bytes(*id);
    }
    let mut padded = [0; size_of::<u64>()];
    padded[..rest.len()].copy_from_slice(rest);
    u64::from_be_bytes(padded)
}
