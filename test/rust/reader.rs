//! Our reader against SlateDB's own, on seeded random databases.

use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use lake_builder::foreign::{self, FirstByte, Format, Hex, Step};
use object_store::local::LocalFileSystem;
use rocklake_doctor::error::Result;
use rocklake_doctor::store::{Call, Database, KeyRange, Location, OnDamage, StorageOptions, Store};
use slatedb::config::CompressionCodec;
use slatedb::{DbReader, DbReaderMode};
use tempfile::TempDir;

use crate::builder::{Layout, commit_batches};

type Change = (Vec<u8>, Option<Vec<u8>>);
/// Key, value and sequence number.
type Rows = Vec<(Vec<u8>, Vec<u8>, u64)>;

/// Few letters, so that keys repeat, share prefixes and are each other's prefixes.
fn key(random: &mut Rng) -> Vec<u8> {
    (0..random.usize(1..=6))
        .map(|_| [0x00, b'a', b'b', 0xFF][random.usize(..4)])
        .collect()
}

/// Half of it compresses.
fn value(random: &mut Rng, size: usize) -> Vec<u8> {
    let mut value = vec![b'v'; size];
    random.fill(&mut value[..size / 2]);
    value
}

fn changes(random: &mut Rng, count: usize) -> Vec<Change> {
    let mut change = || {
        let size = if random.u8(..100) == 0 {
            random.usize(..20_000)
        } else {
            random.usize(..300)
        };
        (
            key(random),
            (random.u8(..4) > 0).then(|| value(random, size)),
        )
    };
    (0..count).map(|_| change()).collect()
}

fn write_step(changes: Vec<Change>) -> Step {
    Step::Write(
        changes
            .into_iter()
            .map(|(key, value)| (Hex(key), value.map(Hex)))
            .collect(),
    )
}

/// Leaves rows in a sorted run, in level 0 and in the WAL.
fn history(random: &mut Rng) -> Vec<Step> {
    let ends = [
        Step::Flush,
        Step::Flush,
        Step::Compact,
        Step::Flush,
        Step::Restart,
        Step::Flush,
        Step::Restart,
    ];
    let mut steps = Vec::new();
    for end in ends.into_iter().map(Some).chain([None]) {
        for _ in 0..random.usize(1..4) {
            let count = random.usize(1..600);
            steps.push(write_step(changes(random, count)));
        }
        steps.extend(end);
    }
    steps
}

fn ranges(random: &mut Rng) -> Vec<KeyRange> {
    let mut range = || match (random.u8(..4), key(random), key(random)) {
        (0, key, _) => KeyRange::prefix(&key),
        (1, key, _) => KeyRange::only(&key),
        (2, start, _) => KeyRange { start, end: None },
        (_, a, b) => KeyRange {
            start: a.clone().min(b.clone()),
            end: Some([a.max(b), vec![0]].concat()),
        },
    };
    (0..40).map(|_| range()).chain([KeyRange::all()]).collect()
}

fn store_at(call: &Call, directory: &Path) -> Result<Store> {
    Store::open(
        call,
        Location::parse(directory.to_str().unwrap())?,
        &StorageOptions::new([])?,
    )
}

fn with_database<T>(directory: &Path, look: impl FnOnce(&Database) -> T) -> T {
    Call::unlimited(|call| Ok(look(&Database::open(&store_at(call, directory)?, None)?))).unwrap()
}

fn ours(database: &Database, range: &KeyRange) -> Rows {
    let (mut scan, mut rows) = (database.scan(range.clone()).unwrap(), Rows::new());
    while let Some(row) = scan.next_row().unwrap() {
        rows.push((row.key.into(), row.value.into(), row.seq));
    }
    // The quick way through a scan must give the same rows, also when it is stopped and resumed.
    let (mut scan, mut again) = (database.scan(range.clone()).unwrap(), Rows::new());
    while scan.peek().unwrap().is_some() {
        let stop_at = again.len() + 37;
        let keep = |row: rocklake_doctor::store::Row| {
            let goes_on = again.len() < stop_at;
            again.extend(goes_on.then(|| (row.key.to_vec(), row.value.to_vec(), row.seq)));
            goes_on
        };
        scan.each_while(keep).unwrap();
    }
    assert!(again == rows);
    rows
}

