"""Finding clusters, routing to shards, and reading them on S3."""

import shutil

import pytest
import s3
import support
from slap_store import Atom, Store, key, kv_key, record, write_layout
from support import failure, row, rows

pytest_plugins = ["s3"]

# From Slap's tests.
HASHES = {
    b"": 17241709254077376921,
    b"a": 15154266338359012955,
    b"streams/users/42": 15794855281135615253,
    b"yjs/doc-1": 2011973694650852353,
    bytes((7 * i + 3) % 256 for i in range(100)): 11970441692518016305,
}


def places(db, url, arguments="cluster := NULL"):
    found = rows(db, f"FROM slap_shards(?, {arguments})", url)
    return [(each["cluster"], each["kind"], each["shard"]) for each in found]


@pytest.mark.parametrize("count", [8, 1000, 65521])
def test_a_key_goes_to_the_shard_of_its_hash(db, tmp_path, count):
    write_layout(tmp_path, count)
    for placement, hashed in HASHES.items():
        expected = str(tmp_path / f"shard-{hashed % count:0{max(3, len(str(count - 1)))}}")
        for parameter, value in (("partition", placement), ("path", placement + b"/.updates/.x")):
            assert row(db, f"FROM slap_shards(?, {parameter} := ?)", tmp_path, value)["url"] == expected


def test_clusters_are_known_by_their_rows_wherever_they_lie(db, tmp_path):
    store = Store(tmp_path, **{".": 2, "tenants/a/streams": 1, "own": 1, "unused": 1})
    store.stream("/s", shard=1, cluster=".")
    store.kv("p", "k", "v", cluster="tenants/a/streams")
    store.put(b"user:1", b"x", cluster="own")
    store.write()
    assert places(db, f"{tmp_path}/") == [
        (".", "streams", 0),
        (".", "streams", 1),
        ("own", "other", 0),
        ("tenants/a/streams", "kv", 0),
        ("unused", "empty", 0),
    ]
    assert places(db, tmp_path, "cluster := './tenants/a/streams/'") == [("tenants/a/streams", "kv", 0)]
    assert places(db, tmp_path, "shard := 1") == [(".", "streams", 1)]
    assert row(db, "FROM slap_streams(?)", tmp_path)["path"] == "/s"
    assert row(db, "FROM slap_kv(?)", tmp_path / "tenants/a/streams")["value"] == b"v"
    own = row(db, "FROM slap_scan(?, cluster := 'own')", tmp_path)
    assert (own["key"], own["kind"], own["diagnostic"]) == (b"user:1", None, None)
    assert "no cluster of kind kv here, only . (streams)" in failure(db, "FROM slap_kv(?, cluster := '')", tmp_path)


def test_without_a_layout_the_shard_directories_are_counted(db, tmp_path):
    store = Store(tmp_path, kv=8)
    store.kv("a", "k", "v", shard=3)
    shutil.rmtree(store.write() / "kv/_cluster")
    assert row(db, "FROM slap_kv(?, partition := 'a')", tmp_path)["shard"] == 3
    assert row(db, "SELECT DISTINCT shards, has_layout FROM slap_shards(?)", tmp_path) == {"shards": 8, "has_layout": 0}


def test_a_lost_shard_fails_a_listing_but_not_reads_of_the_others(db, tmp_path):
    store = Store(tmp_path, kv=8, streams=2)
    store.kv("a", "k", "v", shard=3)
    store.write()
    for lost in ("kv/shard-007", "streams/shard-000/manifest"):
        shutil.rmtree(tmp_path / lost)
    assert "shard-007 does not exist" in failure(db, "FROM slap_kv(?)", tmp_path)
    assert row(db, "FROM slap_kv(?, partition := 'a')", tmp_path)["value"] == b"v"
    damaged = rows(db, "SELECT cluster, shard FROM slap_shards(?) WHERE diagnostic LIKE 'damaged: %'", tmp_path)
    assert damaged == [{"cluster": "kv", "shard": 7}, {"cluster": "streams", "shard": 0}]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"hash": "md5"}, "unsupported_format"),
        ({"version": 2}, "unsupported_format"),
        ({"shards": 0}, "is not a cluster's layout"),
        ({"shards": 1}, "has a shard 1"),
        ({"shards": 10**12}, "the limit is 65536"),
    ],
)
def test_a_layout_that_cannot_be_followed_is_refused(db, tmp_path, members, message):
    write_layout(Store(tmp_path, kv=2).write() / "kv", **{"shards": 2} | members)
    assert message in failure(db, "FROM slap_kv(?)", tmp_path)


def test_a_wrong_url_or_shard_says_what_to_give(db, tmp_path):
    assert "no_catalog: there is no Slap cluster" in failure(db, "FROM slap_shards(?)", tmp_path)
    Store(tmp_path, kv=2).write()
    assert "with shard := 1" in failure(db, "FROM slap_kv(?)", tmp_path / "kv/shard-001")
    assert "there is no shard 2. Use 0 to 1" in failure(db, "FROM slap_kv(?, shard := 2)", tmp_path)
    assert "no_catalog" in failure(db, "FROM slap_kv(?, cluster := 'other')", tmp_path)
    assert "rocklake: timeout" in failure(db, "FROM slap_kv(?, timeout_ms := 0)", tmp_path)


