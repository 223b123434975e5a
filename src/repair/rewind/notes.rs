//! What a restore or a revert leaves in its snapshot's `commit_extra_info`, so that no row is brought back twice.

use crate::lake::{REPAIR_AUTHOR, RepairNote, SnapshotId, TableId};
use crate::repair::draft::Planned;
use crate::repair::rows::{Changes, Lake};

pub fn of_revert(commit: SnapshotId) -> String {
    format!("revert:{commit}")
}

/// `new_name` is that of a copy.
pub fn of_restore(table_id: TableId, snapshot: SnapshotId, new_name: Option<&str>) -> String {
    let copy = new_name.map(|name| format!(":{name}"));
    format!("restore:{table_id}:{snapshot}{}", copy.unwrap_or_default())
}

/// The table and the snapshot of a restore that made no copy.
pub fn restored(note: &str) -> Option<(TableId, SnapshotId)> {
    let (table_id, snapshot) = note.strip_prefix("restore:")?.split_once(':')?;
    Some((
        TableId(table_id.parse().ok()?),
        SnapshotId(snapshot.parse().ok()?),
    ))
}

/// Each with the snapshot that left it.
pub fn all(lake: &mut Lake) -> Planned<Vec<(SnapshotId, String)>> {
    let mut notes = Vec::new();
    for row in lake.all::<Changes>()? {
        let info = row
            .commit_extra_info
            .filter(|_| row.author.as_deref() == Some(REPAIR_AUTHOR));
        if let Some(note) = info.and_then(|info| serde_json::from_str::<RepairNote>(&info).ok()) {
            notes.extend(
                note.mends
                    .into_iter()
                    .map(|own| (SnapshotId(row.snapshot_id), own)),
            );
        }
    }
    Ok(notes)
}
