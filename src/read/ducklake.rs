//! Reads one table's rows of a plain DuckLake's metadata. A bad row of another table does not matter.

use std::collections::HashSet;

use super::TableAt;
use super::table::Inlined;
use crate::analysis::Lake;
use crate::ducklake::format::{self, *};
use crate::ducklake::inlined::{DELETE_COLUMNS, DELETE_PREFIX, LEADING_COLUMNS};
use crate::ducklake::{BadCell, Format, FormatTable, Metadata, Row, Snapshots, SqlTable};
use crate::error::{Error, Result};
use crate::lake::{self, ColumnType, FileId, Lifetime, SnapshotChoice, SnapshotId};
use crate::text::clipped;

/// The rows of one table, or of one mapping, as the typed row of the same name.
macro_rules! rows {
    ($reader:expr, $table:ident, $row:ident, $only:expr) => {
        $reader.rows(&$table, $only, |row| {
            format::$row::read(row).map(lake::$row::from)
        })?
    };
}

impl TableAt {
    pub fn in_ducklake(metadata: &Metadata, name: &str, choice: SnapshotChoice) -> Result<Self> {
        let snapshots = Snapshots::read(metadata)?;
        let snapshot = snapshots.choose(choice)?.id;
        let table = Self::named(Lake::DuckLake(metadata), name, snapshot)?;
        let own = ("table_id", table.row.id.0);
        let mut reader = Reader { metadata, table };
        reader.table.columns = rows!(reader, COLUMN, Column, own);
        let mut files = rows!(reader, DATA_FILE, DataFile, own);
        files.retain(|row| row.lifetime.contains(snapshot));
        let mut delete_files = rows!(reader, DELETE_FILE, DeleteFile, own);
        delete_files.retain(|row| row.lifetime.contains(snapshot));
        let mappings: HashSet<_> = files.iter().filter_map(|file| file.mapping_id).collect();
        for mapping in mappings {
            let fields = rows!(reader, NAME_MAPPING, NameMapping, ("mapping_id", mapping.0));
            reader.table.name_mappings.extend(fields);
        }
        reader.table.inlined_rows = reader.inlined_rows(&snapshots)?;
        reader.table.inlined_deletes = reader.inlined_deletes()?;

        let mut table = reader.table;
        metadata.anchor_paths(
            (table.names.schemas.iter_mut().map(|row| &mut row.path))
                .chain([&mut table.row.path])
                .chain(files.iter_mut().map(|row| &mut row.path))
                .chain(delete_files.iter_mut().map(|row| &mut row.path)),
        )?;
        table.files = files;
        table.delete_files = delete_files;
        Ok(table)
    }
}

struct Reader<'a> {
    metadata: &'a Metadata,
    table: TableAt,
}

