//! Takes a table's data files to a goal, position by position.

use std::collections::HashMap;

use roaring::RoaringTreemap;

use super::goal::{Goal, in_the_way};
use crate::lake::{SnapshotId, TableId};
use crate::repair::draft::{Planned, manual};
use crate::repair::remedies::fold_inlined_deletes;
use crate::repair::rows::*;

/// Each is a row of the catalog.
const MOST_INLINED_DELETES: u64 = 100_000;

/// The table that gets the files which are wanted.
pub struct Destination {
    pub table_id: TableId,
    /// For another table than the files' own: its ids, by theirs.
    pub partition_ids: HashMap<u64, u64>,
    pub mapping_ids: HashMap<u64, u64>,
}

impl Destination {
    pub fn same(table_id: TableId) -> Self {
        Self {
            table_id,
            partition_ids: HashMap::new(),
            mapping_ids: HashMap::new(),
        }
    }
}

/// Which of a file's rows each snapshot shows.
struct History {
    file: DataFile,
    /// For a back-dated file, the snapshot that wrote each row.
    written_at: Option<Vec<u64>>,
    delete_files: Vec<(DeleteFile, Deletions)>,
    inlined_deletes: Vec<InlinedDelete>,
}

/// The rows that go with a file, by its id.
struct Attached<R>(HashMap<u64, Vec<R>>);

impl<R: Typed> Attached<R> {
    fn read(lake: &mut Lake, table_id: TableId, file_of: fn(&R) -> u64) -> Planned<Self> {
        let mut by_file = HashMap::<_, Vec<_>>::new();
        for row in lake.of_table(table_id)? {
            by_file.entry(file_of(&row)).or_default().push(row);
        }
        Ok(Self(by_file))
    }

    fn take(&mut self, file: &DataFile) -> Vec<R> {
        self.0.remove(&file.data_file_id).unwrap_or_default()
    }
}

/// Returns whether any file begins or ends.
pub fn rewind(lake: &mut Lake, table_id: TableId, goal: Goal, to: &Destination) -> Planned<bool> {
    let latest = lake.around.history.latest;
    let looked_at = match goal {
        Goal::AsAt(snapshot) => [snapshot, snapshot],
        Goal::Without(commit) => [commit.previous(), commit],
    };
    let is_copy = to.table_id != table_id;
    let mut delete_files = Attached::<DeleteFile>::read(lake, table_id, |row| row.data_file_id)?;
    let mut inlined_deletes =
        Attached::<InlinedDelete>::read(lake, table_id, |row| row.data_file_id)?;
    let mut statistics = Attached::<FileStats>::read(lake, table_id, |row| row.data_file_id)?;
    let mut variant_statistics =
        Attached::<VariantStats>::read(lake, table_id, |row| row.data_file_id)?;
    let mut partition_values =
        Attached::<PartitionValue>::read(lake, table_id, |row| row.data_file_id)?;
    let mut directories = None;
    let mut has_changed = false;
    for file in lake.of_table::<DataFile>(table_id)? {
        let deletes = delete_files.take(&file);
        if !looked_at
            .iter()
            .any(|&snapshot| file.is_visible_at(snapshot))
        {
            if file.is_open() && matches!(goal, Goal::AsAt(_)) && !is_copy {
                end(lake, &file, &deletes)?;
                has_changed = true;
            }
            continue;
        }
        let (from, into) = match &directories {
            Some(known) => known,
            None => directories.insert((
                lake.directory_of(table_id)?,
                lake.directory_of(to.table_id)?,
            )),
        };
        let inlined = inlined_deletes.take(&file);
        let history = History::read(lake, from, file, &deletes, inlined, looked_at[0])?;
        let (file, wanted) = (&history.file, history.wanted(goal, latest)?);
        let is_as_wanted = !is_copy && wanted == history.shown_at(latest);
        if !wanted.is_empty() && (matches!(goal, Goal::AsAt(_)) || !is_as_wanted) {
            lake.existing(from, file)?;
        }
        if is_as_wanted {
            continue;
        }
        has_changed = true;
        if !is_copy {
            end(lake, file, &deletes)?;
        }
        if wanted.is_empty() {
            continue;
        }
        let copy = history.begin_copy(lake, &wanted, from, into, to)?;
        macro_rules! copy_rows_of {
            ($($rows:expr),*) => {$(
                for mut row in $rows {
                    (row.data_file_id, row.table_id) = (copy.data_file_id, copy.table_id);
                    lake.insert(row)?;
                }
            )*};
        }
        let mut values = partition_values.take(file);
        values.retain(|_| copy.partition_id.is_some());
        copy_rows_of!(statistics.take(file), variant_statistics.take(file), values);
    }
    Ok(has_changed)
}

