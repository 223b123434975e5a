import base64
from collections import Counter
from datetime import UTC, datetime

import odd_names
import pytest
import stock_ducklake
import support
from support import failure, row, rows

WITH_ROWS = """attached basic client155 converted defaults deletes empty encrypted evolved imported killed maintained
merged migrated partitioned plain rebuilt renamed restored view wire""".split()  # noqa: SIM905
# The truth files use RockLake's field names.
COLUMN_OF_FIELD = {
    "data_type": "column_type",
    "column_index": "column_order",
    "is_nullable": "nulls_allowed",
    "tag_key": "key",
    "tag_value": "value",
}
ENVELOPE = b"\x01SDKV"


def key(tag, *ids):
    return tag + b"".join(number.to_bytes(8, "big") for number in ids)


def assert_same_rows(ours, expected, what):
    """Compares the columns that both sides have."""
    expected = [{COLUMN_OF_FIELD.get(name, name): value for name, value in item.items()} for item in expected]
    assert len(ours) == len(expected), what
    if not ours:
        return
    shared = sorted(set(ours[0]).intersection(*expected))
    assert len(shared) >= min(3, len(expected[0])), what

    def comparable(name, value):
        if isinstance(value, str) and name.endswith("_time"):
            return datetime.fromisoformat(value)
        if isinstance(value, str) and name == "payload":
            return base64.b64decode(value)
        return str(value) if value and name.endswith("_uuid") else value

    def counted(items):
        return Counter(tuple((name, comparable(name, item[name])) for name in shared) for item in items)

    assert counted(ours) == counted(expected), what


def test_all_28_tables_have_the_columns_that_stock_ducklake_creates(db, tmp_path):
    stock_ducklake.attach(tmp_path / "stock.ducklake", f"DATA_PATH {support.literal(tmp_path)}").close()
    db.execute(f"ATTACH {support.literal(tmp_path / 'stock.ducklake')} AS stock (READ_ONLY)")
    query = """SELECT table_name, list((column_name, data_type) ORDER BY column_index) FROM duckdb_columns()
               WHERE database_name = 'stock' AND NOT internal GROUP BY ALL"""
    tables = db.execute(query).fetchall()
    assert len(tables) == 28
    for name, columns in tables:
        assert [column[:2] for column in db.execute(f"DESCRIBE FROM rocklake_table('{name}')").fetchall()] == columns


@pytest.mark.parametrize("name", WITH_ROWS)
def test_rows_agree_with_what_rocklake_exports(db, real, name):
    real(name)
    truth = support.truth(name)
    live = {kind: items for kind, items in truth["live"].items() if kind not in ("counts", "per_table")}
    for kind, items in live.items():
        assert_same_rows(rows(db, "FROM rocklake_table(?) WHERE end_snapshot IS NULL", kind), items, kind)
    for kind, items in truth.get("retired", {}).items():
        assert_same_rows(rows(db, "FROM rocklake_table(?) WHERE end_snapshot > begin_snapshot", kind), items, kind)
    for kind, items in truth.get("other_exported_rows", {}).items():
        ours = rows(db, "FROM rocklake_table(?)", "schema_versions" if kind == "schema_version" else kind)
        assert_same_rows([item for item in ours if item.get("end_snapshot") is None], items, kind)
    assert_same_rows(rows(db, "FROM rocklake_table('ducklake_snapshot')"), truth["snapshots"], "snapshots")
    for older in truth.get("older_snapshots", []):
        for kind, count in older.get("counts", {}).items():
            assert len(rows(db, "FROM rocklake_table(?, at_snapshot := ?)", kind, older["snapshot_id"])) == count


@pytest.mark.parametrize("name", ["basic", "encrypted", "evolved"])
def test_rows_agree_with_what_the_server_answers(db, real, name):
    real(name)
    served = support.truth(name)["pgwire"]
    for table in ["schema", "table", "column", "view", "data_file"]:
        ours = rows(db, "FROM rocklake_table(?) WHERE end_snapshot IS NULL", table)
        assert_same_rows(ours, served[f"ducklake_{table}"], table)
    assert_same_rows(rows(db, "FROM rocklake_table('snapshot_changes')"), served["ducklake_snapshot_changes"], "")


@pytest.mark.parametrize("name", WITH_ROWS)
def test_read_parquet_over_the_listed_paths_gives_their_record_counts(db, real, name):
    directory = real(name)
    listed = {file["data_file_id"]: file for file in rows(db, "FROM rocklake_files() WHERE kind = 'data'")}
    for file in support.truth(name)["live"]["data_files"]:
        resolved = file["resolved_path"].replace(f"/tmp/lakes/{name}/", "")
        if resolved == file["on_disk"]:
            ours = listed[file["data_file_id"]]
            assert ours["path"] == str(directory / resolved)
            assert ours["record_count"] == file["record_count"]
            stored = row(db, "SELECT count(*) AS n FROM read_parquet(?)", ours["path"])["n"]
            # `rebuild` records every file as empty.
            assert stored == ours["record_count"] or name == "rebuilt"


def test_rocklakes_own_tables_show_its_maintenance(db, real):
    real("maintained")
    labels = [item["label"] for item in rows(db, "FROM rocklake_table('checkpoint')")]
    assert labels == [f"nightly-{n}" for n in range(5)]
    excision = row(db, "FROM rocklake_table('excision')")
    assert (excision["before_snapshot"], excision["keys_deleted"]) == (7, 9)
    assert excision["excised_at"] == datetime.fromtimestamp(1798219215.993, UTC)
    assert row(db, "FROM rocklake_table('lease')")["expires_at"] > excision["excised_at"]