impl Reader<'_> {
    fn rows<T>(
        &self,
        stored: &FormatTable,
        only: (&str, u64),
        read: impl Fn(Row) -> Result<T, BadCell>,
    ) -> Result<Vec<T>> {
        // What is missing would read as no rows, or as NULL.
        if stored.since == Format::V0_1 {
            let found = self.sql_table(stored.name)?;
            for column in stored.columns {
                if column.since == Format::V0_1 && found.column(column.name).is_none() {
                    let problem = format!("{} has no column {}", stored.name, column.name);
                    return Err(self.table.damaged(problem));
                }
            }
        }
        let mut rows = Vec::new();
        let columns = stored.column_names();
        self.metadata
            .each_row_of(stored.name, &columns, Some(only), |row| {
                rows.push(read(row).map_err(|bad| {
                    let (label, fault) = (stored.label_of(row), stored.fault_of(row, bad));
                    self.table.damaged(format!("in {label}, {fault}"))
                })?);
                Ok(())
            })?;
        Ok(rows)
    }

    fn sql_table(&self, name: &str) -> Result<&SqlTable> {
        self.metadata.table(name).ok_or_else(|| {
            let problem = format!("the metadata table {} is missing", clipped(name));
            self.table.damaged(problem)
        })
    }

    fn inlined_rows(&self, snapshots: &Snapshots) -> Result<Vec<Inlined>> {
        let own = ("table_id", self.table.row.id.0);
        let mut registered = self.rows(&INLINED_DATA_TABLES, own, |row| {
            InlinedTable::read(row).map(|row| (row.table_name.to_owned(), row.schema_version))
        })?;
        registered.sort();
        registered.dedup_by(|next, kept| next.0 == kept.0);
        let versions = rows!(self, SCHEMA_VERSIONS, SchemaVersion, own);
        let mut rows = Vec::new();
        for (name, version) in registered {
            let recorded = versions.iter().find(|row| row.schema_version == version);
            let retained = || {
                snapshots
                    .all()
                    .iter()
                    .find(|row| row.schema_version == version)
            };
            let columns_at = recorded
                .map(|row| row.begin)
                .or_else(|| retained().map(|row| row.id));
            self.read_inlined_table(self.sql_table(&name)?, columns_at, &mut rows)?;
        }
        Ok(rows)
    }

    fn read_inlined_table(
        &self,
        stored: &SqlTable,
        mut columns_at: Option<SnapshotId>,
        rows: &mut Vec<Inlined>,
    ) -> Result<()> {
        let names: Vec<_> = stored.columns.iter().map(|own| own.name.as_str()).collect();
        if names.len() < LEADING_COLUMNS {
            return Err(self.unusable_row(stored));
        }
        let mut are_blobs = None;
        self.metadata.each_row(&stored.name, &names, |row| {
            let (Ok(Some(row_id)), Ok(Some(begin)), Ok(end)) = (
                row.cell(0).unsigned(),
                row.cell(1).unsigned(),
                row.cell(2).unsigned(),
            ) else {
                return Err(self.unusable_row(stored));
            };
            if !Lifetime::stored(begin, end).contains(self.table.snapshot) {
                return Ok(());
            }
            let columns_at = *columns_at.get_or_insert(SnapshotId(begin));
            let are_blobs = match &are_blobs {
                Some(known) => known,
                None => &*are_blobs.insert(self.blob_columns(stored, columns_at)?),
            };
            let value = |(position, &is_blob): (usize, &bool)| {
                let cell = row.cell(LEADING_COLUMNS + position);
                let text = if is_blob {
                    cell.shown_as_blob()
                } else {
                    cell.shown()
                };
                text.map(String::from)
            };
            rows.push(Inlined {
                row_id,
                columns_at,
                values: are_blobs.iter().enumerate().map(value).collect(),
            });
            Ok(())
        })
    }

    /// Whether each value is bytes. PostgreSQL keeps text as bytes too, so the lake's own type decides.
    fn blob_columns(&self, stored: &SqlTable, columns_at: SnapshotId) -> Result<Vec<bool>> {
        let columns = self.table.top_columns(columns_at);
        let values = &stored.columns[LEADING_COLUMNS..];
        if values.len() != columns.len() {
            let problem = format!("{} has other columns than the table", clipped(&stored.name));
            return Err(self.table.damaged(problem));
        }
        let pairs = columns.iter().zip(values);
        Ok(pairs
            .map(|(column, value)| {
                ColumnType::of(&column.data_type) == Some(ColumnType::Blob)
                    && ["blob", "bytea"].contains(&value.declared_type.as_str())
            })
            .collect())
    }

    fn inlined_deletes(&self) -> Result<Vec<lake::InlinedDelete>> {
        let table_id = self.table.row.id;
        let mut deletes = Vec::new();
        let Some(stored) = self.metadata.table(&format!("{DELETE_PREFIX}{table_id}")) else {
            return Ok(deletes);
        };
        self.metadata
            .each_row(&stored.name, &DELETE_COLUMNS, |row| {
                let [Ok(Some(file)), Ok(Some(position)), Ok(Some(begin))] =
                    row.cells().map(|cell| cell.unsigned())
                else {
                    return Err(self.unusable_row(stored));
                };
                if SnapshotId(begin) <= self.table.snapshot {
                    deletes.push(lake::InlinedDelete {
                        table_id,
                        data_file_id: FileId(file),
                        position,
                        begin: SnapshotId(begin),
                    });
                }
                Ok(())
            })?;
        Ok(deletes)
    }

    fn unusable_row(&self, stored: &SqlTable) -> Error {
        let name = clipped(&stored.name);
        self.table
            .damaged(format!("a row of {name} lacks an id or a snapshot"))
    }
}
