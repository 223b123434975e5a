//! One table's data files in a draft, indexed and added up, so that a fix of one file need not read all the others.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::catalog::entities::DataFile;
use crate::catalog::system::InlinedInsert;
use crate::catalog::{Fields, paths};
use crate::lake::{FileId, SnapshotId, TableId};

pub struct TableFiles {
    pub table_id: TableId,
    by_id: BTreeMap<FileId, DataFile>,
    by_lineage: BTreeSet<(u64, FileId)>,
    by_begin: BTreeSet<(SnapshotId, FileId)>,
    by_row_id_end: BTreeSet<(u64, FileId)>,
    /// The index entries that had no row at the start, by their file's name.
    entries_without_rows: HashMap<String, Vec<DataFile>>,
    rows_inserted: u128,
    live_bytes: u128,
    inlined_row_id_end: u64,
}

/// The id after the file's last row.
pub fn row_id_end(file: &DataFile) -> u64 {
    file.row_id_start().saturating_add(file.record_count)
}

impl TableFiles {
    pub fn new(table_id: TableId, inlined: &[InlinedInsert], without_rows: Vec<DataFile>) -> Self {
        let mut entries_without_rows = HashMap::<String, Vec<_>>::new();
        for entry in without_rows {
            let name = paths::file_name(&entry.path).into();
            entries_without_rows.entry(name).or_default().push(entry);
        }
        let inlined_ends = inlined.iter().map(|row| row.row_id.saturating_add(1));
        Self {
            table_id,
            by_id: BTreeMap::new(),
            by_lineage: BTreeSet::new(),
            by_begin: BTreeSet::new(),
            by_row_id_end: BTreeSet::new(),
            entries_without_rows,
            rows_inserted: inlined.len() as u128,
            live_bytes: 0,
            inlined_row_id_end: inlined_ends.max().unwrap_or(0),
        }
    }

    /// Adds the file, or replaces the one that has this id in its key.
    pub fn put(&mut self, id: FileId, file: DataFile) {
        if let Some(old) = self.by_id.remove(&id) {
            self.by_lineage.remove(&(paths::lineage(&old.path), id));
            self.by_begin.remove(&(old.lifetime().begin, id));
            self.by_row_id_end.remove(&(row_id_end(&old), id));
            self.rows_inserted -= u128::from(old.record_count);
            self.live_bytes -= live_bytes_of(&old);
        }
        self.by_lineage.insert((paths::lineage(&file.path), id));
        self.by_begin.insert((file.lifetime().begin, id));
        self.by_row_id_end.insert((row_id_end(&file), id));
        self.rows_inserted += u128::from(file.record_count);
        self.live_bytes += live_bytes_of(&file);
        self.by_id.insert(id, file);
    }

    /// By id, as are the other lists.
    pub fn all(&self) -> impl Iterator<Item = &DataFile> {
        self.by_id.values()
    }

    /// The files of this name, and those that repairs wrote in their place.
    pub fn in_lineage_of(&self, path: &str) -> impl Iterator<Item = &DataFile> + use<'_> {
        self.filed_under(&self.by_lineage, paths::lineage(path))
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a DataFile> {
        let files = self.in_lineage_of(name);
        files.filter(move |file| paths::file_name(&file.path) == name)
    }

    pub fn begun_at(&self, snapshot: SnapshotId) -> impl Iterator<Item = &DataFile> {
        self.filed_under(&self.by_begin, snapshot)
    }

    /// The live file that is this one, or that a repair wrote in its place.
    pub fn successor_of(&self, file: &DataFile) -> Option<&DataFile> {
        let lineage = self.in_lineage_of(&file.path);
        lineage.filter(|own| own.lifetime().is_open()).last()
    }

    /// The index entries of this name that have no row. RockLake serves their files all the same.
    pub fn served_without_row(&self, name: &str) -> impl Iterator<Item = &DataFile> + use<'_> {
        let entries = self.entries_without_rows.get(name).into_iter().flatten();
        entries.filter(|entry| !self.by_id.contains_key(&FileId(entry.data_file_id)))
    }

    /// With the inlined and the deleted ones. When `record_count` equals the number of live rows, DuckLake takes it
    /// that none was ever deleted, and answers min() and max() from the bounds.
    pub fn rows_inserted(&self) -> u64 {
        self.rows_inserted.try_into().unwrap_or(u64::MAX)
    }

    pub fn live_bytes(&self) -> u64 {
        self.live_bytes.try_into().unwrap_or(u64::MAX)
    }

    /// The id after the highest that a file or an inlined row has.
    pub fn next_row_id(&self) -> u64 {
        let of_files = self.by_row_id_end.last().map_or(0, |(end, _)| *end);
        of_files.max(self.inlined_row_id_end)
    }

    fn filed_under<'a, K: Ord + Copy>(
        &'a self,
        index: &'a BTreeSet<(K, FileId)>,
        key: K,
    ) -> impl Iterator<Item = &'a DataFile> {
        let ids = index.range((key, FileId(0))..=(key, FileId(u64::MAX)));
        ids.filter_map(|(_, id)| self.by_id.get(id))
    }
}

fn live_bytes_of(file: &DataFile) -> u128 {
    if file.lifetime().is_open() {
        file.file_size_bytes.into()
    } else {
        0
    }
}
