//! Finds the Parquet files of commits of which the catalog has no trace: no row names them, and they date from then.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use chrono::{DateTime, Utc};

use super::commits::Vanished;
use crate::analysis::Lake;
use crate::catalog::entities::{DATA_FILE, DELETE_FILE, DataFile, DeleteFile, SNAPSHOT, Snapshot};
use crate::catalog::{Catalog, parse_time};
use crate::error::Result;
use crate::files::{Footer, Listing, Object, SNAPSHOT_FIELD, TableDirectories};
use crate::lake::{TableId, paths};

pub struct LostFile {
    pub table_id: TableId,
    pub path: String,
}

/// When the lost commits wrote their files.
struct Window {
    times: Range<DateTime<Utc>>,
    /// The ids that they and the next commit gave to files, if that is known.
    file_ids: Option<Range<u64>>,
    ids_in_use: u64,
}

/// By table. There are none without a data root.
pub fn find(catalog: &Catalog, vanished: BTreeSet<Vanished>) -> Result<Vec<LostFile>> {
    let mut windows = Vec::new();
    for commits in vanished {
        windows.extend(Window::of(catalog, commits)?);
    }
    let Some(root) = catalog.data_root()?.known().filter(|_| !windows.is_empty()) else {
        return Ok(Vec::new());
    };
    let listing = Listing::read(catalog.database.store(), root)?;
    let is_in = |windows: &[Window], object: &Object| {
        windows
            .iter()
            .any(|own| own.times.contains(&object.created()))
    };
    let mut candidates: BTreeMap<_, _> = listing
        .unmarked(Some(catalog.location()))
        .filter(|object| is_in(&windows, object))
        .map(|object| (object.name(), object))
        .collect();
    let mut note = |id: u64, path: &str| {
        candidates.remove(paths::file_name(path));
        for window in &mut windows {
            window.ids_in_use += u64::from(
                window
                    .file_ids
                    .as_ref()
                    .is_some_and(|ids| ids.contains(&id)),
            );
        }
    };
    catalog.each_readable(DATA_FILE.range(), |row: DataFile| {
        note(row.data_file_id, &row.path)
    })?;
    catalog.each_readable(DELETE_FILE.range(), |row: DeleteFile| {
        note(row.delete_file_id, &row.path)
    })?;
    windows.retain(Window::may_have_added_files);

    let names = Lake::RockLake(catalog).table_names()?;
    let directories = TableDirectories::new(&listing, &names);
    let mut by_table = BTreeMap::<_, Vec<_>>::new();
    for object in candidates.into_values().filter(|own| is_in(&windows, own)) {
        let mut tables = directories.tables_of(object).to_vec();
        tables.retain(|&id| names.table(id).is_some_and(|row| row.lifetime.is_open()));
        if let [table_id] = tables[..] {
            by_table.entry(table_id).or_default().push(object);
        }
    }
    let mut lost = Vec::new();
    for (table_id, objects) in by_table {
        let has_deletes = objects.iter().any(|object| object.holds_deletes());
        for object in objects {
            if changes_rows(&listing, object, has_deletes)? {
                let path = listing.location(object).to_string();
                lost.push(LostFile { table_id, path });
            }
        }
    }
    Ok(lost)
}

/// A merge, a flush or a rewrite only moves rows, so its output would double them. Such a file keeps their snapshots or
/// their row ids. An UPDATE's keeps row ids too, but comes with a delete file.
fn changes_rows(listing: &Listing, object: &Object, has_deletes: bool) -> Result<bool> {
    let store = listing.store();
    let Ok(footer) = store.call().wait(Footer::read(store, object.target()))? else {
        return Ok(false);
    };
    let keeps_snapshots = footer.fields().any(|(_, id)| id == Some(SNAPSHOT_FIELD));
    let keeps_row_ids = footer.row_id_position().is_some();
    Ok(object.holds_deletes() || (!keeps_snapshots && (!keeps_row_ids || has_deletes)))
}

impl Window {
    fn of(catalog: &Catalog, commits: Vanished) -> Result<Option<Self>> {
        let row = |id| catalog.readable::<Snapshot>(&SNAPSHOT.key(&[id]));
        let (before, after) = (
            row(commits.previous)?,
            commits.next.map(row).transpose()?.flatten(),
        );
        let time = |row: &Option<Snapshot>| parse_time(&row.as_ref()?.snapshot_time);
        let next_id = |row: &Option<Snapshot>| row.as_ref()?.next_file_id;
        let end = match commits.next {
            Some(_) => time(&after),
            None => Some(DateTime::<Utc>::MAX_UTC),
        };
        Ok(time(&before).zip(end).map(|(start, end)| Self {
            times: start..end,
            file_ids: next_id(&before)
                .zip(next_id(&after))
                .map(|(low, high)| low..high),
            ids_in_use: 0,
        }))
    }

    /// If every id has its row, a file from that time is of a transaction that failed.
    fn may_have_added_files(&self) -> bool {
        let ids = self.file_ids.as_ref();
        ids.is_none_or(|ids| ids.end.saturating_sub(ids.start) > self.ids_in_use)
    }
}
