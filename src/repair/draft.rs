//! The catalog as it will be once the plan is applied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pages::{Pages, keys_with};
use super::step::{Origin, Step};
use super::table_files::TableFiles;
use crate::catalog::entities::{DATA_FILE, DataFile, DeleteFile};
use crate::catalog::system::{DATA_FILE_INDEX, INLINED_INSERT};
use crate::catalog::{Catalog, Entity, Stored, classify, counter_value, key_text};
use crate::error::{Error, Result};
use crate::lake::{FileId, TableId};

/// Why a fix was not added.
pub enum Stop {
    /// The evidence does not leave one answer. This says why.
    Manual(String),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Planned<T = ()> = Result<T, Stop>;

pub(super) fn manual<T>(reason: impl Into<String>) -> Planned<T> {
    Err(Stop::Manual(reason.into()))
}

struct Write {
    /// `None` deletes the key.
    after: Option<Vec<u8>>,
    origin: Arc<Origin>,
    order: usize,
}

pub(super) struct Draft<'a> {
    pub catalog: &'a Catalog,
    stored: Pages<'a>,
    writes: BTreeMap<Vec<u8>, Write>,
    /// Of the fix in hand.
    origin: Arc<Origin>,
    /// What the fix in hand replaced in `writes`, so that it can be taken back whole.
    replaced: Vec<(Vec<u8>, Option<Write>)>,
    /// Of the table that was last asked for.
    files: Option<TableFiles>,
    /// Those whose row or index entry has changed since `files` was last asked for.
    changed_files: BTreeSet<FileId>,
}

impl<'a> Draft<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            stored: Pages::new(catalog),
            writes: BTreeMap::new(),
            origin: Arc::default(),
            replaced: Vec::new(),
            files: None,
            changed_files: BTreeSet::new(),
        }
    }

    /// Keeps all of a fix's writes or none.
    pub fn attempt(
        &mut self,
        origin: Arc<Origin>,
        fix: impl FnOnce(&mut Self) -> Planned,
    ) -> Planned {
        self.origin = origin;
        let outcome = fix(self);
        let replaced = std::mem::take(&mut self.replaced);
        if outcome.is_err() {
            for (key, earlier) in replaced.into_iter().rev() {
                self.note_change(&key);
                match earlier {
                    Some(write) => self.writes.insert(key, write),
                    None => self.writes.remove(&key),
                };
            }
        }
        outcome
    }

    pub fn len(&self) -> usize {
        self.writes.len()
    }

    /// The writes that change something, in the order in which they were planned.
    pub fn into_steps(mut self) -> Vec<Step> {
        let mut writes = Vec::from_iter(self.writes);
        writes.sort_unstable_by_key(|(_, write)| write.order);
        let mut steps = Vec::with_capacity(writes.len());
        for (key, write) in writes {
            let before = self.stored.rows.remove(&key);
            if before != write.after {
                steps.push(Step {
                    key: Some(key),
                    before,
                    after: write.after,
                    ..Step::proposed(write.origin)
                });
            }
        }
        steps
    }
}

