//! Replays the write-ahead log into a sorted table in memory, and proves that none of it is missing.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;

use super::block::{BlockCursor, Version};
use super::cross_check::Skipped;
use super::database::Writer;
use super::fences::surplus_fences;
use super::manifest::list_numbered;
use super::places::Places;
use super::sst_format::{Layout, Tail};
use super::{Damage, DamageKind, EncryptionKey, Manifest, Numbered, Sealing, Store};
use crate::error::{Error, Result};

const CONCURRENT_FILES: usize = 64;

pub fn wal_path(store: &Store, id: u64) -> Path {
    store.directory("wal").join(format!("{id:020}.sst"))
}

/// What one WAL file turned out to hold.
#[derive(Debug, Clone)]
pub struct WalFile {
    pub id: u64,
    /// `None` for a file of zero bytes and for one that cannot be read.
    pub sealing: Option<Sealing>,
    /// False for the marker that each writer leaves when it opens the database.
    pub has_rows: bool,
    pub rows: u64,
    pub seqs: Option<RangeInclusive<u64>>,
    pub keys: Option<RangeInclusive<Vec<u8>>>,
    /// Why the file cannot be read.
    pub problem: Option<String>,
}

impl WalFile {
    pub async fn list(store: &Store) -> Result<Vec<Numbered>> {
        list_numbered(store, "wal", ".sst").await
    }

    /// `None` means that the file is gone.
    pub async fn read(store: &Store, id: u64, key: Option<&EncryptionKey>) -> Result<Option<Self>> {
        let bytes = store.get(&wal_path(store, id), None).await?;
        Ok(bytes.map(|bytes| Self::decode(id, bytes, key, &mut |_| {})))
    }

    fn decode(
        id: u64,
        bytes: Bytes,
        key: Option<&EncryptionKey>,
        visit: &mut dyn FnMut(&BlockCursor),
    ) -> Self {
        let mut file = Self {
            id,
            sealing: None,
            has_rows: false,
            rows: 0,
            seqs: None,
            keys: None,
            problem: None,
        };
        if !bytes.is_empty() {
            file.problem = file
                .decode_rows(&Tail { start: 0, bytes }, key, visit)
                .err();
        }
        file
    }

    fn decode_rows(
        &mut self,
        content: &Tail,
        key: Option<&EncryptionKey>,
        visit: &mut dyn FnMut(&BlockCursor),
    ) -> Result<(), String> {
        let layout = Layout::read(content)?;
        let (sealing, index) = layout.read_index(content, key)?;
        self.sealing = Some(sealing);
        self.has_rows = layout.data_end() > 0;
        let Some(index) = index else { return Ok(()) };
        let mut cursor = BlockCursor::default();
        for block in 0..index.len() {
            let broken = |problem: &str| format!("has a block ({block}) that {problem}");
            let stored = content
                .slice(&index.bytes_of(block))
                .ok_or_else(|| broken("lies outside the file"))?;
            let rows = layout
                .unpack(stored, key.filter(|_| sealing == Sealing::Encrypted))
                .map_err(broken)?;
            cursor
                .load(rows, layout.format)
                .ok_or_else(|| broken("does not parse"))?;
            while cursor.advance().ok_or_else(|| broken("does not parse"))? {
                self.count(&cursor);
                visit(&cursor);
            }
        }
        Ok(())
    }

    fn count(&mut self, row: &BlockCursor) {
        let (key, seq) = (row.key(), row.version.seq);
        self.rows += 1;
        self.seqs = Some(self.seqs.as_ref().map_or(seq..=seq, |seqs| {
            seq.min(*seqs.start())..=seq.max(*seqs.end())
        }));
        let (mut first, mut last) = self
            .keys
            .take()
            .map_or_else(|| (key.into(), key.into()), RangeInclusive::into_inner);
        if key < first.as_slice() {
            key.clone_into(&mut first);
        } else if key > last.as_slice() {
            key.clone_into(&mut last);
        }
        self.keys = Some(first..=last);
    }
}

struct Entry {
    start: usize,
    key_len: u32,
    value_len: u32,
    version: Version,
}

/// The rows that are in no SST yet.
#[derive(Default)]
pub(super) struct Memtable {
    arena: Vec<u8>,
    entries: Vec<Entry>,
    /// The files that the rows came from, each with the place in `arena` where its rows start.
    objects: Vec<(usize, Path)>,
}

