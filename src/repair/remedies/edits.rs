//! The small edits of the released repair groups, in a plain DuckLake.

use uuid::Uuid;

use super::batch::Batch;
use super::deletes::fold_inlined_deletes;
use super::place::{self, Place};
use super::statistics;
use crate::ducklake::Datum;
use crate::lake::{self, FileId, RowId, SnapshotId, TableId, paths};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

pub fn fill_fields(lake: &mut Lake, row: &RowId) -> Planned {
    let place = Place::of(row)?;
    let uuid_column = format!("{}_uuid", place.table.trim_start_matches("ducklake_"));
    // It is derived, so that the plan is the same in every run and all versions get the same.
    let identity = format!("{} {:?} {:?}", place.table, place.owner, place.key);
    let uuid = Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes());
    let wanted: Vec<_> = place.rows(lake)?.iter().map(|row| row.handle).collect();
    let columns = [&uuid_column, "path", "path_is_relative"];
    for (handle, values) in lake
        .backend
        .read(place.table, &columns, place.owner, None)?
    {
        if !wanted.contains(&handle) {
            continue;
        }
        let mut cells = Vec::new();
        if values[0] == Datum::Null {
            cells.push((columns[0], Datum::Text(uuid.to_string())));
        }
        if let (Some(path), Datum::Null) = (values[1].cell().shown(), &values[2]) {
            cells.push((columns[2], Datum::Flag(paths::looks_relative(&path))));
        }
        lake.backend.update(handle, &cells)?;
    }
    Ok(())
}

/// The totals of `wanted` are for a table that has none.
pub fn raise_next_row_id(lake: &mut Lake, wanted: &lake::TableStats) -> Planned {
    let totals = lake.totals(wanted.table_id)?;
    let raise = |row: &mut TableStats| {
        if row.handle.is_none() {
            row.record_count = Some(wanted.record_count);
            row.file_size_bytes = Some(wanted.size);
        }
        row.next_row_id = row.next_row_id.max(wanted.next_row_id);
    };
    lake.update(&totals, raise).map(drop)
}

pub fn list_inlined_table(lake: &mut Lake, table_id: TableId, schema_version: u64) -> Planned {
    let table_name = lake::InlinedTable {
        table_id,
        schema_version,
    }
    .name();
    // An entry that names the table under other ids is the same entry, mistyped.
    let entries = lake.all::<InlinedTable>()?;
    let is_same = |entry: &&InlinedTable| {
        entry.table_name == table_name
            || (entry.table_id, entry.schema_version) == (table_id.0, schema_version)
    };
    let entry = entries.iter().find(is_same).cloned().unwrap_or_default();
    let correct = |entry: &mut InlinedTable| {
        entry.table_id = table_id.0;
        entry.schema_version = schema_version;
        entry.table_name = table_name.clone();
    };
    lake.update(&entry, correct).map(drop)
}

/// A commit without a change list can add rows unseen, so the rows themselves are asked.
pub fn require_idle(lake: &mut Lake, table_id: TableId, since: SnapshotId) -> Planned {
    let files = lake.of_table::<DataFile>(table_id)?;
    let inlined = lake.of_table::<InlinedRow>(table_id)?;
    let mut lifetimes = files
        .iter()
        .map(Dated::lifetime)
        .chain(inlined.iter().map(Dated::lifetime));
    if lifetimes.any(|lifetime| lifetime.begin > since) {
        return manual(format!(
            "Table {table_id} has gained rows since snapshot {since}."
        ));
    }
    Ok(())
}

pub fn end(lake: &mut Lake, row: &RowId, batch: &mut Batch) -> Planned {
    let now = lake.backend.new_snapshot()?;
    place::end_at(lake, row, now)?;
    match *row {
        RowId::Column { table, .. } if lake.table(table).is_ok_and(|table| table.is_open()) => {
            let columns = lake.of_table::<Column>(table)?;
            if !columns.iter().any(Dated::is_open) {
                return manual("It would leave the table without a column.");
            }
            statistics::note_new_columns(lake, table)
        }
        RowId::DataFile { table, file } => {
            let deletes = lake.of_file::<DeleteFile>(table, file.0)?;
            lake.end_now(&deletes)?;
            let ended = lake.data_file(table, file.0)?;
            fold_inlined_deletes(lake, &ended)?;
            batch.recount_later(table);
            Ok(())
        }
        _ => Ok(()),
    }
}

/// A back-dated merge holds all the history of its inputs, so DuckLake removes their rows.
pub fn drop_merged_input(
    lake: &mut Lake,
    table: TableId,
    file: FileId,
    output: FileId,
    batch: &mut Batch,
) -> Planned {
    if lake.data_file(table, output.0)?.partial_max.0.is_none() {
        return end(lake, &RowId::DataFile { table, file }, batch);
    }
    let input = lake.data_file(table, file.0)?;
    lake.discard(table, &input)?;
    let rows = lake.of_file::<FileStats>(table, file.0)?;
    lake.remove_all(&rows)?;
    let rows = lake.of_file::<VariantStats>(table, file.0)?;
    lake.remove_all(&rows)?;
    let rows = lake.of_file::<PartitionValue>(table, file.0)?;
    lake.remove_all(&rows)?;
    batch.recount_later(table);
    Ok(())
}
