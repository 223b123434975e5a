//! Finds the clusters under a store's URL, and the shard that a key belongs to.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use object_store::path::Path;
use serde::Deserialize;
use xxhash_rust::xxh64::xxh64;

use super::shard::{Service, Shard};
use crate::error::{Error, Result};
use crate::store::{Database, Moment, OnDamage, Store};

pub const MAX_SHARDS: u64 = 65_536;
const MAX_LAYOUT_BYTES: u64 = 64 << 10;
const SEARCH_DEPTH: usize = 4;
const SEARCH_DIRECTORIES: usize = 1000;
/// Opening a shard and listing a directory mostly wait for storage.
pub const CONCURRENT_OPENS: usize = 8;
const AT_ROOT: &str = ".";

pub struct Cluster {
    /// The path below the store's URL.
    pub name: String,
    pub shard_count: u64,
    pub has_layout: bool,
    store: Store,
    on_storage: BTreeSet<u64>,
    /// A call sees each shard at one moment, however often it comes back to it.
    opened: Mutex<HashMap<u64, Arc<Shard>>>,
}

#[derive(Deserialize)]
struct Layout {
    version: u64,
    hash: String,
    shards: u64,
}

impl Cluster {
    /// Every cluster at or below the store's root, by name.
    pub fn discover(store: &Store) -> Result<Vec<Self>> {
        let (mut clusters, mut level, mut listed) =
            (Vec::new(), vec![store.root().path().clone()], 0);
        for _ in 0..=SEARCH_DEPTH {
            listed += level.len();
            if listed > SEARCH_DIRECTORIES {
                return Err(Error::Refused(format!(
                    "{} has over {SEARCH_DIRECTORIES} directories to search for clusters. \
                     Give the store's own URL, or the cluster's path as cluster := 'kv'.",
                    store.root()
                )));
            }
            let found = store
                .call()
                .parallel_on(CONCURRENT_OPENS, &level, |directory| {
                    let children = store.call().wait(store.list_directories(directory))?;
                    Ok((Self::read(store, directory, &children)?, children))
                })?;
            level.clear();
            for (cluster, children) in found {
                clusters.extend(cluster);
                let is_database = children
                    .iter()
                    .any(|child| child.filename() == Some("manifest"));
                level.extend(
                    children
                        .into_iter()
                        .filter(|child| !is_database && may_hold_cluster(child)),
                );
            }
        }
        clusters.sort_by(|a, b| a.name.cmp(&b.name));
        if clusters.is_empty() {
            Err(no_cluster(store, store.root().path()))
        } else {
            Ok(clusters)
        }
    }

    pub fn named(store: &Store, name: &str) -> Result<Self> {
        let segments: Vec<_> = name
            .split('/')
            .filter(|segment| *segment != AT_ROOT)
            .collect();
        let directory = store.root().join(&segments.join("/"))?.path().clone();
        let children = store.call().wait(store.list_directories(&directory))?;
        Self::read(store, &directory, &children)?.ok_or_else(|| no_cluster(store, &directory))
    }

    fn read(root: &Store, directory: &Path, children: &[Path]) -> Result<Option<Self>> {
        let on_storage: BTreeSet<_> = children.iter().filter_map(shard_number).collect();
        let store = root.at(root.root().at(directory.clone()))?;
        let has_state = children
            .iter()
            .any(|child| child.filename() == Some("_cluster"));
        let recorded = if has_state {
            recorded_shard_count(&store)?
        } else {
            None
        };
        let Some(shard_count) = recorded.or(on_storage.last().map(|last| last.saturating_add(1)))
        else {
            return Ok(None);
        };
        if shard_count > MAX_SHARDS {
            return Err(Error::Refused(format!(
                "{} has {shard_count} shards, and the limit is {MAX_SHARDS}. Read each with slatedb_scan.",
                store.root()
            )));
        }
        if let Some(last) = on_storage.last().filter(|&&last| last >= shard_count) {
            return Err(Error::Damaged(format!(
                "{} has a shard {last}, but its _cluster/layout counts {shard_count} shards. \
                 Restore the layout, or read each shard with slatedb_scan.",
                store.root()
            )));
        }
        let below = directory
            .as_ref()
            .strip_prefix(root.root().path().as_ref())
            .unwrap_or_default()
            .trim_matches('/');
        let name = if below.is_empty() { AT_ROOT } else { below }.to_owned();
        Ok(Some(Self {
            name,
            shard_count,
            has_layout: recorded.is_some(),
            store,
            on_storage,
            opened: Mutex::default(),
        }))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn shard_for(&self, placement_key: &[u8]) -> u64 {
        xxh64(placement_key, 0) % self.shard_count
    }

    pub fn shard_store(&self, number: u64) -> Result<Store> {
        let width = (self.shard_count - 1).to_string().len().max(3);
        self.store
            .at(self.store.root().join(&format!("shard-{number:0width$}"))?)
    }

    pub fn shard(&self, number: u64) -> Result<Arc<Shard>> {
        let shard = self.shard_once(number)?;
        Ok(self
            .opened
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(number)
            .or_insert(shard)
            .clone())
    }

    /// As [`Cluster::shard`], for a caller that will not come back: memory is freed with the result.
    pub fn shard_once(&self, number: u64) -> Result<Arc<Shard>> {
        if let Some(shard) = self
            .opened
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&number)
        {
            return Ok(shard.clone());
        }
        let store = self.shard_store(number)?;
        let database = Database::open_any(&store, None, &Moment::Newest, None, OnDamage::Fail);
        let database = database.map_err(|error| match error {
            Error::NoCatalog(_) => Error::Damaged(format!(
                "the shard at {} does not exist: it was lost, or Slap has not opened it yet. \
                 slap_shards lists the others, and shard := reads one.",
                store.root()
            )),
            // The other shards of the cluster can still be read.
            Error::UnsupportedFormat(wal_is_elsewhere) => Error::Damaged(wal_is_elsewhere),
            other => other,
        })?;
        Ok(Arc::new(Shard::new(self.name.clone(), number, database)))
    }

