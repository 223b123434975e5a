//! The catalog as it will be once the plan is applied.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::step::{Origin, Step};
use crate::catalog::entities::{
    COLUMN, DATA_FILE, DeleteFile, FILE_COLUMN_STATS, FILE_PARTITION_VALUE, FILE_VARIANT_STATS,
    SNAPSHOT, SNAPSHOT_CHANGES, TABLE_COLUMN_STATS,
};
use crate::catalog::system::{AUDIT, DATA_FILE_INDEX, INLINED_DELETE, INLINED_INSERT};
use crate::catalog::{Catalog, Entity, Stored, classify, counter_value, key_text};
use crate::error::Error;
use crate::lake::{FileId, TableId};
use crate::store::KeyRange;

/// Entities that are too large to read whole. Their rows are read one table or snapshot at a time.
static LARGE: [&Entity; 11] = [
    &SNAPSHOT,
    &SNAPSHOT_CHANGES,
    &COLUMN,
    &DATA_FILE,
    &DATA_FILE_INDEX,
    &TABLE_COLUMN_STATS,
    &FILE_COLUMN_STATS,
    &FILE_VARIANT_STATS,
    &FILE_PARTITION_VALUE,
    &INLINED_INSERT,
    &INLINED_DELETE,
];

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
    stored: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The prefixes whose rows are in `stored`.
    loaded: HashSet<Vec<u8>>,
    writes: BTreeMap<Vec<u8>, Write>,
    /// Of the fix in hand.
    origin: Arc<Origin>,
    /// What the fix in hand replaced in `writes`, so that it can be taken back whole.
    replaced: Vec<(Vec<u8>, Option<Write>)>,
}

impl<'a> Draft<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            stored: BTreeMap::new(),
            loaded: HashSet::new(),
            writes: BTreeMap::new(),
            origin: Arc::default(),
            replaced: Vec::new(),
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
        writes.sort_by_key(|(_, write)| write.order);
        let mut steps = Vec::new();
        for (key, write) in writes {
            let before = self.stored.remove(&key);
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
    /// Reads the neighbours of a key too, since a fix touches many rows of one table.
    fn load(&mut self, prefix: &[u8]) -> Planned {
        let page = page_of(prefix);
        if self.loaded.insert(page.into()) {
            let mut scan = self.catalog.database.scan(KeyRange::prefix(page))?;
            while let Some(row) = scan.next_row()? {
                self.stored.insert(row.key.into(), row.value.into());
            }
        }
        Ok(())
    }

    pub fn get(&mut self, key: &[u8]) -> Planned<Option<&[u8]>> {
        self.load(key)?;
        Ok(match self.writes.get(key) {
            Some(write) => write.after.as_deref(),
            None => self.stored.get(key).map(Vec::as_slice),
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
        self.load(&prefix)?;
        let keys = keys_with(&self.stored, &prefix).chain(keys_with(&self.writes, &prefix));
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

/// Writing. Every value keeps the protobuf fields that this release does not know.
impl Draft<'_> {
    pub fn put(&mut self, row: &impl Stored) -> Planned {
        self.put_value(row.key(), row.to_value())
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
        self.load(&key)?;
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

/// The start of a key that says which rows are read along with it.
fn page_of(key: &[u8]) -> &[u8] {
    const TAG_BYTES: usize = 1;
    let is_system_key = key.starts_with(&AUDIT.prefix[..TAG_BYTES]);
    let length = match LARGE.iter().find(|entity| key.starts_with(entity.prefix)) {
        Some(entity) => entity.prefix.len() + size_of::<u64>(),
        // Their neighbours are the audit entries, which hold whole earlier repairs.
        None if is_system_key => key.len(),
        None => TAG_BYTES,
    };
    &key[..length.min(key.len())]
}

fn keys_with<'m, V>(
    map: &'m BTreeMap<Vec<u8>, V>,
    prefix: &'m [u8],
) -> impl Iterator<Item = &'m Vec<u8>> {
    let from_prefix = map.range(prefix.to_vec()..).map(|(key, _)| key);
    from_prefix.take_while(move |key| key.starts_with(prefix))
}
