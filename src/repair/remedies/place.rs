//! Finds the rows that a [`RowId`] names, whatever their kind.

use crate::ducklake::{Datum, format};
use crate::lake::{RowId, SnapshotId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::{Handle, INLINED_DELETES, INLINED_ROWS, Lake};

pub struct Place {
    pub table: &'static str,
    pub owner: Option<TableId>,
    /// What all versions of the row have in common, besides their owner.
    pub key: Vec<(&'static str, Datum)>,
    /// Of this version, if its id tells.
    pub begin: Option<SnapshotId>,
}

/// One version of a row.
pub struct Version {
    pub handle: Handle,
    pub begin: u64,
    pub end: Option<u64>,
}

pub fn number(id: u64) -> Datum {
    Datum::Integer(i64::try_from(id).unwrap_or(i64::MAX))
}

impl Place {
    pub fn of(row: &RowId) -> Planned<Self> {
        let id = |column, id: u64| (column, number(id));
        let text = |column, text: &String| (column, Datum::Text(text.clone()));
        let (table, key, begin) = match row {
            RowId::Snapshot(own) => (format::SNAPSHOT.name, vec![id("snapshot_id", own.0)], None),
            RowId::Changes(own) => (
                format::SNAPSHOT_CHANGES.name,
                vec![id("snapshot_id", own.0)],
                None,
            ),
            RowId::Schema(own) => (format::SCHEMA.name, vec![id("schema_id", own.0)], None),
            RowId::Table { begin, .. } => (format::TABLE.name, vec![], Some(begin)),
            RowId::Column { column, begin, .. } => (
                format::COLUMN.name,
                vec![id("column_id", column.0)],
                Some(begin),
            ),
            RowId::View { view, begin, .. } => {
                (format::VIEW.name, vec![id("view_id", view.0)], Some(begin))
            }
            RowId::Macro { id: own, begin, .. } => {
                (format::MACRO.name, vec![id("macro_id", own.0)], Some(begin))
            }
            RowId::MacroImpl { macro_id, impl_id } => (
                format::MACRO_IMPL.name,
                vec![id("macro_id", macro_id.0), id("impl_id", *impl_id)],
                None,
            ),
            RowId::MacroParameter {
                macro_id,
                impl_id,
                position,
            } => {
                let key = vec![
                    id("macro_id", macro_id.0),
                    id("impl_id", *impl_id),
                    id("column_id", *position),
                ];
                (format::MACRO_PARAMETERS.name, key, None)
            }
            RowId::DataFile { file, .. } => (
                format::DATA_FILE.name,
                vec![id("data_file_id", file.0)],
                None,
            ),
            RowId::DeleteFile { delete_file, .. } => (
                format::DELETE_FILE.name,
                vec![id("delete_file_id", delete_file.0)],
                None,
            ),
            RowId::ScheduledFile { file, .. } => (
                format::SCHEDULED_FILES.name,
                vec![id("data_file_id", file.0)],
                None,
            ),
            RowId::InlinedTable { schema_version, .. } => (
                format::INLINED_DATA_TABLES.name,
                vec![id("schema_version", *schema_version)],
                None,
            ),
            RowId::InlinedRow {
                schema_version,
                row_id,
                ..
            } => (
                INLINED_ROWS,
                vec![id("schema_version", *schema_version), id("row_id", *row_id)],
                None,
            ),
            RowId::InlinedDelete { file, position, .. } => (
                INLINED_DELETES,
                vec![id("data_file_id", file.0), id("row_id", *position)],
                None,
            ),
            RowId::Mapping { mapping, .. } => (
                format::COLUMN_MAPPING.name,
                vec![id("mapping_id", mapping.0)],
                None,
            ),
            RowId::NameMapping {
                mapping, ordinal, ..
            } => (
                format::NAME_MAPPING.name,
                vec![id("mapping_id", mapping.0), id("column_id", *ordinal)],
                None,
            ),
            RowId::TableStats(_) => (format::TABLE_STATS.name, vec![], None),
            RowId::ColumnStats { column, .. } => (
                format::TABLE_COLUMN_STATS.name,
                vec![id("column_id", column.0)],
                None,
            ),
            RowId::FileStats { column, file, .. } => (
                format::FILE_COLUMN_STATS.name,
                vec![id("data_file_id", file.0), id("column_id", column.0)],
                None,
            ),
            RowId::VariantStats {
                column, file, path, ..
            } => {
                let key = vec![
                    id("data_file_id", file.0),
                    id("column_id", column.0),
                    text("variant_path", path),
                ];
                (format::FILE_VARIANT_STATS.name, key, None)
            }
            // Each of a table's partitionings or sort orders replaces the one before it.
            RowId::Partitioning { begin, .. } => (format::PARTITION_INFO.name, vec![], Some(begin)),
            RowId::SortOrder { begin, .. } => (format::SORT_INFO.name, vec![], Some(begin)),
            RowId::PartitionKey { partition, index } => (
                format::PARTITION_COLUMN.name,
                vec![
                    id("partition_id", partition.0),
                    id("partition_key_index", *index),
                ],
                None,
            ),
            RowId::PartitionValue { index, file, .. } => (
                format::FILE_PARTITION_VALUE.name,
                vec![
                    id("data_file_id", file.0),
                    id("partition_key_index", *index),
                ],
                None,
            ),
            RowId::SortKey { sort, index } => (
                format::SORT_EXPRESSION.name,
                vec![id("sort_id", sort.0), id("sort_key_index", *index)],
                None,
            ),
            RowId::Tag { object, key, begin } => (
                format::TAG.name,
                vec![id("object_id", object.0), text("key", key)],
                Some(begin),
            ),
            RowId::ColumnTag {
                column, key, begin, ..
            } => (
                format::COLUMN_TAG.name,
                vec![id("column_id", column.0), text("key", key)],
                Some(begin),
            ),
            RowId::SchemaVersion { begin, .. } => {
                (format::SCHEMA_VERSIONS.name, vec![], Some(begin))
            }
            RowId::Setting { .. } | RowId::Own(_) => {
                return manual("No repair changes a row of this kind.");
            }
        };
        Ok(Self {
            table,
            owner: row.place().table,
            key,
            begin: begin.copied(),
        })
    }

    /// The rows of this kind and owner, with their keys, in the order in which they are stored.
    pub fn neighbours(&self, lake: &mut Lake) -> Planned<Vec<(Vec<Datum>, Version)>> {
        self.read(lake, None)
    }

    fn read(
        &self,
        lake: &mut Lake,
        only: Option<(&str, u64)>,
    ) -> Planned<Vec<(Vec<Datum>, Version)>> {
        let mut columns = vec!["begin_snapshot", "end_snapshot"];
        columns.extend(self.key.iter().map(|(column, _)| *column));
        let rows = lake.backend.read(self.table, &columns, self.owner, only)?;
        let versions = rows.into_iter().map(|(handle, mut values)| {
            let key = values.split_off(2);
            let (begin, end) = (values[0].id().unwrap_or(0), values[1].id());
            (key, Version { handle, begin, end })
        });
        Ok(versions.collect())
    }

    /// Every version.
    pub fn versions(&self, lake: &mut Lake) -> Planned<Vec<Version>> {
        let first_id = self
            .key
            .first()
            .and_then(|(column, value)| Some((*column, value.id()?)));
        let mut rows = self.read(lake, first_id)?;
        // SQLite's scanner gives the numbers of some columns as text.
        let is_same =
            |(own, (_, wanted)): (&Datum, &(_, Datum))| own.cell().shown() == wanted.cell().shown();
        rows.retain(|(key, _)| key.iter().zip(&self.key).all(is_same));
        Ok(rows.into_iter().map(|(_, version)| version).collect())
    }

    /// The one version, as often as it is stored.
    pub fn rows(&self, lake: &mut Lake) -> Planned<Vec<Version>> {
        let mut versions = self.versions(lake)?;
        versions.retain(|version| self.begin.is_none_or(|begin| begin.0 == version.begin));
        Ok(versions)
    }
}

impl Version {
    /// A row that would never be visible is removed.
    pub fn set_end(&self, lake: &mut Lake, end: Option<u64>) -> Planned {
        if end.is_some_and(|end| end <= self.begin) {
            return lake.backend.remove(self.handle);
        }
        let end = end.map_or(Datum::Null, number);
        lake.backend.update(self.handle, &[("end_snapshot", end)])
    }
}

pub fn remove(lake: &mut Lake, row: &RowId) -> Planned {
    for version in Place::of(row)?.rows(lake)? {
        lake.backend.remove(version.handle)?;
    }
    Ok(())
}

/// A row that ends earlier keeps its end.
pub fn end_at(lake: &mut Lake, row: &RowId, snapshot: SnapshotId) -> Planned {
    for version in Place::of(row)?.rows(lake)? {
        if version.end.is_none_or(|end| end > snapshot.0) {
            version.set_end(lake, Some(snapshot.0))?;
        }
    }
    Ok(())
}
