//! Replays the write-ahead log into a sorted table, and proves that none of it is missing.

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::block::BlockCursor;
use super::cross_check::Skipped;
use super::database::Writer;
use super::fences::surplus_fences;
use super::memtable::{Memtable, MemtableWriter};
use super::places::Places;
use super::wal_file::Pieces;
use super::{
    Damage, DamageKind, EncryptionKey, Manifest, Numbered, Sealing, Store, WalFile, wal_path,
};
use crate::error::{Error, Result};

const CONCURRENT_FILES: usize = 64;
/// The files on their way may take one part in so many of the memory limit.
const READ_AHEAD_SHARE: usize = 8;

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
pub(super) struct Replay {
    pub files: Vec<WalFile>,
    table: MemtableWriter,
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
            files: Vec::new(),
            table: MemtableWriter::new(store.call()),
            missing,
            newest_skipped: None,
        };
        let own = up_to(&listing, last_id);
        let replayed =
            own.partition_point(|file| file.id <= manifest.content.replay_after_wal_id());
        if let Some(gone) = replay
            .read_files(store, &own[replayed..], manifest, key)
            .await?
        {
            fail_if_collected(&places.main, manifest).await?;
            return Err(store.listed_but_absent(&wal_path(store, gone)));
        }
        if !replay.missing.is_empty() && last_id.is_none() {
            fail_if_collected(&places.main, manifest).await?;
        }
        Ok((replay, listing))
    }

    /// Stops at a file that is gone, and returns its id.
    async fn read_files(
        &mut self,
        store: &Store,
        files: &[Numbered],
        manifest: &Manifest,
        key: Option<&EncryptionKey>,
    ) -> Result<Option<u64>> {
        let room = store.call().memory().share(READ_AHEAD_SHARE) as u64;
        let largest = Pieces::largest(store);
        let buffer_of = |file: &Numbered| file.object.size.min(largest).next_power_of_two();
        let shared = Arc::new(store.clone());
        let mut unasked = files.iter().peekable();
        let mut on_their_way = VecDeque::new();
        let mut buffers = 0;
        loop {
            while on_their_way.len() < CONCURRENT_FILES
                && let Some(file) = unasked
                    .next_if(|file| on_their_way.is_empty() || buffers + buffer_of(file) <= room)
            {
                let (own, id, size) = (shared.clone(), file.id, file.object.size);
                let fetch = async move { Pieces::fetch(&own, id, Some(size)).await };
                on_their_way.push_back((file, store.in_background(fetch)));
                buffers += buffer_of(file);
            }
            let Some((file, fetched)) = on_their_way.pop_front() else {
                return Ok(None);
            };
            let Some(pieces) = fetched.await? else {
                return Ok(Some(file.id));
            };
            self.table.begin_object(wal_path(store, file.id));
            match WalFile::decode(store, pieces, key, |row| self.take(row, manifest)).await? {
                Some(decoded) => self.files.push(decoded),
                None => return Ok(Some(file.id)),
            }
            buffers -= buffer_of(file);
        }
    }

    fn take(&mut self, row: &BlockCursor, manifest: &Manifest) -> Result<()> {
        let seq = row.version.seq;
        if seq > manifest.content.last_l0_seq() {
            return self.table.push(row);
        }
        let newest = self.newest_skipped.as_ref();
        if newest.is_none_or(|newest| seq > newest.version.seq) {
            self.newest_skipped = Some(Skipped {
                key: row.key().into(),
                version: row.version,
            });
        }
        Ok(())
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
    pub fn into_table(self, stop: Option<u64>) -> Result<Memtable> {
        let kept = self
            .files
            .partition_point(|file| stop.is_none_or(|stop| file.id < stop));
        self.table.finish(|origin, _, _| origin.position < kept)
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
