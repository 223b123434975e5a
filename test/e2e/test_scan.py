"""rocklake_scan and rocklake_get."""

import json

import pytest
from support import edit, failure, row, rows

SECRET = b"hunter2-secret"


def key(tag, *ids):
    return bytes([tag]) + b"".join(number.to_bytes(8, "big") for number in ids)


def text_field(number, text):
    return bytes([number << 3 | 2, len(text)]) + text


def keys(db, prefix):
    return [found["key"] for found in rows(db, "SELECT key FROM rocklake_scan(?)", prefix)]


@pytest.mark.parametrize("name", ["maintained", "converted", "wire", "deletes", "partitioned", "encrypted"])
def test_every_row_of_a_real_catalog_decodes_in_key_order_and_reads_back(db, real, name):
    real(name)
    found = rows(db, "FROM rocklake_scan('')")
    assert [each for each in found if each["error"] or each["decoded"] is None] == []
    assert [each["raw_key"] for each in found] == sorted({each["raw_key"] for each in found})
    for each in {each["key"].split("/")[0] + each["encoding"]: each for each in found}.values():
        assert row(db, "FROM rocklake_get(?)", each["key"]) == each


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("t/4/", ["table/0/4/4", "table/0/4/11"]),
        ("T/4", ["table/0/4/4", "table/0/4/11"]),
        ("t/4/latest", ["table/0/4/11"]),
        ("t/4/v/10", ["table/0/4/4"]),
        ("t/2/v/15", []),
        ("t/40", []),
        ("c/3/2", ["column/3/2/3", "column/3/2/9"]),
        ("ducklake_data_file/5/", ["data_file/5/3", "data_file/5/4", "data_file/5/5"]),
        ("snapshot/2", ["snapshot/2"]),
        ("sys/epoch", ["system/epoch"]),
        ("sys/retain-from", ["system/retain_from"]),
        ("0x0C00", ["delete_file/1/6"]),
        ("counter/", ["counter/next_snapshot_id", "counter/next_catalog_id", "counter/next_file_id"]),
    ],
)
def test_prefixes_match_whole_parts(db, real, prefix, expected):
    real("converted")
    assert keys(db, prefix) == expected


def test_a_row_has_its_ids_value_and_bytes(db, healthy):
    found = row(db, "FROM rocklake_get('t/8')")
    assert (found["entity"], found["table_id"], found["begin_snapshot"], found["end_snapshot"]) == (
        "ducklake_table",
        8,
        13,
        15,
    )
    assert json.loads(found["decoded"])["table_name"] == "scratch"
    assert (found["raw_key"], found["raw_size"]) == (key(5, 1, 8, 13), len(found["raw_value"]))
    assert row(db, "SELECT decoded.value::INT AS v, encoding FROM rocklake_get('sys/format_version')") == {
        "v": 1,
        "encoding": "version",
    }
    assert rows(db, "FROM rocklake_get('snapshot/99')") == []


def test_the_two_indexes_under_one_tag_are_told_apart(db, healthy):
    edit(healthy / "catalog", {key(0xFC, 4, 5, 6): b"\x01SDKV\x08\x06"})
    assert keys(db, "table_schema_index/4") == ["table_schema_index/4"]
    assert keys(db, "snapshot_file_index") == ["snapshot_file_index/4/5/6"]


def test_rows_that_do_not_decode_come_with_their_bytes_and_the_scan_goes_on(db, healthy):
    before = len(keys(db, ""))
    edit(healthy / "catalog", {key(5, 2, 5, 5): b"junk", b"\x06\x01": b"x", b"\x99": b""})
    broken = rows(db, "SELECT key, entity, raw_value, decoded FROM rocklake_scan('') WHERE error IS NOT NULL")
    assert [list(each.values()) for each in broken] == [
        ["table/2/5/5", "ducklake_table", b"junk", None],
        ["0x0601", "unknown", b"x", None],
        ["0x99", "unknown", b"", None],
    ]
    assert len(keys(db, "")) == before + 2


def test_an_id_past_bigint_is_null_in_its_column_and_whole_in_the_json(db, healthy):
    edit(healthy / "catalog", {key(0x11, 2**64 - 1): b"\x01SDKV\x08" + b"\xff" * 9 + b"\x01"})
    found = row(db, "FROM rocklake_get(?)", f"table_stats/{2**64 - 1}")
    assert (found["table_id"], json.loads(found["decoded"])["table_id"]) == (None, 2**64 - 1)
    assert row(db, "FROM rocklake_verify()")["check_id"] == "id_out_of_range"


def test_secrets_are_redacted_in_every_column_unless_asked_for(db, healthy):
    file = row(db, "FROM rocklake_get('data_file/5/2', reveal_secrets := true)")["raw_value"] + text_field(9, SECRET)
    secrets = {
        key(0x0B, 5, 2): file,
        key(0x21, 5, 8, 2): file,
        key(0x24, 1): b"\x01SDKV\x08\x01" + text_field(3, SECRET),
        key(0x25, 1, 1): b"\x01SDKV\x08\x01\x10\x01" + text_field(6, SECRET),
        key(0x24, 2): b"does not decode " + SECRET,
        b"\x25cut": SECRET,
    }
    edit(healthy / "catalog", secrets)
    for function in ("scan('')", "get('data_file/5/2')", "verify()", "repair()"):
        assert SECRET.decode() not in repr(rows(db, f"FROM rocklake_{function}")), function
    assert json.loads(row(db, "FROM rocklake_get('encrypted_secret/1')")["decoded"])["encrypted_secret"] == "<redacted>"
    revealed = rows(db, "FROM rocklake_scan('', reveal_secrets := true)")
    assert {each["raw_key"] for each in revealed if SECRET in each["raw_value"]} == set(secrets)


def test_only_the_asked_for_columns_come_back_in_any_order(db, healthy):
    whole = rows(db, "FROM rocklake_scan('c/')")
    assert rows(db, "SELECT seq, key FROM rocklake_scan('c/')") == [{"seq": r["seq"], "key": r["key"]} for r in whole]
    assert row(db, "SELECT count(*) AS n FROM rocklake_scan('c/')") == {"n": 10}


@pytest.mark.parametrize(
    ("call", "explanation"),
    [
        ("scan('tabel/5')", "snapshot_changes, schema, table, column"),
        ("scan('sys/epcoh')", "format_version, retain_from, epoch"),
        ("scan('t/five')", "table_id must be a whole number"),
        ("scan('t/-1')", "table_id must be a whole number"),
        ("scan('t/5/newest')", "t/5/latest"),
        ("scan('snapshot/1/2')", "snapshot/<snapshot_id>"),
        ("scan('0x0')", "hex digits"),
        ("scan(NULL)", "cannot be NULL"),
        ("get(NULL)", "cannot be NULL"),
        ("get('column/5')", "column/<table_id>/<column_id>/<begin_snapshot>"),
        ("get('t/5/v/99')", "past the latest"),
    ],
)
def test_a_bad_prefix_says_what_would_be_right(db, healthy, call, explanation):
    message = failure(db, f"FROM rocklake_{call}")
    assert "rocklake: bad_argument:" in message and explanation in message
