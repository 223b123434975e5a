//! Keeps a commit's change list true to its rows, once a remedy has taken back or moved what it lists.

use crate::lake::SnapshotId;
use crate::repair::draft::Planned;
use crate::repair::rows::{Changes, Lake};

/// Entries are as in `dropped_schema:4`. `None` removes the wrong one.
pub fn correct(lake: &mut Lake, snapshot: SnapshotId, wrong: &str, right: Option<&str>) -> Planned {
    for changes in lake.with_id::<Changes>("snapshot_id", snapshot.0)? {
        let Some(list) = &changes.changes_made else {
            continue;
        };
        // RockLake appends a commit's extra information to its last entry, after another colon.
        let is_wrong = |entry: &str| {
            entry
                .strip_prefix(wrong)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
        };
        let entries = list
            .split(',')
            .filter_map(|entry| if is_wrong(entry) { right } else { Some(entry) });
        let corrected = Vec::from_iter(entries).join(",");
        lake.update(&changes, |row| row.changes_made = Some(corrected))?;
    }
    Ok(())
}
