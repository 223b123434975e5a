//! One SST that the manifest names, opened on demand.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use object_store::ObjectMeta;
use object_store::path::Path;
use slatedb::manifest::{SsTableInfo, SsTableView};

use super::sst_format::{Index, Layout, Tail, checked};
use super::{DamageKind, EncryptionKey, KeyRange, Sealing, Store};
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
    opened: Mutex<Weak<OpenSst>>,
}

pub(super) struct OpenSst {
    pub layout: Layout,
    pub sealing: Sealing,
    /// `None` under an unknown key.
    pub index: Option<Index>,
    pub whole_file: Option<Tail>,
    pub statistics_are_sound: bool,
}

pub(super) type SstFault = (DamageKind, String);

impl Sst {
    pub(super) fn new(view: &SsTableView, path: Path, size: Option<u64>, sorted_run: Option<u32>) -> Self {
        use std::ops::Bound::{Included, Unbounded};
        let info = view.sst.info.clone();
        let bound = |key: &Option<Bytes>| key.clone().map_or(Unbounded, Included);
        let mut keys = KeyRange::from_bounds::<Bytes>(&(bound(&info.first_entry), bound(&info.last_entry)));
        if let Some(visible) = view.visible_range() {
            keys = keys.intersect(&KeyRange::from_bounds(&visible));
        }
        Self { path, size, keys, info, sorted_run, opened: Mutex::default() }
    }

    /// The first and last key of a file that no manifest describes. `None` where the file does not tell.
    pub async fn stored_keys(store: &Store, file: &ObjectMeta) -> Result<(Option<Bytes>, Option<Bytes>)> {
        let start = file.size.saturating_sub(WHOLE_FILE_BYTES);
        let bytes = if file.size == 0 { None } else { store.get(&file.location, Some(start..file.size)).await? };
        let layout = bytes.and_then(|bytes| Layout::read(&Tail { start, bytes }).ok());
        Ok(layout.map_or((None, None), |layout| (layout.first_key, layout.last_key)))
    }

    /// Readers of one file share its index, and it is freed with the last of them.
    pub(super) fn open(&self, store: &Store, key: Option<&EncryptionKey>) -> Result<Result<Arc<OpenSst>, SstFault>> {
        let mut shared = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(open) = shared.upgrade() {
            return Ok(Ok(open));
        }
        let open = store.call().wait(self.load(store, key))?.map(Arc::new);
        Ok(open.inspect(|open| *shared = Arc::downgrade(open)))
    }

    async fn load(&self, store: &Store, key: Option<&EncryptionKey>) -> Result<Result<OpenSst, SstFault>> {
        let Some(size) = self.size else { return Ok(Err(missing())) };
        let index_start = self.info.index_offset;
        if size <= index_start {
            let problem =
                format!("is cut short: it has {size} bytes, and the manifest puts its index at {index_start}");
            return Ok(Err((DamageKind::SstCorrupt, problem)));
        }
        let start = if size <= WHOLE_FILE_BYTES { 0 } else { index_start };
        let Some(bytes) = store.get(&self.path, Some(start..size)).await? else { return Ok(Err(missing())) };
        Ok(self.parse(Tail { start, bytes }, key))
    }

    fn parse(&self, tail: Tail, key: Option<&EncryptionKey>) -> Result<OpenSst, SstFault> {
        let corrupt = |problem| (DamageKind::SstCorrupt, problem);
        let layout = Layout::read(&tail).map_err(corrupt)?;
        if !layout.agrees_with(&self.info) {
            return Err(corrupt("is not the file that the manifest describes: one of the two is damaged".into()));
        }
        let (sealing, index) = layout.read_index(&tail, key).map_err(corrupt)?;
        let statistics_are_sound =
            layout.statistics.is_empty() || tail.slice(&layout.statistics).and_then(checked).is_some();
        Ok(OpenSst { layout, sealing, index, statistics_are_sound, whole_file: (tail.start == 0).then_some(tail) })
    }
}

pub(super) fn missing() -> SstFault {
    (DamageKind::SstMissing, "is named by the manifest but does not exist".into())
}
