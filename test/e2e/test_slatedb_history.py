"""Earlier states, every version of a key, reading past damage, and slatedb_verify."""

from datetime import UTC, datetime

import pytest
import support
from slap_store import write_step
from support import failure, row, rows
from test_slatedb import written
from test_slatedb_releases import HISTORY, LATER, write

STEPS = [
    write_step({b"a": b"1", b"b": b"1"}),
    "flush",
    {"checkpoint": "first"},
    write_step({b"a": b"2", b"b": None}),
    "flush",
    "compact",
    write_step({b"c": b"3"}),
]


def scan(db, directory, arguments="prefix := ''"):
    return dict(db.execute(f"SELECT key_text, value_text FROM slatedb_scan('{directory}', {arguments})").fetchall())


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def test_a_checkpoint_is_read_by_name_id_or_manifest(db, tmp_path):
    directory = written(tmp_path, *STEPS)
    (first,) = (each for each in row(db, "FROM slatedb_info(?)", directory)["checkpoints"] if each["name"] == "first")
    for moment in ("checkpoint := 'first'", f"checkpoint := '{first['id']}'", f"manifest_id := {first['manifest_id']}"):
        assert scan(db, directory, moment) == {"a": "1", "b": "1"}
        assert row(db, f"FROM slatedb_get(?, key := 'b', {moment})", directory)["value"] == b"1"
        assert row(db, f"FROM slatedb_info(?, {moment})", directory)["manifest_id"] == first["manifest_id"]
    assert scan(db, directory) == {"a": "2", "c": "3"}
    assert "(first)" in failure(db, "FROM slatedb_scan(?, checkpoint := 'frist')", directory)
    assert "has no manifest 999" in failure(db, "FROM slatedb_scan(?, manifest_id := 999)", directory)
    assert "Give one" in failure(db, "FROM slatedb_scan(?, manifest_id := 1, checkpoint := 'first')", directory)


@pytest.mark.parametrize("release", LATER)
def test_each_release_keeps_a_checkpoint_and_every_version(db, tmp_path, release):
    before = write(release, tmp_path, [*HISTORY, "close"])
    write(release, tmp_path, ["open", ["checkpoint", "then"], ["put", "a", "newest"], ["delete", "c"]])
    assert scan(db, tmp_path, "checkpoint := 'then'") == before
    assert rows(db, "FROM slatedb_verify(?)", tmp_path) == []
    columns = "key_text, value_text, kind, abs(epoch(now() - created_at)) AS age"
    versions = rows(db, f"SELECT {columns} FROM slatedb_scan(?, all_versions := true)", tmp_path)
    assert [tuple(each.values())[:3] for each in versions] == [
        ("a", "newest", "value"),
        ("a", "new", "value"),
        ("a", "old", "value"),
        ("b", None, "tombstone"),
        ("b", "1", "value"),
        ("c", None, "tombstone"),
        ("c", "1", "value"),
    ]
    assert all(each["age"] < 3600 for each in versions)
    counts = "SELECT sum(rows)::INT AS rows, sum(tombstones)::INT AS gone FROM slatedb_objects(?) WHERE kind = 'sst'"
    assert row(db, counts, tmp_path) == {"rows": 5, "gone": 1}
    assert rows(db, "FROM slatedb_objects(?) WHERE diagnostic IS NOT NULL", tmp_path) == []


@pytest.mark.parametrize("last_steps", [[], ["flush"]])
def test_a_version_names_its_kind_its_object_and_its_expiry(db, tmp_path, last_steps):
    expiry = datetime(2100, 1, 2, tzinfo=UTC).timestamp() * 1000
    steps = {"expiring": [b"e".hex(), b"1".hex(), int(expiry)]}, {"merge": [b"m".hex(), b"+".hex()]}
    directory = written(tmp_path, *steps, *last_steps)
    query = "SELECT kind, value, epoch_ms(expires_at) AS expiry, object FROM slatedb_scan(?, all_versions := true)"
    found = rows(db, query, directory)
    assert [tuple(each.values())[:3] for each in found] == [("value", b"1", expiry), ("merge", b"+", None)]
    holders = rows(db, "SELECT path FROM slatedb_objects(?) WHERE in_use AND rows > 0", directory)
    assert {each["object"] for each in found} == {each["path"] for each in holders}


