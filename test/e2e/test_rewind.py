"""rocklake_restore and rocklake_revert on a plain DuckLake, with stock DuckLake as the judge."""

import random

import cures
import pytest
from support import failure, rows

ROWS = "INSERT INTO t SELECT n, 'r' || n % 3, n * 2 FROM range({}, {}) AS numbers(n)"
START = [
    "CREATE TABLE t (id INTEGER, region VARCHAR, amount INTEGER)",
    ROWS.format(0, 100),
    ROWS.format(100, 200),
    "DELETE FROM t WHERE id < 100 AND id % 5 = 0",
    "DELETE FROM t WHERE id IN (101, 102)",
    ROWS.format(200, 204),
]
ACCIDENTS = {
    "dropped": ["DROP TABLE t"],
    "replaced": ["CREATE OR REPLACE TABLE t AS SELECT 'other' AS other"],
    "overwritten": ["DELETE FROM t", ROWS.format(1000, 1050)],
    "updated": ["UPDATE t SET amount = -1 WHERE id % 2 = 0", "UPDATE t SET amount = -2 WHERE id IN (7, 201)"],
    "loaded": [ROWS.format(5000, 5100), ROWS.format(6000, 6003)],
    "altered": [
        "ALTER TABLE t DROP COLUMN region",
        "ALTER TABLE t ALTER amount TYPE BIGINT",
        "ALTER TABLE t RENAME id TO key",
        "ALTER TABLE t ADD COLUMN extra STRUCT(a INTEGER)",
        "INSERT INTO t SELECT n, 1e12, {a: n} FROM range(300, 350) AS numbers(n)",
        "INSERT INTO t VALUES (400, 1e13, NULL)",
    ],
    "renamed": ["ALTER TABLE t RENAME TO gone", "DELETE FROM gone WHERE id > 150"],
    "maintained": [
        ROWS.format(300, 350),
        ROWS.format(400, 403),
        "DELETE FROM t WHERE id IN (110, 202) OR id BETWEEN 20 AND 50",
        "CALL ducklake_flush_inlined_data('lake')",
        "CALL ducklake_merge_adjacent_files('lake')",
        "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.3)",
    ],
}
CLEAN_UP = [
    "CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)",
    "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
    "CALL ducklake_delete_orphaned_files('lake', cleanup_all => true)",
]


def latest(lake):
    return lake.run("SELECT max(snapshot_id) FROM lake.snapshots()")[0][0]


def state(lake, table="t", at=None):
    """The columns and the rows, and the answers that statistics take part in."""
    name = table if at is None else f"(FROM {table} AT (VERSION => {at}))"
    with lake.client() as client:
        columns = [column[:2] for column in client.execute(f"DESCRIBE FROM {name}").fetchall()]
        first, last = (f'"{columns[position][0]}"' for position in (0, -1))
        queries = [
            f"FROM {name} ORDER BY ALL",
            f"SELECT count(*) FROM {name}",
            f"FROM {name} WHERE {last} IS NULL ORDER BY ALL",
        ]
        queries += [f"SELECT min({first}), max({first}) FROM {name}", f"SELECT min({last}), max({last}) FROM {name}"]
        if columns[-1][1] == "INTEGER":
            queries += [f"FROM {name} WHERE {last} > 150 ORDER BY ALL"]
        return [columns, *(client.execute(query).fetchall() for query in queries)]


def restore(db, table, at=None, as_name=None):
    return rows(db, "FROM rocklake_restore(?, at_snapshot := ?, as_name := ?, confirm := true)", table, at, as_name)


def revert(db, snapshot):
    return rows(db, "FROM rocklake_revert(?, confirm := true)", snapshot)


def require_lasting(db, lake, wanted, table="t"):
    """The table takes writes, and keeps its rows through DuckLake's maintenance and clean-up."""
    assert state(lake, table) == wanted
    known = cures.errors(db)
    assert [error for error in known if "bounds" not in error] == []
    insert = f"INSERT INTO {table} (id) FROM range(9000, {{}})"
    lake.run(insert.format(9002), insert.format(9050), f"DELETE FROM {table} WHERE id >= 9000")
    assert state(lake, table) == wanted
    lake.run(*CLEAN_UP)
    assert state(lake, table) == wanted
    lake.run("CHECKPOINT", *CLEAN_UP)
    assert state(lake, table)[:4] == wanted[:4]


def started(db, lake):
    lake.run(*START)
    lake.use(db)
    return latest(lake), state(lake)


@pytest.mark.parametrize(
    ("backend", "accident"),
    [("duckdb", accident) for accident in ACCIDENTS]
    + [(backend, accident) for backend in ("sqlite", "postgres") for accident in ("altered", "updated")],
)
def test_a_restored_table_equals_its_old_snapshot(db, new_lake, backend, accident):
    lake = new_lake(backend)
    then, wanted = started(db, lake)
    lake.run(*ACCIDENTS[accident])
    damaged, damaged_at = cures.metadata(lake), latest(lake)

    plan = rows(db, "FROM rocklake_restore('T', at_snapshot := ?)", then)
    assert cures.metadata(lake) == damaged
    steps = rows(
        db, "FROM rocklake_restore('main.t', at_snapshot := ?, plan_id := ?, confirm := true)", then, plan[0]["plan_id"]
    )
    assert cures.applied(steps) == steps != []
    assert cures.applied(restore(db, "t", then)) == []
    cures.undo(db, steps)
    assert cures.metadata(lake) == damaged

    restore(db, "t", then)
    assert latest(lake) == damaged_at + 1
    assert state(lake, at=then)[:3] == wanted[:3]
    require_lasting(db, lake, wanted)


