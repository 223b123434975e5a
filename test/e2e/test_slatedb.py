"""The slatedb_* functions on databases written by SlateDB 0.13 and 0.18."""

import pytest
import support
from slap_store import write_step
from support import failure, row, rows

ROWS = {b"a": b"1", b"a/1": b"", b"a/2": "né".encode(), b"a\xff": b"\xff\x00", b"b": b"0123456789", b"\xff\xff": b"z"}


def written(directory, *steps, flags=()):
    return support.lake("foreign", directory, *flags, stdin={"db": list(steps)}) / "db"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    steps = write_step({**ROWS, b"b": b"old", b"gone": b"x"}), "flush", write_step({b"b": ROWS[b"b"], b"gone": None})
    directory = written(tmp_path_factory.mktemp("slatedb"), *steps)
    before = support.tree(directory)
    yield directory
    assert support.tree(directory) == before


def keys(db, database, arguments):
    return [each["key"] for each in rows(db, f"FROM slatedb_scan(?, {arguments})", database)]


def test_a_scan_gives_the_newest_version_of_each_live_key(db, database):
    found = rows(db, "FROM slatedb_scan(?)", database)
    assert [(each["key"], each["value"]) for each in found] == list(ROWS.items())
    assert [each["seq"] for each in found] == [1, 1, 1, 1, 2, 1]
    assert [each["key_text"] for each in found] == ["a", "a/1", "a/2", None, "b", None]
    assert [each["value_text"] for each in found] == ["1", "", "né", None, "0123456789", "z"]


def test_a_prefix_and_a_key_range_narrow_a_scan_together(db, database):
    assert keys(db, database, "prefix := 'a/'") == [b"a/1", b"a/2"]
    assert keys(db, database, r"prefix := '\xFF'::BLOB") == [b"\xff\xff"]
    assert keys(db, database, "from_key := 'a/2', until_key := 'b'") == [b"a/2", b"a\xff"]
    assert keys(db, database, "prefix := 'a', from_key := 'a/2', until_key := 'z'") == [b"a/2", b"a\xff"]
    assert keys(db, database, "from_key := 'b', until_key := 'a'") == []


def test_limit_and_from_key_page_through_every_row(db, database):
    seen, cursor = [], b""
    while page := rows(db, "FROM slatedb_scan(?, from_key := ?) LIMIT 4", database, cursor):
        seen += [each["key"] for each in page]
        cursor = seen[-1] + b"\0"
    assert seen == list(ROWS)


def test_cut_keys_and_values_keep_their_true_size_and_whole_characters(db, database):
    found = row(db, "FROM slatedb_scan(?, prefix := 'a/2', max_key_bytes := 1, max_value_bytes := 2)", database)
    assert (found["key"], found["key_size"]) == (b"a", 3)
    assert (found["value"], found["value_text"], found["value_size"]) == (b"n\xc3", "n", 3)


@pytest.mark.parametrize(
    ("offset", "length", "value"),
    [(None, None, b"0123456789"), (2, 3, b"234"), (8, 2**63 - 1, b"89"), (99, 1, b""), (0, 0, b"")],
)
def test_a_get_returns_a_byte_range_of_the_value(db, database, offset, length, value):
    found = row(db, "FROM slatedb_get(?, key := 'b', value_offset := ?, value_length := ?)", database, offset, length)
    assert (found["value"], found["value_size"], found["seq"]) == (value, 10, 2)


def test_a_get_of_a_deleted_key_or_of_a_prefix_returns_no_row(db, database):
    for key in ("gone", "a/", ""):
        assert rows(db, "FROM slatedb_get(?, key := ?)", database, key) == []


