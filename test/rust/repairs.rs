//! Repair, undo and sweep on planted faults and on randomly damaged lakes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::TimeDelta;
use fastrand::Rng;
use rocklake_doctor::catalog::entities::*;
use rocklake_doctor::catalog::system::*;
use rocklake_doctor::catalog::{Decoded, Fields, Stored, classify, key_text};
use rocklake_doctor::checks::{Finding, Group, Priority};
use rocklake_doctor::error::Error;
use rocklake_doctor::lake::SnapshotId;
use rocklake_doctor::repair::{self, Report, Request, Status};
use rocklake_doctor::store::Call;
use rocklake_doctor::sweep;

use crate::builder::Lake;
use crate::random_lakes::{damage_bookkeeping, damage_lifetimes, legal};
use crate::support::{Written, briefs};

type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

pub fn run(lake: &Written, groups: &[Group], confirm: bool) -> Report {
    let request = Request {
        groups: groups.iter().copied().collect(),
        confirm,
        watch: Duration::ZERO,
        ..Request::default()
    };
    Call::unlimited(|call| repair::repair(call, &lake.source, &request)).unwrap()
}

pub fn defaults() -> Vec<Group> {
    Request::default().groups.into_iter().collect()
}

pub fn undo(lake: &Written, report: &Report) {
    Call::unlimited(|call| {
        repair::undo(
            call,
            &lake.source,
            report.repair_id.as_ref().unwrap(),
            true,
            Duration::ZERO,
        )
    })
    .unwrap();
}

pub fn without_audit(mut rows: Rows) -> Rows {
    rows.retain(|key, _| !key.starts_with(AUDIT.prefix));
    rows
}

/// The primary rows that a query at this snapshot can see.
fn visible(rows: &Rows, snapshot: u64) -> BTreeSet<String> {
    let tables: BTreeSet<_> = rows
        .keys()
        .filter(|key| TABLE.matches(key))
        .map(|key| TABLE.id_in(key, "table_id"))
        .collect();
    let describe = |(key, value): (&Vec<u8>, &Vec<u8>)| {
        let entity = classify(key)
            .filter(|entity| !entity.is(&DATA_FILE_INDEX) && !entity.is(&SCHEMA_VERSIONS))?;
        let Ok(Decoded::Row(row)) = entity.decode(value) else {
            return None;
        };
        let is_reachable =
            !entity.is(&INLINED_INSERT) || tables.contains(&entity.id_in(key, "table_id"));
        let mut json = row.to_json();
        json.remove("end_snapshot");
        (row.is_versioned() && row.lifetime().contains(SnapshotId(snapshot)) && is_reachable)
            .then(|| format!("{} {json:?}", key_text(key)))
    };
    rows.iter().filter_map(describe).collect()
}

fn fingerprints(findings: &[Finding]) -> BTreeSet<(&'static str, String)> {
    findings
        .iter()
        .map(|finding| (finding.check.id, finding.fingerprint()))
        .collect()
}

#[test]
fn the_default_repair_changes_no_visible_row_adds_no_finding_and_is_undone_exactly() {
    let mut repaired = 0;
    for seed in 0..80 {
        let mut random = Rng::with_seed(seed);
        let mut lake = legal(&mut random, 25);
        let (floor, latest) = (lake.number(&RETAIN_FROM), lake.latest());
        (0..random.u8(..3)).for_each(|_| damage_lifetimes(&mut lake, &mut random));
        (0..random.u8(1..5)).for_each(|_| damage_bookkeeping(&mut lake, &mut random));
        let written = Written::new(&lake);
        let (before, findings) = (written.rows(), written.findings());
        let report = run(&written, &defaults(), true);
        let after = written.rows();
        for snapshot in floor..=latest + 2 {
            assert_eq!(
                visible(&after, snapshot),
                visible(&before, snapshot),
                "seed {seed}, snapshot {snapshot}"
            );
        }
        let deleted = before
            .iter()
            .filter(|(key, _)| INLINED_INSERT.matches(key) && !after.contains_key(*key));
        assert!(
            deleted
                .into_iter()
                .all(|(_, value)| InlinedInsert::from_value(value).unwrap().begin_snapshot < floor),
            "seed {seed}"
        );
        assert_eq!(
            &fingerprints(&written.findings()) - &fingerprints(&findings),
            BTreeSet::new(),
            "seed {seed}"
        );
        let again: Vec<_> = run(&written, &defaults(), false)
            .steps
            .into_iter()
            .filter(|step| step.status == Status::Proposed)
            .collect();
        assert!(again.is_empty(), "seed {seed}: {:?}", again[0].origin);
        if report.repair_id.is_some() {
            undo(&written, &report);
            assert_eq!(without_audit(written.rows()), before, "seed {seed}");
            repaired += 1;
        }
    }
    assert!(repaired > 60);
}

