//! A repair does no harm, mends what is called repairable, and keeps the fields that it does not know.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rocklake_doctor::catalog::entities::*;
use rocklake_doctor::catalog::system::*;
use rocklake_doctor::catalog::{Entity, Form, Stored, classify, key_text};
use rocklake_doctor::checks::{Finding, Group};
use rocklake_doctor::repair::{Report, Request, Status};

use crate::builder::Lake;
use crate::random_lakes::{damage_bookkeeping, legal};
use crate::repairs::{defaults, left_manual, run, undo, without_audit};
use crate::support::{Written, brief, briefs};

/// How often RockLake's index lists each path at a snapshot.
fn served(rows: &BTreeMap<Vec<u8>, Vec<u8>>, snapshot: u64) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for (key, value) in rows {
        if let Some([_, begin, _]) = DATA_FILE_INDEX.ids(key)
            && let Ok(file) = DataFile::from_value(value)
            && (begin..file.end_snapshot.unwrap_or(u64::MAX)).contains(&snapshot)
        {
            *counts.entry(file.path).or_default() += 1;
        }
    }
    counts
}

fn advice_of(report: &Report, check_id: &str) -> String {
    let steps = report
        .steps
        .iter()
        .filter(|step| step.origin.check_id.as_deref() == Some(check_id));
    steps
        .filter(|step| step.status == Status::Manual)
        .filter_map(|step| step.advice.clone())
        .collect()
}

/// Damage after which a data file's row and its index entry no longer go together.
fn part_row_from_entry(lake: &mut Lake, random: &mut Rng) {
    let Some(file) = random.choice(lake.all::<DataFile>(&[])) else {
        return;
    };
    let entry_key = DATA_FILE_INDEX.key_of(&file);
    let twin = DataFile {
        data_file_id: random.u64(500..900),
        ..file.clone()
    };
    let twin_key = DATA_FILE_INDEX.key_of(&twin);
    match random.u8(..6) {
        0 => lake.remove(&entry_key).put_raw(twin_key, twin.to_value()),
        1 => lake.remove(&entry_key).put_raw(twin_key, file.to_value()),
        2 => lake.put(&twin),
        3 => lake.put(&twin).put_raw(twin_key, vec![0xBA]),
        4 => lake.put(&twin).remove(&entry_key),
        _ => lake.remove(&file.key()),
    };
}

#[test]
fn no_repair_serves_a_path_twice_or_stops_serving_one() {
    let groups = [defaults(), vec![Group::LostFiles]].concat();
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let mut lake = legal(&mut random, 20);
        let snapshots = lake.number(&RETAIN_FROM)..=lake.latest() + 1;
        for _ in 0..random.u8(1..4) {
            part_row_from_entry(&mut lake, &mut random);
        }
        let written = Written::new(&lake);
        let planned = run(&written, &groups, false);
        assert_eq!(run(&written, &groups, true).plan_id, planned.plan_id);
        let repaired = written.rows();
        for snapshot in snapshots {
            let before = served(&lake.rows, snapshot);
            let after = served(&repaired, snapshot);
            assert!(
                before.keys().all(|path| after.contains_key(path)),
                "seed {seed}"
            );
            for (path, count) in after {
                assert!(
                    count <= *before.get(&path).unwrap_or(&1),
                    "seed {seed}: {path}"
                );
            }
        }
    }
}

#[test]
fn a_file_that_its_index_entry_still_serves_is_not_registered_again_and_the_rest_is_repaired() {
    let mut lake = Lake::healthy();
    lake.lose_insert("events", 70);
    lake.remove(&lake.files_of("customers")[0].key());
    let written = Written::new(&lake);
    let planned = run(&written, &[Group::LostFiles], false);
    assert!(advice_of(&planned, "insert_lost").contains("would appear twice"));
    run(&written, &[Group::LostFiles], true);
    let after = served(&written.rows(), 18);
    assert_eq!(Vec::from_iter(after.into_values()), [1; 5]);
}

#[test]
fn no_index_entry_is_written_that_makes_the_server_hide_another_file() {
    let mut lake = Lake::healthy();
    lake.change_file(5, 3, |file| {
        file.row_id_start = Some(0);
        file.record_count = 1000;
    });
    lake.remove(&DATA_FILE_INDEX.key_of(&lake.files_of("orders")[1]));
    assert!(left_manual(&lake, Group::Indexes).contains("hide that file's rows"));
}

/// Without row ids, RockLake hides a file behind a later one of as many rows.
fn lose_an_insert_that_would_hide_a_file(lake: &mut Lake, table: &str) {
    lake.create_table("main", table, &[("id", "int64")])
        .insert(table, 9);
    let file = lake.files_of(table).remove(0);
    lake.change_file(file.table_id, file.data_file_id, |file| {
        file.row_id_start = None
    })
    .lose_insert(table, 9);
}

