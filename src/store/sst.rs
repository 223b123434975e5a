//! One SST that the manifest names, opened on demand.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use object_store::ObjectMeta;
use object_store::path::Path;
use slatedb::manifest::{SsTableInfo, SsTableView};

use super::index::Index;
use super::sst_format::{Layout, Tail};
use super::{EncryptionKey, KeyRange, Sealing, Store};
use crate::error::Result;

/// A file up to this size costs one request, since a round trip is dearer than its bytes.
const WHOLE_FILE_BYTES: u64 = 512 << 10;

pub struct Sst {
    pub path: Path,
    /// `None` if the object does not exist.
    pub size: Option<u64>,
    /// The keys that the database takes from this file.
    pub keys: KeyRange,
    /// The manifest's copy of the file's description.
    pub info: SsTableInfo,
    /// The id of its sorted run, or `None` in level 0.
    pub sorted_run: Option<u32>,
    /// Older versions do not count. Only a salvage sets it.
    pub(super) first_seq: u64,
    opened: Mutex<Result<Weak<OpenSst>>>,
}

pub(super) struct OpenSst {
    pub layout: Layout,
    pub sealing: Sealing,
    /// `None` under an unknown key.
    pub index: Option<Index>,
    pub whole_file: Option<Tail>,
}

/// Each text completes a sentence that starts with the file's name.
#[derive(Clone)]
pub(super) enum SstFault {
    Missing,
    /// Its description is not where the manifest leads to, so either may be at fault.
    Disputed(String),
    /// Its description is sound, and differs from the manifest's copy.
    Misdescribed,
    Corrupt(String),
    SealedOtherwise(Sealing),
}

/// The outer error is the store's.
type Opened<T> = Result<Result<T, SstFault>>;

impl Sst {
    pub(super) fn new(
        view: &SsTableView,
        path: Path,
        size: Option<u64>,
        sorted_run: Option<u32>,
    ) -> Self {
        let info = view.sst.info.clone();
        let mut keys = KeyRange::between(info.first_entry.as_deref(), info.last_entry.as_deref());
        if let Some(visible) = view.visible_range() {
            keys = keys.intersect(&KeyRange::from_bounds(&visible));
        }
        Self {
            path,
            size,
            keys,
            info,
            sorted_run,
            first_seq: 0,
            opened: Mutex::new(Ok(Weak::new())),
        }
    }

    /// A part of a file that describes itself.
    pub(super) fn slice(
        path: Path,
        size: u64,
        layout: &Layout,
        keys: &KeyRange,
        first_seq: u64,
    ) -> Self {
        Self {
            path,
            size: Some(size),
            keys: layout.keys().intersect(keys),
            info: layout.info(),
            sorted_run: None,
            first_seq,
            opened: Mutex::new(Ok(Weak::new())),
        }
    }

    /// The first and last key of a file that no manifest describes. `None` where the file does not tell.
    pub async fn stored_keys(
        store: &Store,
        file: &ObjectMeta,
    ) -> Result<(Option<Bytes>, Option<Bytes>)> {
        let layout = read_layout(store, &file.location, file.size).await?;
        Ok(layout.map_or((None, None), |layout| (layout.first_key, layout.last_key)))
    }

    /// Readers of one file share its index, and it is freed with the last of them.
    pub(super) fn open(&self, store: &Store, key: Option<&EncryptionKey>) -> Opened<Arc<OpenSst>> {
        let mut shared = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        // A failure is shared too, or each waiting reader would sit through the same outage in turn.
        if let Some(open) = shared.clone()?.upgrade() {
            return Ok(Ok(open));
        }
        let open = store
            .call()
            .wait(self.load(store, key))
            .inspect_err(|error| *shared = Err(error.clone()))?;
        Ok(open
            .map(Arc::new)
            .inspect(|open| *shared = Ok(Arc::downgrade(open))))
    }

    async fn load(&self, store: &Store, key: Option<&EncryptionKey>) -> Opened<OpenSst> {
        let (index, description) = if self.size > Some(WHOLE_FILE_BYTES) {
            let index =
                self.info.index_offset..self.info.index_offset.saturating_add(self.info.index_len);
            futures::try_join!(self.read(store, index), self.read_description(store))?
        } else {
            let whole = self.read(store, 0..self.size.unwrap_or(0)).await?;
            (whole.clone(), whole)
        };
        Ok(self
            .confirmed(description)
            .and_then(|layout| OpenSst::new(layout, index?, key)))
    }

    /// Compares the file's description with the manifest's copy, without reading its index.
    pub(super) fn confirm(&self, store: &Store) -> Opened<()> {
        Ok(self
            .confirmed(store.call().wait(self.read_description(store))?)
            .map(drop))
    }

    fn confirmed(&self, description: Result<Tail, SstFault>) -> Result<Layout, SstFault> {
        let layout = Layout::read(&description?).map_err(SstFault::Disputed)?;
        if layout.agrees_with(&self.info) {
            Ok(layout)
        } else {
            Err(SstFault::Misdescribed)
        }
    }

    async fn read_description(&self, store: &Store) -> Opened<Tail> {
        let SsTableInfo {
            index_offset,
            index_len,
            stats_offset,
            stats_len,
            ..
        } = self.info;
        let start = index_offset
            .saturating_add(index_len)
            .max(stats_offset.saturating_add(stats_len));
        self.read(store, start..self.size.unwrap_or(0)).await
    }

    async fn read(&self, store: &Store, range: Range<u64>) -> Opened<Tail> {
        let Some(size) = self.size else {
            return Ok(Err(SstFault::Missing));
        };
        if range.is_empty() || range.end > size {
            return Ok(Err(SstFault::Disputed(format!(
                "is cut short at {size} bytes"
            ))));
        }
        let start = range.start;
        Ok(store
            .get(&self.path, Some(range))
            .await?
            .map(|bytes| Tail { start, bytes })
            .ok_or(SstFault::Missing))
    }
}

/// A file's own description, if it has a sound one.
pub(super) async fn read_layout(store: &Store, path: &Path, size: u64) -> Result<Option<Layout>> {
    if size == 0 {
        return Ok(None);
    }
    let start = size.saturating_sub(WHOLE_FILE_BYTES);
    let bytes = store.get(path, Some(start..size)).await?;
    Ok(bytes.and_then(|bytes| Layout::read(&Tail { start, bytes }).ok()))
}

impl OpenSst {
    fn new(
        layout: Layout,
        with_index: Tail,
        key: Option<&EncryptionKey>,
    ) -> Result<Self, SstFault> {
        let (sealing, index) = layout
            .read_index(&with_index, key)
            .map_err(SstFault::Corrupt)?;
        Ok(Self {
            layout,
            sealing,
            index,
            whole_file: (with_index.start == 0).then_some(with_index),
        })
    }

    pub fn memory(&self) -> usize {
        self.index.as_ref().map_or(0, Index::memory)
            + self.whole_file.as_ref().map_or(0, |file| file.bytes.len())
    }
}
