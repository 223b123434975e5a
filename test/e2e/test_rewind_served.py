"""Restores, reverts and remedies on a RockLake catalog. The real server must answer as stock DuckLake does."""

import shutil

import cures
import judge
import pytest
import support
from judge import FAILED
from support import failure, row, rows
from twins import create, insert

pytest_plugins = ["twins"]

STORED = "SELECT raw_key, raw_value FROM rocklake_scan('', reveal_secrets := true) WHERE key NOT LIKE 'system/audit/%'"
START = [create("t"), create("other"), insert(0, 100), insert(100, 150), insert(0, 5, "other")]
ACCIDENTS = {
    "dropped": ["DROP TABLE t"],
    "replaced": ["DROP TABLE t", "CREATE TABLE t (word VARCHAR)", "INSERT INTO t VALUES ('a')"],
    "loaded": [insert(5000, 5100), insert(6000, 6003)],
    "altered": ["ALTER TABLE t ADD COLUMN more INTEGER", "INSERT INTO t VALUES (900, 1, 2)"],
    "overwritten": ["UPDATE t SET v = -1 WHERE id < 50"],
}


def latest(db):
    return row(db, "SELECT max(snapshot_id) AS latest FROM rocklake_table('ducklake_snapshot')")["latest"]


def suffer(twin, *statements):
    """What stock DuckLake is spared."""
    assert FAILED not in twin.served(*statements)
    support.use(twin.db, twin.directory, serving=True)


def require_lasting(twin, *tables):
    assert twin.is_right(*tables)
    twin.run(*(insert(7000, 7020, table) for table in tables))
    cures.repair_all(twin.db)
    assert twin.is_right(*tables) and twin.status() == "ok"


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_the_server_reads_a_restored_table_as_it_was(twin, accident):
    twin.run(*START)
    then = latest(twin.db)
    suffer(twin, *ACCIDENTS[accident])
    cures.repair_all(twin.db)
    damaged = rows(twin.db, STORED)
    restore = "FROM rocklake_restore('t', at_snapshot := ?, confirm := true)"
    steps = rows(twin.db, restore, then)
    assert cures.applied(steps) == steps != []
    assert cures.applied(rows(twin.db, restore, then)) == []
    cures.undo(twin.db, steps)
    assert rows(twin.db, STORED) == damaged
    rows(twin.db, restore, then)
    require_lasting(twin, "t", "other")


def test_the_server_reads_a_table_that_was_restored_under_another_name(twin):
    twin.run(*START)
    then = latest(twin.db)
    twin.right("CREATE TABLE t_old AS FROM t")
    twin.run(insert(200, 300))
    cures.repair_all(twin.db)
    rows(twin.db, "FROM rocklake_restore('t', at_snapshot := ?, as_name := 't_old', confirm := true)", then)
    require_lasting(twin, "t", "t_old")


@pytest.mark.parametrize("commit", [insert(500, 600), "DROP TABLE other", "ALTER TABLE other ADD COLUMN more INTEGER"])
def test_the_server_reads_a_lake_without_a_reverted_commit(twin, commit):
    twin.run(*START)
    suffer(twin, commit)
    mistake = latest(twin.db)
    twin.run(insert(3000, 3040))
    cures.repair_all(twin.db)
    rows(twin.db, "FROM rocklake_revert(?, confirm := true)", mistake)
    require_lasting(twin, "t", "other")
    assert "reverted it already" in failure(twin.db, "FROM rocklake_revert(?)", mistake)


def test_the_server_reads_the_files_of_a_client_that_doubled_their_directories(twin):
    shutil.copytree(support.unpack("client155", twin.directory / "lake"), twin.directory, dirs_exist_ok=True)
    queries = [f"SELECT count(id), max(id) FROM {table}" for table in ("sales.customers", "sales.orders", "ops.events")]
    assert twin.served(*queries) == [FAILED] * 3
    support.use(twin.db, twin.directory, serving=True)
    steps = cures.repair_all(twin.db)
    assert steps[0]["errors_before"] > steps[0]["errors_after"] == 0
    assert twin.served(*queries) == [[[200, 199]], [[1700, 1699]], [[500, 499]]]


def test_a_restored_table_survives_the_clean_up_of_a_ducklake_copy(twin):
    twin.run(*START)
    suffer(twin, "DROP TABLE t")
    rows(twin.db, "FROM rocklake_restore('t', confirm := true)")
    target, files = f"ducklake:{twin.directory}/copy.ducklake", support.tree(twin.directory / "data")
    copied = row(twin.db, "FROM rocklake_copy(?, repairs := 'all', confirm := true) WHERE table_name = 't'", target)
    assert "ended_file_shared" in str(copied["uncertain"]) and support.tree(twin.directory / "data") == files
    rows(twin.db, "FROM rocklake_repair(catalog := ?, repairs := 'paths', confirm := true)", target)
    statements = [
        "CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)",
        "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
        "SELECT count(v), max(id) FROM t",
    ]
    answers = twin.reference.ask(judge.attach_plain("copy.ducklake", "READ_ONLY false"), statements)
    assert FAILED not in answers and answers[-1] == [[150, 149]]
