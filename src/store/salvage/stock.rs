//! Every manifest, SST and WAL file on storage, in use or not, with what each still holds.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;

use super::contents::Contents;
use crate::error::{Error, Result};
use crate::store::manifest::sst_paths;
use crate::store::memtable::MemtableWriter;
use crate::store::{
    Damage, DamageKind, EncryptionKey, KeyRange, Manifest, Sealing, Sst, Store, WalFile,
};

const CONCURRENT_SMALL_FILES: usize = 32;

pub struct StoredFile {
    pub path: Path,
    pub size: u64,
    pub contents: Contents,
}

pub struct Stock {
    /// Those that decode and that nothing contradicts, the oldest first.
    pub manifests: Vec<Manifest>,
    /// The keys that each of them gives a file.
    described_keys: HashMap<Path, Vec<KeyRange>>,
    pub sst_directory: Path,
    pub ssts: BTreeMap<Path, StoredFile>,
    pub wal: BTreeMap<u64, StoredFile>,
    /// The rows of the WAL, and those of the SSTs that the usual reader cannot take.
    pub loose_rows: MemtableWriter,
    /// The files that are sealed otherwise than the database, whose loose rows do not count.
    pub foreign: HashSet<Path>,
    pub sealing: Sealing,
}

impl Stock {
    /// `damage` is what the usual read has met.
    pub fn take(store: &Store, key: Option<&EncryptionKey>, damage: &[Damage]) -> Result<Self> {
        let call = store.call();
        let mut stock = Self {
            manifests: trusted_manifests(store, damage)?,
            described_keys: HashMap::new(),
            sst_directory: store.directory("compacted"),
            ssts: BTreeMap::new(),
            wal: BTreeMap::new(),
            loose_rows: MemtableWriter::new(call),
            foreign: HashSet::new(),
            sealing: Sealing::Plain,
        };
        for manifest in &stock.manifests {
            for named in stock.ssts_of(manifest) {
                stock
                    .described_keys
                    .entry(named.path)
                    .or_default()
                    .push(named.keys);
            }
        }
        for object in call.wait(store.list(&stock.sst_directory))? {
            let path = object.location;
            if path.extension() == Some("sst")
                && let Some(bytes) = call.wait(store.get(&path, None))?
            {
                let file = stock.read(path.clone(), &bytes, key, |own| !own.is_perfect)?;
                stock.ssts.insert(path, file);
            }
        }
        let listed = call.wait(WalFile::list(store))?;
        let fetches = listed.into_iter().map(|file| async move {
            let bytes = store.get(&file.object.location, None).await?;
            Ok::<_, Error>((file, bytes))
        });
        let mut fetched = futures::stream::iter(fetches).buffered(CONCURRENT_SMALL_FILES);
        while let Some((file, bytes)) = call.wait(fetched.try_next())? {
            // A part of a file may be a part of a commit, so a file counts whole or not at all.
            let is_whole = |own: &Contents| own.holes.is_empty();
            let read = stock.read(
                file.object.location,
                &bytes.unwrap_or_default(),
                key,
                is_whole,
            )?;
            stock.wal.insert(file.id, read);
        }
        stock.settle_sealing(store, key)?;
        Ok(stock)
    }

    pub fn ssts_of(&self, manifest: &Manifest) -> Vec<Sst> {
        let path_of = sst_paths(&self.sst_directory, &manifest.content);
        let views = manifest.content.all_sst_views();
        views
            .map(|view| Sst::new(view, path_of(view), None, None))
            .collect()
    }

    /// Whether two manifests give a file these keys.
    pub fn has_second_witness(&self, named: &Sst) -> bool {
        let described = self.described_keys.get(&named.path).into_iter().flatten();
        described
            .filter(|keys| **keys == named.keys)
            .nth(1)
            .is_some()
    }

    pub fn whole_ssts(&self) -> impl Iterator<Item = &StoredFile> {
        self.ssts.values().filter(|sst| sst.contents.is_perfect)
    }

    fn read(
        &mut self,
        path: Path,
        bytes: &Bytes,
        key: Option<&EncryptionKey>,
        keeps_rows: impl Fn(&Contents) -> bool,
    ) -> Result<StoredFile> {
        let contents = Contents::of(bytes, key);
        if keeps_rows(&contents) {
            self.loose_rows.begin_object(path.clone());
            let mut pushed = Ok(());
            contents.each_row(bytes, key, |row| {
                if pushed.is_ok() {
                    pushed = self.loose_rows.push(row);
                }
            });
            pushed?;
        }
        Ok(StoredFile {
            path,
            size: bytes.len() as u64,
            contents,
        })
    }

    /// A command that lacked the key may have left plain rows in an encrypted database. They are not the server's.
    fn settle_sealing(&mut self, store: &Store, key: Option<&EncryptionKey>) -> Result<()> {
        let has = |sealing| {
            let mut all = self.ssts.values().chain(self.wal.values());
            all.any(|file| file.contents.has_rows() && file.contents.sealing == Some(sealing))
        };
        if has(Sealing::Encrypted) {
            self.sealing = Sealing::Encrypted;
        } else if has(Sealing::UnknownKey) && (!has(Sealing::Plain) || key.is_some()) {
            return Err(Error::Encrypted(format!(
                "{} has files that need another key. Pass the encryption_key that the server was started with.",
                store.root()
            )));
        }
        for file in self.ssts.values_mut().chain(self.wal.values_mut()) {
            let contents = &mut file.contents;
            if contents.has_rows() && contents.sealing != Some(self.sealing) {
                contents.is_perfect = false;
                contents.holes = vec![KeyRange::all()];
                contents.seqs = None;
                self.foreign.insert(file.path.clone());
            }
        }
        Ok(())
    }
}

fn trusted_manifests(store: &Store, damage: &[Damage]) -> Result<Vec<Manifest>> {
    let call = store.call();
    let mut files = call.wait(Manifest::list(store))?;
    files.retain(|file| {
        !damage.iter().any(|fault| {
            fault.kind == DamageKind::ManifestUnreadable
                && *fault.object.path() == file.object.location
        })
    });
    let read = call.parallel_on(CONCURRENT_SMALL_FILES, &files, |file| {
        call.wait(Manifest::read(store, file))
    })?;
    let mut manifests: Vec<_> = read.into_iter().flatten().collect();
    let pairs = manifests.windows(2);
    let suspects = pairs.filter(|pair| has_dropped_sst(&pair[0], &pair[1]));
    let suspects: HashSet<_> = suspects.map(|pair| pair[1].content.id()).collect();
    manifests.retain(|manifest| !suspects.contains(&manifest.content.id()));
    Ok(manifests)
}

/// Only a compaction takes an SST out, and it puts a new one into a sorted run.
fn has_dropped_sst(earlier: &Manifest, later: &Manifest) -> bool {
    let ids = |own: &Manifest| -> HashSet<_> {
        own.content
            .all_sst_views()
            .map(|view| view.sst.id)
            .collect()
    };
    let (before, after) = (ids(earlier), ids(later));
    let runs = later.content.compacted().iter();
    let has_new_output = runs
        .flat_map(|run| run.sst_views())
        .any(|view| !before.contains(&view.sst.id));
    !before.is_subset(&after) && !has_new_output
}
