//! The rows that are kept in the catalog, as literals.

use std::collections::BTreeMap;

use super::columns::{self, TableColumn};
use super::table::Inlined;
use super::{TableAt, Wishes, projection, sql};
use crate::error::Result;
use crate::lake::{ColumnType, SnapshotId};
use crate::text::clipped;

pub fn selects(table: &TableAt, columns: &[TableColumn], wishes: Wishes) -> Result<Vec<String>> {
    let mut changes: Vec<_> = (table.columns.iter())
        .flat_map(|column| [column.lifetime.begin, column.lifetime.end])
        .collect();
    changes.sort_unstable();
    let mut by_version = BTreeMap::<_, Vec<_>>::new();
    for row in &table.inlined_rows {
        let version = changes.partition_point(|&change| change <= row.columns_at);
        by_version.entry(version).or_default().push(row);
    }
    let versions = by_version.values();
    versions
        .map(|rows| select(table, columns, rows[0].columns_at, rows, wishes))
        .collect()
}

fn select(
    table: &TableAt,
    columns: &[TableColumn],
    written_at: SnapshotId,
    rows: &[&Inlined],
    wishes: Wishes,
) -> Result<String> {
    let written = columns::at(table, written_at)?;
    let mut tuples = Vec::new();
    for row in rows {
        refuse_unless_exact(table, &written, row)?;
        let values = row.values.iter();
        let values = sql::listed(values.map(|value| sql::text_or_null(value.as_deref())));
        tuples.push(format!("({values}, {})", row.row_id));
    }
    let typed = written.iter().enumerate();
    let typed = typed.map(|(at, column)| sql::cast(&format!("c{at}"), &column.sql_type));
    let stored: Vec<_> = written.iter().map(TableColumn::as_stored).collect();
    let mut values = projection::values(columns, &stored)
        .map_err(|problem| table.damaged(format!("inlined row {} {problem}", rows[0].row_id)))?;
    if wishes.with_lineage {
        values.extend([sql::cast("NULL", "BIGINT"), sql::cast("row_id", "BIGINT")]);
    }
    let names = format!("{}, row_id", sql::numbered_columns(written.len()));
    Ok(format!(
        "SELECT {} FROM (SELECT {}, row_id FROM (VALUES {}) AS literals({names})) AS inlined({names})",
        values.join(", "),
        sql::listed(typed),
        tuples.join(", ")
    ))
}

fn refuse_unless_exact(table: &TableAt, written: &[TableColumn], row: &Inlined) -> Result<()> {
    if row.values.len() != written.len() {
        return Err(table.damaged(format!(
            "inlined row {} has {} values for {} columns",
            row.row_id,
            row.values.len(),
            written.len()
        )));
    }
    for (column, value) in written.iter().zip(&row.values) {
        if value.is_some() && !survives_as_text(column) {
            return Err(table.unsupported(
                format!(
                    "column {} has an inlined variant or geometry",
                    clipped(&column.name)
                ),
                "Call ducklake_flush_inlined_data() through DuckLake first.",
            ));
        }
    }
    Ok(())
}

fn survives_as_text(column: &TableColumn) -> bool {
    column.kind != ColumnType::Opaque && column.children.iter().all(survives_as_text)
}
