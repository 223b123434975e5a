//! Inlined rows, which the server stores as a JSON list of the literals that its client sent.

use std::collections::BTreeSet;

use super::scan::each;
use crate::catalog::Catalog;
use crate::catalog::entities::InlinedDataTables;
use crate::catalog::system::{self, InlinedInsert, inlined_text};
use crate::copy::inlined::{InlinedColumn, InlinedDelete, InlinedRow, Layout};
use crate::copy::outlet::Outlet;
use crate::copy::sql_row::Value;
use crate::copy::statistics::Statistics;
use crate::error::Result;
use crate::lake::ColumnType;

pub fn send(catalog: &Catalog, statistics: &mut Statistics, out: &mut Outlet) -> Result<()> {
    let mut without_rows = BTreeSet::new();
    each(catalog, out, |entry: InlinedDataTables, _| {
        without_rows.insert((entry.table_id, entry.schema_version));
        Ok(())
    })?;
    let mut current: Option<Layout> = None;
    let mut begun = BTreeSet::new();
    each(catalog, out, |stored: InlinedInsert, out| {
        let version = (stored.table_id, stored.schema_version);
        let literals: Vec<Option<String>> =
            serde_json::from_slice(&stored.payload).unwrap_or_default();
        let fits = |columns: &[InlinedColumn]| columns.len() == literals.len();
        if !begun.contains(&version) {
            current = out.layout(version.0, version.1, stored.begin_snapshot, fits);
            if let Some(layout) = &current {
                begun.insert(version);
                without_rows.remove(&version);
                begin(layout, out)?;
            }
        }
        let is_its_own = |layout: &&Layout| {
            (layout.table_id, layout.schema_version) == version && fits(&layout.columns)
        };
        let Some(layout) = current.as_ref().filter(is_its_own) else {
            out.lose_inlined_row(stored.table_id);
            return Ok(());
        };
        statistics.add_inlined(&stored);
        let values = layout.columns.iter().zip(literals);
        let row = InlinedRow {
            row_id: stored.row_id,
            begin: stored.begin_snapshot,
            end: stored.end_snapshot,
            values: values
                .map(|(own, literal)| value_of(own, literal))
                .collect(),
        };
        out.put_inlined_row(layout, &row)
    })?;
    for (table_id, schema_version) in without_rows {
        let layout = out.layout(table_id, schema_version, catalog.header.latest, |_| true);
        let can_be_named = |layout: &Layout| {
            let mut columns = layout.columns.iter();
            !columns.any(|own| own.name.contains('\0') || own.duckdb_type.contains('\0'))
        };
        if let Some(layout) = layout.filter(can_be_named) {
            begin(&layout, out)?;
        }
    }
    each(catalog, out, |row: system::InlinedDelete, out| {
        out.put_inlined_delete(InlinedDelete {
            table_id: row.table_id,
            file_id: row.data_file_id,
            row_id: row.row_id,
            begin: row.begin_snapshot,
        })
    })
}

fn begin(layout: &Layout, out: &mut Outlet) -> Result<()> {
    out.date_version(layout.table_id, layout.schema_version, layout.snapshot)?;
    out.put_inlined_table(layout)
}

/// Text and bytes arrive as `\x` and hex digits.
fn value_of(column: &InlinedColumn, literal: Option<String>) -> Value<'static> {
    let Some(literal) = literal else {
        return Value::Null;
    };
    match column.lake_type {
        Some(ColumnType::Blob) => {
            let digits = literal.strip_prefix("\\x");
            let bytes = digits.and_then(|digits| hex::decode(digits).ok());
            Value::Blob(bytes.unwrap_or(literal.into_bytes()).into())
        }
        Some(ColumnType::Text) | None => Value::text(inlined_text(&literal).unwrap_or(literal)),
        Some(_) if column.duckdb_type == "TIMESTAMPTZ" => Value::text(system::zoned_time(literal)),
        Some(_) => Value::text(literal),
    }
}
