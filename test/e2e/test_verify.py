"""rocklake_verify and its siblings, on the lakes that RockLake wrote and on our own."""

import json
import shutil

import pytest
from support import edit, failure, lake, row, rows, shell, truth, use

SOUND = ["empty", "attached", "plain", "basic", "killed", "maintained", "encrypted", "defaults"]
IMPORTED_TABLES = {("field_absent", name) for name in (None, "customers", "orders", "events", "unused")}

# Every error of each damaged lake, as (check, table).
FAULTS = {
    "locked_out": {("encryption_mixed", None)},
    "client155": {("files_misplaced", None)},
    "view": {("definition_placeholder", None)},
    "renamed": {("table_without_columns", "purchases")},
    "evolved": {("column_end_unexplained", "users"), ("drop_ignored", None)},
    "partitioned": {
        ("insert_lost", "b"),
        ("column_without_table", "twin1"),
        ("layout_placeholder", "by_region"),
        ("counter_behind", None),
        ("snapshot_next_ids_behind", None),
    },
    "deletes": {("delete_lost", name) for name in ("del_file", "upd_file", "del_whole", "del_small")}
    | {("delete_file_placeholder", name) for name in ("del_file", "upd_file")},
    "merged": {("merge_inputs_live", "readings")},
    "wire": {("table_bounds_too_narrow", "orders"), ("table_without_columns", "日本語 テーブル")},
    "restored": {("latest_snapshot_missing", None), ("restore_incomplete", "orders"), ("restore_incomplete", "events")},
    "imported": {("format_version_missing", None), ("counter_missing", None), ("snapshot_next_ids_behind", None)}
    | IMPORTED_TABLES,
    "rebuilt": {
        ("table_without_columns", "default"),
        ("files_misplaced", None),
        ("snapshot_next_ids_behind", None),
        ("field_absent", None),
        ("field_absent", "default"),
    },
    "migrated": {("counter_behind", None), ("snapshot_next_ids_behind", None)}
    | {("field_absent", name) for name in (None, "items", "日本語")},
    "converted": {("counter_behind", None)},
}


def errors(db, arguments=""):
    return rows(db, f"FROM rocklake_verify({arguments}) WHERE severity = 'error'")


def check_ids(db, arguments=""):
    return [finding["check_id"] for finding in rows(db, f"FROM rocklake_verify({arguments})")]


@pytest.mark.parametrize("data", [True, False])
@pytest.mark.parametrize("name", [name for name in SOUND if name != "defaults"])
def test_a_sound_lake_has_no_errors(db, real, name, data):
    real(name, data)
    assert errors(db) == []
    assert row(db, "FROM rocklake_diagnose(fail_on := 'error')")["overall_status"] == "ok"


def test_inlined_rows_show_that_the_server_froze_the_statistics(db, real):
    real("defaults", data=False)
    found = {(error["check_id"], error["table_name"]) for error in errors(db)}
    assert found == {("table_bounds_too_narrow", "customers"), ("table_flags_wrong", "customers")}


@pytest.mark.parametrize("name", FAULTS)
def test_a_damaged_lake_has_exactly_its_faults(db, real, name):
    real(name)
    assert {(finding["check_id"], finding["table_name"]) for finding in errors(db)} == FAULTS[name]


@pytest.mark.parametrize(
    ("name", "check", "words"),
    [
        ("evolved", "column_end_unexplained", ["app.users.legacy", "app.later.w"]),
        ("evolved", "drop_ignored", ["schema scratch"]),
        ("view", "definition_placeholder", ["sales.big_orders"]),
        ("converted", "counter_behind", ["next_catalog_id is 6, but view 7", "next_file_id is 6, but delete file 6"]),
        ("medium", "counter_behind", ["next_file_id is 20001, but delete file 20200"]),
        ("medium", "files_misplaced", ["None of the 20200 files"]),
        ("client155", "files_misplaced", ["It is at ", "client155/data/data/customers/ducklake-", "4 of the names"]),
        ("locked_out", "encryption_mixed", ["wal/00000000000000000040.sst"]),
    ],
)
def test_messages_name_the_broken_object(db, real, name, check, words):
    real(name)
    text = " ".join(finding["message"] for finding in errors(db) if finding["check_id"] == check)
    assert [word for word in words if word not in text] == []


