//! A plain DuckLake as the source of a copy.

use super::inlined::{InlinedColumn, InlinedDelete, InlinedRow, Layout, changes_of};
use super::ledger::Remark;
use super::outlet::Outlet;
use super::sql_row::{SqlRow, Value};
use crate::ducklake::inlined::{DELETE_COLUMNS, LEADING_COLUMNS};
use crate::ducklake::{Cell, FormatTable, Metadata, Row, SqlTable, format};
use crate::error::{Error, Result};
use crate::lake::{ColumnType, paths};
use crate::text::clipped;

const MISTYPED: &str = "could not be read. rocklake_verify() lists them as row_unusable.";

/// Format 0.3 becomes 1.0 as in DuckLake's own migration.
pub fn require_known_format(metadata: &Metadata) -> Result<()> {
    let version = metadata.setting("version")?;
    match version.as_deref() {
        None | Some("0.3" | "0.4" | "1.0") => Ok(()),
        Some(other) => Err(Error::UnsupportedFormat(format!(
            "{} has DuckLake's format {:?}, and only 0.3 to 1.0 can be copied. \
             To bring an older lake up to date, back it up and attach it with AUTOMATIC_MIGRATION true.",
            metadata.address(),
            clipped(other)
        ))),
    }
}

pub fn send(metadata: &Metadata, out: &mut Outlet) -> Result<()> {
    let versions = metadata.table(format::SCHEMA_VERSIONS.name);
    let is_old = versions.is_some_and(|table| table.column("table_id").is_none());
    send_tables(metadata, is_old, out)?;
    send_inlined_rows(metadata, is_old, out)?;
    send_inlined_deletes(metadata, out)
}

fn send_tables(metadata: &Metadata, is_old: bool, out: &mut Outlet) -> Result<()> {
    for &table in format::ALL {
        if std::ptr::eq(table, &format::INLINED_DATA_TABLES) {
            continue;
        }
        metadata.each_stored(table, |stored| {
            let Some(mut row) = SqlRow::read(table, stored).ok().filter(has_its_id) else {
                lose(table, stored, out);
                return Ok(());
            };
            if row.is_of(&format::METADATA) && row.text("scope").is_none() {
                return send_setting(row, metadata, out);
            }
            if is_old && row.is_of(&format::SCHEMA_VERSIONS) {
                return send_for_each_table(row, out);
            }
            if is_old && row.is_of(&format::COLUMN) {
                row.fill("default_value_type", Value::text("literal"));
            }
            out.put(&row)
        })?;
    }
    Ok(())
}

/// In each of DuckLake's tables, the first column is an id or a key.
fn has_its_id(row: &SqlRow) -> bool {
    row.values[0] != Value::Null
}

fn lose(table: &FormatTable, stored: Row, out: &mut Outlet) {
    let table_id = table.id_in(stored, "table_id");
    out.ledger
        .count(table_id, Remark::Lost, 1, "catalog row", MISTYPED);
}

fn send_setting(mut row: SqlRow, metadata: &Metadata, out: &mut Outlet) -> Result<()> {
    match (row.text("key"), &metadata.source.data_root) {
        (Some("version"), _) => row.set("value", Value::text("1.0")),
        (Some("data_path"), Some(given)) => {
            let directory = paths::as_directory(&given.to_string());
            row.set("value", Value::text(directory));
        }
        _ => {}
    }
    out.put(&row)
}

/// In format 0.3, a schema version is the whole lake's.
fn send_for_each_table(mut row: SqlRow, out: &mut Outlet) -> Result<()> {
    let begin = row.id("begin_snapshot");
    let mut changed = Vec::new();
    for (&table_id, columns) in out.columns() {
        if changes_of(columns).any(|snapshot| Some(snapshot) == begin) {
            changed.push(table_id);
        }
    }
    for table_id in changed {
        row.set("table_id", Value::id(table_id));
        out.put(&row)?;
    }
    Ok(())
}

