"""KV rows, and the files that are kept in them."""

import hashlib
import json

import pytest
import support
from slap_store import Atom, Store, kv_key, record, write_step
from support import failure, row, rows

RECORDS, INTENTS, OBJECTS = (f"files-ns:ZGVmYXVsdA:{family}" for family in ("record:u:v", "intent:7", "object:7"))
OBJECT_KEY = "objects/ns/ZGVmYXVsdA/7/id"


def file(body, size, version=1, **fields):
    return record("file", version, body=body, size=size, sha256=hashlib.sha256(b"x").digest(), **fields)


def column(db, name, call, *parameters):
    return [each[name] for each in rows(db, f"SELECT {name} FROM {call}", *parameters)]


def test_keys_from_slaps_tests_split_or_are_malformed(db, tmp_path):
    store = Store(tmp_path, kv=1)
    malformed = [bytes.fromhex(text) for text in ("00", "000001", "000101", "00030102")]
    for stored_key in [*malformed, bytes.fromhex("000200ffff"), b"\0\0"]:
        store.put(stored_key, b"v", cluster="kv")
    found = rows(db, "FROM slap_kv(?)", store.write())
    assert [(each["partition"], each["key"]) for each in found if not each["diagnostic"]] == [(b"\0\xff", b"\xff")]
    bad = [(each["raw_key"], each["raw_value"], each["diagnostic"]) for each in found if each["diagnostic"]]
    assert bad == [(stored_key, b"v", "malformed_key") for stored_key in malformed]


def test_a_rows_version_is_its_sequence_number_and_a_merge_operand_is_no_value(db, tmp_path):
    a, b, c = (kv_key("p", name) for name in "abc")
    steps = [write_step({a: b"1", b: b"1"}), "flush", write_step({b: b"2"}), {"merge": [c.hex(), "33"]}]
    support.lake("foreign", tmp_path, "--codec", "zstd", stdin={"kv/shard-000": steps})
    found = rows(db, "SELECT value, version, diagnostic FROM slap_kv(?)", tmp_path)
    expected = [(b"1", 1, None), (b"2", 2, None), (None, 3, "needs_merge_operator")]
    assert [tuple(each.values()) for each in found] == expected


def test_rows_of_all_shards_page_in_one_key_order(db, tmp_path):
    store = Store(tmp_path, kv=8)
    for partition, shard in (("a", 3), ("yjs/doc-1", 1), ("streams/users/42", 5)):
        for name in ("k1", "k2", "x"):
            store.kv(partition, name, f"{partition} {name}", shard)
    store.write()
    seen, cursor = [], None
    while page := rows(db, "FROM slap_kv(?, from_key := ?) LIMIT 2", tmp_path, cursor):
        seen += [each["shard"] for each in page]
        cursor = page[-1]["raw_key"] + b"\0"
    assert seen == [3, 3, 3, 1, 1, 1, 5, 5, 5]
    assert column(db, "key", "slap_kv(?, partition := 'a', key_prefix := 'k', from_key := 'k2')", tmp_path) == [b"k2"]
    assert column(db, "value", "slap_kv(?, key_prefix := 'x', max_value_bytes := 1)", tmp_path) == [b"a", b"y", b"s"]
    assert "from_key is not a stored key" in failure(db, "FROM slap_kv(?, from_key := 'k2')", tmp_path)
    assert "bad_argument" in failure(db, "FROM slap_kv(?, partition := '')", tmp_path)


@pytest.fixture
def files(tmp_path):
    store = Store(tmp_path / "store", kv=1)
    store.kv(RECORDS, "big", file((Atom("object"), OBJECT_KEY), 10))
    store.kv(RECORDS, "lost", file((Atom("object"), "objects/ns/ZGVmYXVsdA/7/lost"), 3))
    store.kv(RECORDS, b"small\xff", file((Atom("inline"), "hi"), 2, metadata={b"$a": b"\xff", b"\xfe": "x"}))
    store.kv(INTENTS, b"\x01" * 16, record("intent", ref=("u:v", "big"), keys=[], due_ms=5, taken=Atom("sweeper")))
    store.kv(OBJECTS, "id", "")
    body = store.directory / "files" / OBJECT_KEY
    body.parent.mkdir(parents=True)
    body.write_bytes(b"0123456789")
    return store