def test_a_lost_insert_names_its_file(db, real):
    directory = real("partitioned")
    (unnamed,) = truth("partitioned")["files_no_catalog_row_names"]
    found = row(db, "FROM rocklake_verify(checks := ['insert_lost'])")
    assert found["path"] == str(directory / unnamed) and "only the first row" in found["cause"]
    assert row(db, "SELECT count(*) AS n FROM read_parquet(?)", found["path"]) == {"n": 70}
    assert row(db, "FROM rocklake_diagnose()")["orphan_files"] == [found["path"]]


def test_what_every_client_lake_has_is_one_warning_for_each_check(db, real):
    real("plain")
    common = rows(db, "FROM rocklake_verify()")
    assert [(finding["check_id"], finding["occurrences"]) for finding in common] == [
        ("table_totals_wrong", 3),
        ("statistics_placeholder", 2),
    ]
    assert {finding["priority"] for finding in common} == {"P2"}


def test_only_the_footers_show_frozen_bounds(db, real):
    real("plain")
    found = errors(db, "files := 'FOOTERS'")
    assert [(finding["check_id"], finding["table_name"], finding["column_id"]) for finding in found] == [
        ("footer_outside_bounds", "orders", 1),
        ("footer_outside_bounds", "orders", 3),
    ]
    assert "1699" not in str(found).replace(found[0]["path"], "").replace(found[0]["fingerprint"], "")


def test_footers_agree_with_the_statistics_that_ducklake_itself_wrote(db, real):
    real("converted")
    assert check_ids(db, "checks := ['files', 'statistics'], files := 'footers'") == []


def test_the_stored_data_path_is_used_when_it_can_be_found(db, real, monkeypatch):
    directory = real("wire", data=False)
    assert "is relative" in row(db, "FROM rocklake_verify(checks := ['files'])")["message"]
    assert row(db, "FROM rocklake_diagnose()")["orphan_files"] is None
    monkeypatch.chdir(directory)
    assert check_ids(db, "checks := ['files']") == []


def test_a_whole_finding_row(db, demo):
    found = row(db, "FROM rocklake_verify() WHERE check_id = 'counter_behind'")
    assert len(found.pop("fingerprint")) == 16 and "overwrites a row" in found.pop("impact")
    assert json.loads(found.pop("repair_details")) == {"counter": "next_file_id", "current": 27, "proposed": 28}
    assert "rocklake_repair(repairs := ['counters'])" in found.pop("advice")
    assert {name: value for name, value in found.items() if value is not None} == {
        "check_id": "counter_behind",
        "category": "counter_consistency",
        "priority": "P0",
        "severity": "error",
        "message": "The counter next_file_id is 27, but data file 27 exists. The next commit could overwrite it.",
        "key": "counter/next_file_id",
        "repairable": True,
        "repair_action": "advance_counter",
        "occurrences": 1,
        "affects_all_tables": False,
        "is_known": False,
    }


def test_checks_tables_and_snapshots_narrow_the_run(db, demo):
    everything = [
        "counter_behind",
        "insert_lost",
        "merge_inputs_live",
        "file_missing",
        "table_totals_wrong",
        "file_orphaned",
    ]
    assert check_ids(db) == everything
    assert check_ids(db, "checks := ['Commits', 'file_missing'], skip_checks := ['insert_lost']") == everything[2:4]
    assert check_ids(db, "table_ids := [6]") == ["counter_behind", "merge_inputs_live"]
    assert check_ids(db, "files := 'none'") == [*everything[:3], "table_totals_wrong"]
    assert check_ids(db, "at_snapshot := 9") == ["counter_behind", *everything[4:]]


