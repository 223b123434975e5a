"""A WAL that passes its share of memory_limit is spilled, and every reader gets the same rows as without a limit."""

import random
import shutil

import pytest
import s3
import support
from support import failure, literal, row, rows

pytest_plugins = ["s3"]

# The WAL's rows may then take 4 MB, and its files are read in pieces of 1 MiB.
LIMIT = "16MB"
SHAPE = ["--tables", "40", "--files", "4000", "--snapshots", "90", "--statistics", "--wal-only"]
SCAN = "SELECT count(*) AS rows, sum(hash(own)) FROM (SELECT *, row_number() OVER () FROM {}) AS own"


@pytest.fixture
def limited(tmp_path):
    with support.connect() as connection:
        connection.execute(f"SET memory_limit = '{LIMIT}'; SET temp_directory = {literal(tmp_path / 'spills')}")
        connection.execute("SET threads = 2")
        yield connection


@pytest.fixture(scope="module", params=[None, support.KEY], ids=["plain", "encrypted"])
def lake(request, tmp_path_factory):
    """Its catalog and its key."""
    flags = ["--key", request.param] if request.param else []
    return support.lake("generate", tmp_path_factory.mktemp("lake"), *SHAPE, *flags) / "catalog", request.param


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Three files of about 4 MB, which overwrite and delete each other's keys."""
    directory, chance = tmp_path_factory.mktemp("database"), random.Random(1)
    for _ in range(3):
        keys = [b"key%05d" % number for number in chance.sample(range(6000), 4000)]
        changes = {key: None if chance.random() < 0.2 else chance.randbytes(chance.randrange(2500)) for key in keys}
        support.edit(directory, changes | {b"large": chance.randbytes(100_000)}, "--wal-only")
    assert sum(file.stat().st_size > 3 << 20 for file in (directory / "wal").iterdir()) == 3
    return directory


def same(db, limited, query, *parameters):
    expected = rows(db, query, *parameters)
    assert rows(limited, query, *parameters) == expected
    return expected


@pytest.mark.parametrize(
    "arguments",
    ["", ", all_versions := true", ", prefix := 'key031'", ", from_key := 'key02000', until_key := 'key02999'"],
)
def test_a_scan_gives_the_same_versions_in_the_same_order(db, limited, database, arguments):
    (result,) = same(db, limited, SCAN.format(f"slatedb_scan(?{arguments})"), database)
    assert result["rows"] > 50


def test_each_key_has_the_same_versions(db, limited, database):
    keys = ["a", "large", "z", *(f"key{number:05}" for number in range(0, 6000, 499))]
    query = "SELECT seq, kind, object, md5(value) FROM slatedb_get(?, key := ?, all_versions := true)"
    assert {len(same(db, limited, query, database, key)) for key in keys} >= {0, 2, 3}


def test_a_catalog_has_the_same_rows_and_findings(db, limited, lake):
    source = "catalog := ?, encryption_key := ?"
    assert same(db, limited, SCAN.format(f"rocklake_scan('', {source})"), *lake)[0]["rows"] > 80_000
    same(db, limited, f"FROM rocklake_verify({source})", *lake)


def flip(file, place):
    content = bytearray(file.read_bytes())
    content[int(place * (len(content) - 1))] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("place", [0.5, 0.999, 1])
def test_damage_in_a_large_file_leaves_the_same_earlier_state(db, limited, database, tmp_path, place):
    copy = shutil.copytree(database, tmp_path / "copy")
    flip([file for file in sorted((copy / "wal").iterdir()) if file.stat().st_size > 3 << 20][-1], place)
    assert "rocklake: damaged:" in failure(limited, "SELECT count(*) FROM slatedb_scan(?)", copy)
    assert failure(limited, "FROM slatedb_scan(?)", copy) == failure(db, "FROM slatedb_scan(?)", copy)
    same(db, limited, SCAN.format("slatedb_scan(?, ignore_damage := true, all_versions := true)"), copy)


def test_a_salvage_keeps_the_same_rows(db, limited, lake, tmp_path):
    catalog, key = shutil.copytree(lake[0], tmp_path / "catalog"), lake[1]
    for manifest in (catalog / "manifest").iterdir():
        manifest.unlink()
    salvage = (
        "CALL rocklake_copy(?, catalog := ?, encryption_key := ?, salvage := true, confirm := true, files := 'none')"
    )
    limited.execute(salvage, [str(tmp_path / "salvaged"), str(catalog), key])
    for table in ("data_file", "file_column_stats"):
        query = f"SELECT count(*), sum(hash(own)) FROM rocklake_table('{table}', catalog := ?, encryption_key := ?) own"
        assert row(db, query, tmp_path / "salvaged", key) == row(db, query, *lake)


def test_a_large_file_in_a_bucket_is_fetched_in_pieces(db, limited, database, bucket):
    bucket.upload(database, "db")
    query = (
        f"SELECT count(*), sum(hash(key, value)) FROM slatedb_scan(?, storage_options := {s3.as_map(bucket.options)})"
    )
    assert row(limited, query, bucket.url("db")) == row(db, query, database)
    ranges = [request.headers.get("range") for request in bucket.proxy.requests if "/wal/" in request.key]
    assert 12 <= sum(map(bool, ranges)) <= 21


def test_without_room_to_spill_the_call_is_refused(limited, database, tmp_path):
    query = "SELECT count(*) FROM slatedb_scan(?)"
    limited.execute("SET max_temp_directory_size = '1MB'")
    assert "rocklake: refused: this call needs more of temp_directory" in failure(limited, query, database)
    assert not list((tmp_path / "spills").glob("*"))
