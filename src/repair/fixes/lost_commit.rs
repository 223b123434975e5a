//! Carries out all that one commit did to one table, or what the operator decided about it.

use super::contents::Deletes;
use super::context::Context;
use super::lost_update::{self, Removed};
use super::removal::{Removals, Remover};
use super::{end, lost_insert, totals};
use crate::catalog::entities::DataFile;
use crate::catalog::system::DATA_FILE_INDEX;
use crate::catalog::{Fields, paths};
use crate::checks::{Edit, Finding};
use crate::lake::{RowId, SnapshotId, TableId};
use crate::repair::draft::{Draft, Planned, manual};
use crate::rocklake::keys::key_of;

pub struct LostCommit<'a> {
    pub table_id: TableId,
    /// `None` for files that the operator named, and that belong to no known commit.
    pub snapshot: Option<SnapshotId>,
    pub edits: Vec<Edit>,
    /// The findings that this ends.
    pub mends: Vec<&'a Finding>,
}

impl LostCommit<'_> {
    pub fn is_update(&self) -> bool {
        self.edits
            .iter()
            .any(|edit| matches!(edit, Edit::RemoveReplaced { .. }))
    }

    pub fn removes_rows(&self) -> bool {
        self.edits
            .iter()
            .any(|edit| !matches!(edit, Edit::RegisterData { .. }))
    }

    /// Returns the rows that are still to be left out of their files. `earlier` are those of the commits before it.
    pub fn mend(
        &self,
        draft: &mut Draft,
        earlier: &Removals,
        context: &Context,
    ) -> Planned<Removals> {
        context.snapshot.require_possible()?;
        let mut registered = Vec::new();
        for edit in &self.edits {
            if let Edit::RegisterData { table_id, path } = edit {
                let name = paths::file_name(path);
                let served = (draft.files_of(*table_id)?.served_without_row(name))
                    .find(|entry| context.path_of(entry) == *path)
                    .cloned();
                match served {
                    // Only its row was lost, and the index entry is a copy of that.
                    Some(entry) => draft.copy(&DATA_FILE_INDEX.key_of(&entry), &entry)?,
                    None => lost_insert::register(draft, *table_id, path, context)?,
                }
                registered.push(name);
            }
        }
        self.end_placeholders(draft, context)?;
        if !self.removes_rows() {
            return Ok(Removals::new());
        }
        let mut remover = Remover::new(self.table_id, earlier, context);
        let removed = self.apply_delete_files(draft, &mut remover)?;
        if let Some(snapshot) = self.snapshot.filter(|_| self.is_update()) {
            let files = draft.files_of(self.table_id)?;
            let named = registered.iter().flat_map(|name| files.named(name));
            let registered_now = named.filter(|file| file.lifetime().is_open());
            let mut written: Vec<_> = files
                .begun_at(snapshot)
                .chain(registered_now)
                .cloned()
                .collect();
            written.sort_by_key(|file| file.data_file_id);
            written.dedup();
            lost_update::remove_replaced(draft, &mut remover, snapshot, &written, removed)?;
        }
        self.end_files(draft, &remover)?;
        Ok(remover.found)
    }

    fn apply_delete_files(
        &self,
        draft: &mut Draft,
        remover: &mut Remover,
    ) -> Planned<Vec<Removed>> {
        let mut removed = Vec::new();
        for edit in &self.edits {
            let Edit::RegisterDeletes { path, .. } = edit else {
                continue;
            };
            let Deletes { target, positions } = Deletes::read(remover.context.listing()?, path)?;
            let files = draft.files_of(self.table_id)?;
            // The first row of a file that has had several.
            let first_named =
                |target: String| files.named(paths::file_name(&target)).next().cloned();
            let Some(file) = target.and_then(first_named) else {
                return manual(format!(
                    "{} does not name one data file of the table. If its data file was lost too, register that first.",
                    paths::file_name(path)
                ));
            };
            let snapshot = self.snapshot.unwrap_or(file.lifetime().begin);
            let stale = remover.remove(draft, &file, &positions, snapshot)?;
            removed.push(Removed {
                file,
                positions,
                stale,
            });
        }
        Ok(removed)
    }

    fn end_files(&self, draft: &mut Draft, remover: &Remover) -> Planned {
        let mut has_ended = false;
        for edit in &self.edits {
            match edit {
                Edit::End(row @ RowId::DataFile { .. }) => {
                    let file: DataFile = draft.existing(&key_of(row))?;
                    match remover.successor_of(draft, &file)? {
                        // Two rows can name one path.
                        _ if file.lifetime().is_open() => {
                            end::data_file(draft, &file, remover.context)?
                        }
                        Some(live) => end::data_file(draft, &live, remover.context)?,
                        None => remover.require_ended_by_repair(draft, &file)?,
                    }
                    has_ended = true;
                }
                Edit::End(row) => end::row(draft, &key_of(row), remover.context)?,
                _ => {}
            }
        }
        if has_ended {
            totals::cover_files(draft, self.table_id)?;
        }
        Ok(())
    }

    /// The empty rows that RockLake stored in place of the commit's delete files.
    fn end_placeholders(&self, draft: &mut Draft, context: &Context) -> Planned {
        let keys = self
            .snapshot
            .and_then(|snapshot| context.placeholders.get(&snapshot));
        for key in keys.into_iter().flatten() {
            if draft.get(key)?.is_some() {
                end::row(draft, key, context)?;
            }
        }
        Ok(())
    }
}