def test_bad_arguments_name_their_cause(db, database, tmp_path):
    assert "bad_argument: key is missing" in failure(db, "FROM slatedb_get(?)", database)
    assert "bad_argument: max_value_bytes" in failure(db, "FROM slatedb_scan(?, max_value_bytes := -1)", database)
    assert "url, cannot be NULL" in failure(db, "FROM slatedb_info(NULL)")
    assert "rocklake: timeout" in failure(db, "FROM slatedb_scan(?, timeout_ms := 0)", database)
    for function in ("slatedb_scan", "slatedb_info", "slatedb_objects"):
        assert "rocklake: no_catalog" in failure(db, f"FROM {function}(?)", tmp_path)


@pytest.mark.parametrize("codec", ["snappy", "zlib", "lz4", "zstd"])
def test_each_codec_is_read_and_named(db, tmp_path, codec):
    directory = written(tmp_path, write_step(ROWS), "flush", write_step({b"c": b"c" * 9000}), flags=["--codec", codec])
    found = {each["key"]: each["value"] for each in rows(db, "FROM slatedb_scan(?)", directory)}
    assert found == {**ROWS, b"c": b"c" * 9000}
    assert row(db, "FROM slatedb_info(?)", directory)["compression"] == [codec]


@pytest.mark.parametrize("last_steps", [[], ["flush"]])
def test_a_row_that_needs_a_merge_operator_is_reported_and_has_no_value(db, tmp_path, last_steps):
    merges = [{"merge": [key.hex(), b"+".hex()]} for key in (b"merged", b"overwritten")]
    steps = write_step({b"merged": b"1"}), "flush", *merges, write_step({b"overwritten": b"2"}), *last_steps
    found = rows(db, "SELECT key, value, value_size, diagnostic FROM slatedb_scan(?)", written(tmp_path, *steps))
    assert [tuple(each.values()) for each in found] == [
        (b"merged", None, None, "needs_merge_operator"),
        (b"overwritten", b"2", 1, None),
    ]


def test_an_encrypted_database_of_slatedb_0_13_needs_its_key(db, tmp_path):
    directory = support.edit(tmp_path, ROWS, "--key", support.KEY)
    assert "rocklake: encrypted" in failure(db, "FROM slatedb_scan(?)", directory)
    assert keys(db, directory, f"encryption_key := '{support.KEY}'") == list(ROWS)
    info = row(db, "FROM slatedb_info(?, encryption_key := ?)", directory, support.KEY)
    assert (info["manifest_format"], info["encrypted"]) == (1, True)


def test_info_counts_the_wal_into_the_durable_sequence_number(db, database):
    info = row(db, "FROM slatedb_info(?)", f"file://{database}/")
    assert (info["url"], info["manifest_format"], info["writer_epoch"]) == (str(database), 2, 1)
    assert (info["durable_seq"], info["last_l0_seq"], info["l0_ssts"], info["sorted_runs"]) == (2, 1, 1, 0)
    assert info["sst_bytes"] == sum(file.stat().st_size for file in database.glob("compacted/*"))
    assert (info["checkpoints"], info["damage"]) == ([], [])


def test_objects_lists_every_file_with_its_keys_and_what_needs_it(db, tmp_path):
    first, second = write_step({b"a": b"1", b"c": b"1"}), write_step({b"b": b"2", b"d": b"2"})
    steps = first, "flush", {"checkpoint": "before"}, second, "flush", "compact", write_step({b"e": b"3"})
    directory = written(tmp_path, *steps)
    found = rows(db, "FROM slatedb_objects(?)", directory)
    files = [file for name in ("manifest", "wal", "compacted", "compactions") for file in (directory / name).iterdir()]
    assert {each["path"]: each["size"] for each in found} == {str(file): file.stat().st_size for file in files}
    checkpoints = row(db, "FROM slatedb_info(?)", directory)["checkpoints"]
    (named,) = (checkpoint for checkpoint in checkpoints if checkpoint["name"] == "before")
    ssts = [each for each in found if each["kind"] == "sst"]
    assert {(each["first_key"], each["last_key"], each["level"]) for each in ssts} == {
        (b"a", b"c", None),
        (b"b", b"d", None),
        (b"a", b"d", "sorted_run"),
    }
    held = [each for each in found if named["id"] in each["checkpoints"] and each["kind"] != "wal"]
    assert [(each["kind"], each["last_key"], each["in_use"]) for each in held] == [
        ("manifest", None, True),
        ("sst", b"c", True),
    ]
    assert held[0]["id"] == str(named["manifest_id"])
    wal = [
        (each["last_key"], each["rows"], each["last_seq"]) for each in found if each["rows"] and each["kind"] == "wal"
    ]
    assert wal == [(b"c", 2, 1), (b"d", 2, 2), (b"e", 1, 3)]
    for each in found:
        if not each["in_use"]:
            (directory / each["path"]).unlink()
    assert not all(each["in_use"] for each in found)
    assert keys(db, directory, "prefix := ''") == [b"a", b"b", b"c", b"d", b"e"]