def test_objects_lists_the_compaction_and_its_output(db, tmp_path):
    directory = written(tmp_path, *STEPS)
    jobs = rows(db, "SELECT unnest(compactions, max_depth := 2) FROM slatedb_objects(?)", directory)
    output = row(db, "FROM slatedb_objects(?) WHERE level = 'sorted_run'", directory)
    assert any(job["outputs"] == [output["id"]] and len(job["sources"]) == 2 for job in jobs)


def test_past_damage_stale_rows_are_marked_and_the_fault_is_a_row(db, tmp_path):
    steps = write_step({b"a": b"old", b"z": b"1"}), "flush", write_step({b"a": b"new", b"b": b"2"}), "flush"
    directory = written(tmp_path, *steps)
    lost = row(db, "FROM slatedb_objects(?) WHERE kind = 'sst' AND last_key = 'b'", directory)["path"]
    (directory / lost).unlink()
    found = rows(db, "FROM slatedb_scan(?, ignore_damage := true)", directory)
    assert [(each["value"], each["diagnostic"]) for each in found] == [
        (b"old", "may_be_stale"),
        (b"1", None),
        (None, "sst_missing"),
    ]
    assert found[-1]["object"] == lost
    assert row(db, "FROM slatedb_get(?, key := 'z', ignore_damage := true)", directory)["diagnostic"] is None


def test_verify_finds_a_bad_block_and_says_which_states_need_it(db, tmp_path):
    directory = written(tmp_path, *STEPS)
    assert rows(db, "FROM slatedb_verify(?, fail_on := 'warning')", directory) == []
    current = row(db, "FROM slatedb_objects(?) WHERE level = 'sorted_run'", directory)
    held = row(db, "FROM slatedb_objects(?) WHERE kind = 'sst' AND rows = 2 AND tombstones = 0", directory)
    flip(directory / held["path"], 3)
    found = row(db, "FROM slatedb_verify(?, fail_on := 'P0')", directory)
    assert (found["check_id"], found["priority"], found["path"]) == ("sst_corrupt", "P1", held["path"])
    assert (found["affects_newest"], found["checkpoints"]) == (False, held["checkpoints"])
    flip(directory / current["path"], 3)
    assert [each["priority"] for each in rows(db, "FROM slatedb_verify(?)", directory)] == ["P0", "P1"]
    assert f"check_failed: {current['path']}" in failure(db, "FROM slatedb_verify(?, fail_on := 'P0')", directory)


def test_verify_reports_a_database_without_manifests(db, tmp_path):
    directory = written(tmp_path, *STEPS)
    for file in directory.glob("manifest/*"):
        file.unlink()
    assert row(db, "FROM slatedb_verify(?)", directory)["check_id"] == "manifest_unreadable"


def test_the_rocklake_readers_see_the_catalog_of_a_checkpoint(db, healthy):
    catalog, count = healthy / "catalog", "SELECT count(*) FROM rocklake_doctor.read('customers', {})"
    before = db.execute(count.format("NULL")).fetchall()
    # RockLake's own release has no checkpoints in Python. The next one writes the same manifests.
    write(LATER[0], catalog, [["checkpoint", "sound"]])
    keys = rows(db, "SELECT raw_key FROM rocklake_scan('data_file/')")
    support.edit(catalog, {each["raw_key"]: None for each in keys})
    assert db.execute(count.format("checkpoint := 'sound'")).fetchall() == before
    assert db.execute(count.format("NULL")).fetchall() != before
    assert row(db, "FROM rocklake_doctor.health(checkpoint := 'sound')")["status"] == "ok"
    assert row(db, "FROM rocklake_doctor.health()")["status"] == "critical"
    assert "checkpoint" in failure(db, "FROM rocklake_repair(checkpoint := 'sound')")
    rows(db, "FROM rocklake_copy(?, checkpoint := 'sound', confirm := true)", healthy / "restored")
    restored = f"catalog := '{healthy}/restored', data_root := '{healthy}/data'"
    assert db.execute(count.format(restored)).fetchall() == before
