//! The stored rows that a draft has read. A key is read with its neighbours, since a fix touches many rows of one table.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::catalog::entities::{
    COLUMN, DATA_FILE, FILE_COLUMN_STATS, FILE_PARTITION_VALUE, FILE_VARIANT_STATS, SNAPSHOT,
    SNAPSHOT_CHANGES, TABLE_COLUMN_STATS,
};
use crate::catalog::system::{AUDIT, DATA_FILE_INDEX, INLINED_DELETE, INLINED_INSERT};
use crate::catalog::{Catalog, Entity};
use crate::error::Result;
use crate::lake::TableId;
use crate::store::{KeyRange, Scan};

/// These are too large to read whole, so a page holds the rows of one table.
static BY_TABLE: [&Entity; 9] = [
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
static BY_SNAPSHOT: [&Entity; 2] = [&SNAPSHOT, &SNAPSHOT_CHANGES];

/// Past this many rows between two pages, a new scan costs less than reading on.
const MOST_PASSED_OVER: usize = 10_000;

pub(super) struct Pages<'a> {
    catalog: &'a Catalog,
    pub rows: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The prefixes whose rows are in `rows`.
    loaded: HashSet<Vec<u8>>,
    expected: BTreeSet<TableId>,
    /// By their entity's prefix.
    sweeps: HashMap<&'static [u8], Sweep<'a>>,
}

/// One scan of an entity through all the expected tables. A scan for each would cost a round trip to storage.
struct Sweep<'a> {
    scan: Scan<'a>,
    /// No row from this key on has been taken.
    resumes_at: Vec<u8>,
}

impl<'a> Pages<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            rows: BTreeMap::new(),
            loaded: HashSet::new(),
            expected: BTreeSet::new(),
            sweeps: HashMap::new(),
        }
    }

    /// These tables will be asked for, mostly in the order of their ids. The rows of `at_once` start on their way.
    pub fn expect(&mut self, tables: BTreeSet<TableId>, at_once: &[&Entity]) -> Result<()> {
        self.expected = tables;
        self.sweeps.clear();
        if let Some(&first) = self.expected.first() {
            for entity in at_once {
                let sweep = self.start_sweep(entity, first)?;
                self.sweeps.insert(entity.prefix, sweep);
            }
        }
        Ok(())
    }

    /// Makes sure that `rows` has every stored key with this prefix.
    pub fn load(&mut self, prefix: &[u8]) -> Result<()> {
        let page = page_of(prefix);
        if self.loaded.contains(page) {
            return Ok(());
        }
        match table_page(page).filter(|(_, table_id)| self.expected.contains(table_id)) {
            Some((entity, table_id)) => {
                let mut sweep = self.sweep_to(entity, table_id)?;
                self.take(&mut sweep.scan, page)?;
                sweep.resumes_at = [page, &[0]].concat();
                self.sweeps.insert(entity.prefix, sweep);
            }
            None => {
                let mut scan = self.catalog.database.scan(KeyRange::prefix(page))?;
                self.take(&mut scan, page)?;
            }
        }
        self.loaded.insert(page.into());
        Ok(())
    }

    /// Frees the table's pages, apart from the keys that are still needed. They are read again if asked for.
    pub fn release(&mut self, table_id: TableId, is_needed: impl Fn(&[u8]) -> bool) {
        for entity in BY_TABLE {
            let page = entity.key(&[table_id.0]);
            if !self.loaded.remove(&page) {
                continue;
            }
            let unneeded = keys_with(&self.rows, &page).filter(|key| !is_needed(key));
            for key in Vec::from_iter(unneeded.cloned()) {
                self.rows.remove(&key);
            }
        }
    }

    fn take(&mut self, scan: &mut Scan, page: &[u8]) -> Result<()> {
        while let Some(row) = scan.peek()?.filter(|row| row.key.starts_with(page)) {
            self.rows.insert(row.key.into(), row.value.into());
            scan.next_row()?;
        }
        Ok(())
    }

    /// A sweep whose next row is the table's first, or lies after the table.
    fn sweep_to(&mut self, entity: &Entity, table_id: TableId) -> Result<Sweep<'a>> {
        let page = entity.key(&[table_id.0]);
        let under_way = self.sweeps.remove(entity.prefix);
        if let Some(mut sweep) = under_way.filter(|sweep| sweep.resumes_at <= page) {
            for _ in 0..MOST_PASSED_OVER {
                if sweep.scan.peek()?.is_none_or(|row| *row.key >= *page) {
                    return Ok(sweep);
                }
                sweep.scan.next_row()?;
            }
        }
        self.start_sweep(entity, table_id)
    }

    fn start_sweep(&self, entity: &Entity, first: TableId) -> Result<Sweep<'a>> {
        let last = self.expected.last().unwrap_or(&first);
        let range = KeyRange {
            start: entity.key(&[first.0]),
            end: KeyRange::prefix(&entity.key(&[last.0])).end,
        };
        Ok(Sweep {
            resumes_at: range.start.clone(),
            scan: self.catalog.database.scan(range)?,
        })
    }
}

/// The start of a key that says which rows are read along with it.
fn page_of(key: &[u8]) -> &[u8] {
    const TAG_BYTES: usize = 1;
    let is_system_key = key.starts_with(&AUDIT.prefix[..TAG_BYTES]);
    let mut large = BY_TABLE.iter().chain(&BY_SNAPSHOT);
    let length = match large.find(|entity| key.starts_with(entity.prefix)) {
        Some(entity) => entity.prefix.len() + size_of::<u64>(),
        // Their neighbours are the audit entries, which hold whole earlier repairs.
        None if is_system_key => key.len(),
        None => TAG_BYTES,
    };
    &key[..length.min(key.len())]
}

/// `None` unless the page is one table's.
fn table_page(page: &[u8]) -> Option<(&'static Entity, TableId)> {
    BY_TABLE.iter().find_map(|&entity| {
        let id = page.strip_prefix(entity.prefix)?.try_into().ok()?;
        Some((entity, TableId(u64::from_be_bytes(id))))
    })
}

pub(super) fn keys_with<'m, V>(
    map: &'m BTreeMap<Vec<u8>, V>,
    prefix: &'m [u8],
) -> impl Iterator<Item = &'m Vec<u8>> {
    let from_prefix = map.range(prefix.to_vec()..).map(|(key, _)| key);
    from_prefix.take_while(move |key| key.starts_with(prefix))
}