#[test]
fn a_sweep_never_removes_a_file_that_a_retained_snapshot_names() {
    let mut removed = 0;
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let mut lake = legal(&mut random, 40);
        (0..random.u8(..2)).for_each(|_| damage_lifetimes(&mut lake, &mut random));
        let (written, floor) = (Written::new(&lake), lake.number(&RETAIN_FROM));
        let request = sweep::Request {
            grace_period: TimeDelta::hours(1),
            apply: true,
            quarantine: None,
            include_suspects: true,
            host: Default::default(),
        };
        match Call::unlimited(|call| sweep::sweep(call, &written.source, &request)) {
            Ok(verdicts) => {
                removed += verdicts
                    .iter()
                    .filter(|verdict| verdict.status == sweep::Status::Deleted)
                    .count()
            }
            Err(error) => assert!(matches!(error, Error::Refused(_)), "seed {seed}: {error}"),
        }
        let data = lake
            .all::<DataFile>(&[])
            .into_iter()
            .map(|file| (file.lifetime(), file.path));
        for (_, name) in data
            .chain(
                lake.all::<DeleteFile>(&[])
                    .into_iter()
                    .map(|file| (file.lifetime(), file.path)),
            )
            .filter(|(lifetime, _)| lifetime.end.0 > floor)
        {
            let path = lake
                .files
                .keys()
                .find(|path| path.ends_with(&name))
                .unwrap();
            assert!(
                written.path("data").join(path).exists(),
                "seed {seed}: {path}"
            );
        }
    }
    assert!(removed > 30);
}

/// Applies one named group, and proves that history is as it was and that undo restores every key.
fn repaired(lake: &Lake, group: Group) -> (Vec<String>, Lake) {
    let written = Written::new(lake);
    let before = written.rows();
    assert!(
        run(&written, &defaults(), false)
            .steps
            .iter()
            .all(|step| step.origin.repair.as_deref() != Some(group.name())
                || step.status == Status::Manual)
    );
    let report = run(&written, &[group], true);
    let mut after = lake.clone();
    after.rows = written.rows();
    (0..=lake.latest()).for_each(|snapshot| {
        assert_eq!(
            visible(&after.rows, snapshot),
            visible(&before, snapshot),
            "snapshot {snapshot}"
        )
    });
    let errors: Vec<_> = written
        .findings()
        .into_iter()
        .filter(|finding| finding.priority != Priority::P2 || finding.is_mended)
        .collect();
    undo(&written, &report);
    assert_eq!(without_audit(written.rows()), before);
    (briefs(&errors), after)
}

/// The reasons for which a group proposes nothing.
pub fn left_manual(lake: &Lake, group: Group) -> String {
    let steps = run(&Written::new(lake), &[group], false).steps;
    assert!(steps.iter().all(|step| step.status != Status::Proposed));
    steps
        .iter()
        .filter_map(|step| step.advice.clone())
        .collect()
}

fn live_rows(lake: &Lake, table: &str) -> u64 {
    let deleted = |file: &DataFile| {
        lake.open::<DeleteFile>(&[file.data_file_id])
            .iter()
            .map(|deletes| deletes.delete_count)
            .sum::<u64>()
    };
    let inlined = lake
        .open::<InlinedInsert>(&[lake.table(table).table_id])
        .len() as u64;
    lake.files_of(table)
        .iter()
        .map(|file| file.record_count - deleted(file))
        .sum::<u64>()
        + inlined
}

