//! One of a commit's several files or inlined rows is gone, and what is left shows where it was.

use std::collections::{BTreeMap, BTreeSet};

use crate::checks::engine::*;
use crate::lake::{FileId, Lifetime, RowId, SnapshotId, Verb};
use crate::text::counted;

pub static RULES: &[Rule] = &[
    Rule(&DATA_FILE_ROW_LOST, Stage::Table(described_files_have_rows)),
    Rule(
        &INLINED_ROWS_LOST,
        Stage::Table(inlined_row_ids_have_no_gaps),
    ),
];

static DATA_FILE_ROW_LOST: Check = Check {
    id: "data_file_row_lost",
    repair: Group::Erased.by_remedy(),
    rule: "In a lake that DuckLake wrote and never expired, each file that has statistics has a row or is scheduled for deletion.",
    impact: "The file's rows are missing from its table.",
    example: "A partitioned insert wrote four files, and the row of one was deleted by hand.",
    advice: "Do not sweep. The file is among the table's file_orphaned findings; add it again with ducklake_add_data_files. If it was removed on purpose, delete its statistics too.",
    reads: &[Input::DataFiles, Input::FileStatistics],
    ..Check::in_category(Category::Commits)
};

fn described_files_have_rows(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    let is_provable = model.history.has_only_ducklake_commits && !model.history.was_cleared();
    if table.summary.ownerless_bounds.is_empty() || !is_provable || !model.is_live(table.id) {
        return table.summary.bounds_read;
    }
    let scheduled: BTreeSet<_> = model
        .rows
        .scheduled_files
        .iter()
        .map(|file| file.file_id)
        .collect();
    let described: BTreeSet<FileId> = table
        .summary
        .ownerless_bounds
        .iter()
        .map(|(_, file)| *file)
        .collect();
    for &file in described
        .difference(&scheduled)
        .filter(|id| table.file(**id).is_none())
    {
        // The commit that took its id.
        let snapshots = &model.rows.snapshots;
        let before = snapshots.partition_point(|snapshot| snapshot.next_file_id <= Some(file.0));
        let Some(added_at) = snapshots.get(before).map(|snapshot| snapshot.id) else {
            continue;
        };
        let is_whole_insert =
            table.did(added_at, Verb::Insert) && !table.summary.has_file_beginning_at(added_at);
        let adds_files = table
            .verbs_at(added_at)
            .any(|verb| verb == Verb::Insert || verb.is_maintenance());
        if adds_files && !(is_whole_insert && report.is_on(&super::inserts::INSERT_LOST)) {
            let message = format!(
                "{} is missing the rows of data file {file}, which snapshot {added_at} added. The catalog has only the file's statistics left.",
                table.label()
            );
            let finding = DATA_FILE_ROW_LOST.found(message).at_row(RowId::DataFile {
                table: table.id,
                file,
            });
            let remedy = Remedy::RestoreFileRow(table.id, file);
            report.add(
                finding
                    .during(Lifetime::since(added_at))
                    .remedied_by(remedy),
            );
        }
    }
    table.summary.bounds_read
}

static INLINED_ROWS_LOST: Check = Check {
    id: "inlined_rows_lost",
    rule: "The rows that one commit inlined have consecutive row ids, unless a delete, a flush or cleared history explains the gap.",
    impact: "Rows that were committed are missing from the table.",
    example: "A commit inlined the rows 120 to 122, and only 120 and 122 are stored.",
    advice: "Their values are gone. Insert them again, or take them from a backup of the catalog.",
    reads: &[Input::InlinedRows],
    ..Check::in_category(Category::Commits)
};

fn inlined_row_ids_have_no_gaps(table: &TableRows, report: &mut Report) -> usize {
    let model = table.model;
    if table.inlined.is_empty() {
        return 0;
    }
    let mut by_commit = BTreeMap::<SnapshotId, BTreeSet<u64>>::new();
    for row in &table.inlined {
        by_commit
            .entry(row.lifetime.begin)
            .or_default()
            .insert(row.row_id);
    }
    let last_removal = table.last_change(|verb| matches!(verb, Verb::InlinedDelete | Verb::Flush));
    for (snapshot, ids) in by_commit {
        let only_inlined = table.verbs_at(snapshot).eq([Verb::InlinedInsert]);
        let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else {
            continue;
        };
        if !only_inlined
            || last_removal >= Some(snapshot)
            || !model.history.keeps_rows_begun_at(snapshot)
        {
            continue;
        }
        let missing = last - first - (ids.len() as u64 - 1);
        if missing > 0 {
            let message = format!(
                "Of the rows that snapshot {snapshot} inlined into {}, the catalog lacks {}.",
                table.label(),
                counted(missing, "row")
            );
            let finding = INLINED_ROWS_LOST
                .found(message)
                .at_row(RowId::Changes(snapshot))
                .in_table(table.id);
            report.add(
                finding
                    .affecting_rows(missing)
                    .during(model.rest_of_table(table.id, snapshot)),
            );
        }
    }
    table.inlined.len()
}
