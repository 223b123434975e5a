//! Reads the tables that the checker needs before it comes to the files.

use std::collections::{HashMap, HashSet};

use super::reader::Reader;
use crate::checks::engine::RowsByTable;
use crate::ducklake::format::{self, *};
use crate::error::Result;
use crate::lake::{self, DefaultType, Definitions, ObjectId, REPAIR_AUTHOR, SnapshotId};

/// Every row of a table, as the typed row of the same name.
macro_rules! all {
    ($reader:expr, $table:ident, $row:ident) => {
        $reader.all(&$table, |row| format::$row::read(row).map(Into::into))?
    };
}

impl Reader<'_> {
    /// The snapshots are in order.
    pub fn definitions(&mut self) -> Result<(Definitions, RowsByTable)> {
        let mut rows = Definitions {
            snapshots: all!(self, SNAPSHOT, Snapshot),
            schemas: all!(self, SCHEMA, Schema),
            tables: all!(self, TABLE, Table),

            views: all!(self, VIEW, View),
            macros: all!(self, MACRO, Macro),
            macro_parameters: all!(self, MACRO_PARAMETERS, MacroParameter),
            schema_versions: all!(self, SCHEMA_VERSIONS, SchemaVersion),
            delete_files: all!(self, DELETE_FILE, DeleteFile),
            scheduled_files: all!(self, SCHEDULED_FILES, ScheduledFile),
            inlined_tables: all!(self, INLINED_DATA_TABLES, InlinedTable),
            table_stats: all!(self, TABLE_STATS, TableStats),
            partitionings: all!(self, PARTITION_INFO, Partitioning),
            partition_keys: all!(self, PARTITION_COLUMN, PartitionKey),
            sort_orders: all!(self, SORT_INFO, SortOrder),
            sort_keys: all!(self, SORT_EXPRESSION, SortKey),
            mappings: all!(self, COLUMN_MAPPING, Mapping),
            name_mappings: all!(self, NAME_MAPPING, NameMapping),
            tags: all!(self, TAG, Tag),
            column_tags: all!(self, COLUMN_TAG, ColumnTag),
            settings: all!(self, METADATA, Setting),
            ..Definitions::default()
        };
        rows.snapshots.sort_by_key(|snapshot| snapshot.id);
        let mut by_table = RowsByTable::new(self.metadata.call().memory());
        self.read_columns(&mut by_table)?;
        self.read_changes(&mut rows, &mut by_table)?;
        self.read_macro_impls(&mut rows)?;
        let mappings = self.metadata.table(NAME_MAPPING.name);
        if mappings.is_none_or(|table| table.column("is_partition").is_none()) {
            for field in &mut rows.name_mappings {
                field.is_partition = Some(false);
            }
        }
        Ok((rows, by_table))
    }

    fn read_columns(&mut self, rows: &mut RowsByTable) -> Result<()> {
        let stored = self.metadata.table(COLUMN.name);
        let has_default_types =
            stored.is_some_and(|table| table.column("default_value_type").is_some());
        let mut floats = HashSet::new();
        self.each(&COLUMN, |row| {
            let mut column = lake::Column::from(format::Column::read(row)?);
            if !has_default_types {
                column.default_type = DefaultType::Known;
            }
            if column.data_type.starts_with("float") {
                floats.insert((column.table_id.0, column.id.0));
            }
            rows.columns.push(column);
            Ok(())
        })?;
        self.each(&TABLE_COLUMN_STATS, |row| {
            let mut row = ColumnStats::read(row)?;
            // DuckLake ignores a float column's bounds unless it knows that there is no NaN, and does not keep them up.
            if row.contains_nan != Some(false) && floats.contains(&(row.table_id, row.column_id)) {
                (row.min_value, row.max_value) = (None, None);
            }
            rows.column_stats.push(row.into());
            Ok(())
        })
    }

    fn read_changes(&mut self, rows: &mut Definitions, by_table: &mut RowsByTable) -> Result<()> {
        let (mut ids, mut repairs) = (Vec::new(), HashSet::new());
        self.each(&SNAPSHOT_CHANGES, |row| {
            let row = SnapshotChanges::read(row)?;
            let snapshot = SnapshotId(row.snapshot_id);
            rows.changes.add(
                snapshot,
                row.changes_made.unwrap_or_default(),
                row.author.unwrap_or_default(),
                row.commit_extra_info.unwrap_or_default(),
                |change| by_table.changes.push(change),
            );
            ids.push(snapshot);
            if row.author == Some(REPAIR_AUTHOR) {
                repairs.insert(snapshot);
            }
            Ok(())
        })?;
        for snapshot in &mut rows.snapshots {
            snapshot.is_by_repair = repairs.contains(&snapshot.id);
        }
        ids.sort_unstable();
        self.observed.change_ids = ids;
        Ok(())
    }

    /// They also say whether a macro is a scalar or a table macro.
    fn read_macro_impls(&mut self, rows: &mut Definitions) -> Result<()> {
        let mut types = HashMap::new();
        self.each(&MACRO_IMPL, |row| {
            let row = MacroImpl::read(row)?;
            let macro_type = row.macro_type.unwrap_or_default();
            types.insert(ObjectId(row.macro_id), macro_type.to_owned());
            rows.macro_impls.push(row.into());
            Ok(())
        })?;
        for definition in &mut rows.macros {
            definition.macro_type = types.get(&definition.id).cloned().unwrap_or_default();
        }
        Ok(())
    }
}
