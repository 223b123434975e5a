//! The marks that commits have left in one table's rows.

use rustc_hash::FxHashSet;

use crate::checks::engine::TableRows;
use crate::lake::{DeleteFile, Lifetime, SnapshotId, TableChange, Verb};

/// The snapshots at which inlined rows begin.
pub fn inlined_begins(table: &TableRows) -> FxHashSet<SnapshotId> {
    table.inlined.iter().map(|row| row.lifetime.begin).collect()
}

/// The snapshots at which a data file ends or a delete file begins.
pub fn file_deletes(table: &TableRows) -> FxHashSet<SnapshotId> {
    let ends = table.summary.lifetimes().filter_map(Lifetime::ended_at);
    ends.chain(table.delete_files().map(|file| file.lifetime.begin))
        .collect()
}

/// The snapshots at which an inlined row ends or an inlined delete begins.
pub fn inlined_deletes(table: &TableRows) -> FxHashSet<SnapshotId> {
    let ends = table
        .inlined
        .iter()
        .filter_map(|row| row.lifetime.ended_at());
    ends.chain(table.inlined_deletes.iter().map(|row| row.begin))
        .collect()
}

/// A delete whose positions carry the snapshot of an earlier commit.
pub struct BackdatedDelete<'a> {
    pub file: &'a DeleteFile,
    pub stamped_at: SnapshotId,
    pub committed_at: SnapshotId,
}

/// The delete files whose newest snapshot provably deleted nothing from their table.
pub fn backdated_deletes<'a>(table: &TableRows<'a>) -> Vec<BackdatedDelete<'a>> {
    let mut backdated = Vec::new();
    for file in table.delete_files() {
        let Some(stamped_at) = file.partial_max else {
            continue;
        };
        let could_delete = |verb: Verb| verb.is_delete() || verb.is_maintenance();
        if !table.model.changes().is_exhaustive(stamped_at)
            || table.verbs_at(stamped_at).any(could_delete)
        {
            continue;
        }
        let changes = table.changes();
        let later = &changes[changes.partition_point(|change| change.snapshot <= stamped_at)..];
        if let Some(delete) = later.iter().find(|change| change.verb == Verb::Delete) {
            backdated.push(BackdatedDelete {
                file,
                stamped_at,
                committed_at: delete.snapshot,
            });
        }
    }
    backdated
}

/// The table's commits whose marks no later maintenance can have moved. Only they can be proved lost.
pub fn provable_changes<'a>(table: &TableRows<'a>) -> &'a [TableChange] {
    let changes = table.changes();
    let until = rewritten_until(table);
    &changes[changes.partition_point(|change| change.snapshot <= until)..]
}

/// DuckLake folds the commits up to here into files that begin earlier.
fn rewritten_until(table: &TableRows) -> SnapshotId {
    let history = &table.model.history;
    let of_data = table.summary.newest_partial_max.into_iter();
    let of_deletes = table.delete_files().filter_map(|file| file.partial_max);
    // A snapshot that has expired may have been a merge or a flush.
    let mut until = of_data
        .chain(of_deletes)
        .chain(history.last_expired)
        .max()
        .unwrap_or(SnapshotId::FIRST);

    for change in table
        .changes()
        .iter()
        .filter(|change| change.verb.is_maintenance())
    {
        let is_by_ducklake = history.is_from_ducklake || history.came_by_export(change.snapshot);
        // RockLake dates a file at its commit, so one that it wrote shows there.
        let is_backdated = !table.summary.has_file_beginning_at(change.snapshot);
        if history.has_only_ducklake_commits || (is_by_ducklake && is_backdated) {
            until = until.max(change.snapshot);
        }
    }
    until
}
