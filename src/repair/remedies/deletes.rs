//! Deletes that are stored twice, under the wrong data file, or not at all.

use std::collections::BTreeSet;

use super::batch::Batch;
use super::change_list;
use crate::files::{Bound, Footer, ValueKind};
use crate::lake::{FileId, SnapshotId, TableId, paths};
use crate::repair::draft::{Planned, manual};
use crate::repair::rows::*;

pub fn merge(lake: &mut Lake, table_id: TableId, file_id: FileId) -> Planned {
    let file = lake.data_file(table_id, file_id.0)?;
    let directory = lake.directory_of(table_id)?;
    let mut stored = lake.of_file::<DeleteFile>(table_id, file_id.0)?;
    stored.retain(|deletes| {
        !deletes.path.is_empty()
            && deletes.lifetime().intersect(file.lifetime()).is_some()
            && lake.is_retained(deletes)
    });
    stored.sort_by_key(|deletes| (deletes.begin_snapshot, deletes.delete_file_id));
    let mut in_files = Vec::new();
    for deletes in &stored {
        in_files.push(lake.deletions_in(&directory, deletes)?);
    }
    let mut all = Deletions::new();
    for deletions in &in_files {
        add(&mut all, deletions.clone());
    }

    let mut inlined = lake.of_file::<InlinedDelete>(table_id, file_id.0)?;
    inlined.retain(|row| all.contains_key(&row.row_id));
    let was_inlined_first = inlined
        .iter()
        .any(|row| row.begin_snapshot < all[&row.row_id]);
    let includes =
        |later: &Deletions, earlier: &Deletions| earlier.keys().all(|at| later.contains_key(at));
    let is_cumulative = in_files.windows(2).all(|pair| includes(&pair[1], &pair[0]));
    // Without a new file, only the snapshots between the two deletes show the rows again.
    let can_write = lake.backend.is_plain() && file.encryption_key.is_none();
    if !is_cumulative || (was_inlined_first && can_write) {
        return add_to(lake, &file, Deletions::new());
    }
    remove_inlined(lake, table_id, &inlined)?;
    for (earlier, later) in stored.iter().zip(stored.iter().skip(1)) {
        if earlier.begin_snapshot == later.begin_snapshot && earlier.path != later.path {
            lake.discard(table_id, earlier)?;
        } else if earlier.lifetime().end > later.lifetime().begin {
            lake.end_at(earlier, later.lifetime().begin)?;
        }
    }
    Ok(())
}

/// A position is deleted from its first delete on.
fn add(all: &mut Deletions, more: impl IntoIterator<Item = (u64, u64)>) {
    for (position, snapshot) in more {
        let first = all.entry(position).or_insert(snapshot);
        *first = snapshot.min(*first);
    }
}

/// Their commits now show in a delete file, and their change lists must not claim otherwise.
fn remove_inlined(lake: &mut Lake, table_id: TableId, rows: &[InlinedDelete]) -> Planned {
    lake.remove_all(rows)?;
    let mut emptied: BTreeSet<_> = rows.iter().map(|row| row.begin_snapshot).collect();
    for row in lake.of_table::<InlinedDelete>(table_id)? {
        emptied.remove(&row.begin_snapshot);
    }
    for end in lake
        .of_table::<InlinedRow>(table_id)?
        .iter()
        .filter_map(|row| row.end_snapshot)
    {
        emptied.remove(&end);
    }
    let [wrong, right] =
        ["inlined_delete", "altered_table"].map(|verb| format!("{verb}:{table_id}"));
    emptied.into_iter().try_for_each(|snapshot| {
        change_list::correct(lake, SnapshotId(snapshot), &wrong, Some(&right))
    })
}

/// Replaces all the file's deletes with one delete file, which holds these too.
fn add_to(lake: &mut Lake, file: &DataFile, mut deletions: Deletions) -> Planned {
    let table_id = TableId(file.table_id);
    let directory = lake.directory_of(table_id)?;
    for deletes in lake.of_file::<DeleteFile>(table_id, file.data_file_id)? {
        if lake.is_retained(&deletes) && !deletes.path.is_empty() {
            add(&mut deletions, lake.deletions_in(&directory, &deletes)?);
            lake.discard(table_id, &deletes)?;
        }
    }
    let inlined = lake.of_file::<InlinedDelete>(table_id, file.data_file_id)?;
    add(
        &mut deletions,
        inlined.iter().map(|row| (row.row_id, row.begin_snapshot)),
    );
    if deletions
        .keys()
        .any(|&position| position >= file.record_count)
    {
        return manual("Some of its positions lie outside the data file.");
    }
    // The commits within a delete file of several snapshots are known to leave no other trace.
    if deletions.values().min() < deletions.values().max() {
        lake.remove_all(&inlined)?;
    } else {
        remove_inlined(lake, table_id, &inlined)?;
    }
    lake.add_delete_file(&directory, file, &deletions)
}

/// For a data file that has ended. DuckLake 1.5.5 would flush its inlined deletes into a second delete file beside the
/// first, and time travel would then read the data file twice.
pub fn fold_inlined_deletes(lake: &mut Lake, file: &DataFile) -> Planned {
    let (table_id, id) = (TableId(file.table_id), file.data_file_id);
    let can_write = lake.backend.is_plain() && file.encryption_key.is_none();
    if !can_write || lake.of_file::<InlinedDelete>(table_id, id)?.is_empty() {
        return Ok(());
    }
    let directory = lake.directory_of(table_id)?;
    let stored = lake.of_file::<DeleteFile>(table_id, id)?;
    let can_be_read = |deletes: &DeleteFile| lake.existing(&directory, deletes).is_ok();
    if stored.is_empty() || !stored.iter().all(can_be_read) {
        return Ok(());
    }
    let file = lake.data_file(table_id, id)?;
    add_to(lake, &file, Deletions::new())
}