@pytest.mark.parametrize("accident", ["dropped", "maintained"])
def test_as_name_restores_beside_the_table(db, plain, accident):
    plain.run(
        *START,
        "ALTER TABLE t ADD COLUMN flag BOOLEAN DEFAULT 'true'",
        "ALTER TABLE t DROP COLUMN region",
        "COMMENT ON TABLE t IS 'kept'",
    )
    plain.run(
        "ALTER TABLE t ADD COLUMN note VARCHAR DEFAULT 'it''s a \\ sign'", "ALTER TABLE t SET PARTITIONED BY (flag)"
    )
    plain.run(
        "INSERT INTO t SELECT n, n, n % 2 = 0, 'x' FROM range(700, 740) AS numbers(n)",
        "INSERT INTO t VALUES (800, 1, false, NULL)",
    )
    then, wanted = latest(plain.use(db)), state(plain)
    if accident == "dropped":
        plain.run("DROP TABLE t")
    else:
        plain.run("DELETE FROM t WHERE id % 7 = 0", *ACCIDENTS[accident][3:5])
    restore(db, "t", then, as_name="t_old")
    assert plain.run("SELECT comment FROM duckdb_tables() WHERE table_name = 't_old'") == [("kept",)]
    assert plain.run("SELECT count(*) FROM duckdb_tables() WHERE table_name = 't'") == [(accident != "dropped",)]
    require_lasting(db, plain, wanted, "t_old")


def test_a_new_column_of_a_copy_does_not_show_a_dropped_one(db, new_lake):
    lake = new_lake("duckdb")
    lake.run(*START[:2], "ALTER TABLE t DROP COLUMN amount")
    restore(db, "t", latest(lake.use(db)), as_name="other")
    assert lake.run("ALTER TABLE other ADD COLUMN fresh INTEGER", "SELECT count(fresh), count(*) FROM other") == [
        (0, 100)
    ]


def test_an_encrypted_table_is_restored_and_its_keys_stay_hidden(db, new_lake):
    lake = new_lake("duckdb", options="ENCRYPTED")
    then, wanted = started(db, lake)
    lake.run(*ACCIDENTS["updated"])
    steps = restore(db, "t", then)
    shown = repr([steps, rows(db, "FROM rocklake_audit()")])
    assert [key for (key,) in lake.edit("SELECT encryption_key FROM ducklake_data_file") if key in shown] == []
    require_lasting(db, lake, wanted)


def test_a_dropped_table_needs_no_snapshot_and_brings_its_schema_back(db, new_lake):
    lake = new_lake("duckdb")
    lake.run("CREATE SCHEMA s", "CREATE TABLE s.t AS SELECT range::INTEGER AS id FROM range(50)")
    wanted = state(lake.use(db), "s.t")
    assert "at_snapshot" in failure(db, "FROM rocklake_restore('s.t')")
    lake.run("DROP SCHEMA s CASCADE")
    restore(db, "s.t")
    assert cures.applied(restore(db, "s.t")) == []
    require_lasting(db, lake, wanted, "s.t")


def test_a_restore_by_time_after_a_swap_leaves_the_renamed_table(db, new_lake):
    lake = new_lake("duckdb")
    _, wanted = started(db, lake)
    (time,) = lake.run("SELECT now()::VARCHAR")[0]
    lake.run("ALTER TABLE t RENAME TO t_old", "DELETE FROM t_old WHERE id > 9", "CREATE TABLE t (other INTEGER)")
    rows(db, "FROM rocklake_restore('t', at_time := ?::TIMESTAMPTZ, confirm := true)", time)
    assert lake.run("SELECT count(*) FROM t_old") == [(8,)]
    require_lasting(db, lake, wanted)


def test_a_restore_that_cannot_be_done_says_why_and_writes_nothing(db, new_lake):
    lake = new_lake("duckdb")
    then, _ = started(db, lake)
    lake.run("CREATE TABLE other (id INTEGER)", "DROP TABLE t")
    before = cures.metadata(lake)
    call = "FROM rocklake_restore(?, at_snapshot := ?, as_name := ?, confirm := true)"
    assert "Did you mean main.other" in failure(db, call, "otter", then, None)
    assert "did not exist at snapshot 0" in failure(db, call, "t", 0, None)
    assert "past the latest" in failure(db, call, "t", 99, None)
    assert "is taken" in failure(db, call, "t", then, "OTHER")
    assert "no schema" in failure(db, call, "t", then, "nowhere.t")
    gone = next(file for file in sorted(lake.data.rglob("*.parquet")) if "delete" not in file.name)
    gone.unlink()
    assert f"{gone.name} is gone" in failure(db, call, "t", then, None)
    assert cures.metadata(lake) == before


