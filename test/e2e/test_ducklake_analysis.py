"""inspect, table, files, diff and the macros on plain DuckLake, judged by what stock DuckLake reads."""

import json

import plain_lakes
import pytest
import support
from support import failure, row, rows

# Each statement is one snapshot, so its position is its id.
HISTORY = [
    None,
    "CREATE SCHEMA sales",
    "CREATE TABLE sales.orders (id INTEGER, note VARCHAR, paid BOOLEAN, raw BLOB)",
    "INSERT INTO sales.orders SELECT range, 'n' || range, true, NULL FROM range(100)",
    r"INSERT INTO sales.orders VALUES (100, 'é\x', false, 'a\x5C\xFF'::BLOB), (101, NULL, true, NULL)",
    "DELETE FROM sales.orders WHERE id = 7",
    "DELETE FROM sales.orders WHERE id BETWEEN 20 AND 39",
    "DELETE FROM sales.orders WHERE id BETWEEN 40 AND 59",
    "CREATE TABLE events (id INTEGER, kind VARCHAR)",
    "ALTER TABLE events SET PARTITIONED BY (kind, id)",
    "CREATE VIEW paid AS FROM sales.orders WHERE paid",
    "CREATE MACRO twice(x) AS 2 * x",
    "COMMENT ON TABLE events IS 'what happened'",
    "BEGIN; ALTER TABLE events RENAME TO clicks; CALL lake.set_commit_message('ann', 'rename'); COMMIT",
]
LATEST = len(HISTORY) - 1


@pytest.fixture(scope="module", params=plain_lakes.BACKENDS)
def written(request, tmp_path_factory):
    server = request.getfixturevalue("postgres") if request.param == "postgres" else None
    lake = plain_lakes.Lake(request.param, tmp_path_factory.mktemp("lake"), server)
    lake.run(*HISTORY[1:])
    return lake


@pytest.fixture
def lake(db, written):
    """Shared between tests, which must not change it."""
    return written.use(db)


def changes(db, arguments=""):
    found = rows(db, f"FROM rocklake_diff({arguments})")
    return sorted((each["change"], each["entity"].removeprefix("ducklake_"), each["snapshot_id"]) for each in found)


def test_every_table_has_the_stored_rows(db, lake):
    listing = "SELECT table_name FROM duckdb_tables() WHERE regexp_full_match(table_name, 'ducklake_[a-z_]+')"
    with lake.editor() as editor:
        stored = {}
        for (table,) in editor.execute(listing).fetchall():
            columns = rows(db, f"DESCRIBE FROM rocklake_table('{table}')")
            typed = ", ".join(f'"{column["column_name"]}"::{column["column_type"]}' for column in columns)
            stored[table] = editor.execute(f"SELECT {typed} FROM {table} ORDER BY ALL").fetchall()
    assert len(stored) == 28
    assert {table: db.execute(f"FROM rocklake_table('{table}') ORDER BY ALL").fetchall() for table in stored} == stored


def test_a_table_is_narrowed_by_snapshot_and_table_id(db, lake):
    def names(arguments):
        return row(db, f"SELECT list(table_name ORDER BY 1) AS n FROM rocklake_table('table', {arguments})")["n"]

    assert sorted(names("at_snapshot := 8")) == ["events", "orders"]
    assert sorted(names("at_time := now()")) == ["clicks", "orders"]
    assert names("table_id := 2") == ["orders"]
    assert len(rows(db, "FROM rocklake_table('snapshot', at_snapshot := 3)")) == 4
    assert rows(db, "FROM rocklake_table('lease')") == []


def test_inlined_rows_and_deletes_are_the_same_on_every_backend(db, lake):
    inlined = rows(db, "SELECT row_id, begin_snapshot, literals FROM rocklake_table('inlined_insert') ORDER BY 1")
    assert [list(each.values()) for each in inlined] == [
        [100, 4, ["100", r"é\x", "false", r"a\x5C\xFF"]],
        [101, 4, ["101", None, "true", None]],
    ]
    assert row(db, "FROM rocklake_table('inlined_delete')") == {
        "table_id": 2,
        "data_file_id": 0,
        "row_id": 7,
        "begin_snapshot": 5,
    }
    assert rows(db, "FROM rocklake_table('inlined_delete', at_snapshot := 4)") == []
    assert rows(db, "FROM rocklake_table('inlined_insert', table_id := 3)") == []


