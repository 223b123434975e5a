//! Takes one table's columns, settings and rows to a goal.

use super::files::{self, Destination};
use super::goal::Goal;
use crate::checks::Remedy;
use crate::lake::{RowId, SchemaId, TableId};
use crate::repair::draft::Planned;
use crate::repair::remedies::{end_table, remedy, statistics};
use crate::repair::rows::*;

/// Ends the rows that are not wanted, and begins copies of those that are. Returns whether there were any.
pub fn rows<R: Dated>(lake: &mut Lake, rows: Vec<R>, goal: Goal) -> Planned<bool> {
    let (mut unwanted, mut missing) = (Vec::new(), Vec::new());
    for row in rows {
        match (goal.wants(row.lifetime())?, row.is_open()) {
            (false, true) => unwanted.push(row),
            (true, false) => missing.push(row),
            _ => {}
        }
    }
    let has_changed = !unwanted.is_empty() || !missing.is_empty();
    lake.end_now(&unwanted)?;
    for row in missing {
        lake.begin_now(row)?;
    }
    Ok(has_changed)
}

pub fn rewind(lake: &mut Lake, table_id: TableId, goal: Goal) -> Planned {
    let columns = lake.of_table::<Column>(table_id)?;
    let has_other_columns = rows(lake, columns, goal)?;
    let partitionings = lake.of_table::<Partitioning>(table_id)?;
    let has_other_partitioning = rows(lake, partitionings, goal)?;
    let sort_orders = lake.of_table::<SortOrder>(table_id)?;
    rows(lake, sort_orders, goal)?;
    let tags = lake.with_id::<Tag>("object_id", table_id.0)?;
    rows(lake, tags, goal)?;
    let tags = lake.of_table::<ColumnTag>(table_id)?;
    rows(lake, tags, goal)?;

    let has_other_files = files::rewind(lake, table_id, goal, &Destination::same(table_id))?;
    let has_other_inlined_rows = inlined_rows(lake, table_id, goal)?;
    // Either kind of new schema version also keeps a merge from joining the copies with files of the past.
    if has_other_columns || has_other_partitioning {
        statistics::note_new_columns(lake, table_id)?;
    } else if has_other_files && lake.backend.is_plain() {
        lake.backend.note_new_columns(table_id)?;
    }
    if has_other_columns || has_other_files || has_other_inlined_rows {
        statistics::rebuild(lake, table_id)?;
    }
    Ok(())
}

fn inlined_rows(lake: &mut Lake, table_id: TableId, goal: Goal) -> Planned<bool> {
    let mut all = lake.of_table::<InlinedRow>(table_id)?;
    if !lake.backend.is_plain() {
        // RockLake keeps one version of each row id, so a copy needs another.
        let mut missing = Vec::new();
        for row in &mut all {
            if goal.wants(row.lifetime())? && !row.is_open() {
                missing.push(row);
            }
        }
        if !missing.is_empty() {
            let first = lake.take_row_ids(table_id, missing.len() as u64)?;
            missing
                .into_iter()
                .zip(first..)
                .for_each(|(row, id)| row.row_id = id);
        }
    }
    rows(lake, all, goal)
}

/// A schema has one row for life, so its end is taken back in place. Under a new id it would be no use: expiry would
/// erase the old one, and DuckLake could then not load the earlier versions of the tables in it.
pub fn reopen_schema(lake: &mut Lake, schema: &Schema) -> Planned {
    remedy(
        lake,
        &Remedy::Reopen(RowId::Schema(SchemaId(schema.schema_id))),
    )
}

/// As each kind of catalog's own DROP TABLE does it.
pub fn drop(lake: &mut Lake, table_id: TableId) -> Planned {
    if !lake.backend.is_plain() {
        let inlined = lake.of_table::<InlinedRow>(table_id)?;
        lake.end_now(&inlined)?;
    }
    end_table(lake, table_id)
}
