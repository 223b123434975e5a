import re
from urllib.parse import unquote

import duckdb
import odd_names
import pytest
import support
from prometheus_client.parser import text_string_to_metric_families
from support import failure, row, rows

MACROS = sorted(path.stem for path in (support.ROOT / "sql/macros").glob("*.sql"))
OF_ONE_TABLE = {"history", "read"}
LOAD = f"LOAD {support.literal(support.EXTENSION)}"
CREATED = (
    "SELECT list(function_name ORDER BY 1) AS names FROM duckdb_functions() WHERE database_name = 'rocklake_doctor'"
)


def created(db):
    return sorted(row(db, CREATED)["names"] or [])


def samples(db):
    text = "".join(f"{line}\n" for (line,) in db.execute("FROM rocklake_doctor.prometheus()").fetchall())
    families = list(text_string_to_metric_families(text))
    assert all(family.type == "gauge" and family.documentation for family in families)
    assert len({family.name for family in families}) == len(families)
    return [sample for family in families for sample in family.samples]


@pytest.mark.parametrize("read_only", [False, True])
def test_load_creates_the_macros_and_stores_nothing_in_the_users_file(tmp_path, read_only):
    with duckdb.connect(tmp_path / "mine.duckdb") as own:
        own.execute("CREATE TABLE t AS SELECT 1 AS x")
    before = (tmp_path / "mine.duckdb").read_bytes()
    with support.connect(tmp_path / "mine.duckdb", read_only=read_only) as db:
        assert created(db) == MACROS
        assert db.execute("SELECT current_database(), x FROM t").fetchall() == [("mine", 1)]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_load_inside_a_transaction_leaves_it_open(healthy):
    with duckdb.connect(config=support.CONFIG) as db:
        db.execute(f"BEGIN; CREATE TABLE t AS SELECT 1; {LOAD}")
        assert (
            row(db, "FROM rocklake_doctor.health(catalog := ?, skip_checks := ['serving'])", healthy)["status"] == "ok"
        )
        db.execute("ROLLBACK")
        assert "does not exist" in failure(db, "FROM t")
        assert created(db) == MACROS


def test_load_succeeds_when_the_settings_are_locked():
    with duckdb.connect(config=support.CONFIG) as db:
        db.execute("SET lock_configuration = true")
        db.execute(LOAD)
        assert created(db) == MACROS


def test_macros_obey_external_access_being_off(db, healthy, demo):
    db.execute(f"SET allowed_directories = [{support.literal(healthy)}]; SET enable_external_access = false")
    assert (
        row(db, "FROM rocklake_doctor.health(catalog := ?, skip_checks := ['serving'])", healthy / "catalog")["status"]
        == "ok"
    )
    assert "rocklake: refused" in failure(db, "FROM rocklake_doctor.health()")


def test_a_users_database_named_like_the_extension_gets_no_macros(tmp_path, healthy, capfd):
    with support.connect(tmp_path / "rocklake_doctor.duckdb") as db:
        assert created(db) == []
        assert row(db, "FROM rocklake_inspect(catalog := ?)", healthy)["latest_snapshot"] == 16
    assert "not its macros" in capfd.readouterr().err


@pytest.mark.parametrize("macro", MACROS)
def test_every_macro_takes_its_own_catalog_and_key(db, tmp_path, macro):
    lake = support.lake("demo", tmp_path, "--key", support.KEY)
    table = "'customers', " if macro in OF_ONE_TABLE else ""
    call = f"FROM rocklake_doctor.{macro}({table}catalog := ?, data_root := ?, encryption_key := ?, timeout_ms := 9999)"
    assert rows(db, call, lake / "catalog", lake / "data", support.KEY)
    assert "rocklake: encrypted" in failure(db, call, lake / "catalog", lake / "data", None)


def test_every_macro_runs_on_a_catalog_without_snapshots(db, real):
    real("empty")
    counts = {macro: len(rows(db, f"FROM rocklake_doctor.{macro}()")) for macro in set(MACROS) - OF_ONE_TABLE}
    assert (counts["health"], counts["capacity"], counts["snapshots"], counts["table_health"]) == (1, 1, 0, 0)
    assert row(db, "FROM rocklake_doctor.health(max_age := '1 day')")["status"] == "stale"


def test_snapshots_count_the_files_that_each_commit_added_and_removed(db, healthy):
    found = {item["snapshot_id"]: item for item in rows(db, "FROM rocklake_doctor.snapshots()")}
    assert list(found) == list(range(1, 17))
    columns = ["changes_made", "author", "files_added", "files_removed", "net_records"]
    assert [found[8][name] for name in columns] == ["inserted_into_table:5", "loader", 1, 0, 1000]
    assert [found[15][name] for name in columns] == ["dropped_table:8", "loader", 0, 1, -10]


def test_snapshots_below_the_floor_are_not_retained(db, demo):
    assert row(db, "SELECT min(snapshot_id) AS id FROM rocklake_doctor.snapshots() WHERE retained")["id"] == 8