def test_files_come_with_inline_and_stored_bodies(db, files):
    found = rows(db, "FROM slap_files(?, namespace := 'default', partition := 'u:v')", files.write())
    assert [(each["id"], each["storage"], each["size_on_storage"], each["body"]) for each in found] == [
        ("big", "object", 10, b"0123456789"),
        ("lost", "object", None, None),
        ("small\\xFF", "inline", 2, b"hi"),
    ]
    assert json.loads(found[2]["metadata"]) == {"$$a": {"$bytes": "ff"}, "$bytes:fe": "x"}
    assert column(db, "id", "slap_files(?, partition := 'u:v', key_prefix := 'l')", files.directory) == ["lost"]
    assert rows(db, "FROM slap_files(?, partition := ?)", files.directory, RECORDS) == found
    assert column(db, "id", "slap_files(?, namespace := 'other')", files.directory) == []
    intent = row(db, "FROM slap_file_intents(?, bucket := 7)", files.directory)
    assert (intent["id"], intent["file_id"], intent["keys"], intent["taken"]) == ("01" * 16, "big", [], "sweeper")
    registered = row(db, "FROM slap_file_objects(?)", files.directory)
    assert (registered["object_key"], registered["size_on_storage"]) == (OBJECT_KEY, 10)


def test_bodies_may_lie_in_another_store(db, files, tmp_path):
    elsewhere = (files.write() / "files").rename(tmp_path / "bodies")
    query = "FROM slap_object(?, object := ?, objects_url := ?, value_offset := 8, value_length := 5)"
    assert row(db, query, files.directory, OBJECT_KEY, None)["diagnostic"] == "object_missing"
    found = row(db, query, files.directory, OBJECT_KEY, elsewhere)
    assert (found["value"], found["value_size"]) == (b"89", 10)
    assert column(db, "body", "slap_files(?, objects_url := ?)", files.directory, elsewhere)[0] == b"0123456789"
    assert "bad_argument" in failure(db, query, files.directory, "../store/kv/_cluster/layout", elsewhere)


def test_a_body_past_the_limit_is_refused_whole_but_read_in_ranges(db, files):
    with (files.write() / "files" / OBJECT_KEY).open("r+b") as body:
        body.truncate(300 << 20)
    assert "over 256 MiB" in failure(db, "FROM slap_files(?)", files.directory)
    assert column(db, "body", "slap_files(?, max_value_bytes := 3)", files.directory) == [b"012", None, b"hi"]


def test_malformed_files_rows_are_listed_with_their_diagnostic(db, files):
    expected = {
        "cut": (file((Atom("inline"), "hi"), 2)[:-3], "malformed_etf"),
        "escape": (file((Atom("object"), "../kv/_cluster/layout"), 2), "malformed_files_record"),
        "newer": (file((Atom("inline"), "hi"), 2, version=2), "unsupported_version"),
        "other": (record("intent"), "malformed_files_record"),
    }
    for name, (value, _) in expected.items():
        files.kv(RECORDS, name, value)
    files.kv("files-ns:!:record:p", "nowhere", b"?")
    expected["nowhere"] = b"?", "malformed_files_partition"
    found = rows(db, "FROM slap_files(?) WHERE diagnostic IS NOT NULL", files.write())
    assert {each["id"]: (each["raw_value"], each["diagnostic"]) for each in found} == expected
    scanned = rows(db, "FROM slap_scan(?) WHERE diagnostic IS NOT NULL", files.directory)
    assert {json.loads(each["decoded"])["key"]: (each["value"], each["diagnostic"]) for each in scanned} == expected


def test_files_are_found_among_large_partitions_of_every_length(db, files):
    for length in (1, len(RECORDS), len(RECORDS) + 1):
        for letter in "az":
            for name in "123":
                files.kv(letter * length, name, bytes(600_000))
    for number in range(40):
        files.kv(f"{RECORDS}{'w' * (number % 3 + 1)}", f"f{number}", file((Atom("object"), OBJECT_KEY), 10))
    sql = "SELECT count(*) AS files, sum(size_on_storage) AS bytes FROM slap_files(?)"
    assert row(db, sql, files.write(flush=True)) == {"files": 43, "bytes": 412}
