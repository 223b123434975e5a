//! Rows that outlive what they belong to. Either they end with it, or its end is taken back.

use super::change_list;
use super::place::Place;
use crate::lake::{Coverage, RowId, SnapshotId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

/// Runs `$work` on the rows of each kind that ends with its table.
macro_rules! for_contents {
    ($lake:ident, $table_id:ident, |$rows:ident| $work:expr) => {
        for_contents!(@each $rows, $work,
            $lake.of_table::<Column>($table_id)?,
            $lake.of_table::<DataFile>($table_id)?,
            $lake.of_table::<DeleteFile>($table_id)?,
            $lake.of_table::<Partitioning>($table_id)?,
            $lake.of_table::<SortOrder>($table_id)?,
            $lake.of_table::<ColumnTag>($table_id)?,
            $lake.with_id::<Tag>("object_id", $table_id.0)?)
    };
    (@each $rows:ident, $work:expr, $($read:expr),*) => {$({
        let $rows = $read;
        $work;
    })*};
}

/// Ends what DuckLake's own DROP TABLE ends.
pub fn end_table(lake: &mut Lake, table_id: TableId) -> Planned {
    let versions = lake.of_table::<Table>(table_id)?;
    lake.end_now(&versions)?;
    for_contents!(lake, table_id, |rows| lake.end_now(&rows)?);
    Ok(())
}

pub fn end_with_table(lake: &mut Lake, table_id: TableId) -> Planned {
    let versions = lake.of_table::<Table>(table_id)?;
    let lifetime: Coverage = versions.iter().map(Dated::lifetime).collect();
    let Some(end) = lifetime.end().filter(|&end| end != SnapshotId::NEVER) else {
        return manual("The table has not ended, so its rows cannot end with it.");
    };
    let files = lake.of_table::<DataFile>(table_id)?;
    if files.iter().any(|file| file.lifetime().begin > end) {
        return manual(
            "Rows were added to the table after it ended, and ending them would lose them. Bring the table back with rocklake_restore, or remove those files' rows by hand.",
        );
    }
    for_contents!(lake, table_id, |rows| {
        for row in rows.iter().filter(|row| row.lifetime().end > end) {
            lake.update(row, |row| row.end_snapshot = Some(end.0))?;
            if row.lifetime().begin >= end && !is_file(row) {
                lake.remove(row)?;
            }
        }
    });
    Ok(())
}

/// A file's row stays even if it was never visible, so that the clean-up finds the file.
fn is_file<R: Typed>(_: &R) -> bool {
    R::TABLE == DataFile::TABLE
}

/// The row lasts until its next version begins.
pub fn reopen(lake: &mut Lake, row: &RowId) -> Planned {
    let place = Place::of(row)?;
    let begins: Vec<_> = place
        .versions(lake)?
        .iter()
        .map(|version| version.begin)
        .collect();
    for version in place.rows(lake)? {
        let next = begins
            .iter()
            .copied()
            .filter(|&begin| begin > version.begin)
            .min();
        version.set_end(lake, next)?;
        match (row, version.end.map(SnapshotId)) {
            (RowId::Table { table, .. }, Some(end)) => reopen_contents(lake, *table, end)?,
            (RowId::Schema(id), Some(end)) => {
                change_list::correct(lake, end, &format!("dropped_schema:{id}"), None)?
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn reopen_contents(lake: &mut Lake, table_id: TableId, ended_at: SnapshotId) -> Planned {
    let changes = lake.changes()?.of_table(table_id);
    if changes.iter().any(|change| change.snapshot == ended_at) {
        return manual(
            "The commit that ended them also changed the table, so some of what ended may have been meant to.",
        );
    }
    for_contents!(lake, table_id, |rows| {
        for row in rows.iter().filter(|row| row.lifetime().end == ended_at) {
            lake.update(row, |row| row.end_snapshot = None)?;
        }
    });
    Ok(())
}
