//! A SlateDB database pinned to one moment: one manifest and the WAL files listed after it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use object_store::ObjectMeta;
use object_store::path::Path;
use slatedb::manifest::{SortedRun, SsTableView};

use super::damage::DamageLog;
use super::manifest::sst_paths;
use super::memtable::Memtable;
use super::overlay::Overlay;
use super::places::Places;
use super::sst::{OpenSst, SstFault};
use super::wal::{Replay, mixed_encryption, up_to};
use super::{
    Call, Damage, DamageKind, EncryptionKey, KeyRange, Location, Manifest, Moment, Numbered,
    OnDamage, OwnedRow, Scan, Sealing, Sst, Store, WalDoubt, WalFile,
};
use crate::error::{Error, Result};

/// How much of the SSTs' indexes stays in memory between scans.
const RECENT_INDEX_BYTES: usize = 32 << 20;
const CONCURRENT_FILES: usize = 16;
/// How far back to look for a readable manifest when the newest is damaged.
const MANIFESTS_TRIED: usize = 4;

pub struct Database {
    store: Store,
    wal_store: Store,
    sst_directory: Path,
    pub(super) writer: Writer,
    key: Option<EncryptionKey>,
    pub(super) sealing: Sealing,
    manifest: Manifest,
    /// Each run is in key order and holds a key in one place.
    pub(super) runs: Vec<Vec<Sst>>,
    pub(super) memtable: Memtable,
    /// Empty, except while a repair checks its plan.
    pub overlay: Overlay,
    pub(super) damage: DamageLog,
    recent: Mutex<VecDeque<Arc<OpenSst>>>,
    /// Every object on storage at that moment, in use or not.
    pub manifest_files: Vec<Numbered>,
    pub wal_files: Vec<Numbered>,
    pub sst_files: Vec<ObjectMeta>,
    /// The WAL files after the manifest's replay point.
    pub replayed: Vec<WalFile>,
    /// Only [`Database::open_any`] has doubts. The caller must pass them on with the rows.
    pub wal_doubt: Option<WalDoubt>,
    /// It is the state of a checkpoint or of a chosen manifest. No writer overtakes it, and the lake may have
    /// files that it does not name.
    pub is_earlier: bool,
}

/// What may be assumed of the program that wrote a database.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writer {
    /// It keeps a WAL beside its manifests, and lets SlateDB number its writes.
    RockLake,
    Any,
}

/// `Ok(Err(..))` lists the faults of a database that has no readable manifest.
type Opened = Result<Result<Database, Vec<Damage>>>;

/// Whether a file's index is worth keeping after its reader is done.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reuse {
    Likely,
    Unlikely,
}

impl Database {
    /// Opens RockLake's database at the store's root. Any damage met now or later is an error.
    pub fn open(store: &Store, key: Option<&EncryptionKey>) -> Result<Self> {
        let opened = Self::open_with(store, key, OnDamage::Fail)?;
        opened.map_err(|_| Error::internal("damage was recorded by a read that must fail on it"))
    }

    pub fn open_with(store: &Store, key: Option<&EncryptionKey>, on_damage: OnDamage) -> Opened {
        Self::open_as_of(store, &Moment::Newest, key, on_damage)
    }

    pub fn open_as_of(
        store: &Store,
        moment: &Moment,
        key: Option<&EncryptionKey>,
        on_damage: OnDamage,
    ) -> Opened {
        let places = Places::together(store);
        Self::open_at(&places, moment, Writer::RockLake, key, on_damage)
    }

    /// Opens a database of any SlateDB version and settings. `wal_url` names its separate WAL store, if it has one.
    pub fn open_any(
        store: &Store,
        wal_url: Option<&Location>,
        moment: &Moment,
        key: Option<&EncryptionKey>,
        on_damage: OnDamage,
    ) -> Result<Self> {
        Self::try_any(store, wal_url, moment, key, on_damage)?.map_err(|faults| {
            let faults: Vec<_> = faults
                .iter()
                .map(|fault| format!("{} {}", fault.object, fault.problem))
                .collect();
            Error::Damaged(format!(
                "{}. Restore the manifest from a backup.",
                faults.join("; ")
            ))
        })
    }