#[test]
fn a_renamed_table_gets_its_columns_files_deletes_statistics_and_inlined_rows_back() {
    let (errors, lake) = repaired(
        Lake::healthy()
            .insert_inlined("orders")
            .rename_like_rocklake("orders", "purchases"),
        Group::Renames,
    );
    assert_eq!(errors, ["P2 table_without_columns purchases 18..19"]);
    assert_eq!(
        (
            lake.open::<Column>(&[5]).len(),
            live_rows(&lake, "purchases")
        ),
        (3, 1601)
    );
    assert!(lake.files_of("purchases").iter().all(|file| {
        lake.all::<FileColumnStats>(&[5, 1, file.data_file_id])
            .len()
            == 1
    }));
}

#[test]
fn the_schema_version_rises_only_with_a_definition() {
    let rise = |lake: &Lake, group| {
        let snapshots = repaired(lake, group).1.all::<Snapshot>(&[]);
        let [before, after] = snapshots.last_chunk().unwrap();
        assert_eq!(before.snapshot_id, lake.latest());
        after.schema_version - before.schema_version
    };
    assert_eq!(
        rise(Lake::healthy().lose_insert("orders", 5), Group::LostFiles),
        0
    );
    assert_eq!(
        rise(
            Lake::healthy().rename_like_rocklake("orders", "purchases"),
            Group::Renames
        ),
        1
    );
    assert_eq!(
        rise(
            Lake::healthy().create_view_like_rocklake("sales", "recent"),
            Group::Placeholders
        ),
        1
    );
}

#[test]
fn a_nameless_view_is_ended() {
    let (errors, lake) = repaired(
        Lake::healthy().create_view_like_rocklake("sales", "recent"),
        Group::Placeholders,
    );
    assert_eq!(
        (errors, lake.open::<View>(&[]).len()),
        (vec!["P2 definition_placeholder 17..18".to_owned()], 1)
    );
}

#[test]
fn the_columns_of_a_table_that_was_never_stored_are_ended() {
    let (errors, _) = repaired(
        Lake::healthy()
            .create_table("main", "twin", &[("x", "int64")])
            .remove_all::<Table>(&[1, 9]),
        Group::Placeholders,
    );
    assert_eq!(errors, ["P2 column_without_table twin 17..18"]);
}

#[test]
fn an_ignored_drop_ends_the_table_with_its_contents_and_then_its_schema() {
    let (errors, lake) = repaired(
        Lake::healthy()
            .commit("dropped_table:6", |_, _| {})
            .drop_schema_like_rocklake("ops"),
        Group::Drops,
    );
    assert_eq!(
        errors,
        ["P2 drop_ignored 18..19", "P2 drop_ignored events 17..19"]
    );
    assert_eq!(
        (
            lake.open::<Schema>(&[3]).len(),
            lake.open::<DataFile>(&[6]).len(),
            lake.open::<InlinedInsert>(&[6]).len()
        ),
        (0, 0, 0)
    );
}

#[test]
fn a_dropped_table_that_was_written_to_since_is_left_alone() {
    assert!(
        left_manual(
            Lake::healthy()
                .commit("dropped_table:6", |_, _| {})
                .insert("events", 5),
            Group::Drops
        )
        .contains("used since")
    );
}

#[test]
fn a_column_dropped_from_the_wrong_table_changes_places() {
    let (errors, lake) = repaired(
        Lake::healthy().drop_column_like_rocklake("orders", "amount"),
        Group::Columns,
    );
    assert_eq!(errors, ["P2 column_end_unexplained customers 17..18"]);
    assert_eq!(
        (
            lake.column("customers", "country").begin_snapshot,
            lake.open::<Column>(&[5]).len()
        ),
        (18, 2)
    );
}

#[test]
fn a_column_that_was_written_to_after_its_drop_is_left_alone() {
    assert!(
        !left_manual(
            Lake::healthy()
                .drop_column_like_rocklake("orders", "amount")
                .insert("orders", 5),
            Group::Columns
        )
        .is_empty()
    );
}

#[test]
fn a_merge_of_some_files_ends_just_those() {
    let mut lake = Lake::healthy();
    lake.insert("customers", 7)
        .merge_like_rocklake("customers")
        .insert("customers", 1000);
    // The large file is older than the merge, and was not one of its inputs.
    lake.change_file(4, 9, |file| file.begin_snapshot = Some(17))
        .remove(&SNAPSHOT_CHANGES.key(&[19]));
    let (errors, lake) = repaired(&lake, Group::Compactions);
    assert_eq!(
        (errors, live_rows(&lake, "customers")),
        (
            vec!["P2 merge_inputs_live customers 18..20".to_owned()],
            1057
        )
    );
}