#[test]
fn fixes_that_would_cause_a_new_fault_are_manual_and_the_others_go_ahead() {
    // More than are searched for one by one.
    for harmful in [1, 10] {
        let mut lake = Lake::healthy();
        lake.lose_insert("customers", 70);
        for number in 0..harmful {
            lose_an_insert_that_would_hide_a_file(&mut lake, &format!("t{number}"));
        }
        lake.create_table("main", "last", &[("id", "int64")])
            .lose_insert("last", 5);
        let written = Written::new(&lake);
        let planned = run(&written, &[Group::LostFiles], false);
        let advice = advice_of(&planned, "insert_lost");
        assert_eq!(
            advice.matches("new fault, data_file_hidden").count(),
            harmful
        );
        assert_eq!(
            run(&written, &[Group::LostFiles], true).plan_id,
            planned.plan_id
        );
        let mut current = written.findings();
        current.retain(|finding| finding.priority.is_error() && finding.span.unwrap().is_open());
        assert_eq!(current.len(), harmful, "{:?}", briefs(&current));
        assert!(
            briefs(&current)
                .iter()
                .all(|brief| brief.contains("insert_lost t"))
        );
    }
}

#[test]
fn a_fault_that_a_fix_only_unmasks_does_not_stop_it() {
    let mut without_file = Lake::healthy();
    let path = format!("orders/{}", without_file.files_of("orders")[1].path);
    without_file.files.remove(&path).unwrap();
    let mut undecodable = without_file.clone();
    undecodable.put_raw(DATA_FILE.key(&[5, 3]), vec![1, 2, 3]);
    without_file.rename_like_rocklake("orders", "purchases");
    for (lake, group) in [
        (undecodable, Group::Indexes),
        (without_file, Group::Renames),
    ] {
        let written = Written::new(&lake);
        let is_missing = || {
            briefs(&written.findings())
                .iter()
                .any(|brief| brief.starts_with("P0 file_missing"))
        };
        assert!(!is_missing());
        assert!(run(&written, &[group], true).repair_id.is_some());
        assert!(is_missing());
    }
}

fn damage_statistics(lake: &mut Lake, random: &mut Rng) {
    let bounds = [("9", "1"), ("1", "1"), ("-7", "zzz"), ("-7", "99999")];
    let (min, max) = random.choice(bounds).unwrap();
    let (min_value, max_value) = (Some(min.to_owned()), Some(max.to_owned()));
    match random.u8(..3) {
        0 => {
            if let Some(row) = random.choice(lake.all(&[])) {
                lake.put(&TableColumnStats {
                    min_value,
                    max_value,
                    ..row
                });
            }
        }
        1 => {
            if let Some(row) = random.choice(lake.all(&[])) {
                lake.put(&FileColumnStats {
                    min_value,
                    max_value,
                    ..row
                });
            }
        }
        _ => {
            if let Some(row) = random.choice(lake.all(&[])) {
                lake.put(&TableStats {
                    record_count: 1 << 20,
                    ..row
                });
            }
        }
    }
}

fn commit_like_rocklake(lake: &mut Lake, random: &mut Rng) {
    let Some(table) = random.choice(lake.open::<Table>(&[])) else {
        return;
    };
    let name = &table.table_name;
    match random.u8(..5) {
        0 => lake.rename_like_rocklake(name, "renamed"),
        1 => lake.create_view_like_rocklake("main", "lost"),
        2 => lake.commit(&format!("dropped_table:{}", table.table_id), |_, _| {}),
        3 => lake
            .insert(name, 31)
            .insert(name, 32)
            .merge_like_rocklake(name),
        _ => lake.lose_insert(name, 33),
    };
}

#[test]
fn repairable_means_that_the_plan_mends_it() {
    let mut mended = BTreeSet::new();
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let mut lake = legal(&mut random, 25);
        if random.bool() {
            commit_like_rocklake(&mut lake, &mut random);
        }
        for _ in 0..random.u8(1..5) {
            match random.u8(..4) {
                0 => damage_bookkeeping(&mut lake, &mut random),
                1 => part_row_from_entry(&mut lake, &mut random),
                _ => damage_statistics(&mut lake, &mut random),
            }
        }
        let findings = Written::new(&lake).findings();
        let group_of = |finding: &Finding| finding.fix.as_ref().map(|fix| fix.group);
        for group in BTreeSet::from_iter(findings.iter().filter_map(group_of)) {
            let written = Written::new(&lake);
            let report = run(&written, &[group], true);
            let after = written.findings();
            for finding in findings.iter().filter(|own| group_of(own) == Some(group)) {
                // A repair that appends a snapshot leaves the fault in the past ones, with no fix.
                let is_left = after.iter().any(|left| {
                    let is_past = left.span.is_some_and(|span| !span.is_open());
                    left.fingerprint() == finding.fingerprint() && (left.fix.is_some() || !is_past)
                });
                let advice: BTreeSet<_> = report
                    .steps
                    .iter()
                    .filter_map(|step| step.advice.as_ref())
                    .collect();
                // Only the draft shows that a damaged index stands in the way of a named repair.
                let reason = advice_of(&report, finding.check.id);
                let is_refused =
                    reason.contains("would appear twice") || reason.starts_with("data_file_index/");
                // One finding stands for the totals of all tables, so it cannot know of one table's damaged index.
                let waits_for_index = finding.table_id.is_none()
                    && group == Group::Statistics
                    && advice
                        .iter()
                        .any(|own| own.contains("is served but has no row"));
                if (is_refused || waits_for_index) && !group.is_default() {
                    continue;
                }
                assert!(!is_left, "seed {seed}: {} {advice:?}", brief(finding));
                mended.insert(finding.check.id);
            }
        }
    }
    assert!(mended.len() >= 15, "{mended:?}");
}