fn end(lake: &mut Lake, file: &DataFile, deletes: &[DeleteFile]) -> Planned {
    if file.is_open() {
        lake.end_now(deletes)?;
        lake.end_now(std::slice::from_ref(file))?;
    }
    if deletes.is_empty() {
        return Ok(());
    }
    fold_inlined_deletes(lake, file)
}

impl History {
    /// `oldest` is the first snapshot that will be asked about.
    fn read(
        lake: &Lake,
        directory: &str,
        file: DataFile,
        deletes: &[DeleteFile],
        inlined_deletes: Vec<InlinedDelete>,
        oldest: SnapshotId,
    ) -> Planned<Self> {
        let mut written_at = None;
        if file.partial_max.0 > Some(oldest.0) {
            let found = lake.existing(directory, &file)?;
            let footer = lake.footer(&found)?;
            let Some(leaf) = footer.position_of(SNAPSHOT_COLUMN) else {
                return manual(format!(
                    "Data file {} is a merge that does not say when its rows were written.",
                    file.data_file_id
                ));
            };
            written_at = Some(lake.numbers(&found, &footer, leaf)?);
        }
        let mut delete_files = Vec::new();
        // RockLake stores a lost delete as a row without a path.
        for row in deletes.iter().filter(|row| {
            !row.path.is_empty() && row.lifetime().end > oldest && lake.is_retained(*row)
        }) {
            delete_files.push((row.clone(), lake.deletions_in(directory, row)?));
        }
        Ok(Self {
            file,
            written_at,
            delete_files,
            inlined_deletes,
        })
    }

    fn shown_at(&self, snapshot: SnapshotId) -> RoaringTreemap {
        let mut shown = RoaringTreemap::new();
        if !self.file.is_visible_at(snapshot) {
            return shown;
        }
        match &self.written_at {
            Some(written_at) => shown.extend(
                (0..)
                    .zip(written_at)
                    .filter(|(_, at)| **at <= snapshot.0)
                    .map(|(position, _)| position),
            ),
            None => drop(shown.insert_range(0..self.file.record_count)),
        }
        let in_force = self
            .delete_files
            .iter()
            .filter(|(row, _)| row.is_visible_at(snapshot));
        let in_files = in_force
            .flat_map(|(_, deletions)| deletions.iter().map(|(&position, &at)| (position, at)));
        let inlined = self
            .inlined_deletes
            .iter()
            .map(|row| (row.row_id, row.begin_snapshot));
        for (position, _) in in_files.chain(inlined).filter(|(_, at)| *at <= snapshot.0) {
            shown.remove(position);
        }
        shown
    }

    fn wanted(&self, goal: Goal, latest: SnapshotId) -> Planned<RoaringTreemap> {
        let commit = match goal {
            Goal::AsAt(snapshot) => return Ok(self.shown_at(snapshot)),
            Goal::Without(commit) => commit,
        };
        let (before, after, now) = (
            self.shown_at(commit.previous()),
            self.shown_at(commit),
            self.shown_at(latest),
        );
        let inserted = &after - &before;
        if let Some(position) = (&inserted - &now).min() {
            let in_files = self
                .delete_files
                .iter()
                .filter_map(|(_, deletions)| deletions.get(&position).copied());
            let inlined = self
                .inlined_deletes
                .iter()
                .filter(|row| row.row_id == position)
                .map(|row| row.begin_snapshot);
            let removed_at = in_files.chain(inlined).chain(self.file.end_snapshot).min();
            return in_the_way(
                removed_at.map_or(latest, SnapshotId),
                "deleted, updated or rewrote rows that it wrote",
            );
        }
        Ok((now - inserted) | (before - after))
    }