#[test]
fn a_merge_whose_inputs_could_be_two_sets_of_files_is_left_alone() {
    let mut lake = Lake::healthy();
    lake.insert("customers", 7)
        .merge_like_rocklake("customers")
        .insert("customers", 7);
    lake.change_file(4, 9, |file| file.begin_snapshot = Some(17))
        .remove(&SNAPSHOT_CHANGES.key(&[19]));
    assert!(left_manual(&lake, Group::Compactions).contains("cannot be told"));
}

#[test]
fn a_merge_of_already_doubled_rows_is_left_alone() {
    assert!(
        !left_manual(
            Lake::healthy()
                .merge_like_rocklake("customers")
                .merge_like_rocklake("customers"),
            Group::Compactions
        )
        .is_empty()
    );
}

#[test]
fn a_lost_file_is_registered_with_bounds_that_cover_it() {
    let (errors, lake) = repaired(
        Lake::healthy().lose_insert("customers", 70),
        Group::LostFiles,
    );
    assert_eq!(
        (errors, live_rows(&lake, "customers")),
        (vec!["P2 insert_lost customers 17..18".to_owned()], 120)
    );
}

#[test]
fn a_lost_delete_file_is_registered_on_the_file_that_its_footer_names() {
    let (errors, lake) = repaired(
        Lake::healthy().lose_delete("customers", 20),
        Group::LostFiles,
    );
    assert_eq!(
        errors,
        [
            "P0 delete_file_placeholder customers 17..",
            "P2 delete_lost customers 17..18"
        ]
    );
    assert_eq!(live_rows(&lake, "customers"), 30);
}

#[test]
fn a_lost_file_is_left_alone_where_the_evidence_allows_two_readings() {
    let mut twice = Lake::healthy();
    let other = twice.files.values().next().unwrap().bytes.clone();
    twice.store_file(&twice.table("customers"), "", other);
    assert!(!left_manual(twice.lose_insert("customers", 70), Group::LostFiles).is_empty());
    assert!(
        !left_manual(
            Lake::healthy()
                .lose_insert("customers", 70)
                .delete_rows("customers", 1),
            Group::LostFiles
        )
        .is_empty()
    );
    assert!(
        left_manual(Lake::healthy().lose_delete("orders", 20), Group::LostFiles)
            .contains("other deletes")
    );
}

#[test]
fn a_lost_file_with_another_tables_columns_is_left_alone() {
    let mut lake = Lake::healthy();
    let of_events = lake
        .files
        .iter()
        .find(|(name, _)| name.starts_with("events/"))
        .unwrap()
        .1
        .bytes
        .clone();
    lake.store_file(&lake.table("customers"), "", of_events);
    assert!(
        left_manual(
            lake.commit("inserted_into_table:4", |_, _| {}),
            Group::LostFiles
        )
        .contains("not the table's")
    );
}

#[test]
fn statistics_are_rebuilt_from_footers_inlined_rows_and_defaults() {
    let mut healthy = Lake::healthy();
    healthy.add_column("events", "note").insert("events", 3);
    let mut lake = healthy.clone();
    lake.remove_all::<FileColumnStats>(&[])
        .change(&[6, 1], |row: &mut TableColumnStats| {
            row.max_value = Some("9".into())
        });
    let (errors, lake) = repaired(&lake, Group::Statistics);
    assert_eq!(errors, [""; 0]);
    let bounds = |lake: &Lake| {
        lake.all(&[6])
            .into_iter()
            .map(|row: TableColumnStats| (row.min_value, row.max_value))
            .collect::<Vec<_>>()
    };
    assert_eq!(bounds(&lake), bounds(&healthy));
    let added = lake.all::<FileColumnStats>(&[6, 3, 4]).remove(0);
    assert_eq!(
        (
            added.null_count,
            added.min_value,
            lake.all::<TableColumnStats>(&[6, 3])[0].contains_null
        ),
        (Some(500), None, true)
    );
}

