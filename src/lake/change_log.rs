//! What every commit meant to do, indexed for comparison with the rows that begin and end there.

use std::ops::Deref;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::change_list::{Change, ObjectKind, Verb, parse_changes};
use super::ids::{ObjectId, SnapshotId, TableId};
use super::sorted::with_key;

/// The author of the snapshots that a repair writes.
pub const REPAIR_AUTHOR: &str = "rocklake_doctor";

/// The `commit_extra_info` of a repair's snapshot. A lost commit leaves no row to correct, so only this shows its end.
#[derive(Serialize, Deserialize)]
pub struct RepairNote {
    /// Fingerprints.
    pub mends: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableChange {
    pub table_id: TableId,
    pub snapshot: SnapshotId,
    pub verb: Verb,
}

pub struct Creation {
    pub snapshot: SnapshotId,
    pub kind: ObjectKind,
    /// Empty for a schema.
    pub schema: String,
    pub name: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectDrop {
    pub kind: ObjectKind,
    pub id: ObjectId,
    pub snapshot: SnapshotId,
}

/// All of the change lists but what they did to tables, which is by far the most.
#[derive(Default)]
pub struct CommitLog {
    recorded: Vec<SnapshotId>,
    exhaustive: Vec<SnapshotId>,
    creations: Vec<Creation>,
    drops: Vec<ObjectDrop>,
    mended: FxHashMap<String, SnapshotId>,
}

impl CommitLog {
    /// Takes one row of `ducklake_snapshot_changes`, in any order.
    pub fn add(
        &mut self,
        snapshot: SnapshotId,
        list: &str,
        author: &str,
        extra_info: &str,
        mut on_table_change: impl FnMut(TableChange),
    ) {
        let mut is_exhaustive = !list.is_empty();
        for change in parse_changes(list) {
            match change {
                Change::Created { kind, schema, name } => self.creations.push(Creation {
                    snapshot,
                    kind,
                    schema,
                    name,
                }),
                Change::Dropped { kind, id } => self.drops.push(ObjectDrop { kind, id, snapshot }),
                Change::OfTable { table_id, verb } => on_table_change(TableChange {
                    table_id,
                    snapshot,
                    verb,
                }),
                Change::AlteredView => {}
                Change::Unknown => is_exhaustive = false,
            }
        }
        self.recorded.push(snapshot);
        if is_exhaustive {
            self.exhaustive.push(snapshot);
        }
        if author == REPAIR_AUTHOR
            && let Ok(note) = serde_json::from_str::<RepairNote>(extra_info)
        {
            for fingerprint in note.mends {
                self.mended.insert(fingerprint, snapshot);
            }
        }
    }

    /// Must be called after the last [`CommitLog::add`], before any lookup.
    pub fn sort(&mut self) {
        self.recorded.sort_unstable();
        self.recorded.dedup();
        self.exhaustive.sort_unstable();
        self.creations.sort_by_key(|creation| creation.snapshot);
        self.drops.sort_unstable();
    }

    /// The snapshots that have a row of changes.
    pub fn recorded(&self) -> &[SnapshotId] {
        &self.recorded
    }

    pub fn is_recorded(&self, snapshot: SnapshotId) -> bool {
        self.recorded.binary_search(&snapshot).is_ok()
    }

    /// Whether the list is not empty and wholly understood. Only then does it prove that something was not meant.
    pub fn is_exhaustive(&self, snapshot: SnapshotId) -> bool {
        self.exhaustive.binary_search(&snapshot).is_ok()
    }

    /// In snapshot order.
    pub fn creations(&self) -> &[Creation] {
        &self.creations
    }

    pub fn creations_at(&self, snapshot: SnapshotId) -> &[Creation] {
        with_key(&self.creations, snapshot, |creation| creation.snapshot)
    }

    pub fn drops(&self) -> &[ObjectDrop] {
        &self.drops
    }

    /// In snapshot order.
    pub fn drops_of(&self, kind: ObjectKind, id: ObjectId) -> &[ObjectDrop] {
        with_key(&self.drops, (kind, id), |drop| (drop.kind, drop.id))
    }

    /// The snapshot at which a repair ended the fault with this fingerprint.
    pub fn mended_at(&self, fingerprint: &str) -> Option<SnapshotId> {
        self.mended.get(fingerprint).copied()
    }

    /// Whether a restore, a revert or a repair of a lost commit appended it.
    pub fn is_of_repair(&self, snapshot: SnapshotId) -> bool {
        self.mended.values().any(|own| *own == snapshot)
    }

    pub fn has_repairs(&self) -> bool {
        !self.mended.is_empty()
    }
}

/// All of the change lists, in memory.
#[derive(Default)]
pub struct ChangeLog {
    commits: CommitLog,
    by_table: Vec<TableChange>,
}

impl Deref for ChangeLog {
    type Target = CommitLog;

    fn deref(&self) -> &CommitLog {
        &self.commits
    }
}

impl ChangeLog {
    /// Takes one row of `ducklake_snapshot_changes`, in any order.
    pub fn add(&mut self, snapshot: SnapshotId, list: &str, author: &str, extra_info: &str) {
        self.commits
            .add(snapshot, list, author, extra_info, |change| {
                self.by_table.push(change)
            });
    }

    /// Must be called after the last [`ChangeLog::add`], before any lookup.
    pub fn sort(&mut self) {
        self.commits.sort();
        self.by_table.sort_unstable();
        self.by_table.dedup();
    }

    /// By table, then by snapshot.
    pub fn table_changes(&self) -> &[TableChange] {
        &self.by_table
    }

    pub fn did(&self, table_id: TableId, snapshot: SnapshotId, verb: Verb) -> bool {
        self.by_table
            .binary_search(&TableChange {
                table_id,
                snapshot,
                verb,
            })
            .is_ok()
    }

    /// In snapshot order.
    pub fn of_table(&self, table_id: TableId) -> &[TableChange] {
        with_key(&self.by_table, table_id, |change| change.table_id)
    }

    /// The last snapshot that did something of this kind to the table.
    pub fn last_of_table(
        &self,
        table_id: TableId,
        is_wanted: impl Fn(Verb) -> bool,
    ) -> Option<SnapshotId> {
        let last = self
            .of_table(table_id)
            .iter()
            .rfind(|change| is_wanted(change.verb));
        last.map(|change| change.snapshot)
    }
}
