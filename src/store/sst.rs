//! One SST that the manifest names, opened on demand.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use object_store::ObjectMeta;
use object_store::path::Path;
use slatedb::manifest::{SsTableInfo, SsTableView};
use tokio::sync::Mutex;

use super::sst_format::{Index, Layout, Tail, checked};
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
    opened: Mutex<Result<Weak<OpenSst>>>,
}

pub(super) struct OpenSst {
    pub layout: Layout,
    pub sealing: Sealing,
    /// `None` under an unknown key.
    pub index: Option<Index>,
    pub whole_file: Option<Tail>,
    pub statistics_are_sound: bool,
}

/// Each text completes a sentence that starts with the file's name.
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
    pub(super) fn new(view: &SsTableView, path: Path, size: Option<u64>, sorted_run: Option<u32>) -> Self {
        use std::ops::Bound::{Included, Unbounded};
        let info = view.sst.info.clone();
        let bound = |key: &Option<Bytes>| key.clone().map_or(Unbounded, Included);
        let mut keys = KeyRange::from_bounds::<Bytes>(&(bound(&info.first_entry), bound(&info.last_entry)));
        if let Some(visible) = view.visible_range() {
            keys = keys.intersect(&KeyRange::from_bounds(&visible));
        }
        Self { path, size, keys, info, sorted_run, opened: Mutex::new(Ok(Weak::new())) }
    }

    /// The first and last key of a file that no manifest describes. `None` where the file does not tell.
    pub async fn stored_keys(store: &Store, file: &ObjectMeta) -> Result<(Option<Bytes>, Option<Bytes>)> {
        let start = file.size.saturating_sub(WHOLE_FILE_BYTES);
        let bytes = if file.size == 0 { None } else { store.get(&file.location, Some(start..file.size)).await? };
        let layout = bytes.and_then(|bytes| Layout::read(&Tail { start, bytes }).ok());
        Ok(layout.map_or((None, None), |layout| (layout.first_key, layout.last_key)))
    }

    /// Readers of one file share its index, and it is freed with the last of them.
    pub(super) async fn open(&self, store: &Store, key: Option<&EncryptionKey>) -> Opened<Arc<OpenSst>> {
        let mut shared = self.opened.lock().await;
        // Without this, each waiting reader would sit through the same outage in turn.
        if let Some(open) = shared.clone()?.upgrade() {
            return Ok(Ok(open));
        }
        let start = if self.size > Some(WHOLE_FILE_BYTES) { self.info.index_offset } else { 0 };
        let described = self.describe_from(store, start).await.inspect_err(|error| *shared = Err(error.clone()))?;
        let open = described.and_then(|(layout, tail)| OpenSst::new(layout, tail, key)).map(Arc::new);
        Ok(open.inspect(|open| *shared = Ok(Arc::downgrade(open))))
    }

    /// Compares the file's description with the manifest's copy, without reading its index.
    pub(super) async fn confirm(&self, store: &Store) -> Opened<()> {
        let start = self
            .info
            .index_offset
            .saturating_add(self.info.index_len)
            .max(self.info.stats_offset.saturating_add(self.info.stats_len));
        Ok(self.describe_from(store, start).await?.map(drop))
    }

    async fn describe_from(&self, store: &Store, start: u64) -> Opened<(Layout, Tail)> {
        let Some(size) = self.size else { return Ok(Err(SstFault::Missing)) };
        let index_start = self.info.index_offset;
        if size <= start.max(index_start) {
            let problem = format!("is cut short: it has {size} bytes, and its index starts at {index_start}");
            return Ok(Err(SstFault::Disputed(problem)));
        }
        let Some(bytes) = store.get(&self.path, Some(start..size)).await? else { return Ok(Err(SstFault::Missing)) };
        let tail = Tail { start, bytes };
        Ok(match Layout::read(&tail) {
            Ok(layout) if layout.agrees_with(&self.info) => Ok((layout, tail)),
            Ok(_) => Err(SstFault::Misdescribed),
            Err(problem) => Err(SstFault::Disputed(problem)),
        })
    }
}

impl OpenSst {
    fn new(layout: Layout, tail: Tail, key: Option<&EncryptionKey>) -> Result<Self, SstFault> {
        let (sealing, index) = layout.read_index(&tail, key).map_err(SstFault::Corrupt)?;
        let statistics_are_sound =
            layout.statistics.is_empty() || tail.slice(&layout.statistics).and_then(checked).is_some();
        Ok(Self { layout, sealing, index, statistics_are_sound, whole_file: (tail.start == 0).then_some(tail) })
    }

    pub fn memory(&self) -> usize {
        self.index.as_ref().map_or(0, Index::memory) + self.whole_file.as_ref().map_or(0, |file| file.bytes.len())
    }
}
