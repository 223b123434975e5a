//! Reads one file of the write-ahead log: whole, or piece by piece if it is large.

use std::ops::{Range, RangeInclusive};

use bytes::Bytes;
use object_store::path::Path;

use super::block::BlockCursor;
use super::manifest::list_numbered;
use super::sst_format::{Layout, Tail};
use super::{EncryptionKey, Numbered, Sealing, Store};
use crate::error::{Error, Result};

pub fn wal_path(store: &Store, id: u64) -> Path {
    store.directory("wal").join(format!("{id:020}.sst"))
}

/// What one WAL file turned out to hold.
#[derive(Debug, Clone)]
pub struct WalFile {
    pub id: u64,
    /// `None` for a file of zero bytes and for one that cannot be read.
    pub sealing: Option<Sealing>,
    /// False for the marker that each writer leaves when it opens the database.
    pub has_rows: bool,
    pub rows: u64,
    pub seqs: Option<RangeInclusive<u64>>,
    pub keys: Option<RangeInclusive<Vec<u8>>>,
    /// Why the file cannot be read.
    pub problem: Option<String>,
}

/// Why a file was not read to its end.
enum Fault {
    Broken(String),
    Gone,
    Failed(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A file of which one piece is in memory. The first is its end, or all of it.
pub(super) struct Pieces {
    id: u64,
    size: u64,
    held: Tail,
}

impl Pieces {
    pub fn largest(store: &Store) -> u64 {
        let share = store.call().memory().share(32);
        share.clamp(1 << 20, 64 << 20).next_power_of_two() as u64
    }

    /// `None` means that the file is gone. Without its size, it is fetched whole.
    pub async fn fetch(store: &Store, id: u64, size: Option<u64>) -> Result<Option<Self>> {
        let largest = Self::largest(store);
        let end = size
            .filter(|&size| size > largest)
            .map(|size| size - largest..size);
        let start = end.as_ref().map_or(0, |end| end.start);
        let bytes = store.get(&wal_path(store, id), end).await?;
        Ok(bytes.map(|bytes| Self {
            id,
            size: start + bytes.len() as u64,
            held: Tail { start, bytes },
        }))
    }

    /// `None` if the range lies outside the file.
    async fn slice(&mut self, store: &Store, range: &Range<u64>) -> Result<Option<Bytes>, Fault> {
        let is_inside = range.start < self.size && range.end <= self.size;
        if is_inside && self.held.slice(range).is_none() {
            let start = range.start;
            let end = (start + Self::largest(store)).clamp(range.end, self.size);
            self.held.bytes = Bytes::new();
            let bytes = store
                .get(&wal_path(store, self.id), Some(start..end))
                .await?;
            let bytes = bytes.ok_or(Fault::Gone)?;
            self.held = Tail { start, bytes };
        }
        Ok(self.held.slice(range))
    }
}

impl WalFile {
    pub async fn list(store: &Store) -> Result<Vec<Numbered>> {
        list_numbered(store, "wal", ".sst").await
    }

    /// `None` means that the file is gone.
    pub async fn read(store: &Store, id: u64, key: Option<&EncryptionKey>) -> Result<Option<Self>> {
        match Pieces::fetch(store, id, None).await? {
            Some(pieces) => Self::decode(store, pieces, key, |_| Ok(())).await,
            None => Ok(None),
        }
    }

    /// Visits the file's rows. `None` means that it is gone.
    pub(super) async fn decode(
        store: &Store,
        pieces: Pieces,
        key: Option<&EncryptionKey>,
        visit: impl FnMut(&BlockCursor) -> Result<()>,
    ) -> Result<Option<Self>> {
        let mut file = Self {
            id: pieces.id,
            sealing: None,
            has_rows: false,
            rows: 0,
            seqs: None,
            keys: None,
            problem: None,
        };
        if pieces.size > 0 {
            match file.decode_rows(store, pieces, key, visit).await {
                Ok(()) => {}
                Err(Fault::Broken(problem)) => file.problem = Some(problem),
                Err(Fault::Gone) => return Ok(None),
                Err(Fault::Failed(error)) => return Err(error),
            }
        }
        Ok(Some(file))
    }

    async fn decode_rows(
        &mut self,
        store: &Store,
        mut pieces: Pieces,
        key: Option<&EncryptionKey>,
        mut visit: impl FnMut(&BlockCursor) -> Result<()>,
    ) -> Result<(), Fault> {
        let layout = Layout::read(&pieces.held).map_err(Fault::Broken)?;
        pieces.slice(store, &layout.index).await?;
        let (sealing, index) = layout
            .read_index(&pieces.held, key)
            .map_err(Fault::Broken)?;
        self.sealing = Some(sealing);
        self.has_rows = layout.data_end() > 0;
        let Some(index) = index else { return Ok(()) };
        let mut cursor = BlockCursor::default();
        for block in 0..index.len() {
            store.call().check()?;
            let broken =
                |problem: &str| Fault::Broken(format!("has a block ({block}) that {problem}"));
            cursor.clear();
            let stored = pieces.slice(store, &index.bytes_of(block)).await?;
            let stored = stored.ok_or_else(|| broken("lies outside the file"))?;
            let rows = layout
                .unpack(stored, key.filter(|_| sealing == Sealing::Encrypted))
                .map_err(broken)?;
            cursor
                .load(rows, layout.format)
                .ok_or_else(|| broken("does not parse"))?;
            while cursor.advance().ok_or_else(|| broken("does not parse"))? {
                self.count(&cursor);
                visit(&cursor)?;
            }
        }
        Ok(())
    }

    fn count(&mut self, row: &BlockCursor) {
        let (key, seq) = (row.key(), row.version.seq);
        self.rows += 1;
        self.seqs = Some(self.seqs.as_ref().map_or(seq..=seq, |seqs| {
            seq.min(*seqs.start())..=seq.max(*seqs.end())
        }));
        let (mut first, mut last) = self
            .keys
            .take()
            .map_or_else(|| (key.into(), key.into()), RangeInclusive::into_inner);
        if key < first.as_slice() {
            key.clone_into(&mut first);
        } else if key > last.as_slice() {
            key.clone_into(&mut last);
        }
        self.keys = Some(first..=last);
    }
}
