//! Compares one table's data file rows with the index that RockLake lists files from.

use std::collections::{BTreeMap, BTreeSet};

use super::decode::{BadRow, Fault, Mend, decode};
use super::in_place;
use super::keys::{key_of, numbers_in};
use crate::catalog::entities::{self as stored, DATA_FILE};
use crate::catalog::system::DATA_FILE_INDEX;
use crate::catalog::{Fields, Stored};
use crate::checks::engine::{FileSlice, SliceContents};
use crate::lake::{DataFile, FileId, Lifetime, Row as _, SnapshotId};
use crate::store::Row;

/// Where rows and entries disagree, and what can safely be done about it.
#[derive(Default)]
pub struct IndexFaults<'a> {
    pub missing: Vec<MissingEntry<'a>>,
    pub differing: Vec<DifferingEntry<'a>>,
    pub orphaned: Vec<OrphanedEntry>,
    pub bad_rows: Vec<BadRow>,
}

pub struct MissingEntry<'a> {
    pub file: &'a DataFile,
    pub key: Vec<u8>,
    /// What to write, if that is safe.
    pub value: Option<Vec<u8>>,
    /// Another entry serves the file's path at the same time.
    pub would_double_rows: bool,
}

pub struct DifferingEntry<'a> {
    pub file: &'a DataFile,
    pub key: Vec<u8>,
    pub entry: DataFile,
    pub fields: Vec<&'static str>,
}

/// An entry that no row accounts for.
pub struct OrphanedEntry {
    pub key: Vec<u8>,
    pub entry: DataFile,
    pub can_be_deleted: bool,
}

/// One table's data file rows as stored, so that index entries are compared without being decoded.
#[derive(Default)]
pub struct StoredFiles {
    values: Vec<u8>,
    ends: Vec<usize>,
    bad_rows: BTreeMap<FileId, BadRow>,
}

impl StoredFiles {
    /// Empty, with room for a table like this one.
    pub fn like(&self) -> Self {
        Self {
            values: Vec::with_capacity(self.values.len()),
            ends: Vec::with_capacity(self.ends.len()),
            bad_rows: BTreeMap::new(),
        }
    }

    pub fn capacity(&self) -> usize {
        self.ends.capacity()
    }

    #[inline]
    pub fn add(&mut self, row: Row, contents: &mut SliceContents) {
        match add_file(row, contents) {
            Ok(_) => {
                self.values.extend_from_slice(row.value);
                self.ends.push(self.values.len());
            }
            Err((id, bad)) => {
                self.bad_rows.insert(id, *bad);
            }
        }
    }

    fn value(&self, position: usize) -> &[u8] {
        let start = if position == 0 {
            0
        } else {
            self.ends[position - 1]
        };
        &self.values[start..self.ends[position]]
    }
}

/// A row that cannot be used is noted in `contents` too.
#[inline]
pub fn add_file<'a>(
    row: Row,
    contents: &'a mut SliceContents,
) -> Result<&'a DataFile, (FileId, Box<BadRow>)> {
    let in_full = || decode::<stored::DataFile>(&DATA_FILE, row).map(DataFile::from);
    match in_place::data_file(row).map_or_else(in_full, Ok) {
        Ok(file) => {
            let position = contents.files.len();
            contents.files.push(file);
            Ok(&contents.files[position])
        }
        Err(bad) => {
            let id = FileId(numbers_in(row.key).pop().unwrap_or_default());
            contents.unreadable_files.insert(id);
            contents.has_unreadable_rows = true;
            Err((id, bad))
        }
    }
}

/// The index entry for a row: its own bytes where they will do, which keeps fields that we do not know.
pub fn entry_for(row: &[u8]) -> Vec<u8> {
    match stored::DataFile::from_value(row) {
        Ok(file) if file.partial_max.is_some() => file.index_entry().to_value(),
        _ => row.into(),
    }
}

