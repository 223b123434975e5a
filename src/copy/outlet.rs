//! Where every source hands in its rows. It counts them, keeps the definitions and passes them to the sink.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::described::Described;
use super::entity_rows::{sql_row, stored};
use super::inlined::{InlinedColumn, InlinedDelete, InlinedRow, Layout, changes_of, columns_at};
use super::ledger::{Ledger, Remark};
use super::sql_row::{SqlRow, Value};
use crate::catalog::Stored;
use crate::catalog::entities::{Column, SchemaVersions};
use crate::ducklake::format;
use crate::error::Result;
use crate::lake::ColumnType;
use crate::store::Call;

const ROWS_BETWEEN_CHECKS: u64 = 1024;

/// A new catalog that takes DuckLake's rows. The definitions come before the rows that need them.
pub trait Sink {
    fn row(&mut self, row: &SqlRow, ledger: &mut Ledger) -> Result<()>;

    /// Comes before its rows.
    fn inlined_table(&mut self, layout: &Layout, ledger: &mut Ledger) -> Result<()>;

    fn inlined_row(&mut self, layout: &Layout, row: &InlinedRow, ledger: &mut Ledger)
    -> Result<()>;

    fn inlined_delete(&mut self, delete: InlinedDelete, ledger: &mut Ledger) -> Result<()>;

    fn finish(&mut self, ledger: &mut Ledger) -> Result<()>;
}

pub struct Outlet<'a> {
    call: &'a Call,
    sink: &'a mut dyn Sink,
    pub ledger: &'a mut Ledger,
    rows: u64,
    /// Every version, by table.
    columns: BTreeMap<u64, Vec<Column>>,
    /// Where each table's schema versions begin.
    version_begins: BTreeMap<(u64, u64), u64>,
    /// By table.
    described: FxHashMap<u64, Described>,
}

impl<'a> Outlet<'a> {
    pub fn new(call: &'a Call, sink: &'a mut dyn Sink, ledger: &'a mut Ledger) -> Self {
        Self {
            call,
            sink,
            ledger,
            rows: 0,
            columns: BTreeMap::new(),
            version_begins: BTreeMap::new(),
            described: FxHashMap::default(),
        }
    }

    pub fn put(&mut self, row: &SqlRow) -> Result<()> {
        self.take_turn()?;
        let table_id = row.table_id();
        if row.is_of(&format::FILE_COLUMN_STATS) {
            self.ledger.file_statistics += 1;
            let column = table_id.zip(row.id("column_id"));
            if let (Some((table_id, column_id)), Some(file_id)) = (column, row.id("data_file_id")) {
                let described = self.described.entry(table_id).or_default();
                described.add_statistics(column_id, file_id);
            }
        } else if row.is_of(&format::DATA_FILE) {
            self.ledger.account(table_id).data_files += 1;
            if let (Some(table_id), Some(file_id)) = (table_id, row.id("data_file_id")) {
                self.described
                    .entry(table_id)
                    .or_default()
                    .add_file(file_id);
            }
        } else if row.is_of(&format::DELETE_FILE) {
            self.ledger.account(table_id).delete_files += 1;
        } else if row.is_of(&format::SCHEMA) {
            self.ledger.add_schema(stored(row)?);
        } else if row.is_of(&format::TABLE) {
            self.ledger.add_table(stored(row)?);
        } else if row.is_of(&format::COLUMN) {
            let column: Column = stored(row)?;
            let of_table = self.columns.entry(column.table_id).or_default();
            of_table.push(column);
        } else if row.is_of(&format::SCHEMA_VERSIONS)
            && let Some(version) = table_id.zip(row.id("schema_version"))
            && let Some(begin) = row.id("begin_snapshot")
        {
            self.version_begins.entry(version).or_insert(begin);
        }
        self.sink.row(row, self.ledger)
    }

    pub fn put_stored(&mut self, row: &impl Stored) -> Result<()> {
        self.put(&sql_row(row)?)
    }

    /// Every version of every column so far, by table.
    pub fn columns(&self) -> &BTreeMap<u64, Vec<Column>> {
        &self.columns
    }

