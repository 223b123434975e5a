"""Streams, their messages, and forks."""

import json
import random
import struct

import pytest
from slap_store import Atom, Store, capture, etf, key, part_key, record
from support import failure, row, rows


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, streams=3)


def read(db, store, path, arguments="logical := true", columns='"offset", next_offset, body'):
    found = rows(db, f"SELECT {columns} FROM slap_messages(?, path := ?, {arguments})", store.directory, path)
    return [tuple(each.values()) for each in found]


def test_messages_from_slaps_tests_sit_at_their_offsets(db, store):
    large = random.Random(1).randbytes(600_000)
    store.stream("/s", [b"a", large, b"c"])
    store.stream("/text", [b"x" * 1230, b"y"])
    store.write(flush=True)
    assert read(db, store, "/s") == [(0, 5, b"a"), (5, 600_009, large), (600_009, 600_014, b"c")]
    arguments = "from_offset := 1, until_offset := 600009, max_value_bytes := 300000"
    assert read(db, store, "/s", arguments, "parts, size, body") == [(3, 600_000, large[:300_000])]
    assert read(db, store, "/text", "from_offset := 1", "offset_text") == [("0000000000000000_0000000000001234",)]


def test_the_fork_from_slaps_tests_inherits_the_message_that_it_cuts(db, store):
    store.fork("/fork", store.stream("/source", ["hello"]), 3, ["own"], shard=2)
    store.write()
    assert read(db, store, "/fork") == [(0, 3, b"hello"), (3, 10, b"own")]
    assert read(db, store, "/fork", columns="shard, inherited, diagnostic") == [(0, True, None), (2, False, None)]
    assert read(db, store, "/fork", "from_offset := 1") == [(3, 10, b"own")]
    assert read(db, store, "/fork", "logical := false") == [(3, 10, b"own")]


def test_a_copy_cut_inside_a_message_is_not_taken_for_damage(db, store):
    ends = {end: (Atom("identity"), {"path": "/x", "shard": 0, "sid": 9}) for end in ("source", "target")}
    creation = Atom("copy"), {**ends, "source_placement_key": "/x", "offset": 3}
    store.put(part_key(store.stream("/copy", ["own"], first=3, creation=creation)["sid"], 0), b"hello")
    store.write()
    assert read(db, store, "/copy", columns="body, diagnostic") == [(b"hello", None), (b"own", None)]


def test_a_fork_ignores_its_sources_trim_point_but_not_its_own(db, store):
    source = store.stream("/source", "abcd", trim=15, soft_deleted=True)
    fork = store.fork("/fork", source, 15, "e", shard=1, start=5)
    store.fork("/second", fork, 20, "f", shard=2, start=10, depth=2)
    store.write()
    assert read(db, store, "/fork", columns="body") == [(b"b",), (b"c",), (b"e",)]
    assert read(db, store, "/second", columns="path") == [("/source",), ("/fork",), ("/second",)]
    assert 'refused: stream "/source" on shard 0 is soft_deleted' in failure(
        db, "FROM slap_messages(?, path := '/source')", store.directory
    )
    lineage = rows(db, "SELECT path, status FROM slap_lineage(?, path := '/second')", store.directory)
    assert lineage == [{"path": "/fork", "status": "active"}, {"path": "/source", "status": "soft_deleted"}]
    assert rows(db, "FROM slap_lineage(?, path := '/source')", store.directory) == []


@pytest.mark.parametrize("function", ["slap_messages", "slap_lineage"])
def test_a_fork_cycle_is_an_error(db, store, function):
    first = store.fork("/a", {"path": "/b", "shard": 1, "sid": 1}, 5, "x", depth=2**60)
    store.fork("/b", first, 5, "y", shard=1, depth=2**60)
    assert "form a cycle" in failure(db, f"FROM {function}(?, path := '/a')", store.write())


