"""Stored column bounds against the footers of files that DuckDB wrote, for each type with an order."""

import json

import pytest
from support import edit, lake, literal, row, rows, use, varint

# DuckLake's type, DuckDB's, and three rising values.
ORDERED = [
    ("boolean", "BOOLEAN", "0", "0", "1"),
    ("int32", "INTEGER", "-10", "-9", "100"),
    ("uint64", "UBIGINT", "9", "10", "18446744073709551615"),
    ("decimal(30,2)", "DECIMAL(30,2)", "-10.50", "-0.05", "9.00"),
    ("float32", "FLOAT", "-1.5", "0.1", "1e30"),
    ("varchar", "VARCHAR", "Z", "a", "é"),
    ("date", "DATE", "1969-12-31", "1970-01-01", "2026-02-28"),
    ("time", "TIME", "00:00:00", "09:30:00", "09:30:00.000001"),
    ("timestamp_ms", "TIMESTAMP_MS", "1969-12-31 23:59:59", "2026-01-01 00:00:00", "2026-01-01 00:00:00.001"),
    ("timestamptz", "TIMESTAMPTZ", "2025-01-01 00:00:00+00", "2026-01-01 01:00:00+02", "2026-01-01 00:00:00+00"),
    ("uuid", "UUID", *(f"{first}0000000-0000-4000-8000-000000000000" for first in "07f")),
]


def holding(db, directory, stored_type, values):
    """A lake whose one column has these SQL values, and no bounds for its one file."""
    count = row(db, f"SELECT len({values}) AS n")["n"]
    steps = [{"create_table": ["main", "t", [["x", stored_type]]]}, {"insert": ["t", count]}]
    use(db, lake("build", directory, stdin=steps))
    (path,) = (directory / "data/t").iterdir()
    db.execute(f"COPY (SELECT unnest({values}) AS x) TO {literal(path)} (FIELD_IDS {{x: 1}})")
    file, index = rows(db, "FROM rocklake_scan('', reveal_secrets := true) WHERE entity LIKE '%data_file%'")
    # The last value of a protobuf field wins.
    resized = file["raw_value"] + b"\x30" + varint(path.stat().st_size)
    own = row(db, "FROM rocklake_scan('file_column_stats')")
    edit(directory / "catalog", {file["raw_key"]: resized, index["raw_key"]: resized, own["raw_key"]: None})


def errors_with_bounds(db, directory, low, high):
    stored = row(db, "FROM rocklake_scan('table_column_stats')")
    fields = b"".join(bytes([tag, len(text)]) + text for tag, text in [(0x22, low.encode()), (0x2A, high.encode())])
    edit(directory / "catalog", {stored["raw_key"]: stored["raw_value"] + fields})
    query = "FROM rocklake_verify(files := 'footers') WHERE severity = 'error'"
    return [finding["check_id"] for finding in rows(db, query)]


@pytest.mark.parametrize(("stored_type", "sql_type", "low", "middle", "high"), ORDERED)
def test_stale_bounds_are_found_and_rebuilt(db, tmp_path, stored_type, sql_type, low, middle, high):
    values = f"[{literal(middle)}::{sql_type}, {literal(high)}::{sql_type}]"
    holding(db, tmp_path, stored_type, values)
    assert errors_with_bounds(db, tmp_path, low, high) == []
    assert errors_with_bounds(db, tmp_path, high, middle) == ["bounds_inverted"]
    assert errors_with_bounds(db, tmp_path, low, middle) == ["footer_outside_bounds"]
    rows(db, "FROM rocklake_repair(repairs := ['statistics'], confirm := true)")
    rebuilt = json.loads(row(db, "FROM rocklake_scan('table_column_stats')")["decoded"])
    query = f"SELECT [?::{sql_type}, ?::{sql_type}] = {values} AS same"
    assert row(db, query, rebuilt["min_value"], rebuilt["max_value"]) == {"same": True}


def test_widening_a_float_column_leaves_its_stored_bounds_too_narrow(db, tmp_path):
    holding(db, tmp_path, "float64", "[0.1::FLOAT]")
    assert errors_with_bounds(db, tmp_path, "0", "0.1") == ["footer_outside_bounds"]