    pub fn is_described(&self, table_id: u64, column_id: u64, file_id: u64) -> bool {
        let described = self.described.get(&table_id);
        described.is_some_and(|own| own.has_statistics(column_id, file_id))
    }

    /// The columns of a schema version, if they pass `fit`. Otherwise the newest that do, up to the snapshot `by`.
    pub fn layout(
        &self,
        table_id: u64,
        schema_version: u64,
        by: u64,
        fit: impl Fn(&[InlinedColumn]) -> bool,
    ) -> Option<Layout> {
        let versions = self.columns.get(&table_id)?;
        let recorded = self.version_begins.get(&(table_id, schema_version));
        let others = changes_of(versions).filter(|&snapshot| snapshot <= by);
        let mut candidates = recorded.copied().into_iter().chain(others);
        candidates.find_map(|snapshot| {
            let columns = columns_at(versions, snapshot);
            (!columns.is_empty() && fit(&columns)).then_some(Layout {
                table_id,
                schema_version,
                snapshot,
                columns,
            })
        })
    }

    pub fn has_version_at(&self, table_id: u64, snapshot: u64) -> bool {
        let mut versions = self
            .version_begins
            .range((table_id, 0)..=(table_id, u64::MAX));
        versions.any(|(_, &begin)| begin == snapshot)
    }

    /// Records where a table's schema version begins, unless that is known. DuckLake finds the columns by it.
    pub fn date_version(&mut self, table_id: u64, schema_version: u64, begin: u64) -> Result<()> {
        if self
            .version_begins
            .contains_key(&(table_id, schema_version))
        {
            return Ok(());
        }
        self.put_stored(&SchemaVersions {
            table_id,
            begin_snapshot: begin,
            schema_version,
        })
    }

    pub fn put_inlined_table(&mut self, layout: &Layout) -> Result<()> {
        self.sink.inlined_table(layout, self.ledger)
    }

    pub fn put_inlined_row(&mut self, layout: &Layout, row: &InlinedRow) -> Result<()> {
        self.take_turn()?;
        self.ledger.account(Some(layout.table_id)).inlined_rows += 1;
        self.sink.inlined_row(layout, row, self.ledger)
    }

    pub fn lose_inlined_row(&mut self, table_id: u64) {
        let why = "did not fit the table's columns.";
        self.ledger
            .count(Some(table_id), Remark::Lost, 1, "inlined row", why);
    }

    pub fn put_inlined_delete(&mut self, delete: InlinedDelete) -> Result<()> {
        self.take_turn()?;
        self.sink.inlined_delete(delete, self.ledger)
    }

    pub fn finish(mut self) -> Result<()> {
        self.fill_statistics()?;
        self.sink.finish(self.ledger)
    }

    /// DuckDB 1.5.3 skips a file that has no row for a filtered column. It reads one whose row says nothing.
    fn fill_statistics(&mut self) -> Result<()> {
        let is_filtered = |column: &&Column| {
            let lake_type = ColumnType::of(&column.data_type);
            let has_bounds = |own: ColumnType| !own.is_nested() && own != ColumnType::Opaque;
            column.parent_column.is_none() && lake_type.is_none_or(has_bounds)
        };
        for (table_id, columns) in std::mem::take(&mut self.columns) {
            for column in columns.iter().filter(is_filtered) {
                let described = self.described.entry(table_id).or_default();
                for file_id in Vec::from_iter(described.files_without_statistics(column.column_id))
                {
                    self.put(&SqlRow::new(
                        &format::FILE_COLUMN_STATS,
                        [
                            ("data_file_id", Value::id(file_id)),
                            ("table_id", Value::id(table_id)),
                            ("column_id", Value::id(column.column_id)),
                        ],
                    ))?;
                }
            }
        }
        Ok(())
    }

    fn take_turn(&mut self) -> Result<()> {
        self.rows += 1;
        if self.rows.is_multiple_of(ROWS_BETWEEN_CHECKS) {
            self.call.check()?;
        }
        Ok(())
    }
}
