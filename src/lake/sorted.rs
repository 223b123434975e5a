//! Lookups in rows that are sorted by a key.

use std::hash::Hash;
use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashMap;

/// The items with this key, in a slice that is sorted by it.
pub fn with_key<T, K: Ord>(sorted: &[T], wanted: K, key: impl Fn(&T) -> K) -> &[T] {
    let rest = &sorted[sorted.partition_point(|item| key(item) < wanted)..];
    // Few items share a key, so their end is sought from their start.
    let mut reach = 1;
    while rest.get(reach - 1).is_some_and(|item| key(item) == wanted) {
        reach *= 2;
    }
    let near = &rest[..rest.len().min(reach - 1)];
    &near[..near.partition_point(|item| key(item) == wanted)]
}

/// The items with a key in this range, in a slice that is sorted by it.
pub fn within<'a, T, K: Ord>(
    sorted: &'a [T],
    keys: &RangeInclusive<K>,
    key: impl Fn(&T) -> K,
) -> &'a [T] {
    let rest = &sorted[sorted.partition_point(|item| key(item) < *keys.start())..];
    &rest[..rest.partition_point(|item| key(item) <= *keys.end())]
}

/// [`with_key`] in constant time, for slices too large to search once for each file or column.
#[derive(Default)]
pub struct Index<K>(FxHashMap<K, Range<usize>>);

impl<K: Eq + Hash> Index<K> {
    pub fn new<T>(sorted: &[T], key: impl Fn(&T) -> K) -> Self {
        let mut ranges = FxHashMap::default();
        let mut start = 0;
        for items in sorted.chunk_by(|a, b| key(a) == key(b)) {
            ranges.insert(key(&items[0]), start..start + items.len());
            start += items.len();
        }
        Self(ranges)
    }

    pub fn with_key<'a, T>(&self, sorted: &'a [T], wanted: K) -> &'a [T] {
        match self.0.get(&wanted) {
            Some(range) => &sorted[range.clone()],
            None => &[],
        }
    }
}

/// The item, if there is exactly one.
pub fn sole<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    let first = items.next()?;
    if items.next().is_none() {
        Some(first)
    } else {
        None
    }
}
