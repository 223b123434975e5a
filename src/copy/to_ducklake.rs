//! Gathers rows into batches for the tables of a new DuckLake.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::inlined::{InlinedDelete, InlinedRow, Layout};
use super::ledger::{Ledger, Remark};
use super::new_lake::{INLINED_DELETES, INLINED_ROWS, NewLake};
use super::outlet::Sink;
use super::sql_row::{SqlRow, Value};
use crate::ducklake::inlined::DELETE_COLUMNS;
use crate::ducklake::{Backend, format};
use crate::embedded::{self, Batch};
use crate::error::Result;
use crate::lake::{ColumnType, InlinedTable, TableId};

const BATCH_BYTES: usize = 2 << 20;
const LEADING_COLUMNS: [&str; 3] = ["row_id", "begin_snapshot", "end_snapshot"];

pub struct DuckLakeSink<'a> {
    lake: &'a mut NewLake,
    batches: BTreeMap<&'static str, Batch>,
    /// The table id, and the rows so far of the one table of inlined rows or deletes that is being filled.
    inlined: Option<(u64, Batch)>,
    /// The tables that have a table of inlined deletes. Their deletes come one table after another.
    with_deletes: Vec<u64>,
}

impl<'a> DuckLakeSink<'a> {
    pub fn new(lake: &'a mut NewLake) -> Self {
        Self {
            lake,
            batches: BTreeMap::new(),
            inlined: None,
            with_deletes: Vec::new(),
        }
    }

    fn append_inlined(&mut self, ledger: &mut Ledger) -> Result<()> {
        let (Some((table_id, batch)), Some(metadata)) =
            (self.inlined.take(), &mut self.lake.metadata)
        else {
            return Ok(());
        };
        let batch = Arc::new(batch);
        metadata.append(batch.clone())?;
        metadata.settle()?;
        let why = "did not fit the column's type, and became NULL.";
        let misfits = batch.misfits();
        ledger.count(Some(table_id), Remark::Lost, misfits, "inlined value", why);
        Ok(())
    }

    /// `name` is only asked for when a batch begins.
    fn push_inlined(
        &mut self,
        table_id: u64,
        name: impl FnOnce() -> String,
        values: &[embedded::Value],
        ledger: &mut Ledger,
    ) -> Result<()> {
        let Some(metadata) = &self.lake.metadata else {
            return Ok(());
        };
        let new = || (table_id, metadata.batch(&name(), values.len()).casting());
        let (_, batch) = self.inlined.get_or_insert_with(new);
        values.iter().for_each(|&value| batch.push(value));
        if batch.size() >= BATCH_BYTES {
            self.append_inlined(ledger)?;
        }
        Ok(())
    }
}

impl Sink for DuckLakeSink<'_> {
    fn row(&mut self, row: &SqlRow, _: &mut Ledger) -> Result<()> {
        let Some(metadata) = &mut self.lake.metadata else {
            return Ok(());
        };
        let name = row.table.name;
        self.lake.written.entry(name).or_default().add(&row.values);
        let new = || metadata.batch(name, row.values.len());
        let batch = self.batches.entry(name).or_insert_with(new);
        row.values.iter().for_each(|value| batch.push(cell(value)));
        if batch.size() >= BATCH_BYTES
            && let Some(full) = self.batches.remove(name)
        {
            metadata.append(Arc::new(full))?;
        }
        Ok(())
    }

    fn inlined_table(&mut self, layout: &Layout, ledger: &mut Ledger) -> Result<()> {
        self.append_inlined(ledger)?;
        let (name, backend) = (name_of(layout), self.lake.backend());
        let mut columns = Vec::from(LEADING_COLUMNS.map(|name| (name, "BIGINT".to_owned())));
        for column in &layout.columns {
            columns.push((&column.name, column.sql_type(backend).to_owned()));
        }
        if let Some(metadata) = &mut self.lake.metadata {
            metadata.create_table(&name, &columns)?;
        }
        let entry = [
            ("table_id", Value::id(layout.table_id)),
            ("table_name", Value::text(name)),
            ("schema_version", Value::id(layout.schema_version)),
        ];
        self.row(&SqlRow::new(&format::INLINED_DATA_TABLES, entry), ledger)
    }

    fn inlined_row(
        &mut self,
        layout: &Layout,
        row: &InlinedRow,
        ledger: &mut Ledger,
    ) -> Result<()> {
        let ids = [Some(row.row_id), Some(row.begin), row.end];
        let digest = self.lake.written.entry(INLINED_ROWS).or_default();
        digest.add((layout.table_id, layout.schema_version, ids));
        let mut values = Vec::from(ids.map(id_cell));
        for (column, value) in layout.columns.iter().zip(&row.values) {
            values.push(match (self.lake.backend(), column.lake_type, value) {
                (Backend::Postgres, Some(ColumnType::Text), Value::Text(text)) => {
                    embedded::Value::Blob(text.as_bytes())
                }
                (Backend::Sqlite, Some(ColumnType::Boolean), Value::Text(text)) => {
                    text.parse().map_or(cell(value), embedded::Value::Flag)
                }
                _ => cell(value),
            });
        }
        self.push_inlined(layout.table_id, || name_of(layout), &values, ledger)
    }

    fn inlined_delete(&mut self, delete: InlinedDelete, ledger: &mut Ledger) -> Result<()> {
        let name = || format!("ducklake_inlined_delete_{}", delete.table_id);
        if self.with_deletes.last() != Some(&delete.table_id) {
            self.append_inlined(ledger)?;
            let is_new = !self.with_deletes.contains(&delete.table_id);
            if is_new && let Some(metadata) = &mut self.lake.metadata {
                let columns = DELETE_COLUMNS.map(|name| (name, "BIGINT".to_owned()));
                metadata.create_table(&name(), &columns)?;
            }
            self.with_deletes.push(delete.table_id);
        }
        let digest = self.lake.written.entry(INLINED_DELETES).or_default();
        digest.add(delete);
        let values = [delete.file_id, delete.row_id, delete.begin].map(|id| id_cell(Some(id)));
        self.push_inlined(delete.table_id, name, &values, ledger)
    }

    fn finish(&mut self, ledger: &mut Ledger) -> Result<()> {
        self.append_inlined(ledger)?;
        let Some(metadata) = &mut self.lake.metadata else {
            return Ok(());
        };
        for batch in std::mem::take(&mut self.batches).into_values() {
            metadata.append(Arc::new(batch))?;
        }
        metadata.settle()
    }
}

fn name_of(layout: &Layout) -> String {
    let table = InlinedTable {
        table_id: TableId(layout.table_id),
        schema_version: layout.schema_version,
    };
    table.name()
}

fn id_cell<'a>(id: Option<u64>) -> embedded::Value<'a> {
    id.map_or(embedded::Value::Null, |id| {
        embedded::Value::Integer(id as i64)
    })
}

#[inline]
fn cell<'a>(value: &'a Value) -> embedded::Value<'a> {
    match value {
        Value::Null => embedded::Value::Null,
        Value::Integer(number) => embedded::Value::Integer(*number),
        Value::Flag(flag) => embedded::Value::Flag(*flag),
        Value::Text(text) => embedded::Value::Text(text.as_bytes()),
        Value::Blob(bytes) => embedded::Value::Blob(bytes),
    }
}
