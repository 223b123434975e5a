//! Files that are on storage, but not where their rows say, or not in the table that their rows name.

use std::collections::{HashMap, HashSet};

use super::{change_list, statistics};
use crate::files::Object;
use crate::lake::{FileId, TableId, paths};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

pub fn move_file(lake: &mut Lake, file_id: FileId, from: TableId, to: TableId) -> Planned {
    let file = lake.data_file(from, file_id.0)?;
    let directory = lake.directory_of(to)?;
    let footer = lake.footer(&lake.existing(&directory, &file)?)?;
    let owners = lake.of_table::<Table>(to)?;
    let fits_owner = owners
        .iter()
        .any(|table| table.is_visible_at(file.lifetime().begin));
    if !fits_owner || !super::lost_files::has_only_columns_of(&footer, &lake.of_table(to)?) {
        return manual(
            "The file is older than the table in whose directory it lies, or has other columns.",
        );
    }
    let first_row_id = lake.take_row_ids(to, file.record_count)?;
    let mut partitionings = lake.of_table::<Partitioning>(to)?;
    partitionings.retain(|own| Some(own.partition_id) == file.partition_id);
    lake.update(&file, |file| {
        file.table_id = to.0;
        file.row_id_start = file.row_id_start.and(Some(first_row_id));
        file.partition_id = partitionings.first().map(|own| own.partition_id);
    })?;
    macro_rules! move_rows_of {
        ($($kind:ident),*) => {$(
            for row in lake.of_file::<$kind>(from, file_id.0)? {
                lake.update(&row, |row| row.table_id = to.0.into())?;
            }
        )*};
    }
    move_rows_of!(FileStats, VariantStats, PartitionValue, DeleteFile);
    for row in lake.of_file::<InlinedDelete>(from, file_id.0)? {
        lake.remove(&row)?;
        lake.insert(InlinedDelete {
            handle: None,
            table_id: to.0,
            ..row
        })?;
    }
    // The commit's change list names the wrong table too, and would look like a lost insert.
    let has_other_files = lake
        .of_table::<DataFile>(from)?
        .iter()
        .any(|own| own.begin_snapshot == file.begin_snapshot);
    if !has_other_files {
        let [wrong, right] = [from, to].map(|id| format!("inserted_into_table:{id}"));
        change_list::correct(lake, file.lifetime().begin, &wrong, Some(&right))?;
    }
    statistics::rebuild(lake, from)?;
    statistics::rebuild(lake, to)
}

/// The later row stays, since later deletes name it.
pub fn join_rows(lake: &mut Lake, table_id: TableId, [earlier, later]: [FileId; 2]) -> Planned {
    let has_deletes = !lake.of_file::<DeleteFile>(table_id, earlier.0)?.is_empty()
        || !lake
            .of_file::<InlinedDelete>(table_id, earlier.0)?
            .is_empty();
    if has_deletes {
        return manual(
            "The earlier row has deletes. Copy the table's rows to a new table before any expiry.",
        );
    }
    let (first, second) = (
        lake.data_file(table_id, earlier.0)?,
        lake.data_file(table_id, later.0)?,
    );
    lake.update(&second, |file| {
        file.begin_snapshot = first.begin_snapshot;
        file.partial_max = first.partial_max;
    })?;
    macro_rules! remove_rows_of {
        ($($kind:ident),*) => {$(
            let rows = lake.of_file::<$kind>(table_id, earlier.0)?;
            lake.remove_all(&rows)?;
        )*};
    }
    remove_rows_of!(FileStats, VariantStats, PartitionValue, DataFile);
    Ok(())
}

pub fn copy_file(lake: &mut Lake, table_id: TableId, file_id: FileId) -> Planned {
    let file = lake.data_file(table_id, file_id.0)?;
    let directory = lake.directory_of(table_id)?;
    let path = place_of_copy(lake, &file, &directory, &directory)?;
    lake.update(&file, |file| file.set_path(path)).map(drop)
}

/// The files under the data root, by name.
type ByName<'a> = HashMap<&'a str, Vec<&'a Object>>;

/// Without a table, none of the lake's files is in place, and the data root itself may be the mistake.
pub fn relocate(lake: &mut Lake, only: Option<TableId>) -> Planned {
    let mut by_name = ByName::new();
    for object in lake.listing()?.objects() {
        by_name.entry(object.name()).or_default().push(object);
    }
    let mut tables: Vec<_> = lake
        .all::<Table>()?
        .iter()
        .map(|table| TableId(table.table_id))
        .collect();
    tables.retain(|&id| only.is_none_or(|only| only == id));
    tables.sort();
    tables.dedup();
    let mut mover = Mover {
        by_name,
        is_root_proven: only.is_some(),
        taken: HashSet::new(),
        moved: 0,
    };
    for table_id in tables {
        let directory = lake.directory_of(table_id)?;
        mover.relocate::<DataFile>(lake, table_id, &directory)?;
        mover.relocate::<DeleteFile>(lake, table_id, &directory)?;
    }
    if mover.moved == 0 {
        return manual(
            "No file of the same name and size lies where the lake could have written it. Check data_root first.",
        );
    }
    Ok(())
}

struct Mover<'a> {
    by_name: ByName<'a>,
    /// Whether other files are where the catalog says.
    is_root_proven: bool,
    /// No two rows may come to name one file.
    taken: HashSet<String>,
    moved: usize,
}

impl Mover<'_> {
    fn relocate<F: File>(
        &mut self,
        lake: &mut Lake,
        table_id: TableId,
        directory: &str,
    ) -> Planned {
        let mut missing = Vec::new();
        for file in lake.of_table::<F>(table_id)? {
            match lake.find(directory, &file)? {
                Some(found) => drop(self.taken.insert(found.object.into())),
                None => missing.push(file),
            }
        }
        for file in missing {
            let stored = file.stored_path();
            let namesakes = self
                .by_name
                .get(paths::file_name(&stored.text))
                .into_iter()
                .flatten();
            let fitting: Vec<_> = namesakes
                .filter(|object| object.size == file.size())
                .collect();
            let [object] = fitting[..] else {
                continue;
            };
            let path = lake.path_to(&lake.listing()?.location(object).to_string(), directory)?;
            // A wrong data root puts the files elsewhere, and never just where their own table keeps them.
            let is_in_its_table =
                path.is_relative == Some(true) && stored.text.ends_with(&path.text);
            // Only DuckLake's own names are sure to belong to one file.
            let is_that_file =
                is_in_its_table || (self.is_root_proven && object.name().starts_with("ducklake-"));
            let is_free = !lake.backend.is_plain() || self.taken.insert(object.path.to_string());
            if is_that_file && is_free {
                lake.update(&file, |file| file.set_path(path))?;
                self.moved += 1;
            }
        }
        Ok(())
    }
}