def test_a_fingerprint_survives_a_move_a_commit_and_a_gc(db, demo, tmp_path):
    before = rows(db, "SELECT check_id, fingerprint FROM rocklake_verify()")
    assert len({finding["fingerprint"] for finding in before}) == len(before)
    moved = use(db, shutil.move(demo, tmp_path / "moved"))
    edit(moved / "catalog", {b"\xffretain-from": b"\x01SDKV" + (20).to_bytes(8, "big")})
    assert rows(db, "SELECT check_id, fingerprint FROM rocklake_verify()") == before


@pytest.mark.parametrize(("cap", "listed"), [(0, 1), (3, 4), (2999, 3000), (3000, 3000)])
def test_findings_past_the_cap_fold_into_one_row(db, healthy, cap, listed):
    edit(healthy / "catalog", {b"\x77" + number.to_bytes(2, "big"): b"" for number in range(3000)})
    query = "SELECT count(*) AS listed, sum(occurrences) AS total FROM rocklake_verify(max_per_check := ?)"
    assert row(db, query, cap) == {"listed": listed, "total": 3000}
    report = row(db, "FROM rocklake_verify_report(max_per_check := ?)", cap)
    assert (report["errors"][-1]["code"], report["summary"]["errors"]) == (f"E{listed:03}", 3000)


@pytest.mark.parametrize(
    ("name", "gate", "status"),
    [("plain", "P0", 0), ("plain", "error", 0), ("plain", "warning", 1), ("view", "p0", 1), ("view", "P1", 1)],
)
def test_the_gate_sets_the_shells_exit_status(real, name, gate, status):
    done = shell(f"FROM rocklake_diagnose(catalog := '{real(name)}', fail_on := '{gate}', skip_checks := ['serving'])")
    assert (done.returncode, "rocklake: check_failed:" in done.stderr) == (status, bool(status))


def test_a_limit_cannot_skip_the_gate(db, demo):
    assert "P0 counter_behind: " in failure(db, "SELECT 1 FROM rocklake_verify(fail_on := 'P0') LIMIT 1")


def test_diagnose_counts_gaps_in_the_index_and_the_snapshots(db, healthy):
    gone = rows(db, "FROM rocklake_scan('') WHERE key IN ('data_file_index/5/9/3', 'snapshot/4', 'snapshot/5')")
    edit(healthy / "catalog", {each["raw_key"]: None for each in gone})
    found = row(db, "FROM rocklake_diagnose()")
    assert [finding["check_id"] for finding in found.pop("findings")] == ["file_index_missing", "snapshot_gap"]
    assert found.pop("storage") == str(healthy / "catalog")
    assert list(found.values()) == [
        1,
        1,
        16,
        0,
        3,
        3,
        4,
        5,
        1,
        [],
        [4, 5],
        "critical",
        "critical",
        None,
        ["Checks were skipped: serving."],
    ]


def statuses(db, arguments=""):
    checks = row(db, f"FROM rocklake_verify_report({arguments})")["checks"]
    assert all((check["status"] == "skipped") == (check["checked"] is None) for check in checks)
    return {check["check_id"]: check["status"] for check in checks}


def test_a_check_that_did_not_run_has_not_passed(db, healthy):
    assert list(statuses(db)) == [check["check_id"] for check in rows(db, "FROM rocklake_checks()")]
    deepest = statuses(db, "files := 'data'")
    applying = rows(db, "FROM rocklake_checks() WHERE applies_to <> 'ducklake' AND category <> 'serving'")
    assert [check["check_id"] for check in applying if deepest[check["check_id"]] != "passed"] == [
        "catalog_rolled_back"
    ]
    assert statuses(db, "files := 'footers'")["page_damaged"] == "skipped"
    assert statuses(db)["footer_unreadable"] == "skipped"
    assert statuses(db, "skip_checks := ['commits']")["insert_lost"] == "skipped"
    assert statuses(db, f"catalog := '{healthy}'")["file_missing"] == "skipped"


