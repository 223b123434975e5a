"""The slap_* functions against the demo store and its recorded contents."""

import hashlib
import json
import re
from collections import Counter

import pytest
import support
from support import failure, row, rows


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory = support.unpack("slap-demo", tmp_path_factory.mktemp("slap"))
    before = support.tree(directory)
    yield directory
    assert support.tree(directory) == before


@pytest.fixture(scope="module")
def truth():
    return support.truth("slap-demo")


def spelled(recorded):
    return recorded["text"].encode() if "text" in recorded else bytes.fromhex(recorded["hex"])


def digest(data):
    return len(data), hashlib.sha256(data).hexdigest()


def recorded_digest(recorded):
    return (recorded["size"], recorded["sha256"]) if "sha256" in recorded else digest(spelled(recorded))


def pick(record, names):
    return {name: record[name] for name in names.split()}


def bodies(found):
    assert [message["diagnostic"] for message in found] == [None] * len(found)
    return [(message["offset"], digest(message["body"])) for message in found]


def recorded_bodies(recorded):
    return [(message["offset"], recorded_digest(message["body"])) for message in recorded]


def test_every_shard_is_found_with_its_rows_and_durable_sequence_number(db, store, truth):
    found = {(shard["cluster"], shard["shard"]): shard for shard in rows(db, "FROM slap_shards(?)", store)}
    assert len(found) == len(truth["shards"])
    for shard in truth["shards"]:
        own = found[shard["cluster"], shard["shard"]]
        assert (own["durable_seq"], own["url"]) == (shard["last_seq"], str(store / shard["path"]))
        assert (own["kind"], own["shards"]) == (shard["cluster"], truth["layout"][shard["cluster"]])
        stored = rows(db, "FROM slap_scan(?, cluster := ?, shard := ?)", store, shard["cluster"], shard["shard"])
        assert len(stored) == shard["live_rows"]
        if shard["cluster"] == "streams":
            assert Counter(each["key"][:1].hex() for each in stored) == shard["rows_by_type_byte"]
        else:
            assert any(each["kind"] == "ownership" for each in stored) == shard["has_ownership_row"]
        info = row(db, "FROM slatedb_info(?)", own["url"])
        assert info["durable_seq"] - info["last_l0_seq"] == shard["batches_only_in_wal"]


def test_kv_rows_come_with_their_versions_from_all_shards_and_from_the_hashed_one(db, store, truth):
    expected = [
        (
            spelled(each["partition"]),
            spelled(each["key"]),
            recorded_digest(each["value"]),
            each["shard"],
            each["version"],
        )
        for each in truth["kv_rows"]
    ]

    def read(partition):
        found = rows(db, "FROM slap_kv(?, partition := ?)", store, partition)
        return sorted((r["partition"], r["key"], digest(r["value"]), r["shard"], r["version"]) for r in found)

    assert read(None) == sorted(expected)
    for partition in {each[0] for each in expected}:
        assert read(partition) == sorted(each for each in expected if each[0] == partition)


def test_file_records_come_with_their_bodies(db, store, truth):
    names = "namespace partition id kv_partition storage object_key size sha256 content_type shard version"
    found = {(file["kv_partition"], file["id"]): file for file in rows(db, "FROM slap_files(?)", store)}
    assert len(found) == len(truth["files"])
    for file in truth["files"]:
        own = found[file["kv_partition"], file["id"]]
        assert pick(own, names) == pick(file, names)
        assert (json.loads(own["metadata"]), digest(own["body"])) == (file["metadata"], recorded_digest(file["body"]))


def test_upload_intents_name_their_file_and_objects(db, store, truth):
    names = "namespace bucket kv_partition keys due_ms taken shard version"
    found = rows(db, "FROM slap_file_intents(?)", store)
    assert {each["id"]: (pick(each, names), [each["partition"], each["file_id"]]) for each in found} == {
        each["id_hex"]: (pick(each, names), each["ref"]) for each in truth["file_intents"]
    }


def test_object_registrations_lead_to_their_objects(db, store, truth):
    names = "namespace bucket id kv_partition object_key shard version"
    found = {each["id"]: each for each in rows(db, "FROM slap_file_objects(?)", store)}
    assert len(found) == len(truth["file_registrations"])
    for each in truth["file_registrations"]:
        assert pick(found[each["id"]], names) == pick(each, names)
        body = row(db, "FROM slap_object(?, object := ?)", store, each["object_key"])
        if each["object"]:
            assert digest(body["value"]) == recorded_digest(each["object"])
            assert found[each["id"]]["size_on_storage"] == each["object"]["size"]
        else:
            assert (body["value"], body["diagnostic"]) == (None, "object_missing")
            assert found[each["id"]]["size_on_storage"] is None