LATER = [ROWS.format(3000, 3040), "DELETE FROM t WHERE id BETWEEN 60 AND 79", ROWS.format(3100, 3102)]
COMMITS = {
    "a load": ROWS.format(500, 600),
    "an inlined load": ROWS.format(500, 503),
    "a delete": "DELETE FROM t WHERE id BETWEEN 10 AND 40",
    "a small delete": "DELETE FROM t WHERE id IN (11, 150, 201)",
    "a delete of a whole file": "DELETE FROM t WHERE id BETWEEN 100 AND 199",
    "an update": "UPDATE t SET amount = 0 WHERE id > 120",
    "a renamed column": "ALTER TABLE t RENAME region TO area",
    "a view": "CREATE VIEW v AS FROM t",
}


@pytest.mark.parametrize("is_maintained", [False, True])
@pytest.mark.parametrize("commit", COMMITS)
def test_a_revert_takes_back_one_commit_and_keeps_the_later_ones(db, new_lake, commit, is_maintained):
    lake, without = new_lake("duckdb"), new_lake("duckdb", "without")
    without.run(*START, *LATER)
    lake.run(*START, COMMITS[commit])
    mistake = latest(lake.use(db))
    lake.run(*LATER, *ACCIDENTS["maintained"][3:5] * is_maintained)
    revert(db, mistake)
    assert cures.applied(revert(db, mistake)) == []
    assert lake.run("SELECT count(*) FROM duckdb_views() WHERE database_name = 'lake'") == [(0,)]
    lake.run("CREATE TABLE later (id INTEGER)")
    assert "reverted it already" in failure(db, "FROM rocklake_revert(?)", mistake)
    require_lasting(db, lake, state(without))


@pytest.mark.parametrize(
    ("commit", "later"),
    [
        (ROWS.format(500, 600), "UPDATE t SET amount = 0 WHERE id = 550"),
        (ROWS.format(500, 502), "DELETE FROM t WHERE id = 501"),
        ("DELETE FROM t WHERE id < 50", "DROP TABLE t"),
        ("ALTER TABLE t ADD COLUMN more INTEGER", "INSERT INTO t VALUES (1, 'a', 2, 3)"),
        ("ALTER TABLE t DROP COLUMN amount", "ALTER TABLE t ADD COLUMN amount DATE"),
        ("DROP TABLE t", "CREATE TABLE t (other INTEGER)"),
        ("CREATE TABLE u (id INTEGER)", "INSERT INTO u VALUES (1)"),
        ("CREATE SCHEMA s", "CREATE TABLE s.u (id INTEGER)"),
    ],
)
def test_a_revert_names_the_commit_in_its_way(db, new_lake, commit, later):
    lake = new_lake("duckdb")
    lake.run(*START, commit, "CREATE TABLE bystander (id INTEGER)", later)
    last, before = latest(lake.use(db)), cures.metadata(lake)
    assert f"Snapshot {last} is in the way" in failure(db, "FROM rocklake_revert(?, confirm := true)", last - 2)
    assert cures.metadata(lake) == before


@pytest.mark.parametrize(
    "commit", ["DROP TABLE t", "CREATE OR REPLACE TABLE t AS SELECT 1 AS one", "ALTER TABLE t RENAME TO u"]
)
def test_a_revert_brings_a_table_back_and_can_itself_be_reverted(db, new_lake, commit):
    lake = new_lake("duckdb")
    then, wanted = started(db, lake)
    lake.run(commit)
    tables = lake.run("SHOW TABLES")
    revert(db, then + 1)
    assert state(lake) == wanted
    revert(db, then + 2)
    assert lake.run("SHOW TABLES") == tables
    revert(db, then + 3)
    require_lasting(db, lake, wanted)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_history_is_restored_to_any_of_its_snapshots(db, new_lake, seed):
    chance, lake = random.Random(seed), new_lake("duckdb")
    states = dict([started(db, lake)])
    for step in range(14):
        start, size = 300 + step * 100, chance.choice([2, 30])
        where = f"id % {chance.choice([3, 50, 97])} = {chance.randrange(3)}"
        choices = [f"INSERT INTO t (id, amount) SELECT n, n FROM range({start}, {start + size}) AS numbers(n)"] * 2
        choices += [f"DELETE FROM t WHERE {where}", f"UPDATE t SET amount = {step} WHERE {where}"]
        choices += [f"ALTER TABLE t ADD COLUMN c{step} INTEGER DEFAULT {step}", *ACCIDENTS["maintained"][3:5]]
        if chance.random() < 0.25:
            then = chance.choice(list(states))
            restore(db, "t", then)
            assert state(lake) == states[then]
        else:
            lake.run(chance.choice(choices))
        states[latest(lake)] = state(lake)
    for snapshot, wanted in states.items():
        assert state(lake, at=snapshot)[:3] == wanted[:3], snapshot
    then = chance.choice(list(states))
    restore(db, "t", then)
    require_lasting(db, lake, states[then])
