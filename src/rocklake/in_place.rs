//! The commonest rows, straight from their bytes. Each function gives what the full decoder would, or `None`.

use super::rows::{partial_max, path};
use crate::catalog::entities::{COLUMN, DATA_FILE, TABLE_COLUMN_STATS};
use crate::catalog::in_place::Wire::{Number, Text};
use crate::catalog::in_place::{each_field, has_key};
use crate::lake::*;
use crate::store::Row;

#[inline]
pub fn data_file(row: Row) -> Option<DataFile> {
    let mut file = DataFile {
        id: FileId(0),
        table_id: TableId(0),
        lifetime: Lifetime::ALWAYS,
        has_begin: false,
        path: StoredPath::default(),
        record_count: 0,
        size: 0,
        footer_size: None,
        key: None,
        row_id_start: None,
        partition_id: None,
        mapping_id: None,
        partial_max: None,
    };
    let (mut text, mut is_relative) = ("", None);
    each_field(row, |field, value| {
        match (field, value) {
            (1, Number(id)) => file.id = FileId(id),
            (2, Number(id)) => file.table_id = TableId(id),
            (3, Text(own)) => text = own.as_str(),
            (5, Number(rows)) => file.record_count = rows,
            (6, Number(size)) => file.size = size,
            (8, Number(size)) => file.footer_size = Some(size.try_into().ok()?),
            (9, Text(key)) => file.key = FileKey::of(Some(key.as_str())),
            (10, Number(begin)) => {
                (file.lifetime.begin, file.has_begin) = (SnapshotId(begin), true)
            }
            (11, Number(end)) => file.lifetime.end = SnapshotId(end),
            (13, Number(flag)) => is_relative = Some(flag != 0),
            (14, Number(start)) => file.row_id_start = Some(start),
            (15, Number(id)) => file.partition_id = Some(PartitionId(id)),
            (16, Number(id)) => file.mapping_id = Some(MappingId(id)),
            (17, Text(own)) => file.partial_max = partial_max(Some(own.as_str())),
            (4, Text(_)) | (12, Number(_)) => {}
            _ => return None,
        }
        Some(())
    })?;
    file.path = path(Some(text.into()), is_relative);
    has_key(row, &DATA_FILE, [file.table_id.0, file.id.0]).then_some(file)
}

pub fn column(row: Row) -> Option<Column> {
    let mut column = Column {
        id: ColumnId(0),
        table_id: TableId(0),
        name: Box::default(),
        data_type: Box::default(),
        order: 0,
        parent: None,
        lifetime: Lifetime::ALWAYS,
        is_nullable: false,
        initial_default: None,
        has_default: false,
        default_type: DefaultType::of(None),
    };
    each_field(row, |field, value| {
        match (field, value) {
            (1, Number(id)) => column.id = ColumnId(id),
            (2, Number(id)) => column.table_id = TableId(id),
            (3, Text(name)) => column.name = name.as_str().into(),
            (4, Text(name)) => column.data_type = name.as_str().into(),
            (5, Number(order)) => column.order = order,
            (6, Number(begin)) => column.lifetime.begin = SnapshotId(begin),
            (7, Number(end)) => column.lifetime.end = SnapshotId(end),
            (8, Text(value)) => column.has_default = value.bytes() != b"NULL",
            (9, Number(flag)) => column.is_nullable = flag != 0,
            (10, Text(value)) => column.initial_default = Some(value.as_str().into()),
            (11, Text(name)) => column.default_type = DefaultType::of(Some(name.as_str())),
            (13, Number(id)) => column.parent = Some(ColumnId(id)),
            (12, Text(_)) => {}
            _ => return None,
        }
        Some(())
    })?;
    let ids = [column.table_id.0, column.id.0, column.lifetime.begin.0];
    has_key(row, &COLUMN, ids).then_some(column)
}

pub fn column_stats(row: Row) -> Option<ColumnStats> {
    let mut stats = ColumnStats {
        table_id: TableId(0),
        column_id: ColumnId(0),
        contains_null: Some(false),
        contains_nan: None,
        min: None,
        max: None,
    };
    each_field(row, |field, value| {
        match (field, value) {
            (1, Number(id)) => stats.table_id = TableId(id),
            (2, Number(id)) => stats.column_id = ColumnId(id),
            (3, Number(flag)) => stats.contains_null = Some(flag != 0),
            (6, Number(flag)) => stats.contains_nan = Some(flag != 0),
            (4, Text(bound)) => stats.min = Some(bound.as_str().into()),
            (5, Text(bound)) => stats.max = Some(bound.as_str().into()),
            (7, Text(_)) => {}
            _ => return None,
        }
        Some(())
    })?;
    has_key(
        row,
        &TABLE_COLUMN_STATS,
        [stats.table_id.0, stats.column_id.0],
    )
    .then_some(stats)
}
