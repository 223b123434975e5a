"""`all` on the sample lakes in ../shared, with stock DuckLake as the judge."""

import os
import traceback

import cures
import duckdb
import plain_lakes
import pytest
from support import rows

# The whole of the sound lakes takes minutes, so the suite takes one in this many.
EVERY = int(os.environ.get("CURE_EVERY_NTH_LAKE", "12"))
# The part of `right` that the writes themselves outdate.
CHANGED_BY_WRITES = {
    # Its query counts metadata rows.
    "partition_dropped": "query",
    # The CHECKPOINT rewrites a file, and so narrows the bounds again.
    "rewrite_narrowed_bounds": "query",
}


def is_recoverable(directory, case):
    return case.get("recoverable", directory.name in ("add_file_partitioned", "file_then_inline")) and case.get(
        "leaves_trace", True
    )


def require_right(client, case):
    right = case.get("right", {})
    for table, count in right.get("row_counts", {}).items():
        assert client.execute(f"SELECT count(hash(t::VARCHAR)) FROM lake.{table} AS t").fetchall() == [(count,)], table
        assert client.execute(f"SELECT count(*) FROM lake.{table}").fetchall() == [(count,)], table
    if "query" in right:
        assert cures.answer(client, right["query"]) == right["rows"]


def take_writes(client, case):
    """Adds rows to each table and deletes them again, both in a file and inlined."""
    for table in case.get("right", {}).get("row_counts", {}):
        for copies in (1, 40):
            (last,) = client.execute("SELECT max(id) FROM ducklake_current_snapshot('lake')").fetchone()
            client.execute(
                f"INSERT INTO lake.{table} SELECT one.* FROM (FROM lake.{table} LIMIT 1) AS one, range({copies})"
            )
            client.execute(f"DELETE FROM lake.{table} WHERE snapshot_id > {last}")
    client.execute("CHECKPOINT lake")


@pytest.mark.parametrize("share", range(2))
def test_one_all_gives_each_recoverable_lake_its_right_answers_for_good(db, tmp_path, monkeypatch, share):
    failures = {}
    samples = [sample for sample in plain_lakes.unpack_samples("broken", tmp_path) if is_recoverable(*sample)]
    assert len(samples) > 25
    for directory, case in samples[share::2]:
        cures.use_sample(db, monkeypatch, directory)
        depth = "data" if case["needs"] == "data" else "footers"
        try:
            before = cures.sample_metadata()
            steps = cures.repair_all(db, depth)
            assert cures.applied(steps) == steps != [], [step["advice"] for step in steps]
            assert cures.errors(db) == []
            cures.undo(db, steps)
            assert cures.sample_metadata() == before
            cures.repair_all(db, depth)
            with cures.sample_client(copy=True) as client:
                require_right(client, case)
            with cures.sample_client() as client:
                take_writes(client, case)
            if directory.name in CHANGED_BY_WRITES:
                del case["right"][CHANGED_BY_WRITES[directory.name]]
            with cures.sample_client() as client:
                require_right(client, case)
        except (AssertionError, duckdb.Error) as failure:
            failures[directory.name] = f"{traceback.extract_tb(failure.__traceback__)[0].lineno}: {failure}"[:500]
    assert not failures, "\n".join(f"{name}: {failure}" for name, failure in failures.items())


def test_all_leaves_alone_what_storage_cannot_give_back(db, tmp_path, monkeypatch):
    for directory, case in plain_lakes.unpack_samples("broken", tmp_path):
        if case.get("recoverable") is False and case["leaves_trace"]:
            cures.use_sample(db, monkeypatch, directory)
            steps = cures.repair_all(db, "data")
            assert {step["status"] for step in steps} == {"manual"}, directory.name
            assert all(step["advice"] for step in steps)


def all_answers():
    """Each table's rows at each snapshot, or that it cannot be read."""
    answers = {}
    with cures.sample_client(copy=True) as client:
        tables = client.execute(
            "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = 'lake'"
        ).fetchall()
        snapshots = [row[0] for row in client.execute("SELECT snapshot_id FROM lake.snapshots()").fetchall()]
        for schema, table in tables:
            name = "lake." + ".".join('"' + part.replace('"', '""') + '"' for part in (schema, table))
            for snapshot in [None, *snapshots[:20]]:
                at = "" if snapshot is None else f"AT (VERSION => {snapshot})"
                try:
                    answers[name, snapshot] = client.execute(
                        f"SELECT count(*), sum(hash(t::VARCHAR)) FROM (FROM {name} {at}) AS t"
                    ).fetchall()
                except duckdb.Error:
                    answers[name, snapshot] = None
    return answers


def test_all_changes_no_answer_of_a_sound_lake(db, tmp_path, monkeypatch):
    for directory, _ in plain_lakes.unpack_samples("sound", tmp_path)[::EVERY]:
        cures.use_sample(db, monkeypatch, directory)
        # Naming the group has every table's statistics rebuilt, which all does only for those with a finding.
        for repairs in (["all"], ["statistics"]):
            plan = rows(db, "FROM rocklake_repair(repairs := ?) WHERE status = 'proposed'", repairs)
            if not plan:
                continue
            print(directory.name, repairs, [step["sql"] for step in plan[:2]])
            before, known = all_answers(), cures.errors(db)
            rows(db, "FROM rocklake_repair(repairs := ?, confirm := true)", repairs)
            after = all_answers()
            assert {key: after[key] for key in before} == before, directory.name
            assert set(cures.errors(db)) <= set(known), directory.name