fn slatedbs(directory: &Path, format: Format, ranges: &[KeyRange]) -> Vec<Rows> {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let reader = DbReader::builder(
            foreign::key_of(directory).unwrap(),
            Arc::new(LocalFileSystem::new()),
        );
        let reader = reader.with_reader_mode(DbReaderMode::FollowLatest);
        let reader = if format.segments {
            reader.with_segment_extractor(Arc::new(FirstByte))
        } else {
            reader
        };
        let (reader, mut results) = (reader.build().await.unwrap(), Vec::new());
        for KeyRange { start, end } in ranges.iter().cloned() {
            let start = if start.is_empty() {
                Bound::Unbounded
            } else {
                Bound::Included(start)
            };
            let mut scan = reader
                .scan((start, end.map_or(Bound::Unbounded, Bound::Excluded)))
                .await
                .unwrap();
            let mut rows = Rows::new();
            while let Some(row) = scan.next().await.unwrap() {
                rows.push((row.key.into(), row.value.into(), row.seq));
            }
            results.push(rows);
        }
        reader.close().await.unwrap();
        results
    })
}

#[track_caller]
fn assert_readers_agree(directory: &Path, format: Format, random: &mut Rng) {
    let ranges = ranges(random);
    let expected = slatedbs(directory, format, &ranges);
    assert!(
        expected.last().unwrap().len() > 10,
        "the database is too small to prove anything"
    );
    let found = with_database(directory, |database| {
        ranges
            .iter()
            .map(|range| ours(database, range))
            .collect::<Vec<_>>()
    });
    for ((range, found), expected) in ranges.iter().zip(found).zip(expected) {
        assert!(
            found == expected,
            "{format:?}, {range:?}: we read {} rows, SlateDB {}",
            found.len(),
            expected.len()
        );
    }
}

fn written(format: Format, steps: Vec<Step>) -> TempDir {
    let directory = TempDir::new().unwrap();
    foreign::write(directory.path(), format, steps).unwrap();
    directory
}

fn agree_on_a_history(seed: u64, format: Format) -> TempDir {
    let random = &mut Rng::with_seed(seed);
    let directory = written(format, history(random));
    assert_readers_agree(directory.path(), format, random);
    with_database(directory.path(), |database| {
        assert!(
            database.ssts().any(|sst| sst.sorted_run.is_some())
                && database.ssts().any(|sst| sst.sorted_run.is_none())
        );
        assert!(
            database
                .ssts()
                .all(|sst| sst.info.compression_codec == format.codec)
        );
        assert!(database.replayed.iter().any(|file| file.rows > 0));
    });
    directory
}

#[test]
fn puts_deletes_flushes_and_compactions_read_as_slatedb_reads_them() {
    (0..6).for_each(|seed| drop(agree_on_a_history(seed, Format::default())));
}

#[test]
fn every_codec_reads() {
    use CompressionCodec::{Lz4, Snappy, Zlib, Zstd};
    for (seed, codec) in (10..).zip([Snappy, Zlib, Lz4, Zstd]) {
        agree_on_a_history(
            seed,
            Format {
                codec: Some(codec),
                ..Format::default()
            },
        );
    }
}

#[test]
fn the_padding_of_aligned_blocks_is_not_read_as_rows() {
    agree_on_a_history(
        15,
        Format {
            aligned: true,
            ..Format::default()
        },
    );
}

#[test]
fn segments_read_as_one_key_order() {
    let directory = agree_on_a_history(
        20,
        Format {
            segments: true,
            ..Format::default()
        },
    );
    assert_eq!(
        with_database(directory.path(), |database| database
            .manifest()
            .content
            .segments()
            .len()),
        4
    );
}