impl Memtable {
    /// The rows that follow come from this file.
    pub fn begin_object(&mut self, path: Path) {
        self.objects.push((self.arena.len(), path));
    }

    pub fn push(&mut self, row: &BlockCursor) {
        let (key_len, value_len) = (row.key().len() as u32, row.value().len() as u32);
        self.entries.push(Entry {
            start: self.arena.len(),
            key_len,
            value_len,
            version: row.version,
        });
        self.arena.extend_from_slice(row.key());
        self.arena.extend_from_slice(row.value());
        self.arena.extend_from_slice(row.times());
    }

    /// Keeps the rows that pass a test of their file, key and sequence number, and makes the table ready for scans.
    pub fn retain(&mut self, is_wanted: impl Fn(&Path, &[u8], u64) -> bool) {
        self.entries.retain(|entry| {
            let key = &self.arena[entry.start..][..entry.key_len as usize];
            is_wanted(
                object_at(&self.objects, entry.start),
                key,
                entry.version.seq,
            )
        });
        self.seal(usize::MAX);
    }

    /// Keeps the first `rows` rows, in key order with the newest version first.
    fn seal(&mut self, rows: usize) {
        self.entries.truncate(rows);
        let key = |entry: &Entry| &self.arena[entry.start..][..entry.key_len as usize];
        self.entries.sort_by(|a, b| {
            key(a)
                .cmp(key(b))
                .then((b.version.seq, b.start).cmp(&(a.version.seq, a.start)))
        });
    }

    pub fn get(&self, position: usize) -> (&[u8], &[u8], Version) {
        let entry = &self.entries[position];
        let (key, rest) = self.arena[entry.start..].split_at(entry.key_len as usize);
        (key, &rest[..entry.value_len as usize], entry.version)
    }

    /// A row's stored times, and the file that holds it.
    pub fn origin(&self, position: usize) -> (&[u8], &Path) {
        let entry = &self.entries[position];
        let times = entry.start + entry.key_len as usize + entry.value_len as usize;
        let times = &self.arena[times..][..entry.version.bytes_of_times()];
        (times, object_at(&self.objects, entry.start))
    }

    pub fn rows_before(&self, key: Option<&[u8]>) -> usize {
        let is_before = |entry: &Entry| {
            key.is_none_or(|key| &self.arena[entry.start..][..entry.key_len as usize] < key)
        };
        self.entries.partition_point(is_before)
    }
}

fn object_at(objects: &[(usize, Path)], place: usize) -> &Path {
    &objects[objects.partition_point(|(start, _)| *start <= place) - 1].1
}

/// The verdict on the replayed files of zero bytes, by id.
#[derive(Default)]
pub(super) struct EmptyFiles {
    pub emptied: BTreeSet<u64>,
    /// SlateDB 0.13 fails on these, whatever they held.
    unreadable_fences: BTreeSet<u64>,
    /// Either the writer chose its sequence numbers or a file was emptied, and too few fences are left to tell.
    pub is_doubtful: bool,
}

/// The WAL files after the manifest's replay point, read but not yet judged.
#[derive(Default)]
pub(super) struct Replay {
    pub files: Vec<WalFile>,
    /// The number of rows in `table` before each file.
    rows_before: Vec<usize>,
    table: Memtable,
    pub missing: Vec<RangeInclusive<u64>>,
    pub newest_skipped: Option<Skipped>,
}

