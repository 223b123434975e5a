"""A gate with a baseline is green on known faults, and red on new ones, on those that return and on a rollback."""

import json
import shutil

import pytest
import support
from support import failure, literal, row, rows, shell

GATE = "FROM rocklake_diagnose(fail_on := 'P1', baseline := ?)"
NEW = "SELECT priority || ' ' || check_id AS brief FROM rocklake_verify(baseline := ?) WHERE NOT is_known"


def take(db):
    return row(db, "FROM rocklake_baseline()")["baseline"]


def new_findings(db, baseline):
    return [finding["brief"] for finding in rows(db, NEW, baseline)]


def is_green(db, baseline):
    return row(db, GATE, baseline)["overall_status"] == "ok"


@pytest.fixture
def lake(db, new_lake):
    """A plain DuckLake with three files."""
    lake = new_lake("sqlite", options="DATA_INLINING_ROW_LIMIT 0")
    lake.run("CREATE TABLE t (id INT)", *(f"INSERT INTO t VALUES ({id})" for id in range(3)))
    return lake.use(db)


def test_known_faults_are_listed_but_count_for_no_gate_and_no_status(db, demo):
    support.use(db, demo, serving=True)
    before = support.tree(demo)
    baseline = take(db)
    assert json.loads(baseline)["rocklake_baseline"] == 1
    known = rows(db, "SELECT * EXCLUDE (is_known) FROM rocklake_verify(baseline := ?) WHERE is_known", baseline)
    assert known == rows(db, "SELECT * EXCLUDE (is_known) FROM rocklake_verify() WHERE NOT is_known")
    assert len(known) > 5 and is_green(db, baseline)
    for macro in ("health", "table_health"):
        found = rows(db, f"SELECT DISTINCT status, errors FROM rocklake_doctor.{macro}(baseline := ?)", baseline)
        assert found == [{"status": "ok", "errors": 0}]
    assert row(db, "FROM rocklake_report(baseline := ?) WHERE item = 'status'", baseline)["value"] == "ok"
    assert support.tree(demo) == before


def test_a_new_fault_fails_the_gate_even_past_the_cap(db, lake):
    first, second, third = sorted(lake.data.rglob("*.parquet"))
    first.unlink()
    baseline = take(db)
    lake.run("INSERT INTO t VALUES (9)")
    assert is_green(db, baseline)
    third.unlink()
    error = failure(db, GATE, baseline)
    assert "check_failed" in error and third.name in error and first.name not in error
    capped = rows(db, "SELECT is_known, occurrences FROM rocklake_verify(baseline := ?, max_per_check := 0)", baseline)
    assert [tuple(finding.values()) for finding in capped] == [(False, 1), (True, 1)]


@pytest.mark.parametrize(("member", "milder"), [("priority", "P1"), ("rows_affected", 1), ("occurrences", 0)])
def test_a_fault_that_has_grown_is_no_longer_known(db, demo, member, milder):
    baseline = json.loads(take(db))
    (lost,) = (finding for finding in baseline["findings"] if finding["check_id"] == "insert_lost")
    lost[member] = milder
    assert new_findings(db, json.dumps(baseline)) == ["P0 insert_lost"]


@pytest.mark.parametrize(("group", "fault"), [("counters", "counter_behind"), ("compactions", "merge_inputs_live")])
def test_a_fault_that_comes_back_after_a_repair_is_new(db, demo, group, fault):
    baseline = take(db)
    applied = rows(db, "CALL rocklake_repair(repairs := ?, confirm := true)", group)
    assert is_green(db, baseline)
    rows(db, "CALL rocklake_undo_repair(?, confirm := true)", applied[0]["repair_id"])
    assert f"P0 {fault}" in new_findings(db, baseline)
    assert is_green(db, take(db))


def test_a_fault_of_a_plain_lake_that_comes_back_after_a_repair_is_new(db, lake):
    damage = "UPDATE ducklake_table_column_stats SET max_value = '0'"
    lake.edit(damage)
    baseline = take(db)
    assert is_green(db, baseline)
    rows(db, "CALL rocklake_repair(repairs := 'all', tables := 't', confirm := true)")
    assert is_green(db, baseline)
    lake.edit(damage)
    assert new_findings(db, baseline) == ["P0 table_bounds_too_narrow"]