/// The name of the data file that a delete file was written for.
fn target_name(footer: &Footer) -> Option<String> {
    let named = footer.facts(0, Some(ValueKind::Text)).reached;
    match (named.min, named.max) {
        (Some(Bound::Text(min)), Some(Bound::Text(max))) if min == max => {
            Some(paths::file_name(&min).into())
        }
        _ => None,
    }
}

pub fn redirect(lake: &mut Lake, table_id: TableId, delete_file_id: FileId) -> Planned {
    let Some(deletes) = lake
        .with_id::<DeleteFile>("delete_file_id", delete_file_id.0)?
        .pop()
    else {
        return manual("The delete file has no row.");
    };
    let mut files = lake.of_table::<DataFile>(table_id)?;
    let directory = lake.directory_of(table_id)?;
    let name = match deletes.is_vector() {
        true => None,
        false => target_name(&*lake.footer(&lake.existing(&directory, &deletes)?)?),
    };
    files.retain(|file| match &name {
        Some(name) => paths::file_name(&file.path) == name,
        None => file.data_file_id == deletes.data_file_id,
    });
    let visible = files
        .iter()
        .find(|file| file.is_visible_at(deletes.lifetime().begin));
    match (visible, files.as_slice()) {
        (Some(file), _) => {
            let retarget = |deletes: &mut DeleteFile| {
                deletes.data_file_id = file.data_file_id;
                deletes.table_id = Some(table_id.0);
            };
            lake.update(&deletes, retarget).map(drop)
        }
        (None, []) => follow_merge(lake, table_id, &deletes),
        (None, _) => manual("Its data file had been replaced when it began. Run the DELETE again."),
    }
}

/// The data file went into a merge. The rows of its commit lie there in their old order, unless the merge sorted them.
fn follow_merge(lake: &mut Lake, table_id: TableId, deletes: &DeleteFile) -> Planned {
    let unknown =
        || manual("It cannot be told where its data file's rows went. Run the DELETE again.");
    let Some(written_at) = lake.snapshot_that_took(deletes.data_file_id)? else {
        return unknown();
    };
    let snapshots = lake.snapshots()?;
    let at = snapshots.partition_point(|row| row.snapshot_id < written_at.0);
    let took_one_id = at.checked_sub(1).is_some_and(|before| {
        let (before, own) = (&snapshots[before], &snapshots[at]);
        before.snapshot_id + 1 == own.snapshot_id
            && before.next_file_id.map(|next| next + 1) == own.next_file_id
    });
    let mut merges = lake.of_table::<DataFile>(table_id)?;
    merges
        .retain(|file| file.is_visible_at(written_at) && file.partial_max.0 >= Some(written_at.0));
    if !took_one_id || !lake.of_table::<SortOrder>(table_id)?.is_empty() {
        return unknown();
    }
    let directory = lake.directory_of(table_id)?;
    for merged in merges {
        let found = lake.existing(&directory, &merged)?;
        let footer = lake.footer(&found)?;
        let Some(leaf) = footer.position_of(SNAPSHOT_COLUMN) else {
            continue;
        };
        let rows = lake.numbers(&found, &footer, leaf)?.into_iter().zip(0..);
        let of_commit: Vec<u64> = rows
            .filter(|(snapshot, _)| *snapshot == written_at.0)
            .map(|(_, at)| at)
            .collect();
        if of_commit.is_empty() {
            continue;
        }
        let moved =
            |(position, snapshot): (u64, u64)| Some((*of_commit.get(position as usize)?, snapshot));
        let deletions: Option<Deletions> = lake
            .deletions_in(&directory, deletes)?
            .into_iter()
            .map(moved)
            .collect();
        let Some(deletions) = deletions.filter(|_| merged.is_open()) else {
            return unknown();
        };
        lake.discard(table_id, deletes)?;
        return add_to(lake, &merged, deletions);
    }
    unknown()
}

/// Registers a delete file that no row names.
pub fn register(lake: &mut Lake, table_id: TableId, path: &str, batch: &mut Batch) -> Planned {
    let Some(found) = lake.find_path(path.into(), None)? else {
        return manual("The file is gone.");
    };
    let footer = lake.footer(&found)?;
    let mut files = match target_name(&footer) {
        Some(name) => batch.files_named(lake, table_id, &name)?,
        None => Vec::new(),
    };
    files.retain(Dated::is_open);
    let [file] = files.as_slice() else {
        return manual("The data file that it deletes from is not live in the table.");
    };
    let directory = lake.directory_of(table_id)?;
    let mut row = DeleteFile {
        begin_snapshot: lake.backend.new_snapshot()?.0,
        table_id: Some(table_id.0),
        data_file_id: file.data_file_id,
        format: Some("parquet".into()),
        delete_count: footer.rows(),
        file_size_bytes: found.size,
        footer_size: Some(footer.length as i64),
        ..DeleteFile::default()
    };
    row.set_path(lake.path_to(path, &directory)?);
    let deletions = lake.deletions_in(&directory, &row)?;
    let inlined = lake.of_file::<InlinedDelete>(table_id, file.data_file_id)?;
    let inlined: BTreeSet<_> = inlined.iter().map(|row| row.row_id).collect();
    let fits = |position: &u64| *position < file.record_count && !inlined.contains(position);
    let is_alone = !lake
        .of_file::<DeleteFile>(table_id, file.data_file_id)?
        .iter()
        .any(Dated::is_open);
    if !is_alone || !deletions.keys().all(fits) {
        return add_to(lake, file, deletions);
    }
    row.delete_file_id = lake.backend.take_file_id()?;
    lake.insert(row).map(drop)
}