impl Replay {
    /// Also returns the listing that the replay is pinned to. `last_id` ends the replay of an earlier state.
    pub async fn read(
        places: &Places,
        manifest: &Manifest,
        last_id: Option<u64>,
        writer: Writer,
        key: Option<&EncryptionKey>,
    ) -> Result<(Self, Vec<Numbered>)> {
        let store = &places.wal;
        let (listing, missing) = if last_id.is_some() {
            let listing = WalFile::list(store).await?;
            let missing = missing_wal_files(&listing, manifest);
            (listing, missing)
        } else {
            settled_listing(places, manifest, writer).await?
        };
        let mut replay = Self {
            missing,
            ..Self::default()
        };
        let live = up_to(&listing, last_id)
            .iter()
            .map(|file| file.id)
            .filter(|&id| id > manifest.content.replay_after_wal_id());
        let fetch = async |id| Ok::<_, Error>((id, store.get(&wal_path(store, id), None).await?));
        let mut fetched = futures::stream::iter(live)
            .map(fetch)
            .buffered(CONCURRENT_FILES);
        while let Some((id, bytes)) = fetched.try_next().await? {
            let Some(bytes) = bytes else {
                fail_if_collected(&places.main, manifest).await?;
                return Err(store.listed_but_absent(&wal_path(store, id)));
            };
            replay.rows_before.push(replay.table.entries.len());
            replay.table.begin_object(wal_path(store, id));
            replay
                .files
                .push(WalFile::decode(id, bytes, key, &mut |row| {
                    let seq = row.version.seq;
                    if seq > manifest.content.last_l0_seq() {
                        replay.table.push(row);
                    } else if replay
                        .newest_skipped
                        .as_ref()
                        .is_none_or(|newest| seq > newest.version.seq)
                    {
                        replay.newest_skipped = Some(Skipped {
                            key: row.key().into(),
                            version: row.version,
                        });
                    }
                }));
        }
        drop(fetched);
        if !replay.missing.is_empty() && last_id.is_none() {
            fail_if_collected(&places.main, manifest).await?;
        }
        Ok((replay, listing))
    }

    /// The faults of the WAL by file id. `sealing` is the database's.
    pub fn damage(
        &self,
        store: &Store,
        manifest: &Manifest,
        sealing: Sealing,
        empty: &EmptyFiles,
    ) -> Vec<(u64, Damage)> {
        let damage = |id, kind, problem: &str| {
            Damage::new(kind, store.root().at(wal_path(store, id)), problem)
        };
        let mut found = Vec::new();
        for gap in &self.missing {
            let fault = match gap.end() - gap.start() {
                0 => "is missing".to_owned(),
                more => format!("and the {more} WAL files after it are missing"),
            };
            let problem = format!(
                "{fault}, so no later commit can be replayed onto {}",
                manifest.name()
            );
            found.push((
                *gap.start(),
                damage(*gap.start(), DamageKind::WalMissing, &problem).losing_commits(),
            ));
        }
        for file in &self.files {
            let fault = match (&file.problem, file.sealing) {
                (Some(problem), _) => {
                    damage(file.id, DamageKind::WalCorrupt, problem).losing_commits()
                }
                (None, None) if empty.emptied.contains(&file.id) => {
                    let problem = "was emptied: it has zero bytes";
                    damage(file.id, DamageKind::WalCorrupt, problem).losing_commits()
                }
                (None, None) if empty.unreadable_fences.contains(&file.id) => {
                    let problem = "has zero bytes, which RockLake cannot replay: it was emptied, \
                                   or SlateDB 0.14 or 0.15 has opened the catalog";
                    damage(file.id, DamageKind::WalCorrupt, problem).losing_commits()
                }
                (None, Some(own)) if own != sealing => Damage {
                    lost_commits: file.has_rows,
                    ..damage(
                        file.id,
                        DamageKind::MixedEncryption,
                        &mixed_encryption(own, sealing, file.has_rows),
                    )
                },
                _ => continue,
            };
            found.push((file.id, fault));
        }
        found.sort_by_key(|(id, _)| *id);
        found
    }

    /// Tells the fences among the files of zero bytes from those that lost their rows.
    pub fn judge_empty_files(
        &self,
        listing: &[Numbered],
        manifest: &Manifest,
        sealing: Sealing,
        writer: Writer,
    ) -> EmptyFiles {
        let (mut in_jumps, mut since_rows, mut all) = (Vec::new(), Vec::new(), BTreeSet::new());
        let mut last_seq = manifest.content.last_l0_seq();
        for file in &self.files {
            if let Some(seqs) = &file.seqs {
                if *seqs.start() > last_seq.saturating_add(1) {
                    in_jumps.append(&mut since_rows);
                }
                since_rows.clear();
                last_seq = last_seq.max(*seqs.end());
            } else if file.sealing.is_none() && file.problem.is_none() {
                since_rows.push(file.id);
                all.insert(file.id);
            }
        }
        let surplus = surplus_fences(listing, sealing, manifest.content.writer_epoch());
        // A file between rows whose numbers follow each other held none. A writer's fence comes before its rows.
        let suspects = in_jumps.iter().rev().chain(since_rows.iter().rev());
        let mut empty = EmptyFiles {
            emptied: suspects.take(surplus.max(0) as usize).copied().collect(),
            ..EmptyFiles::default()
        };
        match writer {
            Writer::RockLake => {
                // RockLake does not choose its sequence numbers.
                empty.emptied.extend(in_jumps);
                if manifest.format == 1 {
                    empty.unreadable_fences = all;
                }
            }
            Writer::Any => empty.is_doubtful = surplus < 0 && !in_jumps.is_empty(),
        }
        empty
    }

