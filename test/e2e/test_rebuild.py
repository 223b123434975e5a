"""rocklake_rebuild. A lake's files alone must give the rows that its own catalog gave."""

import json
import shutil

import copies
import duckdb
import ducklake_clients
import judge
import pytest
import rocklake_server
import support
from copies import attach, contents, remarks

FILL = ["CREATE TABLE t (id INT, note VARCHAR)"]
FILL += [f"INSERT INTO t SELECT range, 'n' || range FROM range({start}, {start + 100})" for start in (0, 100, 200)]
MERGE = "CALL ducklake_merge_adjacent_files('lake')"
REWRITE = "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.1)"
CLEAN_UP = copies.MAINTENANCE[-2:]
PARTITIONED = [FILL[0], "ALTER TABLE t SET PARTITIONED BY (bucket(2, id))", *FILL[1:]]

HISTORIES = {
    "inserts and deletes": [*FILL, "DELETE FROM t WHERE id % 7 = 0", "DELETE FROM t WHERE id BETWEEN 50 AND 150"],
    "updates": [*FILL, "UPDATE t SET note = 'a' WHERE id % 3 = 0", "UPDATE t SET note = 'b' WHERE id < 40"],
    "an update of a whole file": [*FILL, "UPDATE t SET note = 'new' WHERE id BETWEEN 100 AND 199"],
    "an update of a file and a half": [*FILL, "UPDATE t SET note = 'new' WHERE id >= 150"],
    "updates of everything": [*FILL, "UPDATE t SET note = 'a'", "UPDATE t SET note = 'b'"],
    "a merge": [*FILL, MERGE, "DELETE FROM t WHERE id < 30", FILL[1]],
    "two merges": [*FILL, MERGE, FILL[2], MERGE],
    "a merge that was cleaned up": [*FILL, MERGE, *CLEAN_UP],
    "a rewrite": [*FILL, "DELETE FROM t WHERE id % 2 = 0 AND id >= 100", REWRITE, "DELETE FROM t WHERE id < 20"],
    "partitions": [*PARTITIONED, MERGE, "UPDATE t SET note = 'a' WHERE id < 70", "DELETE FROM t WHERE id > 250"],
    "changed columns": [
        *FILL,
        "ALTER TABLE t ADD COLUMN extra DATE",
        "ALTER TABLE t DROP COLUMN note",
        "ALTER TABLE t RENAME id TO number",
        "ALTER TABLE t ALTER number TYPE BIGINT",
        "INSERT INTO t SELECT range * 10000000000, '2020-01-01' FROM range(20)",
    ],
    "merges of changing columns": [
        *FILL,
        "ALTER TABLE t DROP COLUMN note",
        "ALTER TABLE t ADD COLUMN note INT",
        *["INSERT INTO t SELECT range, range FROM range(30)"] * 2,
        MERGE,
        *CLEAN_UP,
    ],
    "schemas and types": [
        "CREATE SCHEMA sales",
        """CREATE TABLE sales.t AS SELECT
            range::UTINYINT AS a, 1.5::DECIMAL(20, 3) AS b, TIMESTAMPTZ '2020-01-01 00:00:00+00' AS c, '{}'::JSON AS d,
            [{'x': range, 'y': 'z'}] AS e, MAP {'k': [1.5::FLOAT]} AS f, uuid() AS g, INTERVAL 1 DAY AS h,
            'x'::BLOB AS i, TIMESTAMP_NS '2020-01-01' AS j, TIME '01:02:03' AS k, range::VARIANT AS l,
            'POINT(1 2)'::GEOMETRY AS m
        FROM range(50)""",
        *FILL,
    ],
}


def rebuild(db, target, data_root, **arguments):
    return copies.call(db, "rocklake_rebuild", target, data_root=data_root, **arguments)


@pytest.mark.parametrize("history", HISTORIES)
def test_the_files_alone_give_the_rows_of_the_lake(db, new_lake, tmp_path, history):
    lake = new_lake("duckdb", options="DATA_INLINING_ROW_LIMIT 0")
    lake.run(*HISTORIES[history])
    before = support.tree(lake.data)
    with copies.client(tmp_path) as stock:
        expected = contents(stock, attach(stock, lake.metadata), with_history=False)
        lake.file.unlink()
        result = rebuild(db, f"ducklake:{tmp_path}/new.ducklake", lake.data)
        assert contents(stock, attach(stock, "new.ducklake"), with_history=False) == expected
    assert support.tree(lake.data) == before
    assert result["t"]["verdict"] == "uncertain" and remarks(result, "lost") == []
    errors = "SELECT message FROM rocklake_verify(catalog := ?, files := 'data') WHERE severity = 'error'"
    assert support.rows(db, errors, tmp_path / "new.ducklake") == []


def test_a_delete_file_follows_a_data_file_of_the_same_millisecond(db, new_lake, tmp_path):
    lake = new_lake("duckdb", options="DATA_INLINING_ROW_LIMIT 0")
    lake.run(*HISTORIES["an update of a file and a half"])
    (deletes,) = lake.data.rglob("*-delete.parquet")
    updated = max(set(lake.data.rglob("*.parquet")) - {deletes})
    with copies.client(tmp_path) as stock:
        expected = contents(stock, attach(stock, lake.metadata), with_history=False)
        time = updated.name[: len("ducklake-01234567-89ab")]
        deletes.rename(deletes.with_name(f"{time}-7000-8000-000000000000-delete.parquet"))
        rebuild(db, f"ducklake:{tmp_path}/new.ducklake", lake.data)
        assert contents(stock, attach(stock, "new.ducklake"), with_history=False) == expected