def test_a_bad_block_skips_only_the_checks_that_need_it_whatever_was_selected(db, tmp_path):
    steps = [{"create_table": ["main", "t", [[f"c{n}", "int64"] for n in range(30)]]}] + [{"insert": ["t", 1]}] * 60
    use(db, lake("build", tmp_path, stdin=steps))
    edit(tmp_path / "catalog", {b"\xfe\x03": b"\x01SDKV" + bytes(8)}, "--wal-only")
    (sst,) = (tmp_path / "catalog/compacted").iterdir()
    content = bytearray(sst.read_bytes())
    content[len(content) // 2] ^= 1
    sst.write_bytes(content)
    assert check_ids(db) == ["sst_corrupt", "counter_behind"]
    found = statuses(db)
    assert (found["bounds_inverted"], found["table_without_columns"]) == ("skipped", "passed")
    assert check_ids(db, "checks := ['statistics']") == ["sst_corrupt"]
    assert check_ids(db, "checks := ['storage']") == check_ids(db, "checks := ['sst_corrupt']") == ["sst_corrupt"]
    for check in rows(db, "FROM rocklake_checks() WHERE applies_to <> 'ducklake'"):
        assert statuses(db, f"checks := ['{check['check_id']}']")["sst_corrupt"] != "passed", check["check_id"]


def test_the_report_fits_an_80_column_shell(demo):
    done = shell(f"FROM rocklake_report(catalog := '{demo}', data_root := '{demo}/data')", "-box")
    lines = done.stdout.splitlines()
    assert max(map(len, lines)) <= 80 and len(lines) <= 44
    assert all(
        word in done.stdout
        for word in (
            "critical",
            "7 P0, 0 P1, 2 P2",
            "2 tables stored wrongly",
            "3 tables served wrongly",
            "insert_lost",
            "rocklake_repair(",
        )
    )


def test_files_have_their_state_on_storage(db, demo):
    found = rows(db, "SELECT table_name, kind, status FROM rocklake_files() WHERE status <> 'ok' OR kind = 'delete'")
    assert [tuple(each.values()) for each in found] == [
        ("orders", "delete", "ok"),
        ("orders", "data", "missing"),
        ("customers", "data", "orphan"),
        ("orders", "data", "orphan"),
    ]
    assert row(db, "SELECT count(*) AS n FROM rocklake_files(table_id := 6, at_snapshot := 11)") == {"n": 2}
    assert rows(db, "SELECT DISTINCT status FROM rocklake_files(catalog := ?)", demo) == [{"status": None}]


def test_the_file_of_an_excised_table_is_neither_missing_nor_an_orphan(db, real):
    real("maintained")
    odd = "SELECT table_id, status FROM rocklake_files(all_versions := true) WHERE status IS DISTINCT FROM 'ok'"
    assert rows(db, odd) == [{"table_id": 3, "status": None}]


def test_a_row_that_does_not_decode_keeps_its_tables_checks_from_passing(db, healthy):
    edit(healthy / "catalog", {row(db, "FROM rocklake_get('t/5')")["raw_key"]: b"junk"})
    assert check_ids(db) == ["value_undecodable"] and statuses(db)["table_without_columns"] == "skipped"
    assert "check_failed" in failure(db, "FROM rocklake_verify(checks := ['referential_integrity'], fail_on := 'P0')")


def test_a_file_check_that_is_named_runs_or_says_why_not(db, real):
    directory = real("plain")
    assert set(check_ids(db, "checks := ['footer_outside_bounds']")) == {"footer_outside_bounds"}
    assert check_ids(db, f"catalog := '{directory}', checks := ['file_missing']") == ["files_unchecked"]
    assert "reads Parquet footers" in failure(
        db, "FROM rocklake_verify(checks := ['footer_unreadable'], files := 'list')"
    )