#[test]
fn files_that_take_several_requests_read_whole() {
    for (seed, (rows, size, at_least)) in
        (30..).zip([(900, 2_000, 512 << 10), (4_000, 4_000, 5 << 20)])
    {
        let random = &mut Rng::with_seed(seed);
        let large = (0..rows)
            .map(|_| (key(random), Some(value(random, size))))
            .collect();
        let steps = vec![
            write_step(large),
            Step::Flush,
            write_step(changes(random, 300)),
        ];
        let directory = written(Format::default(), steps);
        assert!(with_database(directory.path(), |database| database
            .ssts()
            .any(|sst| sst.size > Some(at_least))));
        assert_readers_agree(directory.path(), Format::default(), random);
    }
}

/// One block for each of 9,000 keys: too many for the reader to keep every block's key.
fn many_blocks(random: &mut Rng) -> TempDir {
    let rows = (0..9_000u16).map(|row| {
        (
            [key(random), row.to_be_bytes().into()].concat(),
            Some(vec![b'v'; 2_100]),
        )
    });
    written(
        Format::default(),
        vec![write_step(rows.collect()), Step::Flush],
    )
}

#[test]
fn every_key_and_range_is_found_in_a_file_of_many_blocks() {
    let random = &mut Rng::with_seed(35);
    let directory = many_blocks(random);
    let all = slatedbs(directory.path(), Format::default(), &[KeyRange::all()]).remove(0);
    assert_eq!(all.len(), 9_000);
    with_database(directory.path(), |database| {
        for range in ranges(random) {
            let inside = all
                .iter()
                .filter(|row| range.overlaps(&KeyRange::only(&row.0)));
            assert!(ours(database, &range).iter().eq(inside), "{range:?}");
        }
        for rows in all.windows(7).take(40).chain(all.windows(7).rev().take(40)) {
            let range = KeyRange {
                start: rows[0].0.clone(),
                end: Some(rows[6].0.clone()),
            };
            assert!(
                ours(database, &range) == rows[..6]
                    && ours(database, &KeyRange::only(&rows[6].0)) == rows[6..]
            );
        }
    });
}

#[test]
fn a_bad_block_among_many_loses_only_its_rows_and_names_a_range_around_them() {
    let directory = many_blocks(&mut Rng::with_seed(36));
    let (sound, file) = with_database(directory.path(), |database| {
        (
            ours(database, &KeyRange::all()),
            format!("/{}", database.ssts().next().unwrap().path),
        )
    });
    let mut bytes = std::fs::read(&file).unwrap();
    let middle = bytes.len() / 2;
    (0..5).for_each(|step| bytes[middle + step * 2_150 * 101] ^= 1);
    std::fs::write(&file, bytes).unwrap();
    let read = Call::unlimited(|call| {
        let database =
            Database::open_with(&store_at(call, directory.path())?, None, OnDamage::Record)?
                .unwrap();
        Ok((ours(&database, &KeyRange::all()), database.damage()))
    });
    let (left, damage) = read.unwrap();
    let lost: Vec<_> = sound
        .iter()
        .filter(|row| left.binary_search_by_key(&&row.0, |left| &left.0).is_err())
        .collect();
    assert_eq!((lost.len(), damage.len()), (5, 5));
    let is_named = |key: &[u8]| {
        damage.iter().any(|damage| {
            damage
                .lost_keys
                .as_ref()
                .unwrap()
                .overlaps(&KeyRange::only(key))
        })
    };
    assert!(lost.iter().all(|row| is_named(&row.0)));
    assert!(sound.iter().filter(|row| is_named(&row.0)).count() <= 5 * 5);
}

#[test]
fn a_filter_larger_than_a_request_is_checked_from_end_to_end() {
    let rows = (0..900_000u32).map(|row| (row.to_be_bytes().into(), Some(Vec::new())));
    let directory = written(
        Format::default(),
        vec![write_step(rows.collect()), Step::Flush],
    );
    let (file, first, length) = with_database(directory.path(), |database| {
        database.check_objects().unwrap();
        let sst = database.ssts().next().unwrap();
        (
            format!("/{}", sst.path),
            sst.info.filter_offset as usize,
            sst.info.filter_len as usize,
        )
    });
    assert!(length > (1 << 20) + 100);
    let sound = std::fs::read(&file).unwrap();
    for position in [0, 1 << 20, length - 1] {
        let mut bytes = sound.clone();
        bytes[first + position] ^= 1;
        std::fs::write(&file, bytes).unwrap();
        let error = with_database(directory.path(), |database| {
            database.check_objects().unwrap_err()
        });
        assert!(error.to_string().contains("fails its checksum"), "{error}");
    }
}