@pytest.mark.parametrize("version", ducklake_clients.VERSIONS)
def test_a_rebuilt_lake_takes_filters_writes_and_maintenance(db, new_lake, tmp_path, version):
    lake = new_lake("duckdb")
    lake.run(*FILL, "DELETE FROM t WHERE id < 20", "DELETE FROM t WHERE id < 40")
    rebuild(db, f"ducklake:{tmp_path}/new.ducklake", lake.data)
    with copies.client(tmp_path, version) as stock:
        setup = attach(stock, "new.ducklake", "READ_ONLY false")
        queries = ["SELECT count(*) FROM t WHERE id < 120", "SELECT min(id) FROM t", "DELETE FROM t WHERE id < 60"]
        assert stock.ask(setup, queries) == [[[80]], [[40]], [[20]]]
        failed, after = copies.write_and_maintain(stock, setup)
    assert failed == [] and after[copies.scan('"main"."t"')][0][0] == 481


@pytest.mark.parametrize("name", ["plain", "merged"])
def test_the_files_of_a_real_rocklake_give_its_reference_rows(db, tmp_path, name):
    lake = support.unpack(name, tmp_path)
    shutil.rmtree(lake / "catalog")
    rebuild(db, f"ducklake:{tmp_path}/new.ducklake", lake / "data")
    tables = support.truth(name)["reference"]["tables"]
    counts = {table.split(".")[1]: own["rows"] for table, own in tables.items() if own["rows"]}
    answers = ducklake_clients.run("1.5.5", tmp_path / "new.ducklake", *(f"SELECT count(*) FROM {t}" for t in counts))
    assert answers == [[[rows]] for rows in counts.values()]


def test_the_real_server_serves_and_commits_to_a_rebuilt_catalog(db, tmp_path):
    lake = support.unpack("plain", tmp_path)
    shutil.rmtree(lake / "catalog")
    rebuild(db, lake / "catalog", lake / "data")
    with rocklake_server.serve(lake) as server, copies.client(lake, "1.5.3") as stock:
        setup = judge.attach_server(server)
        assert stock.ask(setup, ["INSERT INTO orders FROM orders WHERE id < 50"]) == [[[50]]]
        assert stock.ask(setup, ["SELECT count(*) FROM orders"]) == [[[1750]]]


def test_each_guess_and_each_unusable_file_is_listed(db, new_lake, tmp_path):
    lake = new_lake("duckdb")
    lake.run(*FILL)
    inputs = sorted(lake.data.rglob("*.parquet"))
    lake.run(
        MERGE, "CREATE TABLE u AS SELECT 'a' AS a FROM range(20)", "DROP TABLE u", "CREATE TABLE u AS FROM range(30)"
    )
    (lake.data / "main/t/torn.parquet").write_bytes(b"PAR1 and no more than that")
    result = rebuild(db, f"ducklake:{tmp_path}/new.ducklake", lake.data, confirm=False)
    assert all(path.name in json.dumps(result["t"]["uncertain"]) for path in inputs)
    assert result["t"]["lost"] == ["main/t/torn.parquet does not end in Parquet's magic bytes."]
    assert "another table" in result["u"]["uncertain"][1] and "u_2" in result
    assert not (tmp_path / "new.ducklake").exists()


def test_a_merge_with_an_input_gone_keeps_every_file_and_names_them(db, new_lake, tmp_path):
    lake = new_lake("duckdb")
    lake.run(*FILL, MERGE)
    gone, kept, *_ = sorted(lake.data.rglob("*.parquet"))
    gone.unlink()
    guess = rebuild(db, f"ducklake:{tmp_path}/new.ducklake", lake.data)["t"]["uncertain"][1]
    assert "may repeat rows of 2 files" in guess and kept.name in guess


def test_files_without_field_ids_go_by_name(db, tmp_path):
    (tmp_path / "data/t").mkdir(parents=True)
    duckdb.execute(f"COPY (SELECT 1 AS a, 'x' AS b) TO '{tmp_path}/data/t/1.parquet'")
    duckdb.execute(f"COPY (SELECT 'y' AS b, 2 AS a) TO '{tmp_path}/data/t/2.parquet'")
    rebuild(db, f"ducklake:{tmp_path}/new.ducklake", f"{tmp_path}/data/")
    for version in ducklake_clients.VERSIONS:
        answers = ducklake_clients.run(version, tmp_path / "new.ducklake", "FROM t WHERE a > 0 ORDER BY a")
        assert answers == [[[1, "x"], [2, "y"]]]


def test_a_data_root_without_usable_files_is_refused(db, tmp_path):
    call = "CALL rocklake_rebuild(?, data_root := ?, confirm := true)"
    assert "data_root is missing" in support.failure(db, call, tmp_path / "new", None)
    assert "there is no Parquet file" in support.failure(db, call, tmp_path / "new", tmp_path / "typo")
    (tmp_path / "empty.parquet").touch()
    assert "empty.parquet is too short" in support.failure(db, call, tmp_path / "new", tmp_path)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["empty.parquet"]