def test_a_pin_is_read_from_its_key(db, healthy):
    support.edit(healthy / "catalog", {key(b"\xffpinned:", 9): key(ENVELOPE, 9)})
    assert rows(db, "FROM rocklake_table('pins')") == [{"snapshot_id": 9}]


def test_an_inlined_row_shows_its_literals(db, healthy):
    inlined = row(db, "FROM rocklake_table('inlined_insert')")
    assert (inlined["table_id"], inlined["literals"][0], len(inlined["literals"])) == (6, "500", 2)


def test_global_metadata_has_a_null_scope_as_in_ducklake(db, tmp_path):
    support.use(db, support.lake("build", tmp_path, stdin=[{"set_metadata": ["encrypted", "false"]}]))
    assert db.execute("FROM rocklake_table('metadata')").fetchall() == [("encrypted", "false", None, None)]


@pytest.mark.parametrize("table", ["table", "column", "data_file", "delete_file", "file_column_stats"])
def test_table_id_gives_the_rows_that_a_filter_gives(db, healthy, table):
    filtered = rows(db, "FROM rocklake_table(?) WHERE table_id = 5", table)
    assert filtered
    assert rows(db, "FROM rocklake_table(?, table_id := 5)", table) == filtered
    assert rows(db, "FROM rocklake_table(?, table_id := 50)", table) == []


def test_a_snapshot_or_a_time_leaves_the_rows_visible_then(db, healthy):
    names = "SELECT list(table_name ORDER BY table_id) AS names FROM rocklake_table('table', {} := ?)"
    assert row(db, names.format("at_snapshot"), 5)["names"] == ["customers", "orders"]
    time = row(db, "FROM rocklake_table('snapshot') WHERE snapshot_id = 14")["snapshot_time"]
    assert row(db, names.format("at_time"), time.replace(microsecond=999999))["names"][-1] == "scratch"
    assert len(rows(db, "FROM rocklake_table('snapshot', at_snapshot := 5)")) == 5


@pytest.mark.parametrize("name", ["DUCKLAKE_Data_File", " data_file ", "data_files"])
def test_a_name_may_be_typed_loosely(db, healthy, name):
    assert rows(db, "FROM rocklake_table(?)", name) == rows(db, "FROM rocklake_table('ducklake_data_file')")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'orders'", "ducklake_data_file"),
        ("NULL", "cannot be NULL"),
        ("'schema', table_id := 5", "no table_id column"),
        ("'column', table_id := -1", "negative"),
        ("'column', at_snapshot := 99", "past the latest"),
    ],
)
def test_a_bad_argument_is_named(db, healthy, arguments, cause):
    message = failure(db, f"FROM rocklake_table({arguments})")
    assert "rocklake: bad_argument" in message
    assert cause in message


@pytest.mark.parametrize(("bad_key", "text"), [(key(b"\x0b", 5, 2), "data_file/5/2"), (key(b"\x0b", 5), "0x0b00")])
def test_a_row_that_does_not_decode_is_an_error_and_never_a_shorter_table(db, healthy, bad_key, text):
    support.edit(healthy / "catalog", {bad_key: b"junk"})
    for query in ["SELECT count(*) FROM rocklake_table('data_file')", "FROM rocklake_diff(from_snapshot := 1)"]:
        message = failure(db, query)
        assert f"rocklake: damaged: the row {text}" in message
        assert "rocklake_verify" in message
    assert len(rows(db, "FROM rocklake_table('data_file', table_id := 4)")) == 1
    assert len(rows(db, "FROM rocklake_table('data_file', ignore_errors := true)")) >= 4


def test_secrets_are_redacted_unless_asked_for(db, healthy):
    file = row(db, "FROM rocklake_get('data_file/5/2', reveal_secrets := true)")
    secrets = {
        file["raw_key"]: file["raw_value"] + b"\x4a\x06hunter",
        key(b"\x24", 1): ENVELOPE + b"\x08\x01\x1a\x06hunter",
        key(b"\x25", 1, 1): ENVELOPE + b"\x08\x01\x10\x01\x32\x06hunter",
    }
    support.edit(healthy / "catalog", secrets)
    for table in ["data_file", "encrypted_secret", "encryption_key"]:
        hidden = str(rows(db, "FROM rocklake_table(?)", table))
        assert "hunter" not in hidden
        assert "<redacted>" in hidden
        assert "hunter" in str(rows(db, "FROM rocklake_table(?, reveal_secrets := true)", table))
    differences = str(rows(db, "FROM rocklake_diff(from_snapshot := 1)"))
    assert "hunter" not in differences
    assert "<redacted>" in differences


def test_odd_names_stay_text(db, tmp_path):
    directory = support.use(db, odd_names.build(tmp_path))
    assert [table["table_name"] for table in rows(db, "FROM rocklake_table('table')")] == odd_names.TABLES
    assert row(db, "FROM rocklake_source()")["data_root"].rstrip("/") == str(directory / "data")
    files = rows(db, "FROM rocklake_files() ORDER BY table_id")
    assert [(file["schema_name"], file["table_name"]) for file in files] == [
        (odd_names.SCHEMA, table) for table in odd_names.TABLES
    ]
    assert len(rows(db, "FROM read_parquet(?)", [file["path"] for file in files])) == 40
