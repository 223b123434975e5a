//! Fixes that register or end files, one after the other. They share what is read of their table, and its statistics
//! are corrected once, after the last of them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::lost_files::Registrar;
use super::statistics;
use crate::checks::{Edit, Remedy};
use crate::error::Result;
use crate::lake::{FileId, RowId, TableId, paths};
use crate::repair::draft::{Planned, Stop};
use crate::repair::rows::{DataFile, Lake};

#[derive(Default)]
pub struct Batch {
    registrars: HashMap<TableId, Registrar>,
    /// The ids that each table's file names have had. A fix that was taken back leaves its own here.
    ids_by_name: HashMap<TableId, HashMap<String, BTreeSet<u64>>>,
    to_rebuild: BTreeSet<TableId>,
    to_recount: BTreeSet<TableId>,
    rows_to_come: usize,
}

impl Batch {
    /// Any other edit needs the batch to be finished first.
    pub fn takes(edit: &Edit) -> bool {
        matches!(
            edit,
            Edit::RegisterData { .. }
                | Edit::RegisterDeletes { .. }
                | Edit::RemoveReplaced { .. }
                | Edit::End(RowId::DataFile { .. })
                | Edit::Remedy(Remedy::RestoreFileRow(..))
        )
    }

    /// About how many rows of statistics [`Batch::finish`] will add.
    pub fn rows_to_come(&self) -> usize {
        self.rows_to_come
    }

    pub fn finish(&mut self, lake: &mut Lake) -> Planned {
        let Self {
            to_rebuild,
            to_recount,
            ..
        } = std::mem::take(self);
        for &table_id in to_recount.difference(&to_rebuild) {
            statistics::recount(lake, table_id)?;
        }
        to_rebuild
            .into_iter()
            .try_for_each(|table_id| statistics::rebuild(lake, table_id))
    }

    pub(super) fn register(&mut self, lake: &mut Lake, table_id: TableId, path: &str) -> Planned {
        let registrar = self.registrar(lake, table_id)?;
        let registered = registrar.register(lake, path)?;
        if !registered.has_statistics {
            self.rows_to_come += registrar.column_count();
            self.to_rebuild.insert(table_id);
        }
        if let Some(ids_by_name) = self.ids_by_name.get_mut(&table_id) {
            let ids = ids_by_name.entry(paths::file_name(path).into());
            ids.or_default().insert(registered.id);
        }
        Ok(())
    }

    pub(super) fn restore_row(
        &mut self,
        lake: &mut Lake,
        table_id: TableId,
        id: FileId,
    ) -> Planned {
        self.ids_by_name.remove(&table_id);
        self.registrar(lake, table_id)?.restore_row(lake, id)
    }

    pub(super) fn recount_later(&mut self, table_id: TableId) {
        self.to_recount.insert(table_id);
    }

    pub(super) fn files_named(
        &mut self,
        lake: &mut Lake,
        table_id: TableId,
        name: &str,
    ) -> Planned<Vec<DataFile>> {
        let ids_by_name = match self.ids_by_name.entry(table_id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let mut ids = HashMap::<String, BTreeSet<_>>::new();
                for file in lake.of_table::<DataFile>(table_id)? {
                    let of_name = ids.entry(paths::file_name(&file.path).into());
                    of_name.or_default().insert(file.data_file_id);
                }
                place.insert(ids)
            }
        };
        let mut files = Vec::new();
        for &id in ids_by_name.get(name).into_iter().flatten() {
            files.extend(lake.of_file::<DataFile>(table_id, id)?);
        }
        files.retain(|file| paths::file_name(&file.path) == name);
        Ok(files)
    }

    fn registrar(&mut self, lake: &mut Lake, table_id: TableId) -> Planned<&mut Registrar> {
        Ok(match self.registrars.entry(table_id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Registrar::new(lake, table_id)?),
        })
    }
}

/// Lets the footers that these edits read be fetched together. Each edit comes with the table of its fix.
pub fn expect_footers<'e>(
    lake: &mut Lake,
    edits: impl Iterator<Item = (&'e Edit, Option<TableId>)>,
) -> Result<()> {
    let (mut wanted, mut tables) = (Vec::new(), HashSet::new());
    for (edit, table_id) in edits {
        let is_rebuilt = matches!(edit, Edit::RegisterData { .. } | Edit::RebuildStatistics);
        if let Some(table_id) = table_id.filter(|&id| is_rebuilt && tables.insert(id)) {
            match statistics::footers_needed(lake, table_id) {
                Ok(own) => wanted.extend(own),
                // The fix stops for the same reason.
                Err(Stop::Manual(_)) => {}
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
        if let Edit::RegisterData { path, .. } | Edit::RegisterDeletes { path, .. } = edit {
            wanted.extend(lake.wanted(path, None));
        }
    }
    lake.around.footers.expect(wanted);
    Ok(())
}