pub struct Comparison<'a> {
    table: &'a FileSlice<'a>,
    rows: StoredFiles,
    /// By position in the table's files.
    is_indexed: Vec<bool>,
    next_position: usize,
    /// Entries under a file's own key that cannot be used, by that file's position.
    garbled: BTreeMap<usize, BadRow>,
    strays: Vec<Stray>,
    /// The bad data file rows for which an entry was seen.
    copied: BTreeSet<FileId>,
    faults: IndexFaults<'a>,
}

/// An entry under a key that no readable row has.
struct Stray {
    key: Vec<u8>,
    /// RockLake also serves an entry that contradicts its key.
    served: Option<DataFile>,
    bad: Option<BadRow>,
    /// Of the data file with the id in its key.
    position: Option<usize>,
    /// It is that file's row, under a wrong key.
    is_exact_copy: bool,
}

impl<'a> Comparison<'a> {
    pub fn new(table: &'a FileSlice<'a>, rows: StoredFiles) -> Self {
        Self {
            table,
            rows,
            is_indexed: vec![false; table.files.len()],
            next_position: 0,
            garbled: BTreeMap::new(),
            strays: Vec::new(),
            copied: BTreeSet::new(),
            faults: IndexFaults::default(),
        }
    }

    /// The key must have the index's shape: a tag, the table, the begin and the file.
    #[inline]
    pub fn add_entry(&mut self, entry: Row) {
        let (_, [_, begin, id]) = entry.key.as_rchunks() else {
            return;
        };
        let begin = SnapshotId(u64::from_be_bytes(*begin));
        let id = FileId(u64::from_be_bytes(*id));
        // The index goes by snapshot, which is mostly the order of the ids too.
        let is_next = self
            .table
            .files
            .get(self.next_position)
            .is_some_and(|file| file.id == id);
        let position = if is_next {
            Some(self.next_position)
        } else {
            self.table.position_of(id)
        };
        self.next_position = position.map_or(0, |position| position + 1);
        match position {
            Some(position) if self.table.files[position].lifetime.begin == begin => {
                self.is_indexed[position] = true;
                if entry.value != self.rows.value(position) {
                    self.compare_fields(entry, position);
                }
            }
            position => self.add_stray(entry, id, position),
        }
    }

    fn compare_fields(&mut self, entry: Row, position: usize) {
        let copy: stored::DataFile = match decode(&DATA_FILE_INDEX, entry) {
            Ok(copy) => copy,
            Err(bad) => {
                self.garbled.insert(position, *bad);
                return;
            }
        };
        let Ok(row) = stored::DataFile::from_value(self.rows.value(position)) else {
            return;
        };
        if copy == row.index_entry() {
            return;
        }
        let fields: Vec<_> = row
            .names()
            .iter()
            .copied()
            .filter(|name| row.field(name) != copy.field(name))
            .collect();
        if !fields.is_empty() {
            let file = &self.table.files[position];
            self.faults.differing.push(DifferingEntry {
                file,
                key: entry.key.into(),
                entry: copy.into(),
                fields,
            });
        }
    }

    fn add_stray(&mut self, entry: Row, id: FileId, position: Option<usize>) {
        let decoded = decode::<stored::DataFile>(&DATA_FILE_INDEX, entry);
        if decoded.is_ok()
            && let Some(bad_row) = self.rows.bad_rows.get_mut(&id)
        {
            // With a second entry, either could be the true one.
            let is_only_copy = self.copied.insert(id);
            let can_restore = is_only_copy && bad_row.fault == Fault::Undecodable;
            bad_row.mend = can_restore.then(|| Mend::CopyFrom {
                key: entry.key.into(),
                value: entry.value.into(),
            });
            return;
        }
        let is_exact_copy = position.is_some_and(|position| {
            let is_retained = self
                .table
                .model
                .history
                .retains(self.table.files[position].lifetime);
            is_retained && entry.value == self.rows.value(position)
        });
        self.strays.push(Stray {
            key: entry.key.into(),
            served: stored::DataFile::from_value(entry.value)
                .ok()
                .map(DataFile::from),
            bad: decoded.err().map(|bad| *bad),
            position,
            is_exact_copy,
        });
    }