@pytest.mark.parametrize("later_commits", [0, 1, 3])
def test_a_rollback_is_found_even_when_later_commits_have_overtaken_it(db, lake, tmp_path, later_commits):
    shutil.copy(lake.file, tmp_path / "backup")
    lake.run("INSERT INTO t VALUES (7)")
    baseline = take(db)
    shutil.copy(tmp_path / "backup", lake.file)
    lake.run("SELECT 1", *["INSERT INTO t VALUES (7)"] * later_commits)
    assert new_findings(db, baseline) == ["P0 catalog_rolled_back"]
    assert "no longer holds snapshot 5" in failure(db, GATE, baseline)
    assert is_green(db, take(db))


def test_a_rocklake_catalog_that_lost_its_last_commits_is_rolled_back(db, tmp_path):
    lake = support.use(db, shutil.copytree(support.ROOT / "test/lakes/sound", tmp_path / "lake"), data=False)
    baseline = take(db)
    for wal_file in sorted((lake / "catalog/wal").iterdir())[-6:]:
        wal_file.unlink()
    assert row(db, "FROM rocklake_diagnose()")["overall_status"] == "ok"
    assert new_findings(db, baseline) == ["P0 catalog_rolled_back"]


def test_an_expiry_is_no_rollback_and_keeps_known_faults_known(db, lake):
    min(lake.data.rglob("*.parquet")).unlink()
    baseline = take(db)
    lake.run("INSERT INTO t VALUES (7)", "CALL ducklake_expire_snapshots('lake', older_than => now())")
    verdict = row(db, GATE, baseline)
    assert verdict["overall_status"] == "ok"
    assert "A rollback cannot be ruled out" in verdict["left_out"][0]


def test_a_baseline_follows_its_catalog_and_fits_no_other(db, tmp_path):
    lakes = shutil.copytree(support.ROOT / "test/lakes", tmp_path / "lakes")
    support.use(db, lakes / "lost_writes")
    baseline = take(db)
    support.use(db, (lakes / "lost_writes").rename(lakes / "moved"))
    assert is_green(db, baseline)
    support.use(db, lakes / "sound")
    assert "bad_argument: the baseline is of another catalog" in failure(db, GATE, baseline)
    support.use(db, (lakes / "sound").rename(lakes / "lost_writes"))
    assert "catalog_rolled_back: The catalog was replaced" in failure(db, GATE, baseline)


def test_a_baseline_is_read_as_people_save_it(db, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    use = f"CALL rocklake_use({literal(demo / 'catalog')}, data_root := {literal(demo / 'data')});"
    text = take(db)
    pretty = json.dumps(json.loads(text), indent=2).replace("\n", "\r\n")
    saved = {"bom": pretty.encode("utf-8-sig"), "wide": pretty.encode("utf-16")}
    for mode in ("json", "jsonlines", "csv", "list", "line", "markdown"):
        saved[mode] = shell(f"{use} FROM rocklake_baseline()", "-cmd", f".mode {mode}", check=True).stdout.encode()
    for name, content in saved.items():
        (tmp_path / name).write_bytes(content)
    for name in ("copied.json", "copied.csv"):
        db.execute(f"COPY (FROM rocklake_baseline()) TO '{name}'")
    for given in [*saved, "copied.json", "copied.csv", (tmp_path / "bom").as_uri(), "\ufeff" + pretty]:
        assert is_green(db, given), given


def test_an_unusable_baseline_says_why(db, demo, tmp_path):
    text = take(db)
    causes = {
        "": "is empty",
        text[:200]: "is cut short",
        '{"a": 1}': "is not what rocklake_baseline() returns",
        text.replace('"rocklake_baseline":1', '"rocklake_baseline":2'): "has format 2",
        text.replace('"commits"', '"commit"'): "missing field `commits`",
        str(tmp_path / "absent.json"): "there is no baseline file at",
        str(tmp_path): "there is no baseline file at",
        f"┌──┐\n│ {text[:60]}… │\n": "the shell's box table",
    }
    for given, cause in causes.items():
        error = failure(db, GATE, given)
        assert "bad_argument" in error and cause in error


def test_a_baseline_of_format_1_is_still_read(db):
    support.use(db, support.ROOT / "test/lakes/lost_writes", serving=True)
    assert is_green(db, support.ROOT / "test/e2e/baseline_format_1.json")
    assert row(db, "FROM rocklake_diagnose()")["overall_status"] == "critical"
