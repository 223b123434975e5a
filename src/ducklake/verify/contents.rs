//! Reads the rows that grow with the files and with the inlined data.

use std::collections::{BTreeMap, BTreeSet};

use super::file_rows::{Content, FileRow, FileRowWriter, StoredBounds};
use super::reader::Reader;
use crate::checks::engine::{InlinedContents, Input, Options, Paged};
use crate::ducklake::data_root::Anchor;
use crate::ducklake::inlined::{DELETE_COLUMNS, InlinedData, LEADING_COLUMNS};
use crate::ducklake::typed::Cursor;
use crate::ducklake::{Backend, BadCell, Row, format};
use crate::error::Result;
use crate::lake::{
    ColumnId, DataFile, Definitions, FileId, Flags, InlinedDelete, InlinedRow, Lifetime,
    PartitionValue, SnapshotId, TableId, VariantStats,
};

pub(super) struct Contents {
    pub file_rows: Paged<FileRow>,
    /// Also has each table with a data file row that cannot be used.
    pub inlined: InlinedByTable,
}

type InlinedByTable = BTreeMap<TableId, InlinedContents>;

impl Contents {
    pub fn inlined_of(&self, table_id: TableId) -> InlinedContents {
        self.inlined.get(&table_id).cloned().unwrap_or_default()
    }
}