def test_a_chain_of_forks_is_followed_to_its_recorded_depth_and_the_limit(db, store):
    chain = [store.stream("/0", "x")]
    for depth in range(1, 258):
        chain.append(store.fork(f"/{depth}", chain[-1], 5 * depth, "x", shard=depth % 3, depth=depth))
    store.fork("/understated", chain[1], 10)
    store.write()
    assert len(read(db, store, "/256")) == 257
    assert "over 256 forks deep" in failure(db, "FROM slap_messages(?, path := '/257')", store.directory)
    assert "fork depth of 1" in failure(db, "FROM slap_messages(?, path := '/understated')", store.directory)


def test_a_source_whose_path_names_another_stream_is_not_read_in_its_place(db, store):
    earlier = {**store.stream("/source", ["other"]), "sid": 77}
    store.fork("/fork", earlier, 9, ["own"])
    store.fork("/inherits-nothing", earlier, 0, ["own"], depth=0)
    store.write()
    assert "no longer exists" in failure(db, "FROM slap_messages(?, path := '/fork')", store.directory)
    assert row(db, "FROM slap_lineage(?, path := '/fork')", store.directory)["diagnostic"] == "source_missing"
    assert read(db, store, "/fork", "from_offset := 9") == [(9, 16, b"own")]
    assert read(db, store, "/inherits-nothing") == [(0, 7, b"own")]
    query = "FROM slap_messages(?, path := '/source', expected_sid := 77)"
    assert "has sid 1, not the expected_sid 77" in failure(db, query, store.directory)


def test_a_stream_off_its_hashed_shard_is_found_unless_the_call_says_where_to_look(db, tmp_path):
    store = Store(tmp_path, streams=8)
    store.stream("yjs/doc-1", ["placed by a"], shard=3)
    for shard in (0, 2):
        store.stream("a", [f"on {shard}"], shard=shard)
    store.write()
    assert read(db, store, "yjs/doc-1") == read(db, store, "yjs/doc-1", "placement_key := 'a'") != []
    query = "FROM slap_messages(?, path := ?, placement_key := ?)"
    assert "there is no stream" in failure(db, query, tmp_path, "yjs/doc-1", "yjs/doc-1")
    assert "shard 0 of streams and shard 2 of streams" in failure(db, query, tmp_path, "a", None)
    assert read(db, store, "a", "shard := 2", "body") == [(b"on 2",)]
    assert "give either path, or sid" in failure(db, "FROM slap_messages(?)", tmp_path)


def test_missing_parts_and_messages_are_diagnostics_and_the_read_goes_on(db, store):
    sid = store.stream("/s", ["a", bytes(600_000), "c", "d", "e", "f"])["sid"]
    for lost in (part_key(sid, 0), part_key(sid, 5, 1), part_key(sid, 600_014)):
        del store.rows["streams", 0][lost]
    store.put(part_key(sid, 600_019) + b"x", b"stray")
    store.put(part_key(sid, 600_029), b"past the tail")
    store.write()
    assert read(db, store, "/s", columns='"offset", size, diagnostic') == [
        (0, None, "missing_messages"),
        (5, 600_000 - 262_144, "incomplete_message_parts"),
        (600_009, 1, "incomplete_message_parts"),
        (None, 5, "unknown_or_malformed_key"),
        (600_019, 1, None),
        (600_024, 1, None),
    ]


def test_streams_list_by_prefix_and_page_by_path_with_each_ones_tail(db, store):
    for number in range(200):
        store.stream(f"/s/{number:03}", ["x" * number] if number else [], shard=number % 2, trim=number % 3, ttl_s=60)
    store.stream(b"/t\xff\\")
    found = rows(db, "FROM slap_streams(?, prefix := '/s/', from_key := '/s/001')", store.write(flush=True))
    expected = [(f"/s/{number:03}", number + 4, number % 3) for number in range(1, 200)]
    assert [(each["path"], each["next_offset"], each["trim"]) for each in found] == expected
    assert found[0]["expires_at"].timestamp() == 1_790_000_060
    odd = row(db, "SELECT path::BLOB AS path FROM slap_streams(?, prefix := '/t')", store.directory)
    assert odd == {"path": b"/t\xff\\"}


