"""Each kind of remedy, on a lake that stock DuckLake wrote and one edit damaged."""

import shutil

import cures
import plain_lakes
import pytest
from support import rows

ROWS = """INSERT INTO t SELECT n, ['north', 'south'][n % 2 + 1], {{x: n, y: [n]}}, n / 4
    FROM range({}, {}) AS numbers(n)"""
HISTORY = [
    "CREATE TABLE t (id BIGINT, region VARCHAR, place STRUCT(x INTEGER, y INTEGER[]), amount DECIMAL(9, 2))",
    ROWS.format(0, 60),
    "ALTER TABLE t SET PARTITIONED BY (region)",
    ROWS.format(100, 160),
    "DELETE FROM t WHERE id < 15",
    "DELETE FROM t WHERE id IN (101, 130)",
    "CREATE TABLE dropped AS FROM range(30)",
    "COMMENT ON TABLE dropped IS 'old'",
    "DROP TABLE dropped",
    "CREATE TABLE other AS FROM range(40)",
]
LATEST = len(HISTORY)
OTHER = "(SELECT table_id FROM ducklake_table WHERE table_name = 'other')"
QUERIES = [
    "FROM t ORDER BY id",
    "SELECT count(*), count(DISTINCT rowid) FROM t",
    "SELECT min(id), max(id) FROM t",
    "FROM t WHERE id = 150 AND region = 'north'",
    "FROM t AT (VERSION => 5) ORDER BY id",
    "FROM other ORDER BY ALL",
    "SHOW TABLES",
]
FAULTS = {
    "a repeated delete": ("merge_deletes", "INSERT INTO ducklake_inlined_delete_1 VALUES (0, 3, 6)"),
    "a repeated inlined delete": (
        "drop_repeats",
        "INSERT INTO ducklake_inlined_delete_1 FROM ducklake_inlined_delete_1",
    ),
    "a repeated delete file": (
        "merge_deletes",
        "INSERT INTO ducklake_delete_file SELECT * REPLACE (99 AS delete_file_id) FROM ducklake_delete_file",
    ),
    "a delete file of another file": ("redirect_deletes", "UPDATE ducklake_delete_file SET data_file_id = 1"),
    "a repeated partitioning": ("order_versions", "INSERT INTO ducklake_partition_info FROM ducklake_partition_info"),
    "a wrong partition value": ("repartition", "UPDATE ducklake_file_partition_value SET partition_value = 'west'"),
    "reused row ids": ("renumber_rows", "UPDATE ducklake_data_file SET row_id_start = 0 WHERE data_file_id = 1"),
    "a lost column": ("add_columns", "DELETE FROM ducklake_column WHERE column_name = 'amount'"),
    "a lost nested column": (
        "add_columns",
        "DELETE FROM ducklake_column WHERE table_id = 1 AND column_id BETWEEN 3 AND 6",
    ),
    "all columns lost": ("add_columns", f"DELETE FROM ducklake_column WHERE table_id = {OTHER}"),
    "a lost table row": ("recreate_table", "DELETE FROM ducklake_table WHERE table_name = 'other'"),
    "a lost file row": ("restore_file_row", "DELETE FROM ducklake_data_file WHERE data_file_id = 2"),
    "children of a dropped table": (
        "end_with_parent",
        "; ".join(f"UPDATE ducklake_{kind} SET end_snapshot = NULL" for kind in ("column", "data_file", "tag")),
    ),
    "a table ended by mistake": ("reopen", f"UPDATE ducklake_table SET end_snapshot = {LATEST} WHERE table_id = 1"),
    "a file ended by mistake": (
        "reopen",
        f"UPDATE ducklake_data_file SET end_snapshot = {LATEST} WHERE data_file_id = 1",
    ),
    "a parent column ended by mistake": (
        "reopen",
        f"UPDATE ducklake_column SET end_snapshot = {LATEST} WHERE column_name = 'place'",
    ),
    "a wrong size": ("describe_file", "UPDATE ducklake_data_file SET file_size_bytes = file_size_bytes + 1"),
    "a wrong count": ("describe_file", "UPDATE ducklake_delete_file SET delete_count = 14"),
    "a wrong directory": (
        "correct_path",
        "UPDATE ducklake_data_file SET path = 'elsewhere/' || path WHERE data_file_id = 0",
    ),
    "a missing begin": ("correct_values", "UPDATE ducklake_data_file SET begin_snapshot = NULL"),
    "a missing table id": ("correct_values", "UPDATE ducklake_data_file SET table_id = NULL WHERE data_file_id = 0"),
    "missing totals": ("correct_values", "UPDATE ducklake_table_stats SET next_row_id = NULL"),
    "a lost commit": ("restore_file_row", f"DELETE FROM ducklake_data_file WHERE table_id = {OTHER}"),
    "a lost schema row": ("correct_schema", "DELETE FROM ducklake_schema"),
    "a schema's name": ("correct_schema", "UPDATE ducklake_schema SET schema_name = 'mian'"),
    "a schema's id": ("correct_schema", "UPDATE ducklake_schema SET schema_id = 7"),
    "a table's id": ("correct_table", "UPDATE ducklake_table SET table_id = 17 WHERE table_id = 1"),
    "a table's schema": ("correct_table", "UPDATE ducklake_table SET schema_id = 7 WHERE table_id = 1"),
    "a table's begin": ("correct_table", "UPDATE ducklake_table SET begin_snapshot = 99 WHERE table_id = 1"),
    "a table's end": ("correct_table", "UPDATE ducklake_table SET end_snapshot = 1 WHERE table_id = 1"),
    "a table's path": ("correct_directory", "UPDATE ducklake_table SET path = 'x/' WHERE table_id = 1"),
    "a schema's path": ("correct_directory", "UPDATE ducklake_schema SET path_is_relative = false"),
    "a file's name": ("correct_file_name", "UPDATE ducklake_delete_file SET path = path[:-2]"),
    "a file's begin": ("correct_file", "UPDATE ducklake_data_file SET begin_snapshot = 99 WHERE data_file_id = 1"),
    "a file's table": ("correct_file", "UPDATE ducklake_data_file SET table_id = 99 WHERE data_file_id = 1"),
    "a delete file's end": ("correct_file", "UPDATE ducklake_delete_file SET end_snapshot = 1"),
    "a delete file's format": ("correct_file", "UPDATE ducklake_delete_file SET format = 'parqet'"),
    "a file's mapping": ("correct_mapping", "UPDATE ducklake_data_file SET mapping_id = 5 WHERE data_file_id = 1"),
    "a column's name": ("correct_column", "UPDATE ducklake_column SET column_name = 'id' WHERE column_name = 'amount'"),
    "a column's type": ("correct_column", "UPDATE ducklake_column SET column_type = 'int' WHERE column_name = 'id'"),
    "a column's parent": ("correct_column", "UPDATE ducklake_column SET parent_column = 1 WHERE column_name = 'x'"),
    "a column's table": ("correct_column", "UPDATE ducklake_column SET table_id = NULL WHERE column_name = 'amount'"),
    "an inlined table's name": ("correct_inlined_table", "UPDATE ducklake_inlined_data_tables SET table_name = NULL"),
    "a schema version": ("correct_schema_version", "UPDATE ducklake_schema_versions SET begin_snapshot = NULL"),
    "a setting": ("correct_setting", "UPDATE ducklake_metadata SET value = 'no' WHERE key = 'encrypted'"),
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The directory of a sound lake, a copy of it, and its answers."""
    lake = plain_lakes.Lake("duckdb", tmp_path_factory.mktemp("sound") / "lake")
    lake.run(*HISTORY)
    return lake, shutil.copytree(lake.directory, lake.directory.parent / "original"), answers(lake)


def answers(lake):
    with lake.client() as client:
        return [client.execute(query).fetchall() for query in QUERIES]


@pytest.mark.parametrize("fault", FAULTS)
def test_all_gives_the_answers_of_before_the_edit(db, sound, fault):
    lake, original, right = sound
    shutil.rmtree(lake.directory)
    shutil.copytree(original, lake.directory)
    action, edit = FAULTS[fault]
    lake.edit(edit)
    lake.use(db)
    steps = cures.repair_all(db)
    assert action in [step["action"] for step in cures.applied(steps)], steps
    assert cures.errors(db) == []
    assert answers(lake) == right
    lake.run(ROWS.format(500, 560), "DELETE FROM t WHERE id >= 500", "CHECKPOINT")
    assert answers(lake) == right


def test_ids_that_sqlite_keeps_as_text_are_read_as_what_they_spell(db, new_lake):
    lake = new_lake("sqlite")
    lake.run(*HISTORY)
    right = answers(lake)
    lake.edit(
        """FROM sqlite_query('metadata', 'UPDATE ducklake_data_file SET table_id = ''"'' || table_id || ''"'',
            path_is_relative = ''true'' RETURNING 1')"""
    )
    lake.use(db)
    assert cures.errors(db) != []
    cures.repair_all(db)
    assert answers(lake) == right


def test_a_wrong_data_root_changes_no_path(db, new_lake):
    lake = new_lake("duckdb")
    lake.run(*HISTORY)
    call = "FROM rocklake_repair(catalog := ?, data_root := ?, repairs := 'all', confirm := true)"
    assert [step["status"] for step in rows(db, call, lake.catalog, lake.directory)] == ["manual"]


def test_two_files_that_may_hold_the_same_rows_are_left_to_the_operator(db, new_lake):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t AS FROM range(50)")
    (file,) = lake.data.rglob("*.parquet")
    shutil.copy(file, file.with_name("twin.parquet"))
    lake.edit(
        """INSERT INTO ducklake_data_file
            SELECT * REPLACE (1 AS data_file_id, 'twin.parquet' AS path) FROM ducklake_data_file"""
    )
    lake.edit("UPDATE ducklake_snapshot SET next_file_id = 2")
    lake.use(db)
    steps = cures.repair_all(db)
    assert [step["status"] for step in steps if step["check_id"] == "row_ids_overlap"] == ["manual"]
    assert lake.edit("SELECT row_id_start FROM ducklake_data_file") == [(0,), (0,)]


def test_naming_statistics_also_mends_a_bound_that_is_too_wide(db, new_lake):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t AS SELECT range AS id FROM range(50)")
    lake.edit("UPDATE ducklake_table_column_stats SET max_value = '99'")
    assert lake.use(db).run("SELECT max(id) FROM t") == [(99,)]
    rows(db, "FROM rocklake_repair(repairs := 'statistics', confirm := true)")
    assert lake.run("SELECT max(id) FROM t") == [(49,)]


def test_a_file_that_was_added_again_gets_a_copy_before_the_clean_up_takes_it(db, new_lake):
    lake = new_lake("duckdb")
    lake.run("CREATE TABLE t AS FROM range(50)", "DELETE FROM t")
    (file,) = lake.data.rglob("*.parquet")
    lake.run(f"CALL ducklake_add_data_files('lake', 't', '{file}')")
    lake.use(db)
    found = rows(db, "SELECT priority || ' ' || check_id AS brief FROM rocklake_verify()")
    assert found == [{"brief": "P2 ended_file_shared"}]
    assert "copy_file" in [step["action"] for step in cures.applied(cures.repair_all(db))]
    assert rows(db, "FROM rocklake_verify(files := 'data')") == []
    lake.run(
        "CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)",
        "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
    )
    assert lake.run("SELECT sum(range) FROM t") == [(1225,)]