    /// As [`Database::open_any`], for a caller that reports on a database without a readable manifest.
    pub fn try_any(
        store: &Store,
        wal_url: Option<&Location>,
        moment: &Moment,
        key: Option<&EncryptionKey>,
        on_damage: OnDamage,
    ) -> Opened {
        let places = store.call().wait(Places::find(store, wal_url))?;
        Self::open_at(&places, moment, Writer::Any, key, on_damage)
    }

    fn open_at(
        places: &Places,
        moment: &Moment,
        writer: Writer,
        key: Option<&EncryptionKey>,
        on_damage: OnDamage,
    ) -> Opened {
        let store = &places.main;
        let (call, damage) = (store.call(), DamageLog::new(on_damage));
        let manifest_files = call.wait(Manifest::list(store))?;
        let Some(manifest) = call.wait(moment.manifest(store, &manifest_files, &damage))? else {
            return Ok(Err(damage.all()));
        };
        let mut database = Self::without_rows(places, writer, key, manifest, damage);
        database.manifest_files = manifest_files;
        database.is_earlier = *moment != Moment::Newest;
        let last_wal_id = database.last_wal_id();
        let read_wal = || {
            let manifest = &database.manifest;
            call.wait(Replay::read(places, manifest, last_wal_id, writer, key))
        };
        let ((mut replay, wal_files), (runs, sst_files)) =
            Call::side_by_side(read_wal, || database.read_runs())?;
        (database.runs, database.sst_files) = (runs, sst_files);
        (database.replayed, database.wal_files) = (replay.files.clone(), wal_files);
        if !places.is_wal_named && database.has_wal_elsewhere(&replay) {
            if writer == Writer::RockLake || on_damage == OnDamage::Fail {
                return Err(Error::UnsupportedFormat(format!(
                    "{} keeps its WAL in a separate store, or has lost it, so its newest rows would be missing. \
                     The slatedb_* functions take the WAL's place as wal_url := '<the directory that holds wal/>'.",
                    store.root()
                )));
            }
            replay.missing.clear();
            database.wal_doubt = Some(WalDoubt::NotFound);
        } else if writer == Writer::Any && !database.wal_is_here() && database.may_have_wal()? {
            database.wal_doubt = Some(WalDoubt::NotFound);
        }
        database.settle_sealing()?;
        if let Some(problem) = database.manifest_contradiction(replay.newest_skipped.as_ref())? {
            let object = store.root().at(database.manifest.object.location.clone());
            let damage = Damage::new(DamageKind::ManifestUnreadable, object, problem);
            database
                .damage
                .note(damage.losing(KeyRange::all()).losing_commits())?;
        }
        let (manifest, sealing) = (&database.manifest, database.sealing);
        let own_files = up_to(&database.wal_files, last_wal_id);
        let empty = replay.judge_empty_files(own_files, manifest, sealing, writer);
        if !empty.emptied.is_empty() && !database.is_earlier {
            database.fail_if_opened_again()?;
        }
        if empty.is_doubtful {
            database.wal_doubt = Some(WalDoubt::MaybeEmptied);
        }
        let wal_damage = replay.damage(&places.wal, manifest, sealing, &empty);
        let stop = wal_damage
            .iter()
            .find(|(_, damage)| damage.lost_commits)
            .map(|(id, _)| *id);
        wal_damage
            .into_iter()
            .try_for_each(|(_, damage)| database.damage.note(damage))?;
        database.memtable = replay.into_table(stop)?;
        Ok(Ok(database))
    }

