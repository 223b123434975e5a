//! Finds where the rows that a lost DELETE or UPDATE removed are today.
//!
//! A delete file names positions in a data file. A repair or a merge may since have copied those rows to another
//! file, and there they are found by their row ids.

use std::collections::BTreeMap;
use std::ops::Range;

use roaring::RoaringTreemap;

use super::context::Context;
use crate::catalog::Fields;
use crate::catalog::entities::{DataFile, SNAPSHOT, Snapshot};
use crate::lake::{FileId, REPAIR_AUTHOR, SnapshotId, TableId};
use crate::repair::draft::{Draft, Planned, manual};

pub const COPY_INSTEAD: &str = "Copy the table's right rows to a new table.";

/// The positions to leave out of each live data file of one table.
pub type Removals = BTreeMap<FileId, RoaringTreemap>;

/// A file's row ids in the order of its rows.
pub struct RowIds(Vec<Range<u64>>);

impl RowIds {
    pub fn of(file: &DataFile, context: &Context) -> Planned<Self> {
        match (context.open(file)?.row_ids()?, file.row_id_start) {
            (Some(runs), _) => Ok(Self(runs)),
            (None, Some(start)) => Ok(Self(Vec::from_iter(std::iter::once(
                start..start.saturating_add(file.record_count),
            )))),
            (None, None) => manual(format!(
                "Data file {} has no row ids, so its rows cannot be followed. {COPY_INSTEAD}",
                file.data_file_id
            )),
        }
    }

    /// Each position with its id.
    pub fn each(&self) -> impl Iterator<Item = (u64, u64)> {
        (0..).zip(self.0.iter().cloned().flatten())
    }

    pub fn at(&self, positions: &RoaringTreemap) -> RoaringTreemap {
        let wanted = self
            .each()
            .filter(|(position, _)| positions.contains(*position));
        wanted.map(|(_, id)| id).collect()
    }

    pub fn positions_of(&self, ids: &RoaringTreemap) -> RoaringTreemap {
        let wanted = self.each().filter(|(_, id)| ids.contains(*id));
        wanted.map(|(position, _)| position).collect()
    }
}

/// The removals of one commit.
pub struct Remover<'a> {
    pub context: &'a Context,
    pub table_id: TableId,
    /// Of the commits before it in this plan.
    earlier: &'a Removals,
    pub found: Removals,
}

impl<'a> Remover<'a> {
    pub fn new(table_id: TableId, earlier: &'a Removals, context: &'a Context) -> Self {
        Self {
            context,
            table_id,
            earlier,
            found: Removals::new(),
        }
    }

    pub fn successor_of(&self, draft: &mut Draft, file: &DataFile) -> Planned<Option<DataFile>> {
        Ok(draft.files_of(self.table_id)?.successor_of(file).cloned())
    }

    /// Removes rows of `file` as the commit at `snapshot` saw it. Returns the positions of those that were gone already.
    pub fn remove(
        &mut self,
        draft: &mut Draft,
        file: &DataFile,
        positions: &RoaringTreemap,
        snapshot: SnapshotId,
    ) -> Planned<RoaringTreemap> {
        if positions
            .max()
            .is_some_and(|last| last >= file.record_count)
        {
            return manual("Its positions lie outside the data file.");
        }
        self.remove_from_merges(draft, file, positions, snapshot)?;
        let Some(live) = self.successor_of(draft, file)? else {
            self.require_ended_by_repair(draft, file)?;
            return Ok(positions.clone());
        };
        let earlier = self
            .earlier
            .get(&FileId(live.data_file_id))
            .cloned()
            .unwrap_or_default();
        if live.path == file.path {
            self.add(&live, positions.clone());
            return Ok(positions & earlier);
        }
        let (old_ids, live_ids) = (
            RowIds::of(file, self.context)?,
            RowIds::of(&live, self.context)?,
        );
        let wanted = old_ids.at(positions);
        let found = only_positions_of(&live_ids, &wanted, &live)?;
        let were_there = live_ids.at(&(&found - earlier));
        self.add(&live, found);
        Ok(old_ids.positions_of(&(wanted - were_there)))
    }

    pub fn add(&mut self, live: &DataFile, positions: RoaringTreemap) {
        if !positions.is_empty() {
            *self.found.entry(FileId(live.data_file_id)).or_default() |= positions;
        }
    }

    /// The client that merged did not know that these rows were deleted.
    fn remove_from_merges(
        &mut self,
        draft: &mut Draft,
        file: &DataFile,
        positions: &RoaringTreemap,
        snapshot: SnapshotId,
    ) -> Planned {
        let merges = self.context.merges_of(self.table_id);
        for merge in merges.filter(|&merge| merge > snapshot) {
            let outputs = draft.files_of(self.table_id)?.begun_at(merge);
            for output in Vec::from_iter(outputs.cloned()) {
                let Some(live) = self.successor_of(draft, &output)? else {
                    continue;
                };
                let has_row_ids = self
                    .context
                    .open(&output)?
                    .footer
                    .row_id_position()
                    .is_some();
                if !has_row_ids || self.was_updated_between(file.lifetime().begin, merge) {
                    return manual(format!(
                        "Snapshot {merge} has merged the table's files since, and its output does not show which rows were meant. {COPY_INSTEAD}"
                    ));
                }
                let wanted = RowIds::of(file, self.context)?.at(positions);
                let found = only_positions_of(&RowIds::of(&live, self.context)?, &wanted, &live)?;
                self.add(&live, found);
            }
        }
        Ok(())
    }

    /// Two versions of a row have one id.
    fn was_updated_between(&self, first: SnapshotId, last: SnapshotId) -> bool {
        let changes = self.context.changes.of_table(self.table_id);
        let mut commits = changes.chunk_by(|a, b| a.snapshot == b.snapshot);
        commits.any(|commit| {
            (first..last).contains(&commit[0].snapshot)
                && commit.iter().any(|change| change.verb.is_insert())
                && commit.iter().any(|change| change.verb.is_delete())
        })
    }

    /// A file that RockLake ended by mistake will come back with all its rows.
    pub fn require_ended_by_repair(&self, draft: &mut Draft, file: &DataFile) -> Planned {
        let rows = draft.files_of(self.table_id)?.in_lineage_of(&file.path);
        let end = rows
            .filter_map(|other| other.end_snapshot)
            .max()
            .unwrap_or_default();
        let ending = draft.row::<Snapshot>(&SNAPSHOT.key(&[end]))?;
        if end == self.context.snapshot.id.0
            || ending.is_some_and(|row| row.author() == REPAIR_AUTHOR)
        {
            return Ok(());
        }
        manual(format!(
            "Data file {}, which it deletes from, is not live in the table. Mend the table's other faults first.",
            file.data_file_id
        ))
    }
}

fn only_positions_of(
    ids: &RowIds,
    wanted: &RoaringTreemap,
    file: &DataFile,
) -> Planned<RoaringTreemap> {
    let positions = ids.positions_of(wanted);
    if positions.len() > ids.at(&positions).len() {
        return manual(format!(
            "Data file {} holds several versions of a row that it removed. {COPY_INSTEAD}",
            file.data_file_id
        ));
    }
    Ok(positions)
}
