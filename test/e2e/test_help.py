"""The help and the narrow macros, as a person sees them in an 80-column shell."""

import re

import pytest
from support import failure, literal, rows, shell


def shown(sql, cut_values=False):
    """What the shell prints, which must be all of the result."""
    printed = shell(sql, "-cmd", ".maxwidth 80", check=True).stdout
    assert max(map(len, printed.splitlines())) <= 80
    assert "shown)" not in printed and (cut_values or "…" not in printed)
    return printed


def text_of(db, topic=None):
    return " ".join(line["text"] for line in rows(db, "FROM rocklake_help(topic := ?)", topic))


def our_functions(db):
    query = """SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_name SIMILAR TO
        '(rocklake|slatedb|slap)_.*' AND function_type = 'table'
        OR database_name = 'rocklake_doctor' AND comment <> ''"""
    return [name for (name,) in db.execute(query).fetchall()]


def test_the_overview_fits_the_shell_and_names_every_function(db):
    words = set(re.findall(r"\w+", shown("FROM rocklake_help()")))
    assert set(our_functions(db)) <= words


def test_every_call_in_the_overview_is_valid(db):
    calls = [line["text"] for line in rows(db, "FROM rocklake_help()") if line["text"].endswith(";")]
    assert len(calls) > 8
    for call in calls:
        # Some macros open the catalog as they bind.
        try:
            db.execute(f"EXPLAIN {call}")
        except Exception as error:
            assert "no_catalog" in str(error)


def test_every_function_check_and_repair_group_is_a_topic(db):
    for name in our_functions(db):
        assert f"{name}(" in text_of(db, name.upper())
    for check in rows(db, "FROM rocklake_checks()"):
        assert check["description"] in text_of(db, check["check_id"])
        if check["repair"]:
            assert check["check_id"] in text_of(db, check["repair"])
    assert "confirm := true" in shown("FROM rocklake_help(topic := 'repair')")


def test_an_unknown_topic_lists_near_ones(db):
    assert "Did you mean insert_lost" in failure(db, "FROM rocklake_help(topic := 'insert_lots')")


@pytest.mark.parametrize(
    "call",
    [
        "findings(checks := 'commits', {})",
        "history('orders', {})",
        "plan(repairs := 'insert_lost', tables := 'orders', {})",
    ],
)
def test_the_narrow_macros_fit_the_shell(demo, call):
    lake = f"catalog := {literal(demo / 'catalog')}, data_root := {literal(demo / 'data')}"
    assert "insert" in shown(f"FROM rocklake_doctor.{call.format(lake)}", cut_values=call.startswith("plan")).lower()


def test_history_follows_a_table_through_a_rename_to_its_drop(db, new_lake):
    lake = new_lake("duckdb")
    lake.run(
        "CREATE TABLE t AS FROM range(100)",
        'CREATE TABLE "other,deleted_from_table:1,x" AS FROM range(100)',
        "DELETE FROM t WHERE range < 50",
        "ALTER TABLE t RENAME TO u",
        "INSERT INTO u VALUES (1)",
        "ALTER TABLE u ADD COLUMN more INT",
        "DROP TABLE u",
    )
    lake.use(db)
    assert db.execute("SELECT snapshot_id, changes FROM rocklake_doctor.history('U')").fetchall() == [
        (1, "create, insert"),
        (3, "delete"),
        (4, "rename"),
        (5, "insert"),
        (6, "alter"),
        (7, "drop"),
    ]
