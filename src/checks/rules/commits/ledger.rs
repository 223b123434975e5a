//! How many rows a table's commits inserted beyond those that were stored, by the row ids that they used up.
//!
//! A client raises the table's next row id by all that it inserts, whichever of its files are then registered.
//! RockLake numbers the file that it keeps from there on. So the gap before a file's row ids counts what was lost.

use std::collections::HashSet;

use crate::checks::engine::{Model, TableRows};
use crate::files::{Listing, Lookup};
use crate::lake::{DataFile, Lifetime, SnapshotId, Verb, paths};

/// The commits after one registered file, up to and including that of the next.
pub struct Stretch {
    pub last: SnapshotId,
    /// `None` if the row ids do not show it.
    missing: Option<u64>,
    /// Inlined rows with ids in the gap, which may or may not have raised the next row id.
    inlined: u64,
    /// Only RockLake's own file inserts used its row ids, so any other count is ruled out.
    is_exact: bool,
}

impl Stretch {
    pub fn confirms(&self, rows: u64) -> bool {
        self.missing.is_some_and(|missing| {
            missing == rows || missing.checked_sub(self.inlined) == Some(rows)
        })
    }

    pub fn exactly_missing(&self) -> Option<u64> {
        self.missing.filter(|_| self.is_exact)
    }
}

/// In snapshot order. The last is open.
pub fn stretches(table: &TableRows, listing: &Listing) -> Vec<Stretch> {
    let model = table.model;
    let mut inlined_ids: Vec<_> = table.inlined.iter().map(|row| row.row_id).collect();
    inlined_ids.sort_unstable();
    inlined_ids.dedup();
    let ids_below = |id: u64| inlined_ids.partition_point(|&own| own < id) as u64;
    let is_exact = !model.history.is_from_ducklake
        && !table
            .changes()
            .iter()
            .any(|change| change.verb == Verb::InlinedInsert);

    let mut stretches = Vec::new();
    let mut next_id = 0;
    let mut close = |last: SnapshotId, gap_start: u64, gap_end: u64, own_rows: u64| {
        stretches.push(Stretch {
            last,
            // A writer that skips no ids keeps no such count.
            missing: (gap_end - gap_start)
                .checked_sub(own_rows)
                .filter(|_| gap_end > gap_start),
            inlined: ids_below(gap_end) - ids_below(gap_start),
            is_exact,
        });
    };
    for file in table.files.iter() {
        // A file that came back after a rename has its old ids.
        if let Some(ids) = file.row_ids().filter(|ids| ids.start >= next_id) {
            let begin = file.lifetime.begin;
            let is_counted_twice =
                !model.history.has_only_ducklake_commits && table.did(begin, Verb::Insert);
            let own_rows = if is_counted_twice {
                file.record_count
            } else {
                0
            };
            close(begin, next_id, ids.start, own_rows);
            next_id = ids.end;
        }
    }
    let stated = model
        .table_stats(table.id)
        .and_then(|totals| totals.next_row_id);
    close(
        Lifetime::since(model.latest()).end,
        next_id,
        stated.unwrap_or(0).max(next_id),
        0,
    );
    stretches.sort_by_key(|stretch| stretch.last);
    subtract_recovered(&mut stretches, table, listing);
    stretches
}

/// The position of the commit's stretch.
pub fn position_of(stretches: &[Stretch], snapshot: SnapshotId) -> usize {
    stretches.partition_point(|stretch| stretch.last < snapshot)
}

/// The files that repairs have registered since are no longer missing.
fn subtract_recovered(stretches: &mut [Stretch], table: &TableRows, listing: &Listing) {
    let mut seen = HashSet::new();
    for file in table
        .files
        .iter()
        .filter(|file| seen.insert(&file.path.text))
    {
        if is_recovered(file, table.model)
            && let Lookup::Listed(object) = listing.find(&table.path_of(file))
        {
            let ended_before = |stretch: &Stretch| {
                let time = table.model.time_of(stretch.last);
                time.is_some_and(|time| time < object.created())
            };
            if let Some(stretch) = stretches.get_mut(stretches.partition_point(ended_before)) {
                stretch.missing = stretch
                    .missing
                    .and_then(|rows| rows.checked_sub(file.record_count));
            }
        }
    }
}

fn is_recovered(file: &DataFile, model: &Model) -> bool {
    model.is_by_repair(file.lifetime.begin) && !paths::is_rewritten(&file.path.text)
}
