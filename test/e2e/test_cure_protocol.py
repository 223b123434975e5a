"""How a plain DuckLake is written: on each backend, beside writers, under a kill, and back again."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time

import cures
import plain_lakes
import pytest
import support
from support import failure, literal, row, rows

ROWS = "INSERT INTO t SELECT n, 'it''s ' || n FROM range({}, {}) AS numbers(n)"
START = [
    "CREATE TABLE t (id BIGINT, note VARCHAR)",
    ROWS.format(0, 50),
    ROWS.format(50, 100),
    "DELETE FROM t WHERE id < 20",
    ROWS.format(100, 102),
]
DAMAGE = """
    INSERT INTO ducklake_column FROM ducklake_column WHERE column_id = 2;
    INSERT INTO ducklake_inlined_data_1_1 FROM ducklake_inlined_data_1_1;
    UPDATE ducklake_table_column_stats SET max_value = '5' WHERE column_id = 1;
    UPDATE ducklake_data_file SET footer_size = footer_size + 8;
    UPDATE ducklake_snapshot SET next_file_id = 1
"""
ANSWERS = ["FROM t ORDER BY ALL", "SELECT min(id), max(id), count(*) FROM t", "FROM t WHERE id > 98 ORDER BY ALL"]


def answers(lake):
    return [lake.run(query) for query in ANSWERS]


def using(db, lake):
    lake.use(db)
    return db


def damaged(db, lake):
    lake.run(*START)
    right = answers(lake)
    lake.edit(DAMAGE)
    lake.use(db)
    return right


def test_a_plan_writes_nothing_and_its_id_applies_just_that_plan(db, plain):
    right = damaged(db, plain)
    before, files = cures.metadata(plain), support.tree(plain.directory)
    plan = rows(db, "FROM rocklake_repair(repairs := 'all')")
    rows(db, "EXPLAIN FROM rocklake_repair(repairs := 'all', confirm := true)")
    assert "no longer" in failure(db, "FROM rocklake_repair(repairs := 'all', confirm := true, plan_id := 'ab')")
    assert (cures.metadata(plain), support.tree(plain.directory)) == (before, files)
    assert {step["status"] for step in plan} == {"proposed"} and "RockLake" not in repr(plan)

    call = "FROM rocklake_repair(repairs := 'all', confirm := true, plan_id := ?)"
    steps = rows(db, call, plan[0]["plan_id"])
    assert [step["key"] for step in cures.applied(steps)] == [step["key"] for step in plan]
    assert steps[0]["errors_before"] > 0 == steps[0]["errors_after"]
    assert {step["status"] for step in rows(db, call, plan[0]["plan_id"])} == {"skipped"}
    assert answers(plain) == right and cures.errors(db) == []

    entry = row(db, "FROM rocklake_audit()")
    assert (entry["kind"], entry["repair_id"], entry["keys_changed"]) == ("repair", steps[0]["repair_id"], len(steps))
    assert [step["after"] for step in json.loads(entry["details"])] == [
        json.loads(step["after"] or "null") for step in steps
    ]
    cures.undo(db, steps)
    assert cures.metadata(plain) == before
    assert {step["status"] for step in cures.undo(db, steps)} == {"skipped"}
    assert [entry["kind"] for entry in rows(db, "FROM rocklake_audit()")] == ["repair", "undo"]


def run_in_backend(lake, sql):
    if lake.backend == "postgres":
        lake.server.psql(lake.database, sql)
    elif lake.backend == "sqlite":
        program = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())"
        subprocess.run([sys.executable, "-c", program, lake.file], input=sql, text=True, check=True)
    else:
        lake.edit(sql)


def test_the_sql_of_a_plan_mends_the_lake_in_the_backends_own_shell(db, plain):
    right = damaged(db, plain)
    run_in_backend(plain, "\n".join(step["sql"] for step in rows(db, "FROM rocklake_repair(repairs := 'all')")))
    assert answers(plain) == right and cures.errors(db) == []


def test_a_repaired_lake_takes_writes_expiry_and_clean_up_and_is_then_not_undone(db, plain):
    right = damaged(db, plain)
    steps = cures.repair_all(db)
    plain.run(ROWS.format(500, 550), "DELETE FROM t WHERE id >= 500")
    assert "has been committed since" in failure(db, "FROM rocklake_undo_repair(?)", steps[0]["repair_id"])
    plain.run("CHECKPOINT", "CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)")
    plain.run(
        "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
        "CALL ducklake_delete_orphaned_files('lake', cleanup_all => true)",
    )
    assert answers(plain) == right and cures.errors(db) == []
    assert len(rows(db, "FROM rocklake_audit()")) == 1


def test_an_undo_refuses_once_an_expiry_has_taken_what_it_needs(db, new_lake):
    lake = new_lake("duckdb")
    lake.run(*START, "DELETE FROM t")
    steps = rows(using(db, lake), "FROM rocklake_restore('t', at_snapshot := 3, confirm := true)")
    lake.run("CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)")
    assert "has expired" in failure(db, "FROM rocklake_undo_repair(?, confirm := true)", steps[0]["repair_id"])
    assert lake.run("SELECT count(*) FROM t") == [(100,)]


def test_a_lake_in_a_schema_of_its_own_is_repaired_there(db, new_lake):
    lake = new_lake("postgres", schema="Odd lake's")
    right = damaged(db, lake)
    cures.repair_all(db)
    assert answers(lake) == right


def test_a_transaction_that_began_before_a_repair_cannot_overwrite_it(db, new_lake):
    lake = new_lake("postgres")
    lake.run(*START)
    lake.edit("UPDATE ducklake_table_column_stats SET max_value = '5' WHERE column_id = 1")
    with lake.client() as client:
        client.execute(f"BEGIN; {ROWS.format(-50, 0)}")
        cures.repair_all(using(db, lake))
        with pytest.raises(Exception, match="altered it"):
            client.execute("COMMIT")
        assert client.execute("SELECT count(id) FROM t WHERE id > 98").fetchall() == [(3,)]


def test_a_repair_waits_for_a_commit_and_plans_again_on_top_of_it(db, new_lake):
    lake = new_lake("postgres")
    right = damaged(db, lake)
    with lake.editor() as writer:
        writer.execute("BEGIN; INSERT INTO ducklake_snapshot SELECT 6, now(), 1, 2, 1")
        writer.execute("INSERT INTO ducklake_snapshot_changes (snapshot_id) VALUES (6)")

        def commit_once_the_repair_waits():
            waiting = "FROM postgres_query('metadata', 'SELECT 1 FROM pg_locks WHERE NOT granted')"
            deadline = time.monotonic() + 60
            while not writer.execute(waiting).fetchall() and time.monotonic() < deadline:
                time.sleep(0.05)
            writer.execute("COMMIT")

        thread = threading.Thread(target=commit_once_the_repair_waits)
        thread.start()
        steps = cures.repair_all(db)
        thread.join()
    assert "ducklake_snapshot (snapshot_id 7)" in [step["key"] for step in cures.applied(steps)]
    assert answers(lake) == right


def test_a_sqlite_writer_that_stays_makes_a_repair_give_up(db, new_lake):
    lake = new_lake("sqlite")
    damaged(db, lake)
    program = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('BEGIN IMMEDIATE')"
    program += "; print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", program, lake.file], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        assert "Nothing was written" in failure(db, "FROM rocklake_repair(repairs := 'all', confirm := true)")
        writer.communicate(b"\n")
    assert rows(db, "FROM rocklake_audit()") == []


def test_a_statement_that_the_database_refuses_leaves_nothing_written(db, new_lake):
    lake = new_lake("postgres")
    damaged(db, lake)
    run_in_backend(lake, "ALTER TABLE ducklake_snapshot_changes ADD CHECK (author IS NULL)")
    before = cures.metadata(lake)
    assert "Nothing was written" in failure(db, "FROM rocklake_repair(repairs := 'all', confirm := true)")
    assert cures.metadata(lake) == before


@pytest.mark.parametrize("backend", ["duckdb", "sqlite"])
def test_a_kill_at_any_write_leaves_all_of_a_restore_or_nothing(db, new_lake, tmp_path, backend):
    lake = new_lake(backend)
    lake.run(*START)
    restored = answers(lake)
    lake.run("UPDATE t SET id = -id")
    as_it_was = answers(lake)
    shutil.copytree(lake.directory, tmp_path / "original")
    extensions = [support.EXTENSION, plain_lakes.extension_file("sqlite_scanner")]
    sql = "".join(f"LOAD {literal(extension)}; " for extension in extensions)
    sql += f"FROM rocklake_restore('t', catalog := {literal(lake.catalog)}, at_snapshot := 5, confirm := true)"
    program = f"import duckdb; duckdb.connect(config={support.CONFIG!r}).execute({sql!r}).fetchall()"
    outcomes = []
    # Each run is killed after one more change to the lake's directory than the run before it.
    while restored not in outcomes:
        shutil.rmtree(lake.directory)
        shutil.copytree(tmp_path / "original", lake.directory)
        with subprocess.Popen([sys.executable, "-c", program]) as shell:
            seen = {listing(lake.directory)}
            while shell.poll() is None and len(seen) < len(outcomes) + 2:
                seen.add(listing(lake.directory))
            shell.send_signal(signal.SIGKILL)
        outcomes.append(answers(lake))
        assert outcomes[-1] in (restored, as_it_was)
        assert len(rows(using(db, lake), "FROM rocklake_audit()")) == (outcomes[-1] == restored)
        assert cures.errors(db) == []
    assert len(outcomes) > 1


def listing(directory):
    sizes = []
    for path in directory.rglob("*"):
        try:
            sizes.append((path, path.stat().st_size))
        except FileNotFoundError:
            continue
    return frozenset(sizes)


def test_the_operator_retires_a_file_that_is_gone_and_registers_one_that_was_lost(db, new_lake):
    lake = new_lake("duckdb")
    lake.run(*START[:3])
    other = new_lake("duckdb", "other")
    other.run(START[0], ROWS.format(200, 230))
    gone = sorted(lake.data.rglob("*.parquet"))[0]
    gone.unlink()
    lost = shutil.copy(next(other.data.rglob("*.parquet")), gone.parent)
    assert [step["status"] for step in cures.repair_all(using(db, lake))] == ["manual"]
    assert "not one live data file" in failure(db, "FROM rocklake_repair(retire_files := 'nothing.parquet')")
    steps = rows(
        db, "FROM rocklake_repair(register_files := ?, retire_files := ?, confirm := true)", f"file://{lost}", gone.name
    )
    assert (steps[0]["errors_before"], steps[0]["errors_after"]) == (1, 0)
    assert lake.run("SELECT min(id), max(id), count(note) FROM t WHERE id > 0") == [(50, 229, 80)]
    assert lake.run("SELECT min(id), max(id) FROM t") == [(50, 229)]
    assert cures.errors(db) == []
    assert "names it already" in rows(db, "FROM rocklake_repair(register_files := ?)", lost)[0]["advice"]