/// Fields 90 and 91: a number, and two bytes.
const UNKNOWN_FIELDS: &[u8] = b"\xD0\x05\x07\xDA\x05\x02hi";

fn is_protobuf(entity: &Entity) -> bool {
    matches!(entity.form, Form::Proto(_) | Form::BareProto(_))
}

#[test]
fn every_row_that_a_repair_rewrites_or_copies_keeps_its_unknown_fields() {
    let mut lake = Lake::healthy();
    lake.create_view_like_rocklake("sales", "recent")
        .insert_inlined("orders")
        .rename_like_rocklake("orders", "purchases")
        .insert("customers", 7)
        .merge_like_rocklake("customers")
        .commit("dropped_table:6", |_, _| {})
        .change(&[4], |row: &mut TableStats| row.next_row_id = Some(1))
        .change(&[4, 1], |row: &mut TableColumnStats| {
            row.max_value = Some("1".into())
        })
        .change(&[4, 1], |row: &mut FileColumnStats| {
            row.max_value = Some("1".into())
        })
        .change(&[2], |row: &mut Schema| row.schema_uuid = None);
    let lease = Lease {
        consumer_id: "reader".into(),
        ..Lease::default()
    };
    lake.put_raw(LEGACY_LEASE.key(&[u64::MAX]), lease.to_value());
    for (key, value) in lake.rows.clone() {
        if classify(&key).is_some_and(is_protobuf) {
            lake.put_raw(key, [&value, UNKNOWN_FIELDS].concat());
        }
    }

    let written = Written::new(&lake);
    let report = run(&written, Group::ALL, true);
    let mut kinds = BTreeSet::new();
    for (key, value) in written.rows() {
        let entity = classify(&key).unwrap();
        let is_new = [&SNAPSHOT, &SNAPSHOT_CHANGES, &SCHEMA_VERSIONS]
            .iter()
            .any(|own| own.is(entity));
        if is_protobuf(entity) && !is_new && lake.rows.get(&key) != Some(&value) {
            let known = value
                .strip_suffix(UNKNOWN_FIELDS)
                .unwrap_or_else(|| panic!("{}", key_text(&key)));
            assert!(!known.ends_with(UNKNOWN_FIELDS), "{}", key_text(&key));
            kinds.insert(entity.stem());
        }
    }
    let expected = "column data_file data_file_index delete_file file_column_stats inlined_insert lease schema table table_column_stats table_stats view";
    assert_eq!(kinds, expected.split(' ').collect());
    undo(&written, &report);
    assert_eq!(without_audit(written.rows()), lake.rows);
}

#[test]
fn registering_a_delete_file_is_called_a_high_risk() {
    let written = Written::new(Lake::healthy().lose_delete("customers", 20));
    let steps = run(&written, &[Group::LostFiles], false).steps;
    assert!(steps[0].risk().unwrap().starts_with("High"));
}

#[test]
fn among_hundreds_of_lost_files_just_those_within_or_around_a_later_one_look_repeated() {
    for (seed, spread) in [(1, 300), (2, 30_000)] {
        let mut random = Rng::with_seed(seed);
        let mut lake = Lake::attached();
        lake.create_table("main", "t", &[("id", "int64")]);
        let table_id = lake.table("t").table_id;
        // Each file's values run from the table's next row id.
        let mut files = Vec::new();
        for number in 0..400 {
            let (first, rows) = (number * 20 + random.u64(..spread), random.u64(1..40));
            lake.put(&TableStats {
                table_id,
                next_row_id: Some(first),
                ..TableStats::default()
            });
            let is_lost = random.u8(..4) > 0;
            if is_lost {
                lake.lose_insert("t", rows);
            } else {
                lake.insert("t", rows);
            }
            files.push((first..first + rows, is_lost.then(|| lake.latest())));
        }
        let mut expected = BTreeSet::new();
        for (position, (own, lost_at)) in files.iter().enumerate() {
            let is_repeated = files[position + 1..].iter().any(|(later, _)| {
                let is_within = later.start <= own.start && own.end <= later.end;
                is_within || (own.start <= later.start && later.end <= own.end)
            });
            expected.extend(lost_at.filter(|_| is_repeated));
        }
        let findings = Written::new(&lake).verify(&Request::default().options());
        let repeated = findings
            .iter()
            .filter(|finding| finding.advice().contains("looks like a repeat"))
            .filter_map(|finding| Some(finding.lost_part?.snapshot.0));
        assert!((10..280).contains(&expected.len()), "seed {seed}");
        assert_eq!(BTreeSet::from_iter(repeated), expected, "seed {seed}");
    }
}
