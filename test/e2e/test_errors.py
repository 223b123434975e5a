"""Each kind of bad input has its own class and message, in every function that opens a catalog."""

import pytest
from support import KEY, edit, failure, lake, row, rows, tree

CALLS = [
    "inspect({})",
    "scan('', {})",
    "get('sys/epoch', {})",
    "verify({})",
    "verify_report({})",
    "diagnose({})",
    "report({})",
    "files({})",
    "audit({})",
    "repair(confirm := true, {})",
    "undo_repair('x', confirm := true, {})",
    "sweep_orphans(apply := true, {})",
]


def messages(db, arguments, *parameters):
    return {failure(db, f"FROM rocklake_{call.format(arguments)}", *parameters).split("\n")[0] for call in CALLS}


@pytest.mark.parametrize("place", ["nothing/here", "", "file.txt", "file.txt/below"])
def test_a_mistyped_path_is_no_catalog_and_creates_nothing(db, tmp_path, place):
    (tmp_path / "file.txt").write_text("hello")
    before = tree(tmp_path)
    (message,) = messages(db, "catalog := ?", tmp_path / place)
    assert "rocklake: no_catalog:" in message and str(tmp_path) in message
    assert tree(tmp_path) == before


@pytest.mark.parametrize("layout", [[], ["--wal-only"]])
@pytest.mark.parametrize(
    ("stored", "given", "explanation"),
    [(KEY, None, "is encrypted. Pass"), (KEY, "ab" * 32, "does not decrypt"), (None, KEY, "is not encrypted")],
)
def test_a_missing_wrong_or_needless_key_writes_nothing(db, tmp_path, layout, stored, given, explanation):
    lake("healthy", tmp_path, *layout, *(["--key", stored] if stored else []))
    before = tree(tmp_path)
    (message,) = messages(db, "catalog := ?, encryption_key := ?", tmp_path, given)
    assert "rocklake: encrypted:" in message and explanation in message and str(given) not in message
    assert tree(tmp_path) == before


def test_another_slatedb_database_is_no_catalog_of_ours(db, tmp_path):
    (message,) = messages(db, "catalog := ?", edit(tmp_path, {b"user:1": b"Ada"}))
    assert "rocklake: unsupported_format:" in message and "slatedb_scan" in message


def test_a_gap_in_the_wal_is_never_a_shorter_catalog(db, tmp_path):
    catalog = lake("healthy", tmp_path, "--wal-only") / "catalog"
    (catalog / "wal/00000000000000000009.sst").unlink()
    for call in ("inspect(catalog := ?)", "scan('', catalog := ?)", "files(catalog := ?)"):
        message = failure(db, f"FROM rocklake_{call}", catalog)
        assert "rocklake: damaged:" in message and "00000000000000000009.sst is missing" in message
    assert row(db, "FROM rocklake_diagnose(catalog := ?, files := 'none')", catalog)["overall_status"] == "critical"


@pytest.mark.parametrize(
    ("call", "explanation"),
    [
        ("inspect(at_snapshot := -1)", "at_snapshot cannot be negative"),
        ("inspect(timeout_ms := -5)", "timeout_ms cannot be negative"),
        ("inspect(at_snapshot := 3, at_time := now())", "Give one"),
        ("inspect(catalog := '')", "location is empty"),
        ("inspect(catalog := 'file://relative/path')", "needs an absolute path"),
        ("inspect(catalog := 'ftp://host/x')", "not a known kind of storage"),
        ("inspect(encryption_key := 'hunter2')", "64 hex digits"),
        ("inspect(storage_options := MAP {'regoin': 'hunter2'})", 'no option "regoin"'),
        ("inspect(storage_options := 'key=hunter2')", "must be a MAP"),
        ("use(NULL)", "cannot be NULL"),
        ("verify(checks := ['counters'])", "counter_consistency"),
        ("verify(skip_checks := ['nope'])", "is no check or category"),
        ("verify(checks := [NULL])", "without NULLs"),
        ("verify(checks := [])", "no check to run"),
        ("verify(table_ids := [-1])", "cannot be negative"),
        ("verify(table_ids := [77])", "no table has that id"),
        ("verify(table_ids := [])", "table_ids is empty"),
        ("verify(max_per_check := -1)", "cannot be negative"),
        ("verify(files := 'all')", "'none', 'list', 'footers'"),
        ("diagnose(fail_on := 'P3')", "'P0', 'P1', 'P2', 'error', 'warning'"),
        ("repair(repairs := ['everything'])", "counters, system_keys"),
        ("repair(repairs := [])", "repairs is empty"),
        ("undo_repair('01X')", "rocklake_audit() lists them"),
        ("sweep_orphans(grace_period_hours := -1)", "Use 0 or more"),
    ],
)
def test_a_bad_argument_is_named_with_the_way_out(db, healthy, call, explanation):
    message = failure(db, f"FROM rocklake_{call}").split("\n")[0]
    assert "rocklake: bad_argument:" in message and explanation in message and "hunter2" not in message


def test_null_for_any_named_parameter_means_not_given(db, healthy):
    query = "SELECT function_name, parameters FROM duckdb_functions() WHERE function_name = ?"
    for name in ("rocklake_verify", "rocklake_files", "rocklake_repair", "rocklake_sweep_orphans"):
        nulls = ", ".join(f'"{parameter}" := NULL' for parameter in row(db, query, name)["parameters"])
        assert rows(db, f"FROM {name}({nulls})") == rows(db, f"FROM {name}()")


def test_a_spent_budget_is_a_timeout_and_never_a_clean_result(db, healthy):
    assert all("rocklake: timeout:" in message for message in messages(db, "timeout_ms := 0"))