    /// Begins a row that shows just these positions of the file.
    fn begin_copy(
        &self,
        lake: &mut Lake,
        wanted: &RoaringTreemap,
        from: &str,
        into: &str,
        to: &Destination,
    ) -> Planned<DataFile> {
        let original = &self.file;
        let mut copy = DataFile {
            data_file_id: lake.backend.take_file_id()?,
            table_id: to.table_id.0,
            partial_max: PartialMax(None),
            ..original.clone()
        };
        if to.table_id.0 != original.table_id {
            copy.partition_id = original
                .partition_id
                .and_then(|id| to.partition_ids.get(&id).copied());
            copy.mapping_id = original
                .mapping_id
                .and_then(|id| to.mapping_ids.get(&id).copied());
        }
        // A flushed file has a first row id, and yet its real ones are in a column.
        if original.partial_max.0.is_some()
            && lake
                .footer(&lake.existing(from, original)?)?
                .row_id_position()
                .is_some()
        {
            copy.row_id_start = None;
        }
        // RockLake hides a file whose row ids a later one has too, and its own ids often repeat.
        if !lake.backend.is_plain() && copy.row_id_start.is_some() {
            copy.row_id_start = Some(lake.take_row_ids(to.table_id, copy.record_count)?);
        }
        copy.set_path(place_of_copy(lake, original, from, into)?);
        let copy = lake.begin_now(copy)?;

        let mut hidden = RoaringTreemap::new();
        hidden.insert_range(0..original.record_count);
        hidden -= wanted;
        if lake.backend.is_plain() && copy.encryption_key.is_none() {
            let deletions = hidden
                .iter()
                .map(|position| (position, copy.begin_snapshot));
            lake.add_delete_file(into, &copy, &deletions.collect())?;
        } else {
            self.hide_without_new_file(lake, &copy, hidden, from, into)?;
        }
        Ok(copy)
    }

    /// Uses a delete file of the original if one fits, and inlines the rest.
    fn hide_without_new_file(
        &self,
        lake: &mut Lake,
        copy: &DataFile,
        mut hidden: RoaringTreemap,
        from: &str,
        into: &str,
    ) -> Planned {
        // DuckLake would date a later delete file by the snapshots inside this one.
        let fits = |(row, deletions): &&(DeleteFile, Deletions)| {
            let has_one_snapshot = deletions.values().all(|&at| at == row.begin_snapshot)
                && row.partial_max.0.is_none();
            (has_one_snapshot || !lake.backend.is_plain())
                && deletions.keys().all(|&position| hidden.contains(position))
        };
        if let Some((row, deletions)) = self
            .delete_files
            .iter()
            .filter(fits)
            .max_by_key(|(_, deletions)| deletions.len())
        {
            hidden -= RoaringTreemap::from_iter(deletions.keys());
            let mut reused = DeleteFile {
                delete_file_id: lake.backend.take_file_id()?,
                table_id: Some(copy.table_id),
                data_file_id: copy.data_file_id,
                partial_max: PartialMax(None),
                ..row.clone()
            };
            reused.set_path(place_of_copy(lake, row, from, into)?);
            lake.begin_now(reused)?;
        }
        if hidden.len() > MOST_INLINED_DELETES {
            return manual(format!(
                "It needs a new delete file for data file {}, which cannot be written for this lake. Copy the rows with a time travel query instead.",
                self.file.data_file_id
            ));
        }
        for row_id in hidden {
            lake.insert(InlinedDelete {
                handle: None,
                table_id: copy.table_id,
                data_file_id: copy.data_file_id,
                row_id,
                begin_snapshot: copy.begin_snapshot,
            })?;
        }
        Ok(())
    }
}
