import json

import odd_names
import pytest
import support
from support import failure, rows

ORDERS = {"create_table": ["main", "orders", [["id", "int64"], ["note", "varchar"]]]}
USERS = {"create_table": ["main", "users", [["id", "int64"]]]}


def changes(db, arguments="", *parameters):
    query = f"SELECT change, entity[10:], table_name, name, snapshot_id FROM rocklake_diff({arguments})"
    return db.execute(query, [str(parameter) for parameter in parameters]).fetchall()


@pytest.fixture
def build(tmp_path):
    return lambda name, steps, *flags: support.lake("build", tmp_path / name, *flags, stdin=steps)


def test_without_arguments_it_shows_the_latest_commit(db, build):
    support.use(db, build("lake", [ORDERS, {"add_column": ["orders", "extra"]}]))
    assert changes(db) == [("added", "column", "orders", "extra", 3)]


def test_a_renamed_table_is_one_change_with_both_versions(db, build):
    support.use(db, build("lake", [ORDERS, {"insert": ["orders", 5]}, {"rename_table": ["orders", "sales"]}]))
    (renamed,) = rows(db, "FROM rocklake_diff(from_snapshot := 3)")
    assert (renamed["change"], renamed["table_id"], renamed["snapshot_id"]) == ("changed", 2, 4)
    assert [json.loads(renamed[side])["table_name"] for side in ("before", "after")] == ["orders", "sales"]


def test_going_back_swaps_added_and_removed(db, build):
    support.use(db, build("lake", [ORDERS, {"drop_column": ["orders", "note"]}, {"add_column": ["orders", "extra"]}]))
    forward = {("removed", "column", "orders", "note", 3), ("added", "column", "orders", "extra", 4)}
    back = {("added", "column", "orders", "note", 3), ("removed", "column", "orders", "extra", 4)}
    assert set(changes(db, "from_snapshot := 2, to_snapshot := 4")) == forward
    assert set(changes(db, "from_snapshot := 4, to_snapshot := 2")) == back


def test_what_came_and_went_between_the_snapshots_is_no_difference(db, healthy):
    assert changes(db, "from_snapshot := 12, to_snapshot := 15") == []


def test_a_delete_file_is_placed_in_its_table(db, healthy):
    ((change, entity, table, name, snapshot),) = changes(db, "to_snapshot := 11")
    assert (change, entity, table, snapshot) == ("added", "delete_file", "orders", 11)
    assert name.endswith("-delete.parquet")


def test_between_any_two_snapshots_the_changes_add_up_to_the_counts(db, healthy):
    entities = ["ducklake_schema", "ducklake_table", "ducklake_column", "ducklake_data_file", "inlined_insert"]
    counts = {
        snapshot: [len(rows(db, "FROM rocklake_table(?, at_snapshot := ?)", name, snapshot)) for name in entities]
        for snapshot in (1, 6, 10, 14, 16)
    }
    for old, before in counts.items():
        for new, after in counts.items():
            found = rows(db, "FROM rocklake_diff(from_snapshot := ?, to_snapshot := ?)", old, new)
            signs = {"added": 1, "removed": -1, "changed": 0}
            net = [sum(signs[item["change"]] for item in found if item["entity"] == name) for name in entities]
            assert net == [b - a for a, b in zip(before, after, strict=True)]


def test_catalogs_with_the_same_names_under_other_ids_do_not_differ(db, build):
    support.use(db, build("production", [ORDERS, USERS]))
    assert changes(db, "other_catalog := ?", build("staging", [USERS, ORDERS])) == []


def test_catalogs_differ_by_type_setting_and_view(db, build):
    view = {"create_view": ["main", "v", "SELECT 1"]}
    support.use(db, build("production", [ORDERS, view, {"set_metadata": ["encrypted", "false"]}]))
    retyped = {"create_table": ["main", "orders", [["id", "float64"], ["note", "varchar"]]]}
    staging = build("staging", [USERS, retyped, {"set_metadata": ["encrypted", "true"]}])
    assert set(changes(db, "other_catalog := ?", staging)) == {
        ("changed", "metadata", None, "encrypted", None),
        ("added", "table", "users", "users", 2),
        ("added", "column", "users", "id", 2),
        ("changed", "column", "orders", "id", 3),
        ("removed", "view", None, "v", None),
    }


def test_each_catalog_has_its_own_key_and_snapshot(db, build):
    support.use(db, build("production", [ORDERS]))
    staging = build("staging", [ORDERS, USERS], "--key", support.KEY)
    assert "rocklake: encrypted" in failure(db, "FROM rocklake_diff(other_catalog := ?)", staging)
    other = "other_catalog := ?, other_encryption_key := ?"
    assert len(changes(db, other, staging, support.KEY)) == 2
    assert changes(db, f"{other}, to_snapshot := 2", staging, support.KEY) == []


def test_a_real_history_shows_renames_partitions_and_comments(db, real):
    real("converted")
    found = changes(db, "from_snapshot := 5")
    assert ("changed", "column", "users", "full_name", 9) in found
    assert ("added", "partition_info", "größe", None, 14) in found
    assert ("added", "column_tag", "users", "id.comment", 19) in found


def test_nested_columns_go_by_their_whole_path(db, real):
    real("evolved")
    names = [name for _, entity, table, name, _ in changes(db, "from_snapshot := 1") if table == "nested"]
    assert any(name.endswith(".element") for name in names)
    assert "element" not in names


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("from_snapshot := 7", "below the retention floor"),
        ("to_snapshot := 999", "past the latest"),
        ("from_snapshot := -1", "negative"),
        ("other_encryption_key := 'ab'", "other_catalog, which is missing"),
    ],
)
def test_a_bad_argument_is_named(db, demo, arguments, cause):
    assert cause in failure(db, f"FROM rocklake_diff({arguments})")


def test_odd_names_stay_text(db, tmp_path):
    support.use(db, odd_names.build(tmp_path))
    columns = rows(db, "FROM rocklake_diff(from_snapshot := 1) WHERE name = ?", odd_names.COLUMN)
    assert [(item["schema_name"], item["table_name"]) for item in columns] == [
        (odd_names.SCHEMA, table) for table in odd_names.TABLES
    ]
    assert {json.loads(item["after"])["column_name"] for item in columns} == {odd_names.COLUMN}


def test_a_macro_differs_by_its_body(db, build):
    def with_macro(name, body):
        lake, macro_id = build(name, []), (9).to_bytes(8, "big")
        one = (1).to_bytes(8, "big")
        macro = {
            b"\x08" + one + macro_id + one: b"\x01SDKV\x08\x09\x10\x01\x1a\x01m\x28\x01",
            b"\x09" + macro_id + one: b"\x01SDKV\x08\x01\x10\x09\x1a\x01" + body,
        }
        return support.edit(lake / "catalog", macro).parent

    support.use(db, with_macro("production", b"1"))
    assert changes(db, "other_catalog := ?", with_macro("same", b"1")) == []
    (changed,) = rows(db, "FROM rocklake_diff(other_catalog := ?)", with_macro("staging", b"2"))
    assert (changed["name"], json.loads(changed["after"])["macro_impl"][0]["sql"]) == ("m", "2")
