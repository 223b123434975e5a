//! One listing of the data root, against which every stored path is looked up.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use object_store::path::Path;
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::footer::Target;
use super::large_listing::{PackedObject, directory_markers};
use crate::error::Result;
use crate::lake::paths;
use crate::store::spill::{RunWriter, SortedRun};
use crate::store::{Location, Obstacle, PassedOver, Store};

const CONCURRENT_LOOKUPS: usize = 32;

pub struct Object {
    pub path: Path,
    pub size: u64,
    pub modified: DateTime<Utc>,
    is_named: AtomicBool,
}

impl From<ObjectMeta> for Object {
    fn from(meta: ObjectMeta) -> Self {
        Self::new(meta.location, meta.size, meta.last_modified)
    }
}

impl Object {
    pub(super) fn new(path: Path, size: u64, modified: DateTime<Utc>) -> Self {
        Self {
            path,
            size,
            modified,
            is_named: AtomicBool::new(false),
        }
    }

    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    /// When the client made the file. DuckLake's names hold the time, which unlike `modified` survives a copy.
    pub fn created(&self) -> DateTime<Utc> {
        let in_name = || {
            let uuid =
                uuid::Uuid::try_parse(self.name().strip_prefix("ducklake-")?.get(..36)?).ok()?;
            let (seconds, nanos) = uuid
                .get_timestamp()
                .filter(|_| uuid.get_version_num() == 7)?
                .to_unix();
            DateTime::from_timestamp(seconds.try_into().ok()?, nanos)
        };
        in_name().unwrap_or(self.modified)
    }

    pub fn holds_deletes(&self) -> bool {
        self.name().ends_with("-delete.parquet") || self.name().ends_with(".puffin")
    }

    /// Notes that a catalog row names this object.
    pub fn mark(&self) -> &Self {
        self.is_named.store(true, Ordering::Relaxed);
        self
    }

    pub fn is_marked(&self) -> bool {
        self.is_named.load(Ordering::Relaxed)
    }
}

pub enum Lookup<'a> {
    Listed(&'a Object),
    Absent,
    /// The listing says nothing: it is not below the data root, or was passed over. `None` if it cannot be requested.
    Elsewhere(Option<Location>),
}

/// What storage says of a file outside the data root.
pub enum Presence {
    Present(Object),
    Absent,
    /// It is in another store, or where we may not look.
    Unknown,
}

pub struct Listing {
    store: Store,
    /// The root as text, ending in a slash.
    data_path: String,
    /// In path order. Of a listing that is packed, only those that were needed since.
    objects: Vec<Object>,
    /// Every object, if they are too many to hold.
    pub(super) packed: Option<SortedRun<PackedObject>>,
    /// The keys in `packed` that only stand for a directory.
    pub(super) directory_markers: FxHashSet<String>,
    object_count: usize,
    passed_over: Vec<PassedOver>,
    /// The same, by the key that a stored path would have.
    obstacles: HashMap<String, Obstacle>,
}

impl Listing {
    /// `store` is any store of the call; its options are used for `root`.
    pub fn read(store: &Store, root: Location) -> Result<Self> {
        Self::read_holding(store, root, usize::MAX)
    }

    /// The result answers only after [`Listing::match_all`].
    pub fn read_within_limit(store: &Store, root: Location) -> Result<Self> {
        Self::read_holding(store, root, store.call().memory().share(16))
    }

    fn read_holding(store: &Store, root: Location, room: usize) -> Result<Self> {
        let store = store.at(root)?;
        let call = store.call();
        call.set_stage("listing the data root");
        let (mut objects, mut bytes) = (Vec::<Object>::new(), 0);
        let mut overflow = None;
        let passed_over = call.wait(store.list_each(store.root().path(), |meta| {
            bytes += size_of::<Object>() + meta.location.as_ref().len();
            objects.push(meta.into());
            if bytes > room {
                let run = overflow.get_or_insert_with(|| RunWriter::new(call.memory(), room));
                for object in objects.drain(..) {
                    run.push(PackedObject::from(object));
                }
                objects.shrink_to(1);
            }
        }))?;
        objects.sort_unstable_by(|a, b| a.path.as_ref().cmp(b.path.as_ref()));
        drop_directory_markers(&mut objects);
        let packed = overflow.map(RunWriter::finish);
        let directory_markers = packed.as_ref().map(directory_markers).unwrap_or_default();
        let listed = packed.as_ref().map_or(objects.len(), SortedRun::count);
        let obstacles = passed_over
            .iter()
            .map(|entry| (entry.plain_key.clone(), entry.obstacle))
            .collect();
        Ok(Self {
            data_path: paths::as_directory(&store.root().to_string()),
            object_count: listed.saturating_sub(directory_markers.len()),
            store,
            objects,
            packed,
            directory_markers,
            passed_over,
            obstacles,
        })
    }

    pub(super) fn add_objects(&mut self, mut objects: Vec<Object>) {
        self.objects.append(&mut objects);
        self.objects
            .sort_unstable_by(|a, b| a.path.as_ref().cmp(b.path.as_ref()));
    }

