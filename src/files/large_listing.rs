//! A listing too large to hold. Its objects and the catalog's paths are both sorted by a hash of the key, and meet in a
//! merge join. Only the objects that no path names are then held.

use std::cmp::Ordering;
use std::iter::Peekable;

use chrono::{DateTime, Utc};
use object_store::path::Path;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::listing::{Listing, Object};
use crate::error::Result;
use crate::store::spill::{Record, RunWriter, SortedRun};

/// Wide enough that two keys never share one.
type KeyHash = [u8; 16];

fn hash(key: &str) -> KeyHash {
    xxh3_128(key.as_bytes()).to_le_bytes()
}

#[inline]
fn compare(a: &KeyHash, b: &KeyHash) -> Ordering {
    u128::from_le_bytes(*a).cmp(&u128::from_le_bytes(*b))
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Facts {
    size: u64,
    #[serde(with = "chrono::serde::ts_microseconds")]
    modified: DateTime<Utc>,
}

impl Facts {
    /// The key is one that the store listed, so it parses.
    fn object_at(self, key: &str) -> Option<Object> {
        Some(Object::new(
            Path::parse(key).ok()?,
            self.size,
            self.modified,
        ))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PackedObject {
    hash: KeyHash,
    key: String,
    facts: Facts,
}

impl From<Object> for PackedObject {
    fn from(object: Object) -> Self {
        Self {
            hash: hash(object.path.as_ref()),
            facts: Facts {
                size: object.size,
                modified: object.modified,
            },
            key: object.path.into(),
        }
    }
}

impl Record for PackedObject {
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        compare(&self.hash, &other.hash)
    }

    fn heap_bytes(&self) -> usize {
        self.key.capacity()
    }
}

/// The key that a path most likely has, and the path's number.
#[derive(Clone, Serialize, Deserialize)]
struct NumberedKey(KeyHash, u64);

impl Record for NumberedKey {
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        compare(&self.0, &other.0)
    }
}

/// A path's number, and its object.
#[derive(Clone, Serialize, Deserialize)]
struct Match(u64, Facts);

impl Record for Match {
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

/// The paths whose objects the listing does not hold.
pub struct Matches(SortedRun<Match>);

pub struct MatchReader<'a> {
    listing: &'a Listing,
    matches: Peekable<Box<dyn Iterator<Item = Match> + 'a>>,
    next_number: u64,
}

impl Matches {
    pub fn in_order<'a>(&'a self, listing: &'a Listing) -> MatchReader<'a> {
        let matches: Box<dyn Iterator<Item = Match>> = Box::new(self.0.read());
        MatchReader {
            listing,
            matches: matches.peekable(),
            next_number: 0,
        }
    }
}

impl MatchReader<'_> {
    /// Takes the paths in the order in which they were matched. `None` leaves this one to [`Listing::find`].
    pub fn next_for(&mut self, resolved: &str) -> Option<Object> {
        let number = self.next_number;
        self.next_number += 1;
        let Match(_, facts) = self.matches.next_if(|found| found.0 == number)?;
        facts.object_at(&self.listing.likely_key(resolved)?)
    }
}

impl Listing {
    /// Afterwards it holds each object that [`Listing::find`] needs for the paths that have no match.
    pub fn match_all<I: Iterator<Item = String>>(
        &mut self,
        paths: impl Fn() -> I,
    ) -> Result<Matches> {
        let call = self.store().call().clone();
        let (memory, room) = (call.memory(), call.memory().share(32));
        let Some(objects) = &self.packed else {
            return Ok(Matches(SortedRun::empty(memory)));
        };
        let mut keys = RunWriter::new(memory, room);
        let mut path_count = 0;
        for path in paths() {
            call.check_now_and_then(path_count)?;
            if let Some(key) = self.likely_key(&path) {
                keys.push(NumberedKey(hash(&key), path_count as u64));
            }
            path_count += 1;
        }
        let keys = keys.finish();
        let mut keys = keys.read().peekable();
        let mut matches = RunWriter::new(memory, room);
        let mut unnamed = Vec::new();
        for (number, object) in objects.read().enumerate() {
            call.check_now_and_then(number)?;
            if self.directory_markers.contains(&object.key) {
                continue;
            }
            while keys
                .next_if(|key| compare(&key.0, &object.hash).is_lt())
                .is_some()
            {}
            let mut is_named = false;
            while let Some(NumberedKey(_, path)) = keys.next_if(|key| key.0 == object.hash) {
                matches.push(Match(path, object.facts));
                is_named = true;
            }
            if !is_named {
                unnamed.extend(object.facts.object_at(&object.key));
            }
        }
        self.add_objects(unnamed);
        let matches = matches.finish();
        if matches.count() < path_count {
            // One of these may be another spelling of a path that has a match.
            let mut matched = matches.read().map(|found| found.0).peekable();
            let unmatched = (0..)
                .zip(paths())
                .filter(|(number, _)| matched.next_if_eq(number).is_none());
            self.hold(unmatched.map(|(_, path)| path))?;
        }
        Ok(Matches(matches))
    }

    /// Brings back the objects of these paths, after [`Listing::match_all`] has let go of those that are named.
    pub fn hold(&mut self, paths: impl Iterator<Item = String>) -> Result<()> {
        let Some(objects) = &self.packed else {
            return Ok(());
        };
        let call = self.store().call();
        let mut wanted = FxHashSet::default();
        for (number, path) in paths.enumerate() {
            call.check_now_and_then(number)?;
            let keys = self.possible_keys(&path);
            let unheld = keys.iter().filter(|key| self.object(key).is_none());
            wanted.extend(unheld.map(|key| hash(key)));
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let mut named = Vec::new();
        for (number, object) in objects.read_unordered().enumerate() {
            call.check_now_and_then(number)?;
            if wanted.contains(&object.hash) && !self.directory_markers.contains(&object.key) {
                named.extend(object.facts.object_at(&object.key));
            }
        }
        for object in &named {
            object.mark();
        }
        self.add_objects(named);
        Ok(())
    }
}

/// Those of the empty objects that have others below them.
pub(super) fn directory_markers(objects: &SortedRun<PackedObject>) -> FxHashSet<String> {
    let empty = objects
        .read_unordered()
        .filter(|object| object.facts.size == 0);
    let mut empty: FxHashSet<_> = empty.map(|object| object.key).collect();
    let mut markers = FxHashSet::default();
    if empty.is_empty() {
        return markers;
    }
    for object in objects.read_unordered() {
        for (end, _) in object.key.rmatch_indices('/') {
            markers.extend(empty.take(&object.key[..end]));
        }
    }
    markers
}