def test_inspect(db, lake):
    found = row(db, "FROM rocklake_inspect()")
    assert (found["latest_snapshot"], found["catalog_version"]) == (LATEST, "1.0")
    assert [found[name] for name in ("format_version", "writer_epoch", "writer_fenced", "storage_details")] == [
        None
    ] * 4
    assert list(found["counts"].values()) == [1, 2, 2, 6, 1, 1, 1, 1, 0, 2]
    ((next_catalog_id, next_file_id, time),) = lake.edit(
        f"SELECT next_catalog_id, next_file_id, snapshot_time::TIMESTAMPTZ FROM ducklake_snapshot OFFSET {LATEST}"
    )
    assert list(found["counters"].values()) == [LATEST + 1, next_catalog_id, next_file_id]
    assert list(found["last_snapshot"].values()) == [LATEST, time, "ann", "rename", ["clicks"]]
    earlier = row(db, "FROM rocklake_inspect(at_snapshot := 3)")
    assert (earlier["counts"]["tables"], earlier["last_snapshot"]["tables_modified"]) == (1, ["orders"])


def test_each_commit_shows_in_the_diff(db, lake):
    assert {snapshot: changes(db, f"to_snapshot := {snapshot}") for snapshot in range(3, LATEST + 1)} == {
        3: [("added", "data_file", 3)],
        4: [("added", "inlined_insert", 4)] * 2,
        5: [("added", "inlined_delete", 5)],
        6: [("added", "delete_file", 6)],
        7: [("changed", "delete_file", 7)],
        8: [("added", "column", 8), ("added", "column", 8), ("added", "table", 8)],
        9: [("added", "partition_info", 9)],
        10: [("added", "view", 10)],
        11: [("added", "macro", 11)],
        12: [("added", "tag", 12)],
        13: [("changed", "table", 13)],
    }
    partitioning = json.loads(row(db, "FROM rocklake_diff(to_snapshot := 9)")["after"])
    assert [key["column_name"] for key in partitioning["partition_column"]] == ["kind", "id"]


def test_one_history_on_two_backends_differs_only_in_its_paths(db, lake, new_lake):
    other = new_lake("duckdb")
    other.run(*HISTORY[1:], "ALTER TABLE clicks ADD COLUMN at_time TIMESTAMP")
    found = rows(db, "FROM rocklake_diff(other_catalog := ?) WHERE entity NOT LIKE '%_file'", other.catalog)
    assert [(each["change"], each["name"]) for each in found] == [("changed", "data_path"), ("added", "at_time")]


def test_a_rocklake_catalog_and_its_plain_copy_differ_only_in_what_the_copy_leaves_out(db, package, healthy, tmp_path):
    package.to_ducklake(db, tmp_path / "copy.ducklake")
    compared = "FROM rocklake_diff(other_catalog := ?) WHERE entity NOT SIMILAR TO '.*(metadata|_info)'"
    assert rows(db, compared, tmp_path / "copy.ducklake") == []
    with plain_lakes.stock_connection("duckdb") as editor:
        editor.execute(f"ATTACH {support.literal(tmp_path / 'copy.ducklake')} AS copy; USE copy")
        editor.execute("UPDATE ducklake_column SET column_type = 'blob' WHERE column_id = 1 AND table_id = 5")
    difference = row(db, compared, tmp_path / "copy.ducklake")
    assert (difference["change"], json.loads(difference["after"])["column_type"]) == ("changed", "blob")


def test_expired_snapshots_leave_gaps(db, plain):
    inserts = [f"INSERT INTO t SELECT range FROM range({size})" for size in (20, 30, 40, 50)]
    plain.run("CREATE TABLE t (id INTEGER)", *inserts, "CALL ducklake_expire_snapshots('lake', versions => [0, 3, 4])")
    plain.use(db)
    assert "nearest that are retained are 2 and 5" in failure(db, "FROM rocklake_inspect(at_snapshot := 3)")
    assert "oldest that is retained is 1" in failure(db, "FROM rocklake_table('table', at_snapshot := 0)")
    assert "past the latest" in failure(db, "FROM rocklake_diff(to_snapshot := 6)")
    assert changes(db) == [("added", "data_file", snapshot) for snapshot in (3, 4, 5)]
    retention = row(db, "FROM rocklake_inspect()")["retention"]
    assert (retention["retain_from"], retention["time_travel_window"]) == (1, 2)
    growth = db.execute("SELECT snapshot_id, record_count FROM rocklake_doctor.growth()").fetchall()
    assert growth == [(1, 0), (2, 20), (5, 140)]


