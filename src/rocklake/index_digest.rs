//! Compares a large table's file rows with their index entries, which come in another order, without holding either.
//! Each side adds the hashes of its rows up by range of file ids. Only a range whose sums differ is read again.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::file_index::{add_file, entry_for};
use super::keys::id_at;
use crate::checks::engine::SliceContents;
use crate::lake::FileId;
use crate::store::{KeyRange, Row};

const IDS_IN_RANGE: u64 = 4096;

#[derive(Default)]
pub struct IndexDigests(BTreeMap<u64, Digest>);

#[derive(Default)]
struct Digest {
    rows: u128,
    /// The same with each row as a repair writes its entry, which is right too.
    rows_as_entries: u128,
    entries: u128,
    has_bad_row: bool,
    /// The first and the last key of the entries.
    entry_keys: Option<[Vec<u8>; 2]>,
}

/// The id is mixed in after the hash, so an entry under another file's key has another sum.
fn hash(begin: u64, id: FileId, value: &[u8]) -> u128 {
    xxh3_128_with_seed(value, begin).wrapping_mul(2 * u128::from(id.0) + 1)
}

impl IndexDigests {
    fn of(&mut self, id: FileId) -> &mut Digest {
        self.0.entry(id.0 / IDS_IN_RANGE).or_default()
    }

    /// Also adds the row to `contents`. Its key has the right length.
    #[inline]
    pub fn add_row(&mut self, row: Row, contents: &mut SliceContents) {
        let file = match add_file(row, contents) {
            Ok(file) => file,
            Err((id, _)) => return self.of(id).has_bad_row = true,
        };
        let begin = file.lifetime.begin.0;
        let as_stored = hash(begin, file.id, row.value);
        let as_entry = match file.partial_max {
            Some(_) => hash(begin, file.id, &entry_for(row.value)),
            None => as_stored,
        };
        let digest = self.of(file.id);
        digest.rows = digest.rows.wrapping_add(as_stored);
        digest.rows_as_entries = digest.rows_as_entries.wrapping_add(as_entry);
    }

    /// Entries come in key order, and each key ends with a snapshot and a file.
    #[inline]
    pub fn add_entry(&mut self, entry: Row) {
        let end = entry.key.len();
        let begin = id_at(entry.key, end - 2 * size_of::<u64>());
        let id = FileId(id_at(entry.key, end - size_of::<u64>()));
        let digest = self.of(id);
        digest.entries = digest.entries.wrapping_add(hash(begin, id, entry.value));
        let [_, last] = digest
            .entry_keys
            .get_or_insert_with(|| [entry.key.into(), Vec::new()]);
        entry.key.clone_into(last);
    }

    /// The entries of `later` have higher keys.
    pub fn absorb(&mut self, later: Self) {
        for (range, more) in later.0 {
            let digest = self.0.entry(range).or_default();
            digest.rows = digest.rows.wrapping_add(more.rows);
            digest.rows_as_entries = digest.rows_as_entries.wrapping_add(more.rows_as_entries);
            digest.entries = digest.entries.wrapping_add(more.entries);
            digest.has_bad_row |= more.has_bad_row;
            if let Some([first, last]) = more.entry_keys {
                digest.entry_keys.get_or_insert([first, Vec::new()])[1] = last;
            }
        }
    }

    /// The ranges of ids to compare row by row, each with the keys among which its entries are.
    pub fn in_doubt(
        self,
        has_entries: bool,
    ) -> impl Iterator<Item = (RangeInclusive<FileId>, Option<KeyRange>)> {
        let is_in_doubt = move |(_, digest): &(u64, Digest)| {
            let agrees = [digest.rows, digest.rows_as_entries].contains(&digest.entries);
            digest.has_bad_row || (has_entries && !agrees)
        };
        self.0
            .into_iter()
            .filter(is_in_doubt)
            .map(|(range, digest)| {
                let first_id = range * IDS_IN_RANGE;
                let keys = digest.entry_keys.map(|[start, last]| KeyRange {
                    start,
                    end: KeyRange::prefix(&last).end,
                });
                (
                    FileId(first_id)..=FileId(first_id + (IDS_IN_RANGE - 1)),
                    keys,
                )
            })
    }
}
