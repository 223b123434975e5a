//! Carries out all that one commit did to one table, or what the operator decided about it.

use std::collections::HashMap;

use super::contents::Deletes;
use super::context::Context;
use super::lost_update::{self, Removed};
use super::removal::{Removals, Remover};
use super::{end, file_rows, lost_insert, totals};
use crate::catalog::entities::{DataFile, DeleteFile};
use crate::catalog::system::DATA_FILE_INDEX;
use crate::catalog::{Fields, Stored, paths};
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
        let served = file_rows::entries_without_rows(draft, self.table_id)?;
        for edit in &self.edits {
            if let Edit::RegisterData { table_id, path } = edit {
                match served.iter().find(|entry| context.path_of(entry) == *path) {
                    // Only its row was lost, and the index entry is a copy of that.
                    Some(entry) => draft.copy(&DATA_FILE_INDEX.key_of(entry), entry)?,
                    None => lost_insert::register(draft, *table_id, path, context)?,
                }
                registered.push(paths::file_name(path));
            }
        }
        self.end_placeholders(draft, context)?;
        if !self.removes_rows() {
            return Ok(Removals::new());
        }
        let mut remover = Remover::new(draft, self.table_id, earlier, context)?;
        let removed = self.apply_delete_files(draft, &mut remover)?;
        if let Some(snapshot) = self.snapshot.filter(|_| self.is_update()) {
            let mut written = remover.files.clone();
            written.retain(|file| {
                let is_registered_now =
                    file.lifetime().is_open() && registered.contains(&paths::file_name(&file.path));
                file.lifetime().begin == snapshot || is_registered_now
            });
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
        // The first row of a file that has had several.
        let named = remover
            .files
            .iter()
            .rev()
            .map(|file| (paths::file_name(&file.path).to_owned(), file.clone()));
        let by_name: HashMap<_, _> = named.collect();
        let mut removed = Vec::new();
        for edit in &self.edits {
            let Edit::RegisterDeletes { path, .. } = edit else {
                continue;
            };
            let Deletes { target, positions } = Deletes::read(remover.context.listing()?, path)?;
            let Some(file) = target.and_then(|target| by_name.get(paths::file_name(&target)))
            else {
                return manual(format!(
                    "{} does not name one data file of the table. If its data file was lost too, register that first.",
                    paths::file_name(path)
                ));
            };
            let snapshot = self.snapshot.unwrap_or(file.lifetime().begin);
            let stale = remover.remove(draft, file, &positions, snapshot)?;
            removed.push(Removed {
                file: file.clone(),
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
                    match remover.successor_of(&file) {
                        // Two rows can name one path.
                        _ if file.lifetime().is_open() => {
                            end::data_file(draft, &file, remover.context)?
                        }
                        Some(live) => end::data_file(draft, live, remover.context)?,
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
        for row in draft.rows::<DeleteFile>(&[0])? {
            if row.path.is_empty() && Some(row.lifetime().begin) == self.snapshot {
                end::row(draft, &row.key(), context)?;
            }
        }
        Ok(())
    }
}
