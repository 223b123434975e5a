"""Repairs of many keys, files and tables: what they store, and how often they ask storage."""

import json
from collections import Counter

import cures
import pytest
import support
from support import edit, failure, lake, row, rows, use

pytest_plugins = ["s3"]

STORED = "SELECT raw_key, raw_value FROM rocklake_scan('', reveal_secrets := true) WHERE key NOT LIKE 'system/audit/%'"
AUDIT_KEYS = "FROM rocklake_scan('sys/audit')"
STATISTICS = "FROM rocklake_repair(repairs := ['statistics'], confirm := ?)"
UNDO = "FROM rocklake_undo_repair(?, confirm := true)"


def tables(count, columns):
    definitions = [[f"c{number}", "int64"] for number in range(columns)]
    return [{"create_table": ["main", f"t{number}", definitions]} for number in range(count)]


def commits(kind, table_count, each):
    return [{kind: [f"t{number}", 3]} for _ in range(each) for number in range(table_count)]


def without_statistics(directory, table_count, files, columns, *flags):
    steps = [*tables(table_count, columns), *commits("insert", table_count, files), "lose_file_statistics"]
    return lake("build", directory, *flags, stdin=steps)


def shown(steps):
    return [(step["key"], step["before"], step["after"], step["reason"]) for step in steps]


@pytest.mark.parametrize("key", [None, support.KEY])
def test_a_large_repair_has_its_steps_in_parts_and_is_listed_and_undone(db, tmp_path, key):
    use(db, without_statistics(tmp_path, 3, 60, 30, *(["--key", key] if key else [])), key=key)
    before, plan = rows(db, STORED), rows(db, STATISTICS, False)
    steps = rows(db, STATISTICS, True)
    assert shown(steps) == shown(plan) and len(steps) >= 5400
    assert cures.errors(db, "footers") == []

    entry, *parts = rows(db, AUDIT_KEYS)
    assert json.loads(entry["decoded"])["rocklake_doctor"]["part_count"] == len(parts) > 1
    assert {(part["raw_value"], part["decoded"]) for part in parts} == {(None, '{"packed_steps":"<redacted>"}')}
    assert {part["seq"] for part in parts} == {entry["seq"]}
    listed = row(db, "FROM rocklake_audit()")
    assert (listed["format_version"], listed["keys_changed"], listed["error"]) == (2, len(steps), None)
    assert [step["key"] for step in json.loads(listed["details"])] == [step["key"] for step in steps]

    rows(db, UNDO, listed["repair_id"])
    assert rows(db, STORED) == before
    assert [entry["kind"] for entry in rows(db, "FROM rocklake_audit()")] == ["repair", "undo"]


def test_a_repair_is_not_undone_from_some_of_its_parts(db, tmp_path):
    use(db, without_statistics(tmp_path, 1, 100, 30))
    repair_id = rows(db, STATISTICS, True)[0]["repair_id"]
    part = rows(db, "FROM rocklake_scan('sys/audit', reveal_secrets := true)")[1]
    value, middle = part["raw_value"], len(part["raw_value"]) // 2
    flipped = value[:middle] + (b"B" if value[middle : middle + 1] == b"A" else b"A") + value[middle + 1 :]
    for damaged, problem in [(flipped, "does not decode"), (None, "has 1 of its 2 parts")]:
        edit(tmp_path / "catalog", {part["raw_key"]: damaged})
        assert problem in row(db, "FROM rocklake_audit()")["error"]
        assert problem in failure(db, UNDO, repair_id)


def test_a_large_repair_of_a_plain_lake_is_listed_and_undone(db, plain):
    columns = ", ".join(f"n + {number} AS c{number}" for number in range(30))
    insert = f"INSERT INTO t SELECT n // 20, {columns} FROM range(1000) AS numbers(n)"
    plain.run(f"CREATE TABLE t AS SELECT 0 AS p, {columns} FROM range(0) AS numbers(n)")
    plain.run("ALTER TABLE t SET PARTITIONED BY (p)", insert)
    plain.edit("DELETE FROM ducklake_file_column_stats")
    before = cures.metadata(plain)
    plain.use(db)
    steps = rows(db, STATISTICS, True)
    assert cures.errors(db) == [] and plain.edit("SELECT count(*) FROM ducklake_file_column_stats") == [(50 * 31,)]
    listed = row(db, "FROM rocklake_audit()")
    assert (listed["format_version"], listed["keys_changed"]) == (2, len(steps))
    cures.undo(db, steps)
    assert cures.metadata(plain) == before


