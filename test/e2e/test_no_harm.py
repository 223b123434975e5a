"""Reads change nothing, disturb no writer, and go only where DuckDB's settings allow."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import s3
import support

pytest_plugins = ["s3"]

READS = [
    "rocklake_inspect()",
    "rocklake_scan('')",
    "rocklake_get('sys/epoch')",
    "rocklake_verify(files := 'footers')",
    "rocklake_verify_report()",
    "rocklake_diagnose()",
    "rocklake_report()",
    "rocklake_files()",
    "rocklake_table('ducklake_data_file')",
    "rocklake_diff(from_snapshot := 9)",
    "rocklake_audit()",
    "rocklake_doctor.read('customers')",
    "rocklake_repair()",
    "rocklake_sweep_orphans()",
]


@pytest.mark.parametrize("flags", [[], ["--wal-only"], ["--wal-only", "--key", support.KEY]], ids=str)
def test_not_one_byte_of_a_lake_changes(db, tmp_path, flags):
    lake = support.lake("demo", tmp_path, *flags)
    before = support.tree(lake)
    support.use(db, lake, key=support.KEY if "--key" in flags else None)
    for call in READS:
        support.rows(db, f"FROM {call}")
    assert support.tree(lake) == before


WITHOUT_WRITE_PERMISSION = """
import os, pathlib, sys, support
lake, connection = pathlib.Path(sys.argv[1]), support.connect()
if os.getuid() == 0:
    os.setuid(65534)
assert not os.access(lake / "catalog/wal", os.W_OK)
support.use(connection, lake)
print([connection.execute(f"SELECT count(*) FROM {call}").fetchone()[0] for call in sys.argv[2:]])
print(support.failure(connection, "FROM rocklake_repair(confirm := true)"))
os.chdir(lake)
print(support.failure(connection, "FROM rocklake_verify(catalog := 'unreadable')"))
"""


def test_a_read_only_directory_is_read_and_an_unreadable_file_is_not_damage(db):
    # Another user cannot enter pytest's own directories.
    with tempfile.TemporaryDirectory() as directory:
        lake = support.use(db, support.lake("demo", directory, "--wal-only"))
        counts = [db.execute(f"SELECT count(*) FROM {call}").fetchone()[0] for call in READS]
        support.lake("healthy", lake / "unreadable")
        for path in [lake, *lake.rglob("*")]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        next((lake / "unreadable/catalog/compacted").iterdir()).chmod(0)
        command = [sys.executable, "-c", WITHOUT_WRITE_PERMISSION, lake, *READS]
        read, written, unreadable = subprocess.check_output(command, cwd=Path(__file__).parent, text=True).splitlines()
    assert read == str(counts)
    for message in (written, unreadable):
        assert "rocklake: unreachable:" in message and "Permission denied" in message


def test_500_verifies_beside_a_live_writer_find_nothing_and_never_fence_it(db, tmp_path):
    command = [support.LAKE_BUILDER, "churn", tmp_path, "--seconds", "600"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        assert writer.stdout.readline() == "ready\n"
        support.use(db, tmp_path)
        first = {kind: set(os.listdir(tmp_path / "catalog" / kind)) for kind in ("manifest", "wal", "compacted")}
        snapshots = []
        for _ in range(500):
            report = support.row(db, "SELECT snapshot, errors, warnings FROM rocklake_verify_report()")
            assert report["errors"] + report["warnings"] == []
            snapshots.append(report["snapshot"])
        commits = int(writer.communicate()[0])
    assert writer.returncode == 0
    assert snapshots == sorted(snapshots) and len(set(snapshots)) > 50
    assert support.row(db, "SELECT latest_snapshot FROM rocklake_inspect()") == {"latest_snapshot": commits}
    for kind, names in first.items():
        assert names - set(os.listdir(tmp_path / "catalog" / kind)), f"nothing in {kind}/ was collected"


def limit_to(db, *directories):
    db.execute(f"SET allowed_directories = [{', '.join(map(support.literal, directories))}]")
    db.execute("SET enable_external_access = false")


def is_refused(db, sql, *parameters):
    message = support.failure(db, sql, *parameters)
    return "rocklake: refused:" in message and "allowed_directories" in message


def test_without_external_access_nothing_is_read_or_written(db, demo):
    db.execute("PREPARE earlier AS FROM rocklake_inspect()")
    before = support.tree(demo)
    limit_to(db)
    writes = ["rocklake_repair(confirm := true)", "rocklake_sweep_orphans(apply := true)"]
    browsing = [f"{name}('{demo}/catalog')" for name in ("slatedb_scan", "slatedb_objects", "slap_shards")]
    assert [call for call in READS + writes + browsing if not is_refused(db, f"FROM {call}")] == []
    assert is_refused(db, "EXECUTE earlier")
    assert support.tree(demo) == before


def test_an_allowed_directory_is_read_and_repaired(db, demo):
    limit_to(db, demo)
    for call in READS:
        support.rows(db, f"FROM {call}")
    assert {"status": "applied"} in support.rows(db, "SELECT status FROM rocklake_repair(confirm := true)")


def test_no_spelling_or_link_leads_out_of_an_allowed_directory(db, tmp_path):
    inside, outside = support.lake("healthy", tmp_path / "lake"), support.lake("healthy", tmp_path / "lake2")
    (inside / "link").symlink_to(outside)
    (inside / "linked_parts").mkdir()
    for part in (outside / "catalog").iterdir():
        (inside / "linked_parts" / part.name).symlink_to(part)
    (inside / "data/linked").symlink_to(outside / "data")
    limit_to(db, inside)
    assert is_refused(db, "FROM rocklake_files(catalog := ?, data_root := ?)", inside, inside / "data")
    for catalog in (outside, f"{inside}/../lake2", f"file://{outside}", inside / "link", inside / "linked_parts"):
        assert is_refused(db, "FROM rocklake_inspect(catalog := ?)", catalog)
    assert is_refused(db, "FROM rocklake_verify(catalog := ?, data_root := ?)", inside, outside / "data")
    assert is_refused(db, "FROM rocklake_diff(catalog := ?, other_catalog := ?)", inside, outside)


def test_a_sweep_moves_nothing_to_a_quarantine_that_is_not_allowed(db, healthy, tmp_path):
    (healthy / "data/stray.parquet").touch()
    os.utime(healthy / "data/stray.parquet", (0, 0))
    before = support.tree(tmp_path)
    limit_to(db, healthy)
    assert is_refused(db, "FROM rocklake_sweep_orphans(apply := true, quarantine := ?)", tmp_path / "quarantine")
    assert support.tree(tmp_path) == before


def test_a_url_outside_the_allowed_ones_gets_no_request(db, bucket, tmp_path):
    bucket.upload(support.lake("healthy", tmp_path))
    limit_to(db, bucket.url("lake/"))
    sql = f"SELECT latest_snapshot FROM rocklake_inspect(catalog := ?, storage_options := {s3.as_map(bucket.options)})"
    assert is_refused(db, sql, bucket.url("lake2/catalog"))
    assert bucket.proxy.requests == []
    assert support.row(db, sql, bucket.url("lake/catalog")) == {"latest_snapshot": 16}