def test_streams_come_with_their_metadata_tail_and_trim_point(db, store, truth):
    names = "shard sid status next_offset last_access_ms expiry_key_ms trim"
    scalars = "sid content_type created_ms ttl_s expires_at_ms closed last_stream_seq soft_deleted"
    scalars += " registration_count pin_start reclaimed_before"
    found = {each["path"]: each for each in rows(db, "FROM slap_streams(?) WHERE diagnostic IS NULL", store)}
    assert list(found) == sorted(stream["path"] for stream in truth["streams"])
    for stream in truth["streams"]:
        own, meta = found[stream["path"]], stream["meta"]
        assert (pick(own, names), pick(own, scalars)) == (pick(stream, names), pick(meta, scalars))
        assert json.loads(own["meta"]) == {"tag": "meta", "version": 2, **meta}
        assert json.loads(own["creation"] or "null") == meta["creation"]
        assert (own["closed_by"] and list(own["closed_by"].values())) == meta["closed_by"]
        assert own["owner"] == (meta["owner"] and {**meta["owner"]["identity"], "offset": meta["owner"]["offset"]})
        assert row(db, "FROM slap_streams(?, path := ?)", store, stream["path"]) == own


def test_producers_and_registrations_are_listed_by_stream(db, store, truth):
    producers, registrations = rows(db, "FROM slap_producers(?)", store), rows(db, "FROM slap_retention(?)", store)
    names = "start offset depth content_type closed ttl_s expires_at_ms prefix"
    for stream in truth["streams"]:
        own = [each for each in producers if each["path"] == stream["path"]]
        assert {each["producer_id"]: pick(each, "epoch last_seq") for each in own} == stream["producers"]
        own = [each for each in registrations if (each["shard"], each["sid"]) == (stream["shard"], stream["sid"])]
        assert {(r["target_path"], r["target_shard"], r["target_sid"]): (r["path"], pick(r, names)) for r in own} == {
            tuple(pick(r["target"], "path shard sid").values()): (r["source"]["path"], pick(r, names))
            for r in stream["registrations"]
        }
        assert all(each["trim"] == stream["trim"] for each in own)
    pins = rows(db, "FROM slap_retention(?, pins := true)", store)
    assert len(pins) == sum(each["pinned"] for each in registrations) == 8


def test_stored_messages_include_trimmed_ones_and_those_of_deleted_streams(db, store, truth):
    for stream in truth["streams"] + truth["deleted_streams_awaiting_cleanup"]:
        found = rows(db, "FROM slap_messages(?, shard := ?, sid := ?)", store, stream["shard"], stream["sid"])
        assert bodies(found) == recorded_bodies(stream["stored_messages"])
        assert [each["parts"] for each in found] == [each["parts"] for each in stream["stored_messages"]]
        if "path" in stream:
            assert rows(db, "FROM slap_messages(?, path := ?, logical := false)", store, stream["path"]) == found
        else:
            assert (found[-1]["path"], found[-1]["next_offset"]) == (None, stream["next_offset"])


def test_logical_messages_come_from_the_streams_that_store_them(db, store, truth):
    query = "FROM slap_messages(?, path := ?, placement_key := ?, expected_sid := ?)"
    for stream in truth["streams"]:
        arguments = store, stream["path"], stream["custom_placement_key"], stream["sid"]
        if stream["logical_messages"] is None:
            assert stream["status"] in failure(db, query, *arguments)
            continue
        found = rows(db, query, *arguments)
        assert bodies(found) == recorded_bodies(stream["logical_messages"])
        assert [pick(each, "path shard sid") for each in found] == [m["stored_in"] for m in stream["logical_messages"]]
        ends = [each["offset"] for each in found[1:]] + [stream["next_offset"]]
        assert [each["next_offset"] for each in found] == ends[: len(found)]


def test_a_fork_of_a_fork_has_both_sources_in_its_lineage(db, store):
    found = rows(db, "FROM slap_lineage(?, path := '/v1/stream/fork-of-fork')", store)
    assert [tuple(pick(each, "hop path shard sid start offset").values()) for each in found] == [
        (1, "/v1/stream/fork", 2, 1, 7, 33),
        (2, "/v1/stream/source", 0, 1, 7, 23),
    ]


