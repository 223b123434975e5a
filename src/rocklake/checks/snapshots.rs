//! RockLake's snapshots have no gaps, except where a checkpoint was restored.

use serde_json::json;

use super::stage::{OwnRule, OwnStage, Stored};
use crate::checks::engine::*;
use crate::lake::{DataFile, LARGEST_ID, Lifetime, RowId, SnapshotId};
use crate::rocklake::defects::PARTIAL_RESTORE;
use crate::rocklake::history::Restore;
use crate::text::counted;

pub static RULES: &[OwnRule] = &[
    Rule(
        &LATEST_SNAPSHOT_MISSING,
        OwnStage::Definitions(latest_snapshot_has_a_row),
    ),
    Rule(
        &SNAPSHOT_GAP,
        OwnStage::Definitions(snapshots_are_consecutive),
    ),
    Rule(
        &RESTORE_INCOMPLETE,
        OwnStage::Table(restores_rolled_files_back),
    ),
];

const SNAPSHOTS: Check = Check::in_category(Category::Snapshots);

static LATEST_SNAPSHOT_MISSING: Check = Check {
    id: "latest_snapshot_missing",
    rule: "The latest snapshot has a row, unless the catalog is new.",
    impact: "DuckDB takes the lake for new: it shows no tables, and its ATTACH adds a second schema main.",
    example: "`next_snapshot_id` is 18, and the last snapshot row is 16.",
    advice: "The snapshot counter is damaged. Restore the catalog from a backup.",
    repair: Some((Group::Snapshots, "write_snapshot")),
    reach: Reach::Lake,
    ..SNAPSHOTS
};

fn latest_snapshot_has_a_row(model: &Model, stored: &Stored, report: &mut Report) -> usize {
    let latest = model.latest();
    if latest == SnapshotId::FIRST || model.has_snapshot_row(latest) {
        return 1;
    }
    let message = format!(
        "The lake looks empty to DuckDB: the latest snapshot should be {latest}, and the catalog does not have it."
    );
    let mut finding = LATEST_SNAPSHOT_MISSING
        .found(message)
        .at_row(RowId::Snapshot(latest))
        .during(Lifetime::since(latest));
    if stored.timeline.is_restore(latest) {
        finding = finding.caused_by(PARTIAL_RESTORE);
    }
    if latest.0 < LARGEST_ID {
        finding = finding.fixed_by([Edit::FillSnapshot], json!({"snapshot_id": latest}));
    }
    report.add(finding);
    1
}

static SNAPSHOT_GAP: Check = Check {
    id: "snapshot_gap",
    priority: Priority::P1,
    rule: "Every snapshot from the retention floor to the latest has a row.",
    impact: "Time travel to these snapshots fails.",
    example: "There are rows of snapshots 8 and 11, and none of 9 and 10.",
    advice: "A snapshot's row cannot be rebuilt. The finding clears once `rocklake gc` passes it.",
    ..SNAPSHOTS
};

fn snapshots_are_consecutive(model: &Model, stored: &Stored, report: &mut Report) -> usize {
    let before_latest = Lifetime::between(SnapshotId::FIRST, model.latest());
    for gap in stored
        .timeline
        .gaps
        .iter()
        .filter_map(|gap| gap.intersect(before_latest))
    {
        let message = format!("Time travel fails {gap}: no snapshot is stored there.");
        let mut finding = SNAPSHOT_GAP
            .found(message)
            .at_row(RowId::Snapshot(gap.end.previous()))
            .during(gap);
        if stored.timeline.is_restore(gap.begin) {
            finding = finding.caused_by(PARTIAL_RESTORE);
        }
        report.add(finding);
    }
    model.rows.snapshots.len()
}

static RESTORE_INCOMPLETE: Check = Check {
    id: "restore_incomplete",
    rule: "After a checkpoint restore, a table has the files that it had at the checkpoint.",
    impact: "The table still shows the inserts and deletes that the restore was meant to undo.",
    example: "A checkpoint from before an insert was restored, and the inserted file is still live.",
    advice: "Decide whether you want those changes. rocklake_files() lists the files by snapshot; undo their rows through the client, or restore a copy of the catalog.",
    reads: &[Input::DataFiles],
    ..SNAPSHOTS
};

fn restores_rolled_files_back(table: &TableRows, stored: &Stored, report: &mut Report) -> usize {
    let model = table.model;
    for &Restore { at, checkpoint } in &stored.timeline.restores {
        let kept = lifetimes_by_data_file(table, |lifetime| {
            lifetime.contains(at) != lifetime.contains(checkpoint)
        });
        if kept.is_empty() || !model.table_lifetime(table.id).contains(at) {
            continue;
        }
        let (_, first) = kept[0];
        // A row that should be gone stops mattering when it ends. One that should be back never does.
        let matters_until = |lifetime: Lifetime| {
            if lifetime.contains(at) {
                lifetime.end
            } else {
                SnapshotId::NEVER
            }
        };
        let until = kept
            .iter()
            .map(|(lifetime, _)| matters_until(*lifetime))
            .fold(at, SnapshotId::max);
        let span = Lifetime::between(at, until.min(model.rest_of_table(table.id, at).end));
        let message = format!(
            "Snapshot {at} restored the RockLake checkpoint at snapshot {checkpoint}, but {} kept {} of its files, starting with data file {}.",
            table.label(),
            counted(kept.len(), "later change"),
            first.id
        );
        let finding = RESTORE_INCOMPLETE
            .found(message)
            .at(first)
            .with_path(&table.path_of(first))
            .instance(at.0);
        report.add(
            finding
                .during(span)
                .times(kept.len())
                .caused_by(PARTIAL_RESTORE),
        );
    }
    table.files.len()
}

/// The lifetimes of the data files and then of the delete files, each with the data file that it is about.
fn lifetimes_by_data_file<'a>(
    table: &'a TableRows,
    is_wanted: impl Fn(Lifetime) -> bool,
) -> Vec<(Lifetime, &'a DataFile)> {
    let files = table.files.select(|file| is_wanted(file.lifetime));
    let mut lifetimes: Vec<_> = files
        .into_iter()
        .map(|file| (file.lifetime, file))
        .collect();
    for deletes in table.delete_files().filter(|file| is_wanted(file.lifetime)) {
        lifetimes.extend(
            table
                .file(deletes.data_file_id)
                .map(|file| (deletes.lifetime, file)),
        );
    }
    lifetimes
}
