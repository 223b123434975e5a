//! The audit entries that a catalog stores. `record` is one entry, and `steps` the form of its steps.

mod record;
mod steps;

use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::record::{Entry, Record};
use self::record::{PART_SEPARATOR, PARTS_FORMAT};
use crate::catalog::system::AUDIT;
use crate::catalog::{Catalog, enveloped, payload};
use crate::error::Result;
use crate::lake::SnapshotId;
use crate::store::write::Change;

/// The name of the entry or part ends it, so that none overwrites another of the same snapshot.
pub(super) fn key(snapshot: SnapshotId, name: &str) -> Vec<u8> {
    [&AUDIT.key(&[snapshot.0]), name.as_bytes()].concat()
}

/// What stores the record in a RockLake catalog. `snapshot` is the latest once its steps are applied.
pub(super) fn changes(record: &Record, snapshot: SnapshotId) -> Result<Vec<Change>> {
    let stored = record.to_stored(snapshot)?.into_iter();
    let changes =
        stored.map(|(name, json)| (key(snapshot, &name), Some(enveloped(json.as_bytes()))));
    Ok(changes.collect())
}

pub struct StoredEntry {
    pub key: Vec<u8>,
    pub seq: u64,
    pub content: Content,
}

pub enum Content {
    /// A repair or an undo.
    Ours(Entry, Record),
    /// One of those, with the reason why its record cannot be read.
    OursUnreadable(Entry, String),
    /// Written by another program.
    Foreign(Entry),
    Unreadable(String),
}

impl Content {
    /// The parser's errors can quote the entry, which holds whole rows, so they are left out.
    fn of_json(json: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let Ok(entry) = serde_json::from_slice::<Entry>(json) else {
            return Self::Unreadable("it is not an audit entry".into());
        };
        if let Ok(Some(Version { format })) = own_member(json)
            && format > u64::from(PARTS_FORMAT)
        {
            let problem = format!("it has format {format}, from a later rocklake_doctor");
            return Self::OursUnreadable(entry, problem);
        }
        match own_member(json) {
            Ok(Some(record)) => Self::Ours(entry, record),
            Ok(None) => Self::Foreign(entry),
            Err(_) => Self::OursUnreadable(entry, "its repair record does not decode".into()),
        }
    }
}

fn own_member<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<Option<T>> {
    #[derive(Deserialize)]
    struct Members<T> {
        rocklake_doctor: Option<T>,
    }
    Ok(serde_json::from_slice::<Members<T>>(json)?.rocklake_doctor)
}

impl StoredEntry {
    pub fn record(&self) -> Option<&Record> {
        match &self.content {
            Content::Ours(_, record) => Some(record),
            _ => None,
        }
    }

    /// By its key, which holds the id even if the record cannot be read.
    pub(super) fn has_id(&self, repair_id: &str) -> bool {
        let after_snapshot_id = AUDIT.prefix.len() + size_of::<u64>();
        self.key.get(after_snapshot_id..) == Some(repair_id.as_bytes())
    }

    fn owns_part(&self, key: &[u8]) -> bool {
        let rest = key.strip_prefix(self.key.as_slice());
        rest.is_some_and(|rest| rest.starts_with(&[PART_SEPARATOR as u8]))
    }
}

/// Takes the stored values in key order, in which the parts of an entry follow it.
#[derive(Default)]
pub(super) struct Entries(Vec<StoredEntry>);

impl Entries {
    /// The error says why the value holds no JSON.
    pub fn add(&mut self, key: &[u8], seq: u64, json: Result<&[u8], String>) {
        if let Some(owner) = self.0.last_mut().filter(|last| last.owns_part(key)) {
            if let (Content::Ours(_, record), Ok(json)) = (&mut owner.content, json) {
                record.parts.push(String::from_utf8_lossy(json).into());
            }
            return;
        }
        self.0.push(StoredEntry {
            key: key.into(),
            seq,
            content: json.map_or_else(Content::Unreadable, Content::of_json),
        });
    }

    pub fn oldest_first(mut self) -> Vec<StoredEntry> {
        self.0.sort_by_key(|entry| entry.seq);
        self.0
    }
}

/// Oldest first.
pub fn entries(catalog: &Catalog) -> Result<Vec<StoredEntry>> {
    let mut entries = Entries::default();
    let mut scan = catalog.database.scan(AUDIT.range())?;
    while let Some(row) = scan.next_row()? {
        entries.add(row.key, row.seq, payload(row.value));
    }
    Ok(entries.oldest_first())
}

/// The entry that undid this repair.
pub fn undo_of<'a>(entries: &'a [StoredEntry], repair_id: &str) -> Option<&'a Record> {
    let mut records = entries.iter().filter_map(StoredEntry::record);
    records.find(|record| record.undoes.as_deref() == Some(repair_id))
}