    pub fn object_count(&self) -> usize {
        self.object_count
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn data_path(&self) -> &str {
        &self.data_path
    }

    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// What is under the root but not among the objects, and so is neither checked nor swept.
    pub fn passed_over(&self) -> &[PassedOver] {
        &self.passed_over
    }

    /// A number for a key that is the same wherever the data root is mounted.
    pub fn identity(&self, key: &str) -> u64 {
        let root = self.store.root().path().as_ref();
        let below_root = key.get(root.len()..).unwrap_or_default();
        xxh3_64(below_root.trim_start_matches('/').as_bytes())
    }

    pub fn location(&self, object: &Object) -> Location {
        self.store.root().at(object.path.clone())
    }

    /// Compares places, not text: another spelling of the root, `//` or a link finds the same object.
    pub fn find(&self, resolved: &str) -> Lookup<'_> {
        let root = self.store.root();
        if let Some(object) = self.literal_key(resolved).and_then(|key| self.object(key)) {
            return Lookup::Listed(object);
        }
        let Ok(written) = Location::of_stored(resolved) else {
            return Lookup::Elsewhere(None);
        };
        let written = self.store.complete(written);
        let real = written.without_links();
        let inside: Vec<_> = [&written, &real]
            .into_iter()
            .filter(|place| root.contains(place))
            .collect();
        match inside
            .iter()
            .find_map(|place| self.object(place.path().as_ref()))
        {
            Some(object) => Lookup::Listed(object),
            None if inside.is_empty() => Lookup::Elsewhere(Some(written)),
            None => match inside
                .iter()
                .find_map(|place| self.obstacle_on_the_way(place))
            {
                None => Lookup::Absent,
                Some(Obstacle::LinkLoop) if root.contains(&real) => Lookup::Absent,
                Some(Obstacle::LinkLoop | Obstacle::Forbidden) => Lookup::Elsewhere(Some(written)),
                Some(_) => Lookup::Elsewhere(None),
            },
        }
    }

    /// The key of a path that spells the data root as we do.
    fn literal_key<'p>(&self, resolved: &'p str) -> Option<&'p str> {
        let root = self.store.root().path();
        let base = self.data_path.len() - root.as_ref().len() - usize::from(!root.is_root());
        resolved
            .starts_with(&self.data_path)
            .then(|| &resolved[base..])
    }

    /// Every key under which [`Listing::find`] looks, in its order.
    pub(super) fn possible_keys(&self, resolved: &str) -> Vec<String> {
        let mut keys = Vec::from_iter(self.literal_key(resolved).map(String::from));
        if let Ok(written) = Location::of_stored(resolved) {
            let written = self.store.complete(written);
            let real = written.without_links();
            for place in [written, real] {
                if self.store.root().contains(&place) {
                    keys.push(place.path().to_string());
                }
            }
        }
        keys
    }

    /// The first of those that an object can have.
    pub(super) fn likely_key<'p>(&self, resolved: &'p str) -> Option<Cow<'p, str>> {
        let is_key =
            |key: &str| !key.contains("//") && !key.contains("/./") && !key.contains("/../");
        match self.literal_key(resolved) {
            Some(key) if is_key(key) => Some(key.into()),
            _ => self
                .possible_keys(resolved)
                .into_iter()
                .find(|key| is_key(key))
                .map(Cow::from),
        }
    }

    /// Why the listing may lack a file that exists: it was passed over, or a directory above it was.
    fn obstacle_on_the_way(&self, place: &Location) -> Option<Obstacle> {
        let key = place.path().as_ref();
        let directories = key.rmatch_indices('/').map(|(end, _)| &key[..end]);
        std::iter::once(key)
            .chain(directories)
            .find_map(|key| self.obstacles.get(key).copied())
    }

    pub fn object(&self, key: &str) -> Option<&Object> {
        self.objects
            .binary_search_by(|object| object.path.as_ref().cmp(key))
            .ok()
            .map(|position| &self.objects[position])
    }

    /// Asks for each place with one request. A path in a catalog never makes us contact another store.
    pub fn look_elsewhere(&self, places: &[Option<Location>]) -> Result<Vec<Presence>> {
        let look = async |place: &Option<Location>| {
            let reachable = |place: &&Location| {
                place.origin() == self.store.root().origin()
                    && self.store.call().access().permit(place).is_ok()
            };
            let Some(place) = place.as_ref().filter(reachable) else {
                return Ok(Presence::Unknown);
            };
            Ok(self
                .store
                .head(place.path())
                .await?
                .map_or(Presence::Absent, |meta| Presence::Present(meta.into())))
        };
        self.store.call().wait(
            futures::stream::iter(places)
                .map(look)
                .buffered(CONCURRENT_LOOKUPS)
                .try_collect(),
        )
    }

    /// The Parquet and Puffin files that nothing has marked, outside the catalog's own prefix.
    pub fn unmarked<'a>(
        &'a self,
        catalog: Option<&'a Location>,
    ) -> impl Iterator<Item = &'a Object> {
        // A catalog that contains the data root keeps its own files in SlateDB's directories, under other endings.
        let excluded = catalog.filter(|catalog| !catalog.contains(self.store.root()));
        self.objects.iter().filter(move |object| {
            let is_candidate = !object.is_marked() && paths::is_lake_file(object.name());
            is_candidate
                && !excluded.is_some_and(|catalog| catalog.contains(&self.location(object)))
        })
    }
}

/// Azure's drivers mark the directory `x/` with an empty object `x`. The objects are in path order.
fn drop_directory_markers(objects: &mut Vec<Object>) {
    let mut markers = HashSet::new();
    for object in objects.iter().filter(|object| object.size == 0) {
        let directory = format!("{}/", object.path);
        let next = objects.partition_point(|other| other.path.as_ref() < directory.as_str());
        if objects
            .get(next)
            .is_some_and(|other| other.path.as_ref().starts_with(&directory))
        {
            markers.insert(object.path.clone());
        }
    }
    objects.retain(|object| object.size > 0 || !markers.contains(&object.path));
}

impl Object {
    /// To be read without a key.
    pub fn target(&self) -> Target<'_> {
        Target {
            path: &self.path,
            size: self.size,
            key: None,
        }
    }
}