/// Reading.
impl Draft<'_> {
    /// The fixes will come to these tables, mostly in the order of their ids. All will need the rows of `at_once`.
    pub fn expect(&mut self, tables: BTreeSet<TableId>, at_once: &[&Entity]) -> Result<()> {
        self.stored.expect(tables, at_once)
    }

    /// No further fix is expected to read the table.
    pub fn leave(&mut self, table_id: TableId) {
        self.stored
            .release(table_id, |key| self.writes.contains_key(key));
    }

    pub fn get(&mut self, key: &[u8]) -> Planned<Option<&[u8]>> {
        self.stored.load(key)?;
        Ok(match self.writes.get(key) {
            Some(write) => write.after.as_deref(),
            None => self.stored.rows.get(key).map(Vec::as_slice),
        })
    }

    /// A row that does not decode makes the fix manual.
    pub fn row<R: Stored>(&mut self, key: &[u8]) -> Planned<Option<R>> {
        let Some(value) = self.get(key)? else {
            return Ok(None);
        };
        match R::from_value(value) {
            Ok(row) => Ok(Some(row)),
            Err(_) => manual(format!("{} does not decode.", key_text(key))),
        }
    }

    /// So does one that is absent.
    pub fn existing<R: Stored>(&mut self, key: &[u8]) -> Planned<R> {
        match self.row(key)? {
            Some(row) => Ok(row),
            None => manual(format!("{} is gone.", key_text(key))),
        }
    }

    /// Those of removed rows are among them.
    pub fn keys(&mut self, entity: &Entity, leading_ids: &[u64]) -> Planned<BTreeSet<Vec<u8>>> {
        let prefix = entity.key(leading_ids);
        self.stored.load(&prefix)?;
        let keys = keys_with(&self.stored.rows, &prefix).chain(keys_with(&self.writes, &prefix));
        Ok(keys.filter(|key| entity.matches(key)).cloned().collect())
    }

    /// The rows of one kind whose keys start with these ids, with those keys.
    pub fn entries<R: Stored>(&mut self, leading_ids: &[u64]) -> Planned<Vec<(Vec<u8>, R)>> {
        let mut entries = Vec::new();
        for key in self.keys(R::ENTITY, leading_ids)? {
            if let Some(row) = self.row(&key)? {
                entries.push((key, row));
            }
        }
        Ok(entries)
    }

    pub fn rows<R: Stored>(&mut self, leading_ids: &[u64]) -> Planned<Vec<R>> {
        let entries = self.entries(leading_ids)?;
        Ok(entries.into_iter().map(|(_, row)| row).collect())
    }

    /// For the kinds of row whose keys start with the table's id.
    pub fn of_table<R: Stored>(&mut self, table_id: TableId) -> Planned<Vec<R>> {
        self.rows(&[table_id.0])
    }

    pub fn delete_files_of(&mut self, data_file_id: FileId) -> Planned<Vec<DeleteFile>> {
        self.rows(&[data_file_id.0])
    }

    /// `None` if the counter is absent or does not decode.
    pub fn number(&mut self, counter: &Entity) -> Planned<Option<u64>> {
        let value = self.get(counter.prefix)?;
        Ok(value.and_then(|value| counter.decode_number(value).ok()))
    }

    pub fn writes_to(&self, entity: &Entity) -> bool {
        keys_with(&self.writes, entity.prefix).next().is_some()
    }
}