    /// The state before file `stop`. Batches never span files, so it is one that the writer once had.
    pub fn into_table(mut self, stop: Option<u64>) -> Memtable {
        let kept = self
            .files
            .partition_point(|file| stop.is_none_or(|stop| file.id < stop));
        self.table
            .seal(self.rows_before.get(kept).copied().unwrap_or(usize::MAX));
        self.table
    }
}

pub(super) fn mixed_encryption(own: Sealing, database: Sealing, has_rows: bool) -> String {
    let state = match (own, database) {
        (Sealing::Plain, _) => "is plaintext in an encrypted database",
        (_, Sealing::Plain) => "is encrypted in a plaintext database",
        _ => "is encrypted with another key than the rest of the database",
    };
    match has_rows {
        true => format!("{state}, and holds rows"),
        false => format!(
            "{state}. It holds no rows: a command opened the database without the right key"
        ),
    }
}

/// Lists the WAL and its gaps. A listing taken while files appear can skip one, so a gap must last.
async fn settled_listing(
    places: &Places,
    manifest: &Manifest,
    writer: Writer,
) -> Result<(Vec<Numbered>, Vec<RangeInclusive<u64>>)> {
    let mut listing = WalFile::list(&places.wal).await?;
    let promised = promised_last_id(manifest, writer);
    let pinned = listing.last().map_or(0, |file| file.id).max(promised);
    for pause in [0, 50, 400] {
        if gaps(&listing, manifest, promised).is_empty() {
            break;
        }
        fail_if_collected(&places.main, manifest).await?;
        tokio::time::sleep(Duration::from_millis(pause)).await;
        listing = WalFile::list(&places.wal).await?;
        listing.retain(|file| file.id <= pinned);
    }
    let gaps = gaps(&listing, manifest, promised);
    Ok((listing, gaps))
}

/// The manifest may count one file that was still being uploaded. RockLake always has a WAL, which starts with a fence.
pub(super) fn promised_last_id(manifest: &Manifest, writer: Writer) -> u64 {
    let has_fence =
        writer == Writer::RockLake && manifest.format == 1 && manifest.content.writer_epoch() > 0;
    let counted = manifest.content.next_wal_sst_id().saturating_sub(2);
    counted.max(u64::from(has_fence))
}

/// The ids of the files that a checkpoint's manifest counts and `listing` lacks.
pub fn missing_wal_files(listing: &[Numbered], manifest: &Manifest) -> Vec<RangeInclusive<u64>> {
    let last = manifest.content.next_wal_sst_id().saturating_sub(1);
    let counted = up_to(listing, Some(last));
    gaps(counted, manifest, promised_last_id(manifest, Writer::Any))
}

pub(super) fn up_to(listing: &[Numbered], last_id: Option<u64>) -> &[Numbered] {
    &listing[..listing.partition_point(|file| last_id.is_none_or(|last| file.id <= last))]
}

fn gaps(listing: &[Numbered], manifest: &Manifest, promised: u64) -> Vec<RangeInclusive<u64>> {
    let mut previous = manifest.content.replay_after_wal_id();
    let mut gaps = Vec::new();
    for id in listing.iter().map(|file| file.id).chain([promised + 1]) {
        if id.saturating_sub(previous) > 1 {
            gaps.push(previous + 1..=id - 1);
        }
        previous = previous.max(id);
    }
    gaps
}

async fn fail_if_collected(store: &Store, manifest: &Manifest) -> Result<()> {
    match manifest.successor(store).await? {
        Some(newer)
            if newer.content.replay_after_wal_id() > manifest.content.replay_after_wal_id() =>
        {
            Err(Error::Superseded(format!("the WAL of {}", store.root())))
        }
        _ => Ok(()),
    }
}