def test_a_clone_names_its_parent_and_segments_are_listed(db, tmp_path):
    parent = written(tmp_path, write_step(ROWS), "flush", {"clone": "clone"}, flags=["--segments"])
    info = row(db, "FROM slatedb_info(?)", tmp_path / "clone")
    assert (info["cloned_from"], info["segments"]) == ([str(parent).lstrip("/")], [b"a", b"b", b"\xff"])
    assert keys(db, tmp_path / "clone", "prefix := ''") == list(ROWS)


@pytest.mark.parametrize(("lost", "kind"), [("compacted/*", "sst"), ("wal/*03.sst", "wal")])
def test_a_missing_file_fails_a_scan_and_is_shown_by_info_and_objects(db, tmp_path, lost, kind):
    directory = written(tmp_path, write_step(ROWS), "flush", write_step({b"x": b"1"}), write_step({b"y": b"2"}))
    (file,) = directory.glob(lost)
    file.unlink()
    assert f"rocklake: damaged: {file}" in failure(db, "FROM slatedb_scan(?)", directory)
    (damage,) = row(db, "FROM slatedb_info(?)", directory)["damage"]
    assert damage.startswith(str(file))
    found = row(db, "FROM slatedb_objects(?) WHERE diagnostic IS NOT NULL", directory)
    assert (found["kind"], found["path"], found["size"], found["in_use"]) == (kind, str(file), None, True)


def test_objects_shows_a_lost_sst_that_only_a_checkpoint_needs(db, tmp_path):
    steps = write_step({b"a": b"1"}), "flush", {"checkpoint": "kept"}, write_step({b"b": b"2"}), "flush", "compact"
    directory = written(tmp_path, *steps)
    held = row(db, "FROM slatedb_objects(?) WHERE kind = 'sst' AND last_key = 'a'", directory)
    (directory / held["path"]).unlink()
    lost = row(db, "FROM slatedb_objects(?) WHERE diagnostic IS NOT NULL", directory)
    assert (lost["path"], lost["checkpoints"]) == (held["path"], held["checkpoints"])
    assert (lost["size"], lost["in_use"]) == (None, True)
    assert lost["diagnostic"] == "is named by a checkpoint but does not exist"


def test_objects_shows_a_lost_wal_file_that_only_a_checkpoint_needs(db, tmp_path):
    steps = write_step({b"a": b"1"}), write_step({b"b": b"2"}), "restart", {"clone": "clone"}, "flush"
    directory = written(tmp_path, *steps)
    held = row(db, "FROM slatedb_objects(?) WHERE kind = 'wal' AND last_key = 'a'", directory)
    (directory / held["path"]).unlink()
    lost = row(db, "FROM slatedb_objects(?) WHERE diagnostic IS NOT NULL", directory)
    assert (lost["path"], lost["checkpoints"], lost["size"]) == (held["path"], held["checkpoints"], None)


def test_a_clone_of_a_database_whose_path_is_encoded_finds_its_parents_files(db, tmp_path):
    written(tmp_path / "é~", write_step(ROWS), "flush", {"clone": "clone"})
    for name in ("db", "clone"):
        assert keys(db, tmp_path / "é~" / name, "prefix := ''") == list(ROWS)