/// A table's data files.
impl Draft<'_> {
    /// Asking again for the same table costs only what has changed since.
    pub fn files_of(&mut self, table_id: TableId) -> Planned<&TableFiles> {
        let kept = self.files.take().filter(|files| files.table_id == table_id);
        let files = match self.brought_up_to_date(kept)? {
            Some(files) => files,
            None => self.read_files(table_id)?,
        };
        Ok(self.files.insert(files))
    }

    /// The table's index entries that have no row. RockLake serves their files all the same.
    pub fn entries_without_rows(&mut self, table_id: TableId) -> Planned<Vec<DataFile>> {
        let mut entries = Vec::new();
        for key in self.keys(&DATA_FILE_INDEX, &[table_id.0])? {
            if let Some(value) = self.get(&key)?
                && let Ok(entry) = DataFile::from_value(value)
                && DATA_FILE_INDEX.key_of(&entry) == key
                && self.get(&entry.key())?.is_none()
            {
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    fn read_files(&mut self, table_id: TableId) -> Planned<TableFiles> {
        let inlined = self.of_table(table_id)?;
        let mut files = TableFiles::new(table_id, &inlined, self.entries_without_rows(table_id)?);
        for (key, file) in self.entries(&[table_id.0])? {
            if let Some([_, id]) = DATA_FILE.ids(&key) {
                files.put(FileId(id), file);
            }
        }
        Ok(files)
    }

    /// `None` if a changed file has no row, which can leave an index entry without one.
    fn brought_up_to_date(&mut self, files: Option<TableFiles>) -> Planned<Option<TableFiles>> {
        let changed = std::mem::take(&mut self.changed_files);
        let Some(mut files) = files else {
            return Ok(None);
        };
        for id in changed {
            match self.row(&DATA_FILE.key(&[files.table_id.0, id.0]))? {
                Some(file) => files.put(id, file),
                None => return Ok(None),
            }
        }
        Ok(Some(files))
    }

    fn note_change(&mut self, key: &[u8]) {
        let Some(table_id) = self.files.as_ref().map(|files| files.table_id.0) else {
            return;
        };
        let of_index = || {
            DATA_FILE_INDEX
                .ids(key)
                .map(|[table, _, file]| [table, file])
        };
        match (
            DATA_FILE.ids(key).or_else(of_index),
            INLINED_INSERT.ids(key),
        ) {
            (Some([table, file]), _) if table == table_id => {
                self.changed_files.insert(FileId(file));
            }
            (_, Some([table, _, _])) if table == table_id => self.files = None,
            _ => {}
        }
    }
}

/// Writing. Every value keeps the protobuf fields that this release does not know.
impl Draft<'_> {
    pub fn put(&mut self, row: &impl Stored) -> Planned {
        self.put_value(row.key(), row.to_value())
    }

    /// A row that stays as it is then counts for nothing, among the keys that one repair may write.
    pub fn put_if_changed(&mut self, row: &impl Stored) -> Planned {
        let (key, value) = (row.key(), row.to_value());
        if self.get(&key)? == Some(&value) {
            return Ok(());
        }
        self.put_value(key, value)
    }

    pub fn put_value(&mut self, key: Vec<u8>, mut value: Vec<u8>) -> Planned {
        if let (Some(entity), Some(original)) = (classify(&key), self.get(&key)?) {
            entity.keep_unknown_fields(original, &mut value);
        }
        self.set(key, Some(value))
    }

    /// Writes a value that was made from the one under another key.
    pub fn copy_value(&mut self, from: &[u8], to: Vec<u8>, mut value: Vec<u8>) -> Planned {
        if let (Some(entity), Some(original)) = (classify(&to), self.get(from)?) {
            entity.keep_unknown_fields(original, &mut value);
        }
        self.put_value(to, value)
    }

    /// Writes a row that was made from another, such as its new version.
    pub fn copy(&mut self, from: &[u8], row: &impl Stored) -> Planned {
        self.copy_value(from, row.key(), row.to_value())
    }

    /// Keeps the row under its key, which for a tag holds a hash that must not be computed anew.
    pub fn change<R: Stored>(&mut self, key: &[u8], change: impl FnOnce(&mut R)) -> Planned {
        let mut row = self.existing(key)?;
        change(&mut row);
        self.put_value(key.into(), row.to_value())
    }

    pub fn delete(&mut self, key: &[u8]) -> Planned {
        self.set(key.into(), None)
    }

    /// A counter never goes down.
    pub fn raise(&mut self, counter: &Entity, to: u64) -> Planned {
        match self.number(counter)? {
            Some(current) if current >= to => Ok(()),
            _ => self.set(counter.key(&[]), Some(counter_value(to))),
        }
    }

    fn set(&mut self, key: Vec<u8>, after: Option<Vec<u8>>) -> Planned {
        self.stored.load(&key)?;
        self.note_change(&key);
        // A key is one step, under the first reason to write it.
        let (origin, order) = match self.writes.get(&key) {
            Some(first) => (first.origin.clone(), first.order),
            None => (self.origin.clone(), self.writes.len()),
        };
        let write = Write {
            after,
            origin,
            order,
        };
        let earlier = self.writes.insert(key.clone(), write);
        self.replaced.push((key, earlier));
        Ok(())
    }
}
