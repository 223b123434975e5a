//! Chooses a base for each range of keys, and finds the later writes that no file holds.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use object_store::path::Path;

use super::stock::{Stock, StoredFile};
use crate::store::database::Writer;
use crate::store::manifest::sst_paths;
use crate::store::wal::promised_last_id;
use crate::store::{KeyRange, Manifest, Sst};

/// RockLake's first tags are its snapshots' and its last ones its counters', and each commit writes both.
const SNAPSHOT_TAG: u8 = 0x02;
const COUNTER_TAG: u8 = 0xFE;
/// SlateDB starts a second file for a sorted run only well past this size.
const FULL_SST_BYTES: u64 = 128 << 20;

/// Writes that may have been made to these keys, and that are nowhere.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loss {
    pub keys: KeyRange,
    /// Sequence numbers. They end at `u64::MAX` if the newest writes are lost.
    pub seqs: RangeInclusive<u64>,
}

/// The whole database as of one sequence number, except in its holes.
#[derive(Default)]
struct Base {
    last_seq: u64,
    members: HashSet<Path>,
    holes: Vec<KeyRange>,
}

/// Files that hold every write with these numbers to these keys, or one that has replaced it.
struct Cover<'a> {
    seqs: RangeInclusive<u64>,
    keys: KeyRange,
    holes: &'a [KeyRange],
}

pub struct Plan {
    bases: Vec<Base>,
    /// All keys in order, each range with the position of its base.
    ranges: Vec<(KeyRange, usize)>,
    pub losses: Vec<Loss>,
}

impl Plan {
    pub fn of(stock: &Stock) -> Self {
        let bases = bases(stock);
        let mut covers = covers_of_wal(stock);
        covers.extend(covers_of_ssts(stock));
        covers.sort_by_key(|cover| *cover.seqs.start());
        let last_seq = last_seq(stock, &bases, &covers);

        let (mut ranges, mut losses) = (Vec::<(KeyRange, usize)>::new(), Vec::new());
        for keys in uniform_ranges(&bases, &covers) {
            // The last base is the empty database, which has no holes.
            let sound = bases.iter().position(|base| !touches(&base.holes, &keys));
            let base = sound.unwrap_or(bases.len() - 1);
            let covers_here = covers
                .iter()
                .filter(|cover| cover.keys.overlaps(&keys) && !touches(cover.holes, &keys));
            for seqs in gaps(bases[base].last_seq, covers_here, last_seq) {
                losses.push(Loss {
                    keys: keys.clone(),
                    seqs,
                });
            }
            match ranges.last_mut() {
                Some((before, same)) if *same == base => before.end = keys.end,
                _ => ranges.push((keys, base)),
            }
        }
        Self {
            bases,
            ranges,
            losses,
        }
    }

    pub fn admits(&self, object: &Path, key: &[u8], seq: u64) -> bool {
        let range = self
            .ranges
            .partition_point(|(keys, _)| keys.ends_at_or_before(key));
        seq >= self.first_seq_from(object, self.ranges[range].1)
    }

    /// The parts of a sound SST that count, in key order.
    pub fn slices_of(&self, file: &StoredFile) -> Vec<Sst> {
        let (Some(layout), Some(seqs)) = (&file.contents.layout, &file.contents.seqs) else {
            return Vec::new();
        };
        let mut slices = Vec::new();
        for (keys, base) in &self.ranges {
            let first_seq = self.first_seq_from(&file.path, *base);
            if first_seq <= *seqs.end() && layout.keys().overlaps(keys) {
                slices.push(Sst::slice(
                    file.path.clone(),
                    file.size,
                    layout,
                    keys,
                    first_seq,
                ));
            }
        }
        slices
    }

    fn first_seq_from(&self, object: &Path, base: usize) -> u64 {
        let base = &self.bases[base];
        if base.members.contains(object) {
            0
        } else {
            base.last_seq.saturating_add(1)
        }
    }
}

fn touches(holes: &[KeyRange], keys: &KeyRange) -> bool {
    holes.iter().any(|hole| hole.overlaps(keys))
}

/// The newest first.
fn bases(stock: &Stock) -> Vec<Base> {
    let manifests = stock.manifests.iter().rev();
    let mut bases: Vec<_> = manifests.map(|own| base_of(stock, own)).collect();
    // Without its manifest, an SST that goes back to the first write is still a whole database.
    for file in stock.ssts.values() {
        if let Some(seqs) = &file.contents.seqs
            && *seqs.start() == 1
            && spans_all_keys(file)
        {
            bases.push(Base {
                last_seq: *seqs.end(),
                members: [file.path.clone()].into(),
                holes: file.contents.holes.clone(),
            });
        }
    }
    bases.push(Base::default());
    bases.sort_by_key(|base| std::cmp::Reverse(base.last_seq));
    bases
}

/// A manifest has no checksum. So the files speak for themselves where they can.
fn base_of(stock: &Stock, manifest: &Manifest) -> Base {
    let mut base = Base::default();
    for named in stock.ssts_of(manifest) {
        let contents = stock.ssts.get(&named.path).map(|file| &file.contents);
        let keys = match contents.and_then(|own| own.layout.as_ref()) {
            Some(layout) if layout.agrees_with(&named.info) => layout.keys(),
            // Another file lies under its name, or the manifest is wrong about it.
            Some(_) => {
                base.holes.push(KeyRange::all());
                KeyRange::all()
            }
            None if stock.has_second_witness(&named) => named.keys,
            None => KeyRange::all(),
        };
        match contents {
            Some(contents) => {
                let holes = contents.holes.iter();
                base.holes.extend(holes.map(|hole| hole.intersect(&keys)));
                let last_seq = contents.seqs.as_ref().map_or(0, |seqs| *seqs.end());
                base.last_seq = base.last_seq.max(last_seq);
            }
            None => base.holes.push(keys),
        }
        base.members.insert(named.path);
    }
    if !base.holes.is_empty() {
        base.last_seq = base.last_seq.max(manifest.content.last_l0_seq());
    }
    base
}