@pytest.mark.parametrize("name", ["maintained", "converted"])
def test_growth_equals_the_files_visible_at_each_snapshot(db, real, name):
    real(name)
    totals = """SELECT count(*) AS data_files, coalesce(sum(record_count), 0) AS record_count,
                coalesce(sum(file_size_bytes), 0) AS data_bytes FROM rocklake_table('data_file', at_snapshot := ?)"""
    growth = rows(db, "SELECT * EXCLUDE (snapshot_time) FROM rocklake_doctor.growth()")
    assert len(growth) == len(support.truth(name)["snapshots"])
    for point in growth:
        snapshot = point.pop("snapshot_id")
        assert point == row(db, totals, snapshot)


def test_growth_of_one_table_leaves_out_the_others(db, healthy):
    records = [point["record_count"] for point in rows(db, "FROM rocklake_doctor.growth(table_id := 5)")]
    assert records == [0] * 7 + [1000] + [1700] * 8


def test_capacity_accounts_for_every_byte_on_disk(db, healthy):
    size = {table.name: sum(file.stat().st_size for file in table.iterdir()) for table in (healthy / "data").iterdir()}
    capacity = row(db, "FROM rocklake_doctor.capacity()")
    assert (capacity["history_bytes"], capacity["expired_bytes"]) == (size.pop("scratch"), 0)
    assert capacity["live_bytes"] == sum(size.values())
    assert (capacity["measured_days"], capacity["snapshots_per_day"]) == pytest.approx((3.75, 4))
    assert row(db, "FROM rocklake_doctor.capacity(days := 1)")["measured_days"] == pytest.approx(1)


def test_check_summary_and_health_count_every_finding(db, demo):
    findings = rows(db, "FROM rocklake_verify()")
    summary, health = rows(db, "FROM rocklake_doctor.check_summary()"), row(db, "FROM rocklake_doctor.health()")
    assert {item["check_id"] for item in summary} == {finding["check_id"] for finding in findings}
    total = sum(finding["occurrences"] for finding in findings)
    assert sum(item["findings"] for item in summary) == health["errors"] + health["warnings"] == total
    assert summary[0]["priority"] == "P0"
    assert health["message"].startswith(f"CRITICAL: {health['errors']} errors, ")


@pytest.mark.parametrize(("max_age", "status"), [("NULL", "ok"), ("INTERVAL 1 YEAR", "ok"), ("'1 day'", "stale")])
def test_a_sound_catalog_is_stale_only_past_max_age(db, healthy, max_age, status):
    assert row(db, f"FROM rocklake_doctor.health(max_age := {max_age})")["status"] == status


def test_damage_outranks_staleness(db, demo):
    health = row(db, "FROM rocklake_doctor.health(max_age := INTERVAL 1 DAY)")
    assert (health["status"], health["stale"]) == ("critical", True)


def test_monitoring_goes_on_when_a_row_does_not_decode(db, healthy):
    support.edit(healthy / "catalog", {row(db, "FROM rocklake_get('data_file/5/3')")["raw_key"]: b"junk"})
    assert row(db, "FROM rocklake_doctor.health()")["status"] != "ok"
    errors = {sample.labels["table"]: sample.value for sample in samples(db) if sample.name == "rocklake_table_errors"}
    assert errors["orders"] > 0 == errors["customers"]


def test_prometheus_output_parses_whatever_the_tables_are_called(db, tmp_path):
    directory = support.use(db, odd_names.build(tmp_path))
    parsed = samples(db)
    assert {sample.labels["catalog"].rstrip("/") for sample in parsed} == {str(directory / "catalog")}
    sizes = [sample for sample in parsed if sample.name == "rocklake_table_rows"]
    assert {(sample.labels["schema"], sample.labels["table"], sample.value) for sample in sizes} == {
        (odd_names.SCHEMA, table, 11) for table in odd_names.TABLES
    }
    assert [sample.value for sample in parsed if sample.name == "rocklake_tables"] == [4]


def test_statsd_lines_are_well_formed_and_keep_odd_names(db, tmp_path):
    support.use(db, odd_names.build(tmp_path))
    lines = [line for (line,) in db.execute("FROM rocklake_doctor.statsd()").fetchall()]
    assert all(re.fullmatch(r"rocklake(\.[A-Za-z0-9_%~-]+)+:\d+\|g", line) for line in lines)
    assert "rocklake.tables:4|g" in lines
    assert {unquote(line.split(".")[3]) for line in lines if ".table_rows." in line} == set(odd_names.TABLES)


def test_odd_names_pass_through_the_other_macros(db, tmp_path):
    directory = support.use(db, odd_names.build(tmp_path))
    assert {item["table_name"] for item in rows(db, "FROM rocklake_doctor.table_health()")} == set(odd_names.TABLES)
    changes = [item["changes_made"] for item in rows(db, "FROM rocklake_doctor.snapshots()")]
    assert all(f"created_table:{odd_names.identifier(odd_names.SCHEMA, name)}" in changes for name in odd_names.TABLES)
    assert row(db, "FROM rocklake_doctor.health()")["status"] == "ok"
    for file in (directory / "data").rglob("*.parquet"):
        file.write_bytes(b"cut")
    assert {item["table_name"] for item in rows(db, "FROM rocklake_verify()")} >= set(odd_names.TABLES)
    assert rows(db, "FROM rocklake_doctor.check_summary()")[0]["tables"] == 4