fn send_inlined_rows(metadata: &Metadata, is_old: bool, out: &mut Outlet) -> Result<()> {
    let mut entries = Vec::new();
    metadata.each_stored(&format::INLINED_DATA_TABLES, |stored| {
        match format::InlinedTable::read(stored) {
            Ok(entry) => {
                let table = metadata.table(entry.table_name);
                entries.push((entry.table_id, entry.schema_version, table));
            }
            Err(_) => lose(&format::INLINED_DATA_TABLES, stored, out),
        }
        Ok(())
    })?;
    entries.sort_by_key(|&(table_id, schema_version, _)| (table_id, schema_version));
    entries.dedup_by_key(|&mut (table_id, schema_version, _)| (table_id, schema_version));
    for (table_id, schema_version, table) in entries {
        let Some(table) = table.filter(|table| table.columns.len() > LEADING_COLUMNS) else {
            let why = "of inlined rows no longer existed.";
            out.ledger
                .count(Some(table_id), Remark::Lost, 1, "table", why);
            continue;
        };
        let layout = out.layout(table_id, schema_version, u64::MAX, |columns| {
            has_columns(table, columns)
        });
        if let Some(layout) = &layout {
            if is_old {
                out.date_version(table_id, schema_version, layout.snapshot)?;
            }
            out.put_inlined_table(layout)?;
        }
        let names: Vec<_> = table.columns.iter().map(|own| own.name.as_str()).collect();
        metadata.each_row(&table.name, &names, |stored| {
            let fitting = layout.as_ref();
            match fitting.and_then(|layout| Some((layout, inlined_row(layout, stored)?))) {
                Some((layout, row)) => {
                    note_variants(layout, &row, out);
                    out.put_inlined_row(layout, &row)?;
                }
                None => out.lose_inlined_row(table_id),
            }
            Ok(())
        })?;
    }
    for unlisted in metadata.unregistered_inlined_data()? {
        let why = "of inlined rows that DuckLake does not list stayed behind.";
        out.ledger
            .count(Some(unlisted.table_id), Remark::Lost, 1, "table", why);
    }
    Ok(())
}

/// PostgreSQL cuts long names short.
fn has_columns(table: &SqlTable, columns: &[InlinedColumn]) -> bool {
    let stored = &table.columns[LEADING_COLUMNS..];
    let mut pairs = stored.iter().zip(columns);
    stored.len() == columns.len()
        && pairs.all(|(stored, column)| {
            let name = column.name.to_lowercase();
            name.starts_with(&stored.name.to_lowercase())
        })
}

fn inlined_row<'a>(layout: &Layout, stored: Row<'a>) -> Option<InlinedRow<'a>> {
    let [row_id, begin, end] = stored.cells().map(|cell| cell.unsigned().ok());
    let columns = layout.columns.iter().zip(LEADING_COLUMNS..);
    let values = columns.map(|(column, position)| inlined_value(column, stored.cell(position)));
    Some(InlinedRow {
        row_id: row_id??,
        begin: begin??,
        end: end?,
        values: values.collect(),
    })
}

fn inlined_value<'a>(column: &InlinedColumn, cell: Cell<'a>) -> Value<'a> {
    let value = match (column.lake_type, cell.flag()) {
        (Some(ColumnType::Blob), _) => cell.bytes().map(|bytes| Value::Blob(bytes.into())),
        // SQLite keeps a flag as a number.
        (Some(ColumnType::Boolean), Ok(flag)) => flag.map(|flag| Value::text(flag.to_string())),
        _ => cell.shown().map(Value::Text),
    };
    value.unwrap_or(Value::Null)
}

fn note_variants(layout: &Layout, row: &InlinedRow, out: &mut Outlet) {
    let values = layout.columns.iter().zip(&row.values);
    let variants =
        values.filter(|(column, value)| **value != Value::Null && column.holds_variants());
    out.ledger.count(
        Some(layout.table_id),
        Remark::Lost,
        variants.count() as u64,
        "inlined VARIANT value",
        "became text. Run ducklake_flush_inlined_data on the source, and copy again.",
    );
}

fn send_inlined_deletes(metadata: &Metadata, out: &mut Outlet) -> Result<()> {
    for (table_id, table) in metadata.inlined_deletes()? {
        metadata.each_row(&table.name, &DELETE_COLUMNS, |stored| {
            let ids = stored.cells().map(|cell| cell.unsigned().ok().flatten());
            let [Some(file_id), Some(row_id), Some(begin)] = ids else {
                out.ledger
                    .count(Some(table_id), Remark::Lost, 1, "inlined delete", MISTYPED);
                return Ok(());
            };
            out.put_inlined_delete(InlinedDelete {
                table_id,
                file_id,
                row_id,
                begin,
            })
        })?;
    }
    Ok(())
}
