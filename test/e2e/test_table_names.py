"""`tables :=` and the other spellings that every function accepts."""

import os
import shutil

import pytest
from support import ROOT, failure, row, rows, tree, use

TABLES = "SELECT list(DISTINCT table_id ORDER BY table_id) AS ids FROM rocklake_table('ducklake_table', tables := ?)"


@pytest.fixture
def named(db, new_lake):
    lake = new_lake("duckdb", options="DATA_INLINING_ROW_LIMIT 0")
    lake.run(
        "CREATE SCHEMA sales",
        "CREATE TABLE sales.Orders AS SELECT 1 AS id",  # 2
        "CREATE TABLE events AS SELECT 1 AS id",  # 3
        "CREATE TABLE sales.events AS SELECT 1 AS id",  # 4
        "CREATE TABLE gone AS SELECT 1 AS id",  # 5
        "DROP TABLE gone",
        'CREATE TABLE sales."a.b ""c""" AS SELECT 1 AS id',  # 6
        "CREATE TABLE first AS SELECT 1 AS id",  # 7
        "ALTER TABLE first RENAME TO second",
        "CREATE TABLE first AS SELECT 1 AS id",  # 8
        "CREATE OR REPLACE TABLE first AS SELECT 2 AS id",  # 9
    )
    return lake.use(db)


def test_a_table_is_found_however_its_name_is_typed(db, named):
    typed = {
        "sales.orders": [2],
        " SALES.ORDERS ": [2],
        "orders": [2],
        '"sales"."Orders"': [2],
        "main.events": [3],
        "gone": [5],
        'sales."a.b ""c"""': [6],
        'a.b "c"': [6],
        "second": [7],
        "first": [8, 9],
        "#9": [9],
    }
    assert {name: row(db, TABLES, name)["ids"] for name in typed} == typed
    assert row(db, TABLES, ["orders", "gone"])["ids"] == [2, 5]


@pytest.mark.parametrize("function", ["verify", "diagnose", "report", "files", "diff", "doctor.table_health"])
def test_an_unknown_or_ambiguous_name_lists_the_near_ones(db, named, function):
    call = f"FROM rocklake_{function}(tables := ?)"
    assert 'bad_argument: no table is or was called "ordres". Did you mean sales.Orders?' in failure(db, call, "ordres")
    assert 'bad_argument: "events" could be main.events or sales.events' in failure(db, call, "events")
    assert "tables is empty" in failure(db, f"FROM rocklake_{function}(tables := [])")


def test_tables_selects_what_table_ids_does(db, demo):
    by_id = rows(db, "FROM rocklake_verify(table_ids := [5])")
    assert {finding["table_name"] for finding in by_id} == {None, "orders"}
    assert rows(db, "FROM rocklake_verify(tables := ['ORDERS'])") == by_id
    assert rows(db, "FROM rocklake_verify(table_ids := 5)") == by_id
    assert rows(db, "FROM rocklake_files(tables := 'orders')") == rows(db, "FROM rocklake_files(table_id := 5)")


@pytest.mark.parametrize(
    "call", ["files({})", "diff(from_snapshot := 8, {})", "doctor.table_health({})", "doctor.table_sizes({})"]
)
def test_only_the_named_tables_are_listed(db, demo, call):
    listed = rows(db, f"FROM rocklake_{call}".format("tables := ['orders', 'events']"))
    assert {line["table_name"] for line in listed} == {"orders", "events"}


def test_a_diff_of_two_catalogs_finds_the_table_in_each(db, named, new_lake):
    other = new_lake("duckdb", name="other")
    other.run("CREATE TABLE only_here (id INT)", "CREATE TABLE events (id INT, more INT)")
    call = "FROM rocklake_diff(other_catalog := ?, tables := ['main.events', 'only_here']) WHERE entity LIKE '%column'"
    found = {(line["change"], line["table_name"], line["name"]) for line in rows(db, call, other.catalog)}
    assert found == {("added", "events", "more"), ("added", "only_here", "id")}


def test_one_value_serves_for_a_list(db, demo):
    listed = rows(db, "FROM rocklake_verify(checks := ['file_missing'])")
    assert len(listed) == 1
    assert rows(db, "FROM rocklake_verify(checks := 'file_missing')") == listed
    assert rows(db, "FROM rocklake_verify(checks := '[file_missing]')") == listed
    assert "must be a list of whole numbers" in failure(db, "FROM rocklake_verify(table_ids := 'orders')")
    assert "without NULLs" in failure(db, "FROM rocklake_verify(checks := ['files', NULL])")


def test_confirm_and_apply_mean_the_same(db, demo):
    before = tree(demo)
    assert "they differ" in failure(db, "CALL rocklake_repair(confirm := false, apply := true)")
    rows(db, "EXPLAIN FROM rocklake_repair(apply := true)")
    assert tree(demo) == before
    assert "applied" in {step["status"] for step in rows(db, "CALL rocklake_repair(apply := true)")}


def test_a_sweep_takes_confirm(db, healthy):
    stray = healthy / "data/ducklake-00000000-0000-7000-8000-000000000000.parquet"
    stray.write_bytes(b"x")
    os.utime(stray, (0, 0))
    rows(db, "CALL rocklake_sweep_orphans(confirm := true)")
    assert not stray.exists()


def test_a_repair_changes_only_the_named_tables(db, tmp_path):
    use(db, shutil.copytree(ROOT / "test/lakes/lost_writes", tmp_path / "lake"), serving=True)
    of_other = "SELECT check_id, message FROM rocklake_verify(tables := 'loaded') WHERE table_id IS NOT NULL"
    before = rows(db, of_other)
    assert "Did you mean main.unloaded" in failure(db, "FROM rocklake_repair(tables := 'unloded')")
    applied = rows(db, "CALL rocklake_repair(repairs := 'all', tables := 'Unloaded', confirm := true)")
    assert applied[0]["errors_after"] == 0
    assert row(db, "SELECT count(*) AS n FROM rocklake_doctor.read('unloaded')") == {"n": 25}
    assert rows(db, of_other) == before and "delete_lost" in str(before)