def test_a_bad_record_is_a_row_with_its_bytes_and_a_read_that_needs_it_is_an_error(db, store):
    store.stream("/sound")
    cases = {
        "/claims-4-gb": (b"\x83m\xff\xff\xff\xff", "malformed_etf", "damaged"),
        "/claims-4-g-items": (b"\x83l\xff\xff\xff\xffj", "malformed_etf", "damaged"),
        "/deep": (b"\x83" + b"h\x01" * 1_000_000 + b"j", "term_too_deep", "refused"),
        "/empty": (b"", "malformed_etf", "damaged"),
        "/many": (etf([0] * 100_001), "term_too_large", "refused"),
        "/newer": (record("meta", 3, sid=1), "unsupported_version", "unsupported_format"),
        "/older": (record("meta", 1, sid=1, forks=[]), "metadata_v1_requires_offline_upgrade", "unsupported_format"),
        "/tail": (record("tail"), "unexpected_record", "damaged"),
        "/unknown-field": (record("meta", 2, sid=1, colour=1), "malformed_record", "damaged"),
        "/without-tail": (record("meta", 2, sid=99), "tail_unavailable", "damaged"),
        "/wrong-type": (record("meta", 2, sid=-1), "malformed_record", "damaged"),
    }
    for path, (value, _, _) in cases.items():
        store.put(b"\x01" + path.encode(), value)
    found = {each["path"]: each for each in rows(db, "FROM slap_streams(?)", store.write())}
    assert found.pop("/sound")["diagnostic"] is None
    assert json.loads(found["/older"]["meta"]) == {"tag": "meta", "version": 1, "forks": [], "sid": 1}
    for path, (value, diagnostic, error) in cases.items():
        assert (found[path]["raw_value"], found[path]["diagnostic"]) == (value, diagnostic)
        message = failure(db, "FROM slap_messages(?, path := ?)", store.directory, path)
        assert f"rocklake: {error}: " in message and diagnostic in message


def test_no_cut_or_changed_byte_of_a_record_ends_a_listing(db, store):
    store.fork("/fork", store.stream("/source"), 0)
    sound, generator = store.rows["streams", 0][b"\x01/fork"], random.Random(2)
    for at in range(len(sound)):
        store.put(b"\x01/cut/%d" % at, sound[:at])
        for variant in range(4):
            store.put(b"\x01/changed/%d/%d" % (at, variant), sound[:at] + generator.randbytes(1) + sound[at + 1 :])
    found = rows(db, "FROM slap_streams(?)", store.write())
    assert len(found) == 2 + 5 * len(sound)
    assert {each["diagnostic"] for each in found if each["path"].startswith("/cut/")} == {"malformed_etf"}


def test_producers_and_registrations_narrow_to_one_stream(db, store):
    source, other = store.stream("/source", "abc", trim=10), store.stream("/other")
    pinning = store.fork("/pinning", source, 10, shard=1, start=5)
    store.fork("/not-pinning", source, 10, shard=2, start=10)
    store.put(key(10, source["sid"]), struct.pack(">Q", 5))
    store.put(key(14, other["sid"], 0, 1, 9), b"")
    store.put(key(13, 50, 1, 1), record("capture", **capture(source, pinning, 1))[:-1])
    for stream, value in ((source, record("producer", epoch=3, last_seq=300)), (other, b"?")):
        store.put(key(3, stream["sid"]) + b"p", value)
    store.write()

    def listed(columns, call):
        return [tuple(each.values()) for each in rows(db, f"SELECT {columns} FROM {call}", store.directory)]

    columns = "path, producer_id, epoch, last_seq, diagnostic"
    assert listed(columns, "slap_producers(?, path := '/source')") == [("/source", "p", 3, 300, None)]
    assert listed(columns, "slap_producers(?, sid := 2)") == [("/other", "p", None, None, "malformed_etf")]
    assert listed("target_path, start, pinned, trim, reclaimed_before", "slap_retention(?, path := '/source')") == [
        ("/pinning", 5, True, 10, 5),
        ("/not-pinning", 10, False, 10, 5),
    ]
    assert listed("target_shard, diagnostic", "slap_retention(?, shard := 0, sid := 50)") == [(1, "malformed_etf")]
    assert listed('path, "offset", diagnostic', "slap_retention(?, pins := true)") == [
        ("/source", 10, None),
        ("/other", None, "registration_missing"),
    ]