    pub fn finish(mut self) -> IndexFaults<'a> {
        let mut served = ServedPaths {
            table: self.table,
            by_path: BTreeMap::new(),
        };
        let in_doubt = self.settle_strays(&mut served);
        if self.is_indexed.contains(&false) || !self.garbled.is_empty() {
            for (position, file) in self.table.files.iter().enumerate() {
                if self.is_indexed[position] && !self.garbled.contains_key(&position) {
                    served.add(file);
                }
            }
            self.settle_garbled(&mut served);
            self.settle_missing(&mut served, &in_doubt);
        }
        self.faults
            .bad_rows
            .extend(self.rows.bad_rows.into_values());
        self.faults
    }

    /// Returns the files whose only entry is a stray. Either it or the row may be the true one.
    fn settle_strays(&mut self, served: &mut ServedPaths) -> BTreeSet<usize> {
        let mut in_doubt = BTreeSet::new();
        for stray in std::mem::take(&mut self.strays) {
            let can_be_deleted = self.is_redundant(&stray);
            if !can_be_deleted {
                in_doubt.extend(stray.position);
                stray.served.iter().for_each(|entry| served.add(entry));
            }
            if let Some(mut bad) = stray.bad {
                bad.mend = can_be_deleted.then_some(Mend::Delete);
                self.faults.bad_rows.push(bad);
            } else if let Some(entry) = stray.served {
                self.faults.orphaned.push(OrphanedEntry {
                    key: stray.key,
                    entry,
                    can_be_deleted,
                });
            }
        }
        in_doubt
    }

    fn is_redundant(&self, stray: &Stray) -> bool {
        let Some(position) = stray.position else {
            return false;
        };
        let may_be_another_file = match (&stray.bad, &stray.served) {
            (Some(bad), _) if bad.fault == Fault::OutOfRange => return false,
            (None, Some(entry)) => entry.path.text != self.table.files[position].path.text,
            _ => false,
        };
        stray.is_exact_copy || (self.is_indexed[position] && !may_be_another_file)
    }

    fn settle_garbled(&mut self, served: &mut ServedPaths) {
        for (position, mut bad) in std::mem::take(&mut self.garbled) {
            let file = &self.table.files[position];
            if !served.overlaps(file) {
                served.add(file);
                bad.mend = Some(Mend::CopyFrom {
                    key: key_of(&file.row_id()),
                    value: entry_for(self.rows.value(position)),
                });
            }
            self.faults.bad_rows.push(bad);
        }
    }

    fn settle_missing(&mut self, served: &mut ServedPaths, in_doubt: &BTreeSet<usize>) {
        for (position, file) in self.table.files.iter().enumerate() {
            if self.is_indexed[position] {
                continue;
            }
            let would_double_rows = served.overlaps(file);
            let mut value = None;
            if !would_double_rows && !in_doubt.contains(&position) {
                served.add(file);
                value = Some(entry_for(self.rows.value(position)));
            }
            let key = DATA_FILE_INDEX.key(&[file.table_id.0, file.lifetime.begin.0, file.id.0]);
            self.faults.missing.push(MissingEntry {
                file,
                key,
                value,
                would_double_rows,
            });
        }
    }
}

/// When a table's index serves each path.
struct ServedPaths<'a> {
    table: &'a FileSlice<'a>,
    by_path: BTreeMap<String, Vec<Lifetime>>,
}

impl ServedPaths<'_> {
    fn add(&mut self, file: &DataFile) {
        let lifetimes = self.by_path.entry(self.table.path_of(file)).or_default();
        lifetimes.extend(self.table.model.retained(file.lifetime));
    }

    fn overlaps(&self, file: &DataFile) -> bool {
        let mut lifetimes = self
            .by_path
            .get(&self.table.path_of(file))
            .into_iter()
            .flatten();
        lifetimes.any(|served| served.intersect(file.lifetime).is_some())
    }
}