    pub fn shards(&self, numbers: &[u64]) -> Result<Vec<Arc<Shard>>> {
        self.store
            .call()
            .parallel_on(CONCURRENT_OPENS, numbers, |&number| self.shard(number))
    }

    /// Nothing records what a cluster serves, so its rows tell, starting with the shard that the caller needs anyway.
    pub fn service(&self, first: Option<u64>) -> Result<Service> {
        let by_name = [Service::Streams, Service::Kv]
            .into_iter()
            .find(|service| service.name() == self.name);
        let first = first.filter(|number| self.on_storage.contains(number));
        let (mut service, mut damage) = (Service::Empty, None);
        for number in first.into_iter().chain(self.on_storage.iter().copied()) {
            match self.shard(number).and_then(|shard| shard.service()) {
                Ok(Service::Empty) => {}
                Ok(Service::Other) => service = Service::Other,
                Ok(known) => return Ok(known),
                Err(error @ Error::Damaged(_)) => damage = Some(error),
                Err(other) => return Err(other),
            }
        }
        by_name.map_or_else(|| damage.map_or(Ok(service), Err), Ok)
    }
}

/// A stream's group: its path before the first `/.`.
pub fn placement_key(path: &[u8]) -> &[u8] {
    &path[..path
        .windows(2)
        .position(|pair| pair == b"/.")
        .unwrap_or(path.len())]
}

fn recorded_shard_count(store: &Store) -> Result<Option<u64>> {
    let (call, location) = (store.call(), store.root().join("_cluster/layout")?);
    let Some(object) = call.wait(store.head(location.path()))? else {
        return Ok(None);
    };
    let bytes = if object.size <= MAX_LAYOUT_BYTES {
        call.wait(store.get(location.path(), None))?
    } else {
        None
    };
    match bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        Some(Layout {
            version: 1,
            hash,
            shards: shards @ 1..,
        }) if hash == "xxh64" => Ok(Some(shards)),
        Some(Layout {
            version,
            hash,
            shards: 1..,
        }) => Err(Error::UnsupportedFormat(format!(
            "{location} has version {version} and hash {hash:?}; only version 1 with xxh64 is known. \
             Read each shard with slatedb_scan."
        ))),
        _ => Err(Error::Damaged(format!(
            "{location} is not a cluster's layout. Restore it, or read each shard with slatedb_scan."
        ))),
    }
}

fn shard_number(directory: &Path) -> Option<u64> {
    let digits = directory.filename()?.strip_prefix("shard-")?;
    (digits.len() >= 3 && digits.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| digits.parse().ok())?
}

fn may_hold_cluster(directory: &Path) -> bool {
    let holds_bodies = directory.as_ref().ends_with("objects/ns");
    !holds_bodies && shard_number(directory).is_none() && directory.filename() != Some("_cluster")
}

fn no_cluster(store: &Store, directory: &Path) -> Error {
    let next = match shard_number(directory) {
        Some(number) => {
            format!("This is one shard: give the URL above it, with shard := {number}.")
        }
        None => "Give the URL of Slap's store, which holds streams/ or kv/.".to_owned(),
    };
    Error::NoCatalog(format!(
        "there is no Slap cluster at {}. {next}",
        store.root().at(directory.clone())
    ))
}