/// Such a file is a flush or a whole sorted run, and not one file of several.
fn spans_all_keys(file: &StoredFile) -> bool {
    let keys = file.contents.keys.as_ref();
    keys.is_some_and(|(first, last)| first[0] <= SNAPSHOT_TAG && last[0] >= COUNTER_TAG)
}

/// A flush or a sorted run holds the writes to all keys, and one file of a longer run only those to its own.
fn covers_of_ssts(stock: &Stock) -> Vec<Cover<'_>> {
    let mut pieces = HashSet::new();
    for manifest in &stock.manifests {
        let path_of = sst_paths(&stock.sst_directory, &manifest.content);
        let runs = manifest
            .content
            .compacted()
            .iter()
            .map(|run| run.sst_views());
        pieces.extend(runs.filter(|views| views.len() > 1).flatten().map(path_of));
    }
    let has_long_run = stock.ssts.values().any(|file| file.size >= FULL_SST_BYTES);
    let is_piece =
        |file: &StoredFile| pieces.contains(&file.path) || (has_long_run && !spans_all_keys(file));
    let mut covers = Vec::new();
    for file in stock.ssts.values() {
        let (Some(seqs), Some((first, last))) = (&file.contents.seqs, &file.contents.keys) else {
            continue;
        };
        covers.push(Cover {
            seqs: seqs.clone(),
            keys: if is_piece(file) {
                KeyRange::between(Some(first), Some(last))
            } else {
                KeyRange::all()
            },
            holes: &file.contents.holes,
        });
    }
    covers
}

/// One for each run of sound files. A number that such a run skips was never written.
fn covers_of_wal(stock: &Stock) -> Vec<Cover<'_>> {
    let mut covers = Vec::new();
    let (mut next_id, mut first_seq) = (1, Some(0));
    for (&id, file) in &stock.wal {
        if !file.contents.holes.is_empty() {
            continue;
        }
        if id != next_id {
            first_seq = None;
        }
        next_id = id.saturating_add(1);
        if let Some(seqs) = &file.contents.seqs {
            let start = *first_seq.get_or_insert(*seqs.start());
            covers.pop_if(|own: &mut Cover| *own.seqs.start() == start);
            covers.push(Cover {
                seqs: start..=*seqs.end(),
                keys: KeyRange::all(),
                holes: &[],
            });
        }
    }
    covers
}

/// The number of the last write, or `u64::MAX` if the WAL's end is lost.
fn last_seq(stock: &Stock, bases: &[Base], covers: &[Cover]) -> u64 {
    let newest = stock.manifests.last();
    let flushed = newest.map_or(0, |own| own.content.replay_after_wal_id());
    let promised = newest.map_or(1, |own| promised_last_id(own, Writer::RockLake));
    let last_id = stock.wal.keys().copied().fold(promised, u64::max);
    let sound = stock
        .wal
        .iter()
        .filter(|(_, file)| file.contents.holes.is_empty());
    let with_rows = sound.clone().filter(|(_, file)| file.contents.has_rows());
    let accounted_for = with_rows.map(|(id, _)| *id).fold(flushed, u64::max);
    let later_fences = sound.filter(|(id, _)| **id > accounted_for).count() as u64;
    if accounted_for.saturating_add(later_fences) < last_id {
        return u64::MAX;
    }
    let of_bases = bases.iter().map(|base| base.last_seq);
    let of_covers = covers.iter().map(|cover| *cover.seqs.end());
    let recorded = newest.map_or(0, |own| own.content.last_l0_seq());
    of_bases.chain(of_covers).fold(recorded, u64::max)
}

/// All keys, cut wherever a hole or a cover starts or ends.
fn uniform_ranges(bases: &[Base], covers: &[Cover]) -> Vec<KeyRange> {
    let of_bases = bases.iter().flat_map(|base| &base.holes);
    let of_covers = covers
        .iter()
        .flat_map(|cover| cover.holes.iter().chain([&cover.keys]));
    let mut cuts = BTreeSet::from([&[][..]]);
    for range in of_bases.chain(of_covers) {
        cuts.insert(&range.start);
        cuts.extend(range.end.as_deref());
    }
    let ends = cuts
        .iter()
        .skip(1)
        .map(|end| Some(end.to_vec()))
        .chain([None]);
    let ranges = cuts.iter().zip(ends);
    ranges
        .map(|(start, end)| KeyRange {
            start: start.to_vec(),
            end,
        })
        .collect()
}

/// The numbers after `known` and up to `last` that are in no cover. The covers come by their first number.
fn gaps<'a>(
    mut known: u64,
    covers: impl Iterator<Item = &'a Cover<'a>>,
    last: u64,
) -> Vec<RangeInclusive<u64>> {
    let mut gaps = Vec::new();
    for cover in covers {
        if cover.seqs.start().saturating_sub(1) > known {
            gaps.push(known + 1..=cover.seqs.start() - 1);
        }
        known = known.max(*cover.seqs.end());
    }
    if last > known {
        gaps.push(known + 1..=last);
    }
    gaps
}
