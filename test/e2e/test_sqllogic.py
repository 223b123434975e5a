"""Runs test/sql/*.test, in the part of DuckDB's sqllogictest format that those files use."""

import re

import pytest
import support


def cell_text(value):
    return "NULL" if value is None else "(empty)" if value == "" else str(value)


def run_record(db, record):
    command, _, expected = record.partition("\n----")
    header, _, sql = command.partition("\n")
    match header.split():
        case ["require", extension]:
            assert support.row(db, "FROM duckdb_extensions() WHERE extension_name = ?", extension)["loaded"]
        case ["statement", "ok"]:
            db.execute(sql).fetchall()
        case ["statement", "error"]:
            assert expected.strip() in support.failure(db, sql), sql
        case ["query", types, *flags] if flags in ([], ["rowsort"]):
            lines = ["\t".join(map(cell_text, row)) for row in db.execute(sql).fetchall()]
            assert len(db.description) == len(types), sql
            assert (sorted(lines) if flags else lines) == expected.strip("\n").splitlines(), sql
        case _:
            raise ValueError(f"unknown record: {header}")


def run_file(db, text, directory):
    text = re.sub(r"(?m)^#.*\n", "", text).replace("__TEST_DIR__", str(directory))
    for variable, kind in re.findall(r"(?m)^require-env ((\w+)_LAKE)$", text):
        lake = support.lake(kind.lower(), directory / kind)
        text = text.replace(f"require-env {variable}\n", "").replace(f"${{{variable}}}", str(lake))
    for record in re.split(r"\n{2,}", text.strip()):
        run_record(db, record)


@pytest.mark.parametrize("path", sorted((support.ROOT / "test/sql").glob("*.test")), ids=lambda path: path.name)
def test_every_record_gives_its_expected_result(db, tmp_path, path):
    run_file(db, path.read_text(), tmp_path)


@pytest.mark.parametrize(
    "record",
    ["query I\nSELECT 1\n----\n2", "query II\nSELECT 1\n----\n1", "statement error\nSELECT error('a')\n----\nxyz"],
)
def test_the_runner_fails_on_a_wrong_result(db, record):
    with pytest.raises(AssertionError):
        run_record(db, record)