    pub(super) fn without_rows(
        places: &Places,
        writer: Writer,
        key: Option<&EncryptionKey>,
        manifest: Manifest,
        damage: DamageLog,
    ) -> Self {
        Self {
            store: places.main.clone(),
            wal_store: places.wal.clone(),
            sst_directory: places.ssts.clone(),
            writer,
            key: key.cloned(),
            sealing: Sealing::Plain,
            manifest,
            runs: Vec::new(),
            memtable: Memtable::default(),
            overlay: Overlay::default(),
            damage,
            recent: Mutex::default(),
            manifest_files: Vec::new(),
            wal_files: Vec::new(),
            sst_files: Vec::new(),
            replayed: Vec::new(),
            wal_doubt: None,
            is_earlier: false,
        }
    }

    /// An earlier state ends with the last WAL file that its manifest counts, as in SlateDB's own reader.
    fn last_wal_id(&self) -> Option<u64> {
        let counted = self.manifest.content.next_wal_sst_id().saturating_sub(1);
        self.is_earlier.then_some(counted)
    }

    /// Format 1 says so. Format 2 shows it only by counting WAL files, of which none is here.
    fn has_wal_elsewhere(&self, replay: &Replay) -> bool {
        let is_recorded = self.manifest.content.wal_object_store_uri().is_some();
        let is_implied =
            self.writer == Writer::Any && self.manifest.format != 1 && !replay.missing.is_empty();
        self.wal_files.is_empty() && (is_recorded || is_implied)
    }

    /// A writer that opened the database during the read has left a fence that our manifest does not count.
    fn fail_if_opened_again(&self) -> Result<()> {
        let epoch = self.manifest.content.writer_epoch();
        match self
            .store
            .call()
            .wait(self.manifest.successor(&self.store))?
        {
            Some(newer) if newer.content.writer_epoch() > epoch => Err(Error::Superseded(format!(
                "the manifest of {}",
                self.store.root()
            ))),
            _ => Ok(()),
        }
    }

    /// Also returns the listing of the SSTs on storage.
    fn read_runs(&self) -> Result<(Vec<Vec<Sst>>, Vec<ObjectMeta>)> {
        let (store, call) = (&self.store, self.store.call());
        let listed = call.wait(store.list(&self.sst_directory))?;
        let mut runs = call.wait(runs_of(store, &self.sst_directory, &self.manifest, &listed))?;
        let files = runs.iter().flat_map(|run| {
            run.iter()
                .enumerate()
                .map(|(at, sst)| (sst, at == 0 || at + 1 == run.len()))
        });
        // Nearly every call goes on to read the ends of each run.
        let confirm = |&(sst, is_end): &(&Sst, bool)| match is_end {
            true => self.open_and_keep(sst).map(Result::err),
            false => sst.confirm(store).map(Result::err),
        };
        let threads = if store.root().is_local() {
            call.threads()
        } else {
            CONCURRENT_FILES
        };
        let faults = call.parallel_on(threads, &files.collect::<Vec<_>>(), confirm)?;
        // A scan passes over files by the manifest's word, so a file that contradicts it could hold any key.
        for (sst, fault) in runs.iter_mut().flatten().zip(faults) {
            if let Some(SstFault::Misdescribed) = fault {
                sst.keys = KeyRange::all();
            }
        }
        Ok((runs, listed))
    }

    /// Nothing records that a database is encrypted, so its oldest readable rows decide.
    fn settle_sealing(&mut self) -> Result<()> {
        let (mut oldest, wal) = (None, &self.replayed);
        for sst in self.runs.iter().rev().flatten() {
            if let Ok(open) = self.open_and_keep(sst)? {
                oldest = Some(open.sealing);
                break;
            }
        }
        let oldest = oldest.or_else(|| {
            wal.iter()
                .filter(|file| file.has_rows)
                .chain(wal)
                .find_map(|file| file.sealing)
        });
        let root = self.store.root();
        let problem = match (oldest, &self.key) {
            (Some(Sealing::UnknownKey), None) => {
                "is encrypted. Pass encryption_key := '<64 hex digits>' or set ROCKLAKE_ENCRYPTION_KEY."
            }
            (Some(Sealing::UnknownKey), Some(_)) => {
                "does not decrypt with this key. Give the key that the server was started with."
            }
            (Some(Sealing::Plain), Some(key)) if !key.is_optional() => {
                "is not encrypted, but a key was given. Leave encryption_key out."
            }
            (sealing, _) => {
                self.sealing = sealing.unwrap_or(Sealing::Plain);
                return Ok(());
            }
        };
        Err(Error::Encrypted(format!("{root} {problem}")))
    }