impl Reader<'_> {
    /// Of a table that `options` leaves out, only the data files are kept.
    pub fn contents(
        &mut self,
        definitions: &Definitions,
        inputs: &BTreeSet<Input>,
        options: &Options,
        anchor: &Anchor,
    ) -> Result<Contents> {
        let mut inlined = InlinedByTable::new();
        // These come first, since PostgreSQL no longer shows an inlined table once a writer has dropped it.
        if inputs.contains(&Input::InlinedRows) {
            self.read_inlined_rows(&mut inlined, definitions, options)?;
        }
        if inputs.contains(&Input::InlinedDeletes) {
            self.read_inlined_deletes(&mut inlined, options)?;
        }
        for table in inlined.values_mut() {
            table
                .rows
                .sort_by_key(|row| (row.schema_version, row.row_id, row.lifetime));
            table
                .deletes
                .sort_by_key(|row| (row.data_file_id, row.position, row.begin));
        }
        let mut rows = FileRowWriter::new(self.metadata.call().memory());
        if inputs.contains(&Input::DataFiles) {
            self.read_data_files(&mut rows, &mut inlined, anchor)?;
        }
        if inputs.contains(&Input::PartitionValues) {
            self.each(&format::FILE_PARTITION_VALUE, |row| {
                let value = PartitionValue::from(format::PartitionValue::read(row)?);
                if options.selects_table(value.table_id) {
                    rows.push(
                        value.table_id,
                        value.data_file_id,
                        Content::PartitionValue(value.into()),
                    );
                }
                Ok(())
            })?;
        }
        if inputs.contains(&Input::VariantStatistics) {
            self.each(&format::FILE_VARIANT_STATS, |row| {
                let stored = format::VariantStats::read(row)?;
                let table_id = TableId(stored.table_id);
                if options.selects_table(table_id) {
                    let stats = VariantStats::from(stored);
                    rows.push(
                        table_id,
                        stats.data_file_id,
                        Content::VariantStats(stats.into()),
                    );
                }
                Ok(())
            })?;
        }
        if inputs.contains(&Input::FileStatistics) {
            self.read_file_stats(&mut rows, options)?;
        }
        Ok(Contents {
            file_rows: rows.finish(),
            inlined,
        })
    }

    fn read_file_stats(&mut self, rows: &mut FileRowWriter, options: &Options) -> Result<()> {
        let mut keep = |row: format::FileBounds| {
            let table_id = TableId(row.table_id);
            if options.selects_table(table_id) {
                let bounds = StoredBounds {
                    column_id: ColumnId(row.column_id),
                    min: row.min_value,
                    max: row.max_value,
                    flags: Flags::of_counts(row.null_count, row.value_count, row.contains_nan),
                };
                rows.push_bounds(table_id, FileId(row.data_file_id), &bounds);
            }
        };
        if self.metadata.address().backend() != Backend::Sqlite {
            return self.each(&format::FILE_BOUNDS, |row| {
                format::FileBounds::read(row).map(&mut keep)
            });
        }
        // Only here can the other columns hold a value of the wrong type.
        self.each(&format::FILE_COLUMN_STATS, |row| {
            let row = format::FileStats::read(row)?;
            keep(format::FileBounds {
                data_file_id: row.data_file_id,
                table_id: row.table_id,
                column_id: row.column_id,
                min_value: row.min_value,
                max_value: row.max_value,
                value_count: row.value_count,
                null_count: row.null_count,
                contains_nan: row.contains_nan,
            });
            Ok(())
        })
    }

    fn read_data_files(
        &mut self,
        rows: &mut FileRowWriter,
        tables: &mut InlinedByTable,
        anchor: &Anchor,
    ) -> Result<()> {
        self.each(&format::DATA_FILE, |row| {
            match format::DataFile::read(row) {
                Ok(stored) => {
                    let mut file = DataFile::from(stored);
                    anchor.apply(&mut file.path);
                    rows.push(file.table_id, file.id, Content::DataFile(file.into()));
                    Ok(())
                }
                Err(bad) => {
                    let id = |column| format::DATA_FILE.id_in(row, column);
                    if let Some(table_id) = id("table_id").map(TableId) {
                        tables.entry(table_id).or_default().has_unreadable_rows = true;
                        if let Some(file_id) = id("data_file_id") {
                            rows.push(table_id, FileId(file_id), Content::Unusable);
                        }
                    }
                    Err(bad)
                }
            }
        })
    }

    fn read_inlined_rows(
        &mut self,
        tables: &mut InlinedByTable,
        definitions: &Definitions,
        options: &Options,
    ) -> Result<()> {
        let mut registered = self.metadata.inlined_data()?;
        // A second entry is a finding of its own.
        registered.dedup_by_key(|inlined| &inlined.table.name);
        // A rule reports these. Those of a table that has expired are only left over.
        let mut unregistered = self.metadata.unregistered_inlined_data()?;
        let known: BTreeSet<_> = definitions.tables.iter().map(|table| table.id.0).collect();
        unregistered.retain(|inlined| known.contains(&inlined.table_id));
        for inlined in registered.into_iter().chain(unregistered) {
            let Some(table) = selected(tables, inlined.table_id, options) else {
                continue;
            };
            let (name, columns) = (&inlined.table.name, inlined.columns(true));
            self.metadata.each_row(name, &columns, |row| {
                self.observed.rows_read += 1;
                match inlined_row(&inlined, row) {
                    Ok(row) => table.rows.push(row),
                    Err(bad) => {
                        let unusable = &mut self.observed.unusable;
                        unusable.add_inlined(TableId(inlined.table_id), name, &columns, row, bad);
                        table.has_unreadable_rows = true;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn read_inlined_deletes(
        &mut self,
        tables: &mut InlinedByTable,
        options: &Options,
    ) -> Result<()> {
        for (table_id, stored) in self.metadata.inlined_deletes()? {
            let Some(table) = selected(tables, table_id, options) else {
                continue;
            };
            let (table_id, name) = (TableId(table_id), &stored.name);
            self.metadata.each_row(name, &DELETE_COLUMNS, |row| {
                self.observed.rows_read += 1;
                match inlined_delete(table_id, row) {
                    Ok(delete) => table.deletes.push(delete),
                    Err(bad) => {
                        let unusable = &mut self.observed.unusable;
                        unusable.add_inlined(table_id, name, &DELETE_COLUMNS, row, bad);
                        table.has_unreadable_rows = true;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

#[inline]
fn selected<'a>(
    tables: &'a mut InlinedByTable,
    id: u64,
    options: &Options,
) -> Option<&'a mut InlinedContents> {
    let id = TableId(id);
    options
        .selects_table(id)
        .then(|| tables.entry(id).or_default())
}

fn inlined_row(inlined: &InlinedData, row: Row) -> Result<InlinedRow, BadCell> {
    let mut cursor = Cursor { row, position: 0 };
    let row_id = cursor.take()?;
    let lifetime = Lifetime::stored(cursor.take()?, cursor.take()?);
    // SQLite stores text in an integer column, and DuckDB's scan then stops there.
    let columns = inlined.table.columns.iter().enumerate();
    for (position, column) in columns.skip(LEADING_COLUMNS) {
        if column.declared_type == "bigint" && row.cell(position).integer().is_err() {
            return Err(BadCell { position });
        }
    }
    let values = inlined.values(row).map(|value| value.map(String::from));
    Ok(InlinedRow {
        table_id: TableId(inlined.table_id),
        schema_version: inlined.schema_version,
        row_id,
        lifetime,
        values: Some(values.collect()),
    })
}

fn inlined_delete(table_id: TableId, row: Row) -> Result<InlinedDelete, BadCell> {
    let mut cursor = Cursor { row, position: 0 };
    Ok(InlinedDelete {
        table_id,
        data_file_id: FileId(cursor.take()?),
        position: cursor.take()?,
        begin: SnapshotId(cursor.take()?),
    })
}