#[test]
fn values_larger_than_a_request_and_the_longest_key_read_whole() {
    let random = &mut Rng::with_seed(40);
    let mut large = || {
        let mut batch = changes(random, 100);
        batch.extend(
            [70_000, 600_000, 3 << 20].map(|size| (key(random), Some(value(random, size)))),
        );
        batch.push((
            [key(random), vec![b'k'; 65_535]].concat()[..65_535].to_vec(),
            Some(Vec::new()),
        ));
        write_step(batch)
    };
    let directory = written(Format::default(), vec![large(), Step::Flush, large()]);
    assert_readers_agree(directory.path(), Format::default(), random);
}

#[test]
fn rows_with_a_time_to_live_are_seen_until_a_compaction_drops_them() {
    let random = &mut Rng::with_seed(50);
    let mut steps = Vec::new();
    for end in [
        Some(Step::Flush),
        Some(Step::Compact),
        Some(Step::Flush),
        None,
    ] {
        steps.push(write_step(changes(random, 100)));
        steps.extend(
            [1, i64::MAX]
                .repeat(10)
                .into_iter()
                .map(|at| Step::Expiring(Hex(key(random)), Hex(value(random, 9)), at)),
        );
        steps.extend(end);
    }
    assert_readers_agree(
        written(Format::default(), steps).path(),
        Format::default(),
        random,
    );
}

#[test]
fn a_clone_reads_its_parents_files_and_its_own() {
    let (random, root, format) = (
        &mut Rng::with_seed(60),
        TempDir::new().unwrap(),
        Format::default(),
    );
    let (parent, clone) = (root.path().join("parent"), root.path().join("clone"));
    let mut steps = history(random);
    steps.extend([
        Step::Clone("clone".into()),
        write_step(changes(random, 200)),
        Step::Flush,
    ]);
    foreign::write(&parent, format, steps).unwrap();
    assert_readers_agree(&clone, format, random);
    foreign::write(
        &clone,
        format,
        vec![
            write_step(changes(random, 200)),
            Step::Flush,
            write_step(changes(random, 200)),
        ],
    )
    .unwrap();
    assert_readers_agree(&clone, format, random);
    assert_readers_agree(&parent, format, random);
}

#[test]
fn empty_fence_files_hide_no_rows() {
    let random = &mut Rng::with_seed(70);
    let mut write = || write_step(changes(random, 50));
    let steps = vec![
        Step::Restart,
        write(),
        Step::Restart,
        Step::Restart,
        write(),
        write(),
        Step::Restart,
    ];
    let directory = written(Format::default(), steps);
    let is_fenced = |database: &Database| {
        database
            .wal_files
            .iter()
            .filter(|file| file.object.size == 0)
            .count()
    };
    assert_eq!(with_database(directory.path(), is_fenced), 5);
    assert_readers_agree(directory.path(), Format::default(), random);
}

#[test]
fn what_slatedb_0_13_wrote_reads_alike_before_and_after_0_18_takes_over() {
    for seed in 80..83 {
        let (random, directory) = (&mut Rng::with_seed(seed), TempDir::new().unwrap());
        for wal_only in [false, false, true, false, true] {
            let batches: Vec<_> = (0..3).map(|_| changes(random, 800)).collect();
            commit_batches(
                directory.path(),
                &Layout {
                    wal_only,
                    ..Layout::default()
                },
                batches,
            )
            .unwrap();
        }
        assert_eq!(
            with_database(directory.path(), |database| database.manifest().format),
            1
        );
        assert_readers_agree(directory.path(), Format::default(), random);
        foreign::write(
            directory.path(),
            Format::default(),
            vec![write_step(changes(random, 300))],
        )
        .unwrap();
        assert_readers_agree(directory.path(), Format::default(), random);
        foreign::write(directory.path(), Format::default(), history(random)).unwrap();
        assert_readers_agree(directory.path(), Format::default(), random);
    }
}