#[test]
fn rebuilt_bounds_cover_the_default_of_an_added_column_and_replace_those_that_do_not_parse() {
    let mut lake = Lake::healthy();
    lake.add_column("events", "note")
        .insert("events", 3)
        .change(&[6, 3], |column: &mut Column| {
            column.initial_default = Some("zzz".into())
        })
        .change(&[6, 1], |row: &mut TableColumnStats| {
            row.min_value = Some("none".into())
        });
    let (errors, lake) = repaired(&lake, Group::Statistics);
    assert_eq!(errors, [""; 0]);
    assert_eq!(lake.all::<TableColumnStats>(&[6, 1])[0].min_value(), "0");
    assert_eq!(lake.all::<TableColumnStats>(&[6, 3])[0].max_value(), "zzz");
    assert_eq!(
        lake.all::<FileColumnStats>(&[6, 3, 4])[0].min_value(),
        "zzz"
    );
}

#[test]
fn no_snapshot_is_appended_while_it_would_publish_rows_past_latest() {
    let mut lake = Lake::healthy();
    lake.change(&[16], |row: &mut Snapshot| row.next_file_id = None)
        .change(&[2], |view: &mut View| view.begin_snapshot = 17);
    assert!(left_manual(&lake, Group::Counters).contains("would publish"));
}

#[test]
fn a_data_file_row_that_does_not_decode_is_restored_from_its_index_entry() {
    let healthy = Lake::healthy();
    let lake = Written::new(
        healthy
            .clone()
            .put_raw(DATA_FILE.key(&[5, 2]), vec![1, 2, 3]),
    );
    run(&lake, &defaults(), true);
    assert_eq!(without_audit(lake.rows()), healthy.rows);
}

#[test]
fn a_files_only_index_entry_stays_when_it_disagrees_with_the_row_about_the_begin() {
    for begin in [12, 99] {
        let mut lake = Lake::healthy();
        lake.put(&DataFile {
            begin_snapshot: Some(begin),
            ..lake.files_of("orders").remove(1)
        });
        assert!(left_manual(&lake, Group::Indexes).contains("last trace"));
    }
}

#[test]
fn a_doubled_or_misfiled_index_entry_is_put_right() {
    let healthy = Lake::healthy();
    let file = healthy.files_of("orders").remove(1);
    let (mut doubled, mut misfiled) = (healthy.clone(), healthy.clone());
    let wrong_key = DATA_FILE_INDEX.key(&[5, 12, 3]);
    doubled.put_raw(
        wrong_key.clone(),
        DataFile {
            begin_snapshot: Some(12),
            ..file.clone()
        }
        .to_value(),
    );
    misfiled
        .remove(&DATA_FILE_INDEX.key_of(&file))
        .put_raw(wrong_key, file.to_value());
    for lake in [doubled, misfiled].iter().map(Written::new) {
        run(&lake, &defaults(), true);
        assert_eq!(without_audit(lake.rows()), healthy.rows);
    }
}

#[test]
fn a_table_that_gained_rows_without_a_change_list_stays_and_so_does_its_schema() {
    let mut lake = Lake::healthy();
    lake.commit("dropped_table:6", |_, _| {})
        .drop_schema_like_rocklake("ops")
        .insert("events", 5);
    let advice = left_manual(lake.remove(&SNAPSHOT_CHANGES.key(&[19])), Group::Drops);
    assert!(advice.contains("gained rows") && advice.contains("still holds a table"));
}

#[test]
fn the_last_column_of_a_table_is_never_ended() {
    let mut lake = Lake::healthy();
    lake.create_table("main", "pair", &[("a", "int64"), ("b", "int64")]);
    lake.drop_column_like_rocklake("pair", "a")
        .drop_column_like_rocklake("pair", "b");
    assert_eq!(
        repaired(&lake, Group::Columns).1.open::<Column>(&[9]).len(),
        1
    );
}

#[test]
fn lost_data_files_leaves_delete_files_out() {
    let (_, lake) = repaired(
        Lake::healthy()
            .lose_delete("events", 20)
            .lose_insert("customers", 70),
        Group::LostDataFiles,
    );
    assert_eq!(
        (live_rows(&lake, "customers"), live_rows(&lake, "events")),
        (120, 501)
    );
}

#[test]
fn a_table_without_statistics_gets_its_true_totals_with_its_next_row_id() {
    let healthy = Lake::healthy();
    let lake = Written::new(healthy.clone().remove_all::<TableStats>(&[5]));
    run(&lake, &defaults(), true);
    assert_eq!(without_audit(lake.rows()), healthy.rows);
}