    /// The newest version of each live key in `range`, in key order. Reading starts in the background.
    pub fn scan(&self, range: KeyRange) -> Result<Scan<'_>> {
        Scan::new(self, range)
    }

    /// Every stored version in `range`, tombstones too. Of one key, the newest comes first.
    pub fn scan_versions(&self, range: KeyRange) -> Result<Scan<'_>> {
        Ok(Scan::new(self, range)?.with_all_versions())
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<OwnedRow>> {
        Ok(self
            .scan(KeyRange::only(key))?
            .next_row()?
            .map(OwnedRow::from))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The store whose root holds `wal/`.
    pub fn wal_store(&self) -> &Store {
        &self.wal_store
    }

    /// The SSTs that `manifest`, such as a checkpoint's, names.
    pub fn sst_paths_of(&self, manifest: &Manifest) -> Vec<Path> {
        let path_of = sst_paths(&self.sst_directory, &manifest.content);
        manifest.content.all_sst_views().map(path_of).collect()
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// A union of clones can take several ranges from one file, which then comes more than once.
    pub fn ssts(&self) -> impl Iterator<Item = &Sst> {
        self.runs.iter().flatten()
    }

    /// The key, if the database is encrypted.
    pub fn key(&self) -> Option<&EncryptionKey> {
        self.key
            .as_ref()
            .filter(|_| self.sealing == Sealing::Encrypted)
    }

    /// The highest sequence number on storage.
    pub fn durable_seq(&self) -> u64 {
        let in_wal = self
            .replayed
            .iter()
            .filter_map(|file| file.seqs.as_ref())
            .map(|seqs| *seqs.end());
        in_wal.fold(self.manifest.content.last_l0_seq(), u64::max)
    }

    /// The damage met so far under [`OnDamage::Record`].
    pub fn damage(&self) -> Vec<Damage> {
        self.damage.all()
    }

    /// Rises whenever [`Database::damage`] grows, and costs less to ask.
    pub fn faults_met(&self) -> usize {
        self.damage.count()
    }

    /// `None` means that the file is damaged and that this was recorded.
    pub(super) fn open_sst(&self, sst: &Sst, reuse: Reuse) -> Result<Option<Arc<OpenSst>>> {
        let opened = match reuse {
            Reuse::Likely => self.open_and_keep(sst)?,
            Reuse::Unlikely => sst.open(&self.store, self.key.as_ref())?,
        };
        let fault = match opened {
            Ok(open) if open.sealing == self.sealing => return Ok(Some(open)),
            Ok(open) => SstFault::SealedOtherwise(open.sealing),
            Err(fault) => fault,
        };
        self.lose(sst, fault, sst.keys.clone()).map(|()| None)
    }

    /// Reports that `keys` of `sst` cannot be read, unless the writer merely replaced the file.
    pub(super) fn lose(&self, sst: &Sst, fault: SstFault, keys: KeyRange) -> Result<()> {
        let (object, manifest) = (self.store.root().at(sst.path.clone()), self.manifest.name());
        let (kind, problem) = match fault {
            SstFault::Missing if !self.is_earlier && self.was_replaced(sst)? => {
                return Err(Error::Superseded(object.to_string()));
            }
            SstFault::Missing if sst.size.is_some() => {
                return Err(self.store.listed_but_absent(&sst.path));
            }
            SstFault::Missing => (
                DamageKind::SstMissing,
                format!("is named by {manifest} but does not exist"),
            ),
            SstFault::Disputed(problem) => (
                DamageKind::SstCorrupt,
                format!("{problem}, or else {manifest} is damaged"),
            ),
            SstFault::Misdescribed => (
                DamageKind::SstCorrupt,
                format!("is not the file that {manifest} describes: one of the two is damaged"),
            ),
            SstFault::Corrupt(problem) => (DamageKind::SstCorrupt, problem),
            SstFault::SealedOtherwise(own) => (
                DamageKind::MixedEncryption,
                mixed_encryption(own, self.sealing, true),
            ),
        };
        self.damage
            .note(Damage::new(kind, object, problem).losing(keys))
    }

    fn was_replaced(&self, sst: &Sst) -> Result<bool> {
        Ok(self
            .store
            .call()
            .wait(self.manifest.successor(&self.store))?
            .is_some_and(|newer| !self.sst_paths_of(&newer).contains(&sst.path)))
    }

    fn open_and_keep(&self, sst: &Sst) -> Result<Result<Arc<OpenSst>, SstFault>> {
        Ok(sst.open(&self.store, self.key.as_ref())?.inspect(|open| {
            let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
            recent.retain(|other| !Arc::ptr_eq(other, open));
            recent.push_front(open.clone());
            let mut bytes = 0;
            recent.retain(|kept| {
                bytes += kept.memory();
                bytes <= RECENT_INDEX_BYTES
            });
        }))
    }
}

pub(super) async fn newest_readable(
    store: &Store,
    files: &[Numbered],
    damage: &DamageLog,
) -> Result<Option<Manifest>> {
    if files.is_empty() {
        let compacted = store.directory("compacted");
        let (wal, ssts) = futures::try_join!(WalFile::list(store), store.list(&compacted))?;
        if wal.is_empty()
            && !ssts
                .iter()
                .any(|object| object.location.extension() == Some("sst"))
        {
            return Err(Error::NoCatalog(format!(
                "there is no SlateDB database at {}: it has no manifest/ directory. Check the path.",
                store.root()
            )));
        }
        let problem = "holds no manifest, although the database's other files exist";
        damage.note(Damage::new(
            DamageKind::ManifestUnreadable,
            store.root().at(store.directory("manifest")),
            problem,
        ))?;
    }
    for file in files.iter().rev().take(MANIFESTS_TRIED) {
        match Manifest::read(store, file).await? {
            Ok(manifest) => return Ok(Some(manifest)),
            Err(problem) => {
                let object = store.root().at(file.object.location.clone());
                damage.note(Damage::new(DamageKind::ManifestUnreadable, object, problem))?;
            }
        }
    }
    Ok(None)
}

/// Newest first: each level-0 file is a run of its own.
async fn runs_of(
    store: &Store,
    sst_directory: &Path,
    manifest: &Manifest,
    listed: &[ObjectMeta],
) -> Result<Vec<Vec<Sst>>> {
    let content = &manifest.content;
    let path_of = sst_paths(sst_directory, content);
    let sizes: HashMap<_, _> = listed
        .iter()
        .map(|object| (&object.location, object.size))
        .collect();
    let segments = content
        .segments()
        .iter()
        .map(|segment| (segment.l0(), segment.compacted()));
    let mut runs = Vec::new();
    for (level_0, sorted_runs) in [(content.l0(), content.compacted())]
        .into_iter()
        .chain(segments)
    {
        let singles = level_0
            .iter()
            .map(|view| (std::slice::from_ref(view), None));
        let merged = sorted_runs
            .iter()
            .map(|run: &SortedRun| (run.sst_views(), Some(run.id)));
        for (views, run_id) in singles.chain(merged).collect::<Vec<(&[SsTableView], _)>>() {
            let mut run = Vec::new();
            for view in views {
                let path = path_of(view);
                // A clone reads its parent's files, which are not in the listing.
                let size = match sizes.get(&path) {
                    Some(&size) => Some(size),
                    None => store.head(&path).await?.map(|object| object.size),
                };
                run.push(Sst::new(view, path, size, run_id));
            }
            runs.push(run);
        }
    }
    Ok(runs)
}