def test_the_macros_count_what_ducklake_reads(db, lake):
    sizes = {each["table_name"]: each["row_count"] for each in rows(db, "FROM rocklake_doctor.table_sizes()")}
    assert sizes == {"clicks": 0, "orders": lake.run("SELECT count(*) FROM sales.orders")[0][0]}
    snapshots = rows(db, "FROM rocklake_doctor.snapshots()")
    assert [(each["snapshot_id"], each["retained"]) for each in snapshots] == [(n, True) for n in range(LATEST + 1)]
    live_bytes = sum(
        size for (size,) in lake.run("SELECT file_size_bytes + delete_file_size_bytes FROM lake.table_info()") if size
    )
    assert row(db, "FROM rocklake_doctor.capacity()")["live_bytes"] == live_bytes


def test_file_keys_are_hidden_unless_asked_for(db, new_lake):
    lake = new_lake("duckdb", options="ENCRYPTED")
    lake.run("SET force_mbedtls_unsafe = true", "CREATE TABLE t AS FROM range(100)", "DELETE FROM t WHERE range < 50")
    lake.use(db)
    for table in ("ducklake_data_file", "ducklake_delete_file"):
        ((key,),) = lake.edit(f"SELECT encryption_key FROM {table}")
        assert row(db, "FROM rocklake_table(?)", table)["encryption_key"] == "<redacted>"
        assert row(db, "FROM rocklake_table(?, reveal_secrets := true)", table)["encryption_key"] == key
        assert key not in str(rows(db, "FROM rocklake_diff(from_snapshot := 0)"))


def test_older_formats_read_as_the_newest(db, new_lake):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t AS FROM range(100)", "INSERT INTO t FROM range(100)")
    lake.use(db).edit("""
        ALTER TABLE ducklake_file_column_stats RENAME TO ducklake_file_column_statistics;
        ALTER TABLE ducklake_file_column_statistics DROP extra_stats;
        DROP TABLE ducklake_macro;
        ALTER TABLE ducklake_data_file DROP partial_max;
        ALTER TABLE ducklake_data_file ADD partial_file_info VARCHAR;
        UPDATE ducklake_data_file SET partial_file_info = ['partial_max:7', '1:10|2:100'][data_file_id + 1]""")
    assert [each["max_value"] for each in rows(db, "FROM rocklake_table('file_column_stats')")] == ["99", "99"]
    assert [each["partial_max"] for each in rows(db, "FROM rocklake_table('data_file')")] == [7, 2]
    assert rows(db, "FROM rocklake_table('macro')") == []


def statuses(db, arguments=""):
    found = rows(db, f"FROM rocklake_files({arguments})")
    return sorted((each["kind"], each["table_name"], each["status"]) for each in found)


def test_files_are_those_that_ducklake_reads(db, lake):
    ((data_file, delete_file),) = lake.run(
        "SELECT data_file, delete_file FROM ducklake_list_files('lake', 'orders', schema => 'sales')"
    )
    found = db.execute("SELECT kind, path, record_count, status FROM rocklake_files()").fetchall()
    assert found[0] == ("data", data_file, 100, "ok")
    assert [(kind, path, status) for kind, path, _, status in found[1:]] == [("delete", delete_file, "ok")]
    assert statuses(db, "at_snapshot := 3") == [("data", "orders", "ok")]
    assert statuses(db, "table_id := 3") == []


def test_missing_and_stray_files_show(db, plain):
    plain.run("CREATE TABLE t AS FROM range(100)")
    (file,) = plain.use(db).data.rglob("*.parquet")
    file.rename(file.with_name("stray.parquet"))
    assert statuses(db) == [("data", "t", "missing"), ("data", "t", "orphan")]


def test_a_file_row_without_an_id_is_an_error_and_not_an_orphan(db, new_lake):
    lake = new_lake("sqlite")
    lake.run("CREATE TABLE t AS FROM range(100)")
    lake.use(db).edit("UPDATE ducklake_data_file SET data_file_id = NULL")
    message = failure(db, "FROM rocklake_files()")
    assert "damaged: ducklake_data_file (table_id 1, begin_snapshot 1, path" in message
    assert "its data_file_id is NULL" in message


def test_paths_from_the_working_directory_of_the_writer_are_found_from_another(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with plain_lakes.stock_connection("duckdb") as client:
        client.execute("""
            ATTACH 'ducklake:m.ducklake' AS lake (DATA_PATH 'data/');
            CREATE TABLE lake.t AS FROM range(100);
            COPY (FROM range(5)) TO 'added.parquet';
            CALL ducklake_add_data_files('lake', 't', 'added.parquet')""")
    monkeypatch.chdir(tmp_path / "data")
    assert statuses(db, "catalog := '../m.ducklake'") == [("data", "t", "ok")] * 2