def test_statistics_read_each_footer_once_and_the_catalog_not_once_for_each_table(db, bucket, tmp_path):
    bucket.upload(without_statistics(tmp_path, 150, 1, 40)).use(db)
    assert max(path.stat().st_size for path in (tmp_path / "catalog").rglob("*.sst")) > 512 << 10
    assert len(rows(db, STATISTICS, False)) >= 150 * 40
    reads = Counter(request.key for request in bucket.proxy.requests if request.kind == "GET")
    assert [count for key, count in reads.items() if key.endswith(".parquet")] == [1] * 150
    assert sum(count for key, count in reads.items() if key.endswith(".sst")) < 150


def test_the_writer_asks_once_for_each_wal_file(db, bucket, tmp_path):
    directory = lake("build", tmp_path, "--wal-only", stdin=[*tables(1, 2), *commits("insert", 1, 100)])
    edit(directory / "catalog", {b"\xfe\x03": b"\x01SDKV" + (5).to_bytes(8, "big")}, "--wal-only")
    bucket.upload(directory / "catalog", "lake/catalog").use(db, data=False)
    assert rows(db, "FROM rocklake_repair(confirm := true)")[0]["errors_after"] == 0
    reads = Counter(request.key for request in bucket.proxy.requests if "/wal/" in request.key)
    # For the first plan, the writer and the second plan.
    assert len(reads) > 100 and max(reads.values()) <= 3


@pytest.mark.parametrize("group", ["lost_commits", "lost_files", "all"])
def test_the_files_of_many_lost_commits_get_row_ids_of_their_own(db, tmp_path, group):
    use(db, lake("build", tmp_path, stdin=[*tables(2, 2), *commits("lose_insert", 2, 300)]))
    rows(db, "FROM rocklake_repair(repairs := [?], confirm := true)", group)
    assert cures.errors(db) == []
    totals = rows(db, "SELECT record_count, file_size_bytes FROM rocklake_table('table_stats') ORDER BY table_id")
    sums = """SELECT sum(record_count) AS record_count, sum(file_size_bytes) AS file_size_bytes
              FROM rocklake_table('data_file') GROUP BY table_id ORDER BY table_id"""
    assert totals == rows(db, sums) and [table["record_count"] for table in totals] == [900, 900]


@pytest.mark.parametrize("has_statistics", [True, False])
def test_many_files_of_a_plain_lake_get_their_rows_back_together(db, new_lake, has_statistics):
    plain = new_lake("duckdb")
    inserts = [f"INSERT INTO t FROM range({start}, {start + 20})" for start in range(0, 800, 20)]
    plain.run("CREATE TABLE t (id BIGINT)", "INSERT INTO t FROM range(-20, 0)", *inserts)
    erased = plain.edit("DELETE FROM ducklake_data_file WHERE data_file_id > 0 RETURNING path")
    if not has_statistics:
        plain.edit("DELETE FROM ducklake_file_column_stats WHERE data_file_id > 0")
    plain.use(db)
    if has_statistics:
        assert {step["status"] for step in cures.repair_all(db)} == {"applied"}
    else:
        rows(db, "FROM rocklake_repair(register_files := ?, confirm := true)", [path for (path,) in erased])
    assert plain.edit("SELECT count(*), max(max_value::INT) FROM ducklake_file_column_stats") == [(41, 799)]
    assert plain.run("SELECT count(*), count(DISTINCT rowid), min(id), max(id) FROM t") == [(820, 820, -20, 799)]


def test_a_named_file_that_does_not_fit_leaves_the_others_of_its_table_registered(db, new_lake):
    plain = new_lake("duckdb")
    plain.run("CREATE TABLE t AS SELECT range AS id FROM range(20)")
    paths = [str(plain.data / "main/t" / f"{name}.parquet") for name in "abc"]
    for start, (path, column) in enumerate(zip(paths, ["id", "other", "id"], strict=True), 1):
        query = f"SELECT range AS {column} FROM range({start * 100}, {start * 100 + 20})"
        db.execute(f"COPY ({query}) TO {support.literal(path)} (FIELD_IDS {{{column}: 1}})")
    plain.use(db)
    steps = rows(db, "FROM rocklake_repair(register_files := ?, confirm := true)", paths)
    assert [step["reason"] for step in steps if step["status"] == "manual"] == [f"register_files names {paths[1]}."]
    assert plain.run("SELECT count(*), max(id) FROM t") == [(60, 319)] and cures.errors(db) == []