@pytest.fixture
def on_s3(db, tmp_path, bucket):
    """Runs a function on a store in a bucket. Returns its rows, and the requests that it made."""
    store = Store(tmp_path, kv=8, streams=8)
    store.kv("a", "k", "v", shard=3)
    store.stream("streams/users/42", ["hello"], shard=5)
    file = record("file", body=(Atom("object"), "objects/ns/ZA/1/x"), size=10, sha256=bytes(32))
    store.put(kv_key("files-ns:ZA:record:p", "f"), file, cluster="kv")
    bucket.upload(store.write(), "slap").put({"slap/files/objects/ns/ZA/1/x": b"0123456789"})

    def run(columns, function, arguments=""):
        bucket.proxy.requests.clear()
        sql = f"SELECT {columns} FROM {function}(?, {arguments} storage_options := {s3.as_map(bucket.options)})"
        found = rows(db, sql, bucket.url("slap"))
        assert not any(request.writes for request in bucket.proxy.requests)
        return found, bucket.proxy.requests

    return run


def test_on_s3_a_partition_or_path_opens_only_its_shard(on_s3):
    def shards(requests, cluster):
        names = (request.key or request.query.get("prefix", "") for request in requests)
        return {name.split("/")[2] for name in names if name.startswith(f"slap/{cluster}/shard-")}

    found, requests = on_s3("value", "slap_kv", "partition := 'a',")
    assert (found, shards(requests, "kv")) == ([{"value": b"v"}], {"shard-003"})
    found, requests = on_s3("body", "slap_messages", "path := 'streams/users/42',")
    assert (found, shards(requests, "streams")) == ([{"body": b"hello"}], {"shard-005"})


def test_on_s3_a_body_is_fetched_only_as_far_as_it_is_selected(on_s3):
    def on_body(*query):
        found, requests = on_s3(*query)
        return found, [(each.method, each.headers.get("range")) for each in requests if "/objects/" in each.key]

    assert on_body("size, diagnostic", "slap_files") == ([{"size": 10, "diagnostic": None}], [])
    assert on_body("size_on_storage AS size", "slap_files") == ([{"size": 10}], [("HEAD", None)])
    assert on_body("body", "slap_files", "max_value_bytes := 2,") == (
        [{"body": b"01"}],
        [("HEAD", None), ("GET", "bytes=0-1")],
    )
    assert on_body("value", "slap_object", "object := 'objects/ns/ZA/1/x', value_offset := 7,") == (
        [{"value": b"789"}],
        [("HEAD", None), ("GET", "bytes=7-9")],
    )


def test_on_s3_a_store_that_stalls_ends_at_the_timeout(on_s3, bucket):
    bucket.proxy.intercept = lambda request: bucket.proxy.stall() if "shard-006" in request.target else None
    with pytest.raises(support.duckdb.Error, match="rocklake: timeout"):
        on_s3("*", "slap_kv", "timeout_ms := 1500,")


def test_every_stream_key_is_decoded_and_every_other_is_a_diagnostic(db, tmp_path):
    store = Store(tmp_path)
    store.stream("/s")
    known = {
        key(5, 99, 1): (b"/s", "expiry", '{"deadline_ms":99,"sid":1,"path":"/s"}'),
        key(6, 1): (key(0, 5)[1:], "delete_pending", '{"sid":1,"value":5}'),
        key(8, 1): (b"/\xff", "repair", '{"sid":1,"path":{"$bytes":"2fff"}}'),
        b"\x09/g": (b"", "seal", '{"placement_key":"/g"}'),
        key(10, 1): (b"\xff" * 8, "reclaim", '{"sid":1,"value":18446744073709551615}'),
        key(14, 1, 2, 3, 4): (b"", "pin", '{"sid":1,"start":2,"target_shard":3,"target_sid":4}'),
        key(15, 1): (b"/s", "work", '{"sid":1,"path":"/s"}'),
    }
    malformed = [b"\x00other", key(2, 1) + b"x", key(4, 1, 0), key(11, 1), key(13, 1, 2), b"\x10"]
    for stored_key, value in {**{k: v[0] for k, v in known.items()}, **dict.fromkeys(malformed, b"?")}.items():
        store.put(stored_key, value)
    store.put(key(7, 1), b"short")
    found = {each["key"]: each for each in rows(db, "FROM slap_scan(?)", store.write())}
    assert {k: (found[k]["value"], found[k]["kind"], found[k]["decoded"]) for k in known} == known
    assert {k: each["diagnostic"] for k, each in found.items() if each["diagnostic"]} == {
        **dict.fromkeys(malformed, "unknown_or_malformed_key"),
        key(7, 1): "malformed_integer",
    }
