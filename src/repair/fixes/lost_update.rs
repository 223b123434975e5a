//! The old versions of an UPDATE's rows. Its new rows have the same row ids, and so name those that no delete file does.

use roaring::RoaringTreemap;

use super::removal::{COPY_INSTEAD, Remover, RowIds};
use crate::catalog::Fields;
use crate::catalog::entities::DataFile;
use crate::catalog::system::InlinedInsert;
use crate::lake::{SnapshotId, Verb};
use crate::repair::draft::{Draft, Planned, manual};
use crate::text::counted;

/// Rows that the commit removed from one file.
pub struct Removed {
    pub file: DataFile,
    pub positions: RoaringTreemap,
    /// Those that an earlier commit had removed. The client saw them only because that commit was lost.
    pub stale: RoaringTreemap,
}

/// `written` are the commit's data files, and `removed` is what its delete files name.
pub fn remove_replaced(
    draft: &mut Draft,
    remover: &mut Remover,
    snapshot: SnapshotId,
    written: &[DataFile],
    mut removed: Vec<Removed>,
) -> Planned {
    let context = remover.context;
    let mut new_files = Vec::new();
    for file in written {
        if context.open(file)?.footer.row_id_position().is_some() {
            new_files.push((file, RowIds::of(file, context)?));
        }
    }
    let mut new_ids = RoaringTreemap::new();
    for (_, id) in new_files.iter().flat_map(|(_, ids)| ids.each()) {
        if !new_ids.insert(id) {
            return manual(format!(
                "The UPDATE saw two versions of a row, and wrote a new one for each. Storage does not say which is right. {COPY_INSTEAD}"
            ));
        }
    }

    let inlined = draft.of_table::<InlinedInsert>(remover.table_id)?;
    let mut unexplained = new_ids;
    for own in &removed {
        unexplained -= RowIds::of(&own.file, context)?.at(&own.positions);
    }
    for row in inlined.iter().filter(|row| row.lifetime().end == snapshot) {
        unexplained.remove(row.row_id);
    }
    let new_inlined = inlined_versions(remover, &inlined, snapshot)?;
    let search = Search {
        snapshot,
        unexplained,
        new_inlined: &new_inlined,
        inlined: &inlined,
    };
    search.run(draft, remover, &mut removed)?;

    // A new version of a row that had been deleted must go too.
    let mut stale_ids = RoaringTreemap::new();
    for own in removed.iter().filter(|own| !own.stale.is_empty()) {
        stale_ids |= RowIds::of(&own.file, context)?.at(&own.stale);
    }
    if !stale_ids.is_disjoint(&new_inlined) {
        return manual(format!(
            "The UPDATE inlined new versions of rows that an earlier lost commit had removed. {COPY_INSTEAD}"
        ));
    }
    for (file, ids) in &new_files {
        let positions = ids.positions_of(&stale_ids);
        if !positions.is_empty() {
            remover.remove(draft, file, &positions, snapshot)?;
        }
    }
    Ok(())
}

/// The ids of the rows that the commit inlined, if it also deleted without a delete file.
fn inlined_versions(
    remover: &Remover,
    inlined: &[InlinedInsert],
    snapshot: SnapshotId,
) -> Planned<RoaringTreemap> {
    let changes = &remover.context.changes;
    let is_update = |at| {
        changes.did(remover.table_id, at, Verb::InlinedInsert)
            && changes.did(remover.table_id, at, Verb::InlinedDelete)
    };
    if !is_update(snapshot) {
        return Ok(RoaringTreemap::new());
    }
    let is_new = |row: &&InlinedInsert| row.lifetime().begin == snapshot;
    let ids: RoaringTreemap = inlined
        .iter()
        .filter(is_new)
        .map(|row| row.row_id)
        .collect();
    // RockLake gives a row whose id is taken the next free one, which is that of another row in the file.
    let is_taken = |id: u64| {
        inlined
            .iter()
            .any(|row| row.row_id == id && !is_new(&row) && is_update(row.lifetime().begin))
    };
    let mut updates = changes
        .of_table(remover.table_id)
        .iter()
        .filter(|change| change.verb == Verb::InlinedDelete);
    let follows_update =
        updates.any(|change| change.snapshot < snapshot && is_update(change.snapshot));
    let may_have_moved = |id: u64| {
        id.checked_sub(1)
            .is_some_and(|before| is_taken(before) || ids.contains(before))
    };
    if follows_update && ids.iter().any(may_have_moved) {
        return manual(format!(
            "The UPDATE may have seen two versions of a row, and RockLake may then have given one the id of another row. {COPY_INSTEAD}"
        ));
    }
    Ok(ids)
}

/// For the old versions that no delete file names.
struct Search<'a> {
    snapshot: SnapshotId,
    /// Ids in the commit's files. It wrote no delete file for a data file of which it replaced every row.
    unexplained: RoaringTreemap,
    /// Inlined deletes were not stored at all, so these can be any rows of a file.
    new_inlined: &'a RoaringTreemap,
    inlined: &'a [InlinedInsert],
}

impl Search<'_> {
    fn run(
        mut self,
        draft: &mut Draft,
        remover: &mut Remover,
        removed: &mut Vec<Removed>,
    ) -> Planned {
        let wanted = &self.unexplained | self.new_inlined;
        let has_inlined_deletes =
            remover
                .context
                .changes
                .did(remover.table_id, self.snapshot, Verb::InlinedDelete);
        if wanted.is_empty() {
            return Ok(());
        }
        let files = draft.files_of(remover.table_id)?.all();
        let seen = files.filter(|file| {
            let may_be_replaced = has_inlined_deletes || file.record_count <= wanted.len();
            file.lifetime().contains(self.snapshot.previous()) && may_be_replaced
        });
        let mut matched = RoaringTreemap::new();
        for file in Vec::from_iter(seen.cloned()) {
            let ids = RowIds::of(&file, remover.context)?;
            let positions = ids.positions_of(&wanted);
            if positions.is_empty() || (positions.len() < file.record_count && !has_inlined_deletes)
            {
                continue;
            }
            let own_ids = ids.at(&positions);
            if !matched.is_disjoint(&own_ids) || self.shares_ids_with_inlined_rows(&file) {
                return manual(format!(
                    "Several rows have the id of a row that the UPDATE wrote, and storage does not say which it replaced. {COPY_INSTEAD}"
                ));
            }
            matched |= own_ids;
            let stale = remover.remove(draft, &file, &positions, self.snapshot)?;
            removed.push(Removed {
                file,
                positions,
                stale,
            });
        }
        self.unexplained -= matched;
        if self.unexplained.is_empty() {
            return Ok(());
        }
        manual(format!(
            "The old versions of {} of the UPDATE cannot be found, so one of its delete files is gone. Restore it, and run the repair again.",
            counted(self.unexplained.len(), "row")
        ))
    }

    /// RockLake can number a file while the ids of inlined rows are not yet counted, which then run on into its own.
    fn shares_ids_with_inlined_rows(&self, file: &DataFile) -> bool {
        let Some(start) = file.row_id_start else {
            return false;
        };
        let has = |id| self.inlined.iter().any(|row| Some(row.row_id) == id);
        has(start.checked_sub(1)) && has(Some(start))
    }
}