def test_logs_come_with_their_state_snapshots_and_content(db, store, truth):
    found = {each["base"]: each for each in rows(db, "FROM slap_logs(?)", store)}
    assert len(found) == len(truth["logs"])
    for log in truth["logs"]:
        own, base = found[log["base"]], log["base"]
        assert (own["shard"], own["state"], own["diagnostic"]) == (log["shard"], log["state"], None)
        assert own["next_offset"] == log["updates_next_offset"]
        snapshots = [(own["snapshot_offset"], own["snapshot_created_at"])] if log["current"] else []
        snapshots += [tuple(each.values()) for each in own["retained"]]
        assert [(offset, int(at.timestamp() * 1000)) for offset, at in snapshots] == [
            (each["offset"], each["created_at"])
            for each in ([log["current"], *log["current"]["retained"]] if log["current"] else [])
        ]
        names = "offset path selection"
        assert [pick(each, names) for each in own["snapshots"]] == [pick(each, names) for each in log["snapshots"]]
        stored = rows(db, "FROM slap_log(?, base := ?, component := 'snapshots')", store, base)
        assert [(each["snapshot_offset"], digest(each["body"])) for each in stored] == recorded_bodies(log["snapshots"])
        query = "FROM slap_log(?, base := ?, component := 'content')"
        if log["entries_after_snapshot"] is None:
            assert own["deleted"]
            assert "is deleted" in failure(db, query, store, base)
            continue
        content = rows(db, query, store, base)
        current = [each for each in stored if each["snapshot_offset"] == own["snapshot_offset"]]
        assert content[: len(current)] == current
        assert bodies(content[len(current) :]) == recorded_bodies(log["entries_after_snapshot"])


def test_each_component_of_a_log_reads_as_its_stream(db, store, truth):
    streams = {stream["path"]: stream for stream in truth["streams"]}
    for log in truth["logs"]:
        for component in ("control", "index", "updates"):
            found = rows(db, "FROM slap_log(?, base := ?, component := ?)", store, log["base"], component)
            assert bodies(found) == recorded_bodies(streams[f"{log['base']}/.{component}"]["logical_messages"])


def test_each_document_is_rebuilt_now_and_at_each_offset(db, store, truth):
    listed = rows(db, "SELECT base, service, name FROM slap_logs(?) WHERE service IS NOT NULL ORDER BY base", store)
    assert listed == [pick(document, "base service name") for document in truth["yjs"]]
    empty = {"text": "", "xml_fragment": "", "array": [], "map": {}}
    query = "FROM slap_yjs_content(?, base := ?, roots := ?, at_offset := ?)"
    for document in truth["yjs"]:
        base, roots = document["base"], [f"{kind}:{name}" for name, kind in document["root_types"].items()]
        updates = rows(db, 'SELECT "offset", frame_sizes FROM slap_yjs_updates(?, base := ?)', store, base)
        assert updates == document["messages"]
        history = {int(offset): content for offset, content in (document["content_at_offset"] or {}).items()}
        for offset, content in {None: document["content"], **history}.items():
            found = rows(db, query, store, base, roots, offset)
            assert {
                each["root"]: empty[each["type"]] if each["status"] == "absent" else json.loads(each["value"])
                for each in found
            } == content
        if not history:
            assert "has no history" in failure(db, query, store, base, roots, updates[0]["offset"])


def test_the_one_malformed_record_is_a_row_with_its_bytes(db, store, truth):
    (broken,) = truth["malformed"]
    expected = bytes.fromhex(broken["key_hex"]), bytes.fromhex(broken["value_hex"]), broken["diagnostic"]
    stored = row(db, "FROM slap_scan(?) WHERE diagnostic IS NOT NULL", store)
    assert (stored["key"], stored["value"], stored["diagnostic"]) == expected
    stream = row(db, "FROM slap_streams(?) WHERE diagnostic IS NOT NULL", store)
    assert (stream["raw_key"], stream["raw_value"], stream["diagnostic"]) == expected
    assert pick(stream, "cluster shard path") == pick(broken, "cluster shard path")


def test_terms_made_by_erlang_decode_as_recorded(db, tmp_path, truth):
    for number, vector in enumerate(truth["etf_vectors"]):
        key = {"tail": b"\x02", "prod": b"\x03"}.get(vector["name"][:4], b"\x01") + bytes(8)
        support.edit(tmp_path / f"{number}/streams/shard-000", {key: bytes.fromhex(vector["hex"])})
        found = row(db, "FROM slap_scan(?)", tmp_path / str(number))
        if isinstance(vector["expect"], str):
            assert found["diagnostic"] == vector["expect"]
        else:
            assert found["diagnostic"] is None
            assert pick(json.loads(found["decoded"])["value"], " ".join(vector["expect"])) == vector["expect"]


def test_each_query_that_the_docs_give_for_an_inspector_command_returns_rows(db, store):
    page = (support.ROOT / "docs/slap.md").read_text()
    queries = re.findall(r"\| `((?:SELECT|FROM) .*)` \|$", page, re.MULTILINE)
    assert len(queries) > 20
    for query in queries:
        assert rows(db, re.sub(r"\(u\b", "($1", query.replace("\\|", "|")), store), query
